# A GPSS load file of version 2. Each item of an order becomes a row, with its message's place.
# schema.sql makes the table. Then:
#   rowfeed gpkafka load --quit-at-eof examples/gpss/orders.yml
# A message: {"id": 1, "status": "paid", "items": [{"sku": "A-1"}, {"sku": "B-2"}]}
DATABASE: shop
USER: app
HOST: localhost
PORT: 5432
VERSION: 2
KAFKA:
  INPUT:
    SOURCE:
      BROKERS: localhost:9092
      TOPIC: orders
    VALUE:
      COLUMNS:
        - NAME: doc
          TYPE: json
      FORMAT: json
    META:
      COLUMNS:
        - NAME: place
          TYPE: json
      FORMAT: json
    FILTER: doc->>'status' = 'paid'
    ERROR_LIMIT: 100
  OUTPUT:
    TABLE: order_items
    MAPPING:
      order_id: (doc->>'id')::bigint
      sku: json_array_elements(doc->'items')->>'sku'
      kafka_partition: (place->>'partition')::int
      kafka_offset: (place->>'offset')::bigint
  COMMIT:
    MINIMAL_INTERVAL: 500

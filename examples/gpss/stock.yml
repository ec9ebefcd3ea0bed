# A GPSS load file of version 3. It keeps the newest count of each article, and drops those at zero.
# schema.sql makes the table. Then:
#   rowfeed run examples/gpss/stock.yml
# A message: 17,250,1
version: v3
sources:
  - kafka:
      brokers: localhost:9092
      topic: stock
      value_content:
        csv:
          columns:
            - {name: article, type: int}
            - {name: quantity, type: int}
            - {name: revision, type: bigint}
targets:
  - gpdb:
      host: localhost
      port: 5432
      user: app
      database: shop
      error_limit: 100
      tables:
        - table: stock
          mode:
            merge:
              match_columns: [article]
              update_columns: [quantity, revision]
              order_columns: [revision]
              delete_condition: ext.quantity = 0

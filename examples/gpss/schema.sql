CREATE TABLE order_items (order_id bigint, sku text, kafka_partition int, kafka_offset bigint);
CREATE TABLE stock (article int PRIMARY KEY, quantity int, revision bigint);

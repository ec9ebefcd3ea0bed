# Shapes and filters records with SQL.
from: examples/orders.csv
table: paid_orders
sql: |
  SELECT id, CAST(placed_at AS date) AS day, upper(customer) AS customer,
         round(amount / quantity, 2) AS unit_price, meta('line') AS line
  FROM input
  WHERE paid

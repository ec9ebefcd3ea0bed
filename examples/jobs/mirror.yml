# Copies these tables, and then keeps them equal to their source's. With the same file,
# `rowfeed verify` compares the two. Name your own database with --from.
from: postgres://localhost/shop
replication:
  tables: [public.orders, sales.*]

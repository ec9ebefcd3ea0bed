# Listens until it is stopped, and stores what is posted:
#   curl --json '{"kind":"view"}' http://127.0.0.1:8080/shop
from: webhook://127.0.0.1:8080
table: hooks
sql: SELECT meta('time') AS received_at, meta('tag') AS tag, * FROM input

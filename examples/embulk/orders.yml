# rowfeed embulk run examples/embulk/orders.yml --to sqlite://rowfeed.db
in:
  type: file
  path_prefix: examples/orders.csv
  parser:
    type: csv
    escape: '"'
    skip_header_lines: 1
    columns:
      - {name: id, type: long}
      - {name: placed_at, type: timestamp, format: '%Y-%m-%dT%H:%M:%S%z'}
      - {name: customer, type: string}
      - {name: country, type: string}
      - {name: postcode, type: string}
      - {name: item, type: string}
      - {name: quantity, type: long}
      - {name: amount, type: double}
      - {name: paid, type: boolean}
filters:
  - {type: remove_columns, remove: [customer, postcode]}
  - {type: rename, columns: {id: order_id}}
out:
  type: postgresql
  host: localhost
  user: loader
  database: shop
  table: sales
  mode: merge
  merge_keys: [order_id]

# rowfeed td connector:preview examples/treasure-data/readings.yml
# rowfeed td connector:issue examples/treasure-data/readings.yml \
#     --database plant --table readings --auto-create-table
in:
  type: file
  path_prefix: examples/readings.msgpack
  parser:
    type: msgpack
    row_encoding: map
    file_encoding: sequence
    columns:
      - {index: 0, name: sensor, type: string}
      - {index: 1, name: celsius, type: double}
      - {index: 2, name: door_open, type: boolean}
      - {index: 3, name: read_at, type: timestamp, format: '%Y-%m-%d %H:%M:%S'}
filters: []
out: {mode: append, table: readings, time_column: read_at}
exec: {}

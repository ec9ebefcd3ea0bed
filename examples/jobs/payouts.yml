# Declares what a spreadsheet's export leaves open: names, types, and how times are written.
from: examples/payouts.csv
table: payouts
decimal: comma
mode: dedupe
key: reference
columns:
  - {name: reference, index: 0, type: text}
  - {name: paid_at, index: 1, format: "%d/%m/%Y %H:%M", zone: Europe/Berlin}
  - {name: amount, index: 2, type: "decimal(12,2)"}

# Routes each record by its own fields, to events_view, events_search and events_order.
from: examples/events.jsonl
table: "events_{{ kind }}"

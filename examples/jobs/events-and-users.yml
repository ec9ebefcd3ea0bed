# Reads the input once, and writes three tables in one transaction.
from: examples/events.jsonl
outputs:
  - table: events
  - table: users
    mode: upsert
    key: id
    newer_by: last_seen
    sql: |
      SELECT "user".id AS id, "user".plan AS plan, at AS last_seen
      FROM input
      WHERE "user" IS NOT NULL
  - table: search_terms
    sql: SELECT at, unnest(terms) AS term FROM input WHERE kind = 'search'

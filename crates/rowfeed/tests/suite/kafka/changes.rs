//! Tombstones and Debezium's envelopes, which become deletes and upserts.

use rowfeed_testkit::kafka::Message;
use serde_json::{Value, json};

use super::{ids, load, numbered, topic_of};
use crate::support::{Counts, Scene, on_every_database};

on_every_database!(direct:
    a_tombstone_removes_the_row_of_its_key,
    envelopes_act_in_order_at_every_batch_size,
);

fn a_tombstone_removes_the_row_of_its_key(scene: &Scene) {
    scene.sql("CREATE TABLE events (id uuid PRIMARY KEY, n int NOT NULL)");
    let uuid = |n| format!("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a1{n}");
    let put = |n| Message::new(json!({ "id": uuid(n), "n": n }).to_string()).key(uuid(n));
    let topic = topic_of([put(1), put(2), put(3), Message::tombstone(uuid(2))]);
    load(scene, &topic, "--mode upsert").exits(0);
    assert_eq!(scene.sql("SELECT n FROM events ORDER BY n"), "1\n3");

    topic.send([uuid(1), uuid(9)].map(Message::tombstone));
    load(scene, &topic, "--mode upsert").exits(0);
    assert_eq!(scene.sql("SELECT n FROM events"), "3");
}

#[test]
fn a_tombstone_is_converted_as_a_row_is_or_rejected() {
    let scene = Scene::postgres();
    let id = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    scene.sql(&format!(
        "CREATE TABLE events (id uuid PRIMARY KEY); INSERT INTO events VALUES ('{id}')"
    ));
    let keys = ["no uuid".to_owned(), id.to_uppercase()];
    load(&scene, &topic_of(keys.map(Message::tombstone)), "--mode upsert").exits(3);
    assert_eq!((scene.count("events"), scene.count("rowfeed_rejects")), (0, 1));
}

#[test]
fn appending_skips_a_tombstone_and_counts_it() {
    let scene = Scene::postgres();
    let topic = topic_of([numbered(1).key("1"), Message::tombstone("1")]);
    load(&scene, &topic, "").counted(Counts { loaded: 1, filtered: 1, ..Counts::default() });
    assert_eq!(ids(&scene), "1");
}

/// The row is what came `before` a delete, and `after` anything else.
fn change(op: &str, id: i32, name: &str) -> Value {
    let row = json!({ "id": id, "name": name });
    let (before, after) = if op == "d" { (row, Value::Null) } else { (Value::Null, row) };
    json!({ "before": before, "after": after, "op": op, "source": { "table": "t" }, "ts_ms": 1 })
}

fn envelopes_act_in_order_at_every_batch_size(scene: &Scene) {
    let key = |id| json!({ "id": id }).to_string();
    let event = |op, id, name| Message::new(change(op, id, name).to_string()).key(key(id));
    let with_schema = json!({ "schema": { "type": "struct" }, "payload": change("u", 2, "y") });
    let messages = [
        event("r", 1, "a"),
        event("d", 1, "a"),
        Message::tombstone(key(1)),
        event("c", 1, "b"),
        event("c", 2, "x"),
        Message::new(with_schema.to_string()).key(key(2)),
        event("c", 3, "z"),
        event("d", 3, "z"),
        event("d", 4, "absent"),
    ];
    for size in [2, 3, messages.len()] {
        scene.sql("DROP TABLE IF EXISTS events");
        scene.sql("CREATE TABLE events (id int PRIMARY KEY, name text NOT NULL)");
        let topic = topic_of([]);
        for batch in messages.chunks(size) {
            topic.send(batch.to_vec());
            load(scene, &topic, "--envelope debezium").exits(0);
        }
        assert_eq!(scene.sql("SELECT * FROM events ORDER BY id"), "1|b\n2|y", "by {size}");
    }
}

//! What a message's value, key and surroundings become, and what becomes of a bad one.

use rowfeed_testkit::forward::msgpack;
use rowfeed_testkit::kafka::Message;
use serde_json::json;

use super::{ids, load, numbered, shown, topic, topic_of};
use crate::support::{Scene, on_every_database};

on_every_database!(direct: a_bad_message_is_kept_and_replays_without_the_topic);

#[test]
fn a_query_sees_all_that_surrounds_a_value() {
    let (scene, topic) = (Scene::postgres(), topic(2));
    let full = numbered(2).key("ké").time(1_700_000_000_123);
    let full = full.header("trace", Some(b"abc")).header("none", None);
    topic.send([numbered(1).time(1000).partition(1), full.partition(1)]);
    let query = "SELECT meta('topic') AS topic, meta('partition') AS part, meta('offset') AS place, \
        meta('key') AS key, meta('time') AS time, meta('headers') AS headers, \
        meta('value') AS value FROM input";
    load(&scene, &topic, &format!("--sql \"{query}\"")).loaded(2);
    assert_eq!(scene.sql("SELECT DISTINCT topic, part FROM events"), format!("{}|1", topic.name()));
    assert_eq!(
        scene.sql(
            "SELECT place, key, time, headers, encode(value, 'escape') FROM events ORDER BY 1"
        ),
        "0|NULL|1970-01-01 00:00:01+00|{}|{\"id\":1}\n\
         1|ké|2023-11-14 22:13:20.123+00|{\"none\": null, \"trace\": \"abc\"}|{\"id\":2}"
    );
}

#[test]
fn values_come_in_the_formats_of_files() {
    let scene = Scene::sqlite();
    for (flags, value) in [
        ("", b"{\"id\":1,\"s\":\"x\"}\n{\"id\":2,\"s\":\"y\"}".to_vec()),
        ("", b"[\n{\"id\":1,\"s\":\"x\"},\n{\"id\":2,\n\"s\":\"y\"}]".to_vec()),
        ("--format csv --names id,s", b"1,x\n2,\"y\"".to_vec()),
        ("--format tsv --names id,s", b"1\tx\n2\ty\n".to_vec()),
        ("--format ltsv", b"id:1\ts:x\nid:2\ts:y".to_vec()),
        ("--format msgpack", msgpack(&json!([{ "id": 1, "s": "x" }, { "id": 2, "s": "y" }]))),
    ] {
        load(&scene, &topic_of([Message::new(value)]), flags).loaded(2);
        assert_eq!(
            scene.sql("SELECT id, s FROM events; DELETE FROM events"),
            "1|x\n2|y",
            "{flags}"
        );
    }
}

#[test]
fn raw_bytes_keep_every_byte() {
    let scene = Scene::postgres();
    let messages = [Message::new(*b"\0\xff\n{").key(*b"\xfe"), Message::new("").key("")];
    let query = "SELECT meta('key') AS key, value FROM input";
    let flags = format!("--format bytes --key-format bytes --sql \"{query}\"");
    load(&scene, &topic_of(messages), &flags).loaded(2);
    assert_eq!(scene.sql("SELECT * FROM events ORDER BY 1"), "\\x|\\x\n\\xfe|\\x00ff0a7b");
}

#[test]
fn a_broken_message_takes_no_neighbour_with_it() {
    let scene = Scene::postgres();
    let broken = [&b"{\"id\":"[..], b"\xff\xfe", b"[{\"id\":", b"{\"id\":9,\"s\":\"open"];
    let messages = (0..).zip(broken).flat_map(|(id, value)| [Message::new(value), numbered(id)]);
    load(&scene, &topic_of(messages), "").loaded_and_rejected(4, 4);
    assert_eq!((ids(&scene), shown(&scene, "offset")), ("0,1,2,3".to_owned(), vec![8]));
}

fn a_bad_message_is_kept_and_replays_without_the_topic(scene: &Scene) {
    scene.sql("CREATE TABLE events (id int, key text, part int, place int)");
    let topic = topic(2);
    let mixed = Message::new("{\"id\":2}\n{\"id\":3,\"s\":\"x\"}\n{\"id\":4}").key("k");
    topic.send([numbered(1), mixed, Message::new("{oops")].map(|message| message.partition(1)));
    let query = "--sql \"SELECT *, meta('key') AS key, meta('partition') AS part, \
        meta('offset') AS place FROM input\"";
    load(scene, &topic, query).loaded_and_rejected(3, 2);
    load(scene, &topic, query).loaded(0);
    let place = format!("{}/1 at offset 2", topic.name());
    scene.run("rejects list").exits(0).says(&place).says("{oops");

    topic.delete_before(1, 3);
    scene.run("rejects replay --extra add").loaded_and_rejected(1, 1);
    assert_eq!(ids(scene), "1,2,3,4");
    assert_eq!(scene.sql("SELECT * FROM events WHERE id = 3"), "3|k|1|1|x");
}

#[test]
fn a_strict_job_stops_at_a_bad_message_and_doubles_none_of_its_records() {
    let scene = Scene::postgres();
    scene.sql("CREATE TABLE events (id int)");
    let mixed = Message::new("{\"id\":2}\n{\"id\":3,\"s\":\"x\"}");
    let topic = topic_of([numbered(1), mixed, numbered(4)]);
    let job = format!("from: {}\ntable: events\nstrict: true\n", topic.url());
    scene.write("job.yml", &job);
    for _ in 0..2 {
        scene.run("run job.yml --once").exits(1).says("offset 1");
    }
    scene.write("job.yml", job + "extra: ignore\n");
    scene.run("run job.yml --once").exits(0);
    assert_eq!(ids(&scene), "1,2,3,4");
}

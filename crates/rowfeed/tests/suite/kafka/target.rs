//! Writing to a topic, so that a group can load it.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::TcpStream;

use rowfeed_testkit::forward::msgpack;
use rowfeed_testkit::free_port;
use rowfeed_testkit::kafka::Kafka;
use serde_json::{Value, json};

use super::{dealt, follow, topic, topic_of, wait_for_rows};
use crate::support::{Scene, lines};

#[test]
fn a_row_becomes_json_in_the_partition_of_its_key() {
    let (scene, topic) = (Scene::sqlite(), topic(3));
    let row = |id: u64| json!({ "id": id, "host": format!("h{}", id % 10), "in": { "a": [1.5] } });
    scene.write("in.jsonl", lines(0..1000, |id| row(id).to_string()));
    scene.run(&format!("load in.jsonl --to {} --key host", topic.url())).loaded(1000);

    let mut by_key: BTreeMap<_, Vec<Value>> = BTreeMap::new();
    for message in topic.messages() {
        let key = (String::from_utf8(message.key.unwrap()).unwrap(), message.partition);
        by_key
            .entry(key)
            .or_default()
            .push(serde_json::from_slice(&message.value.unwrap()).unwrap());
    }
    assert_eq!(by_key.len(), 10);
    for (host, ((key, _), rows)) in (0..).zip(by_key) {
        assert_eq!(key, format!("h{host}"));
        assert_eq!(rows, Vec::from_iter((host..1000).step_by(10).map(row)));
    }
}

#[test]
fn a_listener_feeds_a_group_with_tags_and_times() {
    let (relay, scene, topic) = (Scene::sqlite(), Scene::postgres(), topic(4));
    let address = format!("127.0.0.1:{}", free_port());
    let mut relaying =
        relay.rowfeed(&format!("load forward://{address} --to {} --key id", topic.url())).spawn();
    relaying.wait_until("listen", |it| it.stderr().contains("listening on"));
    let query = "--sql \"SELECT id, meta('tag') AS tag, meta('time') AS time FROM input\"";
    let mut group = [(); 2].map(|()| follow(&scene, &topic, query));

    let entries = Vec::from_iter((0..2000).map(|id| json!([1_700_000_000.5, { "id": id }])));
    let mut sender = TcpStream::connect(&address).unwrap();
    let packed = msgpack(&json!(["app.web", entries]));
    sender.write_all(&packed).unwrap();
    wait_for_rows(&mut group[0], &scene, 2000);
    relaying.stop().loaded(2000);
    group.into_iter().for_each(|running| _ = running.stop().exits(0));
    assert_eq!(
        scene.sql("SELECT tag, time, count(*), count(DISTINCT id) FROM events GROUP BY 1, 2"),
        "app.web|2023-11-14 22:13:20.5+00|2000|2000"
    );
}

#[test]
fn a_copy_between_topics_keeps_keys_and_times_and_goes_on_where_it_ended() {
    let stamped = |ids| dealt(ids, 1).map(|message| message.key("k").time(5000));
    let (scene, from, to) = (Scene::sqlite(), topic_of(stamped(0..3)), topic(1));
    let command = format!("load {} --to {} --once", from.url(), to.url());
    scene.run(&command).loaded(3);
    from.send(stamped(3..5));
    scene.run(&command).loaded(2);
    let without_headers = to.messages().into_iter().map(|it| (it.key, it.value, it.time));
    assert!(without_headers.eq(stamped(0..5).map(|it| (it.key, it.value, it.time))));
}

#[test]
fn a_missing_topic_stops_the_job_and_a_row_too_large_is_reported() {
    let (scene, kafka) = (Scene::sqlite(), Kafka::shared());
    let topic = kafka.topic_named(&kafka.unused_name(), 1, &[("max.message.bytes", "3000000")]);
    let row = |size| json!({ "s": "x".repeat(size) }).to_string();
    scene.write("in.jsonl", lines([2_000_000, 4_000_000, 1], row));
    scene.run(&format!("load in.jsonl --to {}x", topic.url())).exits(1).says("does not exist");
    let sent = scene.run(&format!("load in.jsonl --to {}", topic.url()));
    sent.loaded_and_rejected(2, 1).says("too large");
    assert_eq!(topic.ends(), [2]);
}

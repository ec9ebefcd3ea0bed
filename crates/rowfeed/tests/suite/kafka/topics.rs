//! Which topics and partitions a job reads, and how far.

use rowfeed_testkit::free_port;
use rowfeed_testkit::kafka::{Kafka, Message};

use super::{ALERT, dealt, ids, load, numbered, shown, topic, topic_of, wait_for_rows};
use crate::support::{Scene, on_every_database};

on_every_database!(a_topic_loads_from_its_start_and_a_rerun_adds_what_is_new);

fn a_topic_loads_from_its_start_and_a_rerun_adds_what_is_new(scene: &Scene) {
    // The last partition stays empty.
    let topic = topic(4);
    let command = format!("load {} --once", topic.url());
    topic.send(dealt(0..3000, 3));
    scene.run(&command).loaded(3000);
    scene.run(&command).loaded(0);
    topic.send(dealt(3000..3002, 3));
    scene.run(&command).loaded(2);
    let summary = format!("SELECT count(*), count(DISTINCT id), max(id) FROM {}", topic.name());
    assert_eq!(scene.sql(&summary), "3002|3002|3001");
}

#[test]
fn an_empty_topic_ends_at_once_and_loses_nothing_later() {
    let (scene, topic) = (Scene::postgres(), topic(2));
    load(&scene, &topic, "").loaded(0);
    topic.send(dealt(0..2, 2));
    load(&scene, &topic, "").loaded(2);
}

#[test]
fn topics_are_chosen_by_list_glob_or_expression() {
    let (scene, kafka) = (Scene::postgres(), Kafka::shared());
    let stem = kafka.unused_name();
    for (id, suffix) in (1..).zip([".a", "xa", "-1", "-22"]) {
        kafka.topic_named(&format!("{stem}{suffix}"), 1, &[]).send([numbered(id)]);
    }
    for (table, topics, expected) in [
        ("listed", format!("{stem}.a,{stem}-1"), "1\n3"),
        ("glob", format!("{stem}.*"), "1"),
        ("expression", format!("^{stem}-[0-9]+$"), "3\n4"),
    ] {
        let address = kafka.address();
        scene.run(&format!("load kafka://{address}/{topics} --table {table} --once")).exits(0);
        assert_eq!(scene.sql(&format!("SELECT id FROM {table} ORDER BY id")), expected);
    }
}

#[test]
fn a_dot_in_a_topic_selects_no_schema() {
    let (scene, kafka) = (Scene::postgres(), Kafka::shared());
    let topic = kafka.topic_named(&format!("{}.Orders-v1", kafka.unused_name()), 1, &[]);
    topic.send([numbered(1)]);
    scene.run(&format!("load {} --once", topic.url())).loaded(1);
    let [table] = &scene.tables()[..] else { panic!("{:?}", scene.tables()) };
    assert!(table.starts_with("topic") && table.ends_with("v1"), "{table}");
}

#[test]
fn new_partitions_and_topics_are_read_from_their_start() {
    let (scene, kafka) = (Scene::postgres(), Kafka::shared());
    let first = topic_of([numbered(1)]);
    let command = format!("load {}* --table events --start latest {ALERT}", first.url());
    let mut running = scene.rowfeed(&command).spawn();
    running.wait_until("take its partition", |_| scene.count("rowfeed_positions") > 0);
    first.grow_to(2);
    first.send([numbered(2), numbered(3).partition(1)]);
    kafka.topic_named(&format!("{}-new", first.name()), 1, &[]).send([numbered(4)]);
    wait_for_rows(&mut running, &scene, 3);
    running.stop().loaded(3);

    first.grow_to(3);
    first.send([numbered(5).partition(2)]);
    scene.run(&format!("{command} --once")).loaded(1);
    assert_eq!(ids(&scene), "2,3,4,5");
}

#[test]
fn chosen_partitions_are_read_alone() {
    let (scene, topic) = (Scene::postgres(), topic(5));
    topic.send(dealt(0..5, 5));
    load(&scene, &topic, "--partitions 0,2-3").loaded(3);
    assert_eq!(ids(&scene), "0,2,3");
    load(&scene, &topic, "--partitions 7").exits(2).says("no partition 7");
    load(&scene, &topic, "").loaded(2);
    assert_eq!(ids(&scene), "0,1,2,3,4");
}

#[test]
fn every_codec_is_read_also_from_the_middle_of_a_batch() {
    let (scene, topic) = (Scene::postgres(), topic(5));
    for (partition, codec) in (0..).zip(["none", "gzip", "snappy", "lz4", "zstd"]) {
        let messages = (0..500).map(|id| numbered(id).partition(partition));
        topic.producer(&[("compression.type", codec), ("linger.ms", "500")]).send(messages);
    }
    load(&scene, &topic, "--start 100").loaded(2000);
    assert_eq!(scene.sql("SELECT min(id), count(DISTINCT id) FROM events"), "100|400");
}

#[test]
fn a_message_far_larger_than_a_fetch_loads() {
    let (scene, topic) = (Scene::postgres(), topic(1));
    let large = Message::new(format!(r#"{{"id":2,"text":"{}"}}"#, "x".repeat(5_000_000)));
    topic.producer(&[("message.max.bytes", "8000000")]).send([numbered(1), large, numbered(3)]);
    load(&scene, &topic, "").loaded(3);
    assert_eq!(scene.sql("SELECT id, length(text) FROM events WHERE text > ''"), "2|5000000");
}

#[test]
fn preview_and_check_write_nothing_and_move_no_offset() {
    let (scene, topic) = (Scene::postgres(), topic(2));
    topic.send([Message::new(r#"{"id":1,"name":"Ann"}"#).partition(1)]);
    let job = format!("{} --table events --group {}", topic.url(), topic.name());
    scene.run(&format!("preview {job}")).exits(0).says("CREATE TABLE").says("Ann");
    scene.run(&format!("check {job}")).exits(0);
    assert!(scene.tables().is_empty() && scene.try_sql("TABLE rowfeed_positions").is_err());
    assert_eq!(topic.committed(topic.name()), [None, None]);

    scene.run(&format!("load {job} --once")).loaded(1);
    assert_eq!(shown(&scene, "lag").iter().sum::<i64>(), 0);
}

#[test]
fn a_wrong_address_or_topic_stops_the_job_with_its_name() {
    let (scene, topic) = (Scene::postgres(), topic(1));
    let nowhere = format!("127.0.0.1:{}", free_port());
    scene.run(&format!("load kafka://{nowhere}/orders")).exits(1).says(&nowhere);
    for verb in ["load", "check", "preview"] {
        let refused = scene.run(&format!("{verb} {}x", topic.url()));
        refused.exits(1).says(&format!("{}x does not exist", topic.name()));
    }
    scene.run(&format!("load {},other", topic.url())).exits(2).says("--table");
    load(&scene, &topic, "-X fetch.sooner=1").exits(2).says("fetch.sooner");
    assert!(scene.tables().is_empty());
}

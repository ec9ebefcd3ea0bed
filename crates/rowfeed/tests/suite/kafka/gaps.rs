//! Offsets that are missing: harmlessly, after compaction and transactions, or for good.

use nix::sys::signal::Signal;
use rowfeed_testkit::kafka::{Kafka, Message};
use rowfeed_testkit::wait_until;

use super::{dealt, follow, ids, load, numbered, shown, topic, topic_of, wait_for_rows};
use crate::support::{Scene, on_every_database};

on_every_database!(direct: an_offset_lost_to_retention_stops_the_job_until_told);

#[test]
fn compacted_and_aborted_offsets_are_passed_over_to_the_very_end() {
    let (scene, kafka) = (Scene::postgres(), Kafka::shared());
    let settings =
        [("cleanup.policy", "compact"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0")];
    let topic = kafka.topic_named(&kafka.unused_name(), 1, &settings);
    // A segment is closed, and so can be compacted, when a much later message comes.
    let keyed = |id, key: &str| numbered(id).key(key).time(if id < 5 { 1000 } else { 9000 });
    topic.send([keyed(0, "a")].into_iter().chain((1..5).map(|id| keyed(id, "b"))));
    let producer = topic.producer(&[("transactional.id", topic.name())]);
    producer.begin();
    producer.send((5..8).map(|id| keyed(id, "a")));
    producer.abort();
    producer.begin();
    producer.send([keyed(9, "c")]);
    producer.commit();
    wait_until("compaction", || topic.ends() == [11] && topic.messages().len() == 3);

    let query = "SELECT id, meta('offset') AS at FROM input";
    load(&scene, &topic, &format!("--group {} --sql \"{query}\"", topic.name())).loaded(3);
    assert_eq!(scene.sql("SELECT id, at FROM events ORDER BY id"), "0|0\n4|4\n9|9");
    assert_eq!((shown(&scene, "offset"), shown(&scene, "lag")), (vec![11], vec![0]));
    assert_eq!(topic.committed(topic.name()), [Some(11)]);
    load(&scene, &topic, "").loaded(0);
}

#[test]
fn an_open_transaction_holds_back_what_follows_it() {
    let (scene, topic) = (Scene::postgres(), topic_of([numbered(1)]));
    let producer = topic.producer(&[("transactional.id", topic.name())]);
    producer.begin();
    producer.send([numbered(2)]);
    topic.send([numbered(3)]);
    load(&scene, &topic, "").loaded(1);

    let mut running = follow(&scene, &topic, "");
    producer.commit();
    wait_for_rows(&mut running, &scene, 3);
    producer.begin();
    producer.send([numbered(4)]);
    producer.abort();
    running.wait_until("pass the aborted end", |_| shown(&scene, "offset") == [6]);
    running.stop().loaded(2);
    assert_eq!(ids(&scene), "1,2,3");
}

fn an_offset_lost_to_retention_stops_the_job_until_told(scene: &Scene) {
    let topic = topic_of(dealt(0..500, 1));
    load(scene, &topic, "").loaded(500);
    topic.send(dealt(500..1000, 1));
    topic.delete_before(0, 800);
    for _ in 0..2 {
        let stopped = load(scene, &topic, "");
        stopped.exits(1).says(&format!("{}/0", topic.name())).says("500 to 799").says("--on-gap");
    }
    assert_eq!(scene.count("events"), 500);
    load(scene, &topic, "--on-gap earliest").loaded(200).says("500 to 799");

    topic.send(dealt(1000..1100, 1));
    topic.delete_before(0, 1050);
    load(scene, &topic, "--on-gap latest").loaded(0);
    topic.send([numbered(1100)]);
    load(scene, &topic, "").loaded(1);
}

#[test]
fn retention_of_what_was_loaded_is_no_gap() {
    let (scene, topic) = (Scene::postgres(), topic_of(dealt(0..10, 1)));
    topic.delete_before(0, 4);
    load(&scene, &topic, "").loaded(6);
    topic.delete_before(0, 10);
    load(&scene, &topic, "").loaded(0);
    topic.send([numbered(10)]);
    load(&scene, &topic, "").loaded(1);
}

#[test]
fn a_recreated_topic_stops_the_job_however_long_it_is() {
    let (scene, topic) = (Scene::postgres(), topic_of(dealt(0..500, 1)));
    load(&scene, &topic, "").loaded(500);
    topic.recreate(1);
    topic.send(dealt(1000..1020, 1));
    load(&scene, &topic, "").exits(1).says("recreated").says("offset 20").says("500");
    topic.send(dealt(1020..1600, 1));
    load(&scene, &topic, "").exits(1).says("recreated");
    assert_eq!(scene.count("events"), 500);

    scene.run("positions reset --table events --offset earliest").exits(0);
    load(&scene, &topic, "").loaded(600);
}

#[test]
fn a_topic_that_is_recreated_under_a_running_job_stops_it() {
    let (scene, topic) = (Scene::postgres(), topic(1));
    topic.send(dealt(0..5, 1));
    let mut running = follow(&scene, &topic, "");
    wait_for_rows(&mut running, &scene, 5);
    running.signal(Signal::SIGSTOP);
    topic.recreate(1);
    topic.send((0..9).map(|_| Message::new(r#"{"id":-1}"#)));
    running.signal(Signal::SIGCONT);
    running.wait_until("end or load", |it| {
        it.stderr().contains("recreated") || scene.count("events") > 5
    });
    running.stop().exits(1).says("recreated");
    assert_eq!(ids(&scene), "0,1,2,3,4");
}

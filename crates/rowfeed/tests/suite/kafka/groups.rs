//! Several instances of one job, which share a topic's partitions.

use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::Signal;
use rowfeed_testkit::kafka::{Message, Topic};

use super::{dealt, follow, shown, topic, topic_of, wait_for_rows};
use crate::crash::gate::{Gate, wait_until_blocked};
use crate::support::{Outcome, Running, Scene, on_every_database};

on_every_database!(direct: instances_share_partitions_and_hand_them_on);

const DISTINCT: &str = "SELECT count(*), count(DISTINCT id) FROM events";

/// An instance in the group that is named after the topic.
fn member(scene: &Scene, topic: &Topic, name: &str, flags: &str) -> Running {
    follow(scene, topic, &format!("--group {} -X client.id={name} {flags}", topic.name()))
}

/// How much an instance has loaded. One that never had a partition prints no summary.
#[track_caller]
fn share(outcome: &Outcome) -> u64 {
    outcome.exits(0).summaries().iter().map(|counts| counts.loaded).sum()
}

#[track_caller]
fn wait_for_members(running: &mut Running, topic: &Topic, names: &[&str]) {
    running.wait_until(&format!("a group of {names:?}"), |_| topic.members(topic.name()) == names);
}

fn instances_share_partitions_and_hand_them_on(scene: &Scene) {
    let topic = topic(4);
    let signed = |name| format!("--sql \"SELECT id, '{name}' AS loader FROM input\"");
    let mut first = member(scene, &topic, "a", &signed("a"));
    topic.send(dealt(0..4, 4));
    wait_for_rows(&mut first, scene, 4);

    let mut second = member(scene, &topic, "b", &signed("b"));
    let mut sent = 4;
    second.wait_until("take half of the partitions", |_| {
        topic.send(dealt(sent..sent + 4, 4));
        sent += 4;
        wait_for_rows(&mut first, scene, sent as u64);
        scene.count(&format!("events WHERE loader = 'b' AND id >= {}", sent - 4)) == 2
    });
    first.stop().exits(0);
    topic.send(dealt(sent..sent + 4, 4));
    wait_for_rows(&mut second, scene, sent as u64 + 4);
    second.stop().exits(0);
    assert_eq!(scene.sql(DISTINCT), format!("{0}|{0}", sent + 4));
}

#[test]
fn an_instance_that_froze_with_offsets_uncommitted_adds_nothing_when_it_wakes() {
    let (scene, topic) = (Scene::postgres(), topic_of(dealt(0..100, 1)));
    let mut frozen = member(&scene, &topic, "a", "");
    wait_for_rows(&mut frozen, &scene, 100);
    let gate = Gate::before("INSERT", 150, &scene);
    topic.send(dealt(100..200, 1));
    wait_until_blocked(&mut frozen, &scene);
    frozen.signal(Signal::SIGSTOP);
    drop(gate);

    let mut successor = member(&scene, &topic, "b", "");
    wait_for_rows(&mut successor, &scene, 200);
    frozen.signal(Signal::SIGCONT);
    wait_for_members(&mut frozen, &topic, &["a", "b"]);
    let by_successor = share(&successor.stop());
    assert!(by_successor >= 50, "{by_successor}");
    topic.send(dealt(200..201, 1));
    wait_for_rows(&mut frozen, &scene, 201);
    frozen.stop().loaded(201 - by_successor);
    assert_eq!(scene.sql(DISTINCT), "201|201");
}

#[test]
fn a_slow_target_does_not_cost_an_instance_its_place() {
    let (scene, topic) = (Scene::postgres(), topic_of(dealt(0..1, 1)));
    let mut running = member(&scene, &topic, "a", "-X max.poll.interval.ms=3000");
    wait_for_rows(&mut running, &scene, 1);
    let mut standby = member(&scene, &topic, "b", "");
    wait_for_members(&mut standby, &topic, &["a", "b"]);
    let gate = Gate::before("INSERT", 1, &scene);
    // More than it can hold, so that it has to stop fetching.
    let padding = " ".repeat(50_000);
    let large = |id| Message::new(format!(r#"{{"id":{id}}}{padding}"#));
    topic.send((1..2000).map(large));
    wait_until_blocked(&mut running, &scene);
    for _ in 0..10 {
        sleep(Duration::from_millis(500));
        assert_eq!(topic.members(topic.name()), ["a", "b"], "{}", running.stderr());
    }
    drop(gate);
    wait_for_rows(&mut running, &scene, 2000);
    #[cfg(target_os = "linux")]
    assert!(running.peak_mib() < 150, "{} MiB", running.peak_mib());
    assert_eq!(share(&standby.stop()), 0);
    running.stop().loaded(2000);
}

#[test]
fn instances_that_run_once_all_end_when_everything_is_loaded() {
    let (scene, topic) = (Scene::postgres(), topic(2));
    topic.send(dealt(0..20_000, 2));
    let instances = [(); 3].map(|()| follow(&scene, &topic, "--once"));
    let loaded = instances.map(|running| {
        let loaded = share(&running.wait());
        assert_eq!(scene.sql(DISTINCT), "20000|20000");
        loaded
    });
    assert_eq!(loaded.iter().sum::<u64>(), 20_000);
}

#[test]
fn instances_in_different_groups_double_nothing() {
    let (scene, topic) = (Scene::postgres(), topic(3));
    let mut rivals =
        ["a", "b"].map(|name| follow(&scene, &topic, &format!("--group {}-{name}", topic.name())));
    let producer = topic.producer(&[]);
    for round in 0..20 {
        producer.send(dealt(round * 300..(round + 1) * 300, 3));
        sleep(Duration::from_millis(100));
    }
    wait_for_rows(&mut rivals[0], &scene, 6000);
    let loaded = rivals.map(|running| share(&running.stop()));
    assert_eq!((scene.sql(DISTINCT), loaded.iter().sum()), ("6000|6000".to_owned(), 6000_u64));
    assert_eq!(shown(&scene, "offset"), [2000; 3]);
}

#[test]
fn jobs_with_different_tables_each_get_every_partition() {
    let (scene, topic) = (Scene::postgres(), topic(2));
    let mut first = follow(&scene, &topic, "");
    let mut second = scene.rowfeed(&format!("load {} --table copies", topic.url())).spawn();
    topic.send(dealt(0..2, 2));
    wait_for_rows(&mut first, &scene, 2);
    second.wait_until("load both partitions", |_| scene.count("copies") == 2);
}

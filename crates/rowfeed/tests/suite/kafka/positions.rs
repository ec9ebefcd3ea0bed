//! Where a job starts, moving it, and what lag tools see.

use rowfeed_testkit::kafka::{Kafka, Topic};

use super::{dealt, follow, ids, load, numbered, shown, topic, topic_of};
use crate::support::{Scene, on_every_database};

on_every_database!(direct: a_reset_goes_to_either_end_an_offset_or_a_time);

/// 2023-11-14T22:13:20Z.
const FIRST_TIME: i64 = 1_700_000_000_000;

/// Ids 0 to 9 over two partitions, a second apart.
fn timed_topic() -> Topic {
    let topic = topic(2);
    topic.send(dealt(0..10, 2).zip(0..).map(|(message, id)| message.time(FIRST_TIME + id * 1000)));
    topic
}

fn a_reset_goes_to_either_end_an_offset_or_a_time(scene: &Scene) {
    let topic = timed_topic();
    load(scene, &topic, "").loaded(10);
    for (flags, expected) in [
        ("--offset 4", "8,9"),
        ("--offset 2023-11-14T22:13:26.5Z", "7,8,9"),
        ("--offset @1700000009000", "9"),
        ("--offset 2030-01-01T00:00:00Z", ""),
        ("--partitions 1", "1,3,5,7,9"),
    ] {
        scene.sql("DELETE FROM events");
        scene.run(&format!("positions reset --table events {flags}")).exits(0);
        load(scene, &topic, "").exits(0);
        assert_eq!(ids(scene), expected, "{flags}");
    }
    scene.run("positions reset --table events --offset 99").exits(2).says("no offset 99");
    scene.run("positions reset --table events --offset soon").exits(2).says("earliest");

    topic.send(dealt(10..13, 2));
    assert_eq!(shown(scene, "lag"), [2, 1]);
    scene.run("positions reset --table events --offset latest").exits(0);
    topic.send([numbered(13)]);
    load(scene, &topic, "").loaded(1);
}

#[test]
fn a_start_holds_for_a_new_job_alone_and_a_forced_one_every_time() {
    let (scene, topic) = (Scene::postgres(), timed_topic());
    load(&scene, &topic, "--start latest").loaded(0);
    topic.send(dealt(10..12, 2));
    load(&scene, &topic, "--start latest").loaded(2);
    load(&scene, &topic, "--reset-to 2023-11-14T22:13:29Z").loaded(3);
    assert_eq!(ids(&scene), "9,10,10,11,11");
    load(&scene, &topic, "--again").loaded(12);
}

#[test]
fn offsets_are_copied_to_the_group_so_that_lag_tools_work() {
    let (scene, topic) = (Scene::postgres(), topic(2));
    let group = topic.name();
    topic.send(dealt(0..5, 2));
    let mut running = follow(&scene, &topic, &format!("--group {group}"));
    running.wait_until("copy its offsets", |_| topic.committed(group) == [Some(3), Some(2)]);
    running.stop().loaded(5);

    topic.send((5..12).map(numbered));
    let arguments = ["--describe", "--group", group];
    let described = Kafka::shared().tool("consumer.group.ConsumerGroupCommand", &arguments);
    let rows = described.lines().filter(|line| line.starts_with(group));
    let mut lags = Vec::from_iter(rows.filter_map(|row| row.split_whitespace().nth(5)));
    lags.sort_unstable();
    assert_eq!(lags, ["0", "7"], "{described}");
}

#[test]
fn the_database_and_not_the_group_says_where_to_go_on() {
    let topic = topic_of(dealt(0..5, 1));
    let group = format!("--group {}", topic.name());
    let (first, second) = (Scene::postgres(), Scene::sqlite());
    load(&first, &topic, &group).loaded(5);
    load(&second, &topic, &group).exits(2).says("has offsets").says("--start");
    load(&second, &topic, &format!("{group} --start earliest")).loaded(5);
    for scene in [first, second] {
        load(&scene, &topic, &format!("{group}-other")).loaded(0);
    }
}

#[test]
fn an_output_that_is_added_catches_up_and_doubles_nothing_in_the_other() {
    let (scene, topic) = (Scene::postgres(), topic(2));
    topic.send(dealt(0..6, 2));
    load(&scene, &topic, "").loaded(6);
    topic.send(dealt(6..8, 2));
    let outputs = "outputs: [{table: events}, {table: copies}]";
    scene.write("job.yml", format!("from: {}\n{outputs}\n", topic.url()));
    scene.run("run job.yml --once").exits(0);
    assert_eq!((scene.count("events"), scene.count("copies")), (8, 8));
}

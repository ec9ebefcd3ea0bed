//! `gpkafka load`, and load files under rowfeed's own commands.

use std::os::unix::fs::symlink;

use rowfeed_testkit::kafka::{Kafka, Message};

use super::{BY_ID, JSON, Load, numbered, recently};
use crate::support::binary;

#[test]
fn gpkafka_resumes_whatever_its_name_and_resets_when_told() {
    let load = Load::new("id int");
    let (link, start) = (load.scene.path("gpkafka"), recently());
    symlink(binary(), &link).unwrap();
    let gpkafka = |flags: &str| {
        let arguments =
            format!("--verbose load job.yml --quit-at-eof {flags} {}", load.variables());
        load.scene.command(&link, &arguments).run()
    };
    load.job(JSON, BY_ID, "");
    load.topic
        .send(numbered(1..=3).zip(start..).map(|(value, time)| Message::new(value).time(time)));
    gpkafka("--name a --debug-port 9998").loaded(3).says("--debug-port has no effect");
    gpkafka("--name b").loaded(0);
    gpkafka("--force-reset-earliest").loaded(3);
    gpkafka(&format!("--force-reset-timestamp {}", start + 2)).loaded(1);
    load.send(numbered([4]));
    gpkafka("--force-reset-latest").loaded(0);
    gpkafka("--force-reset-latest --force-reset-earliest").exits(2);
    assert_eq!(load.rows(), "1\n1\n2\n2\n3\n3\n3");
}

#[test]
fn gpkafka_keeps_loading_until_it_is_stopped() {
    let load = Load::new("id int");
    load.job(JSON, BY_ID, "COMMIT: {MAX_ROW: 1000, MINIMAL_INTERVAL: 100}");
    let mut running =
        load.scene.rowfeed(&format!("gpkafka load job.yml {}", load.variables())).spawn();
    for rows in 1..=2 {
        load.send(numbered([7]));
        running.wait_until("the row", |_| load.scene.count("t") == rows);
    }
    running.stop().loaded(2);
}

#[test]
fn check_and_preview_write_nothing() {
    let load = Load::new("id int");
    let rest = "POLL: {BATCHSIZE: 10}\nTASK: {PREPARE_SQL: INSERT INTO t VALUES (0)}";
    load.job(JSON, BY_ID, rest).send(numbered([424242]));
    load.rowfeed("check job.yml").exits(0).says("`POLL` is accepted and has no effect");
    load.rowfeed("preview job.yml").exits(0).says("424242");
    load.job(JSON, "MAPPING: {id: nowhere(j)}", "")
        .rowfeed("check job.yml")
        .exits(2)
        .says("nowhere");
    assert_eq!((load.rows().as_str(), load.scene.count("rowfeed_positions")), ("", 0));
}

#[test]
fn the_table_must_exist() {
    let load = Load::new("id int");
    load.scene.sql("DROP TABLE t");
    let outcome = load.job(JSON, BY_ID, "").send(numbered([1])).run();
    assert!(matches!(outcome.code, Some(1 | 2)) && load.scene.tables().is_empty(), "{outcome}");
}

#[test]
fn a_job_takes_over_at_the_offsets_of_another() {
    let load = Load::of_topic("id int", Kafka::shared().topic(3));
    load.job(
        JSON,
        BY_ID,
        "PROPERTIES: {group.id: handed-over, enable.auto.commit: false, sasl.username: }",
    );
    load.topic
        .send(numbered(0..9).zip(0..).map(|(value, id)| Message::new(value).partition(id % 3)));
    for (partition, offset) in [(0, 3), (1, 1), (2, 2)] {
        let flags = format!("--once --partitions {partition} --start {offset}");
        load.rowfeed(&format!("run job.yml {flags}")).loaded(3 - offset);
    }
    load.topic.send([Message::new(r#"{"id":9}"#).partition(0)]);
    load.run().loaded(1);
    assert_eq!(load.rows(), "4\n7\n8\n9");
}

#[test]
fn a_table_that_gpss_has_loaded_is_not_loaded_again_unasked() {
    let load = Load::of_topic("id int", Kafka::shared().topic(1));
    load.job(JSON, BY_ID, "");
    load.topic.send(numbered(0..3).map(Message::new));
    load.scene.sql(&format!("CREATE TABLE gpkafka_t_{} ()", "5f".repeat(16)));
    load.run().exits(2).says("gpkafka_t_5f").says("--start");
    load.rowfeed("run job.yml --once --start 2").loaded(1);
    load.run().loaded(0);
}

#[test]
fn a_group_that_has_offsets_is_not_loaded_again_unasked() {
    let load = Load::of_topic("id int", Kafka::shared().topic(1));
    load.job(JSON, BY_ID, "PROPERTIES: {group.id: used-before}");
    load.topic.send(numbered(0..3).map(Message::new));
    load.rowfeed("run job.yml --once --name earlier").loaded(3);
    load.run().exits(2).says("the group used-before has offsets");
    load.rowfeed("run job.yml --once --start latest").loaded(0);
    load.run().loaded(0);
}

#[test]
fn only_the_listed_partitions_are_read_and_a_gap_falls_back() {
    let load = Load::of_topic("id int", Kafka::shared().topic(4));
    load.job(&format!("  PARTITIONS: (0, 2...3)\n  FALLBACK_OFFSET: earliest\n{JSON}"), BY_ID, "");
    load.topic.send(numbered(0..4).zip(0..).map(|(value, id)| Message::new(value).partition(id)));
    load.run().loaded(3);
    load.topic.send(numbered([4, 5]).map(|value| Message::new(value).partition(0)));
    load.topic.delete_before(0, 2);
    load.run().loaded(1);
    assert_eq!(load.rows(), "0\n2\n3\n5");
}

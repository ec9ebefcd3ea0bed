//! Kafka as a source and as a target, against a real broker.
//!
//! | Variable | Sets | Default |
//! |---|---|---|
//! | `ROWFEED_SEED` | The records, and the random choices | 1 |
//! | `ROWFEED_KILLS` | How many `kill -9`s land on three instances that share a topic | 5 |
//!
//! `--nocapture` shows the figures.

mod avro;
mod changes;
mod gaps;
mod groups;
mod kills;
mod messages;
mod positions;
mod security;
mod target;
mod topics;

use std::ops::Range;

use rowfeed_testkit::kafka::{Kafka, Message, Topic};

use crate::support::{Outcome, Running, Scene};

/// Makes a job notice lost instances and new partitions sooner.
const ALERT: &str = "-X session.timeout.ms=3000 -X heartbeat.interval.ms=200 \
    -X topic.metadata.refresh.interval.ms=500";

fn topic(partitions: i32) -> Topic {
    Kafka::shared().topic(partitions)
}

/// A topic of one partition that holds these messages.
fn topic_of(messages: impl IntoIterator<Item = Message>) -> Topic {
    let topic = topic(1);
    topic.send(messages);
    topic
}

fn numbered(id: i32) -> Message {
    Message::new(format!(r#"{{"id":{id}}}"#))
}

/// A message for each id, dealt out over the partitions.
fn dealt(ids: Range<i32>, partitions: i32) -> impl Iterator<Item = Message> {
    ids.map(move |id| numbered(id).partition(id % partitions))
}

/// Loads what the topic has into the table `events`.
fn load(scene: &Scene, topic: &Topic, flags: &str) -> Outcome {
    scene.run(&format!("load {} --table events --once {flags}", topic.url()))
}

/// Keeps loading the topic into the table `events`.
fn follow(scene: &Scene, topic: &Topic, flags: &str) -> Running {
    scene.rowfeed(&format!("load {} --table events {ALERT} {flags}", topic.url())).spawn()
}

#[track_caller]
fn wait_for_rows(running: &mut Running, scene: &Scene, rows: u64) {
    running.wait_until(&format!("{rows} rows"), |_| scene.count("events") >= rows);
}

/// The ids in the table `events`, in order, with commas between them.
#[track_caller]
fn ids(scene: &Scene) -> String {
    scene.sql("SELECT id FROM events ORDER BY id").replace('\n', ",")
}

/// A field of `positions show`, for each partition in order.
#[track_caller]
fn shown(scene: &Scene, field: &str) -> Vec<i64> {
    let mut rows = scene.run("positions show --json").exits(0).json_lines();
    rows.sort_by_key(|row| row["partition"].as_i64());
    rows.iter().map(|row| row[field].as_i64().unwrap_or_else(|| panic!("{field}: {row}"))).collect()
}

//! Finds out that a partition has nothing more to give.
//!
//! The client can signal a partition's end, but not of which topic. So that signal is left to a
//! short-lived client that reads one topic alone.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rdkafka::Message as _;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rowfeed_model::Result;

use super::cursor::Cursor;
use super::plan::Plan;
use crate::kafka::cluster::{self, Complaints, passing};

const PATIENCE: Duration = Duration::from_secs(3);

/// The numbers of those partitions, all of one topic, that have no message left to read.
pub fn exhausted(plan: &Plan, cursors: &[&mut Cursor]) -> Result<BTreeSet<i32>> {
    let mut config = plan.settings.consumer(Some(&plan.group.id));
    config.set("enable.partition.eof", "true").set("queued.min.messages", "1");
    let client: BaseConsumer<_> = plan.settings.create(&config, Complaints::default())?;
    cluster::learn_leaders(&client, cursors.iter().map(|it| &it.partition));
    let starts = cursors.iter().map(|it| (&it.partition, cluster::at(it.fetch_from())));
    client.assign(&cluster::list(starts)?).map_err(passing)?;

    let mut open: BTreeSet<i32> = cursors.iter().map(|it| it.partition.number).collect();
    let (started, mut exhausted) = (Instant::now(), BTreeSet::new());
    while !open.is_empty() && started.elapsed() < PATIENCE {
        match client.poll(Duration::from_millis(100)) {
            Some(Ok(message)) => drop(open.take(&message.partition())),
            Some(Err(KafkaError::PartitionEOF(number))) => exhausted.extend(open.take(&number)),
            // After a batch that could not be read, an end would prove nothing.
            Some(Err(_)) => break,
            None => {}
        }
    }
    Ok(exhausted)
}

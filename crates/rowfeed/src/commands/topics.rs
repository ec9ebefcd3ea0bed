//! What commands do for a job that reads or writes Kafka topics.

use std::collections::BTreeMap;

use rowfeed_connectors::kafka::{self, Partition};
use rowfeed_engine::LanePosition;
use rowfeed_model::job::{Job, KafkaOptions};
use rowfeed_model::source::Position;
use rowfeed_model::{Error, Result, Stop};
use serde_json::{Map, Value, json};

use crate::cli::{ClientFlags, ResetFlags};
use crate::console;

/// The topic, if the job names exactly one.
pub fn default_table(job: &Job) -> Option<String> {
    let (_, topic) = job.source_topics()?.strip_prefix("kafka://")?.split_once('/')?;
    let is_name = topic.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c));
    is_name.then(|| topic.to_owned())
}

/// Turns `again` into one reset, since it would otherwise hold for each instance by itself, and
/// reads the file of properties.
pub fn complete(job: &mut Job) -> Result<()> {
    if job.source_topics().is_some() && std::mem::take(&mut job.again) {
        job.kafka.reset_to.get_or_insert_with(|| "earliest".to_owned());
    }
    read_properties(&mut job.kafka)
}

/// A property that is given by itself goes over the file's.
fn read_properties(options: &mut KafkaOptions) -> Result<()> {
    let Some(path) = options.properties_file.take() else { return Ok(()) };
    let text = std::fs::read_to_string(&path)
        .map_err(|error| Error::usage(format!("cannot read {path}: {error}")))?;
    let mut properties = rowfeed_import::properties(&text).map_err(|it| it.context(&path))?;
    properties.append(&mut options.properties);
    options.properties = properties;
    Ok(())
}

/// By lane, where a point lies in the partitions among these positions.
pub fn locate(
    stored: &[LanePosition],
    point: &str,
    (from, client): (&[String], &ClientFlags),
    stop: &Stop,
) -> Result<BTreeMap<String, Position>> {
    if !stored.iter().any(is_partition) {
        return Ok(BTreeMap::new());
    }
    let mut options = KafkaOptions::default();
    client.amend(&mut options);
    read_properties(&mut options)?;
    let url = from.iter().map(String::as_str).find(|url| Job::is_kafka(url));
    let stored = stored.iter().map(|it| (it.lane.as_str(), &it.position));
    kafka::locate(stored, point, url, &options.properties, stop)
}

fn is_partition(stored: &LanePosition) -> bool {
    Partition::of_lane(&stored.lane).is_some()
}

pub fn is_chosen(stored: &LanePosition, flags: &ResetFlags) -> bool {
    Partition::of_lane(&stored.lane).is_some_and(|(_, Partition { topic, number })| {
        flags.topic.as_ref().is_none_or(|chosen| *chosen == topic)
            && flags.partitions.as_ref().is_none_or(|it| it.0.contains(&number.cast_unsigned()))
    })
}

/// How many offsets each partition has past its position.
pub struct Lags {
    ends: BTreeMap<String, Position>,
    has_column: bool,
}

impl Lags {
    pub fn find(stored: &[LanePosition], access: (&[String], &ClientFlags), stop: &Stop) -> Self {
        let ends = locate(stored, "latest", access, stop).inspect_err(|error| {
            console::note(&format!(
                "cannot tell the lag: {}\n  \
                 help: give the brokers with --from, and the login with --kafka-config",
                error.message
            ));
        });
        Self { ends: ends.unwrap_or_default(), has_column: stored.iter().any(is_partition) }
    }

    pub fn add_to(&self, row: &mut Map<String, Value>, stored: &LanePosition, as_json: bool) {
        let end = self.ends.get(&stored.lane).map(|end| end.offset);
        let lag = end.and_then(|end| end.checked_sub(stored.position.offset));
        match Partition::of_lane(&stored.lane) {
            Some((_, Partition { topic, number })) if as_json => {
                let more =
                    [("topic", json!(topic)), ("partition", json!(number)), ("lag", json!(lag))];
                row.extend(more.map(|(key, value)| (key.to_owned(), value)));
            }
            _ if self.has_column && !as_json => {
                row.insert("lag".to_owned(), lag.map_or(json!(""), Value::from));
            }
            _ => {}
        }
    }
}

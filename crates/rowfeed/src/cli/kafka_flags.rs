//! The flags of Kafka sources and targets.

use clap::Args;
use rowfeed_model::job::{Job, KafkaOptions, OnGap};

use super::job_flags::word;
use super::replication_flags::pair;
use super::set;

const HEADING: &str = "Kafka (kafka://)";

#[derive(Args)]
#[command(next_help_heading = HEADING)]
pub struct KafkaFlags {
    /// The consumer group [default: one named after the target, the table and --name]
    #[arg(long, value_name = "ID")]
    group: Option<String>,
    /// Read only these partitions, such as 0,4-6, and share them with nobody
    #[arg(long, value_name = "LIST", value_parser = partitions)]
    partitions: Option<Partitions>,
    /// Where a new job starts: earliest, latest, an offset or a time [default: earliest]
    #[arg(long, value_name = "POINT")]
    start: Option<String>,
    /// First move every partition there, whatever has been loaded
    #[arg(long, value_name = "POINT")]
    reset_to: Option<String>,
    /// What to do when the topic no longer has the stored offset [default: stop]
    #[arg(long, value_name = "ACTION", ignore_case = true, value_parser = word::<OnGap>(&["stop", "earliest", "latest"]))]
    on_gap: Option<OnGap>,
    #[command(flatten)]
    client: ClientFlags,
    /// A property of a kafka:// target alone. May be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    kafka_target_property: Vec<(String, String)>,
}

/// What it takes to reach the brokers.
#[derive(Args)]
#[command(next_help_heading = HEADING)]
pub struct ClientFlags {
    /// A property of the client, librdkafka, such as security.protocol=ssl. May be repeated
    #[arg(long, short = 'X', value_name = "KEY=VALUE", value_parser = pair)]
    kafka_property: Vec<(String, String)>,
    /// A file of such properties, which may use ${VARIABLES}. Put passwords here: `ps` shows flags
    #[arg(long, value_name = "FILE")]
    kafka_config: Option<String>,
}

/// Which partitions `positions reset` moves, and where to.
#[derive(Args)]
#[command(next_help_heading = HEADING)]
pub struct ResetFlags {
    /// earliest, latest, an offset or a time [default: earliest]
    #[arg(long, value_name = "POINT", conflicts_with = "files")]
    pub offset: Option<String>,
    /// Only this topic
    #[arg(long, conflicts_with = "files")]
    pub topic: Option<String>,
    /// Only these partitions, such as 0,4-6
    #[arg(long, value_name = "LIST", value_parser = partitions, conflicts_with = "files")]
    pub partitions: Option<Partitions>,
    /// Reach the brokers by this URL [default: the stored one]
    #[arg(long, value_name = "URL")]
    pub from: Vec<String>,
    #[command(flatten)]
    pub client: ClientFlags,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Partitions(pub Vec<u32>);

impl KafkaFlags {
    pub fn amend(&self, job: &mut Job) {
        let options = &mut job.kafka;
        set(&mut options.group, &self.group);
        if let Some(Partitions(chosen)) = &self.partitions {
            options.partitions.clone_from(chosen);
        }
        set(&mut options.start, &self.start);
        set(&mut options.reset_to, &self.reset_to);
        options.on_gap = self.on_gap.unwrap_or(options.on_gap);
        self.client.amend(options);
        options.target_properties.extend(self.kafka_target_property.iter().cloned());
    }
}

impl ClientFlags {
    pub fn amend(&self, options: &mut KafkaOptions) {
        options.properties.extend(self.kafka_property.iter().cloned());
        set(&mut options.properties_file, &self.kafka_config);
    }
}

fn partitions(list: &str) -> Result<Partitions, &'static str> {
    const MOST: u32 = 1_000_000;
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let (first, last): (u32, u32) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        (first <= last && last < MOST).then_some(first..=last)
    };
    let ranges: Option<Vec<_>> = list.split(',').map(range).collect();
    let ranges = ranges.ok_or("write numbers and ranges, such as 0,4-6")?;
    Ok(Partitions(ranges.into_iter().flatten().collect()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn ranges_of_partitions_include_both_ends() {
        assert_eq!(super::partitions("0, 4-6").unwrap().0, [0, 4, 5, 6]);
        for list in ["", "1,", "6-4", "-1", "a", "0-4000000000"] {
            assert!(super::partitions(list).is_err(), "{list}");
        }
    }
}

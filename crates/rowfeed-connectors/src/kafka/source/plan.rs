//! What a job asks of Kafka, settled before any broker is reached.

use std::path::Path;
use std::time::Duration;

use rowfeed_model::job::{Job, Mode, OnGap, Output};
use rowfeed_model::{Error, Result, host};
use xxhash_rust::xxh3::xxh3_64;

use crate::kafka::Partition;
use crate::kafka::address::{Address, Topics};
use crate::kafka::bookmark::Point;
use crate::kafka::cluster::Cluster;
use crate::kafka::settings::Settings;

pub struct Plan {
    pub settings: Settings,
    pub topics: Topics,
    /// Empty for all.
    chosen: Vec<u32>,
    pub group: Group,
    /// The earliest offset, unless the job says.
    pub start: Option<Point>,
    pub reset_to: Option<Point>,
    pub on_gap: OnGap,
    pub once: bool,
}

pub struct Group {
    pub id: String,
    /// The job names it, so other programs may have used it.
    pub is_named: bool,
    /// Partitions are shared out through it.
    pub is_joined: bool,
    pub offsets: GroupOffsets,
}

/// What the group's offsets are to the job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GroupOffsets {
    Unused,
    /// They follow the target's, for tools that show lag.
    Copies,
    /// No output can store positions, so they are all that there is.
    Positions,
}

impl Plan {
    pub fn new(url: &str, job: &Job) -> Result<Self> {
        let (Address { brokers, topics }, options) = (Address::parse(url)?, &job.kafka);
        let settings = Settings::new(&brokers, options.properties.clone())?;
        let point = |text: &Option<String>| text.as_deref().map(Point::parse).transpose();
        Ok(Self {
            group: Group::of(job, options.group.as_deref().or(settings.given("group.id"))),
            settings,
            topics,
            chosen: options.partitions.clone(),
            start: point(&options.start)?,
            reset_to: point(&options.reset_to)?,
            on_gap: options.on_gap,
            once: job.once,
        })
    }

    /// Those that the job reads, in all of its instances together.
    pub fn partitions(&self, cluster: &Cluster, patience: Duration) -> Result<Vec<Partition>> {
        let mut partitions = cluster.partitions(&self.topics, patience)?;
        if !self.chosen.is_empty() {
            partitions.retain(|it| self.chosen.contains(&it.number.cast_unsigned()));
        }
        let is_found =
            |number: u32| partitions.iter().any(|it| it.number.cast_unsigned() == number);
        match self.chosen.iter().find(|&&number| !is_found(number)) {
            Some(number) => Err(Error::usage(format!("{} has no partition {number}", self.topics))
                .remedy("partitions are numbered from 0")),
            None => Ok(partitions),
        }
    }
}

impl Group {
    fn of(job: &Job, given: Option<&str>) -> Self {
        let targets = || job.outputs.iter().map(|output| output.to.as_deref().unwrap_or_default());
        let is_relay = |to: &str| Job::is_kafka(to) || to.starts_with("forward://");
        let is_passing = |to: &str| crate::sink::is_stream(to) && !to.starts_with("file:");
        let offsets = if job.outputs.iter().any(|output| output.mode == Mode::Replace) {
            GroupOffsets::Unused
        } else if !targets().all(|to| is_relay(to) || is_passing(to)) {
            GroupOffsets::Copies
        } else if given.is_some() || targets().any(is_relay) {
            GroupOffsets::Positions
        } else {
            // Somebody is looking at the topic, and wants all of it each time.
            GroupOffsets::Unused
        };
        Self {
            id: given.map_or_else(|| default_id(job), str::to_owned),
            is_named: given.is_some(),
            is_joined: offsets != GroupOffsets::Unused && job.kafka.partitions.is_empty(),
            offsets,
        }
    }
}

/// Jobs share a group if they share positions, and only then.
fn default_id(job: &Job) -> String {
    let mut parts = vec![job.name.clone().unwrap_or_default()];
    for output in &job.outputs {
        let Output { to, schema, table, table_block, .. } = output;
        parts.push(place(to.as_deref().unwrap_or_default()));
        parts.extend([schema, table, table_block].map(|it| it.clone().unwrap_or_default()));
    }
    let table = job.outputs.first().and_then(|output| output.table.as_deref());
    let is_plain = |c: &char| c.is_ascii_alphanumeric() || "._-".contains(*c);
    let title = table.or(job.name.as_deref()).unwrap_or("job").chars().filter(is_plain);
    let title: String = title.take(60).collect();
    format!("rowfeed-{title}-{:016x}", xxh3_64(parts.join("\0").as_bytes()))
}

/// A target, without its user and settings. What is local means something else on each machine.
fn place(url: &str) -> String {
    let label = crate::target(url).map_or(url.to_owned(), |database| database.label());
    let (scheme, rest) = label.split_once("://").unwrap_or(("", &label));
    let machine = host::name().unwrap_or_default();
    if matches!(scheme, "sqlite" | "file") {
        let path = std::path::absolute(rest).unwrap_or_else(|_| Path::new(rest).to_owned());
        return format!("{machine}:{}", path.display());
    }
    let address = rest.split('?').next().and_then(|it| it.rsplit('@').next()).unwrap_or_default();
    let is_local =
        ["localhost", "127.", "[::1]", "%2F", ":"].iter().any(|it| address.starts_with(it));
    format!("{}:{scheme}://{address}", if is_local { &machine } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(to: &str, table: &str) -> Job {
        let output = Output { to: Some(to.into()), table: Some(table.into()), ..Output::default() };
        Job { outputs: vec![output], ..Job::default() }
    }

    #[test]
    fn only_jobs_with_the_same_positions_share_a_group() {
        let id = default_id(&job("postgres://ann:one@db/shop", "orders"));
        assert!(id.starts_with("rowfeed-orders-"), "{id}");
        let same = job("postgresql://bob:two@db:5432/shop?sslmode=require", "orders");
        assert_eq!(default_id(&same), id);
        for other in [
            job("postgres://ann@db/test", "orders"),
            job("postgres://ann@staging/shop", "orders"),
            job("postgres://ann@db/shop", "audit.orders"),
            Job { name: Some("second".into()), ..same },
        ] {
            assert_ne!(default_id(&other), id);
        }
    }

    #[test]
    fn a_local_target_belongs_to_its_machine() {
        let machine = host::name().unwrap();
        for url in ["sqlite://a.db", "file://a.jsonl", "postgres://u@localhost/shop"] {
            assert!(place(url).starts_with(&format!("{machine}:")), "{url}");
        }
    }

    #[test]
    fn the_group_holds_the_positions_of_a_target_that_cannot() {
        let offsets = |to, given| Group::of(&job(to, "t"), given).offsets;
        assert_eq!(offsets("sqlite://a.db", None), GroupOffsets::Copies);
        assert_eq!(offsets("kafka://b/t", None), GroupOffsets::Positions);
        assert_eq!(offsets("-", Some("mine")), GroupOffsets::Positions);
        assert_eq!(offsets("-", None), GroupOffsets::Unused);
    }
}

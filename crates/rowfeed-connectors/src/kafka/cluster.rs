//! Questions to a cluster: its id, its partitions and their offsets.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::metadata::MetadataTopic;
use rdkafka::{ClientContext, Offset, TopicPartitionList};
use rowfeed_model::{Error, ErrorKind, Result, Stop, nearest};

use super::Partition;
use super::address::Topics;
use super::bookmark::Point;
use super::settings::Settings;

/// How long the brokers have for an answer.
pub const PATIENCE: Duration = Duration::from_secs(10);

const ELECTION_TRIES: u32 = 10;

pub type Offsets = BTreeMap<Partition, u64>;

/// A client that reads nothing and belongs to no group.
pub struct Cluster {
    client: BaseConsumer<Complaints>,
    pub settings: Settings,
    pub id: String,
    /// How many partitions each topic had when it was last asked for.
    sizes: Mutex<BTreeMap<String, usize>>,
}

/// Keeps the client's most telling error. Its calls say no more than that they timed out.
#[derive(Default)]
pub struct Complaints(Mutex<Option<(Code, String)>>);

impl ClientContext for Complaints {
    fn error(&self, error: KafkaError, reason: &str) {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let code = error.rdkafka_error_code().unwrap_or(Code::Unknown);
        if kept.as_ref().is_none_or(|(kept, _)| !is_refusal(*kept) && code != Code::AllBrokersDown)
        {
            *kept = Some((code, reason.to_owned()));
        }
    }
}

impl ConsumerContext for Complaints {}

impl Complaints {
    pub fn take(&self) -> Option<(Code, String)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

fn is_refusal(code: Code) -> bool {
    matches!(code, Code::Authentication | Code::SaslAuthenticationFailed | Code::SSL)
}

impl Cluster {
    /// A refused login or certificate is fatal. Anything else may pass.
    pub fn reach(settings: &Settings, stop: &Stop) -> Result<Self> {
        /// A broker that fails a connection is tried a few times more.
        const AFTER_FAILURE: Duration = Duration::from_secs(2);
        let client = settings.create(&settings.consumer(None), Complaints::default())?;
        let mut cluster =
            Self { client, settings: settings.clone(), id: String::new(), sizes: Mutex::default() };
        let (started, mut complaint) = (Instant::now(), None);
        let is_alone = !settings.brokers.contains(',');
        loop {
            if let Some(id) = cluster.client.client().fetch_cluster_id(Duration::from_millis(100)) {
                cluster.id = id;
                return Ok(cluster);
            }
            stop.sleep(Duration::from_millis(10))?;
            complaint = cluster.complaint().or(complaint);
            let patience = match complaint {
                Some((code, _)) if is_refusal(code) => Duration::ZERO,
                Some(_) if is_alone => AFTER_FAILURE,
                _ => PATIENCE,
            };
            if started.elapsed() >= patience {
                return Err(cluster.explain(complaint, "no broker answered"));
            }
        }
    }

    fn complaint(&self) -> Option<(Code, String)> {
        while self.client.poll(Duration::ZERO).is_some() {}
        self.client.context().take()
    }

    fn explain(&self, complaint: Option<(Code, String)>, otherwise: &str) -> Error {
        let (code, reason) = complaint.unwrap_or((Code::Unknown, otherwise.to_owned()));
        let (what, remedy) = match code {
            Code::SSL => (
                "cannot set up TLS with",
                "check ssl.ca.location, and that the certificate is for the broker's name",
            ),
            code if is_refusal(code) => {
                ("cannot log in to", "check sasl.mechanism, sasl.username and sasl.password")
            }
            _ => (
                "cannot reach",
                "check the address, that security.protocol is the listener's, and that the \
                 addresses which the brokers advertise can be reached",
            ),
        };
        let kind = if is_refusal(code) { ErrorKind::Fatal } else { ErrorKind::Transient };
        let reason = self.settings.without_secrets(&reason);
        Error::new(kind, format!("{what} Kafka at {}: {reason}", self.settings.brokers))
            .remedy(remedy)
    }

    fn failed(&self, error: &KafkaError) -> Error {
        match error.rdkafka_error_code() {
            Some(Code::TopicAuthorizationFailed) => not_allowed("the topic"),
            Some(Code::BrokerTransportFailure | Code::OperationTimedOut | Code::AllBrokersDown) => {
                self.explain(self.complaint(), "no broker answered")
            }
            _ => Error::transient(format!("Kafka at {}: {error}", self.settings.brokers)),
        }
    }

    /// The partitions of the topics, each of which must exist if it is named.
    pub fn partitions(&self, topics: &Topics, patience: Duration) -> Result<Vec<Partition>> {
        // Old complaints would explain nothing.
        self.complaint();
        let mut partitions = Vec::new();
        let named = topics.names.iter().map(|name| Some(name.as_str()));
        for name in named.chain(topics.has_pattern().then_some(None)) {
            let found =
                self.client.fetch_metadata(name, patience).map_err(|it| self.failed(&it))?;
            for topic in found.topics().iter().filter(|topic| topics.includes(topic.name())) {
                self.check(topic)?;
                self.sizes().insert(topic.name().to_owned(), topic.partitions().len());
                let partition = |number| Partition { topic: topic.name().to_owned(), number };
                partitions.extend(topic.partitions().iter().map(|it| partition(it.id())));
            }
        }
        partitions.sort();
        partitions.dedup();
        Ok(partitions)
    }

    pub fn has_one_partition(&self, topic: &str) -> bool {
        self.sizes().get(topic) == Some(&1)
    }

    fn sizes(&self) -> MutexGuard<'_, BTreeMap<String, usize>> {
        self.sizes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn check(&self, topic: &MetadataTopic) -> Result<()> {
        let (name, brokers) = (topic.name(), &self.settings.brokers);
        match topic.error().map(Code::from) {
            None => Ok(()),
            Some(Code::TopicAuthorizationFailed) => Err(not_allowed(&format!("the topic {name}"))),
            Some(Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::InvalidTopic) => {
                let all = self.client.fetch_metadata(None, PATIENCE).ok();
                let known = all.iter().flat_map(|all| all.topics()).map(MetadataTopic::name);
                let remedy = nearest(name, known)
                    .map_or("create it first".to_owned(), |near| format!("did you mean {near}?"));
                Err(Error::fatal(format!("the topic {name} does not exist at {brokers}"))
                    .remedy(remedy))
            }
            Some(code) => Err(Error::transient(format!("the topic {name} is not ready: {code}"))),
        }
    }

    /// The offsets that each partition has. An open transaction's are not among them yet.
    pub fn ranges(&self, partitions: &[Partition]) -> Result<BTreeMap<Partition, Range<u64>>> {
        let starts = self.look_up(partitions, Offset::Beginning)?;
        let ends = self.look_up(partitions, Offset::End)?;
        let range = |partition: &Partition| match (starts.get(partition), ends.get(partition)) {
            (Some(&start), Some(&end)) => Ok((partition.clone(), start..end)),
            _ => Err(Error::transient(format!("Kafka gave no offsets for {partition}"))),
        };
        partitions.iter().map(range).collect()
    }

    /// Where the point lies in each partition.
    pub fn locate(&self, partitions: &[Partition], point: Point) -> Result<Offsets> {
        // The ends come first, so that a message which arrives in between is not passed over.
        let ranges = self.ranges(partitions)?;
        let timed = match point {
            Point::Time(millisecond) => self.look_up(partitions, Offset::Offset(millisecond))?,
            _ => Offsets::new(),
        };
        let locate = |(partition, Range { start, end }): (Partition, Range<u64>)| {
            let offset = match point {
                Point::Earliest => start,
                Point::Latest | Point::Time(_) => timed.get(&partition).copied().unwrap_or(end),
                Point::Offset(offset) if (start..=end).contains(&offset) => offset,
                Point::Offset(offset) => {
                    return Err(Error::usage(format!("{partition} has no offset {offset}"))
                        .remedy(format!(
                            "choose one from {start} to {end}, or other --partitions"
                        )));
                }
            };
            Ok((partition, offset))
        };
        ranges.into_iter().map(locate).collect()
    }

    fn look_up(&self, partitions: &[Partition], time: Offset) -> Result<Offsets> {
        if partitions.is_empty() {
            return Ok(Offsets::new());
        }
        let mut tries = 0;
        loop {
            // What the client remembers may lack a partition, or name a former leader.
            learn_leaders(&self.client, partitions.iter());
            let asked = list(partitions.iter().map(|partition| (partition, time)))?;
            let (started, found) = (Instant::now(), self.client.offsets_for_times(asked, PATIENCE));
            match found.map_err(|it| self.failed(&it)).and_then(|found| offsets(&found)) {
                // A refusal that comes at once is most likely an election.
                Err(Error { kind: ErrorKind::Transient, .. })
                    if tries < ELECTION_TRIES && started.elapsed() < Duration::from_secs(1) =>
                {
                    tries += 1;
                    std::thread::sleep(Duration::from_millis(200));
                }
                found => return found,
            }
        }
    }
}

/// Left to itself, a client looks for the leaders of new partitions up to a second later.
pub fn learn_leaders<'a>(
    client: &BaseConsumer<impl ConsumerContext>,
    partitions: impl Iterator<Item = &'a Partition>,
) {
    let topics: BTreeSet<&str> = partitions.map(|partition| partition.topic.as_str()).collect();
    let learn = |topic| client.fetch_metadata(Some(topic), Duration::from_secs(1)).map(drop);
    topics.into_iter().try_for_each(learn).ok();
}

pub fn not_allowed(what: &str) -> Error {
    Error::fatal(format!("Kafka does not allow this user to use {what}"))
        .remedy("grant the user Describe on it, and Read or Write as the job needs")
}

/// An error of the client that calls for no advice.
pub fn passing(error: KafkaError) -> Error {
    Error::transient(format!("Kafka: {error}"))
}

pub fn list<'a>(
    entries: impl IntoIterator<Item = (&'a Partition, Offset)>,
) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in entries {
        list.add_partition(&partition.topic, partition.number)
            .set_offset(offset)
            .map_err(passing)?;
    }
    Ok(list)
}

pub fn at(offset: u64) -> Offset {
    Offset::Offset(i64::try_from(offset).unwrap_or(i64::MAX))
}

/// The entries that have an offset.
pub fn offsets(list: &TopicPartitionList) -> Result<Offsets> {
    let mut offsets = Offsets::new();
    for entry in list.elements() {
        let partition = Partition { topic: entry.topic().to_owned(), number: entry.partition() };
        entry.error().map_err(|error| passing(error).context(&partition))?;
        if let Offset::Offset(offset @ 0..) = entry.offset() {
            offsets.insert(partition, offset.cast_unsigned());
        }
    }
    Ok(offsets)
}

//! `kafka://` as a target. A commit is over when every in-sync replica has every row.
//!
//! Positions are not stored with the rows, so after a crash the last rows may be sent again.

use std::pin::pin;
use std::sync::{Mutex, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bumpalo::Bump;
use rdkafka::ClientContext;
use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{DeliveryResult, Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer, ProducerContext};
use rowfeed_format::write;
use rowfeed_model::job::{Job, Output, WriteAs};
use rowfeed_model::source::{MetaKey, Metadata};
use rowfeed_model::target::{LaneStates, Stream, StreamWriter};
use rowfeed_model::{Error, Field, Flaw, Result, Stop, Value, convert};

use super::address::{self, Address, Topics};
use super::cluster::{Cluster, Complaints, PATIENCE, not_allowed};
use super::settings::Settings;

/// For a topic that does not tell its limit: a little below a broker's default.
const MAX_MESSAGE_BYTES: usize = 1_000_000;
/// A message must fit into the client's queue.
const QUEUE_BYTES: usize = 16 << 20;
/// More than a batch and a message add to a row.
const FRAMING_BYTES: usize = 128;
const POLL: Duration = Duration::from_millis(1);

/// The topic at a URL. Nothing is connected yet.
pub fn open(url: &str, output: &Output, job: &Job) -> Result<Box<dyn Stream>> {
    let Address { brokers, topics } = Address::parse(url)?;
    let ([name], false) = (&topics.names[..], topics.has_pattern()) else {
        return Err(Error::usage("a Kafka target takes one topic"));
    };
    let is_msgpack = match output.write_as {
        None | Some(WriteAs::Json) => false,
        Some(WriteAs::Msgpack) => true,
        Some(_) => return Err(Error::usage("a Kafka target writes json or msgpack")),
    };
    // The login to one cluster is never offered to another.
    let source = job.source_topics().map(address::brokers).transpose()?;
    let mut properties = job.kafka.properties.clone();
    properties.retain(|_, _| source.as_ref().is_none_or(|source| *source == brokers));
    properties.extend(job.kafka.target_properties.clone());
    let settings = Settings::new(&brokers, properties)?;
    Ok(Box::new(Topic {
        name: name.clone(),
        topics,
        settings,
        key: output.key.clone(),
        is_msgpack,
    }))
}

struct Topic {
    name: String,
    topics: Topics,
    settings: Settings,
    key: Vec<String>,
    is_msgpack: bool,
}

impl Topic {
    /// The topic's `max.message.bytes`, if the user may know it.
    fn size_limit(&self) -> Option<usize> {
        let config = self.settings.consumer(None);
        let admin: AdminClient<_> = self.settings.create(&config, Complaints::default()).ok()?;
        let options = AdminOptions::new().request_timeout(Some(PATIENCE));
        let topic = [ResourceSpecifier::Topic(&self.name)];
        let mut answer = pin!(admin.describe_configs(&topic, &options));
        let described = loop {
            match answer.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(described) => break described.ok()?.pop()?.ok()?,
                Poll::Pending => std::thread::sleep(POLL),
            }
        };
        described.get("max.message.bytes")?.value.as_ref()?.parse().ok()
    }

    /// One field as text, or several as a JSON object. Without `--key`, a message keeps its own.
    fn key<'a>(
        &self,
        row: &[Field<'a>],
        meta: &dyn Metadata<'a>,
        arena: &'a Bump,
    ) -> Result<Option<&'a [u8]>, Flaw> {
        let field = |name: &String| {
            let found = row.iter().rfind(|field| field.name == name);
            found.copied().ok_or_else(|| Flaw::new("the key is missing").in_column(name))
        };
        let value = match &self.key[..] {
            [] => meta.get(MetaKey::Key),
            [only] => field(only)?.value,
            several => {
                let mut object = Vec::new();
                write::json_line(
                    &several.iter().map(field).collect::<Result<Vec<_>, _>>()?,
                    &mut object,
                )?;
                return Ok(Some(arena.alloc_slice_copy(object.trim_ascii_end())));
            }
        };
        match value {
            Value::Null => Ok(None),
            Value::Bytes(bytes) => Ok(Some(bytes)),
            value => convert::text(value, arena).map(|text| Some(text.as_bytes())),
        }
    }
}

impl Stream for Topic {
    fn label(&self) -> String {
        format!("kafka://{}/{}", self.settings.brokers, self.name)
    }

    fn takes_key(&self) -> bool {
        true
    }

    fn encode<'a>(
        &'a self,
        row: &[Field<'a>],
        meta: &dyn Metadata<'a>,
        arena: &'a Bump,
        out: &mut Vec<u8>,
    ) -> Result<(), Flaw> {
        let time = match meta.get(MetaKey::Time) {
            Value::Instant(time) | Value::Timestamp(time) => time.as_nanos() / 1_000_000,
            _ => 0,
        };
        let tag = match meta.get(MetaKey::Tag) {
            Value::Text(tag) | Value::Untyped(tag, _) => Some(tag.as_bytes()),
            _ => None,
        };
        let (start, key) = (out.len(), self.key(row, meta, arena)?);
        Row { time: i64::try_from(time).unwrap_or(0), key, tag, value: &[] }.write(out);
        let written = match self.is_msgpack {
            true => write::msgpack_map(row, out),
            false => write::json_line(row, out).map(|()| _ = out.pop()),
        };
        written.inspect_err(|_| out.truncate(start))
    }

    fn open(&self, stop: &Stop) -> Result<Box<dyn StreamWriter>> {
        Cluster::reach(&self.settings, stop)?.partitions(&self.topics, PATIENCE)?;
        let given = self.settings.given("message.max.bytes").and_then(|it| it.parse().ok());
        let max_bytes = given.or_else(|| self.size_limit()).unwrap_or(MAX_MESSAGE_BYTES);
        let max_bytes = max_bytes.clamp(1000, QUEUE_BYTES);
        let mut config = self.settings.producer();
        config.set("message.max.bytes", max_bytes.to_string());
        let producer = self.settings.create(&config, Receipts::default())?;
        Ok(Box::new(Writer { producer, topic: self.name.clone(), max_bytes, stop: stop.clone() }))
    }
}

/// A row between the worker that encodes it and the writer.
#[derive(Debug, PartialEq)]
struct Row<'a> {
    /// In milliseconds. Kafka has none before 1970, and then takes the present.
    time: i64,
    key: Option<&'a [u8]>,
    tag: Option<&'a [u8]>,
    value: &'a [u8],
}

impl<'a> Row<'a> {
    fn write(&self, out: &mut Vec<u8>) {
        out.extend(self.time.to_le_bytes());
        for part in [self.key, self.tag] {
            out.extend(part.map_or(u32::MAX, |part| part.len() as u32).to_le_bytes());
            out.extend(part.unwrap_or_default());
        }
        out.extend(self.value);
    }

    fn read(bytes: &'a [u8]) -> Option<Self> {
        let (time, mut rest) = bytes.split_first_chunk()?;
        let mut part = || match u32::from_le_bytes(*rest.split_off(..4)?.as_array()?) {
            u32::MAX => Some(None),
            length => rest.split_off(..length as usize).map(Some),
        };
        Some(Self { time: i64::from_le_bytes(*time), key: part()?, tag: part()?, value: rest })
    }
}

/// Keeps the first failure to deliver.
#[derive(Default)]
struct Receipts(Mutex<Option<KafkaError>>);

impl ClientContext for Receipts {}

impl ProducerContext for Receipts {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.0.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error.clone());
        }
    }
}

struct Writer {
    producer: BaseProducer<Receipts>,
    topic: String,
    max_bytes: usize,
    stop: Stop,
}

impl Writer {
    fn await_receipts(&self) -> Result<()> {
        if self.stop.is_overdue() {
            return Err(Error::stopped());
        }
        self.producer.poll(POLL);
        let failure = self.producer.context().0.lock().unwrap_or_else(PoisonError::into_inner);
        failure.as_ref().map_or(Ok(()), |error| Err(self.failed(error)))
    }

    fn failed(&self, error: &KafkaError) -> Error {
        let message = format!("cannot write to the topic {}: {error}", self.topic);
        match error.rdkafka_error_code() {
            Some(Code::TopicAuthorizationFailed | Code::ClusterAuthorizationFailed) => {
                not_allowed(&format!("the topic {}", self.topic))
            }
            Some(Code::MessageSizeTooLarge | Code::MessageBatchTooLarge) => Error::fatal(message)
                .remedy("pass the topic's max.message.bytes as -X message.max.bytes=N"),
            Some(Code::InvalidRecord) => {
                Error::fatal(message).remedy("if the topic is compacted, give each row a --key")
            }
            Some(Code::InvalidTimestamp) => Error::fatal(message)
                .remedy("widen the topic's message.timestamp.after.max.ms or before.max.ms"),
            _ => Error::transient(message),
        }
    }
}

impl StreamWriter for Writer {
    fn stored(&mut self) -> Result<Option<LaneStates>> {
        Ok(None)
    }

    fn screen(&mut self, rows: &[&[u8]]) -> Result<Vec<(usize, Flaw)>> {
        let most = self.max_bytes;
        let flaw = |size| {
            Flaw::new(format!("the message is too large: {size} bytes, and the topic takes {most}"))
        };
        let sizes = rows.iter().map(|row| row.len() + FRAMING_BYTES).enumerate();
        Ok(sizes.filter(|&(_, size)| size > most).map(|(at, size)| (at, flaw(size))).collect())
    }

    fn write(&mut self, rows: &[&[u8]]) -> Result<()> {
        for row in rows {
            let Row { time, key, tag, value } =
                Row::read(row).ok_or_else(|| Error::fatal("a row for Kafka is damaged"))?;
            let mut record = BaseRecord::<[u8], [u8]>::to(&self.topic).payload(value);
            (record.key, record.timestamp) = (key, (time > 0).then_some(time));
            record.headers = tag.map(|tag| {
                OwnedHeaders::new_with_capacity(1).insert(Header { key: "tag", value: Some(tag) })
            });
            while let Err((error, unsent)) = self.producer.send(record) {
                if error.rdkafka_error_code() != Some(Code::QueueFull) {
                    return Err(self.failed(&error));
                }
                self.await_receipts()?;
                record = unsent;
            }
        }
        Ok(())
    }

    fn commit(&mut self, _moved: LaneStates) -> Result<()> {
        loop {
            let is_delivered = self.producer.in_flight_count() == 0;
            self.await_receipts()?;
            if is_delivered {
                return Ok(());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Row;

    #[test]
    fn a_row_keeps_an_empty_key_apart_from_none() {
        for key in [None, Some(&b""[..]), Some(b"k")] {
            let (row, mut bytes) = (Row { time: 5, key, tag: None, value: b"{}" }, Vec::new());
            row.write(&mut bytes);
            assert_eq!(Row::read(&bytes), Some(row));
        }
    }
}

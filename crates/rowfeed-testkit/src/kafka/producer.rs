//! Messages, and sending them.

use std::sync::Mutex;
use std::thread::sleep;
use std::time::Duration;

use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{BorrowedMessage, DeliveryResult, Header, Headers, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer as _, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext, Message as _};

use super::topic::PATIENCE;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    pub partition: i32,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
    /// Milliseconds since 1970. The default is the time of sending.
    pub time: Option<i64>,
}

impl Message {
    pub fn new(value: impl Into<Vec<u8>>) -> Self {
        Self { value: Some(value.into()), ..Self::default() }
    }

    pub fn tombstone(key: impl Into<Vec<u8>>) -> Self {
        Self::default().key(key)
    }

    pub fn key(self, key: impl Into<Vec<u8>>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    pub fn partition(self, partition: i32) -> Self {
        Self { partition, ..self }
    }

    pub fn time(self, milliseconds: i64) -> Self {
        Self { time: Some(milliseconds), ..self }
    }

    pub fn header(mut self, name: &str, value: Option<&[u8]>) -> Self {
        self.headers.push((name.to_owned(), value.map(Vec::from)));
        self
    }

    pub(super) fn of(read: &BorrowedMessage<'_>) -> Self {
        let headers = read.headers().into_iter().flat_map(Headers::iter);
        Self {
            partition: read.partition(),
            key: read.key().map(Vec::from),
            value: read.payload().map(Vec::from),
            headers: headers.map(|it| (it.key.to_owned(), it.value.map(Vec::from))).collect(),
            time: read.timestamp().to_millis(),
        }
    }
}

/// Keeps the first failure to deliver.
#[derive(Default)]
struct Deliveries(Mutex<Option<KafkaError>>);

impl ClientContext for Deliveries {}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = ();

    fn delivery(&self, outcome: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = outcome {
            self.0.lock().unwrap().get_or_insert_with(|| error.clone());
        }
    }
}

/// Writes each message to its topic once, across restarts of the broker too.
pub struct Producer {
    client: ThreadedProducer<Deliveries>,
    topic: String,
}

impl Producer {
    pub(super) fn new(mut config: ClientConfig, topic: &str) -> Self {
        config.set("enable.idempotence", "true").set("reconnect.backoff.max.ms", "500");
        let client: ThreadedProducer<_> =
            config.create_with_context(Deliveries::default()).unwrap();
        if config.get("transactional.id").is_some() {
            client.init_transactions(PATIENCE).unwrap();
        }
        Self { client, topic: topic.to_owned() }
    }

    /// Sends messages and waits until the broker has them, and all before them.
    pub fn send(&self, messages: impl IntoIterator<Item = Message>) {
        messages.into_iter().for_each(|message| self.queue(&message));
        self.client.flush(PATIENCE * 2).unwrap();
        assert_eq!(*self.client.context().0.lock().unwrap(), None, "a message was not delivered");
    }

    /// Sends a message without waiting for the broker.
    pub fn queue(&self, message: &Message) {
        let mut record = BaseRecord::<[u8], [u8]>::to(&self.topic).partition(message.partition);
        (record.key, record.payload) = (message.key.as_deref(), message.value.as_deref());
        record.timestamp = message.time;
        for (key, value) in &message.headers {
            let headers = record.headers.unwrap_or_else(OwnedHeaders::new);
            record.headers = Some(headers.insert(Header { key, value: value.as_ref() }));
        }
        while let Err((error, unsent)) = self.client.send(record) {
            assert_eq!(error.rdkafka_error_code(), Some(RDKafkaErrorCode::QueueFull), "{error}");
            sleep(Duration::from_millis(5));
            record = unsent;
        }
    }

    /// Opens a transaction, which takes the property `transactional.id`.
    pub fn begin(&self) {
        self.client.begin_transaction().unwrap();
    }

    pub fn commit(&self) {
        self.client.commit_transaction(PATIENCE).unwrap();
    }

    pub fn abort(&self) {
        self.client.abort_transaction(PATIENCE).unwrap();
    }
}

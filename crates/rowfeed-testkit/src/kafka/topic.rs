//! One topic, as an administrator and an onlooker see it.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::{Message, Producer};
use crate::wait_until;

pub(super) const PATIENCE: Duration = Duration::from_secs(60);

pub struct Topic {
    address: String,
    name: String,
}

impl Topic {
    pub(super) fn create(
        address: String,
        name: &str,
        partitions: i32,
        settings: &[(&str, &str)],
    ) -> Self {
        let topic = Self { address, name: name.to_owned() };
        let new = NewTopic::new(name, partitions, TopicReplication::Fixed(1));
        let new = settings.iter().fold(new, |new, (key, value)| new.set(key, value));
        finish(topic.admin().create_topics([&new], &options())).unwrap().remove(0).unwrap();
        topic.await_partitions(partitions);
        topic
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn url(&self) -> String {
        format!("kafka://{}/{}", self.address, self.name)
    }

    pub fn producer(&self, properties: &[(&str, &str)]) -> Producer {
        Producer::new(self.client(properties), &self.name)
    }

    /// Sends messages and waits until the broker has them.
    pub fn send(&self, messages: impl IntoIterator<Item = Message>) {
        self.producer(&[]).send(messages);
    }

    /// Every committed message, a partition after another.
    pub fn messages(&self) -> Vec<Message> {
        let consumer = self.consumer("onlooker");
        let partitions = self.partitions(&consumer);
        consumer.assign(&self.list(0..partitions, Offset::Beginning)).unwrap();
        let (mut messages, mut ended) = (Vec::new(), 0);
        while ended < partitions {
            match consumer.poll(PATIENCE).expect("a message or the end") {
                Err(KafkaError::PartitionEOF(_)) => ended += 1,
                read => messages.push(Message::of(&read.unwrap())),
            }
        }
        messages.sort_by_key(|message| message.partition);
        messages
    }

    /// The offset after the last, for each partition.
    pub fn ends(&self) -> Vec<i64> {
        let consumer = self.consumer("onlooker");
        let end = |partition| consumer.fetch_watermarks(&self.name, partition, PATIENCE).unwrap().1;
        (0..self.partitions(&consumer)).map(end).collect()
    }

    /// What a consumer group has committed, for each partition.
    pub fn committed(&self, group: &str) -> Vec<Option<i64>> {
        let consumer = self.consumer(group);
        let all = self.list(0..self.partitions(&consumer), Offset::Invalid);
        let committed = consumer.committed_offsets(all, PATIENCE).unwrap();
        let offsets = committed.elements().into_iter().map(|element| element.offset().to_raw());
        offsets.map(|offset| offset.filter(|offset| *offset >= 0)).collect()
    }

    /// The sorted `client.id`s of a consumer group's members, or none while it rebalances.
    pub fn members(&self, group: &str) -> Vec<String> {
        let Ok(list) = self.consumer("onlooker").fetch_group_list(Some(group), PATIENCE) else {
            return Vec::new();
        };
        let stable = list.groups().iter().filter(|group| group.state() == "Stable");
        let members = stable.flat_map(|group| group.members());
        let mut ids = Vec::from_iter(members.map(|member| member.client_id().to_owned()));
        ids.sort();
        ids
    }

    pub fn grow_to(&self, partitions: i32) {
        let more = NewPartitions::new(&self.name, partitions as usize);
        finish(self.admin().create_partitions([&more], &options())).unwrap().remove(0).unwrap();
        self.await_partitions(partitions);
    }

    /// Drops what lies before `offset`, as retention does.
    pub fn delete_before(&self, partition: i32, offset: i64) {
        let before = self.list([partition], Offset::Offset(offset));
        let outcome = finish(self.admin().delete_records(&before, &options())).unwrap();
        outcome.elements()[0].error().unwrap();
    }

    /// Deletes the topic and makes an empty one of the same name.
    pub fn recreate(&self, partitions: i32) {
        finish(self.admin().delete_topics(&[&self.name], &options())).unwrap().remove(0).unwrap();
        let consumer = self.consumer("onlooker");
        wait_until("the topic to go", || self.partitions(&consumer) == 0);
        Self::create(self.address.clone(), &self.name, partitions, &[]);
    }

    /// The controller answers before the broker leads the partitions.
    fn await_partitions(&self, partitions: i32) {
        let consumer = self.consumer("onlooker");
        wait_until("the partitions to be led", || {
            self.partitions(&consumer) == partitions
                && consumer.fetch_watermarks(&self.name, partitions - 1, PATIENCE).is_ok()
        });
    }

    fn partitions(&self, consumer: &BaseConsumer) -> i32 {
        let metadata = consumer.fetch_metadata(Some(&self.name), PATIENCE).unwrap();
        metadata.topics()[0].partitions().len() as i32
    }

    fn list(&self, partitions: impl IntoIterator<Item = i32>, at: Offset) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for partition in partitions {
            list.add_partition_offset(&self.name, partition, at).unwrap();
        }
        list
    }

    fn client(&self, properties: &[(&str, &str)]) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.address);
        for (key, value) in properties {
            config.set(*key, *value);
        }
        config
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.client(&[]).create().unwrap()
    }

    /// A consumer that neither joins its group nor commits.
    fn consumer(&self, group: &str) -> BaseConsumer {
        let properties = [
            ("group.id", group),
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
            ("fetch.wait.max.ms", "10"),
        ];
        self.client(&properties).create().unwrap()
    }
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE))
}

/// Waits for an administrator's request, which the client's own thread completes.
fn finish<T>(request: impl Future<Output = T>) -> T {
    let mut request = pin!(request);
    let mut outcome = None;
    wait_until("the broker to answer", || {
        if let Poll::Ready(ready) = request.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            outcome = Some(ready);
        }
        outcome.is_some()
    });
    outcome.unwrap()
}

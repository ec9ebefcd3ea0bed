//! The client that fetches messages. It belongs to no group, and is told what to read.

use std::sync::atomic::{AtomicBool, Ordering};

use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::KafkaError;
use rowfeed_model::Result;

use super::plan::Plan;
use crate::kafka::cluster::Complaints;

/// How the client spells the id of a topic that it has not seen yet.
const NO_ID: &str = "AAAAAAAAAAAAAAAAAAAAAA";

pub type Fetcher = BaseConsumer<Hearsay>;

pub fn open(plan: &Plan) -> Result<Fetcher> {
    let mut config = plan.settings.consumer(Some(&plan.group.id));
    config.set("debug", "metadata").set_log_level(RDKafkaLogLevel::Debug);
    plan.settings.create(&config, Hearsay::default())
}

/// What the client mentions in passing.
#[derive(Default)]
pub struct Hearsay {
    pub complaints: Complaints,
    is_recreated: AtomicBool,
}

impl Hearsay {
    /// Whether a topic has been recreated since this was last asked.
    ///
    /// The client goes on at the old offsets in the new topic, and only its log tells. That line
    /// comes through the same queue as messages, and before any of the new topic's.
    pub fn take_recreation(&self) -> bool {
        self.is_recreated.load(Ordering::Relaxed)
            && self.is_recreated.swap(false, Ordering::Relaxed)
    }
}

impl ClientContext for Hearsay {
    fn log(&self, _: RDKafkaLogLevel, _facility: &str, line: &str) {
        if line.split_once(" changed id from ").is_some_and(|(_, ids)| !ids.starts_with(NO_ID)) {
            self.is_recreated.store(true, Ordering::Relaxed);
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.complaints.error(error, reason);
    }
}

impl ConsumerContext for Hearsay {}

//! The client's properties: rowfeed's defaults, then the user's, then those that it depends on.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::config::FromClientConfigAndContext;
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, ClientContext};
use rowfeed_model::job::KafkaOptions;
use rowfeed_model::{Error, Result};

type Table = [(&'static str, &'static str)];

/// A fetch is decompressed whole, so its size bounds memory as much as the queue's does.
const CONSUMER_DEFAULTS: &Table = &[
    ("isolation.level", "read_committed"),
    ("check.crcs", "true"),
    ("fetch.max.bytes", "524288"),
    ("max.partition.fetch.bytes", "262144"),
    ("fetch.wait.max.ms", "100"),
    ("queued.min.messages", "30000"),
    ("queued.max.messages.kbytes", "8192"),
    ("fetch.queue.backoff.ms", "2"),
    // The least that a broker allows by default. A killed instance's partitions wait this long.
    ("session.timeout.ms", "6000"),
    ("heartbeat.interval.ms", "500"),
    (REFRESH, "5000"),
    ("metadata.max.age.ms", "300000"),
];

const CONSUMER_FIXED: &Table = &[
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("auto.offset.reset", "error"),
    ("enable.partition.eof", "false"),
    ("allow.auto.create.topics", "false"),
    ("group.protocol", "classic"),
    ("partition.assignment.strategy", "cooperative-sticky"),
];

const PRODUCER_DEFAULTS: &Table = &[
    ("compression.type", "lz4"),
    // Java's, so that a key goes to the partition that other producers would choose.
    ("partitioner", "murmur2_random"),
    ("queue.buffering.max.kbytes", "16384"),
    ("message.timeout.ms", "30000"),
];

const PRODUCER_FIXED: &Table =
    &[("enable.idempotence", "true"), ("acks", "all"), ("delivery.report.only.error", "false")];

const COMMON_DEFAULTS: &Table = &[
    ("client.id", "rowfeed"),
    ("socket.keepalive.enable", "true"),
    ("socket.nagle.disable", "true"),
    ("reconnect.backoff.max.ms", "2000"),
    ("enable.metrics.push", "false"),
];

/// These say what the URL says, or are other names for fixed properties.
const NEVER_PASSED: [&str; 5] = [
    "bootstrap.servers",
    "metadata.broker.list",
    "request.required.acks",
    "auto.commit.enable",
    "transactional.id",
];

const REFRESH: &str = "topic.metadata.refresh.interval.ms";

#[derive(Clone)]
pub struct Settings {
    pub brokers: String,
    given: BTreeMap<String, String>,
}

impl Settings {
    pub fn new(brokers: &str, mut given: BTreeMap<String, String>) -> Result<Self> {
        given.retain(|_, value| !value.is_empty());
        // The client knows two names for some, and which of them it would heed is chance.
        for (alias, name) in [
            ("compression.codec", "compression.type"),
            ("delivery.timeout.ms", "message.timeout.ms"),
            ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
        ] {
            if let Some(value) = given.remove(alias) {
                given.insert(name.to_owned(), value);
            }
        }
        let settings = Self { brokers: brokers.to_owned(), given };
        settings.config(&[], &[]).create_native_config().map_err(|it| settings.refused(it))?;
        Ok(settings)
    }

    pub fn given(&self, property: &str) -> Option<&str> {
        self.given.get(property).map(String::as_str)
    }

    /// How often to look for new topics and partitions.
    pub fn refresh_interval(&self) -> Duration {
        let interval = self.consumer(None).get(REFRESH).and_then(|it| it.parse().ok());
        interval.map_or(Duration::MAX, Duration::from_millis)
    }

    /// A note of the given properties that a consumer does not heed.
    pub fn overruled(&self) -> Option<String> {
        let differs = |(key, value): &&(&str, &str)| self.given(key).is_some_and(|it| it != *value);
        let fixed = CONSUMER_FIXED.iter().filter(differs).map(|(key, _)| *key);
        let others = NEVER_PASSED.into_iter().filter(|key| self.given(key).is_some());
        let names = fixed.chain(others).collect::<Vec<_>>().join(", ");
        let note =
            format!("rowfeed sets these Kafka properties itself, and ignores yours: {names}");
        (!names.is_empty()).then_some(note)
    }

    /// Without a group, a consumer can only ask about the cluster.
    pub fn consumer(&self, group: Option<&str>) -> ClientConfig {
        let mut config = self.config(CONSUMER_DEFAULTS, CONSUMER_FIXED);
        // This limits only what is sent, but the client wants it below `fetch.max.bytes`.
        config.set("message.max.bytes", "100000");
        match group {
            Some(group) => config.set("group.id", group),
            None => config.remove("group.id"),
        };
        config
    }

    pub fn producer(&self) -> ClientConfig {
        self.config(PRODUCER_DEFAULTS, PRODUCER_FIXED)
    }

    fn config(&self, defaults: &Table, fixed: &Table) -> ClientConfig {
        let given = self.given.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let given = given.filter(|(key, _)| !NEVER_PASSED.contains(key));
        let defaults = COMMON_DEFAULTS.iter().chain(defaults).copied();
        let mut config = ClientConfig::new();
        for (key, value) in defaults.chain(given).chain(fixed.iter().map(|&(k, v)| (k, v))) {
            config.set(key, value);
        }
        config.set("bootstrap.servers", &self.brokers);
        config
    }

    pub fn create<T, C>(&self, config: &ClientConfig, context: C) -> Result<T>
    where
        T: FromClientConfigAndContext<C>,
        C: ClientContext,
    {
        config.create_with_context(context).map_err(|error| self.refused(error))
    }

    fn refused(&self, error: KafkaError) -> Error {
        // The error's own text would show the property's value.
        let (reason, key) = match error {
            KafkaError::ClientConfig(_, reason, key, _) => (reason, key),
            KafkaError::ClientCreation(reason) => (reason, String::new()),
            error => (error.to_string(), String::new()),
        };
        let remedy = match key.contains("jaas") || key.contains("store") {
            true => {
                "the client is librdkafka, not Java's: use sasl.username and sasl.password, and \
                 PEM files in ssl.ca.location, ssl.certificate.location and ssl.key.location"
            }
            false => "librdkafka's CONFIGURATION.md lists the properties and their values",
        };
        let reason = self.without_secrets(&reason);
        let what = if key.is_empty() { "its properties" } else { &key };
        Error::usage(format!("the Kafka client refuses {what}: {reason}")).remedy(remedy)
    }

    pub fn without_secrets(&self, text: &str) -> String {
        let secrets = self.given.iter().filter(|(key, _)| KafkaOptions::is_secret(key));
        secrets.fold(text.to_owned(), |text, (_, secret)| text.replace(secret, "…"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(given: &[(&str, &str)]) -> Result<Settings> {
        Settings::new("b:1", given.iter().map(|&(k, v)| (k.into(), v.into())).collect())
    }

    #[test]
    fn a_property_goes_over_a_default_but_not_over_what_rowfeed_depends_on() {
        let given = [("check.crcs", "false"), ("auto.offset.reset", "latest"), ("debug", "")];
        let settings = settings(&given).unwrap();
        let config = settings.consumer(None);
        assert_eq!(config.get("check.crcs"), Some("false"));
        assert_eq!(config.get("auto.offset.reset"), Some("error"));
        assert!(settings.overruled().unwrap().ends_with(": auto.offset.reset"));
    }

    #[test]
    fn a_refused_property_is_named_without_its_value() {
        for key in ["sasl.pasword", "sasl.jaas.config"] {
            let error = settings(&[(key, "hush")]).err().unwrap().to_string();
            assert!(error.contains(key) && !error.contains("hush"), "{error}");
        }
    }
}

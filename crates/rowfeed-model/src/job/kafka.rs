//! How a job reads from Kafka, and writes to it.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Settings of a `kafka://` source or target.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct KafkaOptions {
    /// The consumer group through which instances share partitions. By default it is named after
    /// the job's target, table and name.
    pub group: Option<String>,
    /// Reads only these partitions of each topic, and shares them with nobody.
    pub partitions: Vec<u32>,
    /// Where a new job starts: `earliest`, which is the default, `latest`, an offset or a time.
    pub start: Option<String>,
    /// Moves every partition there each time the job starts, whatever it has loaded.
    pub reset_to: Option<String>,
    /// What to do when the topic no longer has the stored offset.
    pub on_gap: OnGap,
    /// Passed on to the client, librdkafka: `security.protocol`, `sasl.username` and so on.
    pub properties: BTreeMap<String, String>,
    /// A file with more of them, a `key=value` on each line.
    pub properties_file: Option<String>,
    /// Those of a `kafka://` target alone.
    pub target_properties: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnGap {
    /// Stops the job, and names what is missing.
    #[default]
    Stop,
    /// Goes on with the oldest message that is left.
    Earliest,
    /// Passes over all that the partition holds now.
    Latest,
}

impl KafkaOptions {
    /// Whether a property's value may be a secret.
    pub fn is_secret(property: &str) -> bool {
        let words = ["passw", "passphrase", "secret", "token", "jaas", "key.pem", "user.info"];
        let property = property.to_lowercase();
        property == "sasl.oauthbearer.config" || words.iter().any(|word| property.contains(word))
    }
}

impl fmt::Debug for KafkaOptions {
    /// Leaves the properties out.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("KafkaOptions").field("group", &self.group))
            .field("partitions", &self.partitions)
            .finish_non_exhaustive()
    }
}

//! A job: what flags and every kind of job file come down to.
//!
//! The native job file is these types in YAML, and its JSON Schema is generated from them, so
//! their comments are written for users.

mod format;
mod kafka;
mod listen;
mod output;
mod replication;

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use format::{
    Envelope, Format, FormatOptions, KeyFormat, KeyOptions, RegistryOptions, RowShape,
};
pub use kafka::{KafkaOptions, OnGap};
pub use listen::{ListenOptions, ListenTls, ListenUser};
pub use output::{Column, Export, Extra, Hooks, Mapping, Mode, Output, SourceColumn, WriteAs};
pub use replication::ReplicationOptions;

/// Where records come from, how they are written, and where they go.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Job {
    /// Starts a history of positions of its own.
    pub name: Option<String>,
    /// Paths, globs, folders or `-`; one `forward://` or `webhook://` address to listen on; one
    /// `postgres://` database to follow; or one `kafka://BROKERS/TOPICS`.
    pub from: Vec<String>,
    pub files: FileOptions,
    pub listen: ListenOptions,
    pub replication: ReplicationOptions,
    pub kafka: KafkaOptions,
    /// Where spools are kept. By default `$XDG_STATE_HOME/rowfeed`.
    pub state_dir: Option<String>,
    // In a job file, these keys stand at the top level.
    #[schemars(skip)]
    pub format: FormatOptions,
    /// The record's fields. If any are listed, queries and tables see only these.
    pub fields: Vec<Column>,
    /// The zone of times that name none. UTC by default.
    pub zone: Option<String>,
    /// Several outputs, each of which gets every record. A top-level `to` is their default.
    pub outputs: Vec<Output>,
    /// The job stops at the reject after this many.
    pub max_rejects: Option<u64>,
    /// The job stops when more than this share of its records are rejects, once it has read 300.
    pub max_reject_percent: Option<u8>,
    /// When transactions end. By default, as soon as the input pauses, and at least each second.
    pub commit: Option<CommitOptions>,
    /// Loads files from their start, although they were loaded before.
    pub again: bool,
    /// Keeps reading as files grow and appear.
    pub follow: bool,
    /// Ends once what is there now is loaded: a database's changes, a topic, or a listener's spool.
    pub once: bool,
}

impl Job {
    /// The URL of the database whose changes it follows, if it follows one.
    pub fn source_database(&self) -> Option<&str> {
        self.from.iter().map(String::as_str).find(|from| Self::is_database(from))
    }

    /// The URL of the Kafka topics that it reads, if it reads any.
    pub fn source_topics(&self) -> Option<&str> {
        self.from.iter().map(String::as_str).find(|from| Self::is_kafka(from))
    }

    /// Whether a source or a target is Kafka.
    pub fn is_kafka(url: &str) -> bool {
        url.starts_with("kafka://")
    }

    /// Whether an entry of `from` names a database.
    pub fn is_database(from: &str) -> bool {
        matches!(from.split_once("://"), Some(("postgres" | "postgresql", _)))
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let from = self.from.iter().map(|from| without_secret(from).to_owned()).collect();
        let plain = Self { from, listen: Default::default(), outputs: Vec::new(), ..self.clone() };
        let format =
            FormatOptions { registry: self.format.registry.without_secret(), ..plain.format };
        let plain = Self { format, ..plain };
        let plain = serde_json::to_string(&plain).map_err(|_| fmt::Error)?;
        write!(f, "Job {plain} with {:?} and {:?}", self.listen, self.outputs)
    }
}

/// Hides a URL that could hold a password.
fn without_secret(url: &str) -> &str {
    if url.contains(['@', '=']) { "…" } else { url }
}

/// A transaction ends at whichever of these it reaches first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CommitOptions {
    /// It ends with the chunk of input that takes it to this many records.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub records: Option<u64>,
    /// It stays open for this many milliseconds, also while the input pauses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval_ms: Option<u64>,
}

/// Which of the files that `from` finds are read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FileOptions {
    /// Skips files whose path sorts at or before this one.
    pub after: Option<String>,
    /// Finding no file is not an error.
    pub allow_none: bool,
    /// Skips files whose path matches one of these globs.
    pub exclude: Vec<String>,
    /// At the job's very first start, passes over what the files hold by then.
    pub from_end: bool,
    /// At the job's very first start, passes over what another program has read of these files.
    pub start_at: Vec<FileStart>,
}

/// How far another program has read a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileStart {
    pub path: String,
    /// Another file at that path is read whole.
    pub inode: u64,
    /// In bytes, as they are on disk.
    pub offset: u64,
}

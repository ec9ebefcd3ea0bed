//! How a source follows another database's changes.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Settings of a `postgres://` source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReplicationOptions {
    /// The tables to follow: `name`, `schema.name` or `schema.*`.
    pub tables: Vec<String>,
    /// The replication slot. By default rowfeed names one.
    pub slot: Option<String>,
    /// Whether a missing slot is created. It is by default.
    pub create_slot: Option<bool>,
    /// Whether the job may start on a slot that is there already, and for which it has stored no
    /// position. It may by default.
    pub reuse_slot: Option<bool>,
    /// The slot's output plugin: `pgoutput` by default, `wal2json`, or any other.
    pub plugin: Option<String>,
    /// Passed on to the plugin.
    pub plugin_options: BTreeMap<String, String>,
    /// Each of the plugin's messages is one record, as the text that the plugin wrote. That is the
    /// only way for a plugin that rowfeed cannot read.
    pub raw: bool,
    /// What `meta('tag')` gives. By default, a change's `schema.table`.
    pub tag: Option<String>,
    /// The longest time between two reports to the server, in seconds. 10 by default.
    pub status_interval: Option<u32>,
}

//! How a source that senders connect to behaves.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Settings of `forward://` and `webhook://` sources.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListenOptions {
    /// How many bytes the spool may hold before senders have to wait. 4 GiB by default.
    pub spool_bytes: Option<u64>,
    /// How many ids of messages are remembered, for a day at most, so that a resent one loads
    /// once. 200,000 by default.
    pub remembered_ids: Option<u32>,
    /// The largest message or request body, in bytes.
    pub max_message_bytes: Option<u64>,
    /// What a compressed message or body may expand to, in bytes.
    pub max_expanded_bytes: Option<u64>,
    pub tls: Option<ListenTls>,
    /// Adds the sender's address to each record, under this name.
    pub address_field: Option<String>,
    /// forward: senders must know this key.
    pub shared_key: Option<String>,
    /// forward: the name that rowfeed gives itself in the handshake.
    pub hostname: Option<String>,
    /// forward: senders must log in as one of these.
    pub users: Vec<ListenUser>,
    /// webhook: requests must carry this bearer token.
    pub token: Option<String>,
    /// webhook: also takes form fields named `json`, `ndjson` and `msgpack` and a `time` parameter,
    /// and answers with an empty body.
    pub forms: bool,
    /// webhook: the web origins whose pages may post. By default none may.
    pub origins: Vec<String>,
}

/// Accepts only TLS connections.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListenTls {
    /// A PEM file with the certificate and its chain.
    pub certificate: String,
    /// A PEM file with the private key.
    pub key: String,
    /// A PEM file with the authorities that senders' certificates must come from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client_ca: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListenUser {
    pub name: String,
    pub password: String,
}

impl std::fmt::Debug for ListenOptions {
    /// Leaves the secrets out.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ListenOptions").field("tls", &self.tls).finish_non_exhaustive()
    }
}

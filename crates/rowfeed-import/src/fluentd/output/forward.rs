//! The output `forward`.

use rowfeed_model::Result;

use crate::fluentd::FORWARD_PORT;
use crate::fluentd::plugin::Plugin;
use crate::url::encode;

/// rowfeed always waits for acks, and finds a dead receiver by their absence.
const TUNING: &[&str] = &[
    "require_ack_response",
    "ack_response_timeout",
    "send_timeout",
    "connect_timeout",
    "recover_wait",
    "hard_timeout",
    "heartbeat_type",
    "heartbeat_interval",
    "phi_failure_detector",
    "phi_threshold",
    "expire_dns_cache",
    "dns_round_robin",
    "ignore_network_errors_at_startup",
    "verify_connection_at_startup",
    "keepalive",
    "keepalive_timeout",
    "tls_version",
    "tls_ciphers",
    "tls_allow_self_signed_cert",
];

/// Each with its name in the URL.
const TLS_FILES: [(&str, &str); 3] = [
    ("tls_cert_path", "tls_ca"),
    ("tls_client_cert_path", "tls_certificate"),
    ("tls_client_private_key_path", "tls_key"),
];

pub fn url(plugin: &mut Plugin, notes: &mut Vec<String>) -> Result<String> {
    plugin.tuning(TUNING, notes);
    plugin.refuse_on(&["time_as_integer"], "take it out: times are sent with their nanoseconds")?;
    let mut server = plugin.part("<server>")?.ok_or_else(|| plugin.node.needs("a <server>"))?;
    server.tuning(&["name", "weight", "standby"], notes);
    let host = server.required("host")?;
    let mut url = format!("forward://{}", server.address(&host, FORWARD_PORT)?);

    let mut parameters = Vec::new();
    if let Some(mut security) = plugin.part("<security>")? {
        let common = security.string("shared_key")?;
        parameters.push(("shared_key", server.string("shared_key")?.or(common)));
        parameters.push(("hostname", security.string("self_hostname")?));
        parameters.push(("username", server.string("username")?));
        parameters.push(("password", server.string("password")?));
        security.finish()?;
    }
    server.tuning(&["shared_key", "username", "password"], notes);
    server.finish()?;
    let compression = plugin.choose("compress", &[("text", None), ("gzip", Some("gzip"))])?;
    parameters.push(("compress", compression.flatten().map(str::to_owned)));
    if plugin.choose("transport", &[("tcp", false), ("tls", true)])? == Some(true) {
        let remedy = "name the receiver's authority in `tls_cert_path`";
        plugin.refuse_on(&["tls_insecure_mode"], remedy)?;
        plugin.refuse_off("tls_verify_hostname", remedy)?;
        parameters.push(("tls", Some("true".to_owned())));
        for (key, name) in TLS_FILES {
            parameters.push((name, plugin.string(key)?));
        }
    }
    let given = parameters.into_iter().filter_map(|(name, value)| Some((name, value?)));
    for (index, (name, value)) in given.enumerate() {
        url += &format!("{}{name}={}", if index == 0 { '?' } else { '&' }, encode(&value));
    }
    Ok(url)
}

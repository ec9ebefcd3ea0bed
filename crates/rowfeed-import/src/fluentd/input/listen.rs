//! The sources `forward` and `http`.

use rowfeed_model::Result;
use rowfeed_model::job::{Job, ListenOptions, ListenTls, ListenUser};

use super::Input;
use crate::environment::has_reference;
use crate::fluentd::plugin::Plugin;
use crate::fluentd::step::{Change, Step, TAG, TIME};
use crate::fluentd::{FORWARD_PORT, time};
use crate::sql;

pub const LOOPBACK: &str = "127.0.0.1";
const HTTP_PORT: u16 = 9880;

const FORWARD_TUNING: &[&str] = &[
    "backlog",
    "linger_timeout",
    "resolve_hostname",
    "deny_keepalive",
    "send_keepalive_packet",
    "blocking_timeout",
    "chunk_size_warn_limit",
    "skip_invalid_event",
];

pub fn forward(plugin: &mut Plugin, notes: &mut Vec<String>) -> Result<Input<'static>> {
    let mut job = listener("forward", FORWARD_PORT, plugin, notes)?;
    plugin.tuning(FORWARD_TUNING, notes);
    plugin.refuse(&["source_hostname_key"], "`source_address_key` adds the sender's address")?;
    job.listen.max_message_bytes = plugin.bytes("chunk_size_limit")?;
    job.listen.address_field = plugin.string("source_address_key")?;
    if let Some(section) = plugin.part("<security>")? {
        security(section, &mut job.listen, notes)?;
    }
    let (given, prefix) = (plugin.string("tag")?, prefix(plugin)?);
    let known = given.map(|tag| format!("{}{tag}", prefix.as_deref().unwrap_or_default()));
    let tag = known.as_deref().map(sql::text).or(prefix.map(prefixed));
    let steps = vec![Step::Change(Change { tag, ..Change::default() })];
    Ok(Input { job, steps, tag: known.filter(|tag| !has_reference(tag)), ..Input::default() })
}

pub fn http(plugin: &mut Plugin, notes: &mut Vec<String>) -> Result<Input<'static>> {
    let mut job = listener("webhook", HTTP_PORT, plugin, notes)?;
    plugin.tuning(&["backlog", "keepalive_timeout", "blocking_timeout"], notes);
    plugin.refuse_on(&["add_http_headers", "add_query_params"], "send them in the record")?;
    plugin.refuse_on(
        &["use_204_response", "respond_with_empty_img", "cors_allow_credentials"],
        "take it out: rowfeed answers 200 with an empty body",
    )?;
    plugin
        .refuse(&["<parse>", "format"], "take it out: a request's Content-Type gives its format")?;
    job.listen.forms = true;
    job.listen.max_message_bytes = plugin.bytes("body_size_limit")?;
    job.listen.origins = plugin.words("cors_allow_origins")?;
    job.listen.address_field = plugin.is_on("add_remote_addr")?.then(|| "REMOTE_ADDR".to_owned());
    let change = Change {
        remove: vec!["time".to_owned()],
        time: Some(format!("coalesce({}, {TIME})", time::parsed("\"time\"", None, time::UTC))),
        tag: prefix(plugin)?.map(prefixed),
        ..Change::default()
    };
    Ok(Input { job, steps: vec![Step::Change(change)], ..Input::default() })
}

fn listener(scheme: &str, port: u16, plugin: &mut Plugin, notes: &mut Vec<String>) -> Result<Job> {
    let host = plugin.string("bind")?.unwrap_or_else(|| {
        let remark = "has no `bind`, so only this host can send to it; `bind 0.0.0.0` opens it";
        notes.push(plugin.node.note(remark));
        LOOPBACK.to_owned()
    });
    let listen = ListenOptions {
        tls: plugin.part("<transport>")?.map_or(Ok(None), |section| transport(section, notes))?,
        max_expanded_bytes: plugin.bytes("decompression_size_limit")?,
        ..ListenOptions::default()
    };
    let from = vec![format!("{scheme}://{}", plugin.address(&host, port)?)];
    Ok(Job { from, listen, ..Job::default() })
}

fn transport(mut section: Plugin, notes: &mut Vec<String>) -> Result<Option<ListenTls>> {
    let protocols = [("tcp", false), ("tls", true)];
    section.tuning(&["linger_timeout", "receive_buffer_size"], notes);
    if !section.argument().map_or(Ok(false), |protocol| protocol.choose(&protocols))? {
        return section.finish().map(|()| None);
    }
    section.refuse(&["private_key_passphrase"], "give a key without a passphrase")?;
    section.refuse(&["ca_cert_path", "ca_private_key_path"], "give `cert_path` and its key")?;
    section.refuse_on(&["insecure"], "give `cert_path` and `private_key_path`")?;
    for node in section.take_all(&["version", "min_version", "max_version", "ciphers"]) {
        notes.push(
            node.note("has no effect: rowfeed accepts TLS 1.2 and 1.3, with its own ciphers"),
        );
    }
    let client_ca = match section.is_on("client_cert_auth")? {
        true => Some(section.required("ca_path")?),
        false => None,
    };
    section.tuning(&["ca_path"], notes);
    let (certificate, key) =
        (section.required("cert_path")?, section.required("private_key_path")?);
    section.finish()?;
    Ok(Some(ListenTls { certificate, key, client_ca }))
}

fn security(
    mut section: Plugin,
    listen: &mut ListenOptions,
    notes: &mut Vec<String>,
) -> Result<()> {
    const BY_ADDRESS: &str = "limit senders with a firewall, users or client certificates";
    section.refuse(&["<client>"], BY_ADDRESS)?;
    section.refuse_off("allow_anonymous_source", BY_ADDRESS)?;
    listen.hostname = Some(section.required("self_hostname")?);
    listen.shared_key = Some(section.require("shared_key")?.opaque_text()?.to_owned());
    let checks_users = section.is_on("user_auth")?;
    for node in section.take_all(&["<user>"]) {
        let mut user = Plugin::of(node)?;
        let (name, password) = (user.required("username")?, user.required("password")?);
        user.finish()?;
        match checks_users {
            true => listen.users.push(ListenUser { name, password }),
            false => notes.push(node.note("has no effect without `user_auth true`")),
        }
    }
    if checks_users && listen.users.is_empty() {
        return Err(section.node.needs("a <user> for its `user_auth`"));
    }
    section.finish()
}

/// What `add_tag_prefix` puts in front of a tag.
fn prefix(plugin: &mut Plugin) -> Result<Option<String>> {
    Ok(plugin.string("add_tag_prefix")?.map(|prefix| prefix + "."))
}

fn prefixed(prefix: String) -> String {
    format!("{} || {TAG}", sql::text(&prefix))
}

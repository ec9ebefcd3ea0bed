//! fluent-plugin-pg-logical: each message of a slot's output plugin is an event, and its text is
//! the whole record.

use rowfeed_model::Result;
use rowfeed_model::job::{Job, ReplicationOptions};

use super::Input;
use crate::document::Node;
use crate::environment::has_reference;
use crate::fluentd::plugin::Plugin;
use crate::url::encode;

/// The field in which the source gives a message.
const MESSAGE: &str = "message";

pub fn lower(plugin: &mut Plugin) -> Result<Input<'static>> {
    // The plug-in's README has the second spelling.
    let slot = match plugin.string("slotanme")? {
        Some(misspelt) => plugin.string("slotname")?.unwrap_or(misspelt),
        None => plugin.required("slotname")?,
    };
    let creates = plugin.is_on("create_slot")?;
    let tolerates_slot = plugin.is_on("if_not_exists")? || !creates;
    let tag = plugin.string("tag")?.unwrap_or_default();
    let replication = ReplicationOptions {
        tables: plugin.words("tables")?,
        slot: Some(slot),
        create_slot: Some(creates),
        reuse_slot: (!tolerates_slot).then_some(false),
        plugin: if creates { Some(plugin.required("plugin")?) } else { plugin.string("plugin")? },
        raw: true,
        tag: Some(tag.clone()),
        status_interval: plugin.take("status_interval").map(interval).transpose()?,
        ..ReplicationOptions::default()
    };
    Ok(Input {
        job: Job { from: vec![url(plugin)?], replication, ..Job::default() },
        tag: Some(tag).filter(|tag| !has_reference(tag)),
        unwrap: Some(MESSAGE.to_owned()),
        ..Input::default()
    })
}

fn url(plugin: &mut Plugin) -> Result<String> {
    let mut or = |key, default: &str| {
        plugin.string(key).map(|given| given.unwrap_or_else(|| default.to_owned()))
    };
    let (host, password) = (or("host", "localhost")?, or("password", "")?);
    let (user, database) = (encode(&or("user", "postgres")?), encode(&or("dbname", "postgres")?));
    let login = if password.is_empty() { user } else { format!("{user}:{}", encode(&password)) };
    let address = plugin.address(&host, 5432)?;
    Ok(format!("postgres://{login}@{address}/{database}?application_name=pg-logical"))
}

fn interval(node: &Node) -> Result<u32> {
    let seconds = node.text()?.parse().ok().filter(|&seconds| seconds > 0);
    seconds.ok_or_else(|| node.needs("a whole number of seconds, from 1"))
}

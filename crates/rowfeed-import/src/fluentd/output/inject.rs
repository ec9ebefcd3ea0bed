//! The tag, time and host name that an output adds to its records.

use rowfeed_model::Result;
use rowfeed_model::time::EpochUnit;

use crate::fluentd::plugin::Plugin;
use crate::fluentd::step::{Change, Step, TAG, TIME};
use crate::fluentd::syntax::hostname;
use crate::fluentd::time;
use crate::sql;

pub fn lower(plugin: &mut Plugin) -> Result<Step> {
    let mut set = flat(plugin)?;
    if let Some(mut section) = plugin.part("<inject>")? {
        set = injected(&mut section)?;
        section.finish()?;
    }
    Ok(Step::Change(Change { set, ..Change::default() }))
}

/// The keys of older plug-ins, pgdist among them.
fn flat(plugin: &mut Plugin) -> Result<Vec<(String, String)>> {
    let mut set = Vec::new();
    let zone = time::zone(plugin)?.unwrap_or_else(|| time::UTC.to_owned());
    let time = written(time::format(plugin)?, &zone);
    let keys = [
        ("include_time_key", "time_key", "time", time),
        ("include_tag_key", "tag_key", "tag", TAG.to_owned()),
    ];
    for (switch, key, default, value) in keys {
        let name = plugin.string(key)?.unwrap_or_else(|| default.to_owned());
        set.extend(plugin.is_on(switch)?.then_some((name, value)));
    }
    Ok(set)
}

fn injected(section: &mut Plugin) -> Result<Vec<(String, String)>> {
    let mut set = Vec::new();
    let host = section.string("hostname")?;
    if let Some(key) = section.string("hostname_key")? {
        set.push((key, sql::text(&host.map_or_else(hostname, Ok)?)));
    }
    set.extend(section.string("tag_key")?.map(|key| (key, TAG.to_owned())));
    let zone = time::zone(section)?.unwrap_or_else(time::local_zone);
    let format = time::format(section)?;
    let count = |unit| sql::to_epoch(TIME, unit);
    let times = [
        sql::cast(&format!("extract(epoch FROM {TIME})"), "double precision"),
        written(format, &zone),
        count(EpochUnit::Seconds),
        count(EpochUnit::Milliseconds),
        count(EpochUnit::Microseconds),
        count(EpochUnit::Nanoseconds),
    ];
    let kinds =
        ["float", "string", "unixtime", "unixtime_millis", "unixtime_micros", "unixtime_nanos"];
    let kind = section.take("time_type").map_or(Ok(0), |node| node.position_in(&kinds))?;
    set.extend(section.string("time_key")?.zip(times.into_iter().nth(kind)));
    Ok(set)
}

fn written(format: Option<&str>, zone: &str) -> String {
    let iso = if zone == time::UTC { "%Y-%m-%dT%H:%M:%SZ" } else { "%Y-%m-%dT%H:%M:%S%:z" };
    sql::strftime(TIME, format.unwrap_or(iso), Some(zone))
}

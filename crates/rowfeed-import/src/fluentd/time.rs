//! The keys that say how a time is written, and in which zone.

use jiff::tz::TimeZone;
use rowfeed_model::Result;
use rowfeed_model::time::{EpochUnit, TimeFormat, Zone};

use super::plugin::Plugin;
use crate::document::Node;
use crate::sql;

pub const UTC: &str = "UTC";

/// Fluentd's zone where a config names none.
pub fn local_zone() -> String {
    let zone = TimeZone::system();
    match zone.iana_name() {
        Some("Etc/UTC") => UTC.to_owned(),
        Some(name) if Zone::parse(name).is_ok() => name.to_owned(),
        _ => match zone.to_offset(jiff::Timestamp::now()).seconds() / 60 {
            0 => UTC.to_owned(),
            minutes => {
                let sign = if minutes < 0 { '-' } else { '+' };
                format!("{sign}{:02}:{:02}", minutes.abs() / 60, minutes.abs() % 60)
            }
        },
    }
}

/// What `timezone`, `utc` and `localtime` say.
pub fn zone(plugin: &mut Plugin) -> Result<Option<String>> {
    let is_utc = plugin.switch("utc")?.or(plugin.switch("localtime")?.map(|is_local| !is_local));
    let implied = is_utc.map(|is_utc| if is_utc { UTC.to_owned() } else { local_zone() });
    Ok(plugin.take("timezone").map(named_zone).transpose()?.or(implied))
}

pub fn named_zone(node: &Node) -> Result<String> {
    let name = node.text()?;
    Zone::parse(name).map(|_| name.to_owned()).map_err(|error| node.locate(error))
}

/// `None` for `%iso8601`, which needs no format.
pub fn format<'a>(plugin: &mut Plugin<'a>) -> Result<Option<&'a str>> {
    let Some(node) = plugin.take("time_format") else { return Ok(None) };
    match node.text()? {
        "%iso8601" => Ok(None),
        text => TimeFormat::compile(text).map(|_| Some(text)).map_err(|error| node.locate(error)),
    }
}

/// The moment that a value spells: in the format, or else as seconds since 1970 or in ISO 8601.
pub fn parsed(value: &str, format: Option<&str>, zone: &str) -> String {
    match format {
        Some(format) => sql::strptime(&sql::cast(value, "text"), format, Some(zone)),
        None => format!(
            "coalesce({}, {})",
            sql::from_epoch(&format!("TRY_CAST({value} AS numeric)"), EpochUnit::Seconds),
            sql::cast(value, "timestamptz")
        ),
    }
}

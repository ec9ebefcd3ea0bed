//! `<filter>`.

mod grep;
mod placeholder;

use rowfeed_model::Result;

use super::plugin::{Plugin, unsupported};
use super::step::{Change, Step, TIME};
use super::time;
use crate::sql;
use placeholder::Placeholders;

pub fn lower(mut plugin: Plugin, notes: &mut Vec<String>) -> Result<Vec<Step>> {
    let kind = plugin.kind(notes)?;
    let steps = match kind.text()? {
        "grep" => grep::lower(&mut plugin)?,
        "record_transformer" => record_transformer(&mut plugin)?,
        _ => return Err(unsupported(kind, "filter", "grep and record_transformer")),
    };
    plugin.finish()?;
    Ok(steps)
}

fn record_transformer(plugin: &mut Plugin) -> Result<Vec<Step>> {
    let placeholders = Placeholders {
        allow_ruby: plugin.is_on("enable_ruby")?,
        keep_types: plugin.switch("auto_typecast")? != Some(false),
    };
    let mut change = Change::default();
    for record in plugin.take_all(&["<record>"]) {
        for entry in record.entries()? {
            if entry.key.contains("${") || ["@tag", "@time"].contains(&entry.key.as_str()) {
                return Err(entry.key_error(format!("the key {} is not supported", entry.name())));
            }
            let value = placeholders.value(entry.opaque_text()?);
            change.set.retain(|(name, _)| *name != entry.key);
            change.set.push((entry.key.clone(), value.map_err(|error| entry.locate(error))?));
        }
    }
    let kept = plugin.words("keep_keys")?;
    change.only = plugin.is_on("renew_record")?.then_some(kept);
    let remove = plugin.words("remove_keys")?;
    if remove.iter().any(|key| key.starts_with("$.") || key.starts_with("$[")) {
        let node = plugin.node.child("remove_keys").unwrap_or(plugin.node);
        return Err(node.error("removing a nested key is not supported"));
    }
    let Some(key) = plugin.text("renew_time_key")? else {
        return Ok(vec![Step::Change(Change { remove, ..change })]);
    };
    // The time is read from the new record, before keys are removed from it.
    let time = format!("coalesce({}, {TIME})", time::parsed(&sql::name(key), None, time::UTC));
    let renewal = Change { remove, time: Some(time), ..Change::default() };
    Ok(vec![Step::Change(change), Step::Change(renewal)])
}

/// The value at a path such as `["a"][0]` or `.a.b`, from the record down.
fn access(mut path: &str) -> Option<String> {
    let mut value = String::new();
    while !path.is_empty() {
        let key;
        if let Some(rest) = path.strip_prefix('.') {
            (key, path) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
        } else {
            let inside;
            (inside, path) = path.strip_prefix('[')?.split_once(']')?;
            if inside.parse::<i32>().is_ok() && !value.is_empty() {
                value += &format!("[{inside}]");
                continue;
            }
            let unquoted = |quote| inside.strip_prefix(quote)?.strip_suffix(quote);
            key = unquoted('"').or_else(|| unquoted('\''))?;
        }
        if key.is_empty() || key.contains(['"', '\'', '\\', '#']) {
            return None;
        }
        value += &if value.is_empty() { sql::name(key) } else { format!("[{}]", sql::text(key)) };
    }
    Some(value).filter(|value| !value.is_empty())
}

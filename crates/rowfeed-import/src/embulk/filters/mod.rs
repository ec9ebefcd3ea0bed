//! `filters:`, each of which changes the list of columns.

mod add_time;
mod rename;

use std::collections::HashSet;

use rowfeed_model::Result;

use super::rows::Rows;
use super::{plugin_name, unsupported_plugin};
use crate::document::{Node, Section};

pub fn apply(node: &Node, rows: &mut Rows) -> Result<()> {
    let mut filter = Section::of(node)?;
    let ty = filter.require("type")?;
    match plugin_name(ty)? {
        "add_time" => add_time::apply(&mut filter, rows)?,
        "rename" => rename::apply(&mut filter, rows)?,
        "remove_columns" => remove_columns(&mut filter, rows)?,
        _ => {
            let remedy = "rowfeed has add_time, rename and remove_columns; for others, take the filter \
                out, run `rowfeed convert`, and say it in the job's `sql`";
            return Err(unsupported_plugin(ty, "filter", remedy));
        }
    }
    filter.finish()
}

fn remove_columns(filter: &mut Section, rows: &mut Rows) -> Result<()> {
    let accept_unmatched = filter.flag("accept_unmatched_columns")?;
    let (list, keep) = one_of(filter, ["keep", "remove"])?;
    let mut names = HashSet::new();
    for item in list.items() {
        let name = item.text()?;
        if !accept_unmatched {
            rows.position(name, item)?;
        }
        names.insert(name);
    }
    rows.slots.retain(|slot| names.contains(slot.name.as_str()) == keep);
    Ok(())
}

/// The value of exactly one of two keys, and whether it is the first. Other keys are taken before.
fn one_of<'a>(
    section: &mut Section<'a>,
    [first, second]: [&'static str; 2],
) -> Result<(&'a Node, bool)> {
    match (section.take(first), section.take(second)) {
        (Some(node), None) => Ok((node, true)),
        (None, Some(node)) => Ok((node, false)),
        (Some(_), Some(node)) => {
            Err(node.key_error(format!("`{second}` cannot stand beside `{first}`")))
        }
        (None, None) => {
            section.finish()?;
            Err(section.node.needs(&format!("`{first}` or `{second}`")))
        }
    }
}

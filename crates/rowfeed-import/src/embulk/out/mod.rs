//! `out:`: the target, the write mode, and the last changes to the columns.

mod column_options;
mod connection;
mod database;
mod treasure;

use rowfeed_model::job::{Job, Output};
use rowfeed_model::{Error, Result};

use super::rows::Rows;
use super::{address, plugin_name, sql};
use crate::Overrides;
use crate::document::Section;

pub fn lower(
    mut out: Section,
    mut rows: Rows,
    overrides: &Overrides,
    job: &mut Job,
    notes: &mut Vec<String>,
) -> Result<()> {
    let ty = out.take_nullable("type");
    let plugin = ty.map_or(Ok("td"), plugin_name)?;
    let table = table(&mut out, overrides, notes)?;
    let settings = match ty {
        Some(_) if plugin != "td" && overrides.time_column.is_some() => {
            let error = Error::usage("--time-column is only for Treasure Data jobs");
            return Err(error.remedy("use the add_time filter"));
        }
        Some(_) if plugin == "stdout" => {
            out.tuning(&["prints_column_names", "timezone"], notes);
            Output { to: Some("-".to_owned()), ..Output::default() }
        }
        Some(ty) if plugin != "td" => {
            let settings = database::lower(&mut out, ty, &mut rows, overrides, notes)?;
            if table.is_none() {
                out.require("table")?;
            }
            settings
        }
        _ => treasure::lower(&mut out, &mut rows, overrides, job, notes)?,
    };
    out.finish()?;
    let Output { sql, columns, .. } = rows.output(out.node)?;
    let to = overrides.to.clone().or(settings.to);
    job.outputs = vec![Output { to, table, sql, columns, ..settings }];
    job.fields = rows.fields;
    Ok(())
}

/// In Embulk a table's name is only that: a dot in it names no schema.
fn table(
    out: &mut Section,
    overrides: &Overrides,
    notes: &mut Vec<String>,
) -> Result<Option<String>> {
    let Some(node) = out.take("table") else { return Ok(overrides.table.clone()) };
    if overrides.table.is_some() {
        notes.push(node.note("is replaced by --table"));
        return Ok(overrides.table.clone());
    }
    match address(node)? {
        name if name.contains("{{") => Err(node
            .needs("a name without `{{`")
            .remedy("a Liquid template's name ends in .liquid")),
        name if name.contains(['.', '"']) => Ok(Some(sql::name(name))),
        name => Ok(Some(name.to_owned())),
    }
}

//! rowfeed's own job file: the model's types in YAML, with the format's keys and a lone output's
//! at the top level, as the flags have them.

mod schema;
mod write;

use std::collections::HashSet;

use rowfeed_model::job::{Job, Mode, Output};
use rowfeed_model::time::{TimeFormat, Zone};
use rowfeed_model::{Error, Result};

pub use schema::json_schema;
pub use write::{all_to_yaml, to_yaml};

use crate::Overrides;
use crate::document::{Content, Node, Section, quoted};
use crate::environment::{Environment, has_reference};

pub fn lower(root: Node, overrides: &Overrides, environment: Environment) -> Result<Vec<Job>> {
    let Some(listed) = root.child("jobs") else {
        return Ok(vec![job(root, overrides, environment)?]);
    };
    let is_stray = |entry: &&Node| !matches!(entry.key.as_str(), "jobs" | "$schema");
    if let Some(stray) = root.entries()?.iter().find(is_stray) {
        let message = format!("{} cannot stand beside `jobs`", stray.name());
        return Err(stray.key_error(message).remedy("move it into the jobs that it is for"));
    }
    match listed.items() {
        [] => Err(listed.needs("at least one job")),
        [_, _, ..] if !overrides.from.is_empty() => Err(several_sources()),
        jobs => jobs.iter().map(|node| job(node.clone(), overrides, environment)).collect(),
    }
}

pub fn several_sources() -> Error {
    Error::usage("--from cannot replace several sources").remedy("change them in the file")
}

fn job(mut root: Node, overrides: &Overrides, environment: Environment) -> Result<Job> {
    drop_overridden(&mut root, overrides);
    expand(&mut root, environment)?;

    let mut top = Section::of(&root)?;
    top.take("$schema");
    top.refuse(&["jobs"], "list every job under the one `jobs` at the top")?;
    let format = top.extract()?;
    let output: Output = top.extract()?;
    let mut job = Job { format, ..top.extract()? };
    top.finish()?;

    check_columns(&root, "fields")?;
    check_text(&root, "zone", Zone::parse)?;
    match root.child("outputs") {
        None => {
            check_query(&root)?;
            check_columns(&root, "columns")?;
            job.outputs.push(output);
        }
        Some(outputs) => {
            check_several(&root, outputs, &output)?;
            for listed in &mut job.outputs {
                listed.to = listed.to.take().or_else(|| output.to.clone());
            }
        }
    }
    apply(overrides, &mut job)?;
    check_append(&root, &job)?;
    if job.from.is_empty() {
        return Err(root.needs("`from`").remedy("name the files to load there, or pass --from"));
    }
    Ok(job)
}

/// A value that a flag replaces must not ask for its environment variables.
fn drop_overridden(node: &mut Node, overrides: &Overrides) {
    let Content::Map(entries) = &mut node.content else { return };
    entries.retain(|entry| match entry.key.as_str() {
        "from" => overrides.from.is_empty() || node.key == "outputs",
        "to" => overrides.to.is_none(),
        "table" => overrides.table.is_none(),
        _ => true,
    });
    for entry in entries.iter_mut().filter(|entry| entry.key == "outputs") {
        if let Content::List(outputs) = &mut entry.content {
            outputs.iter_mut().for_each(|output| drop_overridden(output, overrides));
        }
    }
}

fn expand(node: &mut Node, environment: Environment) -> Result<()> {
    match &mut node.content {
        Content::List(nodes) | Content::Map(nodes) => {
            nodes.iter_mut().try_for_each(|node| expand(node, environment))
        }
        Content::Scalar { text, plain } => {
            // Neither a variable's value nor the word in `null: NULL` is YAML's null.
            *plain &= !text.contains("${") && (node.key != "null" || text.is_empty());
            *text = environment.expand(text).map_err(|error| node.place.annotate(error, None))?;
            Ok(())
        }
    }
}

fn check_several(root: &Node, outputs: &Node, top: &Output) -> Result<()> {
    if outputs.items().is_empty() {
        return Err(outputs.needs("at least one output"));
    }
    let keys = write::settings(top)?;
    if let Some(stray) = keys.keys().filter(|key| *key != "to").find_map(|key| root.child(key)) {
        let message = format!("{} cannot stand beside `outputs`", stray.name());
        return Err(stray.key_error(message).remedy("move it into the outputs that it is for"));
    }
    outputs.items().iter().try_for_each(check_query)?;
    outputs.items().iter().try_for_each(|output| check_columns(output, "columns"))
}

/// Where no mode is given, a database's changes with no table to go to are mirrored.
fn check_append(root: &Node, job: &Job) -> Result<()> {
    let [output] = &job.outputs[..] else { return Ok(()) };
    let written = root.child("outputs").and_then(|it| it.items().first()).unwrap_or(root);
    let is_stream = |to: &str| !to.starts_with("postgres") && !to.starts_with("sqlite");
    match written.child("mode") {
        Some(mode)
            if output.mode == Mode::Append
                && job.source_database().is_some()
                && (output.table.is_none() && output.table_block.is_none())
                && !output.to.as_deref().is_some_and(is_stream) =>
        {
            Err(mode.needs("a `table` to append to").remedy("name one, or take out `mode`"))
        }
        _ => Ok(()),
    }
}

/// An empty query would load every record and field.
fn check_query(output: &Node) -> Result<()> {
    match output.child("sql") {
        Some(sql) if sql.is_null() => Err(sql.key_error("`sql` needs a query")),
        _ => Ok(()),
    }
}

fn check_columns(parent: &Node, key: &str) -> Result<()> {
    let mut names = HashSet::new();
    for column in parent.child(key).map_or(&[][..], Node::items) {
        let name = column.child("name").unwrap_or(column);
        let text = name.opaque_text()?;
        if !names.insert(text) {
            return Err(name.error(format!("`{key}` lists {} twice", quoted(text))));
        }
        check_text(column, "zone", Zone::parse)?;
        check_text(column, "format", TimeFormat::compile)?;
    }
    Ok(())
}

/// Tries text that the engine will parse, while its place is still known.
fn check_text<T>(parent: &Node, key: &str, parse: fn(&str) -> Result<T>) -> Result<()> {
    let Some(node) = parent.child(key).filter(|node| !node.is_null()) else { return Ok(()) };
    match node.opaque_text()? {
        text if has_reference(text) => Ok(()),
        text => parse(text).map(drop).map_err(|error| node.locate(error)),
    }
}

pub fn apply(overrides: &Overrides, job: &mut Job) -> Result<()> {
    if overrides.time_column.is_some() {
        return Err(Error::usage("--time-column is only for Treasure Data jobs"));
    }
    if overrides.table.is_some() && job.outputs.len() > 1 {
        let error = Error::usage("--table cannot name the tables of several outputs");
        return Err(error.remedy("set `table` in each output"));
    }
    if !overrides.from.is_empty() {
        job.from.clone_from(&overrides.from);
    }
    for output in &mut job.outputs {
        output.to = overrides.to.clone().or(output.to.take());
        output.table = overrides.table.clone().or(output.table.take());
        output.create = overrides.auto_create_table.or(output.create);
    }
    Ok(())
}

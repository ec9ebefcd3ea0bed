//! Fluentd's config files, with the pgdist and pg_logical plug-ins.
//!
//! Each `<source>` becomes a job, and each output plug-in that its events can reach becomes one of
//! that job's outputs. The tag tests and filters on the way there become the output's steps.

mod filter;
mod input;
mod output;
mod pattern;
mod plugin;
mod regexp;
mod route;
mod step;
mod syntax;
mod time;

use std::path::Path;

use rowfeed_model::job::{Job, Output};
use rowfeed_model::{Error, Result};

pub use syntax::is_config;

use crate::document::{Content, Node, Text};
use crate::environment::Environment;
use crate::{FluentdSyntax, Overrides, native};
use input::Input;
use plugin::Plugin;
use route::Routes;

const FORWARD_PORT: u16 = 24224;

pub fn lower(
    path: &Path,
    text: &Text,
    overrides: &Overrides,
    environment: Environment,
) -> Result<(Vec<Job>, Vec<String>)> {
    let syntax = overrides.fluentd.unwrap_or(FluentdSyntax::Either);
    let root = without_workers(syntax::parse(path, text, syntax, environment)?)?;
    let mut notes = Vec::new();
    let mut top = Plugin::of(&root)?;
    top.tuning(&["<system>"], &mut notes);
    let sources = top.take_all(&["<source>"]);
    let inputs = sources.into_iter().map(|source| input::lower(source, &mut notes));
    let mut inputs = inputs.collect::<Result<Vec<_>>>()?;
    let routes = Routes::read(&mut top, &mut notes)?;
    top.finish()?;

    if inputs.is_empty() {
        inputs.push(Input::default_listener());
    }
    if inputs.len() > 1 && !overrides.from.is_empty() {
        return Err(native::several_sources());
    }
    let jobs = inputs.into_iter().map(|input| {
        let outputs = routes.outputs(&input, overrides.to.as_deref())?;
        overridden(Job { outputs, ..input.job }, overrides)
    });
    Ok((jobs.collect::<Result<_>>()?, notes))
}

/// One process does the work of every `<worker>`.
fn without_workers(mut root: Node) -> Result<Node> {
    let mut entries = Vec::new();
    for entry in root.entries()? {
        if entry.key == "<worker>" {
            let inner = entry.entries()?.iter().filter(|inner| inner.key != syntax::ARGUMENT);
            entries.extend(inner.cloned());
        } else {
            entries.push(entry.clone());
        }
    }
    root.content = Content::Map(entries);
    Ok(root)
}

/// `--to` and `--table` are for the outputs that write tables or, if none does, for all.
fn overridden(mut job: Job, overrides: &Overrides) -> Result<Job> {
    if !job.follow && overrides.from.iter().any(|source| !source.contains("://")) {
        return Err(Error::usage(
            "--from cannot replace a listener with files, which have no tags",
        )
        .remedy("add a <source> of type tail, or send the records with `rowfeed fluent-cat`"));
    }
    let writes_table = |output: &Output| output.table_block.is_some();
    let has_tables = job.outputs.iter().any(writes_table);
    let outputs = std::mem::take(&mut job.outputs).into_iter();
    let (chosen, others) = outputs.partition(|output| !has_tables || writes_table(output));
    job.outputs = chosen;
    native::apply(overrides, &mut job)?;
    for output in &mut job.outputs {
        output.table_block.take_if(|_| overrides.table.is_some());
        output.write_as.take_if(|_| overrides.to.is_some());
    }
    job.outputs.extend::<Vec<_>>(others);
    Ok(job)
}

//! Embulk's job files, and Treasure Data's variants of them.
//!
//! The parser's columns become the job's fields. Filters and `out:` then work on a list of named
//! SQL expressions over those fields, which ends as one query, or as none if nothing is computed.

mod filters;
mod guess;
mod input;
mod liquid;
mod out;
mod parser;
mod rows;
pub(crate) mod sql;
mod times;

use std::path::Path;

use rowfeed_model::Result;
use rowfeed_model::job::Job;

pub use guess::{Compression, Findings, FoundColumn, Syntax, guess};
pub(crate) use liquid::render as render_liquid;
pub use rows::ColumnType;

use crate::Overrides;
use crate::document::{Node, Section, Text, quoted};
use crate::environment::Environment;
use rows::Rows;

/// A job as it stands after its parser and filters, before `out:` has had a say.
#[derive(Clone, Debug)]
pub struct Preview {
    /// Has one output, which names no target and no table.
    pub job: Job,
    pub columns: Vec<(String, ColumnType)>,
}

/// What `embulk preview` and `td connector:preview` show. Like them, it does not read `out:`.
pub fn preview(path: &Path, overrides: &Overrides) -> Result<Preview> {
    let root = crate::load(path, overrides, Environment::Expand)?;
    let mut parts = Parts::of(&root)?;
    let (mut job, rows) = parts.rows(overrides, &mut Vec::new())?;
    let columns = rows.slots.iter().map(|slot| (slot.name.clone(), slot.ty)).collect();
    job.outputs = vec![rows.output(&root)?];
    job.fields = rows.fields;
    Ok(Preview { job, columns })
}

/// The files that a seed names, and what it already says of their format. It needs no parser.
pub fn seed(path: &Path, overrides: &Overrides) -> Result<Job> {
    let root = crate::load(path, overrides, Environment::Expand)?;
    let mut input = Parts::of(&root)?.input;
    let format = parser::hints(input.section("parser")?)?;
    Ok(Job { format, ..input::lower(&mut input, overrides, &mut Vec::new())? })
}

/// The last file that Embulk loaded, by the file that `embulk run -c` keeps. It need not exist.
pub fn last_path(diff: &Path) -> Result<Option<String>> {
    if diff.metadata().is_ok_and(|file| file.len() == 0) || diff.try_exists().is_ok_and(|it| !it) {
        return Ok(None);
    }
    let root = crate::load(diff, &Overrides::default(), Environment::Expand)?;
    Section::of(&root)?.section("in")?.read("last_path")
}

pub(crate) fn lower(root: &Node, overrides: &Overrides) -> Result<(Job, Vec<String>)> {
    let mut notes = Vec::new();
    let mut parts = Parts::of(root)?;
    let (mut job, rows) = parts.rows(overrides, &mut notes)?;
    out::lower(parts.out, rows, overrides, &mut job, &mut notes)?;
    parts.exec.tuning(EXEC_KEYS, &mut notes);
    parts.exec.finish()?;
    Ok((job, notes))
}

/// Blanks the `...` that stands for the input's details in Treasure Data's examples.
pub(crate) fn drop_ellipses(text: &mut Text) {
    if text.lines.iter().any(|(_, line)| line.trim_end() == "in:") {
        let lines = text.lines.iter_mut().map(|(_, line)| line);
        lines.filter(|line| line.starts_with(' ') && line.trim() == "...").for_each(String::clear);
    }
}

const EXEC_KEYS: &[&str] = &[
    "max_threads",
    "min_output_tasks",
    "guess_plugins",
    "exclude_guess_plugins",
    "guess_sample_buffer_bytes",
    "preview_sample_buffer_bytes",
    "preview_sample_rows",
];

struct Parts<'a> {
    input: Section<'a>,
    filters: &'a [Node],
    out: Section<'a>,
    exec: Section<'a>,
}

impl<'a> Parts<'a> {
    /// Takes the usual shape, that shape under a lone `config`, and the bare contents of `in`.
    fn of(root: &'a Node) -> Result<Self> {
        let mut top = Section::of(root)?;
        if let Some(config) = top.take("config") {
            top.finish()?;
            top = Section::of(config)?;
        }
        let (filters, out, exec) = (top.list("filters"), top.section("out")?, top.section("exec")?);
        if top.node.child("in").is_some() {
            let input = top.section("in")?;
            top.finish()?;
            top = input;
        }
        Ok(Self { input: top, filters, out, exec })
    }

    fn rows(&mut self, overrides: &Overrides, notes: &mut Vec<String>) -> Result<(Job, Rows)> {
        let parser = self.input.take("parser");
        let mut job = input::lower(&mut self.input, overrides, notes)?;
        let remedy = "`rowfeed embulk guess` writes one";
        let parser = parser.ok_or_else(|| self.input.node.needs("`parser`").remedy(remedy))?;
        let mut rows = parser::lower(Section::of(parser)?, &mut job, notes)?;
        self.filters.iter().try_for_each(|filter| filters::apply(filter, &mut rows))?;
        Ok((job, rows))
    }
}

/// The name of a plug-in, which may also be given as a map with its source and version.
fn plugin_name(node: &Node) -> Result<&str> {
    node.child("name").unwrap_or(node).text()
}

fn unsupported_plugin(node: &Node, role: &str, remedy: &str) -> rowfeed_model::Error {
    let name = quoted(plugin_name(node).unwrap_or_default());
    node.error(format!("the {role} {name} is not supported")).remedy(remedy)
}

/// Text that locates a file, server or table.
fn address(node: &Node) -> Result<&str> {
    let text = node.opaque_text()?;
    if text.contains("${") && text.contains('}') && !node.key.contains("password") {
        let message = format!("{} holds a `${{…}}` for a workflow engine to fill in", node.name());
        let remedy = "write the value itself, or `{{ env.NAME }}` in a file named *.yml.liquid";
        return Err(node.key_error(message).remedy(remedy));
    }
    Ok(text)
}

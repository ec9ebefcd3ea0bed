//! `<source>`.

mod listen;
mod parser;
mod pg_logical;
mod tail;

use rowfeed_model::Result;
use rowfeed_model::job::Job;

use super::plugin::{Plugin, unsupported};
use super::step::Step;
use crate::document::Node;

#[derive(Default)]
pub struct Input<'a> {
    /// Without its outputs.
    pub job: Job,
    /// What makes events of the source's records.
    pub steps: Vec<Step>,
    /// The tag of every event, if that is known.
    pub tag: Option<String>,
    /// The field that is the whole record, for a source whose records are no maps.
    pub unwrap: Option<String>,
    /// What tells it from another source that reads the same files: a tail's tag, as written.
    pub stream: Option<String>,
    pub label: Option<&'a Node>,
}

impl Input<'_> {
    /// What a config without a `<source>` listens to.
    pub fn default_listener() -> Self {
        let from = vec![format!("forward://{}:{}", listen::LOOPBACK, super::FORWARD_PORT)];
        Self { job: Job { from, ..Job::default() }, ..Self::default() }
    }
}

pub fn lower<'a>(node: &'a Node, notes: &mut Vec<String>) -> Result<Input<'a>> {
    let mut plugin = Plugin::of(node)?;
    let kind = plugin.kind(notes)?;
    let label = plugin.take("@label");
    let input = match kind.text()? {
        "forward" => listen::forward(&mut plugin, notes)?,
        "http" => listen::http(&mut plugin, notes)?,
        "tail" => tail::lower(&mut plugin, notes)?,
        "pg_logical" => pg_logical::lower(&mut plugin)?,
        _ => return Err(unsupported(kind, "source", "forward, http, tail and pg_logical")),
    };
    plugin.finish()?;
    Ok(Input { label, ..input })
}

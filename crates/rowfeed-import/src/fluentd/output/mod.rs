//! `<match>` and `<store>`.

mod file;
mod forward;
mod inject;
mod pgdist;

use rowfeed_model::Result;
use rowfeed_model::job::{Output, WriteAs};

use super::plugin::{Plugin, unsupported};
use super::step::Step;
use crate::document::Node;

const KNOWN: &str = "pgdist, stdout, file, forward, copy, relabel and null";

/// How Fluentd buffers and retries. rowfeed spools, and never gives up.
const BUFFERING: &[&str] = &[
    "<buffer>",
    "<secondary>",
    "buffer_type",
    "buffer_path",
    "buffer_chunk_limit",
    "buffer_queue_limit",
    "buffer_queue_full_action",
    "flush_interval",
    "try_flush_interval",
    "queued_chunk_flush_interval",
    "flush_at_shutdown",
    "num_threads",
    "retry_wait",
    "retry_limit",
    "max_retry_wait",
    "disable_retry_limit",
    "time_slice_wait",
    "slow_flush_log_threshold",
];

pub enum Store<'a> {
    Sink(Box<Sink>),
    /// Sends events on to the label of this name.
    Relabel(&'a Node),
}

/// An output, and what it does to each event itself.
pub struct Sink {
    pub output: Output,
    pub steps: Vec<Step>,
}

impl Sink {
    pub fn stdout() -> Self {
        Self::stream("-".to_owned(), Some(WriteAs::Log))
    }

    pub fn null() -> Self {
        Self::stream("null:".to_owned(), None)
    }

    fn stream(to: String, write_as: Option<WriteAs>) -> Self {
        Self { output: Output { to: Some(to), write_as, ..Output::default() }, steps: Vec::new() }
    }
}

/// Where a match's events go. Only `copy` gives several places.
pub fn lower<'a>(mut plugin: Plugin<'a>, notes: &mut Vec<String>) -> Result<Vec<Store<'a>>> {
    let kind = plugin.kind(notes)?;
    let stores = match kind.text()? {
        "copy" => copy(&mut plugin, notes)?,
        "relabel" => vec![Store::Relabel(plugin.require("@label")?)],
        name => {
            let mut sink = match name {
                "pgdist" => Sink { output: pgdist::lower(&mut plugin, notes)?, steps: Vec::new() },
                "stdout" => file::stdout(&mut plugin, notes)?,
                "file" => file::lower(&mut plugin, notes)?,
                "forward" => Sink::stream(forward::url(&mut plugin, notes)?, None),
                "null" => Sink::null(),
                _ => return Err(unsupported(kind, "output", KNOWN)),
            };
            sink.steps.push(inject::lower(&mut plugin)?);
            plugin.tuning(BUFFERING, notes);
            vec![Store::Sink(Box::new(sink))]
        }
    };
    plugin.finish()?;
    Ok(stores)
}

fn copy<'a>(plugin: &mut Plugin<'a>, notes: &mut Vec<String>) -> Result<Vec<Store<'a>>> {
    plugin.tuning(&["copy_mode", "deep_copy"], notes);
    let mut stores = Vec::new();
    for node in plugin.take_all(&["<store>"]) {
        let mut store = Plugin::of(node)?;
        match store.argument() {
            Some(argument) if argument.text()? == "ignore_error" => {
                notes.push(node.note("cannot ignore errors: a store that fails is waited for"));
            }
            Some(argument) => {
                let error = argument.error("a store that depends on another is not supported");
                return Err(error.remedy("take it out: a store that fails is waited for"));
            }
            None => {}
        }
        stores.extend(lower(store, notes)?);
    }
    Ok(stores)
}

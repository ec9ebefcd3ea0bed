//! Where each version keeps its settings. Keys that have no place, or no effect, end here.

mod v2;
mod v3;

use rowfeed_model::Result;

use super::content::Input;
use super::output::Target;
use super::pace::Pace;
use super::source::Source;
use crate::document::{Node, Section};

pub struct Settings<'a> {
    pub version: Version,
    /// Holds the keys of the connection, and any that nobody knows.
    pub connection: Section<'a>,
    pub source: Source<'a>,
    pub input: Input<'a>,
    pub target: Target<'a>,
    pub pace: Pace<'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    /// Version 1 too, which differs only in where it describes the value.
    Two,
    Three,
}

impl Version {
    /// This version's spelling of a key.
    pub fn key(self, two: &'static str, three: &'static str) -> &'static str {
        if self == Self::Two { two } else { three }
    }
}

pub fn is_load_file(root: &Node) -> bool {
    has_any(root, v2::MARKS) || has_any(root, v3::MARKS)
}

fn has_any(node: &Node, keys: &[&str]) -> bool {
    keys.iter().any(|key| node.child(key).is_some())
}

impl<'a> Settings<'a> {
    pub fn find(root: &'a Node, notes: &mut Vec<String>) -> Result<Self> {
        let top = Section::of(root)?;
        if has_any(root, v2::MARKS) { v2::find(top, notes) } else { v3::find(top, notes) }
    }
}

const OTHER_SOURCES: &str = "rowfeed reads Kafka and files; bring the data into one of those";
const NO_PLUGINS: &str = "rowfeed runs no transformer; do its work in the mapping";
const NO_EXEC: &str = "have the command write files and name those, or pipe it into `--from -`";
const NO_ALERT: &str = "let what starts rowfeed act on its exit code, as systemd's OnFailure= does";
const NO_TIMERS: &str = "start and stop the job from outside, with a timer and --once or `timeout`";

/// Whichever it names, the rows and their offsets commit together.
fn consistency(node: Option<&Node>, notes: &mut Vec<String>) -> Result<()> {
    let Some(node) = node else { return Ok(()) };
    if node.position_in(&["strong", "at-least", "at-most", "none", "atleast", "atmost"])? > 0 {
        notes.push(node.note("has no effect: each message is loaded exactly once"));
    }
    Ok(())
}

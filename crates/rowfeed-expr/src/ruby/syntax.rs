//! A block's text: Prism's tree of it, and messages that point into it.

use std::ops::Range;

use rowfeed_model::{Error, Result, excerpt};
use ruby_prism::{BlockNode, Location, Node};

use crate::sql::Source;

/// A block alone is no Ruby program.
const PREFIX: &str = "lambda ";
const MAX_BYTES: usize = 64 << 10;

/// Something that only Ruby itself can run.
pub struct Construct {
    pub what: String,
    pub place: Range<usize>,
}

impl Construct {
    pub fn at(location: &Location) -> Self {
        let text = String::from_utf8_lossy(location.as_slice());
        let what = format!("`{}`", excerpt(text.lines().next().unwrap_or("")));
        Self { what, place: place(location) }
    }

    pub fn of(node: &Node) -> Self {
        Self::at(&node.location())
    }
}

pub fn parse<T>(source: &str, read: impl FnOnce(&BlockNode) -> T) -> Result<T> {
    if source.len() > MAX_BYTES {
        return Err(Error::usage(format!("the block is longer than {} KiB", MAX_BYTES >> 10)));
    }
    let start = source.len() - source.trim_ascii_start().len();
    // Blanks stand for the line ends in front, which would part the block from its prefix.
    let program = format!("{PREFIX}{:start$}{}", "", &source[start..]);
    let parsed = ruby_prism::parse(program.as_bytes());
    if let Some(mistake) = parsed.errors().next() {
        let message = String::from_utf8_lossy(mistake.message());
        return Err(error(source, place(&mistake.location()), &message));
    }
    match only_block(&parsed.node()) {
        Some(block) => Ok(read(&block)),
        None => Err(error(source, start..source.len(), "expected one Ruby block")
            .remedy(r#"write it as {|record| record["id"]}"#)),
    }
}

fn only_block<'p>(program: &Node<'p>) -> Option<BlockNode<'p>> {
    let statements = program.as_program_node()?.statements().body();
    let call = statements.first().filter(|_| statements.len() == 1)?.as_call_node()?;
    call.block()
        .filter(|_| call.receiver().is_none() && call.arguments().is_none())?
        .as_block_node()
}

fn place(location: &Location) -> Range<usize> {
    let offset = |at: u32| (at as usize).saturating_sub(PREFIX.len());
    offset(location.start())..offset(location.end())
}

pub fn error(source: &str, place: Range<usize>, message: &str) -> Error {
    let place = source.floor_char_boundary(place.start)..source.ceil_char_boundary(place.end);
    Source { name: "block", whole: source, part: 0..source.len() }.error(place, message)
}

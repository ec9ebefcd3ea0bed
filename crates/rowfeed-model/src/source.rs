//! The seam for sources. Each is a log that can be read again from a stored position.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bumpalo::Bump;
use serde::{Deserialize, Serialize};

use crate::change::EachChange;
use crate::job::FormatOptions;
use crate::time::Timestamp;
use crate::{Error, Field, Flaw, Result, Stop, Value};

pub trait Source: Send {
    fn extent(&self) -> Extent;

    /// Whether the job's instances pass lanes between them. Losing one is then no failure, and
    /// every claim takes its lanes anew.
    fn shares_lanes(&self) -> bool {
        false
    }

    /// What would keep it from running, and what it would do, found without changing anything.
    fn check(&self, _stop: &Stop) -> Vec<Finding> {
        Vec::new()
    }

    /// Called once before a real run reaches its targets, and never for a preview. A source that
    /// senders connect to starts listening here, so that it takes their data during any outage.
    fn start(&mut self, _stop: &Stop, _report: Reporter) -> Result<()> {
        Ok(())
    }

    /// Sends everything past the stored positions, and passes on any error from `feed`.
    ///
    /// After a target's outage the engine calls this again. Whatever was sent but not committed
    /// is then gone, and the positions that `feed` gives say where to take up.
    fn read(&mut self, feed: &mut dyn Feed) -> Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// It ends, and can be read again: it commits as it goes.
    Finite,
    /// It ends, and cannot be read again, like a pipe: it loads in one transaction.
    Once,
    /// It goes on until it is stopped.
    Endless,
}

/// One line of what `check` reports.
pub enum Finding {
    Fine(String),
    Note(String),
    Problem(Error),
}

/// The engine, as a source sees it. Calls fail once the job stops or has to start over.
///
/// Positions come as one per output, since each output keeps its own. The source resumes at the
/// least of them, and the engine skips, by offset, the records that an output already has.
pub trait Feed {
    /// The stored positions of every lane that the job's outputs know, as of the start of `read`.
    fn history(&self) -> &History;

    /// The same as of now, with what other processes have loaded. It costs a commit.
    fn current_history(&mut self) -> Result<History> {
        Ok(self.history().clone())
    }

    /// The stored positions of a lane that `again` hides, for a source that must tidy up after them.
    fn superseded(&self, _lane: &str) -> Vec<Position> {
        Vec::new()
    }

    /// Takes the lanes from any older process, and returns where each stands. It costs a commit,
    /// which all that was sent before is part of, so claim many at a time. A lane must be claimed
    /// before a chunk of it is sent.
    fn claim(&mut self, lanes: &[&str]) -> Result<Vec<Vec<Option<Position>>>>;

    /// Has every output take a claimed lane from its start, whatever it holds of it.
    fn restart(&mut self, lane: &str);

    /// The offset of a record that the job will stop at. `send` refuses a chunk that reaches it, so
    /// what comes before loads only if the source ends a chunk there.
    fn end(&self, _lane: &str) -> Option<u64> {
        None
    }

    /// Waits while the engine is full. A chunk without bytes only moves the position.
    fn send(&mut self, chunk: Chunk) -> Result<()>;

    /// The offset up to which every output has committed the lane.
    fn committed(&self, lane: &str) -> u64;

    /// Whether a newer process has taken the lane, which makes further reading useless.
    fn is_lost(&self, lane: &str) -> bool;

    /// Sleeps while there is nothing to read.
    fn wait(&mut self, duration: Duration) -> Result<()>;

    fn report(&mut self, report: Report);
}

pub type History = std::collections::BTreeMap<String, Vec<Option<Position>>>;

/// A lane with this prefix belongs to one run. Its position settles a commit in doubt, and is
/// removed when the run ends.
pub const PASSING_LANE: &str = "passing:";

/// The prefixes of lanes whose source lets go of what is loaded. They cannot start over, so their
/// positions outlive the table.
pub const SPENT_LANES: [&str; 2] = [SLOT_LANE, SPOOL_LANE];
pub const SLOT_LANE: &str = "postgres:";
pub const SPOOL_LANE: &str = "spool:";

/// How far a lane has been loaded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// Records that start before this are loaded.
    pub offset: u64,
    /// What else the source needs in order to resume, in its own terms.
    pub detail: serde_json::Value,
}

/// Tells the user from any thread, at any time.
pub type Reporter = Arc<dyn Fn(Report) + Send + Sync>;

/// What a source tells the user.
#[derive(Clone, Debug, PartialEq)]
pub enum Report {
    /// Bytes read, of those that this run has to read, if that is known.
    Progress {
        done: u64,
        total: Option<u64>,
    },
    /// An input that was loaded before, and is not loaded again.
    Skipped {
        name: String,
    },
    Note(String),
}

/// Whole records, in order, from one lane.
#[derive(Clone)]
pub struct Chunk {
    pub origin: Arc<Origin>,
    pub bytes: Vec<u8>,
    /// Where the first byte stands in the lane.
    pub offset: u64,
    /// The line on which the first byte stands, from 1. A binary format counts records.
    pub line: u64,
    /// Where the lane stands once these records are committed.
    pub position: Position,
    pub stretch: Stretch,
}

/// How a chunk's records lie in their lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stretch {
    /// Each stands at its own byte, and a commit may come after any.
    Bytes,
    /// They belong to transactions of the source, and end with one. All stand at the chunk's
    /// offset, so a chunk never reaches across a position that an output has stored.
    Transactions,
    /// The same, but the last transaction goes on in the next chunk, and nothing may commit yet.
    OpenTransaction,
    /// They lie in whole messages, each of which has an offset of its own. The decoder gives it.
    Numbered,
}

impl Chunk {
    /// The offset in the lane of the record that starts at this byte.
    pub fn offset_of(&self, start: usize) -> u64 {
        self.offset + if self.stretch == Stretch::Bytes { start as u64 } else { 0 }
    }
}

/// Where chunks come from, and how to read them.
pub struct Origin {
    pub lane: String,
    /// What users call it, such as the file's path.
    pub name: String,
    pub decoder: Arc<dyn Decoder>,
}

/// Turns bytes into records.
pub trait Decoder: Send + Sync {
    /// Calls `each` with the place of every record in `bytes`, and its fields or its flaw.
    /// Decoding the bytes at that place alone gives the same record.
    fn decode<'a>(&'a self, bytes: &'a [u8], arena: &'a Bump, each: &mut EachRecord<'_, 'a>);

    /// The same, with the message that each record came in, if the source has messages.
    fn deliver<'a>(&'a self, bytes: &'a [u8], arena: &'a Bump, each: &mut EachDelivery<'_, 'a>) {
        self.decode(bytes, arena, &mut |span, fields| each(span, fields, None));
    }

    /// For records in messages: each one's offset, and what to store with it in place of
    /// [`Self::saved`]. The places must come in order.
    fn messages_around(&self, _: &[u8], _: &[Range<usize>]) -> Vec<(u64, serde_json::Value)> {
        Vec::new()
    }

    /// Calls `each` with every change in `bytes`, for a mirror.
    fn changes<'a>(
        &'a self,
        _: &'a [u8],
        _: &'a Bump,
        _each: &mut EachChange<'_, 'a>,
    ) -> Result<()> {
        Err(Error::usage("only a database's changes can be mirrored")
            .remedy("name a postgres:// source, or choose another --mode"))
    }

    /// How many lines these whole records take. A binary format counts records.
    fn lines(&self, bytes: &[u8]) -> u64;

    /// Whether records are bytes rather than text, and so have no lines.
    fn is_binary(&self) -> bool;

    /// The tag and time of the record with these bytes, in a format that has them.
    fn event<'a>(&self, _record: &'a [u8]) -> Option<(&'a str, Timestamp)> {
        None
    }

    /// What the user should hear, if these records look as if the job misreads them.
    fn advice(&self, _bytes: &[u8]) -> Option<String> {
        None
    }

    /// How the input is written, as far as a job could say it.
    fn options(&self) -> FormatOptions {
        FormatOptions::default()
    }

    /// All that it takes to build this decoder again. It is stored with each reject.
    fn saved(&self) -> serde_json::Value;
}

pub type EachRecord<'f, 'a> = dyn FnMut(Range<usize>, Result<&[Field<'a>], Flaw>) + 'f;

pub type EachDelivery<'f, 'a> =
    dyn FnMut(Range<usize>, Result<&[Field<'a>], Flaw>, Option<&dyn Delivery<'a>>) + 'f;

/// The message that a record came in.
pub trait Delivery<'a>: Metadata<'a> {
    fn offset(&self) -> u64;

    fn action(&self) -> Action;

    /// The fields that an update leaves as they are, and whose values it does not give.
    fn withheld(&self) -> &'a [&'a str];

    /// Its key, or `None` if it has none.
    fn key(&self) -> Result<Option<Key<'a>>, Flaw>;
}

/// What a record asks of its table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Action {
    /// Whatever the output's mode does with a row.
    #[default]
    Write,
    /// The row with its key is to go. The record's fields are what else is known of that row.
    Delete,
    /// Every row is to go.
    Truncate,
    /// Nothing: it is news of the source itself.
    Pass,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key<'a> {
    /// One value without a name.
    Bare(Value<'a>),
    Fields(&'a [Field<'a>]),
}

/// What is known about a record beside its fields. A source that lacks a fact gives NULL.
pub trait Metadata<'a> {
    fn get(&self, key: MetaKey) -> Value<'a>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MetaKey {
    File,
    Line,
    Offset,
    /// The event's time or, for a source that has none, when the run started.
    Time,
    Tag,
    Topic,
    Partition,
    Key,
    /// A message's value, as bytes.
    Value,
    /// A message's headers, as a JSON object.
    Headers,
}

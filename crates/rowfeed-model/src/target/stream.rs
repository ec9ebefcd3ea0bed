//! The seam for targets that have no tables: standard output, files, other receivers.

use std::collections::BTreeMap;

use bumpalo::Bump;

use crate::source::Metadata;
use crate::{Field, Flaw, Result, Stop};

pub trait Stream: Send + Sync {
    /// Its address, without any secret.
    fn label(&self) -> String;

    /// Whether it has a use for the output's `key`.
    fn takes_key(&self) -> bool {
        false
    }

    /// Appends a row in the form that [`StreamWriter::write`] takes. It runs on any core.
    fn encode<'a>(
        &'a self,
        row: &[Field<'a>],
        meta: &dyn Metadata<'a>,
        arena: &'a Bump,
        out: &mut Vec<u8>,
    ) -> Result<(), Flaw>;

    /// Called again after any transient error, and then undoes what it can of what was not committed.
    fn open(&self, stop: &Stop) -> Result<Box<dyn StreamWriter>>;
}

/// Each lane's state, in the engine's own terms.
pub type LaneStates = BTreeMap<String, serde_json::Value>;

pub trait StreamWriter: Send {
    /// What `commit` has stored. A stream that cannot store it with its rows gives `None`, and
    /// after a crash it may get rows again.
    fn stored(&mut self) -> Result<Option<LaneStates>>;

    /// The places and flaws, in order, of the rows that it cannot take because of those before
    /// them, such as one with a field that a CSV file lacks. Only the others are then written.
    fn screen(&mut self, _rows: &[&[u8]]) -> Result<Vec<(usize, Flaw)>> {
        Ok(Vec::new())
    }

    fn write(&mut self, rows: &[&[u8]]) -> Result<()>;

    /// Keeps a reject, given as a line of JSON, with the next commit. Returns whether it can.
    fn keep(&mut self, _reject: &str) -> Result<bool> {
        Ok(false)
    }

    /// Returns once all that was written is as safe as this target can make it.
    /// A lane whose state is null is forgotten.
    fn commit(&mut self, moved: LaneStates) -> Result<()>;
}

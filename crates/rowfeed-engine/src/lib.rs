//! Runs a job: from a source's chunks to committed rows, rejects and positions.
//!
//! - `shape` turns a chunk into encoded rows. It does no I/O, and runs on any core.
//! - `store` is everything that happens in a database.
//! - `run` joins the two with threads, and decides when to commit and when to start over.
//! - `mirror` applies another database's changes, in place of `shape`, and `verify` compares the two.
//! - `export` appends tables' new rows to files.
//! - `inspect` rehearses a job without writing, and `kept` works on what jobs have stored.

mod counts;
mod export;
mod inspect;
mod kept;
mod mirror;
mod pipeline;
mod run;
mod shape;
mod store;
mod verify;

pub use counts::Counts;
pub use inspect::{Rehearsal, RehearsedTable, Sample};
pub use kept::{Amendments, Kept, LanePosition, Selection};
pub use mirror::MIRROR_ACCOUNT;
pub use pipeline::{OpenTarget, Pipeline};
pub use run::{Event, Observer, Outcome, OutputSummary};
pub use store::ledger::Reject;
pub use verify::{Comparison, Differences, Original, Side, Verdict, Verifier};

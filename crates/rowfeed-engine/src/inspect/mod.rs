//! Tries a job on the start of its input, and writes nothing.

mod check;
mod mirror;
mod rehearse;
mod sample;

pub use rehearse::{Rehearsal, RehearsedTable};
pub use sample::Sample;

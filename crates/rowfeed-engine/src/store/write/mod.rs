//! The write modes, and finding the rows that a database refuses.

mod append;
mod by_key;
mod collapse;
mod edits;
mod isolate;
mod keyed;
mod mapped;
mod merge;
mod rows;
mod select;

pub use by_key::ByKey;
pub use edits::{Edit, apply_edits};
pub use isolate::{Fate, Fates, Isolator, write};
pub use rows::Row;
pub use select::{show, verify};

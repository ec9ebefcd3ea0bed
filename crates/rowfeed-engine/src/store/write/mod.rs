//! The write modes, and finding the rows that a database refuses.

mod append;
mod by_key;
mod collapse;
mod edits;
mod isolate;
mod keyed;
mod mapped;
mod rows;

pub use by_key::ByKey;
pub use edits::{Edit, apply_edits};
pub use isolate::{Fate, Isolator};
pub use rows::Row;

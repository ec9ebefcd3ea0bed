//! The write modes, and finding the rows that a database refuses.

mod append;
mod collapse;
mod isolate;
mod keyed;
mod rows;

pub use isolate::{Fate, Isolator};
pub use rows::Row;

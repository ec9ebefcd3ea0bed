//! From a chunk of bytes to encoded rows: decode, declared fields, query, declared columns, route,
//! encode. Nothing here does I/O.

mod declared;
mod encoder;
mod needs;
mod pattern;
mod piece;
mod plan;

pub use declared::Declared;
pub use encoder::{Accepted, Encoded, Refusal, Shape};
pub use needs::Needs;
pub use pattern::TablePattern;
pub use piece::Piece;
pub use plan::{MAX_COLUMNS, Plan, Route, Routes};

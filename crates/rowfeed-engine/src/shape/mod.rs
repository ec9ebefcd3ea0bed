//! From a chunk of bytes to encoded rows: decode, pick the declared fields, transform, route,
//! map, encode. Nothing here does I/O.

mod declared;
mod encoder;
mod mapping;
mod needs;
mod pattern;
mod piece;
mod plan;
mod rank;
mod removal;
mod select;
mod transform;

pub use declared::Declared;
pub use encoder::{Accepted, Encoded, Manner, Refusal, Shape};
pub use mapping::{Mapping, RowSql};
pub use needs::Needs;
pub use pattern::TablePattern;
pub use piece::Piece;
pub use plan::{MAX_COLUMNS, Plan, Route, Routes};
pub use rank::Rank;
pub use select::{Merge, Part, Select, Verdict};
pub use transform::Transform;

//! Bytes to records: JSON, msgpack, CSV, LTSV, lines of text and Avro.
//!
//! A reader passes its input through [`transcode`], has [`detect`] find a [`Layout`] in the head,
//! and then cuts chunks of whole records with [`Layout::cut`]. Any thread can decode any chunk.
//!
//! Every format keeps two rules. Its records and flaws do not depend on where chunks are cut, and
//! a record's bytes decode alone to that same record. Resuming and replaying rest on them.

mod avro;
mod csv;
mod detect;
pub mod event;
mod json;
mod layout;
mod lines;
mod logical;
mod ltsv;
pub mod message;
mod msgpack;
mod record;
mod text;
mod transcode;
mod whole;
pub mod write;

pub use detect::{Head, check, detect};
pub use layout::{Layout, Tail};
pub use msgpack::item::{Break, Item, Items};
pub use transcode::{Transcoder, transcode};

/// The size past which a record is refused.
pub const MAX_RECORD_BYTES: usize = 64 << 20;

/// The most fields that a record may have.
pub const MAX_FIELDS: usize = 4096;

/// How much of an input [`detect`] likes to see.
pub const SAMPLE_BYTES: usize = 256 << 10;

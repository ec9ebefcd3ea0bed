//! Messages, as a log such as Kafka has them: a key, a value and headers, at an offset.
//!
//! A source's thread copies them into a chunk with a [`Packer`], which is also what asks for Avro
//! schemas. The chunk and its decoder then hold all that a worker needs. Each value is decoded on
//! its own, so that a bad one cannot take its neighbour along.

mod connect;
mod debezium;
mod decoder;
mod frame;
mod key;
mod packer;
mod saved;
mod value;

pub use frame::Message;
pub(crate) use packer::refuse_options;
pub use packer::{Packer, Registry};
pub use saved::{Partition, describe, envelope, restore};

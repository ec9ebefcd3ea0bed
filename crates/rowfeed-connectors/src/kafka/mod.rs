//! Kafka as a source and as a target, through librdkafka.

mod address;
mod bookmark;
mod cluster;
mod partition;
mod positions;
pub mod registry;
mod settings;
mod source;
mod target;

pub use partition::Partition;
pub use positions::locate;
pub use source::open as source;
pub use target::open as target;

//! Apache Kafka, and what surrounds it.

mod broker;
mod connect;
mod java;
mod producer;
mod registry;
mod topic;

pub use broker::{Kafka, Listener, PASSWORD, USER};
pub use connect::Connect;
pub use producer::{Message, Producer};
pub use registry::Registry;
pub use topic::Topic;

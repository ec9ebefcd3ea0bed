//! The sender's side: a target, and `fluent-cat`, over one client.

mod address;
pub mod cat;
mod client;
mod link;
pub mod target;

//! Fluentd's forward protocol, in both directions. `docs/forward.md` says what users can count on.
//!
//! [`receive`] is the source and [`send`] the target. They share the [`handshake`], and the
//! [`frames`] of a connection with their [`wire`] format.

mod frames;
mod handshake;
mod receive;
mod send;
mod wire;

pub use receive::protocol;
pub use send::cat::{CatFormat, cat};
pub use send::target::target;

pub const DEFAULT_PORT: u16 = 24224;

/// The other side's text, made fit for a message.
fn quoted(text: &[u8]) -> String {
    format!("{:?}", rowfeed_model::excerpt(&String::from_utf8_lossy(text)))
}

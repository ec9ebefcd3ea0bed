//! Real servers and generated data for tests and benchmarks.
//!
//! Each server listens on a free loopback port, lives in a temporary folder, and is gone with its
//! folder when it is dropped or when this process ends, however that happens. Whatever goes wrong
//! here is a panic, so a test fails rather than skips.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod certificates;
mod database;
pub mod events;
pub mod forward;
mod greenplum;
#[cfg(feature = "kafka")]
pub mod kafka;
mod pgbouncer;
mod postgres;
mod program;
mod proxy;
mod relay;
mod sandbox;
mod session;

pub use certificates::{Authority, Identity};
pub use database::Database;
pub use greenplum::Greenplum;
pub use pgbouncer::PgBouncer;
pub use postgres::{Options, Postgres};
pub use program::program;
pub use proxy::{Cut, Proxy};
pub use sandbox::{free_port, wait_until};
pub use session::Session;

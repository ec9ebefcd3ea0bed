//! Everything that happens in a database, written once for all of them.

mod database;
pub mod ledger;
pub mod loader;
pub mod routing;
pub mod schema;
mod sinks;
pub mod write;

pub use database::Database;
pub use sinks::Sinks;

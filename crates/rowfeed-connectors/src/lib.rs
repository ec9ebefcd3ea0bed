//! A folder per outside system.

pub mod file;
pub mod postgres;
pub mod sink;
pub mod sqlite;

use rowfeed_model::target::Target;
use rowfeed_model::{Error, Result};

/// The database at a URL. Nothing is connected yet.
pub fn target(url: &str) -> Result<Box<dyn Target>> {
    let remedy = "write postgres://user@host/database, sqlite://file.db, or - for standard output";
    match url.split_once("://") {
        Some(("postgres" | "postgresql", _)) => Ok(Box::new(postgres::Postgres::at(url)?)),
        Some(("sqlite" | "sqlite3", path)) => Ok(Box::new(sqlite::Sqlite::at(path)?)),
        // Only the scheme is shown: the rest may hold a password.
        Some((scheme, _)) if scheme.chars().all(|c| c.is_ascii_alphanumeric() || c == '+') => {
            Err(Error::usage(format!("rowfeed cannot write to {scheme}://")).remedy(remedy))
        }
        _ => Err(Error::usage("the target is not a URL").remedy(remedy)),
    }
}

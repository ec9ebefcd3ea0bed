//! A folder per outside system.

pub mod file;
pub mod forward;
#[cfg_attr(not(feature = "kafka"), path = "kafka/absent.rs")]
pub mod kafka;
pub mod listen;
pub mod postgres;
pub mod sink;
pub mod spool;
pub mod sqlite;
pub mod webhook;

use rowfeed_model::job::{Job, Output};
use rowfeed_model::source::Source;
use rowfeed_model::target::{Endpoint, Target};
use rowfeed_model::{Error, Result};

/// What a job reads: the address that it listens on, a database, topics, or else its files.
/// Nothing is read yet.
pub fn source(job: &Job) -> Result<Box<dyn Source>> {
    let is_from = |scheme| job.from.iter().any(|from| from.starts_with(scheme));
    if is_from("forward://") {
        listen::open(job, forward::DEFAULT_PORT, forward::protocol(&job.listen)?)
    } else if is_from("webhook://") {
        listen::open(job, webhook::DEFAULT_PORT, webhook::protocol(&job.listen)?)
    } else if job.source_database().is_some() {
        postgres::replication::open(job)
    } else if let Some(url) = job.source_topics() {
        kafka::source(url, job)
    } else {
        file::open(job)
    }
}

/// What one of a job's outputs writes to. Nothing is opened yet.
pub fn endpoint(output: &Output, job: &Job) -> Result<Endpoint> {
    match output.to.as_deref().unwrap_or_default() {
        url if url.starts_with("forward://") => forward::target(url, output).map(Endpoint::Stream),
        url if Job::is_kafka(url) => kafka::target(url, output, job).map(Endpoint::Stream),
        url if sink::is_stream(url) => sink::stream(url, output, job).map(Endpoint::Stream),
        url => target(url).map(Endpoint::Database),
    }
}

/// The database at a URL. Nothing is connected yet.
pub fn target(url: &str) -> Result<Box<dyn Target>> {
    let remedy = "write postgres://user@host/database, sqlite://file.db, file://PATH, \
                  forward://HOST:PORT, kafka://BROKERS/TOPIC, or - for standard output";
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

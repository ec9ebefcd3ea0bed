//! PostgreSQL as a source: its changes, read from a logical replication slot.
//!
//! The position is stored with the rows, and the slot is only ever confirmed up to it. `survey`
//! checks the source, `outset` sets the position against the slot, and `follow` runs the job.
//! `stream` reads the slot, whose messages become a `mirror`'s changes or else `events`.

mod bookmark;
mod catalog;
mod copy;
mod events;
mod follow;
mod lag;
mod mirror;
mod outset;
mod pgoutput;
mod plugin;
mod preview;
mod session;
mod slot;
mod stream;
mod survey;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use rowfeed_model::change::{Datum, SourceTable};
use rowfeed_model::job::{Job, Mode, Output, ReplicationOptions};
use rowfeed_model::source::{Extent, Feed, Finding, Report, Reporter, Source};
use rowfeed_model::target::Dialect;
use rowfeed_model::{Error, ErrorKind, Result, Stop, host};
use xxhash_rust::xxh3::xxh3_64;

use follow::Memory;
pub use lag::Lag;
pub use session::Lsn;
use session::{Session, literal};
pub use slot::{Slot, SlotStatus, slots};
use survey::Survey;

use super::client::Settings;
use super::server::Server;

/// The source of a job that reads a `postgres://` database. Nothing is connected yet.
pub fn open(job: &Job) -> Result<Box<dyn Source>> {
    let [url] = &job.from[..] else {
        return Err(Error::usage("a job that follows a database reads nothing else")
            .remedy("give each source a job of its own"));
    };
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    let is_valid = |name: &String| (1..64).contains(&name.len()) && name.chars().all(is_allowed);
    if let Some(name) = job.replication.slot.as_ref().filter(|name| !is_valid(name)) {
        return Err(Error::usage(format!("{name:?} cannot be the name of a slot"))
            .remedy("use up to 63 lower-case letters, digits and underscores"));
    }
    Ok(Box::new(Replication {
        settings: Settings::parse(url)?,
        options: job.replication.clone(),
        outputs: job.outputs.clone(),
        name: job.name.clone(),
        again: job.again,
        once: job.once,
        stop: Stop::default(),
        run: None,
    }))
}

/// The tables that a mirror with these options follows.
pub fn tables(
    url: &str,
    options: &ReplicationOptions,
    stop: &Stop,
) -> Result<Vec<Arc<SourceTable>>> {
    let session = &mut Session::open(&Settings::parse(url)?, stop)?;
    let choice = catalog::choose(session, &options.tables, true, &[])?;
    choice.problems.into_iter().try_for_each(Err)?;
    let tables = catalog::describe(session, choice.oids)?;
    Ok(tables.iter().map(|table| Arc::new(table.for_mirror())).collect())
}

/// Gives each row that a table has now, in no order.
pub fn scan(
    url: &str,
    table: &SourceTable,
    stop: &Stop,
    each: &mut dyn FnMut(&[Datum<'_>]) -> Result<()>,
) -> Result<()> {
    let session = &mut Session::open(&Settings::parse(url)?, stop)?;
    let name = Server::POSTGRES.table(&table.name);
    let kind = format!("SELECT relkind FROM pg_class WHERE oid = {}::regclass", literal(&name));
    let columns = table.columns.iter().map(|column| &column.name);
    let query = catalog::select(columns, &name, session.row(&kind)? == ["p"]);
    copy::text_rows(session, &query, table.columns.len(), |row, _| each(row))
}

struct Replication {
    settings: Settings,
    options: ReplicationOptions,
    outputs: Vec<Output>,
    name: Option<String>,
    again: bool,
    once: bool,
    stop: Stop,
    /// There is none for a job that is only tried out.
    run: Option<Memory>,
}

impl Replication {
    fn is_mirror(&self) -> bool {
        matches!(&self.outputs[..], [only] if only.mode == Mode::Mirror)
    }

    fn targets(&self) -> impl Iterator<Item = &str> {
        self.outputs.iter().map(|output| output.to.as_deref().unwrap_or_default())
    }

    /// A job that cannot store its slot's name must arrive at the same one each time.
    fn new_slot_name(&self) -> String {
        let stores =
            |to: &str| is_postgres(to) || to.starts_with("sqlite") || to.starts_with("file:");
        if self.targets().any(stores) {
            return slot::random_name();
        }
        let host = host::name().unwrap_or_default();
        let [name, plugin] =
            [&self.name, &self.options.plugin].map(|it| it.as_deref().unwrap_or(""));
        // A target's parameters may hold a secret, which may change.
        let targets = self.targets().filter_map(|to| to.rsplit('@').next()?.split('?').next());
        let own = [&host, self.settings.database(), name, plugin];
        let parts: Vec<&str> = own.into_iter().chain(targets).collect();
        format!("{}{:016x}", slot::PREFIX, xxh3_64(parts.join("\0").as_bytes()))
    }
}

impl Source for Replication {
    fn extent(&self) -> Extent {
        if self.once { Extent::Finite } else { Extent::Endless }
    }

    fn check(&self, stop: &Stop) -> Vec<Finding> {
        Survey::take(self, stop)
            .map_or_else(|error| vec![Finding::Problem(error)], Survey::findings)
    }

    /// Refuses a job that cannot run before its target is touched. An outage is left to `read`.
    fn start(&mut self, stop: &Stop, _: Reporter) -> Result<()> {
        (self.stop, self.run) = (stop.clone(), Some(Memory::default()));
        match Survey::take(self, stop).and_then(Survey::approve) {
            Err(error) if error.kind != ErrorKind::Transient => Err(error),
            _ => Ok(()),
        }
    }

    fn read(&mut self, feed: &mut dyn Feed) -> Result<()> {
        let Some(mut memory) = self.run.take() else { return preview::read(self, feed) };
        let followed = follow::follow(self, &mut memory, feed);
        let goes_on = followed.as_ref().is_err_and(|error| error.kind == ErrorKind::Transient);
        if let Some(Slot { name, source, .. }) = memory.slot.as_ref().filter(|_| !goes_on) {
            feed.report(Report::Note(format!(
                "the slot {name} stays on {source}, and holds its WAL until the next run. \
                 If there will be none, drop it with `rowfeed detach`"
            )));
        }
        self.run = Some(memory);
        followed
    }
}

fn is_postgres(url: &str) -> bool {
    matches!(url.split_once("://"), Some(("postgres" | "postgresql", _)))
}

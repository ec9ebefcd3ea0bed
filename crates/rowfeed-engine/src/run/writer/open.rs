//! The start of an attempt: connect, set the ledger up, and learn where things stand.

use foldhash::HashMap;
use rowfeed_model::job::Mode;
use rowfeed_model::target::Access;
use rowfeed_model::{Error, Result};

use super::{Book, Writer};
use crate::run::Run;
use crate::run::lanes::Lanes;
use crate::run::track::Track;
use crate::store::ledger::{Account, LaneState, Ledger};
use crate::store::loader::Loader;
use crate::store::{Database, Sinks};

impl<'a> Writer<'a> {
    /// `None` if nothing is left to do, because the run's only commit went through unanswered.
    pub fn open(run: &'a Run<'a>, tracks: &'a mut [Track]) -> Result<Option<Self>> {
        let sinks = Sinks::connect(run.pipeline, Access::Create, run.stop)?;
        let mut writer = Self { run, sinks, tracks, books: Vec::new(), notes: Vec::new() };
        let mut landed = Vec::new();
        for output in 0..writer.tracks.len() {
            let book = writer.open_book(output)?;
            landed.extend(book.as_ref().map(|book| recover(&mut writer.tracks[output], book)));
            writer.books.push(book);
        }
        if run.is_all_or_nothing() && !landed.is_empty() && landed.iter().all(|&it| it) {
            writer.forget_passing_lanes().ok();
            return Ok(None);
        }
        for output in 0..writer.tracks.len() {
            writer.start_replacing(output)?;
        }
        Ok(Some(writer))
    }

    fn open_book(&mut self, output: usize) -> Result<Option<Book>> {
        let Some((db, loader)) = self.sinks.of(output) else { return Ok(None) };
        let (pipeline, track) = (self.run.pipeline, &mut self.tracks[output]);
        loader.router.created = track.created;
        loader.router.model(db)?;
        let only_plan =
            loader.router.only_table().map(|name| loader.look_up(db, name)).transpose()?;
        let is_missing = matches!(only_plan, Some(Ok(plan)) if !plan.exists);
        let ledger = set_up(db, loader)?;

        // Two outputs into one table keep their own positions.
        let target = loader.router.target(db)?;
        let label = &pipeline.targets[loader.target].label();
        let table = loader.router.resolve(db, &loader.router.pattern.name)?.to_string();
        let destination = Some((table, label.clone()));
        let is_first_attempt = track.summary.destination.is_none();
        let twins =
            self.tracks[..output].iter().filter(|it| it.summary.destination == destination).count();
        let target = if twins == 0 { target } else { format!("{target}#{}", twins + 1) };
        let account = Account { job: pipeline.job.name.clone().unwrap_or_default(), target };

        if is_missing && is_first_attempt {
            forget_dropped_table(db, loader, &ledger, &account)?;
        }
        db.lock(&self.run.id)?;
        let stored = stored_lanes(db, &ledger, &account)?;
        let last_rejects = ledger.last_rejects(db, &account)?;
        db.commit()?;
        self.tracks[output].summary.destination = destination;
        Ok(Some(Book { ledger, account, stored, last_rejects }))
    }

    /// Empties the table and resets its positions, in the transaction that will load it.
    fn start_replacing(&mut self, output: usize) -> Result<()> {
        let (Some((db, loader)), Some(book)) = (self.sinks.of(output), &mut self.books[output])
        else {
            return Ok(());
        };
        if loader.router.outlet.spec.mode != Mode::Replace {
            return Ok(());
        }
        db.begin()?;
        if let Some(name) = loader.router.only_table() {
            loader.hold(db, name)?.ok();
        }
        book.ledger.reset(db, &book.account, None)?;
        book.ledger.drop_rejects(db, &book.account, None)?;
        book.stored.values_mut().for_each(|state| state.position = None);
        book.last_rejects.clear();
        self.tracks[output].lanes = Lanes::default();
        Ok(())
    }
}

/// Settles a commit in doubt, and returns whether it had landed.
fn recover(track: &mut Track, book: &Book) -> bool {
    let has_landed = track.lanes.has_landed(&book.stored);
    if has_landed {
        track.lanes.commit();
    }
    track.lanes.recover(&book.stored);
    track.tolerance.on_probation &= book.stored.values().all(|state| state.counts.loaded == 0);
    has_landed
}

fn set_up(db: &mut Database, loader: &Loader<'_>) -> Result<Ledger> {
    if let Some(statement) = loader.router.create_schema(db)? {
        db.lock(&statement)?;
        db.execute(&statement).map_err(|error: Error| error.not_a_rows().context(&statement))?;
    }
    let ledger = Ledger::open(db, loader.router.ledger_schema())?;
    db.commit()?;
    Ok(ledger)
}

/// Positions say what a table holds, so they go when it has gone.
fn forget_dropped_table(
    db: &mut Database,
    loader: &Loader<'_>,
    ledger: &Ledger,
    account: &Account,
) -> Result<()> {
    db.begin()?;
    let sharing = ledger.accounts(db)?.into_iter().filter(|it| it.target == account.target);
    for account in sharing {
        ledger.reset(db, &account, None)?;
    }
    // Another process may have created the table and loaded into it since we looked.
    let name = loader.router.resolve(db, &loader.router.pattern.name)?;
    if db.table(&name)?.is_some() { db.roll_back() } else { db.commit() }
}

fn stored_lanes(
    db: &mut Database,
    ledger: &Ledger,
    account: &Account,
) -> Result<HashMap<String, LaneState>> {
    Ok(ledger.lanes(db, account)?.into_iter().map(|stored| (stored.lane, stored.state)).collect())
}

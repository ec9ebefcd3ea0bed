//! The start of an attempt: connect, and learn where things stand.

use foldhash::{HashMap, HashSet};
use rowfeed_model::job::{Job, Mode, Output};
use rowfeed_model::source::Extent;
use rowfeed_model::target::Access;
use rowfeed_model::{Error, Result};

use super::{Book, MirrorBook, StreamBook, TableBook, Writer};
use crate::mirror::Mirror;
use crate::pipeline::Destination;
use crate::run::Run;
use crate::run::lanes::Lanes;
use crate::run::track::Track;
use crate::store::ledger::{Account, LaneState};
use crate::store::{Database, Sinks};

impl<'a> Writer<'a> {
    /// `None` if nothing is left to do, because the run's only commit went through unanswered.
    pub fn open(run: &'a Run<'a>, tracks: &'a mut [Track]) -> Result<Option<Self>> {
        let mut sinks = Sinks::connect(run.pipeline, Access::Create, run.stop)?;
        sinks.databases.iter_mut().for_each(|db| db.is_patient = run.is_all_or_nothing());
        let mut writer = Self {
            run,
            sinks,
            tracks,
            books: Vec::new(),
            stored: Vec::new(),
            touched: HashSet::default(),
            is_midway: false,
            notes: Vec::new(),
        };
        let mut has_landed = false;
        for (output, outlet) in run.pipeline.outlets.iter().enumerate() {
            let (book, stored) = match &outlet.destination {
                Destination::Tables(_) => writer.open_table_book(output)?,
                Destination::Mirror => writer.open_mirror_book(output)?,
                Destination::Stream(stream) => {
                    let track = &mut writer.tracks[output];
                    track.summary.place = stream.label();
                    let (book, stored) = StreamBook::open(&**stream, &track.lanes, run.stop)?;
                    (Book::Stream(book), stored)
                }
            };
            has_landed |= writer.tracks[output].recover(&stored);
            if run.shares_lanes {
                writer.tracks[output].lanes.lost.clear();
            }
            writer.books.push(book);
            writer.stored.push(stored);
        }
        writer
            .each_table(None, |book, db, loader, _| book.after_commit(db, loader, run.observer))?;
        if run.is_all_or_nothing()
            && has_landed
            && writer.tracks.iter().all(|it| it.lanes.has_committed())
        {
            writer.forget_passing_lanes();
            return Ok(None);
        }
        writer.check_resumable()?;
        let stored = &mut std::mem::take(&mut writer.stored);
        writer.each_table(None, |book, db, loader, track| {
            if loader.router.outlet.spec.mode == Mode::Replace {
                book.start_replacing(db, loader)?;
                stored[track.output].values_mut().for_each(|state| state.position = None);
                track.lanes = Lanes::default();
            }
            Ok(())
        })?;
        writer.stored.append(stored);
        Ok(Some(writer))
    }

    fn check_resumable(&self) -> Result<()> {
        let holders = self.tracks.iter().filter(|track| track.lanes.has_committed());
        let holders: Vec<&str> = holders.map(|track| track.summary.place.as_str()).collect();
        match self.run.extent {
            // With no end at which to say so, the lane would go unread in silence.
            Extent::Endless => Track::check_none_lost(self.tracks),
            Extent::Once if !holders.is_empty() => Err(Error::fatal(format!(
                "the load was interrupted, and a pipe cannot be read twice; its records reached only {}",
                holders.join(" and ")
            ))
            .remedy("run the pipe again into the other outputs alone")),
            _ => Ok(()),
        }
    }

    fn open_mirror_book(
        &mut self,
        output: usize,
    ) -> Result<(Book<'a>, HashMap<String, LaneState>)> {
        let pipeline = self.run.pipeline;
        let mirror = Mirror::new(&pipeline.job, &pipeline.outlets[output]);
        let (book, stored) = MirrorBook::open(&mut self.sinks.databases[0], mirror, &self.run.id)?;
        self.tracks[output].summary.place =
            format!("the mirror in {}", pipeline.targets[0].label());
        Ok((Book::Mirror(Box::new(book)), stored))
    }

    fn open_table_book(&mut self, output: usize) -> Result<(Book<'a>, HashMap<String, LaneState>)> {
        let pipeline = self.run.pipeline;
        let (db, loader) = self.sinks.tables_of(output)?;
        loader.router.created = self.tracks[output].created;
        loader.router.model(db)?;
        let only_plan =
            loader.router.only_table().map(|name| loader.look_up(db, name)).transpose()?;
        let is_missing = matches!(only_plan, Some(Ok(plan)) if !plan.exists);

        let table = loader.router.resolve(db, &loader.router.pattern.name)?;
        let database = pipeline.targets[loader.target].label();
        let place = format!("{} in {database}", loader.router.label(&table));
        if self.tracks[..output].iter().any(|earlier| earlier.summary.place == place) {
            return Err(Error::usage(format!(
                "two outputs write {place}, and would share positions"
            ))
            .remedy("give the one that is new a name of its own, with the key `twin`"));
        }
        let target = loader.router.target(&table, loader.router.ledger_schema());
        let account = Account { job: pipeline.job.name.clone().unwrap_or_default(), target };

        let mut book = TableBook::open(db, loader, account, self.run.stop)?;
        let is_first_attempt = self.tracks[output].summary.place.is_empty();
        // Instances take up positions, which may not be the start, before any creates the table.
        if is_missing && is_first_attempt && (!self.run.shares_lanes || book.was_loaded(db)?) {
            book.forget_dropped_table(db, loader)?;
        }
        let stored = book.read(db, &self.run.id)?;
        // The table is looked for after the positions, which another process may just have written.
        let has_loaded = stored.values().any(|state| state.counts.loaded > 0);
        if is_missing && has_loaded && !pipeline.replaces() && db.table(&table)?.is_none() {
            return Err(Error::fatal(format!("{table} was dropped while it was being loaded"))
                .remedy("run the job again to load it afresh"));
        }
        if !is_missing && stored.values().all(|state| state.position.is_none()) {
            book.own.check_no_other_ledger(db, &table.to_string(), |schema| {
                loader.router.target(&table, schema)
            })?;
            check_no_predecessor(db, &pipeline.job, &pipeline.outlets[output].spec)?;
        }
        self.tracks[output].summary.place = place;
        self.tracks[output].summary.database = Some(database);
        Ok((Book::Table(book), stored))
    }
}

/// Starting at the earliest offset would double what another program has loaded.
fn check_no_predecessor(db: &mut Database, job: &Job, output: &Output) -> Result<()> {
    let is_placed = job.kafka.start.is_some() || job.kafka.reset_to.is_some();
    let has_catalog = db.dialect.find_schema().is_some();
    let Some(pattern) = output.predecessor.as_ref().filter(|_| has_catalog && !is_placed) else {
        return Ok(());
    };
    let sql = format!(
        "SELECT table_name FROM information_schema.tables WHERE table_name LIKE {}",
        db.dialect.param(1)
    );
    match db.connection.query(&sql, &[pattern])?.rows.into_iter().flatten().flatten().next() {
        Some(history) => Err(Error::usage(format!(
            "{history} shows that another program has loaded this table, and its rows would be doubled"
        ))
        .remedy("say where to go on with `rowfeed run --start`: an offset, a time, latest or earliest")),
        None => Ok(()),
    }
}

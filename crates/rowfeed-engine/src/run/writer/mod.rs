//! The commit sequence: an output's rows, rejects and positions are committed together.

mod account_book;
mod mirror_book;
mod open;
mod stream_book;
mod table_book;

use foldhash::{HashMap, HashSet};
use rowfeed_model::source::{Extent, History, Position, Report, Stretch};
use rowfeed_model::{Error, Result};

use super::lanes::Lanes;
use super::queue::Shared;
use super::track::Track;
use super::{Event, Run};
use crate::Counts;
use crate::mirror::refused;
use crate::shape::Piece;
use crate::store::ledger::LaneState;
use crate::store::loader::Loader;
use crate::store::{Database, Sinks};
use account_book::AccountBook;
use mirror_book::MirrorBook;
use stream_book::StreamBook;
use table_book::TableBook;

pub struct Writer<'a> {
    run: &'a Run<'a>,
    pub sinks: Sinks<'a>,
    /// One for each output, like `books`.
    tracks: &'a mut [Track],
    books: Vec<Book<'a>>,
    /// For each output, how its lanes stood when the attempt began.
    stored: Vec<HashMap<String, LaneState>>,
    /// The lanes that have been claimed or written since the last commit.
    touched: HashSet<String>,
    /// A transaction of the source has been written in part, so nothing may commit.
    is_midway: bool,
    /// What the open transactions have done to tables.
    notes: Vec<String>,
}

/// Where an output's positions and rejects are kept.
enum Book<'a> {
    Table(TableBook),
    Mirror(Box<MirrorBook<'a>>),
    Stream(StreamBook),
}

impl Book<'_> {
    fn account(&self) -> Option<&AccountBook> {
        match self {
            Self::Table(book) => Some(&book.own),
            Self::Mirror(book) => Some(&book.own),
            Self::Stream(_) => None,
        }
    }
}

impl Writer<'_> {
    pub fn history(&self) -> History {
        let mut history = History::new();
        for (output, (stored, track)) in self.stored.iter().zip(&*self.tracks).enumerate() {
            for (lane, state) in stored {
                let positions = history.entry(lane.clone()).or_insert(vec![None; self.books.len()]);
                positions[output] = track.position(lane, state);
            }
        }
        history
    }

    /// Learns what other processes have loaded since the attempt began.
    pub fn read_positions(&mut self) -> Result<()> {
        for (book, stored) in self.books.iter().zip(&mut self.stored) {
            if let Some(own) = book.account() {
                *stored = own.read(&mut self.sinks.databases[own.target], &self.run.id)?;
            }
        }
        Ok(())
    }

    /// By lane, the stored positions that [`history`](Self::history) leaves out.
    pub fn superseded(&self) -> HashMap<String, Vec<Position>> {
        let mut superseded: HashMap<String, Vec<Position>> = HashMap::default();
        for (stored, track) in self.stored.iter().zip(&*self.tracks) {
            let hidden = stored.iter().filter(|(lane, it)| track.position(lane, it).is_none());
            for (lane, state) in hidden {
                superseded.entry(lane.clone()).or_default().extend(state.position.clone());
            }
        }
        superseded
    }

    pub fn lost(&self) -> HashSet<String> {
        self.tracks.iter().flat_map(|track| track.lanes.lost.iter().cloned()).collect()
    }

    pub fn may_commit(&self) -> bool {
        !self.run.is_all_or_nothing() && !self.is_midway
    }

    /// Shows the databases that a transaction which has to wait for its source is not abandoned.
    pub fn keep_alive(&mut self) -> Result<()> {
        let mut open = self.sinks.databases.iter_mut().filter(|db| db.in_transaction);
        open.try_for_each(|db| db.execute("SELECT 1").map(drop))
    }

    pub fn uncommitted(&self) -> u64 {
        self.tracks.iter().map(|track| track.lanes.uncommitted.read()).max().unwrap_or(0)
    }

    /// A lane that this run holds already keeps its epoch, so that an old process cannot win one
    /// back by reconnecting. One that is shared may have been elsewhere since, and is taken anew.
    pub fn claim(&mut self, lanes: &[String]) -> Result<Vec<Vec<Option<Position>>>> {
        for (output, track) in self.tracks.iter_mut().enumerate() {
            let is_shared = self.run.shares_lanes && self.books[output].account().is_some();
            let new = lanes.iter().map(String::as_str).filter(|it| match is_shared {
                true => !track.lanes.is_open(it),
                false => track.lanes.state(it).is_none(),
            });
            let new: Vec<&str> = new.collect::<HashSet<_>>().into_iter().collect();
            if let Some(own) = self.books[output].account() {
                let db = &mut self.sinks.databases[own.target];
                own.claim(db, &new, &mut track.lanes)?;
                match &mut self.books[output] {
                    Book::Table(book) => book.after_claim(db, &new, &track.lanes)?,
                    Book::Mirror(book) => {
                        lanes.iter().try_for_each(|it| book.mirror.meet(db, it))?
                    }
                    Book::Stream(_) => {}
                }
                continue;
            }
            for lane in new {
                let state = self.stored[output].get(lane).cloned().unwrap_or_default();
                track.lanes.claimed(lane.to_owned(), state);
            }
        }
        self.touched.extend(lanes.iter().cloned());
        let position = |track: &Track, lane| track.position(lane, track.lanes.state(lane)?);
        let positions = |lane| self.tracks.iter().map(|track| position(track, lane)).collect();
        Ok(lanes.iter().map(|lane| positions(lane)).collect())
    }

    pub fn write(&mut self, pieces: &mut [Piece], shared: &Shared) -> Result<()> {
        // DDL waits for other writers, so it must not hold what they are waiting for.
        let mut may_commit = self.may_commit();
        while !self.run.pipeline.is_mirror() && self.sinks.refresh(pieces)? {
            if std::mem::take(&mut may_commit) {
                self.commit(shared)?;
            }
            self.notes.extend(self.sinks.evolve(pieces)?);
        }
        self.touched.extend(pieces.iter().map(|piece| piece.chunk.origin.lane.clone()));
        self.is_midway =
            pieces.last().is_some_and(|it| it.chunk.stretch == Stretch::OpenTransaction);
        // What a stream has been given cannot always be taken back, so tables go first.
        let mut outputs: Vec<usize> = (0..self.books.len()).collect();
        outputs.sort_by_key(|&output| matches!(self.books[output], Book::Stream(_)));
        outputs.into_iter().try_for_each(|output| self.write_output(output, pieces))?;
        (self.run.observer)(Event::Records(self.tracks.first().map_or(0, |it| it.counts().read())));
        Ok(())
    }

    fn write_output(&mut self, output: usize, pieces: &[Piece]) -> Result<()> {
        let (run, track) = (self.run, &mut self.tracks[output]);
        let encoded = || pieces.iter().map(|piece| &piece.encoded[output]);
        match (&mut self.books[output], self.sinks.of(output)) {
            (Book::Table(book), Some((db, loader))) => {
                let filtered = encoded().map(|encoded| encoded.filtered).sum();
                let before = track.counts().plus(Counts { filtered, ..Counts::default() });
                let is_hopeless =
                    |tried, refused| track.tolerance.is_hopeless(before, tried, refused);
                let written = loader.write(db, pieces, is_hopeless)?;
                let rejects = track.take(run, pieces, written, loader.router.schema.as_deref())?;
                book.keep(db, output, pieces, &rejects)
            }
            (Book::Mirror(book), _) => {
                let db = &mut self.sinks.databases[book.own.target];
                book.write(db, pieces, &mut track.lanes).map(|notes| self.notes.extend(notes))
            }
            (Book::Stream(book), _) => {
                let mut rows = Vec::new();
                let written = encoded().map(|encoded| book.screen(encoded, &mut rows));
                let rejects = track.take(run, pieces, written.collect::<Result<_>>()?, None)?;
                book.write(&rows, &rejects, &mut track.lanes, run.observer)
            }
            (Book::Table(_), None) => Ok(()),
        }
    }

    /// Commits without waiting for the disk, when more is ready to write. A crash of the database
    /// may take such a commit back, with its positions, so nobody is told of it and it is safe only
    /// for input that can be read again.
    pub fn commit_in_passing(&mut self, shared: &Shared) -> Result<()> {
        let exports = self.run.pipeline.outlets.iter().any(|outlet| outlet.exporter.is_some());
        if self.run.extent != Extent::Finite || exports || self.run.shares_lanes {
            return self.commit(shared);
        }
        for db in self.sinks.databases.iter_mut().filter(|db| db.in_transaction) {
            db.dialect.hasten_commit().map_or(Ok(()), |sql| db.connection.send(sql))?;
        }
        self.commit(&Shared::default())
    }

    pub fn commit(&mut self, shared: &Shared) -> Result<()> {
        (0..self.sinks.databases.len()).try_for_each(|target| self.commit_database(target))?;
        for (book, track) in self.books.iter_mut().zip(&mut *self.tracks) {
            if let Book::Stream(book) = book {
                book.commit(&mut track.lanes)?;
            }
        }
        for lane in self.touched.drain() {
            let offset = |track: &Track| Some(track.lanes.state(&lane)?.position.as_ref()?.offset);
            let least = self.tracks.iter().map(|track| offset(track).unwrap_or(0)).min();
            shared.state().committed.insert(lane, least.unwrap_or(0));
        }
        let notes = self.notes.drain(..).map(Report::Note);
        notes.for_each(|note| (self.run.observer)(Event::Report(note)));
        let observer = self.run.observer;
        self.each_table(None, |book, db, loader, _| book.after_commit(db, loader, observer))
    }

    /// The outputs in one database share its transaction.
    fn commit_database(&mut self, target: usize) -> Result<()> {
        if !self.sinks.databases[target].in_transaction {
            return Ok(());
        }
        if let [Book::Mirror(book)] = &mut self.books[..] {
            book.mirror.before_commit(&mut self.sinks.databases[target])?;
        }
        // Whoever takes this lock after us sees how the commit ended.
        self.sinks.databases[target].lock(&self.run.id)?;
        self.each_table(Some(target), |book, db, loader, _| book.before_commit(db, loader))?;
        self.each_account(Some(target), |book, db, lanes| book.advance(db, lanes))?;
        self.each_account(Some(target), |_, _, lanes| {
            lanes.in_doubt = true;
            Ok(())
        })?;
        let mut loading = Vec::new();
        self.each_table(Some(target), |_, db, _, track| {
            if track.lanes.uncommitted.read() == 0 {
                return Ok(());
            }
            loading.push(track.output);
            track.hooks.before_commit(db)
        })?;
        let committed = self.sinks.databases[target].commit();
        committed
            .map_err(|it| if self.run.pipeline.is_mirror() { refused(it, "commit") } else { it })?;
        self.each_account(Some(target), |_, _, lanes| {
            lanes.commit();
            Ok(())
        })?;
        self.each_table(Some(target), |_, _, loader, track| {
            track.created = loader.router.created;
            if loading.contains(&track.output) {
                track.hooks.count_batch();
            }
            Ok(())
        })
    }

    /// Commits what is left once the source has ended.
    pub fn finish(mut self) -> Result<()> {
        // More often than not, it is whatever was to produce the input that has failed.
        let is_empty = self.tracks.iter().all(|track| track.counts().read() == 0);
        if is_empty && self.run.pipeline.replaces() && !self.run.pipeline.job.files.allow_none {
            return Err(Error::fatal("the input has no records, so the table was left as it was")
                .remedy("if it is meant to be empty, delete its rows yourself"));
        }
        let mut notes = Vec::new();
        self.each_table(None, |_, db, loader, _| {
            loader.create_declared(db).map(|it| notes.extend(it))
        })?;
        self.notes.append(&mut notes);
        self.commit(&Shared::default())?;
        self.forget_passing_lanes();
        Ok(())
    }

    /// Everything is loaded by now. A lane that stays behind is a stale row, and no reason to fail.
    fn forget_passing_lanes(&mut self) {
        self.each_account(None, |book, db, lanes| book.forget_passing(db, lanes)).ok();
        for (book, track) in self.books.iter_mut().zip(&*self.tracks) {
            if let Book::Stream(book) = book {
                book.forget_passing(&track.lanes).ok();
            }
        }
    }

    /// Does something for each output that has a ledger, or only for those in one database.
    fn each_account(
        &mut self,
        target: Option<usize>,
        mut act: impl FnMut(&AccountBook, &mut Database, &mut Lanes) -> Result<()>,
    ) -> Result<()> {
        for (book, track) in self.books.iter().zip(&mut *self.tracks) {
            if let Some(book) = book.account().filter(|it| target.is_none_or(|at| at == it.target))
            {
                act(book, &mut self.sinks.databases[book.target], &mut track.lanes)?;
            }
        }
        Ok(())
    }

    /// Does something for each output that has tables, or only for those in one database.
    fn each_table(
        &mut self,
        target: Option<usize>,
        mut act: impl FnMut(&mut TableBook, &mut Database, &mut Loader<'_>, &mut Track) -> Result<()>,
    ) -> Result<()> {
        for (output, (book, track)) in self.books.iter_mut().zip(&mut *self.tracks).enumerate() {
            if let (Book::Table(book), Some((db, loader))) = (book, self.sinks.of(output))
                && target.is_none_or(|target| target == loader.target)
            {
                act(book, db, loader, track)?;
            }
        }
        Ok(())
    }
}

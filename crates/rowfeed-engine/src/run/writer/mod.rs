//! The commit sequence: an output's rows, rejects and positions are committed together.

mod open;
mod stream_book;
mod table_book;

use foldhash::{HashMap, HashSet};
use rowfeed_model::source::{Extent, History, Position, Report, Stretch};
use rowfeed_model::{Error, Result};

use super::queue::Shared;
use super::track::Track;
use super::{Event, Run};
use crate::Counts;
use crate::shape::Piece;
use crate::store::ledger::LaneState;
use crate::store::loader::Loader;
use crate::store::{Database, Sinks};
use stream_book::StreamBook;
use table_book::TableBook;

pub struct Writer<'a> {
    run: &'a Run<'a>,
    pub sinks: Sinks<'a>,
    /// One for each output, like `books`.
    tracks: &'a mut [Track],
    books: Vec<Book>,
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
enum Book {
    Table(TableBook),
    Stream(StreamBook),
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
    /// back by reconnecting.
    pub fn claim(&mut self, lanes: &[String]) -> Result<Vec<Vec<Option<Position>>>> {
        for (output, track) in self.tracks.iter_mut().enumerate() {
            let new = lanes.iter().map(String::as_str).filter(|it| track.lanes.state(it).is_none());
            let new: Vec<&str> = new.collect::<HashSet<_>>().into_iter().collect();
            if let (Book::Table(book), Some((db, _))) =
                (&mut self.books[output], self.sinks.of(output))
            {
                book.claim(db, &new, &mut track.lanes)?;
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
        while self.sinks.refresh(pieces)? {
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
        if self.run.extent != Extent::Finite || exports {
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
        self.each_table(None, |book, db, loader, _| book.after_commit(db, loader))
    }

    /// The outputs in one database share its transaction.
    fn commit_database(&mut self, target: usize) -> Result<()> {
        if !self.sinks.databases[target].in_transaction {
            return Ok(());
        }
        // Whoever takes this lock after us sees how the commit ended.
        self.sinks.databases[target].lock(&self.run.id)?;
        self.each_table(Some(target), |book, db, loader, track| {
            book.before_commit(db, loader, &track.lanes)
        })?;
        self.each_table(Some(target), |_, _, _, track| {
            track.lanes.in_doubt = true;
            Ok(())
        })?;
        self.sinks.databases[target].commit()?;
        self.each_table(Some(target), |_, _, loader, track| {
            track.lanes.commit();
            track.created = loader.router.created;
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
        self.each_table(None, |book, db, _, track| book.forget_passing(db, &track.lanes)).ok();
        for (book, track) in self.books.iter_mut().zip(&*self.tracks) {
            if let Book::Stream(book) = book {
                book.forget_passing(&track.lanes).ok();
            }
        }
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

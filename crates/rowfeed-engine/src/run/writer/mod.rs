//! The commit sequence: rows, rejects and positions go into one transaction of each database.

mod open;

use std::io::{ErrorKind as IoKind, Write};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rowfeed_model::job::Output;
use rowfeed_model::source::{History, PASSING_LANE, Position, Report};
use rowfeed_model::{Error, Result};

use super::queue::Shared;
use super::track::Track;
use super::{Event, Run};
use crate::shape::{Needs, Piece};
use crate::store::Sinks;
use crate::store::ledger::{Account, Context, LaneState, Ledger};
use crate::store::loader::Written;
use crate::{Counts, Reject};

pub struct Writer<'a> {
    run: &'a Run<'a>,
    pub sinks: Sinks<'a>,
    tracks: &'a mut [Track],
    /// One for each output. `None` for standard output.
    books: Vec<Option<Book>>,
    /// What the open transactions have done to tables.
    notes: Vec<String>,
}

/// Where an output's positions and rejects are kept, and how they stood when the attempt began.
struct Book {
    ledger: Ledger,
    account: Account,
    stored: HashMap<String, LaneState>,
    last_rejects: HashMap<String, u64>,
}

impl Writer<'_> {
    pub fn history(&self) -> History {
        let mut history = History::new();
        for (output, (book, track)) in self.books.iter().zip(&*self.tracks).enumerate() {
            for (lane, state) in book.iter().flat_map(|book| &book.stored) {
                let positions = history.entry(lane.clone()).or_insert(vec![None; self.books.len()]);
                positions[output] = track.position(lane, state);
            }
        }
        history
    }

    pub fn lost(&self) -> HashSet<String> {
        self.tracks.iter().flat_map(|track| track.lanes.lost.iter().cloned()).collect()
    }

    pub fn uncommitted(&self) -> u64 {
        self.tracks.iter().map(|track| track.lanes.uncommitted.read()).max().unwrap_or(0)
    }

    /// A lane that this run holds already keeps its epoch, so that an old process cannot win one
    /// back by reconnecting.
    pub fn claim(&mut self, lanes: &[String]) -> Result<Vec<Vec<Option<Position>>>> {
        for (output, track) in self.tracks.iter_mut().enumerate() {
            let (Some((db, _)), Some(book)) = (self.sinks.of(output), &self.books[output]) else {
                continue;
            };
            let new =
                lanes.iter().map(String::as_str).filter(|lane| track.lanes.state(lane).is_none());
            let new: Vec<&str> = new.collect::<HashSet<_>>().into_iter().collect();
            db.begin()?;
            for stored in book.ledger.claim(db, &book.account, &new)? {
                track.lanes.claimed(stored.lane, stored.state);
            }
        }
        let position = |track: &Track, lane| track.position(lane, track.lanes.state(lane)?);
        Ok(lanes
            .iter()
            .map(|lane| self.tracks.iter().map(|it| position(it, lane)).collect())
            .collect())
    }

    pub fn write(&mut self, pieces: &mut [Piece], shared: &Shared) -> Result<()> {
        // DDL waits for other writers, so it must not hold what they are waiting for.
        let mut may_commit = !self.run.is_all_or_nothing();
        while self.sinks.refresh(pieces)? {
            if std::mem::take(&mut may_commit) {
                self.commit(shared)?;
            }
            self.notes.extend(self.sinks.evolve(pieces)?);
        }
        for output in 0..self.tracks.len() {
            let written = self.write_rows(output, pieces)?;
            self.account_for(output, pieces, written)?;
        }
        (self.run.observer)(Event::Records(self.tracks.first().map_or(0, |it| it.counts().read())));
        Ok(())
    }

    fn write_rows(&mut self, output: usize, pieces: &[Piece]) -> Result<Vec<Written>> {
        let encoded = || pieces.iter().map(|piece| &piece.encoded[output]);
        let Some((db, loader)) = self.sinks.of(output) else {
            print(encoded().map(|encoded| &encoded.bytes[..]))?;
            return Ok(encoded().map(|encoded| Written::of(encoded, std::iter::empty())).collect());
        };
        let track = &self.tracks[output];
        let filtered = encoded().map(|encoded| encoded.filtered).sum();
        let before = track.counts().plus(Counts { filtered, ..Counts::default() });
        db.begin()?;
        loader.write(db, pieces, |tried, refused| {
            let counts = before.plus(Counts { rejected: refused as u64, ..Counts::default() });
            track.tolerance.is_exceeded(counts, if tried == refused { counts.rejected } else { 0 })
        })
    }

    /// Keeps the rejects and moves the lanes.
    fn account_for(
        &mut self,
        output: usize,
        pieces: &[Piece],
        written: Vec<Written>,
    ) -> Result<()> {
        let before = self.tracks[output].counts();
        let mut counts = before;
        let mut leading_rejects = None;
        let mut rejects: Vec<Reject> = Vec::new();
        let mut moves = Vec::new();
        for (piece, written) in pieces.iter().zip(written) {
            leading_rejects =
                leading_rejects.or(written.refused_first.map(|it| counts.rejected + it as u64));
            counts = counts.plus(written.counts);
            if !written.refused.is_empty() {
                rejects.extend(piece.rejects(written.refused, &self.context(output, piece)?));
            }
            moves.push(written.counts);
        }

        let track = &mut self.tracks[output];
        if let Some(first) = rejects.first() {
            track.tolerance.check(counts, leading_rejects.unwrap_or(counts.rejected), first)?;
        }
        track.tolerance.on_probation &= leading_rejects.is_none();
        track.note_rejects(&rejects);
        for (Piece { chunk, have, .. }, counts) in pieces.iter().zip(moves) {
            let position = Some(&chunk.position).filter(|it| it.offset >= have[output]);
            track.lanes.advance(&chunk.origin.lane, position, counts);
        }

        let (Some((db, _)), Some(book)) = (self.sinks.of(output), &self.books[output]) else {
            rejects.iter().for_each(|reject| (self.run.observer)(Event::Unkept(reject)));
            track.lanes.commit();
            return Ok(());
        };
        for Piece { chunk, have, .. } in pieces {
            let part = chunk.offset.max(have[output])..chunk.offset + chunk.bytes.len() as u64;
            let lane = &chunk.origin.lane;
            if !part.is_empty()
                && book.last_rejects.get(lane).is_some_and(|&last| last >= part.start)
            {
                book.ledger.supersede(db, &book.account, lane, part)?;
            }
        }
        book.ledger.keep(db, &book.account, &rejects)
    }

    fn context(&mut self, output: usize, piece: &Piece) -> Result<Arc<str>> {
        let (job, spec) = (&self.run.pipeline.job, &self.run.pipeline.outlets[output].spec);
        let schema = self.sinks.of(output).and_then(|(_, loader)| loader.router.schema.clone());
        let context = Context {
            decoder: piece.chunk.origin.decoder.saved(),
            time: (piece.time.seconds, piece.time.nanos),
            fields: job.fields.clone(),
            zone: job.zone.clone(),
            output: Output { to: None, schema, ..spec.clone() },
        };
        let json = serde_json::to_string(&context);
        json.map(Arc::from).map_err(|error| Error::fatal(format!("cannot keep a reject: {error}")))
    }

    pub fn commit(&mut self, shared: &Shared) -> Result<()> {
        let moved = self.tracks.iter().flat_map(|track| track.lanes.moved());
        let moved: HashSet<String> = moved.map(|(lane, _)| lane.to_owned()).collect();
        let result = (0..self.sinks.databases.len()).try_for_each(|target| self.commit_in(target));
        for lane in moved.into_iter().filter(|_| result.is_ok()) {
            let offset = |track: &Track| Some(track.lanes.state(&lane)?.position.as_ref()?.offset);
            let least = self.tracks.iter().map(|track| offset(track).unwrap_or(0)).min();
            shared.state().committed.insert(lane, least.unwrap_or(0));
        }
        result?;
        self.notes
            .drain(..)
            .for_each(|note| (self.run.observer)(Event::Report(Report::Note(note))));
        Ok(())
    }

    fn commit_in(&mut self, target: usize) -> Result<()> {
        let outlets = self.run.pipeline.outlets.iter().enumerate();
        let outputs =
            outlets.filter(|(_, it)| it.destination.as_ref().is_some_and(|to| to.target == target));
        let outputs: Vec<usize> = outputs.map(|(output, _)| output).collect();
        for &output in &outputs {
            let (Some((db, _)), Some(book)) = (self.sinks.of(output), &self.books[output]) else {
                continue;
            };
            if db.in_transaction {
                // Whoever takes this lock after us sees how the commit ended.
                db.lock(&self.run.id)?;
                book.ledger.advance(db, &book.account, self.tracks[output].lanes.moved())?;
            }
        }
        outputs.iter().for_each(|&output| self.tracks[output].lanes.in_doubt = true);
        self.sinks.databases[target].commit()?;
        for output in outputs {
            self.tracks[output].lanes.commit();
            if let Some((_, loader)) = self.sinks.of(output) {
                loader.forget_refusals();
                self.tracks[output].created = loader.router.created;
            }
        }
        Ok(())
    }

    /// Commits what is left once the source has ended.
    pub fn finish(mut self) -> Result<()> {
        for output in 0..self.tracks.len() {
            // A table whose columns are known is created even for an input without records.
            if let Some((db, loader)) = self.sinks.of(output)
                && let Some(name) = loader.router.only_table()
                && let outlet = loader.router.outlet
                && (!outlet.listed.is_empty() || outlet.spec.like.is_some())
                && loader.look_up(db, name)?.is_ok_and(|plan| !plan.exists)
            {
                self.notes.extend(loader.evolve(db, name, &Needs::default())?);
            }
        }
        self.commit(&Shared::default())?;
        // Everything is loaded. A lane that stays behind is a stale row, and no reason to fail.
        self.forget_passing_lanes().ok();
        Ok(())
    }

    fn forget_passing_lanes(&mut self) -> Result<()> {
        for (output, track) in self.tracks.iter().enumerate() {
            let (Some((db, _)), Some(book)) = (self.sinks.of(output), &self.books[output]) else {
                continue;
            };
            for lane in track.lanes.names().filter(|lane| lane.starts_with(PASSING_LANE)) {
                book.ledger.forget(db, &book.account, lane)?;
            }
        }
        Ok(())
    }
}

fn print<'a>(mut lines: impl Iterator<Item = &'a [u8]>) -> Result<()> {
    let mut out = std::io::stdout().lock();
    lines.try_for_each(|lines| out.write_all(lines)).and_then(|()| out.flush()).map_err(|error| {
        match error.kind() {
            IoKind::BrokenPipe => Error::stopped(),
            _ => Error::fatal(format!("cannot write to standard output: {error}")),
        }
    })
}

//! The engine's side of a source.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Sender, bounded};
use foldhash::{HashMap, HashSet};
use rowfeed_model::source::{
    Chunk, Extent, Feed, History, PASSING_LANE, Position, Report, Stretch,
};
use rowfeed_model::{Error, Result};

use super::queue::{Message, Shared, Work, writer_gone};
use super::{Event, Run};
use crate::shape::{Manner, Piece};

/// How soon a waiting source notices that the writer has gone.
const WAKE_EVERY: Duration = Duration::from_millis(100);

pub struct Intake<'a> {
    pub run: &'a Run<'a>,
    pub shared: &'a Shared,
    pub messages: Sender<Message>,
    pub work: Sender<Work>,
    pub history: History,
    pub superseded: HashMap<String, Vec<Position>>,
    pub lost: HashSet<String>,
    /// By claimed lane, the offset that each output has reached.
    pub have: HashMap<String, Arc<[u64]>>,
    /// The names of the inputs that this run has read from, in any attempt.
    pub sent: &'a mut HashSet<String>,
}

impl Intake<'_> {
    fn pass_on(&mut self, chunk: Chunk) -> Result<()> {
        let (lane, stop) = (&chunk.origin.lane, self.run.stop);
        // What was taken from a followed pipe cannot be read again, so it gets to land.
        let is_last_chance = self.run.extent == Extent::Endless && lane.starts_with(PASSING_LANE);
        if stop.is_overdue() || (stop.is_requested() && !is_last_chance) {
            return Err(Error::stopped());
        }
        if self.lost.contains(lane) {
            return Ok(());
        }
        let unclaimed = || Error::fatal(format!("the source did not claim {lane}"));
        let have = Arc::clone(self.have.get(lane).ok_or_else(unclaimed)?);
        if !chunk.bytes.is_empty() && !self.sent.contains(&chunk.origin.name) {
            if self.sent.is_empty() {
                let doubt = self.run.pipeline.check_inputs(std::slice::from_ref(&chunk))?;
                doubt
                    .into_iter()
                    .for_each(|note| (self.run.observer)(Event::Report(Report::Note(note))));
            }
            self.sent.insert(chunk.origin.name.clone());
        }
        self.shared.wait_for_room()?;
        let (done, finished) = bounded(1);
        // A database's changes go on after this run, even if it ends.
        let awaits_values = self.run.extent == Extent::Endless || chunk.stretch != Stretch::Bytes;
        let manner = Manner { readable: false, awaits_values };
        let piece = Piece { have, manner, ..Piece::new(chunk, self.run.pipeline) };
        self.work.send(Work { piece, done }).map_err(|_| writer_gone())?;
        self.messages.send(Message::Piece(finished)).map_err(|_| writer_gone())
    }
}

impl Feed for Intake<'_> {
    fn history(&self) -> &History {
        &self.history
    }

    fn current_history(&mut self) -> Result<History> {
        let (reply, replied) = bounded(1);
        self.messages.send(Message::History(reply)).map_err(|_| writer_gone())?;
        replied.recv().map_err(|_| writer_gone())
    }

    fn superseded(&self, lane: &str) -> Vec<Position> {
        self.superseded.get(lane).cloned().unwrap_or_default()
    }

    fn claim(&mut self, lanes: &[&str]) -> Result<Vec<Vec<Option<Position>>>> {
        let (reply, replied) = bounded(1);
        let claim = Message::Claim(lanes.iter().map(|&lane| lane.to_owned()).collect(), reply);
        self.messages.send(claim).map_err(|_| writer_gone())?;
        let claims = replied.recv().map_err(|_| writer_gone())?;
        for (&lane, positions) in lanes.iter().zip(&claims) {
            let offsets = positions.iter().map(|it| it.as_ref().map_or(0, |it| it.offset));
            self.have.insert(lane.to_owned(), offsets.collect());
        }
        Ok(claims)
    }

    fn restart(&mut self, lane: &str) {
        self.have.insert(lane.to_owned(), vec![0; self.run.pipeline.outlets.len()].into());
    }

    fn end(&self, lane: &str) -> Option<u64> {
        self.run.halt().as_ref().filter(|halt| halt.lane == lane).map(|halt| halt.offset)
    }

    fn send(&mut self, chunk: Chunk) -> Result<()> {
        let end = match chunk.stretch {
            Stretch::Numbered => chunk.position.offset,
            _ => chunk.offset_of(chunk.bytes.len()).max(chunk.offset + 1),
        };
        let halt =
            self.run.halt().clone().filter(|it| it.lane == chunk.origin.lane && it.offset < end);
        halt.map_or_else(|| self.pass_on(chunk), |halt| Err(halt.error))
    }

    fn committed(&self, lane: &str) -> u64 {
        self.shared.state().committed.get(lane).copied().unwrap_or(0)
    }

    fn is_lost(&self, lane: &str) -> bool {
        self.lost.contains(lane)
    }

    fn wait(&mut self, duration: Duration) -> Result<()> {
        let started = Instant::now();
        loop {
            self.run.stop.sleep(duration.saturating_sub(started.elapsed()).min(WAKE_EVERY))?;
            if self.shared.state().closed {
                return Err(writer_gone());
            }
            if started.elapsed() >= duration {
                return Ok(());
            }
        }
    }

    fn report(&mut self, report: Report) {
        // After starting over, a source finds loaded what this very run has loaded.
        if !matches!(&report, Report::Skipped { name } if self.sent.contains(name)) {
            (self.run.observer)(Event::Report(report));
        }
    }
}

//! Keeps reading as files grow, appear and are rotated.
//!
//! It polls, which works on every file system. Files with news are open, as a [`Tail`]; the rest
//! cost a `stat` when their turn comes.

mod admit;
mod tail;

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rowfeed_model::source::Report;
use rowfeed_model::{ErrorKind, Result};

use self::tail::{Polled, Tail};
use super::checkpoint::FileId;
use super::find::{Finder, Found, Input, Scan};
use super::ledger::{Fate, LaneId};
use super::pipe::{self, Pipe};
use super::run::Run;
use super::siblings::Siblings;

const TICK: Duration = Duration::from_millis(20);
/// A file that changed this recently is polled at every tick. Of the rest, so many are.
const LIVELY: Duration = Duration::from_secs(10);
const IDLE_POLLS: usize = 32;
const RESCAN: Duration = Duration::from_millis(250);
const SLOWEST_RESCAN: Duration = Duration::from_secs(10);

pub fn follow(run: &mut Run, finder: &Finder, pipes: &mut [Pipe]) -> Result<()> {
    let result = Follower::new(finder).run(run, pipes);
    if result.as_ref().is_err_and(|error| error.kind == ErrorKind::Stopped) {
        pipes.iter_mut().try_for_each(|pipe| pipe.wind_up(run))?;
    }
    result
}

struct Follower<'a> {
    finder: &'a Finder,
    /// In the order of their opening, which puts a log's older generations first.
    tails: Vec<Tail>,
    /// Files with nothing to load as long as they stay as they are.
    resting: VecDeque<Found>,
    /// Files to look at next.
    waiting: VecDeque<Found>,
    /// Files that the job's paths do not lead to, but that may be rotated ones.
    strays: VecDeque<Found>,
    /// Whether something has happened that may have left a stray.
    stirred: bool,
    earliest_scan: Instant,
    next_scan: Instant,
    /// Picks the idle tails to poll.
    turn: usize,
    /// Until the first scan's files have all been looked at.
    starting: bool,
}

impl<'a> Follower<'a> {
    fn new(finder: &'a Finder) -> Self {
        Self {
            finder,
            tails: Vec::new(),
            resting: VecDeque::new(),
            waiting: VecDeque::new(),
            strays: VecDeque::new(),
            stirred: true,
            earliest_scan: Instant::now(),
            next_scan: Instant::now(),
            turn: 0,
            starting: true,
        }
    }

    fn run(&mut self, run: &mut Run, pipes: &mut [Pipe]) -> Result<()> {
        let wants_files = self.finder.wants_files();
        while wants_files || !pipes.iter().all(Pipe::is_done) {
            if Instant::now() >= if self.stirred { self.earliest_scan } else { self.next_scan } {
                self.rescan(run)?;
            }
            self.admit(run)?;
            let mut busy = self.poll_tails(run)?;
            self.poll_resting();
            for pipe in pipes.iter_mut() {
                // A pipe's buffer fills in far less than a tick, so a lone pipe is waited on itself.
                let patience = if wants_files || busy { Duration::ZERO } else { pipe::QUIET };
                busy |= pipe.poll(run, patience)? || !(patience.is_zero() || pipe.is_done());
            }
            run.feed.wait(if busy { Duration::ZERO } else { TICK })?;
        }
        Ok(())
    }

    fn rescan(&mut self, run: &mut Run) -> Result<()> {
        let started = Instant::now();
        let scan = self.finder.scan()?;
        run.ledger.siblings = Siblings::default();
        let files = || scan.inputs.iter().filter_map(Input::file);
        let mut news: HashMap<FileId, &Found> =
            files().map(|found| (found.stat.id(), found)).collect();
        let mut known: HashSet<FileId> = news.keys().copied().collect();
        for tail in &mut self.tails {
            known.insert(tail.found.stat.id());
            tail.locate(news.remove(&tail.found.stat.id()));
        }
        let rested = self.resting.len();
        self.resting.retain(|old| {
            let id = old.stat.id();
            news.get(&id).is_some_and(|now| now.stat == old.stat && now.path == old.path)
                && news.remove(&id).is_some()
        });

        let is_rotated = |found: &Found| {
            run.ledger.forebears(found).any(|id| run.ledger[id].name.path != found.path)
        };
        let (rotated, others): (Vec<_>, Vec<_>) = files()
            .filter(|found| news.contains_key(&found.stat.id()))
            .cloned()
            .partition(is_rotated);
        self.waiting = rotated.into_iter().chain(others).collect();
        if std::mem::take(&mut self.stirred) || self.resting.len() < rested {
            self.strays = strays(run, &scan, &known);
        }

        let (now, cost) = (Instant::now(), started.elapsed());
        self.earliest_scan = now + (cost * 10).min(SLOWEST_RESCAN);
        self.next_scan = now + (cost * 100).clamp(RESCAN, SLOWEST_RESCAN);
        Ok(())
    }

    /// Gives each tail that is due one turn, and says whether any has more to read.
    fn poll_tails(&mut self, run: &mut Run) -> Result<bool> {
        let (now, rounds) = (Instant::now(), self.tails.len().div_ceil(IDLE_POLLS));
        self.turn = self.turn.wrapping_add(1);
        let mut behind: HashSet<PathBuf> = HashSet::new();
        let mut index = 0;
        while let Some(tail) = self.tails.get_mut(index) {
            let is_lively =
                tail.behind || tail.leaving || now.duration_since(tail.changed_at) < LIVELY;
            let is_due =
                (is_lively || index % rounds == self.turn % rounds) && !behind.contains(&tail.home);
            let polled = if is_due { tail.poll(run)? } else { Polled::Unchanged };
            self.stirred |= matches!(polled, Polled::Touched | Polled::Truncated | Polled::Edited);
            match polled {
                Polled::Unchanged | Polled::Read | Polled::Touched => {
                    behind.extend(tail.behind.then(|| tail.home.clone()));
                    index += 1;
                }
                Polled::Done if tail.leaving => drop(self.close(run, index, Fate::Left)),
                Polled::Done => {
                    let found = self.close(run, index, Fate::Unknown);
                    self.resting.push_back(found);
                }
                Polled::Truncated => {
                    let found = self.close(run, index, Fate::Truncated);
                    run.feed.report(Report::Note(format!("{} was truncated", found.name)));
                }
                Polled::Edited => drop(self.close(run, index, Fate::Unknown)),
            }
        }
        Ok(self.tails.iter().any(|tail| tail.behind))
    }

    fn poll_resting(&mut self) {
        let count = self.resting.len().min(IDLE_POLLS);
        let has_changed = |old: &Found| Found::at(&old.path).is_none_or(|now| now.stat != old.stat);
        self.stirred |= self.resting.iter().take(count).any(has_changed);
        self.resting.rotate_left(count);
    }

    fn close(&mut self, run: &mut Run, index: usize, fate: Fate) -> Found {
        let tail = self.tails.remove(index);
        run.ledger.release(tail.lane, tail.reader.sent(), fate);
        let is_gone = fate == Fate::Truncated || (fate == Fate::Left && tail.is_discarded());
        run.ledger.keep_traces(tail.lane, is_gone.then(|| tail.ends.traces()));
        tail.found
    }
}

/// The files beside the job's own that a lane of one of those may have been rotated to.
fn strays(run: &mut Run, scan: &Scan, known: &HashSet<FileId>) -> VecDeque<Found> {
    let mut strays = Vec::new();
    for folder in scan.folders() {
        let files = run.ledger.siblings.of(folder).files();
        strays.extend(
            files
                .filter(|found| !known.contains(&found.stat.id()) && !scan.covers(&found.path))
                .cloned(),
        );
    }
    let ledger = &run.ledger;
    let is_ours = |id: LaneId| {
        !ledger[id].taken && (scan.covers(&ledger[id].name.path) || scan.covers(&ledger[id].path()))
    };
    strays.retain(|found| ledger.forebears(found).any(is_ours) && !ledger.is_untouched(found));
    strays.sort_by_key(|found| found.stat.stamp.mtime);
    strays.into()
}

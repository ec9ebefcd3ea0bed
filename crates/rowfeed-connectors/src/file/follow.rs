//! Keeps reading as files grow, appear and are rotated.
//!
//! It polls, which works on every file system. Files with news are open, as a [`Tail`]; the rest
//! cost a `stat` when their turn comes.

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rowfeed_model::source::Report;
use rowfeed_model::{ErrorKind, Result};

use super::checkpoint::{self, FileId};
use super::find::{Finder, Found, Input, Scan};
use super::ledger::{Fate, Kinship, LaneId};
use super::pipe::{self, Pipe};
use super::probe::{self, Probe, Probed};
use super::run::Run;
use super::siblings::Siblings;
use super::tail::{Polled, Tail};

const TICK: Duration = Duration::from_millis(20);
/// A file that changed this recently is polled at every tick. Of the rest, so many are.
const LIVELY: Duration = Duration::from_secs(10);
const IDLE_POLLS: usize = 32;
const RESCAN: Duration = Duration::from_millis(250);
const SLOWEST_RESCAN: Duration = Duration::from_secs(10);
/// Each takes two descriptors, of the 1,024 that a process usually has.
const MAX_TAILS: usize = 400;
/// How long a file that may be a copy in the making has to stay unchanged, and the age at which
/// one that keeps changing is taken for a log in its own right.
const SETTLE: Duration = Duration::from_secs(2);
const LONGEST_COPY: Duration = Duration::from_secs(60);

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
    turn: usize,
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
            let mut busy = self.admit(run)?;
            busy |= self.poll_tails(run)?;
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
        let files = || {
            scan.inputs
                .iter()
                .filter_map(|input| if let Input::File(found) = input { Some(found) } else { None })
        };
        let mut news: HashMap<FileId, &Found> =
            files().map(|found| (found.stat.id(), found)).collect();
        let mut known: HashSet<FileId> = news.keys().copied().collect();
        for tail in &mut self.tails {
            known.insert(tail.found.stat.id());
            let found = news.remove(&tail.found.stat.id());
            if found.map_or(!tail.leaving, |found| tail.leaving || found.path != tail.found.path) {
                (tail.leaving, tail.changed_at) = (found.is_none(), Instant::now());
            }
            tail.was_missed |= found.is_none()
                && Found::at(&tail.found.path).is_none_or(|now| now.stat.stamp.size == 0);
            tail.found.path = found.map_or(&tail.found.path, |found| &found.path).clone();
        }
        let rested = self.resting.len();
        self.resting.retain(|old| {
            news.get(&old.stat.id()).is_some_and(|now| now.stat == old.stat)
                && news.remove(&old.stat.id()).is_some()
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

    /// Opens as many of the waiting files as there is room for, under one claim.
    fn admit(&mut self, run: &mut Run) -> Result<bool> {
        let mut group = Vec::new();
        let mut failure = Ok(());
        while !(self.strays.is_empty() && self.waiting.is_empty())
            && self.make_room(run, group.len())
        {
            run.feed.wait(Duration::ZERO)?;
            let is_stray = !self.strays.is_empty();
            let Some(found) = self.strays.pop_front().or_else(|| self.waiting.pop_front()) else {
                break;
            };
            match if is_stray {
                self.consider_stray(run, &found)
            } else {
                self.consider(run, found)
            } {
                Ok(chosen) => group.extend(chosen.map(|(file, id)| (file, id, is_stray))),
                Err(error) => {
                    failure = Err(error);
                    break;
                }
            }
        }
        self.starting &= !self.waiting.is_empty();
        run.claim(group.iter().map(|(_, id, _)| *id))?;
        let admitted = !group.is_empty();
        for (file, id, is_stray) in group {
            match run.start(&file, id) {
                Ok(Some(reader)) => {
                    let home = run.ledger[id].name.path.clone();
                    self.tails.push(Tail::new(file, id, home, reader, is_stray));
                }
                Ok(None) => {
                    run.ledger[id].taken = false;
                    self.stirred = true;
                }
                Err(error) => {
                    failure = Err(error);
                    break;
                }
            }
        }
        // The files before one that fails still load as far as they go.
        for tail in self.tails.iter_mut().filter(|_| failure.is_err()) {
            let size = tail.found.stat.stamp.size;
            while tail.behind && tail.reader.cursor <= size && tail.poll(run)? == Polled::Read {}
        }
        failure.map(|()| admitted)
    }

    /// Closes the file that has been idle longest, if no other can be opened otherwise.
    fn make_room(&mut self, run: &mut Run, promised: usize) -> bool {
        if self.tails.len() + promised < MAX_TAILS {
            return true;
        }
        let idle = self.tails.iter().enumerate().filter(|(_, tail)| !tail.behind && !tail.leaving);
        let Some((index, _)) = idle.min_by_key(|(_, tail)| tail.changed_at) else { return false };
        let found = self.close(run, index, Fate::Unknown);
        self.resting.push_back(found);
        true
    }

    /// The file and its lane, if it is to be read now. One that is neither that nor put to rest
    /// comes up again with the next scan.
    fn consider(&mut self, run: &mut Run, found: Found) -> Result<Option<(Probed, LaneId)>> {
        let is_untouched = run.ledger.is_untouched(&found);
        if is_untouched && self.starting {
            run.skipped(&found);
        }
        let is_empty = found.stat.stamp.size == 0;
        let (file, head) = match if is_untouched || is_empty {
            Probe::NoRecord
        } else {
            probe::probe(&found, run.format, true)?
        } {
            Probe::Ready(file, head) => (file, head),
            Probe::NoRecord => {
                self.resting.push_back(found);
                return Ok(None);
            }
            Probe::Gone => return Ok(None),
        };
        let stat = file.found.stat;
        let may_be_copying =
            stat.identity.born.is_none_or(|born| checkpoint::age(born) < LONGEST_COPY);
        if checkpoint::age(stat.stamp.ctime) < SETTLE
            && (file.compressed || (may_be_copying && run.ledger.may_be_copy(&file)))
        {
            return Ok(None);
        }
        if file.compressed && probe::is_cut_short(&file.found, run.format, run.feed)? {
            run.remark(
                &found.name,
                "its compressed data stops short, so it waits until it is complete",
            );
            self.resting.push_back(file.found);
            return Ok(None);
        }
        self.hand_over(run, &file)?;
        let kinship = run.kinship(&file, &head)?;
        let id = run.assign(&file, kinship);
        if id.is_none() {
            self.resting.push_back(found);
        }
        Ok(id.map(|id| (file, id)))
    }

    /// A stray is read only to finish a lane, so whatever is wrong with it is not this job's matter.
    fn consider_stray(&mut self, run: &mut Run, found: &Found) -> Result<Option<(Probed, LaneId)>> {
        let Ok(Probe::Ready(file, head)) = probe::probe(found, run.format, true) else {
            return Ok(None);
        };
        let Kinship::Lane(id) = run.kinship(&file, &head)? else { return Ok(None) };
        let Some(checkpoint) = run.ledger[id].furthest() else { return Ok(None) };
        if !probe::any_holds([found], checkpoint, run.format, run.feed)?
            || (file.compressed && probe::is_cut_short(found, run.format, run.feed)?)
        {
            return Ok(None);
        }
        Ok(run.assign(&file, Kinship::Lane(id)).map(|id| (file, id)))
    }

    /// Frees the lane of a discarded file of which this one may be the new version or the archive.
    fn hand_over(&mut self, run: &mut Run, file: &Probed) -> Result<()> {
        let mut index = 0;
        while let Some(tail) = self.tails.get(index) {
            let is_candidate =
                run.ledger[tail.lane].name.head_hash == file.head_hash && tail.is_discarded();
            let is_rewrite = tail.found.path == file.found.path
                && file.found.stat.stamp.size >= tail.reader.cursor;
            let is_freed = match tail.reader.sent().or(run.ledger[tail.lane].furthest()) {
                Some(sent) if is_candidate => {
                    (is_rewrite && !tail.was_missed)
                        || probe::any_holds([&file.found], sent, run.format, run.feed)?
                }
                _ => false,
            };
            if is_freed {
                self.close(run, index, Fate::Unknown);
            } else {
                index += 1;
            }
        }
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

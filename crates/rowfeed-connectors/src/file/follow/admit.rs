//! Decides which of the files that a scan turned up become tails, and when.

use std::time::Duration;

use rowfeed_model::Result;

use super::Follower;
use super::tail::{Polled, Tail};
use crate::file::checkpoint;
use crate::file::find::Found;
use crate::file::ledger::{Fate, Kinship, LaneId};
use crate::file::probe::{self, Probe, Probed};
use crate::file::run::Run;

/// Each takes two descriptors, of the 1,024 that a process usually has.
const MAX_TAILS: usize = 400;
/// How long a file that may be a copy in the making has to stay unchanged, and the age at which
/// one that keeps changing is taken for a log in its own right.
const SETTLE: Duration = Duration::from_secs(2);
const LONGEST_COPY: Duration = Duration::from_secs(60);

enum Verdict {
    Read(Probed, LaneId),
    /// There is nothing to load as long as it stays as it is.
    Rest,
    /// It comes up again with a later scan.
    Later,
}

struct Chosen {
    file: Probed,
    lane: LaneId,
    is_stray: bool,
}

impl Follower<'_> {
    /// Opens as many of the waiting files as there is room for, under one claim.
    pub(super) fn admit(&mut self, run: &mut Run) -> Result<()> {
        let mut group = Vec::new();
        let chose = self.choose(run, &mut group);
        self.starting &= !self.waiting.is_empty();
        run.claim(group.iter().map(|chosen| chosen.lane))?;
        let result = group.into_iter().try_for_each(|chosen| self.start(run, chosen)).and(chose);
        // The files before one that fails still load, as far as they go now.
        for tail in self.tails.iter_mut().filter(|_| result.is_err()) {
            let size = tail.found.stat.stamp.size;
            while tail.behind && tail.reader.cursor <= size && tail.poll(run)? == Polled::Read {
                run.feed.wait(Duration::ZERO)?;
            }
        }
        result
    }

    fn choose(&mut self, run: &mut Run, group: &mut Vec<Chosen>) -> Result<()> {
        while !(self.strays.is_empty() && self.waiting.is_empty())
            && self.make_room(run, group.len())
        {
            run.feed.wait(Duration::ZERO)?;
            let is_stray = !self.strays.is_empty();
            let Some(found) = self.strays.pop_front().or_else(|| self.waiting.pop_front()) else {
                break;
            };
            match if is_stray { consider_stray(run, &found)? } else { self.consider(run, &found)? }
            {
                Verdict::Read(file, lane) => group.push(Chosen { file, lane, is_stray }),
                Verdict::Rest => self.resting.push_back(found),
                Verdict::Later => {}
            }
        }
        Ok(())
    }

    fn start(&mut self, run: &mut Run, Chosen { file, lane, is_stray }: Chosen) -> Result<()> {
        if let Some(reader) = run.start(&file, lane)? {
            let home = run.ledger[lane].name.path.clone();
            self.tails.push(Tail::new(file, lane, home, reader, is_stray));
        } else {
            run.ledger[lane].taken = false;
            self.stirred = true;
        }
        Ok(())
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

    fn consider(&mut self, run: &mut Run, found: &Found) -> Result<Verdict> {
        let is_untouched = run.ledger.is_untouched(found);
        if is_untouched && self.starting {
            run.skipped(found);
        }
        // An empty log is not even opened: it may not have been given its permissions yet.
        if is_untouched || found.stat.stamp.size == 0 {
            return Ok(Verdict::Rest);
        }
        let (file, head) = match probe::probe(found, run.format, true)? {
            Probe::Ready(file, head) => (file, head),
            Probe::NoRecord => return Ok(Verdict::Rest),
            Probe::Gone => return Ok(Verdict::Later),
        };
        let stat = file.found.stat;
        let is_young = stat.identity.born.is_none_or(|born| checkpoint::age(born) < LONGEST_COPY);
        let has_settled = checkpoint::age(stat.stamp.ctime) >= SETTLE;
        if !has_settled && (file.compressed || (is_young && run.ledger.may_be_copy(&file))) {
            return Ok(Verdict::Later);
        }
        if file.compressed && probe::is_cut_short(found, run.format, run.feed)? {
            run.remark(
                &found.name,
                "its compressed data stops short, so it waits until it is complete",
            );
            return Ok(Verdict::Rest);
        }
        // A rewrite that is under way may not yet hold the records that give it away.
        let is_written =
            has_settled || stat.identity.born.is_some_and(|born| checkpoint::age(born) >= SETTLE);
        if !self.hand_over(run, &file, &head, is_written)? {
            return Ok(Verdict::Later);
        }
        if let Some((lane, traces)) = run.ledger.traces_for(&file) {
            if !has_settled && traces.taken_at.elapsed() < SETTLE {
                return Ok(Verdict::Later);
            }
            if traces.may_be_in(&file, &head, run.feed)? {
                run.ledger.release(lane, None, Fate::Unknown);
            }
        }
        let kinship = run.kinship(&file, &head)?;
        Ok(run.assign(&file, kinship).map_or(Verdict::Rest, |lane| Verdict::Read(file, lane)))
    }

    /// Frees the lane of a discarded file of which this one may be the new version or the archive.
    /// Returns false if such a file has to be read to its end first, or this one to be written.
    fn hand_over(
        &mut self,
        run: &mut Run,
        file: &Probed,
        head: &[u8],
        is_written: bool,
    ) -> Result<bool> {
        for index in (0..self.tails.len()).rev() {
            let tail = &self.tails[index];
            if run.ledger[tail.lane].name.head_hash != file.head_hash || !tail.is_discarded() {
                continue;
            }
            if !tail.is_caught_up() {
                return Ok(false);
            }
            let Some(sent) = tail.reader.sent().or(run.ledger[tail.lane].furthest()) else {
                continue;
            };
            // A log's successor starts small, and with records of its own.
            let is_in_its_place = tail.found.path == file.found.path;
            let is_full_size = !tail.was_vacant && file.found.stat.stamp.size >= tail.reader.cursor;
            let is_edit = is_in_its_place
                && (is_full_size || tail.ends.traces().may_be_in(file, head, run.feed)?);
            if is_in_its_place && !is_full_size && !is_written {
                return Ok(false);
            }
            if is_edit || probe::any_holds([&file.found], sent, run.format, run.feed)? {
                self.close(run, index, if is_edit { Fate::Unknown } else { Fate::Left });
            }
        }
        Ok(true)
    }
}

/// A stray is read only to finish a lane, so whatever is wrong with it is not this job's matter.
fn consider_stray(run: &mut Run, found: &Found) -> Result<Verdict> {
    if let Ok(Probe::Ready(file, head)) = probe::probe(found, run.format, true)
        && let Kinship::Lane(lane) = run.kinship(&file, &head)?
        && let Some(checkpoint) = run.ledger[lane].furthest()
        && probe::any_holds([found], checkpoint, run.format, run.feed)?
        && !(file.compressed && probe::is_cut_short(found, run.format, run.feed)?)
    {
        run.ledger[lane].taken = true;
        return Ok(Verdict::Read(file, lane));
    }
    Ok(Verdict::Later)
}

//! One followed file, held open so that a rename or a deletion does not take it away.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rowfeed_model::Result;

use crate::file::checkpoint::Stat;
use crate::file::find::Found;
use crate::file::guard::{Change, Ends};
use crate::file::ledger::LaneId;
use crate::file::probe::Probed;
use crate::file::reader::{Filled, Reader};
use crate::file::run::Run;
use crate::file::{siblings, unreadable};

/// How long a file that was rotated away is watched after its last change: its writer may not
/// have reopened the path yet.
const DRAIN: Duration = Duration::from_secs(5);

pub struct Tail {
    pub found: Found,
    pub lane: LaneId,
    /// The path in the lane's name, which the generations of a log share.
    pub home: PathBuf,
    pub reader: Reader,
    /// Whether there may be more to read at once.
    pub behind: bool,
    /// Whether the job's paths no longer lead to it.
    pub leaving: bool,
    /// Whether its path has been seen without a file, or with an empty one.
    pub was_vacant: bool,
    pub changed_at: Instant,
    pub ends: Ends,
    compressed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Polled {
    Unchanged,
    Read,
    /// It changed without growing, as it does when it is renamed or deleted.
    Touched,
    /// It is read to its end, and no more is to come.
    Done,
    /// What was read is no longer there, from the start on.
    Truncated,
    /// The start of what was read is still there, but not its end.
    Edited,
}

impl Tail {
    pub fn new(
        file: Probed,
        lane: LaneId,
        home: PathBuf,
        mut reader: Reader,
        leaving: bool,
    ) -> Self {
        reader.move_cursor();
        let ends = Ends::of(reader.file(), reader.cursor);
        let Probed { found, compressed, .. } = file;
        Self {
            found,
            lane,
            home,
            reader,
            behind: true,
            leaving,
            was_vacant: false,
            changed_at: Instant::now(),
            ends,
            compressed,
        }
    }

    /// Reads one chunk at most, so that other files get their turn.
    pub fn poll(&mut self, run: &mut Run) -> Result<Polled> {
        let metadata =
            self.reader.file().metadata().map_err(|cause| unreadable(&self.found.name, &cause))?;
        let stamp = Stat::of(&metadata).stamp;
        let is_lost = || run.feed.is_lost(&self.reader.chunker.origin.lane);
        if (!self.behind && stamp == self.found.stat.stamp) || is_lost() {
            self.behind = false;
            if !self.leaving || self.changed_at.elapsed() < DRAIN {
                return Ok(Polled::Unchanged);
            }
            if !is_lost() {
                self.reader.send_rest(run.feed)?;
            }
            return Ok(Polled::Done);
        }
        if !self.behind && self.changed_at.elapsed() < self.reader.chunker.patience() {
            return Ok(Polled::Unchanged);
        }
        (self.found.stat.stamp, *self.reader.stamp(), self.changed_at) =
            (stamp, stamp, Instant::now());

        let filled = self.reader.fill();
        let read = self.reader.move_cursor();
        // In this order, an old guard that still holds vouches for the read and for the new ends.
        let ends = Ends::of(self.reader.file(), self.reader.cursor);
        match self.ends.guard().change(self.reader.file()) {
            Some(Change::Truncated) => return Ok(Polled::Truncated),
            Some(Change::Edited) => return Ok(Polled::Edited),
            None => self.ends = ends,
        }
        run.progress(read);
        let was_behind = std::mem::replace(&mut self.behind, filled == Filled::More);
        match filled {
            Filled::More => self.reader.send_some(run.feed)?,
            Filled::End if self.compressed => {
                return self.reader.send_rest(run.feed).map(|()| Polled::Done);
            }
            Filled::End => self.reader.send_settled(run.feed)?,
            Filled::Lengthened => return Ok(Polled::Edited),
        }
        Ok(if read > 0 || was_behind { Polled::Read } else { Polled::Touched })
    }

    /// Takes note of where a scan found it, if anywhere.
    pub fn locate(&mut self, found: Option<&Found>) {
        if self.leaving != found.is_none() || found.is_some_and(|now| now.path != self.found.path) {
            (self.leaving, self.changed_at) = (found.is_none(), Instant::now());
        }
        match found {
            Some(found) => self.found.path.clone_from(&found.path),
            None => {
                self.was_vacant |=
                    Found::at(&self.found.path).is_none_or(|now| now.stat.stamp.size == 0)
            }
        }
    }

    pub fn is_caught_up(&self) -> bool {
        !self.behind
            && self
                .reader
                .file()
                .metadata()
                .is_ok_and(|metadata| metadata.len() <= self.reader.cursor)
    }

    /// Whether it lives on under no name, or only as an editor's backup.
    pub fn is_discarded(&self) -> bool {
        self.reader.file().metadata().is_ok_and(|metadata| metadata.nlink() == 0)
            || siblings::is_backed_up(&self.found.path, self.found.stat.identity)
    }
}

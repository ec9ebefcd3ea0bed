//! One followed file, held open so that a rename or a deletion does not take it away.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rowfeed_model::Result;
use xxhash_rust::xxh3::xxh3_64;

use crate::file::checkpoint::Stat;
use crate::file::find::Found;
use crate::file::ledger::LaneId;
use crate::file::probe::Probed;
use crate::file::reader::{Filled, Reader};
use crate::file::run::Run;
use crate::file::{siblings, unreadable};

/// How long a file that was rotated away is watched after its last change: its writer may not
/// have reopened the path yet.
const DRAIN: Duration = Duration::from_secs(5);
const GUARDED_BYTES: usize = 4096;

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
    compressed: bool,
    guard: Guard,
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
        let guard = Guard::of(reader.file(), reader.cursor);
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
            compressed,
            guard,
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
        // In this order, an old guard that still holds vouches for the read and for the new guard.
        let guard = Guard::of(self.reader.file(), self.reader.cursor);
        if let Some(change) = std::mem::replace(&mut self.guard, guard).change(self.reader.file()) {
            return Ok(change);
        }
        run.progress(read);
        let was_behind = std::mem::replace(&mut self.behind, filled == Filled::More);
        match filled {
            Filled::More => self.reader.send_some(run.feed)?,
            Filled::End => self.reader.send_settled(run.feed)?,
            Filled::Lengthened => return Ok(Polled::Edited),
        }
        if self.compressed && !self.behind {
            self.reader.send_rest(run.feed)?;
            return Ok(Polled::Done);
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

/// Hashes of the first and the last bytes that were read. Size alone misses a truncated file that
/// has grown back past the cursor.
struct Guard {
    cursor: u64,
    first: Option<u64>,
    last: Option<u64>,
}

impl Guard {
    fn of(file: &File, cursor: u64) -> Self {
        let mut buffer = [0; GUARDED_BYTES];
        let bytes = &mut buffer[..cursor.min(GUARDED_BYTES as u64) as usize];
        let last_start = cursor - bytes.len() as u64;
        let mut hash_at = |offset| file.read_exact_at(bytes, offset).ok().map(|()| xxh3_64(bytes));
        Self { cursor, first: hash_at(0), last: hash_at(last_start) }
    }

    fn change(&self, file: &File) -> Option<Polled> {
        let now = Self::of(file, self.cursor);
        if now.first.is_none() || now.first != self.first {
            Some(Polled::Truncated)
        } else {
            (now.last.is_none() || now.last != self.last).then_some(Polled::Edited)
        }
    }
}

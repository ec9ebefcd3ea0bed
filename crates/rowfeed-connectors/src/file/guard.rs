//! Notices when what was read of a file is no longer there, and whether it has come back edited.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use rowfeed_model::Result;
use rowfeed_model::source::{Decoder, Feed};
use xxhash_rust::xxh3::xxh3_64;

use super::probe::Probed;

const GUARDED_BYTES: u64 = 4096;
/// How many lines are searched between two looks at whether the job has been stopped.
const LINES_PER_TURN: u64 = 10_000;

/// The first and the last bytes that were read, if they could be read again.
pub struct Ends {
    cursor: u64,
    bytes: [Option<Vec<u8>>; 2],
}

/// Hashes of a file's [`Ends`]. Size alone misses a truncated file that has grown back past the
/// cursor.
pub struct Guard {
    pub cursor: u64,
    first: Option<u64>,
    last: Option<u64>,
}

pub enum Change {
    Truncated,
    Edited,
}

/// The lines at both ends of what was read. A log's successor has none of them but its banner,
/// while an edited file still has some.
pub struct Traces {
    lines: HashSet<u64>,
    /// How many bytes had been read.
    length: u64,
    pub taken_at: Instant,
}

impl Guard {
    pub fn change(&self, file: &File) -> Option<Change> {
        let now = Ends::of(file, self.cursor).guard();
        if now.first.is_none() || now.first != self.first {
            Some(Change::Truncated)
        } else {
            (now.last.is_none() || now.last != self.last).then_some(Change::Edited)
        }
    }
}

impl Ends {
    pub fn of(file: &File, cursor: u64) -> Self {
        let length = cursor.min(GUARDED_BYTES);
        let read_at = |offset| {
            let mut bytes = vec![0; length as usize];
            file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
        };
        Self { cursor, bytes: [0, cursor - length].map(read_at) }
    }

    pub fn guard(&self) -> Guard {
        let [first, last] = self.bytes.each_ref().map(|bytes| bytes.as_deref().map(xxh3_64));
        Guard { cursor: self.cursor, first, last }
    }

    pub fn traces(&self) -> Traces {
        let [first, last] = (self.bytes.each_ref())
            .map(|bytes| bytes.as_deref().unwrap_or_default().split_inclusive(|&it| it == b'\n'));
        let whole = first.chain(last.skip(1)).filter(|line| line.ends_with(b"\n"));
        let lines = whole.filter_map(trace).collect();
        Traces { lines, length: self.cursor, taken_at: Instant::now() }
    }
}

impl Traces {
    /// False only if this file, which has the same first record, shows no other line that was read.
    /// `head` is the start of its content.
    pub fn may_be_in(&self, file: &Probed, head: &[u8], feed: &mut dyn Feed) -> Result<bool> {
        if self.length <= file.head_length as u64 + 2 {
            return Ok(false);
        }
        let has_lines = !(file.compressed || file.layout.is_binary());
        let (true, Ok(content)) = (has_lines, File::open(&file.found.path)) else {
            return Ok(true);
        };
        let banner_lines = file.layout.lines(&head[..file.head_length]) + 1;
        let mut content = BufReader::new(content.take(file.found.stat.stamp.size));
        let (mut telling, mut line) = (self.lines.clone(), Vec::new());
        for number in 0.. {
            line.clear();
            match content.by_ref().take(GUARDED_BYTES).read_until(b'\n', &mut line) {
                Ok(0) => break,
                Ok(_) if number < banner_lines => _ = trace(&line).map(|it| telling.remove(&it)),
                Ok(_) if trace(&line).is_none_or(|it| !telling.contains(&it)) => {}
                _ => return Ok(true),
            }
            if number % LINES_PER_TURN == 0 {
                feed.wait(Duration::ZERO)?;
            }
        }
        // Lines that are too long to have left a trace prove nothing by their absence.
        Ok(telling.is_empty() && self.length > GUARDED_BYTES)
    }
}

/// An editor may change the line ends. A blank line tells nothing.
fn trace(line: &[u8]) -> Option<u64> {
    Some(line.trim_ascii()).filter(|text| !text.is_empty()).map(xxh3_64)
}

//! Notices when what was read of a file is no longer there.

use std::fs::File;
use std::os::unix::fs::FileExt;

use xxhash_rust::xxh3::xxh3_64;

const GUARDED_BYTES: usize = 4096;

/// Hashes of the first and the last bytes that were read. Size alone misses a truncated file that
/// has grown back past the cursor.
pub struct Guard {
    pub cursor: u64,
    first: Option<u64>,
    last: Option<u64>,
}

pub enum Change {
    Truncated,
    Edited,
}

impl Guard {
    pub fn of(file: &File, cursor: u64) -> Self {
        let mut buffer = [0; GUARDED_BYTES];
        let bytes = &mut buffer[..cursor.min(GUARDED_BYTES as u64) as usize];
        let last_start = cursor - bytes.len() as u64;
        let mut hash_at = |offset| file.read_exact_at(bytes, offset).ok().map(|()| xxh3_64(bytes));
        Self { cursor, first: hash_at(0), last: hash_at(last_start) }
    }

    pub fn change(&self, file: &File) -> Option<Change> {
        let now = Self::of(file, self.cursor);
        if now.first.is_none() || now.first != self.first {
            Some(Change::Truncated)
        } else {
            (now.last.is_none() || now.last != self.last).then_some(Change::Edited)
        }
    }
}

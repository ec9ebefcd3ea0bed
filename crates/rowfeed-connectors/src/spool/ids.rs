//! The ids of recent messages, by which a resent one is known.
//!
//! An id becomes durable in its message's frame. The journal takes it over when that segment is
//! closed, so that it outlives the segment, and so that opening a spool reads only the last one.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;

use foldhash::HashSet;
use rowfeed_model::time::Timestamp;
use sha2::{Digest, Sha256};

use super::folder::{Folder, failed_sync};

const MAX_AGE_SECONDS: u32 = 24 * 60 * 60;
const JOURNAL: &str = "ids";
const ENTRY_BYTES: usize = 20;

/// A digest, so that an id of any length takes the same room.
pub type Id = [u8; 16];

pub fn digest(id: &[u8]) -> Id {
    Sha256::digest(id).first_chunk().copied().unwrap_or_default()
}

/// Seconds since 1970.
pub fn now() -> u32 {
    Timestamp::now().seconds.try_into().unwrap_or(0)
}

pub fn encode(entries: impl Iterator<Item = (Id, u32)>) -> Vec<u8> {
    entries.flat_map(|(id, time)| id.into_iter().chain(time.to_le_bytes())).collect()
}

/// The latest ids that are durable.
pub struct Window {
    capacity: usize,
    known: HashSet<Id>,
    /// With the time of its arrival, oldest first.
    order: VecDeque<(Id, u32)>,
}

impl Window {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, known: HashSet::default(), order: VecDeque::new() }
    }

    pub fn contains(&mut self, id: &Id, now: u32) -> bool {
        while self.order.front().is_some_and(|it| now.saturating_sub(it.1) > MAX_AGE_SECONDS) {
            self.forget_oldest();
        }
        self.known.contains(id)
    }

    /// Takes entries as [`encode`] writes them.
    pub fn extend(&mut self, entries: &[u8]) {
        for &[id @ .., a, b, c, d] in entries.as_chunks::<ENTRY_BYTES>().0 {
            let time = u32::from_le_bytes([a, b, c, d]);
            if !self.contains(&id, time) {
                if self.order.len() >= self.capacity {
                    self.forget_oldest();
                }
                self.known.insert(id);
                self.order.push_back((id, time));
            }
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        encode(self.order.iter().copied())
    }

    fn forget_oldest(&mut self) {
        if let Some((id, _)) = self.order.pop_front() {
            self.known.remove(&id);
        }
    }
}

/// The file of ids. It needs no checksums: a torn entry is an id that nobody will send.
pub struct Journal {
    length: usize,
    /// At this length it is written afresh from the window.
    longest: usize,
    /// The entries that only frames hold so far.
    pub unsaved: Vec<u8>,
}

impl Journal {
    pub fn open(folder: &Folder, window: &mut Window) -> io::Result<Self> {
        let entries = match fs::read(folder.path().join(JOURNAL)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read?,
        };
        window.extend(&entries);
        let length = entries.len() - entries.len() % ENTRY_BYTES;
        Ok(Self { length, longest: 2 * window.capacity * ENTRY_BYTES, unsaved: Vec::new() })
    }

    /// `whole` gives all that the window holds.
    pub fn save(&mut self, folder: &Folder, whole: impl FnOnce() -> Vec<u8>) -> io::Result<()> {
        if self.unsaved.is_empty() {
            return Ok(());
        }
        if self.length == 0 || self.length > self.longest {
            let whole = whole();
            folder.replace(JOURNAL, &whole)?;
            self.length = whole.len();
        } else {
            let file = folder.open(JOURNAL)?;
            file.write_all_at(&self.unsaved, self.length as u64)?;
            file.sync_data().map_err(failed_sync)?;
            self.length += self.unsaved.len();
        }
        self.unsaved = Vec::new();
        Ok(())
    }
}

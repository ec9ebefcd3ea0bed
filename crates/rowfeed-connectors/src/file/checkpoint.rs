//! What a position says about its file. This is a stored format.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rowfeed_model::source::Position;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

/// A [`Position`] in a file. Every field but the offset is its `detail`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    /// Counts bytes after decompression and conversion to UTF-8.
    #[serde(skip)]
    pub offset: u64,
    /// The line on which the byte at the offset stands.
    pub line: u64,
    /// The [`digest`] of all bytes before the offset.
    pub hash: String,
    /// How many bytes the hash in the lane's name covers.
    pub head: usize,
    pub file: Identity,
    /// Where the file is, if that is no longer the path in the lane's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moved_to: Option<String>,
    /// The encoding that was named, on which the offset and the hashes depend.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    /// The last record had no line end, so bytes added later could lengthen it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub open: bool,
    /// The file was read to its end, and looked like this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub whole: Option<Stamp>,
}

/// What a rename keeps. Device numbers are left out: they change between boots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub inode: u64,
    /// Tells a reused inode from its last file, where the file system records it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub born: Option<i64>,
}

/// What any write changes. Times here are nanoseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    pub mtime: i64,
    pub ctime: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stat {
    device: u64,
    pub identity: Identity,
    pub stamp: Stamp,
}

/// Tells apart the files that exist at one time.
pub type FileId = (u64, Identity);

impl Checkpoint {
    /// A detail that cannot be read gives a checkpoint that no file matches.
    pub fn from_position(position: &Position) -> Self {
        Self { offset: position.offset, ..Self::deserialize(&position.detail).unwrap_or_default() }
    }

    pub fn to_position(&self) -> Position {
        Position { offset: self.offset, detail: serde_json::to_value(self).unwrap_or_default() }
    }
}

/// xxh3-128, in hex.
pub fn digest(hasher: &Xxh3Default) -> String {
    format!("{:032x}", hasher.digest128())
}

/// Whether this byte, after a record that lacks its line end, makes it another record.
pub fn lengthens(next: u8) -> bool {
    !matches!(next, b'\n' | b'\r')
}

impl Stat {
    pub fn of(metadata: &Metadata) -> Self {
        let nanos =
            |seconds: i64, nanos: i64| seconds.saturating_mul(1_000_000_000).saturating_add(nanos);
        Self {
            device: metadata.dev(),
            identity: Identity {
                inode: metadata.ino(),
                born: metadata.created().ok().and_then(since_1970),
            },
            stamp: Stamp {
                size: metadata.len(),
                mtime: nanos(metadata.mtime(), metadata.mtime_nsec()),
                ctime: nanos(metadata.ctime(), metadata.ctime_nsec()),
            },
        }
    }

    pub fn id(&self) -> FileId {
        (self.device, self.identity)
    }
}

/// How far a file's time is from now.
pub fn age(nanos: i64) -> Duration {
    Duration::from_nanos(since_1970(SystemTime::now()).unwrap_or_default().abs_diff(nanos))
}

fn since_1970(time: SystemTime) -> Option<i64> {
    time.duration_since(UNIX_EPOCH).ok()?.as_nanos().try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_spelling_is_fixed() {
        let detail = serde_json::json!({
            "line": 3, "hash": "ab", "head": 7, "file": {"inode": 5, "born": 6},
            "moved_to": "/b", "encoding": "latin1", "open": true,
            "whole": {"size": 9, "mtime": 1, "ctime": 2},
        });
        let position = Position { offset: 9, detail };
        assert_eq!(Checkpoint::from_position(&position).to_position(), position);
    }
}

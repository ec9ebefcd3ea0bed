//! Where a spool lives, and the files in it.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, thread};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rowfeed_model::{Error, Result};
use serde::{Deserialize, Serialize};

const FORMAT_VERSION: u32 = 1;
const IDENTITY: &str = "spool.json";
const RELEASED: &str = "released";
const SEGMENT_SUFFIX: &str = ".segment";
const ESCAPED_IN_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
/// A restart may come while the process before it is still ending.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
struct Identity {
    version: u32,
    id: String,
}

#[derive(Clone)]
pub struct Folder(PathBuf);

impl Folder {
    pub fn new(state_dir: Option<&str>, name: &str) -> Result<Self> {
        let named = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let users =
            || named("XDG_STATE_HOME").or_else(|| Some(named("HOME")?.join(".local/state")));
        let state = state_dir.map(PathBuf::from).or_else(|| Some(users()?.join("rowfeed")));
        let state = state.ok_or_else(|| {
            Error::usage("there is no home folder to keep the spool in").remedy("pass --state-dir")
        })?;
        Ok(Self(state.join("spools").join(utf8_percent_encode(name, ESCAPED_IN_NAMES).to_string())))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Creates the folder if need be, and keeps other processes out while the result lives.
    pub fn lock(&self) -> Result<File> {
        let lock =
            self.create().and_then(|()| self.open("lock")).map_err(|it| self.failure(&it))?;
        let started = Instant::now();
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(lock),
                Err(TryLockError::Error(error)) => return Err(self.failure(&error)),
                Err(TryLockError::WouldBlock) if started.elapsed() < LOCK_PATIENCE => {
                    thread::sleep(Duration::from_millis(20));
                }
                Err(TryLockError::WouldBlock) => {
                    let message = format!("another job is using the spool {}", self.0.display());
                    return Err(Error::fatal(message)
                        .remedy("stop that job, or give this one its own --state-dir"));
                }
            }
        }
    }

    fn create(&self) -> io::Result<()> {
        let path = std::path::absolute(&self.0)?;
        let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
        DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        path.ancestors().skip(1).take(missing).try_for_each(|it| File::open(it)?.sync_all())
    }

    /// `None` if no spool was ever set up here.
    pub fn id(&self) -> Result<Option<String>> {
        let path = self.0.join(IDENTITY);
        let identity = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let segments = self.segments().unwrap_or_default();
                if segments.is_empty() {
                    return Ok(None);
                }
                None
            }
            read => serde_json::from_slice(&read.map_err(|error| self.failure(&error))?).ok(),
        };
        match identity {
            Some(Identity { version: FORMAT_VERSION, id }) => Ok(Some(id)),
            Some(Identity { version, .. }) => {
                let message = format!("the spool {} has format {version}", self.0.display());
                Err(Error::fatal(format!("{message}, and this rowfeed reads {FORMAT_VERSION}"))
                    .remedy("empty it with --once and the rowfeed that wrote it, then remove it"))
            }
            None => Err(Error::fatal(format!("{} is missing or damaged", path.display()))
                .remedy("restore it, or move the folder away to start an empty spool")),
        }
    }

    pub fn create_id(&self) -> io::Result<String> {
        let mut random = [0; 8];
        getrandom::fill(&mut random).map_err(io::Error::other)?;
        let identity = Identity { version: FORMAT_VERSION, id: hex::encode(random) };
        self.replace(IDENTITY, &serde_json::to_vec(&identity)?)?;
        Ok(identity.id)
    }

    /// The lane offsets at which the segments start, in order.
    pub fn segments(&self) -> io::Result<Vec<u64>> {
        let mut starts = Vec::new();
        for entry in fs::read_dir(&self.0)? {
            let name = entry?.file_name();
            let digits = name.to_str().and_then(|name| name.strip_suffix(SEGMENT_SUFFIX));
            starts.extend(digits.and_then(|digits| digits.parse::<u64>().ok()));
        }
        starts.sort_unstable();
        Ok(starts)
    }

    pub fn segment_path(&self, start: u64) -> PathBuf {
        self.0.join(segment_name(start))
    }

    /// Opens a segment for writing. A new one is sure to be found after a crash.
    pub fn open_segment(&self, start: u64) -> io::Result<File> {
        let file = self.open(&segment_name(start))?;
        self.sync().map(|()| file)
    }

    pub fn delete_segment(&self, start: u64) -> io::Result<()> {
        let file = self.open(&segment_name(start))?;
        fs::remove_file(self.segment_path(start))?;
        // Were a later one gone after a crash and this one back, there would be a hole.
        self.sync()?;
        // The reader may still have it open, which would keep its room taken.
        file.set_len(0)
    }

    /// The offset that every output had committed, as last noted. In doubt it is 0.
    pub fn released(&self) -> u64 {
        let bytes = fs::read(self.0.join(RELEASED)).unwrap_or_default();
        let offset = bytes.first_chunk().copied().map_or(0, u64::from_le_bytes);
        if bytes == released_bytes(offset) { offset } else { 0 }
    }

    pub fn open_released(&self) -> io::Result<Released> {
        self.open(RELEASED).map(Released)
    }

    pub fn open(&self, name: &str) -> io::Result<File> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).mode(0o600).open(self.0.join(name))
    }

    /// Gives a file new contents, all or nothing.
    pub fn replace(&self, name: &str, contents: &[u8]) -> io::Result<()> {
        const DRAFT: &str = "draft";
        let mut draft = self.open(DRAFT)?;
        draft.set_len(0)?;
        // A draft that does not fit must not keep the disk full.
        draft.write_all(contents).inspect_err(|_| _ = draft.set_len(0))?;
        draft.sync_data()?;
        fs::rename(self.0.join(DRAFT), self.0.join(name))?;
        self.sync()
    }

    fn sync(&self) -> io::Result<()> {
        File::open(&self.0)?.sync_all().map_err(failed_sync)
    }

    pub fn failure(&self, cause: &io::Error) -> Error {
        Error::fatal(format!("cannot use the spool {}: {cause}", self.0.display()))
            .remedy("check the disk and this user's access to the folder, then run the job again")
    }

    pub fn damage(&self, segment: u64, place: u64) -> Error {
        let path = self.segment_path(segment);
        Error::fatal(format!("the spool is damaged at byte {place} of {}", path.display())).remedy(
            "check the disk, and restore that file; or, to give up its events from there on, move \
             it out of the folder and run `rowfeed positions reset` for the job's tables",
        )
    }
}

/// The file of the released offset. It is overwritten in place, which a full disk allows.
pub struct Released(File);

impl Released {
    pub fn set(&self, offset: u64) -> io::Result<()> {
        self.0.write_all_at(&released_bytes(offset), 0)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }
}

/// After a failed sync nobody knows what the disk holds, so it must not pass for a lack of room.
pub fn failed_sync(cause: io::Error) -> io::Error {
    io::Error::other(format!("fsync failed: {cause}"))
}

pub fn is_out_of_room(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge
    )
}

fn segment_name(start: u64) -> String {
    format!("{start:020}{SEGMENT_SUFFIX}")
}

fn released_bytes(offset: u64) -> Vec<u8> {
    let offset = offset.to_le_bytes();
    [&offset[..], &crc32fast::hash(&offset).to_le_bytes()].concat()
}

//! What a commit is about to append to one file: enough to take back those bytes and no others.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rowfeed_model::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{failure, parent};

/// How many of the new bytes are kept, by which to know them again.
pub const HEAD_BYTES: usize = 256;

#[derive(Clone, Serialize, Deserialize)]
pub struct Note {
    /// Its path from the journal's folder.
    file: String,
    inode: u64,
    start: u64,
    end: u64,
    head: Vec<u8>,
}

impl Note {
    pub fn new(name: &str, file: &File, head: &[u8], length: u64) -> io::Result<Self> {
        let found = file.metadata()?;
        Ok(Self {
            file: name.to_owned(),
            inode: found.ino(),
            start: found.len(),
            end: found.len() + length,
            head: head.to_vec(),
        })
    }

    /// Whether this is the file that was noted, and still as it was then.
    pub fn is_about(&self, file: &File) -> io::Result<bool> {
        file.metadata().map(|found| (found.ino(), found.len()) == (self.inode, self.start))
    }

    pub fn undo(&self, folder: &Path) -> Result<()> {
        let path = self.find(folder);
        let file = match File::options().read(true).write(true).open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            file => file.map_err(failure(&path))?,
        };
        let length = file.metadata().map_err(failure(&path))?.len();
        if length <= self.start || !self.is_ours(&file, length).map_err(failure(&path))? {
            return Ok(());
        }
        if length > self.end {
            let (path, Self { start, end, .. }) = (path.display(), self);
            return Err(Error::fatal(format!(
                "{path} has rows that were never committed, from byte {start} up to at most {end}, \
                 and another program has written after them"
            ))
            .remedy("delete those rows from the file; rowfeed will write them again"));
        }
        file.set_len(self.start).and_then(|()| file.sync_data()).map_err(failure(&path))
    }

    /// Where the file is now. It may have been rotated to another name in its folder.
    fn find(&self, folder: &Path) -> PathBuf {
        let path = folder.join(&self.file);
        let is_it = |path: &PathBuf| {
            fs::metadata(path).is_ok_and(|found| found.is_file() && found.ino() == self.inode)
        };
        if is_it(&path) {
            return path;
        }
        let siblings = fs::read_dir(parent(&path)).into_iter().flatten().flatten();
        siblings.map(|entry| entry.path()).find(is_it).unwrap_or(path)
    }

    /// Whether the bytes from `start` are those that were noted, or the zeros of a power cut.
    fn is_ours(&self, file: &File, length: u64) -> io::Result<bool> {
        let mut found = vec![0; (length - self.start).min(self.head.len() as u64) as usize];
        file.read_exact_at(&mut found, self.start)?;
        Ok(found.iter().zip(&self.head).all(|(found, noted)| found == noted || *found == 0))
    }
}

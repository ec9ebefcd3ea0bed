//! Appends to files and saves a state, so that after any crash both have happened or neither.
//!
//! The state lives in a hidden sidecar file. A commit first notes there what it is about to append
//! and where, then appends, and then replaces the note with the new state. Whoever next takes the
//! lock and finds a note cuts those bytes off. Between commits there is no note, so others are free
//! to rotate, truncate, delete or append to the files.

mod batch;
mod note;
#[cfg(test)]
mod tests;

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rowfeed_model::{Error, Result, Stop};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use batch::Batch;
use note::Note;

const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
struct Sidecar<S> {
    version: u32,
    state: S,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    appending: Vec<Note>,
}

/// The sole right, among all threads and processes, to append to some files. Dropping gives it up.
pub struct Journal<S> {
    folder: PathBuf,
    sidecar: PathBuf,
    state: S,
    _lock: File,
}

impl<S: Default + Serialize + DeserializeOwned> Journal<S> {
    /// Waits for the journal of this name in `folder`, and undoes any commit that did not end.
    pub fn lock(folder: &Path, name: &str, stop: &Stop) -> Result<Self> {
        create_folder(folder).map_err(failure(folder))?;
        let sidecar = folder.join(format!(".{name}.rowfeed"));
        let _lock = lock(&sidecar.with_added_extension("lock"), stop)?;
        let Sidecar { state, appending, .. } = read(&sidecar)?;
        let journal = Self { folder: folder.to_owned(), sidecar, state, _lock };
        if !appending.is_empty() {
            appending.iter().try_for_each(|note| note.undo(folder))?;
            journal.save(&journal.state, &[])?;
        }
        Ok(journal)
    }

    pub fn state(&self) -> &S {
        &self.state
    }

    /// Appends the batch and saves `state`. After an error, lock anew to learn whether it did.
    ///
    /// `opening` sees each file, and gives what must come before its new bytes, such as a header.
    pub fn commit(
        &mut self,
        batch: &Batch,
        state: S,
        opening: impl Fn(&str, &File) -> Result<Vec<u8>>,
    ) -> Result<()> {
        let (mut notes, mut openings) = (Vec::new(), Vec::new());
        for (name, part) in batch.parts() {
            let path = self.folder.join(name);
            let file = open_to_append(&path).map_err(failure(&path))?;
            let opening = opening(name, &file)?;
            let head = batch.head(part, note::HEAD_BYTES).map_err(failure(&path))?;
            let (head, length) =
                ([&*opening, &head].concat(), opening.len() as u64 + part.length());
            notes.push(Note::new(name, &file, &head, length).map_err(failure(&path))?);
            openings.push(opening);
        }
        if !notes.is_empty() {
            self.save(&self.state, &notes)?;
        }
        for (((name, part), note), opening) in batch.parts().zip(&notes).zip(openings) {
            let path = self.folder.join(name);
            let mut file = open_to_append(&path).map_err(failure(&path))?;
            if !note.is_about(&file).map_err(failure(&path))? {
                return Err(Error::transient(format!(
                    "another program changed {}",
                    path.display()
                )));
            }
            let written = file.write_all(&opening).and_then(|()| batch.copy(part, &mut file));
            written.and_then(|()| file.sync_data()).map_err(failure(&path))?;
        }
        self.save(&state, &[])?;
        self.state = state;
        Ok(())
    }

    fn save(&self, state: &S, appending: &[Note]) -> Result<()> {
        let sidecar = Sidecar { version: VERSION, state, appending: appending.to_vec() };
        let json = serde_json::to_vec(&sidecar).map_err(|it| failure(&self.sidecar)(it.into()))?;
        replace(&self.sidecar, &json)
    }
}

/// Gives a file these contents, durably and in one step.
pub fn replace(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || {
        create_folder(parent(path))?;
        let draft = path.with_added_extension("rowfeed-new");
        // Made anew, so that a link in its place is never followed.
        fs::remove_file(&draft).ok();
        let mut file = File::create_new(&draft)?;
        file.write_all(contents)?;
        file.sync_data()?;
        fs::rename(&draft, path)?;
        sync_parent(path)
    };
    write().map_err(failure(path))
}

/// The line end that a text file lacks, if its last line is open.
pub fn missing_line_end(file: &File) -> io::Result<Vec<u8>> {
    let mut last = *b"\n";
    if let Some(place) = file.metadata()?.len().checked_sub(1) {
        file.read_exact_at(&mut last, place)?;
    }
    Ok(if last == *b"\n" { Vec::new() } else { vec![b'\n'] })
}

/// Names the file in an error. A full disk is waited out.
pub fn failure(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| {
        let message = format!("cannot write {}: {error}", path.display());
        match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                Error::transient(message).remedy("make room on its disk")
            }
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => Error::fatal(message)
                .remedy("rowfeed must be able to read and write both the file and its folder"),
            _ => Error::fatal(message),
        }
    }
}

fn lock(path: &Path, stop: &Stop) -> Result<File> {
    let file = File::options().create(true).append(true).open(path).map_err(failure(path))?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(failure(path)(error)),
            Err(TryLockError::WouldBlock) if stop.is_overdue() => return Err(Error::stopped()),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
        }
    }
}

fn read<S: Default + DeserializeOwned>(path: &Path) -> Result<Sidecar<S>> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }

    let json = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Sidecar::default()),
        json => json.map_err(failure(path))?,
    };
    let damaged = |error| {
        Error::fatal(format!("{} cannot be read: {error}", path.display()))
            .remedy("restore it, or delete it to have everything written again")
    };
    let Versioned { version } = serde_json::from_slice(&json).map_err(damaged)?;
    if version > VERSION {
        let message = format!("a later rowfeed wrote {}, in format {version}", path.display());
        return Err(Error::fatal(message).remedy("upgrade rowfeed"));
    }
    serde_json::from_slice(&json).map_err(damaged)
}

fn open_to_append(path: &Path) -> io::Result<File> {
    match fs::metadata(path) {
        Ok(found) if found.is_file() => File::options().read(true).append(true).open(path),
        Ok(_) => Err(io::Error::other("it is not a regular file")),
        Err(_) => {
            create_folder(parent(path))?;
            let file = File::options().read(true).append(true).create(true).open(path)?;
            sync_parent(path).map(|()| file)
        }
    }
}

/// Like `create_dir_all`, but what it creates outlasts a power cut.
fn create_folder(folder: &Path) -> io::Result<()> {
    let is_missing = |it: &&Path| !it.as_os_str().is_empty() && !it.exists();
    let missing: Vec<&Path> = folder.ancestors().take_while(is_missing).collect();
    if !missing.is_empty() {
        fs::create_dir_all(folder)?;
    }
    missing.into_iter().try_for_each(sync_parent)
}

fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(parent(path))?.sync_all()
}

/// The folder that a file is in.
pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

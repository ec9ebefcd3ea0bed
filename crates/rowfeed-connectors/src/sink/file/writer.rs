//! Gathers a transaction's rows by file. Files are touched, and locked, only while it commits.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::path::Path;
use std::sync::{Arc, PoisonError};

use rowfeed_format::write::Columns;
use rowfeed_format::write::journal::{Batch, Journal, failure, missing_line_end};
use rowfeed_model::target::{LaneStates, StreamWriter};
use rowfeed_model::{Error, Flaw, Result, Stop};

use super::path::refusal;
use super::{AFTER_NAME, Setup};
use crate::sink::form::{Form, unscreened};

const MAX_HEADER_BYTES: u64 = 1 << 20;

/// The journal's state. Jobs share it, so that each undoes what another's crash has left.
type Accounts = BTreeMap<String, LaneStates>;

pub struct Writer {
    setup: Arc<Setup>,
    stop: Stop,
    /// Our lanes, as we last read or wrote them.
    seen: LaneStates,
    /// The files that rows have been admitted to, with their columns in CSV and TSV.
    files: HashMap<String, Option<Columns>>,
    batch: Batch,
}

impl Setup {
    fn lock(&self, stop: &Stop) -> Result<Journal<Accounts>> {
        Journal::lock(&self.pattern.folder, &self.pattern.stem(), stop)
    }

    /// Counts a file against the limit if it is new, and makes sure that it can be a file.
    fn reserve(&self, name: &str) -> Result<(), Flaw> {
        if !self.pattern.is_template() {
            return Ok(());
        }
        let mut created = self.created.lock().unwrap_or_else(PoisonError::into_inner);
        let as_folder = format!("{name}/");
        let mut folders = name.match_indices('/').map(|(slash, _)| &name[..slash]);
        let clashes = match self.pattern.folder.join(name).metadata() {
            Ok(found) if found.is_file() => return Ok(()),
            Ok(_) => true,
            Err(error) => {
                error.kind() == ErrorKind::NotADirectory
                    || folders.any(|folder| created.contains(folder))
                    || (created.range(as_folder.clone()..).next())
                        .is_some_and(|next| next.starts_with(&as_folder))
            }
        };
        if clashes {
            return Err(refusal(name, "is that of a folder, or leads through a file"));
        }
        if created.len() >= self.max_files && !created.contains(name) {
            let limit = self.max_files;
            let fault = format!("is new, and this run has created its {limit}; raise --max-tables");
            return Err(refusal(name, &fault));
        }
        created.insert(name.to_owned());
        Ok(())
    }

    /// The columns of a CSV or TSV file that has any.
    fn header(&self, path: &Path) -> Result<Option<Columns>> {
        let Form::Delimited(form) = &self.form else { return Ok(None) };
        let file = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file.map_err(failure(path))?,
        };
        let mut line = Vec::new();
        let mut start = BufReader::new(file).take(MAX_HEADER_BYTES);
        if start.read_until(b'\n', &mut line).map_err(failure(path))? == 0 {
            return Ok(None);
        }
        let unfit = |cause: String| {
            Error::fatal(format!("cannot append to {}: {cause}", path.display()))
                .remedy("move the file away, or write to another")
        };
        let found =
            Columns::of_header(form.delimiter, &line).map_err(|it| unfit(it.to_string()))?;
        let mut listed = form.listed.iter().flat_map(Columns::names);
        match listed.find(|name| !found.names().contains(name)) {
            Some(name) => Err(unfit(format!("its header has no column {name:?}"))),
            None => Ok(Some(found)),
        }
    }
}

impl Writer {
    pub fn open(setup: Arc<Setup>, stop: &Stop) -> Result<Self> {
        let seen = setup.lock(stop)?.state().get(&setup.account).cloned().unwrap_or_default();
        Ok(Self { setup, stop: stop.clone(), seen, files: HashMap::new(), batch: Batch::default() })
    }

    /// What a file needs before new rows: its header, or the end of a line that was left open.
    fn opening(&self, name: &str, file: &File) -> Result<Vec<u8>> {
        let path = self.setup.pattern.folder.join(name);
        match self.files.get(name) {
            Some(None) if matches!(self.setup.form, Form::Msgpack) => return Ok(Vec::new()),
            Some(Some(columns)) => match self.setup.header(&path)? {
                Some(found) if found == *columns => {}
                Some(_) => {
                    return Err(Error::transient(format!("{} has a new header", path.display())));
                }
                None => {
                    let mut header = Vec::new();
                    columns.write_header(&mut header);
                    return Ok(header);
                }
            },
            _ => {}
        }
        missing_line_end(file).map_err(failure(&path))
    }
}

impl StreamWriter for Writer {
    fn stored(&mut self) -> Result<Option<LaneStates>> {
        Ok(Some(self.seen.clone()))
    }

    fn screen(&mut self, rows: &[&[u8]]) -> Result<Vec<(usize, Flaw)>> {
        let (setup, mut flaws, mut next) = (&*self.setup, Vec::new(), 0);
        for (name, run) in runs(rows) {
            let places = next..next + run.len();
            next = places.end;
            if !self.files.contains_key(name) {
                if let Err(flaw) = setup.reserve(name) {
                    flaws.extend(places.map(|place| (place, flaw.clone())));
                    continue;
                }
                self.files.insert(name.to_owned(), setup.header(&setup.pattern.folder.join(name))?);
            }
            let columns = self.files.get_mut(name).ok_or_else(unscreened)?;
            let found = run.iter().map(|row| setup.form.admit(split(row).1, columns).err());
            flaws.extend(places.zip(found).filter_map(|(place, flaw)| Some((place, flaw?))));
        }
        Ok(flaws)
    }

    fn write(&mut self, rows: &[&[u8]]) -> Result<()> {
        for (name, run) in runs(rows) {
            let columns = self.files.get(name).ok_or_else(unscreened)?.as_ref();
            let out = self.batch.to(name);
            run.iter().try_for_each(|row| self.setup.form.finish(split(row).1, columns, out))?;
        }
        self.batch.relieve(&self.setup.pattern.folder)
    }

    fn keep(&mut self, reject: &str) -> Result<bool> {
        let out = self.batch.to(&self.setup.pattern.rejects());
        out.extend_from_slice(reject.trim_end().as_bytes());
        out.push(b'\n');
        self.batch.relieve(&self.setup.pattern.folder).map(|()| true)
    }

    fn commit(&mut self, moved: LaneStates) -> Result<()> {
        if moved.is_empty() && self.batch.is_empty() {
            return Ok(());
        }
        let mut journal = self.setup.lock(&self.stop)?;
        let mut accounts = journal.state().clone();
        let stored = accounts.entry(self.setup.account.clone()).or_default();
        if moved.keys().any(|lane| stored.get(lane) != self.seen.get(lane)) {
            return Err(Error::transient("another process is at work on the same input"));
        }
        for lanes in [stored, &mut self.seen] {
            lanes.extend(moved.clone());
            lanes.retain(|_, state| !state.is_null());
        }
        let batch = std::mem::take(&mut self.batch);
        journal.commit(&batch, accounts, |name, file| self.opening(name, file))
    }
}

/// An encoded row's file, and the rest of it.
fn split(row: &[u8]) -> (&[u8], &[u8]) {
    memchr::memchr(AFTER_NAME, row).map_or((row, &[]), |end| (&row[..end], &row[end + 1..]))
}

/// Each stretch of rows that go to one file, with that file's name.
fn runs<'r, 'a>(rows: &'r [&'a [u8]]) -> impl Iterator<Item = (&'a str, &'r [&'a [u8]])> {
    let runs = rows.chunk_by(|one, next| split(one).0 == split(next).0);
    runs.map(|run| (str::from_utf8(split(run[0]).0).unwrap_or_default(), run))
}

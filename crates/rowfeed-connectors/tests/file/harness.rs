//! A scratch folder, and the runs that read it.

use std::fs;
use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rowfeed_model::job::{Job, Mode, Output};
use rowfeed_model::source::Report;
use rowfeed_model::{Error, Result, Stop};

use crate::memory::{Store, drive};
pub use crate::memory::{assert_mentions, gzip};

pub struct World {
    _folder: tempfile::TempDir,
    root: PathBuf,
    store: Arc<Mutex<Store>>,
    pub mode: Mode,
}

impl World {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Store { rows: vec![Vec::new()], ..Store::default() };
        let root = folder.path().canonicalize().unwrap();
        Self { _folder: folder, root, store: Arc::new(Mutex::new(store)), mode: Mode::Append }
    }

    pub fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().unwrap()
    }

    pub fn add_output(&self) {
        let mut store = self.store();
        store.rows.push(Vec::new());
        store.positions.values_mut().for_each(|positions| positions.push(None));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn append(&self, name: &str, content: impl AsRef<[u8]>) {
        self.appender(name).write_all(content.as_ref()).unwrap();
    }

    pub fn appender(&self, name: &str) -> fs::File {
        fs::File::options().create(true).append(true).open(self.path(name)).unwrap()
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    pub fn copy(&self, from: &str, to: &str) {
        self.write(to, fs::read(self.path(from)).unwrap());
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    /// As `gzip` does: the archive is a new file, and the original goes.
    pub fn compress(&self, from: &str, to: &str) {
        self.write(to, gzip(fs::read(self.path(from)).unwrap()));
        self.remove(from);
    }

    pub fn job(&self, from: &[&str]) -> Job {
        Job {
            from: from.iter().map(|name| self.path(name).display().to_string()).collect(),
            outputs: vec![Output { mode: self.mode, ..Output::default() }],
            ..Job::default()
        }
    }

    pub fn load(&self, from: &[&str]) -> Result<()> {
        self.run(&self.job(from))
    }

    pub fn run(&self, job: &Job) -> Result<()> {
        self.forget_last_run();
        drive(rowfeed_connectors::file::open(job)?, &self.store, &Stop::default())
    }

    pub fn follow(&self, from: &[&str]) -> Running {
        self.spawn(&Job { follow: true, ..self.job(from) })
    }

    pub fn spawn(&self, job: &Job) -> Running {
        self.forget_last_run();
        let source = rowfeed_connectors::file::open(job).unwrap();
        let (store, stop) = (self.store.clone(), Stop::default());
        Running { stop: stop.clone(), thread: thread::spawn(move || drive(source, &store, &stop)) }
    }

    fn forget_last_run(&self) {
        let mut store = self.store();
        (store.chunks, store.capacities, store.reports, store.claims) = Default::default();
    }

    pub fn rows(&self) -> Vec<String> {
        self.store().rows[0].clone()
    }

    /// The `n` of each row made by [`lines`], in the order of loading.
    pub fn numbers(&self) -> Vec<u32> {
        self.rows().iter().map(|row| number(row)).collect()
    }

    pub fn sorted(&self) -> Vec<u32> {
        let mut numbers = self.numbers();
        numbers.sort_unstable();
        numbers
    }

    pub fn rejects(&self) -> Vec<String> {
        self.store().rejects.iter().map(|(_, _, text)| text.clone()).collect()
    }

    pub fn notes(&self) -> Vec<String> {
        let note = |report: &Report| {
            if let Report::Note(note) = report { Some(note.clone()) } else { None }
        };
        self.store().reports.iter().filter_map(note).collect()
    }

    pub fn skipped(&self) -> usize {
        self.store()
            .reports
            .iter()
            .filter(|report| matches!(report, Report::Skipped { .. }))
            .count()
    }

    pub fn progress(&self) -> Option<Report> {
        self.store()
            .reports
            .iter()
            .rfind(|report| matches!(report, Report::Progress { .. }))
            .cloned()
    }

    #[track_caller]
    pub fn await_rows(&self, count: usize) {
        self.await_that(|store| store.rows[0].len() >= count);
    }

    #[track_caller]
    pub fn await_that(&self, condition: impl Fn(&Store) -> bool) {
        let start = Instant::now();
        while !condition(&self.store()) {
            assert!(
                start.elapsed() < Duration::from_secs(30),
                "gave up at {:?}, {:?}",
                self.rows(),
                self.notes()
            );
            thread::sleep(Duration::from_millis(2));
        }
    }
}

pub struct Running {
    stop: Stop,
    thread: JoinHandle<Result<()>>,
}

impl Running {
    #[track_caller]
    pub fn stop(self) {
        self.stop.request();
        assert_eq!(self.end(), Err(Error::stopped()));
    }

    /// Leaves time for two scans, in which nothing more should load.
    #[track_caller]
    pub fn settle_and_stop(self) {
        thread::sleep(Duration::from_millis(600));
        self.stop();
    }

    /// Waits for the source to end by itself, and stops it if that takes too long.
    pub fn end(self) -> Result<()> {
        let start = Instant::now();
        while !self.thread.is_finished() && start.elapsed() < Duration::from_secs(30) {
            thread::sleep(Duration::from_millis(2));
        }
        self.stop.request();
        self.thread.join().unwrap()
    }
}

/// JSON lines of about 100 bytes, numbered `n`.
pub fn lines(numbers: Range<u32>) -> String {
    numbers
        .map(|n| format!("{{\"n\":{n},\"pad\":\"{:080}\"}}\n", n.wrapping_mul(2_654_435_761)))
        .collect()
}

pub fn number(row: &str) -> u32 {
    row["{\"n\":".len()..].split(',').next().unwrap().parse().unwrap()
}

pub fn range(numbers: Range<u32>) -> Vec<u32> {
    numbers.collect()
}

//! A scratch folder, and a feed that decodes and commits what it is sent.

use std::collections::HashSet;
use std::fs;
use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use bumpalo::Bump;
use rowfeed_model::job::{Job, Mode, Output};
use rowfeed_model::source::{Chunk, Feed, History, Position, Report, Source};
use rowfeed_model::{Error, ErrorKind, Result, Stop};

#[derive(Default)]
pub struct Store {
    pub positions: History,
    /// The text of each record that loaded, for each output.
    pub rows: Vec<Vec<String>>,
    /// The lane, offset and text of the first output's rejects.
    pub rejects: Vec<(String, u64, String)>,
    /// The rest is about the latest run only.
    pub chunks: Vec<Chunk>,
    pub capacities: Vec<usize>,
    pub reports: Vec<Report>,
    pub claims: usize,
    /// After so many more chunks, one `send` fails as in an outage.
    pub outage_after: Option<usize>,
    /// Chunks are taken, and never committed.
    pub stalled: bool,
    /// After so many more chunks, a newer process has every lane.
    pub lost_after: Option<usize>,
}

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

    pub fn end(self) -> Result<()> {
        self.thread.join().unwrap()
    }
}

/// Calls `read` again after each outage, as the engine does.
fn drive(mut source: Box<dyn Source>, store: &Mutex<Store>, stop: &Stop) -> Result<()> {
    loop {
        let history = store.lock().unwrap().positions.clone();
        match source.read(&mut Memory { store, stop, history, claimed: HashSet::new() }) {
            Err(error) if error.kind == ErrorKind::Transient => {}
            result => return result,
        }
    }
}

struct Memory<'a> {
    store: &'a Mutex<Store>,
    stop: &'a Stop,
    history: History,
    claimed: HashSet<String>,
}

impl Feed for Memory<'_> {
    fn history(&self) -> &History {
        &self.history
    }

    fn claim(&mut self, lanes: &[&str]) -> Result<Vec<Vec<Option<Position>>>> {
        let mut store = self.store.lock().unwrap();
        store.claims += 1;
        let none = vec![None; store.rows.len()];
        let positions = lanes.iter().map(|lane| {
            assert!(self.claimed.insert(lane.to_string()), "{lane} was claimed twice");
            store.positions.get(*lane).unwrap_or(&none).clone()
        });
        Ok(positions.collect())
    }

    fn restart(&mut self, lane: &str) {
        assert!(self.claimed.contains(lane));
        self.store.lock().unwrap().positions.remove(lane);
    }

    fn send(&mut self, chunk: Chunk) -> Result<()> {
        let lane = &chunk.origin.lane;
        assert!(self.claimed.contains(lane), "{lane} was not claimed");
        let store = &mut *self.store.lock().unwrap();
        if store.outage_after.take_if(|left| *left == 0).is_some() {
            store.stalled = false;
            return Err(Error::transient("the target is down"));
        }
        store.outage_after = store.outage_after.map(|left| left - 1);
        store.lost_after = store.lost_after.map(|left| left.saturating_sub(1));
        if !store.stalled {
            commit(store, &chunk);
        }
        store.capacities.push(chunk.bytes.capacity());
        store.chunks.push(chunk);
        Ok(())
    }

    fn committed(&self, lane: &str) -> u64 {
        let store = self.store.lock().unwrap();
        store.positions.get(lane).into_iter().flatten().map(offset).min().unwrap_or(0)
    }

    fn is_lost(&self, _: &str) -> bool {
        self.store.lock().unwrap().lost_after == Some(0)
    }

    fn wait(&mut self, duration: Duration) -> Result<()> {
        self.stop.sleep(duration)
    }

    fn report(&mut self, report: Report) {
        self.store.lock().unwrap().reports.push(report);
    }
}

fn commit(store: &mut Store, chunk: &Chunk) {
    let lane = &chunk.origin.lane;
    let positions =
        store.positions.entry(lane.clone()).or_insert_with(|| vec![None; store.rows.len()]);
    if let Some(least) = positions.iter().map(offset).min().filter(|least| *least > 0) {
        assert!(chunk.offset <= least, "a gap from {least} to {}", chunk.offset);
    }
    let resumed = offset(&positions[0]);
    store.rejects.retain(|(of, at, _)| of != lane || *at < resumed);
    chunk.origin.decoder.decode(&chunk.bytes, &Bump::new(), &mut |place, fields| {
        let start = chunk.offset + place.start as u64;
        let text = String::from_utf8_lossy(&chunk.bytes[place]).into_owned();
        for (output, position) in positions.iter().enumerate() {
            match fields {
                _ if start < offset(position) => {}
                Ok(_) => store.rows[output].push(text.clone()),
                Err(_) if output == 0 => store.rejects.push((lane.clone(), start, text.clone())),
                Err(_) => {}
            }
        }
    });
    for position in
        positions.iter_mut().filter(|position| offset(position) <= chunk.position.offset)
    {
        *position = Some(chunk.position.clone());
    }
}

fn offset(position: &Option<Position>) -> u64 {
    position.as_ref().map_or(0, |position| position.offset)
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

pub fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
pub fn assert_mentions(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    words.iter().for_each(|word| assert!(text.contains(word), "no {word:?} in: {text}"));
}

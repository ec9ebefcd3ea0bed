//! A state folder, the jobs that run on it, and what they loaded.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use bumpalo::Bump;
use rowfeed_connectors::spool::{Appender, Folder, Spool, WhenFull};
use rowfeed_format::event;
use rowfeed_model::job::Job;
use rowfeed_model::source::{Report, Reporter, Source};
use rowfeed_model::time::Timestamp;
use rowfeed_model::{Error, Result, Stop, json};

use crate::memory::{Store, drive};

pub struct World {
    pub state: tempfile::TempDir,
    pub job: Job,
    store: Arc<Mutex<Store>>,
}

/// An event that was sent to the engine. The record is JSON, or `!` and its flaw.
pub struct Seen {
    pub tag: String,
    pub time: Timestamp,
    pub record: String,
}

impl World {
    pub fn new() -> Self {
        let state = tempfile::tempdir().unwrap();
        let state_dir = Some(state.path().display().to_string());
        let job = Job { from: vec!["webhook://:0".into()], state_dir, ..Job::default() };
        let store = Store { rows: vec![Vec::new()], ..Store::default() };
        Self { state, job, store: Arc::new(Mutex::new(store)) }
    }

    pub fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().unwrap()
    }

    pub fn folder(&self) -> Folder {
        Folder::new(self.job.state_dir.as_deref(), "webhook-0").unwrap()
    }

    pub fn segments(&self) -> Vec<PathBuf> {
        let folder = self.folder();
        folder.segments().unwrap().into_iter().map(|start| folder.segment_path(start)).collect()
    }

    pub fn open(&self) -> Result<Spool> {
        Spool::open(self.folder(), &self.job.listen, self.reporter())
    }

    /// Opens the spool, and gives each range of events a frame.
    pub fn fill(&self, frames: impl IntoIterator<Item = Range<u32>>) {
        let spool = self.open().unwrap();
        frames.into_iter().for_each(|numbers| put(&spool.appender(), numbers, None));
    }

    /// Runs the job with `--once`.
    pub fn load(&self) -> Result<()> {
        let mut source = rowfeed_connectors::source(&Job { once: true, ..self.job.clone() })?;
        source.start(&Stop::default(), self.reporter())?;
        drive(source, &self.store, &Stop::default())
    }

    pub fn preview(&self) -> Result<()> {
        drive(rowfeed_connectors::source(&self.job)?, &self.store, &Stop::default())
    }

    pub fn listen(&self) -> Running {
        self.listen_with(drive)
    }

    /// Listens as a job does whose target cannot be reached.
    pub fn listen_in_outage(&self) -> Running {
        self.listen_with(|_source, _, stop| stop.sleep(Duration::from_secs(600)))
    }

    fn listen_with(&self, engine: Engine) -> Running {
        let mut source = rowfeed_connectors::source(&self.job).unwrap();
        let (store, stop) = (self.store.clone(), Stop::default());
        source.start(&stop, self.reporter()).unwrap();
        let notes = self.notes();
        let port =
            notes.lines().rev().find_map(|it| it.strip_prefix("listening on webhook://127.0.0.1:"));
        let port = port.unwrap().parse().unwrap();
        Running {
            port,
            stop: stop.clone(),
            thread: thread::spawn(move || engine(source, &store, &stop)),
        }
    }

    fn reporter(&self) -> Reporter {
        let store = self.store.clone();
        Arc::new(move |report| store.lock().unwrap().reports.push(report))
    }

    /// One on each line.
    pub fn notes(&self) -> String {
        let note = |report: &Report| match report {
            Report::Note(note) => format!("{note}\n"),
            _ => String::new(),
        };
        self.store().reports.iter().map(note).collect()
    }

    /// The `n` of each row that an output has.
    pub fn numbers(&self, output: usize) -> Vec<u32> {
        let number =
            |row: &String| row.split("\"n\":").nth(1)?.split([',', '}']).next()?.parse().ok();
        self.store().rows[output].iter().map(|row| number(row).unwrap()).collect()
    }

    pub fn seen(&self) -> Vec<Seen> {
        let mut seen = Vec::new();
        for chunk in &self.store().chunks {
            let decoder = &chunk.origin.decoder;
            decoder.decode(&chunk.bytes, &Bump::new(), &mut |span, fields| {
                let (tag, time) = decoder.event(&chunk.bytes[span]).unwrap();
                let mut text = Vec::new();
                let record = match fields.and_then(|it| json::write_object(it, &mut text)) {
                    Ok(()) => String::from_utf8(text).unwrap(),
                    Err(flaw) => format!("!{flaw}"),
                };
                seen.push(Seen { tag: tag.to_owned(), time, record });
            });
        }
        seen
    }

    /// Ends the job, loads what is left in its spool, and gives all the records that it saw.
    pub fn finish(&self, running: Running) -> Vec<String> {
        running.stop();
        self.load().unwrap();
        self.seen().into_iter().map(|seen| seen.record).collect()
    }
}

type Engine = fn(Box<dyn Source>, &Mutex<Store>, &Stop) -> Result<()>;

pub struct Running {
    pub port: u16,
    stop: Stop,
    thread: JoinHandle<Result<()>>,
}

impl Running {
    #[track_caller]
    pub fn stop(self) {
        self.stop.request();
        assert_eq!(self.end(), Err(Error::stopped()));
    }

    pub fn end(self) -> Result<()> {
        self.thread.join().unwrap()
    }

    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        stream
    }

    /// Sends bytes as they are, and gives all that comes back.
    pub fn exchange(&self, request: impl AsRef<[u8]>) -> String {
        let (mut stream, mut reply) = (self.connect(), String::new());
        stream.write_all(request.as_ref()).unwrap();
        stream.shutdown(std::net::Shutdown::Write).unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply
    }

    /// Has curl post `body`, with its default type unless `arguments` say otherwise.
    pub fn post(&self, path: &str, arguments: &[&str], body: impl AsRef<[u8]>) -> String {
        let url = format!("http://127.0.0.1:{}{path}", self.port);
        curl(&url, &[arguments, &["--data-binary", "@-"]].concat(), body.as_ref())
    }
}

/// The reply with its head, or else curl's complaint.
pub fn curl(url: &str, arguments: &[&str], input: &[u8]) -> String {
    let mut curl = Command::new(rowfeed_testkit::program("curl", "curl"));
    curl.args(["-q", "-sSi", "--noproxy", "*", "--max-time", "30", url]).args(arguments);
    let piped = curl.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

/// Events of one length, whose records are numbered `n`.
pub fn events(numbers: Range<u32>) -> Vec<u8> {
    let mut out = Vec::new();
    for n in numbers {
        event::write_head("test", Timestamp { seconds: 1, nanos: 0 }, &mut out);
        event::write_json_record(format!("{:<14}", format!("{{\"n\":{n}}}")).as_bytes(), &mut out);
    }
    out
}

pub fn put(appender: &Appender, numbers: Range<u32>, id: Option<&str>) {
    let ticket = appender.append(events(numbers), id.map(str::as_bytes), WhenFull::Wait);
    appender.wait_durable(ticket.unwrap()).unwrap();
}

pub fn singly(numbers: Range<u32>) -> impl Iterator<Item = Range<u32>> {
    numbers.map(|n| n..n + 1)
}

pub fn range(numbers: Range<u32>) -> Vec<u32> {
    numbers.collect()
}

#[track_caller]
pub fn eventually(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(30), "gave up waiting");
        thread::sleep(Duration::from_millis(2));
    }
}

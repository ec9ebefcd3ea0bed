//! Processes of the installed `ruby` that run one block. A thread borrows one for each call, so
//! there are as many as threads that call at once.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use bumpalo::Bump;

use crate::functions::ruby::write_string;

const SCRIPT: &str = include_str!("worker.rb");

/// Starts the line that ends a worker's start-up. Whatever `RUBYOPT` loads may print before it.
const GREETING: &str = "rowfeed worker:";

/// The script keeps its replies well below this.
const MAX_LINE_BYTES: u64 = 128 << 20;

pub enum Failure {
    NoRuby,
    /// Ruby could not compile the block.
    Refused(String),
    Broken(String),
}

pub struct Pool {
    source: String,
    idle: Mutex<Vec<Worker>>,
}

impl Pool {
    pub fn new(source: &str) -> Self {
        Self { source: source.trim_ascii().to_owned(), idle: Mutex::default() }
    }

    /// Starts the first worker now, which shows whether the block can run at all.
    pub fn warm_up(&self) -> Result<(), Failure> {
        Worker::start(&self.source).map(|worker| self.idle().push(worker))
    }

    pub fn ask<'a>(&self, request: &[u8], arena: &'a Bump) -> Result<&'a str, Failure> {
        let idle = self.idle().pop();
        let mut worker = idle.map_or_else(|| Worker::start(&self.source), Ok)?;
        worker.send(request)?;
        let reply = arena.alloc_str(worker.receive()?);
        self.idle().push(worker);
        Ok(reply)
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Worker>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Worker {
    process: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
    line: String,
}

impl Worker {
    fn start(source: &str) -> Result<Self, Failure> {
        // In a group of its own it does not hear a terminal's Ctrl-C, and so serves our last batch.
        let mut command = Command::new("ruby");
        command.args(["-Eutf-8", "-e", SCRIPT]).process_group(0);
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut process = started.map_err(|error| match error.kind() {
            ErrorKind::NotFound => Failure::NoRuby,
            _ => Failure::Broken(format!("cannot start ruby: {error}")),
        })?;
        let (Some(requests), Some(replies)) = (process.stdin.take(), process.stdout.take()) else {
            return Err(Failure::Broken("ruby started without its pipes".to_owned()));
        };
        let mut worker =
            Self { process, requests, replies: BufReader::new(replies), line: String::new() };
        let mut request = Vec::new();
        write_string(source, &mut request);
        request.push(b'\n');
        worker.send(&request)?;
        loop {
            match worker.receive()?.strip_prefix(GREETING).map(str::trim) {
                Some("ready") => return Ok(worker),
                Some(why) => return Err(Failure::Refused(why.to_owned())),
                None => {}
            }
        }
    }

    fn send(&mut self, request: &[u8]) -> Result<(), Failure> {
        self.requests.write_all(request).map_err(|error| self.lost(&error))
    }

    fn receive(&mut self) -> Result<&str, Failure> {
        self.line.clear();
        match self.replies.by_ref().take(MAX_LINE_BYTES).read_line(&mut self.line) {
            Ok(_) if self.line.ends_with('\n') => Ok(&self.line),
            Ok(_) => Err(self.lost(&ErrorKind::UnexpectedEof.into())),
            Err(error) => Err(self.lost(&error)),
        }
    }

    fn lost(&mut self, error: &io::Error) -> Failure {
        let how = self.end().map_or_else(|_| error.to_string(), |status| status.to_string());
        Failure::Broken(format!("the Ruby worker died ({how})"))
    }

    fn end(&mut self) -> io::Result<std::process::ExitStatus> {
        self.process.kill().and_then(|()| self.process.wait())
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.end();
    }
}

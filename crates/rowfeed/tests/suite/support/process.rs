//! Starts, signals and waits for a process.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use super::Outcome;

const PATIENCE: Duration = Duration::from_secs(120);

/// The build under test.
pub fn binary() -> PathBuf {
    let chosen = env::var_os("ROWFEED_TEST_BINARY");
    chosen.unwrap_or_else(|| env!("CARGO_BIN_EXE_rowfeed").into()).into()
}

/// A command that has not started.
pub struct Invocation(Command);

impl Invocation {
    pub(super) fn new(program: &Path, arguments: &str, folder: &Path) -> Self {
        let mut command = Command::new(program);
        command.args(words(arguments)).current_dir(folder).env_clear();
        Self(command).env("PATH", env::var_os("PATH").unwrap_or_default())
    }

    /// Adds arguments just as they are.
    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.0.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    pub fn env_remove(mut self, name: &str) -> Self {
        self.0.env_remove(name);
        self
    }

    pub fn run(self) -> Outcome {
        self.spawn().wait()
    }

    /// Runs with this on a pipe to standard input.
    pub fn run_with_input(self, input: impl AsRef<[u8]>) -> Outcome {
        let mut running = self.spawn();
        running.send(input);
        running.wait()
    }

    pub fn spawn(mut self) -> Running {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        self.0.stdin(Stdio::piped());
        self.0.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let arguments = format!("{:?}", self.0.get_args().collect::<Vec<_>>());
        Running { child: self.0.spawn().unwrap(), arguments, stdout, stderr }
    }
}

/// A process in the background. Dropping it kills it.
pub struct Running {
    child: Child,
    arguments: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Writes to standard input. If nobody reads it any more, the outcome will say why.
    pub fn send(&mut self, input: impl AsRef<[u8]>) {
        self.child.stdin.as_ref().unwrap().write_all(input.as_ref()).ok();
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        read(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        read(&self.stderr)
    }

    /// The most memory that it has had so far.
    pub fn peak_mib(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let peak = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
        peak.parse::<u64>().unwrap() >> 10
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn signal(&mut self, signal: Signal) {
        // The id of a process that has been waited for may be another's by now.
        if !self.has_ended() {
            kill(Pid::from_raw(self.id().cast_signed()), signal).unwrap();
        }
    }

    /// Polls `condition`, and fails with the process's messages if it ends first.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut condition: impl FnMut(&Self) -> bool) {
        let start = Instant::now();
        loop {
            let is_hopeless = self.has_ended() || start.elapsed() > PATIENCE;
            if condition(self) {
                return;
            }
            assert!(!is_hopeless, "{} never came to {what}:\n{}", self.arguments, self.stderr());
            thread::sleep(Duration::from_millis(20));
        }
    }

    /// Closes standard input and waits for the end.
    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        drop(self.child.stdin.take());
        let start = Instant::now();
        while !self.has_ended() {
            assert!(start.elapsed() < PATIENCE, "{} hangs:\n{}", self.arguments, self.stderr());
            thread::sleep(Duration::from_millis(3));
        }
        Outcome {
            code: self.child.wait().unwrap().code(),
            arguments: self.arguments.clone(),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }

    /// Asks it to stop, with SIGTERM, and waits.
    pub fn stop(mut self) -> Outcome {
        self.signal(Signal::SIGTERM);
        self.wait()
    }

    /// `kill -9`.
    pub fn kill(mut self) -> Outcome {
        self.signal(Signal::SIGKILL);
        self.wait()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

fn read(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}

fn words(mut line: &str) -> Vec<&str> {
    let mut words = Vec::new();
    while let Some(first) = line.trim_start().chars().next() {
        let start = line.trim_start();
        let (word, rest) = match first {
            '\'' | '"' => start[1..].split_once(first).expect("a closing quote"),
            _ => start.split_once(char::is_whitespace).unwrap_or((start, "")),
        };
        words.push(word);
        line = rest;
    }
    words
}

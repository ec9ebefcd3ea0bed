//! A database's own client, kept running so that it can hold locks.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

const DONE: &str = "all done";

/// Dropping it ends the client, which rolls back and lets its locks go.
pub struct Session {
    client: Child,
    output: BufReader<ChildStdout>,
}

impl Session {
    /// `client` must read SQL from its input, print bare values, and exit on an error.
    pub fn start(client: &mut Command) -> Self {
        client.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut client = client.spawn().expect("the client should start");
        Self { output: BufReader::new(client.stdout.take().unwrap()), client }
    }

    /// Runs statements, and waits for them and all before them.
    #[track_caller]
    pub fn run(&mut self, sql: &str) {
        self.send(&format!("{sql}; SELECT '{DONE}'"));
        let is_done = (&mut self.output).lines().any(|line| line.unwrap() == DONE);
        assert!(is_done, "the client failed in: {sql}");
    }

    /// Starts statements that may block.
    pub fn send(&mut self, sql: &str) {
        writeln!(self.client.stdin.as_ref().unwrap(), "{sql};").unwrap();
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.client.kill().ok();
        self.client.wait().ok();
    }
}

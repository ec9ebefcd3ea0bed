//! A proxy that cuts a connection at the worst moment: around a COMMIT.

use std::io::{self, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::Database;
use crate::relay::{Passage, Relay, read_message};

/// Where to cut, counting COMMITs from 1 over all connections.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cut {
    /// The server never sees this COMMIT.
    BeforeCommit(usize),
    /// The server carries this COMMIT out, and its reply is lost.
    AfterCommit(usize),
}

/// Cuts once, and otherwise passes everything on.
pub struct Proxy {
    relay: Relay,
    cut: Cut,
    commits: Arc<AtomicUsize>,
}

/// One connection.
struct Cutter {
    cut: Cut,
    commits: Arc<AtomicUsize>,
    muted: AtomicBool,
}

impl Proxy {
    pub fn start(database: &Database, cut: Cut) -> Self {
        let commits = Arc::new(AtomicUsize::new(0));
        let shared = commits.clone();
        let cutter = move || Cutter { cut, commits: shared.clone(), muted: false.into() };
        Self { relay: Relay::start(database, cutter), cut, commits }
    }

    pub fn url(&self) -> String {
        format!("{}?sslmode=disable", self.relay.front.url())
    }

    /// Whether the COMMIT to cut at has come.
    pub fn has_cut(&self) -> bool {
        let (Cut::BeforeCommit(nth) | Cut::AfterCommit(nth)) = self.cut;
        self.commits.load(SeqCst) >= nth
    }
}

impl Passage for Cutter {
    fn requests(&self, client: &TcpStream, mut server: &TcpStream) -> io::Result<()> {
        server.write_all(&read_message(client, 0)?)?;
        loop {
            let message = read_message(client, 1)?;
            if commits(&message) {
                let nth = self.commits.fetch_add(1, SeqCst) + 1;
                if self.cut == Cut::BeforeCommit(nth) {
                    return Ok(());
                }
                self.muted.fetch_or(self.cut == Cut::AfterCommit(nth), SeqCst);
            }
            server.write_all(&message)?;
        }
    }

    fn replies(&self, server: &TcpStream, mut client: &TcpStream) -> io::Result<()> {
        loop {
            let message = read_message(server, 1)?;
            match (self.muted.load(SeqCst), message[0]) {
                (false, _) => client.write_all(&message)?,
                // ReadyForQuery: the commit is done.
                (true, b'Z') => return Ok(()),
                (true, _) => {}
            }
        }
    }
}

/// Whether this is a Query or Parse message with a COMMIT among its statements.
fn commits(message: &[u8]) -> bool {
    let mut statements = message[5..].split(|byte| matches!(byte, b';' | 0));
    matches!(message[0], b'Q' | b'P')
        && statements.any(|statement| statement.trim_ascii().eq_ignore_ascii_case(b"COMMIT"))
}

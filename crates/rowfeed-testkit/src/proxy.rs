//! A proxy that cuts a connection at the worst moment: around a COMMIT.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;

use crate::Database;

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
    front: Database,
    state: Arc<State>,
}

struct State {
    cut: Cut,
    commits: AtomicUsize,
    closing: AtomicBool,
}

impl Proxy {
    pub fn start(database: &Database, cut: Cut) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let front = database.through(listener.local_addr().unwrap().port());
        let state = Arc::new(State { cut, commits: 0.into(), closing: false.into() });
        let (shared, port) = (state.clone(), database.port());
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.closing.load(SeqCst))
            {
                let shared = shared.clone();
                thread::spawn(move || relay(&client, port, &shared));
            }
        });
        Self { front, state }
    }

    pub fn url(&self) -> String {
        format!("{}?sslmode=disable", self.front.url())
    }

    /// Whether the COMMIT to cut at has come.
    pub fn has_cut(&self) -> bool {
        let (Cut::BeforeCommit(nth) | Cut::AfterCommit(nth)) = self.state.cut;
        self.state.commits.load(SeqCst) >= nth
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.closing.store(true, SeqCst);
        // Wakes the listener, so that it notices.
        TcpStream::connect(("127.0.0.1", self.front.port())).ok();
    }
}

fn relay(client: &TcpStream, port: u16, state: &State) -> io::Result<()> {
    let server = &TcpStream::connect(("127.0.0.1", port))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let hang_up = |_: io::Result<()>| [client, server].map(|end| end.shutdown(Shutdown::Both));
    let muted = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| hang_up(pass_requests(client, server, state, &muted)));
        scope.spawn(|| hang_up(pass_replies(server, client, &muted)));
    });
    Ok(())
}

fn pass_requests(
    client: &TcpStream,
    mut server: &TcpStream,
    state: &State,
    muted: &AtomicBool,
) -> io::Result<()> {
    // Only the start-up message has no tag.
    server.write_all(&read_message(client, 0)?)?;
    loop {
        let message = read_message(client, 1)?;
        if commits(&message) {
            let nth = state.commits.fetch_add(1, SeqCst) + 1;
            if state.cut == Cut::BeforeCommit(nth) {
                return Ok(());
            }
            muted.fetch_or(state.cut == Cut::AfterCommit(nth), SeqCst);
        }
        server.write_all(&message)?;
    }
}

fn pass_replies(server: &TcpStream, mut client: &TcpStream, muted: &AtomicBool) -> io::Result<()> {
    loop {
        let message = read_message(server, 1)?;
        match (muted.load(SeqCst), message[0]) {
            (false, _) => client.write_all(&message)?,
            // ReadyForQuery: the commit is done.
            (true, b'Z') => return Ok(()),
            (true, _) => {}
        }
    }
}

fn read_message(mut from: &TcpStream, tag_length: usize) -> io::Result<Vec<u8>> {
    let mut message = vec![0; tag_length + 4];
    from.read_exact(&mut message)?;
    let length = u32::from_be_bytes(message[tag_length..].try_into().unwrap());
    message.resize(tag_length + length as usize, 0);
    from.read_exact(&mut message[tag_length + 4..])?;
    Ok(message)
}

/// Whether this is a Query or Parse message with a COMMIT among its statements.
fn commits(message: &[u8]) -> bool {
    let mut statements = message[5..].split(|byte| matches!(byte, b';' | 0));
    matches!(message[0], b'Q' | b'P')
        && statements.any(|statement| statement.trim_ascii().eq_ignore_ascii_case(b"COMMIT"))
}

//! Accepts connections, gives each a thread, and ends them in good order.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::resource::{Resource, getrlimit};
use rowfeed_model::Stop;
use rowfeed_model::source::{Report, Reporter};
use rustls::ServerConfig;

use super::budget::Budget;
use super::connection::Socket;
use super::{Connection, Protocol};
use crate::spool::Appender;

const MAX_CONNECTIONS: u64 = 1024;
/// File descriptors that senders must leave to the spool and the targets.
const SPARE_DESCRIPTORS: u64 = 128;
const BUDGET_BYTES: usize = 32 << 20;
/// How soon a stop is noticed.
const TICK_MILLISECONDS: u16 = 50;
/// How long to wait before asking again whether connections have ended.
const PAUSE: Duration = Duration::from_millis(5);
/// At the limit of connections, one that has been silent this long makes way for a new one.
const EVICT_AFTER: Duration = Duration::from_secs(1);
/// At a stop, how long connections may go on with what they have received.
const DRAIN_PATIENCE: Duration = Duration::from_secs(1);
const NOTES_A_MINUTE: u32 = 10;

/// What a server's connections share.
pub struct Common {
    pub tls: Option<Arc<ServerConfig>>,
    pub budget: Budget,
    report: Reporter,
    /// When the current minute of notes began, and how many it has had.
    notes: Mutex<(Instant, u32)>,
}

impl Common {
    pub fn note(&self, note: impl Display) {
        let (since, count) = &mut *self.notes.lock().unwrap_or_else(PoisonError::into_inner);
        if since.elapsed() >= Duration::from_secs(60) {
            (*since, *count) = (Instant::now(), 0);
        }
        *count = count.saturating_add(1);
        if *count <= NOTES_A_MINUTE {
            let last =
                if *count == NOTES_A_MINUTE { " (no more such notes this minute)" } else { "" };
            (self.report)(Report::Note(format!("{note}{last}")));
        }
    }
}

pub struct Server {
    protocol: Arc<dyn Protocol>,
    spool: Appender,
    common: Arc<Common>,
    served: Vec<Served>,
    capacity: usize,
}

struct Served {
    socket: Weak<Socket>,
    thread: JoinHandle<()>,
}

impl Server {
    pub fn new(
        protocol: Arc<dyn Protocol>,
        spool: Appender,
        tls: Option<Arc<ServerConfig>>,
        report: Reporter,
    ) -> Self {
        let descriptors = getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft);
        let capacity = descriptors.saturating_sub(SPARE_DESCRIPTORS).clamp(1, MAX_CONNECTIONS);
        let (budget, notes) = (Budget::new(BUDGET_BYTES), Mutex::new((Instant::now(), 0)));
        let common = Arc::new(Common { tls, budget, report, notes });
        Self { protocol, spool, common, served: Vec::new(), capacity: capacity as usize }
    }

    /// Serves until a stop is requested or the spool is closed. The sockets must not block.
    pub fn run(mut self, listener: TcpListener, heartbeats: Option<UdpSocket>, stops: &[Stop]) {
        while !stops.iter().any(Stop::is_requested) && self.spool.is_open() {
            let sockets = [Some(listener.as_fd()), heartbeats.as_ref().map(AsFd::as_fd)];
            let watched =
                sockets.into_iter().flatten().map(|it| PollFd::new(it, PollFlags::POLLIN));
            let mut watched: Vec<_> = watched.collect();
            // Whatever woke it, each socket is tried.
            poll(&mut watched, TICK_MILLISECONDS).ok();
            if let Some((socket, reply)) = heartbeats.as_ref().zip(self.protocol.heartbeat())
                && let Ok((_, sender)) = socket.recv_from(&mut [0; 1])
            {
                socket.send_to(reply, sender).ok();
            }
            if watched.first().and_then(PollFd::any) == Some(true) && !self.accept(&listener) {
                thread::sleep(PAUSE);
            }
        }
        // Senders that are connected may have written already, and not all of them wait for acks.
        for _ in 0..self.capacity {
            if !self.accept(&listener) {
                break;
            }
        }
        drop((listener, heartbeats));
        self.drain();
    }

    /// `false` if there was no connection, or no room for one.
    fn accept(&mut self, listener: &TcpListener) -> bool {
        self.served.retain(|served| !served.thread.is_finished());
        if self.served.len() >= self.capacity {
            self.evict();
            return false;
        }
        match listener.accept().and_then(|(stream, peer)| self.serve(stream, peer)) {
            Ok(()) => return true,
            Err(error) if error.kind() == ErrorKind::WouldBlock || is_parting(&error) => {}
            Err(error) => self.common.note(format_args!("cannot take a connection: {error}")),
        }
        false
    }

    fn serve(&mut self, stream: TcpStream, peer: SocketAddr) -> io::Result<()> {
        let peer = SocketAddr::new(peer.ip().to_canonical(), peer.port());
        let socket = Arc::new(Socket::new(stream)?);
        let (weak, common) = (Arc::downgrade(&socket), Arc::clone(&self.common));
        let connection = Connection::new(socket, peer, Arc::clone(&common))?;
        let (protocol, spool) = (Arc::clone(&self.protocol), self.spool.clone());
        let thread = thread::Builder::new().name("connection".into()).spawn(move || {
            if let Some(error) =
                protocol.serve(connection, &spool).err().filter(|it| !is_parting(it))
            {
                common.note(format_args!("closed the connection from {peer}: {error}"));
            }
        })?;
        self.served.push(Served { socket: weak, thread });
        Ok(())
    }

    /// Ends the connection that has been silent longest.
    fn evict(&self) {
        let silent = self.sockets().filter_map(|socket| {
            let since = (*socket.silent_since())?;
            (since.elapsed() >= EVICT_AFTER).then_some((since, socket))
        });
        if let Some((_, socket)) = silent.min_by_key(|(since, _)| *since) {
            socket.shut(Shutdown::Both);
            let limit = self.capacity;
            self.common.note(format_args!("closed an idle connection, as {limit} are open"));
        }
    }

    fn drain(self) {
        self.sockets().for_each(|socket| socket.shut(Shutdown::Read));
        self.await_connections();
        // This frees the appends that wait for room. What was taken is still synced, and acked.
        self.spool.close();
        self.await_connections();
        self.sockets().for_each(|socket| socket.shut(Shutdown::Both));
        self.served.into_iter().for_each(|served| _ = served.thread.join());
    }

    fn await_connections(&self) {
        let started = Instant::now();
        while started.elapsed() < DRAIN_PATIENCE && self.sockets().next().is_some() {
            thread::sleep(PAUSE);
        }
    }

    fn sockets(&self) -> impl Iterator<Item = Arc<Socket>> {
        self.served.iter().filter_map(|served| served.socket.upgrade())
    }
}

/// Whether the error says only that the sender left or idled, or that the job is stopping.
fn is_parting(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, NotConnected, TimedOut};
    matches!(
        error.kind(),
        BrokenPipe | ConnectionAborted | ConnectionReset | NotConnected | TimedOut
    )
}

//! One sender's connection, as a protocol sees it.

use std::fmt::Display;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustls::{ServerConnection, StreamOwned};
use socket2::{SockRef, TcpKeepalive};

use super::budget::Share;
use super::server::Common;

/// What a connection may hold without drawing on the shared budget.
pub const FREE_BYTES: usize = 64 << 10;
/// How often a read that waits asks whether it should go on.
const TICK: Duration = Duration::from_secs(1);
/// How long a sender may keep us waiting for one message whose memory others need.
const HOLD_PATIENCE: Duration = Duration::from_secs(10);
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
const PROBE_AFTER: Duration = Duration::from_secs(60);

/// What the server keeps of a connection, in order to end it.
pub(super) struct Socket {
    stream: TcpStream,
    /// Set while a read waits.
    silent_since: Mutex<Option<Instant>>,
}

impl Socket {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nonblocking(false)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(TICK))?;
        stream.set_write_timeout(Some(WRITE_TIMEOUT))?;
        SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(PROBE_AFTER))?;
        Ok(Self { stream, silent_since: Mutex::default() })
    }

    pub fn silent_since(&self) -> MutexGuard<'_, Option<Instant>> {
        self.silent_since.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn shut(&self, how: Shutdown) {
        // It fails only if the sender has gone already.
        self.stream.shutdown(how).ok();
    }
}

/// Reads wait as long as the sender stays, unless [`Connection::set_patience`] says otherwise, and
/// find the end of the input when the job stops.
pub struct Connection {
    transport: Transport,
    peer: SocketAddr,
}

enum Transport {
    Plain(Wire),
    Tls(Box<StreamOwned<ServerConnection, Wire>>),
}

impl Connection {
    pub(super) fn new(
        socket: Arc<Socket>,
        peer: SocketAddr,
        common: Arc<Common>,
    ) -> io::Result<Self> {
        let tls = common.tls.clone().map(ServerConnection::new).transpose();
        let (share, waited) = Default::default();
        let wire = Wire { socket, common, share, waited, patience: None };
        let transport = match tls.map_err(io::Error::other)? {
            Some(session) => Transport::Tls(Box::new(StreamOwned::new(session, wire))),
            None => Transport::Plain(wire),
        };
        Ok(Self { transport, peer })
    }

    pub fn peer(&self) -> SocketAddr {
        self.peer
    }

    /// Makes a read fail with [`ErrorKind::TimedOut`] after so long without a byte.
    pub fn set_patience(&mut self, patience: Option<Duration>) {
        self.wire().patience = patience;
    }

    /// Declares how many bytes this connection's buffers take in all, and waits until the other
    /// connections leave that much. Call it before they grow, and again once they have shrunk.
    pub fn hold(&mut self, bytes: usize) {
        let (wire, drawn) = (self.wire(), bytes.saturating_sub(FREE_BYTES));
        if drawn < wire.share.bytes() {
            wire.waited = Duration::ZERO;
        }
        wire.common.budget.resize(&mut wire.share, drawn);
    }

    /// Whether bytes have come that a read would give at once.
    pub fn has_input(&mut self) -> bool {
        let is_ready = |wire: &Wire| {
            let watched = PollFd::new(wire.socket.stream.as_fd(), PollFlags::POLLIN);
            poll(&mut [watched], PollTimeout::ZERO) == Ok(1)
        };
        match &mut self.transport {
            Transport::Plain(wire) => is_ready(wire),
            // Part of a record, or one of TLS's own, gives nothing. A read meets any error again.
            Transport::Tls(stream) => loop {
                let StreamOwned { conn, sock } = &mut **stream;
                let Ok(state) = conn.process_new_packets() else { break false };
                let has_text = state.plaintext_bytes_to_read() > 0;
                if has_text || !is_ready(sock) || !matches!(conn.read_tls(sock), Ok(1..)) {
                    break has_text;
                }
            },
        }
    }

    /// Tells the user of something that this sender did, unless senders do so too often.
    pub fn note(&mut self, what: impl Display) {
        let peer = self.peer;
        self.wire().common.note(format_args!("{peer}: {what}"));
    }

    fn wire(&mut self) -> &mut Wire {
        match &mut self.transport {
            Transport::Plain(wire) => wire,
            Transport::Tls(stream) => &mut stream.sock,
        }
    }
}

impl Read for Connection {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.transport {
            Transport::Plain(wire) => wire.read(buffer),
            // Many senders close without TLS's goodbye. A message that is cut short shows it itself.
            Transport::Tls(stream) => match stream.read(buffer) {
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(0),
                read => read,
            },
        }
    }
}

impl Write for Connection {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.transport {
            Transport::Plain(wire) => wire.write(bytes),
            Transport::Tls(stream) => stream.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match &mut self.transport {
            Transport::Plain(wire) => wire.flush(),
            Transport::Tls(stream) => stream.flush(),
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.hold(0);
        if let Transport::Tls(stream) = &mut self.transport {
            stream.conn.send_close_notify();
            stream.conn.write_tls(&mut stream.sock).ok();
        }
    }
}

/// The socket, below any TLS.
struct Wire {
    socket: Arc<Socket>,
    common: Arc<Common>,
    share: Share,
    /// How long reads have waited since the share last shrank.
    waited: Duration,
    patience: Option<Duration>,
}

impl Wire {
    fn read_patiently(&mut self, buffer: &mut [u8], started: Instant) -> io::Result<usize> {
        loop {
            let is_slow = self.share.bytes() > 0 && self.waited + started.elapsed() > HOLD_PATIENCE;
            if is_slow && self.common.budget.is_contended() {
                return Err(io::Error::other(
                    "it is too slow with a message whose memory others need",
                ));
            }
            match (&self.socket.stream).read(buffer) {
                Err(it) if matches!(it.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                read => return read,
            }
            if self.patience.is_some_and(|patience| started.elapsed() >= patience) {
                return Err(ErrorKind::TimedOut.into());
            }
        }
    }
}

impl Read for Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let started = Instant::now();
        *self.socket.silent_since() = Some(started);
        let read = self.read_patiently(buffer, started);
        *self.socket.silent_since() = None;
        if self.share.bytes() > 0 {
            self.waited += started.elapsed();
        }
        read
    }
}

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&self.socket.stream).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

//! Messages over a socket, with or without TLS.
//!
//! A write that must wait reads meanwhile. Otherwise a server that is itself stuck sending, say
//! the notices of a trigger during COPY, would never make room for it.

use std::collections::{HashMap, VecDeque};
use std::io::{self, IoSlice, Read, Write};
use std::time::Duration;

use bytes::{Buf, BytesMut};
use fallible_iterator::FallibleIterator;
use nix::poll::PollFlags;
use postgres_protocol::message::backend::{
    COPY_OUT_RESPONSE_TAG, DataRowBody, ErrorResponseBody, Header, Message,
};
use postgres_protocol::message::frontend;
use rowfeed_model::{Error, ErrorKind, Stop};
use rustls::ClientConnection;
use socket2::{SockAddr, Socket};

use super::socket::{self, Patience};
use super::{ClientError, Reply, ServerError, tls};

/// Bounds on a message's length. The first tells another kind of server by its greeting.
const MAX_STARTUP_MESSAGE: i32 = 1 << 20;
const MAX_MESSAGE: i32 = 1 << 30;
const HEADER_BYTES: usize = 5;
const COPY_DATA: u8 = b'd';
const COPY_BOTH_RESPONSE: u8 = b'W';

type Result<T> = std::result::Result<T, ClientError>;

pub struct Wire {
    socket: Socket,
    address: SockAddr,
    tls: Option<ClientConnection>,
    patience: Patience,
    closed: bool,
    /// Bytes of a message that has not arrived in full.
    partial: BytesMut,
    inbox: VecDeque<Message>,
    /// CopyData stays in `partial`, to be read in place, and holds up the messages behind it.
    keeps_data: bool,
    parameters: HashMap<String, String>,
    cancel_request: BytesMut,
}

impl Wire {
    pub fn new(socket: Socket, address: SockAddr, patience: Patience) -> Self {
        Self {
            socket,
            address,
            tls: None,
            patience,
            closed: false,
            partial: BytesMut::new(),
            inbox: VecDeque::new(),
            keeps_data: false,
            parameters: HashMap::new(),
            cancel_request: BytesMut::new(),
        }
    }

    /// Whether the server agrees, in which case the handshake comes next.
    pub fn ask_for_tls(&mut self) -> Result<bool> {
        self.send(|out| {
            frontend::ssl_request(out);
            Ok(())
        })?;
        // Exactly one byte: nothing that follows it in the clear may pass for the server's word.
        let mut answer = [0];
        self.wait(PollFlags::POLLIN)?;
        self.socket.read_exact(&mut answer).map_err(|error| self.broken(&error))?;
        match answer {
            [b'S'] => Ok(true),
            [b'N'] => Ok(false),
            [b'E'] => Err(self.close(Error::transient("the server cannot start a session"))),
            _ => Err(self.close(not_postgres())),
        }
    }

    pub fn shake_hands(&mut self, session: ClientConnection) -> Result<()> {
        self.tls = Some(session);
        loop {
            self.write(&mut [])?;
            if !self.tls.as_ref().is_some_and(|tls| tls.is_handshaking()) {
                return Ok(());
            }
            self.wait(PollFlags::POLLIN)?;
            self.read()?;
        }
    }

    /// Ends the time limit on connecting.
    pub fn established(&mut self, stop: &Stop) {
        self.patience = Patience::Working(stop.clone());
    }

    pub fn server_certificate(&self) -> Option<&[u8]> {
        Some(self.tls.as_ref()?.peer_certificates()?.first()?)
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }

    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// Sends all the messages that `encode` writes, or none.
    pub fn send(&mut self, encode: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Result<()> {
        let mut out = BytesMut::new();
        encode(&mut out).map_err(|error| {
            Error::fatal(format!("the request cannot be sent to PostgreSQL: {error}"))
        })?;
        self.write(&mut [IoSlice::new(&out)])
    }

    /// Sends `head` and `tail` as one message, without copying them.
    pub fn send_copy_data(&mut self, head: &[u8], tail: &[u8]) -> Result<()> {
        let length = i32::try_from(4 + head.len() + tail.len())
            .map_err(|_| self.close(Error::fatal("a COPY message is too long")))?;
        self.write(&mut [b"d".as_slice(), &length.to_be_bytes(), head, tail].map(IoSlice::new))
    }

    /// Whether an error is on its way, without waiting for one.
    pub fn has_failed(&mut self) -> Result<bool> {
        self.read()?;
        Ok(self.inbox.iter().any(|message| matches!(message, Message::ErrorResponse(_))))
    }

    pub fn keep_data(&mut self, keeps: bool) -> Result<()> {
        self.keeps_data = keeps;
        self.sort().map_err(|error| self.broken(&error))
    }

    /// The length of the CopyData that comes next, and as much of it as has arrived.
    pub fn data(&self) -> Option<(usize, &[u8])> {
        let ([COPY_DATA, length @ ..], rest) = self.partial.split_first_chunk::<HEADER_BYTES>()?
        else {
            return None;
        };
        let length = (u32::from_be_bytes(*length) as usize).saturating_sub(4);
        Some((length, &rest[..length.min(rest.len())]))
    }

    /// Passes over the CopyData that comes next, which has arrived in full.
    pub fn skip_data(&mut self, length: usize) -> Result<()> {
        self.partial.advance(HEADER_BYTES + length);
        self.keep_data(true)
    }

    /// The next message that answers a request, if it has been read.
    pub fn received(&mut self) -> Option<Message> {
        self.inbox.pop_front()
    }

    /// Takes in about `enough` bytes or all that has arrived, waiting `timeout` for the first.
    /// Gives how many there were.
    pub fn take_in(&mut self, enough: usize, timeout: Duration) -> Result<usize> {
        let ready = self.patience.wait_for(&self.socket, PollFlags::POLLIN, timeout);
        if !ready.map_err(|error| self.abandon(error))? || !self.read()? {
            return Ok(0);
        }
        // A failure stays for the next call, once what came before it has been used.
        while self.partial.len() < enough && self.fill().is_ok() {}
        self.keep_data(true).map(|()| self.partial.len())
    }

    pub fn is_local(&self) -> bool {
        self.address.is_unix()
    }

    /// The next message that answers a request.
    pub fn receive(&mut self) -> Result<Message> {
        loop {
            if let Some(message) = self.inbox.pop_front() {
                return Ok(message);
            }
            self.wait(PollFlags::POLLIN)?;
            self.read()?;
        }
    }

    /// Reads the answer to a request, up to the point where the server is ready for another.
    pub fn reply(&mut self) -> Result<Reply> {
        let (mut reply, mut rows) = (Reply::default(), Vec::new());
        loop {
            match self.receive()? {
                Message::DataRow(row) => rows.push(self.cells(&row)?),
                Message::CommandComplete(body) => {
                    let count = body.tag().ok().and_then(|tag| tag.rsplit(' ').next());
                    let affected = count.and_then(|count| count.parse().ok()).unwrap_or(0);
                    reply = Reply { affected, rows: std::mem::take(&mut rows) };
                }
                Message::ErrorResponse(body) => return Err(self.recover(&body)),
                Message::ReadyForQuery(_) => return Ok(reply),
                Message::CopyInResponse(_) => {
                    return Err(self.close(Error::fatal("a statement asked for COPY data")));
                }
                _ => {}
            }
        }
    }

    pub fn cells(&mut self, row: &DataRowBody) -> Result<Vec<Option<String>>> {
        cells(row).map_err(|error| self.broken(&error))
    }

    /// Gets the session past an error, or closes it if the server is hanging up.
    pub fn recover(&mut self, body: &ErrorResponseBody) -> ClientError {
        let error = ServerError::parse(body);
        if error.ends_session() {
            return self.close(error);
        }
        loop {
            match self.receive() {
                Ok(Message::ReadyForQuery(_)) => return error.into(),
                Ok(_) => {}
                Err(worse) => return worse,
            }
        }
    }

    fn write(&mut self, mut parts: &mut [IoSlice<'_>]) -> Result<()> {
        if self.closed {
            return Err(Error::transient("the connection to PostgreSQL is closed").into());
        }
        self.patience.check().map_err(|error| self.abandon(error))?;
        loop {
            let written = match &mut self.tls {
                Some(tls) if tls.wants_write() => tls.write_tls(&mut self.socket).map(|_| 0),
                _ if parts.is_empty() => return Ok(()),
                Some(tls) => tls.writer().write_vectored(parts),
                None => self.socket.write_vectored(parts),
            };
            match written {
                Ok(length) => IoSlice::advance_slices(&mut parts, length),
                Err(error) if is_passing(&error) => {
                    self.wait(PollFlags::POLLOUT | PollFlags::POLLIN)?;
                    self.read()?;
                }
                Err(error) => {
                    // The server may have said why it hung up.
                    while self.read()? {}
                    return Err(self.broken(&error));
                }
            }
        }
    }

    /// Takes in some of what has arrived, without waiting, and says whether there was any.
    fn read(&mut self) -> Result<bool> {
        match self.fill().and_then(|()| self.sort()) {
            Ok(()) => Ok(true),
            Err(error) if is_passing(&error) => Ok(false),
            Err(error) => Err(self.broken(&error)),
        }
    }

    fn fill(&mut self) -> io::Result<()> {
        let mut buffer = [0; 16 << 10];
        let Some(tls) = &mut self.tls else {
            let length = self.socket.read(&mut buffer)?;
            self.partial.extend_from_slice(&buffer[..length]);
            return if length == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) };
        };
        if tls.read_tls(&mut self.socket)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        tls.process_new_packets().map_err(io::Error::other)?;
        while let Ok(length @ 1..) = tls.reader().read(&mut buffer) {
            self.partial.extend_from_slice(&buffer[..length]);
        }
        Ok(())
    }

    /// Files each whole message. Those that the server sends unasked never reach the inbox.
    fn sort(&mut self) -> io::Result<()> {
        let limit = if self.is_connecting() { MAX_STARTUP_MESSAGE } else { MAX_MESSAGE };
        while let Some(header) = Header::parse(&self.partial)? {
            if header.len() > limit {
                return Err(io::ErrorKind::InvalidData.into());
            }
            match header.tag() {
                COPY_DATA if self.keeps_data => break,
                // It has the fields of a CopyOutResponse, which the parser knows.
                COPY_BOTH_RESPONSE => self.partial[0] = COPY_OUT_RESPONSE_TAG,
                _ => {}
            }
            match Message::parse(&mut self.partial)? {
                None => break,
                Some(Message::NoticeResponse(_) | Message::NotificationResponse(_)) => {}
                Some(Message::ParameterStatus(status)) => {
                    if let (Ok(name), Ok(value)) = (status.name(), status.value()) {
                        self.parameters.insert(name.to_owned(), value.to_owned());
                    }
                }
                Some(Message::BackendKeyData(key)) => {
                    let request = &mut self.cancel_request;
                    frontend::cancel_request(key.process_id(), key.secret_key(), request);
                }
                Some(message) => self.inbox.push_back(message),
            }
        }
        Ok(())
    }

    fn is_connecting(&self) -> bool {
        matches!(self.patience, Patience::Connecting { .. })
    }

    fn wait(&mut self, events: PollFlags) -> Result<()> {
        self.patience.wait(&self.socket, events).map_err(|error| self.abandon(error))
    }

    /// Gives up on the server. One that waits for a lock would not notice a closed socket.
    fn abandon(&mut self, error: Error) -> ClientError {
        if error.kind == ErrorKind::Stopped && !self.is_connecting() {
            socket::cancel(&self.address, &self.cancel_request).ok();
        }
        self.close(error)
    }

    /// Closes the connection after `error`, which the server's last words may explain better.
    fn broken(&mut self, error: &io::Error) -> ClientError {
        let last_words = self.inbox.iter().rev().find_map(|message| match message {
            Message::ErrorResponse(body) => Some(ServerError::parse(body)),
            _ => None,
        });
        if let Some(last_words) = last_words.filter(ServerError::ends_session) {
            return self.close(last_words);
        }
        let in_tls = error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>());
        let error = match (error.kind(), in_tls) {
            (_, Some(error)) if self.is_connecting() => tls::explain(error),
            (io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput, _)
                if self.is_connecting() =>
            {
                not_postgres()
            }
            (io::ErrorKind::UnexpectedEof, _) => {
                Error::transient("PostgreSQL closed the connection")
            }
            _ => Error::transient(format!("the connection to PostgreSQL was lost: {error}")),
        };
        self.close(error)
    }

    pub fn close(&mut self, error: impl Into<ClientError>) -> ClientError {
        self.closed = true;
        self.inbox.clear();
        self.socket.shutdown(std::net::Shutdown::Both).ok();
        error.into()
    }
}

impl Drop for Wire {
    /// Says goodbye if that needs no waiting, so that the server logs no complaint.
    fn drop(&mut self) {
        if self.closed || self.cancel_request.is_empty() {
            return;
        }
        let mut goodbye = BytesMut::new();
        frontend::terminate(&mut goodbye);
        let sent = match &mut self.tls {
            Some(tls) => tls.writer().write_all(&goodbye).and_then(|()| {
                tls.send_close_notify();
                tls.write_tls(&mut self.socket)
            }),
            None => self.socket.write(&goodbye),
        };
        sent.ok();
    }
}

fn is_passing(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}

fn not_postgres() -> Error {
    Error::fatal("what answers there is not PostgreSQL").remedy("check the port")
}

fn cells(row: &DataRowBody) -> io::Result<Vec<Option<String>>> {
    let text = |range| {
        let bytes = row.buffer().get(range).ok_or(io::ErrorKind::InvalidData)?;
        str::from_utf8(bytes).map(str::to_owned).map_err(io::Error::other)
    };
    row.ranges().map(|range| range.map(text).transpose()).collect()
}

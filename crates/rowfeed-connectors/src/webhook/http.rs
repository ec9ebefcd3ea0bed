//! As much of HTTP/1.1 as it takes to receive requests.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use crate::listen::Connection;

const MAX_HEAD_BYTES: usize = 32 << 10;
const MAX_HEADERS: usize = 100;
/// A body grows by this much at a time, so that a length costs nothing until it is sent.
pub const STEP_BYTES: usize = 256 << 10;
/// Longer than the idle time of common proxies, which should be the ones to close.
const PATIENCE: Duration = Duration::from_secs(75);
/// How long a refused body is read, as closing on unread bytes could destroy the reply.
const LINGER: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Status(pub u16, pub &'static str);

impl Status {
    pub const OK: Self = Self(200, "OK");
    pub const BAD_REQUEST: Self = Self(400, "Bad Request");
    pub const UNAUTHORIZED: Self = Self(401, "Unauthorized");
    pub const FORBIDDEN: Self = Self(403, "Forbidden");
    pub const METHOD_NOT_ALLOWED: Self = Self(405, "Method Not Allowed");
    pub const TOO_LARGE: Self = Self(413, "Content Too Large");
    pub const UNSUPPORTED: Self = Self(415, "Unsupported Media Type");
    pub const HEAD_TOO_LARGE: Self = Self(431, "Request Header Fields Too Large");
    pub const UNAVAILABLE: Self = Self(503, "Service Unavailable");

    pub fn because(self, cause: impl Into<String>) -> Failure {
        Failure::Refused(self, cause.into())
    }
}

pub enum Failure {
    /// The sender is told why.
    Refused(Status, String),
    /// The sender can no longer be told anything.
    Broken(io::Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Broken(error)
    }
}

pub fn too_large(what: &str, limit: usize, setting: &str) -> Failure {
    Status::TOO_LARGE.because(format!(
        "{what} more than {limit} bytes: send less at a time, or raise listen.{setting}"
    ))
}

pub struct Request {
    pub method: String,
    pub path: String,
    pub query: String,
    headers: Vec<(String, String)>,
    is_http_1_0: bool,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers(name).next()
    }

    fn headers(&self, name: &str) -> impl Iterator<Item = &str> {
        self.headers.iter().filter(move |it| it.0.eq_ignore_ascii_case(name)).map(|it| &*it.1)
    }

    fn lists(&self, name: &str, word: &str) -> bool {
        let mut words = self.headers(name).flat_map(|list| list.split(','));
        words.any(|it| it.trim().eq_ignore_ascii_case(word))
    }

    fn keeps_alive(&self) -> bool {
        !self.lists("connection", "close")
            && (!self.is_http_1_0 || self.lists("connection", "keep-alive"))
    }

    /// Refuses whatever a proxy in front might frame in another way.
    fn framing(&self) -> Result<Framing, Failure> {
        let lengths: Vec<_> = self.headers("content-length").collect();
        let codings: Vec<_> = self.headers("transfer-encoding").collect();
        let framing = match (&lengths[..], &codings[..]) {
            ([], []) => Some(Framing::Length(0)),
            ([digits], []) if !digits.starts_with('+') => digits.parse().ok().map(Framing::Length),
            ([], [coding]) if coding.eq_ignore_ascii_case("chunked") => Some(Framing::Chunked),
            _ => None,
        };
        framing.ok_or_else(|| {
            Status::BAD_REQUEST.because("send one Content-Length, or Transfer-Encoding: chunked")
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Framing {
    Length(u64),
    Chunked,
}

pub struct Response {
    pub status: Status,
    pub headers: Vec<(&'static str, String)>,
    /// JSON, or nothing.
    pub body: String,
}

/// The requests of one connection, in turn.
pub struct Exchange {
    input: BufReader<Connection>,
    /// The body still to be read. `None` once requests can no longer be told apart.
    unread: Option<Framing>,
}

impl Exchange {
    pub fn new(mut connection: Connection) -> Self {
        connection.set_patience(Some(PATIENCE));
        Self { input: BufReader::with_capacity(16 << 10, connection), unread: None }
    }

    pub fn connection(&mut self) -> &mut Connection {
        self.input.get_mut()
    }

    /// The head of the next request, or `None` if the sender has left.
    pub fn request(&mut self) -> Result<Option<Request>, Failure> {
        self.unread = None;
        let mut head = Vec::new();
        loop {
            let Some(&first) = self.input.fill_buf()?.first() else { return Ok(None) };
            if head.is_empty() && !first.is_ascii_alphabetic() && !first.is_ascii_whitespace() {
                return Err(Status::BAD_REQUEST.because("this port speaks HTTP, and that is not"));
            }
            if self.line(&mut head)?.is_empty() && head.iter().any(u8::is_ascii_alphabetic) {
                break;
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(&head).map_err(|error| {
            Status::BAD_REQUEST.because(format!("the request is not HTTP/1.1: {error}"))
        })?;
        let target = parsed.path.unwrap_or_default();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let text = |value| String::from_utf8_lossy(value).trim().to_owned();
        let request = Request {
            method: parsed.method.unwrap_or_default().to_owned(),
            path: path.to_owned(),
            query: query.to_owned(),
            headers: parsed.headers.iter().map(|it| (it.name.to_owned(), text(it.value))).collect(),
            is_http_1_0: parsed.version == Some(0),
        };
        self.unread = Some(request.framing()?);
        Ok(Some(request))
    }

    /// Reads the request's body, which the connection then holds.
    pub fn body(&mut self, request: &Request, limit: usize) -> Result<Vec<u8>, Failure> {
        let (framing, mut body) = (self.unread.take(), Vec::new());
        let fitting = |length: u64, held: usize| {
            let length = usize::try_from(length).ok().filter(|length| *length <= limit - held);
            length.ok_or_else(|| too_large("the body has", limit, "max_message_bytes"))
        };
        let length = match framing {
            Some(Framing::Length(length)) => Some(fitting(length, 0)?),
            _ => None,
        };
        if request.lists("expect", "100-continue") && !request.is_http_1_0 {
            self.send(b"HTTP/1.1 100 Continue\r\n\r\n")?;
        }
        if let Some(length) = length {
            self.extend(&mut body, length)?;
        } else {
            while let size @ 1.. = fitting(self.chunk_size()?, body.len())? {
                self.extend(&mut body, size)?;
                if !self.line(&mut Vec::new())?.is_empty() {
                    return Err(Status::BAD_REQUEST.because("a chunk is longer than its size"));
                }
            }
            let mut trailers = Vec::new();
            while !self.line(&mut trailers)?.is_empty() {}
        }
        self.unread = Some(Framing::Length(0));
        Ok(body)
    }

    /// Says whether another request may follow.
    pub fn respond(&mut self, request: Option<&Request>, response: Response) -> io::Result<bool> {
        self.connection().hold(0);
        let is_read = self.unread == Some(Framing::Length(0));
        let goes_on = is_read && request.is_some_and(Request::keeps_alive);
        let Response { status: Status(code, phrase), mut headers, body } = response;
        headers.push(("Content-Length", body.len().to_string()));
        headers.extend((!body.is_empty()).then(|| ("Content-Type", "application/json".into())));
        headers.push(("Connection", if goes_on { "keep-alive" } else { "close" }.into()));
        let headers: String =
            headers.iter().map(|(name, it)| format!("{name}: {it}\r\n")).collect();
        let body = if request.is_some_and(|it| it.method == "HEAD") { "" } else { &body };
        self.send(format!("HTTP/1.1 {code} {phrase}\r\n{headers}\r\n{body}").as_bytes())?;
        if !is_read {
            self.connection().set_patience(Some(LINGER));
            let started = Instant::now();
            while started.elapsed() < LINGER
                && let length @ 1.. = self.input.fill_buf()?.len()
            {
                self.input.consume(length);
            }
        }
        Ok(goes_on)
    }

    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.connection().write_all(bytes)?;
        self.connection().flush()
    }

    fn chunk_size(&mut self) -> Result<u64, Failure> {
        let mut line = Vec::new();
        let is_blank = self.line(&mut line)?.is_empty();
        match httparse::parse_chunk_size(&line) {
            Ok(httparse::Status::Complete((_, size))) if !is_blank => Ok(size),
            _ => Err(Status::BAD_REQUEST.because("a chunk does not start with its size")),
        }
    }

    /// Adds a line to `lines`, and gives it without its end.
    fn line<'a>(&mut self, lines: &'a mut Vec<u8>) -> Result<&'a [u8], Failure> {
        let start = lines.len();
        (&mut self.input).take((MAX_HEAD_BYTES - start) as u64).read_until(b'\n', lines)?;
        match &lines[start..] {
            [line @ .., b'\r', b'\n'] | [line @ .., b'\n'] => Ok(line),
            _ if lines.len() < MAX_HEAD_BYTES => Err(cut_short().into()),
            _ => Err(Status::HEAD_TOO_LARGE
                .because(format!("the headers take more than {MAX_HEAD_BYTES} bytes"))),
        }
    }

    fn extend(&mut self, body: &mut Vec<u8>, length: usize) -> io::Result<()> {
        let end = body.len() + length;
        while body.len() < end {
            let (start, step) = (body.len(), STEP_BYTES.min(end - body.len()));
            self.connection().hold(start + step);
            make_room(body, step);
            body.resize(start + step, 0);
            self.input.read_exact(&mut body[start..]).map_err(|error| {
                if error.kind() == ErrorKind::UnexpectedEof { cut_short() } else { error }
            })?;
        }
        Ok(())
    }
}

/// Lets a buffer grow by `more`. A large one gets so much address space that the allocator maps it
/// on its own: only the part in use takes memory, and dropping it gives that back at once. From a
/// thread's heap, it would stay with the process for as long as that heap does.
pub fn make_room(buffer: &mut Vec<u8>, more: usize) {
    const LARGE_BYTES: usize = 1 << 20;
    const ALWAYS_MAPPED_BYTES: usize = 33 << 20;
    if buffer.len() + more > LARGE_BYTES {
        buffer.reserve(more.max(ALWAYS_MAPPED_BYTES.saturating_sub(buffer.len())));
    }
}

fn cut_short() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "it ended in the middle of a request")
}

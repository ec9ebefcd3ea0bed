//! Finds where each value of a connection ends. Nothing on the wire gives its length.
//!
//! A scan takes up where the last one stopped, so a value costs the same however it is split, and
//! the buffer grows only with bytes that have arrived.

use std::io::{self, Read};

use rowfeed_format::{Break, Item, Items};

use super::wire;

/// The most elements that a message has.
pub const MAX_ELEMENTS: usize = 4;

/// The least room that a read has.
const ROOM: usize = 16 << 10;
/// The buffer doubles up to this size, and then grows by it.
const STEP: usize = 1 << 20;

pub enum Frame<'a> {
    Msgpack(Value<'a>),
    Json(&'a [u8]),
}

/// One whole msgpack value.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub bytes: &'a [u8],
    /// If it is an array, its first elements, as the scan passed them. The rest are empty.
    pub elements: [&'a [u8]; MAX_ELEMENTS],
}

pub struct Frames {
    buffer: Vec<u8>,
    /// The bytes from `start` to `end` are read, and not yet given out.
    start: usize,
    end: usize,
    limit: usize,
    /// The first byte of a connection decides this.
    scan: Option<Scan>,
}

enum Scan {
    Msgpack(MsgpackScan),
    Json(JsonScan),
}

impl Frames {
    pub fn new(limit: usize) -> Self {
        Self { buffer: Vec::new(), start: 0, end: 0, limit, scan: None }
    }

    /// For a stream that is msgpack whatever it starts with.
    pub fn of_msgpack(limit: usize) -> Self {
        Self { scan: Some(Scan::Msgpack(MsgpackScan::default())), ..Self::new(limit) }
    }

    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
    }

    /// The size that the next read gives the buffer.
    pub fn size(&self) -> usize {
        match self.unfinished() + ROOM {
            least @ ..STEP => least.next_power_of_two().max(2 * ROOM),
            least => least.next_multiple_of(STEP),
        }
    }

    /// The size that the buffer has now.
    pub fn held(&self) -> usize {
        self.buffer.len()
    }

    /// Reads once, and gives the count of new bytes, which is 0 at the end.
    pub fn fill(&mut self, from: &mut impl Read) -> io::Result<usize> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        self.buffer.reserve_exact(self.size().saturating_sub(self.held()));
        self.buffer.resize(self.size(), 0);
        self.buffer.shrink_to_fit();
        let count = from.read(&mut self.buffer[self.end..])?;
        self.end += count;
        Ok(count)
    }

    /// The next whole value. After an error, no later value can be found.
    pub fn next(&mut self) -> Result<Option<Frame<'_>>, String> {
        let bytes = &self.buffer[self.start..self.end];
        let Some(first) = bytes.first() else { return Ok(None) };
        let scan = self.scan.get_or_insert_with(|| match first {
            b'[' | b'{' => Scan::Json(JsonScan::default()),
            _ => Scan::Msgpack(MsgpackScan::default()),
        });
        let (frame, length) = match scan {
            Scan::Msgpack(scan) => match scan.resume(bytes) {
                Ok(value) => (Some(Frame::Msgpack(value)), value.bytes.len()),
                Err(Break::Truncated) => (None, bytes.len()),
                Err(Break::Overrun { declared, left }) => (None, bytes.len() - left + declared),
                Err(Break::Oversized(count)) => {
                    return Err(format!("a msgpack value declares a length of {count}"));
                }
                Err(Break::Reserved) => return Err("byte 0xc1 is not msgpack".to_owned()),
            },
            Scan::Json(scan) => {
                let gap = bytes.len() - bytes.trim_ascii_start().len();
                self.start += gap;
                match scan.resume(&bytes[gap..])? {
                    Some(text) => (Some(Frame::Json(text)), text.len()),
                    None => (None, bytes.len() - gap),
                }
            }
        };
        if length > self.limit {
            return Err(format!("a message is longer than the limit of {} bytes", self.limit));
        }
        if frame.is_some() {
            self.start += length;
        }
        Ok(frame)
    }

    /// Waits for the next value of a dialogue, which is always in msgpack.
    pub fn expect(&mut self, from: &mut impl Read) -> io::Result<Vec<u8>> {
        loop {
            match self.next().map_err(invalid)? {
                Some(Frame::Msgpack(value)) => return Ok(value.bytes.to_vec()),
                Some(Frame::Json(_)) => return Err(invalid("JSON came where msgpack was due")),
                None => {}
            }
            if self.fill(from)? == 0 {
                let closed = "the other side closed the connection";
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, closed));
            }
        }
    }

    /// How many bytes of an unfinished value have come.
    pub fn unfinished(&self) -> usize {
        self.end - self.start
    }
}

/// The error for what the protocol does not allow.
pub fn invalid(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}

#[derive(Default)]
pub struct MsgpackScan {
    /// The start of the first item that has not been passed.
    at: usize,
    /// The children of the outermost container that are not yet whole.
    children: u64,
    /// The items that the child under way still lacks.
    pending: u64,
    /// Where the header and the first children end.
    ends: [usize; MAX_ELEMENTS + 1],
    ended: usize,
}

impl MsgpackScan {
    /// `bytes` start with the value, and are those of the last call and perhaps more.
    pub fn resume<'a>(&mut self, bytes: &'a [u8]) -> Result<Value<'a>, Break> {
        let mut items = Items(bytes.get(self.at..).unwrap_or_default());
        if self.ended == 0 {
            self.children = contents(wire::read(&mut items)?);
            self.end_element(bytes.len() - items.0.len());
        }
        while self.children > 0 {
            let mut pending = self.pending;
            while pending > 0 {
                let left = items.0.len();
                match wire::read(&mut items) {
                    Ok(item) => pending = (pending - 1).saturating_add(contents(item)),
                    Err(cause) => {
                        (self.at, self.pending) = (bytes.len() - left, pending);
                        return Err(cause);
                    }
                }
            }
            self.children -= 1;
            self.end_element(bytes.len() - items.0.len());
        }
        let Self { at, ends, .. } = std::mem::take(self);
        let element = |index: usize| bytes.get(ends[index]..ends[index + 1]).unwrap_or_default();
        Ok(Value { bytes: &bytes[..at], elements: std::array::from_fn(element) })
    }

    fn end_element(&mut self, at: usize) {
        if let Some(end) = self.ends.get_mut(self.ended) {
            *end = at;
            self.ended += 1;
        }
        (self.at, self.pending) = (at, 1);
    }
}

/// How many values follow an item as its own.
#[inline(always)]
fn contents(item: Item) -> u64 {
    match item {
        Item::Array(count) => count as u64,
        Item::Map(count) => 2 * count as u64,
        _ => 0,
    }
}

/// Counts brackets. The grammar is checked later, once the value is whole.
#[derive(Default)]
struct JsonScan {
    at: usize,
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl JsonScan {
    fn resume<'a>(&mut self, bytes: &'a [u8]) -> Result<Option<&'a [u8]>, String> {
        const NULL: &[u8] = b"null";
        match bytes.first() {
            Some(b'[' | b'{') => {}
            _ if bytes.starts_with(NULL) => return Ok(Some(NULL)),
            _ if NULL.starts_with(bytes) => return Ok(None),
            _ => return Err("what follows a JSON message is not another".to_owned()),
        }
        while let Some(byte) = bytes.get(self.at) {
            self.at += 1;
            match byte {
                _ if self.escaped => self.escaped = false,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => self.escaped = *byte == b'\\',
                b'[' | b'{' => self.depth += 1,
                b']' | b'}' if self.depth > 1 => self.depth -= 1,
                b']' | b'}' => return Ok(bytes.get(..std::mem::take(self).at)),
                _ => {}
            }
        }
        Ok(None)
    }
}

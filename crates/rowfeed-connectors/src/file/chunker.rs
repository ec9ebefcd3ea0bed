//! Cuts a stream into chunks of whole records, for files and pipes alike.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use rowfeed_format::{Head, Layout, MAX_RECORD_BYTES, Tail};
use rowfeed_model::job::FormatOptions;
use rowfeed_model::source::{Chunk, Decoder, Feed, Origin, Position, Stretch};
use rowfeed_model::{Error, Result};

pub const CHUNK_BYTES: usize = 256 << 10;
/// The longest record, and its line end.
const MAX_PENDING: usize = MAX_RECORD_BYTES + 2;

const MEND: &str = "mend the input at that place, or name its --format, and run the job again";

pub struct Chunker {
    pub origin: Arc<Origin>,
    layout: Arc<Layout>,
    /// What has been read and not yet cut. It becomes the next chunk, so reads go straight here.
    pub pending: Vec<u8>,
    /// Where `pending` starts.
    pub offset: u64,
    pub line: u64,
    /// Half a character at the input's true end. It is no part of the stream that offsets count.
    pub half: Vec<u8>,
}

/// A chunk that lacks only its position.
#[derive(Clone)]
pub struct Piece {
    pub bytes: Vec<u8>,
    /// How many of the bytes the position moves past.
    pub settled: usize,
    /// Whether the last record lacks its line end.
    pub open: bool,
    pub offset: u64,
    line: u64,
    /// The line on which the first byte that is not settled stands.
    pub next_line: u64,
}

impl Chunker {
    /// Starts at the first byte of the body.
    pub fn new(lane: String, name: String, layout: Arc<Layout>) -> Self {
        Self {
            origin: Arc::new(Origin { lane, name, decoder: layout.clone() }),
            pending: Vec::new(),
            offset: layout.body_start() as u64,
            line: layout.start_line(),
            half: Vec::new(),
            layout,
        }
    }

    /// How many more bytes to read before the next cut.
    pub fn wanted(&self) -> usize {
        wanted(self.pending.len(), CHUNK_BYTES)
    }

    /// The pause between cuts that keeps a long record's slow arrival from taking a whole core.
    pub fn patience(&self) -> Duration {
        Duration::from_nanos(self.pending.len() as u64 * 16)
    }

    /// Takes whole records, if there are any. More may remain.
    pub fn cut(&mut self) -> Result<Option<Piece>> {
        let length = self.layout.cut(&self.pending);
        let length =
            length.map_err(|flaw| self.locate(Error::fatal(flaw.to_string()).remedy(MEND)))?;
        Ok((length > 0).then(|| self.take(length, length, false)))
    }

    /// What is left once `cut` finds nothing more.
    pub fn tail(&self) -> Tail {
        if self.half.is_empty() { self.layout.tail(&self.pending) } else { Tail::Unfinished }
    }

    /// Takes what is left as it is. The position stays before the flaws that end an unfinished tail,
    /// since later bytes may mend them.
    pub fn flush(&mut self) -> Piece {
        let (tail, real) = (self.tail(), self.pending.len());
        self.pending.append(&mut self.half);
        let length = self.pending.len();
        match tail {
            Tail::Nothing => self.nothing(),
            Tail::Closed => self.take(length, length, false),
            Tail::Open => self.take(length, length, true),
            // An array that ends without its closer needs a byte for the reject to stand on.
            Tail::Unfinished if length == 0 => Piece { bytes: vec![b'\n'], ..self.nothing() },
            Tail::Unfinished => {
                let settled = self.layout.end_of_records(&self.pending).min(real);
                self.take(length, settled, false)
            }
        }
    }

    /// A piece that only moves the position.
    pub fn nothing(&mut self) -> Piece {
        self.take(0, 0, false)
    }

    /// Takes the records that come before the job's [end](Feed::end) off the front of a piece that
    /// reaches it.
    pub fn before_end(&self, piece: &mut Piece, feed: &dyn Feed) -> Option<Piece> {
        let end = feed.end(&self.origin.lane)?.checked_sub(piece.offset)?;
        let end = usize::try_from(end).ok().filter(|&end| end < piece.bytes.len())?;
        // What stands between the records is left out, as it may go when the bad one is mended.
        let settled = self.layout.end_of_records(&piece.bytes[..end]);
        let bytes: Vec<u8> = piece.bytes.drain(..settled).collect();
        let next_line = piece.line + self.layout.lines(&bytes);
        let front = Piece { bytes, settled, open: false, next_line, ..*piece };
        (piece.offset, piece.line) = (piece.offset + settled as u64, next_line);
        piece.settled = piece.settled.saturating_sub(settled);
        (settled > 0).then_some(front)
    }

    pub fn chunk(&self, piece: Piece, position: Position) -> Chunk {
        Chunk {
            stretch: Stretch::Bytes,
            origin: self.origin.clone(),
            bytes: piece.bytes,
            offset: piece.offset,
            line: piece.line,
            position,
        }
    }

    /// Puts the place of the first record that was not cut in front of the message.
    pub fn locate(&self, error: Error) -> Error {
        let unit = if self.layout.is_binary() { "record" } else { "line" };
        error.context(format_args!(
            "{}, byte {} ({unit} {})",
            self.origin.name, self.offset, self.line
        ))
    }

    fn take(&mut self, length: usize, settled: usize, open: bool) -> Piece {
        let leftover = self.pending.split_off(length);
        let mut bytes = mem::replace(&mut self.pending, leftover);
        if bytes.len() < bytes.capacity() / 2 {
            bytes.shrink_to_fit();
        }
        let (offset, line) = (self.offset, self.line);
        self.offset += settled as u64;
        self.line += self.layout.lines(&bytes[..settled]);
        Piece { bytes, settled, open, offset, line, next_line: self.line }
    }
}

/// How many bytes to add to `held` ones that hold no whole record. Doubling keeps the search for
/// the end of a long record linear.
pub fn wanted(held: usize, usual: usize) -> usize {
    usual.saturating_sub(held).max(held).min(MAX_PENDING.saturating_sub(held)).max(1)
}

/// The layout of an input that starts with `head`, once that shows a whole record.
pub fn detect(
    head: &[u8],
    extent: Head,
    name: &str,
    format: &FormatOptions,
) -> Result<Option<Layout>> {
    let layout = rowfeed_format::detect(head, extent, name, format)
        .map_err(|error| at_start(error, name))?;
    if layout.is_none() && head.len() >= MAX_PENDING {
        let message = format!("no record ends within the limit of {} MiB", MAX_RECORD_BYTES >> 20);
        return Err(at_start(Error::fatal(message).remedy(MEND), name));
    }
    Ok(layout)
}

pub fn at_start(error: Error, name: &str) -> Error {
    error.context(format_args!("{name}, byte 0 (line 1)"))
}

/// For a stream that fails part of the way through.
pub fn broken(cause: &std::io::Error, compressed: bool) -> Error {
    if compressed && cause.raw_os_error().is_none() {
        Error::fatal(format!("the compressed data is damaged or cut short ({cause})"))
            .remedy("put a whole copy in its place, and run the job again")
    } else {
        Error::fatal(format!("cannot read further: {cause}"))
            .remedy("remove the cause, and run the job again")
    }
}

//! Cuts a stream into chunks of whole records, for files and pipes alike.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use bumpalo::Bump;
use rowfeed_format::{Head, Layout, MAX_RECORD_BYTES, Tail};
use rowfeed_model::job::FormatOptions;
use rowfeed_model::source::{Chunk, Decoder, Origin, Position, Stretch};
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
}

/// A chunk that lacks only its position.
pub struct Piece {
    pub bytes: Vec<u8>,
    /// How many of the bytes the position moves past.
    pub settled: usize,
    /// Whether the last record lacks its line end.
    pub open: bool,
    offset: u64,
    line: u64,
}

impl Chunker {
    /// Starts at the first byte of the body.
    pub fn new(lane: String, name: String, layout: Arc<Layout>) -> Self {
        Self {
            origin: Arc::new(Origin { lane, name, decoder: layout.clone() }),
            pending: Vec::new(),
            offset: layout.body_start() as u64,
            line: layout.start_line(),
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
        self.layout.tail(&self.pending)
    }

    /// Takes what is left as it is. The position stays before the flaws that end an unfinished tail,
    /// since later bytes may mend them.
    pub fn flush(&mut self) -> Piece {
        let length = self.pending.len();
        match self.tail() {
            Tail::Nothing => self.nothing(),
            Tail::Closed => self.take(length, length, false),
            Tail::Open => self.take(length, length, true),
            // An array that ends without its closer needs a byte for the reject to stand on.
            Tail::Unfinished if length == 0 => Piece { bytes: vec![b'\n'], ..self.nothing() },
            Tail::Unfinished => {
                let mut settled = 0;
                self.layout.decode(&self.pending, &Bump::new(), &mut |place, fields| {
                    settled = fields.map_or(settled, |_| place.end);
                });
                self.take(length, settled, false)
            }
        }
    }

    /// A piece that only moves the position.
    pub fn nothing(&mut self) -> Piece {
        self.take(0, 0, false)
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
        Piece { bytes, settled, open, offset, line }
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

//! A segment file is a row of frames, each written and synced in one go.
//!
//! ```text
//! header CRC | body CRC | lane offset | length of events | length of ids | events | ids
//!     4          4            8                4                 4
//! ```
//!
//! A frame is written only once the one before it is synced. So a crash can tear the last frame
//! alone, and a bad frame with another behind it is damage.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;

pub const HEADER_BYTES: usize = 24;
/// A frame that is larger than this is read a part at a time.
const LARGE_BYTES: u64 = 4 << 20;
pub const PART_BYTES: u64 = 512 << 10;

#[derive(Clone, Copy)]
pub struct Header {
    /// Of the body.
    pub checksum: u32,
    /// Where the first event stands in the lane, which counts only events' bytes.
    pub offset: u64,
    events: u32,
    ids: u32,
}

impl Header {
    /// `None` if the body is too long for a frame.
    pub fn of(offset: u64, events: &[u8], ids: &[u8]) -> Option<Self> {
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(events);
        checksum.update(ids);
        let (events, ids) = (events.len().try_into().ok()?, ids.len().try_into().ok()?);
        Some(Self { checksum: checksum.finalize(), offset, events, ids })
    }

    pub fn to_bytes(self) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        bytes[4..8].copy_from_slice(&self.checksum.to_le_bytes());
        bytes[8..16].copy_from_slice(&self.offset.to_le_bytes());
        bytes[16..20].copy_from_slice(&self.events.to_le_bytes());
        bytes[20..].copy_from_slice(&self.ids.to_le_bytes());
        let own = crc32fast::hash(&bytes[4..]);
        bytes[..4].copy_from_slice(&own.to_le_bytes());
        bytes
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let (own, covered) = bytes.get(..HEADER_BYTES)?.split_first_chunk()?;
        let (checksum, rest) = covered.split_first_chunk()?;
        let (offset, rest) = rest.split_first_chunk()?;
        (u32::from_le_bytes(*own) == crc32fast::hash(covered)).then_some(Self {
            checksum: u32::from_le_bytes(*checksum),
            offset: u64::from_le_bytes(*offset),
            events: u32::from_le_bytes(*rest.first_chunk()?),
            ids: u32::from_le_bytes(*rest.last_chunk()?),
        })
    }

    /// The lane offset past its events.
    pub fn end(self) -> u64 {
        self.offset.saturating_add(self.events.into())
    }

    /// How much of the file the frame takes.
    pub fn size(self) -> u64 {
        HEADER_BYTES as u64 + u64::from(self.events) + u64::from(self.ids)
    }
}

/// Walks the frames of one segment.
pub struct Frames {
    file: File,
    /// Where the next frame starts in the file.
    pub place: u64,
    /// The lane offset that the next frame must have.
    pub offset: u64,
}

impl Frames {
    pub fn new(file: File, offset: u64) -> Self {
        Self { file, place: 0, offset }
    }

    /// The next frame's header, if it is there and sound.
    pub fn header(&self) -> io::Result<Option<Header>> {
        let mut bytes = [0; HEADER_BYTES];
        let header = self.fill(&mut bytes, self.place)?.then(|| Header::parse(&bytes)).flatten();
        Ok(header.filter(|header| header.offset == self.offset))
    }

    pub fn skip(&mut self, header: Header) {
        (self.place, self.offset) = (self.place + header.size(), header.end());
    }

    /// If the next frame is whole, puts its events in `events` and moves on. Gives its ids too.
    pub fn read(&mut self, events: &mut Vec<u8>) -> io::Result<Option<(Header, Vec<u8>)>> {
        let Some(header) = self.header()? else { return Ok(None) };
        *events = vec![0; header.events as usize + header.ids as usize];
        if !self.fill(events, self.place + HEADER_BYTES as u64)?
            || crc32fast::hash(events) != header.checksum
        {
            events.clear();
            return Ok(None);
        }
        self.skip(header);
        Ok(Some((header, events.split_off(header.events as usize))))
    }

    /// As `read`, but a large frame is only checked. Gives the place of the events left on disk.
    pub fn read_lazily(
        &mut self,
        events: &mut Vec<u8>,
    ) -> io::Result<Option<(Header, Range<u64>)>> {
        let Some(header) = self.header()?.filter(|header| header.size() > LARGE_BYTES) else {
            return Ok(self.read(events)?.map(|(header, _)| (header, 0..0)));
        };
        let (start, end) = (self.place + HEADER_BYTES as u64, self.place + header.size());
        let (mut checksum, mut buffer) = (crc32fast::Hasher::new(), vec![0; PART_BYTES as usize]);
        for place in (start..end).step_by(buffer.len()) {
            let part = &mut buffer[..(end - place).min(PART_BYTES) as usize];
            if !self.fill(part, place)? {
                return Ok(None);
            }
            checksum.update(part);
        }
        if checksum.finalize() != header.checksum {
            return Ok(None);
        }
        self.skip(header);
        Ok(Some((header, start..start + u64::from(header.events))))
    }

    pub fn bytes_at(&self, place: u64, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.file.read_exact_at(&mut bytes, place).map(|()| bytes)
    }

    /// Whether the frame that could not be read is the file's last, as a torn one would be.
    pub fn is_at_tail(&self) -> io::Result<bool> {
        let length = self.file.metadata()?.len();
        if let Some(header) = self.header()? {
            return Ok(self.place + header.size() >= length);
        }
        let mut rest = vec![0; length.saturating_sub(self.place) as usize];
        self.fill(&mut rest, self.place)?;
        let later = self.offset + 1..self.offset + length;
        let mut headers = rest.windows(HEADER_BYTES).filter_map(Header::parse);
        Ok(!headers.any(|header| later.contains(&header.offset)))
    }

    /// `false` if the file ends first.
    fn fill(&self, bytes: &mut [u8], place: u64) -> io::Result<bool> {
        match self.file.read_exact_at(bytes, place) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(false),
            read => read.map(|()| true),
        }
    }
}

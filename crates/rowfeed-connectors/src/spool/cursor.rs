//! Reads a spool's events in order, from any event on, one frame at a time.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;

use rowfeed_format::event::value_length;
use rowfeed_model::{Error, Result};

use super::folder::Folder;
use super::frame::{Frames, PART_BYTES};

/// A chunk takes whole frames up to this size, and a larger frame is cut into chunks of it.
const CHUNK_BYTES: usize = 256 << 10;

pub struct Cursor<'a> {
    folder: &'a Folder,
    /// The start of the segment that `frames` walks.
    segment: u64,
    frames: Frames,
    /// Whole events of the frame last read, of which `taken` bytes are behind us.
    events: Vec<u8>,
    taken: usize,
    /// The place in the file of that frame's further events.
    unread: Range<u64>,
    /// Of the frame that holds the last byte taken.
    checksum: Option<u32>,
}

impl<'a> Cursor<'a> {
    /// `offset` lies in the segment that starts at `segment`, or at its end.
    pub fn at(folder: &'a Folder, segment: u64, offset: u64) -> Result<Self> {
        let file = File::open(folder.segment_path(segment)).map_err(|it| folder.failure(&it))?;
        let frames = Frames::new(file, segment);
        let mut cursor = Self {
            folder,
            segment,
            frames,
            events: Vec::new(),
            taken: 0,
            unread: 0..0,
            checksum: None,
        };
        while cursor.frames.offset < offset {
            match cursor.frames.header().map_err(|error| folder.failure(&error))? {
                Some(header) if header.end() <= offset => {
                    cursor.frames.skip(header);
                    cursor.checksum = Some(header.checksum);
                }
                _ => {
                    let start = cursor.frames.offset;
                    cursor.checksum = Some(cursor.load()?);
                    cursor.taken = cursor.events.len().min((offset - start) as usize);
                    cursor.unread.start =
                        cursor.unread.end.min(cursor.unread.start + offset - start);
                }
            }
        }
        Ok(cursor)
    }

    pub fn offset(&self) -> u64 {
        self.frames.offset - self.left() as u64 - (self.unread.end - self.unread.start)
    }

    /// Tells the events before the offset from any others that a copy of the spool has there.
    pub fn checksum(&self) -> Option<u32> {
        self.checksum
    }

    /// The next events, of those before `end`, which is the end of an event.
    pub fn next(&mut self, end: u64) -> Result<Vec<u8>> {
        let mut chunk = Vec::new();
        while chunk.len() < CHUNK_BYTES / 2 && self.offset() < end {
            if self.left() == 0 {
                match self.refill() {
                    Ok(()) => {}
                    Err(error) if chunk.is_empty() => return Err(error),
                    // What precedes the damage is good. The next call meets it again.
                    Err(_) => break,
                }
            }
            let rest = self.events.get(self.taken..).unwrap_or_default();
            let room = usize::try_from(end - self.offset()).unwrap_or(usize::MAX);
            let length = whole_events(rest, room.min(CHUNK_BYTES - chunk.len()));
            if chunk.is_empty() && length == self.events.len() {
                chunk = std::mem::take(&mut self.events);
            } else {
                chunk.extend_from_slice(&rest[..length]);
                self.taken += length;
            }
        }
        if self.left() == 0 {
            (self.events, self.taken) = (Vec::new(), 0);
        }
        Ok(chunk)
    }

    fn left(&self) -> usize {
        self.events.len() - self.taken
    }

    /// Reads the next frame, or the next whole events of a large one.
    fn refill(&mut self) -> Result<()> {
        if self.unread.is_empty() {
            self.checksum = Some(self.load()?);
        }
        let mut window = PART_BYTES;
        while self.left() == 0 && !self.unread.is_empty() {
            let (place, rest) = (self.unread.start, self.unread.end - self.unread.start);
            (self.events, self.taken) = (Vec::new(), 0);
            let read = self.frames.bytes_at(place, window.min(rest));
            self.events = read.map_err(|it| self.folder.failure(&it))?;
            if window < rest {
                self.events.truncate(event_ends(&self.events).last().unwrap_or(0));
            }
            self.unread.start += self.events.len() as u64;
            window *= 2;
        }
        Ok(())
    }

    /// Reads a frame that must be there, and gives its checksum.
    fn load(&mut self) -> Result<u32> {
        (self.events, self.taken) = (Vec::new(), 0);
        loop {
            let read = self.frames.read_lazily(&mut self.events);
            if let Some((header, unread)) = read.map_err(|it| self.folder.failure(&it))? {
                self.unread = unread;
                return Ok(header.checksum);
            }
            let next = self.frames.offset;
            match File::open(self.folder.segment_path(next)) {
                Ok(file) if next > self.segment => {
                    (self.segment, self.frames) = (next, Frames::new(file, next));
                }
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    return Err(self.folder.failure(&error));
                }
                _ => return Err(self.fault().unwrap_or_else(|it| self.folder.failure(&it))),
            }
        }
    }

    fn fault(&self) -> io::Result<Error> {
        let (place, offset) = (self.frames.place, self.frames.offset);
        let length = self.folder.segment_path(self.segment).metadata().map(|it| it.len());
        if length.is_ok_and(|length| length > place) || offset == self.segment {
            return Ok(self.folder.damage(self.segment, place));
        }
        let next = self.folder.segments()?.into_iter().find(|&start| start > offset);
        let gap = next.map_or_else(|| "its end".to_owned(), |next| next.to_string());
        let path = self.folder.path().display();
        Ok(Error::fatal(format!("the spool {path} lacks the events from offset {offset} to {gap}"))
            .remedy(
                "restore its missing files; or, to give those events up, remove the segments \
                 before them and run `rowfeed positions reset` for the job's tables",
            ))
    }
}

/// The length of the fewest events that take `wanted` bytes, or else of all.
fn whole_events(events: &[u8], wanted: usize) -> usize {
    if events.len() <= wanted {
        return events.len();
    }
    event_ends(events).find(|&end| end >= wanted).unwrap_or(events.len())
}

fn event_ends(events: &[u8]) -> impl Iterator<Item = usize> {
    let next = |&end: &usize| Some(end + value_length(&events[end..]).ok()??);
    std::iter::successors(next(&0), next)
}

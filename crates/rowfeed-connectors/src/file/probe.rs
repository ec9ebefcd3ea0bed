//! Looks at a file's content: its layout, its first record, and whether it holds a checkpoint.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::sync::Arc;
use std::time::Duration;

use rowfeed_format::{Head, Layout, SAMPLE_BYTES};
use rowfeed_model::Result;
use rowfeed_model::job::FormatOptions;
use rowfeed_model::source::Feed;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::checkpoint::{self, Checkpoint, Stat};
use super::chunker::{self, CHUNK_BYTES};
use super::find::Found;
use super::open::{self, Flow, Stream};
use super::unreadable;

/// A file with a first record. It holds no descriptor, so that many can wait for one claim.
pub struct Probed {
    pub found: Found,
    pub layout: Arc<Layout>,
    pub compressed: bool,
    /// The length and hash of the content up to the end of the first record.
    pub head_length: usize,
    pub head_hash: u64,
}

pub enum Probe {
    /// The file, and the start of its content.
    Ready(Probed, Vec<u8>),
    NoRecord,
    /// The path no longer leads to the file that was found.
    Gone,
}

/// A file's content, from its start.
pub struct Content {
    /// Shares its cursor with `stream`.
    pub file: File,
    /// Taken before any read, so that a write that the reads miss changes it.
    pub stat: Stat,
    pub stream: Stream,
    pub compressed: bool,
}

/// With `growing`, a first record counts only once nothing can lengthen it.
pub fn probe(found: &Found, format: &FormatOptions, growing: bool) -> Result<Probe> {
    let mut content = match Content::open(found, format) {
        Ok(Some(content)) => content,
        Ok(None) => return Ok(Probe::Gone),
        Err(cause) => return Err(unreadable(&found.name, &cause)),
    };
    let mut head =
        Vec::with_capacity(content.stat.stamp.size.min(SAMPLE_BYTES as u64) as usize + 1);
    loop {
        let wanted = chunker::wanted(head.len(), SAMPLE_BYTES);
        let flow = open::append(&mut content.stream, &mut head, wanted);
        let is_whole = matches!(flow, Ok(Flow::End)) && (content.compressed || !growing);
        let extent = if is_whole { Head::Whole } else { Head::Partial };
        let length = head.len();
        if is_whole {
            head.extend(content.stream.finish());
        }
        if let Some(layout) = chunker::detect(&head, extent, &found.name, format)? {
            let body = head.get(layout.body_start()..).unwrap_or_default();
            let first_end = layout.first_record(body, extent).map_or(0, |first| first.end);
            let head_length = length.min(layout.body_start() + first_end);
            head.truncate(length);
            let probed = Probed {
                found: Found { stat: content.stat, ..found.clone() },
                layout: Arc::new(layout),
                compressed: content.compressed,
                head_length,
                head_hash: hash_of_first(head_length, &head).unwrap_or_default(),
            };
            return Ok(Probe::Ready(probed, head));
        }
        match flow {
            Ok(Flow::More) => {}
            Ok(Flow::End) => return Ok(Probe::NoRecord),
            Err(cause) if growing && cause.kind() == ErrorKind::UnexpectedEof => {
                return Ok(Probe::NoRecord);
            }
            Err(cause) => {
                return Err(chunker::at_start(
                    chunker::broken(&cause, content.compressed),
                    &found.name,
                ));
            }
        }
    }
}

pub fn hash_of_first(length: usize, bytes: &[u8]) -> Option<u64> {
    bytes.get(..length).map(xxh3_64)
}

impl Content {
    /// `None` if the path no longer leads to the file that was found.
    pub fn open(found: &Found, format: &FormatOptions) -> io::Result<Option<Self>> {
        let file = match File::open(&found.path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let stat = Stat::of(&file.metadata()?);
        if stat.id() != found.stat.id() {
            return Ok(None);
        }
        let (stream, compressed) = open::decode(file.try_clone()?, &found.name, format)?;
        Ok(Some(Self { file, stat, stream, compressed }))
    }
}

/// Hashes a stream from its start.
pub struct Prefix<'s> {
    stream: &'s mut Stream,
    pub hasher: Xxh3Default,
    offset: u64,
    /// Read, and not yet hashed.
    pub ahead: Vec<u8>,
    pub failure: Option<io::Error>,
}

impl<'s> Prefix<'s> {
    /// `ahead` is what has been read from the stream so far.
    pub fn new(stream: &'s mut Stream, ahead: Vec<u8>) -> Self {
        Self { stream, hasher: Xxh3Default::new(), offset: 0, ahead, failure: None }
    }

    /// Moves on to `offset`, and says whether the stream goes that far.
    pub fn advance(&mut self, offset: u64, feed: &mut dyn Feed) -> Result<bool> {
        loop {
            let count = offset.saturating_sub(self.offset).min(self.ahead.len() as u64);
            self.hasher.update(&self.ahead[..count as usize]);
            self.ahead.drain(..count as usize);
            self.offset += count;
            if self.offset >= offset {
                return Ok(true);
            }
            feed.wait(Duration::ZERO)?;
            if !self.read((offset - self.offset).min(CHUNK_BYTES as u64) as usize) {
                return Ok(false);
            }
        }
    }

    /// Checkpoints have to come in the order of their offsets.
    pub fn holds(&mut self, checkpoint: &Checkpoint, feed: &mut dyn Feed) -> Result<Holds> {
        if !self.advance(checkpoint.offset, feed)? {
            return Ok(Holds::TooShort);
        }
        if checkpoint.offset > 0 && checkpoint.hash != checkpoint::digest(&self.hasher) {
            return Ok(Holds::No);
        }
        let is_lengthened = checkpoint.open
            && self.read(1)
            && self.ahead.first().copied().is_some_and(checkpoint::lengthens);
        Ok(if is_lengthened { Holds::Lengthened } else { Holds::Yes })
    }

    fn read(&mut self, count: usize) -> bool {
        if self.failure.is_none() {
            self.failure = open::append(self.stream, &mut self.ahead, count).err();
        }
        !self.ahead.is_empty()
    }
}

/// Whether a file's content is what a checkpoint describes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holds {
    Yes,
    No,
    TooShort,
    /// All of it, but its last record goes on.
    Lengthened,
}

/// Tries checkpoints, in the order of their offsets, in one pass. What cannot be read holds none.
pub fn holds(
    found: &Found,
    checkpoints: &[&Checkpoint],
    format: &FormatOptions,
    feed: &mut dyn Feed,
) -> Result<Vec<Holds>> {
    if checkpoints.is_empty() {
        return Ok(Vec::new());
    }
    let Ok(Some(mut content)) = Content::open(found, format) else {
        return Ok(vec![Holds::No; checkpoints.len()]);
    };
    let mut prefix = Prefix::new(&mut content.stream, Vec::new());
    checkpoints.iter().map(|checkpoint| prefix.holds(checkpoint, feed)).collect()
}

pub fn any_holds<'f>(
    files: impl IntoIterator<Item = &'f Found>,
    checkpoint: &Checkpoint,
    format: &FormatOptions,
    feed: &mut dyn Feed,
) -> Result<bool> {
    for file in files {
        if holds(file, &[checkpoint], format, feed)? == [Holds::Yes] {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether a compressed file stops in the middle, as one does while it is being written.
pub fn is_cut_short(found: &Found, format: &FormatOptions, feed: &mut dyn Feed) -> Result<bool> {
    let Ok(Some(mut content)) = Content::open(found, format) else { return Ok(false) };
    loop {
        match io::copy(&mut content.stream.by_ref().take(CHUNK_BYTES as u64), &mut io::sink()) {
            Ok(0) => return Ok(false),
            Ok(_) => feed.wait(Duration::ZERO)?,
            Err(cause) => return Ok(cause.kind() == ErrorKind::UnexpectedEof),
        }
    }
}

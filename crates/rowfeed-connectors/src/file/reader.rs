//! Reads one file from where its lane stands, and gives each chunk its checkpoint.

use std::fs::File;
use std::io::{self, Seek};
use std::time::Duration;

use rowfeed_format::Tail;
use rowfeed_model::Result;
use rowfeed_model::job::FormatOptions;
use rowfeed_model::source::Feed;
use xxhash_rust::xxh3::Xxh3Default;

use super::checkpoint::{self, Checkpoint, Stamp};
use super::chunker::{self, Chunker, Piece};
use super::lane;
use super::ledger::Lane;
use super::open::{self, Flow};
use super::probe::{self, Content, Holds, Prefix, Probed};
use super::unreadable;

pub struct Reader {
    content: Content,
    pub chunker: Chunker,
    /// Has seen every byte before the chunker's offset.
    hasher: Xxh3Default,
    /// Where the lane stands once all that was sent is committed.
    checkpoint: Checkpoint,
    /// Kept until the whole records before it have been sent.
    failure: Option<io::Error>,
    /// The on-disk bytes that have been read.
    pub cursor: u64,
    has_sent: bool,
    pub has_sent_bytes: bool,
}

pub enum Start {
    Ready(Box<Reader>),
    /// The file is no longer the one that was probed.
    Gone,
    /// How the file departs from what was loaded.
    Differs(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Filled {
    More,
    End,
    /// The last record that was loaded has grown since the reader started.
    Lengthened,
}

impl Reader {
    /// Checks every output's checkpoint against the file, and stands at the least of them.
    pub fn start(
        file: &Probed,
        lane: &Lane,
        format: &FormatOptions,
        feed: &mut dyn Feed,
    ) -> Result<Start> {
        let Probed { found, layout, .. } = file;
        let failed = |cause| unreadable(&found.name, &cause);
        let Some(mut content) = Content::open(found, format).map_err(failed)? else {
            return Ok(Start::Gone);
        };
        let mut head = Vec::new();
        let failure = open::append(&mut content.stream, &mut head, file.head_length).err();
        if probe::hash_of_first(file.head_length, &head) != Some(file.head_hash) {
            return Ok(Start::Gone);
        }

        let mut chunker = Chunker::new(lane.name.to_string(), found.name.clone(), layout.clone());
        let mut stored: Vec<_> = lane.checkpoints.iter().flatten().collect();
        stored.sort_by_key(|checkpoint| checkpoint.offset);
        let least = stored.first().filter(|least| {
            stored.len() == lane.checkpoints.len() && least.offset > chunker.offset
        });
        if let Some(least) = least {
            (chunker.offset, chunker.line) = (least.offset, least.line);
        }
        let open = least.is_some_and(|least| least.open);

        // Outputs that are further on take a pass of their own, as this one must stop at the least.
        let (behind, ahead) =
            stored.split_at(stored.partition_point(|stored| stored.offset <= chunker.offset));
        let mut prefix = Prefix::new(&mut content.stream, head);
        prefix.failure = failure;
        let mut answers =
            behind.iter().map(|stored| prefix.holds(stored, feed)).collect::<Result<Vec<_>>>()?;
        let is_reached = prefix.advance(chunker.offset, feed)?;
        let Prefix { hasher, ahead: pending, failure, .. } = prefix;
        if let Some(cause) = failure.as_ref().filter(|_| !is_reached) {
            return Err(chunker::broken(cause, content.compressed).context(&found.name));
        }
        answers.extend(probe::holds(found, ahead, format, feed)?);
        if let Some(how) =
            answers.iter().zip(&stored).find_map(|(answer, stored)| difference(*answer, stored))
        {
            return Ok(Start::Differs(how));
        }

        chunker.pending = pending;
        let checkpoint = Checkpoint {
            head: stored
                .last()
                .filter(|_| lane.name.head_hash != file.head_hash)
                .map_or(file.head_length, |stored| stored.head),
            file: content.stat.identity,
            moved_to: (found.path != lane.name.path).then(|| lane::escape(&found.path)),
            open,
            encoding: format.encoding.clone(),
            ..Checkpoint::default()
        };
        let mut reader = Self {
            content,
            chunker,
            hasher,
            checkpoint,
            failure,
            cursor: 0,
            has_sent: false,
            has_sent_bytes: false,
        };
        if least.is_some() {
            reader.move_cursor();
        }
        Ok(Start::Ready(Box::new(reader)))
    }

    /// Moves the position past the whole records that end within `length`, and loads none of them.
    pub fn pass_over(&mut self, length: u64, feed: &mut dyn Feed) -> Result<()> {
        let mut filled = Filled::More;
        loop {
            let left = usize::try_from(length.saturating_sub(self.chunker.offset));
            let left = left.unwrap_or(usize::MAX);
            let is_last = filled != Filled::More || self.chunker.pending.len() >= left;
            let newer = self.chunker.pending.split_off(left.min(self.chunker.pending.len()));
            while let Some(piece) = self.chunker.cut()? {
                self.hasher.update(&piece.bytes);
            }
            if is_last && self.chunker.tail() == Tail::Closed {
                self.hasher.update(&self.chunker.flush().bytes);
            }
            self.chunker.pending.extend(newer);
            if is_last {
                let nothing = self.chunker.nothing();
                return self.send(nothing, false, feed);
            }
            feed.wait(Duration::ZERO)?;
            filled = self.fill();
            self.move_cursor();
        }
    }

    pub fn file(&self) -> &File {
        &self.content.file
    }

    /// How the file looked before the latest reads.
    pub fn stamp(&mut self) -> &mut Stamp {
        &mut self.content.stat.stamp
    }

    /// The checkpoint of the last chunk.
    pub fn sent(&self) -> Option<&Checkpoint> {
        self.has_sent.then_some(&self.checkpoint)
    }

    /// Reads about a chunk's worth.
    pub fn fill(&mut self) -> Filled {
        let wanted = self.chunker.wanted();
        let left = self.content.stat.stamp.size.saturating_sub(self.cursor);
        let likely =
            if self.content.compressed { wanted } else { left.min(wanted as u64) as usize };
        let pending = &mut self.chunker.pending;
        pending.reserve_exact(likely);
        let flow = match self
            .failure
            .take()
            .map_or_else(|| open::append(&mut self.content.stream, pending, wanted), Err)
        {
            Ok(Flow::More) => Filled::More,
            Ok(Flow::End) => Filled::End,
            Err(cause) => {
                self.failure = Some(cause);
                Filled::End
            }
        };
        let is_lengthened =
            self.checkpoint.open && pending.first().copied().is_some_and(checkpoint::lengthens);
        if is_lengthened { Filled::Lengthened } else { flow }
    }

    /// Catches `cursor` up with the reads, and returns how far it moved.
    pub fn move_cursor(&mut self) -> u64 {
        let before = self.cursor;
        self.cursor = self.file().stream_position().unwrap_or(before);
        self.cursor.saturating_sub(before)
    }

    /// Sends a chunk, if a record is whole.
    pub fn send_some(&mut self, feed: &mut dyn Feed) -> Result<()> {
        self.chunker.cut()?.map_or(Ok(()), |piece| self.send(piece, false, feed))
    }

    /// At the end of what the file has for now: sends all that later bytes cannot change.
    pub fn send_settled(&mut self, feed: &mut dyn Feed) -> Result<()> {
        while let Some(piece) = self.chunker.cut()? {
            let is_last = matches!(self.chunker.tail(), Tail::Nothing);
            self.send(piece, is_last, feed)?;
        }
        if matches!(self.chunker.tail(), Tail::Closed)
            || (self.failure.is_none() && self.lacks_only_stamp())
        {
            let piece = self.chunker.flush();
            self.send(piece, true, feed)?;
        }
        let Some(cause) = &self.failure else { return Ok(()) };
        Err(self.chunker.locate(chunker::broken(cause, self.content.compressed)))
    }

    /// At the end of a file that will not grow: sends all that is left.
    pub fn send_rest(&mut self, feed: &mut dyn Feed) -> Result<()> {
        self.chunker.half = self.content.stream.finish();
        self.send_settled(feed)?;
        let piece = self.chunker.flush();
        if piece.bytes.is_empty() { Ok(()) } else { self.send(piece, true, feed) }
    }

    fn lacks_only_stamp(&self) -> bool {
        matches!(self.chunker.tail(), Tail::Nothing)
            && self.checkpoint.whole != Some(self.content.stat.stamp)
    }

    fn send(&mut self, mut piece: Piece, is_last: bool, feed: &mut dyn Feed) -> Result<()> {
        if let Some(front) = self.chunker.before_end(&mut piece, feed) {
            self.send(front, false, feed)?;
        }
        self.hasher.update(&piece.bytes[..piece.settled]);
        let checkpoint = &mut self.checkpoint;
        (checkpoint.offset, checkpoint.line) =
            (piece.offset + piece.settled as u64, piece.next_line);
        checkpoint.hash = checkpoint::digest(&self.hasher);
        checkpoint.open = if piece.settled > 0 { piece.open } else { checkpoint.open };
        checkpoint.whole = (is_last && self.failure.is_none()).then_some(self.content.stat.stamp);
        self.has_sent = true;
        self.has_sent_bytes |= !piece.bytes.is_empty();
        feed.send(self.chunker.chunk(piece, checkpoint.to_position()))
    }
}

fn difference(answer: Holds, stored: &Checkpoint) -> Option<String> {
    let loaded = stored.offset;
    match answer {
        Holds::Yes => None,
        Holds::No => Some(format!("has changed within the {loaded} bytes that were loaded")),
        Holds::TooShort => Some(format!("is now shorter than the {loaded} bytes that were loaded")),
        Holds::Lengthened => Some(format!(
            "was loaded to byte {loaded}, in the middle of a line that has grown since"
        )),
    }
}

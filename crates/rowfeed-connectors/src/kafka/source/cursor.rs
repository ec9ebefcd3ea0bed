//! One partition as it is being read: where it stands, and the messages gathered from it.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use rdkafka::Message as _;
use rdkafka::message::{BorrowedHeaders, BorrowedMessage, Headers};
use rowfeed_format::message::{self, Message, Packer};
use rowfeed_model::source::{Chunk, Origin, Position, Stretch};
use rowfeed_model::{Error, Result};

use crate::kafka::Partition;
use crate::kafka::bookmark::{Bookmark, Witness};
use crate::kafka::cluster::Cluster;

pub struct Cursor {
    pub partition: Partition,
    pub lane: String,
    /// Where this turn at the partition began.
    from: u64,
    /// The next offset to load.
    pub next: u64,
    /// The position that the engine was last given, or had.
    sent: Option<u64>,
    /// Where the partition ended when it was taken up, or when a run that ends began.
    pub end: u64,
    last: Option<Witness>,
    /// Reading has started at `last`, which has yet to be seen again.
    pub is_doubted: bool,
    /// The offset at which a strict job stops.
    pub halt: u64,
    /// A message has come, so what the client says of this partition is not from an earlier turn.
    pub is_flowing: bool,
    /// When to ask why the partition is silent before its end.
    pub probe_at: Instant,
    /// The offset of the first message in `bytes`.
    first: u64,
    bytes: Vec<u8>,
}

/// The partition no longer holds what follows the stored position.
pub enum Gap {
    Expired(Range<u64>),
    EndsEarly { stored: u64, end: u64 },
    OtherMessage(u64),
}

impl Cursor {
    /// Starts at the least of the outputs' positions.
    pub fn resume(
        partition: Partition,
        lane: String,
        stored: &[Option<Position>],
        range: &Range<u64>,
    ) -> (Self, Option<Gap>) {
        let offset = |it: &&Option<Position>| it.as_ref().map(|it| it.offset);
        let least = stored.iter().min_by_key(offset).and_then(Option::as_ref);
        let last = least.and_then(|it| Bookmark::of(it).last);
        let last = last.filter(|last| range.contains(&last.offset));
        let offsets = || stored.iter().flatten().map(|it| it.offset);
        let gap = match (offsets().min(), offsets().max()) {
            (_, Some(stored)) if stored > range.end => {
                Some(Gap::EndsEarly { stored, end: range.end })
            }
            (Some(stored), _) if stored < range.start => Some(Gap::Expired(stored..range.start)),
            _ => None,
        };
        let from = least.map_or(range.start, |it| it.offset);
        let cursor = Self {
            partition,
            lane,
            from,
            next: from,
            sent: least.map(|it| it.offset),
            end: range.end,
            last,
            is_doubted: last.is_some(),
            halt: u64::MAX,
            is_flowing: false,
            probe_at: Instant::now(),
            first: 0,
            bytes: Vec::new(),
        };
        (cursor, gap)
    }

    /// Goes on from somewhere else, which has nothing to do with what was read before.
    pub fn jump(&mut self, offset: u64) {
        (self.from, self.next) = (offset, offset);
        (self.sent, self.last, self.is_doubted) = (None, None, false);
    }

    /// Whether a position belongs to this turn, and not to an earlier one.
    pub fn has_passed(&self, offset: u64) -> bool {
        (self.from..=self.next).contains(&offset)
    }

    pub fn fetch_from(&self) -> u64 {
        self.last.filter(|_| self.is_doubted).map_or(self.next, |last| last.offset)
    }

    pub fn is_at_end(&self) -> bool {
        self.next >= self.end && !self.is_doubted
    }

    /// Compares the first message with the last one that was loaded, unless that is compacted away.
    pub fn verify(&mut self, message: &BorrowedMessage<'_>) -> Option<Gap> {
        self.is_doubted = false;
        let found = witness(message, message.timestamp().to_millis());
        let last = self.last.filter(|last| last.offset == found.offset)?;
        (last != found).then_some(Gap::OtherMessage(last.offset))
    }

    /// Gives how many bytes it took.
    pub fn push(&mut self, message: &BorrowedMessage<'_>, packer: &mut Packer) -> Result<usize> {
        let (offset, time) = (message.offset().cast_unsigned(), message.timestamp().to_millis());
        let headers = message.headers().into_iter();
        let headers = headers.flat_map(|all| (0..all.count()).filter_map(|at| header(all, at)));
        let (key, value, before) = (message.key(), message.payload(), self.bytes.len());
        packer.append(&Message { offset, time, key, value }, headers, &mut self.bytes)?;
        if before == 0 {
            self.first = offset;
        }
        (self.next, self.last) = (offset + 1, Some(witness(message, time)));
        Ok(self.bytes.len() - before)
    }

    pub fn gathered(&self) -> usize {
        self.bytes.len()
    }

    /// What has been gathered, if the position has moved.
    pub fn take_chunk(&mut self, packer: &Packer, cluster: &Cluster) -> Option<Chunk> {
        if self.sent.replace(self.next) == Some(self.next) {
            return None;
        }
        let Partition { topic, number } = self.partition.clone();
        let is_only = cluster.has_one_partition(&topic);
        let decoder = packer.decoder(message::Partition { topic, number, is_only });
        let name = self.partition.to_string();
        Some(Chunk {
            origin: Arc::new(Origin { lane: self.lane.clone(), name, decoder }),
            offset: if self.bytes.is_empty() { self.next } else { self.first },
            bytes: std::mem::take(&mut self.bytes),
            line: 0,
            position: Bookmark::position(&cluster.settings.brokers, self.next, self.last),
            stretch: Stretch::Numbered,
        })
    }
}

/// The client panics at a name that is not UTF-8, which Kafka's protocol forbids. That must not
/// block the partition for good.
fn header(headers: &BorrowedHeaders, at: usize) -> Option<(&[u8], Option<&[u8]>)> {
    let header = catch_unwind(AssertUnwindSafe(|| headers.try_get(at))).ok()??;
    Some((header.key.as_bytes(), header.value))
}

fn witness(message: &BorrowedMessage<'_>, time: Option<i64>) -> Witness {
    Witness::of(message.offset().cast_unsigned(), time, message.payload().unwrap_or_default())
}

impl Gap {
    pub fn describe(&self, partition: &Partition) -> String {
        let Partition { topic, number } = partition;
        let what = match self {
            Self::Expired(Range { start, end }) => format!(
                "now starts at offset {end}, so offsets {start} to {} were deleted before they \
                 were loaded",
                end - 1
            ),
            Self::EndsEarly { stored, end } => format!(
                "ends at offset {end}, but was loaded up to {stored}: the topic was recreated, or \
                 has lost messages"
            ),
            Self::OtherMessage(offset) => format!(
                "has another message at offset {offset} than the one that was loaded: the topic \
                 was recreated, or has lost messages"
            ),
        };
        format!("{partition}: partition {number} of {topic} {what}")
    }

    pub fn error(&self, partition: &Partition) -> Error {
        Error::fatal(self.describe(partition)).remedy(
            "go on with what is there by passing --on-gap earliest, or choose a place with \
             `rowfeed positions reset`",
        )
    }
}

//! The poll loop: takes up the partitions that are assigned, and gives the engine their chunks.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::Message as _;
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rowfeed_model::Result;
use rowfeed_model::source::Feed;

use super::cursor::Cursor;
use super::fetcher::Fetcher;
use super::plan::GroupOffsets;
use super::probe;
use super::session::Session;
use crate::kafka::Partition;
use crate::kafka::cluster::{self, Offsets, not_allowed, passing};

const CHUNK_BYTES: usize = 256 << 10;
/// What all partitions together may have gathered.
const GATHERED_BYTES: usize = 2 << 20;
/// With nothing more in the client's queue, what was gathered waits this long for company.
const LINGER: Duration = Duration::from_millis(2);
/// How often everything is sent, and the group's word is heeded.
const TICK: Duration = Duration::from_millis(50);
const SILENCE: Duration = Duration::from_secs(1);
/// A commit to the group can fail unnoticed, so all offsets are copied again this often.
const COPY_AGAIN: Duration = Duration::from_secs(5);

pub struct Reader<'a> {
    session: Session<'a>,
    client: &'a Fetcher,
    /// In the order of their partitions.
    cursors: Vec<Cursor>,
    /// The cursor of the latest message. Messages come in runs.
    current: usize,
    gathered: usize,
    assigned: Option<Arc<BTreeSet<Partition>>>,
    /// In a run that ends, those that have been read to their end.
    finished: Offsets,
    copied: Offsets,
    copied_at: Instant,
}

impl<'a> Reader<'a> {
    pub fn new(session: Session<'a>, client: &'a Fetcher) -> Self {
        Self {
            session,
            client,
            cursors: Vec::new(),
            current: 0,
            gathered: 0,
            assigned: None,
            finished: Offsets::new(),
            copied: Offsets::new(),
            copied_at: Instant::now(),
        }
    }

    pub fn run(mut self, feed: &mut dyn Feed) -> Result<()> {
        let result = self.read(feed);
        if let Some(member) = self.session.member {
            // However it has ended, what was read is good, and the group should hear of it.
            self.send_all(feed).ok();
            let settled = self.settle(feed);
            member.hold(BTreeSet::new());
            return result.and(settled);
        }
        result
    }

    fn read(&mut self, feed: &mut dyn Feed) -> Result<()> {
        loop {
            feed.wait(Duration::ZERO)?;
            self.follow_group(feed)?;
            let is_idle = self.poll(feed)?;
            self.pass_markers()?;
            if is_idle {
                self.probe_silent()?;
            }
            self.send_all(feed)?;
            self.copy_offsets(feed, false)?;
            if self.session.ends.is_some() && self.is_done(feed)? {
                return Ok(());
            }
        }
    }

    /// Polls for one tick, and gives whether the client's queue ran empty.
    fn poll(&mut self, feed: &mut dyn Feed) -> Result<bool> {
        let (client, started, mut is_idle) = (self.client, Instant::now(), false);
        while started.elapsed() < TICK {
            match client.poll(if self.gathered > 0 { LINGER } else { TICK }) {
                // Taking the partitions up again compares them with what was loaded.
                _ if client.context().take_recreation() => self.start_over(feed)?,
                Some(Ok(message)) => self.accept(&message, feed)?,
                Some(Err(error)) => self.mend(error, feed)?,
                None => {
                    is_idle = true;
                    self.send_all(feed)?;
                }
            }
        }
        Ok(is_idle)
    }

    fn accept(&mut self, message: &BorrowedMessage<'_>, feed: &mut dyn Feed) -> Result<()> {
        let (key, offset) = ((message.topic(), message.partition()), message.offset() as u64);
        let order = |it: &Cursor| (it.partition.topic.as_str(), it.partition.number).cmp(&key);
        if self.cursors.get(self.current).is_none_or(|cursor| order(cursor).is_ne()) {
            let Ok(found) = self.cursors.binary_search_by(order) else { return Ok(()) };
            self.current = found;
        }
        let cursor = &mut self.cursors[self.current];
        if cursor.is_doubted
            && let Some(gap) = cursor.verify(message)
        {
            self.session.bridge(cursor, &gap, feed)?;
            return self.start_over(feed);
        }
        cursor.is_flowing = true;
        if offset < cursor.next {
            return Ok(());
        }
        if self.session.ends.is_some() && offset >= cursor.end {
            cursor.next = cursor.next.max(cursor.end);
            return Ok(());
        }
        if offset >= cursor.halt {
            self.session.send(cursor, feed)?;
        }
        self.gathered += cursor.push(message, self.session.packer)?;
        if cursor.gathered() >= CHUNK_BYTES {
            self.gathered = self.gathered.saturating_sub(cursor.gathered());
            self.session.send(cursor, feed)?;
        }
        if self.gathered >= GATHERED_BYTES { self.send_all(feed) } else { Ok(()) }
    }

    fn send_all(&mut self, feed: &mut dyn Feed) -> Result<()> {
        self.gathered = 0;
        self.cursors.iter_mut().try_for_each(|cursor| self.session.send(cursor, feed))
    }

    fn mend(&mut self, error: KafkaError, feed: &mut dyn Feed) -> Result<()> {
        let complaint = self.client.context().complaints.take();
        match error.rdkafka_error_code() {
            // The client reconnects, and the member reports an outage.
            Some(
                Code::BrokerTransportFailure
                | Code::AllBrokersDown
                | Code::Resolve
                | Code::OperationTimedOut
                | Code::Authentication
                | Code::SSL
                | Code::GroupAuthorizationFailed,
            ) => Ok(()),
            // It does not say which partition. Taking them up again finds that out.
            Some(Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation) => {
                self.start_over(feed)
            }
            Some(Code::TopicAuthorizationFailed) => {
                Err(not_allowed(&format!("the topic {}", self.session.plan.topics)))
            }
            // The client goes on after a batch that it cannot read, and that would lose it.
            _ => Err(match complaint {
                Some((_, reason)) => passing(error).context(reason),
                None => passing(error),
            }),
        }
    }

    /// Lets go of every partition, so that the next tick takes each up from its stored position.
    fn start_over(&mut self, feed: &mut dyn Feed) -> Result<()> {
        self.assigned = None;
        self.let_go(feed, |_| true)
    }

    fn follow_group(&mut self, feed: &mut dyn Feed) -> Result<()> {
        let Some(assigned) = self.session.assigned()? else { return Ok(()) };
        if self.assigned.as_ref().is_some_and(|known| Arc::ptr_eq(known, &assigned)) {
            return Ok(());
        }
        self.let_go(feed, |cursor| !assigned.contains(&cursor.partition))?;
        let is_held =
            |it: &Partition| self.cursors.binary_search_by(|c| c.partition.cmp(it)).is_ok();
        let is_new = |it: &&Partition| !is_held(it) && !self.finished.contains_key(it);
        let taken = self.session.take(assigned.iter().filter(is_new).cloned().collect(), feed)?;
        if !taken.is_empty() {
            cluster::learn_leaders(self.client, taken.iter().map(|it| &it.partition));
            let starts = taken.iter().map(|it| (&it.partition, cluster::at(it.fetch_from())));
            self.client.incremental_assign(&cluster::list(starts)?).map_err(passing)?;
            let probe_at = Instant::now() + SILENCE;
            self.cursors.extend(taken.into_iter().map(|mut cursor| {
                cursor.probe_at = probe_at;
                cursor
            }));
            self.cursors.sort_by(|a, b| a.partition.cmp(&b.partition));
            self.tell_group();
        }
        self.assigned = Some(assigned);
        Ok(())
    }

    /// Commits all that was read, and then stops reading some partitions.
    fn let_go(&mut self, feed: &mut dyn Feed, is_meant: impl Fn(&Cursor) -> bool) -> Result<()> {
        if !self.cursors.iter().any(&is_meant) {
            return Ok(());
        }
        self.send_all(feed)?;
        self.settle(feed)?;
        let gone: Vec<Cursor> = self.cursors.extract_if(.., |cursor| is_meant(cursor)).collect();
        self.stop_fetching(&gone)
    }

    fn stop_fetching(&self, gone: &[Cursor]) -> Result<()> {
        let list = cluster::list(gone.iter().map(|it| (&it.partition, cluster::at(it.next))))?;
        self.client.incremental_unassign(&list).map_err(passing)?;
        self.tell_group();
        Ok(())
    }

    fn tell_group(&self) {
        if let Some(member) = self.session.member {
            member.hold(self.cursors.iter().map(|it| it.partition.clone()).collect());
        }
    }

    /// Returns once all that was sent is committed, and the group has been told.
    fn settle(&mut self, feed: &mut dyn Feed) -> Result<()> {
        feed.claim(&[])?;
        self.copy_offsets(feed, true)
    }

    /// The client hands out no transaction markers, but its position passes them.
    fn pass_markers(&mut self) -> Result<()> {
        if self.cursors.is_empty() {
            return Ok(());
        }
        let positions = cluster::offsets(&self.client.position().map_err(passing)?)?;
        for cursor in self.cursors.iter_mut().filter(|cursor| cursor.is_flowing) {
            let limit = if self.session.ends.is_some() { cursor.end } else { u64::MAX };
            let position = positions.get(&cursor.partition).copied().unwrap_or(0);
            cursor.next = cursor.next.max(position.min(limit));
        }
        Ok(())
    }

    /// What lies before a partition's end may all be compacted away, or aborted.
    fn probe_silent(&mut self) -> Result<()> {
        let is_silent = |it: &&mut Cursor| !it.is_at_end() && it.probe_at <= Instant::now();
        let mut silent: Vec<&mut Cursor> = self.cursors.iter_mut().filter(is_silent).collect();
        let Some(topic) = silent.first().map(|it| it.partition.topic.clone()) else {
            return Ok(());
        };
        silent.retain(|cursor| cursor.partition.topic == topic);
        let exhausted = probe::exhausted(self.session.plan, &silent)?;
        for cursor in silent {
            cursor.probe_at = Instant::now() + 3 * SILENCE;
            if exhausted.contains(&cursor.partition.number) {
                (cursor.next, cursor.is_doubted) = (cursor.next.max(cursor.end), false);
            }
        }
        Ok(())
    }

    /// Tells the group how far the target has committed.
    fn copy_offsets(&mut self, feed: &mut dyn Feed, is_last: bool) -> Result<()> {
        let role = self.session.plan.group.offsets;
        let Some(member) = self.session.member.filter(|_| role != GroupOffsets::Unused) else {
            return Ok(());
        };
        if is_last || self.copied_at.elapsed() > COPY_AGAIN {
            (self.copied, self.copied_at) = (Offsets::new(), Instant::now());
        }
        let mut moved = Offsets::new();
        for cursor in &self.cursors {
            let committed = feed.committed(&cursor.lane);
            if self.copied.get(&cursor.partition) != Some(&committed)
                && cursor.has_passed(committed)
            {
                moved.insert(cursor.partition.clone(), committed);
            }
        }
        // If this fails, the next owner reads a little again, or a tool shows some lag.
        member.commit(&moved, CommitMode::Async).ok();
        self.copied.append(&mut moved);
        Ok(())
    }

    /// Whether every partition is loaded as far as it went at the start, by whichever instance.
    fn is_done(&mut self, feed: &mut dyn Feed) -> Result<bool> {
        if !self.cursors.iter().all(Cursor::is_at_end) {
            return Ok(false);
        }
        self.finished.extend(self.cursors.iter().map(|it| (it.partition.clone(), it.next)));
        self.let_go(feed, |_| true)?;
        Ok(self.assigned.is_some() && self.session.are_others_done(&self.finished, feed)?)
    }
}

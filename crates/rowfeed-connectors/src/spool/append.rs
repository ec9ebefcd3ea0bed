//! The senders' side of a spool, and the state that its threads share.
//!
//! An append only copies into the open group. The writer takes that group whole, so the slower
//! the disk syncs, the more appends share one sync.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;
use std::{fmt, io};

use foldhash::HashSet;
use rowfeed_model::Error;

use super::ids::{self, Id, Window};

/// Appends wait for the writer once the open group is this large.
const GROUP_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenFull {
    Wait,
    Refuse,
}

/// Why events must not be acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refused {
    /// They were not kept. Only [`WhenFull::Refuse`] gives this.
    Full,
    /// The job is stopping, or the spool has failed.
    Closed,
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full => "the spool is full",
            Self::Closed => "the spool is closed",
        })
    }
}

impl From<Refused> for io::Error {
    fn from(refused: Refused) -> Self {
        Self::new(io::ErrorKind::ConnectionAborted, refused.to_string())
    }
}

/// Stands for an append. Once it is durable, so is every earlier one that waited for room.
#[derive(Clone, Debug, Default)]
pub struct Ticket(Arc<OnceLock<Result<(), Refused>>>);

impl Ticket {
    pub(super) fn durable() -> Self {
        Self(Arc::new(Ok(()).into()))
    }

    pub(super) fn settle(&self, outcome: Result<(), Refused>) {
        self.0.get_or_init(|| outcome);
    }
}

/// Adds events to a spool, from any thread.
#[derive(Clone)]
pub struct Appender(pub(super) Arc<Shared>);

impl Appender {
    /// Takes whole events, all or none. If `id` came before, they are dropped and counted, and the
    /// ticket stands for the first copy.
    pub fn append<'e>(
        &self,
        events: impl Into<Cow<'e, [u8]>>,
        id: Option<&[u8]>,
        when_full: WhenFull,
    ) -> Result<Ticket, Refused> {
        let (shared, events, id) = (&*self.0, events.into(), id.map(ids::digest));
        let mut state = shared.state();
        loop {
            if state.is_closed {
                return Err(Refused::Closed);
            }
            let is_repeat = id.is_some_and(|id| state.knows(&id));
            if is_repeat || events.is_empty() {
                state.repeats += u64::from(is_repeat);
                state.must_keep |= when_full == WhenFull::Wait;
                return Ok(state.latest.clone());
            }
            let is_full = state.is_disk_full || state.used() >= shared.limit;
            if is_full && when_full == WhenFull::Refuse {
                return Err(Refused::Full);
            }
            if !is_full && state.open.events.len() < GROUP_BYTES {
                break;
            }
            state = shared.room.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        if state.open.events.is_empty() {
            state.latest = state.open.ticket.clone();
            shared.work.notify_one();
        }
        match events {
            // A large message becomes the group's buffer, so that it is not held twice.
            Cow::Owned(mut events) if events.len() > GROUP_BYTES => {
                events.splice(..0, state.open.events.iter().copied());
                state.open.events = events;
            }
            events => state.open.events.extend_from_slice(&events),
        }
        state.unsynced_ids.extend(id);
        state.open.ids.extend(id);
        state.must_keep |= when_full == WhenFull::Wait;
        Ok(state.latest.clone())
    }

    /// Returns once the events are on disk, and only then may they be acknowledged.
    pub fn wait_durable(&self, ticket: Ticket) -> Result<(), Refused> {
        let mut state = self.0.state();
        if Arc::ptr_eq(&state.open.ticket.0, &ticket.0) && !state.open.is_awaited {
            state.open.is_awaited = true;
            self.0.work.notify_one();
        }
        drop(state);
        *ticket.0.wait()
    }

    pub fn is_open(&self) -> bool {
        !self.0.state().is_closed
    }

    /// Refuses further appends. Those already taken are still written.
    pub fn close(&self) {
        self.0.close();
    }
}

pub(super) struct Shared {
    state: Mutex<State>,
    /// How many bytes the segments may take.
    pub limit: u64,
    /// Wakes the writer.
    pub work: Condvar,
    /// Wakes appends that wait.
    pub room: Condvar,
    /// Wakes the reader.
    pub grown: Condvar,
}

impl Shared {
    pub fn new(state: State, limit: u64) -> Self {
        let (work, room, grown) = Default::default();
        Self { state: Mutex::new(state), limit, work, room, grown }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits on one of its own signals while `condition` holds, but no longer than `limit`.
    pub fn wait_while(
        &self,
        signal: &Condvar,
        limit: Duration,
        condition: impl FnMut(&mut State) -> bool,
    ) -> MutexGuard<'_, State> {
        let waited = signal.wait_timeout_while(self.state(), limit, condition);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    pub fn close(&self) {
        self.state().is_closed = true;
        [&self.work, &self.room, &self.grown].into_iter().for_each(Condvar::notify_all);
    }
}

pub(super) struct State {
    pub open: Group,
    /// Of the newest group that holds events, written or not.
    pub latest: Ticket,
    /// Of the open group and the one being written.
    pub unsynced_ids: HashSet<Id>,
    /// Whether a sender of those two groups cannot be told that the disk is full.
    pub must_keep: bool,
    pub window: Window,
    /// Oldest first. The last is being written.
    pub segments: VecDeque<Segment>,
    /// What the segments take, with the group being written.
    pub stored: u64,
    /// The lane offset up to which events are on disk.
    pub durable: u64,
    /// The lane offset up to which every output has committed.
    pub released: u64,
    /// How many messages were dropped as resent.
    pub repeats: u64,
    pub is_disk_full: bool,
    pub is_closed: bool,
    pub failure: Option<Error>,
}

#[derive(Clone, Copy)]
pub(super) struct Segment {
    pub start: u64,
    pub size: u64,
}

/// The appends that will share a frame.
#[derive(Default)]
pub(super) struct Group {
    pub events: Vec<u8>,
    pub ids: Vec<Id>,
    pub ticket: Ticket,
    pub is_awaited: bool,
}

impl State {
    pub fn new(segments: VecDeque<Segment>, durable: u64, released: u64, window: Window) -> Self {
        Self {
            open: Group::default(),
            latest: Ticket::durable(),
            unsynced_ids: HashSet::default(),
            must_keep: false,
            window,
            stored: segments.iter().map(|segment| segment.size).sum(),
            segments,
            durable,
            released,
            repeats: 0,
            is_disk_full: false,
            is_closed: false,
            failure: None,
        }
    }

    pub fn used(&self) -> u64 {
        self.stored + self.open.events.len() as u64
    }

    fn knows(&mut self, id: &Id) -> bool {
        self.unsynced_ids.contains(id) || self.window.contains(id, ids::now())
    }
}

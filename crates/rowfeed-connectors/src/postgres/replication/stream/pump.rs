//! The thread that owns the replication connection, and so keeps it alive while the target is slow.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{SyncSender, TrySendError};
use std::thread;
use std::time::{Duration, Instant};

use rowfeed_model::time::Timestamp;
use rowfeed_model::{Error, Result};

use super::super::pgoutput::{Cursor, malformed};
use super::super::session::classify;
use super::cutter::{Cutter, Piece};
use super::idle::Idle;
use super::{EPOCH_SECONDS, Translator};
use crate::postgres::client::{Arrival, Outflow};

/// The server writes each message to the socket by itself. Waking a reader for each costs it more
/// than decoding does, so we let them gather. A Unix socket has room for fewer.
const TCP_PAUSE: Duration = Duration::from_millis(1);
const LOCAL_PAUSE: Duration = Duration::from_micros(250);
/// A read this large shows that we are behind the socket, and need no pause.
const FULL_READ: usize = 192 << 10;
/// A stream that never goes quiet has its transactions passed on at this age.
const LINGER: Duration = Duration::from_millis(20);
const WAKE_EVERY: Duration = Duration::from_millis(50);
const WAIT_FOR_ROOM: Duration = Duration::from_millis(2);
/// The least time between two reports of progress.
const REPORT_EVERY: Duration = Duration::from_millis(100);
/// How long the server gets to take in the last report, and let go of the slot.
const FAREWELL: Duration = Duration::from_secs(1);

/// What the reading thread tells the pump.
#[derive(Default)]
pub struct Signals {
    /// The position that every output has committed.
    pub committed: AtomicU64,
    pub quit: AtomicBool,
}

pub struct Pump<'a> {
    flow: Outflow<'a>,
    signals: &'a Signals,
    cutter: Cutter,
    status_interval: Duration,
    reported_at: Instant,
    /// What the server takes for confirmed, and for applied.
    reported: (u64, u64),
}

impl<'a> Pump<'a> {
    pub fn new(flow: Outflow<'a>, signals: &'a Signals, cutter: Cutter, every: Duration) -> Self {
        let reported_at = Instant::now();
        Self { flow, signals, cutter, status_interval: every, reported_at, reported: (0, 0) }
    }

    /// Streams up to `until`, closes `pieces`, and goes on reporting until it is told to quit.
    pub fn run(
        mut self,
        translator: &mut dyn Translator,
        until: u64,
        pieces: SyncSender<Piece>,
    ) -> Result<()> {
        let streamed = self.stream(translator, until, &pieces);
        // The transactions before a failure are good.
        if self.cutter.due().is_some() || streamed.is_ok() {
            self.cutter.cut();
        }
        let delivered = self.deliver(&pieces);
        drop(pieces);
        while !self.is_dismissed() && self.report_if_due().is_ok() {
            thread::sleep(WAIT_FOR_ROOM);
        }
        // An unheard confirmation only leaves the server with some WAL, until the next run.
        self.say_farewell().ok();
        streamed.and(delivered)
    }

    fn stream(
        &mut self,
        translator: &mut dyn Translator,
        until: u64,
        pieces: &SyncSender<Piece>,
    ) -> Result<()> {
        let pause = if self.flow.is_local() { LOCAL_PAUSE } else { TCP_PAUSE };
        let (mut idle, mut at_hand) = (Idle::new(Instant::now()), 0);
        while !self.cutter.has_reached(until) {
            match self.flow.arrival().map_err(classify)? {
                Arrival::Data(message) => {
                    if let Some(seen) = take(message, translator, &mut self.cutter)? {
                        self.answer_ping(seen)?;
                    }
                }
                Arrival::Pending(length) => {
                    if self.is_dismissed() {
                        break;
                    }
                    translator.admit(length)?;
                    self.report_if_due()?;
                    if (1..FULL_READ).contains(&at_hand) {
                        thread::sleep(pause);
                    }
                    let due = self.cutter.due();
                    let timeout = if due.is_some() { Duration::ZERO } else { WAKE_EVERY };
                    at_hand = self.flow.wait(timeout).map_err(classify)?;
                    let now = Instant::now();
                    if due.is_some_and(|since| at_hand == 0 || now > since + LINGER) {
                        idle = Idle::new(now);
                        self.cutter.cut();
                    } else if due.is_none() && idle.should_store(self.cutter.lead(), now) {
                        self.cutter.cut();
                    }
                }
                Arrival::End => return Err(Error::transient("the source has ended the stream")),
            }
            self.deliver(pieces)?;
        }
        Ok(())
    }

    #[inline]
    fn deliver(&mut self, pieces: &SyncSender<Piece>) -> Result<()> {
        while let Some(mut piece) = self.cutter.take() {
            while let Err(TrySendError::Full(back)) = pieces.try_send(piece) {
                piece = back;
                self.report_if_due()?;
                thread::sleep(WAIT_FOR_ROOM);
            }
        }
        Ok(())
    }

    fn is_dismissed(&self) -> bool {
        self.signals.quit.load(Ordering::Acquire)
    }

    fn report_if_due(&mut self) -> Result<()> {
        let committed = self.signals.committed.load(Ordering::Acquire);
        let is_told = (committed, self.applied(committed)) == self.reported;
        let interval = if is_told { self.status_interval } else { REPORT_EVERY };
        if self.reported_at.elapsed() < interval {
            return Ok(());
        }
        self.report(self.cutter.reached(), committed)
    }

    /// A small move without records may never be stored. Reporting it as applied frees no WAL, but
    /// shows those who wait, such as `verify`, that the target lacks nothing.
    fn applied(&self, committed: u64) -> u64 {
        let (cutter, reached) = (&self.cutter, self.cutter.reached());
        let is_settled = cutter.due().is_none() && committed + cutter.lead() >= reached;
        if is_settled { reached.max(committed) } else { committed }
    }

    /// A server that is shutting down waits until all that it sent is confirmed or, if nothing is
    /// confirmed, received. It must not wait for a target, which may be that very server.
    fn answer_ping(&mut self, seen: u64) -> Result<()> {
        self.report(seen, 0)
    }

    /// It never asks for an answer, so that each unasked keepalive lies between two transactions.
    fn report(&mut self, received: u64, committed: u64) -> Result<()> {
        let now = Timestamp::now();
        let micros = (now.seconds - EPOCH_SECONDS) * 1_000_000 + i64::from(now.nanos / 1000);
        let applied = self.applied(committed);
        let fields = [received, committed, applied, micros.cast_unsigned()].map(u64::to_be_bytes);
        (self.reported_at, self.reported) = (Instant::now(), (committed, applied));
        self.flow.send(&[b"r", fields.as_flattened(), &[0]].concat()).map_err(classify)
    }

    fn say_farewell(&mut self) -> Result<()> {
        self.report(self.cutter.reached(), self.signals.committed.load(Ordering::Acquire))?;
        self.flow.ask_to_end().map_err(classify)?;
        while self.reported_at.elapsed() < FAREWELL {
            match self.flow.arrival().map_err(classify)? {
                Arrival::Data(_) => {}
                Arrival::Pending(_) => _ = self.flow.wait(WAKE_EVERY).map_err(classify)?,
                Arrival::End => break,
            }
        }
        Ok(())
    }
}

/// Takes one message of the stream. If it wants an answer, gives how far the server has come.
#[inline]
fn take(message: &[u8], translator: &mut dyn Translator, out: &mut Cutter) -> Result<Option<u64>> {
    let mut rest = Cursor(message);
    match (rest.array(), rest.u64()) {
        (Some([b'w']), Some(lsn)) => {
            let _end_and_clock = rest.array::<16>().ok_or_else(malformed)?;
            translator.admit(rest.0.len())?;
            translator.translate(lsn, rest.0, out).map(|()| None)
        }
        (Some([b'k']), Some(sent)) => {
            let [_clock @ .., wants_answer] = rest.array::<9>().ok_or_else(malformed)?;
            if translator.marks_commits() {
                out.pass(sent);
            } else if wants_answer == 0 {
                out.commit(sent);
            }
            Ok((wants_answer != 0).then_some(sent))
        }
        _ => Err(malformed()),
    }
}

//! Reads a slot's stream, and hands it to the engine.

mod cutter;
mod idle;
mod pump;

use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use rowfeed_model::source::{Chunk, Feed, Origin, Stretch};
use rowfeed_model::{Error, ErrorKind, Result};

use cutter::Piece;
pub use cutter::{Cutter, Mark};
use pump::{Pump, Signals};

use super::bookmark::Bookmark;
use crate::postgres::client::Outflow;

/// When PostgreSQL's clock starts, at the year 2000.
pub const EPOCH_SECONDS: i64 = 946_684_800;
const WAITING_PIECES: usize = 4;
const WAKE_EVERY: Duration = Duration::from_millis(50);

/// Turns an output plugin's messages into records.
pub trait Translator: Send {
    /// `lsn` is a position only if the message is that of a commit.
    fn translate(&mut self, lsn: u64, message: &[u8], out: &mut Cutter) -> Result<()>;

    /// Whether it can tell which message ends a transaction. If not, a transaction is known to have
    /// ended only when the server says, unasked, that it is waiting for more WAL.
    fn marks_commits(&self) -> bool {
        true
    }

    /// Refuses a message that is too long, before it is in memory.
    fn admit(&self, _length: usize) -> Result<()> {
        Ok(())
    }
}

/// The way from a lane's pieces to the engine.
pub struct Outlet<'a> {
    pub feed: &'a mut dyn Feed,
    pub origin: Arc<Origin>,
    pub bookmark: Bookmark,
}

impl Outlet<'_> {
    pub fn drain(&mut self, cutter: &mut Cutter) -> Result<()> {
        std::iter::from_fn(|| cutter.take()).try_for_each(|piece| self.send(piece))
    }

    /// Returns once all that was sent is written and, unless a transaction is open, committed.
    pub fn flush(&mut self) -> Result<()> {
        self.feed.claim(&[&self.origin.lane]).map(drop)
    }

    /// Commits these records with the bookmark, without moving the position.
    pub fn store(&mut self, offset: u64, bytes: Vec<u8>) -> Result<()> {
        let to = Mark { offset, last: self.bookmark.last };
        self.send(Piece { bytes, stretch: Stretch::Transactions, from: offset, to })?;
        self.flush()
    }

    fn send(&mut self, Piece { bytes, stretch, from, to }: Piece) -> Result<()> {
        self.bookmark.last = to.last;
        let position = self.bookmark.at(to.offset);
        let origin = Arc::clone(&self.origin);
        self.feed.send(Chunk { origin, bytes, offset: from, line: 1, position, stretch })
    }
}

pub struct Stream<'a> {
    pub flow: Outflow<'a>,
    pub translator: Box<dyn Translator>,
    pub cutter: Cutter,
    pub status_interval: Duration,
    /// The position at which it ends.
    pub until: u64,
}

impl Stream<'_> {
    /// `watch` is called often between transactions, and urgently after the stream has failed. Its
    /// error takes the stream's place.
    pub fn read(
        self,
        outlet: &mut Outlet<'_>,
        watch: &mut dyn FnMut(bool) -> Result<()>,
    ) -> Result<()> {
        let Self { flow, mut translator, cutter, status_interval, until } = self;
        let signals = &Signals::default();
        let (sender, pieces) = mpsc::sync_channel(WAITING_PIECES);
        let confirm = |outlet: &Outlet<'_>| {
            signals.committed.store(outlet.feed.committed(&outlet.origin.lane), Ordering::Release);
        };
        confirm(outlet);
        let (passed_on, pumped) = thread::scope(|scope| {
            let pump = Pump::new(flow, signals, cutter, status_interval);
            let pump = scope.spawn(move || pump.run(&mut *translator, until, sender));
            let mut is_midway = false;
            let mut pass_on = || loop {
                match pieces.recv_timeout(WAKE_EVERY) {
                    Ok(piece) => {
                        is_midway = piece.stretch == Stretch::OpenTransaction;
                        outlet.send(piece)?;
                    }
                    Err(mpsc::RecvTimeoutError::Timeout) => outlet.feed.wait(Duration::ZERO)?,
                    Err(mpsc::RecvTimeoutError::Disconnected) => return Ok(()),
                }
                confirm(outlet);
                if !is_midway {
                    watch(false)?;
                }
            };
            let passed_on: Result<()> = pass_on();
            drop(pieces);
            let flushed = outlet.flush();
            confirm(outlet);
            signals.quit.store(true, Ordering::Release);
            (passed_on.and(flushed), pump.join())
        });
        passed_on?;
        let pumped = pumped.unwrap_or_else(|_| Err(Error::fatal("the stream's thread crashed")));
        if pumped.as_ref().is_err_and(|error| error.kind == ErrorKind::Fatal) {
            watch(true)?;
        }
        pumped
    }
}

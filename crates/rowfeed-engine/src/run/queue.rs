//! What the source's thread, the workers and the writer pass one another, and the bound on it.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use crossbeam_channel::{Receiver, Sender};
use foldhash::HashMap;
use rowfeed_model::source::{History, Position};
use rowfeed_model::{Error, Result};

use crate::shape::{Piece, Route};

const MIN_BATCH_BYTES: usize = 8 << 20;
const MAX_BATCH_BYTES: usize = 36 << 20;
/// A bulk write pays for itself only with a few thousand rows.
const BYTES_PER_TABLE: usize = 1536 << 10;

/// The weight of the pieces that are written together, if their rows go to so many tables.
pub fn batch_bytes(tables: usize) -> usize {
    tables.saturating_mul(BYTES_PER_TABLE).clamp(MIN_BATCH_BYTES, MAX_BATCH_BYTES)
}

/// From the source to the writer, in the source's order.
pub enum Message {
    /// A piece that a worker will finish.
    Piece(Receiver<Result<Piece>>),
    Claim(Vec<String>, Sender<Vec<Vec<Option<Position>>>>),
    History(Sender<History>),
}

/// From the source to any worker.
pub struct Work {
    pub piece: Piece,
    pub done: Sender<Result<Piece>>,
}

/// From a worker to the writer, which alone talks to databases.
pub struct RouteRequest {
    pub output: usize,
    pub name: String,
    pub reply: Sender<Route>,
}

#[derive(Default)]
pub struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
pub struct State {
    /// The weight of the encoded pieces that are not yet written.
    pub waiting_bytes: usize,
    /// The latest batch's limit. There is room for that batch, the next, and a little more.
    pub batch_bytes: usize,
    /// By lane, the offset that every output has committed.
    pub committed: HashMap<String, u64>,
    /// The writer has gone, and this attempt is over.
    pub closed: bool,
}

impl Shared {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state());
        self.changed.notify_all();
    }

    pub fn wait_for_room(&self) -> Result<()> {
        let is_full = |state: &mut State| {
            let room = 2 * state.batch_bytes.max(MIN_BATCH_BYTES) + MIN_BATCH_BYTES / 2;
            state.waiting_bytes > room && !state.closed
        };
        let state = self.changed.wait_while(self.state(), is_full);
        if state.unwrap_or_else(PoisonError::into_inner).closed {
            Err(writer_gone())
        } else {
            Ok(())
        }
    }
}

/// Nobody sees this error: the writer's own is reported instead.
pub fn writer_gone() -> Error {
    Error::transient("the writer has stopped")
}

//! What the source's thread, the workers and the writer pass one another, and the bound on it.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use crossbeam_channel::{Receiver, Sender};
use foldhash::HashMap;
use rowfeed_model::source::Position;
use rowfeed_model::{Error, Result};

use crate::shape::{Piece, Route};

/// The source waits while encoded pieces of this many bytes await the writer.
const MAX_WAITING_BYTES: usize = 20 << 20;

/// From the source to the writer, in the source's order.
pub enum Message {
    /// A piece that a worker will finish.
    Piece(Receiver<Result<Piece>>),
    Claim(Vec<String>, Sender<Vec<Vec<Option<Position>>>>),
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
    pub waiting_bytes: usize,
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
        let is_full = |state: &mut State| state.waiting_bytes > MAX_WAITING_BYTES && !state.closed;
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

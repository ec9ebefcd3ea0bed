//! Bounds the memory that all connections together spend on messages.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// Bytes shared among connections.
///
/// Connections that each hold half a message could wait for one another for ever. So one at a time
/// may overdraw, which also lets through a message that is larger than the whole budget.
pub struct Budget {
    capacity: usize,
    state: Mutex<State>,
    freed: Condvar,
}

#[derive(Default)]
struct State {
    used: usize,
    is_overdrawn: bool,
    waiting: usize,
}

/// One connection's part of a budget.
#[derive(Default)]
pub struct Share {
    bytes: usize,
    /// While it overdraws, its bytes are not counted.
    overdraws: bool,
}

impl Share {
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Budget {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, state: Mutex::default(), freed: Condvar::new() }
    }

    /// Waits until the share can be `bytes`. Shrinking never waits.
    pub fn resize(&self, share: &mut Share, bytes: usize) {
        if bytes == share.bytes {
            return;
        }
        let mut state = self.state();
        let counted = if share.overdraws { 0 } else { share.bytes };
        let fits = |state: &State| (state.used - counted).saturating_add(bytes) <= self.capacity;
        if !share.overdraws {
            state.waiting += 1;
            let waited = self.freed.wait_while(state, |it| it.is_overdrawn && !fits(it));
            state = waited.unwrap_or_else(PoisonError::into_inner);
            state.waiting -= 1;
        }
        let overdraws = !fits(&state);
        state.used = state.used - counted + if overdraws { 0 } else { bytes };
        if overdraws != share.overdraws {
            state.is_overdrawn = overdraws;
        }
        *share = Share { bytes, overdraws };
        if state.waiting > 0 {
            self.freed.notify_all();
        }
    }

    pub fn is_contended(&self) -> bool {
        self.state().waiting > 0
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[test]
    fn growing_shares_all_finish_within_the_budget_and_one_message() {
        let (budget, held, peak) = (Budget::new(100), AtomicUsize::new(0), AtomicUsize::new(0));
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    let mut share = Share::default();
                    for _ in 0..50 {
                        for step in 1..=15 {
                            budget.resize(&mut share, step * 10);
                            peak.fetch_max(held.fetch_add(10, SeqCst) + 10, SeqCst);
                            std::thread::yield_now();
                        }
                        held.fetch_sub(150, SeqCst);
                        budget.resize(&mut share, 0);
                    }
                });
            }
        });
        assert!((150..=250).contains(&peak.into_inner()));
        let state = budget.state();
        assert_eq!((state.used, state.is_overdrawn), (0, false));
    }
}

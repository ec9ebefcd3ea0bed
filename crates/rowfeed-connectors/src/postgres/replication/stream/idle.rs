//! When to store a position that has moved without any record, so that the server can free its WAL.
//!
//! If the target is on the source's server, storing a position moves it again. Small moves are
//! therefore stored ever more rarely, and at last not at all. The first few are needed: a slot lets
//! go of WAL only once a later note of the running transactions is confirmed.

use std::time::{Duration, Instant};

const FIRST_DELAY: Duration = Duration::from_secs(1);
const LAST_DELAY: Duration = Duration::from_secs(64);
/// More than storing a position can cause.
const LARGE_MOVE: u64 = 256 << 10;

pub struct Idle {
    stored_at: Instant,
    delay: Duration,
}

impl Idle {
    pub fn new(now: Instant) -> Self {
        Self { stored_at: now, delay: FIRST_DELAY }
    }

    pub fn should_store(&mut self, moved: u64, now: Instant) -> bool {
        let waited = now - self.stored_at;
        if moved >= LARGE_MOVE && waited >= FIRST_DELAY {
            *self = Self::new(now);
        } else if moved > 0 && waited >= self.delay && self.delay <= LAST_DELAY {
            *self = Self { stored_at: now, delay: self.delay * 2 };
        } else {
            return false;
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_echo_dies_out_and_real_traffic_is_still_stored() {
        let start = Instant::now();
        let mut idle = Idle::new(start);
        let mut stores = |moved, second| idle.should_store(moved, start + FIRST_DELAY * second);
        let echoes: Vec<u32> = (0..1000).filter(|&second| stores(300, second)).collect();
        assert_eq!(echoes, [1, 3, 7, 15, 31, 63, 127]);
        assert!(stores(LARGE_MOVE, 1000) && !stores(LARGE_MOVE, 1000) && stores(300, 1001));
    }
}

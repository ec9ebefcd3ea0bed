//! Finds, for a build and machine of any speed, when to strike and how much work to supply, so
//! that blows fall all over a load: before its first commit, around one, and after some.

use std::time::{Duration, Instant};

use super::files;
use super::ledger::Ledger;
use crate::support::{Running, Scene};

/// Enough for several commits, however fast they come.
const MAX_BACKLOG: u64 = 320_000;

pub struct Pace {
    random: fastrand::Rng,
    /// How many records are kept waiting.
    backlog: u64,
    /// The longest that a load is left alone.
    horizon: Duration,
}

impl Pace {
    pub fn new() -> Self {
        Self { random: super::random(), backlog: 40_000, horizon: Duration::from_millis(1500) }
    }

    /// A ledger whose late field appears within the first backlog.
    pub fn ledger(&mut self) -> Ledger {
        Ledger::new().late_from(self.random.u64(1..self.backlog))
    }

    pub fn top_up(&mut self, scene: &Scene, ledger: &mut Ledger, committed: u64) {
        let missing = (committed + self.backlog).saturating_sub(ledger.issued());
        files::scatter(scene, ledger, missing, &mut self.random);
    }

    /// Lets it work for a random time. Returns false if it has run out of work instead.
    pub fn let_run(&mut self, running: &mut Running) -> bool {
        let (start, time) = (Instant::now(), self.horizon.mul_f64(self.random.f64()));
        while start.elapsed() < time {
            if running.has_ended() {
                self.horizon = self.horizon.min(start.elapsed() * 2);
                self.backlog = MAX_BACKLOG.min(self.backlog * 2);
                return false;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        true
    }

    /// Steers towards a commit before every other blow.
    pub fn learn(&mut self, has_committed: bool) {
        self.horizon = self.horizon.mul_f64(if has_committed { 0.8 } else { 1.3 });
    }
}

//! A request to stop, shared by a job's threads.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::{Error, Result};

/// How long work in flight may go on after the request, so that it can still commit.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<(Mutex<Option<Instant>>, Condvar)>);

impl Stop {
    pub fn request(&self) {
        let (since, changed) = &*self.0;
        since.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_with(Instant::now);
        changed.notify_all();
    }

    pub fn is_requested(&self) -> bool {
        self.since().is_some()
    }

    /// Whether even a statement that is under way should now be abandoned.
    pub fn is_overdue(&self) -> bool {
        self.since().is_some_and(|since| since.elapsed() > GRACE)
    }

    /// Sleeps, but fails as soon as a stop is requested.
    pub fn sleep(&self, duration: Duration) -> Result<()> {
        let (since, changed) = &*self.0;
        let since = since.lock().unwrap_or_else(PoisonError::into_inner);
        let (since, _) = changed
            .wait_timeout_while(since, duration, |since| since.is_none())
            .unwrap_or_else(PoisonError::into_inner);
        since.map_or(Ok(()), |_| Err(Error::stopped()))
    }

    fn since(&self) -> Option<Instant> {
        *self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

//! Sees rows arrive, from a connection of its own.

use std::ops::Range;
use std::path::Path;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use rowfeed_connectors::postgres::client::Client;
use rusqlite::Connection;

use crate::Result;

/// A thousand records a second.
const PACE: Duration = Duration::from_millis(1);
const POLL: Duration = Duration::from_millis(2);
/// A position that stands this long may be the last.
const LULL: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(30);

pub enum Watch {
    Postgres(Box<Client>),
    Sqlite(Connection),
}

impl Watch {
    pub fn sqlite(path: &Path) -> Result<Self> {
        Ok(Self::Sqlite(Connection::open(path)?))
    }

    /// When the commit came that brought `events` to `rows`.
    ///
    /// Counting rows would slow the load, so this follows the position that commits with them.
    pub fn last_commit(&mut self, rows: i64) -> Result<Instant> {
        self.last_move("SELECT max(position) FROM rowfeed_positions", rows)
    }

    /// The same for a loader without positions, by the table's size. That errs in its favour.
    pub fn last_growth(&mut self, rows: i64) -> Result<Instant> {
        self.last_move("SELECT pg_relation_size('events')", rows)
    }

    fn last_move(&mut self, progress: &str, rows: i64) -> Result<Instant> {
        let (mut position, mut moved) = (None, Instant::now());
        // A loader that has only paused must not be held up by one count after another.
        let mut next_count = moved;
        while moved.elapsed() < PATIENCE {
            // The table of positions may not be there yet.
            let now = self.text(progress).ok();
            if now != position {
                (position, moved) = (now, Instant::now());
            } else if moved.elapsed() > LULL && Instant::now() > next_count {
                let counted =
                    self.text(&format!("SELECT count(*) || ' at ' || ({progress}) FROM events"));
                if counted.ok() == position.as_ref().map(|at| format!("{rows} at {at}")) {
                    return Ok(moved);
                }
                next_count = Instant::now() + LULL * 4;
            }
            sleep(POLL);
        }
        Err(format!("the table never came to {rows} rows").into())
    }

    /// Has `send` send records as they fall due, and gives the 99th percentile of the seconds from
    /// then until their rows show. Ids count from 1, and commit in order.
    pub fn p99(
        &mut self,
        records: usize,
        mut send: impl FnMut(Range<usize>) -> Result<()>,
    ) -> Result<f64> {
        let start = Instant::now();
        let due = |index: usize| start + PACE * index as u32;
        let mut delays = thread::scope(|scope| -> Result<Vec<Duration>> {
            let delays = scope.spawn(|| {
                let mut delays = Vec::new();
                while delays.len() < records && due(records).elapsed() < PATIENCE {
                    let visible = self.text("SELECT coalesce(max(id), 0) FROM events");
                    let visible = visible.ok().and_then(|id| id.parse().ok()).unwrap_or(0);
                    delays.extend((delays.len()..visible).map(|index| due(index).elapsed()));
                    sleep(POLL);
                }
                delays
            });
            let mut sent = 0;
            while sent < records {
                sleep(due(sent).saturating_duration_since(Instant::now()));
                let end = records.min(start.elapsed().div_duration_f64(PACE) as usize + 1);
                send(sent..end)?;
                sent = end;
            }
            Ok(delays.join().map_err(|_| "the watcher panicked")?)
        })?;
        if delays.len() < records {
            return Err(format!("only {} of {records} rows showed", delays.len()).into());
        }
        delays.sort();
        Ok(delays[records * 99 / 100].as_secs_f64())
    }

    /// The one value of a query. NULL is an error.
    fn text(&mut self, query: &str) -> Result<String> {
        match self {
            Self::Postgres(client) => {
                let value = client.query(query, &[])?.rows.into_iter().flatten().next().flatten();
                Ok(value.ok_or("the query gave no value")?)
            }
            Self::Sqlite(connection) => Ok(connection.query_row(query, [], |row| row.get(0))?),
        }
    }
}

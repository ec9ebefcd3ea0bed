//! How far the reader of a slot is behind the source's commits.

use std::time::{Duration, Instant};

use rowfeed_model::{Result, Stop};
use serde::Deserialize;

use super::Slot;
use super::session::{Lsn, Session, literal};
use crate::postgres::client::Settings;

const POLL_EVERY: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct Lag {
    /// The WAL that is yet to be read, which need not hold any change to the reader's tables.
    pub wal_bytes: u64,
    pub is_running: bool,
}

impl Slot {
    /// Waits until its reader has applied all that is committed by now. Gives the lag if nobody
    /// reads it, or if that takes longer than `patience`.
    pub fn await_reader(&self, url: &str, patience: Duration, stop: &Stop) -> Result<Option<Lag>> {
        let session = &mut Session::open(&Settings::parse(url)?, stop)?;
        let (end, started) = (Lsn(end_of_commits(session)?), Instant::now());
        let sql = format!(
            "SELECT greatest('{end}' - greatest(confirmed_flush_lsn, replay_lsn, restart_lsn, '0/0'), 0)
                    AS wal_bytes, active AS is_running
             FROM pg_replication_slots LEFT JOIN pg_stat_replication ON pid = active_pid
             WHERE slot_name = {}",
            literal(&self.name)
        );
        loop {
            match session.select::<Lag>(&sql)?.pop() {
                None => return Ok(Some(Lag { wal_bytes: 0, is_running: false })),
                Some(Lag { wal_bytes: 0, .. }) => return Ok(None),
                Some(lag) if !lag.is_running || started.elapsed() > patience => {
                    return Ok(Some(lag));
                }
                Some(_) => stop.sleep(POLL_EVERY)?,
            }
        }
    }
}

/// A position after every commit so far, which the stream is sure to reach soon.
///
/// Only WAL that is on the disk is streamed, and a commit need not have waited for that. If there
/// is more, a transaction id makes this query commit, and so has the server write it all.
pub fn end_of_commits(session: &mut Session) -> Result<u64> {
    let mut row = session.row("SELECT pg_last_wal_replay_lsn() WHERE pg_is_in_recovery()")?;
    if row.is_empty() {
        row = session.row(
            "SELECT inserted, CASE WHEN inserted > pg_current_wal_flush_lsn() THEN txid_current() END
             FROM pg_current_wal_insert_lsn() AS inserted",
        )?;
    }
    Ok(row.first().map_or("", String::as_str).parse::<Lsn>()?.0)
}

//! The engine's side of a spool: where to take up, what to send, and what may be let go.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rowfeed_format::event;
use rowfeed_model::source::{Chunk, Feed, Origin, Position, Report, SPOOL_LANE, Stretch};
use rowfeed_model::{Error, ErrorKind, Result};
use serde_json::json;

use super::cursor::Cursor;
use super::{Folder, Spool, last_frames};

/// How often the reader looks for commits while some are due, and for a stop otherwise.
const BUSY_TICK: Duration = Duration::from_millis(10);
const IDLE_TICK: Duration = Duration::from_millis(100);
/// How long a job that is told to stop waits to hear that its last events are committed.
const LAST_COMMIT_PATIENCE: Duration = Duration::from_secs(4);

impl Spool {
    /// Sends events from the stored positions on: as they come or, unless `follow`, those that
    /// are there. `name` is what users call their source.
    pub fn deliver(&mut self, feed: &mut dyn Feed, name: &str, follow: bool) -> Result<()> {
        let origin = origin(&self.id, name);
        let (folder, lane) = (self.folder.clone(), &origin.lane);
        if feed.is_lost(lane) {
            self.close();
            return Err(Error::fatal(format!("another process took over {lane}")).remedy(format!(
                "if that process runs on a copy of {}, keep only one of the two; or the job's \
                 positions were reset, and it can be run again",
                folder.path().display()
            )));
        }
        let positions = feed.claim(&[lane])?.pop().unwrap_or_default();
        self.note_other_spools(feed, lane, &positions);
        let mut cursor = self.resume(&folder, &positions)?;
        let start = cursor.offset();
        let mut sent = start;
        let result = self.send_all(feed, &origin, &mut cursor, &mut sent, follow);
        if sent > start && !matches!(&result, Err(it) if it.kind == ErrorKind::Transient) {
            await_commit(feed, lane, sent);
        }
        let released = self.release(feed.committed(lane));
        result.and(released)
    }

    fn send_all(
        &mut self,
        feed: &mut dyn Feed,
        origin: &Arc<Origin>,
        cursor: &mut Cursor<'_>,
        sent: &mut u64,
        follow: bool,
    ) -> Result<()> {
        loop {
            let released = self.shared.state().released;
            let tick = if released < *sent { BUSY_TICK } else { IDLE_TICK };
            let state = self.shared.wait_while(&self.shared.grown, tick, |state| {
                follow && state.durable == *sent && state.failure.is_none()
            });
            let (durable, failure) = (state.durable, state.failure.clone());
            drop(state);
            if let Some(failure) = failure {
                return Err(failure);
            } else if durable > *sent {
                let end = feed.end(&origin.lane).filter(|end| (*sent + 1..durable).contains(end));
                feed.send(chunk(origin, cursor, end.unwrap_or(durable))?)?;
                *sent = cursor.offset();
            } else if follow {
                feed.wait(Duration::ZERO)?;
            } else {
                return Ok(());
            }
            self.release(feed.committed(&origin.lane))?;
        }
    }

    /// A cursor at the least of the positions, once each is known to be of this spool.
    fn resume<'a>(&self, folder: &'a Folder, stored: &[Option<Position>]) -> Result<Cursor<'a>> {
        // Holding the state keeps the writer from deleting what is about to be read.
        let mut state = self.shared.state();
        let first = state.segments.front().map_or(0, |segment| segment.start);
        let (end, path) = (state.durable, folder.path().display());
        let cursor_at = |offset: u64| {
            let mut starts = state.segments.iter().map(|segment| segment.start);
            Cursor::at(folder, starts.rfind(|&start| start <= offset).unwrap_or(first), offset)
        };
        let other_history = |finding: String| {
            Error::fatal(format!("{finding}: the spool was restored or copied")).remedy(
                "put the newer spool back; or run `rowfeed positions reset` for the job's tables \
                 to load all that this one holds, some of which the target may have already",
            )
        };
        for &Position { offset, ref detail } in stored.iter().flatten() {
            if offset < first {
                return Err(Error::fatal(format!(
                    "the target stands at offset {offset} of the spool {path}, which now starts \
                     at {first}: the events between were loaded and deleted, and the target has \
                     lost them, as after a failover or a restore"
                ))
                .remedy(
                    "go back to a target that has them; or, to go on without them, run `rowfeed \
                     positions reset` for the job's tables",
                ));
            } else if offset > end {
                return Err(other_history(format!(
                    "the target stands at offset {offset} of the spool {path}, which ends at {end}"
                )));
            }
            let sums = cursor_at(offset)?.checksum().zip(detail["frame"].as_u64());
            if sums.is_some_and(|(ours, theirs)| u64::from(ours) != theirs) {
                return Err(other_history(format!(
                    "the events before offset {offset} of the spool {path} are not those that \
                     the target loaded"
                )));
            }
        }
        let offsets = stored.iter().map(|it| it.as_ref().map_or(state.released, |it| it.offset));
        let start = offsets.min().unwrap_or(state.released);
        let cursor = cursor_at(start)?;
        state.released = start;
        self.released.set(start).map_err(|error| folder.failure(&error))?;
        self.shared.work.notify_one();
        Ok(cursor)
    }

    fn note_other_spools(&mut self, feed: &mut dyn Feed, ours: &str, stored: &[Option<Position>]) {
        let is_first_time = !std::mem::replace(&mut self.has_claimed, true);
        let mut lanes = feed.history().iter().filter(|(_, it)| it.iter().any(Option::is_some));
        let other = lanes.find(|(lane, _)| lane.starts_with(SPOOL_LANE) && *lane != ours);
        if let Some((other, _)) = other
            && is_first_time
            && stored.iter().all(Option::is_none)
        {
            let note = format!(
                "the spool {} is new to the target, which was fed by {other}; unless another \
                 instance has that spool, whatever it held unloaded is missing",
                self.folder.path().display()
            );
            feed.report(Report::Note(note));
        }
    }
}

/// Sends what a spool holds unreleased, without creating, locking or changing anything.
pub fn peek(folder: &Folder, feed: &mut dyn Feed, name: &str) -> Result<()> {
    let Some(id) = folder.id()? else { return Ok(()) };
    let origin = origin(&id, name);
    feed.claim(&[&origin.lane])?;
    let starts = folder.segments().map_err(|error| folder.failure(&error))?;
    let (Some(&first), Some(&last)) = (starts.first(), starts.last()) else { return Ok(()) };
    let mut send_all = || {
        let end = last_frames(folder, last, |_| ()).map_err(|it| folder.failure(&it))?.offset;
        let start = folder.released().clamp(first, end);
        let segment = starts.iter().rfind(|&&segment| segment <= start).unwrap_or(&first);
        let mut cursor = Cursor::at(folder, *segment, start)?;
        while cursor.offset() < end {
            feed.send(chunk(&origin, &mut cursor, end)?)?;
        }
        Ok(())
    };
    match send_all() {
        // A running job has loaded and deleted what was being read.
        Err(Error { kind: ErrorKind::Fatal, .. }) if !folder.segment_path(first).exists() => Ok(()),
        result => result,
    }
}

/// Lets the last events be released, or an output that stores no position would get them again.
fn await_commit(feed: &mut dyn Feed, lane: &str, offset: u64) {
    let mut stopped = None;
    while feed.committed(lane) < offset {
        match feed.wait(BUSY_TICK) {
            Ok(()) => {}
            Err(Error { kind: ErrorKind::Stopped, .. })
                if stopped.get_or_insert_with(Instant::now).elapsed() < LAST_COMMIT_PATIENCE =>
            {
                thread::sleep(BUSY_TICK);
            }
            Err(_) => return,
        }
    }
}

fn origin(id: &str, name: &str) -> Arc<Origin> {
    let decoder = Arc::new(event::layout());
    Arc::new(Origin { lane: format!("{SPOOL_LANE}{id}"), name: name.to_owned(), decoder })
}

fn chunk(origin: &Arc<Origin>, cursor: &mut Cursor<'_>, end: u64) -> Result<Chunk> {
    let offset = cursor.offset();
    let bytes = cursor.next(end)?;
    let detail = json!({ "frame": cursor.checksum() });
    let position = Position { offset: cursor.offset(), detail };
    Ok(Chunk {
        origin: Arc::clone(origin),
        bytes,
        offset,
        line: 0,
        position,
        stretch: Stretch::Bytes,
    })
}

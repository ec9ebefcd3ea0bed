//! The spool: a log on the local disk that makes a source of whatever senders push.
//! `docs/spool.md` says what users can count on.
//!
//! Connections [`append`] events, and acknowledge them once the [`writer`] has synced their
//! [`frame`]. [`deliver`] reads them back through a [`cursor`], and releases what the targets have
//! committed. [`ids`] tells resent messages, and [`folder`] knows the files.

mod append;
mod cursor;
mod deliver;
mod folder;
mod frame;
mod ids;
mod writer;

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rowfeed_model::Result;
use rowfeed_model::job::ListenOptions;
use rowfeed_model::source::{Report, Reporter};

pub use append::{Appender, Refused, Ticket, WhenFull};
use append::{Segment, Shared, State};
pub use deliver::peek;
pub use folder::Folder;
use folder::Released;
use frame::Frames;
use ids::{Journal, Window};
use writer::{Noted, Writer};

const DEFAULT_LIMIT: u64 = 4 << 30;
const DEFAULT_REMEMBERED_IDS: u32 = 200_000;
const MAX_SEGMENT_BYTES: u64 = 16 << 20;
/// Room returns a segment at a time, so the limit is split in at least this many.
const MIN_SEGMENTS: u64 = 8;
const SYNC_RELEASED_EVERY: Duration = Duration::from_secs(1);

/// An open spool, which no other process can open. Dropping it writes what it has taken.
pub struct Spool {
    folder: Folder,
    id: String,
    shared: Arc<Shared>,
    writer: Option<JoinHandle<()>>,
    released: Released,
    /// When the released offset last moved, if it has not been synced since.
    unsynced_since: Option<Instant>,
    has_claimed: bool,
    report: Reporter,
    _lock: File,
}

impl Spool {
    /// Creates the spool, or recovers it from however its last run ended.
    pub fn open(folder: Folder, options: &ListenOptions, report: Reporter) -> Result<Self> {
        let failure = |error: io::Error| folder.failure(&error);
        let lock = folder.lock()?;
        let id = folder.id()?.map_or_else(|| folder.create_id().map_err(failure), Ok)?;
        let mut starts = folder.segments().map_err(failure)?;
        let last = starts.pop().unwrap_or_else(|| folder.released());
        let file = folder.open_segment(last).map_err(failure)?;

        let capacity = options.remembered_ids.unwrap_or(DEFAULT_REMEMBERED_IDS);
        let mut window = Window::new(capacity as usize);
        let mut journal = Journal::open(&folder, &mut window).map_err(failure)?;
        let frames = last_frames(&folder, last, |ids| journal.unsaved.extend(ids));
        let frames = frames.map_err(failure)?;
        window.extend(&journal.unsaved);
        let torn = file.metadata().map_err(failure)?.len().saturating_sub(frames.place);
        if torn > 0 {
            if !frames.is_at_tail().map_err(failure)? {
                return Err(folder.damage(last, frames.place));
            }
            let path = folder.segment_path(last);
            let note = format!("cut an unfinished write of {torn} bytes off {}", path.display());
            report(Report::Note(note));
        }
        // The last run may have died between a write and its sync.
        file.set_len(frames.place).and_then(|()| file.sync_data()).map_err(failure)?;

        let segment = Segment { start: last, size: frames.place };
        let sized = |&start: &u64| {
            Ok(Segment { start, size: folder.segment_path(start).metadata()?.len() })
        };
        let segments: io::Result<VecDeque<_>> =
            starts.iter().map(sized).chain([Ok(segment)]).collect();
        let offset = folder.released().clamp(*starts.first().unwrap_or(&last), frames.offset);
        let released = folder.open_released().map_err(failure)?;
        released.set(offset).map_err(failure)?;

        let limit = options.spool_bytes.unwrap_or(DEFAULT_LIMIT).max(1);
        let state = State::new(segments.map_err(failure)?, frames.offset, offset, window);
        let shared = Arc::new(Shared::new(state, limit));
        let writer = Writer {
            shared: Arc::clone(&shared),
            folder: folder.clone(),
            report: Arc::clone(&report),
            journal,
            file,
            segment,
            offset: frames.offset,
            segment_bytes: (limit / MIN_SEGMENTS).clamp(1, MAX_SEGMENT_BYTES),
            noted: Noted::default(),
        };
        let writer = thread::Builder::new().name("spool".into()).spawn(|| writer.run());
        Ok(Self {
            writer: Some(writer.map_err(failure)?),
            folder,
            id,
            shared,
            released,
            unsynced_since: None,
            has_claimed: false,
            report,
            _lock: lock,
        })
    }

    pub fn appender(&self) -> Appender {
        Appender(Arc::clone(&self.shared))
    }

    /// Notes that every output has the events before `offset`, which lets their segments go.
    fn release(&mut self, offset: u64) -> Result<()> {
        let failure = |error: io::Error| self.folder.failure(&error);
        if offset > self.shared.state().released {
            self.released.set(offset).map_err(failure)?;
            self.unsynced_since.get_or_insert_with(Instant::now);
            self.shared.state().released = offset;
            self.shared.work.notify_one();
        }
        match self.unsynced_since.take_if(|since| since.elapsed() >= SYNC_RELEASED_EVERY) {
            Some(_) => self.released.sync().map_err(failure),
            None => Ok(()),
        }
    }

    fn close(&mut self) {
        self.shared.close();
        self.writer.take().map(JoinHandle::join);
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        self.close();
        // If this is lost, an output without a position repeats some events, as after a crash.
        self.released.sync().ok();
        let state = self.shared.state();
        if state.durable > state.released {
            let (bytes, path) = (state.durable - state.released, self.folder.path().display());
            let note = format!("{bytes} bytes of events stay in {path}, for the job's next run");
            (self.report)(Report::Note(note));
        }
    }
}

/// Reads the last segment as far as its frames are whole, passing on the ids of each.
fn last_frames(folder: &Folder, start: u64, mut each: impl FnMut(Vec<u8>)) -> io::Result<Frames> {
    let mut frames = Frames::new(File::open(folder.segment_path(start))?, start);
    while let Some((_, ids)) = frames.read(&mut Vec::new())? {
        each(ids);
    }
    Ok(frames)
}

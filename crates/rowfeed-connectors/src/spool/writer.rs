//! The thread that puts groups on disk, and deletes the segments that are no longer needed.

use std::fs::File;
use std::io;
use std::mem;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rowfeed_model::source::{Report, Reporter};

use super::append::{Group, Refused, Segment, Shared, State, Ticket};
use super::folder::{Folder, failed_sync, is_out_of_room};
use super::frame::{HEADER_BYTES, Header};
use super::ids::{self, Journal};

/// How long a group that nobody waits for stays open.
const LINGER: Duration = Duration::from_millis(2);
/// How often a full disk is tried again, and an idle writer looks about.
const TICK: Duration = Duration::from_millis(200);
/// A condition that lasts is reported this seldom.
const NOTE_EVERY: Duration = Duration::from_secs(60);
/// A group's buffer keeps this much room for the next.
const KEPT_CAPACITY: usize = 4 << 20;

pub struct Writer {
    pub shared: Arc<Shared>,
    pub folder: Folder,
    pub report: Reporter,
    pub journal: Journal,
    /// The last segment, and where it stands.
    pub file: File,
    pub segment: Segment,
    /// The lane offset of the next frame.
    pub offset: u64,
    /// A segment is closed once it is this large.
    pub segment_bytes: u64,
    pub noted: Noted,
}

/// When the user was last told of each condition.
#[derive(Default)]
pub struct Noted {
    full: Option<Instant>,
    repeats: Option<Instant>,
    repeat_count: u64,
}

impl Writer {
    pub fn run(mut self) {
        let mut group = Group::default();
        if let Err(cause) = self.write_groups(&mut group) {
            let error = self.folder.failure(&cause);
            // The job hears of it only once its targets can be reached.
            self.note(format!("no longer accepting events: {}", error.message));
            self.shared.state().failure = Some(error);
        }
        self.shared.close();
        group.ticket.settle(Err(Refused::Closed));
        self.shared.state().open.ticket.settle(Err(Refused::Closed));
        self.noted.repeats = None;
        self.note_repeats();
    }

    fn write_groups(&mut self, group: &mut Group) -> io::Result<()> {
        loop {
            let goes_on = !group.events.is_empty() || self.take(group);
            self.delete_released()?;
            if !goes_on {
                return Ok(());
            }
            match self.write(group).and_then(|()| self.close_segment_if_due()) {
                Ok(()) => self.note_limit(),
                Err(error) if is_out_of_room(&error) => {
                    if !self.wait_for_disk(group)? {
                        return Ok(());
                    }
                }
                Err(error) => return Err(error),
            }
            self.note_repeats();
        }
    }

    /// Waits for work, and swaps the open group, empty or not, for `group`. `false` at the end.
    fn take(&self, group: &mut Group) -> bool {
        let shared = &*self.shared;
        let is_idle = |state: &mut State| {
            state.open.events.is_empty() && !state.is_closed && releasable(state).is_none()
        };
        drop(shared.wait_while(&shared.work, TICK, is_idle));
        let mut state = shared.wait_while(&shared.work, LINGER, |state| {
            !state.open.events.is_empty() && !state.open.is_awaited
        });
        if state.open.events.is_empty() {
            return !state.is_closed;
        }
        mem::swap(&mut state.open, group);
        state.stored += group.events.len() as u64;
        shared.room.notify_all();
        true
    }

    /// Leaves `group` empty if it succeeds, and the file as it was if it fails.
    fn write(&mut self, group: &mut Group) -> io::Result<()> {
        if group.events.is_empty() {
            return Ok(());
        }
        self.close_segment_if_due()?;
        let now = ids::now();
        let ids = ids::encode(group.ids.iter().map(|&id| (id, now)));
        let header = Header::of(self.offset, &group.events, &ids)
            .ok_or_else(|| io::Error::other("a message is too large for a frame"))?;
        let (file, start) = (&self.file, self.segment.size);
        let written = file
            .write_all_at(&header.to_bytes(), start)
            .and_then(|()| file.write_all_at(&group.events, start + HEADER_BYTES as u64))
            .and_then(|()| file.write_all_at(&ids, start + header.size() - ids.len() as u64))
            .and_then(|()| file.sync_data().map_err(failed_sync));
        if let Err(error) = written {
            let cut = file.set_len(start).and_then(|()| file.sync_data()).map_err(failed_sync);
            return Err(cut.err().filter(|_| is_out_of_room(&error)).unwrap_or(error));
        }
        self.offset = header.end();
        self.segment.size += header.size();
        self.journal.unsaved.extend_from_slice(&ids);

        let mut state = self.shared.state();
        state.durable = self.offset;
        state.stored += header.size();
        state.segments.back_mut().into_iter().for_each(|last| *last = self.segment);
        state.window.extend(&ids);
        state.must_keep &= !state.open.events.is_empty();
        let ticket = finish(&mut state, group);
        drop(state);
        ticket.settle(Ok(()));
        self.shared.grown.notify_all();
        Ok(())
    }

    fn close_segment_if_due(&mut self) -> io::Result<()> {
        if self.segment.size >= self.segment_bytes {
            self.save_ids()?;
            self.start_segment()?;
        }
        Ok(())
    }

    fn save_ids(&mut self) -> io::Result<()> {
        self.journal.save(&self.folder, || self.shared.state().window.to_bytes())
    }

    fn start_segment(&mut self) -> io::Result<()> {
        self.file = self.folder.open_segment(self.offset)?;
        self.segment = Segment { start: self.offset, size: 0 };
        self.shared.state().segments.push_back(self.segment);
        Ok(())
    }

    fn delete_released(&self) -> io::Result<()> {
        loop {
            let mut state = self.shared.state();
            let Some(segment) = releasable(&state) else { return Ok(()) };
            state.segments.pop_front();
            state.stored -= segment.size;
            drop(state);
            self.folder.delete_segment(segment.start)?;
            self.shared.room.notify_all();
        }
    }

    /// Pushes back for a while, and frees what can be freed. `false` if the spool is closed.
    fn wait_for_disk(&mut self, group: &mut Group) -> io::Result<bool> {
        let mut state = self.shared.state();
        state.is_disk_full = true;
        if !state.must_keep {
            let mut open = mem::take(&mut state.open);
            state.stored += open.events.len() as u64;
            state.latest = Ticket::durable();
            finish(&mut state, &mut open).settle(Err(Refused::Full));
            finish(&mut state, group).settle(Err(Refused::Full));
        }
        let is_spent = state.released == self.offset && self.segment.size > 0;
        drop(state);
        self.note_full("its disk has no room");
        if is_spent {
            self.drop_last_segment()
                .or_else(|it| if is_out_of_room(&it) { Ok(()) } else { Err(it) })?;
        }
        let shared = &*self.shared;
        let is_stuck = |state: &mut State| !state.is_closed && releasable(state).is_none();
        let mut state = shared.wait_while(&shared.work, TICK, is_stuck);
        state.is_disk_full = false;
        shared.room.notify_all();
        Ok(!state.is_closed)
    }

    /// Its ids may have to wait for the very room that it frees.
    fn drop_last_segment(&mut self) -> io::Result<()> {
        match self.save_ids() {
            Err(error) if !is_out_of_room(&error) => return Err(error),
            _ => self.start_segment()?,
        }
        self.delete_released()?;
        self.save_ids()
    }

    fn note_limit(&mut self) {
        if self.shared.state().used() >= self.shared.limit {
            self.note_full(&format!("it holds its limit of {} bytes", self.shared.limit));
        }
    }

    fn note_full(&mut self, cause: &str) {
        if is_due(&mut self.noted.full) {
            let path = self.folder.path().display();
            self.note(format!("the spool {path} is full, and senders are held back: {cause}"));
        }
    }

    fn note_repeats(&mut self) {
        let count = self.shared.state().repeats;
        if count > self.noted.repeat_count && is_due(&mut self.noted.repeats) {
            self.noted.repeat_count = count;
            self.note(format!("messages that were sent again, and dropped as repeats: {count}"));
        }
    }

    fn note(&self, note: String) {
        (self.report)(Report::Note(note));
    }
}

/// The oldest segment, if every output has all of it and it is not the last.
fn releasable(state: &State) -> Option<Segment> {
    let next = state.segments.get(1)?;
    state.segments.front().copied().filter(|_| next.start <= state.released)
}

/// Takes a group off the books and readies it for reuse. Gives the ticket that it had.
fn finish(state: &mut State, group: &mut Group) -> Ticket {
    state.stored -= group.events.len() as u64;
    group.ids.drain(..).for_each(|id| _ = state.unsynced_ids.remove(&id));
    group.events.clear();
    group.events.shrink_to(KEPT_CAPACITY);
    group.is_awaited = false;
    mem::take(&mut group.ticket)
}

fn is_due(last: &mut Option<Instant>) -> bool {
    let is_due = last.is_none_or(|last| last.elapsed() >= NOTE_EVERY);
    if is_due {
        *last = Some(Instant::now());
    }
    is_due
}

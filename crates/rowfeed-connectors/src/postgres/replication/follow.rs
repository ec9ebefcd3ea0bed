//! One attempt at following the source: set up the slot, copy what a mirror lacks, and stream.
//!
//! The order is what makes a crash safe. The slot's name is committed before anything is created,
//! a table leaves the position before it leaves or rejoins the publication, and the publication is
//! there before the slot or snapshot that needs it.

use std::sync::Arc;
use std::time::Duration;

use rowfeed_format::event;
use rowfeed_model::source::{Feed, Origin, Report, SLOT_LANE};
use rowfeed_model::{Error, Result};

use super::bookmark::RESERVED;
use super::lag::end_of_commits;
use super::mirror::Plan;
use super::outset::Outset;
use super::plugin::PGOUTPUT;
use super::session::{Lsn, Session};
use super::slot::{self, Slot};
use super::stream::{Cutter, Mark, Outlet, Stream, Translator};
use super::survey::{Server, Survey, no_free_slot};
use super::{Replication, is_postgres};

const STATUS_SECONDS: u32 = 10;

/// What a run remembers from one attempt to the next.
#[derive(Default)]
pub struct Memory {
    /// The slot, once it is known to exist.
    pub slot: Option<Slot>,
    /// Where a job that ends is to end.
    until: Option<u64>,
    has_told_notes: bool,
}

pub fn follow(job: &Replication, memory: &mut Memory, feed: &mut dyn Feed) -> Result<()> {
    let mut survey = Survey::take(job, &job.stop)?.approve()?;
    if !std::mem::replace(&mut memory.has_told_notes, true) {
        survey.notes().for_each(|note| feed.report(Report::Note(note)));
    }
    let mut sender = Session::open(&job.settings.for_replication(), &job.stop)?;
    let (lane, wal_end) = identify(&mut sender)?;
    if job.once && memory.until.is_none() {
        memory.until = Some(end_of_commits(&mut survey.session)?);
    }
    let until = memory.until.unwrap_or(u64::MAX);
    let Outset { mut bookmark, marks, confirmed, to_drop } =
        Outset::find(job, &mut survey, feed, &lane, wal_end)?;
    let Survey { mut session, server, plugin, tables, written, .. } = survey;

    let plan = job.is_mirror().then(|| Plan::new(&tables, &mut bookmark)).transpose()?;
    let decoder = plan.as_ref().map_or_else(|| Arc::new(event::layout()) as _, Plan::decoder);
    let origin = Arc::new(Origin { lane, name: job.settings.to_string(), decoder });
    let slot = bookmark.slot.clone();
    let outlet = &mut Outlet { feed, origin, bookmark };
    let start = marks.first().copied().unwrap_or(Mark { offset: RESERVED, last: 0 });
    outlet.store(start.offset, plan.as_ref().map(Plan::widenings).unwrap_or_default())?;
    for note in plan.iter().flat_map(|plan| &plan.notes) {
        outlet.feed.report(Report::Note(note.clone()));
    }

    if let Some(name) = to_drop {
        slot::drop_slot(&mut session, &name)?;
    }
    if let Some(publication) = &slot.publication {
        slot::publish(&mut session, publication, &tables)?;
    }
    if (confirmed.is_none() || plan.as_ref().is_some_and(Plan::needs_copy))
        && let Some(note) = slot::obstacle(&mut session)?
    {
        outlet.feed.report(Report::Note(note));
    }
    let slot_start = match confirmed {
        Some(confirmed) => confirmed,
        None => slot::create(&mut sender, Some(&slot.name), &plugin.name)?,
    };
    memory.slot = Some(slot.clone());

    let is_new = marks.is_empty();
    let mut cutter = Cutter::new(start, marks);
    let translator: Box<dyn Translator> = match &plan {
        Some(plan) if plan.needs_copy() => {
            let snapshot = match confirmed {
                None => slot_start,
                Some(_) if server.free_slots <= 0 => return Err(no_free_slot()),
                Some(_) => slot::create(&mut sender, None, PGOUTPUT)?,
            };
            let has_others = !outlet.bookmark.tables.is_empty();
            let takes_binary = job.targets().all(is_postgres);
            let copied = plan.copy(&mut sender, snapshot, takes_binary, &mut cutter, outlet);
            if copied.is_err() && confirmed.is_none() {
                // The next copy needs a snapshot of its own, so this slot would only hold WAL.
                drop(sender);
                memory.slot.take_if(|slot| slot.drop_in(&mut session).is_ok());
                return copied;
            }
            copied?;
            if confirmed.is_some() {
                // The temporary slot goes with its session.
                drop(sender);
                sender = Session::open(&job.settings.for_replication(), &job.stop)?;
            }
            if !has_others {
                cutter.commit(snapshot);
            }
            Box::new(plan.changes(snapshot))
        }
        Some(plan) => Box::new(plan.changes(0)),
        None => {
            if confirmed.is_none() {
                sender.run("COMMIT")?;
                let note =
                    format!("created the slot {}, which has the changes from now on", slot.name);
                outlet.feed.report(Report::Note(note));
            }
            cutter.pass(slot_start);
            plugin.translator(!job.options.tables.is_empty() || !written.is_empty())
        }
    };
    if is_new || cutter.due().is_some() {
        cutter.cut();
    }
    outlet.drain(&mut cutter)?;

    let flow = sender.outflow(&plugin.start(&slot, cutter.reached(), &tables, &written))?;
    let status_interval = status_interval(job, &server);
    let stream = Stream { flow, translator, cutter, status_interval, until };
    match &plan {
        Some(plan) => stream.read(outlet, &mut plan.watch(&mut session)),
        None => {
            drop(session);
            stream.read(outlet, &mut |_| Ok(()))
        }
    }
}

/// The source's lane, and how far its WAL is on the disk.
fn identify(sender: &mut Session) -> Result<(String, u64)> {
    let [system, _timeline, wal_end, database] = &sender.row("IDENTIFY_SYSTEM")?[..] else {
        return Err(Error::fatal("the source does not say which it is"));
    };
    Ok((format!("{SLOT_LANE}{system}/{database}"), wal_end.parse::<Lsn>()?.0))
}

/// While the target is slow the server's pings go unread, so reports must come well within its limit.
fn status_interval(job: &Replication, server: &Server) -> Duration {
    let wanted = job.options.status_interval.filter(|&seconds| seconds > 0);
    let wanted = Duration::from_secs(wanted.unwrap_or(STATUS_SECONDS).into());
    match server.sender_timeout_millis {
        0 => wanted,
        millis => wanted.min(Duration::from_millis(millis / 4)),
    }
}

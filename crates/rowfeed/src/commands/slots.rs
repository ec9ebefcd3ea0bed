//! The slots that jobs keep in their source databases, and `detach`.

use rowfeed_connectors::postgres::Postgres;
use rowfeed_connectors::postgres::replication::{self, Slot};
use rowfeed_engine::{Kept, LanePosition};
use rowfeed_model::job::Job;
use rowfeed_model::target::{Access, Target};
use rowfeed_model::{Error, Result, Stop};

use super::is_database;
use crate::cli::Scope;
use crate::{Exit, console};

/// A database that jobs may have followed.
pub struct SourceDatabase<'a> {
    pub url: &'a str,
    label: String,
    /// Some hosts keep this from their users.
    lane: Option<String>,
}

impl<'a> SourceDatabase<'a> {
    pub fn reach(url: &'a str, stop: &Stop) -> Result<Self> {
        if !Job::is_database(url) {
            return Err(Error::usage("only a postgres:// source has slots"));
        }
        let database = Postgres::at(url)?;
        let lane = database.connect(Access::Existing, stop).and_then(|mut it| it.lane());
        let lane = lane.map_err(|error| error.context("the source"))?;
        Ok(Self { url, label: database.label(), lane })
    }

    /// The slot of a position that was read from this very database.
    pub fn slot_of(&self, stored: &LanePosition) -> Option<Slot> {
        slot_of(stored).filter(|slot| match &self.lane {
            Some(lane) => *lane == stored.lane,
            None => slot.source == self.label,
        })
    }

    /// The same, or of one that stood at its address before.
    fn any_slot_of(&self, stored: &LanePosition) -> Option<Slot> {
        self.slot_of(stored).or_else(|| slot_of(stored).filter(|slot| slot.source == self.label))
    }
}

pub fn slot_of(stored: &LanePosition) -> Option<Slot> {
    Slot::of(&stored.lane, &stored.position)
}

/// The slot goes first. Were the position to go first, a failure would leave a slot that nobody
/// knows of.
pub fn detach(url: &str, name: Option<&str>, scope: &Scope, stop: &Stop) -> Result<Exit> {
    let source = SourceDatabase::reach(url, stop)?;
    let (mut kept, mut stored) = match read_target(scope, stop) {
        Ok((kept, stored)) => (Some(kept), stored),
        Err(error) if stop.is_requested() => return Err(error),
        Err(error) => {
            console::note(&format!("any position at the target stays: {}", error.message));
            (None, Vec::new())
        }
    };
    let is_meant = |stored: &LanePosition| {
        source.any_slot_of(stored).is_some_and(|slot| name.is_none_or(|name| name == slot.name))
    };
    stored.retain(is_meant);
    let mut known: Vec<Slot> = stored.iter().filter_map(slot_of).collect();
    known.sort_by(|a, b| a.name.cmp(&b.name));
    known.dedup_by(|a, b| a.name == b.name);
    let slot = match known.len() {
        0 => Some(unrecorded(&source, name, stop)?),
        1 => stored.iter().find_map(|it| source.slot_of(it)),
        _ => {
            let users = stored.iter().filter_map(|it| Some((slot_of(it)?.name, &it.table)));
            let users = users.map(|(slot, table)| format!("\n  {slot}  feeds {table}"));
            let message = format!("several slots feed this target:{}", String::from_iter(users));
            return Err(Error::usage(message).remedy("name one with --slot"));
        }
    };

    if let Some(slot) = slot {
        slot.drop(url, stop)?.iter().for_each(|it| console::status(&format!("dropped the {it}")));
        if !slot.is_ours && slot.status(url, stop)?.is_some() {
            console::note(&format!("{}; {}", not_ours(&slot.name), drop_by_hand(&slot.name)));
        }
    }
    if let Some(kept) = kept.as_mut().filter(|_| !stored.is_empty()) {
        let positions =
            console::counted(kept.reset_positions(is_meant, &Default::default())?, "position");
        console::status(&format!("forgot {positions}; the target keeps its rows"));
    }
    Ok(Exit::Done)
}

fn read_target(scope: &Scope, stop: &Stop) -> Result<(Kept, Vec<LanePosition>)> {
    if !is_database(&scope.url()) {
        return Err(Error::usage("it is not a database"));
    }
    let mut kept = scope.open(stop)?;
    kept.positions().map(|stored| (kept, stored))
}

/// A slot that the target does not know may be another target's, so it is never picked unasked.
fn unrecorded(source: &SourceDatabase<'_>, name: Option<&str>, stop: &Stop) -> Result<Slot> {
    let SourceDatabase { url, label, .. } = source;
    let slots = replication::slots(url, stop)?;
    if let Some(name) = name {
        if let Some(slot) = slots.iter().find(|slot| slot.name == name) {
            return Ok(slot.clone());
        }
        let (name, source) = (name.to_owned(), label.clone());
        let other = Slot { name, publication: None, source, is_ours: false };
        if other.status(url, stop)?.is_some() {
            return Err(Error::fatal(not_ours(&other.name)).remedy(drop_by_hand(&other.name)));
        }
    }
    let mut message = match name {
        Some(name) => format!("{label} has no slot {name}"),
        None => format!("the target has no position for {label}"),
    };
    if slots.is_empty() {
        return Err(Error::fatal(message + ", and rowfeed has left nothing there"));
    }
    message += ". Rowfeed has left these there:";
    for slot in &slots {
        message += &format!("\n  {}  {}", slot.name, state(slot.status(url, stop)?.as_ref()));
    }
    Err(Error::fatal(message).remedy("name the one to drop with --slot, or its target with --to"))
}

/// The WAL that a slot holds, and whether it is read.
pub fn state(status: Option<&replication::SlotStatus>) -> String {
    match status {
        None => "gone".to_owned(),
        Some(status) if status.is_lost => "invalidated".to_owned(),
        Some(status) => {
            let usage = if status.active { "in use" } else { "idle" };
            format!("holds {} of WAL, {usage}", indicatif::HumanBytes(status.wal_bytes))
        }
    }
}

fn not_ours(name: &str) -> String {
    format!("the slot {name} stays: as far as rowfeed can tell, it did not create it")
}

fn drop_by_hand(name: &str) -> String {
    format!("if nothing needs it, run SELECT pg_drop_replication_slot('{name}');")
}

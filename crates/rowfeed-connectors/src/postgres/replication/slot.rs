//! The slot and the publication that a job keeps on its source.

use rowfeed_model::source::{Position, SLOT_LANE};
use rowfeed_model::{Error, Result, Stop};
use serde::{Deserialize, Serialize};

use super::bookmark::Bookmark;
use super::catalog::Table;
use super::session::{Lsn, Session, literal, quote};
use crate::postgres::client::Settings;

/// What rowfeed names, it names so.
pub const PREFIX: &str = "rowfeed_";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    pub name: String,
    /// The one that rowfeed keeps for the slot, if it keeps one.
    pub publication: Option<String>,
    /// The database's URL, without its password.
    pub source: String,
    /// Rowfeed created the slot, and so may drop it.
    pub is_ours: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct SlotStatus {
    /// How much WAL the server keeps for it.
    pub wal_bytes: u64,
    pub active: bool,
    /// The server has removed WAL that it needs.
    pub is_lost: bool,
    pub(super) plugin: Option<String>,
    pub(super) confirmed: u64,
    pub(super) holder: Option<u32>,
    pub(super) is_in_database: bool,
}

impl Slot {
    /// The slot that a stored position belongs to, if it is one of a `postgres://` source.
    pub fn of(lane: &str, position: &Position) -> Option<Self> {
        let bookmark = lane.starts_with(SLOT_LANE).then(|| Bookmark::read(position))?;
        Some(bookmark.ok()?.slot)
    }

    /// `None` if the database at `url` has no such slot.
    pub fn status(&self, url: &str, stop: &Stop) -> Result<Option<SlotStatus>> {
        let status = status(&mut Session::open(&Settings::parse(url)?, stop)?, &self.name)?;
        Ok(status.filter(|status| status.is_in_database))
    }

    /// Drops what rowfeed created, and says what that was.
    pub fn drop(&self, url: &str, stop: &Stop) -> Result<Vec<String>> {
        self.drop_in(&mut Session::open(&Settings::parse(url)?, stop)?)
    }

    pub(super) fn drop_in(&self, session: &mut Session) -> Result<Vec<String>> {
        let (name, mut dropped) = (&self.name, Vec::new());
        if let Some(status) = status(session, name)?.filter(|status| status.is_in_database) {
            if let Some(holder) = status.holder {
                return Err(Error::fatal(format!("the slot {name} is in use by process {holder}"))
                    .remedy("stop the job that reads it first"));
            }
            if self.is_ours {
                drop_slot(session, name)?;
                dropped.push(format!("slot {name}"));
            }
        }
        if let Some(publication) = &self.publication
            && published(session, publication)?.is_some()
        {
            session.run(&format!("DROP PUBLICATION {}", quote(publication)))?;
            dropped.push(format!("publication {publication}"));
        }
        Ok(dropped)
    }
}

/// The slots of a database that rowfeed has named, or for which it keeps a publication. Of some,
/// only that publication is left.
pub fn slots(url: &str, stop: &Stop) -> Result<Vec<Slot>> {
    let settings = Settings::parse(url)?;
    Session::open(&settings, stop)?.select(&format!(
        "SELECT coalesce(slot_name, pubname) AS name, pubname AS publication, {} AS source,
                is_named IS NOT FALSE AS is_ours
         FROM (SELECT slot_name, slot_name ~ '^{PREFIX}[0-9a-f]{{16}}$' AS is_named,
                      regexp_replace(slot_name, '^({PREFIX})?', '{PREFIX}')::name AS own
               FROM pg_replication_slots
               WHERE database = current_database() AND NOT temporary) AS slot
         FULL JOIN pg_publication ON pubname = own
         WHERE is_named OR starts_with(pubname, '{PREFIX}') ORDER BY 1",
        literal(&settings.to_string())
    ))
}

pub fn status(session: &mut Session, name: &str) -> Result<Option<SlotStatus>> {
    // The columns that tell of invalidation differ between versions.
    let found = session.select(&format!(
        "SELECT active, active_pid AS holder, plugin,
                coalesce(database = current_database(), false) AS is_in_database,
                coalesce(confirmed_flush_lsn - '0/0', 0) AS confirmed,
                greatest(CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn()
                         ELSE pg_current_wal_lsn() END - restart_lsn, 0) AS wal_bytes,
                coalesce(fields->>'wal_status' = 'lost' OR fields->>'conflicting' = 'true'
                         OR fields->>'invalidation_reason' IS NOT NULL, false) AS is_lost
         FROM pg_replication_slots slot, to_jsonb(slot) AS fields WHERE slot_name = {}",
        literal(name)
    ))?;
    Ok(found.into_iter().next())
}

pub fn random_name() -> String {
    format!("{PREFIX}{:016x}", getrandom::u64().unwrap_or_else(|_| fastrand::u64(..)))
}

pub fn drop_slot(session: &mut Session, name: &str) -> Result<()> {
    session.run(&format!("SELECT pg_drop_replication_slot({})", literal(name)))
}

/// Creates a slot, or a temporary one, and gives where its changes start. The replication session
/// is left in a transaction that sees all that came before.
pub fn create(sender: &mut Session, name: Option<&str>, plugin: &str) -> Result<u64> {
    let slot = name.map_or_else(|| format!("{} TEMPORARY", random_name()), quote);
    sender.run("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ")?;
    let create = format!("CREATE_REPLICATION_SLOT {slot} LOGICAL {} USE_SNAPSHOT", quote(plugin));
    let row = sender.row(&create).map_err(explain_plugin)?;
    Ok(row.get(1).map_or("", String::as_str).parse::<Lsn>()?.0)
}

/// What creating a slot will have to wait for, if that looks like taking long.
pub fn obstacle(session: &mut Session) -> Result<Option<String>> {
    let oldest = session.row(
        "SELECT pid FROM pg_stat_activity
         WHERE backend_xid IS NOT NULL AND xact_start < now() - interval '2 seconds'
         ORDER BY xact_start",
    )?;
    Ok(oldest.first().map(|pid| {
        format!("a new slot has to wait until the source's process {pid} ends its transaction")
    }))
}

/// The server has no hint of its own for a plugin that is not installed.
pub fn explain_plugin(error: Error) -> Error {
    if error.message.contains("(58P01)") {
        return error.remedy("check the plugin's name, and install it on the source's server");
    }
    error
}

#[derive(Deserialize)]
struct Publication {
    tables: Vec<(u32, String)>,
}

/// The ids and SQL names of a publication's tables, if it exists.
pub fn published(session: &mut Session, name: &str) -> Result<Option<Vec<(u32, String)>>> {
    let found: Vec<Publication> = session.select(&format!(
        "SELECT ARRAY(SELECT json_build_array(prrelid::bigint, prrelid::regclass)
                      FROM pg_publication_rel WHERE prpubid = p.oid) AS tables
         FROM pg_publication p WHERE pubname = {}",
        literal(name)
    ))?;
    Ok(found.into_iter().next().map(|publication| publication.tables))
}

/// Makes the publication hold these tables and no others.
pub fn publish(session: &mut Session, name: &str, tables: &[Table]) -> Result<()> {
    let (held, name) = (published(session, name)?, quote(name));
    let mut script = Vec::new();
    if held.is_none() {
        script.push(format!("CREATE PUBLICATION {name} WITH (publish_via_partition_root = true)"));
    }
    let held = held.unwrap_or_default();
    let gone = held.iter().filter(|(oid, _)| tables.iter().all(|table| table.oid != *oid));
    script.extend(gone.map(|(_, it)| format!("ALTER PUBLICATION {name} DROP TABLE ONLY {it}")));
    let new = tables.iter().filter(|table| held.iter().all(|(oid, _)| table.oid != *oid));
    script.extend(new.map(|it| format!("ALTER PUBLICATION {name} ADD TABLE ONLY {}", it.sql_name)));
    session.run(&script.join(";"))
}

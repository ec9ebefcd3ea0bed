//! `positions show` and `reset`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rowfeed_connectors::file;
use rowfeed_connectors::kafka::Partition;
use rowfeed_connectors::postgres::replication::{Lsn, Slot, SlotStatus};
use rowfeed_engine::LanePosition;
use rowfeed_model::job::Job;
use rowfeed_model::{Error, Result, Stop};
use serde_json::{Map, Value, json};

use super::slots::{self, SourceDatabase, slot_of};
use super::topics;
use crate::cli::{Positions, ResetFlags, Scope};
use crate::{Exit, console};

pub fn run(command: Positions, stop: &Stop) -> Result<Exit> {
    match command {
        Positions::Show { scope, from, json, client } => {
            let positions = scope.open(stop)?.positions()?;
            let mut sources = Sources::new(&from, stop);
            let lags = topics::Lags::find(&positions, (&from, &client), stop);
            let rows = positions.iter().map(|it| {
                let mut row = describe(it, &mut sources, json);
                lags.add_to(&mut row, it, json);
                row
            });
            show(&rows.collect::<Vec<_>>(), json);
        }
        Positions::Reset { files, scope, kafka } => reset(&files, &scope, &kafka, stop)?,
    }
    Ok(Exit::Done)
}

fn reset(files: &[PathBuf], scope: &Scope, kafka: &ResetFlags, stop: &Stop) -> Result<()> {
    let is_for_kafka =
        kafka.offset.is_some() || kafka.topic.is_some() || kafka.partitions.is_some();
    let is_chosen = |stored: &LanePosition| {
        if is_for_kafka {
            return topics::is_chosen(stored, kafka);
        }
        files.is_empty() || files.iter().any(|file| file::is_lane_of(&stored.lane, file))
    };
    let mut kept = scope.open(stop)?;
    let mut chosen = kept.positions()?;
    chosen.retain(is_chosen);
    if let Some(Slot { name, source, .. }) = chosen.iter().find_map(slot_of) {
        return Err(Error::usage(format!("the slot {name} cannot give its changes again")).remedy(
            format!(
                "`rowfeed detach {source}`, with the same --to, drops it; \
                 `load --again` copies a mirror afresh"
            ),
        ));
    }
    let point = kafka.offset.as_deref().unwrap_or("earliest");
    let moves = topics::locate(&chosen, point, (&kafka.from, &kafka.client), stop)?;
    match kept.reset_positions(is_chosen, &moves)? {
        0 if is_for_kafka => Err(Error::fatal("no such partition has been loaded into that table")
            .remedy("`rowfeed positions show` lists the ones that have; a new job takes --start")),
        0 if !files.is_empty() => {
            Err(Error::fatal("none of these files has been loaded into that table")
                .remedy("`rowfeed positions show` lists the ones that have"))
        }
        reset => {
            for (lane, position) in &moves {
                if let Some((_, partition)) = Partition::of_lane(lane) {
                    console::note(&format!("{partition} goes on at offset {}", position.offset));
                }
            }
            console::status(&format!("reset {}", console::counted(reset, "position")));
            Ok(())
        }
    }
}

/// Where slots are looked up.
struct Sources<'a> {
    given: Vec<SourceDatabase<'a>>,
    /// Why each of these URLs failed. None is tried twice.
    failed: BTreeMap<String, Error>,
    stop: &'a Stop,
}

impl<'a> Sources<'a> {
    fn new(urls: &'a [String], stop: &'a Stop) -> Self {
        let tell = |error: &Error| console::note(&format!("cannot use --from: {error}"));
        let urls = urls.iter().filter(|url| !Job::is_kafka(url));
        let given = urls.filter_map(|url| SourceDatabase::reach(url, stop).inspect_err(tell).ok());
        Self { given: given.collect(), failed: BTreeMap::new(), stop }
    }

    fn status(&mut self, stored: &LanePosition, slot: &Slot) -> Result<Option<SlotStatus>> {
        let given = self.given.iter().find(|source| source.slot_of(stored).is_some());
        let url = given.map_or(&*slot.source, |source| source.url);
        if let Some(error) = self.failed.get(url) {
            return Err(error.clone());
        }
        slot.status(url, self.stop).inspect_err(|error| {
            console::note(&format!(
                "cannot tell how much WAL the slot {} holds: {}\n  \
                 help: give its database's URL with --from, or its password in PGPASSWORD or .pgpass",
                slot.name, error.message
            ));
            self.failed.insert(url.to_owned(), error.clone());
        })
    }
}

fn describe(stored: &LanePosition, sources: &mut Sources<'_>, as_json: bool) -> Map<String, Value> {
    let mut row = json!({
        "table": stored.table,
        "job": stored.job,
        "lane": stored.lane,
        "offset": stored.position.offset,
        "loaded": stored.counts.loaded,
        "filtered": stored.counts.filtered,
        "duplicates": stored.counts.duplicates,
        "rejected": stored.counts.rejected,
        "updated_at": stored.updated_at,
    });
    if let Some(slot) = slot_of(stored) {
        let status = sources.status(stored, &slot);
        if as_json {
            (row["source"], row["slot"]) = (slot.source.into(), slot.name.into());
            row["slot_state"] = json!(match &status {
                Ok(Some(SlotStatus { is_lost: true, .. })) => "invalidated",
                Ok(Some(SlotStatus { active: true, .. })) => "in use",
                Ok(Some(_)) => "idle",
                Ok(None) => "gone",
                Err(_) => "unknown",
            });
            row["wal_bytes"] = json!(status.ok().flatten().map(|status| status.wal_bytes));
        } else {
            let state = status.map_or("WAL unknown".to_owned(), |it| slots::state(it.as_ref()));
            row["lane"] = json!(format!("{}\nslot {}\n{state}", slot.source, slot.name));
            row["offset"] = json!(Lsn(stored.position.offset).to_string());
        }
    }
    row.as_object().cloned().unwrap_or_default()
}

fn show(rows: &[Map<String, Value>], as_json: bool) {
    if as_json {
        return rows.iter().for_each(|row| _ = console::print(&json!(row).to_string()));
    }
    let Some(first) = rows.first() else { return console::status("nothing has been loaded") };
    let text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
    console::table(first.keys().cloned(), rows.iter().map(|it| it.values().map(text).collect()));
}

//! `positions show` and `reset`.

use std::path::PathBuf;

use rowfeed_connectors::file;
use rowfeed_engine::LanePosition;
use rowfeed_model::{Error, Result, Stop};
use serde_json::json;

use crate::cli::Positions;
use crate::{Exit, console};

pub fn run(command: Positions, stop: &Stop) -> Result<Exit> {
    match command {
        Positions::Show { scope, json } => show(&scope.open(stop)?.positions()?, json),
        Positions::Reset { files, scope } => {
            let is_chosen = |lane: &str| {
                files.is_empty() || files.iter().any(|file: &PathBuf| file::is_lane_of(lane, file))
            };
            match scope.open(stop)?.reset_positions(is_chosen)? {
                0 if !files.is_empty() => {
                    return Err(Error::fatal(
                        "none of these files has been loaded into that table",
                    )
                    .remedy("`rowfeed positions show` lists the ones that have"));
                }
                reset => console::status(&format!("reset {}", console::counted(reset, "position"))),
            }
        }
    }
    Ok(Exit::Done)
}

fn show(positions: &[LanePosition], as_json: bool) {
    let objects = positions.iter().map(|it| {
        json!({
            "table": it.table,
            "job": it.job,
            "lane": it.lane,
            "offset": it.position.offset,
            "loaded": it.counts.loaded,
            "filtered": it.counts.filtered,
            "duplicates": it.counts.duplicates,
            "rejected": it.counts.rejected,
            "updated_at": it.updated_at,
        })
    });
    if as_json {
        objects.for_each(|object| _ = console::print(&object.to_string()));
        return;
    }
    let objects: Vec<_> = objects.filter_map(|object| object.as_object().cloned()).collect();
    let Some(first) = objects.first() else { return console::status("nothing has been loaded") };
    let text = |value: &serde_json::Value| value.as_str().map_or(value.to_string(), str::to_owned);
    console::table(first.keys().cloned(), objects.iter().map(|it| it.values().map(text).collect()));
}

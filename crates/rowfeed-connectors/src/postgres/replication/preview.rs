//! The first rows of each table, for a job that is only tried out. No slot is created or moved.

use std::sync::Arc;

use rowfeed_format::event;
use rowfeed_model::Result;
use rowfeed_model::change::Datum;
use rowfeed_model::source::{Feed, Origin, Report, SLOT_LANE};
use rowfeed_model::time::Timestamp;

use super::bookmark::Bookmark;
use super::events::{Events, Kind};
use super::mirror::{Plan, frames};
use super::slot::Slot;
use super::stream::{Cutter, Outlet};
use super::survey::Survey;
use super::{Replication, copy};

const ROWS: usize = 1000;
const LEAST_ROWS_EACH: usize = 10;

pub fn read(job: &Replication, feed: &mut dyn Feed) -> Result<()> {
    let Survey { mut session, plugin, tables, .. } = Survey::take(job, &job.stop)?.approve()?;
    if plugin.is_raw() {
        let note = format!("what {} writes cannot be shown without reading a slot", plugin.name);
        feed.report(Report::Note(note));
        return Ok(());
    }
    let source = job.settings.to_string();
    let slot = Slot { name: String::new(), publication: None, source, is_ours: false };
    let mut bookmark = Bookmark::new(slot);
    let decoder = match job.is_mirror() {
        true => Plan::new(&tables, &mut bookmark)?.decoder(),
        false => Arc::new(event::layout()),
    };
    let lane = format!("{SLOT_LANE}{}", job.settings.database());
    let origin = Arc::new(Origin { lane, name: job.settings.to_string(), decoder });
    let mut outlet = Outlet { feed, origin, bookmark };
    outlet.flush()?;

    let (mut cutter, mut body) = (Cutter::default(), Vec::new());
    let mut events = Events::new(job.options.tag.clone());
    events.begin(0, 0, Timestamp::now());
    let limit = LEAST_ROWS_EACH.max(ROWS / tables.len().max(1));
    for (number, table) in tables.iter().enumerate().filter(|(_, table)| table.is_readable) {
        if job.is_mirror() {
            frames::write(frames::FIRST_COPY, number, &[], cutter.record());
        }
        let query = format!("{} LIMIT {limit}", table.select());
        copy::text_rows(&mut session, &query, table.columns.len(), |row, _| {
            if job.is_mirror() {
                frames::write_insert(number, row, &mut body, cutter.record());
            } else {
                for (column, datum) in table.columns.iter().zip(row) {
                    let out = events.field(true, &column.name);
                    match datum {
                        Datum::Text(text) => Kind::of(column.base_oid).write(text, out),
                        Datum::Null | Datum::Unchanged => out.extend_from_slice(b"null"),
                    }
                }
                events.finish("insert", &table.schema, &table.name, &mut cutter)?;
            }
            outlet.drain(&mut cutter)
        })?;
    }
    cutter.commit(0);
    cutter.cut();
    outlet.drain(&mut cutter)
}

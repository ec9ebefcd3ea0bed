//! The source's side of a mirror: which tables to copy, their copies, and then their changes.

mod changes;
pub mod frames;

use std::sync::Arc;
use std::time::{Duration, Instant};

use rowfeed_model::source::{Decoder, Report};
use rowfeed_model::{Error, Result};

use changes::{Changes, Followed};
use frames::Frames;

use super::bookmark::{Bookmark, Drift, Held};
use super::catalog::{self, Table};
use super::copy;
use super::session::{Session, oids};
use super::stream::{Cutter, Outlet};

/// DDL leaves no trace in the stream until its table is next changed, and dropping one never does.
const WATCH_EVERY: Duration = Duration::from_secs(5);
/// A commit is in the WAL a moment before other sessions see it.
const COMMIT_DELAY: Duration = Duration::from_millis(200);
const BULK_BYTES: usize = 64 << 10;

/// What a mirror has to do about its tables, each of which it knows by its place among them.
pub struct Plan<'a> {
    tables: &'a [Table],
    /// The shape of each, once the plan is carried out.
    shapes: Vec<Held>,
    to_copy: Vec<usize>,
    pub notes: Vec<String>,
}

impl<'a> Plan<'a> {
    /// Leaves in `bookmark` the tables that can go on from it, in the shapes that they have now.
    pub fn new(tables: &'a [Table], bookmark: &mut Bookmark) -> Result<Self> {
        let mut notes = Vec::new();
        for mut held in std::mem::take(&mut bookmark.tables) {
            let same = tables.iter().position(|table| table.oid == held.oid);
            let place = same.or_else(|| tables.iter().position(|it| it.sql_name == held.name));
            let Some(place) = place else {
                let name = held.name;
                notes.push(format!("{name} is no longer followed; its copy stays as it is"));
                bookmark.stale.push(name);
                continue;
            };
            let table = &tables[place];
            let published = bookmark.slot.publication.as_ref();
            let reason = match held.follow(table)? {
                _ if published.is_none_or(|name| !table.publications.contains(name)) => {
                    "it was taken out of the publication"
                }
                Drift::Stale(reason) => reason,
                Drift::None | Drift::Grown => {
                    bookmark.tables.push(held);
                    continue;
                }
            };
            notes.push(format!("{table} is copied again: {reason}"));
            bookmark.stale.push(held.name);
        }
        let held = |table: &Table| bookmark.tables.iter().find(|held| held.oid == table.oid);
        let to_copy: Vec<_> = (0..tables.len()).filter(|&at| held(&tables[at]).is_none()).collect();
        let shapes = tables.iter().map(|it| held(it).cloned().unwrap_or_else(|| Held::new(it)));
        Ok(Self { tables, shapes: shapes.collect(), to_copy, notes })
    }

    pub fn decoder(&self) -> Arc<dyn Decoder> {
        let shape = |(table, held): (&Table, &Held)| {
            let mut table = table.for_mirror();
            for (column, held) in table.columns.iter_mut().zip(&held.columns) {
                column.backfill.clone_from(&held.backfill);
            }
            Arc::new(table)
        };
        Arc::new(Frames(self.tables.iter().zip(&self.shapes).map(shape).collect()))
    }

    /// The frames that have the mirror check each table that it holds, and add any new columns.
    pub fn widenings(&self) -> Vec<u8> {
        let (held, mut bytes) =
            ((0..self.tables.len()).filter(|at| !self.to_copy.contains(at)), Vec::new());
        held.for_each(|at| frames::write(frames::WIDEN, at, &[], &mut bytes));
        bytes
    }

    pub fn needs_copy(&self) -> bool {
        !self.to_copy.is_empty()
    }

    /// Copies what the mirror lacks, as a session sees it in the snapshot of a `position`. It returns
    /// once the target has taken the copies, in a transaction that stays open until then.
    pub fn copy(
        &self,
        snapshot: &mut Session,
        position: u64,
        takes_binary: bool,
        cutter: &mut Cutter,
        outlet: &mut Outlet<'_>,
    ) -> Result<()> {
        let shapes = || self.to_copy.iter().map(|&at| &self.shapes[at]);
        compare(snapshot, shapes())?;
        let sizes = sizes(snapshot, shapes().map(|held| held.oid))?;
        let total = sizes.iter().sum();
        let is_listed = |name: &mut String| self.shapes.iter().any(|held| held.name == *name);
        let stale: Vec<String> = outlet.bookmark.stale.extract_if(.., is_listed).collect();
        outlet.bookmark.tables.clone_from(&self.shapes);

        let (mut before, mut body) = (0, Vec::new());
        for (&number, size) in self.to_copy.iter().zip(sizes) {
            let table = &self.tables[number];
            let is_known = stale.contains(&table.sql_name);
            let kind = if is_known { frames::LATER_COPY } else { frames::FIRST_COPY };
            frames::write(kind, number, &[], cutter.record());
            // Rows are about as large on the wire as on the disk.
            let (mut read, mut reported) = (0, 0);
            let mut advance = |cutter: &mut Cutter, bytes: usize| {
                read += bytes as u64;
                if read - reported >= BULK_BYTES as u64 {
                    reported = read;
                    let done = before + read.min(size);
                    outlet.feed.report(Report::Progress { done, total: Some(total) });
                }
                outlet.drain(cutter)
            };
            if takes_binary && table.columns.iter().all(|column| column.is_portable) {
                body.clear();
                copy::binary_rows(snapshot, &table.select(), |row| {
                    body.extend_from_slice(row);
                    if body.len() >= BULK_BYTES {
                        frames::write(frames::BULK, number, &body, cutter.record());
                        advance(cutter, body.len())?;
                        body.clear();
                    }
                    Ok(())
                })?;
                if !body.is_empty() {
                    frames::write(frames::BULK, number, &body, cutter.record());
                }
            } else {
                copy::text_rows(snapshot, &table.select(), table.columns.len(), |row, bytes| {
                    frames::write_insert(number, row, &mut body, cutter.record());
                    advance(cutter, bytes)
                })?;
            }
            before += size;
        }
        outlet.feed.report(Report::Progress { done: total, total: Some(total) });
        snapshot.run("COMMIT")?;
        cutter.hold_until(position);
        outlet.drain(cutter)?;
        outlet.flush()
    }

    /// `snapshot` is the position at which the copies were taken.
    pub fn changes(&self, snapshot: u64) -> Changes {
        Changes::new(self.shapes.iter().cloned().enumerate().map(|(number, held)| {
            let copied_at = if self.to_copy.contains(&number) { snapshot } else { 0 };
            Followed { number, held, copied_at, misfit: None }
        }))
    }

    /// A function that fails once a table has changed. Unless it is urgent, it looks only rarely.
    pub fn watch(&self, session: &mut Session) -> impl FnMut(bool) -> Result<()> {
        let mut looked_at = Instant::now();
        move |is_urgent| {
            if is_urgent {
                std::thread::sleep(COMMIT_DELAY);
            } else if looked_at.elapsed() < WATCH_EVERY {
                return Ok(());
            }
            let compared = compare(session, self.shapes.iter());
            looked_at = Instant::now();
            compared
        }
    }
}

/// Has the job start over, with a new plan, if a table is no longer as this one found it.
fn compare<'a>(
    session: &mut Session,
    mut shapes: impl Iterator<Item = &'a Held> + Clone,
) -> Result<()> {
    let tables = catalog::describe(session, shapes.clone().map(|held| held.oid))?;
    shapes.try_for_each(|held| {
        let what = match tables.iter().find(|table| table.oid == held.oid) {
            None => "was dropped",
            Some(table) if held.clone().follow(table)? != Drift::None => "was altered",
            Some(table) => return table.identity_problem().map_or(Ok(()), Err),
        };
        Err(Error::transient(format!("{} {what} at the source", held.name)))
    })
}

/// The bytes that each table takes on the disk, with its partitions.
fn sizes(session: &mut Session, tables: impl Iterator<Item = u32>) -> Result<Vec<u64>> {
    let sizes = session.row(&format!(
        "SELECT array_to_string(ARRAY(
             SELECT coalesce((SELECT sum(pg_table_size(relid)) FROM pg_partition_tree(id)),
                             pg_table_size(id), 0)
             FROM unnest({}) AS id), ' ')",
        oids(tables)
    ))?;
    Ok(sizes.concat().split(' ').map(|size| size.parse().unwrap_or(0)).collect())
}

//! Writes records in order, and finds the ones that the database refuses.
//!
//! A range that fails is undone and split: at the database's hint if it gives one, or else in half.
//! A record is rejected only once it has failed alone, with all before it written. After a failure,
//! ranges are sized by how far apart failures have been, so that little is written twice.

use std::ops::Range;
use std::sync::Arc;

use bumpalo::Bump;
use foldhash::HashMap;
use rowfeed_model::{Error, ErrorKind, Flaw, Result};

use super::append::append;
use super::rows::Row;
use super::{keyed, mapped, select};
use crate::pipeline::Outlet;
use crate::store::Database;

/// What became of a record that was not simply loaded.
pub enum Fate {
    Duplicate,
    /// The database made no row of it.
    Filtered,
    Refused(Flaw),
}

/// By record, in order.
pub type Fates = Vec<(usize, Fate)>;

/// Remembers, from one batch to the next, how often records fail.
#[derive(Default)]
pub struct Isolator {
    /// How many records lay between the last two failures, once there has been one.
    last_gap: Option<usize>,
    since_failure: usize,
}

impl Isolator {
    /// The rows' records are numbered from 0, without gaps.
    ///
    /// It stops early if `is_hopeless`, given how many records were tried and how many refused.
    pub fn run(
        &mut self,
        db: &mut Database,
        outlet: &Outlet,
        rows: &[Row<'_>],
        is_hopeless: impl Fn(usize, usize) -> bool,
        mut write: impl FnMut(&mut Database, &Outlet, &[Row<'_>]) -> Result<Fates>,
    ) -> Result<Fates> {
        let records = rows.last().map_or(0, |row| row.record + 1);
        let (mut fates, mut refused) = (Vec::new(), 0);
        // Where the next ranges end, the nearest last.
        let mut splits: Vec<usize> = Vec::new();
        let mut start = 0;
        while start < records && !is_hopeless(start, refused) {
            splits.retain(|&split| split > start);
            let end =
                splits.last().copied().unwrap_or(records.min(start.saturating_add(self.window())));
            let rows = rows_of(rows, start..end);
            let mut result = db.attempt(|db| write(db, outlet, rows));
            // Another writer may have inserted the key between our probe and our insert.
            if end - start == 1 && outlet.spec.mode.is_keyed() && result.as_ref().is_err_and(is_row)
            {
                result = db.attempt(|db| write(db, outlet, rows));
            }
            match result {
                Ok(own) => {
                    fates.extend(own);
                    self.since_failure += end - start;
                    start = end;
                }
                Err(Error { kind: ErrorKind::Row { column, .. }, message, .. })
                    if end - start == 1 =>
                {
                    let flaw =
                        column.iter().fold(Flaw::new(message), |flaw, it| flaw.in_column(it));
                    fates.push((start, Fate::Refused(flaw)));
                    self.last_gap = Some(std::mem::take(&mut self.since_failure));
                    (start, refused) = (end, refused + 1);
                }
                Err(Error { kind: ErrorKind::Row { index, .. }, .. }) => match index {
                    Some(hint) if (start..end).contains(&hint) => splits.extend([hint + 1, hint]),
                    _ => splits.extend([end, start.midpoint(end)]),
                },
                Err(error) => return Err(error),
            }
        }
        Ok(fates)
    }

    fn window(&self) -> usize {
        self.last_gap.map_or(usize::MAX, |gap| (gap / 4).max(self.since_failure / 2).max(1))
    }
}

fn is_row(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::Row { .. })
}

fn rows_of<'r, 'a>(rows: &'r [Row<'a>], records: Range<usize>) -> &'r [Row<'a>] {
    let first_of = |record| rows.partition_point(|row| row.record < record);
    &rows[first_of(records.start)..first_of(records.end)]
}

/// The records all of whose rows were skipped.
fn duplicates(rows: &[Row<'_>], mut skipped: Vec<usize>) -> impl Iterator<Item = usize> {
    skipped.sort_unstable();
    let whole = |run: &&[usize]| rows_of(rows, run[0]..run[0] + 1).len() == run.len();
    skipped.chunk_by(usize::eq).filter(whole).map(|run| run[0]).collect::<Vec<_>>().into_iter()
}

/// Writes all of the rows, or fails.
pub fn write(db: &mut Database, outlet: &Outlet, rows: &[Row<'_>]) -> Result<Fates> {
    if outlet.spec.source_columns.is_empty() {
        let skipped = write_encoded(db, outlet, rows)?;
        return Ok(duplicates(rows, skipped).map(|record| (record, Fate::Duplicate)).collect());
    }
    select::write(db, outlet, rows)
}

pub fn by_table<'a>(rows: &[Row<'a>]) -> Vec<Vec<Row<'a>>> {
    let (mut tables, mut places) = (Vec::new(), HashMap::default());
    for run in rows.chunk_by(|a, b| Arc::ptr_eq(&a.plan.table, &b.plan.table)) {
        let place = *places.entry(Arc::as_ptr(&run[0].plan.table)).or_insert(tables.len());
        tables.resize_with(tables.len().max(place + 1), Vec::new);
        tables[place].extend_from_slice(run);
    }
    tables
}

/// Writes each table's rows, and returns the record of every row that was skipped.
fn write_encoded(db: &mut Database, outlet: &Outlet, rows: &[Row<'_>]) -> Result<Vec<usize>> {
    let mut skipped = Vec::new();
    let mut write_table = |db: &mut Database, rows: &[Row<'_>]| match rows.first() {
        Some(row) if outlet.spec.mode.is_keyed() => {
            keyed::write(db, outlet, row.plan, rows, &mut skipped)
        }
        Some(row) => append(db, row.plan, rows),
        None => Ok(()),
    };
    let table = |row: &Row<'_>| Arc::as_ptr(&row.plan.table);
    let is_mapped = outlet.mapping.is_some() && outlet.spec.mode.is_keyed();
    if !is_mapped && rows.windows(2).all(|pair| table(&pair[0]) == table(&pair[1])) {
        write_table(db, rows)?;
    } else {
        let arena = Bump::new();
        let mut tables = by_table(rows);
        for own in tables.iter_mut().filter(|_| is_mapped) {
            mapped::compute_keys(db, own, &arena)?;
            if rows.len() > 1 {
                mapped::parse(db, own)?;
            }
        }
        if let [only] = &tables[..] {
            return write_table(db, only).map(|()| skipped);
        }
        // Many small writes would each wait for a round trip. The price is the hint at a bad row.
        db.connection.overlap(true)?;
        let written = tables.iter().try_for_each(|rows| write_table(db, rows));
        written.and(db.connection.overlap(false)).map_err(|error| error.at_row(None))?;
    }
    Ok(skipped)
}

//! Has the database map rows of source columns, and writes the rows that it gives back.

use std::ops::Range;

use bumpalo::Bump;
use rowfeed_model::target::{Stage, row};
use rowfeed_model::{Error, ErrorKind, Result};

use super::append::append;
use super::isolate::{Fate, Fates, by_table};
use super::merge::merge;
use super::rows::Row;
use crate::pipeline::Outlet;
use crate::shape::{Part, Plan, Select};
use crate::store::Database;

/// What mapping may make of several records before they are taken in parts, and of one at all.
const MAX_BATCH_BYTES: usize = 64 << 20;
const MAX_RECORD_BYTES: usize = 512 << 20;

/// What a row came to. A record came to the greatest of its rows'.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// There was no row, or none for it to update.
    Nothing,
    /// The row with its key stayed as it was.
    Kept,
    Written,
}

pub fn write(db: &mut Database, outlet: &Outlet, rows: &[Row<'_>]) -> Result<Fates> {
    each_table(db, rows, &Bump::new(), |db, select, rows| match &select.merge {
        Some(sql) => naming_the_part(db, &sql.parts, rows, |db| {
            merge(db, select, sql, outlet.overwrites, rows)
        }),
        None => append(db, rows[0].plan, rows).map(|()| vec![Effect::Written; rows.len()]),
    })
}

/// Gives `each` the mapped rows rather than writing them, unless one fails.
pub fn show(db: &mut Database, rows: &[Row<'_>], each: impl FnMut(&Row<'_>)) -> Result<Fates> {
    let (arena, mut mapped) = (Bump::new(), Vec::new());
    let fates = each_table(db, rows, &arena, |_, _, rows| {
        mapped.extend_from_slice(rows);
        Ok(vec![Effect::Written; rows.len()])
    })?;
    mapped.iter().for_each(each);
    Ok(fates)
}

/// Maps each table's rows and, if that gives any, has `act` say what each of those came to.
fn each_table<'a>(
    db: &mut Database,
    rows: &[Row<'a>],
    arena: &'a Bump,
    mut act: impl FnMut(&mut Database, &Select, &[Row<'a>]) -> Result<Vec<Effect>>,
) -> Result<Fates> {
    let (Some(first), Some(last)) = (rows.first(), rows.last()) else { return Ok(Vec::new()) };
    let mut effects = vec![Effect::Nothing; last.record + 1 - first.record];
    for own in by_table(rows) {
        let Some(select) = &own[0].plan.select else { continue };
        let mapped = map(db, select, own, arena)?;
        if mapped.is_empty() {
            continue;
        }
        for (row, effect) in mapped.iter().zip(act(db, select, &mapped)?) {
            let so_far = &mut effects[row.record - first.record];
            *so_far = effect.max(*so_far);
        }
    }
    let fates = (first.record..).zip(effects).filter_map(|(record, effect)| match effect {
        Effect::Nothing => Some((record, Fate::Filtered)),
        Effect::Kept => Some((record, Fate::Duplicate)),
        Effect::Written => None,
    });
    Ok(fates.collect())
}

/// Gives mapped rows, in the order of the rows that they were made of.
fn map<'a>(
    db: &mut Database,
    select: &'a Select,
    rows: Vec<Row<'a>>,
    arena: &'a Bump,
) -> Result<Vec<Row<'a>>> {
    let is_mapped = |row: &Row<'_>| row.has_columns(&select.mapped);
    let places: Vec<usize> = (0..rows.len()).filter(|&at| !is_mapped(&rows[at])).collect();
    let unmapped: Vec<Row<'_>> = places.iter().map(|&at| rows[at]).collect();
    if unmapped.is_empty() {
        return Ok(rows);
    }
    let max_bytes = if is_one_record(&rows) { MAX_RECORD_BYTES } else { MAX_BATCH_BYTES };
    let sql = format!("{} LIMIT {}", select.sql, max_bytes / size_of::<Row<'_>>());
    let (mut made, mut weight, mut bytes) = (Vec::new(), 0, Vec::new());
    naming_the_part(db, &select.parts, &unmapped, |db| {
        each_selected(db, &sql, &unmapped, &mut |at, cells| {
            bytes.clear();
            row::start(select.mapped.len(), &mut bytes);
            cells.for_each(|cell| row::push_cell(cell, &mut bytes));
            weight += bytes.len() + size_of::<Row<'_>>();
            if weight > max_bytes {
                let reason = format!("the record's rows come to over {} MiB", max_bytes >> 20);
                return Err(Error::new(ErrorKind::Row { index: None, column: None }, reason));
            }
            made.push((places[at], &*arena.alloc_slice_copy(&bytes)));
            Ok(())
        })
    })?;
    made.extend(
        rows.iter().enumerate().filter(|(_, row)| is_mapped(row)).map(|(at, row)| (at, row.bytes)),
    );
    made.sort_by_key(|&(at, _)| at);
    Ok(made
        .into_iter()
        .map(|(at, bytes)| Row { columns: &select.mapped, bytes, ..rows[at] })
        .collect())
}

pub type Cells<'c, 'r> = &'c mut dyn Iterator<Item = row::Cell<'r>>;

/// Runs a query whose first column numbers the rows. `each` gets a row's place and the other cells.
pub fn each_selected(
    db: &mut Database,
    sql: &str,
    rows: &[Row<'_>],
    each: &mut dyn FnMut(usize, Cells<'_, '_>) -> Result<()>,
) -> Result<()> {
    staged(rows, |stage| {
        db.connection.select_staged(stage, sql, &mut |selected| {
            let mut cells = row::cells(selected);
            let at = number(&mut cells)?.checked_sub(1).filter(|&at| at < rows.len());
            each(at.ok_or_else(strange_reply)?, &mut cells)
        })
    })
}

/// Reads the next cell.
pub fn number(cells: Cells<'_, '_>) -> Result<usize> {
    let text = cells.next().flatten().and_then(|cell| str::from_utf8(cell).ok());
    text.and_then(|text| text.parse().ok()).ok_or_else(strange_reply)
}

pub fn strange_reply() -> Error {
    Error::fatal("the database's answer does not fit the mapping's query")
}

/// Lends rows of one shape as a stage. Without rows, there is nothing to do.
pub fn staged<T: Default>(
    rows: &[Row<'_>],
    with: impl FnOnce(Stage<'_>) -> Result<T>,
) -> Result<T> {
    let Some(&Row { plan, columns, .. }) = rows.first() else { return Ok(T::default()) };
    let rows: &[&[u8]] = &Vec::from_iter(rows.iter().map(|row| row.bytes));
    // A mapping's own subqueries are left to the planner.
    let by_index =
        plan.select.as_ref().is_some_and(|it| it.mapped == columns) && plan.key_is_unique();
    with(Stage { table: &plan.table, columns, rows, masks: &[], by_index })
}

/// The rows with only some of their cells.
pub fn narrowed<'a>(rows: &[Row<'a>], cells: Range<usize>, arena: &'a Bump) -> Vec<Row<'a>> {
    let mut bytes = Vec::new();
    let narrow = |row: &Row<'a>| {
        bytes.clear();
        row::start(cells.len(), &mut bytes);
        let own = row::cells(row.bytes).take(cells.end).skip(cells.start);
        own.for_each(|cell| row::push_cell(cell, &mut bytes));
        Row { columns: &row.columns[cells.clone()], bytes: arena.alloc_slice_copy(&bytes), ..*row }
    };
    rows.iter().map(narrow).collect()
}

fn is_one_record(rows: &[Row<'_>]) -> bool {
    rows.first().map(|row| row.record) == rows.last().map(|row| row.record)
}

/// The database does not say which expression failed, so a lone record is tried on each in turn.
fn naming_the_part<T>(
    db: &mut Database,
    parts: &[Part],
    rows: &[Row<'_>],
    act: impl FnOnce(&mut Database) -> Result<T>,
) -> Result<T> {
    if !is_one_record(rows) {
        return act(db);
    }
    let error = match db.try_out(act) {
        Err(error @ Error { kind: ErrorKind::Row { column: None, .. }, .. }) => error,
        result => return result,
    };
    let arena = Bump::new();
    for Part { label, column, cell, sql } in parts {
        let rows = &cell.map_or_else(|| rows.to_vec(), |at| narrowed(rows, at..at + 1, &arena));
        let sql = format!("{sql} LIMIT {}", MAX_RECORD_BYTES / size_of::<Row<'_>>());
        let run = |stage: Stage<'_>| {
            db.try_out(|db| db.connection.select_staged(stage, &sql, &mut |_| Ok(())))
        };
        match staged(rows, run) {
            Ok(()) => {}
            Err(own @ Error { kind: ErrorKind::Row { .. }, .. }) => {
                let own =
                    Error { kind: ErrorKind::Row { index: None, column: column.clone() }, ..own };
                return Err(if column.is_some() { own } else { own.context(label) });
            }
            Err(worse) => return Err(worse),
        }
    }
    Err(error)
}

/// Runs all of a table's SQL on no rows, which finds its mistakes and the rights that it lacks.
pub fn verify(db: &mut Database, plan: &Plan) -> Result<()> {
    let Some(select) = &plan.select else { return Ok(()) };
    let mut run = |columns: &[usize], label: &str, sql: &str| {
        let stage = Stage { table: &plan.table, columns, rows: &[], masks: &[], by_index: false };
        let sql = format!("{} {sql}", db.dialect.dry_run().unwrap_or_default());
        let result = db.harmlessly(|db| db.connection.select_staged(stage, &sql, &mut |_| Ok(())));
        result.map_err(|error| match error.kind {
            ErrorKind::Fatal | ErrorKind::Row { .. } => Error { kind: ErrorKind::Usage, ..error }
                .context(format_args!("{label} for {}", plan.table.name)),
            _ => error,
        })
    };
    for part in &select.parts {
        run(&select.unmapped, &part.label, &part.sql)?;
    }
    let Some(merge) = &select.merge else { return Ok(()) };
    let parts =
        merge.parts.iter().filter(|part| part.cell.is_none()).map(|part| (&*part.label, &part.sql));
    let statements = [
        ("`order_by` or the key", Some(&merge.sort)),
        ("the update", merge.update.as_ref()),
        ("the delete", merge.delete.as_ref()),
    ];
    let statements = statements.into_iter().filter_map(|(label, sql)| Some((label, sql?)));
    parts.chain(statements).try_for_each(|(label, sql)| run(&select.mapped, label, sql))
}

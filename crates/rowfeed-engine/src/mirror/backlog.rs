//! Changes that wait to be written together, and what is done when they fail together.

use std::ops::Range;

use bumpalo::Bump;
use rowfeed_model::change::{Change, Datum};
use rowfeed_model::target::{Table, row};
use rowfeed_model::time::Zone;
use rowfeed_model::{Error, ErrorKind, Result};

use super::COPY_AGAIN;
use super::replica::{Replica, empty};
use crate::store::Database;
use crate::store::write::{ByKey, Edit, Row, apply_edits};

/// Bounds what it takes to keep track of very small changes.
const MAX_EDITS: usize = 50_000;
const MAKE_ROOM: &str = "drop or relax what refuses it at the target, and run this again";

/// It holds one kind of change at a time, so that kinds keep their order.
#[derive(Default)]
pub struct Backlog {
    /// The encoded rows, end to end.
    bytes: Vec<u8>,
    /// The columns of the rows that lack some, end to end.
    columns: Vec<usize>,
    edits: Vec<Waiting>,
    /// The table whose bulk rows are in `bytes`.
    bulk: Option<usize>,
    truncated: Vec<usize>,
}

struct Waiting {
    table: usize,
    /// In `bytes`. Each is empty if the change has no such row.
    old: Range<usize>,
    new: Range<usize>,
    /// In `columns`, unless the new row is whole.
    columns: Option<Range<usize>>,
}

impl Backlog {
    pub fn has_room_for(&self, change: Change<'_, '_>) -> bool {
        let (no_edits, no_bulk) = (self.edits.is_empty(), self.bulk.is_none());
        match change {
            Change::Truncate => no_edits && no_bulk,
            _ if !self.truncated.is_empty() => false,
            Change::Bulk(_) => no_edits,
            _ => no_bulk && self.edits.len() < MAX_EDITS,
        }
    }

    pub fn push_truncate(&mut self, table: usize) {
        self.truncated.push(table);
    }

    /// The rows are part of the latest copy.
    pub fn push_bulk(&mut self, table: usize, rows: &[u8]) {
        self.bulk = Some(table);
        self.bytes.extend_from_slice(rows);
    }

    pub fn push_edit<'a>(
        &mut self,
        table: usize,
        replica: &Replica,
        old: Option<&[Datum<'a>]>,
        new: Option<&[Datum<'a>]>,
        arena: &'a Bump,
    ) -> Result<()> {
        let datum = |row: Option<&[Datum<'a>]>, at: usize| {
            row.and_then(|row| row.get(at)).copied().filter(|it| !matches!(it, Datum::Unchanged))
        };
        let start = self.bytes.len();
        if old.is_some() {
            let cell = |&at: &usize| (at, datum(old, at).unwrap_or(Datum::Unchanged));
            replica.encode(replica.identity.iter().map(cell), arena, &mut self.bytes)?;
        }
        let (middle, mut columns) = (self.bytes.len(), None);
        if new.is_some() {
            // Only an update can leave a value as it is, and the old row may have that value.
            let cells = (0..replica.columns.len()).filter_map(|at| {
                let datum = datum(new, at).or_else(|| datum(old, at));
                Some((at, datum.or(old.is_none().then_some(Datum::Unchanged))?))
            });
            replica.encode(cells.clone(), arena, &mut self.bytes)?;
            if old.is_some() && cells.clone().count() < replica.columns.len() {
                let first = self.columns.len();
                self.columns.extend(cells.map(|(at, _)| replica.columns[at]));
                columns = Some(first..self.columns.len());
            }
        }
        let (old, new) = (start..middle, middle..self.bytes.len());
        self.edits.push(Waiting { table, old, new, columns });
        Ok(())
    }

    pub fn write(&mut self, db: &mut Database, replicas: &mut [Replica]) -> Result<()> {
        truncate(db, replicas, std::mem::take(&mut self.truncated))?;
        if let Some(replica) = self.bulk.take().map(|at| &replicas[at]) {
            let table = Table { as_text: false, ..Table::clone(&replica.plan.table) };
            let rows: Vec<&[u8]> = row::split(&self.bytes).collect();
            let copied = db.connection.insert(&table, &replica.columns, &rows);
            copied.map_err(|error| refused(error, &format!("copy a row into {}", table.name)))?;
        }
        for waiting in self.edits.chunk_by(|a, b| a.table == b.table) {
            let replica = &mut replicas[waiting[0].table];
            if waiting.iter().any(|it| !it.old.is_empty()) {
                replica.build_key(db)?;
            }
        }
        self.write_edits(db, replicas, &self.edits)?;
        self.edits.clear();
        self.bytes.clear();
        self.columns.clear();
        Ok(())
    }

    /// Sets may fail where the source's order does not, on a constraint that the user has added.
    /// Halving them finds sizes that pass, down to single changes, and else the change at fault.
    fn write_edits(&self, db: &mut Database, replicas: &[Replica], all: &[Waiting]) -> Result<()> {
        let mut places = vec![None; replicas.len()];
        let mut sets: Vec<(&Replica, Vec<Edit<'_>>)> = Vec::new();
        for waiting in all {
            let replica = &replicas[waiting.table];
            let place = *places[waiting.table].get_or_insert_with(|| {
                sets.push((replica, Vec::new()));
                sets.len() - 1
            });
            sets[place].1.push(self.edit(replica, waiting));
        }
        db.hold_together(sets.iter().map(|(it, _)| &it.plan.table.name), &Zone::UTC)?;
        sets.iter().try_for_each(|(replica, _)| replica.hold(db))?;
        let write =
            |db: &mut Database| {
                sets.iter().try_for_each(|(replica, edits)| {
                    match apply_edits(db, &replica.plan, edits) {
                        Ok(true) => Ok(()),
                        Ok(false) => Err(no_such_row()),
                        Err(error) if is_row(&error) => Err(error),
                        Err(error) => Err(error
                            .context(format_args!("could not write {}", replica.plan.table.name))),
                    }
                })
            };
        match (all, db.try_out(write)) {
            ([_], Err(error)) if is_row(&error) => Err(explain(db, sets[0].0, sets[0].1[0], error)),
            (_, Err(error)) if is_row(&error) => {
                drop(sets);
                let (first, second) = all.split_at(all.len() / 2);
                [first, second].into_iter().try_for_each(|it| self.write_edits(db, replicas, it))
            }
            (_, written) => written,
        }
    }

    fn edit<'a>(&'a self, replica: &'a Replica, waiting: &Waiting) -> Edit<'a> {
        let row = |bytes: &Range<usize>, columns| {
            let (plan, bytes) = (&replica.plan, &self.bytes[bytes.clone()]);
            (!bytes.is_empty()).then_some(Row { plan, columns, bytes, rank: None, record: 0 })
        };
        let whole = &replica.columns[..];
        Edit {
            old: row(
                &waiting.old,
                if replica.plan.key.is_empty() { whole } else { &replica.plan.key },
            ),
            new: row(&waiting.new, waiting.columns.clone().map_or(whole, |it| &self.columns[it])),
        }
    }
}

/// Tables that were truncated together are emptied in an order that foreign keys allow.
fn truncate(db: &mut Database, replicas: &[Replica], mut tables: Vec<usize>) -> Result<()> {
    let mut failures = 0;
    while let Some(at) = tables.pop() {
        replicas[at].hold(db)?;
        match db.try_out(|db| empty(db, &replicas[at].plan.table)) {
            Err(error) if is_row(&error) && failures < tables.len() => {
                tables.insert(0, at);
                failures += 1;
            }
            Err(error) => return Err(refused(error, "truncate")),
            Ok(()) => failures = 0,
        }
    }
    Ok(())
}

fn is_row(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::Row { .. })
}

fn no_such_row() -> Error {
    Error::new(ErrorKind::Row { index: None, column: None }, "the mirror has no such row")
}

/// Why one change has failed, with all before it written.
fn explain(db: &mut Database, replica: &Replica, edit: Edit<'_>, error: Error) -> Error {
    let (verb, row) = match (edit.old, edit.new) {
        (Some(old), Some(_)) => ("update", old),
        (Some(old), None) => ("delete", old),
        (None, Some(new)) => ("insert", new),
        (None, None) => return error,
    };
    let cell =
        |column| row::cells(row.bytes).nth(row.columns.iter().position(|&at| at == column)?)?;
    let key = replica.describe(|column| cell(column).map(|it| db.dialect.show_cell(it)));
    let attempt = format!("{verb} the row {key} of {}", replica.plan.table.name);
    let drift = |cause: &str| {
        Error::fatal(format!("could not {attempt}: {cause}, so it has drifted from its source"))
            .remedy(format!("see how with `rowfeed verify`, then {COPY_AGAIN}"))
    };
    let by = ByKey::of(&replica.plan);
    match edit.old {
        Some(_) if error == no_such_row() => drift(&error.message),
        None if by.is_unique && by.has(db, row).unwrap_or(false) => {
            drift("the mirror has that row already")
        }
        _ => refused(error, &attempt),
    }
}

/// Says what was tried and, if the target refused a row, what to do.
pub fn refused(error: Error, attempt: &str) -> Error {
    let error = error.context(format_args!("could not {attempt}"));
    if is_row(&error) { error.not_a_rows().remedy(MAKE_ROOM) } else { error }
}

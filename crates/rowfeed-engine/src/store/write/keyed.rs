//! Dedupe and upsert: ask which keys are there, update those, and append the rest.
//!
//! New rows thus take the bulk path, burn no serial values, and need no unique index. Deletes go
//! first, which frees whatever unique values their rows held.

use bumpalo::Bump;
use foldhash::HashSet;
use rowfeed_model::job::Mode;
use rowfeed_model::source::Action;
use rowfeed_model::target::{Reply, STAGE, Stage};
use rowfeed_model::{Error, ErrorKind, Result};

use super::append::append;
use super::by_key::{ByKey, Sql};
use super::collapse::{Round, collapse};
use super::rows::{Arranger, Row};
use crate::pipeline::Outlet;
use crate::shape::Plan;
use crate::store::Database;

/// What the table holds under a change's key.
#[derive(Clone, Copy, PartialEq)]
enum Stored {
    Nothing,
    Replaceable,
    Final,
}

/// Writes the rows as if one by one, and adds to `skipped` the record of each that changed nothing.
pub fn write(
    db: &mut Database,
    outlet: &Outlet,
    plan: &Plan,
    mut rows: &[Row<'_>],
    skipped: &mut Vec<usize>,
) -> Result<()> {
    while let [first, later @ ..] = rows {
        if first.action() == Action::Truncate {
            require_consent(outlet, [first])?;
            db.execute(&format!("DELETE FROM {}", db.dialect.table(&plan.table.name)))?;
            rows = later;
            continue;
        }
        let arena = Bump::new();
        let round = collapse(outlet.spec.mode, plan, rows, &arena);
        let stored = settle_deletes(db, outlet, plan, &round, &arena)?;
        let having = |wanted: Stored| -> Vec<Row<'_>> {
            let changes = round.changes.iter().zip(&stored);
            let writes =
                changes.filter(|(row, it)| **it == wanted && row.action() == Action::Write);
            writes.map(|(row, _)| *row).collect()
        };
        let replacing = having(Stored::Replaceable);
        require_consent(outlet, &replacing)?;
        // A row may also have gone since the probe. Trying again finds that out.
        if !ByKey::of(plan).update(db, &replacing)? && !plan.table.intercepts {
            let reason =
                "the row was not updated: a policy forbids it, or its identity would change";
            return Err(Error::new(ErrorKind::Row { index: None, column: None }, reason));
        }
        append(db, plan, &having(Stored::Nothing))?;

        let (done, rest) = rows.split_at(round.parts.len());
        let is_void = |part: &Option<usize>| part.is_none_or(|at| stored[at] == Stored::Final);
        let void = done.iter().zip(&round.parts).filter(|(_, part)| is_void(part));
        skipped.extend(void.map(|(row, _)| row.record));
        rows = rest;
    }
    Ok(())
}

/// Applies a round's deletes, and then tells what is stored under each of its changes.
fn settle_deletes<'a>(
    db: &mut Database,
    outlet: &Outlet,
    plan: &Plan,
    Round { changes, cleared, .. }: &Round<'a>,
    arena: &'a Bump,
) -> Result<Vec<Stored>> {
    let delete = |db: &mut Database, rows: &[Row<'a>]| {
        let keys = Arranger::new(&plan.table, arena).arrange(rows, &plan.key);
        require_consent(outlet, rows).and_then(|()| ByKey::of(plan).delete(db, &keys))
    };
    // Most deletes need not know what is there.
    let is_blind =
        |row: &Row<'_>| row.action() == Action::Delete && outlet.overwrites && !row.has_version();
    let (mut blind, asking): (Vec<Row<'a>>, Vec<_>) = changes.iter().copied().partition(is_blind);
    blind.extend(cleared);
    delete(db, &blind)?;

    let answers = probe(db, outlet.spec.mode, plan, &asking)?;
    let outdated = asking.iter().zip(&answers).filter_map(|(row, stored)| {
        (row.action() == Action::Delete && *stored == Stored::Replaceable).then_some(*row)
    });
    delete(db, &outdated.collect::<Vec<_>>())?;
    let mut answers = answers.into_iter();
    let answer = |row| if is_blind(row) { None } else { answers.next() }.unwrap_or(Stored::Nothing);
    Ok(changes.iter().map(answer).collect())
}

/// A replayed record may be older than the row that it would change, unless its version tells.
fn require_consent<'r, 'a: 'r>(
    outlet: &Outlet,
    rows: impl IntoIterator<Item = &'r Row<'a>>,
) -> Result<()> {
    if outlet.overwrites {
        return Ok(());
    }
    let Some(row) = rows.into_iter().find(|row| !row.has_version()) else { return Ok(()) };
    let verb = if row.action() == Action::Write { "replace" } else { "delete" };
    Err(Error::new(
        ErrorKind::Row { index: Some(row.record), column: None },
        format!("the row with this key may be newer; replay with --overwrite to {verb} it"),
    ))
}

fn probe(db: &mut Database, mode: Mode, plan: &Plan, changes: &[Row<'_>]) -> Result<Vec<Stored>> {
    if changes.is_empty() {
        return Ok(Vec::new());
    }
    if let Some(present) = probe_range(db, plan, changes)? {
        let found = if mode == Mode::Dedupe { Stored::Final } else { Stored::Replaceable };
        return Ok(present
            .into_iter()
            .map(|is| if is { found } else { Stored::Nothing })
            .collect());
    }
    let (table, arena) = (&*plan.table, Bump::new());
    let columns: Vec<usize> = plan.key.iter().copied().chain(plan.newer_by).collect();
    let rows = &Arranger::new(table, &arena).arrange(changes, &columns);
    let stage = ByKey::of(plan).stage(&columns, rows);
    if changes.len() > 1 && plan.key.iter().any(|&at| !table.columns[at].exact) {
        require_distinct(db, plan, stage)?;
    }

    let sql = Sql { db, by: ByKey::of(plan), columns: &columns };
    let (name, same_key) = (sql.table(), sql.same_key());
    let is_older = match sql.not_older() {
        Some(not_older) => format!(", CASE WHEN {not_older} THEN NULL ELSE 1 END"),
        None => String::new(),
    };
    let sql = format!("SELECT s.n{is_older} FROM {STAGE} AS s JOIN {name} AS t ON {same_key}");
    let mut stored = vec![Stored::Nothing; changes.len()];
    for found in db.connection.query_staged(stage, &sql)?.rows {
        let number = found.first().and_then(|n| n.as_ref()?.parse::<usize>().ok()?.checked_sub(1));
        let has_version = number.and_then(|at| changes.get(at)).is_some_and(Row::has_version);
        let is_final =
            mode == Mode::Dedupe || (has_version && matches!(found.get(1), Some(Some(_))));
        // Without a unique index a key may have several rows, and one that is older suffices.
        if let Some(stored) = number.and_then(|at| stored.get_mut(at))
            && *stored != Stored::Replaceable
        {
            *stored = if is_final { Stored::Final } else { Stored::Replaceable };
        }
    }
    Ok(stored)
}

/// Integer keys that lie close together, as ids in a file mostly do, are found by one scan of their
/// range in the index, at a fraction of the cost of a look-up each. Gives which are present.
fn probe_range(db: &mut Database, plan: &Plan, changes: &[Row<'_>]) -> Result<Option<Vec<bool>>> {
    const MAX_SPREAD: u64 = 4;
    let keys: Option<Vec<i64>> = changes.iter().map(|row| row.rank?.key).collect();
    let keys = keys.filter(|_| plan.newer_by.is_none() && plan.key_is_unique()).unwrap_or_default();
    let (Some(&least), Some(&most), [column]) =
        (keys.iter().min(), keys.iter().max(), &plan.key[..])
    else {
        return Ok(None);
    };
    if most.abs_diff(least) > MAX_SPREAD * keys.len() as u64 || !plan.table.columns[*column].exact {
        return Ok(None);
    }
    let sql = Sql { db, by: ByKey::of(plan), columns: &[] };
    let (key, table) = (sql.stored(*column), sql.table());
    let sql = format!("SELECT {key} FROM {table} AS t WHERE {key} BETWEEN {least} AND {most}");
    let found = db.connection.query(&sql, &[])?.rows.into_iter().flatten().flatten();
    let found: HashSet<i64> = found.filter_map(|key| key.parse().ok()).collect();
    Ok(Some(keys.iter().map(|key| found.contains(key)).collect()))
}

/// Keys that differ in their bytes may be equal to the database, as `Ann` and `ann` can be.
/// Failing as if for a bad row has the set split until such keys are apart.
fn require_distinct(db: &mut Database, plan: &Plan, stage: Stage<'_>) -> Result<()> {
    let sql = Sql { db, by: ByKey::of(plan), columns: stage.columns };
    let (table, (stored, staged)) = (sql.table(), sql.key_lists());
    // The empty first half lends the union its collations.
    let sql = format!(
        "SELECT count(*) FROM (SELECT {stored} FROM {table} AS t WHERE 1 = 0 UNION SELECT {staged} FROM {STAGE} AS s) AS k"
    );
    let Reply { rows, .. } =
        db.connection.query_staged(Stage { by_index: false, ..stage }, &sql)?;
    if rows == [[Some(stage.rows.len().to_string())]] {
        return Ok(());
    }
    let kind = ErrorKind::Row { index: None, column: None };
    Err(Error::new(kind, "two of the record's rows have keys that the database holds equal"))
}

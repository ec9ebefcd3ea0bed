//! Dedupe and upsert: ask which keys are there, update those, and append the rest.
//!
//! New rows thus take the bulk path, burn no serial values, and need no unique index.

use bumpalo::Bump;
use foldhash::HashSet;
use rowfeed_model::job::Mode;
use rowfeed_model::target::{Reply, STAGE, Stage};
use rowfeed_model::{Error, ErrorKind, Result};

use super::append::append;
use super::by_key::{ByKey, Sql};
use super::collapse::collapse;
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
    while !rows.is_empty() {
        let arena = Bump::new();
        let round = collapse(outlet.spec.mode, plan, rows, &arena);
        let stored = probe(db, outlet.spec.mode, plan, &round.changes)?;
        let having = |wanted: Stored| -> Vec<Row<'_>> {
            let changes = round.changes.iter().zip(&stored);
            changes.filter(|(_, stored)| **stored == wanted).map(|(row, _)| *row).collect()
        };
        let replacing = having(Stored::Replaceable);
        if let Some(row) = replacing.first().filter(|_| !outlet.overwrites) {
            let kind = ErrorKind::Row { index: Some(row.record), column: None };
            let reason =
                "the row with this key may be newer; replay with --overwrite to replace it";
            return Err(Error::new(kind, reason));
        }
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

fn probe(db: &mut Database, mode: Mode, plan: &Plan, changes: &[Row<'_>]) -> Result<Vec<Stored>> {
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
        let is_final = mode == Mode::Dedupe || matches!(found.get(1), Some(Some(_)));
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

//! Rehearses a mirror from its source's sample, which has each table's copy and first rows.

use std::sync::Arc;

use bumpalo::Bump;
use rowfeed_model::change::{Change, Datum, SourceTable};
use rowfeed_model::convert::Conversion;
use rowfeed_model::source::Finding;
use rowfeed_model::target::{Column, Table, as_text};
use rowfeed_model::{Result, Type};

use super::check::{ALL_RIGHTS, trial, try_ledger, try_rights};
use super::{Rehearsal, RehearsedTable, Sample};
use crate::mirror::{Mirror, Occasion, Preparation, sql_type, stored_value};
use crate::store::Database;
use crate::store::ledger::Ledger;

type Rows = Vec<Vec<Option<Option<String>>>>;

pub fn rehearse(
    db: &mut Database,
    mut mirror: Mirror<'_>,
    sample: &Sample,
    max_rows: usize,
) -> Result<Rehearsal> {
    let has_run = has_run(db, &mut mirror, sample)?;
    let mut rehearsal = Rehearsal::default();
    for (source, mut rows) in tables(db, sample)? {
        rehearsal.counts.loaded += rows.len() as u64;
        rows.truncate(max_rows);
        let mut table = plan(db, &mut mirror, &source, has_run)?;
        let is_shown = |it: &String| rehearsal.tables.iter().any(|t| t.statements.contains(it));
        table.statements.retain(|statement| !is_shown(statement));
        rehearsal.tables.push(RehearsedTable { rows, ..table });
    }
    Ok(rehearsal)
}

pub fn check(
    db: &mut Database,
    mut mirror: Mirror<'_>,
    sample: &Sample,
    findings: &mut Vec<Finding>,
) -> Result<()> {
    let schema = mirror.ledger_schema(db)?;
    findings.push(trial(db, "keep positions", |db| try_ledger(db, schema.as_deref()))?);
    let has_run = has_run(db, &mut mirror, sample)?;
    for (source, _) in tables(db, sample)? {
        findings.push(trial(db, &format!("mirror {}", source.name), |db| {
            let RehearsedTable { table, statements, .. } = plan(db, &mut mirror, &source, has_run)?;
            statements.iter().try_for_each(|statement| db.execute(statement).map(drop))?;
            db.forget(&table.name);
            db.table(&table.name)?.map_or(Ok(()), |it| try_rights(db, &it, None, &ALL_RIGHTS))
        })?);
    }
    Ok(())
}

/// Whether the target has rows from the source, which a sample takes no account of.
fn has_run(db: &mut Database, mirror: &mut Mirror<'_>, sample: &Sample) -> Result<bool> {
    let Some(lane) = sample.chunks.first().map(|chunk| &chunk.origin.lane) else {
        return Ok(false);
    };
    mirror.meet(db, lane)?;
    let schema = mirror.ledger_schema(db)?;
    let Some(ledger) = Ledger::find(db, schema.as_deref())? else { return Ok(false) };
    let lanes = ledger.lanes(db, &mirror.account())?;
    Ok(lanes.iter().any(|it| it.lane == *lane && it.state.counts.loaded > 0))
}

/// The sample's tables, each with its rows as they would be stored.
fn tables(db: &Database, sample: &Sample) -> Result<Vec<(Arc<SourceTable>, Rows)>> {
    let mut tables: Vec<(Arc<SourceTable>, Rows)> = Vec::new();
    for chunk in &sample.chunks {
        let arena = Bump::new();
        chunk.origin.decoder.changes(&chunk.bytes, &arena, &mut |source, change| {
            match (change, tables.last_mut().filter(|(last, _)| last == source)) {
                (Change::Copy { .. }, _) => tables.push((Arc::clone(source), Vec::new())),
                (Change::Insert(row), Some((_, rows))) => {
                    let shown = |(column, datum): (_, &Datum<'_>)| {
                        let Datum::Text(text) = *datum else { return None };
                        let (mut out, to) = (Vec::new(), Conversion::to(Type::TEXT));
                        let value = stored_value(db.dialect, source, column, text, &arena);
                        value.and_then(|value| as_text(&value, &to, &arena, &mut out)).ok()?;
                        String::from_utf8(out).ok()
                    };
                    rows.push(source.columns.iter().zip(row).map(shown).map(Some).collect());
                }
                _ => {}
            }
            Ok(())
        })?;
    }
    Ok(tables)
}

fn plan(
    db: &mut Database,
    mirror: &mut Mirror<'_>,
    source: &SourceTable,
    has_run: bool,
) -> Result<RehearsedTable> {
    let name = mirror.name(db, source)?;
    let found = db.table(&name)?;
    let occasion = match mirror.copying(false) {
        Occasion::Copy { may_empty: false } if has_run && found.is_some() => Occasion::Changes,
        copy => copy,
    };
    let plan = Preparation::plan(db, source, &name, found.as_deref(), occasion)?;
    let emptying = plan.empties.then(|| format!("-- the copy replaces the rows of {name}"));
    let columns = source.columns.iter().map(|column| {
        Column::shown(&column.name, column.ty.clone(), sql_type(db.dialect, source, column))
    });
    Ok(RehearsedTable {
        table: Arc::new(Table { columns: columns.collect(), ..Table::empty(name) }),
        exists: found.is_some(),
        statements: emptying.into_iter().chain(plan.statements).chain(plan.key_statement).collect(),
        filled: (0..source.columns.len()).collect(),
        rows: Vec::new(),
    })
}

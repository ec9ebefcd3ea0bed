//! What mapped rows go through before a keyed write, since only the database can read their values.

use bumpalo::Bump;
use rowfeed_model::target::row;
use rowfeed_model::target::{Absent, STAGE, Stage};
use rowfeed_model::{Error, ErrorKind, Flaw, Result, Value};

use super::rows::{Arranger, Row, blame};
use crate::shape::{Plan, RowSql};
use crate::store::Database;

/// Gives one table's rows the keys that their SQL computes.
pub fn compute_keys<'a>(db: &mut Database, rows: &mut [Row<'a>], arena: &'a Bump) -> Result<()> {
    let Some(&Row { plan, .. }) = rows.first() else { return Ok(()) };
    let mut arranger = Arranger::new(&plan.table, arena);
    for (at, query) in plan.statement.iter().flat_map(|it| &it.keys) {
        let keys = run(db, plan, query, rows)?;
        let (column, mut bytes) = (&plan.table.columns[*at], Vec::new());
        for (row, key) in rows.iter_mut().zip(keys) {
            bytes.clear();
            row::start(1, &mut bytes);
            let pushed = key.ok_or_else(|| Flaw::new(Plan::NULL_KEY)).and_then(|key| {
                row::push_value(
                    &Value::Text(&key),
                    column,
                    &plan.conversions[*at],
                    arena,
                    &mut bytes,
                )
            });
            pushed.map_err(|flaw| {
                let (index, column) = (Some(row.record), Some(column.name.clone()));
                Error::new(ErrorKind::Row { index, column }, flaw.reason())
            })?;
            let (columns, bytes) = (std::slice::from_ref(at), &*arena.alloc_slice_copy(&bytes));
            row.bytes = arranger.merge(&[*row, Row { columns, bytes, ..*row }], row.columns);
        }
    }
    Ok(())
}

/// Has the database parse one table's rows without writing them. A value that failed in the middle
/// of the write would waste the serial values of all the rows before it.
pub fn parse(db: &mut Database, rows: &[Row<'_>]) -> Result<()> {
    let Some(&Row { plan, columns, .. }) = rows.first() else { return Ok(()) };
    let table = &*plan.table;
    let may_draw =
        table.columns.iter().any(|it| matches!(it.absent, Absent::Default(_) | Absent::Opaque));
    let Some(dry_run) = db.dialect.dry_run().filter(|_| may_draw) else { return Ok(()) };
    if let Some(statement) = &plan.statement {
        let RowSql { sql, cells } = &statement.insert;
        let query = RowSql { sql: format!("{dry_run} {sql}"), cells: cells.clone() };
        return run(db, plan, &query, rows).map(drop);
    }
    let counts: Vec<String> =
        (0..columns.len()).map(|place| format!("count(s.c{place})")).collect();
    let sql = format!("SELECT {} FROM {STAGE} AS s", counts.join(", "));
    let arena = Bump::new();
    let rows = &Arranger::new(table, &arena).arrange(rows, columns);
    let stage = Stage { table, columns, rows, masks: &[], by_index: false };
    db.connection.query_staged(stage, &sql).map(drop)
}

/// Runs the SQL once for each row, and gives the values that it selects.
pub fn run(
    db: &mut Database,
    plan: &Plan,
    RowSql { sql, cells }: &RowSql,
    rows: &[Row<'_>],
) -> Result<Vec<Option<String>>> {
    let arena = Bump::new();
    let arranged = Arranger::new(&plan.table, &arena).arrange(rows, cells);
    db.connection.execute_each(sql, &arranged).map_err(|error| blame(error, rows))
}

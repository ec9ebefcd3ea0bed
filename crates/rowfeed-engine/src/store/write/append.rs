//! Inserts rows in order, each absent column taking its default.

use bumpalo::Bump;
use rowfeed_model::Result;
use rowfeed_model::target::{Absent, STAGE, Stage, Table};

use super::mapped;
use super::rows::{Arranger, Row, Union, blame, cell_or};
use crate::shape::Plan;
use crate::store::Database;

pub fn append(db: &mut Database, plan: &Plan, rows: &[Row<'_>]) -> Result<()> {
    let table = &*plan.table;
    if let Some(statement) = &plan.statement {
        return mapped::run(db, plan, &statement.insert, rows).map(drop);
    }
    let opaque = |row: &Row<'_>| {
        let is_opaque = |at: &usize| table.columns[*at].absent == Absent::Opaque;
        row.columns.iter().copied().filter(is_opaque).collect::<Vec<_>>()
    };
    for run in rows.chunk_by(|a, b| a.has_columns(b.columns) || opaque(a) == opaque(b)) {
        let union = Union::of(table, run);
        for rows in run.chunks(union.rows_at_once()) {
            insert(db, table, &union, rows).map_err(|error| blame(error, rows))?;
        }
    }
    Ok(())
}

fn insert(db: &mut Database, table: &Table, union: &Union, rows: &[Row<'_>]) -> Result<()> {
    let (columns, arena) = (&union.columns[..], Bump::new());
    let arranged = Arranger::new(table, &arena).arrange(rows, columns);
    let default = |at: usize| match &table.columns[at].absent {
        Absent::Default(default) if union.is_mixed(at) => Some(default),
        _ => None,
    };
    if columns.iter().all(|&at| default(at).is_none()) {
        return db.connection.insert(table, columns, &arranged);
    }

    // A bulk path gives a default to all of its rows or to none.
    let (names, values): (Vec<String>, Vec<String>) = (columns.iter().enumerate())
        .map(|(place, &at)| {
            let value = default(at).map_or(format!("s.c{place}"), |it| cell_or(place, it));
            (db.dialect.quote(&table.columns[at].name), value)
        })
        .unzip();
    let sql = format!(
        "INSERT INTO {} ({}) {} SELECT {} FROM {STAGE} AS s ORDER BY s.n",
        db.dialect.table(&table.name),
        names.join(", "),
        db.dialect.keep_given_keys(),
        values.join(", "),
    );
    let masks = &union.masks(rows, &arena);
    db.connection
        .query_staged(Stage { table, columns, rows: &arranged, masks, by_index: false }, &sql)
        .map(drop)
}

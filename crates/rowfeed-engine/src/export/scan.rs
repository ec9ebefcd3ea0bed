//! Reads a table in pages, up to a value of its cursor below which no row can still appear.

use std::time::{Duration, Instant};

use rowfeed_model::target::{Column, Dialect, Table};
use rowfeed_model::{Error, Result, Stop, Type};

use crate::store::Database;

const PAGE_BYTES: usize = 8 << 20;
const FIRST_PAGE_ROWS: usize = 1000;
const MAX_PAGE_ROWS: usize = 50_000;

/// How long another writer is waited for before the user hears of it.
const PATIENCE: Duration = Duration::from_secs(5);

/// Each column's text, as the database writes it.
pub type Row = Vec<Option<String>>;

pub struct Scan<'t> {
    table: &'t Table,
    /// The cursor's place among the columns.
    pub cursor: usize,
    bound: String,
    page_rows: usize,
}

pub struct Page {
    pub rows: Vec<Row>,
    /// The cursor of its last row. It holds every row with that value.
    pub last: String,
    pub is_final: bool,
}

impl<'t> Scan<'t> {
    /// `None` if no row has a cursor.
    pub fn start(
        db: &mut Database,
        table: &'t Table,
        cursor: &str,
        stop: &Stop,
    ) -> Result<Option<Self>> {
        let in_any_case =
            || table.columns.iter().position(|it| it.name.eq_ignore_ascii_case(cursor));
        let cursor = table.column(cursor).or_else(in_any_case).ok_or_else(|| {
            Error::fatal(format!("it has no column {cursor:?} to order its rows by"))
                .remedy("add a serial column of that name, or name another as the cursor")
        })?;
        let name = &table.columns[cursor].name;
        let (from, by) = (db.dialect.table(&table.name), db.dialect.quote(name));
        let sql = format!("SELECT {by} FROM {from} WHERE {by} IS NOT NULL ORDER BY 1 DESC LIMIT 1");
        let Some(bound) =
            db.connection.query(&sql, &[])?.rows.into_iter().flatten().flatten().next()
        else {
            return Ok(None);
        };
        outwait_writers(db, &from, name, stop)?;
        Ok(Some(Self { table, cursor, bound, page_rows: FIRST_PAGE_ROWS }))
    }

    /// Whether the text has the look of a cursor. Types other than integers are left to the database.
    pub fn could_hold(&self, text: &str) -> bool {
        let ty = &self.table.columns[self.cursor].ty;
        !matches!(ty, Type::Int16 | Type::Int32 | Type::Int64) || text.parse::<i64>().is_ok()
    }

    /// The next rows past this cursor, if there are any.
    pub fn page(&mut self, db: &mut Database, after: Option<&str>) -> Result<Option<Page>> {
        if after == Some(&self.bound) {
            return Ok(None);
        }
        // One row more shows whether the page would end among rows with equal cursors.
        let mut rows = self.select(db, after, &self.bound, Some(self.page_rows + 1))?;
        let beyond = if rows.len() > self.page_rows { rows.pop() } else { None };
        let cursor_of = |row: &Row| row.get(self.cursor).cloned().flatten();
        let Some(last) = rows.last().and_then(cursor_of) else { return Ok(None) };
        if beyond.as_ref().and_then(cursor_of).as_ref() == Some(&last) {
            rows = self.select(db, after, &last, None)?;
        }
        let bytes =
            rows.iter().flatten().map(|it| size_of_val(it) + it.as_ref().map_or(0, String::len));
        let fitting = PAGE_BYTES.saturating_mul(rows.len()) / bytes.sum::<usize>().max(1);
        self.page_rows = fitting.clamp(1, MAX_PAGE_ROWS);
        Ok(Some(Page { rows, last, is_final: beyond.is_none() }))
    }

    fn select(
        &self,
        db: &mut Database,
        after: Option<&str>,
        up_to: &str,
        limit: Option<usize>,
    ) -> Result<Vec<Row>> {
        let dialect = db.dialect;
        let columns: Vec<_> = self.table.columns.iter().map(|it| as_text(dialect, it)).collect();
        let by = dialect.quote(&self.table.columns[self.cursor].name);
        let sql = format!(
            "SELECT {} FROM {} WHERE {by} <= {}{} ORDER BY {by}{}",
            columns.join(", "),
            dialect.table(&self.table.name),
            dialect.param(1),
            after.map(|_| format!(" AND {by} > {}", dialect.param(2))).unwrap_or_default(),
            limit.map(|rows| format!(" LIMIT {rows}")).unwrap_or_default(),
        );
        Ok(db.connection.query(&sql, &[&[up_to], after.as_slice()].concat())?.rows)
    }
}

fn as_text(dialect: &dyn Dialect, column: &Column) -> String {
    let name = dialect.quote(&column.name);
    if column.ty != Type::Bytes {
        return name;
    }
    format!("CASE WHEN {name} IS NOT NULL THEN '\\x' || lower({}) END", dialect.hex(&name))
}

/// Waits for the transactions that are writing the table now, as only they can hold a number below
/// one that we have seen. Unlike a lock, this holds nobody else up and needs no right.
fn outwait_writers(db: &mut Database, table: &str, cursor: &str, stop: &Stop) -> Result<()> {
    let Some(sql) = db.dialect.find_writers() else { return Ok(()) };
    let (start, mut delay) = (Instant::now(), Duration::from_millis(1));
    let mut awaited = db.connection.query(sql, &[table, cursor])?.rows;
    while let Some(first) = awaited.first() {
        if start.elapsed() > PATIENCE {
            let process = first.last().cloned().flatten().unwrap_or_default();
            return Err(Error::transient(format!(
                "the open transaction of server process {process} may still add earlier rows"
            )));
        }
        if stop.is_overdue() {
            return Err(Error::stopped());
        }
        std::thread::sleep(delay);
        delay = Duration::from_millis(100).min(delay * 2);
        let open = db.connection.query(sql, &[table, cursor])?.rows;
        awaited.retain(|writer| open.contains(writer));
    }
    Ok(())
}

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
    pub table: &'t Table,
    /// The cursor's place among the columns.
    cursor: usize,
    pub counter: Counter,
    bound: String,
    page_rows: usize,
}

/// The sequence that numbers the cursor, as far as there is one and the role may see it.
#[derive(Default)]
pub struct Counter {
    /// Changes when it is restarted or made anew.
    pub edition: Option<String>,
    pub value: Option<i64>,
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
        let counter = counter(db, &from, name)?;
        Ok(Some(Self { table, cursor, counter, bound, page_rows: FIRST_PAGE_ROWS }))
    }

    pub fn cursor_name(&self) -> &str {
        &self.table.columns[self.cursor].name
    }

    pub fn cursor_of(&self, row: &Row) -> Option<String> {
        row.get(self.cursor).cloned().flatten()
    }

    /// Whether a row has this cursor, or a higher one.
    pub fn reaches(&self, db: &mut Database, cursor: &str) -> Result<bool> {
        let (by, cursor_is) = (db.dialect.quote(self.cursor_name()), db.dialect.param(1));
        let tail = format!("WHERE {by} >= {cursor_is} ORDER BY {by} LIMIT 1");
        Ok(!self.query(db, &tail, &[cursor])?.is_empty())
    }

    /// The row with this cursor, or else the nearest before it.
    pub fn last_up_to(&self, db: &mut Database, cursor: &str) -> Result<Option<Row>> {
        let (by, cursor_is) = (db.dialect.quote(self.cursor_name()), db.dialect.param(1));
        let tail = format!("WHERE {by} <= {cursor_is} ORDER BY {by} DESC LIMIT 1");
        Ok(self.query(db, &tail, &[cursor])?.pop())
    }

    /// The part of a page whose cursors are below that of the row at this place.
    pub fn before(&self, page: &Page, place: usize) -> Option<Page> {
        let limit = self.cursor_of(page.rows.get(place)?);
        let below = page.rows.iter().take_while(|row| self.cursor_of(row) != limit);
        let rows: Vec<Row> = below.cloned().collect();
        Some(Page { last: self.cursor_of(rows.last()?)?, rows, is_final: false })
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
        let cursor_of = |row: &Row| self.cursor_of(row);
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
        let by = dialect.quote(self.cursor_name());
        let tail = format!(
            "WHERE {by} <= {}{} ORDER BY {by}{}",
            dialect.param(1),
            after.map(|_| format!(" AND {by} > {}", dialect.param(2))).unwrap_or_default(),
            limit.map(|rows| format!(" LIMIT {rows}")).unwrap_or_default(),
        );
        self.query(db, &tail, &[&[up_to], after.as_slice()].concat())
    }

    fn query(&self, db: &mut Database, tail: &str, params: &[&str]) -> Result<Vec<Row>> {
        let columns: Vec<_> = self.table.columns.iter().map(|it| as_text(db.dialect, it)).collect();
        let (columns, table) = (columns.join(", "), db.dialect.table(&self.table.name));
        Ok(db.connection.query(&format!("SELECT {columns} FROM {table} {tail}"), params)?.rows)
    }
}

fn counter(db: &mut Database, table: &str, cursor: &str) -> Result<Counter> {
    let Some(sql) = db.dialect.find_counter() else { return Ok(Counter::default()) };
    let mut cells = db.connection.query(sql, &[table, cursor])?.rows.into_iter().flatten();
    let (edition, value) = (cells.next().flatten(), cells.next().flatten());
    Ok(Counter { edition, value: value.and_then(|it| it.parse().ok()) })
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

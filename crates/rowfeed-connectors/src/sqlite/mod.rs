//! SQLite as a target, through prepared statements of many rows.

mod catalog;
mod cell;
mod dialect;
mod schema;

use std::path::PathBuf;
use std::time::Duration;

use rowfeed_model::target::{
    Access, Column, Connection, Dialect, EachRow, Reply, STAGE, Stage, Table, TableName, Target,
    row,
};
use rowfeed_model::time::Zone;
use rowfeed_model::{Error, ErrorKind, Result, Stop, Type};
use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, ffi};

use dialect::SqliteDialect;

const ROWS_PER_STATEMENT: usize = 50;
const MAX_PARAMETERS: usize = 32_766;

pub struct Sqlite {
    path: PathBuf,
}

impl Sqlite {
    pub fn at(path: &str) -> Result<Self> {
        let wrong = |why: &str| {
            Error::usage(format!("sqlite://{path} {why}"))
                .remedy("write sqlite://file.db, or sqlite:///folder/file.db for a full path")
        };
        if path == ":memory:" || path.contains('?') {
            return Err(wrong("must be a plain file's path"));
        }
        let full = std::path::absolute(path).map_err(|_| wrong("names no file"))?;
        // Two spellings of one file must share a connection, or one would wait for the other.
        let in_real_folder = || Some(full.parent()?.canonicalize().ok()?.join(full.file_name()?));
        let real = full.canonicalize().ok().or_else(in_real_folder);
        Ok(Self { path: real.ok_or_else(|| wrong("is in a folder that does not exist"))? })
    }

    fn open(&self, access: Access) -> rusqlite::Result<rusqlite::Connection> {
        let is_new = !self.path.exists();
        let db = match access {
            Access::Existing if is_new => rusqlite::Connection::open_in_memory()?,
            _ => rusqlite::Connection::open(&self.path)?,
        };
        db.busy_timeout(Duration::from_secs(3))?;
        db.set_prepared_statement_cache_capacity(256);
        if is_new {
            // Readers then work during a load. The mode is stored, so a user's file keeps its own.
            db.execute_batch("PRAGMA journal_mode = WAL")?;
        }
        db.execute_batch("PRAGMA foreign_keys = ON; PRAGMA cache_size = -8192")?;
        Ok(db)
    }
}

impl Target for Sqlite {
    fn label(&self) -> String {
        format!("sqlite://{}", self.path.display())
    }

    fn connect(&self, access: Access, _: &Stop) -> Result<Box<dyn Connection>> {
        let db = self.open(access).map_err(|error| classify(error).context(self.label()))?;
        Ok(Box::new(Session { db }))
    }
}

struct Session {
    db: rusqlite::Connection,
}

impl Session {
    /// `head` is an INSERT up to its list of `width` columns.
    fn insert_rows(&self, head: &str, width: usize, rows: &[&[u8]]) -> Result<()> {
        let together = ROWS_PER_STATEMENT.min(MAX_PARAMETERS / width.max(1)).max(1);
        let (most, rest) = rows.split_at(rows.len() - rows.len() % together);
        for (first, rows, together) in [(0, most, together), (most.len(), rest, 1)] {
            if rows.is_empty() {
                continue;
            }
            let tuple = format!("({})", vec!["?"; width].join(","));
            let sql = format!("{head} VALUES {}", vec![tuple; together].join(","));
            let mut statement = self.db.prepare_cached(&sql).map_err(classify)?;
            for (number, rows) in rows.chunks(together).enumerate() {
                let cells = rows.iter().flat_map(|row| row::cells(row));
                for (index, cell) in cells.enumerate() {
                    statement.raw_bind_parameter(index + 1, cell::read(cell)).map_err(classify)?;
                }
                statement
                    .raw_execute()
                    .map_err(|it| classify_write(it).at_row(first + number * together))?;
            }
        }
        Ok(())
    }
}

impl Connection for Session {
    fn dialect(&self) -> &'static dyn Dialect {
        &SqliteDialect
    }

    fn send(&mut self, sql: &str) -> Result<()> {
        self.db.execute_batch(sql).map_err(classify)
    }

    fn query(&mut self, sql: &str, params: &[&str]) -> Result<Reply> {
        let mut statement = self.db.prepare_cached(sql).map_err(classify)?;
        let (width, reads) = (statement.column_count(), statement.readonly());
        let rows = statement.query_map(rusqlite::params_from_iter(params), |row| {
            (0..width).map(|at| row.get_ref(at).map(as_text)).collect()
        });
        let rows = rows.and_then(Iterator::collect).map_err(if reads {
            classify
        } else {
            classify_write
        })?;
        Ok(Reply { rows, affected: self.db.changes() })
    }

    fn schema_of(&mut self, _: &str) -> Result<Option<String>> {
        Ok(None)
    }

    fn tables_named(&mut self, name: &str) -> Result<Vec<TableName>> {
        catalog::tables_named(&self.db, name).map_err(classify)
    }

    fn describe(&mut self, name: &TableName) -> Result<Option<Table>> {
        let table = catalog::describe(&self.db, name).map_err(classify)?;
        if table.is_none() && catalog::is_index(&self.db, name).map_err(classify)? {
            return Err(Error::usage(format!("{name} is an index, not a table")));
        }
        Ok(table)
    }

    fn hold(&mut self, tables: &[&Table], _: &Zone) -> Result<bool> {
        tables.iter().try_fold(true, |are_same, table| {
            let definition = catalog::definition(&self.db, &table.name).map_err(classify)?;
            Ok(are_same && definition.as_ref() == Some(&table.revision))
        })
    }

    fn insert(&mut self, table: &Table, columns: &[usize], rows: &[&[u8]]) -> Result<()> {
        let names: Vec<_> =
            columns.iter().map(|&at| SqliteDialect.quote(&table.columns[at].name)).collect();
        let head =
            format!("INSERT INTO {} ({})", SqliteDialect.table(&table.name), names.join(", "));
        self.insert_rows(&aborting(table, head), columns.len(), rows)
    }

    fn execute_each(&mut self, sql: &str, rows: &[&[u8]]) -> Result<Vec<Option<String>>> {
        let mut selected = Vec::new();
        let mut statement = self.db.prepare_cached(sql).map_err(classify)?;
        // To SQLite, `$2` is a name, whose place is that of its first use.
        let place = |number| statement.parameter_index(&format!("${number}")).ok().flatten();
        let places: Vec<_> =
            (1..=rows.first().map_or(0, |it| row::cells(it).count())).map(place).collect();
        for (index, row) in rows.iter().enumerate() {
            for (place, cell) in places.iter().zip(row::cells(row)) {
                let bound =
                    place.map(|place| statement.raw_bind_parameter(place, cell::read(cell)));
                bound.transpose().map_err(classify)?;
            }
            for value in statement.raw_query().mapped(|row| row.get_ref(0).map(as_text)) {
                selected.push(value.map_err(|error| classify_write(error).at_row(index))?);
            }
        }
        Ok(selected)
    }

    fn query_staged(&mut self, stage: Stage<'_>, sql: &str) -> Result<Reply> {
        let width = stage.columns.len();
        let cells = (0..width).map(|at| format!("c{at}")).collect::<Vec<_>>().join(", ");
        let store = format!("temp.rowfeed_stage_{width}");
        self.send(&format!(
            "CREATE TABLE IF NOT EXISTS {store} (n INTEGER PRIMARY KEY, mask, {cells});
             DELETE FROM {store}"
        ))?;
        self.insert_rows(&format!("INSERT INTO {store} ({cells})"), width, stage.rows)?;
        let set_mask = format!("UPDATE {store} SET mask = ?2 WHERE n = ?1");
        for (number, mask) in (1i64..).zip(stage.masks) {
            let statement = self.db.prepare_cached(&set_mask);
            statement.and_then(|mut it| it.execute((number, mask))).map_err(classify)?;
        }
        self.query(&aborting(stage.table, sql.replace(STAGE, &store)), &[])
    }

    #[expect(unsafe_code, reason = "rusqlite does not wrap sqlite3_db_status")]
    fn check_deferred(&mut self) -> Result<()> {
        let (mut unresolved, mut highest) = (0, 0);
        let status = ffi::SQLITE_DBSTATUS_DEFERRED_FKS;
        // SAFETY: the handle lives as long as `self.db`, and the call only writes the two integers.
        unsafe {
            ffi::sqlite3_db_status(self.db.handle(), status, &mut unresolved, &mut highest, 0)
        };
        let kind = ErrorKind::Row { index: None, column: None };
        if unresolved == 0 {
            Ok(())
        } else {
            Err(Error::new(kind, "FOREIGN KEY constraint failed"))
        }
    }

    fn widen(&mut self, table: &Table, column: &Column, to: &Type) -> Result<()> {
        schema::widen(&self.db, table, column, to)
    }

    fn scan(&mut self, table: &Table, columns: &[usize], each: &mut EachRow<'_>) -> Result<()> {
        let names: Vec<_> =
            columns.iter().map(|&at| SqliteDialect.quote(&table.columns[at].name)).collect();
        let sql = format!("SELECT {} FROM {}", names.join(", "), SqliteDialect.table(&table.name));
        let mut statement = self.db.prepare(&sql).map_err(classify)?;
        let (mut rows, mut cells, mut cell) = (statement.raw_query(), Vec::new(), Vec::new());
        while let Some(stored) = rows.next().map_err(classify)? {
            cells.clear();
            row::start(columns.len(), &mut cells);
            for at in 0..columns.len() {
                let value = stored.get_ref(at).map_err(classify)?;
                row::push_cell(cell::of_stored(value, &mut cell), &mut cells);
            }
            each(&cells)?;
        }
        Ok(())
    }

    fn create_like(&mut self, name: &TableName, model: &TableName) -> Result<Vec<String>> {
        schema::create_like(&self.db, name, model).map_err(classify)
    }
}

/// Overrides a constraint's ON CONFLICT, which would drop a row in silence or end the transaction.
/// That overrides the statements of triggers too, so it is done only where it is needed.
fn aborting(table: &Table, sql: String) -> String {
    match sql.split_once(' ') {
        Some((verb @ ("INSERT" | "UPDATE"), rest))
            if table.revision.to_uppercase().contains("ON CONFLICT") =>
        {
            format!("{verb} OR ABORT {rest}")
        }
        _ => sql,
    }
}

fn as_text(value: ValueRef<'_>) -> Option<String> {
    match value {
        ValueRef::Null => None,
        ValueRef::Integer(number) => Some(number.to_string()),
        ValueRef::Real(number) => Some(number.to_string()),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
            Some(String::from_utf8_lossy(bytes).into())
        }
    }
}

/// Once a statement is prepared, a plain error comes from an expression over the row's values.
fn classify_write(error: rusqlite::Error) -> Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::Unknown) => {
            Error::new(ErrorKind::Row { index: None, column: None }, error.to_string())
        }
        _ => classify(error),
    }
}

fn classify(error: rusqlite::Error) -> Error {
    use ErrorCode::*;
    let message = error.to_string();
    match error.sqlite_error_code() {
        Some(ConstraintViolation | TypeMismatch | TooBig) => {
            Error::new(ErrorKind::Row { index: None, column: None }, message)
        }
        Some(DatabaseBusy | DatabaseLocked | DiskFull) => Error::transient(message),
        Some(CannotOpen | ReadOnly | PermissionDenied) => Error::fatal(message)
            .remedy("rowfeed must be able to write both the file and its folder"),
        Some(NotADatabase) => Error::fatal(message).remedy("name another file with --to"),
        _ => Error::fatal(message),
    }
}

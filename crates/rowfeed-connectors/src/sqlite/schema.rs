//! The schema changes for which SQLite has no statement.

use rowfeed_model::target::{Column, Dialect, Table, TableName};
use rowfeed_model::{Error, ErrorKind, Result, Type};
use rusqlite::Connection;
use rusqlite::config::DbConfig;

use super::dialect::SqliteDialect;
use super::{catalog, classify};

/// Edits the declared type in place, as SQLite's manual describes under ALTER TABLE, and then
/// rewrites the values. Unlike a copy of the table, that keeps its indexes, triggers and views.
pub fn widen(db: &Connection, table: &Table, column: &Column, to: &Type) -> Result<()> {
    let (name, quoted) = (SqliteDialect.table(&table.name), SqliteDialect.quote(&column.name));
    let old = format!("{quoted} {}", column.sql_type);
    let definition = catalog::definition(db, &table.name).map_err(classify)?.unwrap_or_default();
    // A quote before it would make this the end of a longer name.
    let places: Vec<usize> = (definition.match_indices(&old).map(|(at, _)| at))
        .filter(|&at| !definition[..at].ends_with('"'))
        .collect();
    let [at] = places[..] else {
        return Err(Error::new(
            ErrorKind::Row { index: None, column: None },
            "rowfeed did not write this column's definition",
        ));
    };
    let mut definition = definition;
    definition
        .replace_range(at..at + old.len(), &format!("{quoted} {}", SqliteDialect.type_name(to)));

    let value = match (&column.ty, to) {
        (Type::Bool, _) => format!("CASE WHEN {quoted} THEN 'true' ELSE 'false' END"),
        (Type::Date, Type::Timestamp { .. }) => format!("{quoted} || ' 00:00:00'"),
        (Type::Timestamp { zoned: true, .. }, _) => format!("replace({quoted}, ' ', 'T') || 'Z'"),
        (_, Type::Text { .. }) => format!("CAST({quoted} AS TEXT)"),
        _ => quoted.clone(),
    };
    let run = || {
        let version: i64 = db.query_row("PRAGMA schema_version", [], |row| row.get(0))?;
        db.execute_batch("PRAGMA writable_schema = ON")?;
        let edit = "UPDATE sqlite_schema SET sql = ?2 WHERE type = 'table' AND name = ?1";
        db.execute(edit, [&table.name.name, &definition])?;
        db.execute_batch(&format!(
            "PRAGMA schema_version = {}; PRAGMA writable_schema = RESET;
             UPDATE {name} SET {quoted} = {value} WHERE {quoted} NOT NULL",
            version + 1
        ))
    };
    // To the user's triggers, no row has changed.
    let triggers = |on| db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, on);
    triggers(false).and_then(|_| run().and(triggers(true))).map(drop).map_err(classify)
}

pub fn create_like(
    db: &Connection,
    name: &TableName,
    model: &TableName,
) -> rusqlite::Result<Vec<String>> {
    let table = SqliteDialect.table(name);
    let definition = catalog::definition(db, model)?.unwrap_or_default();
    let mut statements = vec![format!("CREATE TABLE {table} {}", from_parenthesis(&definition))];
    for (number, index) in (1..).zip(catalog::index_definitions(db, model)?) {
        let unique = if index.starts_with("CREATE UNIQUE") { "UNIQUE " } else { "" };
        let own_name = SqliteDialect.quote(&format!("{}_index{number}", name.name));
        let columns = from_parenthesis(&index);
        statements.push(format!("CREATE {unique}INDEX {own_name} ON {table} {columns}"));
    }
    Ok(statements)
}

/// What follows the names in a CREATE statement.
fn from_parenthesis(statement: &str) -> &str {
    let mut closer = None;
    let opening = statement.find(|c| {
        closer = match (closer, c) {
            (None, '"' | '`' | '\'') => Some(c),
            (None, '[') => Some(']'),
            _ => closer.filter(|&closer| closer != c),
        };
        closer.is_none() && c == '('
    });
    &statement[opening.unwrap_or(0)..]
}

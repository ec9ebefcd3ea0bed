//! Tables, as SQLite's catalog describes them.

use rowfeed_model::Type;
use rowfeed_model::target::{Absent, Column, Table, TableName, Takes};
use rusqlite::{Connection, OptionalExtension, Result, Row};

use super::cell;
use super::dialect::declared_type;

const NAMED: &str =
    "FROM sqlite_schema WHERE type IN ('table', 'view') AND name = ?1 COLLATE NOCASE";

/// The rows of a query about one named thing.
fn list<T>(
    db: &Connection,
    sql: &str,
    name: &str,
    read: impl FnMut(&Row<'_>) -> Result<T>,
) -> Result<Vec<T>> {
    db.prepare_cached(sql)?.query_map([name], read)?.collect()
}

pub fn tables_named(db: &Connection, name: &str) -> Result<Vec<TableName>> {
    let sql = format!("SELECT name {NAMED}");
    list(db, &sql, name, |row| Ok(TableName { schema: None, name: row.get(0)? }))
}

pub fn is_index(db: &Connection, name: &TableName) -> Result<bool> {
    let sql = "SELECT 1 FROM sqlite_schema WHERE type = 'index' AND name = ?1 COLLATE NOCASE";
    db.prepare_cached(sql)?.exists([&name.name])
}

/// The table's CREATE statement.
pub fn definition(db: &Connection, table: &TableName) -> Result<Option<String>> {
    let mut statement = db.prepare_cached(&format!("SELECT sql {NAMED}"))?;
    statement.query_row([&table.name], |row| row.get(0)).optional()
}

/// The CREATE statements of the indexes that are not part of the table's own.
pub fn index_definitions(db: &Connection, table: &TableName) -> Result<Vec<String>> {
    let sql =
        "SELECT sql FROM sqlite_schema WHERE type = 'index' AND tbl_name = ?1 AND sql NOT NULL";
    list(db, sql, &table.name, |row| row.get(0))
}

fn absent(default: Option<String>, not_null: bool) -> Absent {
    const KEYWORDS: [&str; 6] =
        ["NULL", "TRUE", "FALSE", "CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP"];
    // A name as a default is text, but anywhere else it would be a column.
    let is_name = |it: &str| {
        !it.contains(['(', '\''])
            && it.starts_with(|c: char| !matches!(c, '0'..='9' | '-' | '+' | '.'))
            && !KEYWORDS.contains(&it.to_uppercase().as_str())
    };
    match default {
        Some(default) if is_name(&default) => Absent::Opaque,
        Some(default) => Absent::Default(default),
        None if not_null => Absent::Refused,
        None => Absent::Null,
    }
}

pub fn describe(db: &Connection, name: &TableName) -> Result<Option<Table>> {
    let Some(definition) = definition(db, name)? else { return Ok(None) };
    let collates = definition.to_uppercase().contains("COLLATE");
    let columns = "SELECT name, type, dflt_value, hidden, \"notnull\" AND NOT pk FROM pragma_table_xinfo(?1) ORDER BY cid";
    let columns = list(db, columns, &name.name, |row| {
        let sql_type: String = row.get(1)?;
        let (ty, coerces) = declared_type(&sql_type);
        Ok(Column {
            name: row.get(0)?,
            absent: absent(row.get(2)?, row.get(4)?),
            takes: if row.get(3)? { Takes::Never } else { Takes::Always },
            exact: ty == Type::Int64 || (ty == Type::TEXT && !collates),
            compared_as: None,
            encode: if coerces { cell::encode_unless_coerced } else { cell::encode },
            ty,
            sql_type,
        })
    })?;

    let place = |row: &Row<'_>| Ok(usize::try_from(row.get::<_, i64>(0)?).ok());
    let key = "SELECT cid FROM pragma_table_xinfo(?1) WHERE pk > 0 ORDER BY pk";
    let primary_key: Vec<usize> = list(db, key, &name.name, place)?.into_iter().flatten().collect();
    let mut unique_keys = vec![primary_key.clone()];
    let indexes = r#"SELECT name FROM pragma_index_list(?1) WHERE "unique" AND NOT partial"#;
    for index in list(db, indexes, &name.name, |row| row.get::<_, String>(0))? {
        // An expression in an index has a negative place.
        let places = list(db, "SELECT cid FROM pragma_index_info(?1)", &index, place)?;
        unique_keys.extend(places.into_iter().collect::<Option<Vec<usize>>>());
    }
    unique_keys.retain(|key| !key.is_empty());

    let cascades = r#"
        SELECT other.name FROM sqlite_schema AS other, pragma_foreign_key_list(other.name) AS key
        WHERE other.type = 'table' AND other.name <> ?1 AND key."table" = ?1 COLLATE NOCASE
          AND key.on_delete NOT IN ('NO ACTION', 'RESTRICT')"#;
    let intercepts = "SELECT 1 FROM sqlite_schema WHERE type IN ('trigger', 'view') AND tbl_name = ?1 COLLATE NOCASE";
    Ok(Some(Table {
        name: name.clone(),
        columns,
        primary_key,
        unique_keys,
        ours: definition.contains(Table::MARK),
        cascades_to: list(db, cascades, &name.name, |row| row.get(0))?.pop(),
        intercepts: !list(db, intercepts, &name.name, |_| Ok(()))?.is_empty(),
        volatile: false,
        as_text: false,
        revision: definition,
    }))
}

//! SQLite's SQL, and what its declared types mean.

use rowfeed_model::target::{Column, Dialect, Encode, Table, TableName};
use rowfeed_model::{Digits, Type};

pub const DECIMAL: Type = Type::Decimal(Digits::Binary { scale: None });

pub struct SqliteDialect;

impl Dialect for SqliteDialect {
    fn name(&self) -> &'static str {
        "SQLite"
    }

    fn begin(&self) -> &'static str {
        "BEGIN IMMEDIATE"
    }

    fn lock(&self, _: u64) -> Option<String> {
        None
    }

    fn param(&self, number: usize) -> String {
        format!("?{number}")
    }

    fn type_name(&self, ty: &Type) -> String {
        let name = match ty {
            Type::Bool => "BOOLEAN",
            // Not INTEGER: as a primary key that would be the rowid, which cannot widen.
            Type::Int16 | Type::Int32 | Type::Int64 => "BIGINT",
            Type::Float32 | Type::Float64 => "REAL",
            Type::Decimal(Digits::Fixed { precision, scale }) => {
                return format!("DECIMAL({precision},{scale})");
            }
            Type::Decimal(_) => "NUMERIC",
            Type::Bytes => "BLOB",
            Type::Date => "DATE",
            Type::Timestamp { zoned: false, .. } => "TIMESTAMP",
            Type::Timestamp { zoned: true, .. } => "TIMESTAMPTZ",
            // The word TEXT keeps SQLite from turning what looks like a number into one.
            Type::Json | Type::Array(_) => "JSON TEXT",
            Type::Uuid => "UUID TEXT",
            Type::Text { .. } | Type::Any | Type::Other => "TEXT",
        };
        name.to_owned()
    }

    fn stored_type(&self, ty: &Type) -> Type {
        declared_type(&self.type_name(ty)).0
    }

    fn serial_key(&self) -> &'static str {
        "INTEGER PRIMARY KEY AUTOINCREMENT"
    }

    fn hex(&self, bytes: &str) -> String {
        format!("hex({bytes})")
    }

    fn create_marked(&self, name: &TableName, definitions: &str, _key: &str) -> Vec<String> {
        vec![format!("CREATE TABLE {} ( /* {} */\n{definitions}\n)", self.table(name), Table::MARK)]
    }

    fn find_schema(&self) -> Option<&'static str> {
        None
    }

    fn mirror_settings(&self) -> &'static str {
        "PRAGMA defer_foreign_keys = ON"
    }

    fn row_id(&self) -> &'static [&'static str] {
        &["_rowid_"]
    }

    fn identical(&self, left: &str, right: &str) -> String {
        format!("({left}) IS ({right})")
    }

    fn show_cell(&self, cell: &[u8]) -> String {
        super::as_text(super::cell::read(Some(cell))).unwrap_or_default()
    }

    fn assigned(&self, expression: &str, column: &Column) -> Option<String> {
        let keeps_text = matches!(&*column.sql_type.to_uppercase(), "" | "ANY" | "BLOB");
        (!keeps_text).then(|| format!("({expression})"))
    }

    fn text_encoder(&self) -> Encode {
        super::cell::encode
    }

    /// Times are text, and other programs spell them in other ways. `unixepoch` keeps milliseconds.
    fn sortable(&self, value: &str, ty: &Type) -> String {
        match ty {
            Type::Timestamp { .. } => {
                format!("(unixepoch({value}, 'subsec'), rtrim(replace({value}, 'T', ' '), 'Z'))")
            }
            _ => value.to_owned(),
        }
    }

    fn max_name_bytes(&self) -> usize {
        1024
    }
}

/// What a declared type holds, and whether SQLite coerces text that looks like a number in it.
///
/// SQLite takes any words for a type and looks only for a few fragments in them, in this order.
/// It enforces neither lengths nor ranges, and so neither does rowfeed.
pub fn declared_type(declared: &str) -> (Type, bool) {
    let declared = declared.to_uppercase();
    let has = |fragments: &[&str]| fragments.iter().any(|fragment| declared.contains(fragment));
    let is_text = has(&["CHAR", "CLOB", "TEXT"]) && !has(&["INT"]);
    let ty = match () {
        () if has(&["JSON"]) => return (Type::Json, !is_text),
        () if has(&["UUID"]) => Type::Uuid,
        () if has(&["POINT", "INTERVAL"]) => return (Type::Any, true),
        () if has(&["INT"]) => Type::Int64,
        () if is_text => Type::TEXT,
        () if has(&["BLOB"]) => Type::Bytes,
        () if declared.is_empty() || declared == "ANY" => Type::Any,
        () if has(&["REAL", "FLOA", "DOUB"]) => Type::Float64,
        () if has(&["BOOL"]) => Type::Bool,
        () if has(&["TIMESTAMPTZ", "WITH TIME ZONE"]) => Type::INSTANT,
        () if has(&["TIMESTAMP", "DATETIME"]) => Type::TIMESTAMP,
        () if declared == "DATE" => Type::Date,
        () if has(&["NUM", "DEC"]) => {
            let scale = declared.split_once(',').map(|(_, rest)| rest.trim_matches([' ', ')']));
            Type::Decimal(Digits::Binary { scale: scale.and_then(|scale| scale.parse().ok()) })
        }
        () => return (Type::Any, true),
    };
    (ty, false)
}

//! A table, as its database's catalog describes it.

use std::fmt;

use bumpalo::Bump;

use crate::convert::Conversion;
use crate::{Flaw, Type, Value, convert};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TableName {
    pub schema: Option<String>,
    pub name: String,
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.schema {
            Some(schema) => write!(f, "{schema}.{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Table {
    pub name: TableName,
    pub columns: Vec<Column>,
    pub primary_key: Vec<usize>,
    /// The sets of columns that a unique index covers in every row.
    pub unique_keys: Vec<Vec<usize>>,
    /// It carries [`Table::MARK`].
    pub ours: bool,
    /// Another table whose rows change when rows of this one are deleted.
    pub cascades_to: Option<String>,
    /// A trigger, rule or view may fill in, redirect or leave out what is written to it.
    pub intercepts: bool,
    /// A crash empties it, so that a stored position could outlive its rows.
    pub volatile: bool,
    /// Its cells are text, for the database to parse.
    pub as_text: bool,
    /// Differs whenever a column was altered.
    pub revision: String,
}

impl Table {
    /// The comment by which a table that rowfeed created is known. It goes when the table goes.
    pub const MARK: &str = "Created by rowfeed, which adds and widens its columns as needed.";

    /// A table that rowfeed is yet to create.
    pub fn empty(name: TableName) -> Self {
        Self {
            name,
            columns: Vec::new(),
            primary_key: Vec::new(),
            unique_keys: Vec::new(),
            ours: true,
            cascades_to: None,
            intercepts: false,
            volatile: false,
            as_text: false,
            revision: String::new(),
        }
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub ty: Type,
    /// The type in the database's own words.
    pub sql_type: String,
    pub absent: Absent,
    pub takes: Takes,
    /// Values are equal to the database only if their cells are, unlike `1.0` and `1.00`.
    pub exact: bool,
    /// The type that it must be cast to for `=` to take it.
    pub compared_as: Option<String>,
    pub encode: Encode,
}

impl Column {
    /// A column of no database, whose cells are text for people to read.
    pub fn shown(name: &str, ty: Type, sql_type: String) -> Self {
        let (name, absent) = (name.to_owned(), Absent::Null);
        Self {
            name,
            ty,
            sql_type,
            absent,
            takes: Takes::Always,
            exact: true,
            compared_as: None,
            encode: as_text,
        }
    }
}

/// A value as text, with bytes in hex after `\x`.
pub fn as_text(
    value: &Value<'_>,
    _: &Conversion,
    arena: &Bump,
    out: &mut Vec<u8>,
) -> Result<(), Flaw> {
    match *value {
        Value::Bytes(bytes) => out.extend(format!("\\x{}", hex::encode(bytes)).bytes()),
        _ => out.extend_from_slice(convert::text(*value, arena)?.as_bytes()),
    }
    Ok(())
}

/// Writes a value, converted to the column's type and not NULL, as the bulk path wants it.
pub type Encode = fn(&Value<'_>, &Conversion, &Bump, &mut Vec<u8>) -> Result<(), Flaw>;

/// When a column can be given a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takes {
    Always,
    /// As an identity does.
    OnInsert,
    /// The database computes it.
    Never,
}

/// What a column gets when an insert leaves it out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Absent {
    Null,
    /// NULL, which it does not allow.
    Refused,
    /// This SQL expression.
    Default(String),
    /// Something that only leaving it out can give.
    Opaque,
}

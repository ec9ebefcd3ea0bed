//! The one value type. Every format yields it, and every database encodes from it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::time::{Date, Timestamp};

/// A value that borrows from its chunk, or from the chunk's arena.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// An exact number in JSON's syntax, or `NaN`, `Infinity` or `-Infinity`.
    Decimal(&'a str),
    Text(&'a str),
    /// A cell of a format without types, such as CSV: it is whatever it spells.
    Untyped(&'a str, Spelling),
    Bytes(&'a [u8]),
    Date(Date),
    /// A date and time on a wall clock, in no zone.
    Timestamp(Timestamp),
    /// A moment, counted in UTC.
    Instant(Timestamp),
    Uuid([u8; 16]),
    /// Valid JSON text. Nested objects and arrays of every format take this form.
    Json(&'a str),
}

/// A record is a slice of these. A field that is absent is not in it, which differs from NULL.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Field<'a> {
    pub name: &'a str,
    pub value: Value<'a>,
}

impl<'a> Field<'a> {
    /// The row's value, if it has just one field, and that has this name.
    pub fn lone(row: &[Self], name: Option<&str>) -> Option<Value<'a>> {
        match row {
            [only] if Some(only.name) == name => Some(only.value),
            _ => None,
        }
    }
}

/// What is known of how a column writes numbers and dates. What is unknown is never guessed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spelling {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decimal: Option<DecimalMark>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub date_order: Option<DateOrder>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DecimalMark {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DateOrder {
    /// `03/04/2025` is the third of April.
    Dmy,
    /// `03/04/2025` is the fourth of March.
    Mdy,
}

//! Changes to the tables of another database, as a mirror applies them.

use std::sync::Arc;

use crate::target::TableName;
use crate::{Result, Type};

/// A table at the source, in the shape that it had when a change was made.
#[derive(Clone, Debug, PartialEq)]
pub struct SourceTable {
    pub name: TableName,
    pub columns: Vec<SourceColumn>,
    /// The columns by which changes name a row. If there are none, they give the whole old row.
    pub key: Vec<usize>,
    /// The [`Dialect::name`](crate::target::Dialect::name) of its database. A target of the same
    /// kind takes `sql_type`, `prerequisites` and bulk rows as they are.
    pub dialect: &'static str,
    /// Statements that create the enums and other types of its columns, each after the qualified
    /// name of its type, in an order in which they can run.
    pub prerequisites: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SourceColumn {
    pub name: String,
    pub ty: Type,
    pub sql_type: String,
    /// What the rows from before the column was added hold in it, as text.
    pub backfill: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Datum<'a> {
    Null,
    /// Not sent: a large value that an update left as it was, or a column outside an old key.
    Unchanged,
    /// As the source's database writes it, with times in ISO form and UTC.
    Text(&'a str),
}

/// A row has a datum for each of its table's columns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change<'r, 'a> {
    /// A copy of the table follows, which is to become the mirror's whole content. `is_known` says
    /// that the mirror holds an earlier copy, which may go.
    Copy {
        is_known: bool,
    },
    /// Whole rows of that copy, end to end, in the frame of [`row`](crate::target::row) and the
    /// binary form of the source's database.
    Bulk(&'a [u8]),
    Insert(&'r [Datum<'a>]),
    /// `old` is there only if the key changed, or the table has none.
    Update {
        old: Option<&'r [Datum<'a>]>,
        new: &'r [Datum<'a>],
    },
    Delete(&'r [Datum<'a>]),
    Truncate,
    /// The table may have gained columns, in which its rows hold their `backfill`. No row changes.
    Widen,
}

/// The same shape of a table is the same `Arc`, for as long as the source reads without a break.
pub type EachChange<'f, 'a> = dyn FnMut(&Arc<SourceTable>, Change<'_, 'a>) -> Result<()> + 'f;

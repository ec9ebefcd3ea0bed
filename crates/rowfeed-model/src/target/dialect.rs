//! How databases differ in the SQL that the engine writes.

use std::borrow::Cow;

use super::{Encode, TableName};
use crate::Type;

pub trait Dialect: Sync {
    fn name(&self) -> &'static str;

    /// Starts a transaction that will write, and that sees what others have committed.
    fn begin(&self) -> &'static str;

    /// Bounds how long the transaction waits for a lock, so that the wait is reported, and how long
    /// the server keeps its locks once we have frozen or gone, so that a successor gets on.
    fn timeouts(&self) -> Option<&'static str> {
        None
    }

    /// Lets the open transaction's commit return before it is on disk. The next commit that does
    /// wait makes it durable too.
    fn hasten_commit(&self) -> Option<&'static str> {
        None
    }

    /// Keeps all other writers from a table. `None` as for [`lock`](Self::lock).
    fn lock_out_writers(&self, _table: &TableName) -> Option<String> {
        None
    }

    /// Waits until no other transaction has taken `key`, and takes it. `None` where a transaction
    /// that writes has the database to itself.
    fn lock(&self, key: u64) -> Option<String>;

    /// The parameter with this number, from 1.
    fn param(&self, number: usize) -> String;

    fn type_name(&self, ty: &Type) -> String;

    /// The type that the catalog gives back for a column created as `ty`.
    fn stored_type(&self, ty: &Type) -> Type;

    /// The type and constraint of a primary key that numbers rows, never reusing a number.
    fn serial_key(&self) -> &'static str;

    /// An expression that gives bytes as hex digits.
    fn hex(&self, bytes: &str) -> String;

    /// Creates a table with these definitions that carries `Table::MARK`.
    fn create_marked(&self, name: &TableName, definitions: &str) -> Vec<String>;

    /// A query for the names of the schemas that match parameter 1 in any letter case, an exact
    /// match first. `None` where there are no schemas.
    fn find_schema(&self) -> Option<&'static str>;

    /// A query for the open transactions that may add rows to the table that parameter 1 quotes,
    /// numbered in the column that parameter 2 names. It gives each one's id and its process.
    /// `None` where writers take turns, so that rows commit in the order of their numbers.
    fn find_writers(&self) -> Option<&'static str> {
        None
    }

    /// Writes text as a cell of a table that has `as_text` set.
    fn text_encoder(&self) -> Encode;

    /// An expression that sorts as the value of `expression` should.
    fn sortable(&self, expression: &str, _ty: &Type) -> String {
        expression.to_owned()
    }

    /// The longest name, in bytes.
    fn max_name_bytes(&self) -> usize;

    /// What makes `INSERT … SELECT` take values for a column that numbers itself.
    fn keep_given_keys(&self) -> &'static str {
        ""
    }

    /// The name of a field's column, which differs where the database would not take the field's.
    fn column_name<'a>(&self, field: &'a str) -> Cow<'a, str> {
        field.into()
    }

    fn quote(&self, name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    fn table(&self, name: &TableName) -> String {
        match &name.schema {
            Some(schema) => format!("{}.{}", self.quote(schema), self.quote(&name.name)),
            None => self.quote(&name.name),
        }
    }
}

//! How databases differ in the SQL that the engine writes.

use std::borrow::Cow;

use super::{Column, Encode, TableName};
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

    /// An update or a delete locks its whole table, so jobs that insert too had better take turns.
    fn updates_lock_tables(&self) -> bool {
        false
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

    /// The right that inserting takes besides, if this column is a [`serial_key`](Self::serial_key).
    fn serial_right(&self, _table: &TableName, _column: &str) -> Option<String> {
        None
    }

    /// An expression that gives bytes as hex digits.
    fn hex(&self, bytes: &str) -> String;

    /// What follows the definitions of a new table whose primary key is, or will be, this list of
    /// columns. The list is empty if there is none.
    fn placement(&self, _key: &str) -> String {
        String::new()
    }

    /// Creates a table with these definitions that carries `Table::MARK`. `key` is as for
    /// [`placement`](Self::placement).
    fn create_marked(&self, name: &TableName, definitions: &str, key: &str) -> Vec<String>;

    /// Creates an index on a list of a new table's columns. The name is for a database that needs one.
    fn create_index(&self, name: &str, table: &TableName, columns: &str) -> String {
        format!("CREATE INDEX IF NOT EXISTS {name} ON {} ({columns})", self.table(table))
    }

    /// A query for the names of the schemas that match parameter 1 in any letter case, an exact
    /// match first. `None` where there are no schemas.
    fn find_schema(&self) -> Option<&'static str>;

    /// A query for the open transactions that may add rows to the table that parameter 1 quotes,
    /// numbered in the column that parameter 2 names. It gives each one's id and its process.
    /// `None` where writers take turns, so that rows commit in the order of their numbers.
    fn find_writers(&self) -> Option<&'static str> {
        None
    }

    /// A query about the counter that numbers a column, with the parameters of
    /// [`find_writers`](Self::find_writers). It gives a text that changes when the counter is
    /// restarted or made anew, and its last value.
    fn find_counter(&self) -> Option<&'static str> {
        None
    }

    /// What stands before an INSERT so that its parameters are parsed and nothing is written.
    /// `None` where a write that fails gives its serial values back.
    fn dry_run(&self) -> Option<&'static str> {
        None
    }

    /// The value that `column` would get from an expression. `None` if the column would not read
    /// that value back from its text.
    fn assigned(&self, expression: &str, column: &Column) -> Option<String>;

    /// Sets a mirror's transaction up: constraints wait, and text is read as its source wrote it.
    fn mirror_settings(&self) -> &'static str;

    /// Adds a constraint to a table. `None` where it must be part of the table's definition.
    fn add_constraint(&self, _table: &TableName, _constraint: &str) -> Option<String> {
        None
    }

    /// The statements that run `add` so that the rows which are there get `text` in the new
    /// column. `None` where that takes an update.
    fn add_filled_column(
        &self,
        _add: &str,
        _table: &TableName,
        _column: &str,
        _text: &str,
    ) -> Option<Vec<String>> {
        None
    }

    /// The system columns that tell a row from an equal one.
    fn row_id(&self) -> &'static [&'static str];

    /// A condition that two lists of values are the same, NULLs included.
    fn identical(&self, left: &str, right: &str) -> String;

    /// A cell of a table that has `as_text` set, for people to read.
    fn show_cell(&self, cell: &[u8]) -> String {
        String::from_utf8_lossy(cell).into_owned()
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

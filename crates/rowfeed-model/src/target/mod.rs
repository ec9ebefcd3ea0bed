//! The seam for databases. One supplies its [`Dialect`], a catalog look-up, a bulk write, and the
//! [`ErrorKind`](crate::ErrorKind) of each of its errors. All else is written once, in the engine.

mod dialect;
pub mod row;
mod stream;
mod table;

pub use dialect::Dialect;
pub use stream::{LaneStates, Stream, StreamWriter};
pub use table::{Absent, Column, Encode, Table, TableName, Takes, as_text};

use crate::change::SourceTable;
use crate::time::Zone;
use crate::{Error, Result, Stop, Type};

/// What an output's URL names.
pub enum Endpoint {
    Database(Box<dyn Target>),
    Stream(Box<dyn Stream>),
}

pub trait Target: Send + Sync {
    /// The database's address without its password. Outputs with one label share a transaction.
    fn label(&self) -> String;

    fn connect(&self, access: Access, stop: &Stop) -> Result<Box<dyn Connection>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// A database that is a file is created if it is missing.
    Create,
    /// Nothing is created: a missing file acts as an empty database.
    Existing,
}

pub trait Connection: Send {
    fn dialect(&self) -> &'static dyn Dialect;

    /// Runs statements whose result does not matter, perhaps only with the next request.
    fn send(&mut self, sql: &str) -> Result<()>;

    fn query(&mut self, sql: &str, params: &[&str]) -> Result<Reply>;

    /// The schema in which a table named without one is, or would be created.
    fn schema_of(&mut self, table: &str) -> Result<Option<String>>;

    /// The tables, in any schema, that have this name in any letter case.
    fn tables_named(&mut self, name: &str) -> Result<Vec<TableName>>;

    fn describe(&mut self, name: &TableName) -> Result<Option<Table>>;

    /// Keeps others from altering the tables until the transaction ends, and says whether all are
    /// still as described. Rows encoded for another shape could be misread.
    /// Times that the database parses for them are read in `zone`.
    fn hold(&mut self, tables: &[&Table], zone: &Zone) -> Result<bool>;

    /// Appends rows whose cells are these columns, by the fastest path there is.
    fn insert(&mut self, table: &Table, columns: &[usize], rows: &[&[u8]]) -> Result<()>;

    /// While this is on, an insert may return before the database has answered, and its failure
    /// comes from a later call. Turning it off waits for every answer.
    fn overlap(&mut self, _on: bool) -> Result<()> {
        Ok(())
    }

    /// Runs `sql` once for each row, whose cells are its parameters `$1`, `$2`…
    /// Gives the values that it selects, as text.
    fn execute_each(&mut self, sql: &str, rows: &[&[u8]]) -> Result<Vec<Option<String>>>;

    /// Runs `sql`, in which [`STAGE`] is a relation that holds the rows.
    fn query_staged(&mut self, stage: Stage<'_>, sql: &str) -> Result<Reply>;

    /// The same for a job's own query, whose rows go to `each` as text cells. Whatever its
    /// functions raise is a row's error.
    fn select_staged(&mut self, _: Stage<'_>, _sql: &str, _each: &mut EachRow<'_>) -> Result<()> {
        let name = self.dialect().name();
        Err(Error::usage(format!("{name} cannot map source columns"))
            .remedy("compute the values in `sql` instead"))
    }

    /// Whether the database's encoding has every character.
    fn is_unicode(&self) -> bool {
        true
    }

    /// Runs a job's own statements, and waits for them.
    fn run_script(&mut self, sql: &str) -> Result<()> {
        self.send(sql)
    }

    /// Fails as a row's error if the writes so far would fail a check that waits for the commit.
    fn check_deferred(&mut self) -> Result<()>;

    /// Widens a column of a table that rowfeed created, keeping its values. It fails as a row's
    /// error if something that was built on the column prevents it.
    fn widen(&mut self, table: &Table, column: &Column, to: &Type) -> Result<()>;

    /// The statements that create the types which it lacks for a table from a database of its kind.
    fn create_types(&mut self, _table: &SourceTable) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Gives each row of the table, in the cells that would store these columns as they are. Only a
    /// database that mirrors another kind is asked for this.
    fn scan(&mut self, table: &Table, _columns: &[usize], _each: &mut EachRow<'_>) -> Result<()> {
        Err(Error::fatal(format!("{} cannot be read back from this database", table.name)))
    }

    /// The lane that this database's own changes would have, if they can be followed.
    fn lane(&mut self) -> Result<Option<String>> {
        Ok(None)
    }

    /// The statements that create a table like another.
    fn create_like(&mut self, name: &TableName, model: &TableName) -> Result<Vec<String>>;
}

pub type EachRow<'f> = dyn FnMut(&[u8]) -> Result<()> + 'f;

/// Stands in SQL for a relation of staged rows. No name can hold this character.
///
/// Its columns are `n`, the row's number from 1; `c0`, `c1`… for the cells; and `mask`, if given.
pub const STAGE: &str = "\0";

#[derive(Clone, Copy)]
pub struct Stage<'a> {
    pub table: &'a Table,
    /// One that is past the table's last is text.
    pub columns: &'a [usize],
    pub rows: &'a [&'a [u8]],
    /// A text for each row, or none at all.
    pub masks: &'a [&'a str],
    /// The statement joins the rows to the table on columns that have a unique index.
    pub by_index: bool,
}

#[derive(Debug, Default)]
pub struct Reply {
    pub affected: u64,
    /// Values as text.
    pub rows: Vec<Vec<Option<String>>>,
}

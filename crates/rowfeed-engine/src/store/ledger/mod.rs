//! rowfeed's own two tables in a target, which are the only record of a job's progress.

mod positions;
mod rejects;

use std::sync::Arc;

use bumpalo::Bump;
use rowfeed_model::convert::Conversion;
use rowfeed_model::target::{Dialect, Reply, Stage, Table, TableName, row};
use rowfeed_model::{Error, ErrorKind, Result, Type, Value};

pub use positions::LaneState;
pub use rejects::{Context, Reject};

use super::{Database, schema};

pub const POSITIONS: &str = "rowfeed_positions";
pub const REJECTS: &str = "rowfeed_rejects";
pub const TABLES: [&str; 2] = [POSITIONS, REJECTS];

/// Stored in every row. It covers the columns, and the JSON in `position` and `context`.
const FORMAT_VERSION: i64 = 1;

/// Whose positions and rejects some rows are.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Account {
    /// The job's name. Most have none, and share the empty one.
    pub job: String,
    /// The table or template, with its schema only if the ledger is in another.
    pub target: String,
}

#[derive(Clone)]
pub struct Ledger {
    positions: Arc<Table>,
    rejects: Arc<Table>,
}

impl Ledger {
    /// The ledger in this schema, if it has been created.
    pub fn find(db: &mut Database, schema: Option<&str>) -> Result<Option<Self>> {
        let [positions, rejects] = TABLES.map(|table| name(schema, table));
        let tables = db.table(&positions)?.zip(db.table(&rejects)?);
        Ok(tables.map(|(positions, rejects)| Self { positions, rejects }))
    }

    /// Creates what is missing of it, in a transaction that it leaves open.
    pub fn open(db: &mut Database, schema: Option<&str>) -> Result<Self> {
        if let Some(ledger) = Self::find(db, schema)? {
            return Ok(ledger);
        }
        db.lock(POSITIONS)?;
        let dialect = db.dialect;
        let new_schema = schema::create_missing(db, schema)?;
        let mut statements = Vec::from_iter(new_schema);
        for (table, own) in TABLES.into_iter().zip(definitions(dialect, schema)) {
            if db.table(&name(schema, table))?.is_none() {
                statements.extend(own);
            }
        }
        let refused = |error: Error| match error.kind {
            ErrorKind::Fatal => error
                .context("could not create rowfeed's own tables")
                .remedy(for_administrator(dialect, schema, &statements)),
            _ => error,
        };
        for statement in &statements {
            db.connection.query(statement, &[]).map_err(refused)?;
        }
        let gone = || Error::transient("rowfeed's own tables were dropped as they were created");
        Self::find(db, schema)?.ok_or_else(gone)
    }

    pub fn schema(&self) -> Option<&str> {
        self.positions.name.schema.as_deref()
    }

    pub fn tables(&self) -> [&Table; 2] {
        [&self.positions, &self.rejects]
    }

    /// Every account that has a position or a reject here.
    pub fn accounts(&self, db: &mut Database) -> Result<Vec<Account>> {
        let [positions, rejects] = self.tables().map(|table| db.dialect.table(&table.name));
        let sql = format!(
            "SELECT job, target FROM {positions} UNION SELECT job, target FROM {rejects} ORDER BY 2, 1"
        );
        let rows = db.connection.query(&sql, &[])?.rows.into_iter().map(Cells::from);
        Ok(rows.map(|mut cells| Account { job: cells.text(), target: cells.text() }).collect())
    }
}

impl Account {
    /// Its target, without the name of a twin.
    pub fn table(&self) -> &str {
        self.target
            .rsplit_once('#')
            .filter(|(_, twin)| !twin.contains('}'))
            .map_or(&self.target, |it| it.0)
    }

    /// A table that this role may not read has none. No transaction may be open.
    pub fn has_positions_in(&self, db: &mut Database, positions: &TableName) -> Result<bool> {
        let select = format!("SELECT 1 FROM {}", db.dialect.table(positions));
        match self.query(db, &select, "AND position IS NOT NULL LIMIT 1", &[]) {
            Err(Error { kind: ErrorKind::Fatal, .. }) => Ok(false),
            found => Ok(!found?.rows.is_empty()),
        }
    }

    /// Runs `head` on this account's rows. `tail` may narrow them, with parameters from the third.
    fn query(&self, db: &mut Database, head: &str, tail: &str, more: &[&str]) -> Result<Reply> {
        let [job, target] = [1, 2].map(|number| db.dialect.param(number));
        let params = [&[&*self.job, &*self.target], more].concat();
        db.connection
            .query(&format!("{head} WHERE job = {job} AND target = {target} {tail}"), &params)
    }
}

fn name(schema: Option<&str>, table: &str) -> TableName {
    TableName { schema: schema.map(str::to_owned), name: table.to_owned() }
}

fn for_administrator(dialect: &dyn Dialect, schema: Option<&str>, statements: &[String]) -> String {
    let tables = TABLES.map(|table| dialect.table(&name(schema, table))).join(", ");
    let usage = schema.map(|schema| format!("USAGE ON SCHEMA {}", dialect.quote(schema)));
    let rights = usage.into_iter().chain([format!("SELECT, INSERT, UPDATE, DELETE ON {tables}")]);
    let rights = rights.chain(dialect.serial_right(&name(schema, REJECTS), "id"));
    let grants: String = rights.map(|right| format!("\nGRANT {right} TO <this role>;")).collect();
    format!(
        "name a schema in which this role may create them with --rowfeed-schema, or have the \
         database's administrator run:\n\n{};{grants}",
        statements.join(";\n"),
    )
}

/// The statements that create each of [`TABLES`].
fn definitions(dialect: &dyn Dialect, schema: Option<&str>) -> [Vec<String>; 2] {
    let [positions, rejects] = TABLES.map(|table| dialect.table(&name(schema, table)));
    let [text, integer, bytes, time] =
        [Type::TEXT, Type::Int64, Type::Bytes, Type::INSTANT].map(|ty| dialect.type_name(&ty));
    let id = dialect.serial_key();
    let [by_lane, by_id] = ["job, target, lane", "id"].map(|key| dialect.placement(key));
    let (index, place) = (format!("{REJECTS}_place"), "job, target, lane, byte_offset");
    [
        vec![format!(
            "CREATE TABLE IF NOT EXISTS {positions} (
  job {text} NOT NULL, target {text} NOT NULL, lane {text} NOT NULL,
  epoch {integer} NOT NULL, revision {integer} NOT NULL, position {text},
  loaded {integer} NOT NULL, filtered {integer} NOT NULL,
  duplicates {integer} NOT NULL, rejected {integer} NOT NULL,
  updated_at {time} NOT NULL, version {integer} NOT NULL,
  PRIMARY KEY (job, target, lane)){by_lane}"
        )],
        vec![
            format!(
                "CREATE TABLE IF NOT EXISTS {rejects} (
  id {id},
  job {text} NOT NULL, target {text} NOT NULL, lane {text} NOT NULL,
  source {text} NOT NULL, line {integer} NOT NULL, byte_offset {integer} NOT NULL,
  column_name {text}, reason {text} NOT NULL, record {bytes} NOT NULL, context {text} NOT NULL,
  rejected_at {time} NOT NULL, version {integer} NOT NULL){by_id}"
            ),
            dialect.create_index(&index, &name(schema, REJECTS), place),
        ],
    ]
}

/// Rows for one of the ledger's tables, which take the same bulk paths as users' rows.
struct Entries<'t> {
    table: &'t Table,
    columns: Vec<usize>,
    rows: Vec<Vec<u8>>,
}

impl<'t> Entries<'t> {
    fn new(table: &'t Table, names: &[&str]) -> Result<Self> {
        let find = |name: &&str| {
            table.column(name).ok_or_else(|| {
                Error::fatal(format!(
                    "{} has no column {name:?}, so it is not rowfeed's",
                    table.name
                ))
            })
        };
        Ok(Self {
            table,
            columns: names.iter().map(find).collect::<Result<_>>()?,
            rows: Vec::new(),
        })
    }

    fn push(&mut self, values: &[Value<'_>]) -> Result<()> {
        let (arena, mut bytes) = (Bump::new(), Vec::new());
        row::start(values.len(), &mut bytes);
        for (&value, &at) in values.iter().zip(&self.columns) {
            let column = &self.table.columns[at];
            let to = Conversion::to(column.ty.clone());
            to.apply(value, &arena)
                .and_then(|value| row::push_value(&value, column, &to, &arena, &mut bytes))
                .map_err(|flaw| {
                    Error::fatal(format!("cannot write {}: {flaw}", self.table.name))
                })?;
        }
        self.rows.push(bytes);
        Ok(())
    }

    fn slices(&self) -> Vec<&[u8]> {
        self.rows.iter().map(Vec::as_slice).collect()
    }

    fn insert(&self, db: &mut Database) -> Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        db.connection.insert(self.table, &self.columns, &self.slices())
    }

    /// Runs `sql` with these rows as the stage.
    fn query(&self, db: &mut Database, sql: &str) -> Result<Reply> {
        if self.rows.is_empty() {
            return Ok(Reply::default());
        }
        let stage = Stage {
            table: self.table,
            columns: &self.columns,
            rows: &self.slices(),
            masks: &[],
            by_index: true,
        };
        db.connection.query_staged(stage, sql).map_err(Error::not_a_rows)
    }
}

/// A result's row, read from left to right.
struct Cells(std::vec::IntoIter<Option<String>>);

impl From<Vec<Option<String>>> for Cells {
    fn from(row: Vec<Option<String>>) -> Self {
        Self(row.into_iter())
    }
}

impl Cells {
    fn optional(&mut self) -> Option<String> {
        self.0.next().flatten()
    }

    fn text(&mut self) -> String {
        self.optional().unwrap_or_default()
    }

    fn number(&mut self) -> Result<u64> {
        self.text().parse().map_err(damaged)
    }

    fn require_known_version(&mut self) -> Result<()> {
        match self.number()? {
            version if version <= FORMAT_VERSION as u64 => Ok(()),
            version => Err(Error::fatal(format!(
                "a later rowfeed stored this job's state, in format {version}"
            ))
            .remedy("upgrade rowfeed")),
        }
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::fatal(format!("a row of rowfeed's own tables cannot be read: {cause}"))
}

fn integer(number: u64) -> Value<'static> {
    Value::Int(i64::try_from(number).unwrap_or(i64::MAX))
}

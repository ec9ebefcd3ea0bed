//! Where a job's records go, and in what shape.

use std::fmt;
use std::num::NonZeroU64;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Type;
use crate::time::EpochUnit;

/// A table, and how records become its rows.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Output {
    /// Tells this output from another into the same table, each of which keeps its own positions.
    pub twin: Option<String>,
    /// A database's URL, `file://PATH`, `forward://HOST:PORT`, `null:`, or `-` for standard output.
    pub to: Option<String>,
    /// `name`, `schema.name`, or a template such as `log_{{ day }}`.
    pub table: Option<String>,
    /// The table's schema, if `table` names none. It is created if it is missing.
    pub schema: Option<String>,
    /// A Ruby block that gives a record's table, in place of `table`. `nil` filters the record out.
    pub table_block: Option<String>,
    /// Queries that run in turn before `sql`. A field that one names `@tag` or `@time` leaves the
    /// row, and is the record's tag or time from then on. One that ends in ` ELSE *` lets a record
    /// for which it gives no row go on unchanged.
    pub steps: Vec<String>,
    /// `SELECT … FROM input WHERE …`
    pub sql: Option<String>,
    /// The columns to write. If any are listed, other fields are left out.
    pub columns: Vec<Column>,
    /// A row that has only this field stands for its value: in `table_block` and `row_block`, and
    /// where rows are written as JSON.
    pub unwrap: Option<String>,
    /// A Ruby block that gives the parameters of `mapping`. Without it, they are the row's fields.
    pub row_block: Option<String>,
    /// The row's fields as columns that `mapping`, `filter` and the conditions can name. The
    /// database parses them from text.
    pub source_columns: Vec<SourceColumn>,
    /// The columns to write, each with SQL that the database runs: over `source_columns`, or else
    /// over parameters `$1`, `$2`…, which reach it as text. By default, each source column goes to
    /// the column of its name.
    pub mapping: Vec<Mapping>,
    /// A condition on `source_columns` that the database tests. Rows that fail it are left out.
    pub filter: Option<String>,
    /// How records meet the rows that are already there.
    pub mode: Mode,
    /// The columns that identify a row. By default, the table's primary key.
    pub key: Vec<String>,
    /// An upsert never replaces a row with one in which this column is less.
    pub newer_by: Option<String>,
    /// The columns that an update or a merge sets. By default, all that are mapped.
    pub update_columns: Vec<String>,
    /// In an update or a merge, the row that is largest in these columns wins, rather than the last.
    pub order_by: Vec<String>,
    /// An update or a merge changes a row only if this holds. `into_table` is the stored row, `ext`
    /// is the mapped one, and source columns go by their bare names.
    pub update_if: Option<String>,
    /// A merge deletes the row if this holds, and inserts none. It reads what `update_if` reads.
    pub delete_if: Option<String>,
    /// SQL that the database runs around the load.
    pub hooks: Option<Hooks>,
    /// What becomes of a field for which the table has no column.
    pub extra: Option<Extra>,
    /// Whether a missing table is created. It is by default.
    pub create: Option<bool>,
    /// Replacing drops the table and makes it anew, rather than emptying it.
    pub recreate: bool,
    /// New tables are made like this one, rather than from inferred types.
    pub like: Option<String>,
    /// How many tables a template may create.
    pub max_tables: Option<usize>,
    /// The schema of `rowfeed_positions` and `rowfeed_rejects`. By default, the table's.
    pub rowfeed_schema: Option<String>,
    /// A `LIKE` pattern for the table in which another program keeps its offsets. If there is one,
    /// a new job from Kafka must be told where to start.
    pub predecessor: Option<String>,
    /// Stops the job at a bad record, with all before it loaded, rather than keeping it as a reject.
    pub strict: bool,
    /// Appends each table's new rows to a file too.
    pub export: Option<Export>,
    /// How rows are written to a file or standard output. By default the file's extension says.
    pub write_as: Option<WriteAs>,
}

/// A column, and the SQL that gives its value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mapping {
    pub column: String,
    /// Such as `(doc->>'id')::int`, `lower($2)` or `now()`.
    pub value: String,
}

/// A field of the row, as the database is to see it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SourceColumn {
    /// The field's name. `*` stands for the table's columns, which the other fields fill in order.
    pub name: String,
    /// Any type of the database's. By default that of the table's column of this name, or `text`.
    #[serde(rename = "type", default, skip_serializing_if = "Option::is_none")]
    pub sql_type: Option<String>,
}

/// Each may hold several statements.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Hooks {
    /// Runs once, before the table is looked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<String>,
    /// Runs in each transaction that loads records, just before it commits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch: Option<String>,
    /// `batch` runs only in one of every so many such transactions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub every: Option<NonZeroU64>,
    /// Runs once when the job ends, also if it has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<String>,
}

/// A file that mirrors a table, in the order of a column that only grows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Export {
    /// A Ruby block that gives the file's path for a table's name.
    pub path_block: String,
    /// `json`, `ltsv`, `msgpack` or `tsv`.
    pub write_as: WriteAs,
    /// A Ruby block that reshapes each row.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row_block: Option<String>,
    /// The column that orders rows.
    pub cursor: String,
    /// A Ruby block that gives, for a table's name, a file that shows the last exported value.
    pub cursor_path_block: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WriteAs {
    /// One object to a line.
    Json,
    Msgpack,
    Csv,
    Tsv,
    Ltsv,
    /// `2024-01-02 03:04:05.000000000 +0900 tag: {json}`, in local time.
    Log,
    /// The time, the tag and the JSON, with tabs between them.
    Tagged,
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let to = self.to.as_deref().map(super::without_secret);
        let shown = Self { to: to.map(str::to_owned), ..self.clone() };
        write!(f, "Output {}", serde_json::to_string(&shown).map_err(|_| fmt::Error)?)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Every record becomes a new row.
    #[default]
    Append,
    /// A record whose key is already there is skipped.
    Dedupe,
    /// A record whose key is already there updates that row.
    Upsert,
    /// A mapped row updates the rows that have its key, and is never inserted.
    Update,
    /// A mapped row updates or deletes the rows that have its key, or else is inserted.
    Merge,
    /// The input becomes the table's whole content, in one transaction.
    Replace,
    /// Tables are kept equal to those of a `postgres://` source.
    Mirror,
}

impl Mode {
    pub fn is_keyed(self) -> bool {
        matches!(self, Self::Dedupe | Self::Upsert)
    }

    /// Whether the database matches rows by a key that a mapping gives.
    pub fn merges(self) -> bool {
        matches!(self, Self::Update | Self::Merge)
    }
}

/// What becomes of a field for which the table has no column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Extra {
    /// It gets a column. The default in a table that rowfeed created.
    Add,
    /// It is left out.
    Ignore,
    /// Its record is rejected. The default in any other table.
    Reject,
}

/// A declared field or column.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Column {
    pub name: String,
    /// Such as `bigint`, `decimal(12,2)`, `text` or `timestamptz`. A declared type never widens.
    #[serde(rename = "type", default, skip_serializing_if = "Option::is_none")]
    pub ty: Option<Type>,
    /// Takes the value at this position in the row, from 0, rather than the one of this name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<usize>,
    /// How times are written, in `strptime`'s directives.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<String>,
    /// The zone of times that name none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// The unit of times that come as numbers since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub epoch: Option<EpochUnit>,
    /// The column's type in the database's own words, for when rowfeed creates it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sql_type: Option<String>,
}

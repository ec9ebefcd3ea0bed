//! The source's tables, as its catalog describes them.

mod choose;

use std::fmt;

use rowfeed_model::change::{SourceColumn, SourceTable};
use rowfeed_model::target::{Dialect, TableName};
use rowfeed_model::{Error, Result};
use serde::Deserialize;

pub use choose::{OWN_TABLES, Pattern, choose};

use super::session::{Session, oids, quote};
use crate::postgres::catalog::{BaseType, column_type};
use crate::postgres::server::Server;

/// What `tables.sql` gives.
#[derive(Deserialize)]
pub struct Table {
    pub oid: u32,
    pub schema: String,
    pub name: String,
    /// Qualified, and quoted where it has to be.
    pub sql_name: String,
    /// The columns by which changes name a row, if there are any.
    pub key: Vec<String>,
    pub is_partitioned: bool,
    pub is_owned: bool,
    pub is_readable: bool,
    /// Row security applies to the role.
    pub is_restricted: bool,
    pub publications: Vec<String>,
    /// The table itself, or else its partitions.
    pub heaps: Vec<Heap>,
    /// Those that are not among `columns`, since PostgreSQL does not send them.
    pub generated: Vec<String>,
    pub columns: Vec<Attribute>,
    #[serde(skip)]
    prerequisites: Vec<(String, String)>,
}

#[derive(Deserialize)]
pub struct Heap {
    pub oid: u32,
    /// Differs once it has been truncated or rewritten.
    pub file: u32,
    /// It was a table of its own first, and may have brought rows along.
    pub was_attached: bool,
    pub schema: String,
    pub name: String,
    sql_name: String,
    is_full: bool,
    key: Vec<String>,
}

#[derive(Deserialize)]
pub struct Attribute {
    pub number: i16,
    pub name: String,
    pub type_oid: u32,
    /// The type under a domain, or else the same.
    pub base_oid: u32,
    pub modifier: i32,
    pub sql_type: String,
    pub is_portable: bool,
    /// What the heaps give rows that are older than the column, each as an array of one.
    missing: Vec<Option<String>>,
    types: Vec<BaseType>,
}

/// What `types.sql` gives.
#[derive(Deserialize)]
struct Prerequisite {
    table_oid: u32,
    name: String,
    schema: String,
    statement: String,
}

/// Those of the tables that exist, in the order of their names.
pub fn describe(
    session: &mut Session,
    tables: impl IntoIterator<Item = u32>,
) -> Result<Vec<Table>> {
    let ids = oids(tables);
    let mut tables: Vec<Table> = session.select(&include_str!("tables.sql").replace("$1", &ids))?;
    let types: Vec<Prerequisite> =
        session.select(&include_str!("types.sql").replace("$1", &ids))?;
    for table in &mut tables {
        for ty in types.iter().filter(|ty| ty.table_oid == table.oid) {
            if ty.schema != "public" {
                let create = format!("CREATE SCHEMA IF NOT EXISTS {}", quote(&ty.schema));
                table.prerequisites.push((ty.name.clone(), create));
            }
            table.prerequisites.push((ty.name.clone(), ty.statement.clone()));
        }
        if table.key.iter().any(|column| table.generated.contains(column)) {
            table.key.clear();
        }
    }
    Ok(tables)
}

/// The query for the rows that a table's changes concern, which those of its heirs are not.
pub fn select<'a>(
    columns: impl Iterator<Item = &'a String>,
    table: &str,
    is_partitioned: bool,
) -> String {
    let columns: Vec<String> = columns.map(|name| quote(name)).collect();
    let only = if is_partitioned { "" } else { "ONLY " };
    format!("SELECT {} FROM {only}{table}", columns.join(", "))
}

impl Table {
    pub fn for_mirror(&self) -> SourceTable {
        let column = |it: &Attribute| SourceColumn {
            name: it.name.clone(),
            ty: column_type(&it.types),
            sql_type: it.sql_type.clone(),
            backfill: None,
        };
        let place = |name: &String| self.columns.iter().position(|it| it.name == *name);
        SourceTable {
            name: TableName { schema: Some(self.schema.clone()), name: self.name.clone() },
            columns: self.columns.iter().map(column).collect(),
            key: self.key.iter().filter_map(place).collect(),
            dialect: Server::POSTGRES.name(),
            prerequisites: self.prerequisites.clone(),
        }
    }

    pub fn select(&self) -> String {
        select(self.columns.iter().map(|it| &it.name), &self.sql_name, self.is_partitioned)
    }

    /// Why changes could not name its rows. Once published, such a table refuses its own updates.
    pub fn identity_problem(&self) -> Option<Error> {
        let names_rows = |heap: &&Heap| {
            let has_key = !self.key.is_empty() && self.key.iter().all(|it| heap.key.contains(it));
            heap.is_full || (has_key && heap.key.len() == self.key.len())
        };
        let lacking = self.heaps.iter().filter(|heap| !names_rows(heap));
        let alters: Vec<String> = lacking
            .map(|heap| format!("ALTER TABLE {} REPLICA IDENTITY FULL;", heap.sql_name))
            .collect();
        let subject = if self.is_partitioned { "a partition of " } else { "" };
        (!alters.is_empty()).then(|| {
            Error::fatal(format!(
                "{subject}{self} has no replica identity that names its rows, and publishing a \
                 table without one makes its own UPDATE and DELETE fail"
            ))
            .remedy(format!("identify its rows by a primary key, or run: {}", alters.join(" ")))
        })
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.schema, self.name)
    }
}

impl Attribute {
    /// What the rows from before the column hold in it, unless a rewrite has come between, or
    /// `None` if partitions disagree.
    pub fn backfill(&self) -> Option<Option<String>> {
        match &self.missing[..] {
            [] | [None] => Some(None),
            [Some(array)] => only_element(array).map(Some),
            _ => None,
        }
    }
}

fn only_element(array: &str) -> Option<String> {
    let element = array.strip_prefix('{')?.strip_suffix('}')?;
    let Some(quoted) = element.strip_prefix('"') else { return Some(element.to_owned()) };
    let mut chars = quoted.strip_suffix('"')?.chars();
    let unescaped = || chars.next().and_then(|c| if c == '\\' { chars.next() } else { Some(c) });
    Some(std::iter::from_fn(unescaped).collect())
}

#[cfg(test)]
mod tests {
    use super::only_element;

    #[test]
    fn a_default_comes_out_of_its_array() {
        for (array, element) in [("{3}", "3"), (r#"{""}"#, ""), (r#"{"a \"b\\"}"#, r#"a "b\"#)] {
            assert_eq!(only_element(array).as_deref(), Some(element));
        }
    }
}

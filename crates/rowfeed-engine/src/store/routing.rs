//! From the name that a job or a record gives to a table in the catalog, and its plan.

use std::sync::Arc;

use rowfeed_model::job::Mode;
use rowfeed_model::target::{Table, TableName};
use rowfeed_model::{Error, Flaw, Result, Type, excerpt};

use super::Database;
use crate::pipeline::Outlet;
use crate::shape::{Plan, Route, TablePattern};

const DEFAULT_MAX_TABLES: usize = 1000;

/// Resolves one output's names in one database.
pub struct Router<'p> {
    pub outlet: &'p Outlet,
    pub pattern: &'p TablePattern,
    /// Where all its tables are, whatever records say.
    pub schema: Option<String>,
    /// What stands before each name, in a database that has no schemas.
    prefix: String,
    /// How many tables it has created.
    pub created: usize,
    /// The columns that it has failed to widen, and so takes as they are.
    pub frozen: Vec<(TableName, String)>,
}

impl<'p> Router<'p> {
    pub fn new(db: &mut Database, outlet: &'p Outlet, pattern: &'p TablePattern) -> Result<Self> {
        let (schema, prefix) = place(db, pattern, outlet.spec.schema.as_deref())?;
        Ok(Self { outlet, pattern, schema, prefix, created: 0, frozen: Vec::new() })
    }

    /// The one table that the output writes, unless records name theirs.
    pub fn only_table(&self) -> Option<&'p str> {
        self.pattern.is_fixed().then_some(&self.pattern.name)
    }

    /// The table's own name if it exists, or the one that it will get.
    pub fn resolve(&self, db: &mut Database, name: &str) -> Result<TableName> {
        existing(
            db,
            TableName { schema: self.schema.clone(), name: format!("{}{name}", self.prefix) },
        )
    }

    /// The statement that creates the output's schema, if that is missing.
    pub fn create_schema(&self, db: &mut Database) -> Result<Option<String>> {
        let Some((find, schema)) = db.dialect.find_schema().zip(self.schema.as_deref()) else {
            return Ok(None);
        };
        let is_missing = db.connection.query(find, &[schema])?.rows.is_empty();
        Ok(is_missing.then(|| format!("CREATE SCHEMA IF NOT EXISTS {}", db.dialect.quote(schema))))
    }

    /// Where the output's positions and rejects are kept. By default that is beside its table,
    /// so that they are found whichever role loads it, with whatever search path.
    pub fn ledger_schema(&self) -> Option<&str> {
        let own = self.schema.as_deref()?;
        Some(self.outlet.spec.rowfeed_schema.as_deref().unwrap_or(own))
    }

    /// What the output is called in its ledger, however the job spelled its table.
    pub fn target(&self, table: &TableName, ledger_schema: Option<&str>) -> String {
        let name = if ledger_schema == self.schema.as_deref() {
            table.name.clone()
        } else {
            table.to_string()
        };
        let name = if self.only_table().is_some() { name } else { without_spacing(&name) };
        self.outlet.spec.twin.iter().fold(name, |name, twin| format!("{name}#{twin}"))
    }

    /// Looks a name up. What would be a mistake in the job is, in a record, that record's flaw.
    pub fn route(&self, db: &mut Database, name: &str) -> Result<Route> {
        let refusal = match name_fault(name, db.dialect.max_name_bytes()) {
            Some(fault) => Error::usage(format!("the table's name {:?} {fault}", excerpt(name))),
            None => {
                let name = self.resolve(db, name)?;
                let table = db.table(&name)?;
                match self.plan(db, &name, table) {
                    Ok(plan) => return Ok(Ok(plan)),
                    Err(refusal) => refusal,
                }
            }
        };
        match (self.only_table(), refusal) {
            (Some(_), refusal) => Err(refusal),
            (None, Error { message, remedy, .. }) => Ok(Err(Flaw::new(
                [message].into_iter().chain(remedy).collect::<Vec<_>>().join("; "),
            ))),
        }
    }

    pub fn plan(
        &self,
        db: &Database,
        name: &TableName,
        table: Option<Arc<Table>>,
    ) -> Result<Arc<Plan>> {
        let spec = &self.outlet.spec;
        let max_tables = spec.max_tables.unwrap_or(DEFAULT_MAX_TABLES);
        let (cause, remedy) = match &table {
            None if self.outlet.mapping.is_some() => {
                (format!("there is no table {name}"), "create it".into())
            }
            None if spec.create == Some(false) => {
                (format!("there is no table {name}"), "create it, or let the job create it".into())
            }
            None if self.created >= max_tables && self.only_table().is_none() => (
                format!("there is no table {name}, and this run has created its {max_tables}"),
                "raise --max-tables".into(),
            ),
            Some(table) if table.volatile && spec.mode != Mode::Replace => (
                format!("{name} is unlogged: a crash would lose rows that count as loaded"),
                format!("run ALTER TABLE {} SET LOGGED", db.dialect.table(name)),
            ),
            Some(table) if spec.mode == Mode::Replace && table.cascades_to.is_some() => (
                format!(
                    "emptying {name} would also change {}, through its foreign key",
                    table.cascades_to.as_deref().unwrap_or_default()
                ),
                "use --mode upsert".into(),
            ),
            _ => {
                let table = table.map(|table| self.as_written(db, table));
                let mut plan = Plan::new(self.outlet, name, table, db.dialect)?;
                let frozen = self.frozen.iter().filter(|(table, _)| table == name);
                plan.frozen = frozen.filter_map(|(_, column)| plan.table.column(column)).collect();
                return Ok(Arc::new(plan));
            }
        };
        Err(Error::fatal(cause).remedy(remedy))
    }

    /// The table as the output sees it: under a mapping, the database parses every value.
    fn as_written(&self, db: &Database, table: Arc<Table>) -> Arc<Table> {
        let Some(mapping) = &self.outlet.mapping else { return table };
        let mut table = Table { ours: false, as_text: true, ..Arc::unwrap_or_clone(table) };
        mapping.extend(&mut table);
        for column in &mut table.columns {
            column.exact &= column.ty == Type::TEXT;
            (column.ty, column.encode) = (Type::Other, db.dialect.text_encoder());
        }
        table.into()
    }

    /// The table that new ones are made like, if the job names one.
    pub fn model(&self, db: &mut Database) -> Result<Option<Arc<Table>>> {
        let Some(like) = &self.outlet.spec.like else { return Ok(None) };
        let pattern = TablePattern::compile(like, &self.outlet.zone)?;
        let (schema, prefix) = place(db, &pattern, self.schema.as_deref())?;
        let name = existing(db, TableName { schema, name: prefix + &pattern.name })?;
        let missing = || Error::fatal(format!("there is no table {name} to make new ones like"));
        db.table(&name)?.map(Some).ok_or_else(missing)
    }
}

/// A pattern's schema or, where there are none, what its names start with.
fn place(
    db: &mut Database,
    pattern: &TablePattern,
    default: Option<&str>,
) -> Result<(Option<String>, String)> {
    let Some(find_schema) = db.dialect.find_schema() else {
        return Ok((None, pattern.schema.as_ref().map(|it| format!("{it}.")).unwrap_or_default()));
    };
    let schema = match pattern.schema.as_deref().or(default) {
        Some(typed) => {
            let found =
                db.connection.query(find_schema, &[typed])?.rows.into_iter().flatten().next();
            found.unwrap_or_else(|| Some(typed.to_owned()))
        }
        None => db.connection.schema_of(&pattern.name)?,
    };
    Ok((schema, String::new()))
}

/// An exact match, or else the one table that differs only in case, or else the name as it is.
fn existing(db: &mut Database, name: TableName) -> Result<TableName> {
    let mut found = db.connection.tables_named(&name.name)?;
    found.retain(|table| table.schema == name.schema);
    Ok(match &found[..] {
        [only] => only.clone(),
        _ => name,
    })
}

/// A template or block without the blanks that stand between braces and outside quotes.
pub fn without_spacing(text: &str) -> String {
    let (mut depth, mut quote) = (0, None);
    let is_kept = |&c: &char| {
        match (quote, c) {
            (None, '"' | '\'') => quote = Some(c),
            (None, '{') => depth += 1,
            (None, '}') => depth -= 1,
            _ => quote = quote.filter(|&open| open != c),
        }
        depth <= 0 || quote.is_some() || !c.is_whitespace()
    };
    text.chars().filter(is_kept).collect()
}

fn name_fault(name: &str, max_bytes: usize) -> Option<String> {
    let lower = name.to_lowercase();
    if name.len() > max_bytes {
        Some(format!("is longer than the database's {max_bytes} bytes"))
    } else if name.contains(char::is_control) {
        Some("holds a control character".into())
    } else if super::ledger::TABLES.contains(&lower.as_str()) || lower.starts_with("sqlite_") {
        Some("is reserved".into())
    } else {
        None
    }
}

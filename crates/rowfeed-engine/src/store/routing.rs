//! From the name that a job or a record gives to a table in the catalog, and its plan.

use std::sync::Arc;

use rowfeed_model::job::Mode;
use rowfeed_model::target::{Table, TableName};
use rowfeed_model::{Error, ErrorKind, Flaw, Result, Type, excerpt};

use super::Database;
use super::write::verify;
use crate::pipeline::Outlet;
use crate::shape::{Plan, Route, Select, TablePattern};

const DEFAULT_MAX_TABLES: usize = 1000;

/// Resolves one output's names in one database.
pub struct Router<'p> {
    pub outlet: &'p Outlet,
    pub pattern: &'p TablePattern,
    /// Where its tables are, unless a block spells another.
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
        let (spelled, name) = self.pattern.split(name);
        let name = match (spelled, db.dialect.find_schema()) {
            (None, _) => {
                TableName { schema: self.schema.clone(), name: format!("{}{name}", self.prefix) }
            }
            (Some(schema), None) => TableName { schema: None, name: format!("{schema}.{name}") },
            (Some(schema), Some(find)) => {
                let missing =
                    || Error::usage(format!("there is no schema {schema}")).remedy("create it");
                let schema = schema_named(db, find, schema)?.ok_or_else(missing)?;
                TableName { schema: Some(schema), name: name.to_owned() }
            }
        };
        existing(db, name)
    }

    /// The statement that creates the output's schema, if that is missing.
    pub fn create_schema(&self, db: &mut Database) -> Result<Option<String>> {
        super::schema::create_missing(db, self.schema.as_deref())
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
        // Braces mark a template, and `#` the start of a twin's name.
        let plain = |twin: &str| twin.replace('{', "(").replace('}', ")").replace('#', "_");
        self.outlet.spec.twin.iter().fold(name, |name, twin| format!("{name}#{}", plain(twin)))
    }

    /// What messages call the output.
    pub fn label(&self, table: &TableName) -> String {
        let name = match self.pattern.block() {
            Some(_) => "the tables that a block names".to_owned(),
            None => table.to_string(),
        };
        self.outlet.spec.twin.iter().fold(name, |name, twin| format!("{name} ({twin})"))
    }

    /// Looks a name up. What would be a mistake in the job is, in a record, that record's flaw.
    pub fn route(&self, db: &mut Database, name: &str) -> Result<Route> {
        let refusal = match self.find(db, name) {
            Ok((name, table)) => match self.plan(db, &name, table) {
                Ok(plan) => match verify(db, &plan) {
                    Ok(()) => return Ok(Ok(plan)),
                    Err(refusal @ Error { kind: ErrorKind::Usage, .. }) => refusal,
                    Err(error) => return Err(error),
                },
                Err(refusal) => refusal,
            },
            Err(refusal @ Error { kind: ErrorKind::Usage, .. }) => refusal,
            Err(error) => return Err(error),
        };
        match (self.only_table(), refusal) {
            (Some(_), refusal) => Err(refusal),
            (None, Error { message, remedy, .. }) => Ok(Err(Flaw::new(
                [message].into_iter().chain(remedy).collect::<Vec<_>>().join("; "),
            ))),
        }
    }

    /// A usage error says that no table can have this name, as when an index has it.
    fn find(&self, db: &mut Database, name: &str) -> Result<(TableName, Option<Arc<Table>>)> {
        if let Some(fault) = name_fault(self.pattern.split(name).1, db.dialect.max_name_bytes()) {
            return Err(Error::usage(format!("the table's name {:?} {fault}", excerpt(name))));
        }
        let name = self.resolve(db, name)?;
        let table = db.table(&name)?;
        Ok((name, table))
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
            None if self.outlet.is_mapped() => {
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
                if !spec.source_columns.is_empty() {
                    let may_lower = db.connection.is_unicode();
                    plan.select = Some(Select::new(spec, &plan, db.dialect, may_lower)?);
                }
                return Ok(Arc::new(plan));
            }
        };
        Err(Error::fatal(cause).remedy(remedy))
    }

    /// The table as the output sees it: under a mapping, the database parses every value.
    fn as_written(&self, db: &Database, table: Arc<Table>) -> Arc<Table> {
        if !self.outlet.is_mapped() {
            return table;
        }
        let mut table = Table { ours: false, as_text: true, ..Arc::unwrap_or_clone(table) };
        let Some(mapping) = &self.outlet.mapping else { return table.into() };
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
        Some(typed) => schema_named(db, find_schema, typed)?.or_else(|| Some(typed.to_owned())),
        None => db.connection.schema_of(&pattern.name)?,
    };
    Ok((schema, String::new()))
}

fn schema_named(db: &mut Database, find: &str, typed: &str) -> Result<Option<String>> {
    Ok(db.connection.query(find, &[typed])?.rows.into_iter().flatten().flatten().next())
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

/// A template without the blanks that stand between braces and outside quotes.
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

pub fn name_fault(name: &str, max_bytes: usize) -> Option<String> {
    let lower = name.to_lowercase();
    if name.is_empty() {
        Some("is empty".into())
    } else if name.len() > max_bytes {
        Some(format!("is longer than the database's {max_bytes} bytes"))
    } else if name.contains(char::is_control) {
        Some("holds a control character".into())
    } else if super::ledger::TABLES.contains(&lower.as_str()) || lower.starts_with("sqlite_") {
        Some("is reserved".into())
    } else {
        None
    }
}

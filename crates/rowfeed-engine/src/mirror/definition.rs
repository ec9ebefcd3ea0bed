//! Compares a table at the target with its source, and works out what makes it fit to mirror it.

use rowfeed_model::change::{SourceColumn, SourceTable};
use rowfeed_model::target::{Column, Dialect, Table, TableName, Takes};
use rowfeed_model::{Error, Result};

use super::COPY_AGAIN;
use super::values::{foreign_type, is_native, sql_type};
use crate::store::Database;
use crate::store::schema::create_missing;

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    /// `may_empty` says that the rows which are there are the mirror's to discard.
    Copy {
        may_empty: bool,
    },
    Changes,
}

#[derive(Default)]
pub struct Preparation {
    pub statements: Vec<String>,
    /// What the statements do.
    pub notes: Vec<String>,
    /// The table has rows, which the copy replaces.
    pub empties: bool,
    /// The source's columns that are added without their backfill.
    pub unfilled: Vec<usize>,
    /// Adds the primary key, which is quicker once the rows are in.
    pub key_statement: Option<String>,
}

impl Preparation {
    pub fn plan(
        db: &mut Database,
        source: &SourceTable,
        name: &TableName,
        found: Option<&Table>,
        occasion: Occasion,
    ) -> Result<Self> {
        let mut plan = Self::default();
        let Some(table) = found else {
            if occasion == Occasion::Changes {
                return Err(dropped(name));
            }
            plan.create(db, source, name)?;
            return Ok(plan);
        };
        let may_empty = occasion == Occasion::Copy { may_empty: true };
        let quoted = db.dialect.table(name);
        if table.volatile {
            return Err(Error::fatal(format!("{name} is unlogged, so a crash would empty it"))
                .remedy(format!("run ALTER TABLE {quoted} SET LOGGED")));
        }
        let any_row = format!("SELECT 1 FROM {quoted} LIMIT 1");
        plan.empties =
            occasion != Occasion::Changes && !db.connection.query(&any_row, &[])?.rows.is_empty();
        if plan.empties && !may_empty {
            return Err(Error::fatal(format!(
                "{name} is new to this mirror, but already has rows"
            ))
            .remedy("empty or rename it, or let the copy replace those rows with --again"));
        }
        match difference(db.dialect, source, table) {
            None => plan.add_columns(db, source, table)?,
            Some(difference) if may_empty => {
                plan.empties = false;
                plan.statements.push(format!("DROP TABLE {quoted}"));
                plan.notes
                    .push(format!("dropped {name}, with its indexes and grants: {difference}"));
                plan.create(db, source, name)?;
            }
            Some(difference) => {
                return Err(Error::fatal(format!("{name} differs from its source: {difference}"))
                    .remedy(format!("{COPY_AGAIN} and makes this one anew")));
            }
        }
        Ok(plan)
    }

    fn create(&mut self, db: &mut Database, source: &SourceTable, name: &TableName) -> Result<()> {
        let dialect = db.dialect;
        self.statements.extend(create_missing(db, name.schema.as_deref())?);
        self.create_types(db, source)?;
        let define = |(at, column)| {
            let not_null = if source.key.contains(&at) { " NOT NULL" } else { "" };
            definition(dialect, source, column) + not_null
        };
        let mut definitions: Vec<String> = source.columns.iter().enumerate().map(define).collect();
        let key = source.key.iter().map(|&at| dialect.quote(&source.columns[at].name));
        let key = key.collect::<Vec<_>>().join(", ");
        let placement = dialect.placement(&key);
        if !key.is_empty() {
            let key = format!("PRIMARY KEY ({key})");
            self.key_statement = dialect.add_constraint(name, &key);
            definitions.extend(self.key_statement.is_none().then_some(key));
        }
        let (table, definitions) = (dialect.table(name), definitions.join(",\n  "));
        self.statements.push(format!("CREATE TABLE {table} (\n  {definitions}\n){placement}"));
        self.notes.push(format!("created the table {name}"));
        Ok(())
    }

    fn create_types(&mut self, db: &mut Database, source: &SourceTable) -> Result<()> {
        if is_native(db.dialect, source) {
            for statement in db.connection.create_types(source)? {
                if !self.statements.contains(&statement) {
                    self.statements.push(statement);
                }
            }
        }
        Ok(())
    }

    fn add_columns(
        &mut self,
        db: &mut Database,
        source: &SourceTable,
        table: &Table,
    ) -> Result<()> {
        let is_new = |(_, column): &(usize, &SourceColumn)| table.column(&column.name).is_none();
        for (at, column) in source.columns.iter().enumerate().filter(is_new) {
            self.create_types(db, source)?;
            let (name, definition) = (&table.name, definition(db.dialect, source, column));
            let add = format!("ALTER TABLE {} ADD COLUMN {definition}", db.dialect.table(name));
            let filled = (column.backfill.as_deref().filter(|_| is_native(db.dialect, source)))
                .and_then(|text| db.dialect.add_filled_column(&add, name, &column.name, text));
            self.unfilled.extend((filled.is_none() && column.backfill.is_some()).then_some(at));
            self.statements.extend(filled.unwrap_or_else(|| vec![add]));
            self.notes.push(format!("added the column {definition} to {name}"));
        }
        Ok(())
    }
}

pub fn dropped(name: &TableName) -> Error {
    Error::fatal(format!("the mirror {name} is gone from the target")).remedy(COPY_AGAIN)
}

fn definition(dialect: &dyn Dialect, source: &SourceTable, column: &SourceColumn) -> String {
    format!("{} {}", dialect.quote(&column.name), sql_type(dialect, source, column))
}

/// How the table differs, other than by lacking columns.
fn difference(dialect: &dyn Dialect, source: &SourceTable, table: &Table) -> Option<String> {
    for column in &table.columns {
        let Column { name, sql_type: has, takes, .. } = column;
        match source.columns.iter().find(|it| it.name == *name) {
            None if *takes == Takes::Never => {}
            None => return Some(format!("the source has no column {name:?}")),
            Some(_) if *takes == Takes::Never => return Some(format!("{name:?} is generated")),
            Some(own) if !has_type(dialect, source, own, column) => {
                let wanted = sql_type(dialect, source, own);
                return Some(format!("{name:?} is {has}, and would have to be {wanted}"));
            }
            Some(_) => {}
        }
    }
    let key: Vec<&str> = source.key.iter().map(|&at| &*source.columns[at].name).collect();
    let is_key = |unique: &Vec<usize>| {
        unique.len() == key.len()
            && unique.iter().all(|&at| key.contains(&&*table.columns[at].name))
    };
    (!key.is_empty() && !table.unique_keys.iter().any(is_key))
        .then(|| format!("it lacks the key ({})", key.join(", ")))
}

fn has_type(dialect: &dyn Dialect, source: &SourceTable, own: &SourceColumn, at: &Column) -> bool {
    // Whether a type's name shows its schema depends on the session.
    let qualifies =
        |long: &str, short| long.strip_suffix(short).is_some_and(|it| it.ends_with('.'));
    match is_native(dialect, source) {
        true => own.sql_type == at.sql_type || qualifies(&own.sql_type, &at.sql_type),
        false => dialect.stored_type(foreign_type(&own.ty)) == at.ty,
    }
}

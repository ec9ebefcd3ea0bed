//! Creates and changes tables so that records fit.

use rowfeed_model::target::{Column, Table, TableName};
use rowfeed_model::{Error, ErrorKind, Flaw, Result, Type};

use super::Database;
use super::routing::Router;
use crate::shape::{MAX_COLUMNS, Needs, Plan};

/// What it takes to meet some needs.
pub struct Change {
    pub statements: Vec<String>,
    /// Each database widens in its own way.
    pub widenings: Vec<Widening>,
    /// The table as it will then be.
    pub result: Table,
    /// What the statements do.
    summaries: Vec<String>,
    /// Why columns are text that the user may not expect to be.
    pub doubts: Vec<String>,
}

pub struct Widening {
    column: usize,
    to: Type,
    pub note: String,
}

impl Change {
    pub fn plan(
        db: &mut Database,
        router: &Router<'_>,
        plan: &Plan,
        needs: &Needs,
    ) -> Result<Self> {
        let name = &plan.table.name;
        let mut change = Self {
            statements: Vec::new(),
            widenings: Vec::new(),
            result: Table::clone(&plan.table),
            summaries: Vec::new(),
            doubts: Vec::new(),
        };
        if plan.exists {
            for definition in change.add_columns(db, router, needs) {
                let table = db.dialect.table(name);
                change.statements.push(format!("ALTER TABLE {table} ADD COLUMN {definition}"));
                change.summaries.push(format!("added the column {definition} to {name}"));
            }
            change.widen_columns(db, &plan.key, needs);
        } else if let Some(model) = router.model(db)? {
            change.statements = db.connection.create_like(name, &model.name)?;
            change.result = Table { name: name.clone(), ours: false, ..Table::clone(&model) };
            change.summaries.push(format!("created the table {name} like {}", model.name));
        } else {
            change.create(db, router, needs)?;
        }
        Ok(change)
    }

    fn create(&mut self, db: &Database, router: &Router<'_>, needs: &Needs) -> Result<()> {
        let (outlet, name) = (router.outlet, self.result.name.clone());
        let mut all = Needs::default();
        for listed in &outlet.listed {
            all.add(&listed.name);
        }
        all.merge(needs);
        self.summaries.push(format!("created the table {name}"));
        let mut definitions = self.add_columns(db, router, &all);
        let mut key_names = String::new();
        if outlet.spec.mode.is_keyed() {
            let given =
                all.key.iter().map(|field| self.result.column(&db.dialect.column_name(field)));
            self.result.primary_key = given.flatten().collect();
            let key = Plan::new(outlet, &name, Some(self.result.clone().into()), db.dialect)?.key;
            let names = key.iter().map(|&at| db.dialect.quote(&self.result.columns[at].name));
            key_names = names.collect::<Vec<_>>().join(", ");
            definitions.push(format!("PRIMARY KEY ({key_names})"));
            self.result.primary_key = key;
        }
        let definitions = format!("  {}", definitions.join(",\n  "));
        self.statements = db.dialect.create_marked(&name, &definitions, &key_names);
        Ok(())
    }

    /// Adds the columns to the result, and returns their definitions.
    fn add_columns(&mut self, db: &Database, router: &Router<'_>, needs: &Needs) -> Vec<String> {
        let room = MAX_COLUMNS.saturating_sub(self.result.columns.len());
        let mut definitions = Vec::new();
        for new in needs.added.iter().take(room) {
            let name = db.dialect.column_name(&new.field);
            if self.result.column(&name).is_some() {
                continue;
            }
            let declared = router.outlet.declared_type(&new.field);
            if let (None, Some(doubt)) = (&declared, new.doubt()) {
                self.doubts.push(format!("the column {name:?} is text: {}", doubt));
            }
            let spec = &router.outlet.spec;
            let is_named =
                |key: &String| db.dialect.column_name(key).to_lowercase() == name.to_lowercase();
            let is_key = spec.mode.is_keyed() && spec.key.iter().chain(&needs.key).any(is_named);
            let inferred = new.ty.as_ref().map(|ty| if is_key { key_type(ty) } else { ty.clone() });
            let ty = declared.or(inferred).unwrap_or(Type::TEXT);
            let sql_type = router.outlet.listing(&new.field).and_then(|it| it.sql_type.clone());
            let sql_type = sql_type.unwrap_or_else(|| db.dialect.type_name(&ty));
            definitions.push(format!("{} {sql_type}", db.dialect.quote(&name)));
            self.result.columns.push(Column::shown(&name, db.dialect.stored_type(&ty), sql_type));
        }
        definitions
    }

    fn widen_columns(&mut self, db: &Database, key: &[usize], needs: &Needs) {
        for (&at, (to, why)) in &needs.widened {
            let to = &if key.contains(&at) { key_type(to) } else { to.clone() };
            let column = &mut self.result.columns[at];
            let sql_type = db.dialect.type_name(to);
            let note = widening_note(&self.result.name, column, &sql_type, why);
            *column = Column::shown(&column.name, db.dialect.stored_type(to), sql_type);
            self.widenings.push(Widening { column: at, to: to.clone(), note });
        }
    }

    /// Returns what to tell the user.
    pub fn apply(
        self,
        db: &mut Database,
        table: &Table,
        router: &mut Router<'_>,
    ) -> Result<Vec<String>> {
        db.forget(&table.name);
        for statement in &self.statements {
            db.execute(statement).map_err(|error| failed(error, statement))?;
        }
        let mut notes = self.summaries;
        for Widening { column, to, note } in self.widenings {
            let column = &table.columns[column];
            let attempt = format!("widen {:?} of {} to {to}", column.name, table.name);
            notes.push(match db.attempt(|db| db.connection.widen(table, column, &to)) {
                Ok(()) => note,
                Err(Error { kind: ErrorKind::Row { .. }, message, .. }) => {
                    router.frozen.push((table.name.clone(), column.name.clone()));
                    format!("could not {attempt}, so what does not fit is rejected: {message}")
                }
                Err(error) => return Err(failed(error, &attempt)),
            });
        }
        // The column keeps its type and the input its position, so a flag alone changes nothing.
        let step = format!(", which takes effect once {} is dropped and loaded again", table.name);
        notes.extend(self.doubts.into_iter().map(|doubt| doubt + &step));
        Ok(notes)
    }
}

/// The statement that creates a schema, if the database has schemas and lacks this one.
pub fn create_missing(db: &mut Database, schema: Option<&str>) -> Result<Option<String>> {
    let Some((find, schema)) = db.dialect.find_schema().zip(schema) else { return Ok(None) };
    let found = db.connection.query(find, &[schema])?.rows;
    let is_missing = !found.iter().flatten().flatten().any(|name| name == schema);
    Ok(is_missing.then(|| format!("CREATE SCHEMA IF NOT EXISTS {}", db.dialect.quote(schema))))
}

/// What a key is stored as, if its values look like `ty`. As decimals, the versions `1.1` and
/// `1.10` would be one key.
fn key_type(ty: &Type) -> Type {
    match ty {
        Type::Int64 | Type::Date | Type::Timestamp { .. } | Type::Uuid | Type::Bytes => ty.clone(),
        _ => Type::TEXT,
    }
}

fn widening_note(table: &TableName, column: &Column, to: &str, why: &Flaw) -> String {
    let Column { name, sql_type, .. } = column;
    format!("widened {name:?} of {table} from {sql_type} to {to}: {}", why.reason())
}

pub fn failed(error: Error, statement: &str) -> Error {
    let gist = statement.split(['(', '\n']).next().unwrap_or_default().trim_end();
    error.not_a_rows().context(format_args!("could not {gist}"))
}

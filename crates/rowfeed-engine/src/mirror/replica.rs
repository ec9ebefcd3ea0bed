//! One table at the target, matched to one shape of its source.

use std::sync::Arc;

use bumpalo::Bump;
use rowfeed_model::change::{Datum, SourceTable};
use rowfeed_model::target::{STAGE, Stage, Table, TableName, row};
use rowfeed_model::time::Zone;
use rowfeed_model::{Error, Flaw, Result, Value, excerpt};

use super::backlog::refused;
use super::definition::{Occasion, Preparation, dropped};
use super::values::{foreign_value, is_native};
use crate::pipeline::Outlet;
use crate::shape::Plan;
use crate::store::Database;
use crate::store::schema::failed;

pub struct Replica {
    pub source: Arc<SourceTable>,
    /// Its table's cells are those that [`encode`](Self::encode) writes.
    pub plan: Plan,
    /// The table's column for each of the source's.
    pub columns: Vec<usize>,
    /// The source's columns by which a change names a row: its key, or else all.
    pub identity: Vec<usize>,
    pub is_native: bool,
    /// The table's, as this left it.
    revision: String,
    /// Left for the end of a copy.
    key_statement: Option<String>,
}

impl Replica {
    /// Creates, alters or empties the table as the occasion asks.
    pub fn open(
        db: &mut Database,
        outlet: &Outlet,
        source: &Arc<SourceTable>,
        name: &TableName,
        occasion: Occasion,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        if occasion != Occasion::Changes {
            db.lock(&name.to_string())?;
        }
        let found = db.hold(name, &Zone::UTC)?;
        let plan = Preparation::plan(db, source, name, found.as_deref(), occasion)?;
        if let Some(table) = found.filter(|_| plan.empties) {
            empty(db, &table).map_err(|error| refused(error, "copy afresh"))?;
        }
        for statement in &plan.statements {
            db.forget(name);
            db.execute(statement).map_err(|error| failed(error, statement))?;
        }
        let table = db.hold(name, &Zone::UTC)?.ok_or_else(|| dropped(name))?;
        let replica =
            Self { key_statement: plan.key_statement, ..Self::of(db, outlet, source, &table)? };
        plan.unfilled.iter().try_for_each(|&at| replica.backfill(db, at))?;
        notes.extend(plan.notes);
        Ok(replica)
    }

    fn of(
        db: &Database,
        outlet: &Outlet,
        source: &Arc<SourceTable>,
        table: &Table,
    ) -> Result<Self> {
        let is_native = is_native(db.dialect, source);
        let mut table = Table { as_text: is_native, ..table.clone() };
        if is_native {
            table.columns.iter_mut().for_each(|it| it.encode = db.dialect.text_encoder());
        }
        let columns = source.columns.iter().map(|column| table.column(&column.name));
        let columns: Vec<usize> = columns.collect::<Option<_>>().ok_or_else(|| altered(&table))?;
        let key: Vec<usize> = source.key.iter().map(|&at| columns[at]).collect();
        // After a copy the index is built before anything needs it.
        table.unique_keys = Vec::from_iter((!key.is_empty()).then(|| key.clone()));
        let mut plan = Plan::new(outlet, &table.name.clone(), Some(table.into()), db.dialect)?;
        plan.key = key;
        let identity = match &source.key[..] {
            [] => (0..columns.len()).collect(),
            key => key.to_vec(),
        };
        let (source, revision) = (Arc::clone(source), plan.table.revision.clone());
        Ok(Self { source, plan, columns, identity, is_native, revision, key_statement: None })
    }

    fn backfill(&self, db: &mut Database, at: usize) -> Result<()> {
        let (table, mut cell) = (&*self.plan.table, Vec::new());
        let text = self.source.columns[at].backfill.as_deref().map_or(Datum::Null, Datum::Text);
        self.encode([(at, text)].into_iter(), &Bump::new(), &mut cell)?;
        let (name, column) = (db.dialect.table(&table.name), &self.source.columns[at].name);
        let sql =
            format!("UPDATE {name} AS t SET {} = s.c0 FROM {STAGE} AS s", db.dialect.quote(column));
        let (columns, rows) = (&self.columns[at..=at], &[&cell[..]]);
        let stage = Stage { table, columns, rows, masks: &[], by_index: false };
        db.connection.query_staged(stage, &sql).map(drop).map_err(|error| failed(error, &sql))
    }

    /// Keeps the table as it is until the transaction ends.
    pub fn hold(&self, db: &mut Database) -> Result<()> {
        match db.hold(&self.plan.table.name, &Zone::UTC)? {
            Some(held) if held.revision == self.revision => Ok(()),
            Some(_) => Err(altered(&self.plan.table)),
            None => Err(dropped(&self.plan.table.name)),
        }
    }

    pub fn build_key(&mut self, db: &mut Database) -> Result<()> {
        let Some(statement) = self.key_statement.take() else { return Ok(()) };
        db.execute(&statement).map_err(|error| failed(error, &statement))?;
        let name = &self.plan.table.name;
        db.forget(name);
        self.revision = db.hold(name, &Zone::UTC)?.ok_or_else(|| dropped(name))?.revision.clone();
        Ok(())
    }

    /// Appends a row of these cells, each with its place among the source's columns.
    pub fn encode<'a>(
        &self,
        cells: impl Iterator<Item = (usize, Datum<'a>)> + Clone,
        arena: &'a Bump,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        row::start(cells.clone().count(), out);
        for (at, datum) in cells {
            let (own, to) = (&self.source.columns[at], self.columns[at]);
            let value = match datum {
                Datum::Text(text) if self.is_native => Ok(Value::Text(text)),
                Datum::Text(text) => foreign_value(&own.ty, text, arena),
                Datum::Null => Ok(Value::Null),
                Datum::Unchanged => Err(Flaw::new("the source did not send its value")),
            };
            let (column, conversion) = (&self.plan.table.columns[to], &self.plan.conversions[to]);
            value.and_then(|it| row::push_value(&it, column, conversion, arena, out)).map_err(
                |flaw| {
                    let (table, flaw) = (&self.source.name, flaw.in_column(&own.name));
                    Error::fatal(format!("cannot mirror a row of {table}: {flaw}"))
                        .remedy(super::COPY_AGAIN)
                },
            )?;
        }
        Ok(())
    }

    /// Names a row by its identity, as `(id)=(7)`.
    pub fn describe(&self, mut value: impl FnMut(usize) -> Option<String>) -> String {
        let names = self.identity.iter().map(|&at| &*self.source.columns[at].name);
        let values = self.identity.iter().map(|&at| {
            value(self.columns[at]).map_or("NULL".to_owned(), |it| excerpt(&it).into_owned())
        });
        format!(
            "({})=({})",
            names.collect::<Vec<_>>().join(", "),
            values.collect::<Vec<_>>().join(", ")
        )
    }
}

/// Unlike TRUNCATE, this neither blocks readers nor shows an empty table to those who began earlier.
pub fn empty(db: &mut Database, table: &Table) -> Result<()> {
    let name = &table.name;
    if let Some(other) = &table.cascades_to {
        return Err(Error::fatal(format!("emptying {name} would also change {other}"))
            .remedy(format!("drop the foreign key from {other} to {name} at the target")));
    }
    let emptied = db.execute(&format!("DELETE FROM {}", db.dialect.table(name)));
    emptied.map(drop).map_err(|error| error.context(format_args!("could not empty {name}")))
}

/// Starting over compares it with its source again.
fn altered(table: &Table) -> Error {
    Error::transient(format!("{} was altered at the target", table.name))
}

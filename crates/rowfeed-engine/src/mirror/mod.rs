//! Keeps tables equal to those of another database, by applying its changes in their order.
//!
//! A mirror never rejects: whatever does not fit stops it. Positions and commits are its caller's
//! business, as they are for a [`Loader`](crate::store::loader::Loader).

mod backlog;
mod definition;
mod replica;
mod values;

use std::sync::Arc;

use bumpalo::Bump;
use foldhash::HashMap;
use rowfeed_model::change::{Change, SourceTable};
use rowfeed_model::job::{Job, Output};
use rowfeed_model::source::Chunk;
use rowfeed_model::target::{Dialect, TableName, row};
use rowfeed_model::{Error, Result};

pub(crate) use backlog::refused;
pub(crate) use definition::{Occasion, Preparation};
pub(crate) use values::sql_type;
pub use values::{is_native, stored_value};

use crate::pipeline::Outlet;
use crate::store::Database;
use crate::store::ledger::{Account, POSITIONS};
use crate::store::routing::name_fault;
use backlog::Backlog;
use replica::Replica;

/// What a mirror's positions are stored under, in place of a table. The lane tells sources apart.
pub const MIRROR_ACCOUNT: &str = "rowfeed_mirror";

const COPY_AGAIN: &str = "run it with --again, which copies the tables afresh";

/// The table that mirrors one of the source's.
pub fn target_name(dialect: &dyn Dialect, source: &SourceTable, output: &Output) -> TableName {
    let (schema, name) =
        (output.schema.as_ref().or(source.name.schema.as_ref()), &source.name.name);
    match schema {
        _ if dialect.find_schema().is_some() => {
            TableName { schema: schema.cloned(), name: name.clone() }
        }
        Some(schema) if schema != "public" => {
            TableName { schema: None, name: format!("{schema}.{name}") }
        }
        _ => TableName { schema: None, name: name.clone() },
    }
}

/// Applies changes for as long as one connection lasts.
pub(crate) struct Mirror<'p> {
    job: &'p Job,
    outlet: &'p Outlet,
    /// The target is the source's own database.
    is_at_source: bool,
    /// The source's table for each of the target's names that is taken.
    taken: HashMap<TableName, TableName>,
    replicas: Vec<Replica>,
    /// Each replica's place, by the address of its source's latest shape.
    places: HashMap<usize, usize>,
    backlog: Backlog,
    /// What it has done to tables, to tell the user once that is committed.
    pub notes: Vec<String>,
}

impl<'p> Mirror<'p> {
    pub fn new(job: &'p Job, outlet: &'p Outlet) -> Self {
        Self {
            job,
            outlet,
            is_at_source: false,
            taken: HashMap::default(),
            replicas: Vec::new(),
            places: HashMap::default(),
            backlog: Backlog::default(),
            notes: Vec::new(),
        }
    }

    pub fn account(&self) -> Account {
        let job = self.job.name.clone().unwrap_or_default();
        Account { job, target: MIRROR_ACCOUNT.to_owned() }
    }

    pub fn ledger_schema(&self, db: &mut Database) -> Result<Option<String>> {
        match &self.outlet.spec.rowfeed_schema {
            Some(schema) => Ok(db.dialect.find_schema().map(|_| schema.clone())),
            None => db.connection.schema_of(POSITIONS).map_err(|error| match error.remedy {
                Some(_) => error.remedy("name one for rowfeed's own tables with --rowfeed-schema"),
                None => error,
            }),
        }
    }

    /// Learns which database the changes come from, before the source has created anything.
    pub fn meet(&mut self, db: &mut Database, lane: &str) -> Result<()> {
        self.is_at_source = db.connection.lane()?.is_some_and(|own| own == lane);
        match self.outlet.spec.schema {
            None if self.is_at_source => Err(onto_itself("each table")),
            _ => Ok(()),
        }
    }

    /// The table's name at the target, if it can have that name to itself.
    pub fn name(&mut self, db: &Database, source: &SourceTable) -> Result<TableName> {
        let name = target_name(db.dialect, source, &self.outlet.spec);
        if self.is_at_source && name == source.name {
            return Err(onto_itself(&name.to_string()));
        }
        if let Some(fault) = name_fault(&name.name, db.dialect.max_name_bytes()) {
            return Err(Error::usage(format!("cannot mirror {}: its name {fault}", source.name))
                .remedy("leave it out of --tables"));
        }
        // A database without schemas does not tell letter cases apart either.
        let folded =
            name.schema.as_ref().map_or(name.name.to_ascii_lowercase(), |_| name.name.clone());
        let folded = TableName { name: folded, ..name.clone() };
        match self.taken.entry(folded).or_insert_with(|| source.name.clone()) {
            first if *first == source.name => Ok(name),
            first => Err(Error::usage(format!(
                "{first} and {} would both be mirrored as {name}",
                source.name
            ))
            .remedy("leave one out of --tables, or let each keep its own schema")),
        }
    }

    pub fn copying(&self, is_known: bool) -> Occasion {
        Occasion::Copy { may_empty: is_known || self.job.again }
    }

    /// Writes the chunks' changes in the open transaction, and returns how many each chunk had.
    pub fn apply<'c>(
        &mut self,
        db: &mut Database,
        chunks: impl Iterator<Item = &'c Chunk>,
    ) -> Result<Vec<u64>> {
        db.begin()?;
        db.connection.send(db.dialect.mirror_settings())?;
        let mut counts = Vec::new();
        for chunk in chunks {
            let (arena, mut count) = (Bump::new(), 0);
            chunk.origin.decoder.changes(&chunk.bytes, &arena, &mut |source, change| {
                count += self.take(db, source, change, &arena)?;
                Ok(())
            })?;
            counts.push(count);
        }
        self.flush(db)?;
        Ok(counts)
    }

    /// A copy ends with its transaction, if not before.
    pub fn before_commit(&mut self, db: &mut Database) -> Result<()> {
        self.replicas.iter_mut().try_for_each(|replica| replica.build_key(db))
    }

    fn take(
        &mut self,
        db: &mut Database,
        source: &Arc<SourceTable>,
        change: Change<'_, '_>,
        arena: &Bump,
    ) -> Result<u64> {
        let at = match (change, self.places.get(&Arc::as_ptr(source).addr())) {
            (Change::Copy { is_known }, _) => self.open(db, source, self.copying(is_known))?,
            (_, Some(&at)) => at,
            (_, None) => self.open(db, source, Occasion::Changes)?,
        };
        if !self.backlog.has_room_for(change) {
            self.flush(db)?;
        }
        let (backlog, replica) = (&mut self.backlog, &self.replicas[at]);
        match change {
            Change::Copy { .. } | Change::Widen => return Ok(0),
            Change::Bulk(_) if !replica.is_native => {
                let (table, target) = (&source.name, db.dialect.name());
                return Err(Error::fatal(format!(
                    "{table} came in a form that {target} cannot read"
                )));
            }
            Change::Bulk(rows) => {
                backlog.push_bulk(at, rows);
                return Ok(row::split(rows).count() as u64);
            }
            Change::Truncate => backlog.push_truncate(at),
            Change::Insert(new) => backlog.push_edit(at, replica, None, Some(new), arena)?,
            Change::Update { old, new } => {
                backlog.push_edit(at, replica, old.or(Some(new)), Some(new), arena)?
            }
            Change::Delete(old) => backlog.push_edit(at, replica, Some(old), None, arena)?,
        }
        Ok(1)
    }

    /// Makes the table ready for this shape of its source, and returns its place.
    fn open(
        &mut self,
        db: &mut Database,
        source: &Arc<SourceTable>,
        occasion: Occasion,
    ) -> Result<usize> {
        let earlier = self.replicas.iter().position(|it| it.source.name == source.name);
        let is_copy = matches!(occasion, Occasion::Copy { .. });
        if earlier.is_some() || is_copy {
            self.flush(db)?;
        }
        if let Some(at) = earlier {
            self.replicas[at].build_key(db)?;
        }
        let name = self.name(db, source)?;
        let replica = Replica::open(db, self.outlet, source, &name, occasion, &mut self.notes)?;
        let at = earlier.unwrap_or(self.replicas.len());
        match self.replicas.get_mut(at) {
            Some(earlier) => {
                self.places.remove(&Arc::as_ptr(&earlier.source).addr());
                *earlier = replica;
            }
            None => self.replicas.push(replica),
        }
        self.places.insert(Arc::as_ptr(source).addr(), at);
        Ok(at)
    }

    fn flush(&mut self, db: &mut Database) -> Result<()> {
        self.backlog.write(db, &mut self.replicas)
    }
}

fn onto_itself(what: &str) -> Error {
    Error::usage(format!("the target is the source, so {what} would be mirrored onto itself"))
        .remedy("name another database with --to, or another schema with --schema")
}

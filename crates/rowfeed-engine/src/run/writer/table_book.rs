//! An output's dealings with the ledger in its database.

use std::collections::BTreeSet;

use foldhash::HashMap;
use rowfeed_model::source::Stretch;
use rowfeed_model::target::TableName;
use rowfeed_model::{Error, ErrorKind, Result, Stop};

use crate::Reject;
use crate::export::Exporter;
use crate::run::lanes::Lanes;
use crate::shape::Piece;
use crate::store::Database;
use crate::store::ledger::{Account, LaneState, Ledger, POSITIONS};
use crate::store::loader::Loader;

pub struct TableBook {
    ledger: Ledger,
    account: Account,
    /// For each lane, the offset of its last reject from before this attempt read it.
    last_rejects: HashMap<String, u64>,
    /// The tables that may have rows to export.
    written: BTreeSet<TableName>,
    stop: Stop,
}

impl TableBook {
    /// Creates the schema and the ledger if they are missing.
    pub fn open(
        db: &mut Database,
        loader: &Loader<'_>,
        account: Account,
        stop: &Stop,
    ) -> Result<Self> {
        if let Some(statement) = loader.router.create_schema(db)? {
            db.lock(&statement)?;
            db.execute(&statement).map_err(|error| error.not_a_rows().context(&statement))?;
        }
        let ledger = Ledger::open(db, loader.router.ledger_schema())?;
        db.commit()?;
        Ok(Self {
            ledger,
            account,
            last_rejects: HashMap::default(),
            written: BTreeSet::new(),
            stop: stop.clone(),
        })
    }

    /// Positions say what a table holds, so they go when it has gone.
    pub fn forget_dropped_table(&self, db: &mut Database, loader: &Loader<'_>) -> Result<()> {
        self.reset_table(db)?;
        // Another process may have created the table and loaded into it since we looked.
        let name = loader.router.resolve(db, &loader.router.pattern.name)?;
        if db.table(&name)?.is_some() { db.roll_back() } else { db.commit() }
    }

    /// Resets the positions of every job that has loaded the table.
    fn reset_table(&self, db: &mut Database) -> Result<()> {
        db.begin()?;
        let mut accounts = self.ledger.accounts(db)?;
        accounts.retain(|account| account.table() == self.account.table());
        accounts.iter().try_for_each(|account| self.ledger.reset(db, account, None).map(drop))
    }

    /// Stops a first load of a table whose positions are in another schema, which would double it.
    pub fn check_no_other_ledger(
        &self,
        db: &mut Database,
        loader: &Loader<'_>,
        table: &TableName,
    ) -> Result<()> {
        for other in db.connection.tables_named(POSITIONS)? {
            let schema = other.schema.as_deref();
            let account =
                Account { target: loader.router.target(table, schema), ..self.account.clone() };
            if schema != self.ledger.schema() && account.has_positions_in(db, &other)? {
                let schema = schema.unwrap_or_default();
                return Err(Error::usage(format!("the positions of {table} are kept in {other}"))
                    .remedy(format!("pass --rowfeed-schema {schema}, as the earlier loads did")));
            }
        }
        Ok(())
    }

    /// Waits for any commit of this run that is still under way, and reads the lanes.
    pub fn read(
        &mut self,
        db: &mut Database,
        loader: &Loader<'_>,
        run_id: &str,
    ) -> Result<HashMap<String, LaneState>> {
        db.lock(run_id)?;
        let stored = self.ledger.lanes(db, &self.account)?;
        self.last_rejects = self.ledger.last_rejects(db, &self.account)?;
        db.commit()?;
        let lanes = stored.iter().map(|it| it.lane.as_str());
        self.written.extend(Exporter::registered(lanes, loader.router.schema.as_deref()));
        Ok(stored.into_iter().map(|it| (it.lane, it.state)).collect())
    }

    /// Empties the table and resets its positions, in the transaction that will load it.
    pub fn start_replacing(&mut self, db: &mut Database, loader: &Loader<'_>) -> Result<()> {
        loader.empty(db)?;
        self.reset_table(db)?;
        self.ledger.drop_rejects(db, &self.account, None)?;
        self.last_rejects.clear();
        Ok(())
    }

    pub fn claim(&mut self, db: &mut Database, new: &[&str], lanes: &mut Lanes) -> Result<()> {
        db.begin()?;
        let claimed = self.ledger.claim(db, &self.account, new)?;
        // The lanes' last owner may have added rejects right up to the claim.
        if claimed.iter().any(|stored| stored.state.counts.rejected > 0) {
            self.last_rejects = self.ledger.last_rejects(db, &self.account)?;
        }
        claimed.into_iter().for_each(|stored| lanes.claimed(stored.lane, stored.state));
        Ok(())
    }

    /// Stores the pieces' rejects, in place of any from an earlier reading of the same bytes.
    pub fn keep(
        &mut self,
        db: &mut Database,
        output: usize,
        pieces: &[Piece],
        rejects: &[Reject],
    ) -> Result<()> {
        for Piece { chunk, have, encoded, .. } in pieces {
            let part = chunk.offset.max(have[output])..chunk.offset + chunk.bytes.len() as u64;
            let (lane, last) = (&chunk.origin.lane, self.last_rejects.get(&chunk.origin.lane));
            // Only a source of bytes ever gives the same place twice.
            if chunk.stretch == Stretch::Bytes
                && !part.is_empty()
                && last.is_some_and(|&last| last >= part.start)
            {
                self.ledger.supersede(db, &self.account, lane, part)?;
            }
            let plans = encoded[output].visits.iter().flat_map(|visit| &visit.route);
            self.written.extend(plans.filter(|it| it.exists).map(|it| it.table.name.clone()));
        }
        if rejects.is_empty() {
            return Ok(());
        }
        // A reason quotes its record, which the database's encoding may be unable to spell.
        match db.attempt(|db| self.ledger.keep(db, &self.account, rejects, false)) {
            Err(Error { kind: ErrorKind::Row { .. }, .. }) => {
                self.ledger.keep(db, &self.account, rejects, true)
            }
            kept => kept,
        }
    }

    pub fn before_commit(
        &self,
        db: &mut Database,
        loader: &Loader<'_>,
        lanes: &Lanes,
    ) -> Result<()> {
        if let Some(exporter) = &loader.router.outlet.exporter {
            let tables: Vec<TableName> = self.written.iter().cloned().collect();
            exporter.register(db, &self.ledger, &self.account, &tables)?;
        }
        self.ledger.advance(db, &self.account, lanes.moved())
    }

    pub fn after_commit(&mut self, db: &mut Database, loader: &Loader<'_>) -> Result<()> {
        loader.forget_refusals();
        let tables: Vec<TableName> = std::mem::take(&mut self.written).into_iter().collect();
        let exporter = loader.router.outlet.exporter.as_ref();
        exporter.map_or(Ok(()), |exporter| exporter.export(db, &tables, &self.stop))
    }

    pub fn forget_passing(&self, db: &mut Database, lanes: &Lanes) -> Result<()> {
        lanes.passing().try_for_each(|lane| self.ledger.forget(db, &self.account, lane))
    }
}

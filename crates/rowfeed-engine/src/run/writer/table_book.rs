//! The rejects, resets and exports of an output that loads records into tables.

use std::collections::BTreeSet;

use foldhash::HashMap;
use rowfeed_model::source::Stretch;
use rowfeed_model::target::TableName;
use rowfeed_model::{Error, ErrorKind, Result, Stop};

use super::account_book::AccountBook;
use crate::export::Exporter;
use crate::run::lanes::Lanes;
use crate::shape::Piece;
use crate::store::Database;
use crate::store::ledger::{Account, LaneState};
use crate::store::loader::Loader;
use crate::{Observer, Reject};

pub struct TableBook {
    pub own: AccountBook,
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
        Ok(Self {
            own: AccountBook::open(db, loader.target, loader.router.ledger_schema(), account)?,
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

    /// Whether any job has loaded a row into the table.
    pub fn was_loaded(&self, db: &mut Database) -> Result<bool> {
        for account in self.accounts_of_table(db)? {
            if self.own.ledger.lanes(db, &account)?.iter().any(|it| it.state.counts.loaded > 0) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Resets the positions of every job that has loaded the table.
    fn reset_table(&self, db: &mut Database) -> Result<()> {
        db.begin()?;
        let accounts = self.accounts_of_table(db)?;
        accounts.iter().try_for_each(|account| self.own.ledger.forget_rows(db, account))
    }

    fn accounts_of_table(&self, db: &mut Database) -> Result<Vec<Account>> {
        let mut accounts = self.own.ledger.accounts(db)?;
        accounts.retain(|account| account.table() == self.own.account.table());
        Ok(accounts)
    }

    /// Waits for any commit of this run that is still under way, and reads the lanes.
    pub fn read(&mut self, db: &mut Database, run_id: &str) -> Result<HashMap<String, LaneState>> {
        let stored = self.own.read(db, run_id)?;
        self.last_rejects = self.own.ledger.last_rejects(db, &self.own.account)?;
        db.commit()?;
        let lanes = stored.keys().map(String::as_str);
        self.written.extend(Exporter::registered(lanes));
        Ok(stored)
    }

    /// Empties the table and resets its positions, in the transaction that will load it.
    pub fn start_replacing(&mut self, db: &mut Database, loader: &Loader<'_>) -> Result<()> {
        loader.empty(db)?;
        self.reset_table(db)?;
        self.own.ledger.drop_rejects(db, &self.own.account, None)?;
        self.last_rejects.clear();
        Ok(())
    }

    /// The lanes' last owner may have added rejects right up to the claim.
    pub fn after_claim(&mut self, db: &mut Database, new: &[&str], lanes: &Lanes) -> Result<()> {
        if new.iter().filter_map(|lane| lanes.state(lane)).any(|it| it.counts.rejected > 0) {
            self.last_rejects = self.own.ledger.last_rejects(db, &self.own.account)?;
        }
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
                self.own.ledger.supersede(db, &self.own.account, lane, part)?;
            }
            self.written.extend(encoded[output].tables().cloned());
        }
        if rejects.is_empty() {
            return Ok(());
        }
        // A reason quotes its record, which the database's encoding may be unable to spell.
        match db.attempt(|db| self.own.ledger.keep(db, &self.own.account, rejects, false)) {
            Err(Error { kind: ErrorKind::Row { .. }, .. }) => {
                self.own.ledger.keep(db, &self.own.account, rejects, true)
            }
            kept => kept,
        }
    }

    pub fn before_commit(&self, db: &mut Database, loader: &Loader<'_>) -> Result<()> {
        if let Some(exporter) = &loader.router.outlet.exporter {
            let tables: Vec<TableName> = self.written.iter().cloned().collect();
            exporter.register(db, &self.own.ledger, &self.own.account, &tables)?;
        }
        Ok(())
    }

    pub fn after_commit(
        &mut self,
        db: &mut Database,
        loader: &Loader<'_>,
        observer: Observer<'_>,
    ) -> Result<()> {
        loader.forget_refusals();
        let tables: Vec<TableName> = std::mem::take(&mut self.written).into_iter().collect();
        let exporter = loader.router.outlet.exporter.as_ref();
        exporter.map_or(Ok(()), |exporter| exporter.export(db, &tables, observer, &self.stop))
    }
}

//! A connection, with its open transaction and what it knows of tables.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rowfeed_model::target::{Access, Connection, Dialect, Table, TableName, Target};
use rowfeed_model::time::Zone;
use rowfeed_model::{Error, ErrorKind, Result, Stop};
use xxhash_rust::xxh3::xxh3_64;

/// Dropping it rolls back what is not committed.
pub struct Database {
    pub connection: Box<dyn Connection>,
    pub dialect: &'static dyn Dialect,
    pub in_transaction: bool,
    /// Its transactions could not be redone, or may rightly last, so no timeout applies to them.
    pub is_patient: bool,
    tables: HashMap<TableName, Arc<Table>>,
    /// The tables that cannot change until the transaction ends.
    held: HashSet<TableName>,
    locked: HashSet<u64>,
}

impl Database {
    pub fn connect(target: &dyn Target, access: Access, stop: &Stop) -> Result<Self> {
        let connection = target.connect(access, stop)?;
        Ok(Self {
            dialect: connection.dialect(),
            connection,
            in_transaction: false,
            is_patient: true,
            tables: HashMap::default(),
            held: HashSet::default(),
            locked: HashSet::default(),
        })
    }

    /// Starts a transaction, unless one is open.
    pub fn begin(&mut self) -> Result<()> {
        if !self.in_transaction {
            self.connection.send(self.dialect.begin())?;
            self.in_transaction = true;
            if let Some(timeouts) = self.dialect.timeouts().filter(|_| !self.is_patient) {
                self.connection.send(timeouts)?;
            }
        }
        Ok(())
    }

    pub fn commit(&mut self) -> Result<()> {
        self.end("COMMIT")
    }

    pub fn roll_back(&mut self) -> Result<()> {
        self.tables.clear();
        self.end("ROLLBACK")
    }

    fn end(&mut self, how: &str) -> Result<()> {
        self.held.clear();
        self.locked.clear();
        if std::mem::take(&mut self.in_transaction) {
            self.execute(how)?;
        }
        Ok(())
    }

    pub fn execute(&mut self, sql: &str) -> Result<u64> {
        Ok(self.connection.query(sql, &[])?.affected)
    }

    /// Excludes every other rowfeed that locks this name, until the transaction ends.
    pub fn lock(&mut self, name: &str) -> Result<()> {
        self.begin()?;
        let key = xxh3_64(name.as_bytes());
        match self.dialect.lock(key) {
            Some(sql) if self.locked.insert(key) => self.connection.send(&sql),
            _ => Ok(()),
        }
    }

    /// Waits for those who are writing the table, and keeps all others from it. Readers go on.
    pub fn lock_out_writers(&mut self, table: &TableName) -> Result<()> {
        self.begin()?;
        self.dialect.lock_out_writers(table).map_or(Ok(()), |sql| self.connection.send(&sql))
    }

    /// Does some writes, or none of them if the database refuses a row.
    pub fn attempt<T>(&mut self, writes: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.try_out(|db| writes(db).and_then(|done| db.connection.check_deferred().map(|()| done)))
    }

    /// The same, but a check that waits for the commit is left to wait.
    pub fn try_out<T>(&mut self, writes: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.connection.send("SAVEPOINT attempt")?;
        let result = writes(self);
        match &result {
            Ok(_) => self.connection.send("RELEASE SAVEPOINT attempt")?,
            Err(Error { kind: ErrorKind::Row { .. }, .. }) => {
                self.connection.send("ROLLBACK TO SAVEPOINT attempt; RELEASE SAVEPOINT attempt")?;
            }
            Err(_) => {}
        }
        result
    }

    /// Runs what writes nothing, so that its failure leaves an open transaction usable.
    pub fn harmlessly(&mut self, reads: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if !self.in_transaction {
            return reads(self);
        }
        self.connection.send("SAVEPOINT reading")?;
        let result = reads(self);
        self.connection.send("ROLLBACK TO SAVEPOINT reading; RELEASE SAVEPOINT reading")?;
        result
    }

    /// The table as it was last seen.
    pub fn table(&mut self, name: &TableName) -> Result<Option<Arc<Table>>> {
        if !self.tables.contains_key(name)
            && let Some(table) = self.connection.describe(name)?
        {
            self.tables.insert(name.clone(), Arc::new(table));
        }
        Ok(self.tables.get(name).cloned())
    }

    /// The table as it is, and as it will stay until the transaction ends.
    pub fn hold(&mut self, name: &TableName, zone: &Zone) -> Result<Option<Arc<Table>>> {
        self.begin()?;
        while let Some(table) = self.table(name)? {
            if self.held.contains(name) || self.connection.hold(&[&table], zone)? {
                self.held.insert(name.clone());
                return Ok(Some(table));
            }
            self.forget(name);
        }
        Ok(None)
    }

    /// Spares each table that is still as it was last seen the round trip of [`hold`](Self::hold).
    pub fn hold_together<'n>(
        &mut self,
        names: impl Iterator<Item = &'n TableName>,
        zone: &Zone,
    ) -> Result<()> {
        self.begin()?;
        let loose = names.filter(|name| !self.held.contains(name));
        let tables: Vec<&Table> =
            loose.filter_map(|name| Some(&**self.tables.get(name)?)).collect();
        if tables.len() > 1 && self.connection.hold(&tables, zone)? {
            self.held.extend(tables.iter().map(|table| table.name.clone()));
        }
        Ok(())
    }

    /// Has the table described anew when it is next asked for.
    pub fn forget(&mut self, name: &TableName) {
        self.tables.remove(name);
        self.held.remove(name);
    }
}

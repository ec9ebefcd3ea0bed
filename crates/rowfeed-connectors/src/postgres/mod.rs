//! PostgreSQL, or Greenplum, as a target.
//!
//! Nothing that it does outlives a transaction, so it works through a pooler in transaction mode:
//! there are no named statements, session settings or temporary tables.

mod catalog;
mod cell;
pub mod client;
mod dialect;
mod errors;
pub mod replication;
mod server;
mod types;
mod write;

use std::collections::HashMap;
use std::ops::Range;

use rowfeed_model::change::SourceTable;
use rowfeed_model::target::{
    Access, Column, Connection, Dialect, EachRow, Reply, Stage, Table, TableName, Target, row,
};
use rowfeed_model::time::{Timestamp, Zone};
use rowfeed_model::{Error, Result, Stop, Type};

use catalog::Storage;
use client::{Client, Param, Settings};
use errors::{classify, classify_widening};
use server::{Release, Server};

/// Setting a COPY up takes time that grows with the square of its first thousand rows, so one of
/// about that size is quicker in parts. Measured on PostgreSQL 15.
const SLOW_COPY_ROWS: Range<usize> = 300..2000;
const QUICK_COPY_ROWS: usize = 170;

pub struct Postgres {
    settings: Settings,
}

impl Postgres {
    pub fn at(url: &str) -> Result<Self> {
        Ok(Self { settings: Settings::parse(url)? })
    }
}

impl Target for Postgres {
    fn label(&self) -> String {
        self.settings.to_string()
    }

    fn connect(&self, _: Access, stop: &Stop) -> Result<Box<dyn Connection>> {
        let client = Client::connect(&self.settings, stop)?;
        let server = Server::of(&client).map_err(|error| error.context(self.label()))?;
        Ok(Box::new(Session { client, server, storage: HashMap::new(), overlaps: false }))
    }
}

struct Session {
    client: Client,
    server: &'static Server,
    /// What `describe` has learnt beyond what the engine needs.
    storage: HashMap<TableName, Storage>,
    overlaps: bool,
}

impl Session {
    fn writer<'a>(&'a mut self, table: &'a Table) -> Result<write::Writer<'a>> {
        let undescribed = || Error::fatal(format!("{} was written before it was read", table.name));
        let storage = self.storage.get(&table.name).ok_or_else(undescribed)?;
        Ok(write::Writer { client: &mut self.client, server: self.server, table, storage })
    }
}

impl Connection for Session {
    fn dialect(&self) -> &'static dyn Dialect {
        self.server
    }

    fn send(&mut self, sql: &str) -> Result<()> {
        self.client.defer(sql);
        Ok(())
    }

    fn query(&mut self, sql: &str, params: &[&str]) -> Result<Reply> {
        query(&mut self.client, sql, params)
    }

    fn schema_of(&mut self, table: &str) -> Result<Option<String>> {
        catalog::schema_of(&mut self.client, table).map(Some)
    }

    fn tables_named(&mut self, name: &str) -> Result<Vec<TableName>> {
        catalog::tables_named(&mut self.client, name)
    }

    fn describe(&mut self, name: &TableName) -> Result<Option<Table>> {
        let described = catalog::describe(&mut self.client, self.server, name)?;
        Ok(described.map(|(table, storage)| {
            self.storage.insert(name.clone(), storage);
            table
        }))
    }

    fn hold(&mut self, tables: &[&Table], zone: &Zone) -> Result<bool> {
        for table in tables {
            let name = self.server.table(&table.name);
            let Storage { may_lock, reads_zone, .. } = *self.writer(table)?.storage;
            if may_lock {
                let (mode, _) = self.server.holding_lock();
                self.client.defer(&format!("LOCK TABLE ONLY {name} IN {mode} MODE"));
            }
            if reads_zone {
                let hours = f64::from(zone.offset(Timestamp::now())) / 3600.0;
                let zone = zone.name().map_or(hours.to_string(), |name| format!("'{name}'"));
                self.client.defer(&format!("SET LOCAL TIME ZONE {zone}"));
            }
        }
        let names = Vec::from_iter(tables.iter().map(|table| self.server.table(&table.name)));
        let revisions = catalog::revisions(&mut self.client, &names)?;
        Ok(revisions.iter().eq(tables.iter().map(|table| &table.revision)))
    }

    fn insert(&mut self, table: &Table, columns: &[usize], rows: &[&[u8]]) -> Result<()> {
        let is_slow = self.overlaps && SLOW_COPY_ROWS.contains(&rows.len());
        for rows in rows.chunks(if is_slow { QUICK_COPY_ROWS } else { usize::MAX }) {
            self.writer(table)?.insert(columns, rows)?;
        }
        if self.overlaps { Ok(()) } else { self.overlap(false) }
    }

    fn overlap(&mut self, on: bool) -> Result<()> {
        self.overlaps = on;
        self.client.finish_copies().map(drop).map_err(classify)
    }

    fn execute_each(&mut self, sql: &str, rows: &[&[u8]]) -> Result<Vec<Option<String>>> {
        let executed = self.client.execute_each(sql, rows.iter().map(|it| row::cells(it)));
        executed.map_err(|(done, error)| classify(error).at_row(done))
    }

    fn query_staged(&mut self, stage: Stage<'_>, sql: &str) -> Result<Reply> {
        self.writer(stage.table)?.query_staged(stage, sql)
    }

    fn select_staged(&mut self, stage: Stage<'_>, sql: &str, each: &mut EachRow<'_>) -> Result<()> {
        self.writer(stage.table)?.select_staged(stage, sql, each)
    }

    fn is_unicode(&self) -> bool {
        self.client.parameter("server_encoding") == Some("UTF8")
    }

    fn run_script(&mut self, sql: &str) -> Result<()> {
        self.client.batch(sql).map_err(classify)
    }

    /// The transaction made every constraint immediate when it began.
    fn check_deferred(&mut self) -> Result<()> {
        Ok(())
    }

    fn widen(&mut self, table: &Table, column: &Column, to: &Type) -> Result<()> {
        self.client
            .batch(&dialect::widen(self.server, table, column, to))
            .map_err(classify_widening)
    }

    fn create_types(&mut self, table: &SourceTable) -> Result<Vec<String>> {
        types::create_missing(&mut self.client, table)
    }

    /// Some hosts withhold the function, and a call that fails would end the transaction.
    fn lane(&mut self) -> Result<Option<String>> {
        if self.server.is_greenplum || self.server.release < Release::V10 {
            return Ok(None);
        }
        let may =
            "SELECT 1 WHERE has_function_privilege('pg_catalog.pg_control_system()', 'EXECUTE')";
        if self.query(may, &[])?.rows.is_empty() {
            return Ok(None);
        }
        let sql = "SELECT format('postgres:%s/%s', system_identifier, current_database()) \
                   FROM pg_catalog.pg_control_system()";
        Ok(self.query(sql, &[])?.rows.into_iter().flatten().flatten().next())
    }

    fn create_like(&mut self, name: &TableName, model: &TableName) -> Result<Vec<String>> {
        let (name, model) = (self.server.table(name), self.server.table(model));
        Ok(vec![format!("CREATE TABLE {name} (LIKE {model} INCLUDING ALL)")])
    }
}

fn query(client: &mut Client, sql: &str, params: &[&str]) -> Result<Reply> {
    let params: Vec<Param<'_>> = params.iter().map(|text| Param::Text(text)).collect();
    let reply = client.query(sql, &params).map_err(classify)?;
    Ok(Reply { affected: reply.affected, rows: reply.rows })
}

//! Mirrors tables into files, in the order of a column that only grows.
//!
//! The export trails the load: it reads committed rows back, whoever wrote them, and appends those
//! past its cursor. The cursor commits with the file's bytes, through a journal beside the file.
//! Each table's name commits with its first rows, so that a restart knows what to catch up on.

mod file;
mod mark;
mod render;
mod scan;

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use bumpalo::Bump;
use foldhash::HashMap;
use rowfeed_expr::{Argument, Block};
use rowfeed_model::target::TableName;
use rowfeed_model::{Error, Result, Stop, Value, job};

use crate::Observer;
use crate::store::Database;
use crate::store::ledger::{Account, Ledger};
use file::Export;
use render::Renderer;
use scan::Scan;

/// A lane with this prefix has no position. It only names a table that is exported: its schema,
/// a tab, which no name holds, and its name.
const LANE: &str = "export:";

pub struct Exporter {
    path_block: Block,
    cursor_path_block: Block,
    cursor: String,
    renderer: Renderer,
    is_strict: bool,
    /// The tables that the ledger is known to name, each with the name that blocks get for it.
    known: Mutex<HashMap<TableName, String>>,
}

impl Exporter {
    pub fn compile(spec: &job::Export, is_strict: bool) -> Result<Self> {
        Ok(Self {
            path_block: Block::compile(&spec.path_block)?,
            cursor_path_block: Block::compile(&spec.cursor_path_block)?,
            cursor: spec.cursor.clone(),
            renderer: Renderer::compile(spec)?,
            is_strict,
            known: Mutex::default(),
        })
    }

    pub fn blocks(&self) -> Vec<&Block> {
        let paths = [&self.path_block, &self.cursor_path_block];
        paths.into_iter().chain(self.renderer.block()).collect()
    }

    /// Notes in the ledger, inside the transaction that wrote them, that these tables are exported.
    pub fn register(
        &self,
        db: &mut Database,
        ledger: &Ledger,
        account: &Account,
        tables: &[TableName],
    ) -> Result<()> {
        let new = tables.iter().filter(|table| !self.known().contains_key(table));
        let lane = |TableName { schema, name }: &TableName| {
            format!("{LANE}{}\t{name}", schema.as_deref().unwrap_or_default())
        };
        let mut lanes: Vec<String> = new.map(lane).collect();
        if lanes.is_empty() {
            return Ok(());
        }
        lanes.sort();
        lanes.dedup();
        ledger.claim(db, account, &lanes.iter().map(String::as_str).collect::<Vec<_>>()).map(drop)
    }

    /// The tables that [`Self::register`] has noted among an account's lanes.
    pub fn registered<'a>(lanes: impl Iterator<Item = &'a str>) -> Vec<TableName> {
        let table = |lane: &str| {
            let (schema, name) = lane.strip_prefix(LANE)?.rsplit_once('\t')?;
            Some(TableName {
                schema: (!schema.is_empty()).then(|| schema.into()),
                name: name.into(),
            })
        };
        lanes.filter_map(table).collect()
    }

    /// Brings the files of these registered tables up to date. No transaction may be open.
    pub fn export(
        &self,
        db: &mut Database,
        tables: &[TableName],
        observer: Observer<'_>,
        stop: &Stop,
    ) -> Result<()> {
        tables.iter().try_for_each(|table| {
            let failed = |error: Error| error.not_a_rows().context(format!("exporting {table}"));
            self.export_table(db, table, observer, stop).map_err(failed)
        })
    }

    fn export_table(
        &self,
        db: &mut Database,
        name: &TableName,
        observer: Observer<'_>,
        stop: &Stop,
    ) -> Result<()> {
        let Some(table) = db.table(name)? else { return Ok(()) };
        let moniker = self.moniker(db, name)?;
        let (path, cursor_path) =
            (path(&self.path_block, &moniker)?, path(&self.cursor_path_block, &moniker)?);
        let file = path.file_name().and_then(|it| it.to_str()).filter(|_| path != cursor_path);
        let file = file.ok_or_else(|| {
            Error::fatal(format!("{} cannot be the file of its rows", path.display()))
                .remedy("have the blocks give two different files")
        })?;
        let Some(scan) = Scan::start(db, &table, &self.cursor, stop)? else { return Ok(()) };
        let (renderer, is_strict) = (&self.renderer, self.is_strict);
        Export { scan, renderer, is_strict, path: &path, file, cursor_path: &cursor_path, observer }
            .catch_up(db, stop)
    }

    /// The table's name as its user would write it, with nothing in it that could steer a path.
    fn moniker(&self, db: &mut Database, table: &TableName) -> Result<String> {
        if let Some(moniker) = self.known().get(table) {
            return Ok(moniker.clone());
        }
        let is_default = db.connection.schema_of(&table.name)? == table.schema;
        let name = if is_default { table.name.clone() } else { table.to_string() };
        let name = name.replace('/', "%2F");
        let moniker = name.strip_prefix('.').map_or(name.clone(), |rest| format!("%2E{rest}"));
        self.known().insert(table.clone(), moniker.clone());
        Ok(moniker)
    }

    fn known(&self) -> MutexGuard<'_, HashMap<TableName, String>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn path(block: &Block, table: &str) -> Result<PathBuf> {
    let arena = Bump::new();
    match block.call(&[Argument::Value(Value::Text(table))], &arena) {
        Ok(Value::Text(path)) if !path.is_empty() => Ok(path.into()),
        Ok(_) => Err(Error::fatal("a block that names a file gave no path")),
        Err(flaw) => Err(Error::fatal(format!("a block that names a file failed: {flaw}"))),
    }
}

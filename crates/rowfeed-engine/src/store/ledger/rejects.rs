//! `rowfeed_rejects`: each bad record, with all that it takes to try it again.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use rowfeed_model::job::{Column, Output};
use rowfeed_model::target::STAGE;
use rowfeed_model::time::Timestamp;
use rowfeed_model::{Flaw, Result, Value};
use serde::{Deserialize, Serialize};

use super::{Account, Cells, Entries, FORMAT_VERSION, Ledger, damaged, integer};
use crate::store::Database;

#[derive(Clone, Debug)]
pub struct Reject {
    /// 0 until it is stored.
    pub id: u64,
    pub lane: String,
    pub source: String,
    /// In a binary format, the record's number.
    pub line: u64,
    pub offset: u64,
    pub flaw: Flaw,
    pub record: Vec<u8>,
    /// A [`Context`], as JSON.
    pub(crate) context: Arc<str>,
}

/// How the record was read, and what the job would have done with it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Context {
    pub decoder: serde_json::Value,
    /// What `meta('time')` gave, as seconds and nanoseconds.
    pub time: (i64, u32),
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<Column>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// Without its URL, which may hold a password.
    pub output: Output,
}

impl std::fmt::Display for Reject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { source, line, offset, flaw, .. } = self;
        match self.message() {
            Some(_) => write!(f, "{source} at offset {offset}: {flaw}"),
            None => write!(f, "{source}:{line} (byte {offset}): {flaw}"),
        }
    }
}

impl Context {
    /// Leaves out the output's settings that are at their defaults.
    pub fn to_json(&self) -> serde_json::Result<Arc<str>> {
        let (mut json, defaults) =
            (serde_json::to_value(self)?, serde_json::to_value(Output::default())?);
        if let Some(output) = json["output"].as_object_mut() {
            output.retain(|key, value| defaults.get(key) != Some(value));
        }
        Ok(json.to_string().into())
    }
}

impl Reject {
    /// With the record as text if it is UTF-8, and otherwise in hex.
    pub fn to_json(&self) -> serde_json::Value {
        let mut object = serde_json::json!({
            "source": self.source,
            "line": self.line,
            "offset": self.offset,
            "column": self.flaw.column(),
            "reason": self.flaw.reason(),
        });
        match str::from_utf8(&self.record) {
            Ok(text) => object["record"] = text.into(),
            Err(_) => object["record_hex"] = hex::encode(&self.record).into(),
        }
        if let Some(message) = self.message() {
            object["message"] = message;
        }
        object
    }

    /// What else there was in the message that the record came in, if it came in one.
    fn message(&self) -> Option<serde_json::Value> {
        rowfeed_format::message::describe(&self.context().ok()?.decoder)
    }

    pub(crate) fn context(&self) -> Result<Context> {
        serde_json::from_str(&self.context).map_err(damaged)
    }

    /// The column and the reason, which may quote a NUL that a database's text cannot hold.
    fn printable_flaw(&self, in_ascii: bool) -> (Option<String>, String) {
        let printable = |text: &str| {
            let is_kept = |c: char| c != '\0' && (c.is_ascii() || !in_ascii);
            text.chars()
                .map(|c| if is_kept(c) { c.to_string() } else { c.escape_unicode().to_string() })
                .collect()
        };
        (self.flaw.column().map(printable), printable(self.flaw.reason()))
    }
}

const COLUMNS: [&str; 12] = [
    "version",
    "lane",
    "source",
    "line",
    "byte_offset",
    "reason",
    "column_name",
    "context",
    "record",
    "job",
    "target",
    "rejected_at",
];

impl Ledger {
    pub fn keep(
        &self,
        db: &mut Database,
        account: &Account,
        rejects: &[Reject],
        in_ascii: bool,
    ) -> Result<()> {
        let mut entries = Entries::new(&self.rejects, &COLUMNS)?;
        for reject in rejects {
            let (column, reason) = reject.printable_flaw(in_ascii);
            entries.push(&[
                Value::Int(FORMAT_VERSION),
                Value::Text(&reject.lane),
                Value::Text(&reject.source),
                integer(reject.line),
                integer(reject.offset),
                Value::Text(&reason),
                column.as_deref().map_or(Value::Null, Value::Text),
                Value::Text(&reject.context),
                Value::Bytes(&reject.record),
                Value::Text(&account.job),
                Value::Text(&account.target),
                Value::Instant(Timestamp::now()),
            ])?;
            if entries.rows.len() * reject.context.len() > 1 << 20 {
                entries.insert(db)?;
                entries.rows.clear();
            }
        }
        entries.insert(db)
    }

    /// The next rejects after the one with this id: at least one, and a few megabytes at most.
    pub fn page(&self, db: &mut Database, account: &Account, after: u64) -> Result<Vec<Reject>> {
        const MAX_ROWS: usize = 2000;
        const MAX_BYTES: u64 = 4 << 20;
        let table = db.dialect.table(&self.rejects.name);
        let sizes = format!("SELECT id, length(record) + length(context) FROM {table}");
        let next = format!("AND id > {after} ORDER BY id LIMIT {MAX_ROWS}");
        let (mut last, mut bytes) = (after, 0);
        for mut cells in account.query(db, &sizes, &next, &[])?.rows.into_iter().map(Cells::from) {
            if bytes < MAX_BYTES {
                (last, bytes) = (cells.number()?, bytes + cells.number()?);
            }
        }
        let (plain, record) = (COLUMNS[..8].join(", "), db.dialect.hex("record"));
        let sql = format!("SELECT {plain}, {record}, id FROM {table}");
        let next = format!("AND id > {after} AND id <= {last} ORDER BY id");
        account.query(db, &sql, &next, &[])?.rows.into_iter().map(stored_reject).collect()
    }

    pub fn count_rejects(&self, db: &mut Database, account: &Account) -> Result<u64> {
        let sql = format!("SELECT count(*) FROM {}", db.dialect.table(&self.rejects.name));
        Cells::from(account.query(db, &sql, "", &[])?.rows.concat()).number()
    }

    /// For each lane that has rejects, the offset of its last.
    pub fn last_rejects(
        &self,
        db: &mut Database,
        account: &Account,
    ) -> Result<HashMap<String, u64>> {
        let table = db.dialect.table(&self.rejects.name);
        let sql = format!("SELECT lane, max(byte_offset) FROM {table}");
        let rows = account.query(db, &sql, "GROUP BY lane", &[])?.rows.into_iter().map(Cells::from);
        rows.map(|mut cells| Ok((cells.text(), cells.number()?))).collect()
    }

    /// Drops the rejects of a part of a lane that is being read again.
    pub fn supersede(
        &self,
        db: &mut Database,
        account: &Account,
        lane: &str,
        part: Range<u64>,
    ) -> Result<()> {
        let (table, param) = (db.dialect.table(&self.rejects.name), db.dialect.param(3));
        let Range { start, end } = part;
        let within =
            format!("AND lane = {param} AND byte_offset >= {start} AND byte_offset < {end}");
        account.query(db, &format!("DELETE FROM {table}"), &within, &[lane]).map(drop)
    }

    /// Drops the account's rejects, or those of them with these ids. Returns how many there were.
    pub fn drop_rejects(
        &self,
        db: &mut Database,
        account: &Account,
        ids: Option<&[u64]>,
    ) -> Result<u64> {
        let only = match ids {
            Some([]) => return Ok(0),
            Some(ids) => {
                let ids: Vec<String> = ids.iter().map(u64::to_string).collect();
                format!("AND id IN ({})", ids.join(", "))
            }
            None => String::new(),
        };
        let sql = format!("DELETE FROM {}", db.dialect.table(&self.rejects.name));
        Ok(account.query(db, &sql, &only, &[])?.affected)
    }

    /// Stores why these rejects failed when they were tried again.
    pub fn update_reasons(&self, db: &mut Database, rejects: &[Reject]) -> Result<()> {
        let mut entries = Entries::new(&self.rejects, &["id", "reason", "column_name"])?;
        for reject in rejects {
            let (column, reason) = reject.printable_flaw(false);
            let column = column.as_deref().map_or(Value::Null, Value::Text);
            entries.push(&[integer(reject.id), Value::Text(&reason), column])?;
        }
        let sql = format!(
            "UPDATE {} AS r SET reason = s.c1, column_name = s.c2 FROM {STAGE} AS s WHERE r.id = s.c0",
            db.dialect.table(&self.rejects.name)
        );
        entries.query(db, &sql).map(drop)
    }
}

fn stored_reject(row: Vec<Option<String>>) -> Result<Reject> {
    let mut cells = Cells::from(row);
    cells.require_known_version()?;
    let (lane, source, line, offset) =
        (cells.text(), cells.text(), cells.number()?, cells.number()?);
    let flaw = Flaw::new(cells.text());
    let flaw = cells.optional().iter().fold(flaw, |flaw, column| flaw.in_column(column));
    let (context, record) = (cells.text().into(), hex::decode(cells.text()).map_err(damaged)?);
    Ok(Reject { id: cells.number()?, lane, source, line, offset, flaw, record, context })
}

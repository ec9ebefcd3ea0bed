//! What a position holds beside its LSN: the slot, and the tables that a mirror has.

use rowfeed_model::source::Position;
use rowfeed_model::{Error, Result};
use serde::{Deserialize, Serialize};

use super::catalog::{Attribute, Table};
use super::slot::Slot;

/// The offset of a job that has named its slot, and may not have created it yet.
pub const RESERVED: u64 = 1;
const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bookmark {
    version: u32,
    pub slot: Slot,
    /// The mirror has these as they were at the position.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tables: Vec<Held>,
    /// The mirror has copies of these that are out of date, by their SQL names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stale: Vec<String>,
    /// The end of the last transaction that gave records. None lies between it and the position.
    #[serde(default)]
    pub last: u64,
}

impl Bookmark {
    pub fn new(slot: Slot) -> Self {
        Self { version: VERSION, slot, tables: Vec::new(), stale: Vec::new(), last: 0 }
    }

    pub fn read(position: &Position) -> Result<Self> {
        let bookmark = Self::deserialize(&position.detail).ok();
        bookmark.filter(|bookmark| bookmark.version == VERSION).ok_or_else(|| {
            Error::fatal("the stored position is in a form that this rowfeed cannot read")
                .remedy("use the release that wrote it, or a later one")
        })
    }

    pub fn at(&self, offset: u64) -> Position {
        Position { offset, detail: serde_json::to_value(self).unwrap_or_default() }
    }

    /// Gives up all tables, which have to be copied again.
    pub fn outdate(&mut self) {
        self.stale.extend(self.tables.drain(..).map(|table| table.name));
    }
}

/// A table as the mirror holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Held {
    pub oid: u32,
    /// As in SQL.
    pub name: String,
    pub key: Vec<String>,
    /// The id and file of it or of each partition, as of a time when it had just these columns.
    heaps: Vec<(u32, u32)>,
    pub columns: Vec<HeldColumn>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldColumn {
    number: i16,
    pub name: String,
    /// The type's id and modifier.
    #[serde(rename = "type")]
    pub ty: (u32, i32),
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backfill: Option<String>,
}

/// How a table differs from what the mirror holds, in a way that can be followed.
#[derive(Debug, PartialEq)]
pub enum Drift {
    None,
    /// It has new columns, for whose old rows the catalog tells the value, or new partitions, all
    /// of whose rows come as changes.
    Grown,
    /// Its rows have changed without a trace in the stream, for this reason.
    Stale(&'static str),
}

fn heaps(table: &Table) -> Vec<(u32, u32)> {
    table.heaps.iter().map(|heap| (heap.oid, heap.file)).collect()
}

impl HeldColumn {
    fn new(column: &Attribute, backfill: Option<String>) -> Self {
        let ty = (column.type_oid, column.modifier);
        Self { number: column.number, name: column.name.clone(), ty, backfill }
    }
}

impl Held {
    pub fn new(table: &Table) -> Self {
        Self {
            oid: table.oid,
            name: table.sql_name.clone(),
            key: table.key.clone(),
            heaps: heaps(table),
            columns: table.columns.iter().map(|column| HeldColumn::new(column, None)).collect(),
        }
    }

    /// Takes on the table's present shape if it can, and fails at a change that has no such way.
    pub fn follow(&mut self, table: &Table) -> Result<Drift> {
        if let Some(change) = self.difference(table) {
            return Err(changed(&self.name, &change));
        }
        let added = table.columns.get(self.columns.len()..).unwrap_or_default();
        let filled = added.iter().map(|it| Some(HeldColumn::new(it, it.backfill()?)));
        let filled = filled.collect::<Option<Vec<_>>>();
        let before = std::mem::replace(&mut self.heaps, heaps(table));
        let is_rewritten = before.iter().any(|heap| !self.heaps.contains(heap));
        let new = || table.heaps.iter().filter(|heap| before.iter().all(|it| it.0 != heap.oid));
        Ok(match filled {
            _ if table.is_partitioned && (is_rewritten || new().any(|it| it.was_attached)) => {
                Drift::Stale("a partition was attached, removed, truncated or rewritten")
            }
            _ if added.is_empty() => new().next().map_or(Drift::None, |_| Drift::Grown),
            // A rewrite puts values into the rows, and takes them out of the catalog.
            Some(filled) if before == self.heaps => {
                self.columns.extend(filled);
                Drift::Grown
            }
            _ => Drift::Stale("only its rows tell what they hold in a new column"),
        })
    }

    fn difference(&self, table: &Table) -> Option<String> {
        if self.oid != table.oid {
            return Some("it was dropped and created again".to_owned());
        }
        if self.name != table.sql_name {
            return Some(format!("it was renamed to {}", table.sql_name));
        }
        for (place, HeldColumn { number, name, ty, .. }) in self.columns.iter().enumerate() {
            let what = match table.columns.get(place).filter(|it| it.number == *number) {
                None if table.columns.iter().any(|it| it.number == *number) => {
                    "follows one that is no longer generated".to_owned()
                }
                None => "was dropped".to_owned(),
                Some(now) if now.name != *name => format!("was renamed to {}", now.name),
                Some(now) if (now.type_oid, now.modifier) != *ty => {
                    format!("changed its type to {}", now.sql_type)
                }
                Some(_) => continue,
            };
            return Some(format!("its column {name} {what}"));
        }
        let list = |key: &[String]| format!("({})", key.join(", "));
        (self.key != table.key)
            .then(|| format!("its key changed from {} to {}", list(&self.key), list(&table.key)))
    }
}

pub fn changed(table: &str, change: &str) -> Error {
    Error::fatal(format!("the mirror cannot follow {table}: {change} at the source"))
        .remedy("run the job once with --again, which copies its tables afresh as they are now")
}

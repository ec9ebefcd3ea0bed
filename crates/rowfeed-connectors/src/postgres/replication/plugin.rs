//! What to ask of a slot's output plugin, and how to read its answers.

use std::collections::BTreeMap;

use rowfeed_model::job::ReplicationOptions;
use rowfeed_model::target::TableName;
use rowfeed_model::{Error, Result};

use super::catalog::{OWN_TABLES, Table};
use super::events::{Events, Framing, Pgoutput, Raw, Wal2json};
use super::session::{Lsn, quote};
use super::slot::Slot;
use super::stream::Translator;

pub const PGOUTPUT: &str = "pgoutput";
pub const WAL2JSON: &str = "wal2json";
const PUBLICATIONS: &str = "publication_names";
const FORMAT: &str = "format-version";

pub struct Plugin<'a> {
    pub name: String,
    options: &'a ReplicationOptions,
}

impl<'a> Plugin<'a> {
    pub fn new(name: String, options: &'a ReplicationOptions, is_mirror: bool) -> Result<Self> {
        let plugin = Self { name, options };
        let (name, has_list) = (&plugin.name, !options.tables.is_empty());
        let stray = options.plugin_options.keys().find(|key| is_mirror || *key != PUBLICATIONS);
        let (problem, remedy) = match name.as_str() {
            PGOUTPUT if options.raw => (
                "pgoutput writes no text to pass on as it is".to_owned(),
                "name another plugin, such as wal2json, or let rowfeed read this one",
            ),
            PGOUTPUT if let Some(key) = stray => {
                (format!("rowfeed sets pgoutput's option {key} itself"), "leave that option out")
            }
            PGOUTPUT if has_list && !plugin.needs_publication() => {
                (format!("both tables and {PUBLICATIONS} are given"), "leave one of them out")
            }
            PGOUTPUT => return Ok(plugin),
            _ if is_mirror => {
                (format!("a mirror reads pgoutput, not {name}"), "leave the plugin and slot out")
            }
            other if has_list && other != WAL2JSON => (
                format!("rowfeed cannot have {name} leave out tables"),
                "use the plugin's own options, or pgoutput or wal2json",
            ),
            _ => return Ok(plugin),
        };
        Err(Error::usage(problem).remedy(remedy))
    }

    /// Whether its messages are passed on as text.
    pub fn is_raw(&self) -> bool {
        self.options.raw || ![PGOUTPUT, WAL2JSON].contains(&self.name.as_str())
    }

    /// Whether rowfeed keeps a publication for it.
    pub fn needs_publication(&self) -> bool {
        self.name == PGOUTPUT && self.option(PUBLICATIONS).is_none()
    }

    /// Whether the job has to say which tables it follows.
    pub fn needs_tables(&self) -> bool {
        self.needs_publication() || (self.name == WAL2JSON && !self.is_raw())
    }

    pub fn framing(&self) -> Framing {
        match self.name.as_str() {
            WAL2JSON if self.option(FORMAT) == Some("2") => {
                Framing::Between { begin: r#"{"action":"B""#, commit: r#"{"action":"C""# }
            }
            WAL2JSON if self.switch("write-in-chunks") != Some(true) => Framing::Whole,
            "test_decoding" => Framing::Between { begin: "BEGIN", commit: "COMMIT" },
            _ => Framing::Unknown,
        }
    }

    /// `is_filtered` says that rowfeed has it leave tables out.
    pub fn translator(&self, is_filtered: bool) -> Box<dyn Translator> {
        let tag = self.options.tag.clone();
        if self.is_raw() {
            let mut raw = Raw::new(self.framing(), tag);
            raw.skips_empty = is_filtered;
            raw.hides_frames = self.switch("include-transaction") == Some(false);
            raw.hides_end = self.switch("include-lsn") != Some(true);
            Box::new(raw)
        } else if self.name == PGOUTPUT {
            Box::new(Pgoutput::new(Events::new(tag)))
        } else {
            Box::new(Wal2json::new(Events::new(tag)))
        }
    }

    /// The command that streams from a position. `written` are the job's own tables in the source.
    pub fn start(&self, slot: &Slot, from: u64, tables: &[Table], written: &[TableName]) -> String {
        let mut options = self.options.plugin_options.clone();
        if self.name == PGOUTPUT {
            options.insert("proto_version".to_owned(), "1".to_owned());
            options.extend(slot.publication.iter().map(|it| (PUBLICATIONS.to_owned(), quote(it))));
        } else if self.name == WAL2JSON {
            self.add_wal2json_options(tables, written, &mut options);
        }
        // In a replication command, a backslash is never an escape.
        let option = |(key, value): (&String, &String)| {
            format!("{} '{}'", quote(key), value.replace('\'', "''"))
        };
        let options: Vec<String> = options.iter().map(option).collect();
        let command = format!("START_REPLICATION SLOT {} LOGICAL {}", quote(&slot.name), Lsn(from));
        if options.is_empty() { command } else { format!("{command} ({})", options.join(", ")) }
    }

    fn add_wal2json_options(
        &self,
        tables: &[Table],
        written: &[TableName],
        options: &mut BTreeMap<String, String>,
    ) {
        if self.is_raw() {
            options.remove("include-transaction");
            if self.framing() == Framing::Whole {
                options.insert("include-lsn".to_owned(), "1".to_owned());
            }
        } else {
            // Format 1 has no truncates, and holds a whole transaction in memory.
            options.entry(FORMAT.to_owned()).or_insert_with(|| "2".to_owned());
            options.extend(Wal2json::OPTIONS.map(|(key, value)| (key.into(), value.into())));
        }
        let name = |schema: Option<&str>, name| {
            format!("{}.{}", schema.map_or("*".to_owned(), escape), escape(name))
        };
        if !self.options.tables.is_empty() {
            let heaps = tables.iter().flat_map(|table| &table.heaps);
            let names: Vec<_> = heaps.map(|heap| name(Some(&heap.schema), &heap.name)).collect();
            options.insert("add-tables".to_owned(), names.join(","));
        } else if !written.is_empty() {
            let names = written.iter().map(|table| name(table.schema.as_deref(), &table.name));
            let names = names.chain(OWN_TABLES.map(|table| name(None, table)));
            let names: Vec<_> = names.chain(options.remove("filter-tables")).collect();
            options.insert("filter-tables".to_owned(), names.join(","));
        }
    }

    fn option(&self, key: &str) -> Option<&str> {
        self.options.plugin_options.get(key).map(String::as_str)
    }

    /// An option of wal2json that is on or off, in any of PostgreSQL's spellings.
    fn switch(&self, key: &str) -> Option<bool> {
        let value = self.option(key).filter(|_| self.name == WAL2JSON)?.to_lowercase();
        Some(!(value.starts_with(['0', 'f', 'n']) || value.starts_with("of")))
    }
}

/// A name in one of wal2json's lists of tables.
fn escape(name: &str) -> String {
    let escaped =
        |c: char| (!c.is_alphanumeric() && c != '_').then_some('\\').into_iter().chain([c]);
    name.chars().flat_map(escaped).collect()
}

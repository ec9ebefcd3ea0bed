//! Changes as events, which queries, rejects and replay treat like those of any listener.

mod pgoutput;
mod raw;
mod value;
mod wal2json;

use std::io::Write;

use rowfeed_format::{MAX_RECORD_BYTES, event};
use rowfeed_model::time::Timestamp;
use rowfeed_model::{Error, Result, json};

pub use pgoutput::Pgoutput;
pub use raw::{Framing, Raw};
pub use value::Kind;
pub use wal2json::Wal2json;

use super::session::Lsn;
use super::stream::Cutter;

/// Puts an event together, from the fields of its rows.
pub struct Events {
    fixed_tag: Option<String>,
    tag: String,
    time: Timestamp,
    /// The members that all events of the transaction end with.
    ending: Vec<u8>,
    /// The members of the old row and of the new one, each after a comma.
    rows: [Vec<u8>; 2],
    record: Vec<u8>,
}

impl Events {
    pub fn new(tag: Option<String>) -> Self {
        Self {
            fixed_tag: tag,
            tag: String::new(),
            time: Timestamp::now(),
            ending: Vec::new(),
            rows: Default::default(),
            record: Vec::new(),
        }
    }

    pub fn begin(&mut self, commit: u64, xid: u32, time: Timestamp) {
        self.time = time;
        self.ending.clear();
        write!(self.ending, r#","lsn":"{}","xid":{xid},"commit_time":""#, Lsn(commit)).ok();
        time.write(b'T', &mut self.ending);
        self.ending.extend_from_slice(b"Z\"}");
    }

    /// Starts a field of the old or new row. Its value is to be written to what this gives.
    #[inline]
    pub fn field(&mut self, is_new: bool, name: &str) -> &mut Vec<u8> {
        let row = &mut self.rows[usize::from(is_new)];
        row.push(b',');
        json::write_string(name, row);
        row.push(b':');
        row
    }

    /// Writes the event that the fields given since the last one belong to.
    pub fn finish(&mut self, op: &str, schema: &str, table: &str, out: &mut Cutter) -> Result<()> {
        let record = &mut self.record;
        record.clear();
        for (key, text) in [(r#"{"op":"#, op), (r#","schema":"#, schema), (r#","table":"#, table)] {
            record.extend_from_slice(key.as_bytes());
            json::write_string(text, record);
        }
        for (key, row) in [r#","old":"#, r#","new":"#].iter().zip(&mut self.rows) {
            record.extend_from_slice(key.as_bytes());
            match row.get(1..) {
                Some(members) => [b"{", members, b"}"].iter().for_each(|it| record.extend(*it)),
                None => record.extend_from_slice(b"null"),
            }
            row.clear();
        }
        record.extend_from_slice(&self.ending);
        if record.len() > MAX_RECORD_BYTES {
            return Err(too_long(&format!("a change to {schema}.{table}"))
                .remedy("mirror that table, which has no such limit, or take it off the list"));
        }
        self.tag.clear();
        self.tag.extend([schema, ".", table]);
        let out = out.record();
        event::write_head(self.fixed_tag.as_ref().unwrap_or(&self.tag), self.time, out);
        event::write_json_record(record, out);
        Ok(())
    }
}

fn too_long(what: &str) -> Error {
    Error::fatal(format!("{what} is larger than a record's {} MiB", MAX_RECORD_BYTES >> 20))
}

/// Refuses a plugin's message that cannot become a record.
fn admit(length: usize) -> Result<()> {
    if length <= MAX_RECORD_BYTES {
        return Ok(());
    }
    Err(too_long("a message of the plugin").remedy(
        "have it write a message for each row rather than each transaction: for wal2json, set the \
         plugin option format-version to 2. Nothing is lost meanwhile",
    ))
}

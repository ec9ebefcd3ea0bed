//! Each of a plugin's messages as a record of its own, with the text that the plugin wrote.

use rowfeed_format::event;
use rowfeed_model::time::Timestamp;
use rowfeed_model::{Result, json};

use super::super::stream::{Cutter, Translator};

/// How a plugin's messages show where its transactions end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Framing {
    /// Each message is a whole transaction.
    Whole,
    /// The messages that start with these texts open and close one.
    Between {
        begin: &'static str,
        commit: &'static str,
    },
    Unknown,
}

pub struct Raw {
    framing: Framing,
    tag: String,
    /// A transaction without changes gives no records.
    pub skips_empty: bool,
    /// The messages that open and close transactions were asked for by rowfeed alone.
    pub hides_frames: bool,
    is_in_transaction: bool,
    /// The opening of a transaction that may turn out empty.
    opening: Vec<u8>,
    record: Vec<u8>,
}

impl Raw {
    pub fn new(framing: Framing, tag: Option<String>) -> Self {
        Self {
            framing,
            tag: tag.unwrap_or_default(),
            skips_empty: false,
            hides_frames: false,
            is_in_transaction: false,
            opening: Vec::new(),
            record: Vec::new(),
        }
    }

    fn write(&mut self, message: &[u8], out: &mut Cutter) -> Result<()> {
        let Ok(text) = str::from_utf8(message) else {
            let out = out.record();
            event::write_head(&self.tag, Timestamp::now(), out);
            event::write_unreadable_record(message, out);
            return Ok(());
        };
        self.record.clear();
        self.record.extend_from_slice(br#"{"message":"#);
        json::write_string(text, &mut self.record);
        self.record.push(b'}');
        super::admit(self.record.len())?;
        let out = out.record();
        event::write_head(&self.tag, Timestamp::now(), out);
        event::write_json_record(&self.record, out);
        Ok(())
    }

    fn write_opening(&mut self, out: &mut Cutter) -> Result<()> {
        let mut opening = std::mem::take(&mut self.opening);
        if !opening.is_empty() && !self.hides_frames {
            self.write(&opening, out)?;
        }
        opening.clear();
        self.opening = opening;
        Ok(())
    }
}

impl Translator for Raw {
    fn translate(&mut self, lsn: u64, message: &[u8], out: &mut Cutter) -> Result<()> {
        match self.framing {
            Framing::Unknown => return self.write(message, out),
            Framing::Whole if self.skips_empty && lists_no_change(message) => {}
            Framing::Between { begin, .. } if message.starts_with(begin.as_bytes()) => {
                self.is_in_transaction = true;
                self.opening.extend_from_slice(message);
            }
            Framing::Between { commit, .. } if message.starts_with(commit.as_bytes()) => {
                self.is_in_transaction = false;
                if self.hides_frames || (self.skips_empty && !self.opening.is_empty()) {
                    self.opening.clear();
                } else {
                    self.write_opening(out)?;
                    self.write(message, out)?;
                }
            }
            Framing::Whole | Framing::Between { .. } => {
                self.write_opening(out)?;
                self.write(message, out)?;
            }
        }
        // A message outside any transaction stands at its own end, as a commit's does.
        if !self.is_in_transaction {
            out.commit(lsn);
        }
        Ok(())
    }

    fn marks_commits(&self) -> bool {
        self.framing != Framing::Unknown
    }

    fn admit(&self, length: usize) -> Result<()> {
        super::admit(length)
    }
}

/// Whether a transaction in wal2json's format 1 is empty, however it is indented.
fn lists_no_change(message: &[u8]) -> bool {
    let backwards = message.iter().rev().filter(|byte| !byte.is_ascii_whitespace());
    backwards.take(3).eq(b"}][")
}

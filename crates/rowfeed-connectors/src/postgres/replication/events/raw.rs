//! Each of a plugin's messages as a record of its own, with the text that the plugin wrote.

use std::ops::Range;

use memchr::memmem;
use rowfeed_format::event;
use rowfeed_model::time::Timestamp;
use rowfeed_model::{Result, json};

use super::super::session::Lsn;
use super::super::stream::{Cutter, Translator};

/// How a plugin's messages show where its transactions end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Framing {
    /// Each message is a whole transaction, in wal2json's format 1. It stands where that began, so
    /// only its `nextlsn` tells where it ends.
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
    /// So was `nextlsn`.
    pub hides_end: bool,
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
            hides_end: false,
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

    fn write_whole(&mut self, lsn: u64, message: &[u8], out: &mut Cutter) -> Result<()> {
        let stated = stated_end(message);
        match &stated {
            _ if self.skips_empty && lists_no_change(message) => {}
            Some((_, member)) if self.hides_end => {
                self.write(&[&message[..member.start], &message[member.end..]].concat(), out)?;
            }
            _ => self.write(message, out)?,
        }
        out.commit(stated.map_or(lsn, |(end, _)| end));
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
            Framing::Whole => return self.write_whole(lsn, message, out),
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
            Framing::Between { .. } => {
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

/// The `nextlsn` of a message in wal2json's format 1, and where it stands, up to the next member. A
/// message from outside any transaction has none.
fn stated_end(message: &[u8]) -> Option<(u64, Range<usize>)> {
    let head = &message[..memmem::find(message, br#""change":"#)? + 1];
    let start = memmem::find(head, br#""nextlsn":"#)?;
    let mut quotes = memchr::memchr_iter(b'"', &head[start..]).map(|at| start + at);
    let (open, close, next) = (quotes.nth(2)?, quotes.next()?, quotes.next()?);
    let Lsn(end) = str::from_utf8(&head[open + 1..close]).ok()?.parse().ok()?;
    Some((end, start..next))
}

/// Whether a transaction in wal2json's format 1 is empty, however it is indented.
fn lists_no_change(message: &[u8]) -> bool {
    let backwards = message.iter().rev().filter(|byte| !byte.is_ascii_whitespace());
    backwards.take(3).eq(b"}][")
}

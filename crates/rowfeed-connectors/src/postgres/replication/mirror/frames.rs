//! A mirror's chunks: frames of a kind, a table's number, a length and a body.
//!
//! A row's body is as pgoutput sent it, so that it is parsed just once, on its way to the target.

use std::sync::Arc;

use bumpalo::Bump;
use rowfeed_model::Result;
use rowfeed_model::change::{Change, Datum, EachChange, SourceTable};
use rowfeed_model::source::{Decoder, EachRecord};

use super::super::pgoutput::{Cursor, NEW_ROW, Operation, RowChange, malformed};

pub const FIRST_COPY: u8 = b'F';
pub const LATER_COPY: u8 = b'L';
pub const BULK: u8 = b'B';
pub const TRUNCATE: u8 = b'T';
pub const WIDEN: u8 = b'W';
const INSERT: u8 = b'I';
const UPDATE: u8 = b'U';
const DELETE: u8 = b'D';

#[inline]
pub fn write(kind: u8, table: usize, body: &[u8], out: &mut Vec<u8>) {
    out.push(kind);
    out.extend_from_slice(&(table as u32).to_be_bytes());
    write_counted(body, out);
}

#[inline]
pub fn write_change(table: usize, change: RowChange<'_>, out: &mut Vec<u8>) {
    let kind = match change.operation {
        Operation::Insert => INSERT,
        Operation::Update => UPDATE,
        Operation::Delete => DELETE,
    };
    write(kind, table, change.rows, out);
}

/// `body` is room to work in.
pub fn write_insert(table: usize, row: &[Datum<'_>], body: &mut Vec<u8>, out: &mut Vec<u8>) {
    body.clear();
    body.push(NEW_ROW);
    body.extend_from_slice(&(row.len() as u16).to_be_bytes());
    for datum in row {
        match datum {
            Datum::Text(text) => {
                body.push(b't');
                write_counted(text.as_bytes(), body);
            }
            Datum::Null | Datum::Unchanged => body.push(b'n'),
        }
    }
    write(INSERT, table, body, out);
}

#[inline]
fn write_counted(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&(bytes.len() as u32).to_be_bytes());
    out.extend_from_slice(bytes);
}

/// Decodes frames, whose tables keep these shapes for as long as the source reads without a break.
pub struct Frames(pub Vec<Arc<SourceTable>>);

impl Decoder for Frames {
    /// There are no records in them, only changes.
    fn decode<'a>(&'a self, _: &'a [u8], _: &'a Bump, _: &mut EachRecord<'_, 'a>) {}

    fn changes<'a>(
        &'a self,
        bytes: &'a [u8],
        _: &'a Bump,
        each: &mut EachChange<'_, 'a>,
    ) -> Result<()> {
        let (mut rest, mut rows) = (Cursor(bytes), Rows::default());
        while let Some([kind]) = rest.array() {
            let table = rest.u32().and_then(|at| self.0.get(at as usize)).ok_or_else(malformed)?;
            let body = rest.counted().ok_or_else(malformed)?;
            let change = match kind {
                INSERT => rows.read(table, Operation::Insert, body)?,
                UPDATE => rows.read(table, Operation::Update, body)?,
                DELETE => rows.read(table, Operation::Delete, body)?,
                FIRST_COPY | LATER_COPY => Change::Copy { is_known: kind == LATER_COPY },
                BULK => Change::Bulk(body),
                TRUNCATE => Change::Truncate,
                WIDEN => Change::Widen,
                _ => return Err(malformed()),
            };
            each(table, change)?;
        }
        Ok(())
    }

    fn lines(&self, _: &[u8]) -> u64 {
        0
    }

    fn is_binary(&self) -> bool {
        true
    }

    /// A mirror keeps no rejects.
    fn saved(&self) -> serde_json::Value {
        serde_json::Value::Null
    }
}

#[derive(Default)]
struct Rows<'a> {
    old: Vec<Datum<'a>>,
    new: Vec<Datum<'a>>,
}

impl<'a> Rows<'a> {
    #[inline]
    fn read(
        &mut self,
        table: &'a SourceTable,
        operation: Operation,
        rows: &'a [u8],
    ) -> Result<Change<'_, 'a>> {
        let Self { old, new } = self;
        old.clear();
        new.clear();
        RowChange { operation, rows }
            .each_datum(|is_new, datum| if is_new { new.push(datum) } else { old.push(datum) })?;
        let has_old = rows.first() != Some(&NEW_ROW);
        if operation != Operation::Delete {
            pad(new, table)?;
        }
        if has_old {
            pad(old, table)?;
            for (place, (old, new)) in old.iter().zip(&mut *new).enumerate() {
                let names_row = || table.key.is_empty() || table.key.contains(&place);
                if *new == Datum::Unchanged && names_row() {
                    *new = *old;
                }
            }
            let outside = |(place, _): &(usize, _)| !table.key.contains(place);
            if !table.key.is_empty() {
                old.iter_mut().enumerate().filter(outside).for_each(|it| *it.1 = Datum::Unchanged);
            }
        }
        let is_moved = || table.key.iter().any(|&place| old.get(place) != new.get(place));
        Ok(match operation {
            Operation::Insert => Change::Insert(new),
            Operation::Update if has_old && (table.key.is_empty() || is_moved()) => {
                Change::Update { old: Some(old), new }
            }
            Operation::Update if !table.key.is_empty() => Change::Update { old: None, new },
            Operation::Delete if has_old => Change::Delete(old),
            Operation::Update | Operation::Delete => return Err(malformed()),
        })
    }
}

/// A change from before a column was added comes without it.
#[inline]
fn pad<'a>(row: &mut Vec<Datum<'a>>, table: &'a SourceTable) -> Result<()> {
    let added = table.columns.get(row.len()..).ok_or_else(malformed)?;
    row.extend(added.iter().map(|it| it.backfill.as_deref().map_or(Datum::Null, Datum::Text)));
    Ok(())
}

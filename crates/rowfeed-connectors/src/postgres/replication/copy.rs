//! Reads a table's rows with COPY OUT.

use std::time::Duration;

use bumpalo::Bump;
use bumpalo::collections::{String as BumpString, Vec as BumpVec};
use rowfeed_model::Result;
use rowfeed_model::change::Datum;

use super::pgoutput::malformed;
use super::session::{Session, classify};
use crate::postgres::client::Arrival;

/// A signature, flags, and the length of an extension that has never had any.
const BINARY_HEADER_BYTES: usize = 19;
const BINARY_TRAILER: &[u8] = &[0xff, 0xff];

/// Gives each row of a query in COPY's binary form.
pub fn binary_rows(
    session: &mut Session,
    query: &str,
    mut each: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let mut header = BINARY_HEADER_BYTES;
    messages(session, &format!("COPY ({query}) TO STDOUT (FORMAT binary)"), |message| match message
        .get(std::mem::take(&mut header)..)
        .ok_or_else(malformed)?
    {
        BINARY_TRAILER => Ok(()),
        row => each(row),
    })
}

/// Gives each row of a query with this many columns, as text, and how many bytes it took.
pub fn text_rows(
    session: &mut Session,
    query: &str,
    columns: usize,
    mut each: impl FnMut(&[Datum<'_>], usize) -> Result<()>,
) -> Result<()> {
    let mut arena = Bump::new();
    messages(session, &format!("COPY ({query}) TO STDOUT"), |message| {
        arena.reset();
        let line = str::from_utf8(message).ok().and_then(|line| line.strip_suffix('\n'));
        let cells = line.ok_or_else(malformed)?.split('\t').take(columns);
        let mut row = BumpVec::with_capacity_in(columns, &arena);
        row.extend(cells.map(|cell| unescape(cell, &arena)));
        if row.len() == columns { each(&row, message.len()) } else { Err(malformed()) }
    })
}

/// The server sends a message for each row.
fn messages(
    session: &mut Session,
    sql: &str,
    mut each: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let mut flow = session.outflow(sql)?;
    loop {
        match flow.arrival().map_err(classify)? {
            Arrival::Data(message) => each(message)?,
            Arrival::Pending(_) => _ = flow.wait(Duration::MAX).map_err(classify)?,
            Arrival::End => return Ok(()),
        }
    }
}

fn unescape<'a>(cell: &'a str, arena: &'a Bump) -> Datum<'a> {
    if cell == "\\N" {
        return Datum::Null;
    }
    if !cell.contains('\\') {
        return Datum::Text(cell);
    }
    let (mut text, mut chars) = (BumpString::with_capacity_in(cell.len(), arena), cell.chars());
    while let Some(c) = chars.next() {
        text.push(match (c == '\\').then(|| chars.next()).flatten() {
            Some('b') => '\x08',
            Some('t') => '\t',
            Some('n') => '\n',
            Some('v') => '\x0b',
            Some('f') => '\x0c',
            Some('r') => '\r',
            escaped => escaped.unwrap_or(c),
        });
    }
    Datum::Text(text.into_bump_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_lose_their_escapes() {
        let arena = Bump::new();
        assert_eq!(unescape(r"\N", &arena), Datum::Null);
        assert_eq!(unescape(r"\\N", &arena), Datum::Text(r"\N"));
        assert_eq!(unescape(r"é\t\n\r\b\f\v\\x", &arena), Datum::Text("é\t\n\r\x08\x0c\x0b\\x"));
    }
}

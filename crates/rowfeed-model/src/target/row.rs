//! The frame of an encoded row: a count, then each cell's length and bytes.
//!
//! What is in a cell is the database's business. The frame is the same for all, so that the engine
//! can pick out keys and merge rows. It is PostgreSQL's COPY tuple, which is thus sent as it is.

use bumpalo::Bump;

use super::Column;
use crate::convert::Conversion;
use crate::{Flaw, Value};

/// A cell's bytes, or `None` for NULL.
pub type Cell<'a> = Option<&'a [u8]>;

const NULL: [u8; 4] = (-1i32).to_be_bytes();

#[inline]
pub fn start(cells: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(&(cells as u16).to_be_bytes());
}

/// Appends a value that `conversion` has given.
#[inline]
pub fn push_value(
    value: &Value<'_>,
    column: &Column,
    conversion: &Conversion,
    arena: &Bump,
    out: &mut Vec<u8>,
) -> Result<(), Flaw> {
    let at = out.len();
    out.extend_from_slice(&NULL);
    if !matches!(value, Value::Null) {
        (column.encode)(value, conversion, arena, out)?;
        let length = i32::try_from(out.len() - at - NULL.len())
            .map_err(|_| Flaw::new("the value is larger than 2 GiB"))?;
        out[at..at + NULL.len()].copy_from_slice(&length.to_be_bytes());
    }
    Ok(())
}

#[inline]
pub fn push_cell(cell: Cell<'_>, out: &mut Vec<u8>) {
    out.extend_from_slice(&cell.map_or(NULL, |bytes| (bytes.len() as i32).to_be_bytes()));
    out.extend_from_slice(cell.unwrap_or_default());
}

#[inline]
pub fn cells(row: &[u8]) -> impl Iterator<Item = Cell<'_>> {
    let mut rest = row.get(2..).unwrap_or_default();
    std::iter::from_fn(move || {
        let (length, after) = rest.split_first_chunk()?;
        let length = usize::try_from(i32::from_be_bytes(*length)).ok();
        let (bytes, after) = after.split_at_checked(length.unwrap_or(0))?;
        rest = after;
        Some(length.map(|_| bytes))
    })
}

/// The rows that lie end to end in `bytes`.
pub fn split(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let own = cells(bytes).take(u16::from_be_bytes(*bytes.first_chunk()?).into());
        let size: usize = own.map(|cell| NULL.len() + cell.map_or(0, <[u8]>::len)).sum();
        bytes.split_off(..2 + size)
    })
}

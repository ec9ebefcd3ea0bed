//! Rows to bytes, in forms that this crate's readers give back unchanged.
//!
//! What a form cannot hold is a [`Flaw`], after which `out` may end in part of a row. The
//! [`journal`] appends such bytes to files exactly once.

mod delimited;
pub mod journal;
mod lines;
mod msgpack;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use rowfeed_model::job::{Format, FormatOptions, WriteAs};
use rowfeed_model::{Field, Flaw, Value, json};

pub use delimited::{Cells, Columns, Delimiter};
pub use lines::{EventLine, escaped_ltsv_line, escaped_tsv_line, ltsv_line};
pub use msgpack::{msgpack_map, msgpack_value};

/// The form that a file's extension names.
pub fn named_by(path: &str) -> Option<WriteAs> {
    Some(match crate::detect::declared_format(path, &FormatOptions::default())? {
        Format::Json => WriteAs::Json,
        Format::Msgpack => WriteAs::Msgpack,
        Format::Csv => WriteAs::Csv,
        Format::Tsv => WriteAs::Tsv,
        Format::Ltsv => WriteAs::Ltsv,
        Format::Regexp | Format::Lines | Format::Bytes | Format::Avro => return None,
    })
}

pub fn json_line(fields: &[Field<'_>], out: &mut Vec<u8>) -> Result<(), Flaw> {
    let mut fields = Cow::Borrowed(fields);
    for at in 0..fields.len() {
        if let Some(text) = blank(fields[at].value) {
            fields.to_mut()[at].value = Value::Text(text);
        }
    }
    json::write_object(&fields, out)?;
    out.push(b'\n');
    Ok(())
}

/// An untyped cell that spells nothing. Its reader has told it from NULL, so it stays text.
fn blank(value: Value<'_>) -> Option<&str> {
    match value {
        Value::Untyped(text, _) if text.trim().is_empty() => Some(text),
        _ => None,
    }
}

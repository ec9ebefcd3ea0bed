//! A message's key, as one bare value or as named fields.

use bumpalo::Bump;
use rowfeed_model::job::{Format, FormatOptions, KeyFormat, KeyOptions};
use rowfeed_model::source::{Decoder, Key};
use rowfeed_model::{DecimalMark, Field, Flaw, Result, Spelling, Value, json};

use super::connect::Wrappers;
use super::decoder::text_or_bytes;
use crate::avro::{self, Reader, Schemas};
use crate::{Layout, csv};

pub enum KeyStyle {
    /// No format was named. The key is text, but a delete reads an object or a string as JSON.
    Unstated,
    /// Beside an envelope, whose writer gives a key the value's format.
    JsonOrAvro,
    Text,
    Json,
    Avro,
    Bytes,
    Integer,
    Csv(Box<Layout>),
}

impl KeyStyle {
    pub fn new(options: &FormatOptions) -> Result<Self> {
        let KeyOptions { format, names, delimiter, quote, escape, null } =
            options.message_key.clone();
        Ok(match format {
            None if options.envelope.is_some() => Self::JsonOrAvro,
            None => Self::Unstated,
            Some(KeyFormat::Text) => Self::Text,
            Some(KeyFormat::Json) => Self::Json,
            Some(KeyFormat::Avro) => Self::Avro,
            Some(KeyFormat::Bytes) => Self::Bytes,
            Some(KeyFormat::Integer) => Self::Integer,
            Some(KeyFormat::Csv) => Self::Csv(Box::new(csv::headless(&FormatOptions {
                format: Some(Format::Csv),
                as_text: true,
                names,
                delimiter,
                quote,
                escape,
                null,
                ..FormatOptions::default()
            })?)),
        })
    }

    pub fn may_be_avro(&self) -> bool {
        matches!(self, Self::Avro | Self::JsonOrAvro)
    }

    /// Whether a query gets the key just as it was written.
    pub fn is_plain(&self) -> bool {
        matches!(self, Self::Unstated | Self::Text)
    }

    pub fn read<'a>(
        &'a self,
        bytes: &'a [u8],
        schemas: &'a Schemas,
        wrappers: &Wrappers<'a>,
        arena: &'a Bump,
    ) -> Result<Option<Key<'a>>, Flaw> {
        let mut fields = Vec::new();
        let bare = match self {
            Self::Bytes => Some(Value::Bytes(bytes)),
            Self::Integer => Some(integer(bytes)?),
            Self::Text => Some(Value::Text(text(bytes)?)),
            Self::Unstated => match text(bytes)? {
                json if json.trim_start().starts_with(['{', '"']) && json::is_valid(json) => {
                    of_json(json, wrappers, arena, &mut fields)?
                }
                // Like a cell of CSV, it is whatever the key's column holds.
                text => {
                    let spelling = Spelling { decimal: Some(DecimalMark::Point), date_order: None };
                    Some(Value::Untyped(text, spelling))
                }
            },
            Self::JsonOrAvro if avro::unframe(bytes).is_none() => {
                of_json(text(bytes)?, wrappers, arena, &mut fields)?
            }
            Self::Json => of_json(text(bytes)?, wrappers, arena, &mut fields)?,
            Self::Avro | Self::JsonOrAvro => {
                let (schema, body) = schemas.open(bytes)?;
                Reader::new(schema, body, arena)
                    .whole(|reader| reader.fields_or_value(&mut fields))?
            }
            Self::Csv(layout) => {
                let mut rows = Vec::new();
                layout.decode(bytes, arena, &mut |_, row| rows.push(row.map(<[_]>::to_vec)));
                let [row] = <[_; 1]>::try_from(rows).map_err(|_| Flaw::new("it is not one row"))?;
                fields = row?;
                None
            }
        };
        Ok(match bare {
            Some(Value::Null) => None,
            Some(value) => Some(Key::Bare(value)),
            None => Some(Key::Fields(arena.alloc_slice_copy(&fields))),
        })
    }
}

fn text(bytes: &[u8]) -> Result<&str, Flaw> {
    match text_or_bytes(bytes) {
        Value::Text(text) => Ok(text),
        _ => Err(Flaw::new("it is not text; say what it is: --key-format avro, integer or bytes")),
    }
}

fn integer<'a>(bytes: &[u8]) -> Result<Value<'a>, Flaw> {
    Ok(Value::Int(match *bytes {
        [a, b] => i16::from_be_bytes([a, b]).into(),
        [a, b, c, d] => i32::from_be_bytes([a, b, c, d]).into(),
        _ => i64::from_be_bytes(bytes.try_into().map_err(|_| {
            Flaw::new(format!("it has {} bytes, and an integer has 2, 4 or 8", bytes.len()))
        })?),
    }))
}

/// Fills `fields` from an object, and gives any other value.
fn of_json<'a>(
    text: &'a str,
    wrappers: &Wrappers<'a>,
    arena: &'a Bump,
    fields: &mut Vec<Field<'a>>,
) -> Result<Option<Value<'a>>, Flaw> {
    match wrappers.open(text, arena, fields)? {
        (None, Some(types)) => types.apply(fields, arena).map(|()| None),
        (bare, _) => Ok(bare),
    }
}

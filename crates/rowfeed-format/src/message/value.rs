//! A message's value as records: most often one, but as many as it holds.

use std::ops::Range;

use bumpalo::Bump;
use rowfeed_model::job::{Format, RowShape};
use rowfeed_model::source::Decoder;
use rowfeed_model::{Field, Flaw};

use super::decoder::Messages;
use crate::avro::{self, Reader, Schema};
use crate::json::Json;
use crate::json::parse::{self, Parser};
use crate::layout::{Kind, Syntax};
use crate::msgpack::item::{Item, Items};
use crate::msgpack::{self, Msgpack};
use crate::text::BOM;
use crate::{Layout, MAX_RECORD_BYTES, record};

/// Reads the values of one chunk.
pub struct Values<'a> {
    messages: &'a Messages,
    arena: &'a Bump,
    /// Its list of fields serves every format.
    json: Parser<'a>,
    msgpack: msgpack::value::Values<'a>,
}

impl<'a> Values<'a> {
    pub fn new(messages: &'a Messages, arena: &'a Bump) -> Self {
        let json = Parser::new(messages.style.options.rows, arena);
        Self { messages, arena, json, msgpack: msgpack::value::Values::new(arena) }
    }

    /// Calls `each` with every record's place in `value`.
    #[inline]
    pub fn read(
        &mut self,
        value: &'a [u8],
        mut each: impl FnMut(Range<usize>, Result<&[Field<'a>], Flaw>),
    ) {
        let (style, all) = (&*self.messages.style, 0..value.len());
        if value.len() > MAX_RECORD_BYTES {
            return each(all, Err(record::too_long()));
        }
        let mut records = 0;
        let mut counted = |place, fields: Result<&[Field<'a>], Flaw>| {
            records += 1;
            each(place, fields);
        };
        let is_list = match (style.format, &style.layout) {
            (_, Some(Layout { kind: Kind::Bytes(whole), .. })) => {
                return each(all, Ok(&[whole.field(value)]));
            }
            (_, Some(layout)) => {
                layout.decode(value, self.arena, &mut counted);
                false
            }
            (Format::Msgpack, _) => self.msgpack(value, &mut counted),
            (Format::Avro, _) => self.avro(value, &mut counted),
            _ => self.json(value, &mut counted),
        };
        if records == 0 && !is_list {
            each(all, Err(Flaw::new("the message's value is blank")));
        }
    }

    /// Whether an array's elements are the records, rather than the array itself.
    fn opens_arrays(&self) -> bool {
        let options = &self.messages.style.options;
        options.in_array.unwrap_or(options.rows == RowShape::Map)
    }

    /// Like the others, this says whether the value is a list of records, which may be empty.
    #[inline]
    fn json(
        &mut self,
        value: &'a [u8],
        each: &mut impl FnMut(Range<usize>, Result<&[Field<'a>], Flaw>),
    ) -> bool {
        let text = simdutf8::basic::from_utf8(value).ok();
        let content = value.strip_prefix(BOM).unwrap_or(value).trim_ascii_start();
        let in_array = content.starts_with(b"[") && self.opens_arrays();
        if !in_array
            && let Some(length) = text.and_then(|text| self.json.leading(text))
            && value[length..].trim_ascii().is_empty()
        {
            each(0..value.len(), Ok(&self.json.fields));
            return false;
        }
        let start = if in_array { value.len() - content.len() + 1 } else { 0 };
        let json = Json { rows: self.messages.style.options.rows, in_array };
        // What is not JSON throughout is one bad message, which is kept whole.
        match avro::hint(value).map_or_else(|| parse::check_sequence(value), Err) {
            Ok(()) => json.decode_with(&mut self.json, &value[start..], &mut |place, fields| {
                each(start + place.start..start + place.end, fields);
            }),
            Err(flaw) => each(0..value.len(), Err(flaw)),
        }
        in_array
    }

    fn msgpack(
        &mut self,
        value: &'a [u8],
        each: &mut impl FnMut(Range<usize>, Result<&[Field<'a>], Flaw>),
    ) -> bool {
        let syntax = Msgpack { rows: self.messages.style.options.rows };
        if syntax.cut(value).ok() != Some(value.len()) {
            each(0..value.len(), Err(Flaw::new("the value is not msgpack, or is cut short")));
            return false;
        }
        let (mut items, mut opened) = (Items(value), Items(value));
        let in_array = self.opens_arrays() && matches!(opened.read(), Ok(Item::Array(_)));
        if in_array {
            items = opened;
        }
        while !items.0.is_empty() {
            let (start, fields) = (value.len() - items.0.len(), &mut self.json.fields);
            fields.clear();
            let parsed = items.read_or_skip(|items| syntax.parse(items, &mut self.msgpack, fields));
            each(start..value.len() - items.0.len(), parsed.map(|()| &fields[..]));
        }
        in_array
    }

    fn avro(
        &mut self,
        value: &'a [u8],
        each: &mut impl FnMut(Range<usize>, Result<&[Field<'a>], Flaw>),
    ) -> bool {
        let (rows, fields) = (self.messages.style.options.rows, &mut self.json.fields);
        let read = self.messages.open_avro(value).and_then(|(schema, body)| {
            Reader::new(schema, body, self.arena).whole(|reader| reader.record(rows, fields))
        });
        each(0..value.len(), read.map(|()| &fields[..]));
        false
    }
}

impl Messages {
    /// An Avro value's schema, and the bytes that follow it.
    pub(super) fn open_avro<'a>(&'a self, value: &'a [u8]) -> Result<(&'a Schema, &'a [u8]), Flaw> {
        match &self.style.schema {
            Some((_, schema)) => Ok((schema, value)),
            None => self.schemas.open(value),
        }
    }
}

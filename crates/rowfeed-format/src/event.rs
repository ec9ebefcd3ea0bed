//! Events, as a spool holds them: back-to-back msgpack arrays of tag, time and record.
//!
//! The record stays as it was sent: a msgpack value, or JSON text inside an extension value. What
//! a listener changes in it follows as a fourth element, so that a reject keeps the original bytes.

use bumpalo::Bump;
use rowfeed_model::job::RowShape;
use rowfeed_model::source::EachRecord;
use rowfeed_model::time::Timestamp;
use rowfeed_model::{Flaw, Value};
use serde::{Deserialize, Serialize};

use crate::json::parse::Parser;
use crate::layout::{Kind, Syntax};
use crate::msgpack::Msgpack;
use crate::msgpack::item::{Item, Items};
use crate::msgpack::value::{self, Values};
use crate::text::Utf8;
use crate::{Layout, Tail, record};

const JSON_TEXT: i8 = b'J'.cast_signed();
const PLAIN: u8 = 0x93;
const AMENDED: u8 = 0x94;
const MAPS: Msgpack = Msgpack { rows: RowShape::Map };

/// The layout that decodes events.
pub fn layout() -> Layout {
    Layout::new(Kind::Event(Events {}), &[], Default::default())
}

/// Starts an event. Its record must follow: one whole msgpack value, of any type.
#[inline]
pub fn write_head(tag: &str, time: Timestamp, out: &mut Vec<u8>) {
    out.push(PLAIN);
    write_text(tag, out);
    match u32::try_from(time.seconds) {
        Ok(seconds) => {
            out.extend_from_slice(&[0xd7, 0]);
            out.extend_from_slice(&seconds.to_be_bytes());
            out.extend_from_slice(&time.nanos.to_be_bytes());
        }
        Err(_) => {
            out.extend_from_slice(&[0xc7, 12, 0xff]);
            out.extend_from_slice(&time.nanos.to_be_bytes());
            out.extend_from_slice(&time.seconds.to_be_bytes());
        }
    }
}

/// Writes a record that came as JSON text, valid or not, of at most [`crate::MAX_RECORD_BYTES`].
#[inline]
pub fn write_json_record(json: &[u8], out: &mut Vec<u8>) {
    write_length(0xc7, json.len(), out);
    out.push(JSON_TEXT.cast_unsigned());
    out.extend_from_slice(json);
}

/// Writes, in a record's place, bytes that are not one whole value. They are kept as a reject.
pub fn write_unreadable_record(bytes: &[u8], out: &mut Vec<u8>) {
    write_length(0xc4, bytes.len(), out);
    out.extend_from_slice(bytes);
}

/// Sets fields of the record just written, or with `None` removes them. `event` is where its head
/// starts in `out`. An event is amended at most once.
pub fn amend(event: usize, changes: &[(&str, Option<&str>)], out: &mut Vec<u8>) {
    let Some(marker) = out.get_mut(event).filter(|_| !changes.is_empty()) else { return };
    *marker = AMENDED;
    out.push(0xde);
    out.extend_from_slice(&(changes.len() as u16).to_be_bytes());
    for (name, value) in changes {
        write_text(name, out);
        match value {
            Some(text) => write_text(text, out),
            None => out.push(0xc0),
        }
    }
}

/// The length of the msgpack value that starts `bytes`, or `None` while it is incomplete.
#[inline]
pub fn value_length(bytes: &[u8]) -> Result<Option<usize>, Flaw> {
    let mut items = Items(bytes);
    match items.skip() {
        Ok(()) => Ok(Some(bytes.len() - items.0.len())),
        Err(cause) if cause.is_final() => Err(cause.into()),
        Err(_) => Ok(None),
    }
}

#[inline]
fn write_text(text: &str, out: &mut Vec<u8>) {
    match text.len() {
        length @ ..32 => out.push(0xa0 | length as u8),
        length => write_length(0xd9, length, out),
    }
    out.extend_from_slice(text.as_bytes());
}

/// `marker` is the first of a type's three, whose lengths take one, two and four bytes.
#[inline]
fn write_length(marker: u8, length: usize, out: &mut Vec<u8>) {
    let [a, b, c, d] = (length as u32).to_be_bytes();
    match length {
        ..0x100 => out.extend_from_slice(&[marker, d]),
        0x100..0x1_0000 => out.extend_from_slice(&[marker + 1, c, d]),
        _ => out.extend_from_slice(&[marker + 2, a, b, c, d]),
    }
}

/// The tag, time and text of an event whose record came as JSON, valid or not.
pub fn json_parts(event: &[u8]) -> Option<(&str, Timestamp, &[u8])> {
    let mut items = Items(event);
    let (tag, time) = read_head(&mut items).ok()?;
    let Item::Ext(JSON_TEXT, json) = items.read().ok()? else { return None };
    Some((tag, time, json))
}

/// The tag and time of the event with these bytes.
#[inline]
pub(crate) fn tag_and_time(event: &[u8]) -> Option<(&str, Timestamp)> {
    read_head(&mut Items(event)).ok()
}

#[inline]
fn read_head<'a>(items: &mut Items<'a>) -> Result<(&'a str, Timestamp), Flaw> {
    match (items.read()?, items.read()?, items.read()?) {
        (Item::Array(3 | 4), Item::Str(tag), Item::Ext(kind, time)) => {
            Ok((value::text(tag)?, value::instant(kind, time)?))
        }
        (Item::Array(3 | 4), Item::Str(_), time) => {
            Err(Flaw::new(format!("the event's time is {}, and not a valid time", time.describe())))
        }
        (Item::Array(3 | 4), tag, _) => {
            Err(Flaw::new(format!("the event's tag is {}, not text", tag.describe())))
        }
        _ => Err(Flaw::new("the event is not an array of tag, time and record")),
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Events {}

/// Reads the events of one chunk, and holds the fields of the latest in `json`.
struct Reader<'a> {
    values: Values<'a>,
    json: Parser<'a>,
}

impl<'a> Reader<'a> {
    #[inline]
    fn read(&mut self, items: &mut Items<'a>) -> Result<(), Flaw> {
        let is_amended = matches!({ *items }.read()?, Item::Array(4));
        read_head(items)?;
        let mut past = *items;
        if let Item::Ext(JSON_TEXT, json) = past.read()? {
            *items = past;
            let text = Utf8::check(json).record(0..json.len())?;
            if self.json.leading(text) != Some(text.len()) {
                self.json.exactly(text)?;
            }
        } else {
            self.json.fields.clear();
            MAPS.parse(items, &mut self.values, &mut self.json.fields)?;
        }
        if is_amended { self.amend(items) } else { Ok(()) }
    }

    fn amend(&mut self, items: &mut Items<'a>) -> Result<(), Flaw> {
        let Item::Map(count) = items.read()? else {
            return Err(Flaw::new("the event's fourth element is not a map"));
        };
        for _ in 0..count {
            let name = self.values.key(items.read()?)?;
            self.json.fields.retain(|field| field.name != name);
            match self.values.value(items.read()?, items)? {
                Value::Null => {}
                value => record::push(&mut self.json.fields, name, value)?,
            }
        }
        Ok(())
    }
}

impl Syntax for Events {
    fn cut(&self, bytes: &[u8]) -> Result<usize, Flaw> {
        MAPS.cut(bytes)
    }

    fn tail(&self, rest: &[u8]) -> Tail {
        MAPS.tail(rest)
    }

    fn decode<'a>(&'a self, bytes: &'a [u8], arena: &'a Bump, each: &mut EachRecord<'_, 'a>) {
        let mut items = Items(bytes);
        let mut reader =
            Reader { values: Values::new(arena), json: Parser::new(RowShape::Map, arena) };
        while !items.0.is_empty() {
            let start = bytes.len() - items.0.len();
            let read = items.read_or_skip(|items| reader.read(items));
            each(start..bytes.len() - items.0.len(), read.map(|()| &reader.json.fields[..]));
        }
    }
}

//! Debezium's change events: a row before and after, and an `op` that says what happened to it.

use bumpalo::Bump;
use rowfeed_model::job::Format;
use rowfeed_model::source::Action;
use rowfeed_model::{Field, Flaw, Value, excerpt, json};

use super::connect::{Wrappers, members};
use super::decoder::Messages;
use crate::avro::{self, Reader};

/// Stands for a large value that an update left alone, and PostgreSQL therefore did not log.
const UNAVAILABLE: &str = "__debezium_unavailable_value";
const UNAVAILABLE_IN_BASE64: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
/// The same in an array of UUIDs: the name-based UUID of its bytes.
const UNAVAILABLE_AS_UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";

pub struct Change<'c, 'a> {
    pub action: Action,
    pub fields: &'c [Field<'a>],
    pub withheld: &'a [&'a str],
}

/// Reads the events of one chunk.
pub struct Changes<'w, 'a> {
    messages: &'a Messages,
    wrappers: &'w Wrappers<'a>,
    arena: &'a Bump,
    envelope: Vec<Field<'a>>,
    before: Vec<Field<'a>>,
    after: Vec<Field<'a>>,
}

impl<'w, 'a> Changes<'w, 'a> {
    pub fn new(messages: &'a Messages, wrappers: &'w Wrappers<'a>, arena: &'a Bump) -> Self {
        let [envelope, before, after] = Default::default();
        Self { messages, wrappers, arena, envelope, before, after }
    }

    pub fn read(&mut self, value: &'a [u8]) -> Result<Change<'_, 'a>, Flaw> {
        self.before.clear();
        self.after.clear();
        let is_avro = self.messages.style.format == Format::Avro;
        let op = if is_avro { self.avro(value)? } else { self.json(value)? };
        let change = |action, fields| Ok(Change { action, fields, withheld: &[] });
        match op {
            Some(Value::Text("c" | "r" | "u")) if self.after.is_empty() => {
                Err(Flaw::new("the change event has no row in `after`"))
            }
            Some(Value::Text("c" | "r" | "u")) => {
                let mut names = bumpalo::collections::Vec::new_in(self.arena);
                let unavailable =
                    self.after.extract_if(.., |it| is_unavailable(it.value, self.arena));
                names.extend(unavailable.map(|field| field.name));
                Ok(Change {
                    action: Action::Write,
                    fields: &self.after,
                    withheld: names.into_bump_slice(),
                })
            }
            Some(Value::Text("d")) => change(Action::Delete, &self.before),
            Some(Value::Text("t")) if self.messages.partition.is_only => {
                change(Action::Truncate, &[])
            }
            Some(Value::Text("t")) => Err(Flaw::new(
                "the source's table was truncated, but the topic has several partitions, so there \
                 is no telling which rows came before that; delete them by hand",
            )),
            // A message that an application wrote to the source's log.
            Some(Value::Text("m")) => change(Action::Pass, &[]),
            Some(Value::Text(op)) => Err(Flaw::new(format!(
                "the change event's op is {:?}, not r, c, u, d or t",
                excerpt(op)
            ))),
            _ => Err(Flaw::new("the value is not a Debezium change event: it has no `op`")),
        }
    }

    /// Whether a value is a change event beyond doubt.
    pub fn recognises(&mut self, value: &'a [u8]) -> bool {
        let has = |fields: &[Field], name| fields.iter().any(|field| field.name == name);
        self.read(value).is_ok()
            && ["before", "after", "source"].iter().all(|it| has(&self.envelope, *it))
    }

    /// Gives the `op`, and fills in the row that it is about.
    fn json(&mut self, value: &'a [u8]) -> Result<Option<Value<'a>>, Flaw> {
        avro::hint(value).map_or(Ok(()), Err)?;
        let text = simdutf8::basic::from_utf8(value)
            .map_err(|_| Flaw::new("the value is not JSON: it is not UTF-8"))?;
        let ty = match self.wrappers.open(text, self.arena, &mut self.envelope)? {
            // This is how some converters write a tombstone.
            (Some(Value::Null), _) => return Ok(Some(Value::Text("d"))),
            (Some(_), _) => return Ok(None),
            (None, ty) => ty,
        };
        let get = |name| self.envelope.iter().find(|it| it.name == name).map(|it| it.value);
        let op = get("op");
        let (name, row) = match op {
            Some(Value::Text("d")) => ("before", &mut self.before),
            _ => ("after", &mut self.after),
        };
        match get(name) {
            Some(Value::Json(object)) => members(object, self.arena, row)?,
            // MongoDB's documents come as strings.
            Some(Value::Text(object)) => return members(object, self.arena, row).map(|()| op),
            _ => {}
        }
        let ty = ty.as_ref().and_then(|ty| ty.field(name));
        ty.map_or(Ok(()), |ty| ty.apply(row, self.arena)).map(|()| op)
    }

    fn avro(&mut self, value: &'a [u8]) -> Result<Option<Value<'a>>, Flaw> {
        let (schema, body) = self.messages.open_avro(value)?;
        Reader::new(schema, body, self.arena).whole(|reader| {
            let mut op = None;
            self.envelope.clear();
            reader.each_field(|reader, name, node| {
                self.envelope.push(Field { name, value: Value::Null });
                match name {
                    "before" => _ = reader.fields_or_value_of(node, &mut self.before)?,
                    "after" => _ = reader.fields_or_value_of(node, &mut self.after)?,
                    "op" => op = Some(reader.value(node)?),
                    _ => _ = reader.value(node)?,
                }
                Ok(())
            })?;
            Ok(op)
        })
    }
}

/// Debezium spells its placeholder in the column's own type.
fn is_unavailable(value: Value<'_>, arena: &Bump) -> bool {
    const LONGEST: usize = 256;
    match value {
        Value::Text(text) => text == UNAVAILABLE || text == UNAVAILABLE_IN_BASE64,
        Value::Bytes(bytes) => bytes == UNAVAILABLE.as_bytes(),
        Value::Json(nested) if nested.len() > LONGEST => false,
        Value::Json(map) if map.starts_with('{') => {
            let mut all = None;
            let read = json::members(map, arena, |name, value| {
                all = Some(all.is_none() && name == UNAVAILABLE && is_unavailable(value, arena));
            });
            read.is_ok() && all == Some(true)
        }
        Value::Json(array) if array.starts_with('[') => {
            let mut elements = bumpalo::collections::Vec::new_in(arena);
            let _ = json::elements(array, arena, |element| elements.push(element));
            match elements[..] {
                [Value::Text(UNAVAILABLE_AS_UUID)] => true,
                [only @ Value::Text(_)] => is_unavailable(only, arena),
                _ => (elements.iter().copied())
                    .eq(UNAVAILABLE.bytes().map(|byte| Value::Int(byte.into()))),
            }
        }
        _ => false,
    }
}

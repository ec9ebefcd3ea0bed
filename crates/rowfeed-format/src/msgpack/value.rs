//! msgpack's items as rowfeed's values. Containers become JSON.

use bumpalo::Bump;
use rowfeed_model::time::Timestamp;
use rowfeed_model::{Flaw, Value, json};

use super::item::{Item, Items};

const MAX_DEPTH: usize = 200;

const TIMESTAMP: i8 = -1;
const FLUENTD_EVENT_TIME: i8 = 0;

/// Reads the values of one chunk.
pub struct Values<'a> {
    arena: &'a Bump,
    /// Where JSON is put together, before it moves to the arena.
    scratch: Vec<u8>,
    /// The name last seen at each place in a record.
    names: Vec<&'a str>,
}

impl<'a> Values<'a> {
    pub fn new(arena: &'a Bump) -> Self {
        Self { arena, scratch: Vec::new(), names: Vec::new() }
    }

    /// The value that starts with `item`. A container's contents are read from `items`.
    #[inline(always)]
    pub fn value(&mut self, item: Item<'a>, items: &mut Items<'a>) -> Result<Value<'a>, Flaw> {
        Ok(match item {
            Item::Nil => Value::Null,
            Item::Bool(truth) => Value::Bool(truth),
            Item::Int(number) => Value::Int(number),
            Item::Unsigned(number) => {
                Value::Decimal(self.arena.alloc_str(itoa::Buffer::new().format(number)))
            }
            Item::Single(number) => Value::Float(widen(number)),
            Item::Double(number) => Value::Float(number),
            Item::Str(bytes) => Value::Text(text(bytes)?),
            Item::Bin(bytes) => Value::Bytes(bytes),
            Item::Ext(kind, bytes) => Value::Instant(instant(kind, bytes)?),
            Item::Array(_) | Item::Map(_) => self.json(item, items)?,
        })
    }

    /// The name of a record's field. Most repeat the last record's, which were checked already.
    #[inline(always)]
    pub fn name(&mut self, place: usize, item: Item<'a>) -> Result<&'a str, Flaw> {
        match (self.names.get(place), item) {
            (Some(name), Item::Str(bytes)) if name.as_bytes() == bytes => Ok(name),
            _ => {
                let name = self.key(item)?;
                self.names.truncate(place);
                self.names.push(name);
                Ok(name)
            }
        }
    }

    #[inline(always)]
    pub fn key(&self, item: Item<'a>) -> Result<&'a str, Flaw> {
        match item {
            Item::Str(bytes) | Item::Bin(bytes) => text(bytes),
            Item::Int(number) => Ok(self.arena.alloc_str(itoa::Buffer::new().format(number))),
            Item::Unsigned(number) => Ok(self.arena.alloc_str(itoa::Buffer::new().format(number))),
            _ => Err(Flaw::new(format!("a key is {}, not a string or integer", item.describe()))),
        }
    }

    pub fn json(&mut self, item: Item<'a>, items: &mut Items<'a>) -> Result<Value<'a>, Flaw> {
        self.scratch.clear();
        self.write(item, items, 0)?;
        Ok(Value::Json(self.arena.alloc_str(text(&self.scratch)?)))
    }

    fn write(&mut self, item: Item<'a>, items: &mut Items<'a>, depth: usize) -> Result<(), Flaw> {
        let (count, [open, close]) = match item {
            Item::Array(count) => (count, *b"[]"),
            Item::Map(count) => (count, *b"{}"),
            scalar => return json::write(self.json_scalar(scalar, items)?, &mut self.scratch),
        };
        if depth >= MAX_DEPTH {
            return Err(Flaw::new(format!("values are nested more than {MAX_DEPTH} deep")));
        }
        self.scratch.push(open);
        for index in 0..count {
            if index > 0 {
                self.scratch.push(b',');
            }
            if let Item::Map(_) = item {
                json::write_string(self.key(items.read()?)?, &mut self.scratch);
                self.scratch.push(b':');
            }
            self.write(items.read()?, items, depth + 1)?;
        }
        self.scratch.push(close);
        Ok(())
    }

    fn json_scalar(&mut self, item: Item<'a>, items: &mut Items<'a>) -> Result<Value<'a>, Flaw> {
        match self.value(item, items)? {
            // Ruby packs any string of unknown encoding as binary.
            Value::Bytes(bytes) => str::from_utf8(bytes)
                .map(Value::Text)
                .map_err(|_| Flaw::new("a nested value is binary data, which JSON cannot hold")),
            Value::Float(number) if !number.is_finite() => {
                Err(Flaw::new(format!("a nested value is {number}, which JSON cannot hold")))
            }
            value => Ok(value),
        }
    }
}

#[inline]
pub fn text(bytes: &[u8]) -> Result<&str, Flaw> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| Flaw::new("a string is not valid UTF-8"))
}

/// The number that the writer meant: 0.1, where the bits alone say 0.10000000149011612.
fn widen(number: f32) -> f64 {
    zmij::Buffer::new().format(number).parse().unwrap_or(number.into())
}

pub fn instant(kind: i8, bytes: &[u8]) -> Result<Timestamp, Flaw> {
    if kind != TIMESTAMP && kind != FLUENTD_EVENT_TIME {
        return Err(Flaw::new(format!("msgpack extension type {kind} has no known meaning")));
    }
    let bits = bytes.iter().fold(0_u128, |bits, byte| bits << 8 | u128::from(*byte));
    let (seconds, nanos) = match (kind, bytes.len()) {
        (TIMESTAMP, 4) => (bits as i64, 0),
        (TIMESTAMP, 8) => ((bits & ((1 << 34) - 1)) as i64, (bits >> 34) as u32),
        (TIMESTAMP, 12) => (bits as i64, (bits >> 64) as u32),
        (FLUENTD_EVENT_TIME, 8) => ((bits >> 32) as i64, bits as u32),
        (_, length) => return Err(Flaw::new(format!("a timestamp cannot take {length} bytes"))),
    };
    let time = Timestamp { seconds, nanos };
    if nanos >= 1_000_000_000 || time <= Timestamp::NEG_INFINITY || time >= Timestamp::INFINITY {
        return Err(Flaw::new(format!(
            "a timestamp of {seconds} s and {nanos} ns is out of range"
        )));
    }
    Ok(time)
}

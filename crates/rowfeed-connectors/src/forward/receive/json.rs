//! Respells a JSON message in msgpack, so that one reader serves both. Records stay as their text.

use bumpalo::Bump;
use rowfeed_format::event::write_json_record;
use rowfeed_model::{Flaw, Value, json};

use crate::forward::wire::{NIL, Pack};

/// How many arrays deep a message's element goes: entries, an entry, and a time with metadata.
const DEPTH: u8 = 3;
const ARRAY_32: u8 = 0xdd;
const MAP_32: u8 = 0xdf;

pub fn respell(text: &[u8], out: &mut Vec<u8>) -> Result<(), Flaw> {
    let text = str::from_utf8(text).map_err(|_| Flaw::new("a JSON message is not UTF-8"))?;
    let arena = Bump::new();
    if !text.starts_with('[') {
        return write(json::parse(text, &arena)?, 0, &arena, out);
    }
    let (mut message, mut options_at) = (Container::open(ARRAY_32, out), 3);
    json::elements(text, &arena, |element| {
        message.add(|index, out| match element {
            Value::Json(options) if index == options_at => write_options(options, &arena, out),
            Value::Json(entries) if index == 1 && entries.starts_with('[') => {
                options_at = 2;
                write(element, DEPTH, &arena, out)
            }
            // Text in this place would be taken for packed entries.
            Value::Text(_) if index == 1 => write_as_json(element, &arena, out),
            _ => write(element, 0, &arena, out),
        });
    })?;
    message.close()
}

/// The chunk id is kept as JSON, ready to be echoed.
fn write_options(text: &str, arena: &Bump, out: &mut Vec<u8>) -> Result<(), Flaw> {
    let mut options = Container::open(MAP_32, out);
    json::members(text, arena, |name, value| {
        options.add(|_, out| {
            Pack(out).str(name);
            if name == "chunk" && value != Value::Null {
                return json::to_text(value, arena).map(|id| _ = Pack(out).bin(id.as_bytes()));
            }
            write(value, 0, arena, out)
        });
    })?;
    options.close()
}

fn write<'a>(value: Value<'a>, depth: u8, arena: &'a Bump, out: &mut Vec<u8>) -> Result<(), Flaw> {
    match value {
        Value::Null => out.extend_from_slice(NIL),
        Value::Int(number) => _ = Pack(out).int(number),
        Value::Decimal(number) => _ = Pack(out).float(number.parse().unwrap_or(f64::NAN)),
        Value::Text(text) => _ = Pack(out).str(text),
        Value::Json(text) if depth > 0 && text.starts_with('[') => {
            let mut array = Container::open(ARRAY_32, out);
            json::elements(text, arena, |it| array.add(|_, out| write(it, depth - 1, arena, out)))?;
            array.close()?;
        }
        Value::Json(text) => write_json_record(text.as_bytes(), out),
        _ => write_as_json(value, arena, out)?,
    }
    Ok(())
}

fn write_as_json(value: Value, arena: &Bump, out: &mut Vec<u8>) -> Result<(), Flaw> {
    json::to_text(value, arena).map(|text| write_json_record(text.as_bytes(), out))
}

/// An array or map whose count is filled in at its end, so that nothing has to be collected.
struct Container<'a> {
    out: &'a mut Vec<u8>,
    count_at: usize,
    count: Result<u32, Flaw>,
}

impl<'a> Container<'a> {
    fn open(marker: u8, out: &'a mut Vec<u8>) -> Self {
        out.extend_from_slice(&[marker, 0, 0, 0, 0]);
        Self { count_at: out.len() - 4, out, count: Ok(0) }
    }

    fn add(&mut self, write: impl FnOnce(u32, &mut Vec<u8>) -> Result<(), Flaw>) {
        if let Ok(index) = self.count {
            self.count = write(index, self.out).map(|()| index + 1);
        }
    }

    fn close(self) -> Result<(), Flaw> {
        self.out[self.count_at..][..4].copy_from_slice(&self.count?.to_be_bytes());
        Ok(())
    }
}

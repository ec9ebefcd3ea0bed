//! Respells a JSON message in msgpack, so that one reader serves both. Records stay as their text.

use bumpalo::Bump;
use rowfeed_format::event::write_json_record;
use rowfeed_model::{Flaw, Value, json};

use crate::forward::wire::{NIL, Pack};

/// How many arrays deep a message goes: itself, its entries, an entry, and a time with metadata.
const FRAME_DEPTH: u8 = 4;

pub fn respell(text: &[u8], out: &mut Vec<u8>) -> Result<(), Flaw> {
    let text = str::from_utf8(text).map_err(|_| Flaw::new("a JSON message is not UTF-8"))?;
    let arena = Bump::new();
    if !text.starts_with('[') {
        return write(json::parse(text, &arena)?, 0, &arena, out);
    }
    let message = elements(text, &arena)?;
    let has_entries = message.get(1).is_some_and(|second| as_array(*second).is_some());
    let options_at = if has_entries { 2 } else { 3 };
    Pack(out).array(message.len());
    message.into_iter().enumerate().try_for_each(|(index, element)| match element {
        Value::Json(options) if index == options_at => write_options(options, &arena, out),
        // Text in this place would be taken for packed entries.
        Value::Text(_) if index == 1 => write_as_json(element, out),
        _ => write(element, FRAME_DEPTH - 1, &arena, out),
    })
}

/// The chunk id is kept as JSON, ready to be echoed.
fn write_options(options: &str, arena: &Bump, out: &mut Vec<u8>) -> Result<(), Flaw> {
    let mut members = Vec::new();
    json::members(options, arena, |name, value| members.push((name, value)))?;
    Pack(out).map(members.len());
    members.into_iter().try_for_each(|(name, value)| {
        Pack(out).str(name);
        if name == "chunk" && value != Value::Null {
            Pack(out).bin(json::to_text(value, arena)?.as_bytes());
            return Ok(());
        }
        write(value, 0, arena, out)
    })
}

fn write<'a>(value: Value<'a>, depth: u8, arena: &'a Bump, out: &mut Vec<u8>) -> Result<(), Flaw> {
    if let Some(array) = as_array(value).filter(|_| depth > 0) {
        let array = elements(array, arena)?;
        Pack(out).array(array.len());
        return array.into_iter().try_for_each(|element| write(element, depth - 1, arena, out));
    }
    match value {
        Value::Null => out.extend_from_slice(NIL),
        Value::Int(number) => _ = Pack(out).int(number),
        Value::Decimal(number) => _ = Pack(out).float(number.parse().unwrap_or(f64::NAN)),
        Value::Text(text) => _ = Pack(out).str(text),
        Value::Json(text) => write_json_record(text.as_bytes(), out),
        _ => write_as_json(value, out)?,
    }
    Ok(())
}

fn write_as_json(value: Value, out: &mut Vec<u8>) -> Result<(), Flaw> {
    let mut text = Vec::new();
    json::write(value, &mut text)?;
    write_json_record(&text, out);
    Ok(())
}

fn as_array(value: Value<'_>) -> Option<&str> {
    match value {
        Value::Json(text) if text.starts_with('[') => Some(text),
        _ => None,
    }
}

fn elements<'a>(array: &'a str, arena: &'a Bump) -> Result<Vec<Value<'a>>, Flaw> {
    let mut elements = Vec::new();
    json::elements(array, arena, |element| elements.push(element))?;
    Ok(elements)
}

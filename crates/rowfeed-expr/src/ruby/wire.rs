//! What crosses to a worker and back: a line of JSON each way. A value is `[kind, payload]`, so
//! that what JSON lacks (times, bytes, NaN) crosses too. `worker.rb` is the other end.

use std::io::Write;

use bumpalo::Bump;
use rowfeed_model::time::Timestamp;
use rowfeed_model::{Flaw, Value, excerpt, json};

use crate::functions::ruby::{Object, Purpose, admit, write_json, write_string};
use crate::{Argument, Outcome};

#[derive(Clone, Copy)]
pub enum Wanted {
    Value,
    /// An array of strings and nils.
    Texts,
}

pub fn write_request<'a>(
    wanted: Wanted,
    args: &[Argument<'_, 'a>],
    arena: &'a Bump,
    out: &mut Vec<u8>,
) -> Outcome<()> {
    out.extend(match wanted {
        Wanted::Value => br#"["value""#,
        Wanted::Texts => br#"["texts""#,
    });
    for argument in args {
        out.push(b',');
        let (kind, fields) = match *argument {
            Argument::Value(value) => {
                write_value(value, arena, out)?;
                continue;
            }
            Argument::Record(_) if write_if_plain(*argument, arena, out) => continue,
            Argument::Record(fields) => ("hash", fields),
            Argument::Names(fields) => ("names", fields),
            Argument::Row(fields) => ("row", fields),
        };
        let _ = write!(out, r#"["{kind}",["#);
        for (place, field) in fields.iter().enumerate() {
            out.extend(if place == 0 { &b"["[..] } else { b",[" });
            write_string(field.name, out);
            out.push(b',');
            write_value(field.value, arena, out)?;
            out.push(b']');
        }
        out.extend(b"]]");
    }
    out.extend(b"]\n");
    Ok(())
}

/// Nearly every record is plain JSON, which Ruby reads fastest in one piece.
fn write_if_plain<'a>(record: Argument<'_, 'a>, arena: &'a Bump, out: &mut Vec<u8>) -> bool {
    let start = out.len();
    out.extend(br#"["json","#);
    let written = Object::of_argument(record, arena)
        .and_then(|hash| write_json(hash, Purpose::Keep, arena, out));
    out.push(b']');
    written.inspect_err(|_| out.truncate(start)).is_ok()
}

fn write_value<'a>(value: Value<'a>, arena: &'a Bump, out: &mut Vec<u8>) -> Outcome<()> {
    let value = admit(value, arena)?;
    let _ = match value {
        Value::Instant(time) => write!(out, r#"["time",{}"#, time.as_nanos()),
        Value::Json(_) => {
            out.extend(br#"["json","#);
            Ok(json::write(value, out)?)
        }
        _ => match Object::of(value, arena)? {
            Object::Binary(bytes) => write!(out, r#"["bytes","{}""#, hex::encode(bytes)),
            Object::Float(float) => write!(out, r#"["float","{:016x}""#, float.to_bits()),
            other => {
                out.extend(br#"["json","#);
                Ok(write_json(other, Purpose::Keep, arena, out)?)
            }
        },
    };
    out.push(b']');
    Ok(())
}

pub fn read_reply<'a>(reply: &'a str, arena: &'a Bump) -> Outcome<Value<'a>> {
    let garbled = || Flaw::of_job(format!("the Ruby worker replied {:?}", excerpt(reply)));
    let mut parts = [Value::Null; 2];
    json::elements(reply, arena, |part| parts = [parts[1], part]).map_err(|_| garbled())?;
    match parts {
        [Value::Text("json"), value] => Ok(value),
        [Value::Text("raised"), Value::Text(message)] => Err(Flaw::new(message)),
        [Value::Text("float"), Value::Text(bits)] => u64::from_str_radix(bits, 16)
            .map(f64::from_bits)
            .map(Value::Float)
            .map_err(|_| garbled()),
        [Value::Text("bytes"), Value::Text(digits)] => {
            Ok(Value::Bytes(arena.alloc_slice_copy(&hex::decode(digits).map_err(|_| garbled())?)))
        }
        [Value::Text("time"), Value::Text(nanos)] => {
            let time = nanos.parse().ok().and_then(Timestamp::from_nanos);
            time.map(Value::Instant)
                .ok_or_else(|| Flaw::new("the Time is outside the years 1 to 9999"))
        }
        _ => Err(garbled()),
    }
}

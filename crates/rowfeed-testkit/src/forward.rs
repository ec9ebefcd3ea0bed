//! Messages of Fluentd's forward protocol, spelled without any of rowfeed's own code.

use rmp::encode;
use serde_json::{Value, json};

pub fn msgpack(value: &Value) -> Vec<u8> {
    let mut out = Vec::new();
    match value {
        Value::Null => encode::write_nil(&mut out).unwrap(),
        Value::Bool(truth) => encode::write_bool(&mut out, *truth).unwrap(),
        Value::Number(number) => match number.as_i64() {
            Some(number) => _ = encode::write_sint(&mut out, number).unwrap(),
            None => encode::write_f64(&mut out, number.as_f64().unwrap()).unwrap(),
        },
        Value::String(text) => encode::write_str(&mut out, text).unwrap(),
        Value::Array(elements) => return array(&elements.iter().map(msgpack).collect::<Vec<_>>()),
        Value::Object(members) => {
            encode::write_map_len(&mut out, members.len() as u32).unwrap();
            for (name, value) in members {
                encode::write_str(&mut out, name).unwrap();
                out.extend(msgpack(value));
            }
        }
    }
    out
}

/// An array of values that are msgpack already.
pub fn array(elements: &[Vec<u8>]) -> Vec<u8> {
    let mut out = Vec::new();
    encode::write_array_len(&mut out, elements.len() as u32).unwrap();
    elements.iter().for_each(|element| out.extend_from_slice(element));
    out
}

pub fn bin(bytes: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    encode::write_bin(&mut out, bytes).unwrap();
    out
}

pub fn event_time(seconds: u32, nanos: u32) -> Vec<u8> {
    [&[0xd7, 0][..], &seconds.to_be_bytes(), &nanos.to_be_bytes()].concat()
}

/// A PackedForward message. `entries` are `[time, record]` arrays, back to back.
pub fn packed(tag: &str, entries: &[u8], options: &Value) -> Vec<u8> {
    array(&[msgpack(&json!(tag)), bin(entries), msgpack(options)])
}

/// What a receiver answers to the chunk with this id.
pub fn ack(chunk: &str) -> Vec<u8> {
    msgpack(&json!({ "ack": chunk }))
}

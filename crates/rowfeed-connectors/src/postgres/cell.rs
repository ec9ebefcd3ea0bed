//! PostgreSQL's cells: each type's binary form, or its text for the server to parse.

use bumpalo::Bump;
use rowfeed_model::convert::Conversion;
use rowfeed_model::target::as_text;
use rowfeed_model::time::{Date, Timestamp};
use rowfeed_model::{Flaw, Type, Value, json};

/// PostgreSQL counts from 2000-01-01.
const EPOCH_DAYS: i32 = 10_957;
const EPOCH_SECONDS: i64 = EPOCH_DAYS as i64 * 86_400;
const MAX_ARRAY_DIMENSIONS: usize = 6;

pub fn binary(
    value: &Value<'_>,
    to: &Conversion,
    arena: &Bump,
    out: &mut Vec<u8>,
) -> Result<(), Flaw> {
    match (*value, &to.ty) {
        (Value::Bool(truth), _) => out.push(truth.into()),
        (Value::Int(number), Type::Int16) => out.extend_from_slice(&(number as i16).to_be_bytes()),
        (Value::Int(number), Type::Int32) => out.extend_from_slice(&(number as i32).to_be_bytes()),
        (Value::Int(number), _) => out.extend_from_slice(&number.to_be_bytes()),
        (Value::Float(number), Type::Float32) => {
            out.extend_from_slice(&(number as f32).to_be_bytes())
        }
        (Value::Float(number), _) => out.extend_from_slice(&number.to_be_bytes()),
        (Value::Decimal(digits), _) => numeric(digits, out),
        (Value::Text(text) | Value::Json(text), _) => return without_nul(text, out),
        (Value::Bytes(bytes), _) => out.extend_from_slice(bytes),
        (Value::Uuid(bytes), _) => out.extend(bytes),
        (Value::Date(Date::INFINITY), _) => out.extend(i32::MAX.to_be_bytes()),
        (Value::Date(Date::NEG_INFINITY), _) => out.extend(i32::MIN.to_be_bytes()),
        (Value::Date(date), _) => out.extend(date.days.saturating_sub(EPOCH_DAYS).to_be_bytes()),
        (Value::Timestamp(time) | Value::Instant(time), _) => {
            out.extend_from_slice(&microseconds(time).to_be_bytes());
        }
        _ => return text(value, to, arena, out),
    }
    Ok(())
}

pub fn jsonb(
    value: &Value<'_>,
    to: &Conversion,
    arena: &Bump,
    out: &mut Vec<u8>,
) -> Result<(), Flaw> {
    const VERSION: u8 = 1;
    out.push(VERSION);
    text(value, to, arena, out)
}

pub fn text(
    value: &Value<'_>,
    to: &Conversion,
    arena: &Bump,
    out: &mut Vec<u8>,
) -> Result<(), Flaw> {
    match (*value, &to.ty) {
        (Value::Json(list), Type::Array(element)) => {
            array(list, &Conversion { ty: (**element).clone(), ..to.clone() }, 1, arena, out)
        }
        (Value::Text(text), _) => without_nul(text, out),
        _ => as_text(value, to, arena, out),
    }
}

#[inline]
fn without_nul(text: &str, out: &mut Vec<u8>) -> Result<(), Flaw> {
    if memchr::memchr(0, text.as_bytes()).is_some() {
        return Err(Flaw::new("PostgreSQL cannot store the character U+0000 in text"));
    }
    out.extend_from_slice(text.as_bytes());
    Ok(())
}

/// Saturates at the infinities, which PostgreSQL writes as the extremes too.
fn microseconds(time: Timestamp) -> i64 {
    let seconds = i128::from(time.seconds) - i128::from(EPOCH_SECONDS);
    let exact = seconds * 1_000_000 + i128::from(time.nanos / 1000);
    exact.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// Plain digits as groups of four, counted from the decimal point.
fn numeric(digits: &str, out: &mut Vec<u8>) {
    let (sign, digits): (u16, &str) = match digits {
        "NaN" => (0xc000, ""),
        "Infinity" => (0xd000, ""),
        "-Infinity" => (0xf000, ""),
        _ => digits.strip_prefix('-').map_or((0, digits), |digits| (0x4000, digits)),
    };
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let scale = fraction.len();
    let (whole, fraction) = (whole.as_bytes().rchunks(4).rev(), fraction.as_bytes().chunks(4));
    let weight = (whole.len() as u16).wrapping_sub(1);
    for word in [(whole.len() + fraction.len()) as u16, weight, sign, scale as u16] {
        out.extend(word.to_be_bytes());
    }
    let number =
        |group: &[u8]| group.iter().fold(0u16, |sum, digit| sum * 10 + u16::from(digit & 15));
    let padded = fraction.map(|group| number(group) * 10u16.pow(4 - group.len() as u32));
    out.extend(whole.map(number).chain(padded).flat_map(u16::to_be_bytes));
}

/// A JSON array as an array's literal. Arrays within it are further dimensions.
fn array(
    list: &str,
    to: &Conversion,
    dimension: usize,
    arena: &Bump,
    out: &mut Vec<u8>,
) -> Result<(), Flaw> {
    if dimension > MAX_ARRAY_DIMENSIONS {
        return Err(Flaw::new(format!("an array has at most {MAX_ARRAY_DIMENSIONS} dimensions")));
    }
    let mut elements = bumpalo::collections::Vec::new_in(arena);
    json::elements(list, arena, |element| elements.push(element))?;
    let mut plain = Vec::new();
    out.push(b'{');
    for (index, element) in elements.into_iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        match element {
            Value::Null => out.extend(b"NULL"),
            Value::Json(inner) if inner.starts_with('[') && to.ty != Type::Json => {
                array(inner, to, dimension + 1, arena, out)?;
            }
            _ => {
                plain.clear();
                text(&to.apply(element, arena)?, to, arena, &mut plain)?;
                out.push(b'"');
                for &byte in &plain {
                    out.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
                    out.push(byte);
                }
                out.push(b'"');
            }
        }
    }
    out.push(b'}');
    Ok(())
}

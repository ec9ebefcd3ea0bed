//! Values to and from JSON text, with every digit kept.

use bumpalo::Bump;
use jiter::{Jiter, JiterError, Peek};

use crate::convert::number::{Special, plain_int};
use crate::convert::spelled::Spelled;
use crate::convert::{refuse, with_text};
use crate::{Field, Flaw, Value, excerpt};

/// Appends any value as JSON, on one line.
pub fn write(value: Value, out: &mut Vec<u8>) -> Result<(), Flaw> {
    emit(value, &mut |text| out.extend_from_slice(text.as_bytes()))
}

pub fn write_string(text: &str, out: &mut Vec<u8>) {
    emit_string(text, &mut |text| out.extend_from_slice(text.as_bytes()));
}

pub fn write_object(fields: &[Field], out: &mut Vec<u8>) -> Result<(), Flaw> {
    emit_object(fields, &mut |text| out.extend_from_slice(text.as_bytes()))
}

/// Any value as JSON text in the arena.
pub fn to_text<'a>(value: Value, arena: &'a Bump) -> Result<&'a str, Flaw> {
    let mut json = bumpalo::collections::String::new_in(arena);
    emit(value, &mut |text| json.push_str(text))?;
    Ok(json.into_bump_str())
}

/// The fields as a JSON object in the arena.
pub fn object<'a>(fields: &[Field], arena: &'a Bump) -> Result<Value<'a>, Flaw> {
    let mut json = bumpalo::collections::String::new_in(arena);
    emit_object(fields, &mut |text| json.push_str(text))?;
    Ok(Value::Json(json.into_bump_str()))
}

fn emit_object(fields: &[Field], put: &mut impl FnMut(&str)) -> Result<(), Flaw> {
    put("{");
    for (index, Field { name, value }) in fields.iter().enumerate() {
        if index > 0 {
            put(",");
        }
        emit_string(name, put);
        put(":");
        emit(*value, put).map_err(|flaw| flaw.in_column(name))?;
    }
    put("}");
    Ok(())
}

/// Hands any value to `put` as JSON, piece by piece.
pub fn emit(value: Value, put: &mut impl FnMut(&str)) -> Result<(), Flaw> {
    let not_finite = || refuse(value, "has no form in JSON; load it into a float or text column");
    match value {
        Value::Null => put("null"),
        Value::Float(float) if !float.is_finite() => return Err(not_finite()),
        Value::Decimal(text) if Special::read(text).is_some() => return Err(not_finite()),
        // `2.0`, so that whoever reads it gets a float again.
        Value::Float(float) if float.fract() == 0.0 && float.abs() < 1e15 => {
            with_text(value, &mut *put)?;
            put(".0");
        }
        Value::Bool(_) | Value::Int(_) | Value::Float(_) | Value::Decimal(_) => {
            with_text(value, put)?
        }
        // Valid JSON has line ends only between its tokens.
        Value::Json(json) if memchr::memchr2(b'\n', b'\r', json.as_bytes()).is_some() => {
            json.split(['\n', '\r']).for_each(|line| put(line.trim_ascii()));
        }
        Value::Json(json) => put(json),
        Value::Untyped(cell, spelling) => match Spelled::read(cell, spelling) {
            Spelled::Value(value) => emit(value, put)?,
            Spelled::Decimal(number) => number.emit(put),
        },
        _ => with_text(value, |text| emit_string(text, put))?,
    }
    Ok(())
}

fn emit_string(mut text: &str, put: &mut impl FnMut(&str)) {
    const HEX: &str = "0123456789abcdef";
    put("\"");
    while let Some(at) = text.bytes().position(|byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
        put(&text[..at]);
        match text.as_bytes()[at] {
            b'"' => put("\\\""),
            b'\\' => put("\\\\"),
            b'\n' => put("\\n"),
            b'\r' => put("\\r"),
            b'\t' => put("\\t"),
            control => {
                put(if control < 16 { "\\u000" } else { "\\u001" });
                put(&HEX[usize::from(control % 16)..][..1]);
            }
        }
        text = &text[at + 1..];
    }
    put(text);
    put("\"");
}

/// Reads the parser's next value. `source` is the text that it parses, which the value borrows.
///
/// A number is an `Int` if it fits and otherwise a `Decimal`. Objects and arrays are `Json`.
#[inline(always)]
pub fn next_value<'a>(
    parser: &mut Jiter<'a>,
    source: &'a str,
    arena: &'a Bump,
) -> Result<Value<'a>, JiterError> {
    let peek = parser.peek()?;
    Ok(match peek {
        Peek::String => Value::Text(borrow(parser.known_str()?, source, arena)),
        Peek::True | Peek::False => Value::Bool(parser.known_bool(peek)?),
        Peek::Null => parser.known_null().map(|()| Value::Null)?,
        Peek::Object | Peek::Array => {
            let start = parser.current_index();
            parser.known_skip(peek)?;
            Value::Json(borrow_token(parser.slice_to_current(start), source, arena))
        }
        _ => {
            let number = parser.known_number_bytes(peek)?;
            match plain_int(number) {
                Some(int) => Value::Int(int),
                None => Value::Decimal(borrow_token(number, source, arena)),
            }
        }
    })
}

/// Gives a string or key from the parser the life of `source`. Only one that had escapes is copied.
#[inline]
pub fn borrow<'a>(text: &str, source: &'a str, arena: &'a Bump) -> &'a str {
    part_of(source, text.as_bytes()).unwrap_or_else(|| arena.alloc_str(text))
}

#[inline]
fn borrow_token<'a>(token: &[u8], source: &'a str, arena: &'a Bump) -> &'a str {
    part_of(source, token).unwrap_or_else(|| arena.alloc_str(&String::from_utf8_lossy(token)))
}

/// Finds `part` by its address, which spares a second check of its UTF-8.
#[inline]
fn part_of<'a>(source: &'a str, part: &[u8]) -> Option<&'a str> {
    let start = part.as_ptr().addr().wrapping_sub(source.as_ptr().addr());
    source.get(start..start.checked_add(part.len())?)
}

/// Calls `each` with the name and value of every member of a JSON object, in order.
pub fn members<'a>(
    object: &'a str,
    arena: &'a Bump,
    mut each: impl FnMut(&'a str, Value<'a>),
) -> Result<(), Flaw> {
    parse_whole(object, "a JSON object", |parser| {
        let mut key = parser.next_object()?;
        while let Some(name) = key {
            let name = borrow(name, object, arena);
            each(name, next_value(parser, object, arena)?);
            key = parser.next_key()?;
        }
        Ok(())
    })
}

/// Calls `each` with every element of a JSON array, in order.
pub fn elements<'a>(
    array: &'a str,
    arena: &'a Bump,
    mut each: impl FnMut(Value<'a>),
) -> Result<(), Flaw> {
    parse_whole(array, "a JSON array", |parser| {
        let mut next = parser.next_array()?;
        while next.is_some() {
            each(next_value(parser, array, arena)?);
            next = parser.array_step()?;
        }
        Ok(())
    })
}

/// The one value that `json` holds.
pub fn parse<'a>(json: &'a str, arena: &'a Bump) -> Result<Value<'a>, Flaw> {
    parse_whole(json, "JSON", |parser| next_value(parser, json, arena))
}

pub fn is_valid(text: &str) -> bool {
    let mut parser = Jiter::new(text.as_bytes());
    parser.next_skip().and_then(|()| parser.finish()).is_ok()
}

fn parse_whole<'a, T>(
    json: &'a str,
    expected: &str,
    read: impl FnOnce(&mut Jiter<'a>) -> Result<T, JiterError>,
) -> Result<T, Flaw> {
    let mut parser = Jiter::new(json.as_bytes());
    read(&mut parser)
        .and_then(|read| parser.finish().map(|()| read))
        .map_err(|error| Flaw::new(format!("{:?} is not {expected}: {error}", excerpt(json))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Spelling;

    #[test]
    fn members_keep_their_digits_and_borrow_their_text() {
        let arena = Bump::new();
        let object = r#"{"a": -9223372036854775808, "b": 9223372036854775808, "c": -0, "d": 1.10,
            "e": "é", "f": [1, {"g": null}], "h": null, "i": true}"#;
        let mut values = Vec::new();
        members(object, &arena, |_, value| values.push(value)).unwrap();
        let expected = [
            Value::Int(i64::MIN),
            Value::Decimal("9223372036854775808"),
            Value::Decimal("-0"),
            Value::Decimal("1.10"),
            Value::Text("é"),
            Value::Json(r#"[1, {"g": null}]"#),
            Value::Null,
            Value::Bool(true),
        ];
        assert_eq!(values, expected);
        assert_eq!(arena.allocated_bytes(), 0);
    }

    #[test]
    fn broken_json_is_a_flaw() {
        let arena = Bump::new();
        for array in ["{}", "[1,]", "[1] 2", "[NaN]", "[01]", &"[".repeat(100_000)] {
            assert!(elements(array, &arena, |_| ()).is_err(), "{}", excerpt(array));
        }
        let mut lenient = Jiter::new(b"-Infinity").with_allow_inf_nan();
        assert_eq!(next_value(&mut lenient, "-Infinity", &arena), Ok(Value::Decimal("-Infinity")));
    }

    #[test]
    fn every_character_survives_in_names_and_strings() {
        let text: String = ('\0'..'\u{100}').chain(['😀']).collect();
        let mut out = Vec::new();
        write_object(&[Field { name: &text, value: Value::Text(&text) }], &mut out).unwrap();
        let (arena, mut read) = (Bump::new(), Vec::new());
        members(str::from_utf8(&out).unwrap(), &arena, |name, value| read.push((name, value)))
            .unwrap();
        assert_eq!(read, [(&*text, Value::Text(&text))]);
    }

    #[test]
    fn values_are_written_as_what_they_mean() {
        let cell = |text| Value::Untyped(text, Spelling::default());
        for (value, json) in [
            (cell("1.234,50"), Some("1234.50")),
            (cell("01234"), Some("\"01234\"")),
            (cell("4 Mar 2025"), Some("\"2025-03-04\"")),
            (cell(""), Some("null")),
            (Value::Json("{\r\n  \"a\": \" b \"\n}"), Some("{\"a\": \" b \"}")),
            (Value::Bytes(b"a"), Some("\"a\"")),
            (Value::Bytes(b"\xff"), None),
            (Value::Decimal("NaN"), None),
        ] {
            assert_eq!(to_text(value, &Bump::new()).ok(), json);
        }
    }
}

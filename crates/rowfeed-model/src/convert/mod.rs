//! The one conversion from any value to any column type, and the inference of types.
//!
//! A value that would change is refused with a [`Flaw`]. The only exceptions are those that a
//! column declares: a float's nearest value, a decimal's scale and a time's precision.

mod infer;
pub(crate) mod number;
mod numeric;
pub(crate) mod spelled;
mod temporal;
#[cfg(test)]
mod tests;

use std::fmt::Display;

use bumpalo::Bump;

pub use infer::{holds, infer, widen};
use number::Special;
pub use spelled::{SpellingEvidence, ambiguity, resolve};

use crate::time::{EpochUnit, TimeFormat, Zone};
use crate::{Flaw, Type, Value, excerpt, json};

const AMBIGUOUS_NUMBER: &str =
    "may have a decimal mark or a thousands separator; pass `--decimal point` or `--decimal comma`";
const AMBIGUOUS_DATE: &str =
    "may have its day or its month first; pass `--date-order dmy` or `--date-order mdy`";
const OUTSIDE_YEARS: &str = "is outside the years 1 to 9999";

/// How values become those of one column.
#[derive(Clone, Debug)]
pub struct Conversion {
    pub ty: Type,
    /// rowfeed inferred the type, so a value that would widen it is refused instead of converted.
    /// A `format` or an `epoch` overrides this.
    pub guessed: bool,
    /// The zone of times that name none.
    pub zone: Zone,
    pub format: Option<TimeFormat>,
    pub epoch: Option<EpochUnit>,
}

impl Conversion {
    pub fn to(ty: Type) -> Self {
        Self { ty, guessed: false, zone: Zone::default(), format: None, epoch: None }
    }

    /// Gives `Null`, or the type's own variant.
    ///
    /// A decimal comes as plain digits, rounded to its scale but not padded to it. An array comes
    /// as `Json`, or as `Text` if it is the database's own literal. `Other` comes as `Text`.
    #[inline(always)]
    pub fn apply<'a>(&self, value: Value<'a>, arena: &'a Bump) -> Result<Value<'a>, Flaw> {
        match (value, &self.ty) {
            _ if self.keeps(&value) => Ok(value),
            (Value::Untyped(text, _), Type::Text { max_chars: None }) => Ok(Value::Text(text)),
            _ if self.guessed && self.format.is_none() && self.epoch.is_none() => {
                self.apply_guessed(value, arena)
            }
            _ => self.apply_declared(value, arena),
        }
    }

    /// Whether [`apply`](Self::apply) would give the value as it is, where that is cheap to tell.
    #[inline(always)]
    pub fn keeps(&self, value: &Value<'_>) -> bool {
        match (value, &self.ty) {
            (Value::Text(_), Type::Text { max_chars: None } | Type::Other)
            | (Value::Int(_), Type::Int64)
            | (Value::Null, _)
            | (Value::Bool(_), Type::Bool)
            | (Value::Float(_), Type::Float64)
            | (Value::Json(_), Type::Json) => true,
            (Value::Int(int), Type::Int32) => i32::try_from(*int).is_ok(),
            (Value::Int(int), Type::Int16) => i16::try_from(*int).is_ok(),
            _ => false,
        }
    }

    fn apply_declared<'a>(&self, value: Value<'a>, arena: &'a Bump) -> Result<Value<'a>, Flaw> {
        let ty = &self.ty;
        match *ty {
            Type::Text { max_chars } => to_text(value, max_chars, arena),
            _ if matches!(value, Value::Untyped(cell, _) if trim(cell).is_empty()) => {
                Ok(Value::Null)
            }
            Type::Any => Ok(resolve(value, arena)),
            Type::Other => to_text(value, None, arena),
            Type::Bytes => to_bytes(value, arena),
            Type::Json => to_json(value, arena),
            Type::Array(_) => to_array(value),
            Type::Bool => scalar(value, arena, to_bool),
            Type::Uuid => scalar(value, arena, to_uuid),
            Type::Int16 | Type::Int32 | Type::Int64 => {
                scalar(value, arena, |value| numeric::to_int(value, ty, arena))
            }
            Type::Float32 | Type::Float64 => {
                scalar(value, arena, |value| numeric::to_float(value, ty, arena))
            }
            Type::Decimal(digits) => {
                scalar(value, arena, |value| numeric::to_decimal(value, digits, arena))
            }
            Type::Date | Type::Timestamp { .. } => {
                scalar(value, arena, |value| self.convert_time(value, arena))
            }
        }
    }
}

/// Calls `convert` with the value freed of what wraps it: blanks, UTF-8 bytes or JSON text.
#[inline]
fn scalar<'a>(
    value: Value<'a>,
    arena: &'a Bump,
    convert: impl FnOnce(Value<'a>) -> Result<Value<'a>, Flaw>,
) -> Result<Value<'a>, Flaw> {
    let value = match value {
        Value::Json(text) => json::parse(text, arena)?,
        _ => utf8_as_text(value),
    };
    convert(match value {
        Value::Null => return Ok(Value::Null),
        Value::Untyped(cell, spelling) => Value::Untyped(trim(cell), spelling),
        Value::Text(text) => match trim(text) {
            "" => {
                return Err(refuse(
                    value,
                    "is empty text, which is not NULL; use nullif() in --sql to make it so",
                ));
            }
            text => Value::Text(text),
        },
        _ => value,
    })
}

#[inline]
fn utf8_as_text(value: Value<'_>) -> Value<'_> {
    match value {
        Value::Bytes(bytes) => simdutf8::basic::from_utf8(bytes).map_or(value, Value::Text),
        _ => value,
    }
}

#[inline]
fn trim(text: &str) -> &str {
    match text.as_bytes() {
        [b'!'..=b'~'] | [b'!'..=b'~', .., b'!'..=b'~'] => text,
        _ => text.trim(),
    }
}

/// What a text column would hold. NULL is empty.
#[inline]
pub fn text<'a>(value: Value<'a>, arena: &'a Bump) -> Result<&'a str, Flaw> {
    match utf8_as_text(value) {
        Value::Text(text) | Value::Untyped(text, _) | Value::Decimal(text) | Value::Json(text) => {
            Ok(text)
        }
        _ => with_text(value, |text| &*arena.alloc_str(text)),
    }
}

/// Lends the value's text to `take`, with no allocation.
pub(crate) fn with_text<T>(value: Value, take: impl FnOnce(&str) -> T) -> Result<T, Flaw> {
    Ok(match utf8_as_text(value) {
        Value::Null => take(""),
        Value::Text(text) | Value::Untyped(text, _) | Value::Decimal(text) | Value::Json(text) => {
            take(text)
        }
        Value::Bool(bool) => take(if bool { "true" } else { "false" }),
        Value::Int(int) => take(itoa::Buffer::new().format(int)),
        Value::Float(float) => match Special::of(float) {
            Some(special) => take(special.name()),
            None => take(numeric::shortest(float, &mut zmij::Buffer::new())),
        },
        Value::Bytes(_) => {
            return Err(refuse(
                value,
                "is not valid UTF-8; use a bytes column, or name the input's --encoding",
            ));
        }
        Value::Timestamp(time) | Value::Instant(time) if !time.is_supported() => {
            return Err(Flaw::new(format!(
                "the time {} seconds from 1970 {OUTSIDE_YEARS}",
                time.seconds
            )));
        }
        Value::Date(date) => take(date.iso().as_str()),
        Value::Timestamp(wall) => take(wall.iso(b' ').as_str()),
        Value::Instant(instant) => take(instant.iso_utc().as_str()),
        Value::Uuid(bytes) => {
            take(uuid::Uuid::from_bytes(bytes).hyphenated().encode_lower(&mut [0; 36]))
        }
    })
}

/// A flaw that shows the start of the value, then `why`.
#[cold]
pub(crate) fn refuse(value: Value, why: impl Display) -> Flaw {
    let shown = match value {
        Value::Text(text) | Value::Untyped(text, _) => format!("{:?}", excerpt(text)),
        Value::Bytes(bytes) => {
            format!("\\x{}", excerpt(&hex::encode(&bytes[..bytes.len().min(31)])))
        }
        _ => match with_text(value, |text| excerpt(text).into_owned()) {
            Ok(shown) => shown,
            Err(flaw) => return flaw,
        },
    };
    Flaw::new(format!("{shown} {why}"))
}

#[inline]
fn to_text<'a>(
    value: Value<'a>,
    max_chars: Option<u32>,
    arena: &'a Bump,
) -> Result<Value<'a>, Flaw> {
    let text = text(value, arena)?;
    if let Some(max) = max_chars.map(|max| max as usize)
        && text.len() > max
        && let count = text.chars().count()
        && count > max
    {
        let why = format_args!(
            "has {count} characters, and the column holds {max}; make the column longer"
        );
        return Err(refuse(Value::Text(text), why));
    }
    Ok(Value::Text(text))
}

fn to_bool(value: Value<'_>) -> Result<Value<'_>, Flaw> {
    const WORDS: [[&str; 2]; 6] =
        [["false", "true"], ["f", "t"], ["0", "1"], ["no", "yes"], ["n", "y"], ["off", "on"]];
    let meaning = |text: &str| {
        WORDS.iter().find_map(|pair| pair.iter().position(|word| word.eq_ignore_ascii_case(text)))
    };
    match with_text(value, meaning) {
        Ok(Some(index)) => Ok(Value::Bool(index == 1)),
        _ => Err(refuse(
            value,
            "is not a boolean; write true or false, yes or no, on or off, 1 or 0",
        )),
    }
}

fn to_uuid(value: Value<'_>) -> Result<Value<'_>, Flaw> {
    let bytes = match value {
        Value::Uuid(bytes) => Some(bytes),
        Value::Text(text) | Value::Untyped(text, _) => {
            uuid::Uuid::try_parse(text).ok().map(uuid::Uuid::into_bytes)
        }
        _ => None,
    };
    bytes.map(Value::Uuid).ok_or_else(|| refuse(value, "is not a UUID"))
}

fn to_bytes<'a>(value: Value<'a>, arena: &'a Bump) -> Result<Value<'a>, Flaw> {
    Ok(Value::Bytes(match value {
        Value::Bytes(bytes) => bytes,
        Value::Uuid(bytes) => arena.alloc_slice_copy(&bytes),
        _ => {
            let text = text(value, arena)?;
            let Some(digits) = text.strip_prefix("\\x") else {
                return Ok(Value::Bytes(text.as_bytes()));
            };
            let bytes = arena.alloc_slice_fill_copy(digits.len() / 2, 0);
            hex::decode_to_slice(digits, bytes).map_err(|_| {
                refuse(value, "starts with \\x, but pairs of hex digits do not follow")
            })?;
            bytes
        }
    }))
}

fn to_json<'a>(value: Value<'a>, arena: &'a Bump) -> Result<Value<'a>, Flaw> {
    Ok(Value::Json(match utf8_as_text(value) {
        Value::Json(json) => json,
        Value::Text(text) if opens(text, ['{', '[']) && json::is_valid(text) => text.trim_ascii(),
        Value::Untyped(cell, _) if json::is_valid(cell) => cell.trim_ascii(),
        Value::Untyped(cell, _) => json::to_text(Value::Text(cell), arena)?,
        value => json::to_text(value, arena)?,
    }))
}

fn to_array(value: Value<'_>) -> Result<Value<'_>, Flaw> {
    match utf8_as_text(value) {
        Value::Json(json) if opens(json, ['[']) => Ok(value),
        Value::Text(text) | Value::Untyped(text, _) if !trim(text).is_empty() => {
            let text = trim(text);
            Ok(if opens(text, ['[']) && json::is_valid(text) {
                Value::Json(text)
            } else {
                Value::Text(text)
            })
        }
        _ => Err(refuse(value, "is not an array")),
    }
}

fn opens<const N: usize>(json: &str, brackets: [char; N]) -> bool {
    json.trim_ascii_start().starts_with(brackets)
}

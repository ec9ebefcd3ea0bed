//! Converts to integer, float and decimal columns. Only a float column's values pass through a float.

use std::iter::repeat_n;

use bumpalo::Bump;
use bumpalo::collections::String as ArenaString;

use super::number::{NotRead, Number, Special, plain_int};
use super::{AMBIGUOUS_NUMBER, refuse};
use crate::{DecimalMark, Digits, Flaw, Type, Value};

/// PostgreSQL's limits on the digits before and after the point, the widest of any database.
const MAX_WHOLE_DIGITS: i64 = 131_072;
const MAX_FRACTION_DIGITS: i64 = 16_383;

pub enum Numeric<'a> {
    Finite(Number<'a>),
    Special(Special),
}

/// The number that a value holds or spells. Text is trimmed already.
#[inline]
pub fn read<'a>(value: Value<'a>, arena: &'a Bump) -> Result<Numeric<'a>, NotRead> {
    let plain = |text| (text, Number::plain(text).ok_or(NotRead::NoNumber));
    let (text, number) = match value {
        Value::Decimal(text) | Value::Text(text) => plain(text),
        Value::Untyped(text, spelling) => (text, Number::spelled(text, spelling.decimal)),
        Value::Int(int) => plain(arena.alloc_str(itoa::Buffer::new().format(int))),
        Value::Float(float) => match Special::of(float) {
            Some(special) => return Ok(Numeric::Special(special)),
            None => plain(arena.alloc_str(shortest(float, &mut zmij::Buffer::new()))),
        },
        _ => return Err(NotRead::NoNumber),
    };
    number.map(Numeric::Finite).or_else(|why| Special::read(text).map(Numeric::Special).ok_or(why))
}

/// The fewest digits that read back as this finite float.
pub fn shortest(float: f64, buffer: &mut zmij::Buffer) -> &str {
    let text = buffer.format_finite(float);
    text.strip_suffix(".0").unwrap_or(text)
}

#[cold]
pub fn not_read(value: Value, why: NotRead) -> Flaw {
    match value {
        _ if why == NotRead::Ambiguous => refuse(value, AMBIGUOUS_NUMBER),
        Value::Untyped(cell, spelling) if Number::spelled(cell, None).is_ok() => {
            let (known, other) = match spelling.decimal {
                Some(DecimalMark::Comma) => ("comma", "point"),
                _ => ("point", "comma"),
            };
            let why = format!(
                "is not a number with a decimal {known}; if that is the wrong mark, pass `--decimal {other}`"
            );
            refuse(value, why)
        }
        _ => refuse(value, "is not a number"),
    }
}

#[cold]
fn out_of_range(value: Value, ty: &Type) -> Flaw {
    refuse(value, format_args!("is out of range for {ty}; give the column a wider type"))
}

#[inline]
pub fn to_int<'a>(value: Value<'a>, ty: &Type, arena: &'a Bump) -> Result<Value<'a>, Flaw> {
    let quick = match value {
        Value::Int(int) => Some(int),
        Value::Bool(bool) => Some(bool.into()),
        Value::Text(text) | Value::Untyped(text, _) => plain_int(text.as_bytes()),
        // Past 2^53, a float's shortest digits are not its value.
        Value::Float(float) if float.fract() == 0.0 => (float as i128).try_into().ok(),
        _ => None,
    };
    let int = match quick {
        Some(int) => Some(int),
        None => match read(value, arena).map_err(|why| not_read(value, why))? {
            Numeric::Finite(number) => match number.scaled(0) {
                Some((_, false)) => {
                    return Err(refuse(
                        value,
                        "is not a whole number; use a decimal column, or round() in --sql",
                    ));
                }
                scaled => scaled.and_then(|(int, _)| int.try_into().ok()),
            },
            Numeric::Special(_) => None,
        },
    };
    let fits = |int: &i64| match ty {
        Type::Int16 => i16::try_from(*int).is_ok(),
        Type::Int32 => i32::try_from(*int).is_ok(),
        _ => true,
    };
    int.filter(fits).map(Value::Int).ok_or_else(|| out_of_range(value, ty))
}

#[inline]
pub fn to_float<'a>(value: Value<'a>, ty: &Type, arena: &'a Bump) -> Result<Value<'a>, Flaw> {
    let single = *ty == Type::Float32;
    // Each source rounds once, straight to the column's width.
    let (float, zero) = match value {
        Value::Float(float) if !single || !float.is_finite() => return Ok(value),
        Value::Float(float) => (Some((float as f32).into()), float == 0.0),
        Value::Int(int) => {
            return Ok(Value::Float(if single { (int as f32).into() } else { int as f64 }));
        }
        _ => match read(value, arena).map_err(|why| not_read(value, why))? {
            Numeric::Special(special) => return Ok(Value::Float(special.float())),
            Numeric::Finite(number) => {
                let text = number.to_json(arena);
                let float = if single { text.parse::<f32>().map(f64::from) } else { text.parse() };
                (float.ok(), number.is_zero())
            }
        },
    };
    let float = float.filter(|float| float.is_finite() && (*float != 0.0 || zero));
    float.map(Value::Float).ok_or_else(|| out_of_range(value, ty))
}

#[inline]
pub fn to_decimal<'a>(
    value: Value<'a>,
    digits: Digits,
    arena: &'a Bump,
) -> Result<Value<'a>, Flaw> {
    match (read(value, arena).map_err(|why| not_read(value, why))?, digits) {
        (Numeric::Finite(number), _) => fit_decimal(value, number, digits, arena),
        (Numeric::Special(Special::NaN), Digits::Binary { .. })
        | (Numeric::Special(Special::Infinity | Special::NegInfinity), Digits::Fixed { .. }) => {
            Err(refuse(value, "cannot be stored in this decimal column; use a text column"))
        }
        (Numeric::Special(special), _) => Ok(Value::Decimal(special.name())),
    }
}

/// `number`, which `value` spells, as plain digits that the column keeps.
#[inline]
pub fn fit_decimal<'a>(
    value: Value,
    number: Number<'a>,
    digits: Digits,
    arena: &'a Bump,
) -> Result<Value<'a>, Flaw> {
    let (scale, max_magnitude) = match digits {
        Digits::All => (None, MAX_WHOLE_DIGITS),
        Digits::Fixed { precision, scale } => {
            (Some(scale), i64::from(precision) - i64::from(scale))
        }
        Digits::Binary { scale } => (scale, i64::from(f64::MAX_10_EXP) + 1),
    };
    let scale = scale.map(i64::from);
    let unchanged = number.plain_digits().filter(|_| {
        number.point() <= max_magnitude
            && number.fraction.len() as i64 <= scale.unwrap_or(MAX_FRACTION_DIGITS)
    });
    let text = unchanged
        .or_else(|| expand(number, scale, max_magnitude, arena))
        .ok_or_else(|| out_of_range(value, &Type::Decimal(digits)))?;
    match digits {
        // Any 15 digits survive in a float.
        Digits::Binary { .. } if text.len() > 15 => {
            survivor(text).map(Value::Decimal).ok_or_else(|| {
                refuse(
                    value,
                    "has more digits than this database keeps in a number; use a text column",
                )
            })
        }
        _ => Ok(Value::Decimal(text)),
    }
}

/// Whether a decimal column with no declared limits holds the number.
#[inline]
pub fn within_limits(number: &Number) -> bool {
    number.point() <= MAX_WHOLE_DIGITS
        && number.fraction.len() as i64 - number.exponent() <= MAX_FRACTION_DIGITS
}

/// Writes the number out with no exponent, rounded half away from zero to at most `scale` places.
/// `None` if it reaches 10^`max_magnitude` or has too many places, which is known before any is written.
fn expand<'a>(
    number: Number,
    scale: Option<i64>,
    max_magnitude: i64,
    arena: &'a Bump,
) -> Option<&'a str> {
    let written = number.fraction.len() as i64 - number.exponent();
    let places = scale.map_or(written, |scale| written.min(scale));
    // From here on the value is `digits` / 10^`places`.
    let mut digits = bumpalo::collections::Vec::new_in(arena);
    digits.extend(number.digits().skip_while(|&digit| digit == b'0'));
    let kept = usize::try_from(digits.len() as i64 - (written - places));
    let round_up = kept.is_ok_and(|kept| digits.get(kept).is_some_and(|&next| next >= b'5'));
    digits.truncate(kept.unwrap_or(0));
    if round_up {
        let nines = digits.iter().rev().take_while(|&&digit| digit == b'9').count();
        let first_nine = digits.len() - nines;
        digits[first_nine..].fill(b'0');
        match first_nine.checked_sub(1) {
            Some(before) => digits[before] += 1,
            None => digits.insert(0, b'1'),
        }
    }
    let digits = str::from_utf8(&digits).ok()?;
    let magnitude = digits.len() as i64 - places;
    if places > MAX_FRACTION_DIGITS || (magnitude > max_magnitude && !digits.is_empty()) {
        return None;
    }

    let zeros = |count: i64| repeat_n('0', count.max(0) as usize);
    let (whole, fraction) = digits.split_at(magnitude.clamp(0, digits.len() as i64) as usize);
    let mut text = ArenaString::new_in(arena);
    text.extend((number.negative && !digits.is_empty()).then_some('-'));
    text.push_str(whole);
    text.extend(zeros(if whole.is_empty() { 1 } else { -places }));
    if places > 0 {
        text.push('.');
        text.extend(zeros(-magnitude));
        text.push_str(fraction);
    }
    Some(text.into_bump_str())
}

/// Plain digits in a form that a 64-bit integer or float gives back as the same number.
fn survivor(text: &str) -> Option<&str> {
    let number = Number::plain(text)?;
    if number.to_i64().is_some() {
        // With its `.0`, a large integer would be read as a float.
        return text.split('.').next();
    }
    let float = text.parse().ok().filter(|float: &f64| float.is_finite())?;
    let mut buffer = zmij::Buffer::new();
    let back = Number::plain(buffer.format_finite(float))?;
    // A float is within a rounding of the text, so equal significant digits are an equal number.
    let is_zero = |digit: &u8| *digit == b'0';
    let mut ours = number.digits().skip_while(is_zero);
    let mut theirs = back.digits().skip_while(is_zero);
    let same = theirs.all(|digit| ours.next().unwrap_or(b'0') == digit);
    (same && ours.all(|digit| digit == b'0')).then_some(text)
}

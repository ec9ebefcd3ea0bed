//! SQLite's cells: a byte for the storage class, then the value.

use bumpalo::Bump;
use rowfeed_model::convert::{self, Conversion};
use rowfeed_model::target::row::Cell;
use rowfeed_model::{Flaw, Type, Value, excerpt};
use rusqlite::types::ValueRef;

use super::dialect::DECIMAL;

const INTEGER: u8 = 0;
const REAL: u8 = 1;
const TEXT: u8 = 2;
const BLOB: u8 = 3;

pub fn encode(
    value: &Value<'_>,
    to: &Conversion,
    arena: &Bump,
    out: &mut Vec<u8>,
) -> Result<(), Flaw> {
    let mut put = |class: u8, bytes: &[u8]| {
        out.push(class);
        out.extend_from_slice(bytes);
    };
    match *value {
        Value::Bool(truth) => put(INTEGER, &i64::from(truth).to_ne_bytes()),
        Value::Int(number) => put(INTEGER, &number.to_ne_bytes()),
        Value::Float(number) if number.is_nan() => {
            return Err(Flaw::new("SQLite cannot store NaN, and would make it NULL"));
        }
        Value::Float(number) => put(REAL, &number.to_ne_bytes()),
        Value::Decimal(digits) => {
            let whole = digits.split_once('.').filter(|(_, rest)| rest.bytes().all(|b| b == b'0'));
            let integer = whole.map_or(digits, |(whole, _)| whole).parse().map(Value::Int);
            let number = integer.or_else(|_| digits.parse().map(Value::Float));
            // An untyped column takes a number that no integer or float holds as text.
            let kept = to.ty != Type::Any || Conversion::to(DECIMAL).apply(*value, arena).is_ok();
            return encode(
                &number.ok().filter(|_| kept).unwrap_or(Value::Text(digits)),
                to,
                arena,
                out,
            );
        }
        Value::Text(text) => put(TEXT, text.as_bytes()),
        Value::Bytes(bytes) => put(BLOB, bytes),
        // The form that SQLite's own functions write, which also sorts by time.
        Value::Timestamp(time) | Value::Instant(time) => {
            out.push(TEXT);
            time.write(b' ', out);
        }
        _ => put(TEXT, convert::text(*value, arena)?.as_bytes()),
    }
    Ok(())
}

/// For a column such as `STRING` or `JSON`, where SQLite makes a number of text that looks like one.
pub fn encode_unless_coerced(
    value: &Value<'_>,
    to: &Conversion,
    arena: &Bump,
    out: &mut Vec<u8>,
) -> Result<(), Flaw> {
    let start = out.len();
    encode(value, to, arena, out)?;
    if let ValueRef::Text(bytes) = read(out.get(start..))
        && let Ok(text) = str::from_utf8(bytes)
        && text.bytes().any(|byte| byte.is_ascii_digit())
        && let Ok(float) = text.trim().parse::<f64>()
        && text != text.parse::<i64>().map_or(float.to_string(), |integer| integer.to_string())
    {
        let text = excerpt(text);
        return Err(Flaw::new(format!(
            "SQLite would store {text:?} as the number {float}; declare the column TEXT"
        )));
    }
    Ok(())
}

#[inline]
pub fn read(cell: Cell<'_>) -> ValueRef<'_> {
    let word = |bytes: &[u8]| bytes.try_into().unwrap_or_default();
    match cell {
        Some([INTEGER, bytes @ ..]) => ValueRef::Integer(i64::from_ne_bytes(word(bytes))),
        Some([REAL, bytes @ ..]) => ValueRef::Real(f64::from_ne_bytes(word(bytes))),
        Some([TEXT, bytes @ ..]) => ValueRef::Text(bytes),
        Some([BLOB, bytes @ ..]) => ValueRef::Blob(bytes),
        _ => ValueRef::Null,
    }
}

/// The cell that [`read`] gives this value for.
pub fn of_stored<'a>(value: ValueRef<'_>, cell: &'a mut Vec<u8>) -> Cell<'a> {
    let (class, bytes) = match value {
        ValueRef::Null => return None,
        ValueRef::Integer(number) => (INTEGER, &number.to_ne_bytes()[..]),
        ValueRef::Real(number) => (REAL, &number.to_ne_bytes()[..]),
        ValueRef::Text(bytes) => (TEXT, bytes),
        ValueRef::Blob(bytes) => (BLOB, bytes),
    };
    cell.clear();
    cell.push(class);
    cell.extend_from_slice(bytes);
    Some(cell)
}

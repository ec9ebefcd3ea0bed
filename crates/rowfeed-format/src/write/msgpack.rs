//! Values as msgpack, each in its shortest encoding.

use bumpalo::Bump;
use jiter::{Jiter, JiterError, Peek};
use rmp::encode;
use rowfeed_model::time::Timestamp;
use rowfeed_model::{Field, Flaw, Value, convert, excerpt, json};

const MAX_DEPTH: usize = 200;
const TIMESTAMP: i8 = -1;

/// Appends a row as a map. Nested JSON becomes maps and arrays, and a moment becomes a timestamp.
pub fn msgpack_map(fields: &[Field<'_>], out: &mut Vec<u8>) -> Result<(), Flaw> {
    let arena = Bump::new();
    encode::write_map_len(out, length(fields.len())?).ok();
    fields.iter().try_for_each(|Field { name, value }| {
        string(name, out)?;
        pack(*value, &arena, out).map_err(|flaw| flaw.in_column(name))
    })
}

pub fn msgpack_value(value: Value<'_>, out: &mut Vec<u8>) -> Result<(), Flaw> {
    pack(value, &Bump::new(), out)
}

// Here and below, the results of rmp are dropped because writing to a `Vec` cannot fail.
fn pack<'a>(value: Value<'a>, arena: &'a Bump, out: &mut Vec<u8>) -> Result<(), Flaw> {
    match super::blank(value).map_or_else(|| convert::resolve(value, arena), Value::Text) {
        Value::Null => _ = encode::write_nil(out),
        Value::Bool(truth) => _ = encode::write_bool(out, truth),
        Value::Int(number) => _ = encode::write_sint(out, number),
        Value::Float(number) => _ = encode::write_f64(out, number),
        Value::Decimal(text) => match text.parse() {
            Ok(number) => _ = encode::write_uint(out, number),
            Err(_) => _ = encode::write_f64(out, float(text)?),
        },
        Value::Bytes(bytes) => {
            encode::write_bin_len(out, length(bytes.len())?).ok();
            out.extend_from_slice(bytes);
        }
        Value::Instant(time) if time.is_finite() => timestamp(time, out),
        Value::Json(source) => {
            Nested { parser: Jiter::new(source.as_bytes()), source, arena }.pack(0, out)?;
        }
        other => string(convert::text(other, arena)?, out)?,
    }
    Ok(())
}

fn string(text: &str, out: &mut Vec<u8>) -> Result<(), Flaw> {
    encode::write_str_len(out, length(text.len())?).ok();
    out.extend_from_slice(text.as_bytes());
    Ok(())
}

fn length(count: usize) -> Result<u32, Flaw> {
    count.try_into().map_err(|_| Flaw::new("the value is too long for msgpack"))
}

/// The float that this number spells, if no digit of it is lost.
fn float(text: &str) -> Result<f64, Flaw> {
    let is_kept = |number: &f64| {
        let count = digits(text).count();
        let is_spelled = |spelling: &str| digits(spelling).eq(digits(text));
        count == 0
            || number.is_normal() && count <= f64::DIGITS as usize
            || is_spelled(zmij::Buffer::new().format(*number))
            // As C's `%.17g` writes it.
            || count <= 17 && is_spelled(&format!("{number:.*e}", count - 1))
    };
    text.parse().ok().filter(is_kept).ok_or_else(|| {
        Flaw::new(format!(
            "msgpack has no number that holds {}; cast it to text or to double precision",
            excerpt(text)
        ))
    })
}

/// A number's significant digits.
fn digits(number: &str) -> impl Iterator<Item = u8> {
    let mantissa = number.split(['e', 'E']).next().unwrap_or(number);
    mantissa.trim_matches(|letter| !matches!(letter, '1'..='9')).bytes().filter(u8::is_ascii_digit)
}

fn timestamp(Timestamp { seconds, nanos }: Timestamp, out: &mut Vec<u8>) {
    let (bits, size) = match seconds {
        0..0x1_0000_0000 if nanos == 0 => (seconds as u128, 4),
        0..0x4_0000_0000 => (u128::from(nanos) << 34 | seconds as u128, 8),
        _ => (u128::from(nanos) << 64 | u128::from(seconds.cast_unsigned()), 12),
    };
    encode::write_ext_meta(out, size, TIMESTAMP).ok();
    out.extend_from_slice(&bits.to_be_bytes()[16 - size as usize..]);
}

/// JSON text, packed in one pass.
struct Nested<'a> {
    parser: Jiter<'a>,
    source: &'a str,
    arena: &'a Bump,
}

impl Nested<'_> {
    fn pack(&mut self, depth: usize, out: &mut Vec<u8>) -> Result<(), Flaw> {
        let peek = self.parser.peek().map_err(invalid)?;
        if !matches!(peek, Peek::Object | Peek::Array) {
            let scalar = json::next_value(&mut self.parser, self.source, self.arena);
            return pack(scalar.map_err(invalid)?, self.arena, out);
        }
        if depth >= MAX_DEPTH {
            return Err(Flaw::new(format!("values are nested more than {MAX_DEPTH} deep")));
        }
        // The count comes first but is known last. Most take the one byte that is left for it.
        let (start, mut count) = (out.len(), 0);
        out.push(0);
        let end;
        if peek == Peek::Object {
            let mut key = self.parser.known_object().map_err(invalid)?;
            while let Some(name) = key {
                string(name, out)?;
                self.pack(depth + 1, out)?;
                count += 1;
                key = self.parser.next_key().map_err(invalid)?;
            }
            end = out.len();
            encode::write_map_len(out, length(count)?).ok();
        } else {
            let mut next = self.parser.known_array().map_err(invalid)?;
            while next.is_some() {
                self.pack(depth + 1, out)?;
                count += 1;
                next = self.parser.array_step().map_err(invalid)?;
            }
            end = out.len();
            encode::write_array_len(out, length(count)?).ok();
        }
        out[start] = out.remove(end);
        let rest_of_count = out.len() - end;
        out[start + 1..].rotate_right(rest_of_count);
        Ok(())
    }
}

fn invalid(error: JiterError) -> Flaw {
    Flaw::new(format!("the value is not JSON: {error}"))
}

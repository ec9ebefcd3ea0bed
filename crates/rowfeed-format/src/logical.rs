//! What a number, a string or some bytes stand for, by the word of an Avro or Kafka Connect schema.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use bumpalo::Bump;
use rowfeed_model::convert::Conversion;
use rowfeed_model::time::{Date, Timestamp};
use rowfeed_model::{Field, Flaw, Type, Value, json};
use serde_json::Value as Json;

/// Units, in nanoseconds.
const MILLIS: i64 = 1_000_000;
const MICROS: i64 = 1_000;
const NANOS: i64 = 1;
const NANOS_IN_SECOND: i128 = 1_000_000_000;

/// Printing a number takes time by the square of its length.
const MAX_DECIMAL_BYTES: usize = 4096;
const MAX_SCALE: i64 = 16_383;

/// How Debezium writes PostgreSQL's `infinity` and `-infinity`, whatever the unit.
const INFINITY: i64 = 9_223_372_036_825_200_000;
const NEGATIVE_INFINITY: i64 = -9_223_372_036_832_400_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Logical {
    Decimal {
        scale: i64,
    },
    /// A struct of `scale` and `value`.
    ScaledDecimal,
    Date,
    TimeOfDay {
        unit: i64,
    },
    /// A time on a wall clock.
    Timestamp {
        unit: i64,
    },
    Instant {
        unit: i64,
    },
    InstantAsText,
    /// Months, days and milliseconds.
    Duration,
    MicroDuration,
    Uuid,
    JsonAsText,
}

impl Logical {
    /// Avro has readers ignore a logical type that they do not know.
    pub fn of_avro(schema: &Json) -> Option<Self> {
        let named = schema["connect.name"].as_str();
        let named = named.and_then(|name| Self::of_connect(name, &schema["connect.parameters"]));
        Some(match schema["logicalType"].as_str().unwrap_or_default() {
            "decimal" => Self::Decimal { scale: schema["scale"].as_i64().unwrap_or(0) },
            "date" => Self::Date,
            "time-millis" => Self::TimeOfDay { unit: MILLIS },
            "time-micros" => Self::TimeOfDay { unit: MICROS },
            "timestamp-millis" => Self::Instant { unit: MILLIS },
            "timestamp-micros" => Self::Instant { unit: MICROS },
            "timestamp-nanos" => Self::Instant { unit: NANOS },
            "local-timestamp-millis" => Self::Timestamp { unit: MILLIS },
            "local-timestamp-micros" => Self::Timestamp { unit: MICROS },
            "local-timestamp-nanos" => Self::Timestamp { unit: NANOS },
            "duration" => Self::Duration,
            "uuid" => Self::Uuid,
            _ => named?,
        })
    }

    pub fn of_connect(name: &str, parameters: &Json) -> Option<Self> {
        let connect = name.strip_prefix("org.apache.kafka.connect.");
        Some(match connect.or(name.strip_prefix("io.debezium."))? {
            "data.Decimal" => Self::Decimal { scale: parameters["scale"].as_str()?.parse().ok()? },
            "data.VariableScaleDecimal" => Self::ScaledDecimal,
            "data.Date" | "time.Date" => Self::Date,
            "data.Time" | "time.Time" => Self::TimeOfDay { unit: MILLIS },
            "time.MicroTime" => Self::TimeOfDay { unit: MICROS },
            "time.NanoTime" => Self::TimeOfDay { unit: NANOS },
            "data.Timestamp" => Self::Instant { unit: MILLIS },
            "time.Timestamp" => Self::Timestamp { unit: MILLIS },
            "time.MicroTimestamp" => Self::Timestamp { unit: MICROS },
            "time.NanoTimestamp" => Self::Timestamp { unit: NANOS },
            "time.ZonedTimestamp" => Self::InstantAsText,
            "time.MicroDuration" => Self::MicroDuration,
            "data.Uuid" => Self::Uuid,
            "data.Json" => Self::JsonAsText,
            _ => return None,
        })
    }

    /// A value of another kind than the type is written in stays as it is.
    pub fn apply<'a>(self, written: Value<'a>, arena: &'a Bump) -> Result<Value<'a>, Flaw> {
        let text = |text: std::fmt::Arguments<'_>| {
            Value::Text(bumpalo::format!(in arena, "{}", text).into_bump_str())
        };
        Ok(match (self, written) {
            (Self::Decimal { scale }, Value::Bytes(bytes)) => decimal(bytes, scale, arena)?,
            (Self::Date, Value::Int(days)) => {
                Value::Date(Date { days: days.try_into().map_err(|_| out_of_range(days))? })
            }
            (Self::TimeOfDay { unit }, Value::Int(count)) => {
                let (sign, seconds, fraction) = seconds(count, unit, arena);
                let (hour, minute, second) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
                text(format_args!("{sign}{hour:02}:{minute:02}:{second:02}{fraction}"))
            }
            (Self::Timestamp { unit }, Value::Int(count)) => Value::Timestamp(time(count, unit)?),
            (Self::Instant { unit }, Value::Int(count)) => Value::Instant(time(count, unit)?),
            (Self::MicroDuration, Value::Int(count)) => {
                let (sign, seconds, fraction) = seconds(count, MICROS, arena);
                text(format_args!("PT{sign}{seconds}{fraction}S"))
            }
            (Self::Duration, Value::Bytes(bytes)) if let ([a, b, c], []) = bytes.as_chunks() => {
                let [months, days, millis] = [*a, *b, *c].map(u32::from_le_bytes);
                let (_, seconds, fraction) = seconds(millis.into(), MILLIS, arena);
                text(format_args!("P{months}M{days}DT{seconds}{fraction}S"))
            }
            (Self::Uuid, Value::Bytes(bytes)) => bytes.try_into().map_or(written, Value::Uuid),
            (Self::Uuid, Value::Text(_)) => converted(written, Type::Uuid, arena),
            (Self::InstantAsText, Value::Text(_)) => converted(written, Type::INSTANT, arena),
            (Self::JsonAsText, Value::Text(text)) if json::is_valid(text) => {
                Value::Json(text.trim_ascii())
            }
            _ => written,
        })
    }

    /// A struct's value: JSON, unless its type makes something else of it.
    pub fn of_struct<'a>(
        logical: Option<Self>,
        fields: &[Field<'_>],
        arena: &'a Bump,
    ) -> Result<Value<'a>, Flaw> {
        let get = |name| fields.iter().find(|field| field.name == name).map(|field| field.value);
        match (logical, get("scale"), get("value")) {
            (Some(Self::ScaledDecimal), Some(Value::Int(scale)), Some(Value::Bytes(bytes))) => {
                decimal(bytes, scale, arena)
            }
            _ => object(fields, arena),
        }
    }
}

/// A value as it stands inside JSON, which has no bytes, NaN or infinity. They become strings.
pub fn nested<'a>(value: Value<'a>, arena: &'a Bump) -> Value<'a> {
    Value::Text(match value {
        Value::Bytes(bytes) => arena.alloc_str(&BASE64_STANDARD.encode(bytes)),
        Value::Float(float) if float.is_nan() => "NaN",
        Value::Float(f64::INFINITY) => "Infinity",
        Value::Float(f64::NEG_INFINITY) => "-Infinity",
        _ => return value,
    })
}

pub fn object<'a>(fields: &[Field<'_>], arena: &'a Bump) -> Result<Value<'a>, Flaw> {
    let fields = fields.iter().map(|it| Field { value: nested(it.value, arena), ..*it });
    json::object(arena.alloc_slice_fill_iter(fields), arena)
}

fn converted<'a>(text: Value<'a>, ty: Type, arena: &'a Bump) -> Value<'a> {
    Conversion::to(ty).apply(text, arena).unwrap_or(text)
}

fn out_of_range(count: i64) -> Flaw {
    Flaw::new(format!("{count} is out of range for its date or time"))
}

fn time(count: i64, unit: i64) -> Result<Timestamp, Flaw> {
    match count {
        INFINITY => Ok(Timestamp::INFINITY),
        NEGATIVE_INFINITY => Ok(Timestamp::NEG_INFINITY),
        _ => Timestamp::from_nanos(i128::from(count) * i128::from(unit))
            .ok_or_else(|| out_of_range(count)),
    }
}

/// A length of time as its sign, its whole seconds, and any point with the digits after it.
fn seconds(count: i64, unit: i64, arena: &Bump) -> (&'static str, i128, &str) {
    let nanos = (i128::from(count) * i128::from(unit)).abs();
    let fraction = bumpalo::format!(in arena, ".{:09}", nanos % NANOS_IN_SECOND).into_bump_str();
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    (if count < 0 { "-" } else { "" }, nanos / NANOS_IN_SECOND, fraction)
}

/// `bytes` are the digits as one integer in two's complement, the highest byte first.
fn decimal<'a>(bytes: &[u8], scale: i64, arena: &'a Bump) -> Result<Value<'a>, Flaw> {
    if bytes.len() > MAX_DECIMAL_BYTES || !(-MAX_SCALE..=MAX_SCALE).contains(&scale) {
        return Err(Flaw::new("the decimal has too many digits"));
    }
    if bytes.len() > size_of::<i128>() || !(0..=38).contains(&scale) {
        let number = BigDecimal::new(BigInt::from_signed_bytes_be(bytes), scale);
        let number = if scale < 0 { number.with_scale(0) } else { number };
        return Ok(Value::Decimal(arena.alloc_str(&number.to_plain_string())));
    }
    let fill = -i128::from(bytes.first().is_some_and(|first| *first >= 0x80));
    let digits = bytes.iter().fold(fill, |digits, byte| digits << 8 | i128::from(*byte));
    let (sign, digits) = (if digits < 0 { "-" } else { "" }, digits.unsigned_abs());
    let (one, width) = (10u128.pow(scale as u32), scale as usize);
    let text = match scale {
        0 => bumpalo::format!(in arena, "{}{}", sign, digits),
        _ => bumpalo::format!(in arena, "{0}{1}.{2:03$}", sign, digits / one, digits % one, width),
    };
    Ok(Value::Decimal(text.into_bump_str()))
}

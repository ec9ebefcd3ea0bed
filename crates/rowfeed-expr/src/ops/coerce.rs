//! Reads a value as the kind that an operation needs. Text counts if it spells one, and a JSON
//! scalar as what it holds. Anything else is a flaw that shows the value.

use rowfeed_model::convert::{self, Conversion};
use rowfeed_model::time::{Date, Timestamp, Zone, iso};
use rowfeed_model::{Flaw, Spelling, Type, Value, excerpt};

use super::{Context, decimal, json};
use crate::Outcome;

#[derive(Clone, Copy)]
pub enum Number<'a> {
    Int(i64),
    Decimal(&'a str),
    Float(f64),
}

impl<'a> Number<'a> {
    pub fn float(self) -> Outcome<f64> {
        match self {
            Self::Int(number) => Ok(number as f64),
            Self::Float(number) => Ok(number),
            Self::Decimal(digits) => match digits.parse::<f64>() {
                Ok(number) if number.is_finite() || decimal::special(digits).is_some() => {
                    Ok(number)
                }
                _ => Err(Flaw::new(format!("{} is out of range for a float", excerpt(digits)))),
            },
        }
    }

    pub fn value(self) -> Value<'a> {
        match self {
            Self::Int(number) => Value::Int(number),
            Self::Decimal(digits) => Value::Decimal(digits),
            Self::Float(number) => Value::Float(number),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Time {
    Date(Date),
    Wall(Timestamp),
    Instant(Timestamp),
}

impl Time {
    /// The moment, a wall-clock time being in `zone`.
    pub fn instant(self, zone: &Zone) -> Outcome<Timestamp> {
        match self {
            Self::Instant(instant) => Ok(instant),
            _ => zone.to_instant(self.wall(zone)?).ok_or_else(time_out_of_range),
        }
    }

    /// Two times on one scale: as moments if either is one, and else on the wall clock.
    pub fn beside(self, other: Self, zone: &Zone) -> Outcome<(Timestamp, Timestamp)> {
        match (self, other) {
            (Self::Instant(_), _) | (_, Self::Instant(_)) => {
                Ok((self.instant(zone)?, other.instant(zone)?))
            }
            _ => Ok((self.wall(zone)?, other.wall(zone)?)),
        }
    }

    /// What a clock in `zone` shows.
    pub fn wall(self, zone: &Zone) -> Outcome<Timestamp> {
        match self {
            Self::Date(date) => Ok(date.midnight()),
            Self::Wall(wall) => Ok(wall),
            Self::Instant(instant) => zone.to_wall(instant).ok_or_else(time_out_of_range),
        }
    }
}

pub fn time_out_of_range() -> Flaw {
    Flaw::new("the time is outside the years 1 to 9999")
}

pub fn is_time(value: Value) -> bool {
    matches!(value, Value::Date(_) | Value::Timestamp(_) | Value::Instant(_))
}

pub fn is_number(value: Value) -> bool {
    matches!(value, Value::Int(_) | Value::Decimal(_) | Value::Float(_))
}

impl<'a> Context<'a> {
    #[inline]
    pub fn number(self, value: Value<'a>) -> Outcome<Number<'a>> {
        self.spelled_number(value).ok_or_else(|| self.mismatch(value, "a number"))
    }

    #[inline]
    pub fn spelled_number(self, value: Value<'a>) -> Option<Number<'a>> {
        match value {
            Value::Int(number) => Some(Number::Int(number)),
            Value::Decimal(digits) => Some(Number::Decimal(digits)),
            Value::Float(number) => Some(Number::Float(number)),
            Value::Text(_) | Value::Untyped(..) | Value::Json(_) => {
                self.read_number(self.scalar(value))
            }
            _ => None,
        }
    }

    fn read_number(self, value: Value<'a>) -> Option<Number<'a>> {
        match convert::resolve(value, self.arena) {
            Value::Int(number) => Some(Number::Int(number)),
            Value::Decimal(digits) => Some(Number::Decimal(digits)),
            // Text, and cells that inference leaves as text, such as `007`.
            Value::Text(_) => match Conversion::to(Type::DECIMAL).apply(value, self.arena).ok()? {
                Value::Decimal(digits) => {
                    Some(digits.parse().map_or(Number::Decimal(digits), Number::Int))
                }
                _ => None,
            },
            _ => None,
        }
    }

    #[inline]
    pub fn integer(self, value: Value<'a>) -> Outcome<i64> {
        let whole = match self.number(value)? {
            Number::Int(number) => return Ok(number),
            number => Conversion::to(Type::Int64).apply(number.value(), self.arena),
        };
        match whole {
            Ok(Value::Int(number)) => Ok(number),
            _ => Err(self.mismatch(value, "an integer")),
        }
    }

    #[inline]
    pub fn time(self, value: Value<'a>) -> Outcome<Time> {
        self.spelled_time(value).ok_or_else(|| match is_number(value) {
            true => Flaw::new(format!(
                "{} is not a time: give its unit with from_epoch",
                self.shown(value)
            )),
            false => self.mismatch(value, "a time"),
        })
    }

    pub fn spelled_time(self, value: Value<'a>) -> Option<Time> {
        let value = match self.scalar(value) {
            Value::Instant(instant) => return Some(Time::Instant(instant)),
            Value::Text(text) => iso(text).unwrap_or(Value::Untyped(text, Spelling::default())),
            other => other,
        };
        match convert::resolve(value, self.arena) {
            Value::Date(date) => Some(Time::Date(date)),
            Value::Timestamp(wall) => Some(Time::Wall(wall)),
            Value::Instant(instant) => Some(Time::Instant(instant)),
            // Spellings that inference leaves as text, but that a time column takes.
            Value::Text(_) => {
                let conversion =
                    Conversion { zone: self.zone.clone(), ..Conversion::to(Type::INSTANT) };
                match conversion.apply(value, self.arena) {
                    Ok(Value::Instant(instant)) => Some(Time::Instant(instant)),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    #[inline]
    pub fn truth(self, value: Value<'a>) -> Outcome<Option<bool>> {
        let truth = match value {
            Value::Text(_) | Value::Untyped(..) | Value::Json(_) => {
                Conversion::to(Type::Bool).apply(self.scalar(value), self.arena).ok()
            }
            _ => Some(value),
        };
        match truth {
            Some(Value::Bool(truth)) => Ok(Some(truth)),
            Some(Value::Null) => Ok(None),
            _ => Err(self.mismatch(value, "true or false")),
        }
    }

    /// What a JSON scalar holds, and NULL for a blank cell. Other values pass.
    #[inline]
    pub fn scalar(self, value: Value<'a>) -> Value<'a> {
        match value {
            Value::Json(text) => json::value(text, self.arena).unwrap_or(value),
            Value::Untyped(cell, _) if cell.trim_ascii().is_empty() => Value::Null,
            _ => value,
        }
    }

    #[cold]
    pub fn mismatch(self, value: Value<'a>, needed: &str) -> Flaw {
        convert::ambiguity(value)
            .unwrap_or_else(|| Flaw::new(format!("{} is not {needed}", self.shown(value))))
    }

    /// The value and its kind, for a message.
    pub fn shown(self, value: Value<'a>) -> String {
        let kind = match value {
            Value::Null => return "NULL".into(),
            Value::Text(text) | Value::Untyped(text, _) => return format!("{:?}", excerpt(text)),
            Value::Bytes(bytes) => return format!("a string of {} bytes", bytes.len()),
            Value::Bool(_) => "boolean",
            Value::Int(_) | Value::Float(_) | Value::Decimal(_) => "number",
            Value::Date(_) => "date",
            Value::Timestamp(_) | Value::Instant(_) => "time",
            Value::Uuid(_) => "UUID",
            Value::Json(_) => "JSON",
        };
        format!("the {kind} {}", excerpt(self.text(value).unwrap_or("value")))
    }
}

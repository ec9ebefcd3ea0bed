//! The types that rowfeed gives to new columns, and how they widen.
//!
//! ```text
//!                            text
//!      ┌─────────┬────────┬───┴─────────┬──────┬──────┬──────┐
//!   decimal  timestamp  timestamptz  boolean  json  bytes  uuid
//!    ┌─┴──┐      │
//! bigint double date
//! ```

use bumpalo::Bump;

use super::number::{Number, Special};
use super::numeric::{fit_decimal, within_limits};
use super::spelled::Spelled;
use super::{Conversion, ambiguity, refuse};
use crate::time::spelled::iso;
use crate::{Flaw, Type, Value};

/// A type without its precision.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Bool,
    Int,
    Float,
    Decimal,
    Date,
    Timestamp,
    Instant,
    Uuid,
    Json,
    Bytes,
    Text,
}

impl Kind {
    #[inline]
    fn of_type(ty: &Type) -> Self {
        match ty {
            Type::Bool => Self::Bool,
            Type::Int16 | Type::Int32 | Type::Int64 => Self::Int,
            Type::Float32 | Type::Float64 => Self::Float,
            Type::Decimal(_) => Self::Decimal,
            Type::Date => Self::Date,
            Type::Timestamp { zoned: false, .. } => Self::Timestamp,
            Type::Timestamp { zoned: true, .. } => Self::Instant,
            Type::Uuid => Self::Uuid,
            Type::Json => Self::Json,
            Type::Bytes => Self::Bytes,
            Type::Text { .. } | Type::Array(_) | Type::Any | Type::Other => Self::Text,
        }
    }

    #[inline]
    fn of(spelled: &Spelled) -> Option<Self> {
        let Spelled::Value(value) = spelled else { return Some(Self::Decimal) };
        Some(match value {
            Value::Null => return None,
            Value::Bool(_) => Self::Bool,
            Value::Int(_) => Self::Int,
            Value::Float(_) => Self::Float,
            Value::Decimal(_) => Self::Decimal,
            Value::Date(_) => Self::Date,
            Value::Timestamp(_) => Self::Timestamp,
            Value::Instant(_) => Self::Instant,
            Value::Uuid(_) => Self::Uuid,
            Value::Json(_) => Self::Json,
            Value::Bytes(_) => Self::Bytes,
            Value::Text(_) | Value::Untyped(..) => Self::Text,
        })
    }

    fn to_type(self) -> Type {
        match self {
            Self::Bool => Type::Bool,
            Self::Int => Type::Int64,
            Self::Float => Type::Float64,
            Self::Decimal => Type::DECIMAL,
            Self::Date => Type::Date,
            Self::Timestamp => Type::TIMESTAMP,
            Self::Instant => Type::INSTANT,
            Self::Uuid => Type::Uuid,
            Self::Json => Type::Json,
            Self::Bytes => Type::Bytes,
            Self::Text => Type::TEXT,
        }
    }

    #[inline]
    fn join(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Int | Self::Float | Self::Decimal, Self::Int | Self::Float | Self::Decimal) => {
                Self::Decimal
            }
            (Self::Date | Self::Timestamp, Self::Date | Self::Timestamp) => Self::Timestamp,
            _ => Self::Text,
        }
    }
}

/// The one reading behind both inference and guessed columns, which therefore agree.
#[inline]
fn meaning(value: Value<'_>) -> Spelled<'_> {
    Spelled::Value(match value {
        Value::Untyped(cell, spelling) => return Spelled::read(cell, spelling),
        Value::Text(text) => iso(text).unwrap_or(value),
        Value::Decimal(text) => match Number::plain(text).filter(within_limits) {
            Some(number) => return Spelled::Decimal(number),
            None if Special::read(text).is_some() => value,
            None => Value::Text(text),
        },
        _ => value,
    })
}

/// The type of a new column for this value. `None` for NULL and for a blank cell.
pub fn infer(value: Value) -> Option<Type> {
    Kind::of(&meaning(value)).map(Kind::to_type)
}

/// The narrowest inferred type that holds both. Sizes and precisions are ignored.
pub fn widen(a: &Type, b: &Type) -> Type {
    Kind::of_type(a).join(Kind::of_type(b)).to_type()
}

/// Whether a guessed column of type `column` holds values of type `other` without widening.
pub fn holds(column: &Type, other: &Type) -> bool {
    let column = Kind::of_type(column);
    column.join(Kind::of_type(other)) == column
}

impl Conversion {
    /// Takes only values that leave the column's inferred type as it is.
    #[inline]
    pub(super) fn apply_guessed<'a>(
        &self,
        value: Value<'a>,
        arena: &'a Bump,
    ) -> Result<Value<'a>, Flaw> {
        let column = Kind::of_type(&self.ty);
        if column == Kind::Text {
            return self.apply_declared(value, arena);
        }
        let spelled = meaning(value);
        match Kind::of(&spelled) {
            None => Ok(Value::Null),
            Some(kind) if column.join(kind) != column => Err(self.misfit(value, kind)),
            Some(_) => match (spelled, &self.ty) {
                (Spelled::Value(int @ Value::Int(_)), Type::Int64) => Ok(int),
                (Spelled::Decimal(number), &Type::Decimal(digits)) => {
                    fit_decimal(value, number, digits, arena)
                }
                (Spelled::Value(time), Type::Date | Type::Timestamp { .. }) => {
                    self.fit_time(value, time)
                }
                (Spelled::Value(typed), _) => self.apply_declared(typed, arena),
                (Spelled::Decimal(_), _) => self.apply_declared(value, arena),
            },
        }
    }

    #[cold]
    fn misfit(&self, value: Value, kind: Kind) -> Flaw {
        ambiguity(value).unwrap_or_else(|| {
            refuse(
                value,
                format_args!("is {}, and the column was inferred as {}", kind.to_type(), self.ty),
            )
        })
    }
}

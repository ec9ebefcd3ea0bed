//! Comparison. Text takes the kind of the other side, and kinds that have no order between them
//! are a flaw, never a silent false.

use std::cmp::Ordering;

use rowfeed_model::convert::{self, Conversion};
use rowfeed_model::{Flaw, Type, Value};

use super::coerce::{Number, is_number, is_time};
use super::{Context, decimal, json};
use crate::Outcome;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Comparison {
    #[inline]
    pub fn apply<'a>(
        self,
        a: Value<'a>,
        b: Value<'a>,
        context: Context<'a>,
    ) -> Outcome<Option<bool>> {
        let ordering = match (a, b) {
            (Value::Int(a), Value::Int(b)) => a.cmp(&b),
            (Value::Text(a) | Value::Untyped(a, _), Value::Text(b)) => a.cmp(b),
            (Value::Null, _) | (_, Value::Null) => return Ok(None),
            (Value::Json(a), Value::Json(b)) if matches!(self, Self::Equal | Self::Unequal) => {
                return Ok(Some(json::equal(a, b, context)? == (self == Self::Equal)));
            }
            _ => match (context.scalar(a), context.scalar(b)) {
                (Value::Null, _) | (_, Value::Null) => return Ok(None),
                (a, b) => order(a, b, context)?,
            },
        };
        Ok(Some(match self {
            Self::Equal => ordering.is_eq(),
            Self::Unequal => ordering.is_ne(),
            Self::Less => ordering.is_lt(),
            Self::AtMost => ordering.is_le(),
            Self::Greater => ordering.is_gt(),
            Self::AtLeast => ordering.is_ge(),
        }))
    }
}

/// The order of two values that are not NULL.
pub fn order<'a>(a: Value<'a>, b: Value<'a>, context: Context<'a>) -> Outcome<Ordering> {
    let as_type = |ty, value| match value {
        Value::Text(_) | Value::Untyped(..) => Conversion::to(ty).apply(value, context.arena).ok(),
        _ => Some(value),
    };
    let ordering = match (a, b) {
        _ if is_number(a) || is_number(b) => {
            match (context.spelled_number(a), context.spelled_number(b)) {
                (Some(a), Some(b)) => Some(order_numbers(a, b)?),
                _ => None,
            }
        }
        _ if is_time(a) || is_time(b) => match (context.spelled_time(a), context.spelled_time(b)) {
            (Some(a), Some(b)) => Some(a.beside(b, context.zone).map(|(a, b)| a.cmp(&b))?),
            _ => None,
        },
        // Two cells are numbers or times if both spell one, and text otherwise.
        (Value::Untyped(x, _), Value::Untyped(y, _)) => {
            let (a, b) = (convert::resolve(a, context.arena), convert::resolve(b, context.arena));
            let alike = (is_number(a) && is_number(b)) || (is_time(a) && is_time(b));
            Some(if alike { order(a, b, context)? } else { x.cmp(y) })
        }
        (Value::Text(a) | Value::Untyped(a, _), Value::Text(b) | Value::Untyped(b, _)) => {
            Some(a.cmp(b))
        }
        (Value::Bool(_), _) | (_, Value::Bool(_)) => {
            match (as_type(Type::Bool, a), as_type(Type::Bool, b)) {
                (Some(Value::Bool(a)), Some(Value::Bool(b))) => Some(a.cmp(&b)),
                _ => None,
            }
        }
        (Value::Uuid(_), _) | (_, Value::Uuid(_)) => {
            match (as_type(Type::Uuid, a), as_type(Type::Uuid, b)) {
                (Some(Value::Uuid(a)), Some(Value::Uuid(b))) => Some(a.cmp(&b)),
                _ => None,
            }
        }
        _ => match (as_type(Type::Bytes, a), as_type(Type::Bytes, b)) {
            (Some(Value::Bytes(a)), Some(Value::Bytes(b))) => Some(a.cmp(b)),
            _ => None,
        },
    };
    ordering.ok_or_else(|| {
        convert::ambiguity(a).or_else(|| convert::ambiguity(b)).unwrap_or_else(|| {
            Flaw::new(format!("cannot compare {} with {}", context.shown(a), context.shown(b)))
        })
    })
}

fn order_numbers(a: Number, b: Number) -> Outcome<Ordering> {
    if let (Number::Int(a), Number::Int(b)) = (a, b) {
        return Ok(a.cmp(&b));
    }
    if let (Some(a), Some(b)) = (a.exact(), b.exact()) {
        return decimal::compare(a, b);
    }
    // As in PostgreSQL, NaN equals itself and is above every number.
    let (a, b) = (a.float()?, b.float()?);
    Ok(a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan())))
}

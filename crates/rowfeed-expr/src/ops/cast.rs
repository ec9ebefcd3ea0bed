//! `CAST`. A column's conversion refuses to lose anything, while a cast is the user's request to
//! round or cut. So a cast first does what PostgreSQL would, and leaves the rest to conversion.

use rowfeed_model::convert::Conversion;
use rowfeed_model::time::Zone;
use rowfeed_model::{Digits, Flaw, Type, Value, excerpt, json};

use super::Context;
use super::coerce::Number;
use super::decimal::{self, Rounding};
use crate::Outcome;

pub struct Cast {
    conversion: Conversion,
    /// Whether a value that does not convert gives NULL.
    lenient: bool,
}

impl Cast {
    pub fn new(ty: Type, lenient: bool, zone: &Zone) -> Self {
        Self { conversion: Conversion { zone: zone.clone(), ..Conversion::to(ty) }, lenient }
    }

    pub fn ty(&self) -> Option<Type> {
        Some(self.conversion.ty.clone()).filter(|ty| !matches!(ty, Type::Any | Type::Other))
    }

    pub fn apply<'a>(&self, value: Value<'a>, context: Context<'a>) -> Outcome<Value<'a>> {
        let cast = self.adjust(value, context).and_then(|value| self.convert(value, context));
        if self.lenient { Ok(cast.unwrap_or(Value::Null)) } else { cast }
    }

    fn convert<'a>(&self, value: Value<'a>, context: Context<'a>) -> Outcome<Value<'a>> {
        match (&self.conversion.ty, self.conversion.apply(value, context.arena)?) {
            // Conversion does not pad to the scale.
            (Type::Decimal(Digits::Fixed { scale, .. }), Value::Decimal(digits)) => {
                rounded(Number::Decimal(digits), *scale, context)
            }
            (_, converted) => Ok(converted),
        }
    }

    fn adjust<'a>(&self, value: Value<'a>, context: Context<'a>) -> Outcome<Value<'a>> {
        let ty = &self.conversion.ty;
        let value = if matches!(ty, Type::Text { .. } | Type::Json) {
            value
        } else {
            context.scalar(value)
        };
        Ok(match (ty, value) {
            (_, Value::Null) => Value::Null,
            (Type::Text { max_chars }, _) => {
                let text = context.text(value)?;
                let end = max_chars.and_then(|count| text.char_indices().nth(count as usize));
                Value::Text(end.map_or(text, |(end, _)| &text[..end]))
            }
            (Type::Int16 | Type::Int32 | Type::Int64, _) => whole(value, context)?,
            (Type::Bool, Value::Int(number)) => Value::Bool(number != 0),
            (Type::Date, _) => Value::Date(context.time(value)?.wall(context.zone)?.date()),
            (Type::Timestamp { zoned: false, .. }, _) => {
                Value::Timestamp(context.time(value)?.wall(context.zone)?)
            }
            (Type::Timestamp { zoned: true, .. }, _) => {
                Value::Instant(context.time(value)?.instant(context.zone)?)
            }
            (Type::Json, Value::Text(text) | Value::Untyped(text, _)) => match json::is_valid(text)
            {
                true => Value::Json(text.trim_ascii()),
                false => return Err(Flaw::new(format!("{:?} is not JSON", excerpt(text)))),
            },
            _ => value,
        })
    }
}

/// A decimal's half rounds away from zero, and a float's to even. Text must spell an integer.
fn whole<'a>(value: Value<'a>, context: Context<'a>) -> Outcome<Value<'a>> {
    match value {
        Value::Int(_) | Value::Text(_) => Ok(value),
        Value::Bool(truth) => Ok(Value::Int(truth.into())),
        _ => Ok(match context.number(value)? {
            Number::Float(number) => Value::Float(number.round_ties_even()),
            number => rounded(number, 0, context)?,
        }),
    }
}

fn rounded<'a>(number: Number<'a>, scale: i16, context: Context<'a>) -> Outcome<Value<'a>> {
    let Some(exact) = number.exact() else { return Ok(number.value()) };
    decimal::round(exact, scale.into(), Rounding::Nearest, context.arena).map(Value::Decimal)
}

//! `+ - * / %`. Integers stay integers and decimals stay exact; a float makes the result a float.

use rowfeed_model::time::Date;
use rowfeed_model::{Flaw, Value};

use super::Context;
use super::coerce::{Number, Time, time_out_of_range};
use super::decimal::{self, Exact};
use crate::Outcome;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl<'a> Number<'a> {
    /// `None` for a float, NaN or infinity.
    #[inline]
    pub fn exact(self) -> Option<Exact<'a>> {
        match self {
            Self::Int(number) => Some(Exact::Int(number)),
            Self::Decimal(digits) if decimal::special(digits).is_none() => {
                Some(Exact::Digits(digits))
            }
            _ => None,
        }
    }
}

impl Arithmetic {
    #[inline]
    pub fn apply<'a>(self, a: Value<'a>, b: Value<'a>, context: Context<'a>) -> Outcome<Value<'a>> {
        match (a, b) {
            (Value::Int(a), Value::Int(b)) => self.on_integers(a, b),
            (Value::Null, _) | (_, Value::Null) => Ok(Value::Null),
            _ => match (context.spelled_number(a), context.spelled_number(b)) {
                (Some(a), Some(b)) => self.on_numbers(a, b, context),
                _ => self.on_others(context.scalar(a), context.scalar(b), context),
            },
        }
    }

    #[inline]
    fn on_integers(self, a: i64, b: i64) -> Outcome<Value<'static>> {
        let (result, sign) = match self {
            Self::Divide | Self::Remainder if b == 0 => return Err(Flaw::new("division by zero")),
            Self::Add => (a.checked_add(b), '+'),
            Self::Subtract => (a.checked_sub(b), '-'),
            Self::Multiply => (a.checked_mul(b), '*'),
            Self::Divide => (a.checked_div(b), '/'),
            Self::Remainder => (Some(a.wrapping_rem(b)), '%'),
        };
        result
            .map(Value::Int)
            .ok_or_else(|| Flaw::new(format!("{a} {sign} {b} is out of range for bigint")))
    }

    fn on_numbers<'a>(self, a: Number, b: Number, context: Context<'a>) -> Outcome<Value<'a>> {
        match (a.exact(), b.exact()) {
            (Some(Exact::Int(a)), Some(Exact::Int(b))) => self.on_integers(a, b),
            (Some(a), Some(b)) => decimal::calculate(self, a, b, context.arena).map(Value::Decimal),
            _ => {
                let result = self.on_floats(a.float()?, b.float()?)?;
                Ok(match (a, b) {
                    (Number::Float(_), _) | (_, Number::Float(_)) => Value::Float(result),
                    _ => Value::Decimal(decimal::from_float(result, context.arena)?),
                })
            }
        }
    }

    fn on_floats(self, a: f64, b: f64) -> Outcome<f64> {
        let result = match self {
            Self::Divide | Self::Remainder if b == 0.0 && !a.is_nan() => {
                return Err(Flaw::new("division by zero"));
            }
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Remainder => a % b,
        };
        let vanished =
            matches!(self, Self::Multiply | Self::Divide) && result == 0.0 && a != 0.0 && b != 0.0;
        match a.is_finite() && b.is_finite() && (result.is_infinite() || vanished) {
            true => Err(Flaw::new(format!(
                "the result from {a:e} and {b:e} is out of range for a float"
            ))),
            false => Ok(result),
        }
    }

    /// Dates move by days, and differ by days.
    fn on_others<'a>(self, a: Value<'a>, b: Value<'a>, context: Context<'a>) -> Outcome<Value<'a>> {
        if a == Value::Null || b == Value::Null {
            return Ok(Value::Null);
        }
        let moved = |date: Date, days: i64| {
            let moved = date.midnight().plus_seconds(days.saturating_mul(86_400));
            moved.map(|time| Value::Date(time.date())).ok_or_else(time_out_of_range)
        };
        match (self, context.spelled_time(a), context.spelled_time(b)) {
            (Self::Add, Some(Time::Date(date)), None) => moved(date, context.integer(b)?),
            (Self::Add, None, Some(Time::Date(date))) => moved(date, context.integer(a)?),
            (Self::Subtract, Some(Time::Date(date)), None) => {
                moved(date, context.integer(b)?.saturating_neg())
            }
            (Self::Subtract, Some(Time::Date(a)), Some(Time::Date(b)))
                if a.is_finite() && b.is_finite() =>
            {
                Ok(Value::Int(i64::from(a.days) - i64::from(b.days)))
            }
            (Self::Add | Self::Subtract, x, y) if x.is_some() || y.is_some() => {
                Err(Flaw::new(format!(
                    "cannot calculate with {} and {}: add an INTERVAL, or take extract(epoch FROM a - b)",
                    context.shown(a),
                    context.shown(b)
                )))
            }
            _ => {
                let culprit = if context.spelled_number(a).is_none() { a } else { b };
                Err(context.mismatch(culprit, "a number"))
            }
        }
    }
}

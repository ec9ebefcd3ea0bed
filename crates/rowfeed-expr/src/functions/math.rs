//! Mathematical functions. Rounding keeps a decimal exact; roots, powers and logarithms are floats.

use std::cmp::Ordering;

use rowfeed_model::{Flaw, Value};

use super::{Args, FLOAT, Function, VARIES};
use crate::Outcome;
use crate::ops::coerce::Number;
use crate::ops::decimal::{self, Exact, Rounding};
use crate::ops::{Arithmetic, order};

pub static FUNCTIONS: &[Function] = &[
    Function::new(&["abs"], 1..=1, VARIES, abs),
    Function::new(&["sign"], 1..=1, VARIES, sign),
    Function::new(&["round"], 1..=2, VARIES, |args| {
        round(args, Rounding::Nearest, f64::round_ties_even)
    }),
    Function::new(&["trunc"], 1..=2, VARIES, |args| round(args, Rounding::TowardZero, f64::trunc)),
    Function::new(&["floor"], 1..=1, VARIES, |args| round(args, Rounding::Down, f64::floor)),
    Function::new(&["ceil", "ceiling"], 1..=1, VARIES, |args| round(args, Rounding::Up, f64::ceil)),
    Function::new(&["mod"], 2..=2, VARIES, |args| {
        Arithmetic::Remainder.apply(args.value(0), args.value(1), args.context)
    }),
    Function::new(&["power", "pow"], 2..=2, FLOAT, |args| {
        let base = args.float(0)?;
        real("power", args, base.powf(args.float(1)?), base == 0.0)
    }),
    Function::new(&["sqrt"], 1..=1, FLOAT, |args| real("sqrt", args, args.float(0)?.sqrt(), true)),
    Function::new(&["exp"], 1..=1, FLOAT, |args| real("exp", args, args.float(0)?.exp(), false)),
    Function::new(&["ln"], 1..=1, FLOAT, |args| real("ln", args, args.float(0)?.ln(), true)),
    Function::new(&["log", "log10"], 1..=1, FLOAT, |args| {
        real("log", args, args.float(0)?.log10(), true)
    }),
    Function::new(&["log"], 2..=2, FLOAT, |args| {
        let base = args.float(0)?;
        real("log", args, args.float(1)?.log2() / base.log2(), base != 0.0)
    }),
];

fn abs<'a>(args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    match args.number(0)? {
        Number::Int(number) => Arithmetic::Multiply.apply(
            Value::Int(number),
            Value::Int(number.signum()),
            args.context,
        ),
        Number::Decimal(digits) => Ok(Value::Decimal(digits.trim_start_matches('-'))),
        Number::Float(number) => Ok(Value::Float(number.abs())),
    }
}

fn sign<'a>(args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let number = args.number(0)?;
    Ok(match (number, order(number.value(), Value::Int(0), args.context)?) {
        (Number::Float(number), _) if number.is_nan() => Value::Float(0.0),
        (Number::Float(_), sign) => Value::Float(f64::from(sign as i8)),
        (Number::Decimal("NaN"), _) => number.value(),
        (_, Ordering::Less) => Value::Decimal("-1"),
        (_, Ordering::Equal) => Value::Decimal("0"),
        (_, Ordering::Greater) => Value::Decimal("1"),
    })
}

/// An integer's result is a decimal, so that dividing it keeps the fraction, as in PostgreSQL.
fn round<'a>(
    args: &Args<'_, 'a>,
    rounding: Rounding,
    on_float: fn(f64) -> f64,
) -> Outcome<Value<'a>> {
    let (number, places, arena) =
        (args.number(0)?, args.optional(1, Args::integer)?, args.context.arena);
    let exact = match (number, number.exact()) {
        (_, Some(exact)) => exact,
        (Number::Float(number), _) if places.is_none() => {
            return Ok(Value::Float(on_float(number)));
        }
        (Number::Float(number), _) if number.is_finite() => {
            Exact::Digits(decimal::from_float(number, arena)?)
        }
        _ => return Ok(number.value()),
    };
    decimal::round(exact, places.unwrap_or(0), rounding, arena).map(Value::Decimal)
}

/// Refuses what a float function gives outside its domain, or for a result that no float holds.
fn real(name: &str, args: &Args, result: f64, may_be_zero: bool) -> Outcome<Value<'static>> {
    if result.is_finite() && (may_be_zero || result != 0.0) {
        return Ok(Value::Float(result));
    }
    let operands =
        (0..args.values.len()).map(|position| args.float(position)).collect::<Outcome<Vec<_>>>()?;
    let passed_on = |operand: &f64| operand.is_nan() || (operand.is_infinite() && !result.is_nan());
    if operands.iter().any(passed_on) {
        return Ok(Value::Float(result));
    }
    let operands: Vec<_> = operands.iter().map(|operand| format!("{operand:?}")).collect();
    Err(Flaw::new(format!("{name}({}) is undefined or out of range", operands.join(", "))))
}

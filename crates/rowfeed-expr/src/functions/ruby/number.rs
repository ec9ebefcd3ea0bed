//! Integer and Float, and the conversions to them.

use rowfeed_model::{Flaw, Value};

use super::string::is_space;
use super::{Object, beyond, raise};
use crate::Outcome;
use crate::functions::{Args, Function};

pub static FUNCTIONS: &[Function] = &[
    Function::method(&["/"], 1..=1, |own, args| {
        arithmetic(Operator::Divide, own, args.object(1)?, args)
    }),
    Function::method(&["%"], 1..=1, |own, args| match own {
        Object::String(_) => Err(beyond("a format that is not a literal")),
        _ => arithmetic(Operator::Modulo, own, args.object(1)?, args),
    }),
    Function::method(&["-@"], 0..=0, |own, args| match own {
        Object::String(text) => Ok(Value::Text(text)),
        _ => signed(own, args, i64::checked_neg, |float| -float),
    }),
    Function::method(&["abs"], 0..=0, |own, args| signed(own, args, i64::checked_abs, f64::abs)),
    Function::method(&["floor"], 0..=0, |own, args| whole(own, args, f64::floor)),
    Function::method(&["ceil"], 0..=0, |own, args| whole(own, args, f64::ceil)),
    Function::method(&["round"], 0..=0, |own, args| whole(own, args, f64::round)),
    Function::method(&["round"], 1..=1, round),
    Function::method(&["zero?"], 0..=0, |own, args| sign_is(own, args, |n| n == 0.0)),
    Function::method(&["positive?"], 0..=0, |own, args| sign_is(own, args, |n| n > 0.0)),
    Function::method(&["negative?"], 0..=0, |own, args| sign_is(own, args, |n| n < 0.0)),
    Function::method(&["even?"], 0..=0, |own, args| parity_is(own, args, 0)),
    Function::method(&["odd?"], 0..=0, |own, args| parity_is(own, args, 1)),
    Function::method(&["to_i"], 0..=0, to_i),
    Function::method(&["to_f"], 0..=0, to_f),
];

#[derive(Clone, Copy)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
}

fn too_big() -> Flaw {
    beyond("an Integer past 64 bits")
}

pub(super) fn arithmetic<'a>(
    operator: Operator,
    a: Object<'a>,
    b: Object<'a>,
    args: &Args<'_, 'a>,
) -> Outcome<Value<'a>> {
    let (a, b) = match (a, b) {
        (Object::Integer(a), Object::Integer(b)) => return on_integers(operator, a, b),
        (Object::Integer(a), Object::Float(b)) => (a as f64, b),
        (Object::Float(a), Object::Integer(b)) => (a, b as f64),
        (Object::Float(a), Object::Float(b)) => (a, b),
        (Object::Integer(_) | Object::Float(_), Object::Big(_)) => return Err(too_big()),
        (Object::Integer(_) | Object::Float(_), _) => {
            let message = format!("{} can't be coerced into {}", b.described(), a.class());
            return Err(raise("TypeError", message));
        }
        _ => return Err(args.undefined(a)),
    };
    Ok(Value::Float(match operator {
        Operator::Add => a + b,
        Operator::Subtract => a - b,
        Operator::Multiply => a * b,
        Operator::Divide => a / b,
        Operator::Modulo if b == 0.0 => return Err(beyond("a Float modulo zero")),
        Operator::Modulo if a % b * b < 0.0 => a % b + b,
        Operator::Modulo => a % b,
    }))
}

/// Division rounds down, and a remainder has the divisor's sign.
fn on_integers(operator: Operator, a: i64, b: i64) -> Outcome<Value<'static>> {
    let overshoots = || a.checked_rem(b).is_some_and(|rest| rest != 0 && (rest < 0) != (b < 0));
    let result = match operator {
        Operator::Add => a.checked_add(b),
        Operator::Subtract => a.checked_sub(b),
        Operator::Multiply => a.checked_mul(b),
        _ if b == 0 => return Err(raise("ZeroDivisionError", "divided by 0")),
        Operator::Divide => a.checked_div(b).map(|quotient| quotient - i64::from(overshoots())),
        Operator::Modulo => a.checked_rem(b).map(|rest| if overshoots() { rest + b } else { rest }),
    };
    result.map(Value::Int).ok_or_else(too_big)
}

fn signed<'a>(
    own: Object<'a>,
    args: &Args,
    of_integer: fn(i64) -> Option<i64>,
    of_float: fn(f64) -> f64,
) -> Outcome<Value<'a>> {
    match own {
        Object::Integer(int) => of_integer(int).map(Value::Int).ok_or_else(too_big),
        Object::Float(float) => Ok(Value::Float(of_float(float))),
        _ => Err(args.undefined(own)),
    }
}

fn whole<'a>(own: Object<'a>, args: &Args, round: fn(f64) -> f64) -> Outcome<Value<'a>> {
    match own {
        Object::Integer(int) => Ok(Value::Int(int)),
        Object::Float(float) if !float.is_finite() => Err(raise("FloatDomainError", float)),
        Object::Float(float) if float.abs() < 9e18 => Ok(Value::Int(round(float) as i64)),
        Object::Float(_) => Err(too_big()),
        Object::Time(_) => Err(args.declined(own)),
        _ => Err(args.undefined(own)),
    }
}

fn round<'a>(own: Object<'a>, args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    match (own, args.value(1)) {
        (_, Value::Int(0)) | (Object::Integer(_), Value::Int(1..=14)) => {
            whole(own, args, f64::round)
        }
        (Object::Float(float), Value::Int(places @ 1..=14)) => {
            let (size, scale) = (float.abs(), 10_f64.powi(places as i32));
            let units = (size * scale).round();
            if !(0.0..1e15).contains(&units) {
                return Err(args.declined(own));
            }
            // Ruby drops the sign of what is far too small to count.
            if size > 0.0 && size < 0.5_f64.powi(4 * places as i32 + 4) {
                return Ok(Value::Float(0.0));
            }
            // The product may have been rounded down across the half.
            let units = if (units + 0.5) / scale <= size { units + 1.0 } else { units };
            Ok(Value::Float((units / scale).copysign(float)))
        }
        (Object::Integer(_) | Object::Float(_) | Object::Time(_), _) => Err(args.declined(own)),
        _ => Err(args.undefined(own)),
    }
}

fn sign_is<'a>(own: Object<'a>, args: &Args, holds: fn(f64) -> bool) -> Outcome<Value<'a>> {
    match own {
        Object::Integer(int) => Ok(Value::Bool(holds(int as f64))),
        Object::Float(float) => Ok(Value::Bool(holds(float))),
        _ => Err(args.undefined(own)),
    }
}

fn parity_is<'a>(own: Object<'a>, args: &Args, parity: i64) -> Outcome<Value<'a>> {
    match own {
        Object::Integer(int) => Ok(Value::Bool(int & 1 == parity)),
        _ => Err(args.undefined(own)),
    }
}

fn to_i<'a>(own: Object<'a>, args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    match own {
        Object::Nil => Ok(Value::Int(0)),
        Object::Big(digits) => Ok(Value::Decimal(digits)),
        Object::Time(time) => Ok(Value::Int(time.instant.seconds)),
        Object::String(text) => match leading_number(text, false)? {
            Some(digits) => digits.parse().map(Value::Int).map_err(|_| too_big()),
            None => Ok(Value::Int(0)),
        },
        _ => whole(own, args, f64::trunc),
    }
}

fn to_f<'a>(own: Object<'a>, args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    Ok(Value::Float(match own {
        Object::Nil => 0.0,
        Object::Integer(int) => int as f64,
        Object::Float(float) => float,
        Object::Time(time) => time.exact()? as f64 / 1e9,
        Object::String(text) => {
            leading_number(text, true)?.and_then(|digits| digits.parse().ok()).unwrap_or(0.0)
        }
        _ => return Err(args.undefined(own)),
    }))
}

/// The number with which a string starts. Underscores and radix prefixes are declined.
fn leading_number(text: &str, is_float: bool) -> Outcome<Option<&str>> {
    let text = text.trim_start_matches(is_space);
    let bytes = text.as_bytes();
    let past_sign = |at| at + usize::from(matches!(bytes.get(at), Some(b'+' | b'-')));
    let past_digits = |at: usize| {
        let digits = bytes.iter().skip(at).take_while(|byte| byte.is_ascii_digit()).count();
        (digits > 0).then_some(at + digits)
    };
    let start = past_sign(0);
    let mut end = past_digits(start).unwrap_or(start);
    if is_float && bytes.get(end) == Some(&b'.') {
        end = past_digits(end + 1).unwrap_or(end);
    }
    if is_float && end > start && matches!(bytes.get(end), Some(b'e' | b'E')) {
        end = past_digits(past_sign(end + 1)).unwrap_or(end);
    }
    let (number, rest) = bytes.split_at(end);
    let is_odd = matches!(
        (&number[start..], rest),
        (_, [b'_', ..] | [b'.', b'e' | b'E', ..])
            | (b"0", [b'd' | b'D' | b'x' | b'X', ..])
            | ([b'.', ..], _)
    );
    if is_odd || number.len() > 40 {
        return Err(beyond(format!("the number in {:?}", rowfeed_model::excerpt(text))));
    }
    Ok((end > start).then(|| &text[..end]))
}

//! Operators, and what every object answers to.

use std::cmp::Ordering;

use bumpalo::collections::String as ArenaString;
use rowfeed_model::Value;

use super::number::{Operator, arithmetic};
use super::{Object, beyond, is_truthy, no_conversion, raise};
use crate::Outcome;
use crate::functions::{Args, Function, MANY};
use crate::ops::check_length;

pub static FUNCTIONS: &[Function] = &[
    Function::method(&["nil?"], 0..=0, |own, _| Ok(Value::Bool(matches!(own, Object::Nil)))),
    Function::method(&["!="], 1..=1, |own, args| Ok(Value::Bool(!args.equal(own, args.value(1))?))),
    Function::method(&["<"], 1..=1, |own, args| compare(own, args, Ordering::is_lt)),
    Function::method(&["<="], 1..=1, |own, args| compare(own, args, Ordering::is_le)),
    Function::method(&[">"], 1..=1, |own, args| compare(own, args, Ordering::is_gt)),
    Function::method(&[">="], 1..=1, |own, args| compare(own, args, Ordering::is_ge)),
    Function::method(&["-"], 1..=1, subtract),
    Function::method(&["*"], 1..=1, multiply),
    Function::method(&["to_s"], 0..=0, |own, args| own.to_s(args.context).map(Value::Text)),
];

/// Takes a whole chain, `a + b + c`, so that its text is built once.
pub static ADD: Function = Function::form(&["+"], 2..=MANY, add);
pub static EQUAL: Function =
    Function::method(&["=="], 1..=1, |own, args| args.equal(own, args.value(1)).map(Value::Bool));
pub static TRUTHY: Function =
    Function::form(&["a condition"], 1..=1, |args| Ok(Value::Bool(is_truthy(args.value(0)))));
pub static INTERPOLATE: Function = Function::form(&["interpolation"], 0..=MANY, |args| {
    args.build(|out| args.values.iter().try_for_each(|part| args.open(*part)?.write(out)))
});
pub static RAISE: Function =
    Function::form(&["raise"], 1..=1, |args| Err(raise("RuntimeError", args.string(0)?)));

/// The class is given by its name.
pub static IS_A: Function = Function::method(&["is_a?"], 1..=1, |own, args| {
    let wanted = args.string(1)?;
    let is_numeric = matches!(own.class(), "Integer" | "Float");
    Ok(Value::Bool(own.class() == wanted || (is_numeric && wanted == "Numeric")))
});

/// `when low..high` and `when low...high`, between numbers. An end may be nil.
pub static COVERS: Function =
    Function::method(&["when"], 2..=2, |own, args| covers(own, args, Ordering::is_le));
pub static COVERS_UNTIL: Function =
    Function::method(&["when"], 2..=2, |own, args| covers(own, args, Ordering::is_lt));

impl<'a> Args<'_, 'a> {
    /// The parser's limit on nesting bounds the recursion.
    pub(super) fn equal(&self, a: Object<'a>, b: Value<'a>) -> Outcome<bool> {
        match (a, self.open(b)?) {
            (Object::Nil, Object::Nil) => Ok(true),
            (Object::Bool(a), Object::Bool(b)) => Ok(a == b),
            (Object::String(a), Object::String(b)) => Ok(a == b),
            (Object::Array(a), Object::Array(b)) if a.len() == b.len() => {
                self.all_equal(a.iter().copied().zip(b.iter().copied()))
            }
            (Object::Hash(a), Object::Hash(b)) if a.len() == b.len() => {
                let [a, b] = [a, b].map(|members| {
                    let members = self.context.arena.alloc_slice_copy(members);
                    members.sort_unstable_by_key(|member| member.name);
                    &*members
                });
                Ok(a.iter().zip(b).all(|(a, b)| a.name == b.name)
                    && self.all_equal(a.iter().zip(b).map(|(a, b)| (a.value, b.value)))?)
            }
            (a, b) => Ok(self.order(a, b)? == Some(Ordering::Equal)),
        }
    }

    fn all_equal(&self, pairs: impl Iterator<Item = (Value<'a>, Value<'a>)>) -> Outcome<bool> {
        for (a, b) in pairs {
            if !self.equal(self.open(a)?, b)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// `<=>` of numbers, strings and times.
    pub(super) fn order(&self, a: Object, b: Object) -> Outcome<Option<Ordering>> {
        use Object::{Big, Binary, Float, Integer, String, Time};
        let is_exact = |int: i64| int.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS;
        Ok(match (a, b) {
            (Integer(a), Integer(b)) => Some(a.cmp(&b)),
            (Float(a), Float(b)) => a.partial_cmp(&b),
            (Integer(a), Float(b)) if is_exact(a) => (a as f64).partial_cmp(&b),
            (Float(a), Integer(b)) if is_exact(b) => a.partial_cmp(&(b as f64)),
            (String(a), String(b)) => Some(a.cmp(b)),
            (Time(a), Time(b)) => Some(a.exact()?.cmp(&b.exact()?)),
            (Integer(_) | Big(_) | Float(_), Integer(_) | Big(_) | Float(_))
            | (String(_) | Binary(_), String(_) | Binary(_)) => return Err(self.declined(a)),
            _ => None,
        })
    }
}

fn compare<'a>(
    own: Object<'a>,
    args: &Args<'_, 'a>,
    holds: fn(Ordering) -> bool,
) -> Outcome<Value<'a>> {
    let other = args.object(1)?;
    match (args.order(own, other)?, own, other) {
        (Some(order), ..) => Ok(Value::Bool(holds(order))),
        (_, Object::Integer(_) | Object::Float(_), Object::Integer(_) | Object::Float(_)) => {
            Ok(Value::Bool(false))
        }
        (_, Object::Nil | Object::Bool(_) | Object::Array(_), _) => Err(args.undefined(own)),
        (_, Object::Hash(_), _) => Err(args.declined(own)),
        _ => {
            let (own, other) = (own.class(), other.described());
            Err(raise("ArgumentError", format!("comparison of {own} with {other} failed")))
        }
    }
}

fn covers<'a>(
    own: Object<'a>,
    args: &Args<'_, 'a>,
    is_below_end: fn(Ordering) -> bool,
) -> Outcome<Value<'a>> {
    let within = |position, holds: fn(Ordering) -> bool| match args.object(position)? {
        Object::Nil => Ok(true),
        end => args.order(own, end).map(|order| order.is_some_and(holds)),
    };
    Ok(Value::Bool(within(1, Ordering::is_ge)? && within(2, is_below_end)?))
}

fn add<'a>(args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let first = args.object(0)?;
    if let Object::String(_) = first {
        let mut length = 0;
        for position in 0..args.values.len() {
            length += args.string(position)?.len();
        }
        check_length(length)?;
        let mut joined = ArenaString::with_capacity_in(length, args.context.arena);
        for position in 0..args.values.len() {
            joined.push_str(args.string(position)?);
        }
        return Ok(Value::Text(joined.into_bump_str()));
    }
    (1..args.values.len()).try_fold(args.value(0), |sum, position| {
        match (args.open(sum)?, args.object(position)?) {
            (Object::Array(a), Object::Array(b)) => args.array(a.iter().chain(b).copied()),
            (Object::Array(_), other) => Err(no_conversion(other, "Array")),
            (Object::Time(time), seconds) => time.plus(seconds, 1),
            (a, b) => arithmetic(Operator::Add, a, b, args),
        }
    })
}

fn subtract<'a>(own: Object<'a>, args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    match (own, args.object(1)?) {
        (Object::Time(a), Object::Time(b)) => {
            Ok(Value::Float((a.exact()? - b.exact()?) as f64 / 1e9))
        }
        (Object::Time(time), seconds) => time.plus(seconds, -1),
        (Object::Array(kept), Object::Array(unwanted)) => {
            let mut seen = args.identities(unwanted)?;
            seen.sort_unstable();
            let identities = args.identities(kept)?;
            let kept =
                kept.iter().zip(identities).filter(|(_, id)| seen.binary_search(id).is_err());
            args.array(kept.map(|(element, _)| *element))
        }
        (Object::Array(_), other) => Err(no_conversion(other, "Array")),
        (a, b) => arithmetic(Operator::Subtract, a, b, args),
    }
}

fn multiply<'a>(own: Object<'a>, args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    match own {
        Object::String(text) => {
            let times = usize::try_from(args.int(1)?)
                .map_err(|_| raise("ArgumentError", "negative argument"))?;
            let length = text.len().saturating_mul(times);
            check_length(length)?;
            args.build(|out| {
                out.extend(text.bytes().cycle().take(length));
                Ok(())
            })
        }
        Object::Array(_) => Err(beyond("`*` of an Array")),
        _ => arithmetic(Operator::Multiply, own, args.object(1)?, args),
    }
}

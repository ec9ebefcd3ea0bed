//! A value as Ruby sees it. Between nodes it is a [`Value`]; a method opens it, one level deep.

use std::io::Write;

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;
use rowfeed_model::{Field, Value, convert, json};

use super::beyond;
use super::json::{Purpose, write_json};
use super::time::Time;
use crate::ops::{Context, append};
use crate::{Argument, Outcome};

#[derive(Clone, Copy)]
pub enum Object<'a> {
    Nil,
    Bool(bool),
    Integer(i64),
    /// The digits of an integer past 64 bits.
    Big(&'a str),
    Float(f64),
    String(&'a str),
    /// A string that is not UTF-8.
    Binary(&'a [u8]),
    Time(Time),
    Array(&'a [Value<'a>]),
    /// Its keys are strings, and distinct.
    Hash(&'a [Field<'a>]),
}

/// Every value from outside a block passes through here. What Ruby has no class for is a string.
#[inline]
pub fn admit<'a>(value: Value<'a>, arena: &'a Bump) -> Outcome<Value<'a>> {
    match value {
        Value::Json(json) if !json.starts_with(['{', '[']) => json::parse(json, arena),
        Value::Date(_) | Value::Timestamp(_) | Value::Uuid(_) => {
            convert::text(value, arena).map(Value::Text)
        }
        _ => Ok(value),
    }
}

#[inline]
pub fn is_truthy(value: Value) -> bool {
    !matches!(value, Value::Null | Value::Bool(false))
}

impl<'a> Object<'a> {
    #[inline]
    pub fn of(value: Value<'a>, arena: &'a Bump) -> Outcome<Self> {
        match value {
            Value::Text(text) | Value::Untyped(text, _) => Ok(Self::String(text)),
            Value::Int(int) => Ok(Self::Integer(int)),
            Value::Null => Ok(Self::Nil),
            Value::Bool(truth) => Ok(Self::Bool(truth)),
            _ => Self::read(value, arena),
        }
    }

    fn read(value: Value<'a>, arena: &'a Bump) -> Outcome<Self> {
        Ok(match value {
            Value::Float(float) => Self::Float(float),
            Value::Decimal(digits) if digits.bytes().all(|c| c == b'-' || c.is_ascii_digit()) => {
                digits.parse().map_or(Self::Big(digits), Self::Integer)
            }
            Value::Decimal(digits) => Self::Float(digits.parse().unwrap_or(f64::NAN)),
            Value::Bytes(bytes) => str::from_utf8(bytes).map_or(Self::Binary(bytes), Self::String),
            Value::Instant(instant) => Self::Time(Time::local(instant)?),
            Value::Uuid(packed) => Self::Time(Time::unpack(packed)),
            Value::Json(array) if array.starts_with('[') => {
                let mut elements = ArenaVec::with_capacity_in(8, arena);
                json::elements(array, arena, |element| elements.push(element))?;
                Self::Array(elements.into_bump_slice())
            }
            Value::Json(object) => {
                let mut members = ArenaVec::with_capacity_in(8, arena);
                json::members(object, arena, |name, value| members.push(Field { name, value }))?;
                Self::hash(members)
            }
            _ => Self::String(convert::text(value, arena)?),
        })
    }

    pub fn of_argument(argument: Argument<'_, 'a>, arena: &'a Bump) -> Outcome<Self> {
        Ok(match argument {
            Argument::Value(value) => Self::of(admit(value, arena)?, arena)?,
            Argument::Record(fields) => {
                let mut members = ArenaVec::new_in(arena);
                members.extend_from_slice_copy(fields);
                for member in &mut members {
                    member.value = admit(member.value, arena)?;
                }
                Self::hash(members)
            }
            Argument::Names(fields) => {
                Self::Array(arena.alloc_slice_fill_iter(fields.iter().map(|f| Value::Text(f.name))))
            }
            Argument::Row(fields) => Self::Array(
                arena.alloc_slice_try_fill_iter(fields.iter().map(|f| admit(f.value, arena)))?,
            ),
        })
    }

    /// A repeated key keeps its first place and takes its last value.
    pub fn hash(mut members: ArenaVec<'a, Field<'a>>) -> Self {
        if may_repeat(&members) {
            let mut order = ArenaVec::from_iter_in(0..members.len(), members.bump());
            order.sort_unstable_by_key(|&place| (members[place].name, place));
            let mut is_kept = bumpalo::vec![in members.bump(); true; members.len()];
            order.dedup_by(|&mut later, &mut first| {
                let repeats = members[later].name == members[first].name;
                if repeats {
                    (members[first].value, is_kept[later]) = (members[later].value, false);
                }
                repeats
            });
            let mut is_kept = is_kept.iter();
            members.retain(|_| is_kept.next() == Some(&true));
        }
        Self::Hash(members.into_bump_slice())
    }

    /// Closes it again, for the next node.
    pub fn value(self, context: Context<'a>) -> Outcome<Value<'a>> {
        self.close(Purpose::Keep, context)
    }

    /// Closes it as the result of a block.
    #[inline]
    pub fn result(self, context: Context<'a>) -> Outcome<Value<'a>> {
        match self {
            Self::String(text) => Ok(Value::Text(text)),
            Self::Time(time) => Ok(Value::Instant(time.instant)),
            _ => self.close(Purpose::Generate, context),
        }
    }

    pub(super) fn close(self, purpose: Purpose, context: Context<'a>) -> Outcome<Value<'a>> {
        Ok(match self {
            Self::Nil => Value::Null,
            Self::Bool(truth) => Value::Bool(truth),
            Self::Integer(int) => Value::Int(int),
            Self::Big(digits) => Value::Decimal(digits),
            Self::Float(float) => Value::Float(float),
            Self::String(text) => Value::Text(text),
            Self::Binary(bytes) => Value::Bytes(bytes),
            Self::Time(time) => time.value(),
            Self::Array(_) | Self::Hash(_) => {
                Value::Json(context.build(|out| write_json(self, purpose, context.arena, out))?)
            }
        })
    }

    #[inline]
    pub fn to_s(self, context: Context<'a>) -> Outcome<&'a str> {
        match self {
            Self::String(text) => Ok(text),
            Self::Integer(int) => Ok(context.arena.alloc_str(itoa::Buffer::new().format(int))),
            _ => context.build(|out| self.write(out)),
        }
    }

    /// Appends its `to_s`. That of an array or a hash depends on Ruby's version.
    pub(super) fn write(self, out: &mut Vec<u8>) -> Outcome<()> {
        match self {
            Self::Nil => Ok(()),
            Self::Bool(truth) => append(out, if truth { "true" } else { "false" }),
            Self::Integer(int) => append(out, itoa::Buffer::new().format(int)),
            Self::Big(text) | Self::String(text) => append(out, text),
            Self::Float(float) => write_float(float, out),
            Self::Time(time) => time.write(out),
            Self::Binary(_) => Err(beyond("`to_s` of a String that is not UTF-8")),
            Self::Array(_) | Self::Hash(_) => {
                Err(beyond("`to_s` of an Array or a Hash (did you mean `to_json`?)"))
            }
        }
    }

    pub fn class(self) -> &'static str {
        match self {
            Self::Nil => "NilClass",
            Self::Bool(true) => "TrueClass",
            Self::Bool(false) => "FalseClass",
            Self::Integer(_) | Self::Big(_) => "Integer",
            Self::Float(_) => "Float",
            Self::String(_) | Self::Binary(_) => "String",
            Self::Time(_) => "Time",
            Self::Array(_) => "Array",
            Self::Hash(_) => "Hash",
        }
    }

    /// What Ruby's messages call it.
    pub(super) fn described(self) -> &'static str {
        match self {
            Self::Nil => "nil",
            Self::Bool(true) => "true",
            Self::Bool(false) => "false",
            _ => self.class(),
        }
    }
}

/// A quick "no" for nearly every record: keys are compared only if their ends and lengths clash.
fn may_repeat(members: &[Field]) -> bool {
    let mut seen = 0_u128;
    members.len() > 64
        || members.iter().enumerate().any(|(place, Field { name, .. })| {
            let last = name.bytes().last().unwrap_or(0);
            let bit = 1 << ((name.len() * 29 + usize::from(last)) % 128);
            let clashes = seen & bit != 0;
            seen |= bit;
            clashes && members[..place].iter().any(|earlier| earlier.name == *name)
        })
}

/// `Float#to_s`: the shortest digits, always with a fraction.
fn write_float(float: f64, out: &mut Vec<u8>) -> Outcome<()> {
    let size = float.abs();
    if !size.is_finite() {
        let infinity = if float < 0.0 { "-Infinity" } else { "Infinity" };
        return append(out, if float.is_nan() { "NaN" } else { infinity });
    }
    let mut buffer = zmij::Buffer::new();
    let shortest = buffer.format_finite(float);
    if size == 0.0 || (1e-4..1e15).contains(&size) || (size > 1.0 && size.fract() != 0.0) {
        return append(out, shortest);
    }
    let (mantissa, exponent) = shortest.split_once('e').unwrap_or((shortest, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let whole = whole.trim_start_matches('-');
    let digits = || whole.bytes().chain(fraction.bytes());
    let zeros = digits().take_while(|&digit| digit == b'0').count();
    let exponent = exponent.parse().unwrap_or(0) + whole.len() as i32 - zeros as i32 - 1;

    out.extend((float < 0.0).then_some(b'-'));
    let point = out.len() + 1;
    out.extend(digits().skip(zeros).chain(*b"0"));
    out.insert(point, b'.');
    while out.len() > point + 2 && out.ends_with(b"0") {
        out.pop();
    }
    let _ = write!(out, "e{exponent:+03}");
    Ok(())
}

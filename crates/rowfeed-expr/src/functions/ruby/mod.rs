//! Ruby's methods. A function's first argument is its receiver.
//!
//! A method gives Ruby's value, raises Ruby's exception, or declines with [`beyond`]. It never
//! comes close: what it declines, such as a sum past 64 bits, the installed Ruby answers.

mod collection;
mod format;
mod index;
mod iteration;
mod json;
mod number;
mod object;
mod operator;
mod pattern;
mod string;
mod time;

use std::fmt::Display;

use rowfeed_model::{Flaw, Value};

pub use format::{FORMAT, FORMAT_OPERATOR};
pub use index::{INDEX, SLICE_THROUGH, SLICE_UNTIL, member};
pub use iteration::Iteration;
pub use json::{ARRAY, FINAL_ARRAY, FINAL_HASH, HASH, Purpose, write_json, write_string};
pub use object::{Object, admit, is_truthy};
pub use operator::{ADD, COVERS, COVERS_UNTIL, EQUAL, INTERPOLATE, IS_A, RAISE, TRUTHY};
pub use pattern::FUNCTIONS as PATTERN_METHODS;
pub use time::STRFTIME;

use super::{Args, Function};
use crate::Outcome;

/// The methods whose arguments are plain values. A class's method is named as in `Time.at`.
pub fn methods() -> impl Iterator<Item = &'static Function> {
    let groups = [
        collection::FUNCTIONS,
        index::FUNCTIONS,
        json::FUNCTIONS,
        number::FUNCTIONS,
        operator::FUNCTIONS,
        string::FUNCTIONS,
        time::FUNCTIONS,
    ];
    groups.into_iter().flatten().chain([&ADD, &EQUAL, &INDEX])
}

const BEYOND: &str = "only Ruby itself can do ";

/// Declines a case that we could not match exactly.
#[cold]
pub fn beyond(what: impl Display) -> Flaw {
    Flaw::new(format!("{BEYOND}{what}"))
}

pub fn is_beyond(flaw: &Flaw) -> bool {
    flaw.reason().starts_with(BEYOND)
}

#[cold]
pub fn raise(class: &str, message: impl Display) -> Flaw {
    Flaw::new(format!("{class}: {message}"))
}

#[cold]
fn undefined(method: &str, receiver: Object) -> Flaw {
    raise("NoMethodError", format!("undefined method '{method}' for {}", receiver.described()))
}

#[cold]
pub fn no_conversion(from: Object, into: &str) -> Flaw {
    raise("TypeError", format!("no implicit conversion of {} into {into}", from.described()))
}

fn count(count: usize) -> Value<'static> {
    Value::Int(count as i64)
}

impl<'a> Args<'_, 'a> {
    #[inline]
    fn object(&self, position: usize) -> Outcome<Object<'a>> {
        self.open(self.value(position))
    }

    #[inline]
    fn open(&self, value: Value<'a>) -> Outcome<Object<'a>> {
        Object::of(value, self.context.arena)
    }

    fn has(&self, position: usize) -> bool {
        position < self.values.len()
    }

    #[inline]
    fn string(&self, position: usize) -> Outcome<&'a str> {
        match self.object(position)? {
            Object::String(text) => Ok(text),
            other @ Object::Binary(_) => Err(self.declined(other)),
            other => Err(no_conversion(other, "String")),
        }
    }

    #[inline]
    fn int(&self, position: usize) -> Outcome<i64> {
        if let Value::Int(int) = self.value(position) {
            return Ok(int);
        }
        match self.object(position)? {
            Object::Integer(int) => Ok(int),
            Object::Float(float) if float.abs() < 1e18 => Ok(float as i64),
            other @ (Object::Float(_) | Object::Big(_)) => Err(self.declined(other)),
            other => Err(no_conversion(other, "Integer")),
        }
    }

    /// The receiver of a method that only strings have.
    #[inline]
    fn own_string(&self, receiver: Object<'a>) -> Outcome<&'a str> {
        match receiver {
            Object::String(text) => Ok(text),
            _ => Err(self.undefined(receiver)),
        }
    }

    /// For a receiver whose class lacks the method. A `Big` or `Binary` may well have it.
    #[cold]
    fn undefined(&self, receiver: Object) -> Flaw {
        match receiver {
            Object::Big(_) | Object::Binary(_) => self.declined(receiver),
            _ => undefined(self.function.name(), receiver),
        }
    }

    #[cold]
    fn declined(&self, culprit: Object) -> Flaw {
        beyond(format!("`{}` with this {}", self.function.name(), culprit.class()))
    }
}

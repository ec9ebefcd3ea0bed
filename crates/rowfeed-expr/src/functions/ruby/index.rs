//! `[]` and the methods that build on it, for strings, arrays and hashes.

use std::ops::Range;

use rowfeed_model::{Field, Value, excerpt};

use super::collection::or_nil;
use super::{Object, raise};
use crate::Outcome;
use crate::functions::text::split_chars;
use crate::functions::{Args, Function, MANY};

pub static FUNCTIONS: &[Function] = &[
    Function::method(&["[]"], 2..=2, |own, args| slice(own, args, Extent::Length)),
    Function::method(&["fetch"], 1..=2, fetch),
    Function::method(&["dig"], 1..=MANY, dig),
    Function::method(&["values_at"], 0..=MANY, values_at),
    Function::method(&["slice"], 1..=MANY, slice_by_name),
];

pub static INDEX: Function =
    Function::method(&["[]"], 1..=1, |own, args| Ok(or_nil(index(own, 1, args)?.as_ref())));

/// `x[from..to]` and `x[from...to]`. An end may be nil.
pub static SLICE_THROUGH: Function =
    Function::method(&["[]"], 2..=2, |own, args| slice(own, args, Extent::Through));
pub static SLICE_UNTIL: Function =
    Function::method(&["[]"], 2..=2, |own, args| slice(own, args, Extent::Until));

/// Near the ends of 64 bits, Ruby's own slices overflow.
const MAX_INDEX: i64 = 1 << 62;

/// Of fields with one name the last counts.
#[inline]
pub fn member<'f, 'a>(fields: &'f [Field<'a>], name: &str) -> Option<&'f Field<'a>> {
    fields.iter().rfind(|field| crate::tree::same_name(field.name, name))
}

/// A negative index counts from the end.
fn place(index: i64, length: usize) -> Option<usize> {
    usize::try_from(if index < 0 { index + length as i64 } else { index }).ok()
}

/// `own[argument]`, or `None` if nothing is there.
pub(super) fn index<'a>(
    own: Object<'a>,
    position: usize,
    args: &Args<'_, 'a>,
) -> Outcome<Option<Value<'a>>> {
    Ok(match own {
        Object::Hash(members) => {
            args.key(position)?.and_then(|name| member(members, name)).map(|found| found.value)
        }
        Object::Array(elements) => {
            place(args.int(position)?, elements.len()).and_then(|at| elements.get(at)).copied()
        }
        Object::String(text) => match args.object(position)? {
            Object::String(part) => text.contains(part).then_some(Value::Text(part)),
            other @ Object::Binary(_) => return Err(args.declined(other)),
            _ => place(args.int(position)?, text.chars().count())
                .and_then(|at| text.split_inclusive(|_| true).nth(at))
                .map(Value::Text),
        },
        Object::Integer(_) => return Err(args.declined(own)),
        _ => return Err(args.undefined(own)),
    })
}

/// What the second number of a slice is.
#[derive(Clone, Copy, PartialEq)]
enum Extent {
    Length,
    Through,
    Until,
}

#[inline]
fn slice<'a>(own: Object<'a>, args: &Args<'_, 'a>, extent: Extent) -> Outcome<Value<'a>> {
    let are_plain = args.values.iter().skip(1).all(|end| match end {
        Value::Int(end) => (-MAX_INDEX..MAX_INDEX).contains(end),
        _ => *end == Value::Null,
    });
    match own {
        _ if !are_plain => Err(args.declined(own)),
        Object::String(text) if text.is_ascii() => {
            Ok(span(text.len(), extent, args)?.map_or(Value::Null, |span| Value::Text(&text[span])))
        }
        Object::String(text) => {
            let Some(span) = span(text.chars().count(), extent, args)? else {
                return Ok(Value::Null);
            };
            Ok(Value::Text(split_chars(split_chars(text, span.start).1, span.len()).0))
        }
        Object::Array(elements) => match span(elements.len(), extent, args)? {
            Some(span) => Object::Array(&elements[span]).value(args.context),
            None => Ok(Value::Null),
        },
        Object::Hash(_) | Object::Integer(_) => Err(args.declined(own)),
        _ => Err(args.undefined(own)),
    }
}

#[inline]
fn span(length: usize, extent: Extent, args: &Args) -> Outcome<Option<Range<usize>>> {
    let bound = |position| match args.value(position) {
        Value::Null if extent != Extent::Length => Ok(None),
        _ => args.int(position).map(Some),
    };
    let (start, second) = (bound(1)?.unwrap_or(0), bound(2)?);
    let Some(start) = place(start, length).filter(|start| *start <= length) else {
        return Ok(None);
    };
    let end = match (extent, second) {
        (_, None) => length,
        (Extent::Length, Some(..0)) => return Ok(None),
        (Extent::Length, Some(count)) => start.saturating_add(count as usize),
        (_, Some(end)) => {
            place(end, length).map_or(0, |end| end + usize::from(extent == Extent::Through))
        }
    };
    Ok(Some(start..end.clamp(start, length)))
}

/// For a hash, `slice` picks keys. For the others it is `[]`.
fn slice_by_name<'a>(own: Object<'a>, args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    match (own, args.values.len()) {
        (Object::Hash(members), _) => {
            args.hash(args.keys()?.iter().filter_map(|name| member(members, name)))
        }
        (Object::String(_) | Object::Array(_), 2) => Ok(or_nil(index(own, 1, args)?.as_ref())),
        (Object::String(_) | Object::Array(_), 3) => slice(own, args, Extent::Length),
        (Object::String(_) | Object::Array(_), _) => Err(args.declined(own)),
        _ => Err(args.undefined(own)),
    }
}

/// Strings and integers have `[]`, but none of the methods that build on it.
fn container<'a>(own: Object<'a>, args: &Args) -> Outcome<Object<'a>> {
    matches!(own, Object::Array(_) | Object::Hash(_))
        .then_some(own)
        .ok_or_else(|| args.undefined(own))
}

fn fetch<'a>(own: Object<'a>, args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    if let Some(found) = index(container(own, args)?, 1, args)?.or(args.values.get(2).copied()) {
        return Ok(found);
    }
    let key = excerpt(args.context.text(args.value(1))?);
    Err(match own {
        Object::Hash(_) => raise("KeyError", format!("key not found: {key:?}")),
        _ => raise("IndexError", format!("index {key} outside of array bounds")),
    })
}

fn dig<'a>(own: Object<'a>, args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let mut found = or_nil(index(container(own, args)?, 1, args)?.as_ref());
    for position in 2..args.values.len() {
        found = match args.open(found)? {
            Object::Nil => break,
            inner @ (Object::Array(_) | Object::Hash(_)) => {
                or_nil(index(inner, position, args)?.as_ref())
            }
            other => {
                let message = format!("{} does not have #dig method", other.class());
                return Err(raise("TypeError", message));
            }
        };
    }
    Ok(found)
}

fn values_at<'a>(own: Object<'a>, args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let own = container(own, args)?;
    let values = (1..args.values.len()).map(|at| index(own, at, args).map(|v| or_nil(v.as_ref())));
    Object::Array(args.context.arena.alloc_slice_try_fill_iter(values)?).value(args.context)
}

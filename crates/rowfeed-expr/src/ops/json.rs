//! Looks into JSON text without building a tree. A part of a document is a slice of its text.

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;
use jiter::{Jiter, JiterError, Peek};
use rowfeed_model::json::{is_valid, parse};
use rowfeed_model::{Flaw, Value, excerpt};

use super::Context;
use super::decimal::{self, Exact};
use crate::Outcome;
use crate::tree::Name;

/// The JSON that a value holds. Text counts if it opens as an object or an array.
#[inline]
pub fn document(value: Value<'_>) -> Outcome<Option<&str>> {
    match value {
        Value::Json(json) => Ok(Some(json.trim_ascii())),
        Value::Text(text) | Value::Untyped(text, _)
            if text.trim_ascii().starts_with(['{', '[']) =>
        {
            match is_valid(text) {
                true => Ok(Some(text.trim_ascii())),
                false => Err(Flaw::new(format!("{:?} is not JSON", excerpt(text)))),
            }
        }
        _ => Ok(None),
    }
}

/// The array that a value holds, or `None` for NULL.
pub fn array<'a>(value: Value<'a>, context: Context<'a>) -> Outcome<Option<&'a str>> {
    match document(value)? {
        Some(json) if json.starts_with('[') => Ok(Some(json)),
        _ if matches!(value, Value::Null | Value::Json("null")) => Ok(None),
        _ => Err(context.mismatch(value, "an array")),
    }
}

/// What a field would hold: a scalar as itself, and anything else as JSON.
pub fn value<'a>(json: &'a str, arena: &'a Bump) -> Outcome<Value<'a>> {
    if json.starts_with(['{', '[']) {
        return Ok(Value::Json(json));
    }
    parse(json, arena)
}

/// What `->>` gives.
pub fn text<'a>(json: &'a str, arena: &'a Bump) -> Outcome<Value<'a>> {
    match json.as_bytes().first() {
        Some(b'"' | b'n') => value(json, arena),
        _ => Ok(Value::Text(json)),
    }
}

pub fn member<'a>(json: &'a str, name: &Name, arena: &'a Bump) -> Outcome<Option<&'a str>> {
    if let Some(found) = exact_member(json, name.as_str())? {
        return Ok(Some(found));
    }
    let mut found: Option<(&str, &str)> = None;
    let resembling = |key: &str| name.resembles(key).then(|| &*arena.alloc_str(key));
    each_member(json, resembling, |key, member| match found.replace((key, member)) {
        Some((other, _)) if other != key => Err(name.ambiguity(other, key)),
        _ => Ok(()),
    })?;
    Ok(found.map(|(_, member)| member))
}

/// An object's member by its key, or an array's element by its index.
pub fn child<'a>(json: &'a str, key: Value<'a>, context: Context<'a>) -> Outcome<Option<&'a str>> {
    match (json.starts_with('['), context.scalar(key)) {
        (_, Value::Null) => Ok(None),
        (true, Value::Text(key) | Value::Untyped(key, _)) => {
            key.parse().map_or(Ok(None), |n| element(json, n))
        }
        (true, key) => element(json, context.integer(key)?),
        (false, key) => exact_member(json, context.text(key)?),
    }
}

fn exact_member<'a>(json: &'a str, name: &str) -> Outcome<Option<&'a str>> {
    let mut found = None;
    let keep = |(), member| {
        found = Some(member);
        Ok(())
    };
    each_member(json, |key| (key == name).then_some(()), keep)?;
    Ok(found)
}

/// A negative index counts from the end.
fn element(json: &str, index: i64) -> Outcome<Option<&str>> {
    let index = if index < 0 { index + length(json)? } else { index };
    usize::try_from(index).ok().and_then(|index| elements(json).nth(index)).transpose()
}

pub fn length(array: &str) -> Outcome<i64> {
    elements(array).try_fold(0, |count, element| element.map(|_| count + 1))
}

pub fn elements(array: &str) -> impl Iterator<Item = Outcome<&str>> {
    let mut parser = Jiter::new(array.as_bytes());
    let mut next = Some(parser.next_array());
    std::iter::from_fn(move || {
        let element = next.take()?.transpose()?.and_then(|peek| skip(&mut parser, peek, array));
        next = element.is_ok().then(|| parser.array_step());
        Some(element.map_err(malformed))
    })
}

/// Calls `each` for the members whose key `select` takes. What is no object has no members.
fn each_member<'a, K>(
    json: &'a str,
    mut select: impl FnMut(&str) -> Option<K>,
    mut each: impl FnMut(K, &'a str) -> Outcome<()>,
) -> Outcome<()> {
    if !json.starts_with('{') {
        return Ok(());
    }
    let mut parser = Jiter::new(json.as_bytes());
    let mut next = parser.next_object().map_err(malformed)?.map(&mut select);
    while let Some(selected) = next {
        let member =
            parser.peek().and_then(|peek| skip(&mut parser, peek, json)).map_err(malformed)?;
        if let Some(key) = selected {
            each(key, member)?;
        }
        next = parser.next_key().map_err(malformed)?.map(&mut select);
    }
    Ok(())
}

fn skip<'a>(parser: &mut Jiter, peek: Peek, json: &'a str) -> Result<&'a str, JiterError> {
    let start = parser.current_index();
    parser.known_skip(peek)?;
    Ok(json.get(start..parser.current_index()).unwrap_or("null"))
}

/// Equality as in `jsonb`: spacing, escapes, the order of keys and trailing zeros do not count.
/// The parser refuses deep nesting, which bounds the recursion.
pub fn equal<'a>(a: &'a str, b: &'a str, context: Context<'a>) -> Outcome<bool> {
    let (a, b, arena) = (a.trim_ascii(), b.trim_ascii(), context.arena);
    let is_number = |json: &str| json.starts_with(|c: char| c == '-' || c.is_ascii_digit());
    if is_number(a) && is_number(b) {
        return Ok(decimal::compare(Exact::Digits(a), Exact::Digits(b))?.is_eq());
    }
    if !a.starts_with(['{', '[']) || a.bytes().next() != b.bytes().next() {
        return Ok(value(a, arena)? == value(b, arena)?);
    }
    let (a, b) = (entries(a, arena)?, entries(b, arena)?);
    for (a, b) in a.iter().zip(&b) {
        if a.0 != b.0 || !equal(a.1, b.1, context)? {
            return Ok(false);
        }
    }
    Ok(a.len() == b.len())
}

/// An array's elements in order, or an object's last member for each key, sorted by key.
fn entries<'a>(json: &'a str, arena: &'a Bump) -> Outcome<ArenaVec<'a, (&'a str, &'a str)>> {
    let mut entries = ArenaVec::new_in(arena);
    if json.starts_with('[') {
        for element in elements(json) {
            entries.push(("", element?));
        }
        return Ok(entries);
    }
    let keep = |key, member| {
        entries.push((key, member));
        Ok(())
    };
    each_member(json, |key| Some(&*arena.alloc_str(key)), keep)?;
    entries.sort_unstable_by_key(|(key, member)| (*key, std::cmp::Reverse(member.as_ptr())));
    entries.dedup_by_key(|(key, _)| *key);
    Ok(entries)
}

#[cold]
fn malformed(error: JiterError) -> Flaw {
    Flaw::new(format!("cannot read the JSON: {error}"))
}

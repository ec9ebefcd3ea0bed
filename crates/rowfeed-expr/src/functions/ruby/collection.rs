//! Array and Hash, and the methods that they share with String.

use std::cmp::Ordering;
use std::ops::Range;

use bumpalo::collections::Vec as ArenaVec;
use rowfeed_model::{Field, Flaw, Value, excerpt};

use super::number::{Operator, arithmetic};
use super::{Object, beyond, count, no_conversion, raise};
use crate::Outcome;
use crate::functions::text::split_chars;
use crate::functions::{Args, Function, MANY};
use crate::ops::append;

pub static FUNCTIONS: &[Function] = &[
    Function::method(&["[]"], 2..=2, |own, args| slice(own, args, Extent::Length)),
    Function::method(&["fetch"], 1..=2, fetch),
    Function::method(&["dig"], 1..=MANY, dig),
    Function::method(&["values_at"], 0..=MANY, values_at),
    Function::method(&["length"], 0..=0, |own, args| length(own, args).map(count)),
    Function::method(&["size"], 0..=0, |own, args| match own {
        Object::Integer(_) => Err(args.declined(own)),
        _ => length(own, args).map(count),
    }),
    Function::method(&["empty?"], 0..=0, |own, args| Ok(Value::Bool(length(own, args)? == 0))),
    Function::method(&["include?"], 1..=1, |own, args| match own {
        Object::Hash(_) => has_key(own, args),
        _ => Ok(Value::Bool(position(own, args)?.is_some())),
    }),
    Function::method(&["index"], 1..=1, |own, args| {
        Ok(position(own, args)?.map_or(Value::Null, count))
    }),
    Function::method(&["reverse"], 0..=0, |own, args| match own {
        Object::String(text) => args.collect(text.chars().rev()),
        _ => args.array(args.own_array(own)?.iter().rev().copied()),
    }),
    Function::method(&["compact"], 0..=0, |own, args| match own {
        Object::Hash(members) => args.hash(members.iter().filter(|m| m.value != Value::Null)),
        _ => args.array(args.own_array(own)?.iter().copied().filter(|e| *e != Value::Null)),
    }),
    // Array
    Function::method(&["first"], 0..=1, first),
    Function::method(&["take"], 1..=1, first),
    Function::method(&["drop"], 1..=1, |own, args| {
        let elements = args.enumerable(own)?;
        args.array(elements.iter().skip(args.amount(1)?).copied())
    }),
    Function::method(&["last"], 0..=1, last),
    Function::method(&["join"], 0..=1, join),
    Function::method(&["flatten"], 0..=0, |own, args| {
        Object::Array(args.flattened(args.enumerable(own)?)?).value(args.context)
    }),
    Function::method(&["uniq"], 0..=0, uniq),
    Function::method(&["sort"], 0..=0, |own, args| args.array(sorted(own, args)?.iter().copied())),
    Function::method(&["min"], 0..=0, |own, args| match own {
        Object::Time(time) => Ok(Value::Int(time.civil().minute.into())),
        _ => Ok(or_nil(sorted(own, args)?.first())),
    }),
    Function::method(&["max"], 0..=0, |own, args| Ok(or_nil(sorted(own, args)?.last()))),
    Function::method(&["sum"], 0..=0, sum),
    // Hash
    Function::method(&["key?", "has_key?"], 1..=1, has_key),
    Function::method(&["keys"], 0..=0, |own, args| {
        args.array(args.own_hash(own)?.iter().map(|member| Value::Text(member.name)))
    }),
    Function::method(&["values"], 0..=0, |own, args| {
        args.array(args.own_hash(own)?.iter().map(|member| member.value))
    }),
    Function::method(&["merge"], 1..=1, |own, args| match (args.own_hash(own)?, args.object(1)?) {
        (members, Object::Hash(more)) => args.hash(members.iter().chain(more)),
        (_, other) => Err(no_conversion(other, "Hash")),
    }),
    Function::method(&["slice"], 1..=MANY, slice_by_name),
    Function::method(&["except"], 0..=MANY, |own, args| {
        let (members, keys) = (args.own_hash(own)?, args.keys()?);
        args.hash(members.iter().filter(|member| !keys.contains(&member.name)))
    }),
];

pub static INDEX: Function =
    Function::method(&["[]"], 1..=1, |own, args| Ok(or_nil(index(own, 1, args)?.as_ref())));

/// `x[from..to]` and `x[from...to]`. An end may be nil.
pub static SLICE_THROUGH: Function =
    Function::method(&["[]"], 2..=2, |own, args| slice(own, args, Extent::Through));
pub static SLICE_UNTIL: Function =
    Function::method(&["[]"], 2..=2, |own, args| slice(own, args, Extent::Until));

pub(super) const MAX_ELEMENTS: usize = 1_000_000;

/// Of fields with one name the last counts.
#[inline]
pub fn member<'f, 'a>(fields: &'f [Field<'a>], name: &str) -> Option<&'f Field<'a>> {
    fields.iter().rfind(|field| crate::tree::same_name(field.name, name))
}

fn or_nil<'a>(value: Option<&Value<'a>>) -> Value<'a> {
    value.copied().unwrap_or(Value::Null)
}

/// What `eql?` compares, for the elements that have a simple answer.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Identity<'a> {
    Nil,
    Bool(bool),
    Integer(i64),
    String(&'a str),
}

impl<'a> Args<'_, 'a> {
    pub(super) fn gather(
        &self,
        elements: impl IntoIterator<Item = Value<'a>>,
    ) -> Outcome<&'a [Value<'a>]> {
        let elements = elements.into_iter().take(MAX_ELEMENTS + 1);
        let elements = ArenaVec::from_iter_in(elements, self.context.arena);
        check_count(elements.len())?;
        Ok(elements.into_bump_slice())
    }

    pub(super) fn array(
        &self,
        elements: impl IntoIterator<Item = Value<'a>>,
    ) -> Outcome<Value<'a>> {
        Object::Array(self.gather(elements)?).value(self.context)
    }

    fn hash(&self, members: impl Iterator<Item = &'a Field<'a>>) -> Outcome<Value<'a>> {
        Object::hash(ArenaVec::from_iter_in(members.copied(), self.context.arena))
            .value(self.context)
    }

    fn own_array(&self, receiver: Object<'a>) -> Outcome<&'a [Value<'a>]> {
        match receiver {
            Object::Array(elements) => Ok(elements),
            _ => Err(self.undefined(receiver)),
        }
    }

    /// The receiver of a method that a hash has too, as a list of pairs.
    fn enumerable(&self, receiver: Object<'a>) -> Outcome<&'a [Value<'a>]> {
        match receiver {
            Object::Hash(_) => Err(self.declined(receiver)),
            _ => self.own_array(receiver),
        }
    }

    fn own_hash(&self, receiver: Object<'a>) -> Outcome<&'a [Field<'a>]> {
        match receiver {
            Object::Hash(members) => Ok(members),
            _ => Err(self.undefined(receiver)),
        }
    }

    /// An argument as the key of a hash. Only a string can be in one.
    fn key(&self, position: usize) -> Outcome<Option<&'a str>> {
        Ok(if let Object::String(name) = self.object(position)? { Some(name) } else { None })
    }

    fn keys(&self) -> Outcome<ArenaVec<'a, &'a str>> {
        let mut keys = ArenaVec::new_in(self.context.arena);
        for position in 1..self.values.len() {
            keys.extend(self.key(position)?);
        }
        Ok(keys)
    }

    fn amount(&self, position: usize) -> Outcome<usize> {
        usize::try_from(self.int(position)?).map_err(|_| raise("ArgumentError", "negative size"))
    }

    pub(super) fn identities(&self, elements: &[Value<'a>]) -> Outcome<ArenaVec<'a, Identity<'a>>> {
        let mut identities = ArenaVec::with_capacity_in(elements.len(), self.context.arena);
        for element in elements {
            identities.push(match self.open(*element)? {
                Object::Nil => Identity::Nil,
                Object::Bool(truth) => Identity::Bool(truth),
                Object::Integer(int) => Identity::Integer(int),
                Object::String(text) => Identity::String(text),
                other => return Err(self.declined(other)),
            });
        }
        Ok(identities)
    }

    fn flattened(&self, elements: &'a [Value<'a>]) -> Outcome<&'a [Value<'a>]> {
        let mut flat = ArenaVec::with_capacity_in(elements.len(), self.context.arena);
        let mut pending = bumpalo::vec![in self.context.arena; elements.iter()];
        while let Some(level) = pending.last_mut() {
            let Some(&element) = level.next() else {
                pending.pop();
                continue;
            };
            match self.open(element)? {
                Object::Array(inner) => pending.push(inner.iter()),
                _ => flat.push(element),
            }
            check_count(flat.len())?;
        }
        Ok(flat.into_bump_slice())
    }
}

fn check_count(elements: usize) -> Outcome<()> {
    match elements {
        ..=MAX_ELEMENTS => Ok(()),
        _ => Err(Flaw::new(format!("the array would have more than {MAX_ELEMENTS} elements"))),
    }
}

/// A negative index counts from the end.
fn place(index: i64, length: usize) -> Option<usize> {
    usize::try_from(if index < 0 { index + length as i64 } else { index }).ok()
}

/// `own[argument]`, or `None` if nothing is there.
fn index<'a>(own: Object<'a>, position: usize, args: &Args<'_, 'a>) -> Outcome<Option<Value<'a>>> {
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
    let are_plain =
        args.values.iter().skip(1).all(|end| matches!(end, Value::Int(_) | Value::Null));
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

fn length(own: Object, args: &Args) -> Outcome<usize> {
    match own {
        Object::String(text) => Ok(text.chars().count()),
        Object::Array(elements) => Ok(elements.len()),
        Object::Hash(members) => Ok(members.len()),
        _ => Err(args.undefined(own)),
    }
}

fn position<'a>(own: Object<'a>, args: &Args<'_, 'a>) -> Outcome<Option<usize>> {
    if let Object::String(text) = own {
        return Ok(text.find(args.string(1)?).map(|at| text[..at].chars().count()));
    }
    let (elements, wanted) = (args.own_array(own)?, args.object(1)?);
    for (place, element) in elements.iter().enumerate() {
        if args.equal(wanted, *element)? {
            return Ok(Some(place));
        }
    }
    Ok(None)
}

fn has_key<'a>(own: Object<'a>, args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    args.own_hash(own)?;
    Ok(Value::Bool(index(own, 1, args)?.is_some()))
}

fn first<'a>(own: Object<'a>, args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let elements = args.enumerable(own)?;
    match args.has(1) {
        true => args.array(elements.iter().take(args.amount(1)?).copied()),
        false => Ok(or_nil(elements.first())),
    }
}

fn last<'a>(own: Object<'a>, args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let elements = args.own_array(own)?;
    match args.has(1) {
        true => {
            args.array(elements[elements.len().saturating_sub(args.amount(1)?)..].iter().copied())
        }
        false => Ok(or_nil(elements.last())),
    }
}

fn join<'a>(own: Object<'a>, args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    fn write<'a>(
        elements: &[Value<'a>],
        separator: &str,
        args: &Args<'_, 'a>,
        out: &mut Vec<u8>,
    ) -> Outcome<()> {
        elements.iter().enumerate().try_for_each(|(place, element)| {
            append(out, if place > 0 { separator } else { "" })?;
            match args.open(*element)? {
                Object::Array(inner) => write(inner, separator, args, out),
                other => other.write(out),
            }
        })
    }
    let elements = args.own_array(own)?;
    let is_unused = elements.is_empty() || args.value(1) == Value::Null;
    let separator = if is_unused { "" } else { args.string(1)? };
    args.build(|out| write(elements, separator, args, out))
}

fn uniq<'a>(own: Object<'a>, args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let elements = args.enumerable(own)?;
    let identities = args.identities(elements)?;
    let mut places = ArenaVec::from_iter_in(0..elements.len(), args.context.arena);
    places.sort_unstable_by_key(|&place| (&identities[place], place));
    places.dedup_by_key(|place| &identities[*place]);
    places.sort_unstable();
    args.array(places.iter().map(|&place| elements[place]))
}

/// Only elements of one class, since Ruby does not say which of `1` and `1.0` comes first.
fn sorted<'a>(own: Object<'a>, args: &Args<'_, 'a>) -> Outcome<&'a [Value<'a>]> {
    let elements = args.enumerable(own)?;
    let arena = args.context.arena;
    let objects = arena.alloc_slice_try_fill_iter(elements.iter().map(|e| args.open(*e)))?;
    let is_sortable = |object: &Object| match (objects.first(), object) {
        (Some(Object::Float(_)), Object::Float(float)) => float.is_normal(),
        (Some(Object::Integer(_)), Object::Integer(_)) => true,
        (first, _) => matches!((first, object), (Some(Object::String(_)), Object::String(_))),
    };
    if !objects.iter().all(is_sortable) {
        return Err(beyond(format!("`{}` of mixed elements", args.function.name())));
    }
    objects.sort_unstable_by(|a, b| args.order(*a, *b).ok().flatten().unwrap_or(Ordering::Equal));
    Ok(arena.alloc_slice_try_fill_iter(objects.iter().map(|object| object.value(args.context)))?)
}

/// Ruby sums floats with a correction of its own, so those are declined.
fn sum<'a>(own: Object<'a>, args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    if let Object::String(_) = own {
        return Err(args.declined(own));
    }
    args.enumerable(own)?.iter().try_fold(Value::Int(0), |sum, element| {
        match args.open(*element)? {
            float @ Object::Float(_) => Err(args.declined(float)),
            other => arithmetic(Operator::Add, args.open(sum)?, other, args),
        }
    })
}

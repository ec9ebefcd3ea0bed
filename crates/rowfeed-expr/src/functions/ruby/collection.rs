//! Array and Hash, and the methods that they share with String.

use std::cmp::Ordering;

use bumpalo::collections::Vec as ArenaVec;
use rowfeed_model::{Field, Flaw, Value};

use super::index::index;
use super::number::{Operator, arithmetic};
use super::{Object, beyond, count, no_conversion, raise};
use crate::Outcome;
use crate::functions::{Args, Function, MANY};
use crate::ops::append;

pub static FUNCTIONS: &[Function] = &[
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
    Function::method(&["except"], 0..=MANY, |own, args| {
        let (members, keys) = (args.own_hash(own)?, args.keys()?);
        args.hash(members.iter().filter(|member| !keys.contains(&member.name)))
    }),
];

pub(super) const MAX_ELEMENTS: usize = 1_000_000;

pub(super) fn or_nil<'a>(value: Option<&Value<'a>>) -> Value<'a> {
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

    pub(super) fn hash(&self, members: impl Iterator<Item = &'a Field<'a>>) -> Outcome<Value<'a>> {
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
    pub(super) fn key(&self, position: usize) -> Outcome<Option<&'a str>> {
        Ok(if let Object::String(name) = self.object(position)? { Some(name) } else { None })
    }

    pub(super) fn keys(&self) -> Outcome<ArenaVec<'a, &'a str>> {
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

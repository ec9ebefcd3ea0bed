//! `to_json`, `JSON.parse`, and the literals: arrays and hashes are kept as JSON text too.

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;
use rowfeed_model::{Field, Value, excerpt, json};

use super::{Object, beyond, raise};
use crate::Outcome;
use crate::functions::{Args, Function, MANY};
use crate::ops::check_length;

pub static FUNCTIONS: &[Function] = &[
    Function::method(&["to_json"], 0..=0, to_json),
    Function::method(&["JSON.generate"], 0..=0, to_json),
    Function::form(&["JSON.parse"], 1..=1, parse),
];

pub static ARRAY: Function =
    Function::form(&["an array"], 0..=MANY, |args| array(args, Purpose::Keep));
pub static HASH: Function = Function::form(&["a hash"], 0..=MANY, |args| hash(args, Purpose::Keep));

/// Literals that no method will look into again, so that they may hold what JSON cannot.
pub static FINAL_ARRAY: Function =
    Function::form(&["an array"], 0..=MANY, |args| array(args, Purpose::Generate));
pub static FINAL_HASH: Function =
    Function::form(&["a hash"], 0..=MANY, |args| hash(args, Purpose::Generate));

/// The limit of Ruby's parser and generator.
const MAX_NESTING: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// To be read back as the same object. What would not be is declined.
    Keep,
    /// As `to_json` writes it.
    Generate,
}

fn to_json<'a>(receiver: Object<'a>, args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    args.build(|out| write_json(receiver, Purpose::Generate, args.context.arena, out))
}

fn parse<'a>(args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let (text, arena) = (args.string(0)?, args.context.arena);
    let Ok(value) = json::parse(text, arena) else {
        // Ruby's parser lets comments and unknown escapes pass.
        return Err(match text.contains(['/', '\\']) {
            true => beyond(format!("`JSON.parse` of {:?}, which is not JSON", excerpt(text))),
            false => raise("JSON::ParserError", format!("unexpected token in {:?}", excerpt(text))),
        });
    };
    if text.bytes().filter(|byte| matches!(byte, b'[' | b'{')).count() > MAX_NESTING {
        args.open(value)?.value(args.context)?;
    }
    Ok(value)
}

fn array<'a>(args: &Args<'_, 'a>, purpose: Purpose) -> Outcome<Value<'a>> {
    Object::Array(args.context.arena.alloc_slice_copy(args.values)).close(purpose, args.context)
}

fn hash<'a>(args: &Args<'_, 'a>, purpose: Purpose) -> Outcome<Value<'a>> {
    let mut members = ArenaVec::with_capacity_in(args.values.len() / 2, args.context.arena);
    for &[key, value] in args.values.as_chunks().0 {
        match args.open(key)? {
            Object::String(name) => members.push(Field { name, value }),
            other => return Err(beyond(format!("a Hash with a key of class {}", other.class()))),
        }
    }
    let written = members.len();
    match Object::hash(members) {
        // Where the repeated key stands depends on Ruby's version.
        Object::Hash(kept) if kept.len() < written => Err(beyond("a Hash that repeats a key")),
        hash => hash.close(purpose, args.context),
    }
}

pub fn write_json<'a>(
    object: Object<'a>,
    purpose: Purpose,
    arena: &'a Bump,
    out: &mut Vec<u8>,
) -> Outcome<()> {
    Writer { purpose, arena, out }.object(object, 1)
}

struct Writer<'o, 'a> {
    purpose: Purpose,
    arena: &'a Bump,
    out: &'o mut Vec<u8>,
}

impl<'a> Writer<'_, 'a> {
    #[inline]
    fn value(&mut self, value: Value<'a>, depth: usize) -> Outcome<()> {
        match value {
            Value::Text(text) => write_string(text, self.out),
            Value::Int(int) => self.out.extend(itoa::Buffer::new().format(int).as_bytes()),
            _ => self.object(Object::of(value, self.arena)?, depth + 1)?,
        }
        check_length(self.out.len())
    }

    fn object(&mut self, object: Object<'a>, depth: usize) -> Outcome<()> {
        let generates = self.purpose == Purpose::Generate;
        match object {
            Object::Nil => self.out.extend(b"null"),
            Object::String(text) => write_string(text, self.out),
            Object::Binary(_) => return Err(beyond("JSON of a String that is not UTF-8")),
            Object::Float(float) if !float.is_finite() => {
                return Err(match generates {
                    true => raise("JSON::GeneratorError", format!("{float} not allowed in JSON")),
                    false => beyond(format!("an Array or a Hash that holds {float}")),
                });
            }
            Object::Bool(_) | Object::Integer(_) | Object::Big(_) | Object::Float(_) => {
                object.write(self.out)?;
            }
            Object::Time(time) if generates => {
                self.out.push(b'"');
                time.write(self.out)?;
                self.out.push(b'"');
            }
            Object::Time(_) => return Err(beyond("an Array or a Hash that holds a Time")),
            Object::Array(_) | Object::Hash(_) if depth > MAX_NESTING => {
                let nesting = format!("nesting of {depth}");
                return Err(match generates {
                    true => raise("JSON::NestingError", format!("{nesting} is too deep")),
                    false => beyond(format!("a {nesting}")),
                });
            }
            Object::Array(elements) => {
                self.out.push(b'[');
                for (place, element) in elements.iter().enumerate() {
                    self.separate(place);
                    self.value(*element, depth)?;
                }
                self.out.push(b']');
            }
            Object::Hash(members) => {
                self.out.push(b'{');
                for (place, member) in members.iter().enumerate() {
                    self.separate(place);
                    write_string(member.name, self.out);
                    self.out.push(b':');
                    self.value(member.value, depth)?;
                }
                self.out.push(b'}');
            }
        }
        Ok(())
    }

    fn separate(&mut self, place: usize) {
        if place > 0 {
            self.out.push(b',');
        }
    }
}

/// Ruby's spelling differs from ours only in having `\b` and `\f`.
#[inline]
pub fn write_string(text: &str, out: &mut Vec<u8>) {
    let is_escaped = |byte| (byte < b' ') | (byte == b'"') | (byte == b'\\');
    out.push(b'"');
    // Without an early exit, the search is done many bytes at a time.
    if text.bytes().fold(false, |any, byte| any | is_escaped(byte)) {
        write_escaped(text, out);
    } else {
        out.extend_from_slice(text.as_bytes());
    }
    out.push(b'"');
}

fn write_escaped(text: &str, out: &mut Vec<u8>) {
    for byte in text.bytes() {
        match byte {
            b'"' | b'\\' => out.extend([b'\\', byte]),
            0x08..=0x0a | 0x0c | 0x0d => out.extend([b'\\', b"btn_fr"[usize::from(byte - 8)]]),
            ..b' ' => {
                out.extend(b"\\u00");
                out.extend([b'0' + byte / 16, b"0123456789abcdef"[usize::from(byte % 16)]]);
            }
            _ => out.push(byte),
        }
    }
}

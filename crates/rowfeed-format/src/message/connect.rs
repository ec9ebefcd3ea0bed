//! JSON as Kafka Connect writes it: bare, or as the `payload` beside a `schema` that says which of
//! its numbers and strings are dates, decimals or bytes.

use std::cell::RefCell;
use std::rc::Rc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bumpalo::Bump;
use rowfeed_model::{Field, Flaw, Value, excerpt, json};
use serde_json::Value as Json;

use crate::logical::{self, Logical};
use crate::{MAX_FIELDS, record};

/// How many schemas a chunk remembers. A topic has one for keys and one for values at a time.
const REMEMBERED: usize = 8;

/// Takes payloads out of their wrappers, and parses each schema once.
#[derive(Default)]
pub struct Wrappers<'a> {
    known: RefCell<Vec<(&'a str, Rc<Type>)>>,
}

/// What a schema says of a value.
#[derive(Default)]
pub struct Type {
    logical: Option<Logical>,
    is_bytes: bool,
    is_float: bool,
    /// Those of a struct's fields that are more than their JSON.
    fields: Vec<(String, Type)>,
    items: Option<Box<Type>>,
}

impl<'a> Wrappers<'a> {
    /// Fills `fields` from an object, just as they are written, and gives any other value. The
    /// object's type comes too, if there is a schema.
    pub fn open(
        &self,
        text: &'a str,
        arena: &'a Bump,
        fields: &mut Vec<Field<'a>>,
    ) -> Result<(Option<Value<'a>>, Option<Rc<Type>>), Flaw> {
        if !text.trim_start().starts_with('{') {
            return Ok((Some(json::parse(text, arena)?), None));
        }
        members(text, arena, fields)?;
        let (schema, payload) = match fields[..] {
            [Field { name: "schema", value: schema }, Field { name: "payload", value }]
            | [Field { name: "payload", value }, Field { name: "schema", value: schema }] => {
                (schema, value)
            }
            _ => return Ok((None, None)),
        };
        let ty = match schema {
            Value::Json(schema) => self.parse(schema),
            Value::Null => Rc::default(),
            _ => return Ok((None, None)),
        };
        match payload {
            Value::Json(object) if object.starts_with('{') => {
                members(object, arena, fields).map(|()| (None, Some(ty)))
            }
            bare => Ok((Some(ty.value(bare, arena)?), None)),
        }
    }

    fn parse(&self, schema: &'a str) -> Rc<Type> {
        let mut known = self.known.borrow_mut();
        if let Some((_, ty)) = known.iter().find(|(text, _)| *text == schema) {
            return Rc::clone(ty);
        }
        let ty = Rc::new(Type::of(&serde_json::from_str(schema).unwrap_or_default()));
        known.truncate(REMEMBERED - 1);
        known.insert(0, (schema, Rc::clone(&ty)));
        ty
    }
}

pub fn members<'a>(
    object: &'a str,
    arena: &'a Bump,
    fields: &mut Vec<Field<'a>>,
) -> Result<(), Flaw> {
    fields.clear();
    json::members(object, arena, |name, value| {
        fields.extend((fields.len() <= MAX_FIELDS).then_some(Field { name, value }));
    })?;
    if fields.len() > MAX_FIELDS { Err(record::too_wide()) } else { Ok(()) }
}

impl Type {
    fn of(schema: &Json) -> Self {
        let fields = schema["fields"].as_array().into_iter().flatten();
        let fields = fields.filter_map(|it| Some((it["field"].as_str()?.to_owned(), Self::of(it))));
        let items = schema.get("items").map(Self::of);
        Self {
            logical: (schema["name"].as_str())
                .and_then(|name| Logical::of_connect(name, &schema["parameters"])),
            is_bytes: schema["type"] == "bytes",
            is_float: schema["type"] == "float" || schema["type"] == "double",
            fields: fields.filter(|(_, ty)| !ty.is_plain()).collect(),
            items: items.filter(|ty| !ty.is_plain()).map(Box::new),
        }
    }

    fn is_plain(&self) -> bool {
        let has_parts = !self.fields.is_empty() || self.items.is_some();
        !(self.logical.is_some() || self.is_bytes || self.is_float || has_parts)
    }

    pub fn field(&self, name: &str) -> Option<&Self> {
        self.fields.iter().find(|(it, _)| it == name).map(|(_, ty)| ty)
    }

    /// Gives a struct's fields the values that they stand for.
    pub fn apply<'a>(&self, fields: &mut [Field<'a>], arena: &'a Bump) -> Result<(), Flaw> {
        for Field { name, value } in fields {
            if let Some(ty) = self.field(name) {
                *value = ty.value(*value, arena).map_err(|flaw| flaw.in_column(name))?;
            }
        }
        Ok(())
    }

    fn value<'a>(&self, written: Value<'a>, arena: &'a Bump) -> Result<Value<'a>, Flaw> {
        let plain = match (written, &self.items) {
            (Value::Text(text), _) if self.is_bytes => Value::Bytes(base64(text, arena)?),
            // NaN and the infinities come as strings.
            (Value::Text(text) | Value::Decimal(text), _) if self.is_float => {
                text.parse().map_or(written, Value::Float)
            }
            (Value::Json(array), Some(items)) => {
                let mut elements = Vec::new();
                json::elements(array, arena, |it| elements.push(items.value(it, arena)))?;
                let texts = elements
                    .into_iter()
                    .map(|it| json::to_text(logical::nested(it?, arena), arena));
                let texts = texts.collect::<Result<Vec<_>, _>>()?;
                Value::Json(arena.alloc_str(&format!("[{}]", texts.join(","))))
            }
            (Value::Json(object), None) if !self.fields.is_empty() => {
                let mut fields = Vec::new();
                members(object, arena, &mut fields)?;
                self.apply(&mut fields, arena)?;
                return Logical::of_struct(self.logical, &fields, arena);
            }
            _ => written,
        };
        self.logical.map_or(Ok(plain), |logical| logical.apply(plain, arena))
    }
}

fn base64<'a>(text: &str, arena: &'a Bump) -> Result<&'a [u8], Flaw> {
    let bytes = arena.alloc_slice_fill_copy(base64::decoded_len_estimate(text.len()), 0);
    match BASE64_STANDARD.decode_slice(text, bytes) {
        Ok(length) => Ok(&bytes[..length]),
        Err(_) => Err(Flaw::new(format!("{:?} is not base64", excerpt(text)))),
    }
}

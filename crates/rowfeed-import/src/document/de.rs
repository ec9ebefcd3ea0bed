//! Lets serde fill the model's own types from the tree, with errors that keep their place.
//!
//! It reads as people type: words in any case, one value for a list of one, and a bare name for a
//! struct that has a `name`.

use std::fmt;

use rowfeed_model::{Error, Result};
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, Deserializer, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;

use super::{Content, Node, Section, quoted};

const SWITCH: &[(&str, bool)] =
    &[("true", true), ("false", false), ("yes", true), ("no", false), ("on", true), ("off", false)];

#[derive(Debug)]
pub enum Failure {
    Placed(Error),
    /// From serde or a type's own parser, which know no places.
    Unplaced(String),
    Missing(&'static str),
}

type Outcome<T> = Result<T, Failure>;

impl Failure {
    pub fn at(self, node: &Node) -> Error {
        match self {
            Self::Placed(error) => error,
            Self::Missing(key) => node.needs(&format!("`{key}`")),
            Self::Unplaced(text) => match text.split_once("\n  help: ") {
                Some((message, remedy)) => node.error(message).remedy(remedy),
                None => node.error(text),
            },
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Placed(error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Placed(error) => error.fmt(f),
            Self::Unplaced(text) => f.write_str(text),
            Self::Missing(key) => write!(f, "`{key}` is missing"),
        }
    }
}

impl std::error::Error for Failure {}

impl de::Error for Failure {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::Unplaced(message.to_string())
    }

    fn missing_field(key: &'static str) -> Self {
        Self::Missing(key)
    }
}

impl Node {
    fn placed<T>(&self, outcome: Outcome<T>) -> Outcome<T> {
        outcome.map_err(|failure| failure.at(self).into())
    }

    fn parsed<T: std::str::FromStr>(&self, what: &str) -> Result<T> {
        let text = self.text()?;
        text.parse().map_err(|_| self.needs(&format!("{what}, not {}", quoted(text))))
    }
}

impl<'de> IntoDeserializer<'de, Failure> for &Node {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for &Node {
    type Error = Failure;

    /// For trees that are copied rather than understood: a plain scalar is what JSON would make it.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        match &self.content {
            Content::List(_) => self.deserialize_seq(visitor),
            Content::Map(entries) => visit_entries(entries.iter(), visitor),
            _ if self.is_null() => visitor.visit_unit(),
            Content::Scalar { text, plain } => match text.parse::<serde_json::Value>() {
                Ok(value) if *plain && value.to_string().as_str() == text => {
                    value.deserialize_any(visitor).map_err(de::Error::custom)
                }
                _ => visitor.visit_str(text),
            },
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        visitor.visit_bool(self.choose(SWITCH)?)
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        visitor.visit_u32(self.parsed("a whole number from 0")?)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        visitor.visit_u64(self.parsed("a whole number from 0")?)
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        visitor.visit_char(self.parsed("one character")?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        self.deserialize_string(visitor)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        self.placed(visitor.visit_str(self.opaque_text()?))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        if self.is_null() { visitor.visit_none() } else { self.placed(visitor.visit_some(self)) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        self.placed(visitor.visit_seq(SeqDeserializer::new(self.items().iter())))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Outcome<V::Value> {
        if matches!(self.content, Content::Scalar { .. }) && fields.contains(&"name") {
            return self
                .placed(visitor.visit_map(MapDeserializer::new([("name", self)].into_iter())));
        }
        let mut section = Section::of(self)?;
        let entries = take_fields(&mut section, fields);
        section.finish()?;
        self.placed(visit_entries(entries.into_iter(), visitor))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Outcome<V::Value> {
        visitor.visit_enum(variants[self.position_in(variants)?].into_deserializer())
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 f32 f64 bytes byte_buf unit unit_struct newtype_struct tuple
        tuple_struct map identifier ignored_any
    }
}

/// Several structs can share one map, which serde's `flatten` allows only by losing places.
impl<'de> Deserializer<'de> for &mut Section<'_> {
    type Error = Failure;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        self.node.deserialize_any(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Outcome<V::Value> {
        visit_entries(take_fields(self, fields).into_iter(), visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

fn take_fields<'a>(section: &mut Section<'a>, fields: &[&'static str]) -> Vec<&'a Node> {
    fields.iter().filter_map(|field| section.take_nullable(field)).collect()
}

fn visit_entries<'a, 'de, V: Visitor<'de>>(
    entries: impl Iterator<Item = &'a Node>,
    visitor: V,
) -> Outcome<V::Value> {
    visitor.visit_map(MapDeserializer::new(entries.map(|entry| (entry.key.as_str(), entry))))
}

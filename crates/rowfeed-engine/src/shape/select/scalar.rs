//! The built-in types whose casts are known well enough to be left out.

use std::ops::RangeInclusive;

use super::words::{Fragment, Word};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Base {
    Int2,
    Int4,
    Int8,
    Numeric,
    Float8,
    /// `text` or `varchar`.
    Text,
    /// `char(n)`, which is padded.
    Padded,
    Bytea,
    Json,
    Jsonb,
    /// Any other, by one of its names.
    Named(&'static str),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Scalar {
    pub base: Base,
    /// The numbers in its brackets.
    pub modifiers: Vec<usize>,
}

impl Scalar {
    pub const TEXT: Self = Self::plain(Base::Text);

    pub const fn plain(base: Base) -> Self {
        Self { base, modifiers: Vec::new() }
    }

    pub fn named(sql_type: &str) -> Option<Self> {
        Self::of(&Fragment::read(sql_type).ok()?.words)
    }

    pub fn of(words: &[Word]) -> Option<Self> {
        let (mut name, mut modifiers) = (Vec::new(), Vec::new());
        for word in words {
            match word {
                Word::Bare(text) => match text.parse() {
                    Ok(number) => modifiers.push(number),
                    Err(_) => name.push(text.as_str()),
                },
                _ if word.is("(") || word.is(",") || word.is(")") => {}
                _ => return None,
            }
        }
        let base = match &*name.join(" ") {
            "smallint" | "int2" => Base::Int2,
            "integer" | "int" | "int4" => Base::Int4,
            "bigint" | "int8" => Base::Int8,
            "numeric" | "decimal" => Base::Numeric,
            "double precision" | "float8" | "float" if modifiers.is_empty() => Base::Float8,
            "text" | "character varying" | "varchar" => Base::Text,
            "character" | "char" => Base::Padded,
            "bytea" => Base::Bytea,
            "json" => Base::Json,
            "jsonb" => Base::Jsonb,
            "real" | "float4" => Base::Named("real"),
            "boolean" | "bool" => Base::Named("boolean"),
            "date" => Base::Named("date"),
            "time without time zone" | "time" => Base::Named("time"),
            "timestamp without time zone" | "timestamp" => Base::Named("timestamp"),
            "timestamp with time zone" | "timestamptz" => Base::Named("timestamptz"),
            "interval" => Base::Named("interval"),
            "uuid" => Base::Named("uuid"),
            "inet" => Base::Named("inet"),
            _ => return None,
        };
        if base == Base::Padded && modifiers.is_empty() {
            modifiers.push(1);
        }
        Some(Self { base, modifiers })
    }

    pub fn max_chars(&self) -> Option<usize> {
        self.modifiers.first().copied().filter(|_| matches!(self.base, Base::Text | Base::Padded))
    }

    pub fn integers(&self) -> Option<RangeInclusive<i64>> {
        match self.base {
            Base::Int2 => Some(i16::MIN.into()..=i16::MAX.into()),
            Base::Int4 => Some(i32::MIN.into()..=i32::MAX.into()),
            Base::Int8 => Some(i64::MIN..=i64::MAX),
            _ => None,
        }
    }
}

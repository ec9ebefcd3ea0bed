//! Column types, as far as rowfeed must understand them to keep values unchanged.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Error, excerpt, nearest};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Bool,
    Int16,
    Int32,
    Int64,
    Float32,
    Float64,
    Decimal(Digits),
    Text {
        max_chars: Option<u32>,
    },
    Bytes,
    Date,
    /// `precision` counts the digits kept of a second's fraction, up to 9.
    Timestamp {
        zoned: bool,
        precision: u8,
    },
    Uuid,
    Json,
    Array(Box<Type>),
    /// A column that stores any value as it comes, as SQLite's untyped columns do.
    Any,
    /// A type that the database parses from text.
    Other,
}

/// The digits that a decimal column keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Digits {
    All,
    Fixed {
        precision: u16,
        scale: i16,
    },
    /// Only those that survive in a 64-bit integer or float, as in SQLite. A declared scale rounds.
    Binary {
        scale: Option<i16>,
    },
}

impl Type {
    pub const TEXT: Self = Self::Text { max_chars: None };
    pub const DECIMAL: Self = Self::Decimal(Digits::All);
    pub const TIMESTAMP: Self = Self::Timestamp { zoned: false, precision: 9 };
    pub const INSTANT: Self = Self::Timestamp { zoned: true, precision: 9 };
}

/// Each type that a job may name: its own name first, then those of databases and other tools.
const NAMES: [(&[&str], Type); 15] = [
    (&["boolean", "bool"], Type::Bool),
    (&["smallint", "int2", "int16", "short"], Type::Int16),
    (&["integer", "int", "int4", "int32"], Type::Int32),
    (&["bigint", "int8", "int64", "long"], Type::Int64),
    (&["real", "float4", "float32"], Type::Float32),
    (&["double", "double precision", "float", "float8", "float64"], Type::Float64),
    (&["decimal", "numeric"], Type::DECIMAL),
    (&["text", "varchar", "character varying", "string"], Type::TEXT),
    (&["bytes", "bytea", "blob", "binary", "varbinary"], Type::Bytes),
    (&["date"], Type::Date),
    (&["timestamp", "timestamp without time zone", "datetime"], Type::TIMESTAMP),
    (&["timestamptz", "timestamp with time zone"], Type::INSTANT),
    (&["uuid"], Type::Uuid),
    (&["json", "jsonb"], Type::Json),
    (&["any"], Type::Any),
];

const ALL_TYPES: &str = "boolean, smallint, integer, bigint, real, double, decimal, decimal(p,s), text, \
    varchar(n), bytes, date, timestamp, timestamp(p), timestamptz, timestamptz(p), uuid or json";

impl Type {
    /// This type with the numbers that stood in its parentheses.
    fn sized(self, sizes: &str) -> Result<Self, &'static str> {
        let sizes: Result<Vec<i64>, _> = sizes.split(',').map(|size| size.trim().parse()).collect();
        let decimal = |precision, scale| {
            Ok(Self::Decimal(Digits::Fixed { precision: precision as u16, scale: scale as i16 }))
        };
        match (self, sizes.unwrap_or_default().as_slice()) {
            (Self::Decimal(_), &[precision @ 1..=1000]) => decimal(precision, 0),
            (Self::Decimal(_), &[precision @ 1..=1000, scale @ -1000..=1000]) => {
                decimal(precision, scale)
            }
            (Self::Decimal(_), _) => {
                Err("give 1 to 1000 digits, then those after the point: decimal(12,2)")
            }
            (Self::Text { .. }, &[max @ 1..=0xffff_ffff]) => {
                Ok(Self::Text { max_chars: Some(max as u32) })
            }
            (Self::Text { .. }, _) => Err("give a length of 1 or more: varchar(80)"),
            (Self::Timestamp { zoned, .. }, &[precision @ 0..=9]) => {
                Ok(Self::Timestamp { zoned, precision: precision as u8 })
            }
            (Self::Timestamp { .. }, _) => Err("give 0 to 9 digits of a second: timestamp(3)"),
            _ => Err("leave out the parentheses: this type has no size"),
        }
    }
}

impl FromStr for Type {
    type Err = Error;

    fn from_str(written: &str) -> Result<Self, Error> {
        let text = written.trim().to_ascii_lowercase();
        let (text, is_array) =
            text.strip_suffix("[]").map_or((&*text, false), |element| (element, true));
        // The size may stand in the middle: `timestamp(3) with time zone`.
        let parts =
            text.split_once('(').and_then(|(before, rest)| Some((before, rest.split_once(')')?)));
        let (before, sizes, after) =
            parts.map_or((text, None, ""), |(before, (sizes, after))| (before, Some(sizes), after));
        let name =
            before.split_whitespace().chain(after.split_whitespace()).collect::<Vec<_>>().join(" ");

        let Some((_, ty)) = NAMES.into_iter().find(|(names, _)| names.contains(&&*name)) else {
            let remedy =
                match nearest(&name, NAMES.iter().flat_map(|(names, _)| names.iter().copied())) {
                    Some(near) => format!("did you mean {near:?}?"),
                    None => format!("use {ALL_TYPES}"),
                };
            return Err(Error::usage(format!("unknown type {:?}", excerpt(written))).remedy(remedy));
        };
        let ty = match sizes {
            Some(sizes) => ty.sized(sizes).map_err(|remedy| {
                Error::usage(format!("the type {:?} has a wrong size", excerpt(written)))
                    .remedy(remedy)
            })?,
            None => ty,
        };
        Ok(if is_array { Self::Array(Box::new(ty)) } else { ty })
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal(Digits::Fixed { precision, scale }) => {
                write!(f, "decimal({precision},{scale})")
            }
            Self::Decimal(_) => f.write_str("decimal"),
            Self::Text { max_chars: Some(max) } => write!(f, "varchar({max})"),
            Self::Timestamp { zoned, precision } if *precision != 9 => {
                write!(f, "{}({precision})", Self::Timestamp { zoned: *zoned, precision: 9 })
            }
            Self::Array(element) => write!(f, "{element}[]"),
            _ => f.write_str(
                NAMES.iter().find(|(_, ty)| ty == self).map_or("other", |(names, _)| names[0]),
            ),
        }
    }
}

impl Serialize for Type {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Type {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(|error: Error| {
            de::Error::custom(format_args!(
                "{}; {}",
                error.message,
                error.remedy.unwrap_or_default()
            ))
        })
    }
}

impl JsonSchema for Type {
    fn schema_name() -> Cow<'static, str> {
        "Type".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string",
            "description": format!("A column type: {ALL_TYPES}."),
            "examples": NAMES.map(|(names, _)| names[0]),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aliases_print_as_names_that_read_back() {
        for (written, name) in [
            ("LONG", "bigint"),
            ("double  precision", "double"),
            ("Numeric( 12, 2 )", "decimal(12,2)"),
            ("character varying(80)", "varchar(80)"),
            ("timestamp(3) with time zone", "timestamptz(3)"),
            ("datetime", "timestamp"),
            ("int[]", "integer[]"),
        ] {
            let ty: Type = written.parse().unwrap();
            assert_eq!(ty.to_string(), name);
            assert_eq!(serde_json::from_value::<Type>(name.into()).unwrap(), ty);
        }
    }

    #[test]
    fn mistakes_get_a_remedy() {
        for (written, remedy) in [
            ("bigitn", "did you mean \"bigint\"?"),
            ("", "use boolean"),
            ("decimal(0)", "decimal(12,2)"),
            ("timestamp(10)", "0 to 9"),
            ("int(11)", "no size"),
        ] {
            assert!(written.parse::<Type>().unwrap_err().to_string().contains(remedy), "{written}");
        }
    }
}

//! PostgreSQL's text of a value, as JSON.

use rowfeed_model::json;

/// How a column's values are written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Bool,
    Number,
    Json,
    Timestamp,
    Bytes,
    Text,
}

/// The ids and names of the built-in types that are more than text.
const TYPES: [(u32, &str, Kind); 13] = [
    (16, "bool", Kind::Bool),
    (17, "bytea", Kind::Bytes),
    (20, "int8", Kind::Number),
    (21, "int2", Kind::Number),
    (23, "int4", Kind::Number),
    (26, "oid", Kind::Number),
    (114, "json", Kind::Json),
    (700, "float4", Kind::Number),
    (701, "float8", Kind::Number),
    (1114, "timestamp", Kind::Timestamp),
    (1184, "timestamptz", Kind::Timestamp),
    (1700, "numeric", Kind::Number),
    (3802, "jsonb", Kind::Json),
];

impl Kind {
    pub fn of(oid: u32) -> Self {
        TYPES.iter().find(|ty| ty.0 == oid).map_or(Self::Text, |ty| ty.2)
    }

    pub fn named(name: &str) -> Self {
        TYPES.iter().find(|ty| ty.1 == name).map_or(Self::Text, |ty| ty.2)
    }

    /// What JSON has no word for, such as `NaN`, `infinity` or a year BC, stays text.
    #[inline]
    pub fn write(self, text: &str, out: &mut Vec<u8>) {
        let mut put = |parts: &[&str]| parts.iter().for_each(|it| out.extend(it.as_bytes()));
        let ends_in_digit = || text.ends_with(|c: char| c.is_ascii_digit());
        match self {
            Self::Bool => put(&[if text == "t" { "true" } else { "false" }]),
            Self::Number if ends_in_digit() => put(&[text]),
            Self::Json if json::is_valid(text) => put(&[text]),
            Self::Timestamp
                if ends_in_digit()
                    && let Some((day, time)) = text.split_once(' ') =>
            {
                let (time, zone) = time.strip_suffix("+00").map_or((time, ""), |it| (it, "Z"));
                put(&["\"", day, "T", time, zone, "\""]);
            }
            // wal2json leaves the prefix off.
            Self::Bytes => put(&[r#""\\x"#, text.trim_start_matches("\\x"), "\""]),
            _ => json::write_string(text, out),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Kind;

    #[test]
    fn values_are_typed_and_exact() {
        for (ty, text, json) in [
            ("bool", "f", "false"),
            ("numeric", "12345678901234567890.10", "12345678901234567890.10"),
            ("float8", "-Infinity", r#""-Infinity""#),
            ("jsonb", r#"{"a": [1]}"#, r#"{"a": [1]}"#),
            ("timestamptz", "2024-03-09 21:00:00.5+00", r#""2024-03-09T21:00:00.5Z""#),
            ("timestamp", "2024-03-09 21:00:00", r#""2024-03-09T21:00:00""#),
            ("timestamp", "0044-03-15 12:00:00 BC", r#""0044-03-15 12:00:00 BC""#),
            ("bytea", r"\x00ff", r#""\\x00ff""#),
            ("bytea", "00ff", r#""\\x00ff""#),
            ("inet", "::1", r#""::1""#),
        ] {
            let mut out = Vec::new();
            Kind::named(ty).write(text, &mut out);
            assert_eq!(str::from_utf8(&out), Ok(json));
        }
    }
}

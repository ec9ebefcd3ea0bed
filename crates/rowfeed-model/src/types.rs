//! Column types, as far as rowfeed must understand them to keep values unchanged.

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

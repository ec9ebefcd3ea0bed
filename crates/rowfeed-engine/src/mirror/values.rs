//! The types and values that a mirror holds, chosen so that no value changes.

use bumpalo::Bump;
use rowfeed_model::change::{SourceColumn, SourceTable};
use rowfeed_model::target::Dialect;
use rowfeed_model::{Digits, Flaw, Type, Value, excerpt};

/// So many digits survive in a 64-bit float.
const FLOAT_DIGITS: u16 = 15;

/// A database of the source's own kind takes its types, and parses its text.
pub fn is_native(dialect: &dyn Dialect, table: &SourceTable) -> bool {
    dialect.name() == table.dialect
}

pub fn sql_type(dialect: &dyn Dialect, table: &SourceTable, column: &SourceColumn) -> String {
    match is_native(dialect, table) {
        true => column.sql_type.clone(),
        false => dialect.type_name(foreign_type(&column.ty)),
    }
}

/// What another kind of database holds a type as: text, unless it has a type for every value.
pub fn foreign_type(ty: &Type) -> &Type {
    match *ty {
        Type::Decimal(Digits::Fixed { precision: precision @ ..=FLOAT_DIGITS, scale })
            if u16::try_from(scale).is_ok_and(|scale| scale <= precision) =>
        {
            ty
        }
        Type::Decimal(_) | Type::Array(_) | Type::Any | Type::Other => &Type::TEXT,
        _ => ty,
    }
}

/// What the mirror stores for a value of the column that the source writes as `text`.
pub fn stored_value<'a>(
    dialect: &dyn Dialect,
    table: &SourceTable,
    column: &SourceColumn,
    text: &'a str,
    arena: &'a Bump,
) -> Result<Value<'a>, Flaw> {
    if is_native(dialect, table) {
        Ok(Value::Text(text))
    } else {
        foreign_value(&column.ty, text, arena)
    }
}

pub fn foreign_value<'a>(ty: &Type, text: &'a str, arena: &'a Bump) -> Result<Value<'a>, Flaw> {
    let value = match (foreign_type(ty), text) {
        (Type::Bool, "t" | "true") => Some(Value::Bool(true)),
        (Type::Bool, "f" | "false") => Some(Value::Bool(false)),
        (Type::Bool, _) => None,
        (Type::Int16 | Type::Int32 | Type::Int64, _) => text.parse().ok().map(Value::Int),
        // As a number it would become NULL.
        (_, "NaN") => Some(Value::Text(text)),
        (Type::Float32 | Type::Float64, _) => text.parse().ok().map(Value::Float),
        (Type::Decimal(_), _) => Some(Value::Decimal(text)),
        (Type::Bytes, _) => text.strip_prefix("\\x").and_then(|digits| {
            let bytes = arena.alloc_slice_fill_copy(digits.len() / 2, 0);
            hex::decode_to_slice(digits, bytes).ok().map(|()| Value::Bytes(bytes))
        }),
        // Moments are in UTC without saying so, as in every table that rowfeed writes.
        (Type::Timestamp { zoned: true, .. }, _) => {
            Some(Value::Text(text.strip_suffix("+00").unwrap_or(text)))
        }
        _ => Some(Value::Text(text)),
    };
    value.ok_or_else(|| Flaw::new(format!("the source gave {:?} as {ty}", excerpt(text))))
}

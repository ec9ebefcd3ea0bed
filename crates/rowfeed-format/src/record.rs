//! What the records of all formats share: names for unnamed fields, limits and common flaws.

use std::sync::LazyLock;

use rowfeed_model::job::{FormatOptions, RowShape};
use rowfeed_model::{Field, Flaw, Spelling, Value};

use crate::{MAX_FIELDS, MAX_RECORD_BYTES};

/// The one field of a [`RowShape::Whole`] record.
pub const WHOLE_FIELD: &str = "record";

static POSITIONAL_NAMES: LazyLock<Vec<String>> =
    LazyLock::new(|| (0..MAX_FIELDS).map(positional_name).collect());

pub fn positional_name(index: usize) -> String {
    format!("column{}", index + 1)
}

#[inline]
pub fn push<'a>(fields: &mut Vec<Field<'a>>, name: &'a str, value: Value<'a>) -> Result<(), Flaw> {
    if fields.len() >= MAX_FIELDS {
        return Err(too_wide());
    }
    fields.push(Field { name, value });
    Ok(())
}

/// A value of a format that has neither types nor quotes.
#[inline]
pub fn cell(text: &str, spelling: Spelling, as_text: bool) -> Value<'_> {
    match text {
        _ if as_text => Value::Text(text),
        "" => Value::Null,
        _ => Value::Untyped(text, spelling),
    }
}

/// Adds a field that is named after its position.
pub fn push_unnamed<'a>(fields: &mut Vec<Field<'a>>, value: Value<'a>) -> Result<(), Flaw> {
    let name = POSITIONAL_NAMES.get(fields.len()).ok_or_else(too_wide)?;
    push(fields, name, value)
}

pub fn too_wide() -> Flaw {
    Flaw::new(format!("the record has more than {MAX_FIELDS} fields"))
}

pub fn too_long() -> Flaw {
    Flaw::new(format!("the record is longer than the limit of {} MiB", MAX_RECORD_BYTES >> 20))
}

/// `found` is what the record is, and `map` is the format's word for a map, both with an article.
pub fn wrong_shape(found: &str, wanted: RowShape, map: &str) -> Flaw {
    let wanted = if wanted == RowShape::Array { "an array" } else { map };
    Flaw::new(format!("the record is {found}, not {wanted}"))
}

/// Lets what the options say of numbers and dates outrank what was detected.
pub fn respell(spelling: &mut Spelling, options: &FormatOptions) {
    spelling.decimal = options.decimal.or(spelling.decimal);
    spelling.date_order = options.date_order.or(spelling.date_order);
}

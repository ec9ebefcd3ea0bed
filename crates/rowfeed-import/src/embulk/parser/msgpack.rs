//! `type: msgpack`.

use rowfeed_model::Result;
use rowfeed_model::job::{Format, FormatOptions, RowShape};

use super::{Declared, Rows, fields, whole_records};
use crate::document::Section;

pub fn lower(
    parser: &mut Section,
    columns: &mut [Declared],
    options: &mut FormatOptions,
    notes: &mut Vec<String>,
) -> Result<Rows> {
    let names_row_encoding = encodings(parser, options)?;
    options.in_array.get_or_insert(false);
    parser.tuning(&["charset"], notes);
    if !columns.is_empty() {
        return fields(columns, Format::Msgpack, options.rows == RowShape::Array);
    }
    if names_row_encoding {
        let remedy = "without both, each row is one json column, `record`";
        return Err(parser.node.needs("`columns` beside `row_encoding`").remedy(remedy));
    }
    options.rows = RowShape::Whole;
    Ok(whole_records())
}

/// Reads both encodings, and tells whether the row's is given.
pub fn encodings(parser: &mut Section, options: &mut FormatOptions) -> Result<bool> {
    options.in_array = parser.choose("file_encoding", &[("sequence", false), ("array", true)])?;
    let shapes = [("map", RowShape::Map), ("object", RowShape::Map), ("array", RowShape::Array)];
    let shape = parser.choose("row_encoding", &shapes)?;
    options.rows = shape.unwrap_or_default();
    Ok(shape.is_some())
}

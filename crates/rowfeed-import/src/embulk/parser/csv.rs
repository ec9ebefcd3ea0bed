//! `type: csv`. Every option is spelled out, so that nothing is left for detection to differ on.

use rowfeed_model::job::{Format, FormatOptions};
use rowfeed_model::{DecimalMark, Result};

use super::{Declared, Rows, charset, fields};
use crate::document::Section;

pub fn lower(
    parser: &mut Section,
    columns: &mut [Declared],
    options: &mut FormatOptions,
    notes: &mut Vec<String>,
) -> Result<Rows> {
    if columns.is_empty() {
        parser.require("columns")?;
        return Err(parser.node.needs("at least one column"));
    }
    let quote = match parser.take_nullable("quote") {
        Some(node) if node.is_null() => None,
        Some(node) if !node.text()?.is_empty() => Some(node.read()?),
        _ => Some('"'),
    };
    let escape = match parser.take_nullable("escape") {
        Some(node) if node.is_null() || node.text()?.is_empty() => None,
        Some(node) => Some(node.read()?),
        None => Some('\\'),
    };
    let rows = fields(columns, Format::Csv, true)?;
    let last_index = rows.fields.iter().filter_map(|field| field.index).max().unwrap_or(0);
    *options = FormatOptions {
        format: Some(Format::Csv),
        encoding: charset(parser)?,
        decimal: Some(DecimalMark::Point),
        delimiter: Some(parser.text("delimiter")?.unwrap_or(",").to_owned()),
        quote: (quote != Some('"')).then(|| quote.into_iter().collect()),
        // A doubled quote is always understood.
        escape: escape.filter(|_| quote.is_some() && escape != quote),
        header: Some(false),
        skip_lines: Some(header_lines(parser)?),
        null: parser.text("null_string")?.map(str::to_owned),
        comment: parser.text("comment_line_marker")?.map(str::to_owned),
        trim: parser.flag("trim_if_not_quoted")?,
        width: Some(columns.len().max(last_index.saturating_add(1))),
        allow_short_rows: parser.flag("allow_optional_columns")?,
        allow_long_rows: parser.flag("allow_extra_columns")?,
        ..FormatOptions::default()
    };
    parser.choose("quotes_in_quoted_fields", &[("ACCEPT_ONLY_RFC4180_ESCAPED", ())])?;
    if let Some(line_end) =
        parser.node.child("line_delimiter_recognized").filter(|node| !node.is_null())
    {
        line_end.position_in(&["LF", "CRLF"])?;
    }
    parser.tuning(&["line_delimiter_recognized", "max_quoted_size_limit"], notes);
    Ok(rows)
}

fn header_lines(parser: &mut Section) -> Result<u32> {
    let count = parser.read("skip_header_lines")?.unwrap_or(0);
    match parser.take("header_line") {
        Some(old) if count > 0 => {
            Err(old.key_error("`header_line` cannot stand beside `skip_header_lines`"))
        }
        Some(old) => Ok(old.read::<bool>()?.into()),
        None => Ok(count),
    }
}

//! How a job's input is written. Whatever is left out is told from the data.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{DateOrder, DecimalMark};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FormatOptions {
    /// How the input is written. By default it is told from the data.
    pub format: Option<Format>,
    /// A WHATWG label. Without one, text is UTF-8 unless it starts with a byte order mark.
    pub encoding: Option<String>,
    pub decimal: Option<DecimalMark>,
    pub date_order: Option<DateOrder>,
    /// JSON and msgpack: what one record is.
    pub rows: RowShape,
    /// JSON and msgpack: whether the records are the elements of a top-level array.
    pub in_array: Option<bool>,
    /// CSV: what stands between fields.
    pub delimiter: Option<String>,
    /// CSV: the quote character, `"` by default. Empty text turns quoting off.
    pub quote: Option<String>,
    /// CSV: a character that escapes a quote or itself inside quotes, beside the doubled quote.
    pub escape: Option<char>,
    /// CSV: whether a row names the columns. Without one they are `column1`, `column2` and so on.
    pub header: Option<bool>,
    /// CSV: lines to pass over before the header, or before the data if there is no header.
    pub skip_lines: Option<u32>,
    /// CSV: the text that stands for NULL, in place of the unquoted empty field.
    pub null: Option<String>,
    /// CSV: lines that start with this are skipped.
    pub comment: Option<String>,
    /// CSV: strips spaces around unquoted fields.
    pub trim: bool,
    /// CSV: how many fields a row has, in a file without a header.
    pub width: Option<usize>,
    /// CSV: a row may end early, which leaves its last fields absent.
    pub allow_short_rows: bool,
    /// CSV: fields past the last column are dropped.
    pub allow_long_rows: bool,
    /// CSV: the columns of a file without a header. Lines: the one field, `message` by default.
    pub names: Vec<String>,
    /// Regexp: what each line must match. Its named groups are the fields.
    pub pattern: Option<String>,
    /// CSV, LTSV and regexp: values are text, whatever they spell.
    pub as_text: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// Lines, back-to-back values, or one top-level array.
    Json,
    Msgpack,
    Csv,
    Tsv,
    Ltsv,
    /// Lines that `pattern` takes apart.
    Regexp,
    /// Each line is one field of text.
    Lines,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RowShape {
    /// A map, whose keys name the fields.
    #[default]
    Map,
    /// An array, whose elements are the fields `column1`, `column2` and so on.
    Array,
    /// Any value, which becomes the JSON field `record`.
    Whole,
}

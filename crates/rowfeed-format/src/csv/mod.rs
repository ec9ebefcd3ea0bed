//! CSV and TSV, as spreadsheets, databases and people write them.

mod detect;
mod header;
mod sample;
mod split;

use bumpalo::Bump;
use bumpalo::collections::String as ArenaString;
use rowfeed_model::job::FormatOptions;
use rowfeed_model::source::EachRecord;
use rowfeed_model::{Field, Flaw, Spelling, Value};
use serde::{Deserialize, Serialize};

pub use self::detect::{check, detect, headless};
use self::split::{Cell, Damage, Dialect, Quoting, Row};
use crate::layout::Syntax;
use crate::text::{BOM, Utf8, line_tail, past_line_end};
use crate::{MAX_FIELDS, Tail, record};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Csv {
    dialect: Dialect,
    cells: CellStyle,
    columns: Vec<Column>,
    /// How many cells a row must have.
    required: usize,
    allow_long_rows: bool,
    /// The header as it was written. It comes again in a file that was joined from several.
    header: Option<String>,
}

/// How a cell's text becomes its value.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct CellStyle {
    null: Option<String>,
    trim: bool,
    /// A space follows each delimiter, and is not part of the cell.
    padded: bool,
    /// Backslashes escape tabs and line ends, as in PostgreSQL's text format.
    backslashes: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    as_text: bool,
    /// A program wrote it and meant all of it: bare delimiters are a row, and NULL is never quoted.
    #[serde(skip)]
    verbatim: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Column {
    name: String,
    #[serde(flatten)]
    spelling: Spelling,
    /// It has no name and stands at an edge, so it is a field only where it holds a value.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    margin: bool,
}

/// The character that PostgreSQL writes as a backslash and this letter.
fn backslashed(letter: char) -> Option<char> {
    let index = "\\tnrbfv".find(letter)?;
    "\\\t\n\r\x08\x0c\x0b".chars().nth(index)
}

/// Copies `text`, with each pair of characters that `meaning` knows replaced by that meaning.
fn unescape<'a>(
    text: &str,
    arena: &'a Bump,
    meaning: impl Fn(char, char) -> Option<char>,
) -> &'a str {
    let mut plain = ArenaString::with_capacity_in(text.len(), arena);
    let mut letters = text.chars().peekable();
    while let Some(letter) = letters.next() {
        let meant = letters.peek().and_then(|next| meaning(letter, *next));
        letters.next_if(|_| meant.is_some());
        plain.push(meant.unwrap_or(letter));
    }
    plain.into_bump_str()
}

impl Cell {
    /// Its text in `row`, without quotes and their escapes.
    #[inline]
    fn text<'a>(&self, row: &'a str, dialect: &Dialect, arena: &'a Bump) -> &'a str {
        let text = row.get(self.span.clone()).unwrap_or_default();
        if self.quoting != Quoting::Escaped {
            return text;
        }
        unescape(text, arena, |first, second| {
            dialect.is_escape(first.try_into().ok()?, second.try_into().ok()?).then_some(second)
        })
    }

    #[inline]
    fn is_blank(&self, row: &[u8]) -> bool {
        self.quoting == Quoting::Bare && row[self.span.clone()].iter().all(u8::is_ascii_whitespace)
    }
}

impl Csv {
    pub fn respell(&mut self, options: &FormatOptions) {
        self.columns.iter_mut().for_each(|column| record::respell(&mut column.spelling, options));
    }

    /// Calls `each` with every row that is a record, good or bad.
    #[inline]
    fn records(&self, bytes: &[u8], mut each: impl FnMut(Row, &[Cell])) {
        let (mut at, mut cells) = (0, Vec::new());
        while at < bytes.len() {
            let row = self.dialect.split(bytes, at, &mut cells);
            at = past_line_end(bytes, row.span.end);
            let text = &bytes[row.span.clone()];
            let is_blank = row.damage.is_none()
                && cells.len() <= if self.cells.verbatim { 1 } else { MAX_FIELDS }
                && cells.iter().all(|cell| cell.is_blank(text));
            let is_header =
                |header: &String| text.strip_prefix(BOM).unwrap_or(text) == header.as_bytes();
            if !is_blank && !self.header.as_ref().is_some_and(is_header) {
                each(row, &cells);
            }
        }
    }

    #[inline]
    fn check_shape(&self, text: &[u8], damage: Option<Damage>, cells: &[Cell]) -> Result<(), Flaw> {
        let (found, width) = (cells.len(), self.columns.len());
        let is_empty = |cell: &Cell| cell.span.is_empty() || cell.is_blank(text);
        let miscounted = |expected: usize, hint: &str| {
            let plural = if found == 1 { "" } else { "s" };
            Flaw::new(format!("the row has {found} field{plural}, not {expected}{hint}"))
        };
        Err(match damage {
            Some(Damage::Stray) => Flaw::new(
                "text follows a closing quote; a quote inside a quoted field must be doubled",
            ),
            Some(Damage::Unclosed | Damage::Pending) => {
                Flaw::new("a quote opens a field on this line, and is not properly closed")
            }
            None if found > MAX_FIELDS => record::too_wide(),
            None if found < self.required => miscounted(self.required, ""),
            None if self.allow_long_rows || cells.iter().skip(width).all(is_empty) => return Ok(()),
            None => miscounted(width, "; a field that holds the delimiter must be in quotes"),
        })
    }

    #[inline]
    fn fill<'a>(
        &'a self,
        row: &'a str,
        cells: &[Cell],
        arena: &'a Bump,
        fields: &mut Vec<Field<'a>>,
    ) {
        let style = &self.cells;
        for (cell, column) in cells.iter().zip(&self.columns) {
            let mut text = cell.text(row, &self.dialect, arena);
            let is_bare = cell.quoting == Quoting::Bare;
            if is_bare && style.trim {
                text = text.trim_matches(' ');
            } else if is_bare && style.padded && cell.span.start > 0 {
                text = text.trim_start_matches(' ');
            }
            if column.margin && text.trim_ascii().is_empty() {
                continue;
            }
            // Where all is text and nothing is quoted, empty text has no other spelling.
            let is_void =
                text.is_empty() && is_bare && !(style.as_text && self.dialect.quote.is_none());
            let is_marked = |null: &String| null == text && (is_bare || !style.verbatim);
            let is_null = style.null.as_ref().map_or(is_void, is_marked);
            if style.backslashes && !is_null && text.contains('\\') {
                text = unescape(text, arena, |first, second| {
                    (first == '\\').then(|| backslashed(second))?
                });
            }
            let value = match (is_null, style.as_text) {
                (true, _) => Value::Null,
                (false, true) => Value::Text(text),
                (false, false) => Value::Untyped(text, column.spelling),
            };
            fields.push(Field { name: &column.name, value });
        }
    }
}

impl Syntax for Csv {
    fn cut(&self, bytes: &[u8]) -> Result<usize, Flaw> {
        Ok(self.dialect.cut(bytes))
    }

    fn tail(&self, rest: &[u8]) -> Tail {
        let mut tail = Tail::Nothing;
        self.records(rest, |row, _| {
            let is_pending = row.damage == Some(Damage::Pending);
            tail = tail.max(if is_pending { Tail::Unfinished } else { line_tail(rest, &row.span) });
        });
        tail
    }

    fn decode<'a>(&'a self, bytes: &'a [u8], arena: &'a Bump, each: &mut EachRecord<'_, 'a>) {
        let chunk = Utf8::check(bytes);
        let mut fields = Vec::new();
        self.records(bytes, |row, cells| {
            fields.clear();
            let filled = chunk.record(row.span.clone()).and_then(|text| {
                self.check_shape(text.as_bytes(), row.damage, cells)?;
                self.fill(text, cells, arena, &mut fields);
                Ok(())
            });
            each(row.span, filled.map(|()| &fields[..]));
        });
    }
}

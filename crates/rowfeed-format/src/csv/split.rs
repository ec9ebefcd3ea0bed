//! Splits CSV into rows and cells.
//!
//! A row may span lines only if all its quotes close properly, and within fixed bounds. Otherwise
//! its first line alone is damaged, and the next line starts a row. The end of the input closes no
//! quote, so a chunk that ends with the damaged line splits as the whole file does.

use std::num::NonZeroU8;
use std::ops::Range;

use memchr::{memchr, memchr2, memrchr};
use serde::{Deserialize, Serialize};

use crate::MAX_FIELDS;
use crate::text::{line_end, line_start, past_line_end, whole_lines};

/// How far a quote is followed over line ends before it counts as unclosed.
pub const MAX_QUOTED_BYTES: usize = 16 << 20;

/// How many of a row's cells may hold line ends. This keeps time linear where each line seems to
/// close one quote and open another.
const MAX_BROKEN_CELLS: usize = 100;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dialect {
    pub delimiter: Delimiter,
    pub quote: Option<u8>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub escape: Option<u8>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
}

/// Text that is not empty.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Delimiter {
    first: NonZeroU8,
    text: String,
}

impl Delimiter {
    pub fn is(&self, text: &str) -> bool {
        self.text == text
    }

    /// Where the first one stands in `line` from `at` on.
    #[inline]
    fn find(&self, line: &[u8], mut at: usize) -> Option<usize> {
        loop {
            at += memchr(self.first.get(), &line[at..])?;
            if self.text.len() == 1 || self.leads(&line[at..]) {
                return Some(at);
            }
            at += 1;
        }
    }

    #[inline]
    fn leads(&self, bytes: &[u8]) -> bool {
        bytes.first() == Some(&self.first.get())
            && (self.text.len() == 1 || bytes.starts_with(self.text.as_bytes()))
    }
}

impl TryFrom<String> for Delimiter {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let first = text.bytes().next().and_then(NonZeroU8::new).ok_or("it is empty")?;
        if text.contains(['\r', '\n']) {
            Err("it holds a line end")
        } else {
            Ok(Self { first, text })
        }
    }
}

impl From<Delimiter> for String {
    fn from(delimiter: Delimiter) -> Self {
        delimiter.text
    }
}

pub struct Cell {
    /// Its place in the row, inside any quotes.
    pub span: Range<usize>,
    pub quoting: Quoting,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Quoting {
    Bare,
    Quoted,
    /// Quoted, with doubled or escaped characters inside.
    Escaped,
}

pub struct Row {
    /// Without the line end.
    pub span: Range<usize>,
    pub damage: Option<Damage>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Damage {
    /// Text follows a closing quote.
    Stray,
    /// A quote does not close.
    Unclosed,
    /// A quote has not closed by the end of the bytes, and still could.
    Pending,
}

impl Dialect {
    /// Splits the row at `start`. A comment has no cells, and cells past the limit are not kept.
    #[inline]
    pub fn split(&self, bytes: &[u8], start: usize, cells: &mut Vec<Cell>) -> Row {
        cells.clear();
        let rest = &bytes[start..];
        let first_end = line_end(rest, 0);
        let scanned = match &self.comment {
            Some(marker) if rest[..first_end].starts_with(marker.as_bytes()) => Ok(first_end),
            _ => self.scan(rest, first_end, false, cells),
        };
        Row { span: start..start + scanned.unwrap_or(first_end), damage: scanned.err() }
    }

    /// The length of the rows that no later byte can change.
    pub fn cut(&self, bytes: &[u8]) -> usize {
        let bytes = whole_lines(bytes);
        let Some(quote) = self.quote else { return bytes.len() };
        let mut cells = Vec::new();
        let mut at = self.last_sure_start(bytes, quote, &mut cells);
        while let Some(found) = memchr(quote, &bytes[at..]) {
            let row = self.split(bytes, at + line_start(&bytes[at..], found), &mut cells);
            if row.damage == Some(Damage::Pending) {
                return row.span.start;
            }
            at = past_line_end(bytes, row.span.end);
        }
        bytes.len()
    }

    /// The place past the last line that leaves no quote open, whether it began inside one or not.
    /// Nearly any line with a quote is such a line, which spares a scan of all that comes before.
    fn last_sure_start(&self, bytes: &[u8], quote: u8, cells: &mut Vec<Cell>) -> usize {
        let mut before = bytes.len();
        while let Some(found) = memrchr(quote, &bytes[..before]) {
            let (start, end) = (line_start(bytes, found), line_end(bytes, found));
            let line = &bytes[start..end];
            let mut closes =
                |inside| self.scan(line, line.len(), inside, cells) != Err(Damage::Pending);
            if closes(false) && closes(true) {
                return past_line_end(bytes, end);
            }
            before = start;
        }
        0
    }

    /// Gives the length of the row that `bytes` start with. `end` is where its first line ends, and
    /// `inside` says that a quote is open already.
    #[inline]
    fn scan(
        &self,
        bytes: &[u8],
        mut end: usize,
        mut inside: bool,
        cells: &mut Vec<Cell>,
    ) -> Result<usize, Damage> {
        let (mut at, mut broken_cells) = (0, 0);
        loop {
            let content = if inside { Some(0) } else { self.past_opening_quote(&bytes[..end], at) };
            let quoted = match content.zip(self.quote) {
                None => None,
                Some((content, quote)) => {
                    let cell = self.quoted_cell(bytes, content, quote, end)?;
                    let is_broken = std::mem::take(&mut inside) || cell.span.end > end;
                    if is_broken {
                        (end, broken_cells) = (line_end(bytes, cell.span.end), broken_cells + 1);
                    }
                    let after = self.past_spaces(&bytes[..end], cell.span.end + 1);
                    let ends_well = after == end || self.delimiter.leads(&bytes[after..end]);
                    match ends_well {
                        _ if broken_cells > MAX_BROKEN_CELLS => return Err(Damage::Unclosed),
                        true => Some((cell, after)),
                        // Most writers of TSV never quote, so `"Hello" she said` is just text.
                        false if !is_broken && self.delimiter.is("\t") => None,
                        false if broken_cells == 0 => return Err(Damage::Stray),
                        false => return Err(Damage::Unclosed),
                    }
                }
            };
            let (cell, after) = quoted.unwrap_or_else(|| {
                let after = self.delimiter.find(&bytes[..end], at).unwrap_or(end);
                (Cell { span: at..after, quoting: Quoting::Bare }, after)
            });
            if cells.len() <= MAX_FIELDS {
                cells.push(cell);
            }
            if after == end {
                return Ok(end);
            }
            at = after + self.delimiter.text.len();
        }
    }

    #[inline]
    fn past_opening_quote(&self, line: &[u8], at: usize) -> Option<usize> {
        let at = self.past_spaces(line, at);
        (Some(*line.get(at)?) == self.quote).then_some(at + 1)
    }

    #[inline]
    fn past_spaces(&self, line: &[u8], mut at: usize) -> usize {
        while line.get(at) == Some(&b' ') && !self.delimiter.leads(&line[at..]) {
            at += 1;
        }
        at
    }

    /// The cell from `start` to its closing quote. `end` is where the current line ends.
    fn quoted_cell(
        &self,
        bytes: &[u8],
        start: usize,
        quote: u8,
        end: usize,
    ) -> Result<Cell, Damage> {
        let reach = end.max(MAX_QUOTED_BYTES);
        let unclosed = if bytes.len() > reach { Damage::Unclosed } else { Damage::Pending };
        let (window, escape) = (&bytes[..reach.min(bytes.len())], self.escape.unwrap_or(quote));
        let (mut at, mut quoting) = (start, Quoting::Quoted);
        loop {
            at += window.get(at..).and_then(|rest| memchr2(quote, escape, rest)).ok_or(unclosed)?;
            if bytes.get(at + 1).is_some_and(|next| self.is_escape(bytes[at], *next)) {
                (at, quoting) = (at + 2, Quoting::Escaped);
            } else if bytes[at] == quote {
                return Ok(Cell { span: start..at, quoting });
            } else {
                at += 1;
            }
        }
    }

    /// Whether, inside quotes, this pair stands for its second byte.
    #[inline]
    pub fn is_escape(&self, first: u8, second: u8) -> bool {
        let (first, second) = (Some(first), Some(second));
        (first == self.quote || first == self.escape) && (second == self.quote || second == first)
    }
}

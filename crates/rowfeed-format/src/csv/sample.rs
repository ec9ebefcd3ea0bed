//! The first rows of a file under one dialect, and how well that dialect fits them.

use std::collections::BTreeMap;
use std::ops::Range;

use bumpalo::Bump;
use rowfeed_model::{Spelling, Type, Value, convert};

use super::split::{Damage, Dialect, Quoting};
use crate::SAMPLE_BYTES;
use crate::text::past_line_end;

/// How many rows a title may take, and how many rows below a header are compared with it.
pub const NEAR_ROWS: usize = 50;

/// A row that is not blank.
pub struct Line<'a> {
    pub span: Range<usize>,
    pub text: &'a str,
    /// Trimmed. A damaged row is one cell.
    pub cells: Vec<&'a str>,
    pub damage: Option<Damage>,
    /// Whether a space follows every delimiter.
    pub padded: bool,
    /// Whether a blank row stands right above it.
    pub set_apart: bool,
}

impl Line<'_> {
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// Whether it looks like a comment or a code fence, although no option says so.
    pub fn is_remark(&self) -> bool {
        let first = self.cells.first().unwrap_or(&"");
        ["# ", "##", "//", "```"].iter().any(|marker| first.starts_with(marker))
            || (first.starts_with('#') && self.filled() == 1)
    }
}

pub struct Sample<'a> {
    pub lines: Vec<Line<'a>>,
}

/// Orders dialects by how well they fit. Earlier fields weigh more.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Fit {
    /// The first two rows, and most others, have the usual width.
    opens_well: bool,
    agreeing_rows: usize,
    /// Tabs are seldom part of a value.
    is_tab: bool,
    /// The right delimiter leaves numbers and dates whole.
    data_per_thousand: usize,
    width: usize,
}

impl<'a> Sample<'a> {
    /// Reads up to `limit` rows from `at` on, and no more than it must past [`SAMPLE_BYTES`].
    pub fn read(
        bytes: &'a [u8],
        mut at: usize,
        dialect: &Dialect,
        limit: usize,
        arena: &'a Bump,
    ) -> Self {
        let (mut lines, mut cells, mut set_apart) = (Vec::new(), Vec::new(), false);
        while at < bytes.len() && lines.len() < if at < SAMPLE_BYTES { limit } else { NEAR_ROWS } {
            let row = dialect.split(bytes, at, &mut cells);
            at = past_line_end(bytes, row.span.end);
            let raw = &bytes[row.span.clone()];
            // Bad bytes are masked one for one, so that the cells keep their places.
            let text = str::from_utf8(raw).unwrap_or_else(|_| {
                let masked = raw.iter().map(|&byte| if byte.is_ascii() { byte } else { b'?' });
                str::from_utf8(arena.alloc_slice_fill_iter(masked)).unwrap_or_default()
            });
            let padded = cells.iter().skip(1).all(|cell| {
                let start = cell.span.start - usize::from(cell.quoting != Quoting::Bare) * 2;
                cell.span.is_empty() || raw.get(start) == Some(&b' ')
            });
            let texts = match row.damage {
                None => cells.iter().map(|cell| cell.text(text, dialect, arena).trim()).collect(),
                Some(_) => vec![text],
            };
            let line =
                Line { span: row.span, text, cells: texts, damage: row.damage, padded, set_apart };
            set_apart = line.filled() == 0;
            if !set_apart {
                lines.push(line);
            }
        }
        Self { lines }
    }

    fn rows(&self) -> impl Iterator<Item = &Line<'a>> + Clone {
        self.lines.iter().filter(|line| !line.is_remark())
    }

    /// The most common number of cells, among the rows that have several.
    pub fn width(&self) -> usize {
        let mut counts = BTreeMap::new();
        for line in self.rows().filter(|line| line.cells.len() > 1) {
            *counts.entry(line.cells.len()).or_insert(0_usize) += 1;
        }
        counts.into_iter().max_by_key(|(_, count)| *count).map_or(1, |(width, _)| width)
    }

    /// How many rows in a hundred have the usual width.
    pub fn agreement(&self) -> usize {
        let width = self.width();
        100 * self.rows().filter(|line| line.cells.len() == width).count()
            / self.rows().count().max(1)
    }

    /// `None` if the delimiter does not make a table of these rows.
    pub fn fit(&self, dialect: &Dialect) -> Option<Fit> {
        let (width, rows) = (self.width(), self.rows());
        let is_split = |line: &&Line| line.cells.len() > 1;
        let table = rows.clone().skip_while(|line| !is_split(line));
        let is_titled = !is_split(&rows.clone().next()?);
        let split = table.clone().filter(is_split).count();
        let all = table.clone().filter(|line| line.damage.is_none()).count();
        // Below a single cell, a few split rows are values that hold the delimiter, and so are
        // numbers with a decimal comma.
        let are_values = || {
            split * 4 < all * 3
                || split == 1 && rows.clone().count() > 3
                || dialect.delimiter.is(",") && table.clone().all(|line| is_number(line.text))
        };
        if width == 1 || is_titled && are_values() {
            return None;
        }
        let agrees = |line: &Line| line.cells.len() == width;
        let cells = table.flat_map(|line| &line.cells);
        Some(Fit {
            opens_well: rows.clone().take(2).all(agrees) && self.agreement() > 50,
            agreeing_rows: rows.filter(|line| agrees(line)).count(),
            is_tab: dialect.delimiter.is("\t"),
            data_per_thousand: 1000 * cells.clone().filter(|cell| is_figure(cell)).count()
                / cells.count().max(1),
            width,
        })
    }
}

fn is_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit() || b",.- ".contains(&byte))
}

/// Whether a cell is digits and their punctuation: a number, date, time, code or address.
fn is_figure(cell: &str) -> bool {
    cell.contains(|letter: char| letter.is_ascii_digit())
        && cell
            .chars()
            .all(|letter| letter.is_ascii_digit() || ".,:/+-%$€£ \u{a0}".contains(letter))
}

/// Whether a cell is something that nobody would name a column.
pub fn is_data(cell: &str) -> bool {
    is_figure(cell)
        || (cell.contains(|letter: char| letter.is_ascii_digit())
            || matches!(cell, "true" | "false"))
            && convert::infer(Value::Untyped(cell, Spelling::default()))
                .is_some_and(|found| !matches!(found, Type::Text { .. }))
}

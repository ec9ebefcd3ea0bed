//! Time formats in the directives of Ruby's `strptime` and `strftime`, compiled once.

mod parse;
mod write;

use super::EpochUnit;
use crate::{Error, Result, excerpt};

/// Directives that stand for themselves. Each is a match arm in `parse` and in `write`.
const DIRECTIVES: &str = "YCymBbhdejHkIlpPMSLNzZsQaAGgVUWuw";
const MAX_WIDTH: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct TimeFormat {
    source: String,
    items: Vec<Item>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Item {
    Literal(u8),
    Directive(Directive),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Directive {
    letter: u8,
    /// The flag `-`, `0` or `_`.
    padding: Option<u8>,
    upper_case: bool,
    width: Option<usize>,
    colons: usize,
}

impl TimeFormat {
    pub fn compile(format: &str) -> Result<Self> {
        let mut items = Vec::new();
        compile_into(format, &mut items).map_err(|directive| {
            let (directive, format) = (excerpt(directive), excerpt(format));
            Error::usage(format!(
                "the time format {format:?} has an unknown directive, {directive}"
            ))
            .remedy("use directives such as %Y-%m-%d %H:%M:%S.%N %z, and %% for a percent sign")
        })?;
        Ok(Self { source: format.to_owned(), items })
    }

    pub fn as_str(&self) -> &str {
        &self.source
    }

    /// The unit, if the format is no more than a count since 1970.
    pub fn epoch(&self) -> Option<EpochUnit> {
        match self.as_str() {
            "%s" | "%s.%N" | "%s.%L" => Some(EpochUnit::Seconds),
            "%Q" => Some(EpochUnit::Milliseconds),
            _ => None,
        }
    }
}

/// The error is the directive that is not known.
fn compile_into<'a>(mut format: &'a str, items: &mut Vec<Item>) -> Result<(), &'a str> {
    while let Some(percent) = format.find('%') {
        let (literal, from_percent) = format.split_at(percent);
        items.extend(literal.bytes().map(Item::Literal));

        let after_percent = &from_percent[1..];
        let (flags, rest) = span(after_percent, |c| "-0_^".contains(c));
        let (width, rest) = span(rest, |c| c.is_ascii_digit());
        let (colons, rest) = span(rest, |c| c == ':');
        let mut rest = rest.chars();
        let letter = rest.next().ok_or(from_percent)?;
        format = rest.as_str();
        let written = &from_percent[..from_percent.len() - format.len()];

        let width = match width.parse() {
            Ok(width @ ..=MAX_WIDTH) => Some(width),
            _ if width.is_empty() => None,
            _ => return Err(written),
        };
        if colons.len() > if letter == 'z' { 2 } else { 0 } {
            return Err(written);
        }
        match (letter, shorthand(letter)) {
            ('%', _) => items.push(Item::Literal(b'%')),
            (_, Some(long)) => compile_into(long, items)?,
            _ if DIRECTIVES.contains(letter) => items.push(Item::Directive(Directive {
                letter: letter as u8,
                padding: flags.bytes().rfind(|&flag| flag != b'^'),
                upper_case: flags.contains('^'),
                width,
                colons: colons.len(),
            })),
            _ => return Err(written),
        }
    }
    items.extend(format.bytes().map(Item::Literal));
    Ok(())
}

fn span(text: &str, wanted: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.len() - text.trim_start_matches(wanted).len())
}

fn shorthand(letter: char) -> Option<&'static str> {
    Some(match letter {
        'F' => "%Y-%m-%d",
        'T' | 'X' => "%H:%M:%S",
        'D' | 'x' => "%m/%d/%y",
        'R' => "%H:%M",
        'r' => "%I:%M:%S %p",
        'c' => "%a %b %e %H:%M:%S %Y",
        'v' => "%e-%^b-%Y",
        '+' => "%a %b %e %H:%M:%S %Z %Y",
        'n' => "\n",
        't' => "\t",
        _ => return None,
    })
}

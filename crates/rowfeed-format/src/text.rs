//! Lines and UTF-8, for the text formats. A line ends at LF, CRLF or a lone CR.

use std::ops::Range;

use memchr::{memchr_iter, memchr2, memrchr2};
use rowfeed_model::Flaw;

use crate::Tail;

/// A byte order mark, which stands inside a file that was joined from several.
pub const BOM: &[u8] = "\u{feff}".as_bytes();

/// Where the text of the line that holds `at` ends.
#[inline]
pub fn line_end(bytes: &[u8], at: usize) -> usize {
    memchr2(b'\n', b'\r', &bytes[at..]).map_or(bytes.len(), |found| at + found)
}

/// Where the line that holds `at` starts.
pub fn line_start(bytes: &[u8], at: usize) -> usize {
    memrchr2(b'\n', b'\r', &bytes[..at]).map_or(0, |found| found + 1)
}

/// Steps over the line end at `at`, if there is one.
#[inline]
pub fn past_line_end(bytes: &[u8], at: usize) -> usize {
    match bytes[at..] {
        [b'\r', b'\n', ..] => at + 2,
        [b'\r' | b'\n', ..] => at + 1,
        _ => at,
    }
}

/// The lines that have ended. A final CR does not count, since it may be half of a CRLF.
pub fn whole_lines(bytes: &[u8]) -> &[u8] {
    &bytes[..line_start(bytes, bytes.len() - usize::from(bytes.ends_with(b"\r")))]
}

/// What the record on `line` is, if it is the last of `bytes`.
pub fn line_tail(bytes: &[u8], line: &Range<usize>) -> Tail {
    if matches!(bytes[line.end..], [] | [b'\r']) { Tail::Open } else { Tail::Closed }
}

/// What is left of an input that has a record on each line.
pub fn last_line_tail(rest: &[u8]) -> Tail {
    filled_lines(rest).last().map_or(Tail::Nothing, |line| line_tail(rest, &line))
}

/// The place of each line that is not blank, without its line end.
pub fn filled_lines(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    let lines = std::iter::from_fn(move || {
        let line = (at < bytes.len()).then(|| at..line_end(bytes, at))?;
        at = past_line_end(bytes, line.end);
        Some(line)
    });
    lines.filter(|line| !bytes[line.clone()].trim_ascii().is_empty())
}

pub fn count_line_ends(bytes: &[u8]) -> u64 {
    let lone_returns = memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n'));
    (memchr_iter(b'\n', bytes).count() + lone_returns.count()) as u64
}

/// A chunk that is checked for UTF-8 once. Only if that fails is each record checked.
pub struct Utf8<'a> {
    bytes: &'a [u8],
    text: Option<&'a str>,
}

impl<'a> Utf8<'a> {
    pub fn check(bytes: &'a [u8]) -> Self {
        Self { bytes, text: simdutf8::basic::from_utf8(bytes).ok() }
    }

    pub fn whole(&self) -> Option<&'a str> {
        self.text
    }

    #[inline]
    pub fn record(&self, span: Range<usize>) -> Result<&'a str, Flaw> {
        if let Some(text) = self.text.and_then(|text| text.get(span.clone())) {
            return Ok(text);
        }
        str::from_utf8(&self.bytes[span]).map_err(|error| {
            Flaw::new(format!(
                "byte {} of the record is not valid text; if the file is in another encoding, \
                 name it: `rowfeed rejects replay --encoding windows-1252` loads such rejects",
                error.valid_up_to() + 1
            ))
        })
    }
}

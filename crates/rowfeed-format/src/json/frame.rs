//! Where a JSON record ends, whether or not it is valid.
//!
//! A valid value ends where its grammar says. A broken one has only its looks to go by: brackets,
//! line ends and indentation. Those rules look ahead only for a reason to make a record longer,
//! so a chunk that ends with the record frames it as the whole file does.

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType};
use memchr::memchr3;
use rowfeed_model::job::RowShape;

use super::Json;
use crate::Tail;

/// RFC 7464 puts this before each record.
pub const RECORD_SEPARATOR: u8 = 0x1e;

pub struct Frame {
    pub end: usize,
    /// What the record would be, if it were the last of the input.
    pub tail: Tail,
}

impl Json {
    /// The end of the record at `start`, if no later byte can move it.
    pub(super) fn settled_end(&self, bytes: &[u8], start: usize) -> Option<usize> {
        let valid = valid_end(bytes, start);
        if valid.as_ref().is_err_and(is_cut_short) {
            return None;
        }
        let frame = self.frame_with(bytes, start, valid.ok());
        (frame.tail == Tail::Closed).then_some(frame.end)
    }

    /// Frames the record at `start`, taking the end of `bytes` for the end of the input.
    pub(super) fn frame(&self, bytes: &[u8], start: usize) -> Frame {
        let valid = valid_end(bytes, start);
        let cut_short = valid.as_ref().is_err_and(is_cut_short);
        let frame = self.frame_with(bytes, start, valid.ok());
        if cut_short { Frame { tail: Tail::Unfinished, ..frame } } else { frame }
    }

    fn frame_with(&self, bytes: &[u8], start: usize, valid_end: Option<usize>) -> Frame {
        let (end, tail) = match (bytes[start], valid_end) {
            // Among objects, this is more likely a line of text: `[1234] started`.
            (b'[', Some(end)) if self.rows == RowShape::Map && !self.in_array => {
                match first_outside(bytes, end, b" \t,") {
                    Some((_, b'{' | b'[')) => (end, Tail::Closed),
                    _ => rest_of_line(bytes, end),
                }
            }
            (b'{' | b'[', Some(end)) => (end, Tail::Closed),
            (b'{' | b'[', None) => broken_container(bytes, start, self.in_array),
            _ if self.in_array => rest_of_element(bytes, start),
            _ => rest_of_line(bytes, start),
        };
        let last = bytes[start..end].iter().rposition(|byte| !is_separator(*byte));
        Frame { end: start + last.unwrap_or(0) + 1, tail }
    }
}

pub fn valid_end(bytes: &[u8], start: usize) -> Result<usize, JiterError> {
    let mut parser = Jiter::new(&bytes[start..]).with_allow_inf_nan();
    parser.next_skip().map(|()| start + parser.current_index())
}

pub fn is_cut_short(error: &JiterError) -> bool {
    use JsonErrorType::{
        EofWhileParsingList, EofWhileParsingObject, EofWhileParsingString, EofWhileParsingValue,
    };
    matches!(
        error.error_type,
        JiterErrorType::JsonError(
            EofWhileParsingList
                | EofWhileParsingObject
                | EofWhileParsingString
                | EofWhileParsingValue
        )
    )
}

/// Whether a byte may stand between two records.
#[inline]
pub fn is_separator(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b',') || is_line_end(byte)
}

#[inline]
fn is_line_end(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r' | RECORD_SEPARATOR)
}

/// The first byte from `at` on that is not one of `skipped`, and its place.
pub fn first_outside(bytes: &[u8], at: usize, skipped: &[u8]) -> Option<(usize, u8)> {
    (at..).zip(bytes[at..].iter().copied()).find(|(_, byte)| !skipped.contains(byte))
}

fn indent_before(bytes: &[u8], at: usize) -> usize {
    bytes[..at].iter().rev().take_while(|byte| matches!(byte, b' ' | b'\t')).count()
}

fn rest_of_line(bytes: &[u8], at: usize) -> (usize, Tail) {
    match memchr3(b'\n', b'\r', RECORD_SEPARATOR, &bytes[at..]) {
        Some(length) => (at + length, Tail::Closed),
        None => (bytes.len(), Tail::Open),
    }
}

fn rest_of_element(bytes: &[u8], mut at: usize) -> (usize, Tail) {
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'"' => at = string_end(bytes, at),
            _ if matches!(byte, b',' | b']') || is_line_end(byte) => return (at, Tail::Closed),
            _ => at += 1,
        }
    }
    (at, Tail::Open)
}

/// Past the string that opens at `quote`, or else at the end of its line.
fn string_end(bytes: &[u8], quote: usize) -> usize {
    let (mut at, mut escaped) = (quote + 1, false);
    while let Some(&byte) = bytes.get(at).filter(|byte| !is_line_end(**byte)) {
        at += 1;
        if byte == b'"' && !escaped {
            break;
        }
        escaped = byte == b'\\' && !escaped;
    }
    at
}

/// A string that lost its closing quote runs on to the next record's first key: `"abc},{"`.
/// Gives the place of the last of those closers, and how many there are.
fn swallowed_closers(string: &[u8]) -> Option<(usize, usize)> {
    let before = string.strip_suffix(b"{\"")?.trim_ascii_end();
    let before = before.strip_suffix(b",").unwrap_or(before);
    let count = before.iter().rev().take_while(|byte| matches!(byte, b'}' | b']')).count();
    (count > 0).then(|| (before.len() - 1, count))
}

fn broken_container(bytes: &[u8], start: usize, in_array: bool) -> (usize, Tail) {
    let margin = indent_before(bytes, start);
    let (mut at, mut depth, mut spans_lines) = (start, 0_usize, false);
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => {
                depth = depth.saturating_sub(1);
                match first_outside(bytes, at + 1, b" \t,") {
                    Some((_, b'{' | b'[')) if depth == 0 => return (at + 1, Tail::Closed),
                    Some((_, b']')) if depth == 0 && in_array => return (at + 1, Tail::Closed),
                    _ => {}
                }
            }
            b'"' => {
                let end = string_end(bytes, at);
                match swallowed_closers(&bytes[at..end]) {
                    Some((last, count)) => {
                        (at, depth) = (at + last, depth.saturating_sub(count - 1))
                    }
                    None => at = end,
                }
                continue;
            }
            _ if is_line_end(byte) => {
                let last = bytes[start..at].trim_ascii_end().last();
                // A first line goes on only if it ends in something that leads to a value.
                if !spans_lines && (depth == 0 || !matches!(last, Some(b'{' | b'[' | b',' | b':')))
                {
                    return (at, Tail::Closed);
                }
                let Some((next, first)) = first_outside(bytes, at, b" \t\r\n") else {
                    return (at, Tail::Unfinished);
                };
                let deeper = indent_before(bytes, next) > margin;
                let goes_on = match first {
                    RECORD_SEPARATOR => false,
                    b'{' | b'[' => deeper && depth > 0 && (spans_lines || last == Some(&b'[')),
                    b'}' | b']' if spans_lines && !deeper && (depth > 0 || first == b'}') => {
                        return (next + 1, Tail::Closed);
                    }
                    b'"' => deeper || depth > 0,
                    _ => deeper || (spans_lines && depth > 0),
                };
                if !goes_on {
                    return (at, Tail::Closed);
                }
                (at, spans_lines) = (next, true);
                continue;
            }
            _ => {}
        }
        at += 1;
    }
    (at, Tail::Open)
}

//! JSON: a value on each line, values back to back, or the elements of a top-level array.
//!
//! All three are values with gaps between them. They differ only in what a gap may hold.

mod frame;
pub mod parse;

use bumpalo::Bump;
use rowfeed_model::Flaw;
use rowfeed_model::job::{Format, FormatOptions, RowShape};
use rowfeed_model::source::EachRecord;
use serde::{Deserialize, Serialize};

use self::frame::{RECORD_SEPARATOR, first_outside, is_cut_short, is_separator, valid_end};
use self::parse::Parser;
use crate::layout::{Kind, Syntax};
use crate::text::{self, BOM, Utf8};
use crate::{Layout, Tail};

const WHITESPACE: &[u8] = b" \t\r\n";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Json {
    pub rows: RowShape,
    pub in_array: bool,
}

/// Whether `head` starts like JSON records, rather than like text in brackets.
pub fn starts(head: &[u8]) -> bool {
    match first_outside(head, 0, WHITESPACE) {
        Some((_, b'{' | RECORD_SEPARATOR)) => true,
        Some((at, b'[')) => {
            opens_records(head, at)
                || valid_end(head, at).is_ok_and(|end| {
                    matches!(first_outside(head, end, WHITESPACE), Some((_, b'[' | b'{')))
                })
        }
        _ => false,
    }
}

/// `None` while `head` is blank.
pub fn detect(head: &[u8], options: &FormatOptions) -> Option<Layout> {
    let mut at = first_outside(head, 0, WHITESPACE)?.0;
    // Above an array, a comment or a code fence cannot be a bad record among others.
    let is_remark = |line: &[u8]| line.starts_with(b"//") || line.starts_with(b"```");
    let mut remarks = 0;
    while let Some((next, _)) = Some(at)
        .filter(|at| is_remark(&head[*at..]))
        .and_then(|at| first_outside(head, text::line_end(head, at), WHITESPACE))
    {
        (at, remarks) = (next, remarks + 1);
    }
    let is_likely = || options.rows == RowShape::Map && opens_records(head, at);
    let in_array = head[at] == b'[' && options.in_array.unwrap_or_else(is_likely);
    let json = Json { rows: options.rows, in_array };
    let options =
        FormatOptions { format: Some(Format::Json), in_array: Some(in_array), ..options.clone() };
    let mut layout =
        Layout::new(Kind::Json(json), if in_array { &head[..=at] } else { &[] }, options);
    if in_array && remarks > 0 {
        layout.notes.push("skipped the comment above the JSON array".to_owned());
    }
    Some(layout)
}

/// Whether the `[` at `at` opens the array of all records, and is not merely a bad first line.
fn opens_records(head: &[u8], at: usize) -> bool {
    if let Some((_, b'{' | b'\r' | b'\n')) = first_outside(head, at + 1, b" \t") {
        return true;
    }
    match valid_end(head, at) {
        Ok(end) => match first_outside(head, end, WHITESPACE) {
            Some((_, next)) => next == b'[' && head[at..].starts_with(b"[]"),
            None => true,
        },
        Err(error) => is_cut_short(&error),
    }
}

/// The start of the last line that must begin a record, or else 0.
///
/// Within a value, an opener never follows a closer. That spares a scan of all that comes before.
fn last_sure_start(bytes: &[u8]) -> usize {
    let is_sure = |start: &usize| match bytes.get(*start) {
        Some(b'{' | b'[') => matches!(bytes[..*start].trim_ascii_end(), [.., b'}' | b']']),
        first => first == Some(&RECORD_SEPARATOR),
    };
    memchr::memrchr_iter(b'\n', bytes).map(|end| end + 1).find(is_sure).unwrap_or(0)
}

impl Json {
    /// Steps over the gap at `at`, and says whether an array's closer is the last thing in it.
    #[inline]
    fn skip_gap(&self, bytes: &[u8], mut at: usize) -> (usize, bool) {
        let mut closed = false;
        while let Some(&byte) = bytes.get(at) {
            match byte {
                _ if is_separator(byte) => {}
                b']' if self.in_array => closed = true,
                // Files that each held an array were joined.
                b'[' if closed => closed = false,
                0xef if bytes[at..].starts_with(BOM) => at += BOM.len() - 1,
                _ => break,
            }
            at += 1;
        }
        (at, closed)
    }
}

impl Syntax for Json {
    fn cut(&self, bytes: &[u8]) -> Result<usize, Flaw> {
        let mut whole = if self.in_array { 0 } else { last_sure_start(bytes) };
        loop {
            let (start, _) = self.skip_gap(bytes, whole);
            match (start < bytes.len()).then(|| self.settled_end(bytes, start)).flatten() {
                Some(end) => whole = end,
                // Stop at the element, as a writer may put more of them in place of the closer.
                None if self.in_array => return Ok(whole),
                None => return Ok(whole + text::whole_lines(&bytes[whole..start]).len()),
            }
        }
    }

    fn tail(&self, rest: &[u8]) -> Tail {
        let (mut at, mut tail) = (0, Tail::Nothing);
        loop {
            let (start, closed) = self.skip_gap(rest, at);
            if start == rest.len() {
                let lacks_closer = self.in_array && !closed && (start > at || rest.is_empty());
                return if lacks_closer { Tail::Unfinished } else { tail };
            }
            let frame = self.frame(rest, start);
            (at, tail) = (frame.end, frame.tail.max(tail));
        }
    }

    fn decode<'a>(&'a self, bytes: &'a [u8], arena: &'a Bump, each: &mut EachRecord<'_, 'a>) {
        self.decode_with(&mut Parser::new(self.rows, arena), bytes, each);
    }
}

impl Json {
    /// Decodes with a parser that outlasts `bytes`.
    pub fn decode_with<'a>(
        &self,
        parser: &mut Parser<'a>,
        bytes: &'a [u8],
        each: &mut EachRecord<'_, 'a>,
    ) {
        let chunk = Utf8::check(bytes);
        let mut at = 0;
        while at < bytes.len() {
            let (start, closed) = self.skip_gap(bytes, at);
            if start == bytes.len() {
                if self.in_array && !closed {
                    let flaw = "the JSON array is cut short: the input ends before its closing ]";
                    each(at..start, Err(Flaw::new(flaw)));
                }
                return;
            }
            let parsed;
            if let Some(length) = chunk.whole().and_then(|text| parser.leading(text.get(start..)?))
            {
                (at, parsed) = (start + length, Ok(()));
            } else {
                at = self.frame(bytes, start).end;
                parsed = chunk.record(start..at).and_then(|text| parser.exactly(text));
            }
            each(start..at, parsed.map(|()| &parser.fields[..]));
        }
    }
}

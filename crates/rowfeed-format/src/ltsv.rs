//! LTSV: a record on each line, with tabs between its `label:value` fields.

use bumpalo::Bump;
use rowfeed_model::job::{Format, FormatOptions};
use rowfeed_model::source::EachRecord;
use rowfeed_model::{DecimalMark, Field, Flaw, Spelling, excerpt};
use serde::{Deserialize, Serialize};

use crate::layout::{Kind, Syntax};
use crate::text::{self, Utf8};
use crate::{Layout, Tail, record};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ltsv {
    spelling: Spelling,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    as_text: bool,
}

pub fn detect(options: &FormatOptions) -> Layout {
    let spelling = Spelling { decimal: Some(DecimalMark::Point), date_order: None };
    let mut ltsv = Ltsv { spelling, as_text: options.as_text };
    ltsv.respell(options);
    let options = FormatOptions { format: Some(Format::Ltsv), ..options.clone() };
    Layout::new(Kind::Ltsv(ltsv), &[], options)
}

/// Whether a line is LTSV beyond doubt: several fields, each with a label of the usual letters.
pub fn is_record(line: &[u8]) -> bool {
    let in_label = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_.-".contains(byte);
    let is_labelled = |field: &[u8]| {
        field.first().is_some_and(|first| !first.is_ascii_digit())
            && field.iter().find(|byte| !in_label(byte)) == Some(&b':')
    };
    let line = line.trim_ascii();
    line.contains(&b'\t') && line.split(|byte| *byte == b'\t').all(is_labelled)
}

impl Ltsv {
    pub fn respell(&mut self, options: &FormatOptions) {
        record::respell(&mut self.spelling, options);
    }

    fn parse<'a>(&self, line: &'a str, fields: &mut Vec<Field<'a>>) -> Result<(), Flaw> {
        let line = line.strip_prefix('\u{feff}').unwrap_or(line);
        let mut start = 0;
        for end in memchr::memchr_iter(b'\t', line.as_bytes()).chain([line.len()]) {
            let field = &line[start..end];
            start = end + 1;
            match field.bytes().position(|byte| byte == b':') {
                None if field.is_empty() => {}
                None | Some(0) => {
                    let field = excerpt(field);
                    return Err(Flaw::new(format!("{field:?} is not of the form label:value")));
                }
                Some(colon) => {
                    let value = record::cell(&field[colon + 1..], self.spelling, self.as_text);
                    record::push(fields, &field[..colon], value)?;
                }
            }
        }
        Ok(())
    }
}

impl Syntax for Ltsv {
    fn cut(&self, bytes: &[u8]) -> Result<usize, Flaw> {
        Ok(text::whole_lines(bytes).len())
    }

    fn tail(&self, rest: &[u8]) -> Tail {
        text::last_line_tail(rest)
    }

    fn decode<'a>(&'a self, bytes: &'a [u8], _: &'a Bump, each: &mut EachRecord<'_, 'a>) {
        let chunk = Utf8::check(bytes);
        let mut fields = Vec::new();
        for span in text::filled_lines(bytes) {
            fields.clear();
            let parsed = chunk.record(span.clone()).and_then(|line| self.parse(line, &mut fields));
            each(span, parsed.map(|()| &fields[..]));
        }
    }
}

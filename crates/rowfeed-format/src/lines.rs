//! Logs of free text: a record on each line, whole or taken apart by a regular expression.

use bumpalo::Bump;
use regex::{CaptureLocations, Regex};
use rowfeed_model::job::{Format, FormatOptions};
use rowfeed_model::source::EachRecord;
use rowfeed_model::{DecimalMark, Error, Field, Flaw, Result, Spelling, Value};
use serde::{Deserialize, Serialize};

use crate::layout::{Kind, Syntax};
use crate::text::{self, Utf8};
use crate::{Layout, Tail, record};

const DEFAULT_FIELD: &str = "message";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lines {
    Whole { field: String },
    Matched { pattern: Pattern, spelling: Spelling, as_text: bool },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    regex: Regex,
    /// The index and name of each named group.
    groups: Vec<(usize, String)>,
}

pub fn check(options: &FormatOptions) -> Result<()> {
    match options.format {
        Some(Format::Regexp | Format::Lines) => detect(options).map(drop),
        _ if options.pattern.is_some() => Err(Error::usage("`pattern` needs the format regexp")),
        _ => Ok(()),
    }
}

pub fn detect(options: &FormatOptions) -> Result<Layout> {
    let mut lines = match (options.format, &options.pattern, &options.names[..]) {
        (Some(Format::Regexp), Some(pattern), []) => Lines::Matched {
            pattern: pattern.clone().try_into()?,
            spelling: Spelling { decimal: Some(DecimalMark::Point), date_order: None },
            as_text: options.as_text,
        },
        (Some(Format::Regexp), ..) => {
            return Err(Error::usage("the format regexp takes its fields from a `pattern`")
                .remedy(r"give one in a job file, such as ^(?<level>\w+) (?<message>.*)"));
        }
        (_, None, []) => Lines::Whole { field: DEFAULT_FIELD.to_owned() },
        (_, None, [field]) => Lines::Whole { field: field.clone() },
        _ => return Err(Error::usage("the format lines has one field, and no `pattern`")),
    };
    lines.respell(options);
    Ok(Layout::new(Kind::Lines(lines), &[], options.clone()))
}

impl TryFrom<String> for Pattern {
    type Error = Error;

    fn try_from(pattern: String) -> Result<Self> {
        let regex = Regex::new(&pattern)
            .map_err(|error| Error::usage(format!("`pattern` cannot be used: {error}")))?;
        let names = regex.capture_names().enumerate();
        let groups: Vec<_> = names.filter_map(|(at, name)| Some((at, name?.to_owned()))).collect();
        if groups.is_empty() {
            return Err(
                Error::usage("`pattern` names no field").remedy("write a group as (?<name>…)")
            );
        }
        Ok(Self { regex, groups })
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.regex.as_str().to_owned()
    }
}

impl Lines {
    pub fn respell(&mut self, options: &FormatOptions) {
        if let Self::Matched { spelling, .. } = self {
            record::respell(spelling, options);
        }
    }

    /// `places` is scratch space, kept from line to line.
    fn parse<'a>(
        &'a self,
        line: &'a str,
        places: &mut Option<CaptureLocations>,
        fields: &mut Vec<Field<'a>>,
    ) -> Result<(), Flaw> {
        let line = line.strip_prefix('\u{feff}').unwrap_or(line);
        match self {
            Self::Whole { field } => record::push(fields, field, Value::Text(line)),
            Self::Matched { pattern: Pattern { regex, groups }, spelling, as_text } => {
                let places = places.get_or_insert_with(|| regex.capture_locations());
                let mismatch = || Flaw::new("the line does not match the pattern");
                regex.captures_read(places, line).ok_or_else(mismatch)?;
                groups.iter().try_for_each(|(index, name)| {
                    let Some((start, end)) = places.get(*index) else { return Ok(()) };
                    record::push(fields, name, record::cell(&line[start..end], *spelling, *as_text))
                })
            }
        }
    }
}

impl Syntax for Lines {
    fn cut(&self, bytes: &[u8]) -> Result<usize, Flaw> {
        Ok(text::whole_lines(bytes).len())
    }

    fn tail(&self, rest: &[u8]) -> Tail {
        text::last_line_tail(rest)
    }

    fn decode<'a>(&'a self, bytes: &'a [u8], _: &'a Bump, each: &mut EachRecord<'_, 'a>) {
        let chunk = Utf8::check(bytes);
        let (mut places, mut fields) = (None, Vec::new());
        for span in text::filled_lines(bytes) {
            fields.clear();
            let line = chunk.record(span.clone());
            let parsed = line.and_then(|line| self.parse(line, &mut places, &mut fields));
            each(span, parsed.map(|()| &fields[..]));
        }
    }
}

//! One JSON value as the fields of a record.

use bumpalo::Bump;
use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};
use rowfeed_model::job::RowShape;
use rowfeed_model::{Field, Flaw, Value, excerpt, json};

use super::frame::is_cut_short;
use crate::record;
use crate::text::Utf8;

enum Failure {
    Syntax(JiterError),
    Flaw(Flaw),
}

impl From<JiterError> for Failure {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}

impl From<Flaw> for Failure {
    fn from(flaw: Flaw) -> Self {
        Self::Flaw(flaw)
    }
}

/// Parses the records of one chunk, and holds the fields of the latest.
pub struct Parser<'a> {
    rows: RowShape,
    arena: &'a Bump,
    pub fields: Vec<Field<'a>>,
    /// What stood before each of the latest record's values, such as `,"id":`, if it was a good
    /// object.
    leads: Vec<&'a str>,
    /// Where jiter unescapes strings.
    tape: Vec<u8>,
}

impl<'a> Parser<'a> {
    pub fn new(rows: RowShape, arena: &'a Bump) -> Self {
        Self { rows, arena, fields: Vec::new(), leads: Vec::new(), tape: Vec::new() }
    }

    /// The common case, which needs no framing: if `text` starts with a container that is a good
    /// record in strict JSON, gives its length.
    #[inline]
    pub fn leading(&mut self, text: &'a str) -> Option<usize> {
        if let Some(length) = self.repeat(text) {
            return Some(length);
        }
        if !text.starts_with(['{', '[']) {
            return None;
        }
        let mut parser = Jiter::with_tape(text.as_bytes(), std::mem::take(&mut self.tape));
        let length = self.read(&mut parser, text).ok().map(|()| parser.current_index());
        self.tape = parser.into_tape();
        length
    }

    /// Most records differ from the one before only in their values, and comparing the text
    /// between those is much cheaper than parsing it.
    #[inline]
    fn repeat(&mut self, text: &'a str) -> Option<usize> {
        let mut rest = text;
        for (lead, field) in self.leads.iter().zip(&mut self.fields) {
            rest = rest.strip_prefix(lead)?;
            let mut parser = Jiter::with_tape(rest.as_bytes(), std::mem::take(&mut self.tape));
            field.value = json::next_value(&mut parser, rest, self.arena).ok()?;
            rest = rest.get(parser.current_index()..)?;
            self.tape = parser.into_tape();
        }
        let is_whole = !self.leads.is_empty() && rest.starts_with('}');
        is_whole.then(|| text.len() - rest.len() + 1)
    }

    /// Parses a framed record, in which a field may be `NaN` or `Infinity`, as Python writes them.
    pub fn exactly(&mut self, text: &'a str) -> Result<(), Flaw> {
        let mut parser = Jiter::new(text.as_bytes()).with_allow_inf_nan();
        let read = self.read(&mut parser, text).and_then(|()| Ok(parser.finish()?));
        read.map_err(|failure| match failure {
            Failure::Syntax(error) => syntax_flaw(&error, text),
            Failure::Flaw(flaw) => flaw,
        })?;
        let is_invalid = |value| matches!(value, Value::Json(nested) if !json::is_valid(nested));
        match self.fields.iter().find(|field| is_invalid(field.value)) {
            Some(field) => {
                Err(Flaw::new("a nested value is NaN or Infinity, which JSON cannot hold")
                    .in_column(field.name))
            }
            None => Ok(()),
        }
    }

    #[inline]
    fn read(&mut self, parser: &mut Jiter<'a>, text: &'a str) -> Result<(), Failure> {
        let (fields, arena) = (&mut self.fields, self.arena);
        fields.clear();
        let mut leads = std::mem::take(&mut self.leads);
        leads.clear();
        match (self.rows, parser.peek()?) {
            (RowShape::Map, Peek::Object) => {
                let (mut key, mut after_value) = (parser.known_object()?, 0);
                while let Some(name) = key {
                    let name = json::borrow(name, text, arena);
                    leads.push(&text[after_value..parser.current_index()]);
                    record::push(fields, name, json::next_value(parser, text, arena)?)?;
                    after_value = parser.current_index();
                    key = parser.next_key()?;
                }
                self.leads = leads;
            }
            (RowShape::Array, Peek::Array) => {
                let mut next = parser.known_array()?;
                while next.is_some() {
                    record::push_unnamed(fields, json::next_value(parser, text, arena)?)?;
                    next = parser.array_step()?;
                }
            }
            (RowShape::Whole, peek) => {
                parser.known_skip(peek)?;
                let value = Value::Json(&text[..parser.current_index()]);
                record::push(fields, record::WHOLE_FIELD, value)?;
            }
            (wanted, peek) => {
                parser.known_skip(peek)?;
                parser.finish()?;
                return Err(record::wrong_shape(describe(peek), wanted, "an object").into());
            }
        }
        Ok(())
    }
}

/// Finds the first flaw in what should be whole values, one after another.
pub fn check_sequence(bytes: &[u8]) -> Result<(), Flaw> {
    let text = Utf8::check(bytes).record(0..bytes.len())?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(text).trim_ascii();
    let mut parser = Jiter::new(text.as_bytes()).with_allow_inf_nan();
    while parser.current_index() < text.len() {
        parser.next_skip().map_err(|error| syntax_flaw(&error, text))?;
    }
    Ok(())
}

fn describe(peek: Peek) -> &'static str {
    match peek {
        Peek::Object => "an object",
        Peek::Array => "an array",
        Peek::String => "a string",
        Peek::Null => "null",
        Peek::True | Peek::False => "a boolean",
        _ => "a number",
    }
}

fn syntax_flaw(error: &JiterError, text: &str) -> Flaw {
    Flaw::new(if !text.starts_with(['{', '[']) {
        format!("{:?} is not JSON", excerpt(text))
    } else if is_cut_short(error) {
        "the JSON record is cut short: it ends before its closing bracket".to_owned()
    } else if error.error_type == JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) {
        "values are nested more than 200 deep".to_owned()
    } else {
        format!("invalid JSON at byte {} of the record: {}", error.index + 1, error.error_type)
    })
}

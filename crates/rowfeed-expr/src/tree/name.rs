//! The name of a field, and how it finds its field.

use rowfeed_model::{Field, Flaw};

use crate::Outcome;

#[derive(Clone)]
pub struct Name {
    text: Box<str>,
    /// Whether another case will do when no field has exactly this name.
    any_case: bool,
}

/// Names of one length mostly differ at an end, which spares the call that compares the rest.
#[inline]
pub fn same_name(a: &str, b: &str) -> bool {
    a.len() == b.len() && a.as_bytes().last() == b.as_bytes().last() && a == b
}

impl Name {
    pub fn exact(text: &str) -> Self {
        Self { text: text.into(), any_case: false }
    }

    pub fn any_case(text: &str) -> Self {
        Self { text: text.into(), any_case: true }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    #[inline]
    pub fn is(&self, other: &str) -> bool {
        same_name(&self.text, other)
    }

    pub fn resembles(&self, other: &str) -> bool {
        fn lowered(text: &str) -> impl Iterator<Item = char> {
            text.chars().flat_map(char::to_lowercase)
        }
        self.any_case
            && match self.text.is_ascii() {
                true => self.text.eq_ignore_ascii_case(other),
                false => lowered(&self.text).eq(lowered(other)),
            }
    }

    /// Of fields with one name the last counts, as in a JSON object.
    #[inline]
    pub fn find<'f, 'a>(&self, fields: &'f [Field<'a>]) -> Outcome<Option<&'f Field<'a>>> {
        match fields.iter().rfind(|field| self.is(field.name)) {
            None => self.find_resembling(fields),
            found => Ok(found),
        }
    }

    fn find_resembling<'f, 'a>(&self, fields: &'f [Field<'a>]) -> Outcome<Option<&'f Field<'a>>> {
        let mut matches = fields.iter().rev().filter(|field| self.resembles(field.name));
        let Some(last) = matches.next() else { return Ok(None) };
        match matches.find(|other| other.name != last.name) {
            Some(other) => Err(self.ambiguity(other.name, last.name)),
            None => Ok(Some(last)),
        }
    }

    pub fn ambiguity(&self, one: &str, other: &str) -> Flaw {
        Flaw::new(format!(
            "{} could mean {one:?} or {other:?}: spell it as the record does",
            self.text
        ))
    }
}

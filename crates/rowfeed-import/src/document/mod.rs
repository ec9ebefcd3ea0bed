//! A YAML or JSON file as a tree in which every value knows its place.
//!
//! Scalars stay text until something asks for a type, so `01234` and `no` are what the key that
//! holds them needs them to be.

mod de;
mod emit;
mod parse;
mod section;
mod source;

use rowfeed_model::{Error, Result, excerpt, nearest};
use serde::de::DeserializeOwned;

pub use emit::emit;
pub use parse::parse;
pub use section::Section;
pub use source::{Place, Source, Text};

use crate::environment::has_reference;
use crate::secret::safe_part;

#[derive(Clone)]
pub struct Node {
    /// The key that this value, or the list that holds it, stands under.
    pub key: String,
    pub key_place: Place,
    pub place: Place,
    pub content: Content,
}

#[derive(Clone)]
pub enum Content {
    /// `plain` text was not quoted, and so may spell null.
    Scalar {
        text: String,
        plain: bool,
    },
    List(Vec<Node>),
    Map(Vec<Node>),
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(&self.content, Content::Scalar { text, plain: true }
            if matches!(text.as_str(), "" | "~" | "null" | "Null" | "NULL"))
    }

    pub fn child(&self, key: &str) -> Option<&Self> {
        self.entries().ok()?.iter().find(|entry| entry.key == key)
    }

    /// A map's entries. Null is an empty map.
    pub fn entries(&self) -> Result<&[Self]> {
        match &self.content {
            Content::Map(entries) => Ok(entries),
            _ if self.is_null() => Ok(&[]),
            Content::Scalar { .. } => Err(self
                .needs("keys and values")
                .remedy("write `key: value`, with a space after the colon")),
            Content::List(_) => Err(self.needs("keys and values, not a list")),
        }
    }

    /// A list's items. A lone value is a list of one, and null a list of none.
    pub fn items(&self) -> &[Self] {
        match &self.content {
            Content::List(items) => items,
            _ if self.is_null() => &[],
            _ => std::slice::from_ref(self),
        }
    }

    /// Text that is passed on unread, and so may hold kept references to the environment.
    pub fn opaque_text(&self) -> Result<&str> {
        match &self.content {
            Content::Scalar { text, plain: true } if text.is_empty() => Err(self.needs("a value")),
            Content::Scalar { text, .. } => Ok(text),
            _ => Err(self.needs("a single value").remedy("quote text that starts with `{` or `[`")),
        }
    }

    /// Text that decides what the job does.
    pub fn text(&self) -> Result<&str> {
        let text = self.opaque_text()?;
        if has_reference(text) {
            let message =
                format!("{} cannot keep its environment variable when converted", self.name());
            return Err(self.error(message).remedy("write the value itself here"));
        }
        Ok(text)
    }

    /// The position of this text among some words, in any case.
    pub fn position_in(&self, words: &[&str]) -> Result<usize> {
        let text = self.text()?;
        words.iter().position(|word| word.eq_ignore_ascii_case(text)).ok_or_else(|| {
            let remedy = match nearest(text, words.iter().copied()) {
                Some(word) => format!("did you mean `{word}`?"),
                None => format!("use one of: {}", words.join(", ")),
            };
            self.error(format!("{} cannot be {}", self.name(), quoted(text))).remedy(remedy)
        })
    }

    /// What this text stands for, among some choices.
    pub fn choose<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        Ok(choices[self.position_in(&words)?].1)
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(self).map_err(|failure| failure.at(self))
    }

    /// An error that points at the value.
    pub fn error(&self, message: impl Into<String>) -> Error {
        self.locate(Error::usage(message))
    }

    /// Points an error at the value, as a mistake in the file.
    pub fn locate(&self, error: Error) -> Error {
        match self.content {
            Content::Scalar { .. } => self.place.annotate(error, None),
            // The lines of a list or map could show anything, a password too.
            _ => self.place.prefix(error),
        }
    }

    /// An error that points at the key, and does not show its value.
    pub fn key_error(&self, message: impl Into<String>) -> Error {
        self.key_place.annotate(Error::usage(message), Some(self.shown_key().chars().count()))
    }

    /// A remark on the key, with its line.
    pub fn note(&self, remark: &str) -> String {
        format!("{}: {} {remark}", self.key_place, self.name())
    }

    /// The key, as messages write it.
    pub fn name(&self) -> String {
        match self.key.as_str() {
            "" => "a job file".to_owned(),
            _ => quoted(self.shown_key()),
        }
    }

    pub fn needs(&self, what: &str) -> Error {
        self.error(format!("{} needs {what}", self.name()))
    }

    /// Without a space after its colon, a key swallows its value.
    fn shown_key(&self) -> &str {
        self.key.split([':', '=']).next().unwrap_or_default()
    }
}

/// A user's text, as messages write it.
pub fn quoted(text: &str) -> String {
    let safe = safe_part(text);
    format!("`{}{}`", excerpt(safe), if safe.len() < text.len() { "…" } else { "" })
}

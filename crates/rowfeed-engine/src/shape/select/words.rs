//! A job's SQL as words, which is enough to see what it names and whether it stays in its place.

use rowfeed_model::sql::{Token, tokens};
use rowfeed_model::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum Word {
    /// A name, keyword or number outside quotes, in lower case.
    Bare(String),
    Quoted(String),
    /// A string that means the same under every setting.
    Text(String),
    /// An operator, a mark, or any other string.
    Sign(String),
}

impl Word {
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Bare(name) | Self::Quoted(name) => Some(name),
            Self::Text(_) | Self::Sign(_) => None,
        }
    }

    /// Whether it is this keyword or sign.
    pub fn is(&self, text: &str) -> bool {
        matches!(self, Self::Bare(own) | Self::Sign(own) if own == text)
    }
}

/// One expression, which can be pasted into a statement without changing the rest of it.
pub struct Fragment {
    pub sql: String,
    pub words: Vec<Word>,
}

impl Fragment {
    pub fn read(sql: &str) -> Result<Self> {
        let (mut kept, mut words) = (String::new(), Vec::new());
        let (mut depth, mut in_operator) = (0, false);
        for (token, text) in tokens(sql) {
            depth += i32::from(matches!(text, "(" | "[")) - i32::from(matches!(text, ")" | "]"));
            let text = match (token, text) {
                (Token::Comment, _) => " ",
                (Token::Unclosed, _) => {
                    return Err(Error::usage("a quote or comment is not closed"));
                }
                (Token::Parameter(_), _) => {
                    return Err(Error::usage(format!("{text} cannot stand beside source columns"))
                        .remedy("name the source column instead"));
                }
                _ if depth < 0 || text == ";" || text == "\0" || (text == "," && depth == 0) => {
                    return Err(Error::usage(format!("{text:?} cannot stand in one expression")));
                }
                _ => text,
            };
            kept += text;
            let is_operator = text.len() == 1 && "+-*/<>=~!@#%^&|`?:".contains(text);
            match words.last_mut() {
                Some(Word::Sign(sign)) if is_operator && in_operator => *sign += text,
                _ if text.trim_ascii().is_empty() => {}
                _ => words.push(word(text)),
            }
            in_operator = is_operator;
        }
        match words[..] {
            [] => Err(Error::usage("the expression is empty")),
            _ if depth > 0 => Err(Error::usage("a bracket is not closed")),
            _ => Ok(Self { sql: kept.trim().to_owned(), words }),
        }
    }

    /// Whether it may read something of this name.
    pub fn names(&self, name: &str) -> bool {
        self.words.iter().any(|word| word.name() == Some(name))
    }

    /// Whether it has the name with nothing before it, as `a` has and `ext.a` has not.
    pub fn names_alone(&self, name: &str) -> bool {
        let is_qualified = |at: usize| at > 0 && self.words[at - 1].is(".");
        self.words.iter().enumerate().any(|(at, it)| it.name() == Some(name) && !is_qualified(at))
    }

    /// Its words, but for a closing `AS name`.
    pub fn unaliased(&self) -> &[Word] {
        match &self.words[..] {
            [words @ .., before, last] if before.is("as") && last.name().is_some() => words,
            words => words,
        }
    }
}

fn word(text: &str) -> Word {
    let inside = |quote: char| {
        let inner = text.strip_prefix(quote)?.strip_suffix(quote)?;
        Some(inner.replace(&format!("{quote}{quote}"), &quote.to_string()))
    };
    match (inside('"'), inside('\'')) {
        (Some(name), _) => Word::Quoted(name),
        (_, Some(string)) if !string.contains('\\') => Word::Text(string),
        _ if text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii())
            && !text.ends_with('\'') =>
        {
            Word::Bare(text.to_ascii_lowercase())
        }
        _ => Word::Sign(text.to_owned()),
    }
}

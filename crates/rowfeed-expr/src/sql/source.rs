//! The user's text: its tokens, and messages that point into it.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use rowfeed_model::{Error, Result};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer};

use super::dialect::Syntax;
use crate::tree::MAX_DEPTH;

/// Values and commas are not counted, so a list may be long.
const MAX_TOKENS: usize = 10_000;

/// What is wrong with the text, and where.
pub struct Mistake {
    /// Empty if the parser does not say: the place is then where it stopped.
    span: Span,
    message: String,
    remedy: Option<String>,
}

pub type Checked<T> = Result<T, Mistake>;

impl Mistake {
    pub fn new(span: Span, message: impl Into<String>) -> Self {
        Self { span, message: message.into(), remedy: None }
    }

    pub fn unsupported(span: Span, what: impl std::fmt::Display) -> Self {
        Self::new(span, format!("{what} is not supported"))
    }

    /// For what needs more than one record.
    pub fn beyond_one_record(span: Span, what: impl std::fmt::Display) -> Self {
        Self::unsupported(span, what)
            .remedy("a query sees one record at a time; do this in the database")
    }

    /// For text in another language, which has explained itself already.
    pub fn within(span: Span, error: Error) -> Self {
        Self { span, message: error.message, remedy: error.remedy }
    }

    pub fn too_deep(span: Span) -> Self {
        Self::new(span, format!("the expression nests more than {MAX_DEPTH} levels deep"))
    }

    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }
}

impl From<ParserError> for Mistake {
    fn from(error: ParserError) -> Self {
        let (ParserError::ParserError(text) | ParserError::TokenizerError(text)) = error else {
            return Self::too_deep(Span::empty());
        };
        // The parser gives the place only as the end of its message.
        let located = text.rsplit_once(" at Line: ").and_then(|(message, place)| {
            let (line, column) = place.split_once(", Column: ")?;
            Some((message, Location::new(line.parse().ok()?, column.parse().ok()?)))
        });
        let (message, place) = located.unwrap_or((&text, Location::empty()));
        let message =
            message.replace("Expected:", "expected").replace("found: EOF", "found the end");
        Self::new(place.span_to(place), message.replace("found:", "found"))
    }
}

pub struct Source<'t> {
    /// What the user calls the text.
    pub name: &'t str,
    pub whole: &'t str,
    /// The SQL in it.
    pub part: Range<usize>,
}

impl Source<'_> {
    pub(super) fn parse<T>(
        &self,
        syntax: Syntax,
        read: impl FnOnce(&mut Parser) -> Checked<T>,
    ) -> Result<T> {
        let tokens = self.tokens(syntax).map_err(|mistake| self.explain(mistake))?;
        let mut parser =
            Parser::new(&syntax).with_recursion_limit(MAX_DEPTH).with_tokens_with_locations(tokens);
        read(&mut parser).map_err(|mistake| match mistake.span == Span::empty() {
            true if mistake.message.ends_with("found the end") => self.explain(mistake),
            true => self.explain(Mistake { span: parser.get_current_token().span, ..mistake }),
            false => self.explain(mistake),
        })
    }

    fn tokens(&self, syntax: Syntax) -> Checked<Vec<TokenWithSpan>> {
        let mut tokens = Tokenizer::new(&syntax, &self.whole[self.part.clone()])
            .tokenize_with_location()
            .map_err(|error| Mistake::new(error.location.span_to(error.location), error.message))?;
        for TokenWithSpan { token, .. } in &mut tokens {
            if let Token::EscapedStringLiteral(text) | Token::DoubleQuotedString(text) = token {
                *token = Token::SingleQuotedString(std::mem::take(text));
            }
        }
        let is_free = |token: &Token| {
            matches!(
                token,
                Token::Whitespace(_)
                    | Token::Comma
                    | Token::Number(..)
                    | Token::SingleQuotedString(_)
            )
        };
        match tokens.iter().filter(|token| !is_free(&token.token)).nth(MAX_TOKENS) {
            Some(excess) => Err(Mistake::new(
                excess.span,
                format!("more than {MAX_TOKENS} names and operators"),
            )),
            None => Ok(tokens),
        }
    }

    pub(super) fn explain(&self, mistake: Mistake) -> Error {
        let start = self.offset(mistake.span.start);
        let place = start..self.offset(mistake.span.end).max(start);
        Error { remedy: mistake.remedy, ..self.error(place, &mistake.message) }
    }

    /// A usage error that shows `place`, a range of the whole text.
    pub fn error(&self, place: Range<usize>, message: &str) -> Error {
        let snippet = Snippet::source(self.whole)
            .path(self.name)
            .annotation(AnnotationKind::Primary.span(place));
        let report = [Level::ERROR.no_name().primary_title(message).element(snippet)];
        Error::usage(Renderer::plain().render(&report))
    }

    /// Lines and characters count from 1. No place at all is the end.
    fn offset(&self, location: Location) -> usize {
        let text = self.whole[self.part.clone()].trim_end();
        let Some(lines_before) = (location.line as usize).checked_sub(1) else {
            return self.part.start + text.len();
        };
        let line_start: usize = text.split_inclusive('\n').take(lines_before).map(str::len).sum();
        let before = text[line_start..].chars().take((location.column as usize).saturating_sub(1));
        self.part.start + line_start + before.map(char::len_utf8).sum::<usize>()
    }
}

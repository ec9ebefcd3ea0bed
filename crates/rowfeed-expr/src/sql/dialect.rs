//! PostgreSQL's syntax, as far as a query on one record needs it, and its variant in templates.

use sqlparser::ast::{Expr, ObjectName, UnaryOperator};
use sqlparser::dialect::{Dialect, PostgreSqlDialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Query,
    /// Double quotes make a string, and `x | f(a)` is `f(x, a)`.
    Template,
}

const POSTGRES: PostgreSqlDialect = PostgreSqlDialect {};

/// Words that name a field only in quotes. Otherwise `SELECT a + FROM input` would be a valid query.
const CONNECTIVES: [Keyword; 9] = {
    use Keyword::{AND, AS, ELSE, END, FROM, OR, THEN, WHEN, WHERE};
    [AND, AS, ELSE, END, FROM, OR, THEN, WHEN, WHERE]
};

fn is_arrow(token: &Token) -> bool {
    matches!(token, Token::Arrow | Token::LongArrow | Token::HashArrow | Token::HashLongArrow)
}

impl Syntax {
    /// A sign binds tighter than `^`, and in `a->-1->'b'` it belongs to the index alone.
    fn negation(self, parser: &mut Parser) -> Result<Expr, ParserError> {
        let operand_of =
            if follows(parser, is_arrow) { Precedence::Period } else { Precedence::AtTz };
        parser.advance_token();
        let expr = Box::new(parser.parse_subexpr(self.prec_value(operand_of))?);
        Ok(Expr::UnaryOp { op: UnaryOperator::Minus, expr })
    }
}

fn follows(parser: &Parser, wanted: fn(&Token) -> bool) -> bool {
    let mut earlier = (0..parser.index()).rev().map(|index| &parser.token_at(index).token);
    earlier.find(|token| !matches!(token, Token::Whitespace(_))).is_some_and(wanted)
}

/// A filter is a plain call, even if SQL gives its name a syntax of its own.
fn filter(parser: &mut Parser) -> Result<Expr, ParserError> {
    let name = parser.parse_identifier()?;
    match parser.peek_token_ref().token {
        Token::LParen => parser.parse_function(ObjectName::from(vec![name])),
        _ => Ok(Expr::Identifier(name)),
    }
}

impl Dialect for Syntax {
    fn is_identifier_start(&self, c: char) -> bool {
        POSTGRES.is_identifier_start(c)
    }

    fn is_identifier_part(&self, c: char) -> bool {
        POSTGRES.is_identifier_part(c)
    }

    fn is_delimited_identifier_start(&self, c: char) -> bool {
        c == '`' || (c == '"' && *self == Self::Query)
    }

    /// Records have fields called `trim` and `exists`.
    fn is_reserved_for_identifier(&self, keyword: Keyword) -> bool {
        matches!(keyword, Keyword::CASE | Keyword::NOT)
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        POSTGRES.prec_value(precedence)
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        Some(Ok(match &parser.peek_token_ref().token {
            // Above everything, so that `a->>'n'::int + 1` means what it seems to.
            token if is_arrow(token) => self.prec_value(Precedence::DoubleColon) + 1,
            Token::Tilde
            | Token::TildeAsterisk
            | Token::ExclamationMarkTilde
            | Token::ExclamationMarkTildeAsterisk => self.prec_value(Precedence::PgOther),
            Token::Pipe if *self == Self::Template => 1,
            _ => return POSTGRES.get_next_precedence(parser),
        }))
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        let [next, after] = parser.peek_tokens_ref().map(|token| &token.token);
        let is_value = matches!(after, Token::SingleQuotedString(_) | Token::Number(..));
        Some(match next {
            Token::Minus => self.negation(parser),
            _ if *self == Self::Template && follows(parser, |token| *token == Token::Pipe) => {
                filter(parser)
            }
            Token::Word(word) if CONNECTIVES.contains(&word.keyword) => {
                parser.expected("an expression", parser.peek_token())
            }
            Token::Word(word) if word.keyword == Keyword::INTERVAL && !is_value => {
                parser.parse_identifier().map(Expr::Identifier)
            }
            _ => return None,
        })
    }

    fn allow_extract_custom(&self) -> bool {
        true
    }

    fn allow_extract_single_quotes(&self) -> bool {
        true
    }

    fn supports_array_typedef_with_brackets(&self) -> bool {
        true
    }

    fn supports_comma_separated_trim(&self) -> bool {
        true
    }

    fn supports_filter_during_aggregation(&self) -> bool {
        true
    }

    fn supports_nested_comments(&self) -> bool {
        true
    }

    fn supports_select_wildcard_except(&self) -> bool {
        true
    }

    fn supports_select_wildcard_exclude(&self) -> bool {
        true
    }

    fn supports_select_wildcard_replace(&self) -> bool {
        true
    }

    fn supports_string_escape_constant(&self) -> bool {
        true
    }
}

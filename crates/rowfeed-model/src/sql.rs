//! The tokens of SQL that a job hands to its database, as PostgreSQL's lexer parts them.
//!
//! That is enough to tell its commas and parameters from those in quotes and comments.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    /// `$1`, `$2`… PostgreSQL has at most 65,535.
    Parameter(u16),
    Comment,
    /// A quote or a comment that takes all the rest.
    Unclosed,
    /// A word, a quoted text or name, or any other one character.
    Other,
}

/// Each token with its text. Together they spell `sql`.
pub fn tokens(mut sql: &str) -> impl Iterator<Item = (Token, &str)> {
    std::iter::from_fn(move || {
        let first = sql.chars().next()?;
        let (token, length) = token(first, sql).unwrap_or((Token::Unclosed, sql.len()));
        let text;
        (text, sql) = sql.split_at(length);
        Some((token, text))
    })
}

/// The first token and its length, unless it is never closed.
fn token(first: char, sql: &str) -> Option<(Token, usize)> {
    let end_of = |from: usize, goes_on: fn(char) -> bool| {
        sql[from..].find(|c| !goes_on(c)).map_or(sql.len(), |length| from + length)
    };
    let length = match sql.as_bytes() {
        [b'-', b'-', ..] => return Some((Token::Comment, end_of(0, |c| c != '\n'))),
        [b'/', b'*', ..] => return Some((Token::Comment, comment_end(sql.as_bytes())?)),
        [b'$', b'0'..=b'9', ..] => {
            let end = end_of(1, |c| c.is_ascii_digit());
            return Some((sql[1..end].parse().map_or(Token::Other, Token::Parameter), end));
        }
        [b'$', ..] => match sql.get(..=end_of(1, is_in_word)).filter(|it| it.ends_with('$')) {
            Some(mark) => sql[mark.len()..].find(mark)? + 2 * mark.len(),
            None => 1,
        },
        [b'E' | b'e', b'\'', ..] => 1 + quote_end(&sql.as_bytes()[1..], true)?,
        [b'\'' | b'"', ..] => quote_end(sql.as_bytes(), false)?,
        _ if is_in_word(first) => end_of(0, |c| is_in_word(c) || c == '$'),
        _ => 1,
    };
    Some((Token::Other, length))
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii()
}

fn quote_end(sql: &[u8], has_escapes: bool) -> Option<usize> {
    let (quote, mut at) = (*sql.first()?, 1);
    loop {
        at += match *sql.get(at)? {
            b'\\' if has_escapes => 2,
            byte if byte != quote => 1,
            _ if sql.get(at + 1) == Some(&quote) => 2,
            _ => return Some(at + 1),
        };
    }
}

/// Comments nest.
fn comment_end(sql: &[u8]) -> Option<usize> {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 {
        (depth, at) = match sql.get(at..at + 2)? {
            b"/*" => (depth + 1, at + 2),
            b"*/" => (depth - 1, at + 2),
            _ => (depth, at + 1),
        };
    }
    Some(at)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_stand_outside_quotes_comments_and_words() {
        for (sql, expected) in [
            ("$1||$12", &[1, 12][..]),
            (r"E'it\'s $3'||$2", &[2]),
            (r"e'a''\'$3'||$2", &[2]),
            (r"date'\'||$2", &[2]),
            ("$$cost $5$$||$2", &[2]),
            ("$é1$ $$ $5 $é1$||$2", &[2]),
            (r#""it's $5"||$2"#, &[2]),
            ("a$5 + $2", &[2]),
            ("/* it's /* $4 */ $5 */ $2 -- $6\n+ $3", &[2, 3]),
            ("$ $é $", &[]),
        ] {
            let number =
                |(token, _)| if let Token::Parameter(it) = token { Some(it) } else { None };
            assert_eq!(Vec::from_iter(tokens(sql).filter_map(number)), expected, "{sql}");
            assert_eq!(String::from_iter(tokens(sql).map(|(_, text)| text)), sql);
        }
    }

    #[test]
    fn an_open_quote_takes_the_rest() {
        for sql in ["'a''", r"E'a\'", "\"a", "$a$ b $$", "/* /* */"] {
            assert_eq!(Vec::from_iter(tokens(sql)), [(Token::Unclosed, sql)]);
        }
    }
}

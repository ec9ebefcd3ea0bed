//! What follows a key: bare text, a quoted string, JSON, or a Ruby block.

use rowfeed_model::{Error, Result};

use super::{Lines, embedded};
use crate::environment::Environment;

/// Their values are SQL, in which quotes mean something.
const SQL_KEYS: [&str; 4] = ["columns", "values", "insert_columns", "insert_values"];

pub struct Values {
    pub is_v0: bool,
    pub environment: Environment,
    /// Whether there has been a line that makes sense only in that syntax.
    pub saw_v0: bool,
    pub saw_v1: bool,
}

impl Values {
    /// The value that starts with `text` and may go on in `lines`. `None` asks for the default.
    pub fn read(&mut self, key: &str, text: &str, lines: &mut Lines) -> Result<Option<String>> {
        if let Some(block) = ruby_block(text) {
            self.saw_v0 |= !self.is_v0;
            return Ok(Some(block.to_owned()));
        }
        if self.is_v0 {
            return Ok(Some(text.split('#').next().unwrap_or_default().trim_end().to_owned()));
        }
        self.saw_v1 |= key.starts_with('@');
        let is_sql = SQL_KEYS.contains(&key);
        let mut cursor = Cursor { line: text.to_owned(), at: 0, lines };
        let value = match cursor.next() {
            Some('"') => self.double_quoted(&mut cursor)?,
            Some('\'') => Some(single_quoted(&mut cursor)?),
            Some(open @ ('{' | '[')) => Some(self.json(open, &mut cursor)?),
            _ => return Ok(Some(bare(text))),
        };
        let is_string = text.starts_with(['"', '\'']);
        let is_alone = matches!(cursor.rest().trim_start().chars().next(), None | Some('#'));
        if is_alone {
            self.saw_v1 |= is_string && !is_sql;
            Ok(value)
        } else if cursor.line == text && (is_sql || !is_string) {
            self.saw_v0 = true;
            Ok(Some(bare(text)))
        } else {
            Err(Error::usage("only a comment may follow the end of this value"))
        }
    }

    pub fn argument(&mut self, text: &str) -> Result<String> {
        if self.is_v0 || !text.starts_with(['"', '\'']) {
            return Ok(text.to_owned());
        }
        Ok(self.read("", text, &mut Lines::default())?.unwrap_or_default())
    }

    fn double_quoted(&mut self, cursor: &mut Cursor) -> Result<Option<String>> {
        let (mut text, mut is_given) = (String::new(), true);
        loop {
            match cursor.next().ok_or_else(|| unclosed("quote"))? {
                '"' => return Ok(is_given.then_some(text)),
                '\\' => text.extend(unescaped(cursor.next().ok_or_else(|| unclosed("quote"))?)?),
                '#' if cursor.rest().starts_with('{') => match self.embedded(cursor)? {
                    Some(value) => text += &value,
                    None => is_given = false,
                },
                c => text.push(c),
            }
        }
    }

    /// Text up to the bracket that closes `open`, without its comments.
    fn json(&mut self, open: char, cursor: &mut Cursor) -> Result<String> {
        let (mut text, mut depth, mut in_string) = (String::from(open), 1_usize, false);
        while depth > 0 {
            match cursor.next().ok_or_else(|| unclosed("bracket"))? {
                '#' if in_string && cursor.rest().starts_with('{') => {
                    let value = self.embedded(cursor)?.unwrap_or_default();
                    text += &value.replace('\\', "\\\\").replace('"', "\\\"");
                }
                '#' if !in_string => cursor.at = cursor.line.len(),
                '\\' if in_string => text.extend(['\\'].into_iter().chain(cursor.next())),
                c => {
                    match c {
                        '"' => in_string = !in_string,
                        '{' | '[' if !in_string => depth += 1,
                        '}' | ']' if !in_string => depth -= 1,
                        _ => {}
                    }
                    text.push(c);
                }
            }
        }
        Ok(text)
    }

    /// The cursor stands between the `#` and the `{`.
    fn embedded(&mut self, cursor: &mut Cursor) -> Result<Option<String>> {
        self.saw_v1 = true;
        let (code, rest) = split_braces(cursor.rest()).ok_or_else(|| unclosed("`#{`"))?;
        let value = embedded::evaluate(code, self.environment)?;
        cursor.at = cursor.line.len() - rest.len();
        Ok(value)
    }
}

/// Runs on into the next lines.
struct Cursor<'a> {
    line: String,
    at: usize,
    lines: &'a mut Lines,
}

impl Cursor<'_> {
    fn rest(&self) -> &str {
        &self.line[self.at..]
    }

    fn next(&mut self) -> Option<char> {
        if let Some(c) = self.rest().chars().next() {
            self.at += c.len_utf8();
            return Some(c);
        }
        // A key alone has no value to go on with.
        if self.at == 0 && self.line.is_empty() {
            return None;
        }
        (self.line, self.at) = (format!("\n{}", self.lines.next()?.1), 1);
        Some('\n')
    }
}

/// What stands inside the braces that `text` starts with, and what follows them.
pub fn split_braces(text: &str) -> Option<(&str, &str)> {
    let text = text.strip_prefix('{')?;
    let mut depth = 1_usize;
    let end = text.find(|c| {
        depth = depth + usize::from(c == '{') - usize::from(c == '}');
        depth == 0
    })?;
    Some((&text[..end], &text[end + 1..]))
}

/// A block is taken whole. Fluentd's v0 would cut it at a `#`, and v1 would refuse it.
fn ruby_block(text: &str) -> Option<&str> {
    text.strip_prefix('{').filter(|inside| inside.trim_start().starts_with('|'))?;
    let rest = split_braces(text).map(|(_, rest)| rest);
    let comment = rest.filter(|rest| rest.trim_start().starts_with('#')).unwrap_or_default();
    text.strip_suffix(comment)
}

fn bare(text: &str) -> String {
    let comment = [" #", "\t#"].iter().filter_map(|start| text.find(start)).min();
    text[..comment.unwrap_or(text.len())].trim_end().to_owned()
}

fn single_quoted(cursor: &mut Cursor) -> Result<String> {
    let mut text = String::new();
    loop {
        match cursor.next().filter(|c| *c != '\n').ok_or_else(|| unclosed("quote"))? {
            '\'' => return Ok(text),
            '\\' if cursor.rest().starts_with(['\'', '\\']) => text.extend(cursor.next()),
            c => text.push(c),
        }
    }
}

fn unescaped(letter: char) -> Result<Option<char>> {
    Ok(Some(match letter {
        '\n' => return Ok(None),
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'f' => '\x0c',
        'b' => '\x08',
        '0' => '\0',
        _ if letter.is_ascii_alphanumeric() => {
            return Err(Error::usage("this string has an unknown escape")
                .remedy("double the backslash, or use single quotes"));
        }
        _ => letter,
    }))
}

fn unclosed(what: &str) -> Error {
    Error::usage(format!("a {what} in this value is never closed"))
}

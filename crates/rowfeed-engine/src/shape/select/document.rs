//! Finds values in JSON text just as PostgreSQL's `->` would, or else declines to.
//!
//! Whatever is unusual is declined, bad JSON included, and so is left for the server to judge.

use jiter::{Jiter, Peek};

const MAX_DEPTH: usize = 64;
/// Far fewer than `numeric` holds.
const MAX_DIGITS: usize = 500;

/// The paths that are wanted of one source column. Each has a place, and that of the whole is 0.
pub struct Document {
    pub source: usize,
    /// It is `jsonb`, which fails as a whole on a number that `numeric` cannot hold.
    pub is_binary: bool,
    /// For each place, the keys that are wanted of it, with their places.
    members: Vec<Vec<(String, usize)>>,
}

impl Document {
    pub fn new(source: usize, is_binary: bool) -> Self {
        Self { source, is_binary, members: vec![Vec::new()] }
    }

    pub fn places(&self) -> usize {
        self.members.len()
    }

    /// Gives the path's place.
    pub fn want(&mut self, path: &[String]) -> usize {
        path.iter().fold(0, |parent, key| {
            self.member(parent, key).unwrap_or_else(|| {
                let place = self.members.len();
                self.members[parent].push((key.clone(), place));
                self.members.push(Vec::new());
                place
            })
        })
    }

    fn member(&self, parent: usize, key: &str) -> Option<usize> {
        self.members[parent].iter().find(|(wanted, _)| wanted == key).map(|&(_, place)| place)
    }

    /// Sets each place that the text has to its JSON, in one pass.
    pub fn find<'a>(&self, text: &'a str, found: &mut [Option<&'a str>]) -> Option<()> {
        check_escapes(text.as_bytes())?;
        let mut walk = Walk { document: self, parser: Jiter::new(text.as_bytes()), text, found };
        let first = walk.parser.peek().ok()?;
        walk.value(first, Some(0), 0)?;
        walk.parser.finish().ok()?;
        found[0] = Some(text);
        Some(())
    }
}

struct Walk<'w, 'a> {
    document: &'w Document,
    parser: Jiter<'a>,
    text: &'a str,
    found: &'w mut [Option<&'a str>],
}

impl Walk<'_, '_> {
    fn value(&mut self, peek: Peek, place: Option<usize>, depth: usize) -> Option<()> {
        let (document, start) = (self.document, self.parser.current_index());
        let parent = place.filter(|&place| !document.members[place].is_empty());
        match peek {
            _ if depth > MAX_DEPTH => return None,
            Peek::Object if parent.is_some() || document.is_binary => {
                let mut key = self.parser.known_object().ok()?;
                while let Some(name) = key {
                    let member = parent.and_then(|parent| document.member(parent, name));
                    let peek = self.parser.peek().ok()?;
                    self.value(peek, member, depth + 1)?;
                    key = self.parser.next_key().ok()?;
                }
            }
            // In a path, a key such as `0` also counts elements.
            Peek::Array if parent.is_some() => return None,
            Peek::Array if document.is_binary => {
                let mut next = self.parser.known_array().ok()?;
                while let Some(peek) = next {
                    self.value(peek, None, depth + 1)?;
                    next = self.parser.array_step().ok()?;
                }
            }
            _ if document.is_binary && peek.is_num() => {
                is_kept_as_spelled(self.parser.known_number_bytes(peek).ok()?).then_some(())?;
            }
            _ => self.parser.known_skip(peek).ok()?,
        }
        let Some(place) = place else { return Some(()) };
        // Which of two equal keys counts depends on the operator.
        let json = self.text.get(start..self.parser.current_index())?;
        self.found[place].replace(json).is_none().then_some(())
    }
}

/// `jsonb` writes exponents out, and drops the sign of a zero.
pub fn is_kept_as_spelled(number: &[u8]) -> bool {
    let is_negative_zero = number.starts_with(b"-") && number.iter().all(|it| b"-0.".contains(it));
    number.len() <= MAX_DIGITS && !is_negative_zero && !number.iter().any(|it| b"eE".contains(it))
}

/// The server fails on `\u0000` and on half a surrogate pair, wherever in the text they are.
fn check_escapes(mut text: &[u8]) -> Option<()> {
    let unit = |text: &[u8]| {
        let digits = text.strip_prefix(b"\\u")?.get(..4)?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    while let Some(at) = memchr::memchr(b'\\', text) {
        text = &text[at..];
        let length = match unit(text) {
            Some(0xd800..=0xdbff) if matches!(unit(&text[6..]), Some(0xdc00..=0xdfff)) => 12,
            Some(0 | 0xd800..=0xdfff) => return None,
            _ => 2,
        };
        text = text.get(length..)?;
    }
    Some(())
}

//! Spares the database a mapping that only picks text out and has it parsed.
//!
//! For `(doc->>'id')::int` into an integer column, we find the text and COPY parses it with the
//! function that the cast would have called. A record for which that might give anything else
//! goes to the database whole, so no result depends on what is done here.

use std::ops::RangeInclusive;

use bumpalo::Bump;
use rowfeed_model::{Value, json};

use super::document::{Document, is_kept_as_spelled};
use super::scalar::{Base, Scalar};
use super::sources::Source;
use super::words::Word;

#[derive(Default)]
pub struct Lowered {
    documents: Vec<Document>,
    cells: Vec<(Pick, Guard)>,
}

enum Pick {
    Source(usize),
    /// The JSON at a place in a document, or its text if `unquoted`, as `->>` gives it.
    Member {
        document: usize,
        place: usize,
        unquoted: bool,
    },
}

/// The texts that the casts leave as they are.
enum Guard {
    Any,
    Chars(usize),
    /// A cast fails on more digits than `numeric` holds, where COPY would round them away.
    Digits,
    Integer(RangeInclusive<i64>),
}

impl Lowered {
    /// Takes each column's expression and type. `None` unless all have a shape that it knows.
    pub fn of<'w>(
        columns: impl Iterator<Item = (&'w [Word], &'w str)>,
        sources: &[Source],
    ) -> Option<Self> {
        let mut lowered = Self::default();
        for (words, sql_type) in columns {
            let mut parser = Parser { words, sources };
            let term = parser.expression().filter(|_| parser.words.is_empty())?;
            lowered.add(term, &Scalar::named(sql_type)?)?;
        }
        Some(lowered)
    }

    fn add(&mut self, term: Term, column: &Scalar) -> Option<()> {
        let Term { source, path, mut within, mut types } = term;
        let unquoted = within.is_some() && types[0] == Scalar::TEXT;
        if types[0].base == Base::Json {
            // Once it is known to be valid, `json` is its own text.
            (within, types[0]) = (Some(Base::Json), Scalar::TEXT);
        }
        let casts = &types[types.iter().take_while(|&it| *it == Scalar::TEXT).count()..];
        let guard = match casts {
            [] => Guard::Any,
            [cast, later @ ..] if later.iter().all(|it| it == cast) => Guard::of(cast, column)?,
            _ => return None,
        };
        let is_rounded = column.base == Base::Numeric && !column.modifiers.is_empty();
        let guard = if is_rounded && matches!(guard, Guard::Any) { Guard::Digits } else { guard };
        let pick = within.map_or(Pick::Source(source), |within| {
            let is_binary = within == Base::Jsonb;
            let is_same = |it: &Document| it.source == source && it.is_binary == is_binary;
            let document = self.documents.iter().position(is_same).unwrap_or_else(|| {
                self.documents.push(Document::new(source, is_binary));
                self.documents.len() - 1
            });
            Pick::Member { document, place: self.documents[document].want(&path), unquoted }
        });
        self.cells.push((pick, guard));
        Some(())
    }

    /// Gives each column's text to `each`, unless the database must be asked after all.
    pub fn cells<'a>(
        &self,
        texts: &[Option<&'a str>],
        arena: &'a Bump,
        found: &mut Vec<Vec<Option<&'a str>>>,
        mut each: impl FnMut(Option<&'a str>),
    ) -> Option<()> {
        found.resize_with(self.documents.len(), Vec::new);
        for (document, found) in self.documents.iter().zip(&mut *found) {
            found.clear();
            found.resize(document.places(), None);
            texts[document.source].map_or(Some(()), |text| document.find(text, found))?;
        }
        for (pick, guard) in &self.cells {
            let text = match *pick {
                Pick::Source(source) => texts[source],
                Pick::Member { document, place, unquoted } => match found[document][place] {
                    Some(json) if unquoted => unquote(json, &self.documents[document], arena)?,
                    json => json,
                },
            };
            text.is_none_or(|text| guard.admits(text)).then(|| each(text))?;
        }
        Some(())
    }
}

/// What `->>` makes of a value, where that is certain.
fn unquote<'a>(json: &'a str, within: &Document, arena: &'a Bump) -> Option<Option<&'a str>> {
    match json.as_bytes() {
        b"null" => Some(None),
        [b'"', inner @ .., b'"'] if !inner.contains(&b'\\') => Some(json.get(1..=inner.len())),
        [b'"', ..] => match json::parse(json, arena) {
            Ok(Value::Text(text)) => Some(Some(text)),
            _ => None,
        },
        // `jsonb` spaces and sorts these in its own way.
        [b'{' | b'[', ..] if within.is_binary => None,
        _ => Some(Some(json)),
    }
}

impl Guard {
    /// For text that is cast to one type, and then stored as another.
    fn of(cast: &Scalar, column: &Scalar) -> Option<Self> {
        if let Some(max) = cast.max_chars() {
            let is_alike = cast == column || (cast.base, column.base) == (Base::Text, Base::Text);
            return is_alike.then_some(Self::Chars(max));
        }
        if cast == column || (cast.base == column.base && cast.modifiers.is_empty()) {
            return Some(Self::Any);
        }
        let (from, to) = (cast.integers()?, column.integers());
        let is_exact = matches!(column.base, Base::Numeric | Base::Float8 | Base::Text);
        let to = to.or_else(|| is_exact.then(|| from.clone()))?;
        Some(Self::Integer(if to.end() < from.end() { to } else { from }))
    }

    fn admits(&self, text: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Chars(max) => text.len() <= *max || text.chars().count() <= *max,
            Self::Digits => is_kept_as_spelled(text.as_bytes()),
            Self::Integer(range) => {
                matches!(text.as_bytes(), b"0" | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..])
                    && text.parse().is_ok_and(|number: i64| range.contains(&number))
            }
        }
    }
}

/// A source column, a path into it, and then some casts.
struct Term {
    source: usize,
    path: Vec<String>,
    /// The type that the path is followed in, if there is a path.
    within: Option<Base>,
    /// The type of the column or of the path's end, and then that of each cast.
    types: Vec<Scalar>,
}

impl Term {
    fn follow(mut self, keys: Vec<String>, gives_text: bool) -> Option<Self> {
        let (last, earlier) = self.types.split_last()?;
        let base = last.base;
        let keeps_text = |it: &Scalar| it == last || *it == Scalar::TEXT || it.base == Base::Json;
        let is_plain = match self.within {
            Some(within) => earlier.is_empty() && base == within,
            None => {
                self.types.is_sorted_by_key(|it| it.base == Base::Jsonb)
                    && earlier.iter().all(keeps_text)
            }
        };
        (is_plain && matches!(base, Base::Json | Base::Jsonb)).then_some(())?;
        self.path.extend(keys);
        let types = vec![if gives_text { Scalar::TEXT } else { Scalar::plain(base) }];
        Some(Self { within: Some(base), types, ..self })
    }
}

struct Parser<'p> {
    words: &'p [Word],
    sources: &'p [Source],
}

impl Parser<'_> {
    fn take(&mut self, text: &str) -> bool {
        let is_next = self.words.first().is_some_and(|word| word.is(text));
        self.words = &self.words[usize::from(is_next)..];
        is_next
    }

    fn expression(&mut self) -> Option<Term> {
        let mut term = self.primary()?;
        while self.take("::") {
            term.types.push(self.scalar()?);
        }
        while let [Word::Sign(sign), Word::Text(text), rest @ ..] = self.words {
            let keys = match sign.as_str() {
                "->" | "->>" => vec![text.clone()],
                "#>" | "#>>" => path(text)?,
                _ => return None,
            };
            (term, self.words) = (term.follow(keys, sign.ends_with(">>"))?, rest);
        }
        Some(term)
    }

    fn primary(&mut self) -> Option<Term> {
        let is_cast = self.take("cast");
        if self.take("(") {
            let mut term = self.expression()?;
            if is_cast {
                self.take("as").then_some(())?;
                term.types.push(self.scalar()?);
            }
            return self.take(")").then_some(term);
        }
        let word = self.words.split_off_first().filter(|word| !is_value(word))?;
        let source = self.sources.iter().position(|it| word.name() == Some(&it.name))?;
        let types = vec![self.sources[source].scalar.clone()?];
        Some(Term { source, path: Vec::new(), within: None, types })
    }

    fn scalar(&mut self) -> Option<Scalar> {
        let mut in_brackets = false;
        let is_past = |word: &Word| match word {
            _ if in_brackets || word.is("(") => {
                in_brackets = !word.is(")");
                false
            }
            Word::Bare(word) => word == "as",
            _ => true,
        };
        let length = self.words.iter().position(is_past).unwrap_or(self.words.len());
        Scalar::of(self.words.split_off(..length)?)
    }
}

/// Whether SQL gives the word a value of its own, whatever columns there are.
fn is_value(word: &Word) -> bool {
    let Word::Bare(word) = word else { return false };
    ["null", "true", "false", "user", "session_user", "system_user"].contains(&word.as_str())
        || word.starts_with("current_")
        || word.starts_with("localtime")
        || word.starts_with(|c: char| c.is_ascii_digit())
}

/// The keys of `{a,b}`, if none needs quotes.
fn path(literal: &str) -> Option<Vec<String>> {
    let is_plain = |key: &&str| {
        !key.is_empty()
            && !key.eq_ignore_ascii_case("null")
            && key.chars().all(|c| c.is_alphanumeric() || "_-.@$".contains(c))
    };
    let keys = literal.strip_prefix('{')?.strip_suffix('}')?.split(',');
    keys.map(|key| Some(key.trim_matches(' ')).filter(is_plain).map(str::to_owned)).collect()
}

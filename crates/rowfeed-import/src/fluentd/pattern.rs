//! The patterns of `<match>` and `<filter>`, and the sets of tags that they carve out.

use regex::Regex;
use rowfeed_model::{Error, Result};

use super::regexp;
use super::step::{self, TAG};
use crate::document::Node;
use crate::sql;

const SPECIAL: [char; 3] = ['*', '{', '\\'];

/// It matches what any of its words matches.
pub struct Pattern(Vec<Word>);

struct Word {
    text: String,
    regex: Regex,
}

impl Pattern {
    pub fn read(argument: Option<&Node>) -> Result<Self> {
        let Some(node) = argument else { return Ok(Self(vec![Word::parse("**")?])) };
        let words = node.text()?.split_whitespace().map(Word::parse);
        words.collect::<Result<_>>().map(Self).map_err(|error| node.locate(error))
    }

    pub fn sql(&self) -> String {
        step::any(self.0.iter().map(Word::sql).collect())
    }

    /// Whether it surely matches all that the other does.
    fn covers(&self, other: &Self) -> bool {
        other.0.iter().all(|theirs| self.0.iter().any(|own| own.covers(theirs)))
    }

    /// Whether it surely matches nothing that the other does.
    fn avoids(&self, other: &Self) -> bool {
        other.0.iter().all(|theirs| self.0.iter().all(|own| own.avoids(theirs)))
    }
}

impl Word {
    fn parse(text: &str) -> Result<Self> {
        let inner = match text.strip_prefix('/') {
            Some(rest) => regexp::translate(rest.strip_suffix('/').ok_or_else(|| {
                Error::usage("a pattern that starts with `/` must end with one")
            })?)?,
            None => wildcards(text),
        };
        Ok(Self { text: text.to_owned(), regex: regexp::compile(&format!("(?s)^(?:{inner})$"))? })
    }

    /// What every tag that it matches starts with.
    fn start(&self) -> &str {
        match self.text.split_once(SPECIAL) {
            _ if self.text.starts_with('/') => "",
            Some((start, _)) => start.trim_end_matches('.'),
            None => &self.text,
        }
    }

    fn is_exact(&self) -> bool {
        self.start() == self.text
    }

    /// The `a` of `a.**`.
    fn root(&self) -> Option<&str> {
        self.text.strip_suffix(".**").filter(|root| *root == self.start())
    }

    fn sql(&self) -> String {
        match self.root() {
            Some(root) => {
                let below = sql::text(&format!("{root}."));
                format!("({TAG} = {} OR starts_with({TAG}, {below}))", sql::text(root))
            }
            None if self.is_exact() => format!("{TAG} = {}", sql::text(&self.text)),
            None => format!("{TAG} ~ {}", sql::text(self.regex.as_str())),
        }
    }

    fn covers(&self, other: &Self) -> bool {
        let is_below =
            |root| other.text.starts_with(&format!("{root}.")) && !other.start().is_empty();
        self.text == "**"
            || self.text == other.text
            || (other.is_exact() && self.regex.is_match(&other.text))
            || self.root().is_some_and(is_below)
    }

    fn avoids(&self, other: &Self) -> bool {
        let is_missed = |a: &Self, b: &Self| a.is_exact() && !b.regex.is_match(&a.text);
        let (own, theirs) = (self.start(), other.start());
        is_missed(self, other)
            || is_missed(other, self)
            || !(own.starts_with(theirs) || theirs.starts_with(own))
    }
}

fn wildcards(mut text: &str) -> String {
    const FORMS: [(&str, &str); 5] = [
        (".**.", r"\.(?:.*\.)?"),
        (".**", r"(?:\..*)?"),
        ("**.", r"(?:.*\.)?"),
        ("**", ".*"),
        ("*", "[^.]*"),
    ];
    let (mut regex, mut open) = (String::new(), 0);
    loop {
        if let Some((rest, form)) =
            FORMS.iter().find_map(|it| Some((text.strip_prefix(it.0)?, it.1)))
        {
            regex += form;
            text = rest;
            continue;
        }
        let mut chars = text.chars();
        match chars.next() {
            None => return regex + &")".repeat(open),
            Some('{') => (regex, open) = (regex + "(?:", open + 1),
            Some('}') if open > 0 => (regex, open) = (regex + ")", open - 1),
            Some(',') if open > 0 => regex.push('|'),
            Some('\\') => regex += &regex::escape(&String::from_iter(chars.next())),
            Some(c) => regex += &regex::escape(&c.to_string()),
        }
        text = chars.as_str();
    }
}

/// The tags of the events that have come this far.
#[derive(Clone, Default)]
pub struct Tags<'a> {
    /// The one tag that the source gives, if it is known.
    only: Option<&'a str>,
    matched: Vec<&'a Pattern>,
    missed: Vec<&'a Pattern>,
}

impl<'a> Tags<'a> {
    pub fn of_source(only: Option<&'a str>) -> Self {
        Self { only, ..Self::default() }
    }

    /// Whether they all match the pattern, or none does. `None` if that takes a test.
    pub fn verdict(&self, pattern: &Pattern) -> Option<bool> {
        if let Some(tag) = self.only {
            // An event without a tag matches nothing else, not even `*`.
            let matches = |word: &Word| match tag {
                "" => word.text == "**",
                tag => word.regex.is_match(tag),
            };
            return Some(pattern.0.iter().any(matches));
        }
        let takes_all = pattern.0.iter().any(|word| word.text == "**");
        if self.missed.iter().any(|missed| missed.covers(pattern))
            || self.matched.iter().any(|matched| pattern.avoids(matched))
        {
            return Some(false);
        }
        (takes_all || self.matched.iter().any(|matched| pattern.covers(matched))).then_some(true)
    }

    /// Those that match a pattern which some of them may.
    pub fn within(&self, pattern: &'a Pattern) -> Self {
        let mut tags = self.clone();
        if self.verdict(pattern).is_none() {
            tags.matched.retain(|matched| !matched.covers(pattern));
            tags.missed.retain(|missed| !missed.avoids(pattern));
            tags.matched.push(pattern);
        }
        tags
    }

    pub fn remove(&mut self, pattern: &'a Pattern) {
        self.missed.push(pattern);
    }

    /// What an event must pass in order to be one of them.
    pub fn tests(&self) -> Vec<String> {
        let missed = self.missed.iter().map(|pattern| format!("NOT {}", pattern.sql()));
        self.matched.iter().map(|pattern| pattern.sql()).chain(missed).collect()
    }
}

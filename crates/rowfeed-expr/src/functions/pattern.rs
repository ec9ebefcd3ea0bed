//! `LIKE` and regular expressions. Matching takes time linear in the text.

use regex::{Regex, RegexBuilder};
use rowfeed_model::{Flaw, Value, excerpt};

use super::text::split_chars;
use super::{Args, BOOL, Function, JSON, Prepared, TEXT, prepared};
use crate::Outcome;
use crate::ops::append;

pub static FUNCTIONS: &[Function] = &[
    Function::staged(&["regexp_like"], 2..=3, BOOL, &[1, 2], |args| {
        is_match(regex(args, flags(args, 2)?)?)
    }),
    Function::staged(&["regexp_match"], 2..=3, JSON, &[1, 2], regexp_match),
    Function::staged(&["regexp_replace"], 3..=4, TEXT, &[1, 3], regexp_replace),
    Function::staged(&["regexp_substr"], 2..=6, TEXT, &[1, 4], regexp_substr),
];

/// The text, the pattern and, if it is not a backslash, the escape character.
pub static LIKE: Function =
    Function::staged(&["like"], 2..=3, BOOL, &[1, 2], |args| like(args, false));
pub static ILIKE: Function =
    Function::staged(&["ilike"], 2..=3, BOOL, &[1, 2], |args| like(args, true));

/// `substring(text FROM pattern)`: the first group, or the whole match if there is none.
pub static SUBSTRING_MATCHING: Function =
    Function::staged(&["substring"], 2..=2, TEXT, &[1], |args| {
        let regex = regex(args, "")?;
        prepared(move |args| {
            Ok(group(&regex, args.text(0)?, 0, usize::from(regex.captures_len() > 1)))
        })
    });

fn like(args: &Args, any_case: bool) -> Outcome<Prepared> {
    let escape = args.optional(2, Args::text)?.unwrap_or("\\");
    if escape.chars().count() > 1 {
        return Err(Flaw::new(format!("ESCAPE takes one character, not {:?}", excerpt(escape))));
    }
    // What stands between the percent signs. `None` is any one character.
    let mut runs: Vec<Vec<Option<char>>> = Vec::new();
    let mut run = Vec::new();
    let mut chars = args.text(1)?.chars();
    while let Some(c) = chars.next() {
        match c {
            _ if escape.starts_with(c) => {
                let ends_early =
                    || Flaw::new("a LIKE pattern cannot end with its escape character");
                run.push(Some(chars.next().ok_or_else(ends_early)?));
            }
            '%' => runs.push(std::mem::take(&mut run)),
            '_' => run.push(None),
            _ => run.push(Some(c)),
        }
    }
    runs.push(run);

    let literals: Option<Vec<String>> =
        runs.iter().map(|run| run.iter().copied().collect()).collect();
    if let Some(literals) = literals.filter(|_| !any_case) {
        return prepared(move |args| Ok(Value::Bool(has_in_order(args.text(0)?, &literals))));
    }
    let piece =
        |c: &Option<char>| c.map_or_else(|| ".".to_owned(), |c| regex::escape(&c.to_string()));
    let runs: Vec<String> = runs.iter().map(|run| run.iter().map(piece).collect()).collect();
    is_match(compile(&format!("^{}$", runs.join(".*")), if any_case { "i" } else { "" })?)
}

/// Whether `text` is these literals with anything between them.
fn has_in_order(text: &str, literals: &[String]) -> bool {
    let [first, middle @ .., last] = literals else {
        return literals.iter().all(|only| only == text);
    };
    let inside =
        text.strip_prefix(first.as_str()).and_then(|rest| rest.strip_suffix(last.as_str()));
    inside.is_some_and(|inside| match middle {
        [only] => inside.contains(only.as_str()),
        _ => middle
            .iter()
            .try_fold(inside, |rest, literal| Some(rest.split_once(literal.as_str())?.1))
            .is_some(),
    })
}

fn is_match(regex: Regex) -> Outcome<Prepared> {
    prepared(move |args| Ok(Value::Bool(regex.is_match(args.text(0)?))))
}

fn flags<'a>(args: &Args<'_, 'a>, position: usize) -> Outcome<&'a str> {
    Ok(args.optional(position, Args::text)?.unwrap_or(""))
}

/// Compiles the second argument, first respelling the escapes that are PostgreSQL's own.
fn regex(args: &Args, flags: &str) -> Outcome<Regex> {
    let mut pattern = String::new();
    let mut chars = args.text(1)?.chars();
    while let Some(c) = chars.next() {
        match (c, if c == '\\' { chars.next() } else { None }) {
            (_, Some('y')) => pattern.push_str(r"\b"),
            (_, Some('Y')) => pattern.push_str(r"\B"),
            (_, Some('m')) => pattern.push_str(r"\b{start}"),
            (_, Some('M')) => pattern.push_str(r"\b{end}"),
            (_, Some('Z')) => pattern.push_str(r"\z"),
            (_, Some(literal @ ('<' | '>'))) => pattern.push(literal),
            (c, escaped) => pattern.extend([c].into_iter().chain(escaped)),
        }
    }
    compile(&pattern, flags)
}

fn compile(pattern: &str, flags: &str) -> Outcome<Regex> {
    let mut builder = RegexBuilder::new(pattern);
    builder.dot_matches_new_line(true);
    for flag in flags.chars() {
        match flag {
            'i' | 'c' => builder.case_insensitive(flag == 'i'),
            'n' | 'm' | 's' => builder.multi_line(flag != 's').dot_matches_new_line(flag == 's'),
            'x' => builder.ignore_whitespace(true),
            _ => return Err(Flaw::new(format!("unknown flag {flag:?}; use i, c, n, m, s or x"))),
        };
    }
    builder.build().map_err(|error| {
        let error = error.to_string();
        let reason = error.rsplit("error: ").next().unwrap_or(&error);
        Flaw::new(format!("the pattern {:?} is wrong: {reason}", excerpt(pattern)))
    })
}

/// One group of the first match from `start` on.
fn group<'a>(regex: &Regex, text: &'a str, start: usize, group: usize) -> Value<'a> {
    let found = match group {
        0 => regex.find_at(text, start),
        _ => regex.captures_at(text, start).and_then(|groups| groups.get(group)),
    };
    found.map_or(Value::Null, |found| Value::Text(found.as_str()))
}

/// Unlike `find_iter`, and like PostgreSQL, it allows an empty match right after another match.
fn matches<'t>(
    regex: &Regex,
    text: &'t str,
    start: usize,
) -> impl Iterator<Item = regex::Match<'t>> {
    std::iter::successors(regex.find_at(text, start), move |last| {
        let step = if last.is_empty() { text[last.end()..].chars().next()?.len_utf8() } else { 0 };
        regex.find_at(text, last.end() + step)
    })
}

fn regexp_match(args: &Args) -> Outcome<Prepared> {
    let regex = regex(args, flags(args, 2)?)?;
    prepared(move |args| {
        let Some(groups) = regex.captures(args.text(0)?) else { return Ok(Value::Null) };
        let groups = groups.iter().skip(usize::from(groups.len() > 1));
        args.build_array(
            groups.map(|group| Ok(group.map_or(Value::Null, |group| Value::Text(group.as_str())))),
        )
    })
}

fn regexp_replace(args: &Args) -> Outcome<Prepared> {
    let flags = flags(args, 3)?;
    let limit = if flags.contains('g') { usize::MAX } else { 1 };
    let regex = regex(args, &flags.replace('g', ""))?;
    prepared(move |args| {
        let (text, replacement) = (args.text(0)?, args.text(2)?);
        args.build(|out| {
            let mut copied = 0;
            for found in matches(&regex, text, 0).take(limit) {
                append(out, &text[copied..found.start()])?;
                expand(replacement, &regex, text, found, out)?;
                copied = found.end();
            }
            append(out, &text[copied..])
        })
    })
}

/// Writes a replacement, in which `\1` to `\9` are groups and `\&` is the whole match.
fn expand(
    mut replacement: &str,
    regex: &Regex,
    text: &str,
    found: regex::Match,
    out: &mut Vec<u8>,
) -> Outcome<()> {
    let mut groups = None;
    while let Some((literal, rest)) = replacement.split_once('\\') {
        let (inserted, used) = match rest.bytes().next() {
            Some(b'&') => (found.as_str(), 1),
            Some(digit @ b'1'..=b'9') => {
                let groups = groups.get_or_insert_with(|| regex.captures_at(text, found.start()));
                let group =
                    groups.as_ref().and_then(|groups| groups.get(usize::from(digit - b'0')));
                (group.map_or("", |group| group.as_str()), 1)
            }
            next => ("\\", usize::from(next == Some(b'\\'))),
        };
        append(out, literal)?;
        append(out, inserted)?;
        replacement = &rest[used..];
    }
    append(out, replacement)
}

fn regexp_substr(args: &Args) -> Outcome<Prepared> {
    let regex = regex(args, flags(args, 4)?)?;
    prepared(move |args| {
        let counted_from = |least: i64, position| match args.optional(position, Args::integer)? {
            Some(given) if given < least => {
                Err(Flaw::new(format!("regexp_substr counts from {least}, not {given}")))
            }
            given => Ok(given.map_or(0, |given| (given - least) as usize)),
        };
        let (skipped, nth, wanted) =
            (counted_from(1, 2)?, counted_from(1, 3)?, counted_from(0, 5)?);
        let wanted = if regex.captures_len() == 1 && wanted == 1 { 0 } else { wanted };
        let text = args.text(0)?;
        let (before, _) = split_chars(text, skipped);
        let found = matches(&regex, text, before.len())
            .nth(nth)
            .filter(|_| before.chars().count() == skipped);
        Ok(match found {
            Some(found) if wanted == 0 => Value::Text(found.as_str()),
            Some(found) => group(&regex, text, found.start(), wanted),
            None => Value::Null,
        })
    })
}

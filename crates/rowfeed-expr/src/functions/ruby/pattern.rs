//! Regular expressions. A pattern is respelled for Rust's engine, which matches in linear time.

use regex_automata::util::primitives::NonMaxUsize;
use regex_automata::util::syntax;
use regex_automata::{Input, meta};
use rowfeed_model::Value;

use super::{Object, beyond, count, no_conversion};
use crate::Outcome;
use crate::functions::{Args, Function, Prepared, VARIES, prepared};
use crate::ops::append;

/// Each takes the string, the pattern as `flags/source`, then the method's other arguments. The
/// `Regexp#` forms are those with the pattern as the receiver.
pub static FUNCTIONS: &[Function] = &[
    method(&["=~"], 0, |args| {
        stage(args, |own, pattern, args| match own {
            Object::Nil | Object::String(_) => offset(own, pattern, args),
            _ => Err(args.declined(own)),
        })
    }),
    method(&["Regexp#=~"], 0, |args| stage(args, offset)),
    method(&["match?"], 0, |args| {
        stage(args, |own, pattern, args| {
            Ok(Value::Bool(pattern.find(args.own_string(own)?, 0)?.is_some()))
        })
    }),
    method(&["Regexp#match?"], 0, |args| {
        stage(args, |own, pattern, args| {
            Ok(Value::Bool(offset(own, pattern, args)? != Value::Null))
        })
    }),
    method(&["Regexp#==="], 0, |args| {
        stage(args, |own, pattern, args| match own {
            Object::String(_) | Object::Binary(_) => {
                Ok(Value::Bool(offset(own, pattern, args)? != Value::Null))
            }
            _ => Ok(Value::Bool(false)),
        })
    }),
    method(&["[]"], 0, |args| stage(args, part)),
    method(&["[]"], 1, |args| stage(args, part)),
    method(&["sub"], 1, |args| stage(args, |own, pattern, args| substitute(own, pattern, args, 1))),
    method(&["gsub"], 1, |args| {
        stage(args, |own, pattern, args| substitute(own, pattern, args, usize::MAX))
    }),
    method(&["scan"], 0, |args| stage(args, scan)),
    method(&["split"], 0, |args| stage(args, split)),
];

/// The whole match, and `\1` to `\9`.
const MAX_GROUPS: usize = 10;

const fn method(
    names: &'static [&'static str],
    others: usize,
    prepare: fn(&Args) -> Outcome<Prepared>,
) -> Function {
    Function::staged(names, others + 2..=others + 2, VARIES, &[1], prepare).taking_null()
}

type Body = for<'a> fn(Object<'a>, &Pattern, &Args<'_, 'a>) -> Outcome<Value<'a>>;

fn stage(args: &Args, body: Body) -> Outcome<Prepared> {
    let pattern = Pattern::compile(args.text(1)?).ok_or_else(|| beyond("this pattern"))?;
    prepared(move |args| body(args.object(0)?, &pattern, args))
}

struct Pattern {
    regex: meta::Regex,
    any_case: bool,
    has_caret: bool,
}

struct Match<'t> {
    text: &'t str,
    start: usize,
    end: usize,
    slots: [Option<NonMaxUsize>; 2 * MAX_GROUPS],
}

impl<'t> Match<'t> {
    fn group(&self, group: usize) -> Option<&'t str> {
        let [start, end] = self.slots.as_chunks().0.get(group)?;
        self.text.get(start.as_ref()?.get()..end.as_ref()?.get())
    }

    fn value(&self, group: usize) -> Value<'t> {
        self.group(group).map_or(Value::Null, Value::Text)
    }
}

impl Pattern {
    fn compile(written: &str) -> Option<Self> {
        let (flags, source) = written.split_once('/')?;
        let any_case = flags.contains('i');
        if !flags.chars().all(|flag| matches!(flag, 'i' | 'm')) || (any_case && !source.is_ascii())
        {
            return None;
        }
        let syntax = syntax::Config::new()
            .multi_line(true)
            .case_insensitive(any_case)
            .dot_matches_new_line(flags.contains('m'));
        let regex = meta::Regex::builder().syntax(syntax).build(&respell(source)?).ok()?;
        let has_caret = source.replace("[^", "").contains('^') || source.contains("\\[^");
        (regex.captures_len() <= MAX_GROUPS).then_some(Self { regex, any_case, has_caret })
    }

    fn find<'t>(&self, text: &'t str, from: usize) -> Outcome<Option<Match<'t>>> {
        // Ruby folds `ß` to `ss`, and does not take the Kelvin sign for a `\w`.
        let folds_to_ascii = |c: char| {
            let mut cases = c.to_lowercase().flat_map(char::to_uppercase);
            !c.is_ascii() && cases.any(|c| c.is_ascii())
        };
        if self.any_case && from == 0 && !text.is_ascii() && text.chars().any(folds_to_ascii) {
            return Err(beyond("a match in any case with this String"));
        }
        let mut slots = [None; 2 * MAX_GROUPS];
        let used = &mut slots[..2 * self.regex.captures_len()];
        let found = self.regex.search_slots(&Input::new(text).range(from..), used);
        let (Some(_), [Some(start), Some(end), ..]) = (found, slots) else { return Ok(None) };
        // For Ruby no line starts after the last line end.
        if self.has_caret && end.get() == text.len() && text.ends_with('\n') {
            return Err(beyond("`^` after a final line end"));
        }
        Ok(Some(Match { text, start: start.get(), end: end.get(), slots }))
    }

    fn each<'t>(
        &self,
        text: &'t str,
        limit: usize,
        mut take: impl FnMut(&Match<'t>) -> Outcome<()>,
    ) -> Outcome<()> {
        let mut from = 0;
        for _ in 0..limit {
            let Some(found) = self.find(text, from)? else { break };
            take(&found)?;
            from = match text[found.end..].chars().next() {
                _ if found.start < found.end => found.end,
                Some(next) => found.end + next.len_utf8(),
                None => break,
            };
        }
        Ok(())
    }
}

/// `None` for whatever the two engines might read differently.
fn respell(source: &str) -> Option<String> {
    let mut out = String::new();
    let mut groups = Vec::new();
    let mut chars = source.chars();
    while let Some(c) = chars.next() {
        let rest = chars.as_str();
        match c {
            '\\' => match chars.next()? {
                anchor @ ('A' | 'z' | 'b' | 'B') => out.extend(['\\', anchor]),
                escaped => out += &escape(escaped)?,
            },
            '[' => respell_class(&mut chars, &mut out)?,
            '(' if rest.starts_with('?') && !rest.starts_with("?:") => return None,
            '(' => {
                groups.push(out.len());
                out.push(c);
            }
            ')' => {
                out.push(c);
                // The engines leave a loop over nothing at different points.
                let group = &out[groups.pop()?..];
                let may_be_empty = || {
                    syntax::parse(group).ok()?.properties().minimum_len().map(|bytes| bytes == 0)
                };
                if rest.starts_with(['*', '+', '{']) && may_be_empty()? {
                    return None;
                }
            }
            '*' | '+' | '?' if rest.starts_with(['+', '*', '{']) => return None,
            '{' => {
                let (counts, after) = rest.split_once('}')?;
                let is_plain = counts.bytes().all(|byte| byte == b',' || byte.is_ascii_digit());
                if !is_plain || counts.starts_with(',') || after.starts_with(['+', '*', '?', '{']) {
                    return None;
                }
                out.push(c);
            }
            _ => out.push(c),
        }
    }
    Some(out)
}

fn respell_class(chars: &mut std::str::Chars, out: &mut String) -> Option<()> {
    if chars.as_str().trim_start_matches('^').starts_with(']') {
        return None;
    }
    out.push('[');
    loop {
        match chars.next()? {
            '\\' => *out += &escape(chars.next()?)?,
            '[' => return None,
            c @ ('&' | '-' | '~') if chars.as_str().starts_with(c) => return None,
            ']' => {
                out.push(']');
                return Some(());
            }
            c => out.push(c),
        }
    }
}

/// Ruby's shorthand classes are ASCII.
fn escape(c: char) -> Option<String> {
    let class = match c.to_ascii_lowercase() {
        'd' => "0-9",
        'w' => "0-9A-Za-z_",
        's' => r" \t-\r",
        'h' => "0-9A-Fa-f",
        _ if matches!(c, 'n' | 'r' | 't' | 'f' | 'v') => return Some(format!("\\{c}")),
        _ if c.is_ascii_punctuation() || c == ' ' => return Some(format!("\\x{:02x}", c as u8)),
        _ => return None,
    };
    Some(format!("[{}{class}]", if c.is_ascii_uppercase() { "^" } else { "" }))
}

fn offset<'a>(own: Object<'a>, pattern: &Pattern, args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    if let Object::Nil = own {
        return Ok(Value::Null);
    }
    let text = args.string(0)?;
    Ok(pattern.find(text, 0)?.map_or(Value::Null, |at| count(text[..at.start].chars().count())))
}

fn part<'a>(own: Object<'a>, pattern: &Pattern, args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let group = match (own, args.values.get(2)) {
        (Object::Array(_) | Object::Hash(_) | Object::Integer(_), _) => None,
        (_, None) => Some(0),
        (_, Some(&Value::Int(group))) => u8::try_from(group).ok(),
        _ => None,
    };
    let group = group.ok_or_else(|| args.declined(own))?;
    Ok(pattern.find(args.own_string(own)?, 0)?.map_or(Value::Null, |at| at.value(group.into())))
}

impl<'a> Args<'_, 'a> {
    pub(super) fn replacement(&self, position: usize) -> Outcome<&'a str> {
        match self.object(position)? {
            Object::String(text) => Ok(text),
            other @ (Object::Hash(_) | Object::Binary(_)) => Err(self.declined(other)),
            other => Err(no_conversion(other, "String")),
        }
    }
}

/// Writes a replacement, in which `\1` to `\9` are groups, and `\0` and `\&` the whole match.
pub(super) fn expand<'t>(
    mut replacement: &str,
    group: impl Fn(usize) -> Option<&'t str>,
    out: &mut Vec<u8>,
) -> Outcome<()> {
    while let Some((literal, rest)) = replacement.split_once('\\') {
        let (inserted, used) = match rest.bytes().next() {
            Some(b'&') => (group(0), 1),
            Some(digit @ b'0'..=b'9') => (group(usize::from(digit - b'0')), 1),
            Some(b'k' | b'`' | b'\'' | b'+') => return Err(beyond("this replacement")),
            next => (Some("\\"), usize::from(next == Some(b'\\'))),
        };
        append(out, literal)?;
        append(out, inserted.unwrap_or(""))?;
        replacement = &rest[used..];
    }
    append(out, replacement)
}

fn substitute<'a>(
    own: Object<'a>,
    pattern: &Pattern,
    args: &Args<'_, 'a>,
    limit: usize,
) -> Outcome<Value<'a>> {
    let (text, replacement) = (args.own_string(own)?, args.replacement(2)?);
    args.build(|out| {
        let mut copied = 0;
        pattern.each(text, limit, |found| {
            append(out, &text[copied..found.start])?;
            copied = found.end;
            expand(replacement, |group| found.group(group), out)
        })?;
        append(out, &text[copied..])
    })
}

fn scan<'a>(own: Object<'a>, pattern: &Pattern, args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let mut matches = bumpalo::collections::Vec::new_in(args.context.arena);
    pattern.each(args.own_string(own)?, ENOUGH_MATCHES, |found| {
        matches.push(match pattern.regex.captures_len() {
            1 => found.value(0),
            groups => args.array((1..groups).map(|group| found.value(group)))?,
        });
        Ok(())
    })?;
    args.array(matches)
}

/// One more than an array may hold, so that too many are refused and not cut.
const ENOUGH_MATCHES: usize = super::collection::MAX_ELEMENTS + 1;

fn split<'a>(own: Object<'a>, pattern: &Pattern, args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let text = args.own_string(own)?;
    let (mut parts, mut copied) = (bumpalo::collections::Vec::new_in(args.context.arena), 0);
    pattern.each(text, ENOUGH_MATCHES, |found| {
        if found.start == found.end {
            return Err(beyond("`split` at an empty match"));
        }
        parts.push(&text[copied..found.start]);
        parts.extend((1..pattern.regex.captures_len()).filter_map(|group| found.group(group)));
        copied = found.end;
        Ok(())
    })?;
    args.parts(parts.into_iter().chain([&text[copied..]]))
}

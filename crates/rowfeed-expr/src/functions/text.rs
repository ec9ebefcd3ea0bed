//! String functions. Positions count characters, from 1.

use rowfeed_model::{Flaw, Value, json};

use super::{Args, BOOL, Function, INT, JSON, MANY, TEXT};
use crate::Outcome;
use crate::ops::{self, append, check_length};

pub static FUNCTIONS: &[Function] = &[
    Function::new(&["lower"], 1..=1, TEXT, |args| recase(args, str::make_ascii_lowercase, lower)),
    Function::new(&["upper"], 1..=1, TEXT, |args| recase(args, str::make_ascii_uppercase, upper)),
    Function::new(&["initcap"], 1..=1, TEXT, initcap),
    Function::new(&["length", "char_length", "character_length"], 1..=1, INT, length),
    Function::new(&["octet_length"], 1..=1, INT, |args| Ok(count(args.bytes(0)?.len()))),
    Function::new(&["btrim", "trim"], 1..=2, TEXT, |args| trim(args, true, true)),
    Function::new(&["ltrim"], 1..=2, TEXT, |args| trim(args, true, false)),
    Function::new(&["rtrim"], 1..=2, TEXT, |args| trim(args, false, true)),
    Function::new(&["substring", "substr"], 2..=3, TEXT, substring),
    Function::new(&["left"], 2..=2, TEXT, left),
    Function::new(&["right"], 2..=2, TEXT, right),
    Function::new(&["strpos"], 2..=2, INT, strpos),
    Function::new(&["starts_with"], 2..=2, BOOL, |args| {
        Ok(Value::Bool(args.text(0)?.starts_with(args.text(1)?)))
    }),
    Function::new(&["replace"], 3..=3, TEXT, replace),
    Function::new(&["translate"], 3..=3, TEXT, translate),
    Function::new(&["split_part"], 3..=3, TEXT, split_part),
    Function::new(&["concat"], 1..=MANY, TEXT, |args| concat(args, "", 0)).taking_null(),
    Function::new(&["concat_ws"], 2..=MANY, TEXT, concat_ws).taking_null(),
    Function::new(&["lpad"], 2..=3, TEXT, |args| pad(args, true)),
    Function::new(&["rpad"], 2..=3, TEXT, |args| pad(args, false)),
    Function::new(&["repeat"], 2..=2, TEXT, repeat),
    Function::new(&["reverse"], 1..=1, TEXT, |args| collect(args, args.text(0)?.chars().rev())),
    Function::new(&["string_to_array"], 2..=3, JSON, string_to_array).taking_null(),
    Function::new(&["array_to_string"], 2..=3, TEXT, array_to_string).taking_null(),
];

/// A chain of `||`.
pub static JOIN: Function = Function::new(&["||"], 2..=MANY, TEXT, |args| {
    if let [Value::Json(_), Value::Json(_), ..] = args.values {
        return Err(Flaw::new("|| joins text, not JSON: take text with ->>, or cast to text"));
    }
    args.build(|out| {
        args.values.iter().try_for_each(|value| append(out, args.context.text(*value)?))
    })
});

fn count(count: usize) -> Value<'static> {
    Value::Int(count as i64)
}

/// A count of characters. Less than none is none.
fn amount(count: i64) -> usize {
    usize::try_from(count).unwrap_or(0)
}

/// Splits after `count` characters, or at the end.
pub(super) fn split_chars(text: &str, count: usize) -> (&str, &str) {
    text.split_at(text.char_indices().nth(count).map_or(text.len(), |(index, _)| index))
}

fn collect<'a>(args: &Args<'_, 'a>, mut chars: impl Iterator<Item = char>) -> Outcome<Value<'a>> {
    args.build(|out| chars.try_for_each(|c| append(out, c.encode_utf8(&mut [0; 4]))))
}

fn lower(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

/// One character stays one, as in PostgreSQL: `ß` does not become `SS`.
fn upper(c: char) -> char {
    let mut upper = c.to_uppercase();
    if upper.len() == 1 { upper.next().unwrap_or(c) } else { c }
}

#[inline]
fn recase<'a>(
    args: &Args<'_, 'a>,
    ascii: fn(&mut str),
    other: fn(char) -> char,
) -> Outcome<Value<'a>> {
    let text = args.text(0)?;
    if !text.is_ascii() {
        return collect(args, text.chars().map(other));
    }
    let copy = args.context.arena.alloc_str(text);
    ascii(copy);
    Ok(Value::Text(copy))
}

fn initcap<'a>(args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let mut in_word = false;
    let recase = |c: char| {
        if std::mem::replace(&mut in_word, c.is_alphanumeric()) { lower(c) } else { upper(c) }
    };
    collect(args, args.text(0)?.chars().map(recase))
}

fn length<'a>(args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    match args.value(0) {
        Value::Bytes(bytes) => Ok(count(bytes.len())),
        _ => Ok(count(args.text(0)?.chars().count())),
    }
}

fn trim<'a>(args: &Args<'_, 'a>, start: bool, end: bool) -> Outcome<Value<'a>> {
    let unwanted = args.optional(1, Args::text)?;
    let is_unwanted = |c: char| unwanted.map_or(c == ' ', |set| set.contains(c));
    let text = args.text(0)?;
    let text = if start { text.trim_start_matches(is_unwanted) } else { text };
    Ok(Value::Text(if end { text.trim_end_matches(is_unwanted) } else { text }))
}

fn substring<'a>(args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let start = args.integer(1)?;
    let (_, rest) = split_chars(args.text(0)?, amount(start.saturating_sub(1)));
    Ok(Value::Text(match args.optional(2, Args::integer)? {
        None => rest,
        Some(length @ ..0) => {
            return Err(Flaw::new(format!("a substring cannot have the length {length}")));
        }
        // Positions before the first character count against the length.
        Some(length) => {
            split_chars(rest, amount(length.saturating_add(start.min(1).saturating_sub(1)))).0
        }
    }))
}

fn left<'a>(args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let (text, wanted) = (args.text(0)?, args.integer(1)?);
    let kept = if wanted < 0 { text.chars().count() as i64 + wanted } else { wanted };
    Ok(Value::Text(split_chars(text, amount(kept)).0))
}

fn right<'a>(args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let (text, wanted) = (args.text(0)?, args.integer(1)?);
    let dropped =
        if wanted < 0 { wanted.saturating_neg() } else { text.chars().count() as i64 - wanted };
    Ok(Value::Text(split_chars(text, amount(dropped)).1))
}

fn strpos<'a>(args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let before = args.text(0)?.split_once(args.text(1)?);
    Ok(count(before.map_or(0, |(before, _)| before.chars().count() + 1)))
}

fn replace<'a>(args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let (text, from, to) = (args.text(0)?, args.text(1)?, args.text(2)?);
    if from.is_empty() {
        return Ok(Value::Text(text));
    }
    join(args, text.split(from).map(Ok), to)
}

fn translate<'a>(args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let (from, to) = (args.text(1)?, args.text(2)?);
    let translated = |c| {
        from.chars().position(|other| other == c).map_or(Some(c), |index| to.chars().nth(index))
    };
    collect(args, args.text(0)?.chars().filter_map(translated))
}

/// An empty separator does not split.
fn parts<'a>(text: &'a str, separator: &'a str) -> impl Iterator<Item = &'a str> {
    text.splitn(if separator.is_empty() { 1 } else { usize::MAX }, separator)
}

fn split_part<'a>(args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let (text, separator) = (args.text(0)?, args.text(1)?);
    let index = match args.integer(2)? {
        0 => return Err(Flaw::new("split_part counts from 1, or from -1 at the end")),
        from_end @ ..0 => parts(text, separator).count() as i64 + from_end,
        position => position - 1,
    };
    let part = usize::try_from(index).ok().and_then(|index| parts(text, separator).nth(index));
    Ok(Value::Text(part.unwrap_or("")))
}

fn join<'a>(
    args: &Args<'_, 'a>,
    parts: impl Iterator<Item = Outcome<&'a str>>,
    separator: &str,
) -> Outcome<Value<'a>> {
    args.build(|out| {
        parts.enumerate().try_for_each(|(index, part)| {
            append(out, if index == 0 { "" } else { separator })?;
            append(out, part?)
        })
    })
}

/// PostgreSQL's `concat` and `array_to_string` spell a boolean with one letter.
fn printed<'a>(args: &Args<'_, 'a>, value: Value<'a>) -> Option<Outcome<&'a str>> {
    match value {
        Value::Null => None,
        Value::Bool(truth) => Some(Ok(if truth { "t" } else { "f" })),
        _ => Some(args.context.text(value)),
    }
}

fn concat<'a>(args: &Args<'_, 'a>, separator: &str, first: usize) -> Outcome<Value<'a>> {
    join(args, args.values.iter().skip(first).filter_map(|value| printed(args, *value)), separator)
}

fn concat_ws<'a>(args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    args.optional(0, Args::text)?.map_or(Ok(Value::Null), |separator| concat(args, separator, 1))
}

fn pad<'a>(args: &Args<'_, 'a>, in_front: bool) -> Outcome<Value<'a>> {
    let length = amount(args.integer(1)?);
    check_length(length)?;
    let (text, _) = split_chars(args.text(0)?, length);
    let fill = args
        .optional(2, Args::text)?
        .unwrap_or(" ")
        .chars()
        .cycle()
        .take(length - text.chars().count());
    if in_front {
        collect(args, fill.chain(text.chars()))
    } else {
        collect(args, text.chars().chain(fill))
    }
}

fn repeat<'a>(args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let text = args.text(0)?;
    let times = if text.is_empty() { 0 } else { amount(args.integer(1)?) };
    check_length(text.len().saturating_mul(times))?;
    args.build(|out| (0..times).try_for_each(|_| append(out, text)))
}

fn string_to_array<'a>(args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let Some(text) = args.optional(0, Args::text)? else { return Ok(Value::Null) };
    let (separator, null) = (args.optional(1, Args::text)?, args.optional(2, Args::text)?);
    let element = |part| Ok(if Some(part) == null { Value::Null } else { Value::Text(part) });
    match separator {
        Some(separator) if !text.is_empty() => {
            args.build_array(parts(text, separator).map(element))
        }
        _ => args.build_array(text.split_inclusive(|_| true).map(element)),
    }
}

fn array_to_string<'a>(args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let array = ops::json::array(args.value(0), args.context)?;
    let (Some(array), Some(separator)) = (array, args.optional(1, Args::text)?) else {
        return Ok(Value::Null);
    };
    let parts = ops::json::elements(array).filter_map(|element| {
        match element.and_then(|element| json::parse(element, args.context.arena)) {
            Ok(value) => printed(args, value).or_else(|| printed(args, args.value(2))),
            Err(flaw) => Some(Err(flaw)),
        }
    });
    join(args, parts, separator)
}

//! String's methods that take no regular expression.

use rowfeed_model::Value;

use super::pattern::expand;
use super::{Object, count, raise};
use crate::Outcome;
use crate::functions::{Args, Function, MANY};
use crate::ops::{append, check_length};

pub static FUNCTIONS: &[Function] = &[
    Function::method(&["bytesize"], 0..=0, |own, args| Ok(count(args.own_string(own)?.len()))),
    Function::method(&["upcase"], 0..=0, |own, args| {
        args.collect(args.own_string(own)?.chars().flat_map(char::to_uppercase))
    }),
    Function::method(&["downcase"], 0..=0, |own, args| {
        args.collect(args.own_string(own)?.chars().flat_map(char::to_lowercase))
    }),
    Function::method(&["capitalize"], 0..=0, capitalize),
    Function::method(&["strip"], 0..=0, |own, args| {
        Ok(Value::Text(args.own_string(own)?.trim_matches(is_padding)))
    }),
    Function::method(&["lstrip"], 0..=0, |own, args| {
        Ok(Value::Text(args.own_string(own)?.trim_start_matches(is_padding)))
    }),
    Function::method(&["rstrip"], 0..=0, |own, args| {
        Ok(Value::Text(args.own_string(own)?.trim_end_matches(is_padding)))
    }),
    Function::method(&["chomp"], 0..=0, |own, args| {
        let text = args.own_string(own)?;
        let line = text.strip_suffix('\n').unwrap_or(text);
        Ok(Value::Text(line.strip_suffix('\r').unwrap_or(line)))
    }),
    Function::method(&["delete_prefix"], 1..=1, |own, args| {
        let text = args.own_string(own)?;
        Ok(Value::Text(text.strip_prefix(args.string(1)?).unwrap_or(text)))
    }),
    Function::method(&["delete_suffix"], 1..=1, |own, args| {
        let text = args.own_string(own)?;
        Ok(Value::Text(text.strip_suffix(args.string(1)?).unwrap_or(text)))
    }),
    Function::method(&["start_with?"], 1..=MANY, |own, args| {
        has_any(own, args, |text, part| text.starts_with(part))
    }),
    Function::method(&["end_with?"], 1..=MANY, |own, args| {
        has_any(own, args, |text, part| text.ends_with(part))
    }),
    Function::method(&["ljust"], 1..=2, |own, args| justify(own, args, false)),
    Function::method(&["rjust"], 1..=2, |own, args| justify(own, args, true)),
    Function::method(&["chars"], 0..=0, |own, args| {
        args.array(characters(args.own_string(own)?).map(Value::Text))
    }),
    Function::method(&["split"], 0..=2, split),
    Function::method(&["sub"], 2..=2, |own, args| substitute(own, args, 1)),
    Function::method(&["gsub"], 2..=2, |own, args| substitute(own, args, usize::MAX)),
    Function::method(&["tr"], 2..=2, translate),
];

pub(super) fn is_space(c: char) -> bool {
    matches!(c, '\t'..='\r' | ' ')
}

fn is_padding(c: char) -> bool {
    is_space(c) || c == '\0'
}

fn characters(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive(|_| true)
}

impl<'a> Args<'_, 'a> {
    pub(super) fn collect(&self, mut chars: impl Iterator<Item = char>) -> Outcome<Value<'a>> {
        self.build(|out| chars.try_for_each(|c| append(out, c.encode_utf8(&mut [0; 4]))))
    }

    /// The result of a `split` without a limit, which drops empty parts at the end.
    pub(super) fn parts(&self, parts: impl Iterator<Item = &'a str>) -> Outcome<Value<'a>> {
        let mut parts = self.gather(parts.map(Value::Text))?;
        while let [rest @ .., Value::Text("")] = parts {
            parts = rest;
        }
        Object::Array(parts).value(self.context)
    }
}

fn capitalize<'a>(own: Object<'a>, args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let mut chars = args.own_string(own)?.chars();
    let Some(first) = chars.next() else { return Ok(Value::Text("")) };
    // Elsewhere a letter's title case need not be its upper case.
    let is_caseless = first.to_uppercase().eq([first]) && first.to_lowercase().eq([first]);
    if !is_caseless && (first > 'ÿ' || first == 'ß') {
        return Err(args.declined(own));
    }
    args.collect(first.to_uppercase().chain(chars.flat_map(char::to_lowercase)))
}

fn has_any<'a>(
    own: Object<'a>,
    args: &Args<'_, 'a>,
    has: fn(&str, &str) -> bool,
) -> Outcome<Value<'a>> {
    let text = args.own_string(own)?;
    for position in 1..args.values.len() {
        if has(text, args.string(position)?) {
            return Ok(Value::Bool(true));
        }
    }
    Ok(Value::Bool(false))
}

fn justify<'a>(own: Object<'a>, args: &Args<'_, 'a>, to_right: bool) -> Outcome<Value<'a>> {
    let (text, width) = (args.own_string(own)?, args.int(1)?);
    let filler = if args.has(2) { args.string(2)? } else { " " };
    if filler.is_empty() {
        return Err(raise("ArgumentError", "zero width padding"));
    }
    let missing = usize::try_from(width).unwrap_or(0).saturating_sub(text.chars().count());
    check_length(missing)?;
    let padding = filler.chars().cycle().take(missing);
    match to_right {
        true => args.collect(padding.chain(text.chars())),
        false => args.collect(text.chars().chain(padding)),
    }
}

fn split<'a>(own: Object<'a>, args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let text = args.own_string(own)?;
    let limit = if args.has(2) { args.int(2)? } else { 0 };
    if limit == 1 || i32::try_from(limit).is_err() {
        return Err(args.declined(own));
    }
    let separator = if args.value(1) == Value::Null { " " } else { args.string(1)? };
    match (separator, limit) {
        _ if text.is_empty() => args.array([]),
        (" ", 0) => args.parts(text.split(is_space).filter(|word| !word.is_empty())),
        ("", 0) => args.parts(characters(text)),
        (" ", 2..) => {
            let mut rest = Some(text);
            args.array((1..=limit).map_while(|nth| {
                let part = rest.take()?.trim_start_matches(is_space);
                let word = part.split_once(is_space).filter(|_| nth < limit);
                rest = word.map(|(_, rest)| rest);
                Some(Value::Text(word.map_or(part, |(word, _)| word)))
            }))
        }
        (" " | "", _) => Err(args.declined(own)),
        (_, 0) => args.parts(text.split(separator)),
        _ => {
            let limit = usize::try_from(limit).unwrap_or(usize::MAX);
            args.array(text.splitn(limit, separator).map(Value::Text))
        }
    }
}

fn substitute<'a>(own: Object<'a>, args: &Args<'_, 'a>, limit: usize) -> Outcome<Value<'a>> {
    let text = args.own_string(own)?;
    let (replacement, old) = (args.replacement(2)?, args.string(1)?);
    args.build(|out| {
        let mut copied = 0;
        for (start, _) in text.match_indices(old).take(limit) {
            append(out, &text[copied..start])?;
            expand(replacement, |group| (group == 0).then_some(old), out)?;
            copied = start + old.len();
        }
        append(out, &text[copied..])
    })
}

fn translate<'a>(own: Object<'a>, args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let (text, from, to) = (args.own_string(own)?, args.string(1)?, args.string(2)?);
    let (Some(from), Some(to)) = (ascii_list(from, args), ascii_list(to, args)) else {
        return Err(args.declined(own));
    };
    args.collect(text.chars().filter_map(|c| {
        match from.iter().rposition(|&listed| char::from(listed) == c) {
            Some(place) => to.get(place).or(to.last()).copied().map(char::from),
            None => Some(c),
        }
    }))
}

/// The characters that `a-z_` stands for. `None` for negation, escapes and long lists.
fn ascii_list<'a>(list: &str, args: &Args<'_, 'a>) -> Option<&'a [u8]> {
    if !list.is_ascii() || list.len() > 128 || list.starts_with('^') || list.contains('\\') {
        return None;
    }
    let mut listed = bumpalo::collections::Vec::new_in(args.context.arena);
    let mut rest = list.as_bytes();
    loop {
        rest = match *rest {
            [] => return Some(listed.into_bump_slice()),
            [first, b'-', last, ..] if first >= last => return None,
            [first, b'-', last, ref rest @ ..] => {
                listed.extend(first..=last);
                rest
            }
            [one, ref rest @ ..] => {
                listed.push(one);
                rest
            }
        };
    }
}

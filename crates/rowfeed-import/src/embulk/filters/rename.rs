//! `type: rename`: first by a list of names, then by rules.

use std::collections::{HashMap, HashSet};

use regex::Regex;
use rowfeed_model::Result;

use super::one_of;
use crate::document::{Node, Section};
use crate::embulk::rows::{Rows, Slot};

const MAX_NAME_BYTES: usize = 1024;

type Rule = fn(&mut Section, &mut [Slot]) -> Result<()>;

const RULES: &[(&str, Rule)] = &[
    ("upper_to_lower", |_, slots| each_name(slots, str::to_lowercase)),
    ("lower_to_upper", |_, slots| each_name(slots, str::to_uppercase)),
    ("truncate", truncate),
    ("regex_replace", regex_replace),
    ("character_types", character_types),
    ("first_character_types", first_character_types),
    ("unique_number_suffix", unique_number_suffix),
];

pub fn apply(filter: &mut Section, rows: &mut Rows) -> Result<()> {
    // All at once, so that two columns can swap names.
    let mut new_names = HashMap::new();
    for entry in filter.take("columns").map_or(Ok(&[][..]), Node::entries)? {
        rows.position(&entry.key, entry)?;
        new_names.insert(entry.key.as_str(), entry.text()?);
    }
    each_name(&mut rows.slots, |name| new_names.get(name).copied().unwrap_or(name).to_owned())?;

    for node in filter.list("rules") {
        let mut rule = Section::of(node)?;
        rule.require("rule")?.choose(RULES)?(&mut rule, &mut rows.slots)?;
        rule.finish()?;
        if rows.slots.iter().any(|slot| !(1..=MAX_NAME_BYTES).contains(&slot.name.len())) {
            return Err(
                node.error(format!("this rule makes a name empty, or over {MAX_NAME_BYTES} bytes"))
            );
        }
    }
    Ok(())
}

fn each_name(slots: &mut [Slot], rename: impl Fn(&str) -> String) -> Result<()> {
    slots.iter_mut().for_each(|slot| slot.name = rename(&slot.name));
    Ok(())
}

fn first_chars(name: &str, count: usize) -> String {
    name.chars().take(count).collect()
}

fn truncate(rule: &mut Section, slots: &mut [Slot]) -> Result<()> {
    let length = rule.read("max_length")?.unwrap_or(128);
    each_name(slots, |name| first_chars(name, length))
}

fn regex_replace(rule: &mut Section, slots: &mut [Slot]) -> Result<()> {
    let node = rule.require("match")?;
    let pattern = Regex::new(&from_java_pattern(node.text()?)).map_err(|cause| {
        let cause = cause.to_string();
        let reason = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
        node.error(format!("cannot use this regular expression: {reason}"))
    })?;
    let node = rule.require("replace")?;
    let replacement = from_java_replacement(node.text()?, &pattern)
        .filter(|replacement| replacement.len() <= MAX_NAME_BYTES)
        .ok_or_else(|| {
            node.needs("text in which each `$` names a group of `match`")
                .remedy(r"write \$ for a dollar")
        })?;
    each_name(slots, |name| pattern.replace_all(name, &replacement).into_owned())
}

/// Java's classes are ASCII where ours are Unicode.
fn from_java_pattern(java: &str) -> String {
    let mut out = String::new();
    let mut chars = java.chars();
    while let Some(c) = chars.next() {
        let Some(escaped) = (c == '\\').then(|| chars.next()).flatten() else {
            out.push(c);
            continue;
        };
        let class = match escaped.to_ascii_lowercase() {
            'w' => "word",
            'd' => "digit",
            's' => "space",
            _ => {
                out.extend([c, escaped]);
                continue;
            }
        };
        out += &format!("[{}[:{class}:]]", if escaped.is_uppercase() { "^" } else { "" });
    }
    out
}

/// In Java, `$1_x` is group 1 and then `_x`, and a backslash escapes.
fn from_java_replacement(java: &str, pattern: &Regex) -> Option<String> {
    let mut out = String::new();
    let mut chars = java.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\\' => out += &chars.next()?.to_string().replace('$', "$$"),
            '$' if chars.next_if_eq(&'{').is_some() => {
                let name: String = chars.by_ref().take_while(|c| *c != '}').collect();
                pattern.capture_names().flatten().find(|group| *group == name)?;
                out += &format!("${{{name}}}");
            }
            '$' => {
                let longer = |group: usize, c: &char| {
                    Some(group * 10 + c.to_digit(10)? as usize)
                        .filter(|n| *n < pattern.captures_len())
                };
                let mut group = longer(0, &chars.next()?)?;
                while let Some(number) = chars.peek().and_then(|c| longer(group, c)) {
                    group = number;
                    chars.next();
                }
                out += &format!("${{{group}}}");
            }
            c => out.push(c),
        }
    }
    Some(out)
}

/// Which characters a name may keep.
fn passing(rule: &mut Section) -> Result<impl Fn(char) -> bool + use<>> {
    let ranges = [("a-z", ('a', 'z')), ("A-Z", ('A', 'Z')), ("0-9", ('0', '9'))];
    let range = |node: &Node| {
        let text = node.text()?;
        let found = ranges.iter().find(|(name, _)| *name == text);
        found.map(|(_, (first, last))| *first..=*last).ok_or_else(|| node.needs("a-z, A-Z or 0-9"))
    };
    let ranges = rule.list("pass_types").iter().map(range).collect::<Result<Vec<_>>>()?;
    let others = rule.text("pass_characters")?.unwrap_or_default().to_owned();
    Ok(move |c| ranges.iter().any(|range| range.contains(&c)) || others.contains(c))
}

fn character_types(rule: &mut Section, slots: &mut [Slot]) -> Result<()> {
    let passes = passing(rule)?;
    let stand_in = rule.read("replace")?.unwrap_or('_');
    each_name(slots, |name| name.chars().map(|c| if passes(c) { c } else { stand_in }).collect())
}

fn first_character_types(rule: &mut Section, slots: &mut [Slot]) -> Result<()> {
    let passes = passing(rule)?;
    let (node, replaces) = one_of(rule, ["replace", "prefix"])?;
    let first: char = node.read()?;
    each_name(slots, |name| match name.starts_with(&passes) {
        true => name.to_owned(),
        false => std::iter::once(first).chain(name.chars().skip(replaces.into())).collect(),
    })
}

fn unique_number_suffix(rule: &mut Section, slots: &mut [Slot]) -> Result<()> {
    let delimiter: char = rule.read("delimiter")?.unwrap_or('_');
    let digits = rule.read::<usize>("digits")?.unwrap_or(0).min(MAX_NAME_BYTES);
    let max_length = rule.read("max_length")?.unwrap_or(usize::MAX);
    let offset = u64::from(rule.read::<u32>("offset")?.unwrap_or(1));

    let originals: HashSet<_> = slots.iter().map(|slot| slot.name.clone()).collect();
    let (mut taken, mut last_numbers) = (HashSet::new(), HashMap::new());
    for slot in slots {
        let mut name = first_chars(&slot.name, max_length);
        // A name that was cut or numbered must not take that of a column still to come.
        while taken.contains(&name) || (name != slot.name && originals.contains(&name)) {
            let number = last_numbers.entry(slot.name.clone()).or_insert(offset);
            *number += 1;
            let suffix = format!("{delimiter}{number:0digits$}");
            let room = max_length.checked_sub(suffix.chars().count());
            let room =
                room.ok_or_else(|| rule.node.needs("a `max_length` with room for the suffix"))?;
            name = first_chars(&slot.name, room) + &suffix;
        }
        taken.insert(name.clone());
        slot.name = name;
    }
    Ok(())
}

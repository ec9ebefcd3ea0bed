//! Writes YAML as a person would: a column to a line, a query as a block, few quotes.

use std::fmt::Write;

use serde_json::{Map, Value};

const MAX_INLINE_BYTES: usize = 100;

pub fn emit(root: &Map<String, Value>) -> String {
    if root.is_empty() { "{}\n".to_owned() } else { block(root, 0) }
}

fn block(map: &Map<String, Value>, indent: usize) -> String {
    let pad = " ".repeat(indent);
    let mut out = String::new();
    for (key, value) in map {
        out += &format!("{pad}{}:", string(key));
        match value {
            Value::Object(map) if !map.is_empty() => {
                out += &format!("\n{}", block(map, indent + 2))
            }
            Value::Array(items) if !is_short_list(value, items) => {
                out.push('\n');
                for item in items {
                    out += &format!("{pad}  - {}", list_item(item, indent + 4));
                }
            }
            Value::String(text) if suits_a_block(text) => {
                out += if text.ends_with('\n') { " |\n" } else { " |-\n" };
                text.lines().for_each(|line| out += &format!("{pad}  {line}\n"));
            }
            // Outside brackets, more signs are harmless.
            Value::String(text) if is_plain(text, ",[]{}?") => out += &format!(" {text}\n"),
            value => out += &format!(" {}\n", inline(value)),
        }
    }
    out
}

fn list_item(item: &Value, indent: usize) -> String {
    let line = inline(item);
    match item {
        Value::Object(map)
            if line.len() > MAX_INLINE_BYTES || map.values().any(Value::is_array) =>
        {
            block(map, indent).trim_start_matches(' ').to_owned()
        }
        _ => line + "\n",
    }
}

fn is_short_list(list: &Value, items: &[Value]) -> bool {
    !items.iter().any(Value::is_object) && inline(list).len() <= MAX_INLINE_BYTES
}

fn suits_a_block(text: &str) -> bool {
    text.trim_end().contains('\n')
        && !text.starts_with(char::is_whitespace)
        && text.lines().all(|line| !line.trim().is_empty())
        && !text.contains(|c| c != '\n' && needs_escape(c))
}

fn inline(value: &Value) -> String {
    match value {
        Value::String(text) => string(text),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", "))
        }
        Value::Object(map) => {
            let entries =
                map.iter().map(|(key, value)| format!("{}: {}", string(key), inline(value)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

fn string(text: &str) -> String {
    if is_plain(text, "") {
        return text.to_owned();
    }
    if !text.contains(needs_escape) {
        return format!("'{}'", text.replace('\'', "''"));
    }
    let mut out = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\t' => out += "\\t",
            '\n' => out += "\\n",
            c if needs_escape(c) => drop(write!(out, "\\u{:04x}", u32::from(c))),
            c => out.push(c),
        }
    }
    out + "\""
}

/// Whether any YAML reader, of version 1.1 too, takes this for text without quotes.
fn is_plain(text: &str, also_allowed: &str) -> bool {
    const WORDS: [&str; 9] = ["null", "true", "false", "yes", "no", "on", "off", "y", "n"];
    let starts_well = text.starts_with(|c: char| c.is_alphabetic() || "_/$".contains(c));
    let is_safe = |c: char| {
        c.is_alphanumeric() || "_-./:@$*=&()%+<> ".contains(c) || also_allowed.contains(c)
    };
    (starts_well || text.starts_with("./") || text.starts_with("../"))
        && text.chars().all(is_safe)
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" -")
        && !WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
}

fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

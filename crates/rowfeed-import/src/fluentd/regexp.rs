//! Ruby's regular expressions, respelled for the `regex` crate.

use regex::Regex;
use rowfeed_model::{Error, Result};

use crate::document::Node;

/// A value that is `/pattern/flags`, or a bare pattern.
pub fn read(node: &Node) -> Result<Regex> {
    parse(node.text()?).map_err(|error| node.locate(error))
}

pub fn parse(text: &str) -> Result<Regex> {
    let slashed = text.strip_prefix('/').and_then(|rest| rest.rsplit_once('/'));
    let slashed = slashed.filter(|(_, flags)| flags.chars().all(|flag| "imx".contains(flag)));
    let (pattern, flags) = slashed.unwrap_or((text, ""));
    // Ruby's `m` is about the dot. Its anchors always go by lines.
    let dot = if flags.contains('m') { "s" } else { "-s" };
    compile(&format!("(?m{}{dot}){}", flags.replace('m', ""), translate(pattern)?))
}

pub fn compile(pattern: &str) -> Result<Regex> {
    Regex::new(pattern).map_err(|error| {
        let error = error.to_string();
        unusable(error.rsplit("error: ").next().unwrap_or_default())
    })
}

pub fn translate(pattern: &str) -> Result<String> {
    let mut out = String::new();
    let mut chars = pattern.chars();
    let (mut classes, mut repeated) = (0_usize, false);
    while let Some(c) = chars.next() {
        let rest = chars.as_str();
        let follows_repeat = std::mem::replace(&mut repeated, classes == 0 && "*+?".contains(c));
        match c {
            '\\' => {
                let letter = chars.next().unwrap_or('\\');
                match escape(letter) {
                    Some(spelled) => out += spelled,
                    None => out.extend([c, letter]),
                }
                if "pPu".contains(letter) && chars.as_str().starts_with('{') {
                    out.extend(chars.by_ref().take_while(|c| *c != '}').chain(['}']));
                }
            }
            '[' | ']' => {
                classes = if c == '[' { classes + 1 } else { classes.saturating_sub(1) };
                out.push(c);
            }
            '~' if classes > 0 => out += r"\~",
            _ if classes > 0 => out.push(c),
            '+' if follows_repeat => return Err(unusable("possessive repeats are not supported")),
            '{' if !is_count(rest) => out += r"\{",
            '{' if rest.starts_with(',') => out += "{0",
            '(' if let Some((name, rest)) =
                rest.strip_prefix("?'").and_then(|it| it.split_once('\'')) =>
            {
                out += &format!("(?<{name}>");
                chars = rest.chars();
            }
            '(' if let Some(rest) = rest.strip_prefix('?') => {
                let after = rest.trim_start_matches(['i', 'm', 'x', '-']);
                out += &format!("(?{}", rest[..rest.len() - after.len()].replace('m', "s"));
                chars = after.chars();
            }
            _ => out.push(c),
        }
    }
    Ok(out)
}

/// Ruby's classes are ASCII.
fn escape(letter: char) -> Option<&'static str> {
    Some(match letter {
        'd' => "[0-9]",
        'D' => "[^0-9]",
        'w' => "[[:word:]]",
        'W' => "[[:^word:]]",
        's' => "[[:space:]]",
        'S' => "[[:^space:]]",
        'h' => "[[:xdigit:]]",
        'H' => "[[:^xdigit:]]",
        'Z' => r"\n?\z",
        'e' => r"\x1b",
        '<' => "<",
        '>' => ">",
        _ => return None,
    })
}

/// Whether the text after a `{` makes it a repeat.
fn is_count(rest: &str) -> bool {
    let after = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',');
    after.starts_with('}') && rest[..rest.len() - after.len()].contains(|c| c != ',')
}

fn unusable(reason: &str) -> Error {
    Error::usage(format!("this regular expression cannot be used: {reason}"))
        .remedy("matching takes linear time, so there is no look-around or back-reference")
}

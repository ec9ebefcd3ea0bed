//! Values that a job file takes from the environment.
//!
//! A conversion must not write them out. It carries each reference through the lowering between two
//! Unicode noncharacters, which no real text holds, and spells it `${NAME}` at the end.

use std::env::{self, VarError};

use rowfeed_model::{Error, Result};

const OPEN: char = '\u{fdd0}';
const CLOSE: char = '\u{fdd1}';

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Environment {
    Expand,
    Keep,
}

impl Environment {
    /// The variable's value or, as in a shell, the default if it is unset or empty.
    pub fn get(self, name: &str, default: Option<&str>) -> Result<String> {
        if self == Self::Keep {
            return Ok(match default {
                Some(default) => reference(&format!("{name}:-{default}")),
                None => reference(name),
            });
        }
        match (env::var(name), default) {
            (Err(VarError::NotUnicode(_)), _) => {
                Err(Error::usage(format!("the environment variable {name} is not UTF-8")))
            }
            (Ok(value), Some(default)) if value.is_empty() => Ok(default.to_owned()),
            (Ok(value), _) => Ok(value),
            (Err(VarError::NotPresent), Some(default)) => Ok(default.to_owned()),
            (Err(VarError::NotPresent), None) => {
                Err(Error::usage(format!("the environment variable {name} is not set")))
            }
        }
    }

    /// Replaces each `${NAME}` and `${NAME:-default}`. `$${` stands for `${`.
    pub fn expand(self, mut text: &str) -> Result<String> {
        let mut out = String::new();
        while let Some((before, after)) = text.split_once("${") {
            // Dollars pair off, so that a literal one can also stand before a reference.
            let plain = before.trim_end_matches('$');
            let dollars = before.len() - plain.len() + 1;
            out.push_str(plain);
            out.push_str(&"$".repeat(dollars / 2));
            if dollars.is_multiple_of(2) {
                out.push('{');
                text = after;
                continue;
            }
            let (inside, rest) = after.split_once('}').ok_or_else(malformed)?;
            let (name, default) =
                inside.split_once(":-").map_or((inside, None), |(n, d)| (n, Some(d)));
            if !is_name(name) || inside.contains("${") {
                return Err(malformed());
            }
            let remedy = || format!("set it, or give a default: ${{{name}:-value}}");
            out.push_str(&self.get(name, default).map_err(|error| error.remedy(remedy()))?);
            text = rest;
        }
        Ok(out + text)
    }
}

fn malformed() -> Error {
    Error::usage("`${` starts neither `${NAME}` nor `${NAME:-default}`")
        .remedy("write `$${` for the text `${`")
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// A kept reference to a variable.
pub fn reference(name: &str) -> String {
    format!("{OPEN}{name}{CLOSE}")
}

pub fn has_reference(text: &str) -> bool {
    text.contains(OPEN)
}

pub fn is_reference(text: &str) -> bool {
    let inside = text.strip_prefix(OPEN).and_then(|text| text.strip_suffix(CLOSE));
    inside.is_some_and(|inside| !has_reference(inside))
}

/// Rewrites the text around kept references.
pub fn map_literals(mut text: &str, rewrite: impl Fn(&str) -> String) -> String {
    let mut out = String::new();
    while let Some((before, (inside, rest))) = split_reference(text) {
        out += &rewrite(before);
        out += &reference(inside);
        text = rest;
    }
    out + &rewrite(text)
}

/// Takes the chosen defaults out of kept references.
pub fn without_defaults(mut text: &str, chosen: impl Fn(&str) -> bool) -> String {
    let mut out = String::new();
    while let Some((before, (inside, rest))) = split_reference(text) {
        let name = inside.split_once(":-").filter(|(_, default)| chosen(default));
        out += before;
        out += &reference(name.map_or(inside, |(name, _)| name));
        text = rest;
    }
    out + text
}

/// Spells text so that [`Environment::expand`] gives it back.
pub fn escape(text: &str) -> String {
    let mut out = String::new();
    let mut dollars = 0;
    for c in text.chars() {
        if c == '{' || c == OPEN {
            out.push_str(&"$".repeat(dollars));
        }
        dollars = if c == '$' { dollars + 1 } else { 0 };
        match c {
            OPEN => out.push_str("${"),
            CLOSE => out.push('}'),
            c => out.push(c),
        }
    }
    out
}

fn split_reference(text: &str) -> Option<(&str, (&str, &str))> {
    let (before, after) = text.split_once(OPEN)?;
    Some((before, after.split_once(CLOSE)?))
}

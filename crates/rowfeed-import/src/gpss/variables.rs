//! `{{name}}`, which the command line fills in.
//!
//! Bare braces are not YAML, so each variable crosses the parser between two noncharacters, and is
//! filled in afterwards. Its value is thus only ever text: a `#` or `: ` in a password stays there.

use rowfeed_model::{Error, Result};

use crate::document::{Content, Node, quoted};

/// As wide as the braces, so that places in the line hold.
const OPEN: &str = "\u{fdd2}\u{fdd2}";
const CLOSE: &str = "\u{fdd3}\u{fdd3}";

/// Of values with one name, the last counts.
pub fn fill(node: &mut Node, values: &[(String, String)]) -> Result<()> {
    node.key = filled(&node.key, values).map_err(|error| node.key_place.prefix(error))?;
    match &mut node.content {
        Content::Scalar { text, plain } if text.contains(OPEN) => {
            *text = filled(text, values).map_err(|error| node.place.prefix(error))?;
            *plain = text.is_empty();
            Ok(())
        }
        Content::Scalar { .. } => Ok(()),
        Content::List(nodes) | Content::Map(nodes) => {
            nodes.iter_mut().try_for_each(|node| fill(node, values))
        }
    }
}

/// Makes a line fit for the parser.
pub fn mask(line: &str) -> String {
    let mut parts = line.split("{{");
    let mut masked = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        masked += &match part.split_once("}}").filter(|(name, _)| is_name(name.trim())) {
            Some((name, rest)) => format!("{OPEN}{name}{CLOSE}{rest}"),
            None => format!("{{{{{part}"),
        };
    }
    masked
}

/// Tells a variable from an array in SQL, such as `'{{1, 2}}'`.
fn is_name(text: &str) -> bool {
    text.starts_with(|letter: char| letter.is_alphabetic() || letter == '_')
        && text.chars().all(|letter| letter.is_alphanumeric() || "_-.".contains(letter))
}

fn filled(mut text: &str, values: &[(String, String)]) -> Result<String> {
    let mut out = String::new();
    while let Some((before, after)) = text.split_once(OPEN)
        && let Some((name, rest)) = after.split_once(CLOSE)
    {
        let name = name.trim();
        let (_, value) = values.iter().rfind(|(given, _)| given == name).ok_or_else(|| {
            Error::usage(format!("the variable {} has no value", quoted(name)))
                .remedy(format!("give it one with -p {name}=VALUE"))
        })?;
        out.extend([before, value]);
        text = rest;
    }
    Ok(out + text)
}

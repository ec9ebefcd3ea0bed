//! The values of a `<record>`, with their `${…}` placeholders, as SQL.

use rowfeed_expr::Block;
use rowfeed_model::{Error, Result};
use serde_json::Value;

use super::access;
use crate::document::quoted;
use crate::environment::has_reference;
use crate::fluentd::step::{TAG, TIME};
use crate::fluentd::syntax::{hostname, split_braces};
use crate::fluentd::time::local_zone;
use crate::sql;

/// The variables that Ruby code can use beside `record`, `tag`, `time` and `hostname`.
const RUBY_VARIABLES: [(&str, &str); 3] = [
    ("tag_parts", r#"tag.split(".")"#),
    ("tag_prefix", r#"tag.split(".").then { |t| t.each_index.map { |i| t[..i].join(".") } }"#),
    ("tag_suffix", r#"tag.split(".").then { |t| t.each_index.map { |i| t[i..].join(".") } }"#),
];

pub struct Placeholders {
    pub allow_ruby: bool,
    /// A value that is one placeholder is not made text.
    pub keep_types: bool,
}

impl Placeholders {
    pub fn value(&self, text: &str) -> Result<String> {
        match serde_json::from_str(text) {
            Ok(json @ (Value::Array(_) | Value::Object(_))) => self.json(&json),
            _ => self.text(text),
        }
    }

    fn json(&self, json: &Value) -> Result<String> {
        let (function, arguments): (_, Result<Vec<_>>) = match json {
            Value::String(text) => return self.text(text),
            Value::Array(items) => ("array", items.iter().map(|item| self.json(item)).collect()),
            Value::Object(map) => {
                let entries =
                    map.iter().flat_map(|(key, value)| [self.text(key), self.json(value)]);
                ("object", entries.collect())
            }
            scalar => return Ok(scalar.to_string()),
        };
        Ok(format!("json_build_{function}({})", arguments?.join(", ")))
    }

    fn text(&self, mut text: &str) -> Result<String> {
        let mut parts = Vec::new();
        while let Some(start) = text.find("${")
            && let Some((code, rest)) = split_braces(&text[start + 1..])
        {
            if self.keep_types && parts.is_empty() && start == 0 && rest.is_empty() {
                return self.placeholder(code, false);
            }
            parts.extend((start > 0).then(|| sql::text(&text[..start])));
            parts.push(self.placeholder(code, true)?);
            text = rest;
        }
        if parts.is_empty() {
            return Ok(sql::text(text));
        }
        parts.extend((!text.is_empty()).then(|| sql::text(text)));
        Ok(format!("concat({})", parts.join(", ")))
    }

    fn placeholder(&self, code: &str, as_text: bool) -> Result<String> {
        let code = code.trim();
        let known = match code {
            "hostname" => Some(sql::text(&hostname()?)),
            "time" => Some(sql::strftime(TIME, "%Y-%m-%d %H:%M:%S %z", Some(&local_zone()))),
            "tag" => Some(TAG.to_owned()),
            _ => field(code).or_else(|| tag_part(code)),
        };
        match known {
            Some(value) => Ok(value),
            None if self.allow_ruby => ruby(code, as_text),
            None => Err(Error::usage(format!("unknown placeholder {}", quoted(code))).remedy(
                r#"write a field as ${record["name"]}; other Ruby needs `enable_ruby true`"#,
            )),
        }
    }
}

fn field(code: &str) -> Option<String> {
    // After a bracket, a dot calls a method.
    access(
        code.strip_prefix("record").filter(|path| path.starts_with('[') && !path.contains("]."))?,
    )
}

/// `tag_parts[i]`, `tag_prefix[i]` or `tag_suffix[i]`. It is NULL if the tag has too few parts.
fn tag_part(code: &str) -> Option<String> {
    let (name, index) = code.strip_suffix(']')?.split_once('[')?;
    let index = i16::from(index.parse::<i8>().ok()?);
    let others = if index < 0 { -index - 1 } else { index };
    let pattern = match (name, index < 0) {
        ("tag_parts", _) => {
            let position = index + i16::from(index >= 0);
            return Some(format!("nullif(split_part({TAG}, '.', {position}), '')"));
        }
        ("tag_prefix", false) => format!(r"^([^.]*(?:\.[^.]*){{{others}}})"),
        ("tag_prefix", true) => format!(r"^(.*)(?:\.[^.]*){{{others}}}$"),
        ("tag_suffix", false) => format!(r"^(?:[^.]*\.){{{others}}}(.*)"),
        ("tag_suffix", true) => format!(r"(?:^|\.)([^.]*(?:\.[^.]*){{{others}}})$"),
        _ => return None,
    };
    Some(format!("substring({TAG} FROM {})", sql::text(&pattern)))
}

fn ruby(code: &str, as_text: bool) -> Result<String> {
    let mut body = String::new();
    for (name, value) in RUBY_VARIABLES.iter().filter(|(name, _)| code.contains(name)) {
        body += &format!("{name} = {value}; ");
    }
    if code.contains("hostname") {
        body += &format!("hostname = {:?}; ", hostname()?);
    }
    body += &if as_text { format!("({code}).to_s") } else { code.to_owned() };
    let block = format!("{{|record, tag, time| {body}}}");
    if !has_reference(&block) {
        Block::check_syntax(&block)?;
    }
    Ok(format!("ruby({})", sql::text(&block)))
}

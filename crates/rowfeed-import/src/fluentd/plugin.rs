//! A section of a config, read key by key in Fluentd's value types.

use std::ops::{Deref, DerefMut};

use rowfeed_model::{Error, Result};
use serde_json::Value;

use super::syntax::ARGUMENT;
use crate::document::{Node, Section, quoted};

const LOGGING: &[&str] = &["@id", "id", "@log_level", "log_level"];

pub struct Plugin<'a>(Section<'a>);

impl<'a> Plugin<'a> {
    pub fn of(node: &'a Node) -> Result<Self> {
        Section::of(node).map(Self)
    }

    /// The value of `@type`. Also accepts the keys that every plug-in has.
    pub fn kind(&mut self, notes: &mut Vec<String>) -> Result<&'a Node> {
        self.tuning(LOGGING, notes);
        self.either("@type", "type").map_or_else(|| self.require("@type"), Ok)
    }

    pub fn argument(&mut self) -> Option<&'a Node> {
        self.node.child(ARGUMENT).and_then(|_| self.take(ARGUMENT))
    }

    /// A key with two spellings, of which the first wins.
    pub fn either(&mut self, first: &'static str, second: &'static str) -> Option<&'a Node> {
        let (first, second) = (self.take(first), self.take(second));
        first.or(second)
    }

    /// The section of this name, of which there is one at most.
    pub fn part(&mut self, key: &'static str) -> Result<Option<Self>> {
        match self.take_all(&[key])[..] {
            [] => Ok(None),
            [only] => Self::of(only).map(Some),
            [_, second, ..] => Err(second.key_error(format!("a second {key} is not supported"))),
        }
    }

    /// Text that is passed on unread.
    pub fn string(&mut self, key: &'static str) -> Result<Option<String>> {
        self.take(key).map(|node| node.opaque_text().map(str::to_owned)).transpose()
    }

    pub fn required(&mut self, key: &'static str) -> Result<String> {
        let node = self.require(key)?;
        match node.opaque_text()? {
            "" => Err(node.needs("a value")),
            text => Ok(text.to_owned()),
        }
    }

    pub fn switch(&mut self, key: &'static str) -> Result<Option<bool>> {
        self.take(key).map(switch).transpose()
    }

    pub fn is_on(&mut self, key: &'static str) -> Result<bool> {
        Ok(self.switch(key)? == Some(true))
    }

    /// Refuses switches that are on.
    pub fn refuse_on(&mut self, keys: &[&'static str], remedy: &str) -> Result<()> {
        for node in keys.iter().filter_map(|key| self.take(key)) {
            if switch(node)? {
                return Err(node
                    .key_error(format!("{} is not supported", node.name()))
                    .remedy(remedy));
            }
        }
        Ok(())
    }

    pub fn refuse_off(&mut self, key: &'static str, remedy: &str) -> Result<()> {
        match self.take(key) {
            Some(node) if !switch(node)? => {
                Err(node.error(format!("turning off `{key}` is not supported")).remedy(remedy))
            }
            _ => Ok(()),
        }
    }

    pub fn words(&mut self, key: &'static str) -> Result<Vec<String>> {
        self.take(key).map_or(Ok(Vec::new()), words)
    }

    pub fn bytes(&mut self, key: &'static str) -> Result<Option<u64>> {
        self.take(key).map(bytes).transpose()
    }

    /// `host:port`, as a URL has it.
    pub fn address(&mut self, host: &str, default_port: u16) -> Result<String> {
        let port = match self.take("port") {
            Some(node) if node.text().is_ok_and(|port| port.parse::<u16>().is_err()) => {
                return Err(node.needs("a number up to 65535"));
            }
            Some(node) => node.opaque_text()?.to_owned(),
            None => default_port.to_string(),
        };
        Ok(format!("{}:{port}", crate::url::host(host)))
    }
}

impl<'a> Deref for Plugin<'a> {
    type Target = Section<'a>;

    fn deref(&self) -> &Section<'a> {
        &self.0
    }
}

impl DerefMut for Plugin<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

pub fn unsupported(kind: &Node, role: &str, known: &str) -> Error {
    let name = quoted(kind.text().unwrap_or_default());
    kind.error(format!("the {role} {name} is not supported")).remedy(format!("rowfeed has {known}"))
}

fn switch(node: &Node) -> Result<bool> {
    match node.text()? {
        // A key alone is on, also when a comment follows it.
        text if text.is_empty() || text.starts_with('#') => Ok(true),
        _ => node.choose(&[("true", true), ("false", false), ("yes", true), ("no", false)]),
    }
}

/// A JSON array, or words with commas between them.
pub fn words(node: &Node) -> Result<Vec<String>> {
    let text = node.opaque_text()?;
    if text.starts_with('[') {
        return serde_json::from_str(text).map_err(|_| node.needs("a JSON array of strings"));
    }
    Ok(text.split(',').map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned).collect())
}

/// A JSON object, or `key:value` pairs with commas between them.
pub fn pairs(node: &Node) -> Result<Vec<(String, String)>> {
    let pairs: Option<_> = match serde_json::from_str(node.text()?) {
        Ok(Value::Object(map)) => {
            map.into_iter().map(|(key, value)| Some((key, value.as_str()?.to_owned()))).collect()
        }
        _ => {
            let pair =
                |(key, value): (&str, &str)| (key.trim().to_owned(), value.trim().to_owned());
            words(node)?.iter().map(|word| word.split_once(':').map(pair)).collect()
        }
    };
    pairs.ok_or_else(|| node.needs("pairs such as `a:b, c:d`"))
}

pub fn seconds(node: &Node) -> Result<f64> {
    let units = [("", 1.0), ("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", 86400.0)];
    amount(node.text()?, &units).ok_or_else(|| node.needs("a time such as 30s, 10m, 1h or 1d"))
}

fn bytes(node: &Node) -> Result<u64> {
    let text = node.text()?.to_ascii_lowercase();
    let units = [("", 0), ("k", 10), ("m", 20), ("g", 30), ("t", 40)];
    let units = units.map(|(unit, bits)| (unit, 2_f64.powi(bits)));
    let bytes = amount(text.trim_end_matches('b').trim_end_matches('i'), &units);
    bytes.map(|bytes| bytes as u64).ok_or_else(|| node.needs("a size such as 512k, 8m or 1g"))
}

/// The sum of numbers that each have a unit, as in `1h30m` or `1.5m`.
fn amount(mut text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let is_digit = |c: char| c.is_ascii_digit() || c == '.';
    let mut sum = 0.0;
    loop {
        let (number, rest) = text.split_at(text.find(|c| !is_digit(c)).unwrap_or(text.len()));
        let unit;
        (unit, text) = rest.split_at(rest.find(is_digit).unwrap_or(rest.len()));
        sum += number.parse::<f64>().ok()? * units.iter().find(|it| it.0 == unit.trim())?.1;
        if text.is_empty() {
            return Some(sum);
        }
    }
}

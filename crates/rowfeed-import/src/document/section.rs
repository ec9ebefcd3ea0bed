//! Reads a map key by key, so that whatever is left over can be refused.

use rowfeed_model::{Error, Result, nearest};
use serde::de::DeserializeOwned;

use super::Node;

pub struct Section<'a> {
    pub node: &'a Node,
    left: Vec<&'a Node>,
    /// The keys that were asked for, from which to suggest one.
    known: Vec<&'static str>,
}

impl<'a> Section<'a> {
    pub fn of(node: &'a Node) -> Result<Self> {
        Ok(Self { node, left: node.entries()?.iter().collect(), known: Vec::new() })
    }

    /// The section under a key, which is empty if the key is absent.
    pub fn section(&mut self, key: &'static str) -> Result<Self> {
        self.take(key).map_or(Ok(self.emptied()), Self::of)
    }

    /// A section without keys, whose errors point at this one.
    pub fn emptied(&self) -> Self {
        Self { node: self.node, left: Vec::new(), known: Vec::new() }
    }

    /// Takes a key for which null differs from absent.
    pub fn take_nullable(&mut self, key: &'static str) -> Option<&'a Node> {
        self.known.push(key);
        let position = self.left.iter().position(|entry| entry.key == key)?;
        Some(self.left.remove(position))
    }

    pub fn take(&mut self, key: &'static str) -> Option<&'a Node> {
        self.take_nullable(key).filter(|node| !node.is_null())
    }

    /// Takes every entry under these keys, in the order of the file.
    pub fn take_all(&mut self, keys: &[&'static str]) -> Vec<&'a Node> {
        self.known.extend(keys);
        self.take_where(|key| keys.contains(&key))
    }

    pub fn take_where(&mut self, is_wanted: impl Fn(&str) -> bool) -> Vec<&'a Node> {
        self.left.extract_if(.., |node| is_wanted(&node.key)).collect()
    }

    pub fn require(&mut self, key: &'static str) -> Result<&'a Node> {
        let is_slip =
            |typed: &str| nearest(typed, [key]).is_some() && typed.len().abs_diff(key.len()) < 3;
        self.take(key).ok_or_else(|| match self.left.iter().find(|entry| is_slip(&entry.key)) {
            Some(misspelt) => self.unknown(misspelt),
            None => self.node.needs(&format!("`{key}`")),
        })
    }

    pub fn list(&mut self, key: &'static str) -> &'a [Node] {
        self.take(key).map_or(&[], Node::items)
    }

    pub fn text(&mut self, key: &'static str) -> Result<Option<&'a str>> {
        self.take(key).map(Node::text).transpose()
    }

    pub fn read<T: DeserializeOwned>(&mut self, key: &'static str) -> Result<Option<T>> {
        self.take(key).map(Node::read).transpose()
    }

    /// A switch that is off by default.
    pub fn flag(&mut self, key: &'static str) -> Result<bool> {
        Ok(self.read(key)?.unwrap_or(false))
    }

    pub fn choose<T: Copy>(
        &mut self,
        key: &'static str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>> {
        self.take(key).map(|node| node.choose(choices)).transpose()
    }

    /// Takes the keys that are a struct's fields, and leaves the others.
    pub fn extract<T: DeserializeOwned>(&mut self) -> Result<T> {
        let node = self.node;
        T::deserialize(self).map_err(|failure| failure.at(node))
    }

    /// Accepts keys that only tuned the old engine.
    pub fn tuning(&mut self, keys: &[&'static str], notes: &mut Vec<String>) {
        let found = keys.iter().filter_map(|key| self.take_nullable(key));
        notes.extend(found.map(|node| node.note("is accepted and has no effect")));
    }

    /// Refuses keys that the old tool knows, and that would change the result.
    pub fn refuse(&mut self, keys: &[&'static str], remedy: &str) -> Result<()> {
        match keys.iter().find_map(|key| self.take(key)) {
            Some(node) => {
                Err(node.key_error(format!("{} is not supported", node.name())).remedy(remedy))
            }
            None => Ok(()),
        }
    }

    /// Accepts the keys whose place a flag has taken.
    pub fn replaced_by(
        &mut self,
        flag: &str,
        which: impl Fn(&str) -> bool,
        notes: &mut Vec<String>,
    ) {
        let replaced = self.take_where(which).into_iter();
        notes.extend(replaced.map(|node| node.note(&format!("is replaced by {flag}"))));
    }

    /// Refuses the first key that nobody took.
    pub fn finish(&self) -> Result<()> {
        self.left.first().map_or(Ok(()), |entry| Err(self.unknown(entry)))
    }

    fn unknown(&self, entry: &Node) -> Error {
        let remedy = if entry.key.contains([':', '=']) {
            "write `key: value`, with a space after the colon".to_owned()
        } else if let Some(key) = nearest(&entry.key, self.known.iter().copied()) {
            format!("did you mean `{key}`?")
        } else {
            let mut known = self.known.clone();
            known.sort_unstable();
            known.dedup();
            format!("the keys here are: {}", known.join(", "))
        };
        entry.key_error(format!("unknown key {}", entry.name())).remedy(remedy)
    }
}

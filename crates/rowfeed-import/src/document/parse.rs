//! Builds the tree from the YAML parser's events, resolving aliases and `<<` merges.

use std::collections::{HashMap, HashSet};

use granit_parser::{Event, Marker, Parser, ScalarStyle, ScanError, StrInput};
use rowfeed_model::{Error, Result};

use super::{Content, Node, Place, Text};

const MAX_DEPTH: usize = 32;
/// Bounds the tree, which aliases could otherwise grow exponentially.
const MAX_TREE_BYTES: usize = 64 << 20;

pub fn parse(text: &Text) -> Result<Node> {
    let joined = text.joined();
    let events = Parser::new_from_str(&joined);
    let mut builder = Builder { text, events, anchors: HashMap::new(), bytes: 0 };
    let start = text.place(0, 0);
    let root = builder.node("", &start, 0)?.filter(|root| !root.is_null());
    let root = root.ok_or_else(|| start.prefix(Error::usage("the job file is empty")))?;
    while let Some(next) = builder.node("", &start, 0)? {
        if !next.is_null() {
            let error = Error::usage("a second YAML document starts here");
            return Err(next.place.prefix(error).remedy("give each job a file of its own"));
        }
    }
    Ok(root)
}

struct Builder<'t> {
    text: &'t Text,
    events: Parser<'t, StrInput<'t>>,
    anchors: HashMap<usize, Content>,
    bytes: usize,
}

impl Builder<'_> {
    /// The next value, or `None` at the end of the list, map or file that would hold it.
    fn node(&mut self, key: &str, key_place: &Place, depth: usize) -> Result<Option<Node>> {
        loop {
            let Some(next) = self.events.next() else { return Ok(None) };
            let (event, span) = next.map_err(|error| self.syntax_error(&error))?;
            let place = self.place(&span.start);
            if event.tag().is_some_and(|tag| !tag.is_yaml_core_schema()) {
                let error = Error::usage("YAML tags are not supported");
                return Err(place.prefix(error).remedy("quote text that starts with `!`"));
            }
            self.charge(key.len(), depth, &place)?;
            let anchor = event.anchor_id();
            let content = match event {
                Event::Scalar { value, style, tag, .. } => {
                    let plain = matches!(style, ScalarStyle::Plain { .. }) && tag.is_none();
                    // The parser may report a missing value as `~`.
                    let text =
                        if plain && value == "~" { String::new() } else { value.into_owned() };
                    Content::Scalar { text, plain }
                }
                Event::SequenceStart { .. } => {
                    let items =
                        std::iter::from_fn(|| self.node(key, key_place, depth + 1).transpose());
                    Content::List(items.collect::<Result<_>>()?)
                }
                Event::MappingStart { .. } => Content::Map(self.entries(&place, depth + 1)?),
                Event::Alias { anchor_id, .. } => {
                    let content = self.anchors.get(&anchor_id).cloned();
                    let circular =
                        || place.prefix(Error::usage("an alias refers to its own value"));
                    let content = content.ok_or_else(circular)?;
                    self.charge_copy(&content, depth, &place)?;
                    content
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => return Ok(None),
                _ => continue,
            };
            if let Some(anchor) = anchor {
                self.charge_copy(&content, depth, &place)?;
                self.anchors.insert(anchor, content.clone());
            }
            let missing =
                matches!(&content, Content::Scalar { text, plain: true } if text.is_empty());
            let place = if missing && depth > 0 { key_place.clone() } else { place };
            return Ok(Some(Node {
                key: key.to_owned(),
                key_place: key_place.clone(),
                place,
                content,
            }));
        }
    }

    fn entries(&mut self, start: &Place, depth: usize) -> Result<Vec<Node>> {
        let (mut entries, mut merged, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        while let Some(key) = self.node("", start, depth)? {
            let Content::Scalar { text, plain } = key.content else {
                let remedy =
                    "quote text that starts with `{{`; a Liquid template's name ends in .liquid";
                return Err(start.prefix(Error::usage("a key must be text")).remedy(remedy));
            };
            let Some(entry) = self.node(&text, &key.place, depth)? else { break };
            if plain && text == "<<" {
                for map in entry.items() {
                    merged.extend_from_slice(map.entries()?);
                }
            } else if seen.insert(text) {
                entries.push(entry);
            } else {
                return Err(entry.key_error(format!("{} is given twice", entry.name())));
            }
        }
        entries.extend(merged.into_iter().filter(|entry| seen.insert(entry.key.clone())));
        Ok(entries)
    }

    fn charge(&mut self, bytes: usize, depth: usize, place: &Place) -> Result<()> {
        self.bytes += size_of::<Node>() + bytes;
        let excess = match (depth > MAX_DEPTH, self.bytes > MAX_TREE_BYTES) {
            (true, _) => format!("values nest more than {MAX_DEPTH} deep"),
            (_, true) => format!("the file expands to more than {} MiB", MAX_TREE_BYTES >> 20),
            _ => return Ok(()),
        };
        Err(place.prefix(Error::usage(excess)))
    }

    fn charge_copy(&mut self, content: &Content, depth: usize, place: &Place) -> Result<()> {
        match content {
            Content::Scalar { text, .. } => self.charge(text.len(), depth, place),
            Content::List(nodes) | Content::Map(nodes) => nodes.iter().try_for_each(|node| {
                self.charge(node.key.len(), depth + 1, place)?;
                self.charge_copy(&node.content, depth + 1, place)
            }),
        }
    }

    fn place(&self, marker: &Marker) -> Place {
        self.text.place(marker.line().saturating_sub(1), marker.col())
    }

    /// Shows no snippet: in a line that does not parse, a password could be anywhere.
    fn syntax_error(&self, cause: &ScanError) -> Error {
        let place = self.place(cause.marker());
        let rest = self.text.lines.iter().skip(cause.marker().line().saturating_sub(1));
        // A tab that follows a value is reported at that value, on the line before.
        let tabbed = rest.take(2).find(|(_, line)| line.trim_start_matches(' ').starts_with('\t'));
        if let Some((start, _)) = tabbed.filter(|_| cause.info().contains("tab")) {
            return start
                .prefix(Error::usage("a tab indents this line"))
                .remedy("YAML indents with spaces");
        }
        let remedy = "check the indentation, and quote a value that holds `: `, or `${…}` inside \
            brackets, or starts with a sign such as - * , | % @";
        place.prefix(Error::usage(format!("not valid YAML: {}", cause.info()))).remedy(remedy)
    }
}

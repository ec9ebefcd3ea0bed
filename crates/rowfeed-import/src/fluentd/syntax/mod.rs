//! Both of Fluentd's syntaxes, as the tree that every job file becomes.
//!
//! A section is a map under the key `<name>`, which may repeat. A file is read as v1 but for the
//! values that only v0 allows, and read again as v0 if it has such values and nothing of v1's.

mod embedded;
mod value;

use std::path::{Path, PathBuf};

use rowfeed_model::{Error, Result};

pub use embedded::hostname;
pub use value::split_braces;

use crate::FluentdSyntax;
use crate::document::{Content, Node, Place, Source, Text, quoted};
use crate::environment::Environment;
use value::Values;

/// The key of a section's argument. No line can spell it.
pub const ARGUMENT: &str = "the argument";

/// Of sections and includes together.
const MAX_DEPTH: usize = 32;
const MAX_FILES: usize = 1000;
const MAX_INCLUDED_BYTES: usize = 16 << 20;

type Lines = std::vec::IntoIter<(Place, String)>;

/// Whether a job file is a config, going by its first line that says anything.
pub fn is_config(path: &Path, text: &Text) -> bool {
    let mut lines = text.lines.iter().map(|(_, line)| line.trim());
    match lines.find(|line| !line.is_empty() && !line.starts_with('#')) {
        Some(line) => ["<", "@include", "include "].iter().any(|start| line.starts_with(start)),
        None => path.extension().is_some_and(|extension| extension == "conf"),
    }
}

pub fn parse(
    path: &Path,
    text: &Text,
    syntax: FluentdSyntax,
    environment: Environment,
) -> Result<Node> {
    let read = |is_v0| {
        let values = Values { is_v0, environment, saw_v0: false, saw_v1: false };
        let mut parser = Parser { values, open_files: Vec::new(), files: 0, bytes: 0 };
        let mut entries = Vec::new();
        parser.file(path, text.lines.clone(), 0, &mut entries)?;
        Ok((entries, parser.values.saw_v0 && !parser.values.saw_v1))
    };
    let entries = match read(syntax == FluentdSyntax::V0)? {
        (_, true) => read(true)?.0,
        (entries, false) => entries,
    };
    Ok(node("", &text.place(0, 0), Content::Map(entries)))
}

struct Parser {
    values: Values,
    /// The file that is being read, after those that include it.
    open_files: Vec<PathBuf>,
    files: usize,
    bytes: usize,
}

impl Parser {
    fn file(
        &mut self,
        path: &Path,
        lines: Vec<(Place, String)>,
        depth: usize,
        entries: &mut Vec<Node>,
    ) -> Result<()> {
        self.open_files.push(path.to_owned());
        self.body(&mut lines.into_iter(), None, depth, entries)?;
        self.open_files.pop();
        Ok(())
    }

    /// Reads to the end tag of the section that is `open`, or to the end of the file.
    fn body(
        &mut self,
        lines: &mut Lines,
        open: Option<(&str, &Place)>,
        depth: usize,
        entries: &mut Vec<Node>,
    ) -> Result<()> {
        while let Some((start, line)) = lines.next() {
            let text = line.trim();
            let place_of =
                |rest: &str| start.at(line[..line.trim_end().len() - rest.len()].chars().count());
            let place = place_of(text);
            if text.is_empty() || text.starts_with('#') {
                continue;
            }
            if depth > MAX_DEPTH {
                return Err(mistake(&place, format!("sections nest more than {MAX_DEPTH} deep")));
            }
            let Some(tag) = text.strip_prefix('<') else {
                let (key, rest) = split_word(text);
                let value_place = place_of(rest);
                let value = self.values.read(key, rest, lines);
                match value.map_err(|error| value_place.annotate(error, None))? {
                    Some(value) if key == "@include" || (key == "include" && open.is_none()) => {
                        self.include(&value, &value_place, depth, entries)?;
                    }
                    Some(value) => {
                        entries
                            .push(Node { place: value_place, ..node(key, &place, scalar(value)) });
                    }
                    None => {}
                }
                continue;
            };
            let (name, argument) = split_tag(tag).ok_or_else(|| {
                mistake(&place, "a section's tag must end in `>`, on a line of its own")
            })?;
            match (name.strip_prefix('/'), open) {
                (Some(name), Some((open, _))) if name == open => return Ok(()),
                (Some(_), Some((open, at))) => {
                    return Err(mistake(
                        &place,
                        format!("expected </{open}>, for the one at {at}"),
                    ));
                }
                (Some(_), None) => return Err(mistake(&place, "this closes no section")),
                (None, _) if name == "include" => {
                    self.include(argument.trim_end_matches('/').trim(), &place, depth, entries)?;
                }
                (None, _) => {
                    let mut inner = Vec::new();
                    if !argument.is_empty() {
                        let argument = self.values.argument(argument);
                        let argument = argument.map_err(|error| place.annotate(error, None))?;
                        inner.push(node(ARGUMENT, &place, scalar(argument)));
                    }
                    self.body(lines, Some((name, &place)), depth + 1, &mut inner)?;
                    entries.push(node(
                        &format!("<{name}>"),
                        &place,
                        Content::Map(last_wins(inner)),
                    ));
                }
            }
        }
        match open {
            Some((name, place)) => Err(mistake(place, format!("</{name}> is missing"))),
            None => Ok(()),
        }
    }

    fn include(
        &mut self,
        target: &str,
        place: &Place,
        depth: usize,
        entries: &mut Vec<Node>,
    ) -> Result<()> {
        let located = |error| place.annotate(error, None);
        let folder = self.open_files.last().and_then(|file| file.parent());
        for path in included(folder.unwrap_or(Path::new("")), target).map_err(located)? {
            let real = path.canonicalize().ok();
            if real.is_some() && self.open_files.iter().any(|it| it.canonicalize().ok() == real) {
                return Err(mistake(place, format!("{} includes itself", path.display())));
            }
            let lines = Text::of(&Source::read(&path).map_err(located)?).lines;
            self.files += 1;
            self.bytes += lines.iter().map(|(_, line)| line.len() + 1).sum::<usize>();
            if self.files > MAX_FILES || self.bytes > MAX_INCLUDED_BYTES {
                let limit = format!("{MAX_FILES} files and {} MiB", MAX_INCLUDED_BYTES >> 20);
                return Err(mistake(place, format!("a config can include at most {limit}")));
            }
            self.file(&path, lines, depth + 1, entries)?;
        }
        Ok(())
    }
}

fn included(folder: &Path, target: &str) -> Result<Vec<PathBuf>> {
    let target = target.strip_prefix("file://").unwrap_or(target);
    if target.contains("://") {
        return Err(Error::usage("only files can be included").remedy("include a copy on disk"));
    }
    if !target.contains(['*', '?', '[']) {
        return Ok(vec![folder.join(target)]);
    }
    let pattern = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(target);
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..Default::default() };
    let failed = |cause: String| Error::usage(format!("cannot list {}: {cause}", quoted(target)));
    let found = glob::glob_with(&pattern.to_string_lossy(), options);
    let found = found.map_err(|cause| failed(cause.to_string()))?;
    found.map(|path| path.map_err(|cause| failed(cause.to_string()))).collect()
}

/// The name and argument of a tag that has lost its `<`.
fn split_tag(tag: &str) -> Option<(&str, &str)> {
    let ends_line = |at: &usize| matches!(tag[at + 1..].trim().chars().next(), None | Some('#'));
    let end = tag.match_indices('>').map(|(at, _)| at).find(ends_line)?;
    Some(split_word(tag[..end].trim())).filter(|(name, _)| !name.is_empty() && !name.contains('>'))
}

fn split_word(text: &str) -> (&str, &str) {
    text.split_once([' ', '\t']).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

/// Of a repeated key, the last value stands in the first one's place.
fn last_wins(entries: Vec<Node>) -> Vec<Node> {
    let mut places = std::collections::HashMap::new();
    let mut kept: Vec<Node> = Vec::new();
    for entry in entries {
        let place = *places.entry(entry.key.clone()).or_insert(kept.len());
        match kept.get_mut(place).filter(|_| !entry.key.starts_with('<')) {
            Some(earlier) => *earlier = entry,
            None => kept.push(entry),
        }
    }
    kept
}

fn node(key: &str, place: &Place, content: Content) -> Node {
    Node { key: key.to_owned(), key_place: place.clone(), place: place.clone(), content }
}

fn scalar(text: String) -> Content {
    Content::Scalar { text, plain: false }
}

fn mistake(place: &Place, message: impl Into<String>) -> Error {
    place.annotate(Error::usage(message), None)
}

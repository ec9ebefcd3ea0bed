//! The part of Liquid that job files use: `{{ env.NAME }}` and `{% include 'part' %}`.
//!
//! As in Embulk, it works on the text before that is parsed as YAML.

use std::path::Path;

use rowfeed_model::{Error, Result};

use crate::document::{Place, Source, Text};
use crate::environment::{Environment, is_name};

/// Also what ends a template that includes itself.
const MAX_INCLUDES: usize = 100;

pub fn render(path: &Path, environment: Environment) -> Result<Text> {
    let folder = path.parent().unwrap_or(Path::new(""));
    let mut renderer = Renderer {
        folder,
        environment,
        text: Text::default(),
        line: String::new(),
        origin: None,
        includes: 0,
    };
    if let Some(last) = renderer.file(path, None)? {
        renderer.end_line(&last)?;
    }
    Ok(renderer.text)
}

struct Renderer<'a> {
    folder: &'a Path,
    environment: Environment,
    text: Text,
    /// The line being made, which an included file both continues and leaves open.
    line: String,
    /// The last line that put text into it.
    origin: Option<Place>,
    includes: usize,
}

impl Renderer<'_> {
    /// Returns the place of the file's last line.
    fn file(&mut self, path: &Path, included_at: Option<&Place>) -> Result<Option<Place>> {
        let source = Source::read(path).map_err(|error| match included_at {
            Some(place) => error.context(place),
            None => error,
        })?;
        let mut last = None;
        for (place, line) in source.lines() {
            if let Some(previous) = last.replace(place.clone()) {
                self.end_line(&previous)?;
            }
            self.expand(line, &place)?;
        }
        Ok(last)
    }

    fn expand(&mut self, mut rest: &str, place: &Place) -> Result<()> {
        while let Some((before, after)) = rest.split_once('{') {
            self.write(before, place);
            let tag = |open, close| after.strip_prefix(open).map(|tag| tag.split_once(close));
            rest = match (tag('{', "}}"), tag('%', "%}")) {
                (Some(Some((inside, rest))), _) => {
                    self.variable(inside.trim(), place)?;
                    rest
                }
                (_, Some(Some((inside, rest)))) => {
                    self.include(inside.trim(), place)?;
                    rest
                }
                (None, None) => {
                    self.write("{", place);
                    after
                }
                _ => {
                    return Err(
                        Error::usage("a Liquid tag is not closed on its line").context(place)
                    );
                }
            };
        }
        self.write(rest, place);
        Ok(())
    }

    fn variable(&mut self, inside: &str, place: &Place) -> Result<()> {
        let (name, filter) = inside.split_once('|').map_or((inside, None), |(n, f)| (n, Some(f)));
        let name = name.trim().strip_prefix("env.").filter(|name| is_name(name));
        let name = name.ok_or_else(|| unsupported(place))?;
        let default = filter.map(|filter| {
            let default = filter.trim().strip_prefix("default:").and_then(literal);
            default.ok_or_else(|| unsupported(place))
        });
        let value = self.environment.get(name, default.transpose()?).map_err(|error| {
            error
                .context(place)
                .remedy(format!("set it, or write {{{{ env.{name} | default: 'value' }}}}"))
        })?;
        for (number, part) in value.split('\n').enumerate() {
            if number > 0 {
                self.end_line(place)?;
            }
            self.write(part.trim_end_matches('\r'), place);
        }
        Ok(())
    }

    fn include(&mut self, inside: &str, place: &Place) -> Result<()> {
        let name =
            inside.strip_prefix("include ").and_then(literal).ok_or_else(|| unsupported(place))?;
        self.includes += 1;
        if self.includes > MAX_INCLUDES {
            let error = Error::usage(format!("more than {MAX_INCLUDES} files are included"));
            return Err(error.context(place).remedy("does this file include itself?"));
        }
        let (folder, file) = name.rsplit_once('/').unwrap_or(("", name));
        let path = self.folder.join(folder).join(format!("_{file}.yml.liquid"));
        self.file(&path, Some(place)).map(drop)
    }

    fn write(&mut self, text: &str, place: &Place) {
        if !text.is_empty() {
            self.line += text;
            self.origin = Some(place.clone());
        }
    }

    fn end_line(&mut self, place: &Place) -> Result<()> {
        let origin = self.origin.take();
        self.text.push(origin.as_ref().unwrap_or(place), &std::mem::take(&mut self.line))
    }
}

/// Quoted text, or a number.
fn literal(text: &str) -> Option<&str> {
    let text = text.trim();
    let unquote =
        |quote| text.strip_prefix(quote)?.strip_suffix(quote).filter(|t| !t.contains([quote, '}']));
    unquote('\'').or_else(|| unquote('"')).or_else(|| text.parse::<i64>().ok().map(|_| text))
}

fn unsupported(place: &Place) -> Error {
    Error::usage("this Liquid tag is not supported").context(place).remedy(
        "rowfeed reads {{ env.NAME }}, {{ env.NAME | default: 'value' }} and {% include 'part' %}",
    )
}

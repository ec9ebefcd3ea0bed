//! Files, and places in them.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::rc::Rc;

use rowfeed_model::{Error, ErrorKind, Result};

use crate::secret::safe_part;

const MAX_BYTES: usize = 4 << 20;
const MAX_SNIPPET_CHARS: usize = 160;

/// A file as its author sees it.
pub struct Source {
    name: String,
    lines: Vec<String>,
}

impl Source {
    pub fn new(name: &str, text: &str) -> Rc<Self> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let lines = text.split(['\n', '\r']).map(str::to_owned).collect();
        Rc::new(Self { name: name.to_owned(), lines })
    }

    pub fn read(path: &Path) -> Result<Rc<Self>> {
        let name = path.display().to_string();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|cause| Error::usage(format!("cannot read {name}: {cause}")))?;
        if bytes.len() > MAX_BYTES {
            return Err(too_large().context(name).remedy("if it is data, use `rowfeed load`"));
        }
        let text = String::from_utf8(bytes).map_err(|_| {
            Error::usage(format!("{name} is not UTF-8 text"))
                .remedy("save it as UTF-8 or, if it is data, use `rowfeed load`")
        })?;
        Ok(Self::new(&name, &text))
    }

    /// Each line, with the place of its start.
    pub fn lines(self: &Rc<Self>) -> impl Iterator<Item = (Place, &str)> {
        let place = |line| Place { source: self.clone(), line, column: 0, verbatim: true };
        self.lines.iter().enumerate().map(move |(line, text)| (place(line), text.as_str()))
    }
}

fn too_large() -> Error {
    Error::usage(format!("a job file can have at most {} MiB", MAX_BYTES >> 20))
}

/// The text to parse. A template makes it from several files, so each line knows its origin.
#[derive(Default)]
pub struct Text {
    pub lines: Vec<(Place, String)>,
    bytes: usize,
}

impl Text {
    pub fn of(source: &Rc<Source>) -> Self {
        let lines = source.lines().map(|(place, line)| (place, line.to_owned())).collect();
        Self { lines, bytes: 0 }
    }

    /// Adds a line that a template made from the one at `origin`.
    pub fn push(&mut self, origin: &Place, line: &str) -> Result<()> {
        self.bytes += line.len() + 1;
        if self.bytes > MAX_BYTES {
            return Err(origin.prefix(too_large()));
        }
        let place = Place { verbatim: origin.text() == line, ..origin.clone() };
        self.lines.push((place, line.to_owned()));
        Ok(())
    }

    pub fn joined(&self) -> String {
        self.lines.iter().map(|(_, line)| line.as_str()).collect::<Vec<_>>().join("\n")
    }

    /// The origin of a line and column, both counted from 0.
    pub fn place(&self, line: usize, column: usize) -> Place {
        match self.lines.get(line).or(self.lines.last()) {
            Some((origin, _)) => Place { column, ..origin.clone() },
            None => Place { source: Source::new("", ""), line: 0, column: 0, verbatim: false },
        }
    }
}

/// Displays as `file:line`.
#[derive(Clone)]
pub struct Place {
    source: Rc<Source>,
    line: usize,
    column: usize,
    /// No template changed the line, so the column counts in the author's text.
    verbatim: bool,
}

impl Place {
    pub fn at(&self, column: usize) -> Self {
        Self { column, ..self.clone() }
    }

    pub fn text(&self) -> &str {
        self.source.lines.get(self.line).map_or("", String::as_str)
    }

    /// Puts the file, line and column in front of the message.
    pub fn prefix(&self, error: Error) -> Error {
        Error { kind: ErrorKind::Usage, ..error }
            .context(format_args!("{self}:{}", self.column + 1))
    }

    /// Also shows the line: to its end, or `width` characters past this place.
    pub fn annotate(&self, error: Error, width: Option<usize>) -> Error {
        let mut error = self.prefix(error);
        let safe = safe_part(self.text());
        let end =
            width.map_or(MAX_SNIPPET_CHARS, |width| self.column + width).min(MAX_SNIPPET_CHARS);
        let shown: String = safe.chars().take(end).collect();
        if self.verbatim && self.column < shown.chars().count() {
            let cut = if width.is_none() && shown.len() < self.text().len() { "…" } else { "" };
            let number = (self.line + 1).to_string();
            let gutter = " ".repeat(number.len());
            let indent = " ".repeat(self.column);
            let shown = shown.replace('\t', " ");
            error.message += &format!("\n  {number} | {shown}{cut}\n  {gutter} | {indent}^");
        }
        error
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.source.name, self.line + 1)
    }
}

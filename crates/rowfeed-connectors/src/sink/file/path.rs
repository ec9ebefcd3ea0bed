//! A file target's path: a fixed folder, and a name within it that may depend on the record.

use std::fmt;
use std::path::PathBuf;

use bumpalo::Bump;
use rowfeed_expr::{Record, Template};
use rowfeed_model::time::Zone;
use rowfeed_model::{Error, Flaw, Result, excerpt};
use xxhash_rust::xxh3::xxh3_64;

const REJECTS_ENDING: &str = ".rejects.jsonl";
const MAX_PART_BYTES: usize = 255;
const MAX_NAME_BYTES: usize = 1024;

/// Leaves room for the endings of the files that are named after a stem.
const MAX_STEM_BYTES: usize = 200;

pub struct PathPattern {
    pub folder: PathBuf,
    /// What follows the folder, as it was written.
    name: String,
    template: Option<Template>,
}

impl PathPattern {
    pub fn compile(path: &str, zone: &Zone) -> Result<Self> {
        let fixed = path.split("{{").next().unwrap_or(path);
        let (folder, name) = path.split_at(fixed.rfind('/').map_or(0, |slash| slash + 1));
        let template = (fixed != path).then(|| Template::compile(name, zone)).transpose()?;
        let folder = std::path::absolute(if folder.is_empty() { "." } else { folder })
            .map_err(|error| Error::usage(format!("cannot find the folder of {path}: {error}")))?;
        let is_other = |found: std::fs::Metadata| !found.is_file();
        if name.is_empty() || template.is_none() && folder.join(name).metadata().is_ok_and(is_other)
        {
            return Err(Error::usage(format!("file://{path} is not a regular file"))
                .remedy("write file://out.jsonl, or - for standard output"));
        }
        Ok(Self { folder, name: name.to_owned(), template })
    }

    pub fn is_template(&self) -> bool {
        self.template.is_some()
    }

    /// The path of a row's file, from the folder.
    pub fn render<'a>(&'a self, row: Record<'_, 'a>, arena: &'a Bump) -> Result<&'a str, Flaw> {
        let Some(template) = &self.template else { return Ok(&self.name) };
        let name = template.render(&[], row, arena)?;
        fault(name).map_or(Ok(name), |fault| Err(refusal(name, fault)))
    }

    /// What the journal and the file of rejects are named after.
    pub fn stem(&self) -> String {
        let fixed = self.name.split("{{").next().unwrap_or_default();
        if fixed == self.name && fixed.len() <= MAX_STEM_BYTES {
            return self.name.clone();
        }
        let fixed = &fixed[..fixed.floor_char_boundary(MAX_STEM_BYTES)];
        format!("{fixed}{:08x}", xxh3_64(self.name.as_bytes()) >> 32)
    }

    pub fn rejects(&self) -> String {
        self.stem() + REJECTS_ENDING
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.folder.join(&self.name).display().fmt(f)
    }
}

pub fn refusal(name: &str, fault: &str) -> Flaw {
    Flaw::new(format!("the file's name {:?} {fault}", excerpt(name)))
}

fn fault(name: &str) -> Option<&'static str> {
    if name.contains(char::is_control) {
        return Some("holds a control character");
    }
    name.split('/').find_map(|part| match part {
        "" | ".." => Some("could lead out of its folder"),
        _ if part.starts_with('.') => Some("is hidden"),
        _ if part.ends_with(REJECTS_ENDING) => Some("is reserved"),
        _ if part.len() > MAX_PART_BYTES || name.len() > MAX_NAME_BYTES => Some("is too long"),
        _ => None,
    })
}

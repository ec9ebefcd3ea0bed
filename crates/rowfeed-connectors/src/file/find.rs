//! From a job's paths, globs and folders to a list of inputs.
//!
//! Globs are walked here, with only their patterns from the `glob` crate: its walker passes over
//! names that are not UTF-8, and follows links in circles.

use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use rowfeed_model::job::Job;
use rowfeed_model::{Error, Result};

use super::checkpoint::Stat;
use super::unreadable;

pub const STDIN: &str = "-";
/// The default target and its journals, which a wildcard must not feed back into it.
const OWN_DATABASE: &str = "rowfeed.db";

pub struct Finder {
    pub arguments: Vec<String>,
    after: Option<String>,
    exclude: Vec<Pattern>,
    may_find_none: bool,
}

pub enum Input {
    File(Found),
    Pipe(PathBuf),
}

/// A regular file.
#[derive(Clone)]
pub struct Found {
    /// Its path as the job spells it.
    pub name: String,
    /// Its canonical path.
    pub path: PathBuf,
    pub stat: Stat,
}

#[derive(Default)]
pub struct Scan {
    pub inputs: Vec<Input>,
    /// The canonical folders that were searched, and the names wanted in each.
    folders: BTreeMap<PathBuf, Vec<Part>>,
    excluded: HashSet<PathBuf>,
}

/// One component of a path or glob.
#[derive(Clone)]
enum Part {
    Name(OsString),
    Wildcard(Pattern),
    AnyDepth,
}

impl Finder {
    pub fn new(job: &Job) -> Result<Self> {
        if job.from.is_empty() {
            return Err(Error::usage("the job has no source").remedy(SOURCES));
        }
        if let Some(scheme) = job.from.iter().find_map(|argument| url_scheme(argument)) {
            // The rest of the URL may hold a password.
            return Err(
                Error::usage(format!("{scheme}:// is not a supported source")).remedy(SOURCES)
            );
        }
        Ok(Self {
            arguments: job.from.clone(),
            after: job.files.after.clone(),
            exclude: job.files.exclude.iter().map(|glob| exclusion(glob)).collect::<Result<_>>()?,
            may_find_none: job.follow || job.files.allow_none,
        })
    }

    /// Whether files could turn up, now or later.
    pub fn wants_files(&self) -> bool {
        !self.arguments.iter().all(|argument| is_pipe(Path::new(argument)))
    }

    pub fn scan(&self) -> Result<Scan> {
        let mut scan = Scan::default();
        let mut files = HashSet::new();
        let mut pipes = HashSet::new();
        for argument in &self.arguments {
            let path = Path::new(argument);
            if is_pipe(path) {
                let is_stdin = [STDIN, "/dev/stdin", "/dev/fd/0"].contains(&argument.as_str());
                let path = if is_stdin { Path::new(STDIN) } else { path };
                if pipes.insert(fs::canonicalize(path).unwrap_or_else(|_| path.to_owned())) {
                    scan.inputs.push(Input::Pipe(path.to_owned()));
                }
                continue;
            }
            let mut found = scan.walk(&parts(argument)?)?;
            if found.is_empty() && !self.may_find_none {
                return Err(nothing_found(argument));
            }
            let excluded = found.extract_if(.., |file| self.excludes(file));
            scan.excluded.extend(excluded.map(|file| file.path));
            found.sort_by(|a, b| (&a.name, &a.path).cmp(&(&b.name, &b.path)));
            found.retain(|file| self.after.as_ref().is_none_or(|after| file.name > *after));
            found.retain(|file| files.insert(file.stat.id()));
            scan.inputs.extend(found.into_iter().map(Input::File));
        }
        Ok(scan)
    }

    fn excludes(&self, file: &Found) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let matches = |glob: &Pattern| {
            let mut paths = std::path::absolute(&file.name).into_iter().chain([file.path.clone()]);
            paths.any(|path| glob.matches_path_with(&path, options))
        };
        self.exclude.iter().any(matches)
    }
}

/// A glob over full paths, so that it need not be spelled as the source is.
fn exclusion(glob: &str) -> Result<Pattern> {
    let here = std::env::current_dir().unwrap_or_default();
    let full: PathBuf =
        Path::new(&Pattern::escape(&here.to_string_lossy())).join(glob).iter().collect();
    Pattern::new(&full.to_string_lossy())
        .map_err(|flaw| Error::usage(format!("{glob} is not a valid glob: {}", flaw.msg)))
}

const SOURCES: &str = "give paths, globs, folders, or - for standard input";

impl Input {
    pub fn file(&self) -> Option<&Found> {
        match self {
            Self::File(found) => Some(found),
            Self::Pipe(_) => None,
        }
    }
}

impl Found {
    /// The regular file at a canonical path, if there is one.
    pub fn at(path: &Path) -> Option<Self> {
        let metadata = fs::metadata(path).ok().filter(Metadata::is_file)?;
        Some(Self {
            name: path.display().to_string(),
            path: path.to_owned(),
            stat: Stat::of(&metadata),
        })
    }
}

impl Scan {
    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.folders.keys().map(PathBuf::as_path)
    }

    /// Whether a file at this canonical path would have been found.
    pub fn covers(&self, path: &Path) -> bool {
        let wanted = path.parent().and_then(|folder| self.folders.get(folder));
        let name = path.file_name().unwrap_or_default();
        wanted.is_some_and(|parts| parts.iter().any(|part| part.matches(name)))
            && !self.excluded.contains(path)
    }

    fn walk(&mut self, parts: &[Part]) -> Result<Vec<Found>> {
        let everything = [Part::AnyDepth, Part::Wildcard(Pattern::new("*").unwrap_or_default())];
        let mut found = Vec::new();
        let mut walked = HashSet::new();
        let mut stack = vec![(PathBuf::new(), parts)];
        while let Some((folder, parts)) = stack.pop() {
            let (part, rest) = match parts {
                [] | [Part::AnyDepth] => {
                    if walked.insert(folder.clone()) {
                        stack.push((folder, &everything));
                    }
                    continue;
                }
                [part, rest @ ..] => (part, rest),
            };
            if !rest.is_empty() {
                let is_any_depth = matches!(part, Part::AnyDepth);
                for name in part.names_in(&folder)? {
                    stack.push((folder.join(name), if is_any_depth { parts } else { rest }));
                }
                if is_any_depth {
                    stack.push((folder, rest));
                }
                continue;
            }
            let Some(canonical) = present(&folder, fs::canonicalize(or_here(&folder)))? else {
                continue;
            };
            for name in part.names_in(&folder)? {
                let path = folder.join(&name);
                let Some(metadata) = present(&path, fs::metadata(&path))? else { continue };
                if metadata.is_file() {
                    let real = if path.is_symlink() {
                        fs::canonicalize(&path)
                    } else {
                        Ok(canonical.join(name))
                    };
                    let (name, stat) = (path.display().to_string(), Stat::of(&metadata));
                    found.extend(present(&path, real)?.map(|path| Found { name, path, stat }));
                } else if metadata.is_dir() && (matches!(part, Part::Name(_)) || !path.is_symlink())
                {
                    stack.push((path, rest));
                }
            }
            self.folders.entry(canonical).or_default().push(part.clone());
        }
        Ok(found)
    }
}

impl Part {
    fn matches(&self, name: &OsStr) -> bool {
        let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
        match self {
            Self::Name(wanted) => wanted == name,
            Self::Wildcard(pattern) => {
                let name = name.to_string_lossy();
                !name.starts_with(OWN_DATABASE) && pattern.matches_with(&name, options)
            }
            Self::AnyDepth => !name.as_bytes().starts_with(b"."),
        }
    }

    fn names_in(&self, folder: &Path) -> Result<Vec<OsString>> {
        if let Self::Name(name) = self {
            return Ok(vec![name.clone()]);
        }
        let mut names = Vec::new();
        for entry in present(folder, fs::read_dir(or_here(folder)))?.into_iter().flatten() {
            let entry = entry.map_err(|cause| unreadable(folder.display(), &cause))?;
            let fits = !matches!(self, Self::AnyDepth)
                || entry.file_type().is_ok_and(|kind| kind.is_dir());
            names.extend(Some(entry.file_name()).filter(|name| fits && self.matches(name)));
        }
        Ok(names)
    }
}

/// Whether the argument is the path of one regular file, which need not exist yet.
pub fn names_one_file(argument: &str) -> bool {
    let path = Path::new(argument);
    url_scheme(argument).is_none() && !is_glob(argument) && !is_pipe(path) && !path.is_dir()
}

fn parts(argument: &str) -> Result<Vec<Part>> {
    if argument.is_empty() {
        return Err(Error::usage("a source is empty text").remedy(SOURCES));
    }
    let path = Path::new(argument);
    let mut so_far = PathBuf::new();
    let parts = path.iter().map(|component| {
        so_far.push(component);
        let text = component.to_string_lossy();
        if !has_wildcard(&text) || so_far.exists() {
            return Ok(Part::Name(component.to_owned()));
        }
        if text == "**" {
            return Ok(Part::AnyDepth);
        }
        Pattern::new(&text).map(Part::Wildcard).map_err(|flaw| {
            Error::usage(format!(
                "{argument} does not exist, and is not a valid glob: {}",
                flaw.msg
            ))
            .remedy("check the path; in a glob, write a literal [ as [[]")
        })
    });
    parts.collect()
}

fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

fn is_glob(argument: &str) -> bool {
    has_wildcard(argument) && !Path::new(argument).exists()
}

fn is_pipe(path: &Path) -> bool {
    let is_stream = |metadata: Metadata| !metadata.is_file() && !metadata.is_dir();
    let is_descriptor =
        path == Path::new("/dev/stdin") || (path.starts_with("/dev/fd") && path.is_file());
    path == Path::new(STDIN) || is_descriptor || fs::metadata(path).is_ok_and(is_stream)
}

fn url_scheme(argument: &str) -> Option<&str> {
    let (scheme, _) = argument.split_once("://")?;
    let is_scheme = scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.:_".contains(c));
    (is_scheme && !Path::new(argument).exists()).then_some(scheme)
}

fn nothing_found(argument: &str) -> Error {
    if is_glob(argument) {
        Error::fatal(format!("no file matches {argument}"))
            .remedy("check the pattern, or wait for files with --follow")
    } else if Path::new(argument).is_dir() {
        Error::fatal(format!("the folder {argument} holds no file to load")).remedy(
            "check the path, or wait for files with --follow; hidden files have to be named",
        )
    } else {
        Error::fatal(format!("{argument} does not exist"))
            .remedy("check the path, or wait for it with --follow")
    }
}

fn or_here(folder: &Path) -> &Path {
    if folder.as_os_str().is_empty() { Path::new(".") } else { folder }
}

/// What is not there is no match. What is there but cannot be read is an error.
fn present<T>(path: &Path, result: io::Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(cause) => Err(unreadable(or_here(path).display(), &cause)),
    }
}

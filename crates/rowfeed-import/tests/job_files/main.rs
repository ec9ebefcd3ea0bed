//! Job files as users write them, through the crate's public functions.
#![cfg(test)]

mod embulk;
mod fluentd;
mod gpss;
mod guess;
mod native;
mod round_trip;
mod rows;

use std::path::PathBuf;

use rowfeed_import::{Converted, Imported, Overrides};
use rowfeed_model::job::Job;
use rowfeed_model::{ErrorKind, Result};
use tempfile::TempDir;

/// A variable that Cargo sets for every test, and its value.
const VARIABLE: (&str, &str) = ("CARGO_PKG_NAME", env!("CARGO_PKG_NAME"));

struct File {
    folder: TempDir,
    path: PathBuf,
    overrides: Overrides,
}

impl File {
    fn named(name: &str, text: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        Self { folder, path, overrides: Overrides::default() }
    }

    fn yaml(text: &str) -> Self {
        Self::named("job.yml", text)
    }

    fn with(mut self, change: impl FnOnce(&mut Overrides)) -> Self {
        change(&mut self.overrides);
        self
    }

    fn try_read(&self) -> Result<Imported> {
        rowfeed_import::read(&self.path, &self.overrides)
    }

    /// The job, which must also survive being written and read again.
    #[track_caller]
    fn job(&self) -> Job {
        let job = self.try_read().unwrap_or_else(|error| panic!("{error}")).jobs.remove(0);
        let yaml = rowfeed_import::to_yaml(&job).unwrap();
        let again = Self::yaml(&yaml).try_read().unwrap_or_else(|error| panic!("{error}\n{yaml}"));
        assert_eq!(again.jobs, std::slice::from_ref(&job), "{yaml}");
        job
    }

    fn notes(&self) -> Vec<String> {
        self.try_read().unwrap().notes.iter().map(|note| self.without_folder(note)).collect()
    }

    fn convert(&self) -> Converted {
        rowfeed_import::convert(&self.path, &self.overrides)
            .unwrap_or_else(|error| panic!("{error}"))
    }

    #[track_caller]
    fn error(&self) -> String {
        let error = self.try_read().unwrap_err();
        assert_eq!(error.kind, ErrorKind::Usage);
        self.without_folder(&error.to_string())
    }

    #[track_caller]
    fn fails_with(&self, parts: &[&str]) {
        let error = self.error();
        assert!(parts.iter().all(|part| error.contains(part)), "{parts:?} not all in:\n{error}");
    }

    fn without_folder(&self, text: &str) -> String {
        text.replace(&format!("{}/", self.folder.path().display()), "")
    }
}

/// An Embulk job on local files. The parser is on line 4.
fn embulk(parser: &str, rest: &str) -> File {
    File::yaml(&format!("in:\n  type: file\n  path_prefix: data/part\n  parser: {parser}\n{rest}"))
}

//! Job files in, jobs out.
//!
//! Every kind of file is parsed into one tree that remembers where each value stood, and a folder
//! per kind lowers that tree onto [`Job`]. Nothing of a foreign tool survives the lowering.

mod document;
pub mod embulk;
mod environment;
mod fluentd;
mod gpss;
mod kind;
mod native;
mod properties;
mod secret;
mod url;

use std::path::Path;

use rowfeed_model::Result;
use rowfeed_model::job::Job;

use document::{Node, Source, Text};
use embulk::sql;
use environment::Environment;
pub use kind::{FluentdSyntax, Kind, is_job_file};
pub use native::{json_schema, to_yaml};
pub use properties::properties;

/// What the command line replaces or supplies, in any kind of file.
#[derive(Clone, Default)]
pub struct Overrides {
    pub from: Vec<String>,
    pub to: Option<String>,
    pub table: Option<String>,
    /// Treasure Data jobs: the column that `time` is copied from.
    pub time_column: Option<String>,
    pub auto_create_table: Option<bool>,
    /// Reads the file as a Fluentd config in this syntax, whatever it looks like.
    pub fluentd: Option<FluentdSyntax>,
    /// GPSS files: the value of each `{{name}}`.
    pub variables: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
pub struct Imported {
    /// At least one. They run side by side.
    pub jobs: Vec<Job>,
    pub kind: Kind,
    /// The keys that were accepted and have no effect, with their lines.
    pub notes: Vec<String>,
}

/// A job file in rowfeed's own terms.
#[derive(Clone, Debug)]
pub struct Converted {
    pub yaml: String,
    pub kind: Kind,
    /// What was left out, and what the environment must now supply.
    pub notes: Vec<String>,
}

/// Reads a job file of any kind. Every error is a usage error.
pub fn read(path: &Path, overrides: &Overrides) -> Result<Imported> {
    import(path, overrides, Environment::Expand)
}

/// Translates a job file into a native one that is safe to share: references to the environment
/// stay references, and passwords are left out.
pub fn convert(path: &Path, overrides: &Overrides) -> Result<Converted> {
    let Imported { jobs, kind, notes } = import(path, overrides, Environment::Keep)?;
    let shared = share_all(jobs)?;
    Ok(Converted { kind, notes: [notes, shared.notes].concat(), ..shared })
}

/// A job as a native file, without its passwords.
pub fn share(job: Job) -> Result<Converted> {
    share_all(vec![job])
}

fn share_all(mut jobs: Vec<Job>) -> Result<Converted> {
    let notes = secret::withhold(&mut jobs);
    Ok(Converted { yaml: native::all_to_yaml(&jobs)?, kind: Kind::Native, notes })
}

fn import(path: &Path, overrides: &Overrides, environment: Environment) -> Result<Imported> {
    let text = text(path, overrides, environment)?;
    if overrides.fluentd.is_some() || fluentd::is_config(path, &text) {
        let (jobs, notes) = fluentd::lower(path, &text, overrides, environment)?;
        return Ok(Imported { jobs, kind: Kind::Fluentd, notes });
    }
    if let Some(root) = gpss::parse(&text, overrides)? {
        let (job, notes) = gpss::lower(&root, overrides)?;
        return Ok(Imported { jobs: vec![job], kind: Kind::Gpss, notes });
    }
    let root = document::parse(&text)?;
    let kind = Kind::of(&root);
    let (jobs, notes) = match kind {
        Kind::Embulk => embulk::lower(&root, overrides).map(|(job, notes)| (vec![job], notes))?,
        _ => (native::lower(root, overrides, environment)?, Vec::new()),
    };
    Ok(Imported { jobs, kind, notes })
}

fn load(path: &Path, overrides: &Overrides, environment: Environment) -> Result<Node> {
    document::parse(&text(path, overrides, environment)?)
}

fn text(path: &Path, overrides: &Overrides, environment: Environment) -> Result<Text> {
    let mut text = if path.extension().is_some_and(|extension| extension == "liquid") {
        embulk::render_liquid(path, environment)?
    } else {
        Text::of(&Source::read(path)?)
    };
    if !overrides.from.is_empty() {
        embulk::drop_ellipses(&mut text);
    }
    Ok(text)
}

//! From arguments to jobs, and from a job to what runs it.

use std::path::Path;

use rowfeed_connectors::file;
use rowfeed_engine::{Pipeline, Sample};
use rowfeed_import::{Imported, Kind};
use rowfeed_model::job::{Job, Output};
use rowfeed_model::{Error, Result, Stop};

use crate::cli::{AnyJob, JobFlags, Overrides};

pub fn default_url() -> String {
    let set = std::env::var("ROWFEED_TO").ok().filter(|url| !url.is_empty());
    set.unwrap_or_else(|| "sqlite://rowfeed.db".to_owned())
}

pub fn from_flags(sources: Vec<String>, flags: &JobFlags) -> Job {
    let output = Output { to: flags.to.clone(), table: flags.table.clone(), ..Output::default() };
    let mut job = Job { from: sources, outputs: vec![output], ..Job::default() };
    flags.amend(&mut job);
    job
}

pub fn from_file(path: &Path, Overrides { from, flags }: &Overrides) -> Result<Imported> {
    let (from, to, table) = (from.clone(), flags.to.clone(), flags.table.clone());
    let overrides = rowfeed_import::Overrides { from, to, table, ..Default::default() };
    let mut imported = rowfeed_import::read(path, &overrides)?;
    flags.amend(&mut imported.job);
    Ok(imported)
}

pub fn from_either(AnyJob { inputs, overrides }: AnyJob) -> Result<Vec<Imported>> {
    if inputs.iter().all(|input| rowfeed_import::is_job_file(Path::new(input))) {
        return inputs.iter().map(|input| from_file(Path::new(input), &overrides)).collect();
    }
    if !overrides.from.is_empty() {
        return Err(Error::usage("--from replaces a job file's input, and this is not a job file"));
    }
    let job = from_flags(inputs, &overrides.flags);
    Ok(vec![Imported { job, kind: Kind::Native, notes: Vec::new() }])
}

/// The name of the job's one file, as a table's.
pub fn default_table(job: &Job) -> Option<String> {
    let stem = file::default_table(job)?;
    // Quoted, a dot selects no schema and braces make no template.
    Some(if stem.contains(['.', '{', '"']) {
        format!("\"{}\"", stem.replace('"', "\"\""))
    } else {
        stem
    })
}

/// Fills in the default target and table, and compiles the job.
pub fn compile(job: &Job) -> Result<Pipeline> {
    let (mut job, table) = (job.clone(), default_table(job));
    for output in &mut job.outputs {
        output.to.get_or_insert_with(default_url);
        output.table = output.table.take().or_else(|| table.clone());
    }
    Pipeline::compile(job, &rowfeed_connectors::target)
}

/// The start of the job's input as it is now.
pub fn sample(job: &Job, stop: &Stop) -> Result<Sample> {
    Sample::take(&mut *file::open(&Job { follow: false, ..job.clone() })?, stop)
}

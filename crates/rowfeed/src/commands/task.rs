//! From arguments to jobs, and from a job to what runs it.

use std::path::{Path, PathBuf};

use rowfeed_connectors::file;
use rowfeed_engine::{Pipeline, Sample};
use rowfeed_import::{Imported, is_job_file};
use rowfeed_model::job::{Job, Output};
use rowfeed_model::source::Source;
use rowfeed_model::{Error, Result, Stop};

use super::{fit, topics};
use crate::cli::{AnyJob, JobFlags, Overrides};

/// A job, and where it came from.
pub struct Task {
    pub job: Job,
    /// The keys of its file that have no effect. Of a file's jobs, the first has them all.
    pub notes: Vec<String>,
    file: Option<PathBuf>,
}

impl Task {
    pub fn new(job: Job) -> Self {
        Self { job, notes: Vec::new(), file: None }
    }

    pub fn read(path: &Path, overrides: &rowfeed_import::Overrides) -> Result<Vec<Self>> {
        let Imported { jobs, mut notes, .. } = rowfeed_import::read(path, overrides)?;
        let task = |job| Self { job, notes: std::mem::take(&mut notes), file: Some(path.into()) };
        Ok(jobs.into_iter().map(task).collect())
    }

    pub fn from_flags(sources: Vec<String>, flags: &JobFlags) -> Result<Self> {
        let (to, table) = (flags.to.clone(), flags.table.clone());
        let output = Output { to, table, ..Output::default() };
        let mut task = Self::new(Job { from: sources, outputs: vec![output], ..Job::default() });
        Self::amend(std::slice::from_mut(&mut task), flags)?;
        if task.job.format.format.is_none()
            && let Some(file) = task.job.from.iter().find(|it| is_job_file(Path::new(it)))
        {
            return Err(Error::usage(format!("{file} looks like a job file, and not like data"))
                .remedy("`rowfeed run` runs job files; if it is data, name its --format"));
        }
        Ok(task)
    }

    pub fn from_files(paths: &[impl AsRef<Path>], given: &Overrides) -> Result<Vec<Self>> {
        let Overrides { from, variables, flags } = given;
        let (from, to, table) = (from.clone(), flags.to.clone(), flags.table.clone());
        let variables = variables.property.clone();
        let overrides =
            rowfeed_import::Overrides { from, to, table, variables, ..Default::default() };
        let mut tasks = Vec::new();
        for path in paths {
            tasks.extend(Self::read(path.as_ref(), &overrides)?);
        }
        Self::amend(&mut tasks, flags)?;
        Ok(tasks)
    }

    fn amend(tasks: &mut [Self], flags: &JobFlags) -> Result<()> {
        flags.amend(&mut tasks.iter_mut().map(|task| &mut task.job).collect::<Vec<_>>());
        for task in tasks {
            if !flags.has_mode() {
                fit::mirror_by_default(&mut task.job);
                fit::upsert_by_default(&mut task.job);
            }
            fit::check(&task.job).map_err(|error| task.blame(error))?;
        }
        Ok(())
    }

    pub fn from_either(AnyJob { inputs, overrides }: AnyJob) -> Result<Vec<Self>> {
        if inputs.iter().all(|input| is_job_file(Path::new(input))) {
            return Self::from_files(&inputs, &overrides);
        }
        if !overrides.from.is_empty() {
            let mistake = "--from replaces a job file's input, and this is not a job file";
            return Err(Error::usage(mistake));
        }
        if !overrides.variables.property.is_empty() {
            return Err(Error::usage("-p fills in a GPSS file, and this is not a job file"));
        }
        Ok(vec![Self::from_flags(inputs, &overrides.flags)?])
    }

    /// A listener for which the job has no secret takes the environment's.
    pub fn source(&self) -> Result<Box<dyn Source>> {
        let mut job = self.complete()?;
        let listen = &mut job.listen;
        match job.from.first().and_then(|from| from.split_once("://")) {
            Some(("forward", _)) if listen.shared_key.is_none() => {
                listen.shared_key = variable("ROWFEED_SHARED_KEY");
            }
            Some(("webhook", _)) if listen.token.is_none() => {
                listen.token = variable("ROWFEED_TOKEN")
            }
            _ => {}
        }
        rowfeed_connectors::source(&job).map_err(|error| self.blame(error))
    }

    /// The start of the input as it is now. It waits for no file to grow, and listens for nobody.
    pub fn sample(&self, stop: &Stop) -> Result<Sample> {
        let job = Job { follow: false, ..self.job.clone() };
        let mut source = Self { job, notes: Vec::new(), file: self.file.clone() }.source()?;
        Sample::take(&mut *source, stop)
    }

    pub fn compile(&self) -> Result<Pipeline> {
        Pipeline::compile(self.complete()?, &rowfeed_connectors::endpoint)
            .map_err(|error| self.blame(error))
    }

    /// The job with its default target and table, which its source and pipeline must both see.
    fn complete(&self) -> Result<Job> {
        let mut job = self.with_tables();
        for output in &mut job.outputs {
            output.to.get_or_insert_with(default_url);
        }
        topics::complete(&mut job).map_err(|error| self.blame(error))?;
        Ok(job)
    }

    /// The job, in which a table without a name is named after the one file or topic.
    pub fn with_tables(&self) -> Job {
        // Quoted, a dot selects no schema and braces make no template.
        let stem = match self.job.source_topics() {
            Some(_) => topics::default_table(&self.job),
            None => file::default_table(&self.job).filter(|_| self.job.source_database().is_none()),
        };
        let table = stem.map(|stem| match stem.contains(['.', '{', '"']) {
            true => format!("\"{}\"", stem.replace('"', "\"\"")),
            false => stem,
        });
        let mut job = self.job.clone();
        for output in job.outputs.iter_mut().filter(|output| output.table_block.is_none()) {
            output.table = output.table.take().or_else(|| table.clone());
        }
        job
    }

    /// Names the job's file.
    fn blame(&self, mut error: Error) -> Error {
        // A message that shows its place in a query comes with a heading of its own.
        error.message = error.message.strip_prefix("error: ").unwrap_or(&error.message).to_owned();
        match &self.file {
            Some(file) => error.context(file.display()),
            None => error,
        }
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Whether a target's URL names a database, and no stream.
pub fn is_database(url: &str) -> bool {
    !rowfeed_connectors::sink::is_stream(url)
        && !url.starts_with("forward://")
        && !Job::is_kafka(url)
}

pub fn url_from_environment() -> Option<String> {
    variable("ROWFEED_TO")
}

pub fn default_url() -> String {
    url_from_environment().unwrap_or_else(|| "sqlite://rowfeed.db".to_owned())
}

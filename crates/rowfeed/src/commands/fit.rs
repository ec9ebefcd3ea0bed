//! Which settings go with which source and mode. One that would have no effect is refused by name.

use rowfeed_model::job::{FileOptions, Job, KafkaOptions, Mode, Output};
use rowfeed_model::{Error, Result};
use serde::Serialize;

use super::{default_url, is_database};

/// A database's changes are mirrored, unless the job says what else becomes of them.
pub fn mirror_by_default(job: &mut Job) {
    let has_changes = job.source_database().is_some() && !job.replication.raw;
    if let [output] = &mut job.outputs[..]
        && has_changes
        && output.mode == Mode::Append
        && has_tables(output)
        && (output.table.is_none() && output.table_block.is_none())
        && (output.sql.is_none() && output.steps.is_empty())
    {
        output.mode = Mode::Mirror;
    }
}

/// Change events are applied to a table, unless the job says what else becomes of them.
pub fn upsert_by_default(job: &mut Job) {
    for output in job.outputs.iter_mut().filter(|_| job.format.envelope.is_some()) {
        if output.mode == Mode::Append && has_tables(output) {
            output.mode = Mode::Upsert;
        }
    }
}

pub fn check(job: &Job) -> Result<()> {
    let has_mode = |mode| job.outputs.iter().any(|output| output.mode == mode);
    if job.outputs.iter().all(|output| output.schema.is_some() && !has_tables(output)) {
        return Err(Error::usage("--schema cannot be used where the target is no database"));
    }
    check_kafka(job)?;
    if job.source_database().is_none() {
        let mirror = has_mode(Mode::Mirror).then(|| "--mode mirror".to_owned());
        let given = given(&job.replication).into_iter().chain(mirror);
        return refuse(given, "without a postgres:// source");
    }
    if job.from.len() > 1 {
        return Err(Error::usage("a job that follows a database can have no other source")
            .remedy("list its tables with --tables, and give each other source its own job"));
    }
    let files = (job.files != FileOptions::default()).then(|| "`files`".to_owned());
    let replace = has_mode(Mode::Replace).then(|| "--mode replace".to_owned());
    let given = given(&job.format).into_iter().chain(given(&job.listen));
    refuse(given.chain(files).chain(replace), "with a postgres:// source")?;
    match &job.outputs[..] {
        [output] if output.mode == Mode::Mirror => check_mirror(job, output),
        _ => Ok(()),
    }
}

fn check_kafka(job: &Job) -> Result<()> {
    let to = |output: &Output| output.to.clone().unwrap_or_else(default_url);
    let has_target = job.outputs.iter().any(|output| Job::is_kafka(&to(output)));
    let mut unused = job.kafka.clone();
    if has_target {
        unused.target_properties.clear();
        (unused.properties, unused.properties_file) = Default::default();
    }
    if job.source_topics().is_none() {
        return refuse(given(&unused).into_iter(), "without a kafka:// source");
    }
    if job.from.len() > 1 {
        return Err(Error::usage("a job that reads Kafka can have no other source")
            .remedy("list the topics in one URL, with commas between them"));
    }
    if !job.once && job.outputs.iter().any(|output| output.mode == Mode::Replace) {
        return Err(Error::usage("a replace must read all of its input, and a topic has no end")
            .remedy("add --once, or use --mode upsert"));
    }
    let unused = KafkaOptions { target_properties: unused.target_properties, ..Default::default() };
    refuse(given(&unused).into_iter(), "without a kafka:// target")?;
    let files = (job.files != FileOptions::default()).then(|| "`files`".to_owned());
    refuse(given(&job.listen).into_iter().chain(files), "with a kafka:// source")
}

fn check_mirror(job: &Job, output: &Output) -> Result<()> {
    if !has_tables(output) {
        return Err(Error::usage("only a database can hold a mirror")
            .remedy("name one with --to, or drop the mode to get the changes as records"));
    }
    let shaping = Output {
        to: None,
        schema: None,
        rowfeed_schema: None,
        mode: Mode::default(),
        ..output.clone()
    };
    let Job { fields, zone, max_rejects, .. } = job.clone();
    let reading = Job { fields, zone, max_rejects, ..Job::default() };
    let raw = job.replication.raw.then(|| "--raw".to_owned());
    let given = given(&shaping).into_iter().chain(given(&reading)).chain(raw);
    refuse(given, "in a mirror, which keeps whole tables as they are").map_err(|error| {
        error.remedy(
            "--tables chooses what to mirror; with --table and no --mode mirror, changes are \
             loaded as records",
        )
    })
}

fn has_tables(output: &Output) -> bool {
    is_database(&output.to.clone().unwrap_or_else(default_url))
}

fn refuse(settings: impl Iterator<Item = String>, place: &str) -> Result<()> {
    match settings.collect::<Vec<_>>().join(", ") {
        names if names.is_empty() => Ok(()),
        names => Err(Error::usage(format!("{names} cannot be used {place}"))),
    }
}

/// The settings that differ from their defaults, each by its flag or else by its key.
fn given<T: Serialize + Default>(settings: &T) -> Vec<String> {
    let defaults = serde_json::to_value(T::default()).unwrap_or_default();
    let settings = serde_json::to_value(settings).unwrap_or_default();
    let keys = settings.as_object().into_iter().flatten();
    keys.filter(|(key, value)| defaults.get(key) != Some(value)).map(|(key, _)| name(key)).collect()
}

fn name(key: &str) -> String {
    let flag = match key {
        "plugin_options" => "plugin-option".to_owned(),
        "properties" => "kafka-property".to_owned(),
        "properties_file" => "kafka-config".to_owned(),
        "target_properties" => "kafka-target-property".to_owned(),
        "spool_bytes" => "spool-size".to_owned(),
        "tls" => "tls-cert".to_owned(),
        key => key.replace('_', "-"),
    };
    if crate::cli::is_job_flag(&flag) { format!("--{flag}") } else { format!("`{key}`") }
}

//! Versions 1 and 2: keys in upper case, and one `KAFKA` or `FILE` block that holds the job.

use rowfeed_model::Result;

use super::{
    NO_ALERT, NO_EXEC, NO_PLUGINS, NO_TIMERS, OTHER_SOURCES, Settings, Version, consistency,
    has_any,
};
use crate::document::{Node, Section};
use crate::gpss::content::{Content, Declared, Input, Syntax};
use crate::gpss::output::{MODES, Table, Target};
use crate::gpss::pace::Pace;
use crate::gpss::source::{Source, Topic};

pub const MARKS: &[&str] = &["KAFKA", "FILE", "RABBITMQ", "DATABASE", "VERSION"];

const TIMERS: &[&str] =
    &["RUNNING_DURATION", "AUTO_STOP_RESTART_INTERVAL", "MAX_RESTART_TIMES", "QUIT_AT_EOF_AFTER"];
const OPTIONS: &[&str] = &["JSONL_OPTION", "CSV_OPTION", "DELIMITED_OPTION", "AVRO_OPTION"];

pub fn find<'a>(mut top: Section<'a>, notes: &mut Vec<String>) -> Result<Settings<'a>> {
    top.choose("VERSION", &[("1", ()), ("2", ())])?;
    top.refuse(&["RABBITMQ", "S3"], OTHER_SOURCES)?;
    top.refuse(&["ALERT"], NO_ALERT)?;
    let mut schedule = top.section("SCHEDULE")?;
    schedule.tuning(&["RETRY_INTERVAL", "MAX_RETRIES"], notes);
    schedule.refuse(TIMERS, NO_TIMERS)?;
    schedule.finish()?;

    let is_file = top.node.child("FILE").is_some();
    let mut job = Section::of(top.require(if is_file { "FILE" } else { "KAFKA" })?)?;
    let mut input = Section::of(job.require("INPUT")?)?;
    input.refuse(&["TRANSFORMER"], NO_PLUGINS)?;
    let mut origin = input.section("SOURCE")?;
    let source = if is_file {
        origin.refuse(&["EXEC"], NO_EXEC)?;
        Source::Files(origin.require("URL")?)
    } else {
        top.tuning(&["LOCAL_HOSTNAME", "LOCAL_PORT"], notes);
        job.tuning(&["POLL"], notes);
        Source::Topic(topic(&mut origin, job.take("PROPERTIES"), notes)?)
    };
    let mut metadata = job.section("METADATA")?;
    let settings = Settings {
        version: Version::Two,
        connection: top,
        source,
        input: contents(&mut input, is_file, notes)?,
        target: Target {
            filter: input.take("FILTER"),
            work_schema: metadata.take("SCHEMA"),
            tables: tables(&mut job)?,
        },
        pace: pace(&mut job, input.take("ERROR_LIMIT"), notes)?,
    };
    [origin, input, metadata, job].iter().try_for_each(Section::finish)?;
    Ok(settings)
}

fn topic<'a>(
    source: &mut Section<'a>,
    properties: Option<&'a Node>,
    notes: &mut Vec<String>,
) -> Result<Topic<'a>> {
    source.tuning(&["LOCAL_HOSTNAME", "LOCAL_PORT"], notes);
    if let Some(node) = source.take("ENCRYPTION")
        && node.read()?
    {
        return Err(node
            .key_error("`ENCRYPTION` is not supported")
            .remedy("set `security.protocol` under PROPERTIES"));
    }
    Ok(Topic {
        brokers: source.require("BROKERS")?,
        name: source.require("TOPIC")?,
        partitions: source.take("PARTITIONS"),
        fallback: source.take("FALLBACK_OFFSET"),
        properties,
    })
}

fn contents<'a>(
    input: &mut Section<'a>,
    is_file: bool,
    notes: &mut Vec<String>,
) -> Result<Input<'a>> {
    let mut block = |input: &mut Section<'a>, key| -> Result<Option<Content<'a>>> {
        let Some(node) = input.take(key) else { return Ok(None) };
        let mut block = Section::of(node)?;
        let content = content(&mut block, notes)?;
        block.finish().map(|()| Some(content))
    };
    let key = if is_file { None } else { block(input, "KEY")? };
    let (meta, mut value) = (block(input, "META")?, block(input, "VALUE")?);
    // Version 1 describes the value in INPUT itself.
    if value.is_none() && has_any(input.node, &["FORMAT", "COLUMNS"]) {
        value = Some(content(input, notes)?);
    }
    if key.is_none() && value.is_none() {
        input.require("VALUE")?;
    }
    Ok(Input { key, value, meta, encoding: input.take("ENCODING") })
}

fn content<'a>(block: &mut Section<'a>, notes: &mut Vec<String>) -> Result<Content<'a>> {
    let format = block.require("FORMAT")?;
    let syntax = Syntax::named(format.text()?, format)?;
    let mut options = block.emptied();
    let own = format!("{}_OPTION", format.text()?.to_ascii_uppercase());
    for node in block.take_all(OPTIONS) {
        match node.key == own {
            true => options = Section::of(node)?,
            false => notes.push(node.note("is for another format, and has no effect")),
        }
    }
    let columns = Declared::list(block.list("COLUMNS"), Version::Two)?;
    Ok(Content { block: block.node, syntax, columns, options })
}

fn tables<'a>(job: &mut Section<'a>) -> Result<Vec<Table<'a>>> {
    let outputs = match job.take("OUTPUTS") {
        Some(outputs) => outputs,
        None => job.require("OUTPUT")?,
    };
    let table = |node| {
        let mut keys = Section::of(node)?;
        keys.refuse(&["TRANSFORMER"], NO_PLUGINS)?;
        let mode = keys.choose("MODE", MODES)?.unwrap_or_default();
        Ok(Table { keys, mode, matching: None })
    };
    Table::some(outputs, table)
}

fn pace<'a>(
    job: &mut Section<'a>,
    error_limit: Option<&'a Node>,
    notes: &mut Vec<String>,
) -> Result<Pace<'a>> {
    let (mut commit, mut task) = (job.section("COMMIT")?, job.section("TASK")?);
    commit.tuning(&["IDLE_DURATION", "SAVE_FAILING_BATCH", "RECOVER_FAILING_BATCH"], notes);
    consistency(commit.take("CONSISTENCY"), notes)?;
    let pace = Pace {
        error_limit,
        rows: commit.take("MAX_ROW"),
        interval: commit.take("MINIMAL_INTERVAL"),
        prepare: task.take("PREPARE_SQL"),
        post_batch: task.take("POST_BATCH_SQL"),
        batches: task.take("BATCH_INTERVAL"),
        teardown: task.take("TEARDOWN_SQL"),
    };
    commit.finish().and(task.finish()).map(|()| pace)
}

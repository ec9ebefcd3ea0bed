//! Version 3: keys in lower case, a list of sources and a list of targets.

use rowfeed_model::Result;
use rowfeed_model::job::Mode;

use super::{
    NO_ALERT, NO_EXEC, NO_PLUGINS, NO_TIMERS, OTHER_SOURCES, Settings, Version, consistency,
};
use crate::document::{Content as Shape, Node, Section};
use crate::gpss::content::{Content, Declared, Input, Syntax};
use crate::gpss::output::{MODES, Table, Target};
use crate::gpss::pace::Pace;
use crate::gpss::source::{Source, Topic};

pub const MARKS: &[&str] = &["sources", "targets"];

const TIMERS: &[&str] =
    &["running_duration", "auto_stop_restart_interval", "max_restart_times", "quit_at_eof_after"];

pub fn find<'a>(mut top: Section<'a>, notes: &mut Vec<String>) -> Result<Settings<'a>> {
    top.choose("version", &[("v3", ()), ("3", ())])?;
    option(top.section("option")?, notes)?;
    let (mut sources, mut targets) =
        (only(top.require("sources")?)?, only(top.require("targets")?)?);
    sources.refuse(&["rabbitmq", "s3"], OTHER_SOURCES)?;
    let is_file = sources.node.child("file").is_some();
    let mut from = Section::of(sources.require(if is_file { "file" } else { "kafka" })?)?;
    let mut gpdb = Section::of(targets.require("gpdb")?)?;

    from.refuse(&["transformer"], NO_PLUGINS)?;
    from.refuse(&["exec"], NO_EXEC)?;
    let mut task =
        from.section(if from.node.child("window").is_some() { "window" } else { "task" })?;
    // Releases differ in whether these stand in the task or beside it.
    for section in [&mut from, &mut task] {
        section.tuning(&["save_failing_batch", "recover_failing_batch"], notes);
        consistency(section.take("consistency"), notes)?;
    }
    let source = match is_file {
        true => Source::Files(from.require("uri")?),
        false => Source::Topic(Topic {
            brokers: from.require("brokers")?,
            name: from.require("topic")?,
            partitions: from.take("partitions"),
            fallback: from.take("fallback_offset").or_else(|| task.take("fallback_offset")),
            properties: from.take("rdkafka_prop"),
        }),
    };
    let input = contents(&mut from, is_file)?;
    let pace = pace(task, gpdb.take("error_limit"), notes)?;
    let target = Target {
        filter: gpdb.take("filter_expression"),
        work_schema: gpdb.take("work_schema"),
        tables: Table::some(gpdb.require("tables")?, table)?,
    };
    [from, sources, targets, top].iter().try_for_each(Section::finish)?;
    Ok(Settings { version: Version::Three, connection: gpdb, source, input, target, pace })
}

fn only(list: &Node) -> Result<Section<'_>> {
    match list.items() {
        [item] => Section::of(item),
        _ => Err(list.needs("exactly one entry").remedy("give each job a file of its own")),
    }
}

/// A map whose one key says which kind of settings it holds.
fn tagged<'a>(node: &'a Node, what: &str) -> Result<&'a Node> {
    match node.entries()? {
        [entry] => Ok(entry),
        _ => Err(node.needs(&format!("exactly one key, {what}"))),
    }
}

fn option(mut option: Section, notes: &mut Vec<String>) -> Result<()> {
    option.refuse(&["alert"], NO_ALERT)?;
    let mut schedule = option.section("schedule")?;
    schedule.tuning(&["retry_interval", "max_retries"], notes);
    schedule.refuse(TIMERS, NO_TIMERS)?;
    schedule.finish().and(option.finish())
}

fn contents<'a>(from: &mut Section<'a>, is_file: bool) -> Result<Input<'a>> {
    let key = if is_file { None } else { from.take("key_content") };
    let value = if is_file { "content" } else { "value_content" };
    let value = if key.is_some() { from.take(value) } else { Some(from.require(value)?) };
    Ok(Input {
        key: key.map(content).transpose()?,
        value: value.map(content).transpose()?,
        meta: from.take("meta").map(content).transpose()?,
        encoding: from.take("encoding"),
    })
}

fn content(block: &Node) -> Result<Content<'_>> {
    let format = tagged(block, "the format")?;
    let mut syntax = Syntax::named(&format.key, format)?;
    let mut options = Section::of(format)?;
    if syntax == Syntax::Json && options.flag("is_jsonl")? {
        syntax = Syntax::JsonLines;
    }
    let mut one_column = |sql_type: &str| -> Result<Vec<Declared>> {
        let name = options.take("source_column_name");
        name.into_iter().map(|name| Declared::new(name, Some(sql_type.to_owned()))).collect()
    };
    let columns = match syntax {
        Syntax::Avro => one_column("json")?,
        Syntax::Binary => one_column("bytea")?,
        Syntax::Json | Syntax::JsonLines => Declared::list(options.list("column"), Version::Three)?,
        Syntax::Csv | Syntax::Delimited => Declared::list(options.list("columns"), Version::Three)?,
    };
    Ok(Content { block, syntax, columns, options })
}

fn table(node: &Node) -> Result<Table<'_>> {
    let mut keys = Section::of(node)?;
    keys.refuse(&["transformer"], NO_PLUGINS)?;
    let (mode, matching) = match keys.take("mode") {
        None => (Mode::Append, None),
        Some(word @ Node { content: Shape::Scalar { .. }, .. }) => (word.choose(MODES)?, None),
        Some(block) => {
            let entry = tagged(block, "the mode")?;
            let mode = MODES.iter().find(|(name, _)| *name == entry.key);
            let (_, mode) = mode.ok_or_else(|| block.needs("`insert`, `update` or `merge`"))?;
            (*mode, Some(Section::of(entry)?))
        }
    };
    Ok(Table { keys, mode, matching })
}

fn pace<'a>(
    mut task: Section<'a>,
    error_limit: Option<&'a Node>,
    notes: &mut Vec<String>,
) -> Result<Pace<'a>> {
    let mut batch = task.section("batch_size")?;
    batch.tuning(&["idle_duration_ms"], notes);
    let pace = Pace {
        error_limit,
        rows: batch.take("max_count"),
        interval: batch.take("interval_ms"),
        prepare: task.take("prepare_statement"),
        post_batch: task.take("window_statement"),
        batches: task.take("window_size"),
        teardown: task.take("teardown_statement"),
    };
    batch.finish().and(task.finish()).map(|()| pace)
}

//! The source `tail`.

use std::io::ErrorKind;

use rowfeed_model::Result;
use rowfeed_model::job::{FileOptions, FileStart, Job};

use super::{Input, parser};
use crate::document::Node;
use crate::environment::has_reference;
use crate::fluentd::plugin::{self, Plugin};
use crate::fluentd::step::{Change, Step};
use crate::sql;

const PATH: &str = "meta('file')";

const TUNING: &[&str] = &[
    "refresh_interval",
    "rotate_wait",
    "follow_inodes",
    "read_lines_limit",
    "read_bytes_limit_per_second",
    "enable_watch_timer",
    "enable_stat_watcher",
    "open_on_every_update",
    "skip_refresh_on_startup",
    "pos_file_compaction_interval",
    "multiline_flush_interval",
];

pub fn lower(plugin: &mut Plugin, notes: &mut Vec<String>) -> Result<Input<'static>> {
    plugin.tuning(TUNING, notes);
    plugin.refuse_on(&["emit_unmatched_lines"], "take it out: such lines are kept as rejects")?;
    plugin.refuse(&["max_line_size", "limit_recently_modified"], "take it out to load them all")?;
    let from = paths(plugin.require("path")?)?;
    let mut files = FileOptions {
        exclude: plugin.take("exclude_path").map_or(Ok(Vec::new()), paths)?,
        from_end: !plugin.is_on("read_from_head")?,
        ..FileOptions::default()
    };
    if let Some(node) = plugin.take("pos_file") {
        take_over(node, &mut files, notes)?;
    }
    let mut job = Job { from, files, follow: true, ..Job::default() };
    job.format.encoding = encoding(plugin)?;
    let (mut steps, event) = parser::lower(plugin, &mut job, notes)?;

    let tag = plugin.required("tag")?;
    let dotted = format!(r"ltrim(regexp_replace({PATH}, '[/.]+', '.', 'g'), '.')");
    let value = match tag.split_once('*') {
        Some((before, after)) => {
            format!("{} || {dotted} || {}", sql::text(before), sql::text(after))
        }
        None => sql::text(&tag),
    };
    let set = Vec::from_iter(plugin.string("path_key")?.map(|key| (key, PATH.to_owned())));
    steps.push(Step::Change(Change { tag: Some(value), set, ..event }));
    let stream = Some(tag.clone());
    let tag = Some(tag).filter(|tag| !tag.contains('*') && !has_reference(tag));
    Ok(Input { job, steps, tag, stream, ..Input::default() })
}

fn paths(node: &Node) -> Result<Vec<String>> {
    let paths = plugin::words(node)?;
    if paths.iter().any(|path| path.contains('%')) {
        return Err(node
            .error("a date in a path is not supported")
            .remedy("write `*` in its place"));
    }
    Ok(paths)
}

/// Records are always UTF-8, so only the file's own encoding matters.
fn encoding(plugin: &mut Plugin) -> Result<Option<String>> {
    let name = plugin.either("from_encoding", "encoding").map(Node::text).transpose()?;
    Ok(name.and_then(|name| match name.to_ascii_lowercase().as_str() {
        "utf-8" | "ascii-8bit" | "binary" => None,
        "cp932" => Some("windows-31j".to_owned()),
        label => Some(label.to_owned()),
    }))
}

/// Starts where Fluentd stopped. What it has not seen is unread, so nothing else is passed over.
fn take_over(node: &Node, files: &mut FileOptions, notes: &mut Vec<String>) -> Result<()> {
    let text = match std::fs::read(node.text()?) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        Err(cause) if cause.kind() == ErrorKind::NotFound => String::new(),
        Err(cause) => return Err(node.error(format!("cannot read this file: {cause}"))),
    };
    let entry = |line: &str| {
        let mut parts = line.rsplitn(3, '\t');
        let mut number = || u64::from_str_radix(parts.next()?, 16).ok();
        let (inode, offset) = (number()?, number()?);
        let path = parts.next()?.to_owned();
        // The greatest offset marks a file that is no longer watched.
        (offset != u64::MAX).then_some(FileStart { path, inode, offset })
    };
    files.start_at = text.lines().filter_map(entry).collect();
    files.from_end &= text.is_empty();
    notes.push(node.note("counts only at the first start: positions are kept in the target"));
    Ok(())
}

//! Tells the kinds of job file from each other, and from data.

use std::path::Path;

use serde_json::{Map, Value};

use crate::document::Node;

/// A JSON file larger than this is data.
const MAX_JSON_JOB_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Native,
    /// Embulk's, or Treasure Data's variants of it.
    Embulk,
    Fluentd,
    /// Greenplum Streaming Server's.
    Gpss,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FluentdSyntax {
    /// Whichever the file shows.
    Either,
    /// That of Fluentd 0.10 and `--use-v0-config`.
    V0,
}

impl Kind {
    pub(crate) fn of(root: &Node) -> Self {
        let has = |keys: &[&str]| keys.iter().any(|key| root.child(key).is_some());
        let bare_input = has(&["type", "parser", "path_prefix", "out"]);
        if has(&["in", "config"]) || (bare_input && !has(&["from", "to", "outputs"])) {
            Self::Embulk
        } else {
            Self::Native
        }
    }
}

/// Whether a path names a job file rather than data. YAML and configs are never data.
pub fn is_job_file(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    match extension.to_str() {
        Some("yml" | "yaml" | "liquid" | "conf") => true,
        Some("json") => lone_object(path).is_some_and(|root| is_embulk(&root) || is_native(&root)),
        _ => false,
    }
}

fn lone_object(path: &Path) -> Option<Map<String, Value>> {
    // Reading a pipe would take its data away from the load.
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_JSON_JOB_BYTES)?;
    let text = std::fs::read_to_string(path).ok()?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()
}

fn is_embulk(root: &Map<String, Value>) -> bool {
    let wrapped = root.get("config").and_then(Value::as_object).filter(|_| root.len() == 1);
    let root = wrapped.unwrap_or(root);
    let input = root.get("in").and_then(Value::as_object);
    let keys = input.unwrap_or(root);
    keys.get("parser").is_some_and(Value::is_object)
        || (keys.contains_key("type") && keys.contains_key("path_prefix"))
        || (input.is_some() && keys.contains_key("type") && root.contains_key("out"))
}

/// `from` and `to` alone prove nothing: an email or a redirect has them too.
fn is_native(root: &Map<String, Value>) -> bool {
    let is_target = |to: &str| to == "-" || (to.contains("://") && !to.starts_with("http"));
    let shapes_rows = ["table", "sql", "fields", "columns", "outputs", "$schema"];
    let target = root.get("to").and_then(Value::as_str).is_some_and(is_target);
    match root.contains_key("from") {
        true => target || shapes_rows.iter().any(|key| root.contains_key(*key)),
        false => target && root.contains_key("table"),
    }
}

//! Standard output, files, and the files that mirror tables.

mod exactly_once;
mod export;
mod forms;
mod templates;

use std::fs;
use std::ops::Range;

use crate::support::{Scene, lines};

#[track_caller]
fn read(scene: &Scene, name: &str) -> String {
    fs::read_to_string(scene.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
}

fn length(scene: &Scene, name: &str) -> u64 {
    fs::metadata(scene.path(name)).map_or(0, |found| found.len())
}

/// JSON lines with these ids.
fn ids(ids: Range<u32>) -> String {
    lines(ids, |id| format!(r#"{{"id":{id}}}"#))
}

/// Compares long texts, and shows only the first line that differs.
#[track_caller]
fn assert_same_lines(found: &str, expected: &str) {
    for (number, (found, expected)) in (1..).zip(found.lines().zip(expected.lines())) {
        assert_eq!(found, expected, "line {number}");
    }
    assert_eq!(found.len(), expected.len(), "one ends early");
}

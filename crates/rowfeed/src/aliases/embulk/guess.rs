//! What both tools' `guess` finds in a seed's files.

use std::path::Path;

use rowfeed_engine::Sample;
use rowfeed_import::embulk::{self, Compression, Findings, FoundColumn, Syntax};
use rowfeed_model::job::{FormatOptions, Job};
use rowfeed_model::{Error, Result, Stop, Value};

use super::Config;
use crate::commands::guess::survey;

/// How many values of a column must fit its time format.
const TEXTS_KEPT: usize = 1000;

/// The text of the completed job file.
pub fn complete(seed: &Config, syntax: Syntax, stop: &Stop) -> Result<String> {
    let overrides = seed.overrides();
    let job = embulk::seed(&seed.file, &overrides)?;
    let (sample, format) = survey(&job, stop).or_else(|error| headless(job, stop).ok_or(error))?;
    let compression = sample.chunks.first().and_then(|it| Compression::of_name(&it.origin.name));
    let findings = Findings { format, compression, columns: columns(&sample) };
    embulk::guess(&seed.file, &overrides, &findings, syntax)
}

/// A load refuses a first line that looks like data. A guess, which somebody reads, may take it so.
fn headless(mut job: Job, stop: &Stop) -> Option<(Sample, FormatOptions)> {
    job.format.header.get_or_insert(false);
    survey(&job, stop).ok().filter(|(_, format)| format.width > Some(1))
}

pub fn save(text: &str, path: &Path) -> Result<()> {
    std::fs::write(path, text)
        .map_err(|cause| Error::fatal(format!("cannot write {}: {cause}", path.display())))
}

fn columns(sample: &Sample) -> Vec<FoundColumn> {
    let found = |(name, ty)| FoundColumn { name, ty, ..FoundColumn::default() };
    let mut columns: Vec<_> = sample.fields().into_iter().map(found).collect();
    sample.each_record(|record| {
        for (place, field) in record.unwrap_or_default().iter().enumerate() {
            // Most records have every field, in order.
            let in_place = columns.get(place).is_some_and(|column| column.name == field.name);
            let mut rest = columns.iter_mut().skip(if in_place { place } else { 0 });
            let Some(column) = rest.find(|column| column.name == field.name) else { continue };
            if let Value::Untyped(_, spelling) = field.value {
                column.spelling = spelling;
            }
            if let Value::Text(text) | Value::Untyped(text, _) = field.value
                && !text.trim().is_empty()
                && column.texts.len() < TEXTS_KEPT
            {
                column.texts.push(text.to_owned());
            }
        }
    });
    columns
}

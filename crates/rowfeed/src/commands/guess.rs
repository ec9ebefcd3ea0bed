//! `guess`.

use rowfeed_engine::Sample;
use rowfeed_format::Layout;
use rowfeed_model::job::{Column, FormatOptions, Job};
use rowfeed_model::{Error, Result, Stop};

use super::jobs;
use crate::{Exit, console};

pub fn run(mut job: Job, stop: &Stop) -> Result<Exit> {
    let sample = jobs::sample(&job, stop)?;
    sample.notes.iter().for_each(|note| console::note(note));
    job.format = detected(&sample, &job.format)?;
    let fields = sample.fields().into_iter();
    job.fields = fields.map(|(name, ty)| Column { name, ty, ..Column::default() }).collect();
    let table = jobs::default_table(&job);
    for output in &mut job.outputs {
        output.table = output.table.take().or_else(|| table.clone());
    }
    let shareable = rowfeed_import::share(job)?;
    shareable.notes.iter().for_each(|note| console::note(note));
    console::print(shareable.yaml.trim_end());
    Ok(Exit::Done)
}

/// How the sample's first file is written.
pub fn detected(sample: &Sample, given: &FormatOptions) -> Result<FormatOptions> {
    let first = sample
        .chunks
        .first()
        .ok_or_else(|| Error::fatal("the input has no record to guess from"))?;
    let layout = Layout::restore(&first.origin.decoder.saved(), given)?;
    Ok(FormatOptions { encoding: given.encoding.clone(), ..layout.options() })
}

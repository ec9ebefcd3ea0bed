//! `guess`.

use rowfeed_engine::Sample;
use rowfeed_model::job::{Column, Format, FormatOptions, Job, RowShape};
use rowfeed_model::{Error, Result, Stop};

use super::Task;
use crate::{Exit, console};

pub fn run(task: &Task, stop: &Stop) -> Result<Exit> {
    let mut job = task.with_tables();
    // A database says what its tables hold, which leaves nothing to guess.
    if job.source_database().is_none() {
        let (sample, format) = survey(&task.job, stop)?;
        let fields = sample.fields().into_iter();
        job.fields = fields.map(|(name, ty)| Column { name, ty, ..Column::default() }).collect();
        job.format = format;
    }
    let shareable = rowfeed_import::share(job)?;
    shareable.notes.iter().for_each(|note| console::note(note));
    console::print(shareable.yaml.trim_end());
    Ok(Exit::Done)
}

/// The start of the job's input, and how its first file is written.
pub fn survey(job: &Job, stop: &Stop) -> Result<(Sample, FormatOptions)> {
    let read = |format| Task::new(Job { format, ..job.clone() }).sample(stop);
    let mut sample = read(job.format.clone())?;
    if format_of(&sample).is_some_and(|it| it.format == Some(Format::Msgpack))
        && misfit(&sample).1 > 0
    {
        let others = array_rows(&job.format).filter_map(|format| read(format).ok());
        let best = others.filter(|other| !other.chunks.is_empty()).min_by_key(misfit);
        sample = best.filter(|best| misfit(best) < misfit(&sample)).unwrap_or(sample);
    }
    sample.notes.iter().for_each(|note| console::note(note));
    let format = format_of(&sample).ok_or_else(|| {
        Error::fatal(format!("{} has no record to guess from", job.from.join(", ")))
    })?;
    Ok((sample, format))
}

fn format_of(sample: &Sample) -> Option<FormatOptions> {
    Some(sample.chunks.first()?.origin.decoder.options())
}

/// The readings that a load does not try by itself: rows that are arrays, in one array or not.
fn array_rows(given: &FormatOptions) -> impl Iterator<Item = FormatOptions> {
    let allowed = [true, false].into_iter().filter(|&it| given.in_array != Some(!it));
    allowed.map(|it| FormatOptions { rows: RowShape::Array, in_array: Some(it), ..given.clone() })
}

/// Less is better. Any array of records also reads as a single row, so one row proves little.
fn misfit(sample: &Sample) -> (bool, usize) {
    let (mut good, mut bad) = (0, 0);
    sample.each_record(|record| if record.is_ok() { good += 1 } else { bad += 1 });
    (good < 2, bad)
}

//! The start of a source, read as if nothing had been loaded.

use std::time::Duration;

use bumpalo::Bump;
use rowfeed_model::source::{Chunk, Feed, History, Position, Report, Source};
use rowfeed_model::{Error, ErrorKind, Field, Flaw, Result, Stop, Type};

use crate::shape::Needs;

/// About as much as a load infers its types from.
const SAMPLE_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Sample {
    pub chunks: Vec<Chunk>,
    pub notes: Vec<String>,
}

impl Sample {
    pub fn take(source: &mut dyn Source, stop: &Stop) -> Result<Self> {
        let mut taker = Taker { sample: Self::default(), bytes: 0, history: History::new(), stop };
        match source.read(&mut taker) {
            Err(error) if error.kind != ErrorKind::Stopped || stop.is_requested() => Err(error),
            _ => Ok(taker.sample),
        }
    }

    pub fn each_record(&self, mut each: impl FnMut(Result<&[Field<'_>], Flaw>)) {
        for chunk in &self.chunks {
            chunk.origin.decoder.decode(&chunk.bytes, &Bump::new(), &mut |_, record| each(record));
        }
    }

    /// The fields of its records, each with the type that its values have if any has one.
    pub fn fields(&self) -> Vec<(String, Option<Type>)> {
        let mut seen = Needs::default();
        self.each_record(|record| {
            for field in record.unwrap_or_default() {
                seen.add(field.name).observe(field.value);
            }
        });
        seen.added.into_iter().map(|column| (column.field, column.ty)).collect()
    }
}

struct Taker<'a> {
    sample: Sample,
    bytes: usize,
    history: History,
    stop: &'a Stop,
}

impl Feed for Taker<'_> {
    fn history(&self) -> &History {
        &self.history
    }

    fn claim(&mut self, lanes: &[&str]) -> Result<Vec<Vec<Option<Position>>>> {
        Ok(vec![vec![None]; lanes.len()])
    }

    fn restart(&mut self, _: &str) {}

    fn send(&mut self, chunk: Chunk) -> Result<()> {
        self.bytes += chunk.bytes.len();
        self.sample.chunks.push(chunk);
        if self.bytes < SAMPLE_BYTES { Ok(()) } else { Err(Error::stopped()) }
    }

    fn committed(&self, _: &str) -> u64 {
        0
    }

    fn is_lost(&self, _: &str) -> bool {
        false
    }

    fn wait(&mut self, duration: Duration) -> Result<()> {
        // A source waits once it has given all that is there now.
        if duration.is_zero() { self.stop.sleep(duration) } else { Err(Error::stopped()) }
    }

    fn report(&mut self, report: Report) {
        if let Report::Note(note) = report {
            self.sample.notes.push(note);
        }
    }
}

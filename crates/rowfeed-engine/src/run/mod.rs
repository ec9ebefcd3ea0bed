//! Runs a job to its end.
//!
//! There is one way to recover, from an outage, a lost reply or a rival process alike: drop all
//! that is in flight, read the stored positions, and have the source start again from them.

mod feed;
mod flow;
mod hooks;
mod lanes;
mod queue;
mod tolerance;
mod track;
mod writer;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use foldhash::HashSet;
use rowfeed_model::source::{Extent, Report, Source};
use rowfeed_model::{Error, ErrorKind, Result, Stop};

use crate::{Counts, Pipeline, Reject};
use track::Track;
use writer::Writer;

const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_secs(5);

/// Hears what a job does, from any of its threads.
pub type Observer<'a> = &'a (dyn Fn(Event<'_>) + Sync);

pub enum Event<'a> {
    Report(Report),
    /// How many records have been read and written so far, committed or not.
    Records(u64),
    /// A bad record of an output that has nowhere to keep it.
    Unkept(&'a Reject),
    Retrying {
        error: &'a Error,
        delay: Duration,
    },
}

/// What a run committed, and why it ended early if it did.
pub struct Outcome {
    pub outputs: Vec<OutputSummary>,
    pub error: Option<Error>,
}

#[derive(Clone, Default)]
pub struct OutputSummary {
    /// The table and its database, or the stream. Empty until the target has been reached.
    pub place: String,
    /// The database that keeps its rejects.
    pub database: Option<String>,
    pub counts: Counts,
    /// The first few.
    pub rejects: Vec<Reject>,
}

impl OutputSummary {
    pub(crate) fn add_examples(&mut self, rejects: &[Reject]) {
        const EXAMPLES: usize = 3;
        let room = EXAMPLES.saturating_sub(self.rejects.len());
        self.rejects.extend(rejects.iter().take(room).cloned());
    }
}

/// What outlives an attempt.
struct Run<'p> {
    pipeline: &'p Pipeline,
    observer: Observer<'p>,
    stop: &'p Stop,
    extent: Extent,
    shares_lanes: bool,
    /// Tells this run's locks from any other's.
    id: String,
    halt: Mutex<Option<Halt>>,
}

/// A bad record at which a strict output stops the job, once all before it is committed.
#[derive(Clone, PartialEq)]
struct Halt {
    lane: String,
    offset: u64,
    error: Error,
}

impl Run<'_> {
    /// Whether everything commits at the end, or nothing does.
    fn is_all_or_nothing(&self) -> bool {
        self.extent == Extent::Once || self.pipeline.replaces()
    }

    fn halt(&self) -> MutexGuard<'_, Option<Halt>> {
        self.halt.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the error that has the run start over, this time to read only up to the reject.
    fn halt_at(&self, reject: &Reject, error: Error) -> Error {
        if self.is_all_or_nothing() {
            return error;
        }
        *self.halt() = Some(Halt { lane: reject.lane.clone(), offset: reject.offset, error });
        Error::transient("a record is bad, so only those before it are loaded")
    }
}

impl Pipeline {
    pub fn run(&self, source: &mut dyn Source, observer: Observer<'_>, stop: &Stop) -> Outcome {
        let id = format!("{}:{}", std::process::id(), self.started);
        let run = Run {
            pipeline: self,
            observer,
            stop,
            extent: source.extent(),
            shares_lanes: source.shares_lanes(),
            id,
            halt: Mutex::default(),
        };
        let mut tracks: Vec<Track> =
            (0..self.outlets.len()).map(|at| Track::new(self, at)).collect();
        let result = run.start(source, &mut tracks).and_then(|()| Track::check_none_lost(&tracks));
        let failures = tracks.iter().filter_map(|track| track.hooks.end(self).err());
        let result = failures.fold(result, |result, failure| {
            if result.is_err() {
                observer(Event::Report(Report::Note(failure.to_string())));
            }
            result.and(Err(failure))
        });
        Outcome { outputs: tracks.into_iter().map(Track::summary).collect(), error: result.err() }
    }
}

impl Run<'_> {
    fn start(&self, source: &mut dyn Source, tracks: &mut [Track]) -> Result<()> {
        if self.extent == Extent::Endless && self.pipeline.replaces() {
            return Err(Error::usage("a replace must read all of its input, and this has no end")
                .remedy("drop --follow, or use --mode upsert"));
        }
        // A listener reports from its own threads, also while no target can be reached.
        let (reports, reported) = crossbeam_channel::unbounded();
        let (end, observer) = (reports.clone(), self.observer);
        std::thread::scope(|scope| {
            scope.spawn(move || {
                reported.iter().map_while(|it| it).for_each(|it| observer(Event::Report(it)))
            });
            let started =
                source.start(self.stop, Arc::new(move |report| _ = reports.send(Some(report))));
            let result = started.and_then(|()| self.persist(source, tracks));
            end.send(None).ok();
            result
        })
    }

    /// Tries until the source ends, or an error comes that waiting cannot mend.
    fn persist(&self, source: &mut dyn Source, tracks: &mut [Track]) -> Result<()> {
        let committed =
            |tracks: &[Track]| tracks.iter().map(|it| it.lanes.committed.read()).sum::<u64>();
        let mut sent = HashSet::default();
        let mut delay = FIRST_DELAY;
        loop {
            let (before, halt) = (committed(tracks), self.halt().clone());
            let started =
                tracks.iter_mut().try_for_each(|it| it.hooks.start(self.pipeline, self.stop));
            let attempt =
                started.and_then(|()| Writer::open(self, tracks)).and_then(|writer| match writer {
                    Some(writer) => flow::run(self, writer, source, &mut sent),
                    None => Ok(()),
                });
            let Err(error @ Error { kind: ErrorKind::Transient, .. }) = attempt else {
                return attempt.map_err(Error::not_a_rows);
            };
            // Starting over to stop short of a bad record is no failure, and needs no wait.
            if *self.halt() != halt {
                continue;
            }
            if committed(tracks) > before {
                delay = FIRST_DELAY;
            }
            (self.observer)(Event::Retrying { error: &error, delay });
            if self.stop.sleep(delay).is_err() {
                let when = match tracks.iter().any(|track| track.lanes.in_doubt) {
                    true => "stopped without knowing whether the last commit went through",
                    false => "stopped while waiting",
                };
                return Err(Error { kind: ErrorKind::Fatal, ..error }.context(when));
            }
            delay = LONGEST_DELAY.min(delay * 2);
        }
    }
}

//! `load` and `run`.

use std::thread;

use rowfeed_connectors::file;
use rowfeed_engine::{Outcome, Pipeline};
use rowfeed_model::job::Job;
use rowfeed_model::source::{Extent, Source};
use rowfeed_model::{Error, ErrorKind, Result, Stop};

use super::jobs;
use crate::Exit;
use crate::console::Progress;

type Ready = (Pipeline, Box<dyn Source>);

/// No job starts unless all are sound. Those that end run in order, up to the first that fails,
/// and then those without end run side by side.
pub fn run(jobs: Vec<Job>, stop: &Stop) -> Result<Exit> {
    let ready = jobs.iter().map(|job| {
        let source = file::open(job)?;
        Ok((jobs::compile(job)?, source))
    });
    let ready: Vec<Ready> = ready.collect::<Result<_>>()?;
    let (endless, finite): (Vec<Ready>, Vec<Ready>) =
        ready.into_iter().partition(|(_, source)| source.extent() == Extent::Endless);

    let mut exit = Exit::Done;
    for job in finite {
        exit = exit.max(run_one(job, true, stop));
        if exit >= Exit::Failed {
            return Ok(exit);
        }
    }
    let is_alone = endless.len() == 1;
    Ok(thread::scope(|scope| {
        let running: Vec<_> = endless
            .into_iter()
            .map(|job| scope.spawn(move || run_one(job, is_alone, stop)))
            .collect();
        running.into_iter().map(|job| job.join().unwrap_or(Exit::Failed)).fold(exit, Exit::max)
    }))
}

fn run_one((pipeline, mut source): Ready, with_bar: bool, stop: &Stop) -> Exit {
    let progress = Progress::start(with_bar);
    let Outcome { outputs, error } =
        pipeline.run(&mut *source, &|event| progress.hear(event), stop);
    progress.summarise(&outputs, error.is_none());

    let has_rejects = outputs.iter().any(|output| output.counts.rejected > 0);
    let finished = if has_rejects { Exit::Rejects } else { Exit::Done };
    match error {
        None => finished,
        // Without a request, it is the reader of standard output that has had enough.
        Some(Error { kind: ErrorKind::Stopped, .. }) if !stop.is_requested() => finished,
        Some(Error { kind: ErrorKind::Stopped, .. }) if source.extent() == Extent::Endless => {
            finished
        }
        Some(Error { kind: ErrorKind::Stopped, .. }) => Exit::report(
            &Error::fatal("stopped before the end of the input")
                .remedy("run the same command again: it loads what is not yet committed"),
        ),
        Some(error) => Exit::report(&error),
    }
}

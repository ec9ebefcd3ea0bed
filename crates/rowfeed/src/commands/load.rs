//! `load` and `run`.

use std::thread;

use rowfeed_engine::{Outcome, Pipeline};
use rowfeed_model::source::{Extent, Source};
use rowfeed_model::{Error, ErrorKind, Result, Stop};

use super::Task;
use crate::Exit;
use crate::console::Progress;

struct Ready {
    source: Box<dyn Source>,
    pipeline: Pipeline,
    again: bool,
}

/// No job starts unless all are sound. Those that end run in order, and then those without end
/// run side by side. The first to fail stops them all.
pub fn run(tasks: Vec<Task>, stop: &Stop) -> Result<Exit> {
    let ready = tasks.into_iter().map(|task| {
        Ok(Ready { source: task.source()?, pipeline: task.compile()?, again: task.job.again })
    });
    let ready: Vec<Ready> = ready.collect::<Result<_>>()?;
    let (endless, finite): (Vec<Ready>, Vec<Ready>) =
        ready.into_iter().partition(|job| job.source.extent() == Extent::Endless);

    let mut exit = Exit::Done;
    for job in finite {
        exit = exit.max(run_one(job, true, stop));
        if exit >= Exit::Failed {
            return Ok(exit);
        }
    }
    let is_alone = endless.len() == 1;
    let run_beside = |job| {
        let exit = run_one(job, is_alone, stop);
        if exit >= Exit::Failed {
            stop.request();
        }
        exit
    };
    Ok(thread::scope(|scope| {
        let running: Vec<_> =
            endless.into_iter().map(|job| scope.spawn(move || run_beside(job))).collect();
        running.into_iter().map(|job| job.join().unwrap_or(Exit::Failed)).fold(exit, Exit::max)
    }))
}

fn run_one(Ready { mut source, pipeline, again }: Ready, with_bar: bool, stop: &Stop) -> Exit {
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
        Some(Error { kind: ErrorKind::Stopped, .. }) => {
            let remedy = match again {
                true => "go on without --again, which would load the committed part once more",
                false => "run the same command again: it loads what is not yet committed",
            };
            Exit::report(&Error::fatal("stopped before the end of the input").remedy(remedy))
        }
        Some(error) => Exit::report(&error),
    }
}

//! `check`.

use rowfeed_engine::Sample;
use rowfeed_model::source::Finding;
use rowfeed_model::{ErrorKind, Stop};

use super::Task;
use crate::{Exit, console};

pub fn run(tasks: &[Task], stop: &Stop) -> Exit {
    let (mut exit, mut problems) = (Exit::Done, 0);
    for task in tasks {
        for finding in task.notes.iter().cloned().map(Finding::Note).chain(findings(task, stop)) {
            console::print(&match finding {
                Finding::Fine(what) => format!("ok       {what}"),
                Finding::Note(note) => format!("note     {note}"),
                Finding::Problem(error) => {
                    problems += 1;
                    exit = exit.max(if error.kind == ErrorKind::Usage {
                        Exit::Usage
                    } else {
                        Exit::Failed
                    });
                    format!("problem  {}", error.to_string().replace('\n', "\n       "))
                }
            });
        }
    }
    console::status(&format!("found {}", console::counted(problems, "problem")));
    exit
}

fn findings(task: &Task, stop: &Stop) -> Vec<Finding> {
    // If the source cannot be opened, sampling says why.
    let mut findings = task.source().map(|source| source.check(stop)).unwrap_or_default();
    let has_problem = findings.iter().any(|it| matches!(it, Finding::Problem(_)));
    let (sample, read) = match task.sample(stop) {
        Ok(sample) if sample.chunks.is_empty() => {
            let note = "the input holds no record now, so none could be tried";
            (sample, Some(Finding::Note(note.to_owned())))
        }
        Ok(sample) => (sample, Some(Finding::Fine("the input can be read".to_owned()))),
        // A source that has named its problems would only repeat the first.
        Err(error) => (Sample::default(), (!has_problem).then_some(Finding::Problem(error))),
    };
    findings.extend(read);
    findings.extend(sample.notes.iter().cloned().map(Finding::Note));
    match task.compile() {
        Ok(pipeline) => findings.extend(pipeline.check(&sample, stop)),
        Err(error) => findings.push(Finding::Problem(error)),
    }
    findings
}

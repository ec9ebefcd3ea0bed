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
    let (sample, first) = match task.sample(stop) {
        Ok(sample) if sample.chunks.is_empty() => {
            let note = "the input holds no record now, so none could be tried";
            (sample, Finding::Note(note.to_owned()))
        }
        Ok(sample) => (sample, Finding::Fine("the input can be read".to_owned())),
        Err(error) => (Sample::default(), Finding::Problem(error)),
    };
    let mut findings = vec![first];
    findings.extend(sample.notes.iter().cloned().map(Finding::Note));
    match task.compile() {
        Ok(pipeline) => findings.extend(pipeline.check(&sample, stop)),
        Err(error) => findings.push(Finding::Problem(error)),
    }
    findings
}

//! What each command does.

pub mod check;
mod fit;
pub mod guess;
pub mod load;
mod positions;
pub mod preview;
mod rejects;
mod slots;
mod task;
mod topics;
mod verify;

use rowfeed_engine::{Kept, Selection};
use rowfeed_model::{Error, Result, Stop};

pub use task::{Task, default_url, is_database, url_from_environment};

use crate::cli::{Command, Scope};
use crate::{Exit, console};

pub fn execute(command: Command, stop: &Stop) -> Result<Exit> {
    match command {
        Command::Load { sources, flags } => {
            load::run(vec![Task::from_flags(sources, &flags)?], stop)
        }
        Command::Run { files, overrides } => load::run(Task::from_files(&files, &overrides)?, stop),
        Command::Preview { job, rows } => preview::run(&Task::from_either(job)?, rows, stop),
        Command::Check(job) => Ok(check::run(&Task::from_either(job)?, stop)),
        Command::Verify(job) => verify::run(&Task::from_either(job)?, stop),
        Command::Detach { source, slot, scope } => {
            slots::detach(&source, slot.as_deref(), &scope, stop)
        }
        Command::Guess { sources, flags } => guess::run(&Task::from_flags(sources, &flags)?, stop),
        Command::Convert { file, from, to, table, variables } => {
            let variables = variables.property;
            let overrides =
                rowfeed_import::Overrides { from, to, table, variables, ..Default::default() };
            let converted = rowfeed_import::convert(&file, &overrides)?;
            converted.notes.iter().for_each(|note| console::note(note));
            console::print(converted.yaml.trim_end());
            Ok(Exit::Done)
        }
        Command::Rejects(command) => rejects::run(command, stop),
        Command::Positions(command) => positions::run(command, stop),
        Command::Alias(alias) => alias.execute(stop),
    }
}

impl Scope {
    fn url(&self) -> String {
        self.to.clone().unwrap_or_else(default_url)
    }

    fn open(&self, stop: &Stop) -> Result<Kept> {
        let selection = Selection { table: self.table.clone(), job: self.name.clone() };
        let url = self.url();
        if !is_database(&url) {
            return Err(Error::usage("this command works on a database, and the target is none")
                .remedy("a file target's rejects are in FILE.rejects.jsonl"));
        }
        Kept::open(&*rowfeed_connectors::target(&url)?, &selection, stop)
    }
}

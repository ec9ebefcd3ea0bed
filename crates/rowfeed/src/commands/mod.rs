//! What each command does.

mod check;
mod guess;
mod jobs;
mod load;
mod positions;
mod preview;
mod rejects;

use rowfeed_engine::{Kept, Selection};
use rowfeed_model::{Result, Stop};

use crate::cli::{Command, Scope};
use crate::{Exit, console};

pub fn execute(command: Command, stop: &Stop) -> Result<Exit> {
    match command {
        Command::Load { sources, flags } => {
            load::run(vec![jobs::from_flags(sources, &flags)], stop)
        }
        Command::Run { files, overrides } => {
            let jobs = files.iter().map(|file| Ok(jobs::from_file(file, &overrides)?.job));
            load::run(jobs.collect::<Result<_>>()?, stop)
        }
        Command::Preview { job, rows } => preview::run(jobs::from_either(job)?, rows, stop),
        Command::Check(job) => Ok(check::run(jobs::from_either(job)?, stop)),
        Command::Guess { sources, flags } => guess::run(jobs::from_flags(sources, &flags), stop),
        Command::Convert { file, from, to, table } => {
            let overrides = rowfeed_import::Overrides { from, to, table, ..Default::default() };
            let converted = rowfeed_import::convert(&file, &overrides)?;
            converted.notes.iter().for_each(|note| console::note(note));
            console::print(converted.yaml.trim_end());
            Ok(Exit::Done)
        }
        Command::Rejects(command) => rejects::run(command, stop),
        Command::Positions(command) => positions::run(command, stop),
    }
}

impl Scope {
    fn url(&self) -> String {
        self.to.clone().unwrap_or_else(jobs::default_url)
    }

    fn open(&self, stop: &Stop) -> Result<Kept> {
        let selection = Selection { table: self.table.clone(), job: self.name.clone() };
        Kept::open(&*rowfeed_connectors::target(&self.url())?, &selection, stop)
    }
}

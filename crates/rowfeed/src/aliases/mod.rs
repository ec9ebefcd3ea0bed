//! Other tools' command lines, with their own flags and layouts, over rowfeed's commands.

mod embulk;
mod fluentd;
mod gpkafka;

use std::ffi::OsString;
use std::path::Path;

use clap::Subcommand;
use rowfeed_model::{Result, Stop};

use crate::{Exit, console};

#[derive(Subcommand)]
pub enum Alias {
    /// Fluentd's command: run a config file
    Fluentd(fluentd::Fluentd),
    /// Fluentd's command: send standard input to a forward listener
    FluentCat(fluentd::Cat),
    /// Embulk's commands: guess, preview and run
    Embulk(embulk::Embulk),
    /// Treasure Data's commands: connector:guess, connector:preview and connector:issue
    Td(embulk::Td),
    /// Greenplum Streaming Server's command: load a topic
    Gpkafka(gpkafka::Gpkafka),
}

impl Alias {
    pub fn execute(self, stop: &Stop) -> Result<Exit> {
        match self {
            Self::Fluentd(command) => command.execute(stop),
            Self::FluentCat(command) => command.execute(stop),
            Self::Embulk(command) => command.execute(stop),
            Self::Td(command) => command.execute(stop),
            Self::Gpkafka(command) => command.execute(stop),
        }
    }
}

/// The process's arguments. Called through a link named `td`, they start with `rowfeed td`.
pub fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    let name = arguments.first().and_then(|program| Path::new(program).file_name()?.to_str());
    if let Some(alias) = name.filter(|name| Alias::has_subcommand(name)).map(OsString::from) {
        arguments.splice(..1, ["rowfeed".into(), alias]);
    }
    arguments
}

/// Names those of the flags that were given. They only tuned the other tool.
fn note_idle(flags: &[(&str, bool)]) {
    for (flag, _) in flags.iter().filter(|(_, is_given)| *is_given) {
        console::note(&format!("{flag} has no effect in rowfeed"));
    }
}

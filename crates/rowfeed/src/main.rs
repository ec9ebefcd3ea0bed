//! The `rowfeed` command. `cli` is what users type, `commands` what each command does, and
//! `console` what users see. `aliases` has the command lines of the tools that rowfeed replaces.

mod aliases;
mod cli;
mod commands;
mod console;
mod signals;

use std::process::ExitCode;

use clap::Parser;
use rowfeed_model::{Error, ErrorKind};

/// How a command ended, from best to worst. Scripts rely on the codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Exit {
    Done,
    Rejects,
    Failed,
    Usage,
}

impl Exit {
    /// Shows the error, and gives the exit that goes with it.
    fn report(error: &Error) -> Self {
        console::error(error);
        if error.kind == ErrorKind::Usage { Self::Usage } else { Self::Failed }
    }
}

fn main() -> ExitCode {
    let command = cli::Cli::parse_from(aliases::arguments()).command;
    let exit = signals::stop_on_signal().and_then(|stop| commands::execute(command, &stop));
    ExitCode::from(match exit.unwrap_or_else(|error| Exit::report(&error)) {
        Exit::Done => 0,
        Exit::Failed => 1,
        Exit::Usage => 2,
        Exit::Rejects => 3,
    })
}

//! `embulk`, and `td connector`, which is Embulk as a service.

mod guess;
mod preview;
mod td;

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use rowfeed_import::Overrides;
use rowfeed_import::embulk::{Syntax, last_path};
use rowfeed_model::job::{Job, Mode};
use rowfeed_model::{Error, Result, Stop};

pub use td::Td;

use super::note_idle;
use crate::cli::RunFlags;
use crate::commands::{Task, load};
use crate::{Exit, console};
use preview::Preview;

#[derive(Args)]
#[command(version)]
pub struct Embulk {
    #[command(subcommand)]
    command: Command,
    #[arg(short = 'l', long, global = true, hide = true)]
    log_level: Option<String>,
    #[arg(short = 'b', long, global = true, hide = true)]
    bundle: Option<String>,
    #[arg(short = 'X', global = true, hide = true)]
    properties: Vec<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Complete a seed file with the parser and columns that its data seems to have
    Guess {
        #[command(flatten)]
        seed: Seed,
        /// Write the result to this file too
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Show the first rows, after the parser and filters
    Preview {
        #[command(flatten)]
        config: Config,
        /// Show each column on a line of its own
        #[arg(short = 'G', long)]
        vertical: bool,
    },
    /// Load the files that are not loaded yet
    Run {
        #[command(flatten)]
        config: Config,
        /// Skip the files that Embulk has loaded: those up to this file's last_path
        #[arg(short, long, value_name = "FILE")]
        config_diff: Option<PathBuf>,
        /// Write to this database instead
        #[arg(long, value_name = "URL")]
        to: Option<String>,
        /// Write to this table instead
        #[arg(long)]
        table: Option<String>,
        #[command(flatten)]
        flags: RunFlags,
        #[arg(short, long, hide = true)]
        resume_state: Option<String>,
    },
}

#[derive(Args)]
struct Config {
    /// The job file
    file: PathBuf,
    /// Read these instead of the job file's own input
    #[arg(long, value_name = "SOURCE")]
    from: Vec<String>,
}

#[derive(Args)]
struct Seed {
    #[command(flatten)]
    config: Config,
    /// Not needed: every format is tried
    #[arg(short, long, value_name = "NAMES")]
    guess: Vec<String>,
}

impl Config {
    fn overrides(&self) -> Overrides {
        Overrides { from: self.from.clone(), ..Overrides::default() }
    }
}

impl Embulk {
    pub fn execute(self, stop: &Stop) -> Result<Exit> {
        note_idle(&[
            ("--log-level", self.log_level.is_some()),
            ("--bundle", self.bundle.is_some()),
            ("-X", !self.properties.is_empty()),
        ]);
        match self.command {
            Command::Guess { seed, output } => {
                let guessed = guess::complete(&seed.config, Syntax::Yaml, stop)?;
                console::print(guessed.trim_end());
                if let Some(output) = output {
                    guess::save(&guessed, &output)?;
                    console::status(&format!("Created '{}' file.", output.display()));
                }
            }
            Command::Preview { config, vertical } => {
                let preview = Preview::of(&config, stop)?;
                console::print(&if vertical { preview.vertical() } else { preview.embulk_table() });
            }
            Command::Run { config, config_diff, to, table, flags, resume_state } => {
                note_idle(&[("--resume-state", resume_state.is_some())]);
                let overrides = Overrides { to, table, ..config.overrides() };
                let mut tasks = Task::read(&config.file, &overrides)?;
                for Task { job, .. } in &mut tasks {
                    flags.amend(job);
                    config_diff.iter().try_for_each(|diff| take_over(job, diff))?;
                }
                return load::run(tasks, stop);
            }
        }
        Ok(Exit::Done)
    }
}

/// Starts where Embulk stopped. The file is never written: from there on, the target knows.
fn take_over(job: &mut Job, diff: &Path) -> Result<()> {
    if job.outputs.iter().any(|output| output.mode == Mode::Replace) {
        return Err(Error::usage("--config-diff cannot be used in a mode that replaces the table")
            .remedy("name the files that the table is to hold with --from"));
    }
    job.files.after = last_path(diff)?.or(job.files.after.take());
    Ok(())
}

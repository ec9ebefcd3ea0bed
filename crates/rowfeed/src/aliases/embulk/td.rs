//! `td connector:guess`, `connector:preview` and `connector:issue`.

use std::fs;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand, ValueEnum};
use rowfeed_import::Overrides;
use rowfeed_import::embulk::Syntax;
use rowfeed_model::{Error, Result, Stop};

use super::{Config, Preview, Seed, guess};
use crate::aliases::note_idle;
use crate::cli::RunFlags;
use crate::commands::{Task, load, url_from_environment};
use crate::{Exit, console};

#[derive(Args)]
#[command(version)]
pub struct Td {
    #[command(subcommand)]
    command: Command,
    #[arg(short, long, global = true, hide = true)]
    config: Option<String>,
    #[arg(short = 'k', long, global = true, hide = true)]
    apikey: Option<String>,
    #[arg(short, long, global = true, hide = true)]
    endpoint: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Complete a seed file with the parser and columns that its data seems to have
    #[command(name = "connector:guess")]
    Guess {
        #[command(flatten)]
        seed: Seed,
        /// The file to write, as JSON if its name ends in .json. An old one is kept as FILE.0
        #[arg(short, long, value_name = "FILE", default_value = "config.yml")]
        out: PathBuf,
    },
    /// Show the first rows, after the parser and filters
    #[command(name = "connector:preview")]
    Preview {
        #[command(flatten)]
        config: Config,
        /// How to show them
        #[arg(short, long, default_value = "table")]
        format: Layout,
    },
    /// Load the files that are not loaded yet
    #[command(name = "connector:issue")]
    Issue(Issue),
}

#[derive(Clone, Copy, ValueEnum)]
enum Layout {
    Table,
    Csv,
    Tsv,
    Json,
}

#[derive(Args)]
struct Issue {
    #[command(flatten)]
    config: Config,
    /// The SQLite file NAME.db or, with --to or $ROWFEED_TO, a schema there
    #[arg(long, value_name = "NAME")]
    database: String,
    /// The table to load
    #[arg(long, value_name = "NAME")]
    table: String,
    /// The column that `time` is copied from
    #[arg(long, value_name = "COLUMN")]
    time_column: Option<String>,
    /// Create the table if it is missing
    #[arg(long)]
    auto_create_table: bool,
    /// postgres://… or sqlite://FILE [default: $ROWFEED_TO]
    #[arg(long, value_name = "URL")]
    to: Option<String>,
    #[command(flatten)]
    flags: RunFlags,
    /// End with a line of status. The command waits for the load either way
    #[arg(short, long)]
    wait: bool,
    #[arg(short = 'x', long, hide = true)]
    exclude: bool,
}

impl Td {
    pub fn execute(self, stop: &Stop) -> Result<Exit> {
        note_idle(&[
            ("--config", self.config.is_some()),
            ("--apikey", self.apikey.is_some()),
            ("--endpoint", self.endpoint.is_some()),
        ]);
        match self.command {
            Command::Guess { seed, out } => guess_into(&out, &seed.config, stop)?,
            Command::Preview { config, format } => preview(&config, format, stop)?,
            Command::Issue(issue) => return issue.run(stop),
        }
        Ok(Exit::Done)
    }
}

fn guess_into(out: &Path, seed: &Config, stop: &Stop) -> Result<()> {
    let is_json = out.extension().is_some_and(|extension| extension == "json");
    let guessed = guess::complete(seed, if is_json { Syntax::Json } else { Syntax::Yaml }, stop)?;
    back_up(out)?;
    guess::save(&guessed, out)?;
    console::print(&format!(
        "Guessed configuration:\n\n{guessed}\nCreated {} file.",
        out.display()
    ));
    console::status(&format!("next: {} shows its first rows", next_command("preview", out, seed)));
    Ok(())
}

/// Moves an old file to the first free name of `FILE.0`, `FILE.1` and so on.
fn back_up(path: &Path) -> Result<()> {
    let mut names = (0..=u32::MAX).map(|number| path.with_added_extension(number.to_string()));
    match names.find(|name| !name.exists()) {
        Some(backup) if path.is_file() => fs::rename(path, &backup)
            .map_err(|cause| Error::fatal(format!("cannot create {}: {cause}", backup.display()))),
        _ => Ok(()),
    }
}

fn preview(config: &Config, layout: Layout, stop: &Stop) -> Result<()> {
    let preview = Preview::of(config, stop)?;
    console::print(&match layout {
        Layout::Table => preview.td_table(),
        Layout::Csv => preview.td_delimited(","),
        Layout::Tsv => preview.td_delimited("\t"),
        Layout::Json => preview.td_json(),
    });
    let command = next_command("issue --database NAME --table NAME", &config.file, config);
    console::status(&format!("next: {command} loads them"));
    Ok(())
}

fn next_command(command: &str, file: &Path, config: &Config) -> String {
    let from = if config.from.is_empty() { "" } else { ", with the same --from," };
    format!("`rowfeed td connector:{command} {}`{from}", file.display())
}

impl Issue {
    fn run(self, stop: &Stop) -> Result<Exit> {
        let (to, schema) = match self.to.or_else(url_from_environment) {
            Some(url) => (url, Some(self.database)),
            None => (local_file(&self.database)?, None),
        };
        let overrides = Overrides {
            to: Some(to),
            table: Some(self.table),
            time_column: self.time_column,
            auto_create_table: Some(self.auto_create_table),
            ..self.config.overrides()
        };
        let mut tasks = Task::read(&self.config.file, &overrides)?;
        for Task { job, .. } in &mut tasks {
            self.flags.amend(job);
            job.outputs.iter_mut().for_each(|output| output.schema.clone_from(&schema));
        }
        let exit = load::run(tasks, stop)?;
        if self.wait {
            let status = if exit < Exit::Failed { "success" } else { "error" };
            console::print(&format!("Status     : {status}"));
        }
        Ok(exit)
    }
}

/// The URL of a database's file, which is always in the working folder.
fn local_file(database: &str) -> Result<String> {
    if database.is_empty() || database.contains(|c: char| !c.is_alphanumeric() && !"_-".contains(c))
    {
        return Err(Error::usage("--database takes a name of letters, digits, `_` and `-`")
            .remedy("name a file elsewhere with --to sqlite://PATH"));
    }
    Ok(format!("sqlite://{database}.db"))
}

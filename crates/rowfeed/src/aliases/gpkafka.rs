//! `gpkafka`: one GPSS job, run in the foreground.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use rowfeed_import::Overrides;
use rowfeed_model::{Error, Result, Stop};

use super::note_idle;
use crate::Exit;
use crate::cli::Variables;
use crate::commands::{Task, load};

#[derive(Args)]
#[command(version)]
pub struct Gpkafka {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    own: OwnFlags,
}

#[derive(Subcommand)]
enum Command {
    /// Load a topic, as a GPSS load file says
    Load(Load),
}

#[derive(Args)]
struct Load {
    /// The load file
    file: PathBuf,
    /// Load what the topic holds now, and end
    #[arg(long)]
    quit_at_eof: bool,
    /// Start at the oldest message, whatever has been loaded
    #[arg(long, group = "reset")]
    force_reset_earliest: bool,
    /// Pass over all that the topic holds now
    #[arg(long, group = "reset")]
    force_reset_latest: bool,
    /// Start at the first message from this time on, in milliseconds since 1970
    #[arg(long, group = "reset", value_name = "MILLISECONDS")]
    force_reset_timestamp: Option<u64>,
    /// Accepted. As in GPSS, offsets belong to the table and the topic, and not to a name
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    variables: Variables,
    /// Fail once there are more bad records than this [default: the file's ERROR_LIMIT]
    #[arg(long, value_name = "N")]
    max_rejects: Option<u64>,
}

/// Flags about GPSS's own server and logs, which start-up scripts pass.
#[derive(Args)]
struct OwnFlags {
    #[arg(long, global = true, hide = true)]
    config: Option<String>,
    #[arg(long, global = true, hide = true)]
    gpfdist_host: Option<String>,
    #[arg(long, global = true, hide = true)]
    gpfdist_port: Option<String>,
    #[arg(long, global = true, hide = true)]
    debug_port: Option<String>,
    #[arg(short, long, global = true, hide = true)]
    log_dir: Option<String>,
    #[arg(short, long, global = true, hide = true)]
    force: bool,
    #[arg(long, global = true, hide = true)]
    partition: bool,
    #[arg(long, global = true, hide = true)]
    skip_explain: bool,
    #[arg(long, global = true, hide = true)]
    verbose: bool,
}

impl Gpkafka {
    pub fn execute(self, stop: &Stop) -> Result<Exit> {
        let Self { command: Command::Load(command), own } = self;
        note_idle(&[
            ("--config", own.config.is_some()),
            ("--gpfdist-host", own.gpfdist_host.is_some()),
            ("--gpfdist-port", own.gpfdist_port.is_some()),
            ("--debug-port", own.debug_port.is_some()),
            ("--log-dir", own.log_dir.is_some()),
            ("--force", own.force),
            ("--partition", own.partition),
            ("--skip-explain", own.skip_explain),
            ("--verbose", own.verbose),
        ]);
        load::run(command.tasks()?, stop)
    }
}

impl Load {
    fn tasks(self) -> Result<Vec<Task>> {
        let reset_to = match (self.force_reset_earliest, self.force_reset_latest) {
            (true, _) => Some("earliest".to_owned()),
            (_, true) => Some("latest".to_owned()),
            _ => self.force_reset_timestamp.map(|milliseconds| format!("@{milliseconds}")),
        };
        let overrides = Overrides { variables: self.variables.property, ..Overrides::default() };
        let mut tasks = Task::read(&self.file, &overrides)?;
        for Task { job, .. } in &mut tasks {
            if job.source_topics().is_none() {
                let mistake = format!("{} does not read Kafka", self.file.display());
                return Err(Error::usage(mistake).remedy("use `rowfeed run`"));
            }
            job.once |= self.quit_at_eof;
            job.kafka.reset_to = reset_to.clone().or(job.kafka.reset_to.take());
            if self.max_rejects.is_some() {
                (job.max_rejects, job.max_reject_percent) = (self.max_rejects, None);
            }
        }
        Ok(tasks)
    }
}

//! `fluentd` and `fluent-cat`.

mod cat;

use std::path::PathBuf;

use clap::{ArgAction, Args};
use rowfeed_import::{FluentdSyntax, Overrides};
use rowfeed_model::{Error, Result, Stop};

pub use cat::Cat;

use super::note_idle;
use crate::Exit;
use crate::cli::SpoolFlags;
use crate::commands::{Task, check, load};

#[derive(Args)]
#[command(version)]
pub struct Fluentd {
    /// The config file
    #[arg(short, long, value_name = "FILE", env = "FLUENT_CONF", hide_env_values = true)]
    #[arg(default_value = "/etc/fluent/fluent.conf")]
    config: PathBuf,
    /// Check the config and its connections, as `rowfeed check` does, and start nothing
    #[arg(long)]
    dry_run: bool,
    /// Read the syntax of Fluentd 0.10 [default: the syntax that the file shows]
    #[arg(long, overrides_with = "use_v1_config")]
    use_v0_config: bool,
    /// Read these instead of the config's sources
    #[arg(long, value_name = "SOURCE")]
    from: Vec<String>,
    /// Write to this database instead
    #[arg(long, value_name = "URL")]
    to: Option<String>,
    /// Load what the spools and files hold now, and end
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    spool: SpoolFlags,
    #[command(flatten)]
    own: OwnFlags,
}

/// Flags about Fluentd's own process, which start-up scripts pass.
#[derive(Args)]
struct OwnFlags {
    #[arg(long, hide = true)]
    use_v1_config: bool,
    #[arg(long, hide = true)]
    no_supervisor: bool,
    #[arg(long, hide = true)]
    under_supervisor: bool,
    #[arg(long, hide = true)]
    suppress_config_dump: bool,
    #[arg(short, long, hide = true, action = ArgAction::Count)]
    verbose: u8,
    #[arg(short, long, hide = true, action = ArgAction::Count)]
    quiet: u8,
    #[arg(short, long, hide = true)]
    plugin: Vec<String>,
    #[arg(long, hide = true)]
    workers: Option<String>,
    #[arg(short, long, hide = true)]
    daemon: Option<String>,
    #[arg(short = 'o', long, hide = true)]
    log: Option<String>,
    #[arg(long, hide = true)]
    user: Option<String>,
    #[arg(long, hide = true)]
    group: Option<String>,
}

impl Fluentd {
    pub fn execute(self, stop: &Stop) -> Result<Exit> {
        self.own.settle()?;
        let syntax = if self.use_v0_config { FluentdSyntax::V0 } else { FluentdSyntax::Either };
        let overrides =
            Overrides { from: self.from, to: self.to, fluentd: Some(syntax), ..Default::default() };
        let mut tasks = Task::read(&self.config, &overrides)?;
        for Task { job, .. } in &mut tasks {
            self.spool.amend(job);
            if self.once {
                (job.once, job.follow) = (true, false);
            }
        }
        if self.dry_run { Ok(check::run(&tasks, stop)) } else { load::run(tasks, stop) }
    }
}

impl OwnFlags {
    /// Refuses those that somebody relies on, and notes the rest.
    fn settle(&self) -> Result<()> {
        let refused = [
            ("--daemon", self.daemon.is_some(), "let a service manager run it in the foreground"),
            ("--log", self.log.as_ref().is_some_and(|it| it != "-"), "redirect standard error"),
            ("--user", self.user.is_some(), "start it as that user"),
            ("--group", self.group.is_some(), "start it in that group"),
        ];
        if let Some((flag, _, remedy)) = refused.into_iter().find(|(_, is_given, _)| *is_given) {
            return Err(Error::usage(format!("rowfeed does not support {flag}")).remedy(remedy));
        }
        note_idle(&[
            ("--verbose", self.verbose > 0),
            ("--quiet", self.quiet > 0),
            ("--plugin", !self.plugin.is_empty()),
            ("--workers", self.workers.is_some()),
        ]);
        Ok(())
    }
}

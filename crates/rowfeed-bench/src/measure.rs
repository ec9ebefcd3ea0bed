//! Measures a command's time, CPU and peak memory.
//!
//! A child's peak memory starts from its parent's, and ours is large. So the command is run by a
//! fresh copy of this program, the meter, whose only child it is.

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Instant;
use std::{env, io, thread};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{Signal, kill};
use nix::sys::time::TimeValLike;
use nix::unistd::Pid;

use crate::Result;

const METER_FLAG: &str = "--meter";
/// macOS counts peak memory in bytes, the others in KiB.
const RSS_PER_MIB: f64 = if cfg!(target_os = "macos") { 1_048_576.0 } else { 1024.0 };

#[derive(Clone, Copy, Default)]
pub struct Sample {
    /// The whole load, or for paced records the 99th percentile of their delays.
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mib: f64,
}

/// A command under way.
pub struct Meter {
    meter: Child,
    command: String,
}

impl Meter {
    /// Starts `command` in `folder`, with no environment but its own.
    pub fn start(command: &Command, folder: &Path) -> Result<Self> {
        let meter = Command::new(env::current_exe()?)
            .arg(METER_FLAG)
            .arg(command.get_program())
            .args(command.get_args())
            .env_clear()
            .envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .current_dir(folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        Ok(Self { meter, command: format!("{command:?}") })
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.meter.try_wait(), Ok(None))
    }

    /// Waits for the command's own end, and checks its exit code.
    pub fn wait(mut self, expected_code: i32) -> Result<Sample> {
        let _still_open = self.meter.stdin.take();
        self.stop(expected_code)
    }

    /// Ends the command with SIGTERM, which the meter sends when its input closes.
    pub fn stop(self, expected_code: i32) -> Result<Sample> {
        let (output, command) = (self.meter.wait_with_output()?, self.command);
        let figures = String::from_utf8(output.stdout)?;
        let figures = figures.split_whitespace().filter_map(|it| it.parse().ok());
        let said = String::from_utf8_lossy(&output.stderr);
        match figures.collect::<Vec<f64>>()[..] {
            [code, seconds, cpu_seconds, peak_mib] if code == f64::from(expected_code) => {
                Ok(Sample { seconds, cpu_seconds, peak_mib })
            }
            [code, ..] => {
                Err(format!("{command} gave {code}, not {expected_code}:\n{said}").into())
            }
            [] => Err(format!("{command} did not finish:\n{said}").into()),
        }
    }
}

/// Does the meter's work, if that is what this process was started for.
pub fn act_as_meter() -> Option<Result<()>> {
    let mut arguments = env::args_os().skip(1);
    arguments.next().filter(|flag| flag == METER_FLAG)?;
    Some(meter(Command::new(arguments.next()?).args(arguments)))
}

fn meter(command: &mut Command) -> Result<()> {
    let start = Instant::now();
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::null()).spawn()?;
    let id = Pid::from_raw(child.id().cast_signed());
    thread::spawn(move || {
        _ = io::copy(&mut io::stdin(), &mut io::sink());
        _ = kill(id, Signal::SIGTERM);
    });
    let status = child.wait()?;
    let seconds = start.elapsed().as_secs_f64();
    let code = status.code().ok_or_else(|| status.to_string())?;
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    let cpu_seconds = (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6;
    println!("{code} {seconds} {cpu_seconds} {}", usage.max_rss() as f64 / RSS_PER_MIB);
    Ok(())
}

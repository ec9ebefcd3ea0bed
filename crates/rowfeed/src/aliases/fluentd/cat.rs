//! `fluent-cat`.

use std::io::Read;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use clap::{ArgAction, Args, ValueEnum};
use rowfeed_connectors::forward::{self, CatFormat};
use rowfeed_model::{Error, ErrorKind, Result, Stop};

use crate::{Exit, console};

#[derive(Args)]
#[command(version, disable_help_flag = true)]
pub struct Cat {
    /// The events' tag
    tag: String,
    /// The listener's host
    #[arg(short, long, default_value = "127.0.0.1")]
    host: String,
    /// The listener's port
    #[arg(short, long, default_value_t = 24224)]
    port: u16,
    /// The listener in full, for a shared key or TLS: forward://HOST:PORT?shared_key=KEY&tls=true
    #[arg(long, value_name = "URL", conflicts_with_all = ["host", "port"])]
    to: Option<String>,
    /// How the input is written. With none, each line is a record
    #[arg(short, long, default_value = "json", group = "input")]
    format: Format,
    /// The same as -f json
    #[arg(long, group = "input")]
    json: bool,
    /// The same as -f msgpack
    #[arg(long, group = "input")]
    msgpack: bool,
    /// The same as -f none
    #[arg(long, group = "input")]
    none: bool,
    /// With none, the field that holds the line
    #[arg(long, value_name = "KEY", default_value = "message")]
    message_key: String,
    /// How often to try again, a second apart, while the listener cannot be reached at first
    #[arg(long, value_name = "N", default_value_t = 5)]
    retry_limit: u32,
    /// Print help
    #[arg(long, action = ArgAction::Help)]
    help: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Json,
    Msgpack,
    None,
}

impl Cat {
    /// Sends on a thread of its own, since a signal does not interrupt a read of standard input.
    pub fn execute(self, stop: &Stop) -> Result<Exit> {
        let (done, outcome) = mpsc::channel();
        let senders_stop = stop.clone();
        std::thread::spawn(move || done.send(self.send(&senders_stop)));
        loop {
            match outcome.recv_timeout(Duration::from_millis(100)) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout) if !stop.is_requested() => {}
                Err(_) => return Err(Error::fatal("stopped before the end of the input")),
            }
        }
    }

    fn send(self, stop: &Stop) -> Result<Exit> {
        let (host, port) = (self.host, self.port);
        let url = self.to.unwrap_or_else(|| match host.contains(':') {
            true => format!("forward://[{}]:{port}", host.trim_matches(['[', ']'])),
            false => format!("forward://{host}:{port}"),
        });
        let format = if self.msgpack || self.format == Format::Msgpack {
            CatFormat::Msgpack
        } else if self.none || self.format == Format::None {
            CatFormat::Lines(self.message_key)
        } else {
            CatFormat::Json
        };
        let (mut exit, mut retries) = (Exit::Done, 0..self.retry_limit);
        let mut input = std::io::stdin().take(u64::MAX);
        loop {
            let sent = forward::cat(&url, &self.tag, &format, &mut input, stop, |flaw| {
                exit = Exit::Rejects;
                console::status(&format!("not sent: {flaw}"));
            });
            // Starting over once some of the input is read would lose that part.
            let is_untouched = input.limit() == u64::MAX;
            match sent {
                Err(Error { kind: ErrorKind::Transient, message, .. })
                    if is_untouched && retries.next().is_some() =>
                {
                    console::status(&format!("waiting: {message}"));
                    stop.sleep(Duration::from_secs(1))?;
                }
                _ => return sent.map(|_| exit),
            }
        }
    }
}

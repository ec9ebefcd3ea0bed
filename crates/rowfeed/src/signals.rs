//! Signals. The first Ctrl-C or SIGTERM asks for a clean stop. The second ends the process at once,
//! which is just as safe for all but a followed pipe.
//!
//! Those that make other programs reload or flush would kill by default, and scripts keep sending
//! them, so they get a note instead.

use std::io::{IsTerminal, stderr, stdout};

use rowfeed_model::{Error, Result, Stop};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::Signals;

use crate::console;

const NO_RELOAD: &str = "restart rowfeed to apply a changed job: it takes up where it stopped";
const NO_FLUSH: &str = "records are written as they come, and there is no log file to reopen";

pub fn stop_on_signal() -> Result<Stop> {
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2])
        .map_err(|error| Error::fatal(format!("cannot listen for signals: {error}")))?;
    let stop = Stop::default();
    let (requested, had_terminal) = (stop.clone(), has_terminal());
    std::thread::spawn(move || {
        for signal in &mut signals {
            match signal {
                // The shell and the kernel may each send one, so a second is no sign of haste.
                SIGHUP if had_terminal && !has_terminal() => requested.request(),
                SIGHUP => console::note(&format!("SIGHUP changes nothing; {NO_RELOAD}")),
                SIGUSR1 => console::note(&format!("SIGUSR1 changes nothing; {NO_FLUSH}")),
                SIGUSR2 => console::note(&format!("SIGUSR2 changes nothing; {NO_RELOAD}")),
                _ if requested.is_requested() => std::process::exit(1),
                _ => requested.request(),
            }
        }
    });
    Ok(stop)
}

/// A terminal that has hung up no longer answers as one.
fn has_terminal() -> bool {
    stderr().is_terminal() || stdout().is_terminal()
}

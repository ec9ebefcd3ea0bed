//! Ctrl-C and SIGTERM. The first asks for a clean stop. The second ends the process at once, which
//! is just as safe for all but a followed pipe.

use rowfeed_model::{Error, Result, Stop};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

pub fn stop_on_signal() -> Result<Stop> {
    let mut signals = Signals::new([SIGINT, SIGTERM])
        .map_err(|error| Error::fatal(format!("cannot listen for signals: {error}")))?;
    let stop = Stop::default();
    let requested = stop.clone();
    std::thread::spawn(move || {
        for _ in &mut signals {
            if requested.is_requested() {
                std::process::exit(1);
            }
            requested.request();
        }
    });
    Ok(stop)
}

//! Exactly once, whatever fails. Real processes and servers are killed, frozen and cut off, and a
//! [`Ledger`] that shares no code with rowfeed says what the target must then hold.
//!
//! | Variable | Sets | Default |
//! |---|---|---|
//! | `ROWFEED_SEED` | The records, and the random choices | 1 |
//! | `ROWFEED_KILLS` | How many `kill -9`s land mid-load, over all of [`kills`] | 15 |
//! | `ROWFEED_CRASHES` | How many database crashes do | 2 |
//!
//! `--nocapture` shows the figures.

mod commits;
mod failover;
mod files;
mod following;
pub mod gate;
mod kills;
pub mod ledger;
mod outages;
mod pace;
mod races;
pub mod record;
mod signals;

use std::env;

use crate::support::{Counts, Outcome, Running, Scene};
use ledger::Ledger;

/// Loads all that [`files`] has written.
const LOAD: &str = "load in --table events --extra add";
const FOLLOW: &str = "load in --table events --extra add --follow";
const LOAD_STDIN: &str = "load - --table events --extra add";
const FOLLOW_STDIN: &str = "load - --table events --extra add --follow";

pub fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().expect("a whole number"))
}

fn seed() -> u64 {
    setting("ROWFEED_SEED", 1)
}

pub fn random() -> fastrand::Rng {
    fastrand::Rng::with_seed(seed())
}

/// The run's summary counts every record of the ledger, and the target holds each once.
#[track_caller]
fn assert_complete(outcome: &Outcome, ledger: &Ledger, scene: &Scene) {
    ledger.audit(scene);
    outcome.counted(ledger.counts());
}

/// How many records the positions count as committed.
pub fn committed(scene: &Scene) -> u64 {
    positions_total(scene, "loaded + filtered + duplicates + rejected")
}

fn positions_total(scene: &Scene, of: &str) -> u64 {
    let total = scene.try_sql(&format!("SELECT coalesce(sum({of}), 0) FROM rowfeed_positions"));
    total.map_or(0, |total| total.parse().unwrap())
}

#[track_caller]
fn wait_for_all(running: &mut Running, ledger: &Ledger, scene: &Scene) {
    running.wait_until("commit every record", |_| committed(scene) >= ledger.issued());
}

#[track_caller]
fn wait_for_retry(running: &mut Running) {
    running.wait_until("say that it waits", |it| it.stderr().contains("waiting: "));
}

fn total(summaries: &[Counts]) -> Counts {
    summaries.iter().fold(Counts::default(), |sum, it| Counts {
        loaded: sum.loaded + it.loaded,
        filtered: sum.filtered + it.filtered,
        duplicates: sum.duplicates + it.duplicates,
        rejected: sum.rejected + it.rejected,
    })
}

/// A job file that loads the table `events` in each of these databases.
fn job_with_outputs(from: &str, urls: &[String]) -> String {
    let output = |to| serde_json::json!({ "to": to, "table": "events", "extra": "add" });
    serde_json::json!({ "from": from, "outputs": Vec::from_iter(urls.iter().map(output)) })
        .to_string()
}

//! A running job's progress bar and messages, and its closing summary.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use rowfeed_engine::{Event, OutputSummary};
use rowfeed_model::source::Report;

use super::{counted, note, record, status};
use crate::commands::default_url;

const WITH_TOTAL: &str = "{bar:12} {percent}% of {total_bytes}  {eta} left  {wide_msg}";
const WITHOUT_TOTAL: &str = "{spinner} {elapsed}  {wide_msg}";
const SKIPPED_NAMED: usize = 3;

pub struct Progress {
    /// Drawn only on a terminal.
    bar: ProgressBar,
    started: Instant,
    skipped: Mutex<std::collections::BTreeSet<String>>,
}

impl Progress {
    pub fn start(with_bar: bool) -> Self {
        let bar = if with_bar { ProgressBar::no_length() } else { ProgressBar::hidden() };
        bar.set_style(style(WITHOUT_TOTAL));
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        Self { bar, started: Instant::now(), skipped: Mutex::default() }
    }

    pub fn hear(&self, event: Event<'_>) {
        match event {
            // A first copy is over, and the changes after it have no end.
            Event::Report(Report::Progress { done, total }) if total == Some(done) => {
                self.bar.set_style(style(WITHOUT_TOTAL));
                self.bar.unset_length();
            }
            Event::Report(Report::Progress { done, total }) => {
                if let Some(total) = total.filter(|&total| Some(total) != self.bar.length()) {
                    self.bar.set_length(total);
                    self.bar.set_style(style(WITH_TOTAL));
                }
                self.bar.set_position(done);
            }
            Event::Records(records) => {
                let rate = HumanCount(self.rate(records));
                self.bar.set_message(format!("{}  {rate} rows/s", counted(records, "row")));
            }
            Event::Report(Report::Skipped { name }) => {
                self.skipped.lock().unwrap_or_else(PoisonError::into_inner).insert(name);
            }
            Event::Report(Report::Note(text)) => self.bar.suspend(|| note(&text)),
            Event::Unkept(reject) => {
                self.bar.suspend(|| {
                    status(&format!("rejected {reject}\n    {}", record(&reject.record)))
                });
            }
            Event::Retrying { error, delay } => self.bar.suspend(|| {
                status(&format!("waiting: {}; trying again in {delay:?}", error.message));
            }),
        }
    }

    /// Says what was committed. After a failure that committed nothing, the error says it all.
    pub fn summarise(self, outputs: &[OutputSummary], has_finished: bool) {
        self.bar.finish_and_clear();
        let skipped = self.skipped.lock().unwrap_or_else(PoisonError::into_inner);
        if !skipped.is_empty() {
            let named: Vec<&str> = skipped.iter().take(SKIPPED_NAMED).map(String::as_str).collect();
            let more = if skipped.len() > SKIPPED_NAMED { ", …" } else { "" };
            status(&format!(
                "skipped {} already loaded ({}{more}); --again loads anew",
                counted(skipped.len() as u64, "file"),
                named.join(", "),
            ));
        }
        outputs
            .iter()
            .filter(|it| has_finished || it.counts.read() > 0)
            .for_each(|it| self.show(it));
    }

    fn show(&self, OutputSummary { place, database, counts, rejects }: &OutputSummary) {
        let place = if place.is_empty() { String::new() } else { format!("{place}: ") };
        let [read, loaded, filtered, duplicates, rejected] =
            [counts.read(), counts.loaded, counts.filtered, counts.duplicates, counts.rejected];
        let seconds = self.started.elapsed().as_secs_f64();
        status(&format!(
            "{place}read {read} = loaded {loaded} + filtered {filtered} + duplicates {duplicates} \
             + rejected {rejected} ({seconds:.2} s, {} rows/s)",
            HumanCount(self.rate(read)),
        ));
        rejects.iter().for_each(|reject| status(&format!("  {reject}")));
        if !rejects.is_empty() && database.is_some() {
            let to = database
                .as_ref()
                .filter(|it| !is_default_target(it))
                .map(|it| format!(" --to {it}"));
            status(&format!(
                "  help: `rowfeed rejects list{}` shows the rejects, and `rowfeed rejects replay` retries them",
                to.unwrap_or_default()
            ));
        }
    }

    fn rate(&self, records: u64) -> u64 {
        (records as f64 / self.started.elapsed().as_secs_f64()) as u64
    }
}

fn is_default_target(label: &str) -> bool {
    rowfeed_connectors::target(&default_url()).is_ok_and(|target| target.label() == label)
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar())
}

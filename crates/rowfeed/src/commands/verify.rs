//! `verify`.

use std::time::Duration;

use indicatif::{HumanBytes, HumanCount};
use rowfeed_connectors::postgres::replication::{self, Lag, Slot};
use rowfeed_engine::{
    Comparison, Kept, MIRROR_ACCOUNT, Original, Selection, Side, Verdict, Verifier,
};
use rowfeed_model::change::{Datum, SourceTable};
use rowfeed_model::job::{Job, Mode};
use rowfeed_model::target::Target;
use rowfeed_model::{Error, ErrorKind, Result, Stop};

use super::slots::SourceDatabase;
use super::{Task, default_url};
use crate::Exit;
use crate::console::{self, counted};

/// How long a running mirror gets to catch up, before it is said to lag.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn run(tasks: &[Task], stop: &Stop) -> Result<Exit> {
    let jobs = tasks.iter().map(|task| &task.job);
    let exits = jobs.filter_map(|job| match (job.source_database(), &job.outputs[..]) {
        (Some(from), [output]) if output.mode == Mode::Mirror => Some(verify(job, from, stop)),
        _ => None,
    });
    exits.collect::<Result<Vec<_>>>()?.into_iter().max().ok_or_else(|| {
        Error::usage("only a mirror can be verified")
            .remedy("name a postgres:// source, its --tables, and a database to compare them with")
    })
}

fn verify(job: &Job, from: &str, stop: &Stop) -> Result<Exit> {
    let output = &job.outputs[0];
    let to = &output.to.clone().unwrap_or_else(default_url);
    let target = rowfeed_connectors::target(to)?;
    let tables = replication::tables(from, &job.replication, stop)?;
    let slot = slot_of(job, from, &*target, stop)?;
    let mut mirrored = Mirrored { from, to, slot, lag: None, stop };
    let mut verifier = Verifier::open(&*target, output, stop)?;

    let mut unequal = 0;
    for table in &tables {
        let (is_equal, text) = match verifier.compare(&mut mirrored, table)? {
            Verdict::Unlike(reason) => (false, reason),
            Verdict::Compared(comparison) => describe(&comparison),
        };
        unequal += u64::from(!is_equal);
        let word = if is_equal { "equal  " } else { "differs" };
        console::print(&format!("{word}  {}: {text}", table.name));
    }
    if unequal > 0 {
        mirrored.doubt().iter().for_each(|doubt| console::note(doubt));
    }
    let compared = counted(tables.len() as u64, "table");
    console::status(&format!("compared {compared}, and found differences in {unequal}"));
    Ok(if unequal > 0 { Exit::Failed } else { Exit::Done })
}

/// The slot that feeds this mirror, if the target knows of one.
fn slot_of(job: &Job, from: &str, target: &dyn Target, stop: &Stop) -> Result<Option<Slot>> {
    let selection = Selection { table: None, job: Some(job.name.clone().unwrap_or_default()) };
    let source = SourceDatabase::reach(from, stop)?;
    let positions = Kept::open(target, &selection, stop)?.positions()?;
    let mut mirrors = positions.iter().filter(|it| it.table.ends_with(MIRROR_ACCOUNT));
    Ok(mirrors.find_map(|it| source.slot_of(it)))
}

/// Whether the table is equal, and what there is to say of it.
fn describe(comparison: &Comparison) -> (bool, String) {
    let Comparison { source_rows, target_rows, missing, extra, different, .. } = comparison;
    let kinds = [("missing", missing), ("extra", extra), ("different", different)];
    let counts = kinds.iter().filter(|(_, rows)| rows.count > 0);
    let counts: Vec<_> =
        counts.map(|(kind, it)| format!("{} {kind}", HumanCount(it.count))).collect();
    let mut text = counted(*source_rows, "row");
    if !counts.is_empty() {
        let (counts, theirs) = (counts.join(", "), HumanCount(*target_rows));
        let bound = if comparison.is_partial { "at least " } else { "" };
        text = format!("{bound}{counts} ({text} at the source, {theirs} at the target)");
    }
    if comparison.changing > 0 {
        text += &format!("; {} changed too often to be compared", HumanCount(comparison.changing));
    }
    for (kind, rows) in kinds {
        for (key, columns) in &rows.named {
            let colon = if columns.is_empty() { "" } else { ": " };
            let line = format!("{kind:<11}{key}{colon}{}", columns.join(", "));
            text += &format!("\n           {}", console::bytes(line.as_bytes()));
        }
    }
    (counts.is_empty(), text)
}

struct Mirrored<'a> {
    from: &'a str,
    to: &'a str,
    slot: Option<Slot>,
    /// Once it has lagged, it is not waited for again.
    lag: Option<Lag>,
    stop: &'a Stop,
}

impl Mirrored<'_> {
    /// Why what differs may only be changes that have not arrived.
    fn doubt(&self) -> Option<String> {
        let so = "so these may be changes that it has yet to apply";
        Some(match self.lag {
            _ if self.slot.is_none() => {
                "the target has no position for this source; are --to and --name right?".to_owned()
            }
            None => return None,
            Some(Lag { is_running: true, wal_bytes }) => {
                format!("the mirror is {} of WAL behind, {so}", HumanBytes(wal_bytes))
            }
            Some(_) => format!("the mirror is not running, {so}; `load --once` catches up"),
        })
    }
}

impl Original for Mirrored<'_> {
    fn scan(
        &mut self,
        side: Side,
        table: &SourceTable,
        each: &mut dyn FnMut(&[Datum<'_>]) -> Result<()>,
    ) -> Result<()> {
        if side == Side::Source {
            return replication::scan(self.from, table, self.stop, each);
        }
        replication::scan(self.to, table, self.stop, each).map_err(|error| match error.kind {
            ErrorKind::Stopped => error,
            _ => Error { message: error.message.replacen("the source", "the target", 1), ..error },
        })
    }

    fn await_mirror(&mut self) -> Result<bool> {
        let Some(slot) = self.slot.as_ref().filter(|_| self.lag.is_none()) else {
            return Ok(false);
        };
        self.lag = slot.await_reader(self.from, PATIENCE, self.stop)?;
        Ok(self.lag.is_none())
    }
}

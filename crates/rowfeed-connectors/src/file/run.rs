//! One call of `read`: the steps from a file that was found to a reader, and what the user is told.

use std::collections::HashMap;

use rowfeed_model::job::FormatOptions;
use rowfeed_model::source::{Feed, Report};
use rowfeed_model::{Error, Result};

use super::find::Found;
use super::ledger::{Kinship, LaneId, Ledger};
use super::outset::Outset;
use super::probe::{self, Probed};
use super::reader::{Reader, Start};

/// How often one remark is made before it is left out, and how many are made in all.
const SAME_REMARKS: usize = 3;
const REMARKS: usize = 30;

pub struct Run<'a> {
    pub feed: &'a mut dyn Feed,
    pub format: &'a FormatOptions,
    pub ledger: Ledger,
    /// The on-disk bytes that this run has to read, if that is known.
    pub total: Option<u64>,
    done: u64,
    keyed: bool,
    outset: Option<&'a Outset>,
    remarks: HashMap<String, usize>,
}

impl<'a> Run<'a> {
    pub fn new(
        feed: &'a mut dyn Feed,
        format: &'a FormatOptions,
        keyed: bool,
        outset: Option<&'a Outset>,
    ) -> Self {
        let ledger = Ledger::new(feed.history());
        Self { feed, format, ledger, total: None, done: 0, keyed, outset, remarks: HashMap::new() }
    }

    pub fn kinship(&mut self, file: &Probed, head: &[u8]) -> Result<Kinship> {
        let kinship = self.ledger.kinship(file, head, self.format, self.feed)?;
        if matches!(kinship, Kinship::None) && !self.keyed {
            self.check_encoding(&file.found)?;
        }
        Ok(kinship)
    }

    /// Another encoding makes another first record, by which a loaded file would pass for new.
    fn check_encoding(&mut self, found: &Found) -> Result<()> {
        for checkpoint in self.ledger.checkpoints_at(found) {
            let encoding = checkpoint.encoding.clone();
            let then = FormatOptions { encoding, ..self.format.clone() };
            if then.encoding != self.format.encoding
                && probe::any_holds([found], checkpoint, &then, self.feed)?
            {
                let then = then.encoding.as_deref().unwrap_or("utf-8");
                let message = format!(
                    "{} was loaded as {then}, so loading it in another encoding could double rows",
                    found.name
                );
                return Err(Error::fatal(message).remedy(
                    "load it as before, and give --encoding to `rowfeed rejects replay`; or use \
                     --mode replace to make the inputs the table's whole content",
                ));
            }
        }
        Ok(())
    }

    /// Gives the file its lane, or none if there is nothing in it to load.
    pub fn assign(&mut self, file: &Probed, kinship: Kinship) -> Option<LaneId> {
        let id = match kinship {
            Kinship::Lane(id) => id,
            Kinship::None => self.ledger.add_for(file),
            Kinship::ShortCopy(id) => {
                let (name, original) = (&file.found.name, self.ledger[id].path());
                self.feed.report(Report::Note(format!(
                    "{name} is not loaded: it starts as {} did before that was truncated, and more than its length \
                     was loaded from there; if it holds other records, load it under another name",
                    original.display()
                )));
                return None;
            }
        };
        self.ledger[id].taken = true;
        Some(id)
    }

    /// Claims, in one commit, those of the lanes that this run has not claimed yet.
    pub fn claim(&mut self, lanes: impl Iterator<Item = LaneId>) -> Result<()> {
        let ids: Vec<_> = lanes.filter(|&id| !self.ledger[id].claimed).collect();
        if ids.is_empty() {
            return Ok(());
        }
        let names: Vec<_> = ids.iter().map(|&id| self.ledger[id].name.to_string()).collect();
        let positions = self.feed.claim(&names.iter().map(String::as_str).collect::<Vec<_>>())?;
        for (id, positions) in ids.into_iter().zip(positions) {
            self.ledger.set(id, &positions);
            self.ledger[id].claimed = true;
        }
        Ok(())
    }

    /// Opens the file where its claimed lane stands. `None` if it has changed since it was probed.
    pub fn start(&mut self, file: &Probed, id: LaneId) -> Result<Option<Reader>> {
        let name = &file.found.name;
        loop {
            let how = match Reader::start(file, &self.ledger[id], self.format, self.feed)? {
                Start::Ready(mut reader) => {
                    self.pass_over_old_part(file, id, &mut reader)?;
                    file.layout.notes().iter().for_each(|note| self.remark(name, note));
                    return Ok(Some(*reader));
                }
                Start::Gone => return Ok(None),
                Start::Differs(how) => how,
            };
            if !self.keyed {
                return Err(Error::fatal(format!("{name} {how}, so loading it could double rows")).remedy(
                    "use --again to add all of its records once more, or --mode replace to make the inputs the \
                     table's whole content",
                ));
            }
            self.feed.restart(&self.ledger[id].name.to_string());
            self.ledger[id].checkpoints.fill(None);
            self.remark(
                name,
                "has changed since it was loaded, so it is loaded again from its start",
            );
        }
    }

    fn pass_over_old_part(&mut self, file: &Probed, id: LaneId, reader: &mut Reader) -> Result<()> {
        let lane = &self.ledger[id];
        let outset = self.outset.filter(|_| lane.furthest().is_none() && lane.name.generation == 1);
        let length = outset.and_then(|outset| outset.old_length(&file.found, self.format));
        let Some(length) = length.filter(|length| *length > 0) else { return Ok(()) };
        self.remark(&file.found.name, "what came before this job's first start is not loaded");
        reader.pass_over(length, self.feed)
    }

    pub fn skipped(&mut self, found: &Found) {
        self.feed.report(Report::Skipped { name: found.name.clone() });
    }

    /// A note about one input, of a kind that thousands of inputs could each call for.
    pub fn remark(&mut self, name: &str, remark: &str) {
        if self.remarks.len() >= REMARKS && !self.remarks.contains_key(remark) {
            return;
        }
        let count = self.remarks.entry(remark.to_owned()).or_default();
        *count += 1;
        let last = if *count == SAME_REMARKS { " (not repeated for further files)" } else { "" };
        if *count <= SAME_REMARKS {
            self.feed.report(Report::Note(format!("{name}: {remark}{last}")));
        }
    }

    pub fn progress(&mut self, bytes: u64) {
        self.done += bytes;
        self.feed.report(Report::Progress {
            done: self.done,
            total: self.total.map(|total| total.max(self.done)),
        });
    }

    /// Takes bytes that turn out not to need reading off the total.
    pub fn spare(&mut self, bytes: u64) {
        self.total = self.total.map(|total| total.saturating_sub(bytes));
        self.progress(0);
    }
}

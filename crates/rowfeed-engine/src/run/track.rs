//! One output's progress through a run.

use foldhash::HashMap;
use rowfeed_model::source::{Position, Report};
use rowfeed_model::{Error, Result};

use super::hooks::HookRunner;
use super::lanes::Lanes;
use super::tolerance::Tolerance;
use super::{OutputSummary, Run};
use crate::shape::Piece;
use crate::store::ledger::LaneState;
use crate::store::loader::Written;
use crate::{Counts, Event, Pipeline, Reject};

pub struct Track {
    /// The output's number.
    pub output: usize,
    pub lanes: Lanes,
    pub tolerance: Tolerance,
    pub hooks: HookRunner,
    /// Its counts are filled in at the end.
    pub summary: OutputSummary,
    /// Positions from before this run do not count.
    again: bool,
    /// How many tables the run has created.
    pub created: usize,
    has_advised: bool,
}

impl Track {
    pub fn new(pipeline: &Pipeline, output: usize) -> Self {
        Self {
            output,
            lanes: Lanes::default(),
            tolerance: Tolerance::new(&pipeline.job, &pipeline.outlets[output].spec),
            hooks: HookRunner::new(pipeline, output),
            summary: OutputSummary::default(),
            again: pipeline.job.again,
            created: 0,
            has_advised: false,
        }
    }

    pub fn check_none_lost(tracks: &[Self]) -> Result<()> {
        tracks.iter().flat_map(|track| &track.lanes.lost).next().map_or(Ok(()), |lane| {
            Err(Error::fatal(format!("a newer rowfeed process took over {lane}"))
                .remedy("nothing is lost or doubled; run this again once that process has ended"))
        })
    }

    /// What the run has written, committed or not.
    pub fn counts(&self) -> Counts {
        self.lanes.committed.plus(self.lanes.uncommitted)
    }

    /// The position that the source is to go by. `--again` hides a stored one rather than erasing
    /// it, so that a run that fails before its first commit changes nothing.
    pub fn position(&self, lane: &str, state: &LaneState) -> Option<Position> {
        state.position.clone().filter(|_| !self.again || self.lanes.is_ours(lane, state))
    }

    /// Settles a commit in doubt by what is stored, and returns whether it had landed.
    pub fn recover(&mut self, stored: &HashMap<String, LaneState>) -> bool {
        let has_landed = self.lanes.has_landed(stored);
        if has_landed {
            self.lanes.commit();
        }
        self.lanes.recover(stored);
        self.tolerance.on_probation &= stored.values().all(|state| state.counts.loaded == 0);
        has_landed
    }

    /// Counts what became of the pieces' records and moves their lanes, unless the rejects among
    /// them are more than the job will bear. Returns those rejects.
    pub fn take(
        &mut self,
        run: &Run<'_>,
        pieces: &[Piece],
        written: Vec<Written>,
        schema: Option<&str>,
    ) -> Result<Vec<Reject>> {
        self.summary.rejects.truncate(self.counts().rejected as usize);
        let (mut rejects, mut leading_rejects) = (Vec::new(), None);
        for (piece, written) in pieces.iter().zip(written) {
            self.advise(run, piece);
            let before = self.counts().rejected;
            leading_rejects =
                leading_rejects.or(written.refused_first.map(|it| before + it as u64));
            rejects.extend(piece.rejects(written.refused, run.pipeline, (self.output, schema))?);
            let position =
                Some(&piece.chunk.position).filter(|it| it.offset >= piece.have[self.output]);
            self.lanes.advance(&piece.chunk.origin.lane, position, written.counts);
        }
        if let Some(first) = rejects.first() {
            let counts = self.counts();
            let judged =
                self.tolerance.check(counts, leading_rejects.unwrap_or(counts.rejected), first);
            judged.map_err(|error| {
                if self.tolerance.is_strict { run.halt_at(first, error) } else { error }
            })?;
        }
        self.tolerance.on_probation &= leading_rejects.is_none();
        self.summary.add_examples(&rejects);
        Ok(rejects)
    }

    /// Passes on, once, what the decoder makes of the first records that are loaded as they come.
    fn advise(&mut self, run: &Run<'_>, piece: &Piece) {
        if piece.chunk.bytes.is_empty() || std::mem::replace(&mut self.has_advised, true) {
            return;
        }
        let outlet = &run.pipeline.outlets[self.output];
        let is_shaped = outlet.transform.queries().next().is_some() || outlet.is_mapped();
        if outlet.tables().is_some()
            && !is_shaped
            && let Some(advice) = piece.chunk.origin.decoder.advice(&piece.chunk.bytes)
        {
            (run.observer)(Event::Report(Report::Note(advice)));
        }
    }

    pub fn summary(mut self) -> OutputSummary {
        let counts = self.lanes.committed;
        self.summary.rejects.truncate(counts.rejected as usize);
        OutputSummary { counts, ..self.summary }
    }
}

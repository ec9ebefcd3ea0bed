//! One output's progress through a run.

use std::sync::Arc;

use foldhash::HashMap;
use rowfeed_model::job::Output;
use rowfeed_model::source::Position;
use rowfeed_model::{Error, Result};

use super::lanes::Lanes;
use super::tolerance::Tolerance;
use super::{OutputSummary, Run};
use crate::shape::Piece;
use crate::store::ledger::{Context, LaneState};
use crate::store::loader::Written;
use crate::{Counts, Pipeline, Reject};

pub struct Track {
    /// The output's number.
    pub output: usize,
    pub lanes: Lanes,
    pub tolerance: Tolerance,
    /// Its counts are filled in at the end.
    pub summary: OutputSummary,
    /// Positions from before this run do not count.
    again: bool,
    /// How many tables the run has created.
    pub created: usize,
}

impl Track {
    pub fn new(pipeline: &Pipeline, output: usize) -> Self {
        Self {
            output,
            lanes: Lanes::default(),
            tolerance: Tolerance::new(pipeline.job.max_rejects, &pipeline.outlets[output].spec),
            summary: OutputSummary::default(),
            again: pipeline.job.again,
            created: 0,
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
            let before = self.counts().rejected;
            leading_rejects =
                leading_rejects.or(written.refused_first.map(|it| before + it as u64));
            if !written.refused.is_empty() {
                rejects.extend(
                    piece.rejects(written.refused, &self.context(run.pipeline, piece, schema)?),
                );
            }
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

    fn context(
        &self,
        pipeline: &Pipeline,
        piece: &Piece,
        schema: Option<&str>,
    ) -> Result<Arc<str>> {
        let spec = pipeline.outlets[self.output].spec.clone();
        let context = Context {
            decoder: piece.chunk.origin.decoder.saved(),
            time: (piece.time.seconds, piece.time.nanos),
            fields: pipeline.job.fields.clone(),
            zone: pipeline.job.zone.clone(),
            output: Output { to: None, schema: schema.map(str::to_owned), ..spec },
        };
        context.to_json().map_err(|error| Error::fatal(format!("cannot keep a reject: {error}")))
    }

    pub fn summary(mut self) -> OutputSummary {
        let counts = self.lanes.committed;
        self.summary.rejects.truncate(counts.rejected as usize);
        OutputSummary { counts, ..self.summary }
    }
}

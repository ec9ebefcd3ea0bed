//! One output's progress through a run.

use rowfeed_model::job::Mode;
use rowfeed_model::source::Position;

use super::OutputSummary;
use super::lanes::Lanes;
use super::tolerance::Tolerance;
use crate::pipeline::Outlet;
use crate::store::ledger::LaneState;
use crate::{Counts, Pipeline, Reject};

pub struct Track {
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
    pub fn new(pipeline: &Pipeline, outlet: &Outlet) -> Self {
        Self {
            lanes: Lanes::default(),
            tolerance: Tolerance::new(pipeline.job.max_rejects, outlet.spec.mode == Mode::Replace),
            summary: OutputSummary::default(),
            again: pipeline.job.again,
            created: 0,
        }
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

    /// Must come before the rejects are counted.
    pub fn note_rejects(&mut self, rejects: &[Reject]) {
        self.summary.rejects.truncate(self.counts().rejected as usize);
        self.summary.add_examples(rejects);
    }

    pub fn summary(mut self) -> OutputSummary {
        let counts = self.lanes.committed;
        self.summary.rejects.truncate(counts.rejected as usize);
        OutputSummary { counts, ..self.summary }
    }
}

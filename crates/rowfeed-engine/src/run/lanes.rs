//! What one output holds of each lane: as committed, and as the open transaction would leave it.

use foldhash::{HashMap, HashSet};
use rowfeed_model::source::{PASSING_LANE, Position};

use crate::Counts;
use crate::store::ledger::LaneState;

#[derive(Default)]
pub struct Lanes {
    held: HashMap<String, LaneState>,
    /// Claimed or moved in the open transaction.
    open: HashMap<String, Open>,
    /// Taken by a newer process.
    pub lost: HashSet<String>,
    /// Each lane's revision when this run first claimed it.
    first_revisions: HashMap<String, u64>,
    pub committed: Counts,
    pub uncommitted: Counts,
    /// A commit has been sent, and not answered.
    pub in_doubt: bool,
}

struct Open {
    state: LaneState,
    moved: bool,
}

impl Lanes {
    pub fn state(&self, lane: &str) -> Option<&LaneState> {
        self.open.get(lane).map(|open| &open.state).or_else(|| self.held.get(lane))
    }

    pub fn is_open(&self, lane: &str) -> bool {
        self.open.contains_key(lane)
    }

    pub fn held(&self) -> &HashMap<String, LaneState> {
        &self.held
    }

    pub fn has_committed(&self) -> bool {
        !self.held.is_empty()
    }

    /// The lanes that belong to this run alone.
    pub fn passing(&self) -> impl Iterator<Item = &str> {
        self.held.keys().map(String::as_str).filter(|lane| lane.starts_with(PASSING_LANE))
    }

    /// Whether the state is one that this run has written.
    pub fn is_ours(&self, lane: &str, state: &LaneState) -> bool {
        self.first_revisions.get(lane).is_some_and(|&first| state.revision > first)
    }

    pub fn claimed(&mut self, lane: String, state: LaneState) {
        self.first_revisions.entry(lane.clone()).or_insert(state.revision);
        self.open.insert(lane, Open { state, moved: false });
    }

    /// Notes records that were written, and the position after them unless the lane is further on.
    pub fn advance(&mut self, lane: &str, position: Option<&Position>, counts: Counts) {
        if !self.open.contains_key(lane) {
            let state = self.held.get(lane).cloned().unwrap_or_default();
            self.open.insert(lane.to_owned(), Open { state, moved: false });
        }
        if let Some(Open { state, moved }) = self.open.get_mut(lane) {
            state.revision += u64::from(!std::mem::replace(moved, true));
            state.position = position.cloned().or(state.position.take());
            state.counts = state.counts.plus(counts);
        }
        self.uncommitted = self.uncommitted.plus(counts);
    }

    pub fn moved(&self) -> impl Iterator<Item = (&str, &LaneState)> {
        self.open.iter().filter(|(_, open)| open.moved).map(|(lane, open)| (&**lane, &open.state))
    }

    pub fn commit(&mut self) {
        self.held.extend(self.open.drain().map(|(lane, open)| (lane, open.state)));
        self.committed = self.committed.plus(std::mem::take(&mut self.uncommitted));
        self.in_doubt = false;
    }

    /// Whether a commit in doubt went through, going by what a new connection reads.
    pub fn has_landed(&self, stored: &HashMap<String, LaneState>) -> bool {
        // A newer process may have claimed the lane since, which changes only its epoch.
        let is_same = |now: &LaneState, ours: &LaneState| {
            LaneState { epoch: ours.epoch, ..now.clone() } == *ours
        };
        self.in_doubt
            && self
                .moved()
                .any(|(lane, ours)| stored.get(lane).is_some_and(|now| is_same(now, ours)))
    }

    /// Drops the open transaction, and takes the database's word for each lane.
    pub fn recover(&mut self, stored: &HashMap<String, LaneState>) {
        (self.uncommitted, self.in_doubt) = (Counts::default(), false);
        self.open.clear();
        self.held.retain(|lane, ours| {
            let now = stored.get(lane).cloned().unwrap_or_default();
            if now.epoch > ours.epoch {
                self.lost.insert(lane.clone());
                return true;
            }
            // After a failover the database may lack our last commits, or even our claim.
            self.committed = self.committed.minus(ours.counts.minus(now.counts));
            let is_claimed = now.epoch == ours.epoch;
            *ours = now;
            is_claimed
        });
    }
}

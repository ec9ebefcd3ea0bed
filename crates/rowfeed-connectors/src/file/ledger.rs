//! The lanes that the outputs know, and which of them a file is.
//!
//! A file is the lane with its first record and its identity, or else its path. Rotation muddles
//! both, so wherever there is a second candidate for a file or a lane, content decides.

use std::collections::HashMap;
use std::ffi::OsString;
use std::ops::{Index, IndexMut};
use std::path::PathBuf;

use rowfeed_model::Result;
use rowfeed_model::job::FormatOptions;
use rowfeed_model::source::{Feed, History, Position};

use super::checkpoint::{Checkpoint, Identity};
use super::find::Found;
use super::guard::Traces;
use super::lane::{self, LaneName};
use super::probe::{self, Holds, Probed, any_holds};
use super::siblings::{self, Siblings};

pub type LaneId = usize;

pub struct Lane {
    pub name: LaneName,
    /// One per output. Once the lane is claimed, they include what this run has sent.
    pub checkpoints: Vec<Option<Checkpoint>>,
    pub claimed: bool,
    /// A file of this run is this lane, so no other is.
    pub taken: bool,
    fate: Fate,
    /// Of a file that was truncated or deleted, until another with its first record turns up.
    traces: Option<Traces>,
}

/// What this run saw happen to a lane's file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Unknown,
    Truncated,
    /// It was deleted or moved away.
    Left,
}

/// The indexes may list a lane under a key that it no longer has.
#[derive(Default)]
pub struct Ledger {
    lanes: Vec<Lane>,
    by_identity: HashMap<Identity, Vec<LaneId>>,
    by_path: HashMap<PathBuf, Vec<LaneId>>,
    by_family: HashMap<OsString, Vec<LaneId>>,
    generations: HashMap<(PathBuf, u64), u32>,
    pub siblings: Siblings,
}

pub enum Kinship {
    Lane(LaneId),
    /// A copy made for rotation, which ends before what was loaded from the original.
    ShortCopy(LaneId),
    None,
}

impl Lane {
    pub fn furthest(&self) -> Option<&Checkpoint> {
        self.checkpoints.iter().flatten().max_by_key(|checkpoint| checkpoint.offset)
    }

    /// Where the file was last seen.
    pub fn path(&self) -> PathBuf {
        let moved_to = self.furthest().and_then(|checkpoint| checkpoint.moved_to.as_deref());
        moved_to.map_or_else(|| self.name.path.clone(), lane::unescape)
    }

    fn is(&self, identity: Identity) -> bool {
        self.furthest().is_some_and(|checkpoint| checkpoint.file == identity)
    }
}

impl Ledger {
    pub fn new(history: &History) -> Self {
        let mut ledger = Self::default();
        for (name, positions) in history {
            if let Some(name) = LaneName::parse(name) {
                let id = ledger.add(name);
                ledger.set(id, positions);
            }
        }
        ledger
    }

    /// Starts a lane for content that no lane holds.
    pub fn add_for(&mut self, file: &Probed) -> LaneId {
        let (path, head_hash) = (file.found.path.clone(), file.head_hash);
        let last = self.generations.get(&(path.clone(), head_hash)).copied().unwrap_or(0);
        self.add(LaneName { path, head_hash, generation: last.saturating_add(1) })
    }

    pub fn set(&mut self, id: LaneId, positions: &[Option<Position>]) {
        self[id].checkpoints =
            positions.iter().map(|at| at.as_ref().map(Checkpoint::from_position)).collect();
        self.index(id);
    }

    /// Records what was sent, since claiming the lane again would give only what was committed.
    pub fn release(&mut self, id: LaneId, sent: Option<&Checkpoint>, fate: Fate) {
        let lane = &mut self[id];
        (lane.taken, lane.fate) = (false, fate);
        let Some(sent) = sent else { return };
        for checkpoint in &mut lane.checkpoints {
            if checkpoint.as_ref().is_none_or(|stored| stored.offset <= sent.offset) {
                *checkpoint = Some(sent.clone());
            }
        }
        self.index(id);
    }

    pub fn keep_traces(&mut self, id: LaneId, traces: Option<Traces>) {
        self[id].traces = traces;
    }

    /// The traces of the content whose place this file has taken.
    pub fn traces_for(&self, file: &Probed) -> Option<(LaneId, &Traces)> {
        let id = self.own(file).filter(|&id| !self[id].taken && self[id].fate != Fate::Unknown)?;
        Some((id, self[id].traces.as_ref()?))
    }

    /// How far each lane that was last seen at this file's path has got, if anywhere.
    pub fn checkpoints_at<'a>(&'a self, found: &'a Found) -> impl Iterator<Item = &'a Checkpoint> {
        let lanes = listed(self.by_path.get(&found.path)).map(|id| &self[id]);
        let lanes = lanes.filter(|lane| lane.path() == found.path);
        lanes.filter_map(Lane::furthest).filter(|at| at.offset >= at.head as u64)
    }

    /// Whether every output has read this file to its end, and nothing has touched it since.
    pub fn is_untouched(&self, found: &Found) -> bool {
        let is_whole = |checkpoint: &Checkpoint| {
            checkpoint.file == found.stat.identity && checkpoint.whole == Some(found.stat.stamp)
        };
        listed(self.by_identity.get(&found.stat.identity)).any(|id| {
            let lane = &self[id];
            lane.path() == found.path
                && lane.checkpoints.iter().all(|at| at.as_ref().is_some_and(is_whole))
        })
    }

    /// The lanes whose file this could be under a rotated name, whatever it holds.
    pub fn forebears<'a>(&'a self, found: &'a Found) -> impl Iterator<Item = LaneId> + 'a {
        let by_name =
            siblings::families(&found.path).flat_map(|family| listed(self.by_family.get(family)));
        listed(self.by_identity.get(&found.stat.identity)).chain(by_name)
    }

    /// Whether the file has the first record and a rotated name of a lane that is another file.
    pub fn may_be_copy(&self, file: &Probed) -> bool {
        let Found { path, stat, .. } = &file.found;
        let alike = || {
            self.forebears(&file.found)
                .map(|id| &self[id])
                .filter(|lane| lane.name.head_hash == file.head_hash)
        };
        !alike().any(|lane| lane.is(stat.identity) || lane.name.path == *path)
            && alike().next().is_some()
    }

    /// `head` is the start of the file's content.
    pub fn kinship(
        &mut self,
        file: &Probed,
        head: &[u8],
        format: &FormatOptions,
        feed: &mut dyn Feed,
    ) -> Result<Kinship> {
        let found = &file.found;
        let own = self.own(file);
        let relatives = self.relatives(file, head, own);
        let Some(id) = own.filter(|&id| !self[id].taken) else {
            return self.inherited(found, &relatives, format, feed);
        };
        let Some(checkpoint) = self[id].furthest().cloned() else { return Ok(Kinship::Lane(id)) };
        let (fate, last_path) = (self[id].fate, self[id].path());
        let is_same_file = checkpoint.file == found.stat.identity;
        let ended = fate == Fate::Truncated || (fate == Fate::Left && !is_same_file);
        // A rotated name passes from file to file, and so may an inode that has no birth time.
        let is_borrowed = if is_same_file {
            checkpoint.file.born.is_none() && last_path != found.path
        } else {
            let family = siblings::family(&self[id].name.path);
            found.path != self[id].name.path
                && siblings::families(&found.path).any(|name| name == family)
        };
        let mut heirs = self.siblings.heirs(&last_path, checkpoint.file);
        heirs.retain(|heir| heir.stat.id() != found.stat.id());
        if relatives.is_empty() && heirs.is_empty() && !ended && !is_borrowed {
            return Ok(Kinship::Lane(id));
        }

        let holds = any_holds([found], &checkpoint, format, feed)?;
        // That a file holds just the first record proves nothing: every generation does.
        let is_proof = checkpoint.offset > file.head_length as u64 + 2;
        if holds && (is_proof || (is_same_file && !ended)) {
            return Ok(Kinship::Lane(id));
        }
        let inherited = self.inherited(found, &relatives, format, feed)?;
        let has_left = matches!(inherited, Kinship::Lane(_))
            || ended
            || (is_borrowed && !holds)
            || any_holds(&heirs, &checkpoint, format, feed)?;
        Ok(if has_left { inherited } else { Kinship::Lane(id) })
    }

    /// The newest lane with the file's first record and its identity, or else its path.
    fn own(&self, file: &Probed) -> Option<LaneId> {
        let Found { path, stat, .. } = &file.found;
        let starts_alike = |id: &LaneId| self[*id].name.head_hash == file.head_hash;
        let newest = |id: &LaneId| {
            let lane = &self[*id];
            (lane.path() == *path, lane.name.generation, lane.furthest().map(|at| at.offset))
        };
        let same_file =
            listed(self.by_identity.get(&stat.identity)).filter(|&id| self[id].is(stat.identity));
        let same_path = listed(self.by_path.get(path)).filter(|&id| self[id].path() == *path);
        let same_path = same_path.filter(|&id| !self.has_successor_at(id, path));
        let same_file = same_file.filter(starts_alike).max_by_key(newest);
        same_file.or_else(|| same_path.filter(starts_alike).max_by_key(newest))
    }

    /// The other lanes that the file is if it holds their content, by offset.
    fn relatives(&self, file: &Probed, head: &[u8], own: Option<LaneId>) -> Vec<LaneId> {
        let path = &file.found.path;
        let mut relatives: Vec<_> =
            self.forebears(&file.found).chain(listed(self.by_path.get(path))).collect();
        relatives.retain(|&id| {
            let lane = &self[id];
            let Some(checkpoint) = lane.furthest().filter(|_| !lane.taken && Some(id) != own)
            else {
                return false;
            };
            if lane.name.head_hash == file.head_hash {
                return !self.has_successor_at(id, path);
            }
            // Other options, or more data to go by, can move the end of the first record.
            checkpoint.head != file.head_length
                && checkpoint.offset >= checkpoint.head as u64
                && probe::hash_of_first(checkpoint.head, head) == Some(lane.name.head_hash)
                && (lane.path() == *path || lane.is(file.found.stat.identity))
        });
        relatives.sort_by_key(|&id| (self[id].furthest().map(|checkpoint| checkpoint.offset), id));
        relatives.dedup();
        relatives
    }

    /// The longest of the relatives that the file holds, and that its last file no longer does.
    fn inherited(
        &mut self,
        found: &Found,
        relatives: &[LaneId],
        format: &FormatOptions,
        feed: &mut dyn Feed,
    ) -> Result<Kinship> {
        let checkpoints: Vec<_> =
            relatives.iter().filter_map(|&id| self[id].furthest().cloned()).collect();
        let answers = probe::holds(found, &checkpoints.iter().collect::<Vec<_>>(), format, feed)?;
        let mut kinship = Kinship::None;
        for ((&id, checkpoint), answer) in relatives.iter().zip(&checkpoints).zip(answers).rev() {
            let last_path = self[id].path();
            let mut holders = self.siblings.heirs(&last_path, checkpoint.file);
            holders.retain(|holder| {
                holder.stat.id() != found.stat.id()
                    && (holder.path == last_path || holder.stat.identity == checkpoint.file)
            });
            if self[id].fate == Fate::Truncated && answer == Holds::Yes {
                return Ok(Kinship::Lane(id));
            }
            let is_in_place = holders
                .iter()
                .any(|at| at.path == last_path && at.stat.identity == checkpoint.file);
            match answer {
                Holds::Yes if !any_holds(&holders, checkpoint, format, feed)? => {
                    return Ok(Kinship::Lane(id));
                }
                Holds::TooShort
                    if is_in_place && !any_holds(&holders, checkpoint, format, feed)? =>
                {
                    kinship = Kinship::ShortCopy(id);
                }
                _ => {}
            }
        }
        Ok(kinship)
    }

    fn has_successor_at(&self, id: LaneId, path: &PathBuf) -> bool {
        let name = &self[id].name;
        name.path == *path
            && self.generations.get(&(path.clone(), name.head_hash)) != Some(&name.generation)
    }

    fn add(&mut self, name: LaneName) -> LaneId {
        let last = self.generations.entry((name.path.clone(), name.head_hash)).or_default();
        *last = name.generation.max(*last);
        self.lanes.push(Lane {
            name,
            checkpoints: Vec::new(),
            claimed: false,
            taken: false,
            fate: Fate::Unknown,
            traces: None,
        });
        let id = self.lanes.len() - 1;
        self.index(id);
        id
    }

    fn index(&mut self, id: LaneId) {
        let lane = &self.lanes[id];
        let list = |lanes: &mut Vec<LaneId>| {
            if lanes.last() != Some(&id) {
                lanes.push(id);
            }
        };
        list(self.by_path.entry(lane.path()).or_default());
        for path in [&lane.name.path, &lane.path()] {
            list(self.by_family.entry(siblings::family(path).into()).or_default());
        }
        if let Some(checkpoint) = lane.furthest() {
            list(self.by_identity.entry(checkpoint.file).or_default());
        }
    }
}

impl Index<LaneId> for Ledger {
    type Output = Lane;

    fn index(&self, id: LaneId) -> &Lane {
        &self.lanes[id]
    }
}

impl IndexMut<LaneId> for Ledger {
    fn index_mut(&mut self, id: LaneId) -> &mut Lane {
        &mut self.lanes[id]
    }
}

fn listed(lanes: Option<&Vec<LaneId>>) -> impl Iterator<Item = LaneId> + '_ {
    lanes.into_iter().flatten().copied()
}

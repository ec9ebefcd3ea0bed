//! Where partitions start: their stored positions, a point that the user chose, or past a gap.

use std::collections::BTreeSet;
use std::sync::Arc;

use rdkafka::consumer::CommitMode;
use rowfeed_format::message::Packer;
use rowfeed_model::job::OnGap;
use rowfeed_model::source::{Feed, Position, Report};
use rowfeed_model::{Error, Result};

use super::cursor::{Cursor, Gap};
use super::member::Member;
use super::plan::{GroupOffsets, Plan};
use crate::kafka::Partition;
use crate::kafka::bookmark::Point;
use crate::kafka::cluster::{Cluster, Offsets, PATIENCE};

/// What one attempt at reading works with.
pub struct Session<'a> {
    pub plan: &'a Plan,
    pub cluster: &'a Cluster,
    /// A preview has none, and reads every partition.
    pub member: Option<&'a Member>,
    /// Where a run that ends stops.
    pub ends: Option<&'a Offsets>,
    pub packer: &'a mut Packer,
}

impl Session<'_> {
    pub fn assigned(&self) -> Result<Option<Arc<BTreeSet<Partition>>>> {
        let all = || self.ends.map(|ends| Arc::new(ends.keys().cloned().collect()));
        self.member.map_or_else(|| Ok(all()), Member::assigned)
    }

    pub fn send(&mut self, cursor: &mut Cursor, feed: &mut dyn Feed) -> Result<()> {
        let chunk = cursor.take_chunk(self.packer, self.cluster);
        chunk.map_or(Ok(()), |chunk| feed.send(chunk))
    }

    /// Moves all of the job's partitions at once, if it asks for that. Doing so as each is assigned
    /// would repeat it at every rebalance, and pass over the start of a partition that is added.
    pub fn place(&mut self, feed: &mut dyn Feed) -> Result<()> {
        let (plan, is_reset) = (self.plan, self.plan.reset_to.is_some());
        let Some(point) = plan.reset_to.or(plan.start) else { return self.check_new_group(feed) };
        if !is_reset && point == Point::Earliest {
            return Ok(());
        }
        let partitions = plan.partitions(self.cluster, PATIENCE)?;
        if !is_reset && !self.loaded(&partitions, feed)?.is_empty() {
            return Ok(());
        }
        let offsets = self.cluster.locate(&partitions, point)?;
        if let Some(member) = self.keeper() {
            return member.commit(&offsets, CommitMode::Sync).map_err(|error| {
                error.context("cannot move the group's offsets, which needs its members stopped")
            });
        }
        for (partition, lane, stored) in self.claim(partitions, feed)? {
            // Another instance may have been a moment quicker.
            if let Some(&offset) = offsets.get(&partition)
                && (is_reset || stored.iter().all(Option::is_none))
            {
                let (mut cursor, _) = Cursor::resume(partition, lane, &[], &(offset..offset));
                feed.restart(&cursor.lane);
                self.send(&mut cursor, feed)?;
            }
        }
        feed.claim(&[]).map(drop)
    }

    /// A job that takes another program's group over must not load again what that one has loaded.
    fn check_new_group(&self, feed: &mut dyn Feed) -> Result<()> {
        let group = &self.plan.group;
        let may_be_used = group.is_named && group.offsets == GroupOffsets::Copies;
        let Some(member) = self.member.filter(|_| may_be_used) else { return Ok(()) };
        let partitions = self.plan.partitions(self.cluster, PATIENCE)?;
        if !self.loaded(&partitions, feed)?.is_empty() {
            return Ok(());
        }
        let is_used = member.committed(&partitions)?.values().any(|&offset| offset > 0);
        // Another instance may have begun meanwhile. It stores a position before it copies it.
        if !is_used || !self.loaded(&partitions, feed)?.is_empty() {
            return Ok(());
        }
        Err(Error::usage(format!(
            "the group {} has offsets, but the target has no position, so messages might load twice",
            group.id
        ))
        .remedy("say where to go on with --start: an offset, a time, latest or earliest"))
    }

    /// Claims the partitions, and finds where each goes on.
    pub fn take(&mut self, mut new: Vec<Partition>, feed: &mut dyn Feed) -> Result<Vec<Cursor>> {
        new.retain(|partition| self.ends.is_none_or(|ends| ends.contains_key(partition)));
        if new.is_empty() {
            return Ok(Vec::new());
        }
        let claimed = self.claim(new.clone(), feed)?;
        // A preview has no stored positions, and shows what a new job would load.
        let point = self.plan.reset_to.or(self.plan.start).unwrap_or(Point::Earliest);
        let fallback = match self.keeper() {
            Some(member) => member.committed(&new)?,
            None if self.member.is_none() => self.cluster.locate(&new, point)?,
            None => Offsets::new(),
        };
        // After the claim, nobody can move a position past these ends.
        let ranges = self.cluster.ranges(&new)?;
        let mut cursors = Vec::new();
        for ((partition, lane, mut stored), range) in claimed.into_iter().zip(ranges.into_values())
        {
            if let Some(&offset) = fallback.get(&partition) {
                let is_behind =
                    |it: &&mut Option<Position>| it.as_ref().is_none_or(|it| it.offset < offset);
                let position = Position { offset, detail: serde_json::Value::Null };
                stored.iter_mut().filter(is_behind).for_each(|it| *it = Some(position.clone()));
            }
            let end = self.ends.and_then(|ends| ends.get(&partition)).copied();
            let (mut cursor, gap) = Cursor::resume(partition, lane, &stored, &range);
            cursor.end = end.map_or(range.end, |end| end.min(range.end));
            cursor.halt = feed.end(&cursor.lane).unwrap_or(u64::MAX);
            if let Some(gap) = gap {
                self.bridge(&mut cursor, &gap, feed)?;
            }
            cursors.push(cursor);
        }
        Ok(cursors)
    }

    fn claim(&self, partitions: Vec<Partition>, feed: &mut dyn Feed) -> Result<Vec<Claimed>> {
        let lanes: Vec<String> = partitions.iter().map(|it| it.lane(&self.cluster.id)).collect();
        let stored = feed.claim(&lanes.iter().map(String::as_str).collect::<Vec<_>>())?;
        let claimed = partitions.into_iter().zip(lanes).zip(stored);
        Ok(claimed.map(|((partition, lane), stored)| (partition, lane, stored)).collect())
    }

    /// Stops the job at a gap, or moves the cursor as the job allows.
    pub fn bridge(&self, cursor: &mut Cursor, gap: &Gap, feed: &mut dyn Feed) -> Result<()> {
        let partition = cursor.partition.clone();
        let point = match self.plan.on_gap {
            OnGap::Stop => return Err(gap.error(&partition)),
            OnGap::Earliest => Point::Earliest,
            OnGap::Latest => Point::Latest,
        };
        // An output that is past what expired has lost nothing, and must not get messages twice.
        if !matches!(gap, Gap::Expired(_)) {
            feed.restart(&cursor.lane);
        }
        for offset in self.cluster.locate(std::slice::from_ref(&partition), point)?.into_values() {
            cursor.jump(offset);
            let note = format!("{}; going on at offset {offset}", gap.describe(&partition));
            feed.report(Report::Note(note));
        }
        Ok(())
    }

    /// Whether the partitions that this instance has not finished have been by others.
    pub fn are_others_done(&self, finished: &Offsets, feed: &mut dyn Feed) -> Result<bool> {
        let ends = || self.ends.into_iter().flatten().filter(|(it, _)| !finished.contains_key(it));
        let others: Vec<Partition> = ends().map(|(partition, _)| partition.clone()).collect();
        if others.is_empty() {
            return Ok(true);
        }
        let loaded = self.loaded(&others, feed)?;
        Ok(ends().all(|(partition, end)| loaded.get(partition) >= Some(end)))
    }

    /// How far any instance has loaded the partitions, for those that have a position.
    fn loaded(&self, partitions: &[Partition], feed: &mut dyn Feed) -> Result<Offsets> {
        if let Some(member) = self.keeper() {
            return member.committed(partitions);
        }
        let history = feed.current_history()?;
        let least = |partition: &Partition| {
            let stored = history.get(&partition.lane(&self.cluster.id))?;
            Some((partition.clone(), stored.iter().flatten().map(|it| it.offset).min()?))
        };
        Ok(partitions.iter().filter_map(least).collect())
    }

    /// The member, if the job's positions are its group's offsets.
    fn keeper(&self) -> Option<&Member> {
        self.member.filter(|_| self.plan.group.offsets == GroupOffsets::Positions)
    }
}

/// A partition, its lane, and each output's position in it.
type Claimed = (Partition, String, Vec<Option<Position>>);

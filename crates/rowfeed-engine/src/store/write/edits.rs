//! Applies a table's inserts, updates and deletes as a few sets, with the result that they would
//! have had one by one.

use bumpalo::Bump;
use foldhash::HashMap;
use rowfeed_model::Result;

use super::append::append;
use super::by_key::ByKey;
use super::rows::{Arranger, Row};
use crate::shape::Plan;
use crate::store::Database;

/// An insert has no `old`, and a delete no `new`. A column that an update lacks stays as it is.
#[derive(Clone, Copy)]
pub struct Edit<'a> {
    /// Any row that has the key. Without a key, both rows are whole.
    pub old: Option<Row<'a>>,
    pub new: Option<Row<'a>>,
}

/// Returns whether every row to update or delete was there. If not, the caller must undo it all.
///
/// The plan's key has a unique index, or is empty.
pub fn apply_edits(db: &mut Database, plan: &Plan, edits: &[Edit<'_>]) -> Result<bool> {
    let (by, arena) = (ByKey::of(plan), Bump::new());
    let (found_all, inserts) = match edits.iter().find_map(|edit| edit.old) {
        None => (true, edits.iter().filter_map(|edit| edit.new).collect()),
        Some(whole) if by.key.is_empty() => {
            let net = Net::of_whole_rows(edits);
            (ByKey { key: whole.columns, ..by }.delete_copies(db, &net.deletes)?, net.inserts)
        }
        Some(_) => {
            let Some(net) = Net::by_key(by, edits, &arena) else { return Ok(false) };
            let found_all = by.delete(db, &net.deletes)?
                && by.rekey(db, &net.moves)?
                && by.update(db, &net.updates)?;
            (found_all, net.inserts)
        }
    };
    if found_all {
        append(db, plan, &inserts)?;
    }
    Ok(found_all)
}

/// What some edits come to, in the order in which it is applied. No set has a key twice.
#[derive(Default)]
struct Net<'a> {
    deletes: Vec<&'a [u8]>,
    /// Old keys and new.
    moves: Vec<(&'a [u8], &'a [u8])>,
    updates: Vec<Row<'a>>,
    inserts: Vec<Row<'a>>,
}

/// One row, followed through the edits whatever becomes of its key.
struct Life<'a> {
    /// Its key in the table, unless an edit inserted it.
    stored: Option<&'a [u8]>,
    /// Its latest key and values, unless an edit deleted it.
    now: Option<(&'a [u8], Row<'a>)>,
}

impl<'a> Net<'a> {
    /// `None` if an edit names a row that an earlier one took away.
    fn by_key(by: ByKey<'_>, edits: &[Edit<'a>], arena: &'a Bump) -> Option<Self> {
        let mut arranger = Arranger::new(by.table, arena);
        let mut lives: Vec<Life<'a>> = Vec::new();
        // The life that has each key, or `None` once it has left that key.
        let mut holders: HashMap<&[u8], Option<usize>> = HashMap::default();
        holders.reserve(edits.len());
        for edit in edits {
            let old_key = edit.old.map(|old| arranger.merge(&[old], by.key));
            let at = match old_key.and_then(|key| holders.insert(key, None)) {
                Some(holder) => holder?,
                None => {
                    lives.push(Life { stored: old_key, now: None });
                    lives.len() - 1
                }
            };
            let earlier = lives[at].now.take();
            if let Some(new) = edit.new {
                let row = earlier.map_or(new, |(_, earlier)| arranger.overlay(earlier, new));
                let key = arranger.merge(&[row], by.key);
                lives[at].now = Some((key, row));
                holders.insert(key, Some(at));
            }
        }

        // Keys that shift, as by `SET id = id + 1`, would collide halfway through an UPDATE.
        let may_reinsert = edits.len() > 1 && by.table.cascades_to.is_none();
        let mut net = Self::default();
        for Life { stored, now } in lives {
            match (stored, now) {
                (Some(old), Some((new, row))) if old == new => net.updates.push(row),
                (Some(old), Some((new, row)))
                    if !may_reinsert || row.columns.len() < by.table.columns.len() =>
                {
                    net.moves.push((old, new));
                    net.updates.push(row);
                }
                _ => {
                    net.deletes.extend(stored);
                    net.inserts.extend(now.map(|(_, row)| row));
                }
            }
        }
        Some(net)
    }

    /// Equal rows cannot be told apart, so an update is a delete and an insert.
    fn of_whole_rows(edits: &[Edit<'a>]) -> Self {
        let mut net = Self::default();
        let mut waiting: HashMap<&[u8], usize> = HashMap::default();
        for edit in edits {
            match edit.old.map(|old| (old, waiting.get_mut(old.bytes))) {
                Some((_, Some(count @ 1..))) => *count -= 1,
                Some((old, _)) => net.deletes.push(old.bytes),
                None => {}
            }
            if let Some(new) = edit.new {
                *waiting.entry(new.bytes).or_default() += 1;
                net.inserts.push(new);
            }
        }
        net.inserts.retain(|row| {
            let count = waiting.get_mut(row.bytes).filter(|count| **count > 0);
            count.map(|count| *count -= 1).is_some()
        });
        net
    }
}

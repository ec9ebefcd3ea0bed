//! Reduces rows to each key's net change, so that no statement touches a key twice.

use std::collections::hash_map::Entry;

use bumpalo::Bump;
use foldhash::HashMap;
use rowfeed_model::job::Mode;
use rowfeed_model::source::Action;

use super::rows::{Arranger, Row};
use crate::shape::Plan;

/// The longest run of rows, from the first, that can be applied as one set.
#[derive(Default)]
pub struct Round<'a> {
    /// One for each key, in the order in which keys first came. Each writes or deletes.
    pub changes: Vec<Row<'a>>,
    /// Deletes that a write of the same key follows, which must then find no row.
    pub cleared: Vec<Row<'a>>,
    /// For each row of the run, the change that it is part of, or `None` if an earlier row won.
    pub parts: Vec<Option<usize>>,
}

/// The first row is not a truncate.
pub fn collapse<'a>(mode: Mode, plan: &Plan, rows: &[Row<'a>], arena: &'a Bump) -> Round<'a> {
    let mut arranger = Arranger::new(&plan.table, arena);
    let mut round = Round::default();
    let mut by_key: HashMap<&[u8], usize> = HashMap::default();
    let version = |row: Row<'_>| row.rank?.version;
    let may_mix = are_keys_independent(plan);
    for &row in rows {
        if row.action() == Action::Truncate || (!may_mix && row.action() != rows[0].action()) {
            break;
        }
        let at = match by_key.entry(arranger.merge(&[row], &plan.key)) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                round.parts.push(Some(*new.insert(round.changes.len())));
                round.changes.push(row);
                continue;
            }
        };
        let earlier = round.changes[at];
        let covers = row.covers(&earlier);
        let has_delete = [earlier, row].iter().any(|it| it.action() == Action::Delete);
        let change = match (version(earlier), version(row)) {
            _ if mode == Mode::Dedupe => None,
            _ if has_delete && [earlier, row].iter().any(Row::has_version) => break,
            _ if has_delete => {
                round.cleared.extend((row.action() == Action::Write).then_some(earlier));
                Some(row)
            }
            (Some(old), Some(new)) if new < old => None,
            (Some(_), Some(_)) if covers => Some(row),
            // Whether the earlier row counts depends on the stored one, so it has to go first.
            _ if plan.newer_by.is_some() => break,
            _ if covers => Some(row),
            // A user's constraint may refuse the earlier row, whose values must then not land.
            _ if !plan.table.ours => break,
            _ => Some(arranger.overlay(earlier, row)),
        };
        round.parts.push(change.map(|change| {
            round.changes[at] = change;
            at
        }));
    }
    round
}

/// Whether deleting one key has no bearing on writing another, so that either may go first.
fn are_keys_independent(plan: &Plan) -> bool {
    let table = &plan.table;
    let is_the_key = |unique: &Vec<usize>| plan.key.iter().all(|at| unique.contains(at));
    plan.key.iter().all(|&at| table.columns[at].exact)
        && table.unique_keys.iter().all(is_the_key)
        && table.cascades_to.is_none()
        && !table.intercepts
}

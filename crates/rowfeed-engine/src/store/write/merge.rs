//! Update and merge: mapped rows act as if one by one, but in rounds that each are a set.
//!
//! A round holds one row of each key, so no stored row is joined twice. Unless a condition reads
//! the stored row, a key's rows come down to three rounds at most.

use bumpalo::Bump;
use rowfeed_model::target::row;
use rowfeed_model::{Error, ErrorKind, Result};

use super::append::append;
use super::rows::Row;
use super::select::{Effect, each_selected, narrowed, number, staged, strange_reply};
use crate::shape::{Merge, Select, Verdict};
use crate::store::Database;

/// A row, as the database has sorted it.
#[derive(Clone, Copy)]
struct Sorted {
    /// The same for rows whose keys the database holds equal.
    group: usize,
    at: usize,
    rank: usize,
    deletes: bool,
    updates: bool,
}

#[derive(Default)]
struct Schedule {
    rounds: Vec<Vec<usize>>,
    /// The rows that are in no round, each with a row that is, and the most that it shares of
    /// that row's effect.
    passed: Vec<(usize, usize, Effect)>,
}

/// Gives each row's effect.
pub fn merge(
    db: &mut Database,
    select: &Select,
    sql: &Merge,
    overwrites: bool,
    rows: &[Row<'_>],
) -> Result<Vec<Effect>> {
    let mut schedule = Schedule::default();
    for group in sort(db, sql, rows)?.chunk_by(|a, b| a.group == b.group) {
        schedule.add(sql, group);
    }
    let mut effects = vec![Effect::Nothing; rows.len()];
    for mut round in schedule.rounds {
        round.sort_unstable();
        let own: Vec<Row<'_>> = round.iter().map(|&at| rows[at]).collect();
        let done = apply(db, select, sql, overwrites, &own)?;
        round.into_iter().zip(done).for_each(|(at, effect)| effects[at] = effect);
    }
    // A row's heir is settled before it is, since it was passed over later.
    for (at, heir, most) in schedule.passed.into_iter().rev() {
        effects[at] = effects[heir].min(most);
    }
    Ok(effects)
}

/// By key, and then in the order in which they came.
fn sort(db: &mut Database, sql: &Merge, rows: &[Row<'_>]) -> Result<Vec<Sorted>> {
    let mut sorted = Vec::with_capacity(rows.len());
    each_selected(db, &sql.sort, rows, &mut |at, cells| {
        let is_null = |&place: &usize| row::cells(rows[at].bytes).nth(place).flatten().is_none();
        let (first, rank) = (number(cells)?, number(cells)?);
        let (deletes, updates) = (number(cells)? > 0, number(cells)? > 0);
        let group = if sql.key.iter().any(is_null) { at + 1 } else { first };
        sorted.push(Sorted { group, at, rank, deletes, updates });
        Ok(())
    })?;
    sorted.sort_unstable_by_key(|it| (it.group, it.at));
    Ok(sorted)
}

impl Schedule {
    /// Takes the rows of one key.
    fn add(&mut self, sql: &Merge, group: &[Sorted]) {
        let Some(largest) = group.iter().max_by_key(|row| row.rank) else { return };
        if let [only] = group {
            return self.place(0, only.at);
        }
        let mut least = if sql.takes_only_largest { largest.rank } else { 0 };
        let mut live = Vec::with_capacity(group.len());
        for row in group {
            if row.rank < least || (sql.takes_only_largest && row.at != largest.at) {
                self.passed.push((row.at, largest.at, Effect::Kept));
            } else {
                least = row.rank;
                live.push(*row);
            }
        }
        if !sql.is_foreseeable {
            return live.iter().enumerate().for_each(|(round, row)| self.place(round, row.at));
        }

        // What counts is the last delete, the row that may insert after it, and the last update.
        let (gone, rest) =
            live.split_at(live.iter().rposition(|it| it.deletes).map_or(0, |at| at + 1));
        if let [earlier @ .., delete] = gone {
            self.passed.extend(earlier.iter().map(|row| (row.at, delete.at, Effect::Written)));
            self.place(0, delete.at);
        }
        let Some(first) = rest.first() else { return };
        let last = rest.iter().rfind(|row| row.updates).unwrap_or(first);
        let first = if sql.inserts { first } else { last };
        let round = usize::from(!gone.is_empty());
        self.place(round, first.at);
        if last.at != first.at {
            self.place(round + 1, last.at);
        }
        for row in rest.iter().filter(|row| row.at != first.at && row.at != last.at) {
            self.passed.push((
                row.at,
                last.at,
                if row.updates { Effect::Written } else { Effect::Kept },
            ));
        }
    }

    fn place(&mut self, round: usize, at: usize) {
        self.rounds.resize_with(self.rounds.len().max(round + 1), Vec::new);
        self.rounds[round].push(at);
    }
}

/// Applies rows whose keys all differ.
fn apply(
    db: &mut Database,
    select: &Select,
    sql: &Merge,
    overwrites: bool,
    rows: &[Row<'_>],
) -> Result<Vec<Effect>> {
    let mut effects = vec![Effect::Nothing; rows.len()];
    let (mut new, mut updating, mut deleting) = (Vec::new(), Vec::new(), Vec::new());
    each_selected(db, &sql.probe, rows, &mut |at, cells| {
        let verdict = Verdict::numbered(number(cells)?).ok_or_else(strange_reply)?;
        match verdict {
            Verdict::Insert if !sql.inserts => return Ok(()),
            Verdict::Insert => new.push(at),
            Verdict::Update => updating.push(at),
            Verdict::Delete => deleting.push(at),
            Verdict::Miss | Verdict::Keep => {}
        }
        effects[at] =
            effects[at].max(if verdict == Verdict::Keep { Effect::Kept } else { Effect::Written });
        Ok(())
    })?;

    let refusal = |reason| Error::new(ErrorKind::Row { index: None, column: None }, reason);
    for (statement, mut places) in [(&sql.delete, deleting), (&sql.update, updating)] {
        let Some((statement, &first)) = statement.as_ref().zip(places.first()) else { continue };
        if !overwrites && !sql.compares_stored {
            let reason =
                "the row with this key may be newer; replay with --overwrite to replace it";
            return Err(refusal(reason).at_row(rows[first].record));
        }
        let expected = places.len() as u64;
        places.sort_unstable();
        places.dedup();
        let own: Vec<Row<'_>> = places.iter().map(|&at| rows[at]).collect();
        let reply = staged(&own, |stage| db.connection.query_staged(stage, statement))?;
        if reply.affected < expected && !rows[first].plan.table.intercepts {
            return Err(refusal(
                "the row was not changed: a policy forbids it, or it has just gone",
            ));
        }
    }

    new.sort_unstable();
    let (new, arena) = (Vec::from_iter(new.into_iter().map(|at| rows[at])), Bump::new());
    let new = narrowed(&new, 0..select.targets, &arena);
    new.first().map_or(Ok(()), |row| append(db, row.plan, &new))?;
    Ok(effects)
}

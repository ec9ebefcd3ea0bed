//! Finds the rows in which two tables differ, in bounded memory and in no particular order of rows.
//!
//! A first pass sums the rows' hashes in buckets, by key. Later passes tally each key of the
//! buckets that differ, as many buckets at a time as fit. A key that differs may only be on its way
//! to the mirror, so it counts once it has stayed the same on both sides while the mirror caught up.

use foldhash::{HashMap, HashSet};
use rowfeed_model::Result;

const BUCKETS: usize = 1 << 20;
/// How many rows, of both sides together, have their keys tallied at once.
const TALLIED_ROWS: u64 = 450_000;
/// Rechecks go on while they clear suspects, which rules out rows that flip between two values.
const MAX_RECHECKS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Source,
    Target,
}

/// A table and its mirror.
pub trait Pair {
    /// Gives the hash of each row's key, and that of the whole row.
    fn hashes(&mut self, side: Side, each: &mut dyn FnMut(u64, u64)) -> Result<()>;

    /// Waits until the mirror has all that the source has committed by now. False if it lags.
    fn await_mirror(&mut self) -> Result<bool>;
}

/// The rows that share a key or a bucket.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Sum {
    rows: u64,
    hash: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally([Sum; 2]);

impl Tally {
    fn add(&mut self, side: Side, hash: u64) {
        let sum = &mut self.0[side as usize];
        *sum = Sum { rows: sum.rows + 1, hash: sum.hash.wrapping_add(hash) };
    }

    fn differs(&self) -> bool {
        self.0[0] != self.0[1]
    }

    pub fn rows(&self, side: Side) -> u64 {
        self.0[side as usize].rows
    }
}

/// Tallies by the hash of their key.
pub type Keys = HashMap<u64, Tally>;

#[derive(Debug, Default)]
pub struct Found {
    pub whole: Tally,
    pub differing: Keys,
    /// More rows may differ than were looked at.
    pub is_partial: bool,
    /// Keys that changed faster than they could be compared.
    pub changing: u64,
}

#[derive(Clone, Copy, Default)]
struct Bucket {
    /// The source's hashes, less the target's.
    balance: u64,
    rows: u64,
}

pub fn search(pair: &mut dyn Pair) -> Result<Found> {
    search_within(pair, TALLIED_ROWS)
}

fn search_within(pair: &mut dyn Pair, max_rows: u64) -> Result<Found> {
    let (mut found, mut buckets) = (Found::default(), vec![Bucket::default(); BUCKETS]);
    for (side, sign) in [(Side::Source, 1), (Side::Target, u64::MAX)] {
        pair.hashes(side, &mut |key, hash| {
            let Bucket { balance, rows } = &mut buckets[bucket_of(key)];
            (*balance, *rows) = (balance.wrapping_add(hash.wrapping_mul(sign)), *rows + 1);
            found.whole.add(side, hash);
        })?;
    }
    let mut unequal = buckets.iter().enumerate().filter(|(_, it)| it.balance != 0).peekable();
    while unequal.peek().is_some() && found.differing.is_empty() {
        let (mut chosen, mut rows) = (HashSet::default(), 0);
        while let Some((at, bucket)) =
            unequal.next_if(|it| rows == 0 || rows + it.1.rows <= max_rows)
        {
            chosen.insert(at);
            rows += bucket.rows;
        }
        let (suspects, has_caught_up) = tally(pair, |key| chosen.contains(&bucket_of(key)))?;
        found.differing = suspects;
        if has_caught_up {
            recheck(pair, &mut found)?;
        }
    }
    found.is_partial = unequal.peek().is_some();
    Ok(found)
}

fn bucket_of(key: u64) -> usize {
    key as usize % BUCKETS
}

/// The chosen keys that differ, and whether the mirror had what the source was seen to hold.
fn tally(pair: &mut dyn Pair, is_chosen: impl Fn(u64) -> bool) -> Result<(Keys, bool)> {
    let mut keys = Keys::default();
    let mut count = |pair: &mut dyn Pair, side| {
        pair.hashes(side, &mut |key, hash| {
            if is_chosen(key) {
                keys.entry(key).or_default().add(side, hash);
            }
        })
    };
    count(pair, Side::Source)?;
    let has_caught_up = pair.await_mirror()?;
    count(pair, Side::Target)?;
    keys.retain(|_, tally| tally.differs());
    keys.shrink_to_fit();
    Ok((keys, has_caught_up))
}

fn recheck(pair: &mut dyn Pair, found: &mut Found) -> Result<()> {
    let mut quiet_rounds = 0;
    for _ in 0..MAX_RECHECKS {
        let suspects = &mut found.differing;
        if suspects.is_empty() || quiet_rounds == 2 {
            break;
        }
        let (again, _) = tally(pair, |key| suspects.contains_key(&key))?;
        let before = suspects.len();
        suspects.retain(|key, tally| again.get(key) == Some(tally));
        found.changing += (again.len() - suspects.len()) as u64;
        quiet_rounds = if suspects.len() == before { quiet_rounds + 1 } else { 0 };
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use xxhash_rust::xxh3::xxh3_64;

    use super::*;

    type Rows = Vec<(u64, u64)>;

    /// Before each scan of the source, `write` changes it. Its changes reach the target on waiting.
    struct Tables {
        sides: [Rows; 2],
        write: fn(&mut Rows),
        unapplied: usize,
        lags: bool,
    }

    fn hash(number: u64) -> u64 {
        xxh3_64(&number.to_le_bytes())
    }

    impl Tables {
        fn of(rows: u64, write: fn(&mut Rows)) -> Self {
            let rows: Rows = (0..rows).map(|key| (key, 0)).collect();
            Self { sides: [rows.clone(), rows], write, unapplied: 0, lags: false }
        }

        fn change(&mut self) {
            (self.write)(&mut self.sides[0]);
            self.unapplied += 1;
        }
    }

    impl Pair for Tables {
        fn hashes(&mut self, side: Side, each: &mut dyn FnMut(u64, u64)) -> Result<()> {
            if side == Side::Source {
                self.change();
            }
            let rows = self.sides[side as usize].iter();
            rows.for_each(|&(key, value)| each(hash(key), hash(hash(key) ^ value)));
            Ok(())
        }

        fn await_mirror(&mut self) -> Result<bool> {
            if !self.lags {
                self.change();
                (0..std::mem::take(&mut self.unapplied))
                    .for_each(|_| (self.write)(&mut self.sides[1]));
            }
            Ok(!self.lags)
        }
    }

    fn keep_counting(rows: &mut Rows) {
        rows[..50].iter_mut().for_each(|row| row.1 += 1);
    }

    #[test]
    fn rows_in_flight_hide_no_difference_however_few_fit_at_once() {
        let mut tables = Tables::of(1000, keep_counting);
        let found = search_within(&mut tables, 10).unwrap();
        assert_eq!((found.differing.len(), found.changing, found.is_partial), (0, 50, false));

        tables.sides[1][700].1 = 9;
        let found = search_within(&mut tables, 10).unwrap();
        assert_eq!(Vec::from_iter(found.differing.into_keys()), [hash(700)]);
    }

    #[test]
    fn what_a_lagging_mirror_lacks_is_a_difference() {
        let mut tables = Tables { lags: true, ..Tables::of(1000, keep_counting) };
        assert_eq!(search(&mut tables).unwrap().differing.len(), 50);
    }

    #[test]
    fn more_differences_than_fit_are_reported_in_part() {
        let mut tables = Tables::of(1000, |_| {});
        tables.sides[1].clear();
        let found = search_within(&mut tables, 100).unwrap();
        assert_eq!((found.differing.len(), found.is_partial), (100, true));
        assert_eq!([Side::Source, Side::Target].map(|side| found.whole.rows(side)), [1000, 0]);
    }
}

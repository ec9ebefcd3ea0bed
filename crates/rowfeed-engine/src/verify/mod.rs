//! Compares a mirror's tables with their source's, and names the rows that differ.

mod rows;
mod search;

use foldhash::HashMap;
use rowfeed_model::change::{Datum, SourceTable};
use rowfeed_model::job::Output;
use rowfeed_model::target::{Access, Target, row};
use rowfeed_model::{Error, Result, Stop};
use xxhash_rust::xxh3::xxh3_64;

pub use search::Side;

use crate::mirror::target_name;
use crate::store::Database;
use rows::Rows;
use search::{Found, Keys, Tally};

/// How many rows are named, of each kind of difference.
const NAMED_ROWS: usize = 5;

/// The database that is mirrored.
pub trait Original {
    /// Gives each row that a table has now, in any order. The target's are asked for only if its
    /// database is of the source's kind, and must be spelled just as the source's are.
    fn scan(
        &mut self,
        side: Side,
        table: &SourceTable,
        each: &mut dyn FnMut(&[Datum<'_>]) -> Result<()>,
    ) -> Result<()>;

    /// Waits until the mirror has all that the source has committed by now. False if it lags.
    fn await_mirror(&mut self) -> Result<bool>;
}

pub enum Verdict {
    /// The target has no table that could be equal, for this reason.
    Unlike(String),
    Compared(Box<Comparison>),
}

#[derive(Default)]
pub struct Comparison {
    pub source_rows: u64,
    pub target_rows: u64,
    /// Only in the source.
    pub missing: Differences,
    /// Only in the target.
    pub extra: Differences,
    /// In both, with other values.
    pub different: Differences,
    /// So many rows differ that only some were counted.
    pub is_partial: bool,
    /// Rows that changed faster than they could be compared.
    pub changing: u64,
}

#[derive(Default)]
pub struct Differences {
    pub count: u64,
    /// The first few: each row's key and, if it is on both sides, the columns that differ.
    pub named: Vec<(String, Vec<String>)>,
}

pub struct Verifier<'a> {
    db: Database,
    output: &'a Output,
    stop: &'a Stop,
}

impl<'a> Verifier<'a> {
    pub fn open(target: &dyn Target, output: &'a Output, stop: &'a Stop) -> Result<Self> {
        Ok(Self { db: Database::connect(target, Access::Existing, stop)?, output, stop })
    }

    pub fn compare(
        &mut self,
        original: &mut dyn Original,
        source: &SourceTable,
    ) -> Result<Verdict> {
        let Self { db, output, stop } = self;
        let name = target_name(db.dialect, source, output);
        let Some(target) = &db.table(&name)? else {
            return Ok(Verdict::Unlike(format!("the target has no table {name}")));
        };
        let columns = source.columns.iter().map(|it| target.column(&it.name).ok_or(&it.name));
        let columns = &match columns.collect::<Result<Vec<_>, _>>() {
            Ok(columns) => columns,
            Err(name) => return Ok(Verdict::Unlike(format!("the target has no column {name:?}"))),
        };
        let rows = &mut Rows { original, db, source, target, columns, stop };
        let in_table = |error: Error| error.context(&source.name);
        let found = search::search(rows).map_err(in_table)?;
        Ok(Verdict::Compared(Box::new(describe(rows, found).map_err(in_table)?)))
    }
}

/// By how many rows the side is ahead of the other, under one key.
fn surplus(tally: &Tally, side: Side) -> u64 {
    let other = if side == Side::Source { Side::Target } else { Side::Source };
    tally.rows(side).saturating_sub(tally.rows(other))
}

fn describe(rows: &mut Rows<'_>, found: Found) -> Result<Comparison> {
    let Found { whole, differing, is_partial, changing } = found;
    let [source_rows, target_rows] = [Side::Source, Side::Target].map(|side| whole.rows(side));
    let mut it =
        Comparison { source_rows, target_rows, is_partial, changing, ..Default::default() };
    for tally in differing.values() {
        it.missing.count += surplus(tally, Side::Source);
        it.extra.count += surplus(tally, Side::Target);
        it.different.count += u64::from(tally.rows(Side::Source) == tally.rows(Side::Target));
    }
    if !differing.is_empty() {
        name_rows(rows, differing, &mut it)?;
    }
    Ok(it)
}

fn name_rows(rows: &mut Rows<'_>, mut keys: Keys, comparison: &mut Comparison) -> Result<()> {
    let Comparison { missing, extra, different, .. } = comparison;
    let (name, columns) = (rows.namer(), &rows.source.columns);
    let hashes = |cells: &[u8]| Vec::from_iter(row::cells(cells).map(|cell| cell.map(xxh3_64)));
    let mut originals = HashMap::default();
    for (side, lone) in [(Side::Source, missing), (Side::Target, extra)] {
        rows.scan(side, &mut |key, cells| match keys.get(&key) {
            Some(tally) if surplus(tally, side) > 0 && lone.named.len() < NAMED_ROWS => {
                lone.named.push((name(cells), Vec::new()));
                keys.remove(&key);
            }
            Some(tally) if tally.rows(Side::Source) != tally.rows(Side::Target) => {}
            Some(_) if side == Side::Source && originals.len() < NAMED_ROWS => {
                originals.insert(key, hashes(cells));
            }
            Some(_)
                if side == Side::Target
                    && let Some(original) = originals.remove(&key) =>
            {
                let cells_of = columns.iter().zip(original.into_iter().zip(hashes(cells)));
                let unequal = cells_of.filter(|(_, (a, b))| a != b).map(|(it, _)| it.name.clone());
                different.named.push((name(cells), unequal.collect()));
            }
            _ => {}
        })?;
    }
    Ok(())
}

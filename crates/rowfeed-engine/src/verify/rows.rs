//! The rows of a table and of its mirror, both as the target's cells, in which equal values have
//! equal bytes.

use bumpalo::Bump;
use rowfeed_model::change::{Datum, SourceTable};
use rowfeed_model::convert::Conversion;
use rowfeed_model::target::{Table, row};
use rowfeed_model::{Error, Result, Stop, excerpt};
use xxhash_rust::xxh3::xxh3_64;

use super::Original;
use super::search::{Pair, Side};
use crate::mirror::{is_native, stored_value};
use crate::store::Database;

pub struct Rows<'a> {
    pub original: &'a mut dyn Original,
    pub db: &'a mut Database,
    pub source: &'a SourceTable,
    pub target: &'a Table,
    /// The target's column for each of the source's.
    pub columns: &'a [usize],
    pub stop: &'a Stop,
}

impl Rows<'_> {
    /// Gives each row, after the hash of its key.
    pub fn scan(&mut self, side: Side, each: &mut dyn FnMut(u64, &[u8])) -> Result<()> {
        let Self { source, target, columns, stop, .. } = *self;
        let (dialect, mut key, mut seen) = (self.db.dialect, Vec::new(), 0_u16);
        let mut take = |cells: &[u8]| {
            key.clear();
            source.key.iter().for_each(|&at| row::push_cell(cell(cells, at), &mut key));
            each(xxh3_64(if key.is_empty() { cells } else { &key }), cells);
            seen = seen.wrapping_add(1);
            if seen == 0 && stop.is_requested() { Err(Error::stopped()) } else { Ok(()) }
        };
        let is_native = is_native(dialect, source);
        if side == Side::Target && !is_native {
            return self.db.connection.scan(target, columns, &mut take);
        }

        let held = columns.iter().map(|&at| &target.columns[at]);
        let held: Vec<_> = held.map(|it| (it, Conversion::to(it.ty.clone()))).collect();
        let (mut cells, mut arena) = (Vec::new(), Bump::new());
        let mut encode = |data: &[Datum<'_>]| {
            cells.clear();
            arena.reset();
            row::start(data.len(), &mut cells);
            for ((datum, own), (column, conversion)) in data.iter().zip(&source.columns).zip(&held)
            {
                match datum {
                    Datum::Text(text) if is_native => {
                        row::push_cell(Some(text.as_bytes()), &mut cells)
                    }
                    Datum::Text(text) => stored_value(dialect, source, own, text, &arena)
                        .and_then(|it| row::push_value(&it, column, conversion, &arena, &mut cells))
                        .map_err(|flaw| Error::fatal(flaw.in_column(&own.name).to_string()))?,
                    Datum::Null | Datum::Unchanged => row::push_cell(None, &mut cells),
                }
            }
            take(&cells)
        };
        let name = if side == Side::Source { &source.name } else { &target.name };
        self.original.scan(side, &SourceTable { name: name.clone(), ..source.clone() }, &mut encode)
    }

    /// What names a row by its key or else by all its columns, as `id=7`.
    pub fn namer(&self) -> impl Fn(&[u8]) -> String + use<> {
        let (dialect, SourceTable { columns, key, .. }) = (self.db.dialect, self.source.clone());
        let key = if key.is_empty() { (0..columns.len()).collect() } else { key };
        move |cells| {
            let parts = key.iter().map(|&at| {
                let value = cell(cells, at).map_or("NULL".to_owned(), |it| dialect.show_cell(it));
                format!("{}={}", columns[at].name, excerpt(&value))
            });
            parts.collect::<Vec<_>>().join(", ")
        }
    }
}

fn cell(cells: &[u8], at: usize) -> row::Cell<'_> {
    row::cells(cells).nth(at).flatten()
}

impl Pair for Rows<'_> {
    fn hashes(&mut self, side: Side, each: &mut dyn FnMut(u64, u64)) -> Result<()> {
        self.scan(side, &mut |key, cells| each(key, xxh3_64(cells)))
    }

    fn await_mirror(&mut self) -> Result<bool> {
        self.original.await_mirror()
    }
}

//! Takes a sample through the encoder that a load uses, against copies of the tables.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rowfeed_model::source::Action;
use rowfeed_model::target::{Access, Table, as_text, row};
use rowfeed_model::{Result, Stop};

use super::Sample;
use crate::shape::{Encoded, Manner, Piece, Plan, Route};
use crate::store::Sinks;
use crate::store::loader::{self, Written};
use crate::store::schema::Change;
use crate::{Counts, Pipeline, Reject};

/// What one output would make of a sample. Only a load can tell what the database itself would
/// refuse, and which keys are there already.
#[derive(Default)]
pub struct Rehearsal {
    pub tables: Vec<RehearsedTable>,
    /// What would go to a target without tables, as JSON lines.
    pub printed: Vec<u8>,
    pub counts: Counts,
    pub rejects: Vec<Reject>,
    pub notes: Vec<String>,
}

pub struct RehearsedTable {
    /// As the sample would leave it.
    pub table: Arc<Table>,
    pub exists: bool,
    /// What would be run first.
    pub statements: Vec<String>,
    /// The columns that some row has.
    pub filled: BTreeSet<usize>,
    /// For each of the table's columns: `None` if absent, `Some(None)` if NULL.
    pub rows: Vec<Vec<Option<Option<String>>>>,
}

impl Pipeline {
    /// One for each output, with at most `max_rows` rows of each table.
    pub fn rehearse(
        &self,
        sample: &Sample,
        max_rows: usize,
        stop: &Stop,
    ) -> Result<Vec<Rehearsal>> {
        let mut sinks = Sinks::connect(self, Access::Existing, stop)?;
        if let Some(mirror) = self.mirror() {
            let db = &mut sinks.databases[0];
            return Ok(vec![super::mirror::rehearse(db, mirror, sample, max_rows)?]);
        }
        self.rehearse_in(&mut sinks, sample, max_rows)
    }

    pub(super) fn rehearse_in(
        &self,
        sinks: &mut Sinks<'_>,
        sample: &Sample,
        max_rows: usize,
    ) -> Result<Vec<Rehearsal>> {
        let mut stages: Vec<Stage> = self.outlets.iter().map(|_| Stage::default()).collect();
        let manner = Manner { readable: true, awaits_values: false };
        let mut pieces: Vec<_> = sample
            .chunks
            .iter()
            .map(|it| Piece { manner, ..Piece::new(it.clone(), self) })
            .collect();
        for (output, stage) in stages.iter_mut().enumerate() {
            if let Some(name) = sinks.of(output).and_then(|(_, loader)| loader.router.only_table())
            {
                stage.look_up(sinks, output, name)?.ok();
            }
        }
        loop {
            for piece in &mut pieces {
                piece.encode(self, &mut |output, name| {
                    stages[output].look_up(sinks, output, name)
                })?;
            }
            if !pieces.iter().any(Piece::has_needs) {
                break;
            }
            for (output, stage) in stages.iter_mut().enumerate() {
                stage.evolve(sinks, output, &pieces)?;
            }
        }
        let rehearsals = stages.into_iter().enumerate();
        rehearsals
            .map(|(output, stage)| stage.finish(self, sinks, output, &pieces, max_rows))
            .collect()
    }
}

/// One output's make-believe tables, by the name that rows give.
#[derive(Default)]
struct Stage {
    tables: BTreeMap<String, RehearsedTable>,
    notes: Vec<String>,
}

impl Stage {
    /// Routes to a copy of the table whose cells are readable text.
    fn look_up(&mut self, sinks: &mut Sinks<'_>, output: usize, name: &str) -> Result<Route> {
        let real = match sinks.look_up(output, name)? {
            Ok(plan) => plan,
            refused => return Ok(refused),
        };
        let copy = RehearsedTable {
            table: Arc::clone(&real.table),
            exists: real.exists,
            statements: Vec::new(),
            filled: BTreeSet::new(),
            rows: Vec::new(),
        };
        self.tables.insert(name.to_owned(), copy);
        if !real.exists || real.select.is_some() {
            return Ok(Ok(real));
        }
        self.pretend(sinks, output, name, Table::clone(&real.table))
            .map(|plan| Ok(plan.unwrap_or(real)))
    }

    fn pretend(
        &mut self,
        sinks: &mut Sinks<'_>,
        output: usize,
        name: &str,
        mut table: Table,
    ) -> Result<Option<Arc<Plan>>> {
        let (Some((db, loader)), Some(copy)) = (sinks.of(output), self.tables.get_mut(name)) else {
            return Ok(None);
        };
        table.columns.iter_mut().for_each(|column| column.encode = as_text);
        copy.table = Arc::new(table);
        let plan = loader.router.plan(db, &copy.table.name, Some(Arc::clone(&copy.table)))?;
        loader.routes.set(name, Ok(Arc::clone(&plan))).ok();
        Ok(Some(plan))
    }

    fn evolve(&mut self, sinks: &mut Sinks<'_>, output: usize, pieces: &[Piece]) -> Result<()> {
        for (name, needs) in loader::needs(pieces, output) {
            let Some((db, loader)) = sinks.of(output) else { continue };
            let (Ok(plan), Some(copy)) = (loader.look_up(db, &name)?, self.tables.get_mut(&name))
            else {
                continue;
            };
            let change = Change::plan(db, &loader.router, &plan, &needs)?;
            copy.statements.extend(change.statements);
            copy.statements.extend(change.widenings.iter().map(|it| format!("-- {}", it.note)));
            self.notes.extend(change.doubts);
            self.pretend(sinks, output, &name, change.result)?;
        }
        Ok(())
    }

    fn finish(
        mut self,
        pipeline: &Pipeline,
        sinks: &mut Sinks<'_>,
        output: usize,
        pieces: &[Piece],
        max_rows: usize,
    ) -> Result<Rehearsal> {
        let mut rehearsal = Rehearsal::default();
        let written = match sinks.of(output) {
            Some((db, loader)) if !loader.router.outlet.spec.source_columns.is_empty() => loader
                .show(db, pieces, |row| {
                    self.show_row(row.plan, row.columns, row.bytes, max_rows)
                })?,
            _ => Vec::from_iter(pieces.iter().map(|piece| {
                self.show_rows(&piece.encoded[output], max_rows, &mut rehearsal.printed);
                Written::of(&piece.encoded[output], std::iter::empty())
            })),
        };
        for (piece, written) in pieces.iter().zip(written) {
            rehearsal.counts = rehearsal.counts.plus(written.counts);
            rehearsal.rejects.extend(piece.rejects(written.refused, pipeline, (output, None))?);
        }
        Ok(Rehearsal {
            tables: self.tables.into_values().collect(),
            notes: self.notes,
            ..rehearsal
        })
    }

    fn show_rows(&mut self, encoded: &Encoded, max_rows: usize, printed: &mut Vec<u8>) {
        for (at, (bytes, shape)) in encoded.each_row().enumerate() {
            if encoded.ranks.get(at).is_some_and(|rank| rank.action != Action::Write) {
                continue;
            }
            let Some(shape) = shape else {
                if printed.iter().filter(|&&byte| byte == b'\n').count() >= max_rows {
                    return;
                }
                printed.extend(bytes.iter().chain(b"\n"));
                continue;
            };
            self.show_row(&shape.plan, &shape.columns, bytes, max_rows);
        }
    }

    fn show_row(&mut self, plan: &Plan, columns: &[usize], bytes: &[u8], max_rows: usize) {
        let mut copies = self.tables.values_mut();
        let Some(copy) = copies.find(|copy| Arc::ptr_eq(&copy.table, &plan.table)) else { return };
        let width = copy.table.columns.len();
        let own = || columns.iter().zip(row::cells(bytes)).filter(|&(&column, _)| column < width);
        copy.filled.extend(own().map(|(column, _)| column));
        if copy.rows.len() < max_rows {
            let mut cells = vec![None; width];
            for (&column, cell) in own() {
                cells[column] = Some(cell.map(|text| String::from_utf8_lossy(text).into_owned()));
            }
            copy.rows.push(cells);
        }
    }
}

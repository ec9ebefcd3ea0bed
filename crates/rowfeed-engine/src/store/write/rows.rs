//! Encoded rows of differing shapes, brought into one.

use bumpalo::Bump;
use rowfeed_model::source::Action;
use rowfeed_model::target::Table;
use rowfeed_model::target::row::{self, Cell};
use rowfeed_model::{Error, ErrorKind};

use crate::shape::{Plan, Rank};

/// Bounds what sparse rows grow to when they are padded with NULLs.
const MAX_CELLS_AT_ONCE: usize = 1 << 20;

#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub plan: &'a Plan,
    /// The columns that its cells belong to. Any other is absent.
    pub columns: &'a [usize],
    pub bytes: &'a [u8],
    pub rank: Option<&'a Rank>,
    /// The number of the record that it came from.
    pub record: usize,
}

impl Row<'_> {
    pub fn action(&self) -> Action {
        self.rank.map_or(Action::Write, |rank| rank.action)
    }

    /// Whether it is to be weighed against the stored row.
    pub fn has_version(&self) -> bool {
        self.plan.newer_by.is_some_and(|at| self.columns.contains(&at))
    }

    pub fn has_columns(&self, columns: &[usize]) -> bool {
        std::ptr::eq(self.columns, columns) || self.columns == columns
    }

    /// Whether it has every column that the other has.
    pub fn covers(&self, other: &Self) -> bool {
        self.has_columns(other.columns) || other.columns.iter().all(|it| self.columns.contains(it))
    }
}

/// The columns that some rows have between them.
pub struct Union {
    pub columns: Vec<usize>,
    /// For each of the table's columns, whether some of the rows have it and some do not.
    mixed: Vec<bool>,
}

impl Union {
    pub fn of(table: &Table, rows: &[Row<'_>]) -> Self {
        let mut counts = vec![0; table.columns.len()];
        let mut columns = Vec::new();
        for run in rows.chunk_by(|a, b| a.has_columns(b.columns)) {
            for &column in run[0].columns {
                if counts[column] == 0 {
                    columns.push(column);
                }
                counts[column] += run.len();
            }
        }
        Self {
            columns,
            mixed: counts.iter().map(|&count| 0 < count && count < rows.len()).collect(),
        }
    }

    pub fn is_mixed(&self, column: usize) -> bool {
        self.mixed[column]
    }

    pub fn rows_at_once(&self) -> usize {
        MAX_CELLS_AT_ONCE / self.columns.len().max(1)
    }

    /// For each row, a `1` or `0` for each column that it has or lacks.
    pub fn masks<'b>(&self, rows: &[Row<'_>], arena: &'b Bump) -> Vec<&'b str> {
        let mut masks = Vec::with_capacity(rows.len());
        let mut has = vec![false; self.mixed.len()];
        for run in rows.chunk_by(|a, b| a.has_columns(b.columns)) {
            has.fill(false);
            run[0].columns.iter().for_each(|&column| has[column] = true);
            let mask: String =
                self.columns.iter().map(|&at| if has[at] { '1' } else { '0' }).collect();
            masks.extend(std::iter::repeat_n(&*arena.alloc_str(&mask), run.len()));
        }
        masks
    }
}

/// The staged cell at this place where the mask says that the row has it, or else `otherwise`.
pub fn cell_or(place: usize, otherwise: &str) -> String {
    format!("CASE WHEN substr(s.mask, {}, 1) = '1' THEN s.c{place} ELSE {otherwise} END", place + 1)
}

/// Builds rows that have exactly some columns, from the cells of others.
pub struct Arranger<'a> {
    arena: &'a Bump,
    /// By the table's column. All `None` between calls.
    cells: Vec<Cell<'a>>,
    bytes: Vec<u8>,
}

impl<'a> Arranger<'a> {
    pub fn new(table: &Table, arena: &'a Bump) -> Self {
        Self { arena, cells: vec![None; table.columns.len()], bytes: Vec::new() }
    }

    /// A later row's cell goes before an earlier one's, and what none has is NULL.
    pub fn merge(&mut self, rows: &[Row<'a>], columns: &[usize]) -> &'a [u8] {
        if let [.., last] = rows
            && last.has_columns(columns)
        {
            return last.bytes;
        }
        for row in rows {
            let cells = row.columns.iter().zip(row::cells(row.bytes));
            cells.for_each(|(&column, cell)| self.cells[column] = cell);
        }
        self.bytes.clear();
        row::start(columns.len(), &mut self.bytes);
        columns.iter().for_each(|&column| row::push_cell(self.cells[column], &mut self.bytes));
        rows.iter().flat_map(|row| row.columns).for_each(|&column| self.cells[column] = None);
        self.arena.alloc_slice_copy(&self.bytes)
    }

    /// The later row, with the earlier one's cell for each column that it lacks.
    pub fn overlay(&mut self, earlier: Row<'a>, later: Row<'a>) -> Row<'a> {
        if later.covers(&earlier) {
            return later;
        }
        let kept = earlier.columns.iter().filter(|column| !later.columns.contains(column));
        let mut columns = bumpalo::collections::Vec::new_in(self.arena);
        columns.extend(later.columns.iter().chain(kept));
        let columns = columns.into_bump_slice();
        Row { columns, bytes: self.merge(&[earlier, later], columns), ..later }
    }

    pub fn arrange(&mut self, rows: &[Row<'a>], columns: &[usize]) -> Vec<&'a [u8]> {
        rows.iter().map(|row| self.merge(std::slice::from_ref(row), columns)).collect()
    }
}

/// Turns the database's hint at one of these rows into a hint at its record.
pub fn blame(mut error: Error, rows: &[Row<'_>]) -> Error {
    if let ErrorKind::Row { index, .. } = &mut error.kind {
        *index = index.and_then(|index| Some(rows.get(index)?.record));
    }
    error
}

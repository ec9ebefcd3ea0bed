//! The part of the encoder that takes changes: deletes and truncates, whose rows hold only a key,
//! and updates that withhold a value.

use std::ops::Range;
use std::sync::Arc;

use rowfeed_expr::Record;
use rowfeed_model::job::Mode;
use rowfeed_model::source::{Action, Delivery, Key};
use rowfeed_model::target::row;
use rowfeed_model::{Field, Flaw};

use super::{Accepted, EncodedRow, Encoder, Shape};
use crate::shape::removal::{Removals, Target, value_of};
use crate::shape::{Declared, Rank, Route};

impl<'a> Encoder<'a> {
    /// Takes a record that is not a row to write. `old` is what it has of the row that is to go.
    pub fn removal(
        &mut self,
        span: Range<usize>,
        delivery: &dyn Delivery<'a>,
        (old, declared): (Record<'_, 'a>, Option<&'a Declared>),
        route: &mut dyn FnMut(&str) -> Route,
    ) {
        let (outlet, action) = (self.outlet, delivery.action());
        let applies = outlet.spec.mode == Mode::Upsert && action != Action::Pass;
        let Some(tables) = outlet.tables().filter(|_| applies) else {
            return self.out.filtered += 1;
        };
        if outlet.is_mapped() {
            let reason =
                "an upsert with a mapping cannot delete; use the mode merge with `delete_if`";
            return self.refuse(span, Flaw::new(reason));
        }
        if action == Action::Truncate && tables.pattern.is_fixed() && outlet.mixes_topics {
            let reason = "the source's table was truncated, but this table also has rows from \
                          other topics; delete its rows by hand";
            return self.refuse(span, Flaw::new(reason));
        }
        let removals = self.removals.take();
        let mut removals =
            removals.unwrap_or_else(|| Removals::new(outlet, tables, declared, self.arena));
        let target = removals.target(delivery, old, &mut |name| {
            let visit = self.visit(name, route);
            self.out.visits[visit].route.clone()
        });
        let start = self.out.bytes.len();
        let is_taken = target.and_then(|target| match target {
            Target::Row(name, row) => {
                let visit = self.visit(name, route);
                self.key_cells(visit, action, row).map(|()| true)
            }
            Target::Filtered => Ok(false),
            // The change event before it has said more.
            Target::Unknown(_) if outlet.has_envelopes && span.is_empty() => Ok(false),
            Target::Unknown(flaw) => Err(flaw),
        });
        self.removals = Some(removals);
        match is_taken {
            Ok(true) => self.out.accepted.push(Accepted { span, rows_end: self.out.rows.len() }),
            Ok(false) => self.out.filtered += 1,
            Err(flaw) => {
                self.out.bytes.truncate(start);
                self.refuse(span, flaw);
            }
        }
    }

    /// Writes the key, and any version. It writes no row where the table cannot have such a key.
    fn key_cells(&mut self, visit: usize, action: Action, row: &[Field<'a>]) -> Result<(), Flaw> {
        let plan = self.out.visits[visit].route.as_ref().map_err(Flaw::clone)?;
        if !plan.exists {
            return Ok(());
        }
        let version = plan.newer_by.filter(|at| !plan.key.contains(at));
        let wanted = plan.key.iter().copied().chain(version).filter(|_| action == Action::Delete);
        let mut cells = bumpalo::collections::Vec::new_in(self.arena);
        for (at, value) in wanted.filter_map(|at| Some((at, value_of(plan, at, row)?))) {
            match plan.conversions[at].apply(value, self.arena) {
                Ok(value) => cells.push((at, value)),
                Err(_) if plan.key.contains(&at) && plan.wider_type(at, value).is_some() => {
                    return Ok(());
                }
                Err(flaw) => return Err(flaw.in_column(&plan.table.columns[at].name)),
            }
        }
        let (bytes, mut rank) = (&mut self.out.bytes, Rank { action, ..Rank::default() });
        row::start(cells.len(), bytes);
        for (at, value) in &cells {
            let column = &plan.table.columns[*at];
            (rank.note(plan, *at, value))
                .and_then(|()| {
                    row::push_value(value, column, &plan.conversions[*at], self.arena, bytes)
                })
                .map_err(|flaw| flaw.in_column(&column.name))?;
        }
        let (shapes, columns) = (&mut self.out.shapes, || cells.iter().map(|(at, _)| *at));
        let is_own =
            |it: &Shape| Arc::ptr_eq(&it.plan, plan) && columns().eq(it.columns.iter().copied());
        let shape = shapes.iter().rposition(is_own).unwrap_or_else(|| {
            shapes.push(Shape { plan: Arc::clone(plan), columns: columns().collect() });
            shapes.len() - 1
        });
        self.out.rows.push(EncodedRow { end: bytes.len(), shape });
        self.out.ranks.push(rank);
        Ok(())
    }

    /// The outputs that an update must leave as they are, since it withholds what they are made of.
    pub(super) fn unchanged(&mut self, withheld: &[&'a str]) -> Result<Vec<&'a str>, Flaw> {
        let mut unchanged = withheld.to_vec();
        let stages = self.stages.get_or_insert_with(|| self.outlet.transform.partial());
        stages.iter().try_for_each(|stage| stage.trace_unchanged(&mut unchanged))?;
        Ok(unchanged)
    }

    /// A table that is made for change events gets the key that their messages have.
    pub(super) fn ask_for_key(
        &mut self,
        visit: usize,
        row: &[Field<'a>],
        delivery: &dyn Delivery<'a>,
    ) -> Result<(), Flaw> {
        let (spec, visit) = (&self.outlet.spec, &mut self.out.visits[visit]);
        let is_new = visit.route.as_ref().is_ok_and(|plan| !plan.exists);
        if !(is_new && spec.mode.is_keyed() && spec.key.is_empty() && spec.like.is_none()) {
            return Ok(());
        }
        let has = |part: &Field| row.iter().any(|it| it.name.eq_ignore_ascii_case(part.name));
        match delivery.key()? {
            Some(Key::Fields(key @ [_, ..])) if key.iter().all(has) => {
                if visit.needs.key.is_empty() {
                    visit.needs.key.extend(key.iter().map(|part| part.name.to_owned()));
                }
                Ok(())
            }
            _ => Err(Flaw::new(
                "the message's key does not name columns of the row, so the table cannot be made \
                 with it; name the columns that identify a row with --key",
            )),
        }
    }
}

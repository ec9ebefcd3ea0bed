//! Works out which row of which table a delete is for.
//!
//! A delete goes the way that the row's own records went: through the declared fields, the queries
//! and the table's template. But only its key is known, so each step does what the key allows.

use bumpalo::Bump;
use rowfeed_expr::{Partial, Reads, Record};
use rowfeed_model::source::{Action, Delivery, Key, Metadata};
use rowfeed_model::{Field, Flaw, Value};

use super::{Declared, Plan, Route};
use crate::pipeline::{Outlet, Tables};

/// Where a delete leads.
pub enum Target<'r, 'a> {
    /// The table's name, and a row that has its key.
    Row(&'a str, &'r [Field<'a>]),
    /// A query filters it out, as it did the row.
    Filtered,
    /// Too little is known, for this reason.
    Unknown(Flaw),
}

enum Outcome<'a> {
    Table(&'a str),
    Filtered,
    Unknown(Flaw),
}

pub struct Removals<'a> {
    outlet: &'a Outlet,
    tables: &'a Tables,
    declared: Option<&'a Declared>,
    arena: &'a Bump,
    stages: Vec<Partial<'a>>,
    /// What the table's name is made from. A block may read anything.
    naming: Option<Reads<'a>>,
    row: Vec<Field<'a>>,
    /// The step before `row`.
    record: Vec<Field<'a>>,
}

type Routing<'r, 'a> = &'r mut dyn FnMut(&'a str) -> Route;

impl<'a> Removals<'a> {
    pub fn new(
        outlet: &'a Outlet,
        tables: &'a Tables,
        declared: Option<&'a Declared>,
        arena: &'a Bump,
    ) -> Self {
        let stages = outlet.transform.partial();
        let (naming, [row, record]) = (tables.pattern.reads(), Default::default());
        Self { outlet, tables, declared, arena, stages, naming, row, record }
    }

    /// The old row counts only where the key does not suffice: a source that does not log old
    /// rows fills them with zeros.
    pub fn target(
        &mut self,
        delivery: &dyn Delivery<'a>,
        old: Record<'_, 'a>,
        route: Routing<'_, 'a>,
    ) -> Result<Target<'_, 'a>, Flaw> {
        let is_truncate = delivery.action() == Action::Truncate;
        let key = if is_truncate { None } else { delivery.key()? };
        let bare = match key {
            Some(Key::Bare(value)) => self.name_bare_key(value, old.meta, route)?,
            _ => None,
        };
        let fields = if let Some(Key::Fields(fields)) = key { fields } else { bare.as_slice() };
        let mut outcome = self.follow(&[fields], old.meta, is_truncate, route)?;
        if matches!(outcome, Outcome::Unknown(_)) && !old.fields.is_empty() {
            outcome = self.follow(&[old.fields, fields], old.meta, false, route)?;
        }
        Ok(match outcome {
            Outcome::Table(name) => Target::Row(name, &self.row),
            Outcome::Filtered => Target::Filtered,
            Outcome::Unknown(_) if key.is_none() && old.fields.is_empty() && !is_truncate => {
                Target::Unknown(Flaw::new("the message has neither a value nor a key"))
            }
            Outcome::Unknown(flaw) => Target::Unknown(flaw),
        })
    }

    /// A bare key is the one field that a key of one column is made from.
    fn name_bare_key(
        &mut self,
        value: Value<'a>,
        meta: &dyn Metadata<'a>,
        route: Routing<'_, 'a>,
    ) -> Result<Option<Field<'a>>, Flaw> {
        let column: &'a str = match &self.outlet.spec.key[..] {
            [column] => column,
            [] if let Outcome::Table(name) = self.follow(&[], meta, true, route)? => {
                let plan = route(name)?;
                let [column] = plan.key[..] else { return Ok(None) };
                self.arena.alloc_str(&plan.table.columns[column].name)
            }
            _ => return Ok(None),
        };
        let name = self.stages.iter().rev().try_fold(column, |name, it| it.source_of(name));
        Ok(name.map(|name| Field { name, value }))
    }

    /// Leaves in `row` all that follows from these fields. Of two with one name, the later counts.
    fn follow(
        &mut self,
        known: &[&[Field<'a>]],
        meta: &dyn Metadata<'a>,
        needs_no_key: bool,
        route: Routing<'_, 'a>,
    ) -> Result<Outcome<'a>, Flaw> {
        let Self { row, record, arena, .. } = self;
        row.clear();
        for field in known.iter().copied().flatten() {
            row.retain(|earlier| earlier.name != field.name);
            row.push(*field);
        }
        if let Some(declared) = self.declared {
            std::mem::swap(row, record);
            declared.apply_by_name(record, arena, row)?;
        }
        record.clone_from(row);
        for stage in &self.stages {
            std::mem::swap(row, record);
            if !stage.run(Record { fields: record, meta }, arena, row)? {
                return Ok(Outcome::Filtered);
            }
        }
        if let Some(columns) = self.outlet.transform.columns() {
            columns.apply_by_name(arena.alloc_slice_copy(row), arena, row)?;
        }
        if !self.naming.as_ref().is_some_and(|reads| reads.is_known(&[row, record])) {
            let reason = "there is no telling which table to delete from: its name is made from \
                          more than the message's key and metadata";
            return Ok(Outcome::Unknown(Flaw::new(reason)));
        }
        let name = self.tables.pattern.name_for(row, Record { fields: record, meta }, arena)?;
        let Some(name) = name else { return Ok(Outcome::Filtered) };
        let plan = route(name)?;
        let lacking =
            plan.key.iter().find(|&&at| !needs_no_key && value_of(&plan, at, row).is_none());
        Ok(lacking.map_or(Outcome::Table(name), |&at| {
            let reason = "the delete's key does not give this column, which rows are matched by";
            Outcome::Unknown(Flaw::new(reason).in_column(&plan.table.columns[at].name))
        }))
    }
}

/// What a row has for a column.
pub fn value_of<'a>(plan: &Plan, column: usize, row: &[Field<'a>]) -> Option<Value<'a>> {
    let name = &plan.table.columns[column].name;
    let exact = row.iter().rfind(|field| field.name == name);
    let field = exact.or_else(|| row.iter().rfind(|it| plan.column(it.name) == Some(column)))?;
    Some(field.value).filter(|value| *value != Value::Null)
}

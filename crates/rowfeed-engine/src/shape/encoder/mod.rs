//! Encodes one chunk's records for one output.
//!
//! A row's cells are in the order of its record's fields. Records mostly repeat their field names,
//! so matching names to columns costs one comparison per field.

mod changes;

use std::ops::Range;
use std::sync::Arc;

use bumpalo::Bump;
use foldhash::HashMap;
use rowfeed_expr::{Partial, Record};
use rowfeed_model::source::Delivery;
use rowfeed_model::target::{TableName, row};
use rowfeed_model::{Field, Flaw, Type, Value, json};

use super::needs::Needs;
use super::plan::{Place, Plan, Route};
use super::rank::Rank;
use super::removal::Removals;
use super::select;
use super::transform::Scratch;
use crate::pipeline::{Destination, Outlet};

/// What one record may grow to, since `unnest` can repeat a large value many times.
const MAX_ENCODED_BYTES: usize = 512 << 20;

/// One chunk, as one output will write it.
#[derive(Default)]
pub struct Encoded {
    pub bytes: Vec<u8>,
    pub rows: Vec<EncodedRow>,
    /// One for each row, in a keyed mode.
    pub ranks: Vec<Rank>,
    pub shapes: Vec<Shape>,
    pub accepted: Vec<Accepted>,
    pub refused: Vec<Refusal>,
    pub filtered: u64,
    /// The rows are good only while every visited route stands, and none has needs.
    pub visits: Vec<Visit>,
}

pub struct EncodedRow {
    /// Where it ends in `bytes`.
    pub end: usize,
    pub shape: usize,
}

/// The columns that a row's cells belong to.
pub struct Shape {
    pub plan: Arc<Plan>,
    pub columns: Vec<usize>,
}

/// A record that became rows.
pub struct Accepted {
    pub span: Range<usize>,
    /// Where its rows end in `rows`.
    pub rows_end: usize,
}

#[derive(Clone)]
pub struct Refusal {
    pub span: Range<usize>,
    pub flaw: Flaw,
}

pub struct Visit {
    pub name: String,
    pub route: Route,
    pub needs: Needs,
}

impl Encoded {
    /// Each row's bytes and shape. A row for a stream has no shape.
    pub fn each_row(&self) -> impl Iterator<Item = (&[u8], Option<&Shape>)> {
        let mut start = 0;
        self.rows.iter().map(move |row| {
            (
                &self.bytes[std::mem::replace(&mut start, row.end)..row.end],
                self.shapes.get(row.shape),
            )
        })
    }

    /// The tables that its rows may have gone to.
    pub fn tables(&self) -> impl Iterator<Item = &TableName> {
        let plans = self.visits.iter().flat_map(|visit| &visit.route);
        plans.filter(|plan| plan.exists).map(|plan| &plan.table.name)
    }

    pub fn weight(&self) -> usize {
        const TYPICAL_FLAW: usize = 200;
        let shapes: usize = self.shapes.iter().map(|shape| size_of_val(&*shape.columns)).sum();
        let lists =
            size_of_val(&*self.rows) + size_of_val(&*self.accepted) + size_of_val(&*self.ranks);
        self.bytes.len() + lists + shapes + self.refused.len() * TYPICAL_FLAW
    }
}

/// One list of field names, matched to one table.
struct Binding<'a> {
    names: Vec<&'a str>,
    shape: usize,
    places: Result<Vec<Place>, Flaw>,
}

/// What a record needs of a table, which counts only if the record is not rejected after all.
enum Need<'a> {
    Column(Field<'a>),
    Widening(usize, Type, Flaw),
}

/// How a piece is to be encoded, beyond what the job says.
#[derive(Clone, Copy, Default)]
pub struct Manner {
    /// Rows for a stream are JSON for people to read, whatever the stream takes.
    pub readable: bool,
    /// A field gets its column only with its first value, which tells the type. That is for input
    /// that comes a record at a time.
    pub awaits_values: bool,
}

pub struct Encoder<'a> {
    outlet: &'a Outlet,
    arena: &'a Bump,
    out: Encoded,
    visit_by_name: HashMap<&'a str, usize>,
    bindings: Vec<Binding<'a>>,
    binding_by_names: HashMap<(usize, Vec<&'a str>), usize>,
    /// For each visit, the binding of its last row.
    last_binding: Vec<usize>,
    manner: Manner,
    /// The current record's, each with its visit.
    needs: Vec<(usize, Need<'a>)>,
    scratch: Scratch<'a>,
    parameters: Vec<Value<'a>>,
    mapped: Vec<Field<'a>>,
    /// Made for the chunk's first delete.
    removals: Option<Removals<'a>>,
    /// Made for the first update that withholds a value.
    stages: Option<Vec<Partial<'a>>>,
    selecting: select::Scratch<'a>,
}

impl<'a> Encoder<'a> {
    pub fn new(outlet: &'a Outlet, arena: &'a Bump, expected_bytes: usize, manner: Manner) -> Self {
        Self {
            outlet,
            arena,
            out: Encoded { bytes: Vec::with_capacity(expected_bytes), ..Encoded::default() },
            visit_by_name: HashMap::default(),
            bindings: Vec::new(),
            binding_by_names: HashMap::default(),
            last_binding: Vec::new(),
            manner,
            needs: Vec::new(),
            scratch: outlet.transform.scratch(),
            parameters: Vec::new(),
            mapped: Vec::new(),
            removals: None,
            stages: None,
            selecting: select::Scratch::default(),
        }
    }

    pub fn finish(self) -> Encoded {
        self.out
    }

    pub fn refuse(&mut self, span: Range<usize>, flaw: Flaw) {
        self.out.refused.push(Refusal { span, flaw });
    }

    /// A record's rows stand or fall together.
    pub fn record(
        &mut self,
        span: Range<usize>,
        record: Record<'_, 'a>,
        delivery: Option<&dyn Delivery<'a>>,
        route: &mut dyn FnMut(&str) -> Route,
    ) {
        let (bytes, rows) = (self.out.bytes.len(), self.out.rows.len());
        let withheld = delivery.map(Delivery::withheld).filter(|it| !it.is_empty());
        let unchanged = match withheld.map(|it| self.unchanged(it)).transpose() {
            Ok(unchanged) => unchanged,
            Err(flaw) => return self.refuse(span, flaw),
        };
        let mut scratch = std::mem::take(&mut self.scratch);
        let result =
            self.outlet.transform.apply(record, self.arena, &mut scratch, &mut |row, record| {
                if self.out.bytes.len() - bytes > MAX_ENCODED_BYTES {
                    let limit = MAX_ENCODED_BYTES >> 20;
                    return Err(Flaw::new(format!("the record's rows come to over {limit} MiB")));
                }
                let Some(unchanged) = &unchanged else {
                    return self.row(row, record, delivery, route);
                };
                let changed = row.iter().filter(|field| !unchanged.contains(&field.name));
                self.row(&changed.copied().collect::<Vec<_>>(), record, delivery, route)
            });
        self.scratch = scratch;
        match result {
            Ok(()) if self.out.rows.len() == rows => self.out.filtered += 1,
            Ok(()) => {
                self.out.accepted.push(Accepted { span, rows_end: self.out.rows.len() });
                for (visit, need) in self.needs.drain(..) {
                    let needs = &mut self.out.visits[visit].needs;
                    match need {
                        Need::Column(field) => needs.add(field.name).observe(field.value),
                        Need::Widening(column, to, why) => needs.widen(column, to, why),
                    }
                }
            }
            Err(flaw) => {
                self.needs.clear();
                self.out.bytes.truncate(bytes);
                self.out.rows.truncate(rows);
                self.out.ranks.truncate(rows);
                self.refuse(span, flaw);
            }
        }
    }

    fn row(
        &mut self,
        row: &[Field<'a>],
        record: Record<'_, 'a>,
        delivery: Option<&dyn Delivery<'a>>,
        route: &mut dyn FnMut(&str) -> Route,
    ) -> Result<(), Flaw> {
        let (outlet, out) = (self.outlet, &mut self.out.bytes);
        let shape = match &outlet.destination {
            Destination::Stream(_) if self.manner.readable => {
                json::write_object(row, out).map(|()| 0)?
            }
            Destination::Stream(to) => to.encode(row, record.meta, self.arena, out).map(|()| 0)?,
            Destination::Mirror => return Err(Flaw::of_job("a mirror takes changes, not records")),
            Destination::Tables(tables) => {
                let visit = if tables.pattern.is_fixed() && !self.out.visits.is_empty() {
                    0
                } else {
                    let Some(name) = tables.pattern.name_for(row, record, self.arena)? else {
                        return Ok(());
                    };
                    self.visit(name, route)
                };
                if let Some(delivery) = delivery.filter(|_| outlet.has_envelopes) {
                    self.ask_for_key(visit, row, delivery)?;
                }
                match &outlet.mapping {
                    Some(mapping) => {
                        let mut mapped = std::mem::take(&mut self.mapped);
                        mapping.apply(row, self.arena, &mut self.parameters, &mut mapped)?;
                        let shape = self.cells(visit, &mapped);
                        self.mapped = mapped;
                        shape?
                    }
                    None if outlet.is_mapped() => self.source_columns(visit, row)?,
                    None => self.cells(visit, row)?,
                }
            }
        };
        self.out.rows.push(EncodedRow { end: self.out.bytes.len(), shape });
        Ok(())
    }

    fn visit(&mut self, name: &'a str, route: &mut dyn FnMut(&str) -> Route) -> usize {
        *self.visit_by_name.entry(name).or_insert_with(|| {
            let visit =
                Visit { name: name.to_owned(), route: route(name), needs: Needs::default() };
            self.out.visits.push(visit);
            self.last_binding.push(usize::MAX);
            self.out.visits.len() - 1
        })
    }

    /// Writes a row for the database to map, or one that needs it no more, and returns its shape.
    fn source_columns(&mut self, visit: usize, fields: &[Field<'a>]) -> Result<usize, Flaw> {
        let Encoded { bytes, shapes, visits, .. } = &mut self.out;
        let plan = visits[visit].route.as_ref().map_err(Flaw::clone)?;
        let select = plan.select.as_ref().ok_or_else(|| Flaw::of_job("there is no table"))?;
        let columns =
            select.encode(fields, self.manner.readable, self.arena, &mut self.selecting, bytes)?;
        let is_own = |shape: &Shape| Arc::ptr_eq(&shape.plan, plan) && shape.columns == columns;
        Ok(shapes.iter().rposition(is_own).unwrap_or_else(|| {
            shapes.push(Shape { plan: Arc::clone(plan), columns: columns.to_vec() });
            shapes.len() - 1
        }))
    }

    /// Writes a row's cells, and returns its shape.
    fn cells(&mut self, visit: usize, fields: &[Field<'a>]) -> Result<usize, Flaw> {
        let repeats = self.bindings.get(self.last_binding[visit]).is_some_and(|last| {
            let mut pairs = last.names.iter().zip(fields);
            last.names.len() == fields.len()
                && pairs.all(|(&name, field)| std::ptr::eq(name, field.name) || name == field.name)
        });
        if !repeats {
            self.last_binding[visit] = self.bind(visit, fields)?;
        }
        let binding = &self.bindings[self.last_binding[visit]];
        let places = binding.places.as_ref().map_err(Flaw::clone)?;
        let Encoded { bytes, shapes, ranks, .. } = &mut self.out;
        let Shape { plan, columns } = &shapes[binding.shape];

        row::start(columns.len(), bytes);
        let (is_keyed, mut rank) = (self.outlet.spec.mode.is_keyed(), Rank::default());
        for (field, &place) in fields.iter().zip(places) {
            let at = match place {
                Place::Column(at) => at,
                Place::NewColumn => {
                    let can_wait = self.manner.awaits_values
                        && field.value == Value::Null
                        && fields.iter().any(|field| field.value != Value::Null);
                    self.needs.extend((!can_wait).then_some((visit, Need::Column(*field))));
                    continue;
                }
                Place::Nowhere => continue,
            };
            let (column, conversion) = (&plan.table.columns[at], &plan.conversions[at]);
            // Moving a value costs more than encoding it, so it stays where it is if it can.
            let converted;
            let value = if conversion.keeps(&field.value) {
                &field.value
            } else {
                converted = conversion.apply(field.value, self.arena);
                match &converted {
                    Ok(value) => value,
                    Err(flaw) => {
                        let flaw = flaw.clone().in_column(&column.name);
                        let Some(wider) = plan.wider_type(at, field.value) else {
                            return Err(flaw);
                        };
                        self.needs.push((visit, Need::Widening(at, wider, flaw)));
                        continue;
                    }
                }
            };
            if is_keyed {
                rank.note(plan, at, value).map_err(|flaw| flaw.in_column(&column.name))?;
            }
            row::push_value(value, column, conversion, self.arena, bytes)
                .map_err(|flaw| flaw.in_column(&column.name))?;
        }
        ranks.extend(is_keyed.then_some(rank));
        Ok(binding.shape)
    }

    fn bind(&mut self, visit: usize, fields: &[Field<'a>]) -> Result<usize, Flaw> {
        let plan = self.out.visits[visit].route.as_ref().map_err(Flaw::clone)?;
        let key = (visit, fields.iter().map(|field| field.name).collect::<Vec<_>>());
        if let Some(&known) = self.binding_by_names.get(&key) {
            return Ok(known);
        }
        let places = plan.bind(&key.1);
        let column = |place: &Place| if let Place::Column(at) = *place { Some(at) } else { None };
        let columns = places.iter().flatten().filter_map(column).collect();
        self.bindings.push(Binding { names: key.1.clone(), shape: self.out.shapes.len(), places });
        self.out.shapes.push(Shape { plan: Arc::clone(plan), columns });
        self.binding_by_names.insert(key, self.bindings.len() - 1);
        Ok(self.bindings.len() - 1)
    }
}

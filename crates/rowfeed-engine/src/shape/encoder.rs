//! Encodes one chunk's records for one output.
//!
//! A row's cells are in the order of its record's fields. Records mostly repeat their field names,
//! so matching names to columns costs one comparison per field.

use std::ops::Range;
use std::sync::Arc;

use bumpalo::Bump;
use foldhash::HashMap;
use rowfeed_expr::Record;
use rowfeed_model::target::row;
use rowfeed_model::{Field, Flaw, Value, json};

use super::needs::Needs;
use super::plan::{Place, Plan, Route};
use crate::pipeline::Outlet;

/// What one record may grow to, since `unnest` can repeat a large value many times.
const MAX_ENCODED_BYTES: usize = 512 << 20;

/// One chunk, as one output will write it.
#[derive(Default)]
pub struct Encoded {
    pub bytes: Vec<u8>,
    pub rows: Vec<EncodedRow>,
    /// Each row's version as a number that sorts as it does, if the output compares versions.
    pub versions: Vec<Option<i128>>,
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
    /// Each row's bytes and shape. A line for standard output has no shape.
    pub fn each_row(&self) -> impl Iterator<Item = (&[u8], Option<&Shape>)> {
        let mut start = 0;
        self.rows.iter().map(move |row| {
            (
                &self.bytes[std::mem::replace(&mut start, row.end)..row.end],
                self.shapes.get(row.shape),
            )
        })
    }

    pub fn weight(&self) -> usize {
        const TYPICAL_FLAW: usize = 200;
        let shapes: usize = self.shapes.iter().map(|shape| size_of_val(&*shape.columns)).sum();
        let lists = size_of_val(&*self.rows) + size_of_val(&*self.accepted);
        self.bytes.len() + lists + shapes + self.refused.len() * TYPICAL_FLAW
    }
}

/// One list of field names, matched to one table.
struct Binding<'a> {
    names: Vec<&'a str>,
    shape: usize,
    steps: Result<Vec<Step>, Flaw>,
}

#[derive(Clone, Copy)]
enum Step {
    Write(usize),
    /// The field has no column yet. This is its place among the needs.
    Observe(usize),
    Skip,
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
    selected: Vec<Field<'a>>,
    row_ends: Vec<usize>,
    picked: Vec<Field<'a>>,
}

impl<'a> Encoder<'a> {
    pub fn new(outlet: &'a Outlet, arena: &'a Bump, expected_bytes: usize) -> Self {
        Self {
            outlet,
            arena,
            out: Encoded { bytes: Vec::with_capacity(expected_bytes), ..Encoded::default() },
            visit_by_name: HashMap::default(),
            bindings: Vec::new(),
            binding_by_names: HashMap::default(),
            last_binding: Vec::new(),
            selected: Vec::new(),
            row_ends: Vec::new(),
            picked: Vec::new(),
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
        route: &mut dyn FnMut(&str) -> Route,
    ) {
        let (bytes, rows) = (self.out.bytes.len(), self.out.rows.len());
        match self.rows(record, route) {
            Ok(()) if self.out.rows.len() == rows => self.out.filtered += 1,
            Ok(()) => self.out.accepted.push(Accepted { span, rows_end: self.out.rows.len() }),
            Err(flaw) => {
                self.out.bytes.truncate(bytes);
                self.out.rows.truncate(rows);
                self.out.versions.truncate(rows);
                self.refuse(span, flaw);
            }
        }
    }

    fn rows(
        &mut self,
        record: Record<'_, 'a>,
        route: &mut dyn FnMut(&str) -> Route,
    ) -> Result<(), Flaw> {
        let Some(query) = &self.outlet.query else { return self.row(record.fields, record, route) };
        let (mut selected, mut ends) =
            (take_empty(&mut self.selected), take_empty(&mut self.row_ends));
        query.run(record, self.arena, &mut selected, &mut ends)?;
        let (first_byte, mut start) = (self.out.bytes.len(), 0);
        for &end in &ends {
            self.row(&selected[start..end], record, route)?;
            start = end;
            if self.out.bytes.len() - first_byte > MAX_ENCODED_BYTES {
                let limit = MAX_ENCODED_BYTES >> 20;
                return Err(Flaw::new(format!("the record's rows come to over {limit} MiB")));
            }
        }
        (self.selected, self.row_ends) = (selected, ends);
        Ok(())
    }

    fn row(
        &mut self,
        fields: &[Field<'a>],
        record: Record<'_, 'a>,
        route: &mut dyn FnMut(&str) -> Route,
    ) -> Result<(), Flaw> {
        let mut picked = take_empty(&mut self.picked);
        let fields = match &self.outlet.columns {
            Some(columns) => {
                columns.apply(fields, self.arena, &mut picked).map(|()| &picked[..])?
            }
            None => fields,
        };
        let shape = if let Some(destination) = &self.outlet.destination {
            let visit = match &destination.pattern.template {
                Some(template) => self.visit(template.render(fields, record, self.arena)?, route),
                None if self.out.visits.is_empty() => self.visit(&destination.pattern.name, route),
                None => 0,
            };
            self.cells(visit, fields)?
        } else {
            json::write_object(fields, &mut self.out.bytes)?;
            self.out.bytes.push(b'\n');
            0
        };
        self.out.rows.push(EncodedRow { end: self.out.bytes.len(), shape });
        self.picked = picked;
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
        let steps = binding.steps.as_ref().map_err(Flaw::clone)?;
        let Encoded { bytes, shapes, visits, versions, .. } = &mut self.out;
        let (Shape { plan, columns }, needs) = (&shapes[binding.shape], &mut visits[visit].needs);

        row::start(columns.len(), bytes);
        let mut version = None;
        for (field, &step) in fields.iter().zip(steps) {
            let at = match step {
                Step::Write(at) => at,
                Step::Observe(new) => {
                    needs.added[new].observe(field.value);
                    continue;
                }
                Step::Skip => continue,
            };
            let column = &plan.table.columns[at];
            let written = match plan.conversions[at].apply(field.value, self.arena) {
                Ok(Value::Null) if plan.key.contains(&at) || plan.newer_by == Some(at) => {
                    Err(Flaw::new("rows are matched by this column, so it cannot be NULL"))
                }
                Ok(value) => {
                    if plan.newer_by == Some(at) {
                        version = sort_order(value);
                    }
                    row::push_value(value, column, self.arena, bytes)
                }
                Err(flaw) => match plan.wider_type(at, field.value) {
                    Some(wider) => {
                        needs.widen(at, wider, flaw);
                        Ok(())
                    }
                    None => Err(flaw),
                },
            };
            written.map_err(|flaw| flaw.in_column(&column.name))?;
        }
        if self.outlet.spec.newer_by.is_some() {
            versions.push(version);
        }
        Ok(binding.shape)
    }

    fn bind(&mut self, visit: usize, fields: &[Field<'a>]) -> Result<usize, Flaw> {
        let Visit { route, needs, .. } = &mut self.out.visits[visit];
        let plan = route.as_ref().map_err(Flaw::clone)?;
        let key = (visit, fields.iter().map(|field| field.name).collect::<Vec<_>>());
        if let Some(&known) = self.binding_by_names.get(&key) {
            return Ok(known);
        }
        let mut columns = Vec::new();
        let steps = plan.bind(&key.1).map(|places| {
            let step = |(place, name): (Place, &&str)| match place {
                Place::Column(at) => {
                    columns.push(at);
                    Step::Write(at)
                }
                Place::NewColumn => Step::Observe(needs.add(name)),
                Place::Nowhere => Step::Skip,
            };
            places.into_iter().zip(&key.1).map(step).collect()
        });
        self.bindings.push(Binding { names: key.1.clone(), shape: self.out.shapes.len(), steps });
        self.out.shapes.push(Shape { plan: Arc::clone(plan), columns });
        self.binding_by_names.insert(key, self.bindings.len() - 1);
        Ok(self.bindings.len() - 1)
    }
}

/// Borrows a scratch list by moving it, which leaves the encoder free to be borrowed too.
fn take_empty<T>(scratch: &mut Vec<T>) -> Vec<T> {
    scratch.clear();
    std::mem::take(scratch)
}

/// `None` for a value whose order only the database knows.
fn sort_order(value: Value<'_>) -> Option<i128> {
    match value {
        Value::Int(number) => Some(number.into()),
        Value::Date(date) => Some(date.days.into()),
        Value::Timestamp(time) | Value::Instant(time) => {
            Some(i128::from(time.seconds) * 1_000_000_000 + i128::from(time.nanos))
        }
        _ => None,
    }
}

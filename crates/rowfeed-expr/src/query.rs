//! A compiled query: it turns one record into no, one or many rows.

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;
use rowfeed_model::time::Zone;
use rowfeed_model::{Error, Field, Flaw, Result, Type, Value};

use crate::eval::{Record, Scope};
use crate::ops::json;
use crate::tree::{Expr, Name};
use crate::{Block, Outcome, sql};

/// What one record may unnest into.
const MAX_ELEMENTS: usize = 1_000_000;
const MAX_UNNESTED_BYTES: usize = 256 << 20;

pub struct Query {
    pub(crate) zone: Zone,
    /// Arrays that give a row for each combination of their elements. Each sees those before it.
    pub(crate) crossed: Vec<Expr>,
    pub(crate) filter: Option<Expr>,
    /// Arrays that are walked side by side, after the filter. Their slots follow `crossed`'s.
    pub(crate) zipped: Vec<Expr>,
    pub(crate) outputs: Vec<Output>,
    pub(crate) star: Option<Star>,
    pub(crate) references: sql::References,
}

pub struct Output {
    pub name: Name,
    pub expr: Expr,
}

/// The record's own fields, but for those that are excepted or that an output is named after.
pub struct Star {
    /// How many outputs come before them.
    pub position: usize,
    pub except: Vec<Name>,
    /// Outputs that take their field's place. An absent field stays absent, unless it gets a value.
    pub replace: Vec<Output>,
}

impl Query {
    /// A mistake is a usage error that points at its place. `zone` is the session's time zone.
    pub fn compile(sql: &str, zone: &Zone) -> Result<Self> {
        sql::query(sql, zone)
    }

    /// The fields that it reads by name.
    pub fn inputs(&self) -> Vec<&str> {
        let mut names = Vec::new();
        self.walk(|expr| match expr {
            Expr::Field(name) if !names.contains(&name.as_str()) => names.push(name.as_str()),
            _ => {}
        });
        names
    }

    /// A usage error that points at the first field that it reads and `known` lacks.
    pub fn unknown_input(&self, known: &[&str]) -> Option<Error> {
        self.references.first_unknown(known)
    }

    /// The blocks of its `ruby` calls.
    pub fn blocks(&self) -> Vec<&Block> {
        let mut blocks = Vec::new();
        self.walk(|expr| {
            if let Expr::Block(block) = expr {
                blocks.push(&**block);
            }
        });
        blocks
    }

    /// The type of an output, where the query fixes it.
    pub fn output_type(&self, name: &str) -> Option<Type> {
        let exact = self.named_outputs().find(|output| output.name.is(name));
        let mut replacements = self.star.iter().flat_map(|star| &star.replace);
        exact.or_else(|| replacements.find(|output| output.name.resembles(name)))?.expr.ty()
    }

    /// Appends each output row's fields to `fields`, and the row's end to `ends`. A filtered
    /// record appends nothing, and so does a flawed one.
    pub fn run<'a>(
        &'a self,
        record: Record<'_, 'a>,
        arena: &'a Bump,
        fields: &mut Vec<Field<'a>>,
        ends: &mut Vec<usize>,
    ) -> Result<(), Flaw> {
        let scope = Scope::new(record, &self.zone, arena);
        let before = (fields.len(), ends.len());
        let outcome = if self.crossed.is_empty() && self.zipped.is_empty() {
            self.accepts(&scope)
                .and_then(|yes| if yes { self.emit(&scope, fields, ends) } else { Ok(()) })
        } else {
            Unnesting::new(self, scope, fields, ends).cross(0)
        };
        outcome.inspect_err(|_| {
            fields.truncate(before.0);
            ends.truncate(before.1);
        })
    }

    fn walk<'q>(&'q self, mut visit: impl FnMut(&'q Expr)) {
        let outputs = self.named_outputs().map(|output| &output.expr);
        for expr in outputs.chain(&self.zipped).chain(&self.crossed).chain(&self.filter) {
            expr.walk(&mut visit);
        }
    }

    pub(crate) fn named_outputs(&self) -> impl Iterator<Item = &Output> {
        self.outputs.iter().chain(self.star.iter().flat_map(|star| &star.replace))
    }

    #[inline]
    fn accepts<'a>(&'a self, scope: &Scope<'_, 'a>) -> Outcome<bool> {
        let Some(filter) = &self.filter else { return Ok(true) };
        let truth = scope.truth(filter).map_err(|flaw| flaw.context("WHERE"))?;
        Ok(truth == Some(true))
    }

    fn emit<'a>(
        &'a self,
        scope: &Scope<'_, 'a>,
        fields: &mut Vec<Field<'a>>,
        ends: &mut Vec<usize>,
    ) -> Outcome<()> {
        let position = self.star.as_ref().map_or(0, |star| star.position);
        let (leading, trailing) = self.outputs.split_at(position);
        for output in leading {
            output.emit(scope, fields)?;
        }
        if let Some(star) = &self.star {
            self.emit_star(star, scope, fields)?;
        }
        for output in trailing {
            output.emit(scope, fields)?;
        }
        ends.push(fields.len());
        Ok(())
    }

    fn emit_star<'a>(
        &'a self,
        star: &'a Star,
        scope: &Scope<'_, 'a>,
        fields: &mut Vec<Field<'a>>,
    ) -> Outcome<()> {
        let start = fields.len();
        fields.extend_from_slice(scope.record.fields);
        let places =
            |name: &Name| Ok::<_, Flaw>(name.find(scope.record.fields)?.map(|field| field.name));
        for name in star.except.iter().chain(self.outputs.iter().map(|output| &output.name)) {
            if let Some(hidden) = places(name)? {
                fields.extract_if(start.., |field| field.name == hidden).for_each(drop);
            }
        }
        for output in &star.replace {
            let name = output.name.as_str();
            let value = scope.eval(&output.expr).map_err(|flaw| flaw.in_column(name))?;
            let Some(replaced) = places(&output.name)? else {
                fields.extend((value != Value::Null).then_some(Field { name, value }));
                continue;
            };
            for field in fields.iter_mut().skip(start).filter(|field| field.name == replaced) {
                field.value = value;
            }
        }
        Ok(())
    }
}

impl Output {
    #[inline]
    pub(crate) fn emit<'a>(
        &'a self,
        scope: &Scope<'_, 'a>,
        fields: &mut Vec<Field<'a>>,
    ) -> Outcome<()> {
        let name = self.name.as_str();
        if let Some(value) = scope.present(&self.expr).map_err(|flaw| flaw.in_column(name))? {
            fields.push(Field { name, value });
        }
        Ok(())
    }
}

/// The walk over one record's arrays.
struct Unnesting<'r, 'a> {
    query: &'a Query,
    scope: Scope<'r, 'a>,
    fields: &'r mut Vec<Field<'a>>,
    ends: &'r mut Vec<usize>,
    elements: &'a mut [Value<'a>],
    elements_seen: usize,
    row_bytes: usize,
    arena_bytes_before: usize,
}

impl<'r, 'a> Unnesting<'r, 'a> {
    fn new(
        query: &'a Query,
        scope: Scope<'r, 'a>,
        fields: &'r mut Vec<Field<'a>>,
        ends: &'r mut Vec<usize>,
    ) -> Self {
        let arena = scope.context.arena;
        let elements =
            arena.alloc_slice_fill_copy(query.crossed.len() + query.zipped.len(), Value::Null);
        let arena_bytes_before = arena.allocated_bytes();
        Self {
            query,
            scope,
            fields,
            ends,
            elements,
            elements_seen: 0,
            row_bytes: 0,
            arena_bytes_before,
        }
    }

    fn cross(&mut self, slot: usize) -> Outcome<()> {
        let Some(array) = self.query.crossed.get(slot) else { return self.zip() };
        for element in self.unnest(array)? {
            self.elements[slot] = element;
            self.cross(slot + 1)?;
            self.check_size()?;
        }
        Ok(())
    }

    fn zip(&mut self) -> Outcome<()> {
        let query = self.query;
        if !query.accepts(&Scope { elements: self.elements, ..self.scope })? {
            return Ok(());
        }
        let mut arrays = ArenaVec::new_in(self.scope.context.arena);
        for array in &query.zipped {
            arrays.push(self.unnest(array)?);
        }
        for index in 0..arrays.iter().map(|array| array.len()).max().unwrap_or(1) {
            for (element, array) in self.elements.iter_mut().skip(query.crossed.len()).zip(&arrays)
            {
                *element = array.get(index).copied().unwrap_or(Value::Null);
            }
            let start = self.fields.len();
            query.emit(&Scope { elements: self.elements, ..self.scope }, self.fields, self.ends)?;
            self.row_bytes += self.fields.iter().skip(start).map(weight).sum::<usize>();
            self.check_size()?;
        }
        Ok(())
    }

    fn unnest(&mut self, array: &'a Expr) -> Outcome<ArenaVec<'a, Value<'a>>> {
        let arena = self.scope.context.arena;
        let mut elements = ArenaVec::new_in(arena);
        let in_unnest = |flaw: Flaw| flaw.context("unnest");
        let value =
            Scope { elements: self.elements, ..self.scope }.eval(array).map_err(in_unnest)?;
        if let Some(array) = json::array(value, self.scope.context).map_err(in_unnest)? {
            rowfeed_model::json::elements(array, arena, |element| {
                self.elements_seen += 1;
                if self.elements_seen <= MAX_ELEMENTS {
                    elements.push(element);
                }
            })?;
        }
        match self.elements_seen {
            ..=MAX_ELEMENTS => Ok(elements),
            _ => {
                Err(Flaw::new(format!("unnest: the record has more than {MAX_ELEMENTS} elements")))
            }
        }
    }

    fn check_size(&self) -> Outcome<()> {
        let built =
            self.scope.context.arena.allocated_bytes().saturating_sub(self.arena_bytes_before);
        if self.row_bytes.max(built) > MAX_UNNESTED_BYTES {
            return Err(Flaw::new(format!(
                "unnest: the record's rows take more than {} MiB. If `*` repeats the array in each, \
                 leave it out with EXCEPT",
                MAX_UNNESTED_BYTES >> 20
            )));
        }
        Ok(())
    }
}

/// About what a field costs once it is encoded.
fn weight(field: &Field) -> usize {
    size_of::<Field>()
        + match field.value {
            Value::Decimal(text)
            | Value::Text(text)
            | Value::Untyped(text, _)
            | Value::Json(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            _ => 0,
        }
}

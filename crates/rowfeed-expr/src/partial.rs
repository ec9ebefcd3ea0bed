//! Queries and templates over a record of which only some fields are known, such as a delete.
//!
//! A field that such a record lacks is unknown rather than absent. Whatever reads one is left out,
//! since NULL in its place would give a wrong key, or filter the delete away.

use bumpalo::Bump;
use rowfeed_model::source::MetaKey;
use rowfeed_model::{Field, Flaw};

use crate::eval::{Record, Scope};
use crate::query::Output;
use crate::tree::{Expr, Name};
use crate::{Outcome, Query};

/// What an expression needs to know.
#[derive(Default)]
pub struct Reads<'q> {
    fields: Vec<&'q Name>,
    /// It reads the record as a whole.
    is_whole: bool,
}

impl<'q> Reads<'q> {
    pub(crate) fn of(exprs: impl IntoIterator<Item = &'q Expr>) -> Self {
        let mut reads = Self::default();
        for expr in exprs {
            expr.walk(&mut |part| match part {
                Expr::Field(name) => reads.fields.push(name),
                Expr::Record | Expr::Element(_) | Expr::Block(_) | Expr::Meta(MetaKey::Value) => {
                    reads.is_whole = true;
                }
                _ => {}
            });
        }
        reads
    }

    pub fn is_known(&self, lists: &[&[Field<'_>]]) -> bool {
        let has = |name: &&Name| lists.iter().any(|it| !matches!(name.find(it), Ok(None)));
        !self.is_whole && self.fields.iter().all(has)
    }
}

pub struct Partial<'q> {
    query: &'q Query,
    /// The arrays that it unnests.
    arrays: Reads<'q>,
    /// The parts of its WHERE that AND joins.
    conditions: Vec<(&'q Expr, Reads<'q>)>,
    outputs: Vec<(&'q Output, Reads<'q>)>,
}

impl<'q> Partial<'q> {
    pub fn new(query: &'q Query) -> Self {
        let (mut conditions, mut rest) = (Vec::new(), Vec::from_iter(&query.filter));
        while let Some(condition) = rest.pop() {
            match condition {
                Expr::And(all) => rest.extend(all.iter().rev()),
                _ => conditions.push((condition, Reads::of([condition]))),
            }
        }
        let outputs = query.named_outputs().map(|it| (it, Reads::of([&it.expr]))).collect();
        let arrays = Reads::of(query.crossed.iter().chain(&query.zipped));
        Self { query, arrays, conditions, outputs }
    }

    /// The one field that an output is made from, if there is just one.
    pub fn source_of(&self, output: &'q str) -> Option<&'q str> {
        let is_it = |it: &&(&Output, _)| it.0.name.as_str().eq_ignore_ascii_case(output);
        match self.outputs.iter().find(is_it) {
            None => self.query.star.as_ref().map(|_| output),
            Some((output, _)) if is_path(&output.expr) => Some(output.name.as_str()),
            Some((_, Reads { fields, .. })) => {
                let first = fields.first()?.as_str();
                fields.iter().all(|name| name.is(first)).then_some(first)
            }
        }
    }

    /// `unchanged` names fields that an update keeps without giving their values. This makes it name
    /// the outputs that therefore stay too. Any other use of such a field has no right result.
    pub fn trace_unchanged(&self, unchanged: &mut Vec<&'q str>) -> Result<(), Flaw> {
        let given = std::mem::take(unchanged);
        let is_given = |name: &&Name| given.iter().any(|it| name.is(it) || name.resembles(it));
        let refuse = |reads: &Reads<'_>| {
            reads.fields.iter().copied().find(is_given).map_or(Ok(()), |name| {
                let reason = "the query needs this value, which the change event leaves out; \
                              set the source table's REPLICA IDENTITY to FULL";
                Err(Flaw::new(reason).in_column(name.as_str()))
            })
        };
        refuse(&self.arrays)?;
        self.conditions.iter().try_for_each(|(_, reads)| refuse(reads))?;
        if self.query.star.is_some() {
            let is_hidden = |name| self.outputs.iter().any(|(it, _)| it.name.is(name));
            unchanged.extend(given.iter().filter(|name| !is_hidden(name)));
        }
        for (output, reads) in &self.outputs {
            match !reads.is_whole && !reads.fields.is_empty() && reads.fields.iter().all(is_given) {
                true => unchanged.push(output.name.as_str()),
                false => refuse(reads)?,
            }
        }
        Ok(())
    }

    /// Fills `row` with the outputs that are known. Gives false if the record is surely filtered.
    pub fn run(
        &self,
        record: Record<'_, 'q>,
        arena: &'q Bump,
        row: &mut Vec<Field<'q>>,
    ) -> Result<bool, Flaw> {
        let (scope, known) = (Scope::new(record, &self.query.zone, arena), &[record.fields]);
        for (condition, _) in self.conditions.iter().filter(|(_, reads)| reads.is_known(known)) {
            if scope.truth(condition).map_err(|flaw| flaw.context("WHERE"))? != Some(true) {
                return Ok(false);
            }
        }
        row.clear();
        if let Some(star) = &self.query.star {
            row.extend(record.fields);
            for name in star.except.iter().chain(self.outputs.iter().map(|(it, _)| &it.name)) {
                row.retain(|field| !name.is(field.name) && !name.resembles(field.name));
            }
        }
        for (output, reads) in &self.outputs {
            if reads.is_known(known) {
                output.emit(&scope, row)?;
            } else {
                row.extend(namesake(output, record.fields)?);
            }
        }
        Ok(true)
    }
}

/// A key's fields are flat, so its `id` stands for what a query picks out as `user.id AS id`.
fn namesake<'q>(output: &'q Output, fields: &[Field<'q>]) -> Outcome<Option<Field<'q>>> {
    let found = output.name.find(fields)?.filter(|_| is_path(&output.expr));
    Ok(found.map(|field| Field { name: output.name.as_str(), value: field.value }))
}

fn is_path(expr: &Expr) -> bool {
    match expr {
        Expr::Cast(inner, _) => is_path(inner),
        Expr::Access(access) => matches!(access.root, Expr::Field(_)) || is_path(&access.root),
        _ => false,
    }
}

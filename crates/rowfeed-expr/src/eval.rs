//! Walks the tree for one record. What it builds goes into the chunk's arena.

use std::cell::Cell;

use bumpalo::Bump;
use rowfeed_model::source::{MetaKey, Metadata};
use rowfeed_model::time::Zone;
use rowfeed_model::{Field, Value};

use crate::functions::Call;
use crate::functions::ruby::{Object, admit, member};
use crate::ops::{Comparison, Context, json};
use crate::tree::{Access, Case, Each, Expr, Name, Step, Yields};
use crate::{Argument, Outcome};

static NULL: Expr = Expr::NULL;

/// What an expression reads.
#[derive(Clone, Copy)]
pub struct Record<'r, 'a> {
    pub fields: &'r [Field<'a>],
    pub meta: &'r dyn Metadata<'a>,
}

impl Record<'_, '_> {
    pub(crate) const EMPTY: Self = Self { fields: &[], meta: &NoMetadata };
}

struct NoMetadata;

impl<'a> Metadata<'a> for NoMetadata {
    fn get(&self, _: MetaKey) -> Value<'a> {
        Value::Null
    }
}

/// One call of a block.
#[derive(Clone, Copy, Default)]
pub struct Frame<'r, 'a> {
    pub arguments: &'r [Argument<'r, 'a>],
    pub locals: &'r [Cell<Value<'a>>],
}

#[derive(Clone, Copy)]
pub struct Scope<'r, 'a> {
    pub context: Context<'a>,
    pub record: Record<'r, 'a>,
    /// Fields that hide the record's.
    pub row: &'r [Field<'a>],
    /// The current element of each `unnest`.
    pub elements: &'r [Value<'a>],
    pub frame: Frame<'r, 'a>,
}

impl<'r, 'a> Scope<'r, 'a> {
    pub fn new(record: Record<'r, 'a>, zone: &'a Zone, arena: &'a Bump) -> Self {
        Self {
            context: Context { zone, arena },
            record,
            row: &[],
            elements: &[],
            frame: Frame::default(),
        }
    }

    /// Most nodes are leaves, so those are handled at the caller.
    #[inline]
    pub fn eval(&self, expr: &'a Expr) -> Outcome<Value<'a>> {
        match expr {
            Expr::Constant(constant) => Ok(constant.value()),
            Expr::Field(name) => Ok(self.field(name)?.map_or(Value::Null, |field| field.value)),
            Expr::Local(slot) => Ok(self.frame.locals.get(*slot).map_or(Value::Null, Cell::get)),
            _ => self.compute(expr),
        }
    }

    /// Like [`Self::eval`], but a reference to something absent gives `None` rather than NULL.
    #[inline]
    pub fn present(&self, expr: &'a Expr) -> Outcome<Option<Value<'a>>> {
        match expr {
            Expr::Field(name) => Ok(self.field(name)?.map(|field| field.value)),
            Expr::Access(access) => self.access(access),
            _ => self.eval(expr).map(Some),
        }
    }

    /// A condition's value, `None` being SQL's unknown.
    pub fn truth(&self, expr: &'a Expr) -> Outcome<Option<bool>> {
        match expr {
            Expr::Not(operand) => Ok(self.truth(operand)?.map(|truth| !truth)),
            Expr::And(all) => decide(false, all.iter().map(|expr| self.truth(expr))),
            Expr::Or(all) => decide(true, all.iter().map(|expr| self.truth(expr))),
            Expr::IsNull(operand) => Ok(Some(matches!(self.eval(operand)?, Value::Null))),
            Expr::Is(operand, truth) => Ok(Some(self.truth(operand)? == *truth)),
            Expr::Same(pair) => {
                let [a, b] = &**pair;
                let (x, y) = (self.eval(a)?, self.eval(b)?);
                let equal = self.compare(Comparison::Equal, (a, x), (b, y))?;
                Ok(Some(equal.unwrap_or(matches!((x, y), (Value::Null, Value::Null)))))
            }
            Expr::Compare(comparison, pair) => {
                self.test(*comparison, self.operand(&pair[0])?, &pair[1])
            }
            Expr::Between(three) => {
                let [subject, low, high] = &**three;
                let subject = self.operand(subject)?;
                let bounds = [(Comparison::AtLeast, low), (Comparison::AtMost, high)];
                decide(
                    false,
                    bounds.into_iter().map(|(side, bound)| self.test(side, subject, bound)),
                )
            }
            Expr::In(subject, list) => {
                let subject = self.operand(subject)?;
                decide(true, list.iter().map(|item| self.test(Comparison::Equal, subject, item)))
            }
            _ => self.context.truth(self.eval(expr)?),
        }
    }

    fn compute(&self, expr: &'a Expr) -> Outcome<Value<'a>> {
        match expr {
            Expr::Constant(_) | Expr::Field(_) | Expr::Local(_) => self.eval(expr),
            Expr::Record => {
                let write =
                    |out: &mut Vec<u8>| rowfeed_model::json::write_object(self.record.fields, out);
                self.context.build(write).map(Value::Json)
            }
            Expr::Element(slot) => Ok(self.elements.get(*slot).copied().unwrap_or(Value::Null)),
            Expr::Meta(key) => Ok(self.record.meta.get(*key)),
            Expr::Access(access) => Ok(self.access(access)?.unwrap_or(Value::Null)),
            Expr::Not(_)
            | Expr::And(_)
            | Expr::Or(_)
            | Expr::IsNull(_)
            | Expr::Is(..)
            | Expr::Same(_)
            | Expr::Compare(..)
            | Expr::Between(_)
            | Expr::In(..) => Ok(self.truth(expr)?.map_or(Value::Null, Value::Bool)),
            Expr::Arithmetic(operator, pair) => {
                operator.apply(self.eval(&pair[0])?, self.eval(&pair[1])?, self.context)
            }
            Expr::Case(_) | Expr::Sequence(_) => self.eval(self.last_step(expr)?),
            Expr::Coalesce(all) => {
                let mut values = all.iter().map(|expr| self.eval(expr));
                values.find(|value| !matches!(value, Ok(Value::Null))).unwrap_or(Ok(Value::Null))
            }
            Expr::Cast(operand, cast) => cast.apply(self.eval(operand)?, self.context),
            Expr::Call(call) => self.call(call),
            Expr::Block(block) => {
                let meta = |key| Argument::Value(self.record.meta.get(key));
                let record = Argument::Record(self.record.fields);
                block.call(&[record, meta(MetaKey::Tag), meta(MetaKey::Time)], self.context.arena)
            }
            Expr::Parameter(_) => self.object(expr)?.value(self.context),
            Expr::Member(parameter, call) => self.member(*parameter, call),
            Expr::Assign(slot, value) => self.eval(value).inspect(|value| {
                self.frame.locals.get(*slot).into_iter().for_each(|local| local.set(*value));
            }),
            Expr::Each(each) => self.each(each),
        }
    }

    /// Runs what leads up to the expression that gives the value, and stops before that one.
    pub fn last_step(&self, mut expr: &'a Expr) -> Outcome<&'a Expr> {
        loop {
            expr = match expr {
                Expr::Case(case) => self.choose(case)?,
                Expr::Sequence(steps) => {
                    let Some((last, before)) = steps.split_last() else { return Ok(&NULL) };
                    before.iter().try_for_each(|step| self.eval(step).map(drop))?;
                    last
                }
                _ => return Ok(expr),
            };
        }
    }

    /// A value as Ruby sees it. A parameter that is a record is never built as JSON for this.
    #[inline]
    pub fn object(&self, expr: &'a Expr) -> Outcome<Object<'a>> {
        match expr {
            Expr::Parameter(parameter) => match self.frame.arguments.get(*parameter) {
                Some(argument) => Object::of_argument(*argument, self.context.arena),
                None => Ok(Object::Nil),
            },
            _ => Object::of(self.eval(expr)?, self.context.arena),
        }
    }

    #[inline]
    fn member(&self, parameter: usize, call: &'a Call) -> Outcome<Value<'a>> {
        let [receiver, key] = &call.args[..] else { return self.call(call) };
        match (self.frame.arguments.get(parameter), self.eval(key)?) {
            (
                Some(Argument::Record(fields) | Argument::Row(fields)),
                Value::Text(name) | Value::Untyped(name, _),
            ) => member(fields, name)
                .map_or(Ok(Value::Null), |field| admit(field.value, self.context.arena)),
            (_, key) => call.apply_to(self.object(receiver)?, &[Value::Null, key], self.context),
        }
    }

    fn each(&self, each: &'a Each) -> Outcome<Value<'a>> {
        let locals = self.frame.locals.get(each.slots.clone()).unwrap_or_default();
        each.iteration.run(self.object(&each.items)?, each.arity, self.context, |item| {
            for (place, local) in locals.iter().enumerate() {
                local.set(item.get(place).copied().unwrap_or(Value::Null));
            }
            self.eval(&each.body)
        })
    }

    #[inline]
    fn field(&self, name: &Name) -> Outcome<Option<&'r Field<'a>>> {
        if !self.row.is_empty()
            && let Some(field) = name.find(self.row)?
        {
            return Ok(Some(field));
        }
        name.find(self.record.fields)
    }

    fn access(&self, access: &'a Access) -> Outcome<Option<Value<'a>>> {
        let arena = self.context.arena;
        let mut place = json::document(self.eval(&access.root)?)?;
        for step in &access.path {
            let Some(parent) = place else { break };
            place = match step {
                Step::Member(name) => json::member(parent, name, arena)?,
                Step::Key(key) => json::child(parent, self.eval(key)?, self.context)?,
            };
        }
        let read = |found| match access.yields {
            Yields::Value => json::value(found, arena),
            Yields::Json => Ok(Value::Json(found)),
            Yields::Text => json::text(found, arena),
        };
        place.map(read).transpose()
    }

    fn choose(&self, case: &'a Case) -> Outcome<&'a Expr> {
        let subject = case.subject.as_ref().map(|subject| self.operand(subject)).transpose()?;
        for [test, result] in &case.branches {
            let truth = match subject {
                Some(subject) => self.test(Comparison::Equal, subject, test)?,
                None => self.truth(test)?,
            };
            if truth == Some(true) {
                return Ok(result);
            }
        }
        Ok(&case.otherwise)
    }

    fn call(&self, call: &'a Call) -> Outcome<Value<'a>> {
        let mut few = [Value::Null; 4];
        let values = match few.get_mut(..call.args.len()) {
            Some(values) => values,
            None => self.context.arena.alloc_slice_fill_copy(call.args.len(), Value::Null),
        };
        let receiver = call.receiver().map(|receiver| self.object(receiver)).transpose()?;
        let skipped = usize::from(receiver.is_some());
        for (value, arg) in values.iter_mut().zip(&call.args).skip(skipped) {
            *value = self.eval(arg)?;
        }
        match receiver {
            Some(receiver) => call.apply_to(receiver, values, self.context),
            None => call.apply(values, self.context),
        }
    }

    #[inline]
    fn operand(&self, expr: &'a Expr) -> Outcome<Operand<'a>> {
        Ok((expr, self.eval(expr)?))
    }

    #[inline]
    fn test(&self, comparison: Comparison, a: Operand<'a>, b: &'a Expr) -> Outcome<Option<bool>> {
        self.compare(comparison, a, self.operand(b)?)
    }

    #[inline]
    fn compare(
        &self,
        comparison: Comparison,
        a: Operand<'a>,
        b: Operand<'a>,
    ) -> Outcome<Option<bool>> {
        let adapt = |(expr, value): Operand<'a>, other| match (expr, value) {
            (Expr::Constant(constant), Value::Text(_)) => constant.adapted_to(other),
            _ => value,
        };
        comparison.apply(adapt(a, b.1), adapt(b, a.1), self.context)
    }
}

/// One side of a comparison. Its node tells a string literal from other text.
type Operand<'a> = (&'a Expr, Value<'a>);

/// Three-valued AND and OR: the first `decisive` term settles it, and no later one is evaluated.
#[inline]
fn decide(
    decisive: bool,
    terms: impl Iterator<Item = Outcome<Option<bool>>>,
) -> Outcome<Option<bool>> {
    let mut verdict = Some(!decisive);
    for term in terms {
        match term? {
            Some(truth) if truth == decisive => return Ok(Some(decisive)),
            Some(_) => {}
            None => verdict = None,
        }
    }
    Ok(verdict)
}

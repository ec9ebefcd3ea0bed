//! The table of functions. Each group has a file, whose `FUNCTIONS` lists names, arity, result
//! type and body. To add a function, add a line to one of those lists.

mod binary;
mod conditional;
mod interval;
mod json;
mod math;
mod pattern;
pub mod ruby;
mod text;
mod time;
mod time_format;

use std::ops::RangeInclusive;

use rowfeed_model::time::Zone;
use rowfeed_model::{Error, Flaw, Type, Value};

pub use interval::ADD_INTERVAL;
pub use pattern::{ILIKE, LIKE, SUBSTRING_MATCHING};
pub use text::JOIN;
pub use time::EPOCH_OF_DIFFERENCE;

use self::ruby::Object;
use crate::Outcome;
use crate::ops::Context;
use crate::ops::coerce::{Number, Time};
use crate::tree::Expr;

pub fn all() -> impl Iterator<Item = &'static Function> {
    let groups = [
        binary::FUNCTIONS,
        conditional::FUNCTIONS,
        json::FUNCTIONS,
        math::FUNCTIONS,
        pattern::FUNCTIONS,
        text::FUNCTIONS,
        time::FUNCTIONS,
        time_format::FUNCTIONS,
    ];
    groups.into_iter().flatten()
}

/// The upper end of an arity that has none.
pub const MANY: usize = usize::MAX;

pub struct Function {
    /// Its name, then its synonyms. Functions may share a name if they differ in arity.
    pub names: &'static [&'static str],
    pub arity: RangeInclusive<usize>,
    /// `None` if it depends on the arguments.
    pub returns: Option<Type>,
    /// Whether two calls with the same arguments may differ.
    pub volatile: bool,
    /// Whether the body sees NULL. Otherwise a NULL argument makes the result NULL.
    takes_null: bool,
    body: Body,
}

enum Body {
    Direct(Direct),
    /// A Ruby method. Its receiver comes opened, and stands as NULL in the first position.
    Method(Method),
    /// Compiles the arguments at the `settings` positions, such as a pattern, into a body. Where
    /// they are constants, that happens once for the job.
    Staged {
        settings: &'static [usize],
        prepare: Prepare,
    },
}

type Direct = for<'a> fn(&Args<'_, 'a>) -> Outcome<Value<'a>>;
type Method = for<'a> fn(Object<'a>, &Args<'_, 'a>) -> Outcome<Value<'a>>;
type Prepare = fn(&Args) -> Outcome<Prepared>;
type Prepared = Box<dyn for<'a> Fn(&Args<'_, 'a>) -> Outcome<Value<'a>> + Send + Sync>;

fn prepared(
    body: impl for<'a> Fn(&Args<'_, 'a>) -> Outcome<Value<'a>> + Send + Sync + 'static,
) -> Outcome<Prepared> {
    Ok(Box::new(body))
}

impl Function {
    const fn new(
        names: &'static [&'static str],
        arity: RangeInclusive<usize>,
        returns: Option<Type>,
        body: Direct,
    ) -> Self {
        Self { names, arity, returns, volatile: false, takes_null: false, body: Body::Direct(body) }
    }

    const fn staged(
        names: &'static [&'static str],
        arity: RangeInclusive<usize>,
        returns: Option<Type>,
        settings: &'static [usize],
        prepare: Prepare,
    ) -> Self {
        let body = Body::Staged { settings, prepare };
        Self { names, arity, returns, volatile: false, takes_null: false, body }
    }

    /// `arity` does not count the receiver.
    const fn method(
        names: &'static [&'static str],
        arity: RangeInclusive<usize>,
        body: Method,
    ) -> Self {
        let arity = *arity.start() + 1..=arity.end().saturating_add(1);
        let body = Body::Method(body);
        Self { names, arity, returns: VARIES, volatile: false, takes_null: true, body }
    }

    /// A piece of Ruby that has no receiver to open, such as a literal.
    const fn form(
        names: &'static [&'static str],
        arity: RangeInclusive<usize>,
        body: Direct,
    ) -> Self {
        Self::new(names, arity, VARIES, body).taking_null()
    }

    pub fn name(&self) -> &'static str {
        self.names.first().unwrap_or(&"")
    }

    const fn taking_null(mut self) -> Self {
        self.takes_null = true;
        self
    }

    const fn volatile(mut self) -> Self {
        self.volatile = true;
        self
    }
}

const VARIES: Option<Type> = None;
const BOOL: Option<Type> = Some(Type::Bool);
const BYTES: Option<Type> = Some(Type::Bytes);
const DATE: Option<Type> = Some(Type::Date);
const FLOAT: Option<Type> = Some(Type::Float64);
const INSTANT: Option<Type> = Some(Type::INSTANT);
const INT: Option<Type> = Some(Type::Int64);
const JSON: Option<Type> = Some(Type::Json);
const TEXT: Option<Type> = Some(Type::TEXT);

/// A function and its arguments, as a node of the tree.
pub struct Call {
    pub function: &'static Function,
    pub args: Vec<Expr>,
    prepared: Option<Prepared>,
}

impl Call {
    /// Fails if a constant setting is wrong.
    pub fn new(function: &'static Function, args: Vec<Expr>, zone: &Zone) -> Outcome<Self> {
        let mut prepared = None;
        if let Body::Staged { settings, prepare } = function.body {
            let known =
                args.iter().map(|arg| arg.as_constant().map_or(Value::Null, |known| known.value()));
            let values: Vec<_> = known.collect();
            if settings.iter().all(|&position| values.get(position) != Some(&Value::Null)) {
                let context = Context { zone, arena: &bumpalo::Bump::new() };
                prepared = Some(prepare(&Args { function, values: &values, context })?);
            }
        }
        Ok(Self { function, args, prepared })
    }

    pub fn unprepared(function: &'static Function, args: Vec<Expr>) -> Self {
        Self { function, args, prepared: None }
    }

    /// The first argument, if the function is a method.
    #[inline]
    pub fn receiver(&self) -> Option<&Expr> {
        self.args.first().filter(|_| matches!(self.function.body, Body::Method(_)))
    }

    #[inline]
    pub fn apply_to<'a>(
        &self,
        receiver: Object<'a>,
        values: &[Value<'a>],
        context: Context<'a>,
    ) -> Outcome<Value<'a>> {
        match self.function.body {
            Body::Method(body) => {
                body(receiver, &Args { function: self.function, values, context })
            }
            _ => self.apply(values, context),
        }
    }

    #[inline]
    pub fn apply<'a>(&self, values: &[Value<'a>], context: Context<'a>) -> Outcome<Value<'a>> {
        if !self.function.takes_null && values.iter().any(|value| matches!(value, Value::Null)) {
            return Ok(Value::Null);
        }
        let args = Args { function: self.function, values, context };
        match (&self.prepared, &self.function.body) {
            (Some(body), _) => body(&args),
            (None, Body::Direct(body)) => body(&args),
            (None, Body::Method(body)) => body(Object::of(args.value(0), context.arena)?, &args),
            (None, Body::Staged { prepare, .. }) => prepare(&args)?(&args),
        }
    }
}

/// The values of a call's arguments, read as the body needs them.
struct Args<'v, 'a> {
    function: &'static Function,
    values: &'v [Value<'a>],
    context: Context<'a>,
}

impl<'a> Args<'_, 'a> {
    /// An argument that was left out is NULL.
    #[inline]
    fn value(&self, position: usize) -> Value<'a> {
        self.values.get(position).copied().unwrap_or(Value::Null)
    }

    /// Reads an argument that may be left out or NULL.
    #[inline]
    fn optional<T>(
        &self,
        position: usize,
        read: fn(&Self, usize) -> Outcome<T>,
    ) -> Outcome<Option<T>> {
        (!matches!(self.value(position), Value::Null)).then(|| read(self, position)).transpose()
    }

    #[inline]
    fn text(&self, position: usize) -> Outcome<&'a str> {
        self.context.text(self.value(position))
    }

    fn integer(&self, position: usize) -> Outcome<i64> {
        self.context.integer(self.value(position))
    }

    fn number(&self, position: usize) -> Outcome<Number<'a>> {
        self.context.number(self.value(position))
    }

    fn float(&self, position: usize) -> Outcome<f64> {
        self.number(position)?.float()
    }

    #[inline]
    fn time(&self, position: usize) -> Outcome<Time> {
        self.context.time(self.value(position))
    }

    /// The zone that an argument names, or the session's if it is left out.
    fn zone(&self, position: usize) -> Outcome<Zone> {
        match self.optional(position, Self::text)? {
            Some(name) => Zone::parse(name).map_err(as_flaw),
            None => Ok(self.context.zone.clone()),
        }
    }

    #[inline]
    fn build(&self, write: impl FnOnce(&mut Vec<u8>) -> Outcome<()>) -> Outcome<Value<'a>> {
        self.context.build(write).map(Value::Text)
    }
}

fn as_flaw(error: Error) -> Flaw {
    match error.remedy {
        Some(remedy) => Flaw::new(format!("{}; {remedy}", error.message)),
        None => Flaw::new(error.message),
    }
}

/// Looks up a setting that is one of a few words.
fn choose<T: Copy>(what: &str, word: &str, choices: &[(&str, T)]) -> Outcome<T> {
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
    found.map(|(_, choice)| *choice).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        Flaw::new(format!(
            "unknown {what} {:?}; use {}",
            rowfeed_model::excerpt(word),
            names.join(", ")
        ))
    })
}

//! The Ruby front end. Prism reads a block, and `lower` turns it into the tree. A block outside
//! that subset runs in a `worker`, and so does any one call that a compiled method declines.
//! Compiled blocks have no side effects, so such a call can simply start again.

mod call;
mod literals;
mod lower;
mod syntax;
#[cfg(test)]
mod tests;
mod wire;
mod worker;

use std::cell::Cell;
use std::ptr;

use bumpalo::Bump;
use rowfeed_model::time::Zone;
use rowfeed_model::{Error, Field, Flaw, Result, Value};

use self::lower::{Lowering, Program};
use self::wire::Wanted;
use self::worker::{Failure, Pool};
use crate::Outcome;
use crate::eval::{Frame, Record, Scope};
use crate::functions::ruby::{FINAL_ARRAY, Object, is_beyond, no_conversion};
use crate::ops::Context;
use crate::sql::on_large_stack;
use crate::tree::Expr;

/// No Ruby method reads the session's zone.
static NO_ZONE: Zone = Zone::UTC;

/// A Ruby block, such as `{|record| record["id"]}`.
pub struct Block {
    /// Or else the first construct that is outside the subset.
    program: Result<Program, String>,
    workers: Pool,
}

/// What a block is called with. It ignores extra arguments, and sees missing ones as nil.
#[derive(Clone, Copy, Debug)]
pub enum Argument<'r, 'a> {
    /// A Hash.
    Record(&'r [Field<'a>]),
    Value(Value<'a>),
    /// An Array of the names.
    Names(&'r [Field<'a>]),
    /// An Array of the values that can also be indexed by name.
    Row(&'r [Field<'a>]),
}

impl<'r, 'a> Argument<'r, 'a> {
    /// A Hash or, if the row has only the field that is to be unwrapped, its value.
    #[inline]
    pub fn unwrapping(row: &'r [Field<'a>], field: Option<&str>) -> Self {
        Field::lone(row, field).map_or(Self::Record(row), Self::Value)
    }
}

impl Block {
    /// A syntax error is a usage error that points at its place. So is a construct that needs
    /// Ruby, if none is installed.
    pub fn compile(source: &str) -> Result<Self> {
        let program = on_large_stack(|| syntax::parse(source, Lowering::program))?;
        let workers = Pool::new(source);
        if let Err(construct) = &program {
            workers.warm_up().map_err(|failure| match failure {
                Failure::NoRuby => syntax::error(
                    source,
                    construct.place.clone(),
                    &format!("{} needs Ruby, and there is no `ruby` on the PATH", construct.what),
                )
                .remedy("install Ruby, or keep to the compiled subset in docs/ruby.md"),
                Failure::Refused(why) => {
                    Error::usage(format!("the installed Ruby cannot read the block: {why}"))
                }
                Failure::Broken(why) => Error::fatal(why),
            })?;
        }
        Ok(Self { program: program.map_err(|construct| construct.what), workers })
    }

    /// Fails as [`Self::compile`] does for a syntax error, and starts no Ruby.
    pub fn check_syntax(source: &str) -> Result<()> {
        on_large_stack(|| syntax::parse(source, |_| ()))
    }

    /// The strings in a block's text that its result may be made of.
    pub fn literals(source: &str) -> Result<Vec<String>> {
        on_large_stack(|| syntax::parse(source, literals::of))
    }

    /// The first construct outside the compiled subset, if the block runs in a worker.
    pub fn needs_ruby(&self) -> Option<&str> {
        self.program.as_ref().err().map(String::as_str)
    }

    /// An array or a hash comes back as [`Value::Json`], and a time as [`Value::Instant`].
    #[inline]
    pub fn call<'a>(&'a self, args: &[Argument<'_, 'a>], arena: &'a Bump) -> Outcome<Value<'a>> {
        let declined = match self.program.as_ref().map(|program| program.call(args, arena)) {
            Ok(Err(flaw)) if is_beyond(&flaw) => Some(flaw),
            Ok(outcome) => return outcome,
            Err(_) => None,
        };
        self.ask_ruby(declined, Wanted::Value, args, arena)
    }

    /// Appends the elements of the Array that the block gives, each NULL or its `to_s` as text.
    /// After a flaw, `out` is as it was.
    pub fn call_spread<'a>(
        &'a self,
        args: &[Argument<'_, 'a>],
        arena: &'a Bump,
        out: &mut Vec<Value<'a>>,
    ) -> Outcome<()> {
        let before = out.len();
        let compiled = self.program.as_ref().map(|program| {
            program.call_spread(args, arena, out).inspect_err(|_| out.truncate(before))
        });
        let declined = match compiled {
            Ok(Err(flaw)) if is_beyond(&flaw) => Some(flaw),
            Ok(outcome) => return outcome,
            Err(_) => None,
        };
        let texts = self.ask_ruby(declined, Wanted::Texts, args, arena)?;
        spread(Object::of(texts, arena)?, context(arena), out)
    }

    /// `declined` is why the compiled block gave this call up, if there is one.
    fn ask_ruby<'a>(
        &self,
        declined: Option<Flaw>,
        wanted: Wanted,
        args: &[Argument<'_, 'a>],
        arena: &'a Bump,
    ) -> Outcome<Value<'a>> {
        let request = context(arena).build(|out| wire::write_request(wanted, args, arena, out))?;
        match (self.workers.ask(request.as_bytes(), arena), declined) {
            (Ok(reply), _) => wire::read_reply(reply, arena),
            (Err(Failure::NoRuby), Some(flaw)) => {
                Err(Flaw::new(format!("{}, and there is no `ruby` on the PATH", flaw.reason())))
            }
            (Err(Failure::NoRuby), None) => Err(Flaw::of_job("`ruby` is gone from the PATH")),
            (Err(Failure::Refused(why) | Failure::Broken(why)), _) => Err(Flaw::of_job(why)),
        }
    }
}

impl Program {
    #[inline]
    fn call<'a>(&'a self, args: &[Argument<'_, 'a>], arena: &'a Bump) -> Outcome<Value<'a>> {
        let scope = self.scope(args, arena);
        scope.object(&self.body)?.result(scope.context)
    }

    fn call_spread<'a>(
        &'a self,
        args: &[Argument<'_, 'a>],
        arena: &'a Bump,
        out: &mut Vec<Value<'a>>,
    ) -> Outcome<()> {
        let scope = self.scope(args, arena);
        match scope.last_step(&self.body)? {
            Expr::Call(call) if ptr::eq(call.function, &FINAL_ARRAY) => {
                for element in &call.args {
                    out.push(as_text(scope.eval(element)?, scope.context)?);
                }
                Ok(())
            }
            other => spread(scope.object(other)?, scope.context, out),
        }
    }

    #[inline]
    fn scope<'r, 'a>(&self, arguments: &'r [Argument<'r, 'a>], arena: &'a Bump) -> Scope<'r, 'a> {
        let locals = arena.alloc_slice_fill_with(self.locals, |_| Cell::new(Value::Null));
        Scope { frame: Frame { arguments, locals }, ..Scope::new(Record::EMPTY, &NO_ZONE, arena) }
    }
}

fn context(arena: &Bump) -> Context<'_> {
    Context { zone: &NO_ZONE, arena }
}

fn spread<'a>(array: Object<'a>, context: Context<'a>, out: &mut Vec<Value<'a>>) -> Outcome<()> {
    let Object::Array(elements) = array else { return Err(no_conversion(array, "Array")) };
    for element in elements {
        out.push(as_text(*element, context)?);
    }
    Ok(())
}

#[inline]
fn as_text<'a>(value: Value<'a>, context: Context<'a>) -> Outcome<Value<'a>> {
    match value {
        Value::Null | Value::Text(_) => Ok(value),
        _ => Object::of(value, context.arena)?.to_s(context).map(Value::Text),
    }
}

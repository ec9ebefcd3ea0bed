//! Functions that pick one of their arguments, and `error`, for the branch that must not be taken.
//! `coalesce` evaluates lazily, so it is a node.

use std::cmp::Ordering;

use rowfeed_model::{Flaw, Value};

use super::{Args, Function, MANY, VARIES};
use crate::Outcome;
use crate::ops::{Comparison, order};

pub static FUNCTIONS: &[Function] = &[
    Function::new(&["nullif"], 2..=2, VARIES, nullif).taking_null(),
    Function::new(&["greatest"], 1..=MANY, VARIES, |args| extreme(args, Ordering::Greater))
        .taking_null(),
    Function::new(&["least"], 1..=MANY, VARIES, |args| extreme(args, Ordering::Less)).taking_null(),
    Function::new(&["error"], 1..=1, VARIES, |args| {
        Err(Flaw::new(args.optional(0, Args::text)?.unwrap_or("error(NULL)")))
    })
    .taking_null()
    .volatile(),
];

fn nullif<'a>(args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let equal = Comparison::Equal.apply(args.value(0), args.value(1), args.context)?;
    Ok(if equal == Some(true) { Value::Null } else { args.value(0) })
}

fn extreme<'a>(args: &Args<'_, 'a>, wanted: Ordering) -> Outcome<Value<'a>> {
    let mut values =
        args.values.iter().map(|value| args.context.scalar(*value)).filter(|v| *v != Value::Null);
    let first = values.next().unwrap_or(Value::Null);
    values.try_fold(first, |best, value| {
        Ok(if order(value, best, args.context)? == wanted { value } else { best })
    })
}

//! The methods that take a block. The evaluator runs the block, and these use its answers.

use bumpalo::collections::Vec as ArenaVec;
use rowfeed_model::{Flaw, Value};

use super::{Object, beyond, is_truthy, undefined};
use crate::Outcome;
use crate::ops::Context;

/// Loops are the one way to build more than a block's own size allows.
const MAX_BUILT_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Iteration {
    Map,
    Select,
    Reject,
    Find,
    Any,
    All,
}

const NAMES: [(&str, Iteration); 8] = [
    ("map", Iteration::Map),
    ("collect", Iteration::Map),
    ("select", Iteration::Select),
    ("filter", Iteration::Select),
    ("reject", Iteration::Reject),
    ("find", Iteration::Find),
    ("any?", Iteration::Any),
    ("all?", Iteration::All),
];

impl Iteration {
    pub fn named(name: &str) -> Option<Self> {
        NAMES.iter().find(|(known, _)| *known == name).map(|(_, iteration)| *iteration)
    }

    fn name(self) -> &'static str {
        NAMES.iter().find(|(_, known)| *known == self).map_or("", |(name, _)| name)
    }

    /// `block` takes `arity` values: an array's element, or a hash's key and value.
    pub fn run<'a>(
        self,
        receiver: Object<'a>,
        arity: usize,
        context: Context<'a>,
        mut block: impl FnMut(&[Value<'a>]) -> Outcome<Value<'a>>,
    ) -> Outcome<Value<'a>> {
        let (elements, members) = match (receiver, arity) {
            (Object::Array(elements), 1) => (elements, &[][..]),
            (Object::Hash(members), 2) if self != Self::Find => (&[][..], members),
            (Object::Array(_) | Object::Hash(_), _) => {
                return Err(beyond(format!("this `{}` of {}", self.name(), receiver.class())));
            }
            _ => return Err(undefined(self.name(), receiver)),
        };
        let arena = context.arena;
        let (mut values, mut kept) = (ArenaVec::new_in(arena), ArenaVec::new_in(arena));
        let limit = arena.allocated_bytes() + MAX_BUILT_BYTES;
        for place in 0..elements.len().max(members.len()) {
            let answer = match members.get(place) {
                Some(member) => block(&[Value::Text(member.name), member.value])?,
                None => block(&elements[place..=place])?,
            };
            match (self, is_truthy(answer)) {
                (Self::Map, _) => values.push(answer),
                (Self::Select, true) | (Self::Reject, false) => {
                    values.extend(elements.get(place));
                    kept.extend(members.get(place));
                }
                (Self::Find, true) => return Ok(elements[place]),
                (Self::Any, true) | (Self::All, false) => {
                    return Ok(Value::Bool(self == Self::Any));
                }
                _ => {}
            }
            if arena.allocated_bytes() > limit {
                let (name, limit) = (self.name(), MAX_BUILT_BYTES >> 20);
                return Err(Flaw::new(format!("`{name}` builds more than {limit} MiB")));
            }
        }
        match (self, receiver) {
            (Self::Find, _) => Ok(Value::Null),
            (Self::Any | Self::All, _) => Ok(Value::Bool(self == Self::All)),
            (Self::Select | Self::Reject, Object::Hash(_)) => {
                Object::Hash(kept.into_bump_slice()).value(context)
            }
            _ => Object::Array(values.into_bump_slice()).value(context),
        }
    }
}

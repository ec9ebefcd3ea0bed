//! The expression tree. It knows no syntax: front ends build it, and call [`Expr::folded`] on
//! each node as they go.

mod constant;
mod name;

use std::ops::Range;

use rowfeed_model::Type;
use rowfeed_model::source::MetaKey;

pub use constant::Constant;
pub use name::{Name, same_name};

use crate::Block;
use crate::functions::Call;
use crate::functions::ruby::Iteration;
use crate::ops::{Arithmetic, Cast, Comparison};

/// The evaluator recurses, so a front end builds no tree deeper than this.
pub const MAX_DEPTH: usize = 128;

pub enum Expr {
    Constant(Constant),
    Field(Name),
    /// The whole record, as a JSON object.
    Record,
    /// The current element of the query's nth `unnest`.
    Element(usize),
    Meta(MetaKey),
    Access(Box<Access>),
    Not(Box<Expr>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    IsNull(Box<Expr>),
    /// Whether the condition has this truth value. Never NULL.
    Is(Box<Expr>, Option<bool>),
    /// Equality that takes NULL for a value.
    Same(Box<[Expr; 2]>),
    Compare(Comparison, Box<[Expr; 2]>),
    /// The subject, then its bounds.
    Between(Box<[Expr; 3]>),
    In(Box<Expr>, Vec<Expr>),
    Arithmetic(Arithmetic, Box<[Expr; 2]>),
    Case(Box<Case>),
    Coalesce(Vec<Expr>),
    Cast(Box<Expr>, Box<Cast>),
    Call(Box<Call>),
    /// A block's result for the record, its tag and its time.
    Block(Box<Block>),
    /// The nth argument of the block that this is the body of.
    Parameter(usize),
    /// `parameter[key]`. A record is read in place, and anything else by the call.
    Member(usize, Box<Call>),
    Local(usize),
    /// Sets a local, and gives its new value.
    Assign(usize, Box<Expr>),
    /// Gives the value of its last step.
    Sequence(Vec<Expr>),
    Each(Box<Each>),
}

/// Evaluates `body` for each of the items.
pub struct Each {
    pub iteration: Iteration,
    pub items: Expr,
    /// The body's own locals. The first `arity` of them take the item.
    pub slots: Range<usize>,
    pub arity: usize,
    pub body: Expr,
}

/// A walk into nested objects and arrays.
pub struct Access {
    pub root: Expr,
    pub path: Vec<Step>,
    pub yields: Yields,
}

pub enum Step {
    Member(Name),
    /// A key or, counted from 0, an index.
    Key(Expr),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Yields {
    /// What a top-level field would hold: a string is text, and `null` is NULL.
    Value,
    Json,
    Text,
}

pub struct Case {
    /// What each branch's test must equal. Without it, the tests are conditions.
    pub subject: Option<Expr>,
    /// Each a test and its result.
    pub branches: Vec<[Expr; 2]>,
    pub otherwise: Expr,
}

impl Expr {
    pub const NULL: Self = Self::Constant(Constant::NULL);

    pub fn as_constant(&self) -> Option<&Constant> {
        match self {
            Self::Constant(constant) => Some(constant),
            _ => None,
        }
    }

    pub fn children(&self) -> Vec<&Self> {
        match self {
            Self::Constant(_)
            | Self::Field(_)
            | Self::Record
            | Self::Element(_)
            | Self::Meta(_)
            | Self::Block(_)
            | Self::Parameter(_)
            | Self::Local(_) => vec![],
            Self::Each(each) => vec![&each.items, &each.body],
            Self::Not(one)
            | Self::IsNull(one)
            | Self::Is(one, _)
            | Self::Cast(one, _)
            | Self::Assign(_, one) => vec![one],
            Self::Same(two) | Self::Compare(_, two) | Self::Arithmetic(_, two) => {
                two.iter().collect()
            }
            Self::Between(three) => three.iter().collect(),
            Self::And(all) | Self::Or(all) | Self::Coalesce(all) | Self::Sequence(all) => {
                all.iter().collect()
            }
            Self::In(subject, list) => [&**subject].into_iter().chain(list).collect(),
            Self::Call(call) | Self::Member(_, call) => call.args.iter().collect(),
            Self::Case(case) => {
                let branches = case.branches.iter().flatten();
                case.subject.iter().chain(branches).chain([&case.otherwise]).collect()
            }
            Self::Access(access) => {
                let keys = access.path.iter().filter_map(|step| match step {
                    Step::Key(key) => Some(key),
                    Step::Member(_) => None,
                });
                [&access.root].into_iter().chain(keys).collect()
            }
        }
    }

    /// Visits it, and then all that is below it.
    pub fn walk<'e>(&'e self, visit: &mut impl FnMut(&'e Self)) {
        visit(self);
        self.children().into_iter().for_each(|child| child.walk(visit));
    }

    /// The type of its value, where that does not depend on the record.
    pub fn ty(&self) -> Option<Type> {
        match self {
            Self::Constant(constant) => constant.ty().cloned(),
            Self::Field(_)
            | Self::Element(_)
            | Self::Meta(MetaKey::Key)
            | Self::Arithmetic(..)
            | Self::Block(_)
            | Self::Parameter(_)
            | Self::Member(..)
            | Self::Local(_)
            | Self::Assign(..)
            | Self::Sequence(_)
            | Self::Each(_) => None,
            Self::Record => Some(Type::Json),
            Self::Meta(MetaKey::File | MetaKey::Tag | MetaKey::Topic) => Some(Type::TEXT),
            Self::Meta(MetaKey::Line | MetaKey::Offset | MetaKey::Partition) => Some(Type::Int64),
            Self::Meta(MetaKey::Value) => Some(Type::Bytes),
            Self::Meta(MetaKey::Headers) => Some(Type::Json),
            Self::Meta(MetaKey::Time) => Some(Type::INSTANT),
            Self::Access(access) => match access.yields {
                Yields::Value => None,
                Yields::Json => Some(Type::Json),
                Yields::Text => Some(Type::TEXT),
            },
            Self::Not(_)
            | Self::And(_)
            | Self::Or(_)
            | Self::IsNull(_)
            | Self::Is(..)
            | Self::Same(_)
            | Self::Compare(..)
            | Self::Between(_)
            | Self::In(..) => Some(Type::Bool),
            Self::Case(case) => {
                shared_type(case.branches.iter().map(|[_, result]| result).chain([&case.otherwise]))
            }
            Self::Coalesce(all) => shared_type(all.iter()),
            Self::Cast(_, cast) => cast.ty(),
            Self::Call(call) => call.function.returns.clone(),
        }
    }
}

fn shared_type<'e>(results: impl Iterator<Item = &'e Expr>) -> Option<Type> {
    let is_bare_null =
        |expr: &Expr| expr.as_constant().is_some_and(|c| c.is_null() && c.ty().is_none());
    let mut types = results.filter(|expr| !is_bare_null(expr)).map(Expr::ty);
    let first = types.next()??;
    types.all(|ty| ty.as_ref() == Some(&first)).then_some(first)
}

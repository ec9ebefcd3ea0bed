//! Values that are known when the job starts.

use bumpalo::Bump;
use rowfeed_model::time::Zone;
use rowfeed_model::{Spelling, Type, Value, convert, json};

use super::Expr;
use crate::Outcome;
use crate::eval::{Record, Scope};
use crate::ops::coerce;

pub struct Constant {
    value: Owned,
    ty: Option<Type>,
}

enum Owned {
    Plain(Value<'static>),
    Decimal(Box<str>),
    Text(Box<str>),
    /// A string literal, and the time that it spells.
    Literal(Box<str>, Option<Value<'static>>),
    Json(Box<str>),
    Bytes(Box<[u8]>),
}

impl Constant {
    pub const NULL: Self = Self { value: Owned::Plain(Value::Null), ty: None };

    pub fn new(value: Value) -> Self {
        Self { value: Owned::from(value), ty: None }
    }

    /// A string that takes the type of whatever it is compared with.
    pub fn literal(text: &str) -> Self {
        let arena = Bump::new();
        let spelled = convert::resolve(Value::Untyped(text, Spelling::default()), &arena);
        let time = match Owned::from(spelled) {
            Owned::Plain(value) if coerce::is_time(value) => Some(value),
            _ => None,
        };
        Self { value: Owned::Literal(text.into(), time), ty: Some(Type::TEXT) }
    }

    #[inline]
    pub fn value(&self) -> Value<'_> {
        match &self.value {
            Owned::Plain(value) => *value,
            Owned::Decimal(digits) => Value::Decimal(digits),
            Owned::Text(text) | Owned::Literal(text, _) => Value::Text(text),
            Owned::Json(json) => Value::Json(json),
            Owned::Bytes(bytes) => Value::Bytes(bytes),
        }
    }

    /// Its value for a comparison with `other`.
    #[inline]
    pub fn adapted_to<'a>(&'a self, other: Value) -> Value<'a> {
        match (&self.value, other) {
            (Owned::Literal(_, Some(time)), Value::Untyped(..)) => *time,
            (Owned::Literal(_, Some(time)), _) if coerce::is_time(other) => *time,
            (Owned::Literal(text, _), Value::Json(_)) if json::is_valid(text) => Value::Json(text),
            _ => self.value(),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Owned::Plain(Value::Null))
    }

    pub fn ty(&self) -> Option<&Type> {
        self.ty.as_ref()
    }
}

impl From<Value<'_>> for Owned {
    fn from(value: Value) -> Self {
        match value {
            Value::Null => Self::Plain(Value::Null),
            Value::Bool(truth) => Self::Plain(Value::Bool(truth)),
            Value::Int(number) => Self::Plain(Value::Int(number)),
            Value::Float(number) => Self::Plain(Value::Float(number)),
            Value::Date(date) => Self::Plain(Value::Date(date)),
            Value::Timestamp(time) => Self::Plain(Value::Timestamp(time)),
            Value::Instant(time) => Self::Plain(Value::Instant(time)),
            Value::Uuid(id) => Self::Plain(Value::Uuid(id)),
            Value::Decimal(digits) => Self::Decimal(digits.into()),
            Value::Text(text) | Value::Untyped(text, _) => Self::Text(text.into()),
            Value::Json(json) => Self::Json(json.into()),
            Value::Bytes(bytes) => Self::Bytes(bytes.into()),
        }
    }
}

impl Expr {
    /// Computes a node now if its children are constants. A flaw here would fail every record.
    pub fn folded(self, zone: &Zone) -> Outcome<Self> {
        Ok(self.constant(zone)?.map_or(self, Self::Constant))
    }

    /// What [`Self::folded`] would put in its place.
    pub fn constant(&self, zone: &Zone) -> Outcome<Option<Constant>> {
        let varies = match self {
            Self::Constant(_)
            | Self::Field(_)
            | Self::Record
            | Self::Element(_)
            | Self::Meta(_)
            | Self::Parameter(_)
            | Self::Local(_)
            | Self::Assign(..)
            | Self::Each(_)
            | Self::Block(_) => true,
            Self::Call(call) => call.function.volatile,
            _ => false,
        };
        if varies || self.children().iter().any(|child| child.as_constant().is_none()) {
            return Ok(None);
        }
        let arena = Bump::new();
        let value = Owned::from(Scope::new(Record::EMPTY, zone, &arena).eval(self)?);
        Ok(Some(Constant { value, ty: self.ty() }))
    }
}

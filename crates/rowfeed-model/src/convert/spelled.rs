//! What a cell of an untyped format spells, and what a column of them proves about its spelling.

use bumpalo::Bump;

use super::number::{NotRead, Number, plain_int};
use super::numeric::within_limits;
use super::{AMBIGUOUS_DATE, AMBIGUOUS_NUMBER, refuse, trim};
use crate::time::spelled::{self as time, Unread};
use crate::{DateOrder, DecimalMark, Flaw, Spelling, Value};

/// A cell's meaning. A decimal stays in pieces, as writing it out may need memory.
pub(crate) enum Spelled<'a> {
    Value(Value<'a>),
    Decimal(Number<'a>),
}

impl<'a> Spelled<'a> {
    /// Whatever is in doubt is text, in its exact spelling.
    #[inline]
    pub fn read(cell: &'a str, spelling: Spelling) -> Self {
        let text = trim(cell);
        if let Some(int) = plain_int(text.as_bytes()) {
            return Self::Value(Value::Int(int));
        }
        Self::Value(match Number::spelled(text, spelling.decimal) {
            Ok(number) if number.looks_like_code() || !within_limits(&number) => Value::Text(cell),
            Ok(number) => match number.is_integer_syntax().then(|| number.to_i64()).flatten() {
                Some(int) => Value::Int(int),
                None => return Self::Decimal(number),
            },
            Err(_) if text.is_empty() => Value::Null,
            Err(_) if text.eq_ignore_ascii_case("true") => Value::Bool(true),
            Err(_) if text.eq_ignore_ascii_case("false") => Value::Bool(false),
            Err(_) => time::read(text, spelling.date_order).unwrap_or(Value::Text(cell)),
        })
    }
}

/// An untyped cell as the value that it spells. Other values pass.
#[inline]
pub fn resolve<'a>(value: Value<'a>, arena: &'a Bump) -> Value<'a> {
    let Value::Untyped(cell, spelling) = value else { return value };
    match Spelled::read(cell, spelling) {
        Spelled::Value(value) => value,
        Spelled::Decimal(number) => Value::Decimal(number.to_json(arena)),
    }
}

/// Why a cell such as `03/04/2025` or `1,234` was left as text, and the flag that settles it.
pub fn ambiguity(value: Value) -> Option<Flaw> {
    let Value::Untyped(cell, spelling) = value else { return None };
    let text = trim(cell);
    if Number::spelled(text, spelling.decimal).err() == Some(NotRead::Ambiguous) {
        return Some(refuse(value, AMBIGUOUS_NUMBER));
    }
    if time::read(text, spelling.date_order) != Err(Unread::NeedsOrder) {
        return None;
    }
    match time::read_either_order(text, None) {
        Err(Unread::NeedsOrder) => Some(refuse(value, AMBIGUOUS_DATE)),
        Err(_) => None,
        Ok(_) => Some(refuse(
            value,
            "is a date, but its column's order of day and month is not known; pass `--date-order dmy` or `--date-order mdy`",
        )),
    }
}

/// Gathers what the cells of one column prove about how it writes numbers and dates.
#[derive(Clone, Copy, Debug, Default)]
pub struct SpellingEvidence {
    point: bool,
    comma: bool,
    dmy: bool,
    mdy: bool,
}

impl SpellingEvidence {
    /// A cell is proof only if it reads one way and not the other.
    pub fn observe(&mut self, cell: &str) {
        let text = trim(cell);
        match Number::spelled(text, None) {
            Ok(number) if number.looks_like_code() => {}
            Ok(number) => {
                self.point |= number.proves() == Some(DecimalMark::Point);
                self.comma |= number.proves() == Some(DecimalMark::Comma);
            }
            Err(_) => {
                let (dmy, mdy) = time::both_orders(text);
                self.dmy |= dmy.is_some() && mdy.is_none();
                self.mdy |= mdy.is_some() && dmy.is_none();
            }
        }
    }

    /// `None` if the cells prove nothing, or both.
    pub fn decimal(&self) -> Option<DecimalMark> {
        (self.point != self.comma).then_some(if self.point {
            DecimalMark::Point
        } else {
            DecimalMark::Comma
        })
    }

    /// `None` if the cells prove nothing, or both.
    pub fn date_order(&self) -> Option<DateOrder> {
        (self.dmy != self.mdy).then_some(if self.dmy { DateOrder::Dmy } else { DateOrder::Mdy })
    }

    /// Whether both marks were proved, so that no hint from outside the column should pick one.
    pub fn decimal_conflicts(&self) -> bool {
        self.point && self.comma
    }

    /// Whether both orders were proved, so that no hint from outside the column should pick one.
    pub fn date_order_conflicts(&self) -> bool {
        self.dmy && self.mdy
    }
}

mod declared;
mod inferred;

use bumpalo::Bump;

use super::*;
use crate::{DateOrder, DecimalMark, Digits, Spelling};

const UNKNOWN: Spelling = Spelling { decimal: None, date_order: None };
const POINT: Spelling =
    Spelling { decimal: Some(DecimalMark::Point), date_order: Some(DateOrder::Mdy) };
const COMMA: Spelling =
    Spelling { decimal: Some(DecimalMark::Comma), date_order: Some(DateOrder::Dmy) };
const BINARY: Type = Type::Decimal(Digits::Binary { scale: None });

fn cell(text: &str) -> Value<'_> {
    Value::Untyped(text, UNKNOWN)
}

fn ty(name: &str) -> Type {
    name.parse().unwrap()
}

/// The converted value's text, or the reason for refusing it.
fn outcome(conversion: &Conversion, value: Value) -> Result<String, String> {
    let arena = Bump::new();
    match conversion.apply(value, &arena).map_err(|flaw| flaw.to_string())? {
        Value::Null => Ok("NULL".to_owned()),
        Value::Bytes(bytes) => Ok(hex::encode(bytes)),
        value => Ok(text(value, &arena).unwrap().to_owned()),
    }
}

/// `Err` holds part of the reason.
#[track_caller]
fn check(conversion: &Conversion, cases: &[(Value, Result<&str, &str>)]) {
    for (value, expected) in cases {
        match (outcome(conversion, *value), expected) {
            (Ok(text), Ok(expected)) if text == *expected => {}
            (Err(reason), Err(part)) if reason.contains(part) => {}
            (got, _) => panic!("{value:?} to {}: {got:?}, expected {expected:?}", conversion.ty),
        }
    }
}

#[track_caller]
fn check_type(name: &str, cases: &[(Value, Result<&str, &str>)]) {
    check(&Conversion::to(ty(name)), cases);
}

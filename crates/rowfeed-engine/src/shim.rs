#![allow(dead_code)]
use rowfeed_model::*;
pub struct Block;
pub enum Argument<'r, 'a> {
    Record(&'r [Field<'a>]),
    Value(Value<'a>),
    Names(&'r [Field<'a>]),
    Row(&'r [Field<'a>]),
}
impl Block {
    pub fn compile(_: &str) -> Result<Self> {
        Err(Error::usage("Ruby blocks have not landed yet"))
    }
    pub fn needs_ruby(&self) -> Option<&str> {
        None
    }
    pub fn call<'a>(
        &'a self,
        _: &[Argument<'_, 'a>],
        _: &'a bumpalo::Bump,
    ) -> Result<Value<'a>, Flaw> {
        Ok(Value::Null)
    }
    pub fn call_spread<'a>(
        &'a self,
        _: &[Argument<'_, 'a>],
        _: &'a bumpalo::Bump,
        _: &mut Vec<Value<'a>>,
    ) -> Result<(), Flaw> {
        Ok(())
    }
}
pub fn blocks(_: &rowfeed_expr::Query) -> Vec<&Block> {
    vec![]
}
pub fn unknown_input(_: &rowfeed_expr::Query, _: &[&str]) -> Option<Error> {
    None
}

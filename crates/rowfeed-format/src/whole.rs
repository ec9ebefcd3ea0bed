//! Raw bytes: a whole input is one record of one field.

use bumpalo::Bump;
use rowfeed_model::job::FormatOptions;
use rowfeed_model::source::EachRecord;
use rowfeed_model::{Error, Field, Flaw, Result, Value};
use serde::{Deserialize, Serialize};

use crate::layout::{Kind, Syntax};
use crate::{Layout, Tail};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WholeInput {
    field: String,
}

pub fn detect(options: &FormatOptions) -> Result<Layout> {
    let field = match &options.names[..] {
        [] => "value".to_owned(),
        [field] => field.clone(),
        _ => return Err(Error::usage("the format bytes has one field")),
    };
    Ok(Layout::new(Kind::Bytes(WholeInput { field }), &[], options.clone()))
}

impl WholeInput {
    pub fn field<'a>(&'a self, bytes: &'a [u8]) -> Field<'a> {
        Field { name: &self.field, value: Value::Bytes(bytes) }
    }
}

impl Syntax for WholeInput {
    fn cut(&self, _: &[u8]) -> Result<usize, Flaw> {
        Ok(0)
    }

    fn tail(&self, rest: &[u8]) -> Tail {
        if rest.is_empty() { Tail::Nothing } else { Tail::Closed }
    }

    fn decode<'a>(&'a self, bytes: &'a [u8], _: &'a Bump, each: &mut EachRecord<'_, 'a>) {
        if !bytes.is_empty() {
            each(0..bytes.len(), Ok(&[self.field(bytes)]));
        }
    }
}

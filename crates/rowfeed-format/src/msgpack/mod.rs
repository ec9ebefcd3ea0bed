//! msgpack: records back to back, or as the elements of one array.
//!
//! The array's header is stepped over and its count ignored, as writers that stream leave it
//! wrong. Nothing marks the start of a record, so damage to a length ends the input there.

pub mod item;
pub mod value;

use bumpalo::Bump;
use rowfeed_model::job::{Format, FormatOptions, RowShape};
use rowfeed_model::source::EachRecord;
use rowfeed_model::{Field, Flaw};
use serde::{Deserialize, Serialize};

use self::item::{Item, Items};
use self::value::Values;
use crate::layout::{Kind, Syntax};
use crate::{Layout, Tail, record};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Msgpack {
    pub rows: RowShape,
}

/// Whether `head` starts with a container. UTF-8 text never does, save for a few rare scripts.
pub fn starts(head: &[u8]) -> bool {
    match head {
        // A map's first key is a string.
        [0x81..=0x8f, key, ..] | [0xde, _, _, key, ..] | [0xdf, 0, _, _, _, key, ..] => {
            matches!(key, 0xa0..=0xbf | 0xc4 | 0xd9 | 0xda)
        }
        [0x80..=0x9f] | [0x80 | 0x90..=0x9f, ..] | [0xdd, 0, ..] => true,
        [0xdc, ..] => str::from_utf8(&head[..head.len().min(64)])
            .is_err_and(|error| error.error_len().is_some()),
        _ => false,
    }
}

/// `None` while it is too early to tell whether an array holds the records.
pub fn detect(head: &[u8], options: &FormatOptions) -> Option<Layout> {
    let header = match head.first()? {
        0x90..=0x9f => 1,
        0xdc => 3,
        0xdd => 5,
        _ => 0,
    };
    let in_array = header > 0 && options.in_array.unwrap_or(options.rows == RowShape::Map);
    let preamble = head.get(..if in_array { header } else { 0 })?;
    let options = FormatOptions {
        format: Some(Format::Msgpack),
        in_array: Some(in_array),
        ..options.clone()
    };
    Some(Layout::new(Kind::Msgpack(Msgpack { rows: options.rows }), preamble, options))
}

/// How many records `bytes` hold, counting an unfinished one.
pub fn count(bytes: &[u8]) -> u64 {
    let (mut items, mut count) = (Items(bytes), 0);
    while !items.0.is_empty() {
        count += 1;
        if items.skip().is_err() {
            break;
        }
    }
    count
}

impl Msgpack {
    #[inline]
    pub fn parse<'a>(
        &self,
        items: &mut Items<'a>,
        values: &mut Values<'a>,
        fields: &mut Vec<Field<'a>>,
    ) -> Result<(), Flaw> {
        match (self.rows, items.read()?) {
            (RowShape::Map, Item::Map(count)) => (0..count).try_for_each(|_| {
                let name = values.name(fields.len(), items.read()?)?;
                let value = values.value(items.read()?, items);
                record::push(fields, name, value.map_err(|flaw| flaw.in_column(name))?)
            }),
            (RowShape::Array, Item::Array(count)) => (0..count).try_for_each(|index| {
                let value = values.value(items.read()?, items);
                let value = value.map_err(|flaw| flaw.in_column(&record::positional_name(index)));
                record::push_unnamed(fields, value?)
            }),
            (RowShape::Whole, item) => {
                record::push(fields, record::WHOLE_FIELD, values.json(item, items)?)
            }
            (wanted, item) => Err(record::wrong_shape(item.describe(), wanted, "a map")),
        }
    }
}

impl Syntax for Msgpack {
    fn cut(&self, bytes: &[u8]) -> Result<usize, Flaw> {
        let mut items = Items(bytes);
        loop {
            let whole = bytes.len() - items.0.len();
            match items.skip() {
                Ok(()) => {}
                Err(cause) if whole == 0 && cause.is_final() => return Err(cause.into()),
                Err(_) => return Ok(whole),
            }
        }
    }

    fn tail(&self, rest: &[u8]) -> Tail {
        match self.cut(rest) {
            _ if rest.is_empty() => Tail::Nothing,
            Ok(whole) if whole == rest.len() => Tail::Closed,
            _ => Tail::Unfinished,
        }
    }

    fn decode<'a>(&'a self, bytes: &'a [u8], arena: &'a Bump, each: &mut EachRecord<'_, 'a>) {
        let (mut items, mut values, mut fields) = (Items(bytes), Values::new(arena), Vec::new());
        while !items.0.is_empty() {
            let start = bytes.len() - items.0.len();
            fields.clear();
            let parsed = items.read_or_skip(|items| self.parse(items, &mut values, &mut fields));
            each(start..bytes.len() - items.0.len(), parsed.map(|()| &fields[..]));
        }
    }
}

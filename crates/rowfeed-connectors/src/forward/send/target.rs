//! `forward://` as a target. A commit is over when the receiver has acked every row.

use bumpalo::Bump;
use rowfeed_format::write::msgpack_map;
use rowfeed_format::{Item, Items};
use rowfeed_model::job::Output;
use rowfeed_model::source::{MetaKey, Metadata};
use rowfeed_model::target::{LaneStates, Stream, StreamWriter};
use rowfeed_model::time::Timestamp;
use rowfeed_model::{Error, Field, Flaw, Result, Stop, Value, convert};

use super::address::Address;
use super::client::{Client, write_entry_head};
use crate::forward::wire::Pack;

/// The tag of rows whose source gave them none.
const DEFAULT_TAG: &str = "rowfeed";

/// The receiver at a URL. Nothing is connected yet.
pub fn target(url: &str, output: &Output) -> Result<Box<dyn Stream>> {
    if output.write_as.is_some() {
        return Err(Error::usage("a forward target always sends msgpack").remedy("remove write_as"));
    }
    Ok(Box::new(Address::parse(url)?))
}

impl Stream for Address {
    fn label(&self) -> String {
        self.to_string()
    }

    /// A row is its tag and then its entry.
    fn encode<'a>(
        &'a self,
        row: &[Field<'a>],
        meta: &dyn Metadata<'a>,
        arena: &'a Bump,
        out: &mut Vec<u8>,
    ) -> Result<(), Flaw> {
        let tag = match meta.get(MetaKey::Tag) {
            Value::Null | Value::Text("") => DEFAULT_TAG,
            Value::Text(tag) | Value::Untyped(tag, _) => tag,
            _ => return Err(Flaw::new("the tag is not text")),
        };
        let time = match meta.get(MetaKey::Time) {
            Value::Instant(time) | Value::Timestamp(time) => time,
            _ => Timestamp::now(),
        };
        Pack(out).str(tag);
        write_entry_head(time, out)?;
        // Unless it is set up for them, Fluentd fails on a chunk that holds a msgpack timestamp.
        let portable = arena.alloc_slice_copy(row);
        for field in portable.iter_mut() {
            if let time @ Value::Instant(_) = convert::resolve(field.value, arena) {
                field.value = Value::Text(convert::text(time, arena)?);
            }
        }
        msgpack_map(portable, out)
    }

    fn open(&self, stop: &Stop) -> Result<Box<dyn StreamWriter>> {
        Ok(Box::new(Client::connect(self, stop)?))
    }
}

impl StreamWriter for Client {
    fn stored(&mut self) -> Result<Option<LaneStates>> {
        Ok(None)
    }

    fn write(&mut self, rows: &[&[u8]]) -> Result<()> {
        rows.iter().try_for_each(|row| {
            let mut row = Items(row);
            match row.read() {
                Ok(Item::Str(tag)) => self.push(tag, row.0),
                _ => Err(Error::fatal("a row to forward has lost its tag")),
            }
        })
    }

    fn commit(&mut self, _moved: LaneStates) -> Result<()> {
        self.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct NoMetadata;

    impl<'a> Metadata<'a> for NoMetadata {
        fn get(&self, _: MetaKey) -> Value<'a> {
            Value::Null
        }
    }

    #[test]
    fn a_time_inside_a_record_is_sent_as_text() {
        let address = Address::parse("forward://127.0.0.1:24224").unwrap();
        let value = Value::Instant(Timestamp { seconds: 60, nanos: 0 });
        let (arena, mut out) = (Bump::new(), Vec::new());
        address.encode(&[Field { name: "at", value }], &NoMetadata, &arena, &mut out).unwrap();
        assert!(out.ends_with(b"\xa2at\xb41970-01-01T00:01:00Z"), "{}", out.escape_ascii());
    }
}

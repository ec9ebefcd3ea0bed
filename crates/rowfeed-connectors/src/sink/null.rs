//! A target that drops its rows.

use bumpalo::Bump;
use rowfeed_model::source::Metadata;
use rowfeed_model::target::{LaneStates, Stream, StreamWriter};
use rowfeed_model::{Field, Flaw, Result, Stop};

pub struct Null;

impl Stream for Null {
    fn label(&self) -> String {
        "null:".to_owned()
    }

    fn encode<'a>(
        &'a self,
        _: &[Field<'a>],
        _: &dyn Metadata<'a>,
        _: &'a Bump,
        _: &mut Vec<u8>,
    ) -> Result<(), Flaw> {
        Ok(())
    }

    fn open(&self, _: &Stop) -> Result<Box<dyn StreamWriter>> {
        Ok(Box::new(Self))
    }
}

impl StreamWriter for Null {
    fn stored(&mut self) -> Result<Option<LaneStates>> {
        Ok(None)
    }

    fn write(&mut self, _: &[&[u8]]) -> Result<()> {
        Ok(())
    }

    fn commit(&mut self, _: LaneStates) -> Result<()> {
        Ok(())
    }
}

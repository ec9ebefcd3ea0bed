//! An output's dealings with a target that has no tables.

use foldhash::HashMap;
use rowfeed_model::target::{LaneStates, Stream, StreamWriter};
use rowfeed_model::{Error, Result, Stop};

use crate::run::lanes::Lanes;
use crate::shape::Encoded;
use crate::store::ledger::LaneState;
use crate::store::loader::Written;
use crate::store::write::Fate;
use crate::{Event, Observer, Reject};

pub struct StreamBook {
    writer: Box<dyn StreamWriter>,
    /// It stores positions with its rows, and takes back what is not committed.
    is_transactional: bool,
}

impl StreamBook {
    /// Also gives how its lanes stand: as it stored them, or else as this run left them.
    pub fn open(
        stream: &dyn Stream,
        lanes: &Lanes,
        stop: &Stop,
    ) -> Result<(Self, HashMap<String, LaneState>)> {
        let mut writer = stream.open(stop)?;
        let Some(stored) = writer.stored()? else {
            return Ok((Self { writer, is_transactional: false }, lanes.held().clone()));
        };
        let states =
            stored.into_iter().map(|(lane, state)| Ok((lane, serde_json::from_value(state)?)));
        let states = states.collect::<serde_json::Result<_>>().map_err(|error| {
            Error::fatal(format!("cannot read the positions of {}: {error}", stream.label()))
        })?;
        Ok((Self { writer, is_transactional: true }, states))
    }

    /// Asks the stream which records it cannot take, and gives the rows of the others.
    pub fn screen<'a>(
        &mut self,
        encoded: &'a Encoded,
        rows: &mut Vec<&'a [u8]>,
    ) -> Result<Written> {
        let all: Vec<&[u8]> = encoded.each_row().map(|(bytes, _)| bytes).collect();
        let mut refused = self.writer.screen(&all)?.into_iter().peekable();
        let (mut fates, mut start) = (Vec::new(), 0);
        for (record, accepted) in encoded.accepted.iter().enumerate() {
            let own = std::iter::from_fn(|| refused.next_if(|(row, _)| *row < accepted.rows_end));
            match own.last() {
                Some((_, flaw)) => fates.push((record, Fate::Refused(flaw))),
                None => rows.extend(&all[start..accepted.rows_end]),
            }
            start = accepted.rows_end;
        }
        Ok(Written::of(encoded, fates.into_iter()))
    }

    pub fn write(
        &mut self,
        rows: &[&[u8]],
        rejects: &[Reject],
        lanes: &mut Lanes,
        observer: Observer<'_>,
    ) -> Result<()> {
        self.writer.write(rows)?;
        for reject in rejects {
            if !self.writer.keep(&reject.to_json().to_string())? {
                observer(Event::Unkept(reject));
            }
        }
        // What it cannot take back must not be given again when another output starts over.
        if self.is_transactional { Ok(()) } else { self.commit(lanes) }
    }

    pub fn commit(&mut self, lanes: &mut Lanes) -> Result<()> {
        let moved =
            lanes.moved().map(|(lane, state)| Ok((lane.to_owned(), serde_json::to_value(state)?)));
        let moved: LaneStates = moved
            .collect::<serde_json::Result<_>>()
            .map_err(|error| Error::fatal(error.to_string()))?;
        if !moved.is_empty() {
            lanes.in_doubt = true;
            self.writer.commit(moved)?;
        }
        lanes.commit();
        Ok(())
    }

    pub fn forget_passing(&mut self, lanes: &Lanes) -> Result<()> {
        let gone: LaneStates = lanes.passing().map(|lane| (lane.to_owned(), ().into())).collect();
        if gone.is_empty() { Ok(()) } else { self.writer.commit(gone) }
    }
}

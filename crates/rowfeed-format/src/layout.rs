//! All that is known of how one input is written, and the seam that each format fills.

use std::ops::Range;

use bumpalo::Bump;
use rowfeed_model::job::FormatOptions;
use rowfeed_model::source::{Decoder, EachRecord};
use rowfeed_model::time::Timestamp;
use rowfeed_model::{Error, Flaw, Result};
use serde::{Deserialize, Serialize};

use crate::csv::Csv;
use crate::event::{self, Events};
use crate::json::Json;
use crate::lines::Lines;
use crate::ltsv::Ltsv;
use crate::msgpack::{self, Msgpack};
use crate::whole::WholeInput;
use crate::{Head, MAX_RECORD_BYTES, record, text, transcode};

/// What a format supplies. The bytes always start between two records.
pub(crate) trait Syntax {
    fn cut(&self, bytes: &[u8]) -> Result<usize, Flaw>;

    fn tail(&self, rest: &[u8]) -> Tail;

    /// Takes the end of `bytes` for the end of the input.
    fn decode<'a>(&'a self, bytes: &'a [u8], arena: &'a Bump, each: &mut EachRecord<'_, 'a>);
}

/// What is left uncut at the end of an input, from most settled to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tail {
    /// Blank, or an array's closer: do not send it, nor move the position past it.
    Nothing,
    /// Whole records that no later byte could change.
    Closed,
    /// A record that lacks only its line end: later bytes could still lengthen it.
    Open,
    /// Cut short. Decoding gives that record as a flaw, and the whole ones before and after it.
    ///
    /// No bytes at all are unfinished too, where they should have closed a JSON array.
    Unfinished,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Json(Json),
    Msgpack(Msgpack),
    Csv(Csv),
    Ltsv(Ltsv),
    Lines(Lines),
    Bytes(WholeInput),
    Event(Events),
}

/// How to cut one input into chunks, and how to decode them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layout {
    #[serde(flatten)]
    pub(crate) kind: Kind,
    pub(crate) body_start: usize,
    pub(crate) start_line: u64,
    /// Whether an encoding was named, so that the records are no longer the file's own bytes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) transcoded: bool,
    #[serde(skip)]
    pub(crate) notes: Vec<String>,
    #[serde(skip)]
    pub(crate) options: FormatOptions,
}

impl Layout {
    /// `preamble` is all that stands before the first record.
    pub(crate) fn new(kind: Kind, preamble: &[u8], options: FormatOptions) -> Self {
        let lines = if let Kind::Msgpack(_) = kind { 0 } else { text::count_line_ends(preamble) };
        let transcoded =
            transcode::named_encoding(&options).is_ok_and(|it| it != encoding_rs::UTF_8);
        let (body_start, start_line) = (preamble.len(), lines + 1);
        Self { kind, body_start, start_line, transcoded, notes: Vec::new(), options }
    }

    /// Rebuilds a layout from [`Decoder::saved`]. A decimal mark or date order in `options`
    /// replaces the saved one, so that an ambiguous record can be settled when it is replayed.
    pub fn restore(saved: &serde_json::Value, options: &FormatOptions) -> Result<Self> {
        let mut layout = Self::deserialize(saved)
            .map_err(|error| Error::fatal(format!("the saved format cannot be read: {error}")))?;
        match &mut layout.kind {
            Kind::Csv(csv) => csv.respell(options),
            Kind::Ltsv(ltsv) => ltsv.respell(options),
            Kind::Lines(lines) => lines.respell(options),
            Kind::Json(_) | Kind::Msgpack(_) | Kind::Bytes(_) | Kind::Event(_) => {}
        }
        Ok(layout)
    }

    /// A reject's bytes, to be decoded again. If they failed as UTF-8, they are read in the
    /// encoding that `options` name.
    pub fn reread(&self, record: &[u8], options: &FormatOptions) -> Result<Vec<u8>> {
        let encoding = transcode::named_encoding(options)?;
        let is_raw = !(self.transcoded || self.is_binary() || str::from_utf8(record).is_ok());
        // The record was told from its neighbours by ASCII line ends, which rules out UTF-16.
        Ok(if is_raw && encoding.is_ascii_compatible() && encoding != encoding_rs::UTF_8 {
            transcode::transcode_all(record, encoding)
        } else {
            record.to_vec()
        })
    }

    /// The offset past any title, header or array opener.
    pub fn body_start(&self) -> usize {
        self.body_start
    }

    /// The line on which the body starts, from 1.
    pub fn start_line(&self) -> u64 {
        self.start_line
    }

    /// What the user should know of how the input was understood.
    pub fn notes(&self) -> Vec<String> {
        self.notes.clone()
    }

    /// The options that were given, filled in with what was detected.
    pub fn options(&self) -> FormatOptions {
        self.options.clone()
    }

    /// The place of the first record, good or bad, once it is whole.
    pub fn first_record(&self, body: &[u8], extent: Head) -> Option<Range<usize>> {
        let first_in = |bytes: &[u8]| {
            let mut first = None;
            self.decode(bytes, &Bump::new(), &mut |span, _| _ = first.get_or_insert(span));
            first
        };
        // Look through a growing window, so as not to decode a whole sample for one record.
        let (mut start, mut window) = (0, 1024);
        loop {
            let end = body.len().min(start + window);
            let Ok(length) = self.cut(&body[start..end]) else { return Some(start..start + 1) };
            let last = length == 0 && end == body.len();
            let settled =
                last && (extent == Head::Whole || self.tail(&body[start..]) == Tail::Closed);
            let whole = if settled { &body[start..] } else { &body[start..start + length] };
            match first_in(whole) {
                Some(span) => return Some(start + span.start..start + span.end),
                None if last => return None,
                None if length == 0 => window *= 2,
                None => start += length,
            }
        }
    }

    /// The length of a long prefix of whole records, which is 0 if there is none yet.
    ///
    /// `bytes` start at [`Self::body_start`] or at an earlier cut. A flaw says that at their very
    /// start, records can no longer be told apart.
    pub fn cut(&self, bytes: &[u8]) -> Result<usize, Flaw> {
        match self.syntax().cut(bytes)? {
            0 if bytes.len() > MAX_RECORD_BYTES => Err(record::too_long()),
            length => Ok(length),
        }
    }

    /// What to make of the bytes that [`Self::cut`] left at the end of the input.
    pub fn tail(&self, rest: &[u8]) -> Tail {
        match self.syntax().tail(rest) {
            Tail::Open if self.is_half_written(rest) => Tail::Unfinished,
            tail => tail,
        }
    }

    /// Where the last readable record of `bytes` ends, with its line end where a chunk may end so.
    pub fn end_of_records(&self, bytes: &[u8]) -> usize {
        let mut end = 0;
        self.decode(bytes, &Bump::new(), &mut |place, fields| {
            end = fields.map_or(end, |_| place.end)
        });
        let line_end = text::past_line_end(bytes, end);
        if end > 0 && self.tail(&bytes[end..line_end]) == Tail::Nothing { line_end } else { end }
    }

    /// The place of the last record, and whether it is flawed.
    fn last_record(&self, bytes: &[u8]) -> Option<(Range<usize>, bool)> {
        let mut last = None;
        self.decode(bytes, &Bump::new(), &mut |place, fields| {
            last = Some((place, fields.is_err()))
        });
        last
    }

    /// Whether the last record has a flaw that only more bytes could mend. One that a replay could
    /// load does not count, since reading it again would then double it.
    fn is_half_written(&self, rest: &[u8]) -> bool {
        let Some((place, true)) = self.last_record(rest) else { return false };
        let record = &rest[place];
        let Err(error) = str::from_utf8(record) else { return true };
        // One byte after ASCII may be a whole letter in another encoding.
        error.error_len().is_none()
            && (!record[..record.len() - 1].is_ascii()
                || self
                    .last_record(&record[..error.valid_up_to()])
                    .is_none_or(|(_, flawed)| flawed))
    }

    fn syntax(&self) -> &dyn Syntax {
        match &self.kind {
            Kind::Json(json) => json,
            Kind::Msgpack(msgpack) => msgpack,
            Kind::Csv(csv) => csv,
            Kind::Ltsv(ltsv) => ltsv,
            Kind::Lines(lines) => lines,
            Kind::Bytes(whole) => whole,
            Kind::Event(events) => events,
        }
    }
}

impl Decoder for Layout {
    fn decode<'a>(&'a self, bytes: &'a [u8], arena: &'a Bump, each: &mut EachRecord<'_, 'a>) {
        self.syntax().decode(bytes, arena, each);
    }

    fn lines(&self, bytes: &[u8]) -> u64 {
        match self.kind {
            Kind::Msgpack(_) => msgpack::count(bytes),
            // A spool does not number its events: they go by their offsets.
            Kind::Event(_) | Kind::Bytes(_) => 0,
            _ => text::count_line_ends(bytes),
        }
    }

    fn is_binary(&self) -> bool {
        matches!(self.kind, Kind::Msgpack(_) | Kind::Bytes(_) | Kind::Event(_))
    }

    fn event<'a>(&self, record: &'a [u8]) -> Option<(&'a str, Timestamp)> {
        matches!(self.kind, Kind::Event(_)).then(|| event::tag_and_time(record)).flatten()
    }

    fn options(&self) -> FormatOptions {
        Self::options(self)
    }

    fn saved(&self) -> serde_json::Value {
        serde_json::to_value(self).unwrap_or_default()
    }
}

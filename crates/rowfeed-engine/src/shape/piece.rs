//! A chunk on its way through the engine, with what each output made of it.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use bumpalo::Bump;
use rowfeed_expr::Record;
use rowfeed_model::job::Output;
use rowfeed_model::source::{Action, Chunk, Delivery, MetaKey, Metadata};
use rowfeed_model::time::Timestamp;
use rowfeed_model::{Error, Flaw, Result, Value};

use super::encoder::{Encoded, Encoder, Manner, Refusal};
use super::plan::Route;
use crate::store::ledger::Context;
use crate::{Pipeline, Reject};

/// Finds the route for an output and a table's name that no row has given before.
type Lookup<'a> = &'a mut dyn FnMut(usize, &str) -> Result<Route>;

pub struct Piece {
    pub chunk: Chunk,
    /// For each output, the offset before which it has the lane's records already.
    pub have: Arc<[u64]>,
    /// What `meta('time')` gives.
    pub time: Timestamp,
    pub manner: Manner,
    /// One for each output.
    pub encoded: Vec<Encoded>,
}

impl Piece {
    /// A piece that holds records for every output, and is yet to be encoded.
    pub fn new(chunk: Chunk, pipeline: &Pipeline) -> Self {
        let have = vec![0; pipeline.outlets.len()].into();
        Self { chunk, have, time: pipeline.started, manner: Manner::default(), encoded: Vec::new() }
    }

    /// About how much memory it holds.
    pub fn weight(&self) -> usize {
        const OVERHEAD: usize = 2048;
        OVERHEAD + self.chunk.bytes.len() + self.encoded.iter().map(Encoded::weight).sum::<usize>()
    }

    /// How many of its records are new to some output.
    pub fn records(&self) -> u64 {
        let read = |it: &Encoded| (it.accepted.len() + it.refused.len()) as u64 + it.filtered;
        self.encoded.iter().map(read).max().unwrap_or(0)
    }

    /// How many tables its rows go to.
    pub fn tables(&self) -> usize {
        self.encoded.iter().map(|encoded| encoded.visits.len()).sum()
    }

    pub fn has_needs(&self) -> bool {
        self.encoded.iter().flat_map(|it| &it.visits).any(|visit| !visit.needs.is_empty())
    }

    /// What an output's refusals of this piece's records are kept as.
    pub fn rejects(
        &self,
        refused: Vec<Refusal>,
        pipeline: &Pipeline,
        (output, schema): (usize, Option<&str>),
    ) -> Result<Vec<Reject>> {
        if refused.is_empty() {
            return Ok(Vec::new());
        }
        let (chunk, lines) = (&self.chunk, Lines::of(&self.chunk));
        let spec = pipeline.outlets[output].spec.clone();
        let mut context = Context {
            decoder: serde_json::Value::Null,
            time: (self.time.seconds, self.time.nanos),
            fields: pipeline.job.fields.clone(),
            zone: pipeline.job.zone.clone(),
            output: Output { to: None, schema: schema.map(str::to_owned), ..spec },
        };
        let mut context_with = |decoder| {
            context.decoder = decoder;
            context.to_json().map_err(|it| Error::fatal(format!("cannot keep a reject: {it}")))
        };
        let shared = context_with(chunk.origin.decoder.saved())?;
        let spans: Vec<_> = refused.iter().map(|refusal| refusal.span.clone()).collect();
        let mut messages = chunk.origin.decoder.messages_around(&chunk.bytes, &spans).into_iter();
        let rejects = refused.into_iter().map(|Refusal { span, flaw }| {
            let (offset, context) = match messages.next() {
                Some((offset, saved)) => (offset, context_with(saved)?),
                None => (chunk.offset_of(span.start), Arc::clone(&shared)),
            };
            Ok(Reject {
                id: 0,
                lane: chunk.origin.lane.clone(),
                source: chunk.origin.name.clone(),
                line: lines.at(span.start),
                offset,
                record: chunk.bytes.get(span).unwrap_or_default().to_vec(),
                flaw,
                context,
            })
        });
        rejects.collect()
    }

    /// Encodes the records by the routes as they now stand.
    pub fn encode(&mut self, pipeline: &Pipeline, lookup: Lookup<'_>) -> Result<()> {
        // Its changes are read as they are applied.
        if pipeline.is_mirror() {
            return Ok(());
        }
        let (chunk, arena) = (&self.chunk, Bump::new());
        let mut encoders: Vec<_> = pipeline
            .outlets
            .iter()
            .map(|it| Encoder::new(it, &arena, chunk.bytes.len(), self.manner))
            .collect();
        let lines = Lines::of(chunk);
        let mut declared = Vec::new();
        let mut failure = None;
        chunk.origin.decoder.deliver(&chunk.bytes, &arena, &mut |span, fields, delivery| {
            let removal = delivery.filter(|it| it.action() != Action::Write);
            let fields = match (fields, &pipeline.fields) {
                (Ok(fields), Some(list)) if removal.is_none() => {
                    list.apply(fields, &arena, &mut declared).map(|()| &declared[..])
                }
                (fields, _) => fields,
            };
            let meta = Meta { chunk, lines: &lines, span: span.clone(), time: self.time, delivery };
            for (output, encoder) in encoders.iter_mut().enumerate() {
                if meta.offset() < self.have[output] {
                    continue;
                }
                let mut route = |name: &str| {
                    let known =
                        pipeline.outlets[output].tables().and_then(|it| it.routes.get(name));
                    known.map_or_else(|| lookup(output, name), Ok).unwrap_or_else(|error| {
                        Err(Flaw::new(&failure.get_or_insert(error).message))
                    })
                };
                match &fields {
                    Ok(fields) if let Some(delivery) = removal => {
                        let old = (Record { fields, meta: &meta }, pipeline.fields.as_ref());
                        encoder.removal(span.clone(), delivery, old, &mut route);
                    }
                    Ok(fields) => {
                        let record = Record { fields, meta: &meta };
                        encoder.record(span.clone(), record, delivery, &mut route);
                    }
                    Err(flaw) => encoder.refuse(span.clone(), flaw.clone()),
                }
            }
        });
        self.encoded = encoders.into_iter().map(Encoder::finish).collect();
        let mut flaws = self.encoded.iter().flat_map(|it| &it.refused).map(|it| &it.flaw);
        let of_job = flaws.find(|flaw| flaw.is_jobs()).map(|flaw| Error::fatal(flaw.to_string()));
        failure.or(of_job).map_or(Ok(()), Err)
    }
}

/// Counts a chunk's lines only as far as somebody asks, which for most chunks is not at all.
struct Lines<'a> {
    chunk: &'a Chunk,
    /// The last place asked for, and its line.
    counted: Cell<(usize, u64)>,
}

impl<'a> Lines<'a> {
    fn of(chunk: &'a Chunk) -> Self {
        Self { chunk, counted: Cell::new((0, chunk.line)) }
    }

    /// The line of the record that starts here. Places must be asked for in order.
    fn at(&self, start: usize) -> u64 {
        let (from, line) = self.counted.get();
        let between = self.chunk.bytes.get(from..start).unwrap_or_default();
        let line = line + self.chunk.origin.decoder.lines(between);
        self.counted.set((start, line));
        line
    }
}

struct Meta<'m, 'a> {
    chunk: &'a Chunk,
    lines: &'m Lines<'a>,
    span: Range<usize>,
    time: Timestamp,
    delivery: Option<&'m dyn Delivery<'a>>,
}

impl Meta<'_, '_> {
    fn offset(&self) -> u64 {
        self.delivery.map_or_else(|| self.chunk.offset_of(self.span.start), Delivery::offset)
    }
}

impl<'a> Metadata<'a> for Meta<'_, 'a> {
    fn get(&self, key: MetaKey) -> Value<'a> {
        let event = || self.chunk.origin.decoder.event(self.chunk.bytes.get(self.span.clone())?);
        match key {
            _ if let Some(delivery) = self.delivery => match delivery.get(key) {
                Value::Null if key == MetaKey::Time => Value::Instant(self.time),
                value => value,
            },
            MetaKey::File => Value::Text(&self.chunk.origin.name),
            MetaKey::Line => Value::Int(self.lines.at(self.span.start) as i64),
            MetaKey::Offset => Value::Int(self.offset() as i64),
            MetaKey::Time => Value::Instant(event().map_or(self.time, |(_, time)| time)),
            MetaKey::Tag => event().map_or(Value::Null, |(tag, _)| Value::Text(tag)),
            _ => Value::Null,
        }
    }
}

//! Tries rejects again. Each that loads is deleted in the transaction that writes its rows.

use std::collections::BTreeSet;
use std::sync::Arc;

use rowfeed_format::Layout;
use rowfeed_format::message::{self, Registry};
use rowfeed_model::job::{FormatOptions, Job, Mode};
use rowfeed_model::source::{Chunk, Decoder, Origin, Position, Report, Stretch};
use rowfeed_model::target::Access;
use rowfeed_model::time::Timestamp;
use rowfeed_model::{Error, Flaw, Result, Stop};

use super::{Held, Kept};
use crate::shape::{Encoded, Piece};
use crate::store::Sinks;
use crate::store::ledger::Context;
use crate::{Counts, Event, Observer, OpenTarget, OutputSummary, Pipeline, Reject};

/// Gives the schema registry that an amended job names, if it names one.
type OpenRegistry = fn(&FormatOptions) -> Result<Option<Box<dyn Registry>>>;

/// How a replay differs from the load that rejected the records.
pub struct Amendments<'a> {
    /// The target's URL, which no reject stores.
    pub url: &'a str,
    pub open: OpenTarget<'a>,
    pub registry: OpenRegistry,
    /// Changes the job that a reject was stored with.
    pub amend: &'a dyn Fn(&mut Job),
    /// An upsert may replace a row whose age it cannot tell.
    pub overwrite: bool,
    /// Only the rejects with these ids.
    pub ids: Option<&'a [u64]>,
}

impl Kept {
    /// Adds to `summary` as it commits, so that the counts stand if it fails.
    pub fn replay(
        &mut self,
        amendments: &Amendments<'_>,
        summary: &mut OutputSummary,
        observer: Observer<'_>,
        stop: &Stop,
    ) -> Result<()> {
        for held in &self.accounts {
            let mut after = 0;
            loop {
                let mut page = held.ledger.page(&mut self.db, &held.account, after)?;
                let Some(last) = page.last() else { break };
                after = last.id;
                page.retain(|reject| amendments.ids.is_none_or(|ids| ids.contains(&reject.id)));
                let jobs = page.into_iter().map(|reject| {
                    let context = reject.context()?;
                    Ok((amendments.job(&context), context, reject))
                });
                let jobs: Vec<_> = jobs.collect::<Result<_>>()?;
                for alike in jobs.chunk_by(|a, b| a.0 == b.0) {
                    stop.sleep(std::time::Duration::ZERO)?;
                    let mut pipeline = Pipeline::compile(alike[0].0.clone(), amendments.open)?;
                    for outlet in &mut pipeline.outlets {
                        outlet.overwrites = amendments.overwrite;
                    }
                    let mut registry = (amendments.registry)(&pipeline.job.format)?;
                    let pieces = alike.iter().map(|(_, context, reject)| {
                        piece(&pipeline, context, reject, registry.as_deref_mut())
                    });
                    let pieces = pieces.collect::<Result<_>>()?;
                    let rejects: Vec<_> = alike.iter().map(|(.., reject)| reject).collect();
                    replay(&pipeline, held, (pieces, &rejects), summary, observer, stop)?;
                }
            }
        }
        Ok(())
    }
}

impl Amendments<'_> {
    fn job(&self, context: &Context) -> Job {
        let mut job = Job {
            fields: context.fields.clone(),
            zone: context.zone.clone(),
            outputs: vec![context.output.clone()],
            ..Job::default()
        };
        job.format.envelope = message::envelope(&context.decoder);
        (self.amend)(&mut job);
        for output in &mut job.outputs {
            output.to = Some(self.url.to_owned());
            if output.mode == Mode::Replace {
                (output.mode, output.recreate) = (Mode::Append, false);
            }
        }
        job
    }
}

fn replay(
    pipeline: &Pipeline,
    Held { ledger, account, .. }: &Held,
    (mut pieces, rejects): (Vec<Piece>, &[&Reject]),
    summary: &mut OutputSummary,
    observer: Observer<'_>,
    stop: &Stop,
) -> Result<()> {
    let mut sinks = Sinks::connect(pipeline, Access::Existing, stop)?;
    let mut notes = Vec::new();
    while sinks.refresh(&mut pieces)? {
        notes.extend(sinks.evolve(&pieces)?);
    }
    let (db, loader) = sinks.tables_of(0)?;

    let (mut counts, mut settled, mut failed) = (Counts::default(), Vec::new(), Vec::new());
    for (written, reject) in loader.write(db, &pieces, |_, _| false)?.into_iter().zip(rejects) {
        let flaw = match written.refused.into_iter().next() {
            Some(refusal) if written.counts.read() == 1 => refusal.flaw,
            None if written.counts.read() > 0 => {
                counts = counts.plus(written.counts);
                settled.push(reject.id);
                continue;
            }
            None => Flaw::new("it holds no record"),
            Some(refusal) => {
                return Err(Error::fatal(format!(
                    "reject {} now holds several records, and one is bad: {}",
                    reject.id, refusal.flaw
                ))
                .remedy("mend that one too, or choose the other rejects with --id"));
            }
        };
        counts.rejected += 1;
        failed.push(Reject { flaw, ..Reject::clone(reject) });
    }
    // The ledger's tables were described on another connection.
    for table in ledger.tables() {
        db.table(&table.name)?;
    }
    ledger.update_reasons(db, &failed)?;
    if ledger.drop_rejects(db, account, Some(&settled))? != settled.len() as u64 {
        return Err(Error::fatal(
            "another process replayed or cleared some of these rejects meanwhile",
        )
        .remedy("run the replay again"));
    }
    let exporter = loader.router.outlet.exporter.as_ref();
    let tables = pieces.iter().flat_map(|piece| &piece.encoded).flat_map(Encoded::tables);
    let tables = Vec::from_iter(tables.cloned().collect::<BTreeSet<_>>());
    exporter.map_or(Ok(()), |exporter| exporter.register(db, ledger, account, &tables))?;
    db.commit()?;
    summary.counts = summary.counts.plus(counts);
    summary.add_examples(&failed);
    notes.into_iter().for_each(|note| observer(Event::Report(Report::Note(note))));
    exporter.map_or(Ok(()), |exporter| exporter.export(db, &tables, observer, stop))
}

/// The reject as a chunk of its own, at its old place and time.
fn piece(
    pipeline: &Pipeline,
    context: &Context,
    reject: &Reject,
    registry: Option<&mut (dyn Registry + 'static)>,
) -> Result<Piece> {
    let (saved, format) = (&context.decoder, &pipeline.job.format);
    let (stretch, (bytes, decoder)) =
        match message::restore(saved, (reject.offset, &reject.record), format, registry)? {
            Some(restored) => (Stretch::Numbered, restored),
            None => {
                let layout = Layout::restore(saved, format)?;
                let bytes = layout.reread(&reject.record, format)?;
                (Stretch::Bytes, (bytes, Arc::new(layout) as Arc<dyn Decoder>))
            }
        };
    let chunk = Chunk {
        stretch,
        origin: Arc::new(Origin {
            lane: reject.lane.clone(),
            name: reject.source.clone(),
            decoder,
        }),
        bytes,
        offset: reject.offset,
        line: reject.line,
        position: Position { offset: reject.offset, detail: serde_json::Value::Null },
    };
    let (seconds, nanos) = context.time;
    Ok(Piece { time: Timestamp { seconds, nanos }, ..Piece::new(chunk, pipeline) })
}

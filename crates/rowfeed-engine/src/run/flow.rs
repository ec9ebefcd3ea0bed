//! One attempt's threads: the source reads, workers encode, and this thread writes and commits.

use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{
    Receiver, RecvError, Sender, after, bounded, never, select_biased, unbounded,
};
use foldhash::{HashMap, HashSet};
use rowfeed_model::job::CommitOptions;
use rowfeed_model::source::{Source, Stretch};
use rowfeed_model::{Error, Result};

use super::Run;
use super::feed::Intake;
use super::queue::{Message, RouteRequest, Shared, Work, batch_bytes, writer_gone};
use super::writer::Writer;
use crate::Pipeline;
use crate::shape::Piece;

const MAX_WORKERS: usize = 4;
/// With nothing more to write, a transaction waits until it is this old for more to come.
const LINGER: Duration = Duration::from_millis(20);
/// Well within the time after which a database gives an idle transaction up.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// With a backlog, a transaction commits at this age or size.
const MAX_AGE: Duration = Duration::from_secs(1);
const MAX_RECORDS: u64 = 100_000;

pub fn run(
    run: &Run<'_>,
    mut writer: Writer<'_>,
    source: &mut dyn Source,
    sent: &mut HashSet<String>,
) -> Result<()> {
    // A core is left for the writer, or for a database on the same machine.
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let workers = (cores - 1).clamp(1, MAX_WORKERS);
    let shared = &Shared::default();
    let (messages, inbox) = unbounded();
    let (work, work_queue) = bounded(2 * workers);
    let (requests, request_queue) = unbounded();
    let (history, superseded, lost) = (writer.history(), writer.superseded(), writer.lost());
    let mut intake = Intake {
        run,
        shared,
        messages,
        work,
        history,
        superseded,
        lost,
        have: HashMap::default(),
        sent,
    };

    let read = thread::scope(|scope| {
        for _ in 0..workers {
            let (queue, requests) = (work_queue.clone(), requests.clone());
            scope.spawn(move || encode(run.pipeline, shared, &queue, &requests));
        }
        drop(work_queue);
        let reader = scope.spawn(move || source.read(&mut intake));
        let pace = run.pipeline.job.commit.unwrap_or_default();
        let drain =
            Drain { writer: &mut writer, shared, pace, inbox, requests: request_queue, next: None };
        let written = drain.run();
        shared.change(|state| state.closed = true);
        let read =
            reader.join().unwrap_or_else(|_| Err(Error::fatal("the source's thread crashed")));
        written.map(|()| read)
    })?;
    match read {
        Ok(()) => writer.finish(),
        Err(error) if !writer.may_commit() => Err(error),
        // What the source sent before it failed or was stopped is good.
        Err(error) => writer.commit(shared).and(Err(error)),
    }
}

fn encode(
    pipeline: &Pipeline,
    shared: &Shared,
    queue: &Receiver<Work>,
    requests: &Sender<RouteRequest>,
) {
    let mut look_up = |output, name: &str| {
        let (reply, replied) = bounded(1);
        requests
            .send(RouteRequest { output, name: name.to_owned(), reply })
            .map_err(|_| writer_gone())?;
        replied.recv().map_err(|_| writer_gone())
    };
    for Work { mut piece, done } in queue {
        let encoded = piece.encode(pipeline, &mut look_up);
        shared.change(|state| state.waiting_bytes += piece.weight());
        // The writer may have gone, and then nobody wants the piece.
        done.send(encoded.map(|()| piece)).ok();
    }
}

struct Drain<'a, 'w> {
    writer: &'a mut Writer<'w>,
    shared: &'a Shared,
    pace: CommitOptions,
    inbox: Receiver<Message>,
    requests: Receiver<RouteRequest>,
    /// A message that was taken while a batch was gathered, and did not join it.
    next: Option<Message>,
}

impl Drain<'_, '_> {
    /// Writes until the source has ended. What is written last is left to commit.
    fn run(mut self) -> Result<()> {
        let CommitOptions { records, interval_ms } = self.pace;
        let interval = interval_ms.map(Duration::from_millis);
        let (linger, max_age) = (interval.unwrap_or(LINGER), interval.unwrap_or(MAX_AGE));
        let max_records =
            records.unwrap_or(if interval.is_some() { u64::MAX } else { MAX_RECORDS });
        let mut began: Option<Instant> = None;
        loop {
            let deadline = match began {
                Some(began) if self.writer.may_commit() => {
                    after(linger.saturating_sub(began.elapsed()).min(KEEP_ALIVE))
                }
                Some(_) => after(KEEP_ALIVE),
                None => never(),
            };
            let message = match self.next.take() {
                Some(message) => Some(message),
                None => select_biased! {
                    recv(self.inbox) -> message => match message {
                        Ok(message) => Some(message),
                        Err(RecvError) => return Ok(()),
                    },
                    recv(deadline) -> _ => None,
                },
            };
            let began_at = *began.get_or_insert_with(Instant::now);
            let mut claims = None;
            let is_due = match message {
                Some(Message::Piece(first)) => {
                    self.write_batch(&first)?;
                    began_at.elapsed() > max_age || self.writer.uncommitted() >= max_records
                }
                Some(Message::Claim(lanes, reply)) => {
                    claims = Some((self.writer.claim(&lanes)?, reply));
                    true
                }
                Some(Message::History(reply)) => {
                    self.writer.read_positions()?;
                    reply.send(self.writer.history()).ok();
                    true
                }
                None if self.writer.may_commit() && began_at.elapsed() >= linger => true,
                None => self.writer.keep_alive().map(|()| false)?,
            };
            if is_due && self.writer.may_commit() {
                self.next = self.next.take().or_else(|| self.inbox.try_recv().ok());
                match self.next {
                    Some(Message::Piece(_)) if claims.is_none() => {
                        self.writer.commit_in_passing(self.shared)?
                    }
                    _ => self.writer.commit(self.shared)?,
                }
                began = None;
            }
            if let Some((claims, reply)) = claims {
                reply.send(claims).ok();
            }
        }
    }

    /// Takes the pieces that are ready, so that batches grow with the backlog.
    fn write_batch(&mut self, first: &Receiver<Result<Piece>>) -> Result<()> {
        let mut batch = vec![self.receive(first)?];
        let mut weight = batch[0].weight();
        // Types are better inferred from a full batch.
        let waits = batch[0].has_needs();
        let limit = batch_bytes(batch[0].tables());
        self.shared.change(|state| state.batch_bytes = limit);
        // A batch that ends with a transaction of the source can be committed.
        let is_full = |batch: &[Piece], weight| match batch.last().map(|it| it.chunk.stretch) {
            Some(Stretch::Transactions) => weight >= limit * 3 / 4,
            _ => weight >= limit,
        };
        let most = self.pace.records.filter(|_| self.writer.may_commit());
        let room = most.map(|most| most.saturating_sub(self.writer.uncommitted()));
        let has_room = |batch: &[Piece]| {
            room.is_none_or(|room| batch.iter().map(Piece::records).sum::<u64>() < room)
        };
        while !is_full(&batch, weight) && has_room(&batch) {
            match self.inbox.try_recv() {
                Ok(Message::Piece(next)) if waits || !next.is_empty() => {
                    let piece = self.receive(&next)?;
                    weight += piece.weight();
                    batch.push(piece);
                }
                other => {
                    self.next = other.ok();
                    break;
                }
            }
        }
        self.answer_requests()?;
        self.writer.write(&mut batch, self.shared)?;
        drop(batch);
        self.shared.change(|state| state.waiting_bytes -= weight);
        Ok(())
    }

    /// Waits for a worker, which may itself be waiting for a route.
    fn receive(&mut self, finished: &Receiver<Result<Piece>>) -> Result<Piece> {
        loop {
            select_biased! {
                recv(finished) -> piece => {
                    return piece.map_err(|_| Error::fatal("a worker's thread crashed"))?;
                }
                recv(self.requests) -> request => request.map_or(Ok(()), |it| self.answer(it))?,
            }
        }
    }

    fn answer_requests(&mut self) -> Result<()> {
        while let Ok(request) = self.requests.try_recv() {
            self.answer(request)?;
        }
        Ok(())
    }

    fn answer(&mut self, RouteRequest { output, name, reply }: RouteRequest) -> Result<()> {
        reply.send(self.writer.sinks.look_up(output, &name)?).ok();
        Ok(())
    }
}

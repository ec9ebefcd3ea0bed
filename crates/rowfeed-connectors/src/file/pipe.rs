//! Standard input, FIFOs and the like: read once, on a thread of their own.
//!
//! A read from a pipe cannot be interrupted, so the thread is never joined. The source takes what
//! it has read through a channel, and so stays free to stop, or to send a chunk that is not full.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use rowfeed_format::{Head, SAMPLE_BYTES};
use rowfeed_model::job::{FormatOptions, Job};
use rowfeed_model::source::{Feed, PASSING_LANE, Position};
use rowfeed_model::{Error, Result, Stop};

use super::chunker::{self, Chunker, Piece};
use super::find::STDIN;
use super::load::NO_RECORD;
use super::open::{self, Raw};
use super::run::Run;
use super::unreadable;

/// How long bytes wait for more to fill their chunk.
pub const QUIET: Duration = Duration::from_millis(20);
/// How long the first bytes wait for more to tell the format by: when following, and otherwise.
const SAMPLE_WAIT: [Duration; 2] = [Duration::from_millis(50), Duration::from_secs(1)];
const BLOCK_BYTES: usize = 64 << 10;
const BLOCKS_IN_FLIGHT: usize = 8;

pub struct Pipe {
    pub path: PathBuf,
    name: String,
    lane: String,
    follow: bool,
    inflow: Option<Inflow>,
    /// What has been read while the layout is still unknown.
    head: Vec<u8>,
    chunker: Option<Chunker>,
    /// Set once nothing more will be read.
    end: Option<Result<()>>,
    is_done: bool,
    has_sent: bool,
    /// When following: what has been sent, and may not be committed.
    unconfirmed: VecDeque<Piece>,
    /// The offset up to which chunks have been let go.
    confirmed: u64,
}

struct Inflow {
    blocks: Receiver<Block>,
    halt: Stop,
}

enum Block {
    Bytes(Vec<u8>),
    End(Result<()>),
}

impl Pipe {
    pub fn new(path: PathBuf, job: &Job) -> Self {
        Self {
            name: if path == Path::new(STDIN) {
                "stdin".to_owned()
            } else {
                path.display().to_string()
            },
            path,
            lane: format!("{PASSING_LANE}{:032x}", fastrand::u128(..)),
            follow: job.follow,
            inflow: None,
            head: Vec::new(),
            chunker: None,
            end: None,
            is_done: false,
            has_sent: false,
            unconfirmed: VecDeque::new(),
            confirmed: 0,
        }
    }

    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// Begins a call of `read`, and sends again what the last one did not get committed.
    pub fn claim(&mut self, feed: &mut dyn Feed) -> Result<()> {
        if self.has_sent && !self.follow {
            let message = format!(
                "the load was interrupted, and {} cannot be read twice; nothing was committed",
                self.name
            );
            return Err(Error::fatal(message)
                .remedy("run the pipe again, or load from a file, which can be resumed"));
        }
        let positions = feed.claim(&[&self.lane])?;
        let least =
            positions.iter().flatten().map(|at| at.as_ref().map_or(0, |at| at.offset)).min();
        let (name, least, confirmed) = (&self.name, least.unwrap_or(0), self.confirmed);
        if least < confirmed {
            return Err(Error::fatal(format!(
                "the target has lost commits: bytes {least} to {confirmed} of {name} are missing \
                 from it, and a pipe cannot be read twice"
            ))
            .remedy("load those records again from where they came"));
        }
        self.confirm(least);
        self.unconfirmed.iter().try_for_each(|piece| self.offer(piece.clone(), feed))?;
        self.send_whole(feed)
    }

    /// Waits up to `patience` for bytes and, once some have come, sends a chunk soon after.
    /// Returns whether any came.
    pub fn poll(&mut self, run: &mut Run, patience: Duration) -> Result<bool> {
        self.confirm(run.feed.committed(&self.lane));
        if self.is_done {
            return Ok(false);
        }
        let read = self.gather(patience, run.format)?;
        if read == 0 && self.end.is_none() {
            return Ok(false);
        }
        run.progress(read as u64);
        if self.chunker.is_none() {
            self.detect(run)?;
        }
        self.send_whole(run.feed)?;
        let Some(end) = self.end.clone() else { return Ok(true) };
        self.is_done = true;
        match (&mut self.chunker, end) {
            (Some(chunker), Ok(())) => {
                let piece = chunker.flush();
                self.send(piece, run.feed)?;
            }
            (None, Ok(())) => run.remark(&self.name, NO_RECORD),
            (Some(chunker), Err(error)) => return Err(chunker.locate(error)),
            (None, Err(error)) => return Err(chunker::at_start(error, &self.name)),
        }
        Ok(true)
    }

    /// After a stop: takes no more from the pipe, and sends the whole records that were taken.
    pub fn wind_up(&mut self, run: &mut Run) -> Result<()> {
        let Some(inflow) = &self.inflow else { return Ok(()) };
        inflow.halt.request();
        while self.poll(run, QUIET)? {}
        Ok(())
    }

    /// Takes blocks until there are enough or the first has waited too long, and counts the bytes.
    fn gather(&mut self, patience: Duration, format: &FormatOptions) -> Result<usize> {
        let inflow = match &mut self.inflow {
            Some(inflow) => inflow,
            none => none.insert(Inflow::start(&self.path, &self.name, format)?),
        };
        let (wanted, linger, buffer) = match &mut self.chunker {
            Some(chunker) => {
                (chunker.wanted(), QUIET / 2 + chunker.patience(), &mut chunker.pending)
            }
            None => (
                chunker::wanted(self.head.len(), SAMPLE_BYTES),
                SAMPLE_WAIT[usize::from(!self.follow)],
                &mut self.head,
            ),
        };
        let (mut read, mut deadline) = (0, Instant::now() + patience);
        while read < wanted && self.end.is_none() {
            match inflow.blocks.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(Block::Bytes(bytes)) => {
                    if read == 0 {
                        deadline = Instant::now() + linger;
                        buffer.reserve_exact(wanted + BLOCK_BYTES);
                    }
                    read += bytes.len();
                    buffer.extend_from_slice(&bytes);
                }
                Ok(Block::End(end)) => self.end = Some(end),
                Err(RecvTimeoutError::Disconnected) if !inflow.halt.is_requested() => {
                    self.end = Some(Err(Error::fatal("the thread that read it has failed")));
                }
                Err(_) => break,
            }
        }
        Ok(read)
    }

    fn detect(&mut self, run: &mut Run) -> Result<()> {
        let extent = if matches!(self.end, Some(Ok(()))) { Head::Whole } else { Head::Partial };
        let Some(layout) = chunker::detect(&self.head, extent, &self.name, run.format)? else {
            return Ok(());
        };
        layout.notes().iter().for_each(|note| run.remark(&self.name, note));
        let body =
            std::mem::take(&mut self.head).get(layout.body_start()..).unwrap_or_default().to_vec();
        let chunker = self.chunker.insert(Chunker::new(
            self.lane.clone(),
            self.name.clone(),
            Arc::new(layout),
        ));
        chunker.pending = body;
        Ok(())
    }

    fn send_whole(&mut self, feed: &mut dyn Feed) -> Result<()> {
        while let Some(piece) = self.chunker.as_mut().map_or(Ok(None), Chunker::cut)? {
            self.send(piece, feed)?;
        }
        Ok(())
    }

    fn send(&mut self, piece: Piece, feed: &mut dyn Feed) -> Result<()> {
        if piece.bytes.is_empty() {
            return Ok(());
        }
        self.has_sent = true;
        if self.follow {
            self.unconfirmed.push_back(piece.clone());
        }
        self.offer(piece, feed)
    }

    fn offer(&self, mut piece: Piece, feed: &mut dyn Feed) -> Result<()> {
        let Some(chunker) = &self.chunker else { return Ok(()) };
        if let Some(front) = chunker.before_end(&mut piece, feed) {
            self.offer(front, feed)?;
        }
        let detail = serde_json::json!({ "line": piece.next_line });
        let position = Position { offset: end_of(&piece), detail };
        feed.send(chunker.chunk(piece, position))
    }

    fn confirm(&mut self, committed: u64) {
        self.confirmed = self.confirmed.max(committed);
        while self.unconfirmed.pop_front_if(|piece| end_of(piece) <= committed).is_some() {}
    }
}

/// Nothing can complete an unfinished record later, so a pipe's position passes that too.
fn end_of(piece: &Piece) -> u64 {
    piece.offset + piece.bytes.len() as u64
}

impl Inflow {
    fn start(path: &Path, name: &str, format: &FormatOptions) -> Result<Self> {
        let (sender, blocks) = mpsc::sync_channel(BLOCKS_IN_FLIGHT);
        let halt = Stop::default();
        let pump = {
            let (path, name, format, halt) =
                (path.to_owned(), name.to_owned(), format.clone(), halt.clone());
            move || {
                if let Some(end) = pump(&path, &name, &format, &sender, &halt).transpose() {
                    // Nobody may be listening any more.
                    let _ = sender.send(Block::End(end));
                }
            }
        };
        std::thread::Builder::new()
            .name("pipe".into())
            .spawn(pump)
            .map_err(|cause| unreadable(name, &cause))?;
        Ok(Self { blocks, halt })
    }
}

/// Passes on all that the pipe holds. `None` if it was told to stop before the end.
fn pump(
    path: &Path,
    name: &str,
    format: &FormatOptions,
    sender: &SyncSender<Block>,
    halt: &Stop,
) -> Result<Option<()>> {
    // Opening a FIFO waits for its writer, so that too happens here.
    let raw: Raw = if path == Path::new(STDIN) {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path).map_err(|cause| chunker::broken(&cause, false))?)
    };
    let (mut stream, compressed) =
        open::decode(raw, name, format).map_err(|cause| chunker::broken(&cause, false))?;
    let mut buffer = vec![0; BLOCK_BYTES];
    while !halt.is_requested() {
        match stream.read(&mut buffer) {
            Ok(0) => return Ok(sender.send(Block::Bytes(stream.finish())).ok()),
            Ok(count) if sender.send(Block::Bytes(buffer[..count].to_vec())).is_err() => break,
            Err(cause) if cause.kind() != ErrorKind::Interrupted => {
                return Err(chunker::broken(&cause, compressed));
            }
            _ => {}
        }
    }
    Ok(None)
}

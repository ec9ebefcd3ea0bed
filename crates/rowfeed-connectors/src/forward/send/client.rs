//! Packs entries into chunks, and holds each chunk until it is acked.
//!
//! After a broken connection the same chunks go out again under the same ids, so a receiver that
//! remembers ids takes each once. Rows that the engine sends again would be packed anew, so the
//! client tries for a while by itself before it gives up.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind, Write};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use rowfeed_model::time::Timestamp;
use rowfeed_model::{Error, Flaw, Result, Stop};

use super::address::Address;
use super::link::Link;
use crate::forward::handshake::random;
use crate::forward::wire::Pack;

/// Entries are sent once they take this much, over all tags.
const CHUNK_BYTES: usize = 1 << 20;
/// What may await acks. The acks of so few chunks fit any socket's buffer while we are writing.
const WINDOW_BYTES: usize = 8 << 20;
const WINDOW_CHUNKS: usize = 256;
/// How long chunks in doubt wait for their receiver to come back.
const PATIENCE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub struct Client {
    address: Address,
    stop: Stop,
    link: Option<Link>,
    /// The entries that are in no chunk yet, and their count, by tag.
    open: BTreeMap<Vec<u8>, (Vec<u8>, i64)>,
    open_bytes: usize,
    unacked: VecDeque<Chunk>,
    /// How many of `unacked` have gone out on this link.
    sent: usize,
}

struct Chunk {
    id: String,
    message: Vec<u8>,
}

/// Starts an entry. Its record follows.
pub fn write_entry_head(time: Timestamp, out: &mut Vec<u8>) -> Result<(), Flaw> {
    match u32::try_from(time.seconds) {
        Ok(seconds) => _ = Pack(out).array(2).event_time(seconds, time.nanos),
        Err(_) if time.nanos == 0 && time.is_finite() => _ = Pack(out).array(2).int(time.seconds),
        Err(_) => return Err(Flaw::new("forward cannot carry this time outside 1970 to 2106")),
    }
    Ok(())
}

impl Client {
    pub fn connect(address: &Address, stop: &Stop) -> Result<Self> {
        Ok(Self {
            link: Some(Link::open(address, stop).map_err(|error| explain(address, &error))?),
            address: address.clone(),
            stop: stop.clone(),
            open: BTreeMap::new(),
            open_bytes: 0,
            unacked: VecDeque::new(),
            sent: 0,
        })
    }

    pub fn push(&mut self, tag: &[u8], entry: &[u8]) -> Result<()> {
        match self.open.get_mut(tag) {
            Some((entries, count)) => {
                entries.extend_from_slice(entry);
                *count += 1;
            }
            None => _ = self.open.insert(tag.to_vec(), (entry.to_vec(), 1)),
        }
        self.open_bytes += tag.len() + entry.len();
        if self.open_bytes >= CHUNK_BYTES { self.send() } else { Ok(()) }
    }

    /// Returns once every entry is acked.
    pub fn flush(&mut self) -> Result<()> {
        self.send()?;
        self.deliver(0)
    }

    fn send(&mut self) -> Result<()> {
        self.open_bytes = 0;
        while let Some((tag, (entries, count))) = self.open.pop_first() {
            let chunk = Chunk::new(&tag, entries, count, self.address.gzip);
            self.unacked.push_back(chunk.map_err(|error| explain(&self.address, &error))?);
            self.deliver(WINDOW_BYTES)?;
        }
        Ok(())
    }

    /// Sends every chunk, and waits until no more than `window` bytes lack an ack.
    fn deliver(&mut self, window: usize) -> Result<()> {
        let (mut failing_since, mut pause) = (None, Duration::ZERO);
        while let Err(error) = self.exchange(window) {
            (self.link, self.sent) = (None, 0);
            let error = explain(&self.address, &error);
            let is_transient = error.kind == rowfeed_model::ErrorKind::Transient;
            if !is_transient || failing_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE
            {
                return Err(error);
            }
            self.stop.sleep(pause)?;
            pause = (pause * 2).clamp(Duration::from_millis(20), LONGEST_PAUSE);
        }
        Ok(())
    }

    fn exchange(&mut self, window: usize) -> io::Result<()> {
        let link = match &mut self.link {
            Some(link) => link,
            link => link.insert(Link::open(&self.address, &self.stop)?),
        };
        while let Some(chunk) = self.unacked.get(self.sent) {
            link.send(&chunk.message)?;
            self.sent += 1;
        }
        while self.unacked.len() >= WINDOW_CHUNKS
            || self.unacked.iter().map(|chunk| chunk.message.len()).sum::<usize>() > window
        {
            let id = link.ack()?;
            self.unacked.retain(|chunk| chunk.id.as_bytes() != id);
            self.sent = self.unacked.len();
        }
        Ok(())
    }
}

impl Chunk {
    fn new(tag: &[u8], mut entries: Vec<u8>, count: i64, gzip: bool) -> io::Result<Self> {
        if gzip {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(&entries)?;
            entries = encoder.finish()?;
        }
        // Fluentd's own ids end in a line feed, which sets them apart from Fluent Bit's hashes.
        let id = BASE64_STANDARD.encode(random()?) + "\n";
        let mut message = Vec::with_capacity(entries.len() + tag.len() + 100);
        let options = Pack(&mut message).array(3).str(tag).bin(&entries).map(3);
        let options = options.str("size").int(count).str("chunk").str(&id);
        options.str("compressed").str(if gzip { "gzip" } else { "text" });
        Ok(Self { id, message })
    }
}

fn explain(address: &Address, error: &io::Error) -> Error {
    let message = format!("cannot send to {address}: {error}");
    match error.kind() {
        ErrorKind::PermissionDenied => {
            Error::fatal(message).remedy("check the URL's shared_key, user and password")
        }
        ErrorKind::InvalidData => Error::fatal(message)
            .remedy("check the port, and the URL's tls, tls_ca, tls_certificate and tls_key"),
        _ => {
            Error::transient(message).remedy("check that the receiver is running and listens there")
        }
    }
}

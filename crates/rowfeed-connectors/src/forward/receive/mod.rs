//! The receiver's side: a connection's messages go to the spool, and are acked once on its disk.
//!
//! Acks are held back while more input is waiting, so that a run of small messages shares a sync.

mod json;
mod message;
mod options;
#[cfg(test)]
mod tests;
mod time;

use std::io::{self, Write};
use std::time::Duration;

use rowfeed_model::job::ListenOptions;
use rowfeed_model::{Error, Result};

use super::frames::{Frames, invalid};
use super::handshake::{self, Secrets};
use crate::listen::{Connection, Protocol};
use crate::spool::{Appender, Ticket, WhenFull};
use message::{Reader, Yield};

const DEFAULT_LIMIT: u64 = 64 << 20;
const HIGHEST_LIMIT: u64 = 1 << 30;
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(20);
/// How much more may be read while an ack waits.
const BYTES_PER_SYNC: usize = 2 << 20;
/// Events that need no id of their own are appended together, up to this much.
const APPEND_BYTES: usize = 1 << 20;
/// What a buffer keeps between reads.
const IDLE_BYTES: usize = 8 << 10;

struct Forward {
    secrets: Option<Secrets>,
    max_message_bytes: usize,
    max_expanded_bytes: usize,
    address_field: Option<String>,
}

pub fn protocol(options: &ListenOptions) -> Result<impl Protocol + use<>> {
    if options.token.is_some() {
        return Err(Error::usage("forward senders cannot give listen.token")
            .remedy("use listen.shared_key"));
    }
    if options.shared_key.is_none() && !options.users.is_empty() {
        return Err(Error::usage(
            "forward senders log in only as part of a shared key's handshake",
        )
        .remedy("set listen.shared_key beside listen.users"));
    }
    let max_message_bytes = options.max_message_bytes.unwrap_or(DEFAULT_LIMIT);
    let max_expanded_bytes =
        options.max_expanded_bytes.unwrap_or(DEFAULT_LIMIT.max(max_message_bytes));
    if max_message_bytes.max(max_expanded_bytes) > HIGHEST_LIMIT {
        return Err(Error::usage("a forward message can take at most 1 GiB")
            .remedy("lower listen.max_message_bytes and listen.max_expanded_bytes"));
    }
    Ok(Forward {
        secrets: options.shared_key.clone().map(|shared_key| Secrets {
            hostname: options.hostname.as_deref().unwrap_or(handshake::HOSTNAME).to_owned(),
            shared_key,
            users: options.users.clone(),
        }),
        max_message_bytes: max_message_bytes as usize,
        max_expanded_bytes: max_expanded_bytes as usize,
        address_field: options.address_field.clone(),
    })
}

impl Protocol for Forward {
    fn serve(&self, mut connection: Connection, spool: &Appender) -> io::Result<()> {
        let mut frames = Frames::new(handshake::MAX_BYTES);
        if let Some(secrets) = &self.secrets {
            connection.set_patience(Some(HANDSHAKE_PATIENCE));
            if !secrets.admit(&mut connection, &mut frames)? {
                return Ok(());
            }
            connection.set_patience(None);
        }
        frames.set_limit(self.max_message_bytes);
        let address = connection.peer().ip().to_string();
        let reader = Reader {
            max_expanded_bytes: self.max_expanded_bytes,
            address: self.address_field.as_deref().map(|name| (name, address)),
        };
        let (out, ticket) = (Yield::default(), None);
        let mut session = Session { connection, spool, frames, reader, out, ticket, earned: 0 };
        let ended = session.run();
        // However it ended, the whole messages before that are kept.
        ended.and(session.ack())
    }

    fn heartbeat(&self) -> Option<&'static [u8]> {
        Some(&[0])
    }
}

struct Session<'a> {
    connection: Connection,
    spool: &'a Appender,
    frames: Frames,
    reader: Reader<'a>,
    out: Yield,
    /// Of the latest append.
    ticket: Option<Ticket>,
    /// How much of the acks is for events that the spool has taken.
    earned: usize,
}

impl Session<'_> {
    fn run(&mut self) -> io::Result<()> {
        let mut read_since_ack = 0;
        loop {
            self.take_messages()?;
            if !self.out.acks.is_empty()
                && (read_since_ack >= BYTES_PER_SYNC || !self.connection.has_input())
            {
                self.ack()?;
                read_since_ack = 0;
            }
            self.out.events.shrink_to(IDLE_BYTES);
            self.connection.hold(self.frames.size() + self.out.acks.capacity());
            match (self.frames.fill(&mut self.connection)?, self.frames.unfinished()) {
                (0, 0) => return Ok(()),
                (0, bytes) => {
                    return Err(invalid(format!("it ended {bytes} bytes into a message")));
                }
                (count, _) => read_since_ack += count,
            }
        }
    }

    /// Appends the events of every whole message that has been read.
    fn take_messages(&mut self) -> io::Result<()> {
        let held = self.frames.held();
        let outcome = loop {
            let earlier_events = self.out.events.len();
            let frame = match self.frames.next() {
                Ok(Some(frame)) => frame,
                ended => break ended.map(drop),
            };
            let hold = &mut |bytes| self.connection.hold(held + bytes);
            if let Err(cause) = self.reader.read(frame, &mut self.out, hold) {
                break Err(cause);
            }
            if let Some(what) = self.out.passed_over.take() {
                self.connection.note(format_args!("passed over {what}"));
            }
            if !self.out.id.is_empty() || self.out.events.len() >= APPEND_BYTES {
                self.append(earlier_events)?;
            }
        };
        self.out.id.clear();
        self.append(0).and(outcome.map_err(invalid))
    }

    /// Any id belongs to the events from `last_message` on.
    fn append(&mut self, last_message: usize) -> io::Result<()> {
        let (earlier, last) = self.out.events.split_at(last_message);
        let id = Some(self.out.id.as_slice()).filter(|id| !id.is_empty());
        for (events, id) in [(earlier, None), (last, id)] {
            if !events.is_empty() {
                let ticket = self.spool.append(events, id, WhenFull::Wait);
                self.ticket = Some(ticket.inspect_err(|_| self.out.acks.truncate(self.earned))?);
            }
        }
        self.out.events.clear();
        self.earned = self.out.acks.len();
        Ok(())
    }

    fn ack(&mut self) -> io::Result<()> {
        let acks = std::mem::take(&mut self.out.acks);
        self.earned = 0;
        if acks.is_empty() {
            return Ok(());
        }
        if let Some(ticket) = self.ticket.take() {
            self.spool.wait_durable(ticket)?;
        }
        self.connection.write_all(&acks)?;
        self.connection.flush()
    }
}

//! What the server streams: the rows of a COPY OUT, or a replication slot's messages.
//!
//! There is a message for each row, so they are read where they lie in the connection's buffer.

use std::time::Duration;

use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;
use rowfeed_model::Error;

use super::ClientError;
use super::wire::Wire;

/// How much is taken from the socket at a time.
const READ_BYTES: usize = 256 << 10;

type Result<T> = std::result::Result<T, ClientError>;

pub enum Arrival<'a> {
    Data(&'a [u8]),
    /// The next message has yet to arrive, or the rest of one that is this long.
    Pending(usize),
    End,
}

/// Dropping it before its end closes the connection.
pub struct Outflow<'c> {
    wire: &'c mut Wire,
    /// The length of the message that was given last, which is still in the buffer.
    given: Option<usize>,
    has_ended: bool,
}

impl<'c> Outflow<'c> {
    pub(super) fn start(wire: &'c mut Wire) -> Result<Self> {
        wire.keep_data(true)?;
        loop {
            match wire.receive()? {
                Message::CopyOutResponse(_) => {
                    return Ok(Self { wire, given: None, has_ended: false });
                }
                Message::ErrorResponse(body) => {
                    wire.keep_data(false)?;
                    return Err(wire.recover(&body));
                }
                Message::ReadyForQuery(_) => {
                    return Err(wire.close(Error::fatal("the statement streams nothing")));
                }
                _ => {}
            }
        }
    }

    /// What comes next, of that which [`wait`](Self::wait) has taken in.
    pub fn arrival(&mut self) -> Result<Arrival<'_>> {
        if let Some(length) = self.given.take() {
            self.wire.skip_data(length)?;
        }
        while let Some(message) = self.wire.received() {
            // A server that shuts down ends a replication stream with CommandComplete alone.
            if let Message::CommandComplete(_) | Message::ErrorResponse(_) = message {
                self.has_ended = true;
                self.wire.keep_data(false)?;
                return match message {
                    Message::ErrorResponse(body) => Err(self.wire.recover(&body)),
                    _ => self.wire.reply().map(|_| Arrival::End),
                };
            }
        }
        Ok(match self.wire.data() {
            Some((length, data)) if data.len() == length => {
                self.given = Some(length);
                Arrival::Data(data)
            }
            partial => Arrival::Pending(partial.map_or(0, |(length, _)| length)),
        })
    }

    /// Takes in what has arrived, waiting at most `timeout` for some, and says how much is at hand.
    pub fn wait(&mut self, timeout: Duration) -> Result<usize> {
        self.wire.take_in(READ_BYTES, timeout)
    }

    /// Whether it comes over a Unix socket, which buffers far less than TCP.
    pub fn is_local(&self) -> bool {
        self.wire.is_local()
    }

    /// Tells the sender of a replication stream something.
    pub fn send(&mut self, data: &[u8]) -> Result<()> {
        self.wire.send_copy_data(data, &[])
    }

    /// Asks the sender of a replication stream to end it.
    pub fn ask_to_end(&mut self) -> Result<()> {
        self.wire.send(|out| {
            frontend::copy_done(out);
            Ok(())
        })
    }
}

impl Drop for Outflow<'_> {
    fn drop(&mut self) {
        if !self.has_ended {
            self.wire.close(Error::stopped());
        }
    }
}

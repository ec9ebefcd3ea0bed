//! A small blocking PostgreSQL client.
//!
//! It connects as psql does, and leaves nothing behind in the session: statements are unnamed, so
//! it works through a pooler in transaction mode. This module makes requests; `startup` opens the
//! session, `wire` carries its messages, and `outflow` reads COPY OUT and replication streams.

mod auth;
mod error;
mod outflow;
mod settings;
mod socket;
mod startup;
mod tls;
mod wire;

use std::{io, mem};

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::IsNull;
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend::{self, BindError};
use rowfeed_model::{Error, Result, Stop};

pub use error::{ClientError, ServerError};
pub use outflow::{Arrival, Outflow};
pub use settings::Settings;
use wire::Wire;

/// The most that one CopyData message carries. The server holds each whole in memory.
const FRAME_BYTES: usize = 256 << 10;
/// Copying a slice shorter than this is cheaper than a system call for it.
const GATHER_BYTES: usize = 32 << 10;

#[derive(Clone, Copy, Debug)]
pub enum Param<'a> {
    Null,
    /// Text of whatever type the server infers for the placeholder.
    Text(&'a str),
    Binary {
        oid: u32,
        bytes: &'a [u8],
    },
}

/// What a request's last statement gave.
#[derive(Debug, Default, PartialEq)]
pub struct Reply {
    pub affected: u64,
    pub rows: Vec<Vec<Option<String>>>,
}

/// One session. It stays usable after an error, unless [`Client::is_closed`] says otherwise.
pub struct Client {
    wire: Wire,
    deferred: Vec<String>,
    /// How many COPYs have been sent whose answers are yet to be read.
    unanswered: usize,
}

impl Client {
    /// Fails with `Transient` where waiting may help, and with `Fatal` where somebody must act.
    pub fn connect(settings: &Settings, stop: &Stop) -> Result<Self> {
        Ok(Self { wire: startup::connect(settings, stop)?, deferred: Vec::new(), unanswered: 0 })
    }

    /// A setting that the server reports unasked, such as `server_version`.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.wire.parameter(name)
    }

    pub fn is_closed(&self) -> bool {
        self.wire.is_closed()
    }

    /// Runs `sql` just before the next request, in the same round trip. If it fails, the request
    /// fails in its place, without running.
    ///
    /// This is for transaction control and the like: `sql` may hold several statements, but no
    /// comments or dollar quotes. A syntax error in a [`batch`](Self::batch) or
    /// [`copy_in`](Self::copy_in) also drops what was deferred, as the server parses both at once.
    pub fn defer(&mut self, sql: &str) {
        self.deferred.extend(statements(sql).map(str::to_owned));
    }

    /// Runs any number of statements, and discards their rows.
    pub fn batch(&mut self, sql: &str) -> Result<(), ClientError> {
        self.simple_query(sql).map(drop)
    }

    /// Runs any number of statements in the only way that a replication session takes them.
    pub fn simple_query(&mut self, sql: &str) -> Result<Reply, ClientError> {
        self.finish_copies()?;
        self.send_simple(sql)?;
        self.wire.reply()
    }

    /// Starts a `COPY … TO STDOUT` or a `START_REPLICATION`.
    pub fn outflow(&mut self, sql: &str) -> Result<Outflow<'_>, ClientError> {
        self.finish_copies()?;
        self.send_simple(sql)?;
        Outflow::start(&mut self.wire)
    }

    /// Runs one statement in one round trip.
    pub fn query(&mut self, sql: &str, params: &[Param<'_>]) -> Result<Reply, ClientError> {
        self.send_query(sql, params)?;
        self.wire.reply()
    }

    /// Runs a query, and lends each row as it comes: a count, then each cell's length and text.
    /// Once `each` has failed, the other rows are passed over.
    pub fn query_each(
        &mut self,
        sql: &str,
        params: &[Param<'_>],
        each: &mut dyn FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<(), ClientError> {
        let mut deferred = self.deferred.len();
        self.send_query(sql, params)?;
        let (mut row, mut taken) = (Vec::new(), Ok(()));
        loop {
            match self.wire.receive()? {
                Message::CommandComplete(_) => deferred = deferred.saturating_sub(1),
                Message::DataRow(body) if deferred == 0 && taken.is_ok() => {
                    row.clear();
                    row.extend((body.ranges().size_hint().0 as u16).to_be_bytes());
                    row.extend_from_slice(body.buffer());
                    taken = each(&row);
                }
                Message::ErrorResponse(body) => return Err(self.wire.recover(&body)),
                Message::ReadyForQuery(_) => return Ok(taken?),
                _ => {}
            }
        }
    }

    fn send_query(&mut self, sql: &str, params: &[Param<'_>]) -> Result<(), ClientError> {
        self.finish_copies()?;
        // After an error the server skips everything up to the Sync.
        let deferred = mem::take(&mut self.deferred);
        self.wire.send(|out| {
            deferred.iter().try_for_each(|sql| write_statement(sql, &[], out))?;
            write_statement(sql, params, out)?;
            frontend::sync(out);
            Ok(())
        })
    }

    /// Runs one statement for each row of text parameters, many to a round trip. A failure comes
    /// with the number of rows that had been run.
    pub fn execute_each<'d>(
        &mut self,
        sql: &str,
        rows: impl Iterator<Item = impl Iterator<Item = Option<&'d [u8]>>>,
    ) -> Result<Vec<Option<String>>, (usize, ClientError)> {
        let (mut rows, mut done, mut selected) = (rows.peekable(), 0, Vec::new());
        self.batch("").map_err(|error| (0, error))?;
        while rows.peek().is_some() {
            let sent = self.wire.send(|out| {
                frontend::parse("", sql, [], out)?;
                while let Some(row) = rows.next_if(|_| out.len() < FRAME_BYTES / 4 + sql.len()) {
                    write_execution([], row, out)?;
                }
                frontend::sync(out);
                Ok(())
            });
            sent.and_then(|()| self.count_completions(&mut done, &mut selected))
                .map_err(|error| (done, error))?;
        }
        Ok(selected)
    }

    fn count_completions(
        &mut self,
        done: &mut usize,
        selected: &mut Vec<Option<String>>,
    ) -> Result<(), ClientError> {
        loop {
            match self.wire.receive()? {
                Message::DataRow(row) => selected.extend(self.wire.cells(&row)?),
                Message::CommandComplete(_) => *done += 1,
                Message::ErrorResponse(body) => return Err(self.wire.recover(&body)),
                Message::ReadyForQuery(_) => return Ok(()),
                _ => {}
            }
        }
    }

    /// Runs a `COPY … FROM STDIN` on `data`, cut anywhere, and counts the rows. If the server
    /// refuses a row, the rest of `data` is not sent.
    pub fn copy_in<'d>(
        &mut self,
        sql: &str,
        data: impl Iterator<Item = &'d [u8]>,
    ) -> Result<u64, ClientError> {
        self.start_copy(sql, data)?;
        self.finish_copies()
    }

    /// Sends a COPY, and leaves its answer to the next request or to
    /// [`finish_copies`](Self::finish_copies). A transaction must be open.
    pub fn start_copy<'d>(
        &mut self,
        sql: &str,
        data: impl Iterator<Item = &'d [u8]>,
    ) -> Result<(), ClientError> {
        // The data follows at once. If the statement fails, the server passes over it.
        self.send_simple(sql)?;
        self.send_frames(data)?;
        self.wire.send(|out| {
            frontend::copy_done(out);
            Ok(())
        })?;
        self.unanswered += 1;
        Ok(())
    }

    /// Gives how many rows the started COPYs wrote, or the first of their errors.
    pub fn finish_copies(&mut self) -> Result<u64, ClientError> {
        let answers: Vec<_> =
            (0..mem::take(&mut self.unanswered)).map(|_| self.copy_answer()).collect();
        answers.into_iter().sum()
    }

    fn copy_answer(&mut self) -> Result<u64, ClientError> {
        loop {
            match self.wire.receive()? {
                Message::CopyInResponse(_) => return Ok(self.wire.reply()?.affected),
                Message::ErrorResponse(body) => return Err(self.wire.recover(&body)),
                Message::ReadyForQuery(_) => {
                    return Err(Error::fatal("the statement is not a COPY FROM STDIN").into());
                }
                _ => {}
            }
        }
    }

    fn send_simple(&mut self, sql: &str) -> Result<(), ClientError> {
        let mut script = mem::take(&mut self.deferred);
        script.push(sql.to_owned());
        self.wire.send(|out| frontend::query(&script.join(";\n"), out))
    }

    fn send_frames<'d>(&mut self, data: impl Iterator<Item = &'d [u8]>) -> Result<(), ClientError> {
        let mut gathered = Vec::new();
        for piece in data.flat_map(|slice| slice.chunks(FRAME_BYTES)) {
            if piece.len() < GATHER_BYTES && gathered.len() + piece.len() < FRAME_BYTES {
                gathered.extend_from_slice(piece);
                continue;
            }
            self.wire.send_copy_data(&gathered, piece)?;
            gathered.clear();
            if self.wire.has_failed()? {
                return Ok(());
            }
        }
        if gathered.is_empty() { Ok(()) } else { self.wire.send_copy_data(&gathered, &[]) }
    }
}

/// Writes the messages that run `sql` as the unnamed statement, with results as text.
fn write_statement(sql: &str, params: &[Param<'_>], out: &mut BytesMut) -> io::Result<()> {
    let types = params.iter().map(|param| match param {
        Param::Binary { oid, .. } => *oid,
        Param::Null | Param::Text(_) => 0,
    });
    let formats = params.iter().map(|param| i16::from(matches!(param, Param::Binary { .. })));
    let values = params.iter().map(|param| match *param {
        Param::Null => None,
        Param::Text(text) => Some(text.as_bytes()),
        Param::Binary { bytes, .. } => Some(bytes),
    });
    frontend::parse("", sql, types, out)?;
    write_execution(formats, values, out)
}

/// Binds the unnamed statement and runs it. Without formats, all values are text.
fn write_execution<'d>(
    formats: impl IntoIterator<Item = i16>,
    values: impl Iterator<Item = Option<&'d [u8]>>,
    out: &mut BytesMut,
) -> io::Result<()> {
    let write_value = |value: Option<&[u8]>, out: &mut BytesMut| {
        out.extend_from_slice(value.unwrap_or_default());
        Ok(if value.is_some() { IsNull::No } else { IsNull::Yes })
    };
    frontend::bind("", "", formats, values, write_value, [], out).map_err(|error| match error {
        BindError::Conversion(error) => io::Error::other(error),
        BindError::Serialization(error) => error,
    })?;
    frontend::execute("", 0, out)
}

/// Splits `sql` at the semicolons outside quotes.
fn statements(sql: &str) -> impl Iterator<Item = &str> {
    let mut quote = None;
    let is_end = move |c| {
        match (quote, c) {
            (None, '\'' | '"') => quote = Some(c),
            (Some(open), _) if open == c => quote = None,
            _ => {}
        }
        quote.is_none() && c == ';'
    };
    sql.split(is_end).filter(|statement| !statement.trim().is_empty())
}

//! Sends the records of a reader under one tag, as `fluent-cat` does.

use std::io::{BufRead, BufReader, Read};

use bumpalo::Bump;
use rowfeed_format::write::msgpack_map;
use rowfeed_format::{Item, MAX_RECORD_BYTES};
use rowfeed_model::time::Timestamp;
use rowfeed_model::{Error, Field, Flaw, Result, Stop, json};

use super::address::Address;
use super::client::{Client, write_entry_head};
use crate::forward::frames::{Frame, Frames};
use crate::forward::wire::{self, Pack};

const BUFFER_BYTES: usize = 1 << 20;

/// How the input of [`cat`] is written.
#[derive(Clone, Debug, PartialEq)]
pub enum CatFormat {
    /// An object on each line.
    Json,
    /// Maps, back to back.
    Msgpack,
    /// Each line is a record, with its text in the field of this name.
    Lines(String),
}

/// Sends `input` to the receiver at `url`, and gives the count of records once all are acked.
///
/// Records go out as they come, so the input may be a pipe that stays open. `refuse` is told of
/// each that is bad, with its place, and the rest are still sent.
pub fn cat(
    url: &str,
    tag: &str,
    format: &CatFormat,
    input: impl Read,
    stop: &Stop,
    mut refuse: impl FnMut(Flaw),
) -> Result<u64> {
    let client = Client::connect(&Address::parse(url)?, stop)?;
    let mut cat = Cat { client, tag, entry: Vec::new(), sent: 0, refuse: &mut refuse };
    let read = match format {
        CatFormat::Json => cat.lines(input, None),
        CatFormat::Lines(name) => cat.lines(input, Some(name)),
        CatFormat::Msgpack => cat.maps(input),
    };
    read.and_then(|()| cat.client.flush()).map(|()| cat.sent)
}

struct Cat<'a> {
    client: Client,
    tag: &'a str,
    entry: Vec<u8>,
    sent: u64,
    refuse: &'a mut dyn FnMut(Flaw),
}

impl Cat<'_> {
    fn lines(&mut self, input: impl Read, field: Option<&str>) -> Result<()> {
        let mut input = BufReader::with_capacity(BUFFER_BYTES, input);
        let (mut line, mut arena) = (Vec::new(), Bump::new());
        for number in 1_u64.. {
            // The next read may wait for long.
            if !input.buffer().contains(&b'\n') {
                self.client.flush()?;
            }
            line.clear();
            arena.reset();
            let length = (&mut input).take(MAX_RECORD_BYTES as u64).read_until(b'\n', &mut line);
            let length = length.map_err(unreadable)?;
            let text = line.strip_suffix(b"\n").unwrap_or(&line);
            let text = text.strip_suffix(b"\r").unwrap_or(text);
            match field {
                _ if length == 0 => break,
                _ if length == MAX_RECORD_BYTES => {
                    let limit = MAX_RECORD_BYTES >> 20;
                    return Err(Error::fatal(format!("line {number} is longer than {limit} MiB")));
                }
                Some(name) => self.record("line", number, |out| {
                    Pack(out).map(1).str(name).str(text);
                    Ok(())
                })?,
                None if text.trim_ascii().is_empty() => {}
                None => self.record("line", number, |out| write_object(text, &arena, out))?,
            }
        }
        Ok(())
    }

    fn maps(&mut self, mut input: impl Read) -> Result<()> {
        let (mut frames, mut number) = (Frames::of_msgpack(MAX_RECORD_BYTES), 1);
        while frames.fill(&mut input).map_err(unreadable)? > 0 {
            let damage = loop {
                match frames.next() {
                    Ok(Some(Frame::Msgpack(value))) => self.record("record", number, |out| {
                        out.extend_from_slice(value.bytes);
                        match wire::peek(value.bytes) {
                            Some(Item::Map(_)) => Ok(()),
                            _ => Err(Flaw::new("it is not a map")),
                        }
                    })?,
                    other => break other.err(),
                }
                number += 1;
            };
            self.client.flush()?;
            if let Some(cause) = damage {
                return Err(Error::fatal(format!("record {number}: {cause}"))
                    .remedy("the records before it were sent; mend the input from there"));
            }
        }
        if frames.unfinished() > 0 {
            (self.refuse)(Flaw::new(format!("record {number}: the input ends inside it")));
        }
        Ok(())
    }

    fn record(
        &mut self,
        unit: &str,
        number: u64,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), Flaw>,
    ) -> Result<()> {
        self.entry.clear();
        let head = write_entry_head(Timestamp::now(), &mut self.entry);
        if let Err(flaw) = head.and_then(|()| write(&mut self.entry)) {
            (self.refuse)(flaw.context(format_args!("{unit} {number}")));
            return Ok(());
        }
        self.sent += 1;
        self.client.push(self.tag.as_bytes(), &self.entry)
    }
}

fn write_object(line: &[u8], arena: &Bump, out: &mut Vec<u8>) -> Result<(), Flaw> {
    let line = str::from_utf8(line).map_err(|_| Flaw::new("it is not valid UTF-8"))?;
    let mut fields = bumpalo::collections::Vec::new_in(arena);
    json::members(line, arena, |name, value| fields.push(Field { name, value }))?;
    msgpack_map(&fields, out)
}

fn unreadable(error: std::io::Error) -> Error {
    Error::fatal(format!("cannot read the input: {error}"))
}

//! Turns a message of any mode into events for the spool.
//!
//! An event with a bad tag, time or record is written as it came, and so becomes a reject. Only a
//! message whose events cannot be told apart is an error.

use rowfeed_format::{Item, Items, MAX_RECORD_BYTES, event};
use rowfeed_model::time::Timestamp;

use super::json;
use super::options::{Options, too_expanded};
use super::time::Time;
use crate::forward::frames::{Frame, MAX_ELEMENTS, MsgpackScan, Value};
use crate::forward::wire::{self, NIL, Pack};

/// Is told how much memory a message has come to take, and waits until that may be.
pub type Hold<'a> = &'a mut dyn FnMut(usize);

/// What the messages of one connection have in common.
pub struct Reader<'a> {
    pub max_expanded_bytes: usize,
    /// A field to add to each record, and its text.
    pub address: Option<(&'a str, String)>,
}

/// What messages have yielded.
#[derive(Default)]
pub struct Yield {
    pub events: Vec<u8>,
    /// To be sent once the events are on disk.
    pub acks: Vec<u8>,
    /// What a resend of the last message would be known by. It is empty if nothing would prove one.
    pub id: Vec<u8>,
    /// What the last message was, if it was passed over.
    pub passed_over: Option<&'static str>,
}

impl Reader<'_> {
    /// After an error, `out` has the events and acks that it had before.
    pub fn read(&self, frame: Frame, out: &mut Yield, hold: Hold) -> Result<(), String> {
        let start = out.events.len();
        out.id.clear();
        self.read_and_ack(frame, out, hold).inspect_err(|_| out.events.truncate(start))
    }

    fn read_and_ack(&self, frame: Frame, out: &mut Yield, hold: Hold) -> Result<(), String> {
        match frame {
            Frame::Msgpack(message) => {
                if let Some(chunk) = self.message(message, out, hold)? {
                    Pack(&mut out.acks).map(1).str("ack").raw(chunk);
                }
            }
            Frame::Json(text) => {
                let mut message = Vec::new();
                let respelled = json::respell(text, &mut message)
                    .and_then(|()| Ok(MsgpackScan::default().resume(&message)?));
                let message = respelled.map_err(|flaw| flaw.to_string())?;
                let hold = &mut |bytes| hold(message.bytes.len() + bytes);
                if let Some(chunk) = self.message(message, out, hold)?.and_then(wire::bytes) {
                    out.acks.extend([br#"{"ack":"#, chunk, b"}"].into_iter().flatten());
                }
            }
        }
        Ok(())
    }

    /// Gives the chunk id, if the message wants an ack.
    fn message<'m>(
        &self,
        message: Value<'m>,
        out: &mut Yield,
        hold: Hold,
    ) -> Result<Option<&'m [u8]>, String> {
        match wire::peek(message.bytes) {
            Some(Item::Array(2..=MAX_ELEMENTS)) => {}
            Some(Item::Array(count)) => {
                return Err(format!("a message has {count} elements, rather than 2, 3 or 4"));
            }
            // A heartbeat.
            Some(Item::Nil) => return Ok(None),
            _ => {
                out.passed_over = Some("a value that is not a message");
                return Ok(None);
            }
        }
        let [tag, second, third, fourth] = message.elements;
        let mut after_header = Items(second);
        let (entries, options) = match wire::read(&mut after_header) {
            Ok(Item::Array(_)) => (Some(after_header.0), Options::read(third)?),
            Ok(Item::Str(payload) | Item::Bin(payload)) => match Options::read(third)? {
                options if is_packed(payload, &options) => (Some(payload), options),
                _ => (None, Options::read(fourth)?),
            },
            _ => (None, Options::read(fourth)?),
        };
        if !options.is_log() {
            out.passed_over = Some("Fluent Bit's metrics or traces");
            return Ok(options.chunk);
        }

        let expanded = match entries {
            Some(payload) if options.is_compressed() && wire::bytes(second).is_some() => {
                Some(options.expand(payload, self.max_expanded_bytes, hold)?)
            }
            _ => None,
        };
        let expanded_bytes = expanded.as_ref().map_or(0, Vec::len);
        let entries = expanded.as_deref().or(entries);
        let mut writer = Writer {
            tag: wire::bytes(tag).and_then(|tag| str::from_utf8(tag).ok()).ok_or(tag),
            has_fractions: false,
            start: out.events.len(),
            reader: self,
            out: &mut out.events,
            hold: &mut |bytes| hold(expanded_bytes + bytes),
        };
        match entries {
            Some(entries) => writer.entries(entries)?,
            None => writer.event(second, if third.is_empty() { NIL } else { third })?,
        }
        // The same lines, logged twice in one second, make two chunks with the same content.
        if let Some(chunk) = options.chunk
            && (writer.has_fractions || !options.has_content_id(entries.unwrap_or(third)))
        {
            Pack(&mut out.id).raw(tag).raw(chunk);
        }
        Ok(options.chunk)
    }
}

/// False for text in the place of a time, which belongs to an invalid event.
fn is_packed(payload: &[u8], options: &Options) -> bool {
    matches!(payload.first(), None | Some(0x90..=0x9f | 0xdc | 0xdd))
        || options.is_compressed()
        || options.chunk.is_some()
        || !options.is_log()
}

/// Writes the events of one message.
struct Writer<'a> {
    /// Or else the value that came in its place.
    tag: Result<&'a str, &'a [u8]>,
    has_fractions: bool,
    start: usize,
    reader: &'a Reader<'a>,
    out: &'a mut Vec<u8>,
    hold: Hold<'a>,
}

impl Writer<'_> {
    fn entries(&mut self, entries: &[u8]) -> Result<(), String> {
        let mut items = Items(entries);
        while !items.0.is_empty() {
            let mut inside = items;
            let entry = match inside.read() {
                Ok(Item::Array(2)) => {
                    items = inside;
                    wire::next(&mut items).zip(wire::next(&mut items))
                }
                _ => wire::next(&mut items).map(|entry| (NIL, entry)),
            };
            let (time, record) =
                entry.ok_or("a message's packed entries are damaged or cut short")?;
            self.event(time, record)?;
        }
        Ok(())
    }

    #[inline]
    fn event(&mut self, sent_time: &[u8], record: &[u8]) -> Result<(), String> {
        let time = match Time::read(sent_time) {
            Time::At(time) => {
                self.has_fractions |= time.nanos != 0;
                Some(time)
            }
            Time::Now => Some(Timestamp::now()),
            Time::GroupMarker => return Ok(()),
            Time::Invalid => None,
        };
        let (before, capacity) = (self.out.len(), self.out.capacity());
        match (self.tag, time) {
            (Ok(tag), Some(time)) => event::write_head(tag, time, self.out),
            (Ok(tag), None) => _ = Pack(self.out).array(3).str(tag).raw(sent_time),
            (Err(tag), _) => _ = Pack(self.out).array(3).raw(tag).raw(sent_time),
        }
        self.out.extend_from_slice(record);
        if let Some((name, address)) = &self.reader.address {
            event::amend(before, &[(name, Some(address))], self.out);
        }
        if self.out.capacity() > capacity {
            (self.hold)(self.out.capacity());
        }
        if self.out.len() - before > MAX_RECORD_BYTES {
            return Err(format!("an event is longer than {} MiB", MAX_RECORD_BYTES >> 20));
        }
        // Each event repeats the tag, so a long one expands a message too.
        match self.reader.max_expanded_bytes {
            limit if self.out.len() - self.start > 2 * limit => Err(too_expanded(limit)),
            _ => Ok(()),
        }
    }
}

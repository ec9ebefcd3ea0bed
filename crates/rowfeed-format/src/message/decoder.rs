//! The workers' side: a chunk's messages as records, each with what its message says beside.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use bumpalo::Bump;
use rowfeed_model::job::{Format, FormatOptions, RowShape};
use rowfeed_model::source::{
    Action, Decoder, Delivery, EachDelivery, EachRecord, Key, MetaKey, Metadata,
};
use rowfeed_model::time::Timestamp;
use rowfeed_model::{Error, Field, Flaw, Result, Value};

use super::connect::Wrappers;
use super::debezium::Changes;
use super::frame::{Frame, frames};
use super::key::KeyStyle;
use super::saved::Partition;
use super::value::Values;
use crate::avro::{Schema, Schemas};
use crate::{Layout, csv, lines, logical, ltsv, whole};

/// How a job's messages are written.
pub struct Style {
    /// As they are stored with a reject: without the registry, whose URL may hold a password.
    pub options: FormatOptions,
    pub format: Format,
    /// For the formats that are read just as a file is.
    pub layout: Option<Layout>,
    /// The schema of Avro values that name none, with its text.
    pub schema: Option<(String, Schema)>,
    pub key: KeyStyle,
}

impl Style {
    pub fn new(given: &FormatOptions, schema: Option<String>) -> Result<Self> {
        let options = FormatOptions {
            format: given.format.or(implied_format(given)),
            encoding: None,
            registry: Default::default(),
            avro_schema: None,
            ..given.clone()
        };
        lines::check(&options)?;
        let format = options.format.unwrap_or(Format::Json);
        if options.envelope.is_some()
            && (!matches!(format, Format::Json | Format::Avro) || options.rows != RowShape::Map)
        {
            return Err(Error::usage("an envelope is a JSON object or an Avro record")
                .remedy("leave out --format and `rows`, or --envelope"));
        }
        let layout = match format {
            Format::Json | Format::Msgpack | Format::Avro => None,
            Format::Csv | Format::Tsv => Some(csv::headless(&options)?),
            Format::Ltsv => Some(ltsv::detect(&options)),
            Format::Regexp | Format::Lines => Some(lines::detect(&options)?),
            Format::Bytes => Some(whole::detect(&options)?),
        };
        let parse = |text: String| match Schema::parse(std::slice::from_ref(&text)) {
            Ok(schema) => Ok((text, schema)),
            Err(flaw) => Err(Error::usage(format!("--avro-schema cannot be used: {flaw}"))),
        };
        let (schema, key) = (schema.map(parse).transpose()?, KeyStyle::new(&options)?);
        Ok(Self { options, format, layout, schema, key })
    }

    pub fn is_text(&self) -> bool {
        !matches!(self.format, Format::Msgpack | Format::Bytes | Format::Avro)
    }

    /// Whether values name a registry's schema.
    pub fn has_framed_values(&self) -> bool {
        self.format == Format::Avro && self.schema.is_none()
    }
}

fn implied_format(options: &FormatOptions) -> Option<Format> {
    if options.implies_avro() {
        Some(Format::Avro)
    } else {
        (options.delimiter.is_some() || !options.names.is_empty()).then_some(Format::Csv)
    }
}

/// Decodes the chunks of one partition.
pub struct Messages {
    pub style: Arc<Style>,
    pub schemas: Arc<Schemas>,
    pub partition: Partition,
}

impl Decoder for Messages {
    fn decode<'a>(&'a self, bytes: &'a [u8], arena: &'a Bump, each: &mut EachRecord<'_, 'a>) {
        self.deliver(bytes, arena, &mut |span, fields, _| each(span, fields));
    }

    fn deliver<'a>(&'a self, bytes: &'a [u8], arena: &'a Bump, each: &mut EachDelivery<'_, 'a>) {
        let (options, wrappers) = (&self.style.options, Wrappers::default());
        let mut values = Values::new(self, arena);
        let mut changes = options.envelope.map(|_| Changes::new(self, &wrappers, arena));
        for frame in frames(bytes) {
            let span = frame.span.clone();
            let mut parcel = Parcel {
                messages: self,
                wrappers: &wrappers,
                arena,
                frame,
                action: Action::Write,
                withheld: &[],
                key: OnceCell::new(),
            };
            match (parcel.frame.message.value, &mut changes) {
                (None, _) => {
                    if !options.load_tombstones {
                        parcel.action = Action::Delete;
                    }
                    each(span, Ok(&[]), Some(&parcel));
                }
                (Some(value), Some(changes)) => {
                    let fields = changes.read(value).map(|change| {
                        (parcel.action, parcel.withheld) = (change.action, change.withheld);
                        change.fields
                    });
                    each(span, fields, Some(&parcel));
                }
                (Some(value), None) => values.read(value, |place, fields| {
                    each(span.start + place.start..span.start + place.end, fields, Some(&parcel));
                }),
            }
        }
    }

    fn messages_around(
        &self,
        bytes: &[u8],
        records: &[Range<usize>],
    ) -> Vec<(u64, serde_json::Value)> {
        let mut frames = frames(bytes).peekable();
        let around = records.iter().map_while(|record| {
            while frames.next_if(|frame| frame.span.end < record.start).is_some() {}
            let frame = frames.peek()?;
            Some((frame.message.offset, self.save(frame, *record != frame.span)))
        });
        around.collect()
    }

    fn advice(&self, bytes: &[u8]) -> Option<String> {
        let (arena, wrappers) = (Bump::new(), Wrappers::default());
        let value = frames(bytes).find_map(|frame| frame.message.value)?;
        let options = &self.style.options;
        let is_unaware = options.envelope.is_none()
            && options.rows == RowShape::Map
            && matches!(self.style.format, Format::Json | Format::Avro);
        (is_unaware && Changes::new(self, &wrappers, &arena).recognises(value)).then(|| {
            format!(
                "{} holds Debezium change events, and each is being loaded as a row of its own; \
                 --envelope debezium applies them to the table instead",
                self.partition.topic
            )
        })
    }

    /// Messages go by their offsets.
    fn lines(&self, _: &[u8]) -> u64 {
        0
    }

    fn is_binary(&self) -> bool {
        true
    }

    fn options(&self) -> FormatOptions {
        FormatOptions { format: Some(self.style.format), ..self.style.options.clone() }
    }

    /// Each record's own is in [`Self::messages_around`].
    fn saved(&self) -> serde_json::Value {
        serde_json::Value::Null
    }
}

/// One message, whose key and headers are decoded only if somebody asks.
struct Parcel<'m, 'a> {
    messages: &'a Messages,
    wrappers: &'m Wrappers<'a>,
    arena: &'a Bump,
    frame: Frame<'a>,
    action: Action,
    withheld: &'a [&'a str],
    key: OnceCell<Result<Option<Key<'a>>, Flaw>>,
}

impl<'a> Parcel<'_, 'a> {
    /// A key that is not what its format says is given as its bytes, so that nothing is lost.
    fn key_value(&self) -> Value<'a> {
        let Some(bytes) = self.frame.message.key else { return Value::Null };
        let value = match self.key() {
            _ if self.messages.style.key.is_plain() => None,
            Ok(Some(Key::Bare(value))) => Some(value),
            Ok(Some(Key::Fields(fields))) => logical::object(fields, self.arena).ok(),
            Ok(None) => Some(Value::Null),
            Err(_) => None,
        };
        value.unwrap_or_else(|| text_or_bytes(bytes))
    }

    /// The tag that an event had when rowfeed wrote it to the topic.
    fn tag(&self) -> Option<Value<'a>> {
        let (_, tag) = self.frame.headers().filter(|(name, _)| name == b"tag").last()?;
        str::from_utf8(tag?).ok().map(Value::Text)
    }

    /// Of headers with one name the last counts, as it does for Kafka's own clients.
    fn headers(&self) -> Value<'a> {
        let mut fields = bumpalo::collections::Vec::new_in(self.arena);
        fields.extend(self.frame.headers().map(|(name, value)| {
            Field {
                name: str::from_utf8(name)
                    .unwrap_or_else(|_| self.arena.alloc_str(&String::from_utf8_lossy(name))),
                value: value.map_or(Value::Null, text_or_bytes),
            }
        }));
        fields.reverse();
        fields.sort_by_key(|field| field.name);
        fields.dedup_by_key(|field| field.name);
        logical::object(&fields, self.arena).unwrap_or(Value::Null)
    }
}

/// PostgreSQL's text cannot hold a NUL.
pub fn text_or_bytes(bytes: &[u8]) -> Value<'_> {
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    text.map_or(Value::Bytes(bytes), Value::Text)
}

impl<'a> Metadata<'a> for Parcel<'_, 'a> {
    fn get(&self, key: MetaKey) -> Value<'a> {
        let (message, partition) = (&self.frame.message, &self.messages.partition);
        match key {
            MetaKey::Tag if let Some(tag) = self.tag() => tag,
            MetaKey::Topic | MetaKey::Tag => Value::Text(&partition.topic),
            MetaKey::Partition => Value::Int(partition.number.into()),
            MetaKey::Offset => Value::Int(message.offset.cast_signed()),
            MetaKey::Time => (message.time)
                .and_then(|millis| Timestamp::from_nanos(i128::from(millis) * 1_000_000))
                .map_or(Value::Null, Value::Instant),
            MetaKey::Key => self.key_value(),
            MetaKey::Value => message.value.map_or(Value::Null, Value::Bytes),
            MetaKey::Headers => self.headers(),
            MetaKey::File | MetaKey::Line => Value::Null,
        }
    }
}

impl<'a> Delivery<'a> for Parcel<'_, 'a> {
    fn offset(&self) -> u64 {
        self.frame.message.offset
    }

    fn action(&self) -> Action {
        self.action
    }

    fn withheld(&self) -> &'a [&'a str] {
        self.withheld
    }

    fn key(&self) -> Result<Option<Key<'a>>, Flaw> {
        let Some(bytes) = self.frame.message.key else { return Ok(None) };
        let Messages { style, schemas, .. } = self.messages;
        let read = || {
            let key = style.key.read(bytes, schemas, self.wrappers, self.arena);
            key.map_err(|flaw| flaw.context("the message's key"))
        };
        self.key.get_or_init(read).clone()
    }
}

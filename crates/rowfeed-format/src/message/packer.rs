//! The source's side: puts messages into a chunk, and learns the schemas that they name.

use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use rowfeed_model::job::{FormatOptions, KeyFormat};
use rowfeed_model::source::Decoder;
use rowfeed_model::{Error, Result};

use super::decoder::{Messages, Style};
use super::frame::{Header, Message};
use super::saved::Partition;
use crate::avro::{self, Schemas};
use crate::transcode::{named_encoding, transcode_all};
use crate::{MAX_RECORD_BYTES, record};

const MAX_UNPACKED_BYTES: usize = 2 * MAX_RECORD_BYTES;

/// Where Avro schemas are kept under their ids.
pub trait Registry: Send {
    /// The text of the schemas that this one refers to, and then its own. `None` if there is no
    /// such id; an error says nothing of the id.
    fn schema(&mut self, id: u32) -> Result<Option<Vec<String>>>;
}

pub struct Packer {
    style: Arc<Style>,
    encoding: &'static Encoding,
    registry: Option<Box<dyn Registry>>,
    /// Decoders that were handed out keep the schemas as they then stood.
    schemas: Arc<Schemas>,
}

/// Finds the options that only messages have, for a source that has none.
pub fn refuse_options(options: &FormatOptions) -> Result<()> {
    let given = [
        ("--envelope", options.envelope.is_some()),
        ("--key-format", options.message_key != Default::default()),
        ("--registry", options.registry != Default::default()),
        ("--avro-schema", options.avro_schema.is_some()),
        ("`load_tombstones`", options.load_tombstones),
    ];
    given.iter().find(|(_, is_given)| *is_given).map_or(Ok(()), |(name, _)| {
        Err(Error::usage(format!("{name} is for Kafka messages")).remedy("leave it out"))
    })
}

impl Packer {
    pub fn new(options: &FormatOptions, registry: Option<Box<dyn Registry>>) -> Result<Self> {
        if registry.is_none() && options.message_key.format == Some(KeyFormat::Avro) {
            return Err(Error::usage("Avro keys need their schemas").remedy("give --registry URL"));
        }
        let style = Style::new(options, read_schema(options)?)?;

        let encoding = if style.is_text() { named_encoding(options)? } else { UTF_8 };
        Ok(Self { style: Arc::new(style), encoding, registry, schemas: Arc::default() })
    }

    /// Appends nothing if it fails, which only the registry can make it do.
    #[inline]
    pub fn append<'h>(
        &mut self,
        message: &Message<'_>,
        headers: impl IntoIterator<Item = Header<'h>>,
        chunk: &mut Vec<u8>,
    ) -> Result<()> {
        if let Some(registry) = &mut self.registry {
            learn(&mut self.schemas, &self.style, message, &mut **registry)?;
        }
        match message.value {
            Some(value) if self.encoding != UTF_8 => {
                let value = transcode_all(value, self.encoding);
                Message { value: Some(&value), ..*message }.write(headers, chunk);
            }
            _ => write(&mut self.schemas, &self.style, message, headers, chunk),
        }
        Ok(())
    }

    /// What reads the messages that were appended so far.
    pub fn decoder(&self, partition: Partition) -> Arc<dyn Decoder> {
        let (style, schemas) = (Arc::clone(&self.style), Arc::clone(&self.schemas));
        Arc::new(Messages { style, schemas, partition })
    }
}

/// Writes a message or, for an Avro container, one for each of its values.
#[inline]
pub fn write<'h>(
    schemas: &mut Arc<Schemas>,
    style: &Style,
    message: &Message<'_>,
    headers: impl IntoIterator<Item = Header<'h>>,
    chunk: &mut Vec<u8>,
) {
    let may_be_container =
        |value: &&[u8]| style.has_framed_values() && avro::unframe(value).is_none();
    let Some(value) = message.value.filter(may_be_container) else {
        return message.write(headers, chunk);
    };
    let (headers, start) = (Vec::from_iter(headers), chunk.len());
    let unpacked = schemas.unpack(value, |value| {
        Message { value: Some(value), ..*message }.write(headers.iter().copied(), chunk);
        // The key and headers are repeated for each.
        (chunk.len() - start <= MAX_UNPACKED_BYTES).then_some(()).ok_or_else(record::too_long)
    });
    if unpacked.is_none() {
        chunk.truncate(start);
        message.write(headers, chunk);
    }
}

pub fn read_schema(options: &FormatOptions) -> Result<Option<String>> {
    let read = |path: &String| {
        std::fs::read_to_string(path)
            .map_err(|error| Error::usage(format!("cannot read the schema {path}: {error}")))
    };
    options.avro_schema.as_ref().map(read).transpose()
}

/// Asks for the schemas that a message names, unless they are known.
pub fn learn(
    schemas: &mut Arc<Schemas>,
    style: &Style,
    message: &Message<'_>,
    registry: &mut dyn Registry,
) -> Result<()> {
    for id in style.schema_ids(message) {
        if !schemas.is_settled(id) {
            let texts = registry.schema(id)?;
            Arc::make_mut(schemas).insert(id, texts);
        }
    }
    Ok(())
}

impl Style {
    /// The registry's schemas that it takes to read a message.
    pub(super) fn schema_ids(&self, message: &Message<'_>) -> impl Iterator<Item = u32> + use<> {
        let key = message.key.filter(|_| self.key.may_be_avro());
        let value = message.value.filter(|_| self.has_framed_values());
        [key, value].map(|bytes| Some(avro::unframe(bytes?)?.0)).into_iter().flatten()
    }
}

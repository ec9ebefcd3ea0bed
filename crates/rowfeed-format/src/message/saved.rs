//! What is stored with a rejected record of a message, and how that becomes a message again.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use encoding_rs::UTF_8;
use rowfeed_model::job::{Envelope, Format, FormatOptions};
use rowfeed_model::source::Decoder;
use rowfeed_model::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::decoder::{Messages, Style};
use super::frame::{Frame, Message};
use super::packer::{Registry, learn, read_schema, write};
use crate::avro::Schemas;
use crate::transcode::{named_encoding, transcode_all};

/// Tells these from a file's saved layout.
const TAG: &str = "message";

/// A chunk's bytes, and what decodes them.
type Restored = (Vec<u8>, Arc<dyn Decoder>);

/// Where messages come from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Partition {
    pub topic: String,
    pub number: i32,
    /// Its topic has no other, so all of the topic's messages come in order.
    pub is_only: bool,
}

/// All of a message but its offset and value, which the reject has itself.
#[derive(Serialize, Deserialize)]
struct Saved {
    partition: Partition,
    time: Option<i64>,
    key: Option<Octets>,
    headers: Vec<(Octets, Option<Octets>)>,
    is_tombstone: bool,
    /// Those of [`FormatOptions`] that are not at their defaults.
    format: serde_json::Value,
    /// The schema of values that name none.
    schema: Option<String>,
    schemas: BTreeMap<u32, Vec<String>>,
}

/// Bytes, which stay readable if they are text that any database's JSON can hold.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Octets {
    Text(String),
    Binary { base64: String },
}

impl Octets {
    fn of(bytes: &[u8]) -> Self {
        match str::from_utf8(bytes) {
            Ok(text) if text.is_ascii() && !text.contains('\0') => Self::Text(text.to_owned()),
            _ => Self::Binary { base64: BASE64_STANDARD.encode(bytes) },
        }
    }

    fn bytes(&self) -> Result<Vec<u8>> {
        match self {
            Self::Text(text) => Ok(text.clone().into_bytes()),
            Self::Binary { base64 } => BASE64_STANDARD.decode(base64).map_err(damaged),
        }
    }
}

fn damaged(error: impl std::fmt::Display) -> Error {
    Error::fatal(format!("the saved message cannot be read: {error}"))
}

impl Messages {
    /// `is_part` says that the record is one of several in the value.
    pub(super) fn save(&self, frame: &Frame<'_>, is_part: bool) -> serde_json::Value {
        let Message { time, key, value, .. } = frame.message;
        let mut options = self.style.options.clone();
        options.in_array = if is_part { Some(false) } else { options.in_array };
        let (mut format, defaults) = (json!(options), json!(FormatOptions::default()));
        if let Some(format) = format.as_object_mut() {
            format.retain(|name, value| defaults.get(name) != Some(value));
        }
        let ids = self.style.schema_ids(&frame.message);
        let headers =
            frame.headers().map(|(name, value)| (Octets::of(name), value.map(Octets::of)));
        json!({ TAG: Saved {
            partition: self.partition.clone(),
            time,
            key: key.map(Octets::of),
            headers: headers.collect(),
            is_tombstone: value.is_none(),
            format,
            schema: self.style.schema.as_ref().map(|(text, _)| text.clone()),
            schemas: ids.filter_map(|id| Some((id, self.schemas.texts(id)?.to_vec()))).collect(),
        }})
    }
}

/// The topic, partition, key and headers that were stored with a reject, if it came from a message.
pub fn describe(saved: &serde_json::Value) -> Option<serde_json::Value> {
    let Saved { partition, key, headers, .. } = Saved::deserialize(saved.get(TAG)?).ok()?;
    let Partition { topic, number, .. } = partition;
    Some(json!({ "topic": topic, "partition": number, "key": key, "headers": headers }))
}

/// The envelope that a stored message was read as.
pub fn envelope(saved: &serde_json::Value) -> Option<Envelope> {
    Envelope::deserialize(&saved[TAG]["format"]["envelope"]).ok()
}

/// A chunk of the one message that a reject was stored from, with its decoder, or `None` if it came
/// from no message. What `amended` says outranks what was saved, and `registry` is asked for any
/// schema that was not known then.
pub fn restore(
    saved: &serde_json::Value,
    (offset, record): (u64, &[u8]),
    amended: &FormatOptions,
    registry: Option<&mut (dyn Registry + 'static)>,
) -> Result<Option<Restored>> {
    let Some(saved) = saved.get(TAG) else { return Ok(None) };
    let saved = Saved::deserialize(saved).map_err(damaged)?;
    let mut options = FormatOptions::deserialize(&saved.format).map_err(damaged)?;
    let implied = amended.implies_avro().then_some(Format::Avro);
    options.format = amended.format.or(options.format).or(implied);
    options.message_key.format = amended.message_key.format.or(options.message_key.format);
    options.envelope = amended.envelope.or(options.envelope);
    options.decimal = amended.decimal.or(options.decimal);
    options.date_order = amended.date_order.or(options.date_order);

    let mut schemas = Schemas::default();
    saved.schemas.into_iter().for_each(|(id, texts)| schemas.insert(id, Some(texts)));
    let mut schemas = Arc::new(schemas);
    let style = Style::new(&options, read_schema(amended)?.or(saved.schema))?;
    let encoding = named_encoding(amended)?;
    let is_foreign = encoding != UTF_8 && style.is_text() && str::from_utf8(record).is_err();
    let value = if is_foreign { transcode_all(record, encoding) } else { record.to_vec() };

    let key = saved.key.as_ref().map(Octets::bytes).transpose()?;
    let headers = saved
        .headers
        .iter()
        .map(|(name, value)| Ok((name.bytes()?, value.as_ref().map(Octets::bytes).transpose()?)));
    let headers = headers.collect::<Result<Vec<_>>>()?;
    let value = (!saved.is_tombstone).then_some(&value[..]);
    let message = Message { offset, time: saved.time, key: key.as_deref(), value };

    registry.map_or(Ok(()), |registry| learn(&mut schemas, &style, &message, registry))?;
    let mut chunk = Vec::new();
    let headers = headers.iter().map(|(name, value)| (&name[..], value.as_deref()));
    write(&mut schemas, &style, &message, headers, &mut chunk);
    let messages = Messages { style: style.into(), schemas, partition: saved.partition };
    Ok(Some((chunk, Arc::new(messages))))
}

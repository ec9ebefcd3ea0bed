//! How a job's input is written. Whatever is left out is told from the data.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{DateOrder, DecimalMark};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FormatOptions {
    /// How the input is written. By default it is told from the data.
    pub format: Option<Format>,
    /// A WHATWG label. Without one, text is UTF-8 unless it starts with a byte order mark.
    pub encoding: Option<String>,
    pub decimal: Option<DecimalMark>,
    pub date_order: Option<DateOrder>,
    /// JSON, msgpack and Avro: what one record is.
    pub rows: RowShape,
    /// JSON and msgpack: whether the records are the elements of a top-level array.
    pub in_array: Option<bool>,
    /// CSV: what stands between fields.
    pub delimiter: Option<String>,
    /// CSV: the quote character, `"` by default. Empty text turns quoting off.
    pub quote: Option<String>,
    /// CSV: a character that escapes a quote or itself inside quotes, beside the doubled quote.
    pub escape: Option<char>,
    /// CSV: whether a row names the columns. Without one they are `column1`, `column2` and so on.
    pub header: Option<bool>,
    /// CSV: lines to pass over before the header, or before the data if there is no header.
    pub skip_lines: Option<u32>,
    /// CSV: the text that stands for NULL, in place of the unquoted empty field.
    pub null: Option<String>,
    /// CSV: lines that start with this are skipped.
    pub comment: Option<String>,
    /// CSV: strips spaces around unquoted fields.
    pub trim: bool,
    /// CSV: how many fields a row has, in a file without a header.
    pub width: Option<usize>,
    /// CSV: a row may end early, which leaves its last fields absent.
    pub allow_short_rows: bool,
    /// CSV: fields past the last column are dropped.
    pub allow_long_rows: bool,
    /// CSV: the columns of a file without a header. Lines and bytes: the one field, by default
    /// `message` or `value`.
    pub names: Vec<String>,
    /// Regexp: what each line must match. Its named groups are the fields.
    pub pattern: Option<String>,
    /// CSV, LTSV and regexp: values are text, whatever they spell.
    pub as_text: bool,
    /// Kafka: how a message's key is written.
    pub message_key: KeyOptions,
    /// Kafka: each value describes a change to a row, which is applied. The mode is then upsert.
    pub envelope: Option<Envelope>,
    /// Kafka: a message without a value is a record without fields, rather than a delete.
    pub load_tombstones: bool,
    /// Kafka: the schema registry that Avro messages refer to.
    pub registry: RegistryOptions,
    /// Kafka: a file with the schema of Avro values that have no header.
    pub avro_schema: Option<String>,
}

impl FormatOptions {
    /// Whether values are Avro, unless `format` says otherwise.
    pub fn implies_avro(&self) -> bool {
        self.registry.url.is_some() || self.avro_schema.is_some()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct KeyOptions {
    /// Text by default.
    pub format: Option<KeyFormat>,
    /// CSV: the key's columns.
    pub names: Vec<String>,
    /// CSV: what stands between them.
    pub delimiter: Option<String>,
    /// CSV: the quote character. Empty text turns quoting off.
    pub quote: Option<String>,
    /// CSV: a character that escapes a quote or itself inside quotes.
    pub escape: Option<char>,
    /// CSV: the text that stands for NULL.
    pub null: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum KeyFormat {
    Text,
    Json,
    Avro,
    Bytes,
    /// Two, four or eight bytes, the highest first, as Kafka's own serializers write numbers.
    Integer,
    Csv,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Envelope {
    Debezium,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RegistryOptions {
    /// `https://user:password@host:8081`. Several addresses have commas between them.
    pub url: Option<String>,
    /// A PEM file of the authorities to trust, in place of the system's.
    pub ca: Option<String>,
    /// A PEM file with the certificate to show the registry.
    pub cert: Option<String>,
    /// A PEM file with that certificate's private key.
    pub key: Option<String>,
}

impl RegistryOptions {
    pub(super) fn without_secret(&self) -> Self {
        Self { url: self.url.as_deref().map(|it| super::without_secret(it).into()), ..self.clone() }
    }
}

impl fmt::Debug for RegistryOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(&self.without_secret()).map_err(|_| fmt::Error)?)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// Lines, back-to-back values, or one top-level array.
    Json,
    Msgpack,
    Csv,
    Tsv,
    Ltsv,
    /// Lines that `pattern` takes apart.
    Regexp,
    /// Each line is one field of text.
    Lines,
    /// A whole message or file is one field of bytes.
    Bytes,
    /// Messages that name a registry's schema, follow `avro_schema`, or are container files.
    Avro,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RowShape {
    /// A map, whose keys name the fields.
    #[default]
    Map,
    /// An array, whose elements are the fields `column1`, `column2` and so on.
    Array,
    /// Any value, which becomes the JSON field `record`.
    Whole,
}

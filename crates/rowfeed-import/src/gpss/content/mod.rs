//! A message's key, value and metadata: how each is written, and the columns that it gives.

mod avro;
mod delimited;

use rowfeed_model::job::{Format, FormatOptions, Job, KeyFormat, RowShape};
use rowfeed_model::{Result, nearest};

use super::columns::Columns;
use super::layout::Version;
use super::{encoding, identifier, setting};
use crate::document::{Node, Section, quoted};
use delimited::Fields;

const KAFKA_META: &str = "json_build_object('partition', meta('partition'), \
    'offset', meta('offset'), 'topic', meta('topic'), 'timestamp', to_epoch(meta('time'), 'ms'))";
const FILE_META: &str = "json_build_object('filename', meta('file'))";

pub struct Input<'a> {
    pub key: Option<Content<'a>>,
    pub value: Option<Content<'a>>,
    pub meta: Option<Content<'a>>,
    pub encoding: Option<&'a Node>,
}

pub struct Content<'a> {
    pub block: &'a Node,
    pub syntax: Syntax,
    pub columns: Vec<Declared<'a>>,
    pub options: Section<'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Json,
    JsonLines,
    Csv,
    Delimited,
    Binary,
    Avro,
}

pub struct Declared<'a> {
    pub node: &'a Node,
    pub name: String,
    pub sql_type: Option<String>,
}

impl Syntax {
    pub fn named(name: &str, node: &Node) -> Result<Self> {
        let known = [
            ("json", Self::Json),
            ("jsonl", Self::JsonLines),
            ("csv", Self::Csv),
            ("delimited", Self::Delimited),
            ("binary", Self::Binary),
            ("avro", Self::Avro),
        ];
        let found = known.iter().find(|(word, _)| word.eq_ignore_ascii_case(name));
        found.map(|(_, syntax)| *syntax).ok_or_else(|| {
            let words = known.map(|(word, _)| word);
            let remedy = match nearest(name, words) {
                Some(word) => format!("did you mean `{word}`?"),
                None => format!("use {}; a mapping can take binary apart", words.join(", ")),
            };
            node.error(format!("the format {} is not supported", quoted(name))).remedy(remedy)
        })
    }
}

impl<'a> Declared<'a> {
    pub fn new(node: &'a Node, sql_type: Option<String>) -> Result<Self> {
        let name = Some(identifier(node.text()?)).filter(|name| !name.is_empty() && name != "*");
        Ok(Self { node, name: name.ok_or_else(|| node.needs("a column's name"))?, sql_type })
    }

    pub fn list(items: &'a [Node], version: Version) -> Result<Vec<Self>> {
        let column = |item| {
            let mut keys = Section::of(item)?;
            let name = keys.require(version.key("NAME", "name"))?;
            let sql_type = setting(keys.take(version.key("TYPE", "type")))?;
            keys.finish()?;
            Self::new(name, sql_type)
        };
        items.iter().map(column).collect()
    }
}

/// Sets the job's format.
pub fn lower(
    Input { key, value, meta, encoding }: Input,
    version: Version,
    job: &mut Job,
) -> Result<Columns> {
    let is_kafka = job.source_topics().is_some();
    let is_binary = value.as_ref().is_none_or(|value| value.syntax == Syntax::Binary);
    let has_key = key.is_some();
    let mut reader =
        Reader { version, is_kafka, format: &mut job.format, columns: Columns::default() };
    reader.format.format = Some(Format::Bytes);
    key.map(|key| reader.key(key)).transpose()?;
    value.map(|value| reader.value(value, encoding)).transpose()?;
    meta.map(|meta| reader.meta(meta)).transpose()?;
    // Where a message without a value says nothing else, it would only give a row of NULLs.
    reader.format.load_tombstones =
        is_kafka && (has_key || is_binary) && reader.columns.rest.is_none();
    if !is_kafka {
        (reader.format.message_key, reader.format.registry) = Default::default();
    }
    Ok(reader.columns)
}

struct Reader<'r> {
    version: Version,
    is_kafka: bool,
    format: &'r mut FormatOptions,
    columns: Columns,
}

impl Reader<'_> {
    fn key(&mut self, mut key: Content) -> Result<()> {
        let format = match key.syntax {
            // The database parses JSON, and so sees the key just as it was written.
            Syntax::Json | Syntax::Binary => {
                self.columns.add(key.only_column()?, "meta('key')".to_owned())?;
                KeyFormat::Bytes
            }
            Syntax::Avro => {
                avro::key(&mut key, self)?;
                self.columns.add(key.only_column()?, "to_json(meta('key'))".to_owned())?;
                KeyFormat::Avro
            }
            Syntax::Csv | Syntax::Delimited => {
                Fields::read(&mut key, self)?.of_key(&key, self)?;
                KeyFormat::Csv
            }
            Syntax::JsonLines => {
                return Err(key.block.needs("a format that gives one row, not jsonl"));
            }
        };
        self.format.message_key.format = Some(format);
        key.options.finish()
    }

    fn value(&mut self, mut value: Content, encoding: Option<&Node>) -> Result<()> {
        let label = encoding.map(encoding::label).transpose()?.flatten();
        match value.syntax {
            Syntax::Csv | Syntax::Delimited => {
                self.format.encoding = label;
                Fields::read(&mut value, self)?.of_value(&value, self)?;
            }
            Syntax::Json | Syntax::JsonLines => {
                line_end(value.options.take(self.version.key("NEWLINE", "newline")))?;
                (self.format.encoding, self.format.in_array) = (label, Some(false));
                (self.format.format, self.format.rows) = (Some(Format::Json), RowShape::Whole);
                self.whole(&value, "record")?;
            }
            Syntax::Avro => {
                avro::value(&mut value, self)?;
                (self.format.format, self.format.rows) = (Some(Format::Avro), RowShape::Whole);
                self.whole(&value, "record")?;
            }
            Syntax::Binary => self.whole(&value, "value")?,
        }
        value.options.finish()
    }

    /// The value is one field, for one column or else for a table that has one.
    fn whole(&mut self, value: &Content, field: &str) -> Result<()> {
        if value.columns.is_empty() {
            self.columns.rest = Some("*".to_owned());
            return Ok(());
        }
        self.columns.add(value.only_column()?, field.to_owned())
    }

    fn meta(&mut self, meta: Content) -> Result<()> {
        if meta.syntax != Syntax::Json {
            return Err(meta.block.needs("the format json"));
        }
        let document = if self.is_kafka { KAFKA_META } else { FILE_META };
        self.columns.add(meta.only_column()?, document.to_owned())?;
        meta.options.finish()
    }
}

impl<'a> Content<'a> {
    fn only_column(&self) -> Result<&Declared<'a>> {
        match &self.columns[..] {
            [column] => Ok(column),
            [] => Err(self.block.needs("a column")),
            [_, second, ..] => Err(second
                .node
                .error("this format gives one column, which holds the whole of it")
                .remedy("pick its fields out in the mapping, as in (j->>'id')::int")),
        }
    }
}

/// Rows end at any of the usual line ends, and at nothing else.
fn line_end(node: Option<&Node>) -> Result<()> {
    let usual = ["\n", "\r\n", "\r", "\\n", "\\r\\n", "\\r", "LF", "CRLF", "CR", ""];
    match node {
        Some(node) if node.position_in(&usual).is_err() => Err(node
            .key_error(format!("{} is supported only for LF, CRLF and CR", node.name()))
            .remedy("read the message as binary, and split it in the mapping")),
        _ => Ok(()),
    }
}

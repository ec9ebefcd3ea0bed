//! The formats csv and delimited: rows of fields, which go to their columns by position.

use rowfeed_model::Result;
use rowfeed_model::job::{Format, KeyOptions};

use super::{Content, Reader, Syntax, line_end};
use crate::document::{Content as Shape, Node, quoted};
use crate::gpss::identifiers;
use crate::sql;

#[derive(Default)]
pub struct Fields<'a> {
    delimiter: String,
    quote: Option<char>,
    escape: Option<char>,
    /// In place of the unquoted empty field.
    null: Option<String>,
    never_null: Vec<String>,
    fills_missing: Option<&'a Node>,
    /// What stands before the line end that ends a row.
    row_end: Option<&'a Node>,
}

impl<'a> Fields<'a> {
    pub(super) fn read(content: &mut Content<'a>, reader: &Reader) -> Result<Self> {
        let is_csv = content.syntax == Syntax::Csv;
        let mut take = |two, three| {
            let node = content.options.take_nullable(reader.version.key(two, three));
            // Empty text is not set, but a bare NULL is that word.
            node.filter(
                |node| !matches!(&node.content, Shape::Scalar { text, .. } if text.is_empty()),
            )
        };
        let (delimiter, quote) = (take("DELIMITER", "delimiter"), take("QUOTE", "quote"));
        let escape = take("ESCAPE", "escape");
        let mut fields = Self { quote: quote.map(Node::read).transpose()?, ..Self::default() };
        fields.delimiter = match delimiter {
            Some(node) => node.text()?.to_owned(),
            None if is_csv => ",".to_owned(),
            None => return Err(content.block.needs("a delimiter")),
        };
        if is_csv {
            fields.quote = fields.quote.or(Some('"'));
            fields.null =
                take("NULL_STRING", "null_string").map(Node::text).transpose()?.map(str::to_owned);
            let fill = take("FILL_MISSING_FIELDS", "fill_missing_fields");
            let is_filled = fill.map(Node::read).transpose()?.unwrap_or(false);
            fields.fills_missing = fill.filter(|_| is_filled);
            line_end(take("NEWLINE", "newline"))?;
            if let Some(node) = take("FORCE_NOT_NULL", "force_not_null") {
                fields.never_null = identifiers(node)?;
                let is_unknown =
                    |name: &&String| content.columns.iter().all(|it| it.name != **name);
                if let Some(name) = fields.never_null.iter().find(is_unknown) {
                    return Err(node.error(format!("{} is not a listed column", quoted(name))));
                }
            }
        } else {
            fields.row_end = take("EOL_PREFIX", "eol_prefix");
            fields.null = fields.quote.is_none().then(String::new);
        }
        if let Some(node) = escape {
            if fields.quote.is_none() {
                return Err(node
                    .key_error(format!("{} is supported only inside quotes", node.name()))
                    .remedy("name the quote character too, or take the escape out"));
            }
            // A doubled quote is always understood.
            fields.escape = Some(node.read()?).filter(|escape| Some(*escape) != fields.quote);
        }
        Ok(fields)
    }

    pub(super) fn of_value(self, value: &Content, reader: &mut Reader) -> Result<()> {
        if let Some(row_end) = self.row_end {
            return self.split_by_query(row_end, value, reader);
        }
        let format = &mut *reader.format;
        (format.format, format.header, format.as_text) = (Some(Format::Csv), Some(false), true);
        (format.delimiter, format.quote) = (Some(self.delimiter.clone()), self.quote());
        (format.escape, format.null) = (self.escape, self.null.clone());
        format.width = Some(value.columns.len()).filter(|width| *width > 0);
        format.allow_short_rows = self.fills_missing.is_some();
        if value.columns.is_empty() {
            refuse(self.fills_missing, "without a list of columns", "list the columns")?;
            reader.columns.rest = Some("*".to_owned());
        }
        self.add_columns(value, reader, |place| format!("column{place}"))
    }

    pub(super) fn of_key(self, key: &Content, reader: &mut Reader) -> Result<()> {
        refuse(self.row_end.or(self.fills_missing), "in a key", "take it out")?;
        if key.columns.is_empty() {
            return Err(key.block.needs("its columns"));
        }
        reader.format.message_key = KeyOptions {
            format: None,
            names: (1..=key.columns.len()).map(|place| format!("column{place}")).collect(),
            delimiter: Some(self.delimiter.clone()),
            quote: self.quote(),
            escape: self.escape,
            null: self.null.clone(),
        };
        // A key that is not such a row reaches the query as its bytes.
        reader.columns.demand(
            "json_typeof(to_json(meta('key'))) = 'object' OR coalesce(meta('key')::text, '') = ''",
            "the message's key does not have the fields that the job lists",
        );
        self.add_columns(key, reader, |place| format!("to_json(meta('key'))->>'column{place}'"))
    }

    /// Where fields may hold bare line ends, the message is read whole and the query takes it apart.
    fn split_by_query(&self, row_end: &Node, value: &Content, reader: &mut Reader) -> Result<()> {
        if self.quote.is_some() || reader.format.encoding.is_some() || value.columns.is_empty() {
            let remedy = "list the columns, and use neither quotes nor another encoding than UTF-8";
            return refuse(Some(row_end), "here", remedy);
        }
        let (prefix, width) = (row_end.text()?, value.columns.len());
        let last_end = sql::text(&format!("({})?\\n?$", regex::escape(prefix)));
        let delimiter = sql::text(if self.delimiter == "\\t" { "\t" } else { &self.delimiter });
        reader.columns.unnest = Some(format!(
            "unnest(string_to_array(regexp_replace(value::text, {last_end}, ''), {})) AS line",
            sql::text(&format!("{prefix}\n"))
        ));
        reader.columns.demand(
            &format!("json_array_length(string_to_array(line, {delimiter})) = {width}"),
            &format!("a row does not have {width} fields"),
        );
        self.add_columns(value, reader, |place| {
            format!("nullif(split_part(line, {delimiter}, {place}), '')")
        })
    }

    /// `field` reads the one at a place, from 1.
    fn add_columns(
        &self,
        content: &Content,
        reader: &mut Reader,
        field: impl Fn(usize) -> String,
    ) -> Result<()> {
        let null = sql::text(self.null.as_deref().unwrap_or_default());
        content.columns.iter().zip(1..).try_for_each(|(column, place)| {
            let value = match self.never_null.contains(&column.name) {
                true => format!("coalesce({}, {null})", field(place)),
                false => field(place),
            };
            reader.columns.add(column, value)
        })
    }

    /// It is always spelled out, so that nothing is left for detection to differ on.
    fn quote(&self) -> Option<String> {
        Some(self.quote.into_iter().collect())
    }
}

fn refuse(node: Option<&Node>, place: &str, remedy: &str) -> Result<()> {
    node.map_or(Ok(()), |node| {
        Err(node.key_error(format!("{} is not supported {place}", node.name())).remedy(remedy))
    })
}

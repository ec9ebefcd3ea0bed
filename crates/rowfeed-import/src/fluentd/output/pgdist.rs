//! fluent-plugin-pgdist: a table and a row from Ruby blocks, and files that mirror the tables.

use rowfeed_expr::Block;
use rowfeed_model::Result;
use rowfeed_model::job::{Export, Mapping, Mode, Output, WriteAs};
use rowfeed_model::sql::{Token, tokens};

use crate::document::{Node, quoted};
use crate::environment::has_reference;
use crate::fluentd::plugin::Plugin;
use crate::url::encode;

const DEFAULT_CURSOR_PATH: &str = r#"{|table| "/tmp/" + table + ".seq"}"#;
const EXPORT_KEYS: &[&str] = &[
    "file_format",
    "file_record_filter",
    "sequence_column",
    "sequnece_column",
    "sequence_moniker",
];

pub fn lower(plugin: &mut Plugin, notes: &mut Vec<String>) -> Result<Output> {
    plugin.tuning(&["file_write_limit"], notes);
    let table = plugin.require("table_moniker")?;
    let key = plugin.take("unique_column").map(|node| column(node.text()?, node)).transpose()?;
    Ok(Output {
        to: Some(url(plugin)?),
        table_block: Some(block(table)?),
        row_block: Some(block(plugin.require("insert_filter")?)?),
        mapping: mapping(plugin)?,
        mode: if key.is_some() { Mode::Dedupe } else { Mode::Append },
        key: key.into_iter().collect(),
        create: Some(false),
        strict: plugin.is_on("raise_exception")?,
        export: export(plugin, notes)?,
        ..Output::default()
    })
}

fn url(plugin: &mut Plugin) -> Result<String> {
    let user = encode(&plugin.required("username")?);
    let password = plugin.string("password")?.filter(|password| !password.is_empty());
    let password = password.map(|password| format!(":{}", encode(&password))).unwrap_or_default();
    let host = plugin.required("host")?;
    let (address, database) = (plugin.address(&host, 5432)?, plugin.required("database")?);
    Ok(format!("postgres://{user}{password}@{address}/{}", encode(&database)))
}

fn block(node: &Node) -> Result<String> {
    let text = node.opaque_text()?.trim();
    if !text.starts_with('{') && !text.starts_with("do") {
        return Err(node.needs("a Ruby block, such as {|record| …}"));
    }
    // A reference that is kept for later leaves a gap in the code.
    if !has_reference(text) {
        Block::check_syntax(text).map_err(|error| node.place.prefix(error))?;
    }
    Ok(text.to_owned())
}

fn mapping(plugin: &mut Plugin) -> Result<Vec<Mapping>> {
    let mut list = |alias, key| plugin.either(alias, key).map_or_else(|| plugin.require(key), Ok);
    let (columns, values) = (list("insert_columns", "columns")?, list("insert_values", "values")?);
    let (names, expressions) = (split(columns)?, split(values)?);
    if names.len() != expressions.len() {
        let (wanted, found) = (names.len(), expressions.len());
        return Err(values.needs(&format!("a value for each of {wanted} columns, and has {found}")));
    }
    let pair = |(name, value): (&str, &str)| {
        Ok(Mapping { column: column(name, columns)?, value: value.to_owned() })
    };
    names.into_iter().zip(expressions).map(pair).collect()
}

/// Splits SQL at the commas that stand outside quotes and brackets.
fn split(node: &Node) -> Result<Vec<&str>> {
    let text = node.opaque_text()?;
    let (mut items, mut start, mut at, mut depth) = (Vec::new(), 0, 0, 0_i32);
    for token in tokens(text) {
        match token {
            (Token::Unclosed, _) => return Err(node.error("a quote or comment is never closed")),
            (_, "(" | "[") => depth += 1,
            (_, ")" | "]") => depth -= 1,
            (_, ",") if depth == 0 => {
                items.push(text[start..at].trim());
                start = at + 1;
            }
            _ => {}
        }
        at += token.1.len();
    }
    items.push(text[start..].trim());
    if depth != 0 || items.contains(&"") {
        return Err(node.needs("SQL with a comma between items, and matching brackets"));
    }
    Ok(items)
}

fn column(text: &str, node: &Node) -> Result<String> {
    identifier(text).ok_or_else(|| node.error(format!("{} is not a column's name", quoted(text))))
}

/// The name that PostgreSQL reads in this text.
fn identifier(text: &str) -> Option<String> {
    if let Some(name) = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        return Some(name.replace("\"\"", "\""));
    }
    let is_word = text.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_alphanumeric() || "_$".contains(c));
    is_word.then(|| text.to_ascii_lowercase())
}

fn export(plugin: &mut Plugin, notes: &mut Vec<String>) -> Result<Option<Export>> {
    let Some(path) = plugin.take("file_moniker") else {
        plugin.tuning(EXPORT_KEYS, notes);
        return Ok(None);
    };
    let format = plugin.take("file_format");
    let write_as = match format.map_or(Ok("tsv"), Node::text)? {
        "json" => WriteAs::Json,
        "ltsv" => WriteAs::Ltsv,
        "msgpack" | "message_pack" => WriteAs::Msgpack,
        other => {
            let unknown = format.filter(|_| other != "tsv");
            notes.extend(unknown.map(|node| node.note("names no known format, which means tsv")));
            plugin.tuning(&["file_record_filter"], notes);
            WriteAs::Tsv
        }
    };
    let cursor = plugin.either("sequence_column", "sequnece_column");
    let cursor_path = plugin.take("sequence_moniker");
    Ok(Some(Export {
        path_block: block(path)?,
        write_as,
        row_block: plugin.take("file_record_filter").map(block).transpose()?,
        cursor: cursor.map_or(Ok("seq".to_owned()), |node| column(node.text()?, node))?,
        cursor_path_block: cursor_path.map_or(Ok(DEFAULT_CURSOR_PATH.to_owned()), block)?,
    }))
}

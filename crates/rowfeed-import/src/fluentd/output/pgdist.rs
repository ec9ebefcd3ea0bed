//! fluent-plugin-pgdist: a table and a row from Ruby blocks, and files that mirror the tables.

use regex::Regex;
use rowfeed_model::Result;
use rowfeed_model::job::{Export, Mapping, Mode, Output, WriteAs};

use crate::document::{Node, quoted};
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
        schema: schema(table, notes)?,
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
    match node.opaque_text()?.trim() {
        text if text.starts_with('{') || text.starts_with("do") => Ok(text.to_owned()),
        _ => Err(node.needs("a Ruby block, such as {|record| …}")),
    }
}

/// The schema that the block's own text puts before its names. A record can never choose one.
fn schema(node: &Node, notes: &mut Vec<String>) -> Result<Option<String>> {
    // A string that is a key, an argument or a comparand is no part of a name.
    let aside = r#"(?<aside>(?:\w\[|\]\[|\.\w+\??\(|[=!]=|when|,)\s*)?"#;
    let literal = r#"(?<text>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')(?<after>\s*(?:=>|[=!]=))?"#;
    let literals = Regex::new(&format!("{aside}{literal}")).ok();
    let code = node.opaque_text()?;
    let mut schemas: Vec<String> = (literals.iter())
        .flat_map(|literals| literals.captures_iter(code))
        .filter(|found| found.name("aside").or(found.name("after")).is_none())
        .filter_map(|found| {
            identifier(&found["text"].get(1..)?.split_once('.')?.0.replace('\\', ""))
        })
        .collect();
    schemas.sort();
    schemas.dedup();
    if let [first, second, ..] = &schemas[..] {
        let message = format!("this names two schemas, {} and {}", quoted(first), quoted(second));
        return Err(node.error(message).remedy("use `copy`, with a store for each schema"));
    }
    let remark = |schema: &String| format!("keeps all its tables in the schema {}", quoted(schema));
    notes.extend(schemas.first().map(|schema| node.note(&remark(schema))));
    Ok(schemas.pop())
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
    while let Some(c) = text[at..].chars().next() {
        depth += i32::from("([".contains(c)) - i32::from(")]".contains(c));
        if c == ',' && depth == 0 {
            items.push(text[start..at].trim());
            start = at + 1;
        }
        at += token_length(&text[at..]).ok_or_else(|| node.error("a quote is never closed"))?;
    }
    items.push(text[start..].trim());
    if depth != 0 || items.contains(&"") {
        return Err(node.needs("SQL with a comma between items, and matching brackets"));
    }
    Ok(items)
}

/// The length of the quoted text that `sql` starts with, or else of its first character.
fn token_length(sql: &str) -> Option<usize> {
    let enclosed = |mark: &str| Some(sql[mark.len()..].find(mark)? + 2 * mark.len());
    let is_tag = |tag: &&str| tag.chars().all(|c| c.is_alphabetic() || c == '_');
    let dollar_tag = || Some(sql.strip_prefix('$')?.split_once('$')?.0).filter(is_tag);
    if let Some(rest) = sql.strip_prefix(['E', 'e']).and_then(|rest| rest.strip_prefix('\'')) {
        let mut is_escaped = false;
        let end = rest.find(|c| {
            let was_escaped = is_escaped;
            is_escaped = c == '\\' && !was_escaped;
            c == '\'' && !was_escaped
        });
        Some(end? + 3)
    } else if sql.starts_with(['\'', '"']) {
        enclosed(&sql[..1])
    } else if let Some(tag) = dollar_tag() {
        enclosed(&format!("${tag}$"))
    } else {
        sql.chars().next().map(char::len_utf8)
    }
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

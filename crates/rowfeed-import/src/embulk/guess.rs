//! Completes a seed file with what was detected in its data.

use std::path::Path;

use rowfeed_model::job::{Format, FormatOptions, RowShape};
use rowfeed_model::time::TimeFormat;
use rowfeed_model::{DateOrder, DecimalMark, Error, Result, Spelling, Type};
use serde_json::{Map, Value, json};

use super::Parts;
use super::rows::ColumnType;
use crate::Overrides;
use crate::document::emit;
use crate::environment::Environment;

/// What was detected in a seed's files.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// `skip_lines` counts the lines above the header.
    pub format: FormatOptions,
    pub compression: Option<Compression>,
    pub columns: Vec<FoundColumn>,
}

#[derive(Clone, Debug, Default)]
pub struct FoundColumn {
    pub name: String,
    /// `None` if it held only NULL.
    pub ty: Option<Type>,
    /// Some of its values that came as text. A time's format is told from them.
    pub texts: Vec<String>,
    pub spelling: Spelling,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Bzip2,
    Zstd,
}

impl Compression {
    /// Only Embulk needs `decoders`, so a file's name is evidence enough.
    pub fn of_name(name: &str) -> Option<Self> {
        match name.rsplit_once('.')?.1.to_lowercase().as_str() {
            "gz" | "gzip" => Some(Self::Gzip),
            "bz2" | "bzip2" => Some(Self::Bzip2),
            "zst" | "zstd" => Some(Self::Zstd),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Yaml,
    Json,
}

/// The seed, with `decoders` and `parser` filled in. Whatever it already says stands.
pub fn guess(
    seed: &Path,
    overrides: &Overrides,
    findings: &Findings,
    syntax: Syntax,
) -> Result<String> {
    let root = crate::load(seed, overrides, Environment::Expand)?;
    Parts::of(&root)?.input.section("parser")?;
    let mut config: Map<String, Value> = root.child("config").unwrap_or(&root).read()?;
    let mut input = config.shift_remove("in").map_or_else(|| bare_input(&mut config), into_map);

    if let Some(compression) = findings.compression {
        let name = format!("{compression:?}").to_lowercase();
        input.entry("decoders").or_insert(json!([{"type": name}]));
    }
    let mut parser = input.shift_remove("parser").map(into_map).unwrap_or_default();
    for (key, value) in into_map(guess_parser(findings)?) {
        let is_given = key == "skip_header_lines" && parser.contains_key("header_line");
        // Null means "not detected", except that it turns quoting off.
        if !is_given && (!value.is_null() || key == "quote") {
            parser.entry(key).or_insert(value);
        }
    }
    input.insert("parser".to_owned(), parser.into());

    let mut completed = Map::from_iter([("in".to_owned(), input.into())]);
    completed.extend(config);
    completed.entry("out").or_insert(json!({}));
    Ok(match syntax {
        Syntax::Yaml => emit(&completed),
        Syntax::Json => format!("{:#}\n", Value::Object(completed)),
    })
}

fn bare_input(config: &mut Map<String, Value>) -> Map<String, Value> {
    let is_part = |(key, _): &(String, Value)| matches!(key.as_str(), "filters" | "out" | "exec");
    let input;
    (*config, input) = std::mem::take(config).into_iter().partition(is_part);
    input
}

fn into_map(value: Value) -> Map<String, Value> {
    if let Value::Object(map) = value { map } else { Map::new() }
}

fn guess_parser(findings: &Findings) -> Result<Value> {
    let options = &findings.format;
    let has_columns = options.rows != RowShape::Whole && !findings.columns.is_empty();
    let columns = has_columns.then(|| guess_columns(findings));
    let in_array = options.in_array == Some(true);
    Ok(match options.format {
        Some(Format::Msgpack) => json!({
            "type": "msgpack",
            "file_encoding": if in_array { "array" } else { "sequence" },
            "row_encoding": has_columns.then_some(options.rows),
            "columns": columns,
        }),
        Some(Format::Json) if options.rows != RowShape::Array => {
            json!({"type": "json", "flatten_json_array": in_array.then_some(true), "columns": columns})
        }
        Some(format @ (Format::Csv | Format::Tsv)) => {
            let quote = options.quote.as_deref().unwrap_or("\"");
            json!({
                "type": "csv",
                "charset": options.encoding.as_deref().unwrap_or("UTF-8"),
                "delimiter": options.delimiter.as_deref().unwrap_or(if format == Format::Tsv { "\t" } else { "," }),
                "quote": Some(quote).filter(|quote| !quote.is_empty()),
                "escape": options.escape.map_or(quote.to_owned(), String::from),
                "null_string": options.null,
                "comment_line_marker": options.comment,
                "trim_if_not_quoted": options.trim,
                "skip_header_lines": u64::from(options.skip_lines.unwrap_or(0)) + u64::from(options.header != Some(false)),
                "allow_extra_columns": options.allow_long_rows,
                "allow_optional_columns": options.allow_short_rows,
                "columns": columns,
            })
        }
        _ => {
            let error = Error::usage("none of the parsers msgpack, csv and json fits these files");
            return Err(error.remedy("`rowfeed guess` writes a native job for them"));
        }
    })
}

fn guess_columns(findings: &Findings) -> Vec<Value> {
    let options = &findings.format;
    let unnamed = options.rows == RowShape::Array || options.header == Some(false);
    let guess = |(index, found): (usize, &FoundColumn)| {
        let (ty, format) = guess_type(found);
        let mut column = into_map(json!({
            "index": (options.format == Some(Format::Msgpack)).then_some(index),
            "name": if unnamed { format!("c{index}") } else { found.name.clone() },
            "type": ty.to_string(),
            "format": format,
        }));
        column.retain(|_, value| !value.is_null());
        Value::Object(column)
    };
    findings.columns.iter().enumerate().map(guess).collect()
}

/// What Embulk's keys could not read back, such as a decimal comma, stays a string.
fn guess_type(column: &FoundColumn) -> (ColumnType, Option<String>) {
    let FoundColumn { texts: samples, spelling, .. } = column;
    let ty = match column.ty.as_ref().unwrap_or(&Type::TEXT) {
        Type::Bool => ColumnType::Boolean,
        Type::Int16
        | Type::Int32
        | Type::Int64
        | Type::Float32
        | Type::Float64
        | Type::Decimal(_)
            if spelling.decimal == Some(DecimalMark::Comma)
                && samples.iter().any(|s| s.contains([',', '.'])) =>
        {
            ColumnType::String
        }
        Type::Int16 | Type::Int32 | Type::Int64 => ColumnType::Long,
        Type::Float32 | Type::Float64 | Type::Decimal(_) => ColumnType::Double,
        Type::Json | Type::Array(_) => ColumnType::Json,
        Type::Date if samples.is_empty() => {
            return (ColumnType::Timestamp, Some("%Y-%m-%d".to_owned()));
        }
        Type::Timestamp { .. } if samples.is_empty() => ColumnType::Timestamp,
        Type::Date | Type::Timestamp { .. } => match time_format(samples, spelling.date_order) {
            Some(format) => return (ColumnType::Timestamp, Some(format)),
            None => ColumnType::String,
        },
        _ => ColumnType::String,
    };
    (ty, None)
}

/// The first usual format that reads every sample.
fn time_format(samples: &[String], order: Option<DateOrder>) -> Option<String> {
    let year_last =
        order.map(|order| if order == DateOrder::Dmy { "%d-%m-%Y" } else { "%m-%d-%Y" });
    let dates = ["%Y-%m-%d"].into_iter().chain(year_last);
    let dates = dates.flat_map(|date| ["-", "/", "."].map(|mark| date.replace('-', mark)));
    let clocks = ["%H:%M", "%H:%M:%S", "%H:%M:%S.%N"].into_iter().flat_map(|clock| {
        [" ", "T"]
            .into_iter()
            .flat_map(move |gap| ["", "%z", " %z"].map(|zone| format!("{gap}{clock}{zone}")))
    });
    let times: Vec<_> = std::iter::once(String::new()).chain(clocks).collect();
    let mut formats = dates.flat_map(|date| times.iter().map(move |time| format!("{date}{time}")));
    formats.find(|format| {
        TimeFormat::compile(format)
            .is_ok_and(|format| samples.iter().all(|sample| format.parse(sample).is_ok()))
    })
}

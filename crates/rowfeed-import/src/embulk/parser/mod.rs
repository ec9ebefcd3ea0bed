//! The parsers: how bytes become rows, and which columns a row has.

mod csv;
mod json;
mod msgpack;

use std::collections::HashSet;

use rowfeed_model::job::{Column, Format, FormatOptions, Job};
use rowfeed_model::time::EpochUnit;
use rowfeed_model::{Result, Type};

use super::rows::{ColumnType, Rows, Slot};
use super::times::Reading;
use super::{plugin_name, sql, unsupported_plugin};
use crate::document::{Node, Section, quoted};

const DEFAULT_TIME_FORMAT: &str = "%Y-%m-%d %H:%M:%S.%N %z";
const MAX_COLUMNS: usize = 4096;
/// The one column of a parser that lists none.
const RECORD: &str = "record";

pub fn lower(mut parser: Section, job: &mut Job, notes: &mut Vec<String>) -> Result<Rows> {
    let format = format(parser.require("type")?)?;
    let defaults = Reading::new(DEFAULT_TIME_FORMAT);
    let defaults = defaults
        .with(&mut parser, ["default_timestamp_format", "default_timezone", "default_date"])?;
    let columns = parser.list("columns");
    if let Some(excess) = columns.get(MAX_COLUMNS) {
        return Err(excess.error(format!("a parser can have at most {MAX_COLUMNS} columns")));
    }
    let columns = columns.iter().map(|node| Declared::read(node, &defaults));
    let mut columns = columns.collect::<Result<Vec<_>>>()?;
    if parser.flag("stop_on_invalid_record")? {
        job.max_rejects = Some(0);
    }
    job.format.format = Some(format);
    let mut rows = match format {
        Format::Msgpack => msgpack::lower(&mut parser, &mut columns, &mut job.format, notes)?,
        Format::Json => json::lower(&mut parser, &mut columns, &mut job.format, notes)?,
        _ => csv::lower(&mut parser, &mut columns, &mut job.format, notes)?,
    };
    let first_line = u64::from(job.format.skip_lines.unwrap_or(0)) + 1;
    rows.row_number = format!("(meta('line') - {first_line})");
    parser.tuning(&["newline"], notes);
    parser.finish()?;
    columns.iter().try_for_each(|column| column.rest.finish())?;
    Ok(rows)
}

/// What a parser that is not yet complete says of its files.
pub fn hints(mut parser: Section) -> Result<FormatOptions> {
    let format = parser.take("type").map(format).transpose()?;
    let mut options =
        FormatOptions { format, encoding: charset(&mut parser)?, ..FormatOptions::default() };
    options.delimiter = parser.read("delimiter")?;
    options.null = parser.read("null_string")?;
    options.comment = parser.read("comment_line_marker")?;
    let header_line = parser.read::<bool>("header_line")?.map(u32::from);
    if let Some(lines) = parser.read::<u32>("skip_header_lines")?.or(header_line) {
        (options.header, options.skip_lines) = (Some(lines > 0), lines.checked_sub(1));
    }
    msgpack::encodings(&mut parser, &mut options)?;
    Ok(options)
}

fn format(ty: &Node) -> Result<Format> {
    match plugin_name(ty)? {
        "msgpack" => Ok(Format::Msgpack),
        "csv" => Ok(Format::Csv),
        "json" => Ok(Format::Json),
        _ => Err(unsupported_plugin(ty, "parser", "rowfeed has the parsers msgpack, csv and json")),
    }
}

/// Java's name for an encoding, as a WHATWG label. Most are the same.
fn charset(parser: &mut Section) -> Result<Option<String>> {
    let label = |name: &str| match name.to_ascii_lowercase().as_str() {
        "utf-8" | "utf8" => None,
        "cp932" => Some("shift_jis".to_owned()),
        "euc_jp" => Some("euc-jp".to_owned()),
        "euc_kr" | "ms949" | "x-windows-949" => Some("euc-kr".to_owned()),
        "ms936" | "cp936" => Some("gbk".to_owned()),
        "ms950" | "cp950" => Some("big5".to_owned()),
        // Without a byte order mark, Java's UTF-16 is big-endian and the web's is not.
        "utf-16" => Some("utf-16be".to_owned()),
        other => Some(other.to_owned()),
    };
    Ok(parser.text("charset")?.and_then(label))
}

/// An entry of `columns`.
struct Declared<'a> {
    name: &'a str,
    ty: ColumnType,
    reading: Reading<'a>,
    index: Option<usize>,
    /// The keys that only some parsers know.
    rest: Section<'a>,
}

impl<'a> Declared<'a> {
    fn read(node: &'a Node, defaults: &Reading<'a>) -> Result<Self> {
        let mut rest = Section::of(node)?;
        let name = rest.require("name")?.text()?;
        let ty = rest.require("type")?.read()?;
        let reading = defaults.with(&mut rest, ["format", "timezone", "date"])?;
        Ok(Self { name, ty, reading, index: rest.read("index")?, rest })
    }
}

/// Makes each column a field of its name or, in rows that are arrays, of its position.
fn fields(columns: &[Declared], format: Format, by_position: bool) -> Result<Rows> {
    let (mut rows, mut names) = (Rows::default(), HashSet::new());
    for (position, column) in columns.iter().enumerate() {
        let mut name = column.name.to_owned();
        while !names.insert(name.clone()) {
            if !by_position {
                return Err(column
                    .rest
                    .node
                    .error(format!("`columns` lists {} twice", quoted(&name))));
            }
            name = format!("{name}_{position}");
        }
        let mut value = sql::name(&name);
        let index = by_position.then(|| column.index.unwrap_or(position));
        let mut field = Column { name, index, ty: Some(column.ty.native()), ..Column::default() };
        let reading = &column.reading;
        match column.ty {
            ColumnType::Timestamp if reading.supplies_date() => {
                (field.ty, value) = (Some(Type::TEXT), reading.sql(&value));
            }
            ColumnType::Timestamp => {
                field.format = Some(reading.format.to_owned());
                field.zone = reading.zone.map(str::to_owned);
                field.epoch =
                    reading.epoch().or((format == Format::Msgpack).then_some(EpochUnit::Seconds));
            }
            // Only CSV parses text as JSON. Elsewhere a string stays a string.
            ColumnType::Json if format != Format::Csv => {
                (field.ty, value) = (None, format!("to_json({value})"))
            }
            _ => {}
        }
        rows.fields.push(field);
        rows.slots.push(Slot::new(column.name, column.ty, value));
    }
    Ok(rows)
}

fn whole_records() -> Rows {
    let field = Column { name: RECORD.to_owned(), ty: Some(Type::Json), ..Column::default() };
    let slot = Slot::new(RECORD, ColumnType::Json, sql::name(RECORD));
    Rows { fields: vec![field], slots: vec![slot], ..Rows::default() }
}

//! Tells an input's format: from the options, else from its name, else from its content.

use std::path::Path;

use rowfeed_model::job::{Format, FormatOptions, RowShape};
use rowfeed_model::{Error, Result};

use crate::{Layout, csv, json, lines, ltsv, message, msgpack, text, transcode, whole};

/// Whether the head of an input is all that there will ever be of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Head {
    Whole,
    Partial,
}

/// How files start that people take for tables, and that rowfeed does not read.
const FOREIGN: [(&[u8], &str); 8] = [
    (b"PK\x03\x04", "a zip archive, such as an Excel workbook (xlsx)"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook (xls) or another Office document"),
    (b"PAR1\x15", "a Parquet file"),
    (b"Obj\x01", "an Avro file"),
    (b"SQLite format 3\0", "a SQLite database"),
    (b"%PDF-", "a PDF document"),
    (b"\xfd7zXZ\0", "compressed with xz"),
    (b"<?xml", "an XML document"),
];

/// Finds the mistakes in `options`, before anything is read.
pub fn check(options: &FormatOptions) -> Result<()> {
    transcode::named_encoding(options)?;
    message::refuse_options(options)?;
    lines::check(options)?;
    csv::check(options)
}

/// The layout of the input that starts with `head`, or `None` while it holds no whole record.
pub fn detect(
    head: &[u8],
    extent: Head,
    name: &str,
    options: &FormatOptions,
) -> Result<Option<Layout>> {
    if options.format.is_none()
        && let Some((_, what)) = FOREIGN.iter().find(|(magic, _)| head.starts_with(magic))
    {
        return Err(unknown_format(format!("the input is {what}, which rowfeed does not read")));
    }
    let declared = declared_format(name, options);
    if !matches!(declared, Some(Format::Msgpack | Format::Bytes)) && is_unmarked_utf16(head) {
        let order = if head.starts_with(b"\0") { "be" } else { "le" };
        return Err(Error::fatal("the input looks like UTF-16 without a byte order mark")
            .remedy(format!("pass --encoding utf-16{order}, or --format msgpack if it is that")));
    }
    let lines = if extent == Head::Whole { head } else { text::whole_lines(head) };
    let layout = match declared.or_else(|| format_of_content(head, lines, options)) {
        Some(Format::Json) => json::detect(head, options),
        Some(Format::Msgpack) => msgpack::detect(head, options),
        Some(Format::Ltsv) => Some(ltsv::detect(options)),
        Some(Format::Regexp | Format::Lines) => Some(lines::detect(options)?),
        Some(Format::Bytes) => Some(whole::detect(options)?),
        Some(Format::Avro) => return Err(unknown_format("Avro is read only from Kafka messages")),
        None if lines.contains(&0) => {
            return Err(unknown_format("the input is binary, and is not msgpack records"));
        }
        format @ (Some(Format::Csv | Format::Tsv) | None) => {
            csv::detect(lines, extent, format, options)?
        }
    };
    Ok(layout.filter(|layout| layout.first_record(&head[layout.body_start..], extent).is_some()))
}

/// The format that the options or the name's extension state.
pub(crate) fn declared_format(name: &str, options: &FormatOptions) -> Option<Format> {
    options.format.or_else(|| {
        let name = name.to_ascii_lowercase();
        let packed = [".gz", ".zst", ".bz2"].iter().find_map(|suffix| name.strip_suffix(suffix));
        match Path::new(packed.unwrap_or(&name)).extension()?.to_str()? {
            "json" | "jsonl" | "ndjson" => Some(Format::Json),
            "msgpack" | "mpk" => Some(Format::Msgpack),
            "csv" => Some(Format::Csv),
            "tsv" | "tab" => Some(Format::Tsv),
            "ltsv" => Some(Format::Ltsv),
            _ => None,
        }
    })
}

/// Nearly any text can be read as CSV, so that is left for [`csv::detect`] to prove.
fn format_of_content(head: &[u8], lines: &[u8], options: &FormatOptions) -> Option<Format> {
    let most_lines = |fits: fn(&[u8]) -> bool| {
        let votes = text::filled_lines(lines).take(20).map(|line| fits(&lines[line]));
        let votes: Vec<bool> = votes.collect();
        !votes.is_empty() && votes.iter().filter(|fits| **fits).count() * 2 >= votes.len()
    };
    if options.delimiter.is_some() || options.header.is_some() || !options.names.is_empty() {
        Some(Format::Csv)
    } else if msgpack::starts(head) {
        Some(Format::Msgpack)
    } else if options.rows != RowShape::Map
        || json::starts(head)
        || most_lines(|line| line.trim_ascii().starts_with(b"{\""))
    {
        Some(Format::Json)
    } else {
        most_lines(ltsv::is_record).then_some(Format::Ltsv)
    }
}

fn is_unmarked_utf16(head: &[u8]) -> bool {
    matches!(head, [1..128, 0, 1..128, 0, ..] | [0, 1..128, 0, 1..128, ..])
}

pub(crate) fn unknown_format(cause: impl Into<String>) -> Error {
    Error::fatal(cause).remedy(
        "save it as CSV or JSON; if it is in a format that rowfeed reads, say which with \
         --format json, msgpack, csv, tsv, ltsv or lines",
    )
}

//! A tail's `<parse>`, or the flat keys that older configs have in its place.

use rowfeed_model::Result;
use rowfeed_model::job::{Format, FormatOptions, Job};
use rowfeed_model::time::EpochUnit;

use crate::document::{Node, quoted};
use crate::fluentd::plugin::{self, Plugin, unsupported};
use crate::fluentd::step::{Change, Step};
use crate::fluentd::{regexp, time};
use crate::sql;

const KNOWN: &str = "json, ltsv, csv, tsv, regexp, none, apache, apache2 and nginx";
const ACCESS_LOG_TIME: &str = "%d/%b/%Y:%H:%M:%S %z";

/// What a kind of parser presets.
#[derive(Default)]
struct Parser {
    format: FormatOptions,
    /// The fields, where every record has the same.
    names: Vec<String>,
    time_key: Option<&'static str>,
    time_format: Option<&'static str>,
    steps: Vec<Step>,
}

/// Sets the job's format. Gives the steps that convert values, and the change that sets the time.
pub fn lower(
    source: &mut Plugin,
    job: &mut Job,
    notes: &mut Vec<String>,
) -> Result<(Vec<Step>, Change)> {
    let mut section = source.part("<parse>")?;
    let (kind, keys) = match &mut section {
        Some(section) => (section.kind(notes)?, section),
        None => (source.take("format").ok_or_else(|| source.node.needs("a <parse>"))?, source),
    };
    keys.tuning(&["json_parser", "parser_type", "stream_buffer_size", "timeout"], notes);
    let Parser { format, names, time_key, time_format, mut steps } = preset(kind, keys)?;
    job.format = FormatOptions { encoding: job.format.encoding.take(), ..format };
    let zone = time::zone(keys)?.unwrap_or_else(time::local_zone);
    job.zone = Some(zone.clone()).filter(|zone| zone != time::UTC);

    steps.push(nulls(keys, &names)?);
    if let Some(types) = keys.take("types") {
        let convert = |(name, ty): (String, String)| {
            converted(&sql::name(&name), &ty, &zone, types).map(|value| (name, value))
        };
        steps.push(setting(plugin::pairs(types)?.into_iter().map(convert).collect::<Result<_>>()?));
    }

    let kinds = [("string", false), ("unixtime", true), ("float", true)];
    let is_number = keys.choose("time_type", &kinds)? == Some(true);
    let time_format = time::format(keys)?.or(time_format).filter(|_| !is_number);
    let time_key = keys.text("time_key")?.or(time_key).filter(|key| !matches!(*key, "" | "nil"));
    let is_kept = keys.is_on("keep_time_key")?;
    let time = time_key.map(|key| time::parsed(&sql::name(key), time_format, &zone));
    let event = Change {
        time: Some(time.map_or("now()".to_owned(), |time| format!("coalesce({time}, now())"))),
        remove: Vec::from_iter(time_key.filter(|_| !is_kept).map(str::to_owned)),
        ..Change::default()
    };
    section.map_or(Ok(()), |section| section.finish())?;
    Ok((steps, event))
}

fn preset(kind: &Node, keys: &mut Plugin) -> Result<Parser> {
    let plain = |format, time_key| {
        let as_text = matches!(format, Format::Ltsv | Format::Csv | Format::Tsv | Format::Regexp);
        let format = FormatOptions { format: Some(format), as_text, ..FormatOptions::default() };
        Parser { format, time_key, ..Parser::default() }
    };
    let matching = |regex: regex::Regex| {
        let mut parser = plain(Format::Regexp, Some("time"));
        parser.names = regex.capture_names().flatten().map(str::to_owned).collect();
        parser.format.pattern = Some(regex.as_str().to_owned());
        if parser.names.is_empty() {
            Err(kind.error("the pattern names no group"))
        } else {
            Ok(parser)
        }
    };
    Ok(match kind.text()? {
        "json" => {
            let mut parser = plain(Format::Json, Some("time"));
            parser.format.in_array = Some(false);
            parser
        }
        "ltsv" => plain(Format::Ltsv, Some("time")),
        "none" => {
            let mut parser = plain(Format::Lines, None);
            parser.format.names.extend(keys.string("message_key")?);
            parser
        }
        name @ ("csv" | "tsv") => {
            let (format, delimiter) =
                if name == "csv" { (Format::Csv, ",") } else { (Format::Tsv, "\t") };
            let mut parser = plain(format, None);
            parser.names = plugin::words(keys.require("keys")?)?;
            parser.format = FormatOptions {
                names: parser.names.clone(),
                delimiter: Some(keys.text("delimiter")?.unwrap_or(delimiter).to_owned()),
                quote: (format == Format::Tsv).then(String::new),
                allow_short_rows: true,
                allow_long_rows: true,
                ..parser.format
            };
            parser
        }
        "regexp" => matching(regexp::read(keys.require("expression")?)?)?,
        text if text.starts_with('/') => matching(regexp::read(kind)?)?,
        name @ ("apache" | "apache2" | "nginx") => {
            let parser = matching(regexp::compile(&access_log(name))?)?;
            let steps = Vec::from_iter((name == "apache2").then(apache2_values));
            Parser { time_format: Some(ACCESS_LOG_TIME), steps, ..parser }
        }
        _ => return Err(unsupported(kind, "parser", KNOWN)),
    })
}

/// The combined log format, under the field names that each parser gives it.
fn access_log(parser: &str) -> String {
    let (client, extra) = match parser {
        "nginx" => (r"(?<remote>\S*) (?<host>\S*)", r#"(?:\s+(?<http_x_forwarded_for>\S+))?"#),
        _ => (r"(?<host>\S*) \S*", ""),
    };
    let text = r#"(?:[^"\\]|\\.)*"#;
    let request = format!(r#""(?<method>\S+)(?: +(?<path>{text}?)(?: +[^\s"]*)?)?""#);
    let browser = format!(r#"(?: "(?<referer>{text})" "(?<agent>{text})"{extra})?"#);
    format!(
        r"^{client} (?<user>\S*) \[(?<time>[^\]]*)\] {request} (?<code>\S*) (?<size>\S*){browser}$"
    )
}

/// In apache2's records, `-` is NULL and the status and size are numbers.
fn apache2_values() -> Step {
    let value = |name: &str| {
        let value = format!("nullif({}, '-')", sql::name(name));
        let is_number = matches!(name, "code" | "size");
        (name.to_owned(), if is_number { sql::cast(&value, "bigint") } else { value })
    };
    setting(["host", "user", "code", "size", "referer", "agent"].map(value).into())
}

fn nulls(keys: &mut Plugin, names: &[String]) -> Result<Step> {
    if names.is_empty() {
        let remedy = "it works with the parsers regexp, csv and tsv";
        keys.refuse(&["null_value_pattern"], remedy)?;
        keys.refuse_on(&["null_empty_string"], remedy)?;
    }
    let pattern = keys.take("null_value_pattern").map(regexp::read).transpose()?;
    let mut patterns = Vec::from_iter(pattern.map(|pattern| format!("(?:{pattern})")));
    patterns.extend(keys.is_on("null_empty_string")?.then(|| r"\A\z".to_owned()));
    let pattern = sql::text(&patterns.join("|"));
    let nulled = |name: &String| {
        let field = sql::name(name);
        (name.clone(), format!("CASE WHEN {field} !~ {pattern} THEN {field} END"))
    };
    Ok(setting(names.iter().filter(|_| !patterns.is_empty()).map(nulled).collect()))
}

/// `ty` is an entry of `types`, such as `integer` or `time:%d/%m/%Y`.
fn converted(field: &str, ty: &str, zone: &str, types: &Node) -> Result<String> {
    let (ty, option) = ty.split_once(':').map_or((ty, None), |(ty, option)| (ty, Some(option)));
    let text = sql::cast(field, "text");
    let filled = format!("nullif({text}, '')");
    Ok(match ty {
        "string" => text,
        "integer" => sql::cast(&filled, "bigint"),
        "float" => sql::cast(&filled, "double precision"),
        "bool" => format!("lower({text}) IN ('true', 'yes', '1')"),
        "array" => format!("string_to_array({text}, {})", sql::text(option.unwrap_or(","))),
        "time" => {
            let format = option.filter(|option| option.contains('%'));
            sql::to_epoch(&time::parsed(&filled, format, zone), EpochUnit::Seconds)
        }
        _ => {
            let error = types.error(format!("unknown type {}", quoted(ty)));
            return Err(error.remedy("use string, integer, float, bool, array or time"));
        }
    })
}

fn setting(set: Vec<(String, String)>) -> Step {
    Step::Change(Change { set, ..Change::default() })
}

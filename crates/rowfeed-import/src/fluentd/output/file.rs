//! The outputs `file` and `stdout`.

use rowfeed_model::Result;
use rowfeed_model::job::WriteAs;
use rowfeed_model::time::{EpochUnit, TimeFormat};

use super::Sink;
use crate::document::Node;
use crate::fluentd::plugin::{self, Plugin, unsupported};
use crate::fluentd::step::{TAG, TIME};
use crate::fluentd::time;
use crate::sql;

const DAY: u64 = 86400;

pub fn stdout(plugin: &mut Plugin, notes: &mut Vec<String>) -> Result<Sink> {
    plugin.choose("output_type", &[("json", ())])?;
    Ok(Sink::stream("-".to_owned(), format(plugin, notes)?.or(Some(WriteAs::Log))))
}

pub fn lower(plugin: &mut Plugin, notes: &mut Vec<String>) -> Result<Sink> {
    plugin.refuse(&["symlink_path"], "take it out: the file itself is always up to date")?;
    if let Some(node) = plugin.take("compress").filter(|node| node.text() != Ok("text")) {
        return Err(node
            .key_error("`compress` is not supported")
            .remedy("compress past files later"));
    }
    let node = plugin.require("path")?;
    let path = node.opaque_text()?;
    let slices = Slices::read(plugin)?;
    let index = if plugin.is_on("append")? { "" } else { "_0" };
    let suffix = plugin.string("path_suffix")?.unwrap_or_else(|| ".log".to_owned());
    let suffix = if plugin.switch("add_path_suffix")? == Some(false) { "" } else { &suffix };
    let given = plugin.text("time_slice_format")?;
    let stamp = given.unwrap_or_else(|| slices.format());
    let name = if path.contains('*') {
        path.replace('*', &format!("{stamp}{index}"))
    } else if stamp.is_empty() || (given.is_none() && path.contains('%')) {
        format!("{path}{index}{suffix}")
    } else {
        format!("{path}.{stamp}{index}{suffix}")
    };
    let to = format!("file://{}", template(&name, &slices, node)?);
    Ok(Sink::stream(to, format(plugin, notes)?.or(Some(WriteAs::Tagged))))
}

fn format(plugin: &mut Plugin, notes: &mut Vec<String>) -> Result<Option<WriteAs>> {
    let mut section = plugin.part("<format>")?;
    let kind = match &mut section {
        Some(section) => Some(section.kind(notes)?),
        None => plugin.take("format"),
    };
    let Some(kind) = kind else { return Ok(None) };
    let write_as = match kind.text()? {
        "json" => WriteAs::Json,
        "ltsv" => WriteAs::Ltsv,
        "msgpack" => WriteAs::Msgpack,
        "out_file" => WriteAs::Tagged,
        "stdout" => WriteAs::Log,
        _ => return Err(unsupported(kind, "format", "out_file, stdout, json, ltsv and msgpack")),
    };
    section.map_or(Ok(()), |section| section.finish())?;
    Ok(Some(write_as))
}

/// The stretches of time that each get a file.
struct Slices {
    seconds: Option<u64>,
    zone: String,
}

impl Slices {
    /// Looks at the few keys of `<buffer>` that name files. The others only tune.
    fn read(plugin: &mut Plugin) -> Result<Self> {
        let zone = time::zone(&mut Plugin::of(plugin.node)?)?.unwrap_or_else(time::local_zone);
        let Some(node) = plugin.node.child("<buffer>") else {
            let is_given = plugin.node.child("time_slice_format").is_some();
            return Ok(Self { seconds: Some(if is_given { 1 } else { DAY }), zone });
        };
        let mut buffer = Plugin::of(node)?;
        let keys = buffer.argument().map(plugin::words).transpose()?;
        let seconds = buffer.take("timekey").map(plugin::seconds).transpose()?;
        let seconds = seconds.map_or(DAY, |seconds| (seconds as u64).max(1));
        let zone = if buffer.is_on("timekey_use_utc")? { time::UTC.to_owned() } else { zone };
        Ok(Self {
            seconds: keys
                .is_none_or(|keys| keys.iter().any(|key| key == "time"))
                .then_some(seconds),
            zone: buffer.take("timekey_zone").map_or(Ok(zone), time::named_zone)?,
        })
    }

    fn format(&self) -> &'static str {
        match self.seconds {
            None => "",
            Some(..60) => "%Y%m%d%H%M%S",
            Some(..3600) => "%Y%m%d%H%M",
            Some(..DAY) => "%Y%m%d%H",
            Some(_) => "%Y%m%d",
        }
    }

    /// When an event's slice starts.
    fn start(&self) -> String {
        match self.seconds {
            None | Some(1 | 60 | 3600 | DAY) => TIME.to_owned(),
            Some(length) => {
                let seconds = sql::to_epoch(TIME, EpochUnit::Seconds);
                sql::from_epoch(&format!("{seconds} / {length} * {length}"), EpochUnit::Seconds)
            }
        }
    }
}

/// Respells a path's `%Y`, `${tag}`, `${tag[0]}` and `${field}`.
fn template(mut path: &str, slices: &Slices, node: &Node) -> Result<String> {
    let mut out = String::new();
    while let Some(start) = [path.find('%'), path.find("${")].into_iter().flatten().min() {
        out += &path[..start];
        path = &path[start..];
        let value = if let Some(rest) = path.strip_prefix("${") {
            let name;
            (name, path) =
                rest.split_once('}').ok_or_else(|| node.error("a `${` is never closed"))?;
            placeholder(name).ok_or_else(|| node.error(format!("${{{name}}} is not supported")))?
        } else {
            // A value may not hold a `/`, so each folder's directives stand alone.
            let mut rest = path;
            while let Some(directive) = rest.strip_prefix('%') {
                let letter = directive.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
                rest = letter.get(1..).unwrap_or_default();
            }
            let format;
            (format, path) = path.split_at(path.len() - rest.len());
            TimeFormat::compile(format).map_err(|error| node.locate(error))?;
            format!(
                "{} | strftime({}, {})",
                slices.start(),
                sql::text(format),
                sql::text(&slices.zone)
            )
        };
        out += &format!("{{{{ {value} }}}}");
    }
    Ok(out + path)
}

fn placeholder(name: &str) -> Option<String> {
    if let Some(index) = name.strip_prefix("tag[").and_then(|rest| rest.strip_suffix(']')) {
        let index = i16::from(index.parse::<i8>().ok()?);
        return Some(format!("split_part({TAG}, '.', {})", index + i16::from(index >= 0)));
    }
    let is_field = !name.is_empty() && name != "chunk_id" && !name.contains(['$', '`']);
    if name == "tag" { Some(TAG.to_owned()) } else { is_field.then(|| format!("`{name}`")) }
}

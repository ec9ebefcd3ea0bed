//! A rejected record, for people to read. msgpack is shown as JSON, and so an event as
//! `[tag, time, record]`.

use bumpalo::Bump;
use rowfeed_format::{Head, event};
use rowfeed_model::job::{Format, FormatOptions, RowShape};
use rowfeed_model::source::Decoder;
use rowfeed_model::{Value, json};

const BYTES_SHOWN: usize = 300;

/// Its start, on one line.
pub fn record(record: &[u8]) -> String {
    let json = unpacked(record);
    let whole = json.as_ref().map_or(record, String::as_bytes);
    let start = &whole[..whole.len().min(BYTES_SHOWN)];
    format!("{}{}", super::bytes(start), if start.len() < whole.len() { "…" } else { "" })
}

/// A binary record as one line of JSON, if it has such a form.
pub fn unpacked(record: &[u8]) -> Option<String> {
    of_json_event(record).or_else(|| of_msgpack(record))
}

/// Text that is not valid JSON is shown as a string.
fn of_json_event(record: &[u8]) -> Option<String> {
    let (tag, time, text) = event::json_parts(record)?;
    let text = String::from_utf8_lossy(text);
    let sent = if json::is_valid(&text) { Value::Json(&text) } else { Value::Text(&text) };
    let arena = Bump::new();
    let [tag, time, sent] =
        [Value::Text(tag), Value::Instant(time), sent].map(|it| json::to_text(it, &arena).ok());
    Some(format!("[{},{},{}]", tag?, time?, sent?))
}

/// Only one whole map or array counts, which no line of text is likely to spell.
fn of_msgpack(record: &[u8]) -> Option<String> {
    let options = FormatOptions {
        format: Some(Format::Msgpack),
        rows: RowShape::Whole,
        in_array: Some(false),
        ..FormatOptions::default()
    };
    let layout = rowfeed_format::detect(record, Head::Whole, "", &options).ok()??;
    let (arena, mut text) = (Bump::new(), None);
    layout.decode(record, &arena, &mut |span, fields| {
        if let (true, Ok([field])) = (span.len() == record.len(), fields) {
            text = json::to_text(field.value, &arena).ok();
        }
    });
    text.filter(|text| text.starts_with(['{', '['])).map(str::to_owned)
}

//! A rejected record, for people to read.

use bumpalo::Bump;
use rowfeed_format::Head;
use rowfeed_model::job::{Format, FormatOptions, RowShape};
use rowfeed_model::json;
use rowfeed_model::source::Decoder;

const BYTES_SHOWN: usize = 300;

/// Its start, on one line.
pub fn record(record: &[u8]) -> String {
    let json = unpacked(record);
    let whole = json.as_ref().map_or(record, String::as_bytes);
    let start = &whole[..whole.len().min(BYTES_SHOWN)];
    format!("{}{}", super::bytes(start), if start.len() < whole.len() { "…" } else { "" })
}

/// The record as JSON, if it is just one msgpack map or array. An event is `[tag, time, record]`.
pub fn unpacked(record: &[u8]) -> Option<String> {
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

//! Reads inputs as a source does, and holds every one of them to the crate's two rules.
#![cfg(test)]

mod avro;
mod csv;
mod damage;
mod detect;
mod event;
mod json;
mod lines;
mod ltsv;
mod message;
mod msgpack;
mod transcode;

use std::ops::Range;

use bumpalo::Bump;
use rowfeed_format::{Head, Layout, Tail, detect};
use rowfeed_model::job::FormatOptions;
use rowfeed_model::source::Decoder;
use rowfeed_model::{Field, Value};

/// A record's place, and its fields as `name=value`, or `!` and its flaw.
type Record = (Range<usize>, String);

fn show(field: &Field) -> String {
    let value = match field.value {
        Value::Null => "NULL".to_owned(),
        Value::Int(number) => number.to_string(),
        Value::Text(text) | Value::Untyped(text, _) => text.to_owned(),
        Value::Json(json) => format!("json:{json}"),
        Value::Instant(time) => format!("{}s+{}ns", time.seconds, time.nanos),
        other => format!("{other:?}"),
    };
    format!("{}={value}", field.name)
}

fn decode(layout: &Layout, bytes: &[u8], offset: usize) -> Vec<Record> {
    let mut records = Vec::new();
    layout.decode(bytes, &Bump::new(), &mut |span, fields| {
        let text = match fields {
            Ok(fields) => fields.iter().map(show).collect::<Vec<_>>().join("|"),
            Err(flaw) => format!("!{flaw}"),
        };
        records.push((offset + span.start..offset + span.end, text));
    });
    records
}

/// Reads `input` as it arrives up to each of `arrivals` in turn. Also gives the lines it counted.
fn stream(
    layout: &Layout,
    input: &[u8],
    arrivals: impl Iterator<Item = usize>,
) -> (Vec<Record>, u64) {
    let (mut records, mut lines, mut at) = (Vec::new(), 0, layout.body_start());
    for end in arrivals.chain([input.len()]) {
        while let Ok(length @ 1..) = layout.cut(&input[at..end.max(at)]) {
            records.extend(decode(layout, &input[at..at + length], at));
            lines += layout.lines(&input[at..at + length]);
            at += length;
        }
        let rest = &input[at..end.max(at)];
        assert_ne!(layout.tail(rest), Tail::Closed, "left uncut: {}", rest.escape_ascii());
    }
    let rest = decode(layout, &input[at..], at);
    let tail = layout.tail(&input[at..]);
    assert!(at == input.len() || rest.is_empty() == (tail == Tail::Nothing), "{tail:?}: {rest:?}");
    records.extend(rest);
    (records, lines + layout.lines(&input[at..]))
}

/// The records of `input`, once they have proved the same at every cut, and each alone.
fn records(layout: &Layout, input: &[u8]) -> Vec<Record> {
    let (start, shown) = (layout.body_start(), input.escape_ascii());
    let whole = (decode(layout, &input[start..], start), layout.lines(&input[start..]));
    assert_eq!(stream(layout, input, start..input.len()), whole, "byte by byte: {shown}");
    for split in start..input.len() {
        assert_eq!(stream(layout, input, [split].into_iter()), whole, "split at {split}: {shown}");
    }
    let restored = Layout::restore(&layout.saved(), &FormatOptions::default()).unwrap();
    for record in &whole.0 {
        let alone = decode(&restored, &input[record.0.clone()], record.0.start);
        assert_eq!(alone, std::slice::from_ref(record), "alone: {shown}");
    }
    whole.0
}

fn layout(name: &str, input: impl AsRef<[u8]>, options: &FormatOptions) -> Layout {
    detect(input.as_ref(), Head::Whole, name, options).unwrap().unwrap()
}

fn refusal(name: &str, input: impl AsRef<[u8]>) -> String {
    detect(input.as_ref(), Head::Whole, name, &FormatOptions::default()).unwrap_err().to_string()
}

/// An expected flaw is `!` and any part of its reason.
#[track_caller]
fn expect_with(name: &str, input: impl AsRef<[u8]>, options: &FormatOptions, expected: &[&str]) {
    let input = input.as_ref();
    let detected = layout(name, input, options);
    let found = records(&detected, input);
    let abridge = |(index, (_, text)): (usize, &Record)| match expected.get(index) {
        Some(flaw)
            if text.starts_with('!')
                && flaw.strip_prefix('!').is_some_and(|part| text.contains(part)) =>
        {
            (*flaw).to_owned()
        }
        _ => text.clone(),
    };
    let texts: Vec<_> = found.iter().enumerate().map(abridge).collect();
    assert_eq!(texts, expected, "{}", input.escape_ascii());

    let start = detected.body_start();
    let first = detected.first_record(&input[start..], Head::Whole).unwrap();
    assert_eq!(start + first.start..start + first.end, found[0].0);
    let guessed = layout("unnamed", input, &detected.options());
    assert_eq!(decode(&guessed, &input[guessed.body_start()..], guessed.body_start()), found);
}

#[track_caller]
fn expect(name: &str, input: impl AsRef<[u8]>, expected: &[&str]) {
    expect_with(name, input, &FormatOptions::default(), expected);
}

/// What is left of `input` once all that can be cut is.
fn tail(name: &str, input: impl AsRef<[u8]>) -> Tail {
    let layout = layout(name, &input, &FormatOptions::default());
    let body = &input.as_ref()[layout.body_start()..];
    layout.tail(&body[layout.cut(body).unwrap()..])
}

//! Events, as listeners write them and the engine reads them.

use rowfeed_format::{Layout, event};
use rowfeed_model::job::FormatOptions;
use rowfeed_model::source::Decoder;
use rowfeed_model::time::Timestamp;

use crate::decode;

const TIME: Timestamp = Timestamp { seconds: 1_700_000_000, nanos: 5 };
const PACKED: &[u8] = b"\x82\xa1a\x01\xa2ip\xa1x";

fn event_of(write_record: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::new();
    event::write_head("app", TIME, &mut out);
    write_record(&mut out);
    out
}

fn samples() -> Vec<(Vec<u8>, &'static str)> {
    let packed = |record: &[u8]| event_of(|out| out.extend(record));
    let json = |text: &[u8]| event_of(|out| event::write_json_record(text, out));
    let amended = |mut event: Vec<u8>| {
        event::amend(0, &[("a", None), ("ip", Some("::1"))], &mut event);
        event
    };
    vec![
        (packed(PACKED), "a=1|ip=x"),
        (json(br#"{"a":[1, 2]}"#), "a=json:[1, 2]"),
        (amended(packed(PACKED)), "ip=::1"),
        (amended(json(br#"{"ip":"forged","a":1,"b":2}"#)), "b=2|ip=::1"),
        (packed(b"\x91\x01"), "!the record is an array, not a map"),
        (amended(packed(b"\xc0")), "!the record is nil, not a map"),
        (packed(b"\x82\xa1a\xa1\xff\xa1b\x01"), "!column \"a\": a string is not valid UTF-8"),
        (json(br#"{"a":1} {"a":2}"#), "!invalid JSON at byte 9 of the record: trailing characters"),
        (json(b""), "!\"\" is not JSON"),
        (
            event_of(|out| event::write_unreadable_record(b"\x82\xa1", out)),
            "!the record is binary data, not a map",
        ),
        (b"\x93\x01\x02\x80".to_vec(), "!the event's tag is a number, not text"),
        (packed(b"\x80"), ""),
    ]
}

#[test]
fn a_bad_event_costs_only_itself_and_each_replays_alone() {
    let (layout, samples) = (event::layout(), samples());
    let restored = Layout::restore(&layout.saved(), &FormatOptions::default()).unwrap();
    let all: Vec<u8> = samples.iter().flat_map(|(bytes, _)| bytes.clone()).collect();
    let records = decode(&layout, &all, 0);
    assert_eq!(records.len(), samples.len());
    for ((span, text), (bytes, expected)) in records.into_iter().zip(&samples) {
        assert_eq!((&all[span], &*text), (&bytes[..], *expected));
        assert_eq!(decode(&restored, bytes, 0), [(0..bytes.len(), text)]);
    }
}

#[test]
fn tags_and_times_of_every_size_come_back() {
    for length in [0, 31, 32, 255, 256, 65_535, 65_536] {
        for seconds in [-1, 0, i64::from(u32::MAX), 1 << 32] {
            let (tag, time) = ("t".repeat(length), Timestamp { seconds, nanos: 999_999_999 });
            let mut out = Vec::new();
            event::write_head(&tag, time, &mut out);
            event::write_json_record(format!("{{\"t\":\"{tag}\"}}").as_bytes(), &mut out);
            assert_eq!(event::layout().event(&out), Some((&*tag, time)));
            assert_eq!(decode(&event::layout(), &out, 0), [(0..out.len(), format!("t={tag}"))]);
        }
    }
}

#[test]
fn a_value_has_a_length_only_once_it_is_whole() {
    for (bytes, _) in samples() {
        assert!((0..bytes.len()).all(|end| event::value_length(&bytes[..end]) == Ok(None)));
        assert_eq!(event::value_length(&[&bytes[..], b"\x01"].concat()), Ok(Some(bytes.len())));
    }
    assert!(event::value_length(b"\x91\xc1").is_err());
}

#[test]
fn damaged_events_are_covered_without_a_gap() {
    let all: Vec<u8> = samples().into_iter().flat_map(|(bytes, _)| bytes).collect();
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..2000 {
        let mut bytes = all.clone();
        bytes[random.usize(..all.len())] = random.u8(..);
        let end = decode(&event::layout(), &bytes, 0).into_iter().fold(0, |end, (span, _)| {
            assert_eq!(span.start, end);
            span.end
        });
        assert_eq!(end, bytes.len());
    }
}

use std::fs;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bumpalo::Bump;
use rowfeed_model::source::Decoder;
use rowfeed_model::time::Timestamp;
use rowfeed_testkit::forward::{ack, array, bin, event_time, msgpack, packed};
use serde_json::{Value, json};
use sha2::{Digest, Sha512};

use super::message::{Reader, Yield};
use crate::forward::frames::Frames;

const LIMIT: usize = 1 << 20;

#[derive(Debug, Default, PartialEq)]
struct Received {
    /// `[tag, seconds, nanoseconds, record]`, or the reason of a reject.
    events: Vec<Value>,
    acks: Vec<u8>,
    ids: Vec<Vec<u8>>,
    error: Option<String>,
}

fn receive_parts<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Received {
    let reader = Reader { max_expanded_bytes: LIMIT, address: None };
    let (mut frames, mut out, mut ids) = (Frames::new(LIMIT), Yield::default(), Vec::new());
    let read = parts.into_iter().try_for_each(|mut part| {
        while frames.fill(&mut part).unwrap() > 0 {
            while let Some(frame) = frames.next()? {
                reader.read(frame, &mut out, &mut |_| {})?;
                ids.extend((!out.id.is_empty()).then(|| out.id.clone()));
            }
        }
        Ok(())
    });
    let (layout, mut events) = (rowfeed_format::event::layout(), Vec::new());
    layout.decode(&out.events, &Bump::new(), &mut |span, fields| {
        events.push(fields.map_or_else(
            |flaw| json!(flaw.reason()),
            |fields| {
                let (tag, time) = layout.event(&out.events[span]).unwrap();
                let record: Value = fields.iter().map(|it| (it.name, as_json(it.value))).collect();
                json!([tag, time.seconds, time.nanos, record])
            },
        ));
    });
    Received { events, acks: out.acks, ids, error: read.err() }
}

fn as_json(value: rowfeed_model::Value) -> Value {
    if let rowfeed_model::Value::Float(number) = value {
        return json!(number);
    }
    let arena = Bump::new();
    let text = rowfeed_model::json::to_text(value, &arena).unwrap_or("null");
    serde_json::from_str(text).unwrap()
}

fn receive(bytes: &[u8]) -> Received {
    receive_parts([bytes])
}

#[track_caller]
fn receive_however_split(bytes: &[u8]) -> Received {
    let whole = receive(bytes);
    assert_eq!(receive_parts(bytes.chunks(1)), whole);
    for at in 1..bytes.len() {
        assert_eq!(receive_parts([&bytes[..at], &bytes[at..]]), whole, "split at {at}");
    }
    whole
}

fn entry(time: Vec<u8>, id: u8) -> Vec<u8> {
    array(&[time, msgpack(&json!({ "id": id }))])
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

fn captures() -> Vec<(Vec<u8>, Value)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../rowfeed/tests/fixtures/forward");
    let paths = glob::glob(&format!("{}/*.bin", folder.display())).unwrap().map(Result::unwrap);
    let expected = |path: &Path| serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    paths.map(|it| (fs::read(&it).unwrap(), expected(&it.with_extension("json")))).collect()
}

#[test]
fn every_capture_gives_its_events_and_acks_however_it_is_split() {
    assert_eq!(captures().len(), 16);
    for (bytes, expected) in captures() {
        let (received, client) = (receive_however_split(&bytes), &expected["client"]);
        let list = |name: &str| expected[name].as_array().unwrap().iter();
        let events =
            list("events").map(|it| json!([it["tag"], it["sec"], it["nsec"], it["record"]]));
        let acks = list("acks").flat_map(|id| ack(id.as_str().unwrap()));
        assert_eq!(received.events, Vec::from_iter(events), "{client}");
        assert_eq!((received.acks, received.error), (acks.collect(), None), "{client}");
    }
}

#[test]
fn damage_to_a_capture_is_an_error_or_a_reject_and_never_a_panic() {
    let (mut random, mut errors) = (fastrand::Rng::with_seed(1), 0);
    for (bytes, _) in captures() {
        for _ in 0..300 {
            let mut bytes = bytes.clone();
            bytes[random.usize(..200)] = random.u8(..);
            let (whole, split) = (receive(&bytes), receive_parts(bytes.chunks(7)));
            assert_eq!((whole.events.len(), &whole.acks), (split.events.len(), &split.acks));
            errors += usize::from(whole.error.is_some());
        }
    }
    assert!(errors > 100);
}

#[test]
fn every_shape_of_time_keeps_its_fraction() {
    let times = [
        msgpack(&json!(1_700_000_000)),
        msgpack(&json!(1_700_000_000.123)),
        event_time(1_700_000_000, 5),
        [&[0xc7, 8], &event_time(1_700_000_000, 6)[1..]].concat(),
        array(&[event_time(u32::MAX, 0), msgpack(&json!({}))]),
        array(&[event_time(1_700_000_000, 7), msgpack(&json!({ "k": 1 }))]),
        msgpack(&json!([-2, {}])),
        msgpack(&json!(-1.5)),
    ];
    let entries = times.map(|time| entry(time, 1));
    let received = receive_however_split(&array(&[msgpack(&json!("t")), array(&entries)]));
    let times: Value = received.events.iter().map(|it| json!([it[1], it[2]])).collect();
    let s = 1_700_000_000;
    assert_eq!(times, json!([[s, 0], [s, 123_000_000], [s, 5], [s, 6], [s, 7], [-2, 500_000_000]]));

    let before = Timestamp::now().seconds;
    let seconds = receive(&msgpack(&json!(["t", 0, {}]))).events[0][1].as_i64().unwrap();
    assert!((before..=Timestamp::now().seconds).contains(&seconds));
}

#[test]
fn an_invalid_event_is_a_reject_and_its_chunk_is_acked() {
    for (message, reason) in [
        (json!(["t", 1, "text", { "chunk": "c" }]), "a string"),
        (json!(["t", null, {}, { "chunk": "c" }]), "time is nil"),
        (json!(["t", "2024-01-01", { "a": 1 }, { "chunk": "c" }]), "time is a string"),
        (json!(["t", 1e300, {}, { "chunk": "c" }]), "time is a number"),
        (json!([7, 1, {}, { "chunk": "c" }]), "tag is a number"),
        (json!(["t", [{ "a": 1 }], { "chunk": "c" }]), "time is nil"),
    ] {
        let received = receive_however_split(&msgpack(&message));
        let [Value::String(said)] = &received.events[..] else { panic!("{received:?}") };
        assert!(said.contains(reason), "{said}");
        assert_eq!(received.acks, ack("c"));

        let as_json = receive_however_split(message.to_string().as_bytes());
        assert!(matches!(as_json.events[..], [Value::String(_)]), "{as_json:?}");
    }
}

#[test]
fn every_compressed_member_is_read_up_to_the_limit() {
    for (name, compress) in [("gzip", gzip as fn(&[u8]) -> _), ("zstd", zstd)] {
        let options = json!({ "compressed": name, "chunk": "c" });
        let members = [1, 2, 3].map(|id| compress(&entry(event_time(9, 0), id))).concat();
        let received = receive_however_split(&packed("t", &members, &options));
        assert_eq!(received.events, [1, 2, 3].map(|id| json!(["t", 9, 0, { "id": id }])));

        let bomb = compress(&entry(event_time(9, 0), 1).repeat(LIMIT / 10));
        for (payload, cause) in
            [(&bomb[..], "past the limit"), (&members[..members.len() - 3], "damaged")]
        {
            let Received { events, acks, error, .. } = receive(&packed("t", payload, &options));
            assert!(events.is_empty() && acks.is_empty() && error.unwrap().contains(cause));
        }
    }
}

#[test]
fn json_messages_need_no_separator_and_get_json_acks() {
    let text = r#"["a",1,{"s":"]\"[\\"},{"chunk":"c\n1"}]["b",[[2.5,{"n":1}],[[3,{}],{}]],{"chunk":7}]
        null {"not":"a message"} ["c",4,{"big":18446744073709551615}]"#;
    let received = receive_however_split(text.as_bytes());
    let expected = [
        json!(["a", 1, 0, { "s": "]\"[\\" }]),
        json!(["b", 2, 500_000_000, { "n": 1 }]),
        json!(["b", 3, 0, {}]),
        json!(["c", 4, 0, { "big": u64::MAX }]),
    ];
    assert_eq!((received.events, received.error), (expected.to_vec(), None));
    assert_eq!(received.acks, br#"{"ack":"c\n1"}{"ack":7}"#);
}

#[test]
fn heartbeats_and_other_signals_give_no_events() {
    let metrics = packed("t", b"\x81\xa1a\x01", &json!({ "fluent_signal": 1, "chunk": "m" }));
    let id = bin(b"\xff\x00");
    let options = [b"\x81\xa5chunk", &id[..]].concat();
    let message = array(&[msgpack(&json!("t")), vec![1], vec![0x80], options]);
    let received =
        receive_however_split(&[&b"\xc0\xa2hi"[..], &metrics, b"\xc0", &message].concat());
    assert_eq!(received.events, [json!(["t", 1, 0, {}])]);
    assert_eq!(received.acks, [&ack("m")[..], b"\x81\xa3ack", &id].concat());
}

#[test]
fn a_malformed_message_gives_nothing_and_spares_those_before_it() {
    let good = msgpack(&json!(["t", 1, {}, { "chunk": "good" }]));
    let (entry, options) = (entry(vec![1], 1), json!({ "chunk": "bad" }));
    for (bad, cause) in [
        (vec![0x93, 0xc1], "0xc1"),
        (b"\x92\xa1t\xc6\xff\xff\xff\xff".to_vec(), "longer than the limit"),
        (b"\x92\xa1t\xdd\xff\xff\xff\xff".to_vec(), "declares a length"),
        (msgpack(&json!(["t"])), "1 elements"),
        (msgpack(&json!(["t", 1, {}, 5])), "not a map"),
        (packed("t", &[&entry[..], &entry[..3]].concat(), &options), "cut short"),
        (packed("t", &entry, &json!({ "compressed": "lz4" })), "\"lz4\""),
        (packed(&"t".repeat(10_000), &entry.repeat(300), &options), "past the limit"),
    ] {
        let Received { events, acks, error, .. } = receive(&[&good[..], &bad].concat());
        assert_eq!((events.len(), acks), (1, ack("good")));
        assert!(error.as_ref().is_some_and(|it| it.contains(cause)), "{error:?} for {cause}");
    }
}

#[test]
fn a_content_hash_proves_a_resend_only_with_fractions_of_seconds() {
    let ids = |tag, nanos, options: fn(&[u8]) -> Value| {
        let entries = entry(event_time(9, nanos), 1);
        receive(&packed(tag, &entries, &options(&Sha512::digest(&entries)[..16]))).ids
    };
    let fluentd = |_: &[u8]| json!({ "chunk": "c1" });
    assert_eq!((ids("a", 0, fluentd).len(), ids("a", 0, fluentd)), (1, ids("a", 1, fluentd)));
    assert_ne!(ids("a", 0, fluentd), ids("b", 0, fluentd));
    assert_eq!(ids("a", 0, |_| json!({ "chunk": "0".repeat(32) })).len(), 1);
    let fluent_bits: [fn(&[u8]) -> Value; 3] = [
        |_| json!({ "chunk": "c1", "fluent_signal": 0 }),
        |hash| json!({ "chunk": hex::encode(hash) }),
        |hash| json!({ "chunk": BASE64_STANDARD.encode(hash) }),
    ];
    for options in fluent_bits {
        assert_eq!((ids("a", 0, options).len(), ids("a", 1, options).len()), (0, 1));
    }
}

#[test]
fn a_long_message_in_tiny_pieces_is_scanned_once() {
    let message = json!(["t", vec![json!([1, { "a": "b" }]); 20_000]]);
    for bytes in [msgpack(&message), message.to_string().into_bytes()] {
        let start = Instant::now();
        assert_eq!(receive_parts(bytes.chunks(3)).events.len(), 20_000);
        // Starting over at each piece would take some billions of steps.
        assert!(start.elapsed() < Duration::from_secs(20));
    }
}

//! Random damage: whatever the bytes, nothing panics and the two rules hold.

use fastrand::Rng;
use rowfeed_format::{Head, detect};
use serde_json::json;

use crate::{layout, records};

const ROUNDS: usize = 100;

/// Damages `good` with `pieces`, and also strings them together at random.
fn torment(name: &str, options: serde_json::Value, good: &[u8], pieces: &[&[u8]]) {
    let options = serde_json::from_value(options).unwrap();
    let layout = layout(name, good, &options);
    let start = layout.body_start();
    let mut rng = Rng::with_seed(good.len() as u64);
    for round in 0..ROUNDS {
        let (kept, edits) = if round % 2 == 0 { (good.len(), 3) } else { (start, 24) };
        let mut input = good[..kept].to_vec();
        for _ in 0..rng.usize(1..=edits) {
            let at = rng.usize(start..=input.len());
            let removed = at..input.len().min(at + rng.usize(..3) * rng.usize(..2));
            let noise = [rng.u8(..)];
            let piece = pieces.get(rng.usize(..=pieces.len())).copied().unwrap_or(&noise);
            input.splice(removed, piece.iter().copied());
        }
        records(&layout, &input);
        for (name, head) in [(name, &input[start..]), ("-", &input[start..]), ("-", &input[..])] {
            for extent in [Head::Whole, Head::Partial] {
                if let Ok(Some(found)) = detect(head, extent, name, &options) {
                    assert!(found.first_record(&head[found.body_start()..], extent).is_some());
                }
            }
        }
    }
}

fn pieces(text: &str) -> Vec<&[u8]> {
    text.split('~').map(str::as_bytes).collect()
}

#[test]
fn json() {
    let pieces =
        pieces("{~}~[~]~\"~\\~,~:~\n~\n~\r\n~  ~\x1e~1~NaN~tru~\"a\":~{\"a\":1}~},{\"~\u{feff}~");
    let lines = b"{\"a\":1}\n{\"b\":[{\"c\":\"\\u00e9\"}]}\n  {\"d\":-1.5e3}{}\n";
    let pretty = b"[\n {\n  \"a\": [\n   {}\n  ]\n },\n {\"b\":\"x\"},{\"c\":true}\n]\n";
    for rows in ["map", "array", "whole"] {
        torment("x.json", json!({"rows": rows}), lines, &pieces);
        torment("x.json", json!({"rows": rows, "in_array": true}), pretty, &pieces);
    }
}

#[test]
fn csv() {
    let pieces = pieces("\"~\"~\"\"~,~,\"~\",~\t~||~|~\n~\n~\r~\r\n~ ~\\~#~x~1~é~a,b~");
    let good = "a,b\n1,\"x\ny\"\r\n\"p\"\"\",q\n,\n3,\"\"\n";
    torment("x.csv", json!({}), good.as_bytes(), &pieces);
    torment("x.csv", json!({"escape": "\\", "comment": "#"}), good.as_bytes(), &pieces);
    torment("x.csv", json!({"delimiter": "||"}), good.replace(',', "||").as_bytes(), &pieces);
    torment("x.tsv", json!({}), good.replace(',', "\t").as_bytes(), &pieces);
}

#[test]
fn ltsv() {
    torment("x.ltsv", json!({}), b"a:1\tb:\r\nc:x\n", &pieces("\t~:~\n~\r~ ~a~é~"));
}

#[test]
fn msgpack() {
    let good =
        b"\x82\xa1a\x92\x01\x81\x01\xc0\xa1t\xd6\xff\0\0\0\x01\x91\xd9\x01x\x81\xa1b\xca\0\0\0\0";
    for rows in ["map", "array", "whole"] {
        torment("x.mpk", json!({"rows": rows}), good, &[b"\x81\xa1k", b"\x92", b"\x01"]);
    }
}

use rmp::encode;
use rowfeed_format::Tail;
use rowfeed_model::job::{FormatOptions, RowShape};
use rowfeed_model::source::Decoder;

use crate::{decode, expect, expect_with, layout, tail};

/// The record `{"a": 1}`.
const GOOD: &[u8] = b"\x81\xa1a\x01";

/// Expects `value` to read as `expected`, or to be that flaw, between two good records.
#[track_caller]
fn expect_value(value: &[u8], expected: &str) {
    let expected =
        if expected.starts_with('!') { expected.into() } else { format!("v={expected}") };
    expect("x.mpk", [GOOD, b"\x81\xa1v", value, GOOD].concat(), &["a=1", &expected, "a=1"]);
}

fn packed<T>(write: impl FnOnce(&mut Vec<u8>) -> T) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(&mut bytes);
    bytes
}

#[test]
fn numbers_of_every_size() {
    for shift in 0..64 {
        for number in [i64::MAX >> shift, i64::MIN >> shift] {
            expect_value(&packed(|out| encode::write_sint(out, number)), &number.to_string());
        }
    }
    let largest = packed(|out| encode::write_u64(out, u64::MAX));
    expect_value(&largest, "Decimal(\"18446744073709551615\")");
    expect_value(&packed(|out| encode::write_f32(out, 0.1)), "Float(0.1)");
    expect_value(&packed(|out| encode::write_f32(out, f32::NEG_INFINITY)), "Float(-inf)");
    expect_value(&packed(|out| encode::write_f64(out, f64::NAN)), "Float(NaN)");
}

#[test]
fn strings_and_bytes() {
    for text in ["", "é", &"x".repeat(40), &"x".repeat(300)] {
        expect_value(&packed(|out| encode::write_str(out, text)), text);
    }
    expect_value(b"\xdb\0\0\0\x01x", "x");
    expect_value(b"\xc4\x02\xff\0", "Bytes([255, 0])");
    expect_value(b"\xa3a\xffb", "!column \"v\": a string is not valid UTF-8");
}

#[test]
fn times() {
    expect_value(b"\xd6\xff\xff\xff\xff\xff", "4294967295s+0ns");
    expect_value(b"\xd7\xff\0\0\0\x15\0\0\0\x02", "4294967298s+5ns");
    expect_value(b"\xc7\x0c\xff\0\0\0\x07\xff\xff\xff\xff\xff\xff\xff\xff", "-1s+7ns");
    expect_value(b"\xd7\0\0\0\0\x09\0\0\0\x03", "9s+3ns");
    expect_value(b"\xd7\0\0\0\0\x09\xff\0\0\0", "!out of range");
    expect_value(b"\xd4\xff\0", "!cannot take 1 bytes");
    expect_value(b"\xd4\x05\0", "!extension type 5");
}

#[test]
fn nested_values_become_json() {
    expect_value(
        b"\x83\xa1z\x92\xc0\xc3\x07\xa1\"\xa1b\xc4\x01x",
        r#"json:{"z":[null,true],"7":"\"","b":"x"}"#,
    );
    expect_value(b"\x91\xc4\x01\xff", "!JSON cannot hold");
    expect_value(b"\x91\xca\x7f\xc0\0\0", "!JSON cannot hold");
    expect_value(b"\x81\xc0\x01", "!a key is nil");
    expect_value(&[&[0x91; 201][..], b"\x01"].concat(), "!nested more than 200 deep");
}

#[test]
fn all_four_encodings() {
    let arrays = |in_array| FormatOptions { rows: RowShape::Array, in_array, ..Default::default() };
    expect("-", [GOOD, GOOD].concat(), &["a=1", "a=1"]);
    for header in [&b"\x91"[..], b"\xdc\0\x09", b"\xdd\0\0\0\0"] {
        expect("-", [header, GOOD, GOOD].concat(), &["a=1", "a=1"]);
    }
    let rows = ["column1=1|column2=x", "!a map, not an array"];
    expect_with("x.mpk", b"\x92\x01\xa1x\x80", &arrays(None), &rows);
    expect_with("x.mpk", b"\x92\x92\x01\xa1x\x80", &arrays(Some(true)), &rows);
    let whole = FormatOptions { rows: RowShape::Whole, ..Default::default() };
    expect_with("x.mpk", b"\x91\x01\xa1x", &whole, &["record=json:[1]", "record=json:\"x\""]);
}

#[test]
fn damage_loses_nothing_before_it() {
    expect(
        "x.mpk",
        [GOOD, b"\x92\x01\x02", GOOD].concat(),
        &["a=1", "!an array, not a map", "a=1"],
    );
    expect("x.mpk", [GOOD, b"\x82\xa1a\x01"].concat(), &["a=1", "!cut short"]);
    let overrun = [GOOD, b"\x81\xa1a\xda\x10\0abc"].concat();
    expect("x.mpk", &overrun, &["a=1", "!declares 4096 bytes, and the input ends after 3"]);
    assert_eq!(tail("x.mpk", &overrun), Tail::Unfinished);

    let layout = layout("x.mpk", GOOD, &FormatOptions::default());
    for (lost, cause) in [(&b"\x81\xc1"[..], "0xc1"), (b"\xdf\xff\xff\xff\xff", "64 MiB")] {
        let input = [GOOD, lost, GOOD].concat();
        assert_eq!((layout.cut(&input), layout.lines(&input)), (Ok(GOOD.len()), 2));
        assert!(layout.cut(&input[GOOD.len()..]).unwrap_err().reason().contains(cause));
        assert!(decode(&layout, &input, 0)[1].1.contains(cause));
    }
}

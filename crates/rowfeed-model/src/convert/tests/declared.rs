//! Conversions to a type that the user or the table chose.

use Value::{Bool, Bytes, Decimal, Float, Instant, Int, Json, Text, Untyped};

use super::*;
use crate::time::Timestamp;

#[test]
fn integers_are_whole_and_in_range() {
    check_type(
        "bigint",
        &[
            (Decimal("9007199254740993.0"), Ok("9007199254740993")),
            (Decimal("1e3"), Ok("1000")),
            (Decimal("0e999999999999999999999"), Ok("0")),
            (Text(" -9223372036854775808 "), Ok("-9223372036854775808")),
            (Float(2f64.powi(62)), Ok("4611686018427387904")),
            (cell("007"), Ok("7")),
            (cell("\u{2212}1\u{202f}234"), Ok("-1234")),
            (cell("  "), Ok("NULL")),
            (Bytes(b"12"), Ok("12")),
            (Json("\"12\""), Ok("12")),
            (Decimal("9223372036854775808"), Err("out of range")),
            (Decimal("18446744073709551615"), Err("out of range")),
            (Decimal("1e999999999999999999999"), Err("out of range")),
            (Float(2f64.powi(63)), Err("out of range")),
            (Float(f64::NAN), Err("out of range")),
            (Decimal("1.5"), Err("1.5 is not a whole number")),
            (Decimal("1e-400"), Err("not a whole number")),
            (Text("many"), Err("\"many\" is not a number")),
            (Text("1,234"), Err("not a number")),
            (Text(""), Err("empty text")),
        ],
    );
    check_type("smallint", &[(Int(-32768), Ok("-32768")), (Int(32768), Err("for smallint"))]);
    check_type("integer", &[(cell("2147483648"), Err("for integer"))]);
}

#[test]
fn floats_take_the_nearest_value_but_keep_their_magnitude() {
    check_type(
        "double",
        &[
            (Decimal("0.1"), Ok("0.1")),
            (Decimal("0.0e-999"), Ok("0")),
            (cell("1.234,5"), Ok("1234.5")),
            (Text("nan"), Ok("NaN")),
            (cell("-inf"), Ok("-Infinity")),
            (Decimal("1e400"), Err("out of range")),
            (Decimal("1e-400"), Err("out of range")),
        ],
    );
    check_type(
        "real",
        &[
            (Int(16_777_217), Ok("16777216")),
            (Float(f64::INFINITY), Ok("Infinity")),
            (Float(1e39), Err("for real")),
            (Decimal("1e-50"), Err("for real")),
        ],
    );
}

#[test]
fn decimals_keep_every_digit() {
    let long = "0.1234567890123456789012345678901234";
    check_type(
        "decimal",
        &[
            (Decimal(long), Ok(long)),
            (Decimal("1.50"), Ok("1.50")),
            (Decimal("-1.25E+3"), Ok("-1250")),
            (Decimal("12e-4"), Ok("0.0012")),
            (Decimal("-0.0"), Ok("0.0")),
            (Float(1e21), Ok("1000000000000000000000")),
            (Text("+.5"), Ok("0.5")),
            (Float(f64::NAN), Ok("NaN")),
            (Decimal("1e131072"), Err("out of range")),
            (Decimal("1e-16384"), Err("out of range")),
        ],
    );
    check_type(
        "decimal(4,2)",
        &[
            (Decimal("-1.005"), Ok("-1.01")),
            (Decimal("9.995"), Ok("10.00")),
            (Decimal("-1e-999999999999"), Ok("0.00")),
            (Decimal("99.995"), Err("for decimal(4,2)")),
            (Int(100), Err("out of range")),
            (Decimal("Infinity"), Err("cannot be stored")),
        ],
    );
    check_type(
        "decimal(2,-2)",
        &[(Int(1250), Ok("1300")), (Int(49), Ok("0")), (Int(9950), Err("range"))],
    );
    check_type(
        "decimal(2,4)",
        &[(Decimal("0.00994"), Ok("0.0099")), (Decimal("0.01"), Err("range"))],
    );
    check(
        &Conversion::to(BINARY),
        &[
            (Decimal("9007199254740993.0"), Ok("9007199254740993")),
            (Decimal("0.30000000000000004"), Ok("0.30000000000000004")),
            (Decimal("1.5000000000000000000"), Ok("1.5000000000000000000")),
            (Decimal("1e20"), Ok("100000000000000000000")),
            (Decimal(long), Err("more digits")),
            (Decimal("18446744073709551615"), Err("more digits")),
            (Decimal("1e-400"), Err("more digits")),
            (Decimal("NaN"), Err("cannot be stored")),
        ],
    );
}

#[test]
fn decimal_rounding_agrees_with_integer_arithmetic() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..5000 {
        // Nines, fours and fives provoke the carries.
        let digits: String = (0..random.usize(1..8))
            .map(|_| random.choice(['0', '4', '5', '9', '9']).unwrap())
            .collect();
        let (exponent, scale, precision) = (random.i32(-9..4), random.i32(-3..7), random.u32(1..9));
        let count: i128 = digits.parse().unwrap();
        let divisor = 10i128.pow((12 - scale) as u32);
        let units = (count * 10i128.pow((12 + exponent) as u32) + divisor / 2) / divisor;

        let written = format!("-{digits}e{exponent}");
        let got =
            outcome(&Conversion::to(ty(&format!("decimal({precision},{scale})"))), Text(&written));
        let expected: f64 = format!("-{units}e{}", -scale).parse().unwrap();
        let expected = (units < 10i128.pow(precision)).then_some(expected);
        assert_eq!(
            got.ok().map(|text| text.parse().unwrap()),
            expected,
            "{written} to {precision},{scale}"
        );
    }
}

#[test]
fn cells_follow_their_decimal_mark() {
    check_type(
        "decimal",
        &[
            (Untyped("1.234,56", COMMA), Ok("1234.56")),
            (Untyped("1,234", COMMA), Ok("1.234")),
            (Untyped("1,5E+03", COMMA), Ok("1500")),
            (Untyped("1,234", POINT), Ok("1234")),
            (Untyped("1'234'567.5", POINT), Ok("1234567.5")),
            (Untyped("1.5", COMMA), Err("--decimal point")),
            (Untyped("1,5", POINT), Err("--decimal comma")),
            (cell("1,5"), Ok("1.5")),
            (cell("1,234.5"), Ok("1234.5")),
            (cell("0.123"), Ok("0.123")),
            (cell("1234,567"), Ok("1234.567")),
            (cell("1\u{a0}234,567"), Ok("1234.567")),
            (cell("1,234"), Err("`--decimal point` or `--decimal comma`")),
            (cell("-1.234"), Err("--decimal")),
            (cell("1,23,456"), Err("not a number")),
            (cell("1 234'567"), Err("not a number")),
        ],
    );
}

#[test]
fn text_holds_anything_and_is_never_cut() {
    check_type(
        "text",
        &[
            (cell(" 1,50 "), Ok(" 1,50 ")),
            (cell(""), Ok("")),
            (Text("a\0b"), Ok("a\0b")),
            (Bytes(b"c\xc3\xa9"), Ok("cé")),
            (Bytes(b"a\xffb"), Err("\\x61ff62 is not valid UTF-8")),
            (Instant(Timestamp { seconds: 0, nanos: 5_000_000 }), Ok("1970-01-01T00:00:00.005Z")),
            (Instant(Timestamp { seconds: i64::MAX - 1, nanos: 0 }), Err("outside the years")),
        ],
    );
    check_type("varchar(3)", &[(Text("ééé"), Ok("ééé")), (Int(1234), Err("has 4 characters"))]);
}

#[test]
fn booleans_bytes_and_uuids() {
    check_type(
        "boolean",
        &[
            (cell(" YES"), Ok("true")),
            (Text("Off"), Ok("false")),
            (Int(1), Ok("true")),
            (Int(2), Err("not a boolean")),
        ],
    );
    check_type(
        "bytes",
        &[
            (Text(" a"), Ok("2061")),
            (Text(""), Ok("")),
            (cell(""), Ok("NULL")),
            (cell("\\x00fF"), Ok("00ff")),
            (Bytes(b"\\x00"), Ok("5c783030")),
            (Text("\\x0"), Err("hex digits")),
        ],
    );
    check_type(
        "uuid",
        &[
            (cell("A0EEBC999C0B4EF8BB6D6BB9BD380A11"), Ok("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")),
            (Text("a0eebc99"), Err("not a UUID")),
        ],
    );
}

#[test]
fn json_arrays_and_columns_of_any_type() {
    check_type(
        "json",
        &[
            (Text("12"), Ok("\"12\"")),
            (Text(""), Ok("\"\"")),
            (Text(" {\"a\": 9007199254740993}"), Ok("{\"a\": 9007199254740993}")),
            (Text("[1,"), Ok("\"[1,\"")),
            (cell("12"), Ok("12")),
            (cell("012"), Ok("\"012\"")),
            (Bool(true), Ok("true")),
            (Float(f64::NAN), Err("no form in JSON")),
        ],
    );
    let arena = Bump::new();
    let apply = |name, value| Conversion::to(ty(name)).apply(value, &arena).ok();
    assert_eq!(apply("int[]", cell("[1, 2]")), Some(Json("[1, 2]")));
    assert_eq!(apply("int[]", Text("{1,2}")), Some(Text("{1,2}")));
    assert_eq!(apply("int[]", Text("[0:1]={1,2}")), Some(Text("[0:1]={1,2}")));
    assert_eq!(apply("int[]", Json("{}")), None);
    assert_eq!(apply("any", cell("1,5")), Some(Decimal("1.5")));
    assert_eq!(apply("any", cell("01")), Some(Text("01")));
}

#[test]
fn zones_apply_only_between_wall_clocks_and_instants() {
    let in_tokyo =
        |name| Conversion { zone: Zone::parse("Asia/Tokyo").unwrap(), ..Conversion::to(ty(name)) };
    let (zoned, bare) = (Text("2024-03-10T02:30:00.1234564+05:30"), Text("2024-03-10T02:30:00"));
    check(
        &in_tokyo("timestamptz(6)"),
        &[
            (zoned, Ok("2024-03-09T21:00:00.123456Z")),
            (bare, Ok("2024-03-09T17:30:00Z")),
            (cell("2024-03-10"), Ok("2024-03-09T15:00:00Z")),
            (Text("-infinity"), Ok("-infinity")),
            (Text("0001-01-01 00:00"), Err("outside the years")),
        ],
    );
    check(
        &in_tokyo("timestamp(3)"),
        &[(zoned, Ok("2024-03-09 21:00:00.123")), (bare, Ok("2024-03-10 02:30:00"))],
    );
    check(
        &in_tokyo("date"),
        &[
            (Text("2024-03-10T09:00:00+09:00"), Ok("2024-03-10")),
            (cell("13/04/2025"), Ok("2025-04-13")),
            (Untyped("03/04/2025", POINT), Ok("2025-03-04")),
            (Text("Infinity"), Ok("infinity")),
            (bare, Err("time of day")),
            (cell("03/04/2025"), Err("`--date-order dmy` or `--date-order mdy`")),
            (cell("2025-02-30"), Err("exists")),
            (Bool(true), Err("not a date")),
        ],
    );
}

#[test]
fn numbers_become_times_only_in_a_declared_unit() {
    let with = |epoch, format: Option<&str>| Conversion {
        epoch,
        format: format.map(|format| TimeFormat::compile(format).unwrap()),
        ..Conversion::to(Type::INSTANT)
    };
    check(
        &with(None, None),
        &[(Int(1_700_000_000), Err("`epoch`")), (cell("1700000000"), Err("to_timestamp()"))],
    );
    check(
        &with(Some(EpochUnit::Milliseconds), None),
        &[
            (Int(1_700_000_000_123), Ok("2023-11-14T22:13:20.123Z")),
            (Text("-1.5"), Ok("1969-12-31T23:59:59.9985Z")),
            (Text("2024-01-01"), Ok("2024-01-01T00:00:00Z")),
            (Int(1_700_000_000_123_456), Err("outside the years")),
            (Decimal("1e99"), Err("outside the years")),
        ],
    );
    check(
        &with(Some(EpochUnit::Seconds), Some("%Y%m%d")),
        &[
            (Float(1_700_000_000.123), Ok("2023-11-14T22:13:20.123Z")),
            (Text("20240102"), Ok("2024-01-02T00:00:00Z")),
            (Instant(Timestamp { seconds: 1, nanos: 1 }), Ok("1970-01-01T00:00:01.000000001Z")),
        ],
    );
    check(&with(None, Some("%Y%m%d")), &[(Int(20_240_102), Ok("2024-01-02T00:00:00Z"))]);
    check(&with(None, Some("%s")), &[(Decimal("1.5"), Ok("1970-01-01T00:00:01.5Z"))]);
}

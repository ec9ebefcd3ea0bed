use rowfeed_format::{Head, detect};
use rowfeed_model::job::{Format, FormatOptions};

use crate::{layout, refusal};

#[test]
fn options_outrank_the_name_which_outranks_the_content() {
    let format = |name, format| {
        layout(name, "a:1\tb:2\nc:3\td:4\n", &FormatOptions { format, ..Default::default() })
            .options()
            .format
    };
    assert_eq!(format("data", None), Some(Format::Ltsv));
    assert_eq!(format("dir.csv/DATA.NDJSON.GZ", None), Some(Format::Json));
    assert_eq!(format("data.json", Some(Format::Tsv)), Some(Format::Tsv));
}

#[test]
fn other_kinds_of_file_are_named() {
    for (name, input, cause) in [
        ("x.csv", &b"PK\x03\x04\x14\0"[..], "xlsx"),
        ("x", b"PAR1\x15\x04", "Parquet"),
        ("x.db", b"SQLite format 3\0", "SQLite"),
        ("x.png", b"\x89PNG\r\n\x1a\n\0\0", "binary"),
        ("x.csv", b"a\0,\0b\0\n\0", "--encoding utf-16le"),
        ("x.txt", b"Dear Ann,\nit rains.\nYours\nBob\n", "not a table"),
        (
            "x.log",
            b"2024-01-02 03:04:05,678 INFO up\n2024-01-02 03:04:06,001 INFO ok\n",
            "not a table",
        ),
        ("x.log", b"[2024-01-02] up\n[2024-01-03] down\n", "not a table"),
    ] {
        let message = refusal(name, input);
        assert!(message.contains(cause) && message.contains("--format"), "{message}");
    }
}

#[test]
fn a_growing_input_waits_for_its_first_record() {
    for (name, input) in [
        ("x.csv", &b"Title 2024\na,b\n1,\"x\ny\"\n"[..]),
        ("-", b"a,b\r\n1,2\r\n"),
        ("-", b"[\n {\"a\": 1}"),
        ("-", b"{\"a\":1}"),
        ("-", b"a:1\tb:2\n"),
        ("-", b"\xdc\0\x20\x81\xa1a\x01"),
        ("-", b"\xde\0\x01\xa1a\x01"),
    ] {
        for length in 0..=input.len() {
            let found = detect(&input[..length], Head::Partial, name, &FormatOptions::default());
            let found = found.map(|layout| layout.is_some());
            assert_eq!(found, Ok(length == input.len()), "{}", input[..length].escape_ascii());
        }
    }
}

#[test]
fn an_input_without_records_has_no_layout() {
    for (name, input) in
        [("-", ""), ("-", "\n"), ("x.csv", "a,b\n"), ("x.json", "[]"), ("x.mpk", "")]
    {
        let found = detect(input.as_bytes(), Head::Whole, name, &FormatOptions::default());
        assert!(found.unwrap().is_none(), "{name}: {input}");
    }
}

use rowfeed_format::{MAX_FIELDS, MAX_RECORD_BYTES, Tail};
use rowfeed_model::job::{FormatOptions, RowShape};

use crate::{decode, expect, expect_with, layout, tail};

#[test]
fn every_arrangement_gives_the_same_records() {
    for input in [
        "{\"a\":1}\n{\"a\":2}\n",
        "\r\n{\"a\":1}\r\n\r\n   \r\n{\"a\":2}",
        "{\"a\":1}\r{\"a\":2}\r",
        "  {\"a\":1}\n\t{\"a\":2}\n",
        "{\"a\":1}{\"a\":2}",
        "{\"a\":1},\n{\"a\":2},\n",
        "{\n  \"a\": 1\n}\n{\n  \"a\": 2\n}\n",
        "\x1e{\"a\":1}\n\x1e{\"a\":2}\n",
        "{\"a\":1}\n\u{feff}{\"a\":2}\n",
        "[{\"a\":1},{\"a\":2}]",
        "[\n  {\n    \"a\": 1\n  },\n  {\n    \"a\": 2\n  }\n]\n",
        "[{\"a\":1},{\"a\":2},]",
        "[]\n[{\"a\":1}]\n[{\"a\":2}]\n",
    ] {
        expect("x.json", input, &["a=1", "a=2"]);
        expect("-", input, &["a=1", "a=2"]);
    }
    expect("x.json", "// exported\n[{\"a\":1}]", &["a=1"]);
}

#[test]
fn values_stay_exact() {
    expect(
        "x.json",
        r#"{"big":18446744073709551616,"d":0.10,"k\u00e9y":"a\"\n","n":null,"j":{"x":[9007199254740993]}}"#,
        &[concat!(
            r#"big=Decimal("18446744073709551616")|d=Decimal("0.10")|kéy=a""#,
            "\n",
            r#"|n=NULL|j=json:{"x":[9007199254740993]}"#
        )],
    );
    expect(
        "x.json",
        "{\"a\":NaN,\"b\":-Infinity}\n{\"a\":[NaN]}\n",
        &[r#"a=Decimal("NaN")|b=Decimal("-Infinity")"#, "!column \"a\": a nested value is NaN"],
    );
}

#[test]
fn a_bad_line_costs_one_line_wherever_it_stands() {
    let record = r#"{"k":"v","l":[{},2],"y":true}"#;
    let truncated = (1..record.len()).map(|length| &record[..length]);
    let garbage = ["oops", "404 not found", "[INFO] started", "[12] up", "[1,2]", "{'a':1}", "}"];
    for bad in truncated.chain(garbage) {
        for indent in ["", "  "] {
            let lines = [bad, "{\"a\":1}", "{\"a\":2}", bad, bad, "{\"a\":3}"];
            let input: String = lines.iter().map(|line| format!("{indent}{line}\n")).collect();
            expect("x.jsonl", input, &["!", "a=1", "a=2", "!", "!", "a=3"]);
        }
    }
}

#[test]
fn flaws_say_why() {
    expect(
        "x.jsonl",
        b"{\"a\":\"\xe9\"}\n{\"a\":1,}\n42\nnope\n{\"a\":1}\n{\"a\":",
        &[
            "!--encoding",
            "!byte 8 of the record: trailing comma",
            "!a number, not an object",
            "!\"nope\" is not JSON",
            "a=1",
            "!cut short",
        ],
    );
}

#[test]
fn a_broken_pretty_record_is_one_flaw() {
    let good = "{\n  \"a\": 1\n}";
    for broken in [
        "{\n  \"a\": oops,\n  \"list\": [\n    {\"x\": 1},\n    {\"x\": 2}\n  ]\n}",
        "{\n  \"list\": [\n    {\"x\": 1}\n    {\"x\": 2}\n  ]\n}",
        "{\n  \"list\": [\n    {\"x\": 1},\n  \"b\": 2\n}",
        "{\n  \"o\": \"x\": 1\n  },\n  \"b\": 2\n}",
        "{\n  \"a\": \"open,\n  \"b\": 2\n}",
        "{\n  \"a\": \"two\nlines\"\n}",
        "{\n  \"a\": 1,\n  \"b\": \"cut",
    ] {
        expect("x.json", format!("{good}\n{broken}\n{good}\n"), &["a=1", "!", "a=1"]);
        let elements = format!("{good},\n{broken},\n{good}").replace('\n', "\n  ");
        expect("x.json", format!("[\n  {elements}\n]\n"), &["a=1", "!", "a=1"]);
    }
}

#[test]
fn a_broken_minified_record_is_one_flaw() {
    for broken in [r#"{"a":x,"l":[{"b":1},{"b":2}]}"#, r#"{"a":"open}"#, r#"{"o":{"a":"x"y"}}"#] {
        expect("x.json", format!(r#"[{{"a":1}},{broken},{{"a":2}}]"#), &["a=1", "!", "a=2"]);
        expect("x.json", format!(r#"{{"a":1}}{broken}{{"a":2}}"#), &["a=1", "!", "a=2"]);
    }
    expect("x.json", r#"[7,"a,b",{"a":1}]"#, &["!a number", "!a string", "a=1"]);
    expect("x.json", r#"[{"a":1},{"a":x}]"#, &["a=1", "!invalid JSON"]);
}

#[test]
fn an_array_is_cut_right_after_an_element() {
    let input = b"[\n{\"a\":1}\n]\n";
    let layout = layout("x.json", input, &FormatOptions::default());
    assert_eq!((layout.body_start(), layout.cut(&input[1..])), (1, Ok(8)));
    assert_eq!(decode(&layout, b",\n{\"a\":2}\n]\n", 0), [(2..9, "a=2".to_owned())]);
    expect("x.json", "[{\"a\":1},\n", &["a=1", "!before its closing ]"]);
}

#[test]
fn tails() {
    assert_eq!(tail("x.json", "{\"a\":1}"), Tail::Nothing);
    assert_eq!(tail("x.json", "{\"a\":1}\n{\"a\":"), Tail::Unfinished);
    assert_eq!(tail("x.json", "{\"a\":1}\noops"), Tail::Unfinished);
    assert_eq!(tail("x.json", "{\"a\":\n{\"a\":1}\n"), Tail::Unfinished);
    assert_eq!(tail("x.json", "[{\"a\":1}]\n"), Tail::Nothing);
    assert_eq!(tail("x.json", "[{\"a\":1}"), Tail::Unfinished);
}

#[test]
fn row_shapes() {
    let shape = |rows, in_array| FormatOptions { rows, in_array, ..FormatOptions::default() };
    let rows = ["column1=1|column2=x", "!an object, not an array"];
    expect_with("x.json", "[1,\"x\"]\n{}\n", &shape(RowShape::Array, None), &rows);
    expect_with("x.json", "[[1,\"x\"],{}]", &shape(RowShape::Array, Some(true)), &rows);
    let whole = ["record=json:[1]", "record=json:12", "record=json:\"s\"", "!NaN"];
    expect_with("x.json", "[1]\n12\n\"s\"\nNaN", &shape(RowShape::Whole, None), &whole);
    expect_with("x.json", "[[1], 12,\"s\",NaN]", &shape(RowShape::Whole, Some(true)), &whole);
}

#[test]
fn limits() {
    let layout = layout("x.json", "{}", &FormatOptions::default());
    let deep = format!("{{\"a\":{}{}}}", "[".repeat(50_000), "]".repeat(50_000));
    let wide = format!("{{{}\"a\":1}}", "\"a\":1,".repeat(MAX_FIELDS));
    let found = decode(&layout, format!("{deep}\n{wide}\n{{\"a\":1}}").as_bytes(), 0);
    let found: Vec<_> = found.iter().map(|(_, text)| text).collect();
    let expected =
        ["!values are nested more than 200 deep", "!the record has more than 4096 fields", "a=1"];
    assert_eq!(found, expected);
    let endless = vec![b'x'; MAX_RECORD_BYTES + 1];
    assert!(layout.cut(&endless).unwrap_err().reason().contains("64 MiB"));
}

use bumpalo::Bump;
use rowfeed_format::{Layout, Tail, check};
use rowfeed_model::job::FormatOptions;
use rowfeed_model::source::Decoder;
use rowfeed_model::{DateOrder, DecimalMark, Spelling, Value};
use serde_json::json;

use crate::{decode, expect, expect_with, layout, refusal, tail};

fn options(keys: serde_json::Value) -> FormatOptions {
    serde_json::from_value(keys).unwrap()
}

#[test]
fn as_people_save_it() {
    for input in [
        "id,name\n1,Ann\n2,Bob\n",
        "id;name\r\n1;Ann\r\n2;Bob",
        "id\tname\r1\tAnn\r2\tBob\r",
        "id|name\n\n1|Ann\n   \n|\n2|Bob\n|\n\n",
        "sep=;\nid;name\n1;Ann\n2;Bob\n",
        "\"id\",\"name\"\n\"1\",\"Ann\"\n\"2\",\"Bob\"\n",
        "id, name\n1, Ann\n2, \"Bob\" \n",
        "id ,name \n1,Ann\n2,Bob\n",
        "id,name,\n1,Ann,\n2,Bob\n",
        "id,name\n1,Ann,\n2,Bob,\n",
        ",id,name\n,1,Ann\n,2,Bob\n",
        "id,name\n1,Ann\nid,name\n\u{feff}id,name\n2,Bob\n",
        "Staff\nid,name\n1,Ann\n2,Bob\n",
        "Staff report,\n,\nid,name\n1,Ann\n2,Bob\n",
        "Staff, 2024\nid;name\n1;Ann\n2;Bob\n",
        "# Exported: May 1, 2024\n# Source: HR\nid,name\n1,Ann\n2,Bob\n",
    ] {
        expect("x.csv", input, &["id=1|name=Ann", "id=2|name=Bob"]);
        expect("-", input, &["id=1|name=Ann", "id=2|name=Bob"]);
    }
}

#[test]
fn a_skipped_title_is_reported() {
    let input = "Account:,12345\nPeriod:,2024\n\nday,what,amount,balance\n1,tea,2,3\nTotal,,2,\n";
    let layout = layout("x.csv", input, &FormatOptions::default());
    assert_eq!((layout.start_line(), layout.options().skip_lines), (5, Some(3)));
    let notes = layout.notes();
    assert!(notes[0].contains("line 4") && notes[0].contains("Account:"), "{notes:?}");
    assert!(notes[1].contains("looks like a total"), "{notes:?}");
    expect("x.csv", "Staff list,,\na,b,c\nx,y,z\n", &["a=x|b=y|c=z"]);
}

#[test]
fn the_delimiter_is_the_one_that_makes_a_table() {
    expect("x.csv", "a;b\n1,5;2,5\n3,5;4,5\n", &["a=1,5|b=2,5", "a=3,5|b=4,5"]);
    expect("x.csv", "id,tags\n1,a;b;c\n2,d;e;f\n", &["id=1|tags=a;b;c", "id=2|tags=d;e;f"]);
    expect("x.csv", "name;price, net\nx;1,5\n", &["name=x|price, net=1,5"]);
    expect("x.tsv", "a,b\n1,2\n", &["a=1|b=2"]);
}

#[test]
fn one_column() {
    expect("x.csv", "name\nname\n\"a,b\"\n", &["name=name", "name=a,b"]);
    expect("x.csv", "price\n1,5\n2,25\n", &["price=1,5", "price=2,25"]);
    expect("x.csv", "n\na\nb, c\nd\n", &["n=a", "n=b, c", "n=d"]);
    expect("-", "id\n1\n", &["id=1"]);
}

#[test]
fn every_column_gets_a_name_of_its_own() {
    expect("x.csv", "a,,A,a_2,a\n1,2,3,4,5\n", &["a=1|column2=2|A_3=3|a_2=4|a_4=5"]);
    expect("x.csv", ",a\n0,x\n", &["column1=0|a=x"]);
    expect("x.csv", ",a,b\nr,x,y\n", &["column1=r|a=x|b=y"]);
    expect("x.csv", "land,2023,2024\nFR,1.5,2\n", &["land=FR|2023=1.5|2024=2"]);
    expect("x.csv", "#,name\n1,x\n", &["#=1|name=x"]);
}

#[test]
fn data_is_never_taken_for_a_header_or_a_title() {
    for input in ["1,Ann\n2,Bob\n", "Ann,2024-01-02\n", "Ann,1990\nBob,1985\n", "1\n2,3\n4,5\n"] {
        assert!(refusal("x.csv", input).contains("--no-header"), "{input}");
    }
    for input in
        ["Name\nSmith, John\nDoe, Jane\n", "Name\nAnn\nx,y\n", "Who,,What,x\nid,a,b,c\n1,2,3,4\n"]
    {
        assert!(refusal("x.csv", input).contains("--skip-lines 1"), "{input}");
    }
    expect_with("x.csv", "1,Ann\n", &options(json!({"header": false})), &["column1=1|column2=Ann"]);
    expect_with("x.csv", "1,2\n3,4\n", &options(json!({"header": true})), &["1=3|2=4"]);
    assert!(refusal("x.csv", b"caf\xe9,b\n1,2\n").contains("--encoding"));
}

#[test]
fn quotes() {
    let input = "a,b\n\"x,\"\"y\"\"\",\"two\r\nlines\"\n5\" nail,\"\"\n,x\n";
    expect("x.csv", input, &["a=x,\"y\"|b=two\r\nlines", "a=5\" nail|b=", "a=NULL|b=x"]);
}

#[test]
fn a_bad_row_costs_one_row() {
    for (bad, flaw) in [
        (&b"1"[..], "!1 field, not 2"),
        (b"1,2,3", "!3 fields, not 2"),
        (b"1,\"two\nlines\",3", "!3 fields, not 2"),
        (b"1,\"open", "!not properly closed"),
        (b"1,\"say \"hi\"\"", "!must be doubled"),
        (b"1,caf\xe9", "!--encoding"),
    ] {
        for after in [&b"\n3,z\n4,w\n"[..], b"\n3,z\n4,\"w\"\n"] {
            let input = [b"a,b\n2,y\n", bad, after].concat();
            expect("x.csv", input, &["a=2|b=y", flaw, "a=3|b=z", "a=4|b=w"]);
        }
    }
}

#[test]
fn an_unclosed_quote_holds_up_a_bounded_amount() {
    let layout = layout("x.csv", "a,b\n1,2\n", &FormatOptions::default());
    let body = [&b"1,\"open\n"[..], &b"2,x\n".repeat(5 << 20)].concat();
    assert_eq!(layout.cut(&body[..1 << 20]), Ok(0));
    assert_eq!(layout.cut(&body), Ok(body.len()));
    let chained = "a\",\"b\n".repeat(300);
    assert_eq!(decode(&layout, chained.as_bytes(), 0).len(), 300);
}

#[test]
fn tails() {
    assert_eq!(tail("x.csv", "a,b\n1,2\n,"), Tail::Nothing);
    assert_eq!(tail("x.csv", "a,b\n1,2"), Tail::Open);
    assert_eq!(tail("x.csv", "a,b\r\n1,2\r"), Tail::Open);
    assert_eq!(tail("x.csv", "a,b\n1,\"two\nli"), Tail::Unfinished);
    assert_eq!(tail("x.csv", "a,b\n1,\"slip\n2,x\n"), Tail::Unfinished);
}

#[test]
fn tsv_from_postgresql_and_excel() {
    expect("x.tsv", "a\tb\n\\N\tx\\ty\\\\N\n\"q\t\n", &["a=NULL|b=x\ty\\N", "a=\"q|b="]);
    let excel = "a\tb\n\"x\ny\"\tC:\\temp\n\"Hi\" she said\t\n";
    expect("x.tsv", excel, &["a=x\ny|b=C:\\temp", "a=\"Hi\" she said|b=NULL"]);
}

#[test]
fn every_option() {
    let with = |keys, input: &str, expected: &[&str]| {
        expect_with("x.csv", input, &options(keys), expected);
    };
    with(json!({"delimiter": "||"}), "a||b\nx|y||\"z||\"\n", &["a=x|y|b=z||"]);
    with(json!({"delimiter": "\\t"}), "a,b\tc\n1,2\t3\n", &["a,b=1,2|c=3"]);
    with(json!({"delimiter": " "}), "a b c\n1  \"x y\"\n", &["a=1|b=NULL|c=x y"]);
    with(json!({"quote": "'"}), "a,b\n'x,''y',\"z\n", &["a=x,'y|b=\"z"]);
    with(json!({"quote": ""}), "a,b\n\"x,y\"\n", &["a=\"x|b=y\""]);
    with(json!({"escape": "\\"}), "a,b\n\"\\\"\"\"\\n\\\\\",\\\n", &["a=\"\"\\n\\|b=\\"]);
    with(json!({"skip_lines": 2}), "x,y\n\"\na,b\n1,2\n", &["a=1|b=2"]);
    with(json!({"null": "NA"}), "a,b,c\nNA,,\"NA\"\n", &["a=NULL|b=|c=NULL"]);
    with(json!({"comment": "--"}), "-- x\na,b\n-- \"y\n1,2\n", &["a=1|b=2"]);
    with(json!({"trim": true}), "a,b\n x ,\" y \"\n", &["a=x|b= y "]);
    with(json!({"header": false, "width": 1}), "1\n", &["column1=1"]);
    with(json!({"header": false, "width": 3}), "1,2\n", &["!2 fields, not 3"]);
    let ragged = json!({"allow_short_rows": true, "allow_long_rows": true});
    with(ragged, "a,b\n1\n1,2,3\n", &["a=1", "a=1|b=2"]);

    for wrong in [json!({"delimiter": ""}), json!({"quote": "«"}), json!({"encoding": "klingon"})]
    {
        assert!(check(&options(wrong)).is_err());
    }
}

fn spellings(layout: &Layout, row: &str) -> Vec<(Option<DecimalMark>, Option<DateOrder>)> {
    let mut found = Vec::new();
    layout.decode(row.as_bytes(), &Bump::new(), &mut |_, fields| {
        for field in fields.unwrap() {
            let Value::Untyped(_, Spelling { decimal, date_order }) = field.value else { panic!() };
            found.push((decimal, date_order));
        }
    });
    found
}

#[test]
fn spelling_comes_from_options_then_the_column_then_the_file() {
    use {DateOrder::*, DecimalMark::*};
    let of = |input, keys| spellings(&layout("x.csv", input, &options(keys)), "x;x;x");
    let agreed = "a;b;c\n1,5;1.234;25/12/2024\n";
    assert_eq!(of(agreed, json!({})), [(Some(Comma), Some(Dmy)); 3]);
    let given = json!({"decimal": "point", "date_order": "mdy"});
    assert_eq!(of(agreed, given.clone()), [(Some(Point), Some(Mdy)); 3]);
    let mixed = "a;b;c\n1,5;2.5;1.234\n";
    assert_eq!(of(mixed, json!({})), [(Some(Comma), None), (Some(Point), None), (None, None)]);

    let plain = layout("x.csv", "a,b\n1.234,03/04/2025\n", &FormatOptions::default());
    assert_eq!(spellings(&plain, "x,x"), [(Some(Point), None); 2]);
    let replayed = Layout::restore(&plain.saved(), &options(given)).unwrap();
    assert_eq!(spellings(&replayed, "x,x"), [(Some(Point), Some(Mdy)); 2]);
}

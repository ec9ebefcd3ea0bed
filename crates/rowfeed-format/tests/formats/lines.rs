use rowfeed_format::check;
use rowfeed_model::job::{Format, FormatOptions};

use crate::{expect, expect_with};

fn options(format: Format, names: &[&str], pattern: Option<&str>) -> FormatOptions {
    FormatOptions {
        format: Some(format),
        names: names.iter().map(|name| (*name).to_owned()).collect(),
        pattern: pattern.map(str::to_owned),
        ..FormatOptions::default()
    }
}

#[test]
fn a_line_is_one_field() {
    let input = b" a, \"b\r\n\n\xff\n{last";
    let expected = ["message= a, \"b", "!not valid text", "message={last"];
    expect_with("x.csv", input, &options(Format::Lines, &[], None), &expected);
    expect_with("x", "a\n", &options(Format::Lines, &["log"], None), &["log=a"]);
}

#[test]
fn named_groups_are_the_fields() {
    let matching = options(Format::Regexp, &[], Some(r"^(?<level>[A-Z]+)( (?<n>\d*))?$"));
    let expected = ["!does not match", "level=INFO|n=1", "level=WARN", "level=E|n=NULL"];
    expect_with("x", "noise\nINFO 1\nWARN\nE \n", &matching, &expected);
    expect_with("x", "E \n", &FormatOptions { as_text: true, ..matching }, &["level=E|n="]);
}

#[test]
fn names_stand_in_for_a_header() {
    let named = options(Format::Csv, &["a", "b"], None);
    expect_with("x", "x,y\n1,\n1,2,3\n", &named, &["a=x|b=y", "a=1|b=NULL", "!3 fields, not 2"]);
    let bare = FormatOptions { format: Some(Format::Tsv), quote: Some(String::new()), ..named };
    expect_with("x", "\"x\t\n", &FormatOptions { as_text: true, ..bare }, &["a=\"x|b="]);
}

#[test]
fn a_quoted_null_marker_is_only_text() {
    expect("x.tsv", "id\ta\n1\t\"x\t\\N\ty\"\n2\t\n", &["id=1|a=x\t\\N\ty", "id=2|a=NULL"]);
}

#[test]
fn options_that_cannot_work_are_refused() {
    for (options, message) in [
        (options(Format::Regexp, &[], None), "from a `pattern`"),
        (options(Format::Regexp, &[], Some("(a)")), "names no field"),
        (options(Format::Regexp, &[], Some("(?<a>(?=b))")), "look-around"),
        (options(Format::Json, &[], Some("(?<a>.)")), "needs the format regexp"),
        (options(Format::Lines, &["a", "b"], None), "one field"),
    ] {
        assert!(check(&options).unwrap_err().message.contains(message), "{message}");
    }
}

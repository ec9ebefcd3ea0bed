//! Runs lowered jobs on one record, as the engine does: fields, then the query, then columns.

use bumpalo::Bump;
use rowfeed_expr::{Query, Record};
use rowfeed_model::convert::Conversion;
use rowfeed_model::job::{Column, RowShape};
use rowfeed_model::source::{MetaKey, Metadata};
use rowfeed_model::time::{TimeFormat, Timestamp, Zone};
use rowfeed_model::{Field, Flaw, Value, json};

use crate::{File, embulk};

const STDOUT: &str = "out: {type: stdout}";

/// The fifth line of a job that started 1000 seconds into 1970.
struct Facts;

impl<'a> Metadata<'a> for Facts {
    fn get(&self, key: MetaKey) -> Value<'a> {
        match key {
            MetaKey::Line => Value::Int(5),
            MetaKey::Time => Value::Instant(Timestamp { seconds: 1000, nanos: 7 }),
            _ => Value::Null,
        }
    }
}

fn pick<'a>(
    columns: &'a [Column],
    row: &[Field<'a>],
    arena: &'a Bump,
) -> Result<Vec<Field<'a>>, Flaw> {
    if columns.is_empty() {
        return Ok(row.to_vec());
    }
    let convert = |column: &'a Column, value| {
        let Some(ty) = column.ty.clone() else { return Ok(Field { name: &column.name, value }) };
        let conversion = Conversion {
            zone: Zone::parse(column.zone.as_deref().unwrap_or("UTC")).unwrap(),
            format: column.format.as_deref().map(|format| TimeFormat::compile(format).unwrap()),
            epoch: column.epoch,
            ..Conversion::to(ty)
        };
        Ok(Field { name: &column.name, value: conversion.apply(value, arena)? })
    };
    let find = |column: &Column| row.iter().find(|field| field.name == column.name);
    columns.iter().filter_map(|column| Some(convert(column, find(column)?.value))).collect()
}

/// The rows, as JSON lines, that a job makes of a record.
fn try_run(file: &File, record: &str) -> Result<String, Flaw> {
    let job = file.job();
    let output = &job.outputs[0];
    let sql = output.sql.as_deref().unwrap_or("SELECT * FROM input");
    let query = Query::compile(sql, &Zone::default()).unwrap_or_else(|error| panic!("{error}"));
    let arena = Bump::new();
    let mut fields = Vec::new();
    match job.format.rows {
        RowShape::Whole => fields.push(Field { name: "record", value: Value::Json(record) }),
        _ => json::members(record, &arena, |name, value| fields.push(Field { name, value }))?,
    }
    let fields = pick(&job.fields, &fields, &arena)?;
    let (mut rows, mut ends, mut lines) = (Vec::new(), vec![0], Vec::new());
    query.run(Record { fields: &fields, meta: &Facts }, &arena, &mut rows, &mut ends)?;
    for row in ends.windows(2) {
        json::write_object(&pick(&output.columns, &rows[row[0]..row[1]], &arena)?, &mut lines)?;
        lines.push(b'\n');
    }
    Ok(String::from_utf8(lines).unwrap().trim_end().to_owned())
}

#[track_caller]
fn run(columns: &str, rest: &str, record: &str) -> String {
    try_run(&embulk(&format!("{{type: msgpack, columns: [{columns}]}}"), rest), record).unwrap()
}

#[test]
fn timestamps_and_json_are_read_as_embulk_reads_them() {
    let columns = "{name: a, type: timestamp}, {name: b, type: timestamp, format: '%F', timezone: Asia/Tokyo}, \
        {name: c, type: timestamp, format: '%b %d %H:%M', date: 2016-05-06}, {name: d, type: timestamp, format: '%F'}, \
        {name: j, type: json}, {name: k, type: json}, {name: absent, type: long}";
    let record = r#"{"a":"2016-01-02 03:04:05.123456789 +0100","b":"2016-01-02","c":"Feb 29 10:30","d":60,"j":"[1]","k":[1]}"#;
    let expected = r#"{"a":"2016-01-02T02:04:05.123456789Z","b":"2016-01-01T15:00:00Z","c":"2016-02-29T10:30:00Z","d":"1970-01-01T00:01:00Z","j":"[1]","k":[1]}"#;
    assert_eq!(run(columns, STDOUT, record), expected);
}

#[test]
fn treasure_datas_time_column() {
    let (long, stamp) =
        ("{name: time, type: long}, {name: n, type: long}", "{name: time, type: timestamp}");
    let record = r#"{"time":5000,"n":7999}"#;
    for (columns, out, expected) in [
        ("{name: n, type: long}", "", r#"{"n":7999,"time":1000}"#),
        (stamp, "", r#"{"time":5000}"#),
        (long, "unix_timestamp_unit: milli", r#"{"time":5,"n":7999}"#),
        (long, "time_column: n, unix_timestamp_unit: milli", r#"{"time_":5000,"n":7999,"time":7}"#),
        (long, "time_column: n, ignore_alternative_time_if_time_exists: true", record),
        (long, "time_value: {mode: fixed_time, value: 9}", r#"{"time_":5000,"n":7999,"time":9}"#),
        (long, "time_value: {from: 10, to: 12}", r#"{"time_":5000,"n":7999,"time":11}"#),
    ] {
        assert_eq!(run(columns, &format!("out: {{{out}}}"), record), expected, "{out}");
    }
    embulk("{type: json, columns: [{name: time, type: string}]}", "")
        .fails_with(&["`time` is a string"]);
    embulk("{type: json}", "")
        .with(|o| o.time_column = Some("x".into()))
        .fails_with(&["--time-column: there is no"]);
}

#[test]
fn stored_forms() {
    let columns = "{name: time, type: long}, {name: t, type: timestamp}, {name: b, type: boolean}";
    let stored = |out: &str| run(columns, &format!("out: {{{out}}}"), r#"{"t":54000,"b":true}"#);
    let sqlite =
        "type: sqlite3, database: a, table: a, default_timezone: Asia/Tokyo, column_options";
    for (out, t, b) in [
        (String::new(), r#""1970-01-01T15:00:00Z""#, "true"),
        (
            "default_timestamp_type_convert_to: sec, default_boolean_type_convert_to: long".into(),
            "54000",
            "1",
        ),
        ("default_timezone: Asia/Tokyo".into(), r#""1970-01-02 00:00:00.000""#, "true"),
        ("column_options: {t: {format: '%H'}, b: {type: string}}".into(), r#""15""#, r#""true""#),
        (
            format!("{sqlite}: {{t: {{type: DATE}}, b: {{type: 'TINYINT(1)'}}}}"),
            r#""1970-01-02""#,
            "1",
        ),
        (
            format!("{sqlite}: {{t: {{type: TIMESTAMP}}, b: {{value_type: 'null'}}}}"),
            r#""1970-01-02 00:00:00""#,
            "null",
        ),
        (
            format!("{sqlite}: {{t: {{type: TIMESTAMP WITH TIME ZONE}}}}"),
            r#""1970-01-01T15:00:00Z""#,
            "true",
        ),
        (
            format!(
                "{sqlite}: {{t: {{value_type: string, timestamp_format: '%d', timezone: UTC}}}}"
            ),
            r#""01""#,
            "true",
        ),
    ] {
        assert_eq!(stored(&out), format!(r#"{{"t":{t},"b":{b}}}"#), "{out}");
    }
    let parser = format!("{{type: msgpack, columns: [{columns}]}}");
    embulk(&parser, &format!("out: {{{sqlite}: {{}}}}"))
        .fails_with(&["job.yml:5:", "depends on its column"]);
}

#[test]
fn add_time() {
    let columns = "{name: n, type: long}, {name: s, type: string}, {name: j, type: json}";
    let record = r#"{"n":1500,"s":"02/01/1970","j":{"n":3,"s":"1970-01-01 00:00:04 +0000"}}"#;
    for (from, expected) in [
        ("from_column: {name: n, unix_timestamp_unit: milli}", 1500),
        ("from_column: {name: s, timestamp_format: '%d/%m/%Y', timezone: '+01:00'}", 82_800_000),
        ("from_column: {name: j, json_key: n}", 3000),
        ("from_column: {name: j, json_key: s}", 4000),
        ("from_value: {value: -1500, unix_timestamp_unit: milli}", -1500),
        ("from_value: {value: '1970-01-01 01:00:02 +0100'}", 2000),
        ("from_value: {mode: incremental_time, from: 10, to: 99}", 14_000),
        ("from_value: {mode: upload_time}", 1_000_000),
    ] {
        let rest = format!(
            "filters:\n- {{type: add_time, to_column: {{name: n, type: long, unix_timestamp_unit: milli}}, {from}}}\n\
             - {{type: remove_columns, keep: [n, n_, gone], accept_unmatched_columns: true}}\n{STDOUT}"
        );
        assert_eq!(
            run(columns, &rest, record),
            format!(r#"{{"n_":1500,"n":{expected}}}"#),
            "{from}"
        );
    }
}

#[test]
fn renamed_columns_keep_their_values() {
    let columns = r#"{name: a, type: long}, {name: A, type: long}, {name: 'q"', type: long}"#;
    let rest = format!("filters: [{{type: rename, columns: {{a: A, A: a}}}}]\n{STDOUT}");
    assert_eq!(run(columns, &rest, r#"{"a":1,"A":2,"q\"":3}"#), r#"{"A":1,"a":2,"q\"":3}"#);
    assert_eq!(run(columns, &rest, r#"{"a":1}"#), r#"{"A":1}"#);
}

#[test]
fn rename_rules() {
    for (rule, before, after) in [
        ("upper_to_lower", "Ab É", "ab é"),
        ("lower_to_upper", "Ab", "AB"),
        ("truncate, max_length: 2", "éab c", "éa c"),
        (
            r"regex_replace, match: '^(\w+)-(?<n>\d)', replace: '${n}$1_x\$'",
            "ab-1 é-1",
            "1ab_x$ é-1",
        ),
        ("character_types, pass_types: [a-z, 0-9], pass_characters: '$'", "aB$1-é", "a_$1__"),
        ("first_character_types, pass_types: [a-z], prefix: _", "a 1b", "a _1b"),
        ("first_character_types, pass_types: [a-z], replace: x", "a 1b", "a xb"),
        ("unique_number_suffix", "c c c_2 c", "c c_3 c_2 c_4"),
        (
            "unique_number_suffix, delimiter: '-', digits: 2, offset: 0, max_length: 5",
            "column column",
            "colum co-01",
        ),
    ] {
        let columns: Vec<_> =
            before.split(' ').map(|name| format!("{{name: '{name}', type: long}}")).collect();
        let parser = format!("{{type: csv, columns: [{}]}}", columns.join(", "));
        let job = embulk(
            &parser,
            &format!("filters: [{{type: rename, rules: [{{rule: {rule}}}]}}]\n{STDOUT}"),
        )
        .job();
        let names: Vec<_> =
            job.outputs[0].columns.iter().map(|column| column.name.as_str()).collect();
        assert_eq!(names.join(" "), after, "{rule}");
    }
    let twins = "{type: csv, columns: [{name: a, type: long}, {name: a, type: long}]}";
    embulk(twins, STDOUT).fails_with(&["two columns are named `a`"]);
}

#[test]
fn the_json_parser_reaches_into_records() {
    let parser = "{type: json, root: /data, flatten_json_array: true, columns: [{name: id, type: long}, \
        {name: x, type: string, element_at: '/a~1b, c/0'}, {name: t, type: timestamp, format: '%s'}, {name: j, type: json}]}";
    let file = embulk(parser, STDOUT);
    let record = r#"{"data":[{"id":"12","a/b, c":["p"],"t":60,"j":"[1]"},{"id":2,"j":null}]}"#;
    let expected = r#"{"id":12,"x":"p","t":"1970-01-01T00:01:00Z","j":"[1]"}
{"id":2,"t":null,"j":null}"#;
    assert_eq!(try_run(&file, record).unwrap(), expected);
    for (record, reason) in [
        (r#"{"other":1}"#, "expected an array, found nothing"),
        (r#"{"data":[3]}"#, "expected an object, found number"),
        (r#"{"data":[{"id":1.5}]}"#, "1.5"),
    ] {
        let flaw = try_run(&file, record).unwrap_err();
        assert!(flaw.reason().contains(reason), "{flaw}");
    }
    let whole = embulk("{type: json, root: /a}", STDOUT);
    assert_eq!(try_run(&whole, r#"{"a":{"b":1}}"#).unwrap(), r#"{"record":{"b":1}}"#);
}

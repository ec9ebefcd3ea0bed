//! What Embulk's files are lowered to. `rows` tests what the lowered queries compute.

use rowfeed_import::{Kind, embulk::preview};
use rowfeed_model::job::{Format, FormatOptions, Mode, Output, RowShape};
use rowfeed_model::{DecimalMark, Type};

use crate::{File, VARIABLE, embulk};

pub const DOORS: &str = "\
in:
  type: file
  path_prefix: doors[1]/part
  last_path: doors[1]/part1
  decoders: [{type: gzip}]
  parser:
    type: msgpack
    row_encoding: map
    columns:
      - {index: 0, name: id, type: long}
      - {index: 1, name: price, type: double}
      - {index: 2, name: sold, type: timestamp, format: '%Y-%m-%d'}
filters: []
out: {mode: append}
exec: {}
";

const ID: &str = "{type: msgpack, columns: [{name: id, type: long}]}";

fn output(out: &str) -> Output {
    embulk(ID, &format!("out: {out}")).job().outputs.remove(0)
}

#[test]
fn a_treasure_data_job_converts_to_a_tidy_native_one() {
    let file = File::yaml(DOORS).with(|o| {
        (o.table, o.time_column, o.auto_create_table) =
            (Some("doors".into()), Some("sold".into()), Some(true));
    });
    let expected = r#"from: doors[[]1[]]/part*
files:
  after: doors[1]/part1
  allow_none: true
format: msgpack
in_array: false
fields:
  - {name: id, type: bigint}
  - {name: price, type: double}
  - {name: sold, type: timestamptz, format: '%Y-%m-%d', epoch: s}
table: doors
sql: |-
  SELECT
    *,
    to_epoch("sold", 's') AS "time"
  FROM input
columns:
  - {name: id, type: bigint}
  - {name: price, type: double}
  - {name: sold, type: timestamptz}
  - {name: time, type: bigint}
extra: add
"#;
    let converted = file.convert();
    assert_eq!((converted.kind, converted.yaml.as_str()), (Kind::Embulk, expected));
    assert_eq!(File::yaml(expected).job(), file.job());
}

#[test]
fn a_preview_stops_before_out() {
    let file = File::yaml(&DOORS.replace("mode: append", "type: bigquery"));
    let shown = preview(&file.path, &file.overrides).unwrap();
    let header: Vec<_> = shown.columns.iter().map(|(name, ty)| format!("{name}:{ty}")).collect();
    assert_eq!(header, ["id:long", "price:double", "sold:timestamp"]);
    assert_eq!((shown.job.fields.len(), shown.job.outputs), (3, vec![Output::default()]));
}

#[test]
fn every_shape_of_file_is_the_same_job() {
    let input = r#""type": "file", "path_prefix": "data/part", "parser": {"type": "msgpack", "columns": [{"name": "id", "type": "long"}]}"#;
    for text in [
        format!("{{{input}}}"),
        format!("{{\n\t\"in\": {{{input}}},\n\t\"out\": {{}}\n}}"),
        format!(r#"{{"config": {{"in": {{{input}}}, "filters": null}}}}"#),
    ] {
        assert_eq!(File::named("job.json", &text).job(), embulk(ID, "").job());
    }
}

#[test]
fn a_prefix_that_is_a_folder_leaves_its_neighbours_out() {
    let job = File::yaml(&format!("{{type: file, path_prefix: src, parser: {ID}}}")).job();
    assert_eq!(job.from, ["src/*"]);
}

#[test]
fn msgpack_encodings_and_positions() {
    let columns = "columns: [{name: a, type: long}, {name: b, type: long, index: 5}]";
    let job = embulk(
        &format!("{{type: msgpack, file_encoding: array, row_encoding: array, {columns}}}"),
        "",
    )
    .job();
    assert_eq!((job.format.in_array, job.format.rows), (Some(true), RowShape::Array));
    assert_eq!((job.fields[0].index, job.fields[1].index), (Some(0), Some(5)));

    let job = embulk(&format!("{{type: msgpack, row_encoding: object, {columns}}}"), "").job();
    assert_eq!(
        (job.format.in_array, job.format.rows, job.fields[1].index),
        (Some(false), RowShape::Map, None)
    );

    let job = embulk("{type: msgpack}", "out: {type: stdout}").job();
    assert_eq!((job.format.rows, job.fields[0].name.as_str()), (RowShape::Whole, "record"));
    assert_eq!(job.outputs, [Output { to: Some("-".into()), ..Output::default() }]);
}

#[test]
fn csv_options_keep_embulks_defaults() {
    let csv = |keys| {
        embulk(&format!("{{type: csv, columns: [{{name: a, type: string}}], {keys}}}"), "").job()
    };
    let defaults = FormatOptions {
        format: Some(Format::Csv),
        decimal: Some(DecimalMark::Point),
        delimiter: Some(",".into()),
        escape: Some('\\'),
        header: Some(false),
        skip_lines: Some(0),
        width: Some(1),
        ..FormatOptions::default()
    };
    assert_eq!(csv("charset: UTF-8, quote: ''").format, defaults);
    assert_eq!(csv("escape: '\"'").format.escape, None);
    assert_eq!(csv("header_line: true").format.skip_lines, Some(1));
    assert_eq!(csv("stop_on_invalid_record: true").max_rejects, Some(0));
    let keys = r#"delimiter: "\t", quote: null, null_string: '', charset: CP932, skip_header_lines: 2,
        comment_line_marker: '#', trim_if_not_quoted: true, allow_optional_columns: true, allow_extra_columns: true"#;
    let expected = FormatOptions {
        delimiter: Some("\t".into()),
        quote: Some(String::new()),
        escape: None,
        null: Some(String::new()),
        encoding: Some("shift_jis".into()),
        skip_lines: Some(2),
        comment: Some("#".into()),
        trim: true,
        allow_short_rows: true,
        allow_long_rows: true,
        ..defaults
    };
    assert_eq!(csv(keys).format, expected);
}

#[test]
fn a_job_that_computes_nothing_has_no_query() {
    let to_sqlite = "out: {type: sqlite3, database: a.db, table: t}";
    let parser = "{type: msgpack, columns: [{name: a, type: long}, {name: time, type: long}]}";
    for out in [to_sqlite, "out: {}"] {
        let output = embulk(parser, out).job().outputs.remove(0);
        assert_eq!((output.sql, output.columns), (None, vec![]));
    }
    let job =
        embulk(parser, &format!("filters: [{{type: remove_columns, remove: [a]}}]\n{to_sqlite}"))
            .job();
    let output = &job.outputs[0];
    assert_eq!(
        (&output.sql, output.columns.len(), &output.columns[0].ty),
        (&None, 1, &Some(Type::Int64))
    );
}

#[test]
fn modes() {
    for (mode, expected) in [
        ("insert", (Mode::Append, false)),
        ("insert_direct", (Mode::Append, false)),
        ("truncate_insert", (Mode::Replace, false)),
        ("replace", (Mode::Replace, true)),
        ("merge", (Mode::Upsert, false)),
        ("merge_direct", (Mode::Upsert, false)),
    ] {
        let output = output(&format!(
            "{{type: postgresql, host: h, database: d, table: a.b, mode: {mode}, merge_keys: [id]}}"
        ));
        assert_eq!((output.mode, output.recreate), expected);
        assert_eq!(output.key.len(), usize::from(output.mode == Mode::Upsert));
        assert_eq!(
            (output.table.as_deref(), output.schema.as_deref()),
            (Some("\"a.b\""), Some("public"))
        );
    }
    for (mode, expected) in [
        ("append", (Mode::Append, false, Some(false))),
        ("truncate", (Mode::Replace, false, None)),
        ("replace", (Mode::Replace, true, None)),
    ] {
        let output =
            output(&format!("{{type: td, mode: {mode}, auto_create_table: false, database: d}}"));
        assert_eq!((output.mode, output.recreate, output.create), expected);
        assert_eq!((output.to, output.schema.as_deref()), (None, Some("d")));
    }
}

#[test]
fn connections_become_urls() {
    for (keys, url) in [
        (
            "type: postgresql, host: '::1', port: 5433, user: a@b, password: 'p/${w}', database: d, ssl: true",
            "postgres://a%40b:p%2F%24%7Bw%7D@[::1]:5433/d?sslmode=require",
        ),
        (
            "type: postgresql, host: h, password: '', database: d, options: {ApplicationName: x y, loglevel: 2}",
            "postgres://h/d?application_name=x%20y",
        ),
        (
            "type: jdbc, url: 'jdbc:postgresql://h:1/d?user=u&ssl=true', password: 007",
            "postgres://u:007@h:1/d?sslmode=verify-full",
        ),
        (
            "type: jdbc, driver_class: org.sqlite.JDBC, url: 'jdbc:sqlite:/tmp/a.db'",
            "sqlite:///tmp/a.db",
        ),
        ("type: sqlite3, database: a.db", "sqlite://a.db"),
        (
            "type: mysql, host: h, user: u, database: d, ssl: verify",
            "mysql://u@h/d?ssl-mode=verify_identity",
        ),
        ("type: sqlserver, host: h, instance: i, database: d", "sqlserver://h/d?instance=i"),
        (
            "type: sqlserver, url: 'jdbc:sqlserver://h:1433;databaseName=d;user=u'",
            "sqlserver://u@h:1433/d",
        ),
        ("type: oracle, url: 'jdbc:oracle:thin:@//h:1521/s', user: u", "oracle://u@h:1521/s"),
    ] {
        assert_eq!(output(&format!("{{{keys}, table: t, mode: insert}}")).to.as_deref(), Some(url));
    }
}

#[test]
fn flags_stand_in_for_remote_ends() {
    let text = format!(
        "in:\n  type: s3\n  secret_access_key: hunter2\n  parser: {ID}\n\
         out:\n  type: mysql\n  host: h\n  table: t\n  mode: merge\n  batch_size: 5\nexec: {{max_threads: 2}}"
    );
    File::yaml(&text).fails_with(&["job.yml:2:9:", "input `s3`", "--from"]);
    let file = File::yaml(&text)
        .with(|o| (o.from, o.to) = (vec!["a".into()], Some("sqlite://a.db".into())));
    let job = file.job();
    assert_eq!((job.from.as_slice(), job.files.allow_none), (&["a".to_owned()][..], false));
    let expected = Output {
        to: Some("sqlite://a.db".into()),
        table: Some("t".into()),
        mode: Mode::Upsert,
        ..Output::default()
    };
    assert_eq!(job.outputs, [expected]);
    assert_eq!(
        file.notes(),
        [
            "job.yml:2: `type` is replaced by --from",
            "job.yml:3: `secret_access_key` is replaced by --from",
            "job.yml:10: `batch_size` is accepted and has no effect",
            "job.yml:7: `host` is replaced by --to",
            "job.yml:11: `max_threads` is accepted and has no effect",
        ]
    );

    let elided = File::yaml(&format!("in:\n  ...\n  parser: {ID}\nout:\n  ...\n"));
    assert_eq!(elided.with(|o| o.from = vec!["a".into()]).job().fields, job.fields);
}

#[test]
fn what_is_not_supported_is_refused_by_name_and_line() {
    let postgres = |keys| {
        format!("out: {{type: postgresql, host: h, database: d, table: t, mode: merge, {keys}}}")
    };
    for (rest, part) in [
        ("filters: [{type: expand_json}]".to_owned(), "filter `expand_json`"),
        ("filters: [{type: rename, colums: {}}]".into(), "did you mean `columns`?"),
        ("filters: [{type: rename, columns: {idd: x}}]".into(), "did you mean `id`?"),
        ("filters: [{type: remove_columns, remove: [x]}]".into(), "no column `x`"),
        ("filters: [{type: remove_columns, remove: [id], keep: [id]}]".into(), "beside"),
        (
            "filters: [{type: add_time, to_column: {name: t}, from_column: {name: id, format: x}}]"
                .into(),
            "`format`",
        ),
        (
            "filters: [{type: add_time, to_column: {name: t}, from_value: {value: 1, to: 2}}]"
                .into(),
            "`to`",
        ),
        (
            "filters: [{type: rename, rules: [{rule: regex_replace, match: '(?=a)', replace: b}]}]"
                .into(),
            "look-",
        ),
        ("out: {type: bigquery}".into(), "--to"),
        ("out: {mode: merge}".into(), "append, replace, truncate"),
        ("out: {time_column: x}".into(), "no column `x`"),
        ("out: {table: '${td.table}'}".into(), "workflow"),
        ("out: {type: postgresql, host: h, table: t, database: d}".into(), "needs `mode`"),
        (
            "out: {type: postgresql, host: h, table: t, databse: d, mode: insert}".into(),
            "`database`?",
        ),
        (postgres("before_load: x"), "`before_load` is not supported"),
        (postgres("merge_rule: [x]"), "`merge_rule` is not supported"),
        (postgres("options: {stringtype: x}"), "`stringtype`"),
        (postgres("column_options: {id: {typ: x}}"), "did you mean `type`?"),
        ("exec: {threads: 1}".into(), "unknown key `threads`"),
        ("filter: []".into(), "did you mean `filters`?"),
    ] {
        embulk(ID, &rest).fails_with(&["job.yml:5:", part]);
    }
    for (parser, part) in [
        ("{type: avro}", "parser `avro`"),
        ("{type: msgpack, row_encoding: map}", "needs `columns`"),
        ("{type: msgpack, columns: [{name: a, type: int}]}", "boolean, long"),
        ("{type: msgpack, default_timestamp_format: 'java:yyyy'}", "`java:`"),
        ("{type: csv}", "needs `columns`"),
        ("{type: json, invalid_string_escapes: SKIP}", "`SKIP`"),
        ("{type: json, root: a}", "JSON pointer"),
    ] {
        embulk(parser, "").fails_with(&["job.yml:4:", part]);
    }
}

#[test]
fn liquid_variables_and_includes() {
    let (name, value) = VARIABLE;
    let text = format!(
        "in: {{type: file, path_prefix: '{{{{ env.{name} }}}}/a', parser: {ID}}}\n{{% include 'parts/out' %}}\n"
    );
    let file = File::named("job.yml.liquid", &text);
    let part = file.folder.path().join("parts/_out.yml.liquid");
    std::fs::create_dir(part.parent().unwrap()).unwrap();
    let out = "out:\n  type: postgresql\n  mode: insert\n  host: h\n  port: {{ env.UNSET | default: 5 }}\n  \
        user: u\n  password: hunter2\n  database: d\n  table: t\n";
    std::fs::write(&part, out).unwrap();
    let job = file.job();
    assert_eq!(job.from, [format!("{value}/a*")]);
    assert_eq!(job.outputs[0].to.as_deref(), Some("postgres://u:hunter2@h:5/d"));

    let yaml = file.convert().yaml;
    assert!(yaml.contains("from: ${CARGO_PKG_NAME}/a*\n"), "{yaml}");
    assert!(yaml.contains("to: postgres://u@h:${UNSET:-5}/d\n"), "{yaml}");

    std::fs::write(&part, "out:\n  mode: {{ env.UNSET | default: 'append' }}").unwrap();
    let error = rowfeed_import::convert(&file.path, &file.overrides).unwrap_err();
    assert!(error.message.contains("`mode` cannot keep its environment variable"), "{error}");

    for (text, parts) in [
        ("out:\n  mood: x", ["_out.yml.liquid:2:3:", "`mode`?"]),
        ("\n{{ env.UNSET }}", ["_out.yml.liquid:2:", "UNSET is not set"]),
        ("{% if x %}", ["_out.yml.liquid:1:", "not supported"]),
        ("{% include 'parts/out' %}", ["_out.yml.liquid:1:", "itself"]),
    ] {
        std::fs::write(&part, text).unwrap();
        file.fails_with(&parts);
    }
}

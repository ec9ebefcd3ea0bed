use rowfeed_import::{Kind, is_job_file, json_schema};
use rowfeed_model::job::{Column, Format, FormatOptions, Mode};
use rowfeed_model::time::EpochUnit;
use rowfeed_model::{DateOrder, Type};
use serde_json::Value;

use crate::{File, VARIABLE};

#[test]
fn reads_a_file_as_people_type_it() {
    let text = "\u{feff}from: a.csv\r\nformat: CSV\r\nmode: Upsert\r\nkey: id\r\nheader: no\r\n\
        null: NULL\r\ntable: 007\r\ndate_order: dmy\r\nfiles: {allow_none: yes}\r\nname:\r\n\
        columns:\r\n  - id\r\n  - {name: at, type: TimestampTZ, epoch: MS}\r\n";
    let file = File::yaml(text);
    assert_eq!(file.try_read().unwrap().kind, Kind::Native);
    let job = file.job();
    assert_eq!(job.from, ["a.csv"]);
    assert_eq!((job.name, job.files.allow_none), (None, true));
    let format = FormatOptions {
        format: Some(Format::Csv),
        header: Some(false),
        null: Some("NULL".into()),
        date_order: Some(DateOrder::Dmy),
        ..FormatOptions::default()
    };
    assert_eq!(job.format, format);
    let output = &job.outputs[0];
    assert_eq!((output.mode, output.table.as_deref()), (Mode::Upsert, Some("007")));
    assert_eq!(output.key, ["id"]);
    let at = Column {
        name: "at".into(),
        ty: Some(Type::INSTANT),
        epoch: Some(EpochUnit::Milliseconds),
        ..Column::default()
    };
    assert_eq!(output.columns, [Column { name: "id".into(), ..Column::default() }, at]);
}

const SEVERAL: &str = "\
from: [a, b]
to: sqlite://x.db
outputs:
  - &first {table: one, mode: dedupe}
  - {<<: *first, table: two, to: '-'}
";

#[test]
fn outputs_share_a_target_and_can_merge_each_other() {
    let outputs = File::yaml(SEVERAL).job().outputs;
    let summary =
        outputs.iter().map(|o| (o.to.as_deref().unwrap(), o.table.as_deref().unwrap(), o.mode));
    assert_eq!(
        summary.collect::<Vec<_>>(),
        [("sqlite://x.db", "one", Mode::Dedupe), ("-", "two", Mode::Dedupe)]
    );
}

#[test]
fn flags_replace_values_without_expanding_them() {
    let job = File::yaml("from: ${UNSET_A}\nto: ${UNSET_B}\ntable: ${UNSET_C}")
        .with(|o| {
            (o.from, o.to, o.table) = (vec!["x".into()], Some("-".into()), Some("${t}".into()))
        })
        .job();
    assert_eq!(job.from, ["x"]);
    assert_eq!(
        (job.outputs[0].to.as_deref(), job.outputs[0].table.as_deref()),
        (Some("-"), Some("${t}"))
    );

    let job = File::yaml(SEVERAL).with(|o| o.to = Some("sqlite://y.db".into())).job();
    assert!(job.outputs.iter().all(|output| output.to.as_deref() == Some("sqlite://y.db")));
    File::yaml(SEVERAL).with(|o| o.table = Some("t".into())).fails_with(&["several outputs"]);
}

#[test]
fn variables_are_values_and_never_structure() {
    let (name, value) = VARIABLE;
    let text = format!(
        "from: ${{{name}}}/$${{x}}/$$${{{name}}}/$5\nmax_rejects: ${{UNSET:-7}}\n\
         table: '${{UNSET:-[a, b]: #c}}'\nname: ${{UNSET:-null}}"
    );
    let job = File::yaml(&text).job();
    assert_eq!(job.from, [format!("{value}/${{x}}/${value}/$5")]);
    assert_eq!((job.max_rejects, job.name.as_deref()), (Some(7), Some("null")));
    assert_eq!(job.outputs[0].table.as_deref(), Some("[a, b]: #c"));
}

#[test]
fn an_unknown_key_is_shown_with_a_suggestion() {
    let expected = "\
job.yml:3:17: unknown key `fromat`
  3 |   - {name: day, fromat
    |                 ^
  help: did you mean `format`?";
    assert_eq!(File::yaml("from: a\nfields:\n  - {name: day, fromat: '%F'}").error(), expected);
}

#[test]
fn mistakes_say_where_and_what_to_do() {
    let cases: &[(&str, &[&str])] = &[
        ("tabel: t", &["job.yml:2:1:", "did you mean `table`?"]),
        ("mode: upsrt", &["job.yml:2:7:", "`mode` cannot be `upsrt`", "did you mean `upsert`?"]),
        ("extra: maybe", &["add, ignore, reject"]),
        ("max_rejects: -1", &["job.yml:2:14:", "a whole number from 0, not `-1`"]),
        ("follow: 2", &["job.yml:2:9:", "true, false"]),
        ("escape: ab", &["one character"]),
        ("table: [a]", &["job.yml:2:8:", "`table` needs a single value"]),
        ("table: {{ day }}", &["job.yml:2:", "quote text"]),
        ("to: -", &["job.yml:2:", "quote a value"]),
        ("from: b", &["job.yml:2:1:", "given twice"]),
        ("files:\n\tafter: a", &["job.yml:3:1:", "a tab indents"]),
        ("\ttable: a", &["job.yml:2:1:", "a tab indents"]),
        ("to: ${UNSET}", &["job.yml:2:5:", "UNSET is not set", "${UNSET:-value}"]),
        ("to: ${a b}", &["job.yml:2:5:", "$${"]),
        ("zone: Europe/Pariss", &["job.yml:2:7:", "Pariss"]),
        ("columns: [a, {name: a}]", &["job.yml:2:21:", "`a` twice"]),
        ("columns: [{type: text}]", &["job.yml:2:11:", "needs `name`"]),
        ("columns: [{name: a, type: bigin}]", &["job.yml:2:27:", "bigint"]),
        ("columns: [{name: a, format: '%E'}]", &["job.yml:2:29:"]),
        ("mode: upsert\noutputs: [{table: a}]", &["job.yml:2:1:", "beside `outputs`"]),
        ("outputs: []", &["at least one output"]),
        ("outputs: [{table: a, zone: UTC}]", &["job.yml:2:22:", "unknown key `zone`"]),
        ("---\nfrom: b", &["job.yml:3:1:", "second YAML document"]),
    ];
    for (line, parts) in cases {
        File::yaml(&format!("from: a\n{line}\n")).fails_with(parts);
    }
    File::yaml("# nothing\n").fails_with(&["job.yml:1:1:", "empty"]);
    File::yaml("table: t").fails_with(&["needs `from`", "--from"]);
    File::yaml("a,b\n1,2\n").fails_with(&["a job file needs keys and values"]);
}

#[test]
fn no_message_shows_a_password() {
    for text in [
        "to: postgres://app:hunter2@${UNSET}/shop",
        "to: postgres://db/shop?password=hunter2&host=${UNSET}",
        "to: \"postgres://app:hunter2@db/shop",
        "to:postgres://app:hunter2@db/shop",
        "outputs: [{to: 'postgres://app:hunter2@db', tabel: t}]",
        "outputs: [{mode: x, to: 'postgres://app:hunter2@db'}]",
        "outputs: [postgres://app:hunter2@db]",
        "outputs: [{password:hunter2}]",
        "outputs: [{mode: x, pasword: hunter2}]",
        "mode: postgres://app:hunter2@db",
        "psswd: hunter2",
        "password: *hunter2",
        "password: !hunter2",
    ] {
        let error = File::yaml(&format!("from: a\n{text}\n")).error();
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn converting_keeps_references_and_drops_passwords() {
    let text = "\
from: ${CARGO_PKG_NAME}/$${literal}
outputs:
  - {to: 'postgres://app:hunter2@db/shop', table: '${TABLE:-t}'}
  - {to: 'postgres://${USER:-app}:hunter2@x@db/other'}
  - {to: 'postgres://db:5432/shop?password=hunter2!&user=a@b'}
  - {to: 'mysql://app:${SECRET:-hunter2}@db:3306/shop'}
  - {to: '${URL:-mysql://app:hunter2@db/shop}'}
  - {to: 'mysql://app:hunter2/?@db/shop'}
  - {to: 'postgres://[::1]:5432/shop?user=a@b'}
";
    let expected = "\
from: ${CARGO_PKG_NAME}/$${literal}
outputs:
  - {to: 'postgres://app:${ROWFEED_PASSWORD}@db/shop', table: '${TABLE:-t}'}
  - {to: 'postgres://${USER:-app}:${ROWFEED_PASSWORD_2}@db/other'}
  - {to: 'postgres://db:5432/shop?password=${ROWFEED_PASSWORD_3}&user=a@b'}
  - {to: 'mysql://app:${SECRET}@db:3306/shop'}
  - {to: '${URL}'}
  - {to: 'mysql://app:${ROWFEED_PASSWORD_4}@db/shop'}
  - {to: 'postgres://[::1]:5432/shop?user=a@b'}
";
    assert!(!format!("{:?}", File::yaml(text).job()).contains("hunter2"));
    let converted = File::yaml(text).convert();
    assert_eq!(converted.yaml, expected);
}

#[test]
fn pgpassword_stands_in_only_where_no_other_server_would_get_it() {
    let file = |to| File::yaml(&format!("from: postgres://app:hunter2@primary/shop\nto: {to}"));
    let alone = file("sqlite://shop.db");
    assert!(!format!("{:?}", alone.job()).contains("hunter2"));
    assert_eq!(alone.convert().notes, ["a password is left out: set PGPASSWORD to it"]);
    let beside = file("postgres://replica/shop").convert();
    assert!(beside.yaml.contains("app:${ROWFEED_PASSWORD}@primary"), "{}", beside.yaml);
}

#[test]
fn huge_and_deep_files_are_refused() {
    let mut doubling = "a0: &a0 [x, x]\n".to_owned();
    for n in 1..25 {
        doubling += &format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1);
    }
    File::yaml(&doubling).fails_with(&["expands to more than"]);
    File::yaml(&format!("from: {}{}", "[".repeat(100), "]".repeat(100))).fails_with(&["nest"]);
    File::yaml("from: &a [*a]").fails_with(&["its own value"]);
    File::yaml(&"#".repeat(5 << 20)).fails_with(&["at most 4 MiB"]);
}

#[test]
fn job_files_are_told_from_data() {
    for (name, text, expected) in [
        ("a.yml", "from: [", true),
        ("a.YAML", "", true),
        ("a.yml.liquid", "", true),
        ("a.json", r#"{"from": "a.csv", "to": "sqlite://a.db", "tabel": "t"}"#, true),
        ("a.json", r#"{"in": {"type": "file", "path_prefix": "a"}}"#, true),
        ("a.json", r#"{"config": {"in": {"parser": {}}}}"#, true),
        ("a.json", r#"{"type": "s3", "parser": {"type": "csv"}}"#, true),
        ("a.json", r#"{"from": "ann", "to": "bob"}"#, false),
        ("a.json", r#"{"from": "http://a", "to": "https://b"}"#, false),
        ("a.json", r#"{"in": 3, "out": 4, "type": "door"}"#, false),
        ("a.json", "{\"from\": \"a\", \"table\": \"t\"}\n{\"from\": \"b\"}", false),
        ("a.json", r#"[{"from": "a", "table": "t"}]"#, false),
        ("a.csv", "from: a", false),
    ] {
        assert_eq!(is_job_file(&File::named(name, text).path), expected, "{name}: {text}");
    }
}

#[test]
fn the_published_schema_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/job.schema.json");
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(path, json_schema()).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap() == json_schema();
    assert!(is_current, "run `UPDATE_SCHEMA=1 cargo test -p rowfeed-import schema`");
}

#[test]
fn the_schema_and_the_manual_agree_with_the_reader() {
    let error = File::yaml("zzzzzz: 1").error();
    let read: Vec<_> = error.split_once("the keys here are: ").unwrap().1.split(", ").collect();
    let schema: Value = serde_json::from_str(&json_schema()).unwrap();
    let mut described: Vec<_> = schema["properties"].as_object().unwrap().keys().collect();
    described.sort();
    assert_eq!(described, read);
    let manual = include_str!("../../../../docs/job-files.md");
    for example in manual.split("```yaml\n").skip(1).filter(|rest| rest.starts_with("from")) {
        File::yaml(example.split_once("```").unwrap().0).job();
    }
    for key in read {
        assert!(manual.contains(&format!("`{key}`")), "docs/job-files.md lacks `{key}`");
    }
}

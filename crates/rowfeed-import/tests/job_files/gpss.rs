//! GPSS's load files.

use rowfeed_import::Kind;
use rowfeed_model::job::{CommitOptions, Mode, OnGap};

use super::File;

const TWO: &str = "\
DATABASE: shop
USER: app
PASSWORD: 'hush@1'
HOST: db
PORT: 6543
VERSION: 2
KAFKA:
  INPUT:
    SOURCE:
      BROKERS: a:9092, b
      TOPIC: stock
      PARTITIONS: (0, 4...6)
      FALLBACK_OFFSET: Latest
    KEY: {FORMAT: BINARY, COLUMNS: [{NAME: K, TYPE: bytea}]}
    VALUE: {FORMAT: json, COLUMNS: [{NAME: '\"Doc\"', TYPE: json}]}
    META: {FORMAT: json, COLUMNS: [{NAME: m, TYPE: json}]}
    FILTER: k IS NOT NULL
    ERROR_LIMIT: 10%
  OUTPUT:
    TABLE: Stock
    MODE: merge
    MATCH_COLUMNS: [ID]
    UPDATE_COLUMNS: [qty]
    ORDER_COLUMNS: [qty]
    UPDATE_CONDITION: ext.qty > 0
    DELETE_CONDITION: ext.qty = 0
    MAPPING:
      - {NAME: id, EXPRESSION: '(\"Doc\"->>0)::int'}
      - {NAME: qty, EXPRESSION: NULL}
  METADATA: {SCHEMA: work}
  COMMIT: {MAX_ROW: 500, MINIMAL_INTERVAL: 100}
  TASK: {PREPARE_SQL: select a(), POST_BATCH_SQL: select b(), BATCH_INTERVAL: 3}
  PROPERTIES: {group.id: g, enable.auto.commit: false, ssl.ca.location: , sasl.password: hush2}
";

const THREE: &str = "\
version: v3
targets:
- gpdb:
    host: db
    port: 6543
    user: app
    password: hush@1
    database: shop
    work_schema: work
    error_limit: 10%
    filter_expression: k IS NOT NULL
    tables:
    - table: Stock
      mode:
        merge:
          match_columns: [id]
          update_columns: [qty]
          order_columns: [qty]
          update_condition: ext.qty > 0
          delete_condition: ext.qty = 0
      mapping:
        id: (\"Doc\"->>0)::int
        qty: NULL
sources:
- kafka:
    brokers: a:9092,b
    topic: stock
    partitions: (4...6, 0)
    fallback_offset: latest
    key_content: {binary: {source_column_name: k}}
    value_content: {json: {column: {name: '\"Doc\"', type: json}}}
    meta: {json: {column: {name: m, type: json}}}
    rdkafka_prop: {group.id: g, enable.auto.commit: false, sasl.password: hush2}
    task:
      batch_size: {max_count: 500, interval_ms: 100}
      prepare_statement: select a()
      window_statement: select b()
      window_size: 3
";

/// [`TWO`], with one change.
#[track_caller]
fn changed(from: &str, to: &str) -> File {
    assert!(TWO.contains(from), "{from}");
    File::yaml(&TWO.replacen(from, to, 1))
}

fn with_value(value: &str) -> File {
    changed(TWO.lines().find(|line| line.contains("VALUE:")).unwrap(), &format!("    {value}"))
}

#[test]
fn version_2_lowers_key_by_key() {
    let file = File::yaml(TWO);
    assert_eq!((file.try_read().unwrap().kind, file.notes()), (Kind::Gpss, vec![]));
    let job = file.job();
    assert_eq!(job.from, ["kafka://a:9092,b/stock"]);
    assert_eq!((&job.kafka.partitions[..], job.kafka.on_gap), (&[0, 4, 5, 6][..], OnGap::Latest));
    assert_eq!(Vec::from_iter(job.kafka.properties.values()), ["false", "g", "hush2"]);
    assert_eq!((job.max_rejects, job.max_reject_percent), (None, Some(10)));
    assert_eq!(job.commit, Some(CommitOptions { records: Some(500), interval_ms: Some(100) }));

    let [output] = &job.outputs[..] else { panic!("{job:?}") };
    let names = [&output.to, &output.schema, &output.table, &output.rowfeed_schema];
    let names = names.map(|name| name.as_deref().unwrap());
    assert_eq!(names, ["postgres://app:hush%401@db:6543/shop", "public", "Stock", "work"]);
    assert_eq!(Vec::from_iter(output.source_columns.iter().map(|it| &it.name)), ["k", "Doc", "m"]);
    assert_eq!((output.mode, output.create, &*output.key[0]), (Mode::Merge, Some(false), "id"));
    assert_eq!(output.mapping[1].value, "NULL");
    assert_eq!(output.hooks.as_ref().unwrap().every.unwrap().get(), 3);
}

#[test]
fn the_versions_give_one_job() {
    let job = File::yaml(TWO).job();
    assert_eq!(File::yaml(THREE).job(), job);
    assert_eq!(File::yaml(&THREE.replace("task:", "window:")).job(), job);
    assert_eq!(changed("VERSION: 2\n", "").job(), job);
    assert_eq!(with_value("FORMAT: json\n    COLUMNS: [{NAME: '\"Doc\"', TYPE: json}]").job(), job);
    let listed = TWO.split_once("    MAPPING:").unwrap().1.split_once("  METADATA").unwrap().0;
    assert_eq!(changed(listed, "\n      id: (\"Doc\"->>0)::int\n      qty: NULL\n").job(), job);
}

#[test]
fn no_break_spaces_from_a_web_page_are_spaces_outside_quotes() {
    let text = TWO.replace("k IS NOT NULL", "k <> 'a\u{a0}b' # why");
    let pasted = text.replace("  ", "\u{a0} ").replace(": ", ": \u{a0}").replace('\n', "\u{a0}\n");
    let job = File::yaml(&pasted).job();
    assert_eq!(job.outputs[0].filter.as_deref(), Some("k <> 'a\u{a0}b'"));
    assert_eq!(job, File::yaml(&text).job());
}

#[test]
fn a_variable_is_text_whatever_it_holds() {
    let text = TWO.replace("'hush@1'", "{{ pass }} # {{unset}}").replace("stock", "{{a}}.{{a}}");
    let text = text.replace("k IS NOT NULL", "k = ANY('{{n, x}}') OR k = ANY('{{1}}')");
    let given = [("pass", "a: #'b"), ("a", "x"), ("a", "007")];
    let given = given.map(|(name, value)| (name.to_owned(), value.to_owned()));
    let job = File::yaml(&text).with(|it| it.variables = given.into()).job();
    assert_eq!(job.from, ["kafka://a:9092,b/007.007"]);
    assert!(job.outputs[0].to.as_ref().unwrap().contains("app:a%3A%20%23%27b@"));
    assert_eq!(job.outputs[0].filter.as_deref(), Some("k = ANY('{{n, x}}') OR k = ANY('{{1}}')"));
    File::yaml(&text).fails_with(&["job.yml:3:11", "`pass` has no value", "-p pass=VALUE"]);
}

#[test]
fn keys_that_tuned_the_server_are_listed() {
    let tuned = "SCHEDULE: {MAX_RETRIES: -1}\nKAFKA:\n  POLL: {TIMEOUT: 1}\n";
    let text = TWO.replace("KAFKA:\n", tuned).replace("MAX_ROW: 500", "CONSISTENCY: at-most");
    assert_eq!(
        File::yaml(&text).notes(),
        [
            "job.yml:7: `MAX_RETRIES` is accepted and has no effect",
            "job.yml:9: `POLL` is accepted and has no effect",
            "job.yml:33: `CONSISTENCY` has no effect: each message is loaded exactly once",
        ]
    );
    assert_eq!(changed("MODE: merge", "MODE: INSERT").notes().len(), 5);
}

#[test]
fn what_is_not_supported_is_refused_at_its_line() {
    let refusals = [
        ("VERSION: 2", "VERSION: 4", "6:10: `VERSION` cannot be `4`"),
        ("VERSION: 2", "ALERT: {COMMAND: x}", "6:1: `ALERT` is not supported"),
        ("VERSION: 2", "SCHEDULE: {RUNNING_DURATION: 1h}", "6:12: `RUNNING_DURATION` is not"),
        ("KAFKA:", "RABBITMQ:", "7:1: `RABBITMQ` is not supported"),
        ("'hush@1'", "SHADOW:hush", "3:1: `PASSWORD` is shadowed"),
        ("hush2", "SHADOW:hush", "`sasl.password` is shadowed"),
        ("PASSWORD", "PASWORD", "did you mean `PASSWORD`?"),
        ("TOPIC: stock", "TOPIC: a,b", "11:14: `TOPIC` needs one topic's name"),
        ("a:9092, b", "a/b", "10:16: `BROKERS` needs `host:port`"),
        ("4...6", "6...4", "12:19: `PARTITIONS` needs numbers and ranges"),
        ("4...6", "0...4000000000", "`PARTITIONS` needs numbers and ranges"),
        ("10%", "101%", "18:18: `ERROR_LIMIT` needs a number of rows"),
        ("FILTER: k IS NOT NULL", "TRANSFORMER: {PATH: x}", "17:5: `TRANSFORMER` is not"),
        ("FILTER: k IS NOT NULL", "ENCODING: EUC_TW", "`EUC_TW` is not supported"),
        ("BINARY", "custom", "14:19: the format `custom` is not supported"),
        ("NAME: m,", "NAME: k,", "two source columns are called `k`"),
        ("    MATCH_COLUMNS: [ID]\n", "", "needs `MATCH_COLUMNS`"),
        ("MODE: merge", "MODE: update", "26:5: only a merge has a `DELETE_CONDITION`"),
        (", BATCH_INTERVAL: 3", "", "`POST_BATCH_SQL` does not say how often it runs"),
        ("MAX_ROW", "MAX_ROWS", "31:12: unknown key `MAX_ROWS`"),
    ];
    for (from, to, message) in refusals {
        let error = changed(from, to).error();
        assert!(error.contains(message) && !error.contains("hush"), "{error}");
    }
    File::yaml(&THREE.replace("- kafka:", "- s3:")).fails_with(&["25:3: `s3` is not supported"]);
    File::yaml(&format!("{THREE}- kafka: {{}}")).fails_with(&["`sources` needs exactly one"]);
}

#[test]
fn a_format_needs_what_it_cannot_do_without() {
    let refusals = [
        ("json, COLUMNS: [{NAME: a}, {NAME: b}]", "this format gives one column"),
        ("delimited", "`VALUE` needs a delimiter"),
        ("delimited, DELIMITED_OPTION: {DELIMITER: x, ESCAPE: y}", "only inside quotes"),
        ("csv, CSV_OPTION: {FORCE_NOT_NULL: a}", "`a` is not a listed column"),
        ("csv, CSV_OPTION: {HEADER: true}", "unknown key `HEADER`"),
        ("jsonl, JSONL_OPTION: {NEWLINE: ;}", "only for LF, CRLF and CR"),
        ("avro, AVRO_OPTION: {SCHEMA_REGISTRY_ADDR: r, SCHEMA_PATH_ON_GPDB: p}", "not both"),
    ];
    for (format, message) in refusals {
        with_value(&format!("VALUE: {{FORMAT: {format}}}")).fails_with(&[message]);
    }
}

#[test]
fn a_conversion_holds_no_password() {
    let options = "AVRO_OPTION: {SCHEMA_REGISTRY_ADDR: 'https://u:hush3@r1, u:hush4@r2:8081'}";
    let converted = with_value(&format!("VALUE: {{FORMAT: avro, {options}}}")).convert();
    let all = format!("{}{:?}", converted.yaml, converted.notes);
    assert!(!all.contains("hush") && converted.notes.len() == 4, "{all}");
    assert!(all.contains("@r1,http://u:") && all.contains("@r2:8081"), "{all}");
}

#[test]
fn flags_replace_the_source_the_database_and_the_table() {
    let file = changed("'hush@1'", "SHADOW:x").with(|it| {
        it.from = vec!["sample.jsonl".into()];
        (it.to, it.table) = (Some("postgres://other/db".into()), Some("trial".into()));
    });
    let job = file.job();
    assert_eq!((&job.kafka, &job.format.message_key), (&Default::default(), &Default::default()));
    assert_eq!(job.outputs[0].to.as_deref(), Some("postgres://other/db"));
    assert_eq!(job.outputs[0].table.as_deref(), Some("trial"));
}

#[test]
fn files_are_named_by_their_urls() {
    let file = |source: &str| {
        let target = "gpdb: {host: h, database: d, tables: [{table: t, mode: {insert: {}}}]}";
        File::yaml(&format!(
            "version: v3\ntargets: [{target}]\nsources: [file: {{{source}, content: {{csv: }}}}]"
        ))
    };
    let job = file("uri: ['file:///data/a.csv', 'file://in/*'], encoding: latin-9").job();
    assert_eq!(job.from, ["/data/a.csv", "in/*"]);
    assert_eq!((job.format.encoding.as_deref(), job.max_rejects), (Some("iso-8859-15"), Some(0)));
    file("uri: 's3://bucket/a'").fails_with(&["needs a file:// URL"]);
    file("exec: {command: ls}").fails_with(&["`exec` is not supported"]);
}

//! Keys, values and metadata, in each format.

use rowfeed_testkit::kafka::{Kafka, Message, Registry};

use super::{BY_ID, JSON, Load, recently};
use crate::support::Counts;

const INSERT: &str = "MODE: insert";

#[test]
fn key_value_and_metadata_reach_the_mapping() {
    let columns = "meter int, place bigint, lane int, topic text, sent bigint, site text";
    let load = Load::of_topic(columns, Kafka::shared().topic(2));
    let input = "\
KEY:
  COLUMNS:
    - NAME: site
      TYPE: bytea
  FORMAT: BINARY
VALUE:
  COLUMNS:
    - NAME: Reading
      TYPE: json
  FORMAT: JSON
META:
  COLUMNS:
    - NAME: about ### {\"offset\": 0}]
      TYPE: json
  FORMAT: JSON
ERROR_LIMIT: 999999999";
    let output = "\
MAPPING:
  - NAME: meter
    EXPRESSION: (reading->>'meter')::int\x20
  - {NAME: place, EXPRESSION: (about->>'offset')::int}
  - {NAME: lane, EXPRESSION: (about->>'partition')::int}
  - {NAME: topic, EXPRESSION: about->>'topic'}
  - {NAME: sent, EXPRESSION: (about->>'timestamp')::bigint}
  - NAME: site
    EXPRESSION: |
      encode(site, 'hex') -- not text";
    load.job(input, output, "COMMIT:\n  MINIMAL_INTERVAL: 2000");
    let sent = recently();
    let message = |meter: i32| Message::new(format!("{{ \"meter\":\n {meter} }} ")).time(sent);
    load.topic.send([
        message(7).partition(1).key([0, 255]),
        message(8).partition(1),
        message(9).partition(0).key(""),
    ]);
    let tail = format!("{}|{sent}", load.topic.name());
    load.gives(&format!("7|0|1|{tail}|00ff\n8|1|1|{tail}|NULL\n9|0|0|{tail}|")).loaded(3);
    load.run().loaded(0);
}

#[test]
fn json_is_kept_as_it_was_written() {
    let load = Load::new("n serial, j json, k json");
    let key = "KEY: {FORMAT: json, COLUMNS: [{NAME: k, TYPE: json}]}";
    load.job(&format!("{JSON}\n{key}\nERROR_LIMIT: 5"), INSERT, "");
    let wrapped = r#"{"schema": {"type": "int32"}, "payload": 1}"#;
    let messages = [
        (r#"{"b": 1.0,  "a": 1e3}"#, wrapped),
        ("[1, 2]", r#""k""#),
        (r#""s""#, "1"),
        ("null", "null"),
        ("{", "1"),
        ("1", "{"),
    ];
    load.topic.send(messages.map(|(value, key)| Message::new(value).key(key)));
    load.topic.send([Message::tombstone("2")]);
    load.run().loaded_and_rejected(5, 2);
    assert_eq!(
        load.scene.sql("SELECT j, k FROM t ORDER BY n"),
        format!("{{\"b\": 1.0,  \"a\": 1e3}}|{wrapped}\n[1, 2]|\"k\"\n\"s\"|1\nnull|null\nNULL|2")
    );
}

#[test]
fn each_line_of_jsonl_is_a_row_and_a_tombstone_is_none() {
    let load = Load::new("id int");
    let input = "VALUE: {FORMAT: jsonl, COLUMNS: [{NAME: j, TYPE: jsonb}], JSONL_OPTION: {NEWLINE: \"\\n\"}}";
    load.job(input, BY_ID, "").send(["{\"id\":1}\n{\"id\":2}\n", "{\"id\":3}"]);
    load.topic.send([Message::tombstone("k")]);
    load.gives("1\n2\n3").counted(Counts { loaded: 3, filtered: 1, ..Counts::default() });
}

#[test]
fn csv_goes_to_its_columns_by_position() {
    let load = Load::new("id int, name text, note text, price numeric(9,2)");
    let input = r#"VALUE:
  FORMAT: csv
  COLUMNS:
    - {NAME: id, TYPE: int}
    - {NAME: __IGNORED__, TYPE: int}
    - {NAME: name, TYPE: varchar(8)}
    - {NAME: __IGNORED__, TYPE: int}
    - {NAME: note, TYPE: text}
    - {NAME: price, TYPE: "decimal(9,2)"}
  CSV_OPTION: {DELIMITER: ";", QUOTE: "'", ESCAPE: \, NULL_STRING: NULL, FORCE_NOT_NULL: note, FILL_MISSING_FIELDS: true}
ENCODING: LATIN1
ERROR_LIMIT: 10"#;
    load.job(input, INSERT, "").send([
        &b"1;x;'a;\\'b';y;007;1.005"[..],
        b"2;;NULL;;NULL;NULL",
        b"3;;\xe9;;",
    ]);
    load.send(["4;;much too long;;;1", "five;;a;;;1", "6;;a;;;1;extra"]);
    load.gives("1|a;'b|007|1.01\n2|NULL|NULL|NULL\n3|é||NULL").loaded_and_rejected(3, 3);
    assert_eq!(load.scene.sql("SELECT id FROM t WHERE note = 'NULL'"), "2");
}

#[test]
fn version_1_may_leave_the_columns_to_the_table() {
    let load = Load::new("id int, name text, day date");
    load.job("FORMAT: csv\nERROR_LIMIT: 2", INSERT, "");
    load.send(["1,\"a,b\",2024-02-29", "2,,", "3,\"\",", "4,short"]);
    load.gives("1|a,b|2024-02-29\n2|NULL|NULL\n3||NULL").loaded_and_rejected(3, 1);

    let load = Load::new("doc jsonb");
    load.job("FORMAT: json", INSERT, "").send([r#"{"a":[1]}"#]).gives(r#"{"a": [1]}"#).loaded(1);
}

#[test]
fn delimited_keys_and_values_have_no_quotes() {
    let load = Load::new("id int, name text, region text, shop int");
    let input = "\
KEY: {FORMAT: delimited, DELIMITED_OPTION: {DELIMITER: /}, COLUMNS: [{NAME: region, TYPE: text}, {NAME: shop, TYPE: int}]}
VALUE: {FORMAT: delimited, DELIMITED_OPTION: {DELIMITER: <>}, COLUMNS: [{NAME: id, TYPE: int}, {NAME: name, TYPE: text}]}
ERROR_LIMIT: 5";
    load.job(input, INSERT, "").send(["1<>\"a<b\""]);
    let keyed = [("2<>", "eu/7"), ("3<>c", ""), ("4<>d", "eu"), ("5<>e", "{\"column1\":1}")];
    load.topic.send(keyed.map(|(value, key)| Message::new(value).key(key)));
    load.gives("1|\"a<b\"|NULL|NULL\n2|NULL|eu|7\n3|c|NULL|NULL").loaded_and_rejected(3, 2);
}

#[test]
fn a_prefix_tells_the_end_of_a_row_from_a_line_break() {
    let load = Load::new("id int, note text");
    let input = "\
VALUE:
  FORMAT: delimited
  COLUMNS: [{NAME: id, TYPE: int}, {NAME: note, TYPE: text}]
  DELIMITED_OPTION: {DELIMITER: '|', EOL_PREFIX: $$}
ERROR_LIMIT: 5";
    load.job(input, INSERT, "").send(["1|a\nb$$\n2|$$\n", "3|c$$", "4|d", "5|e$$\n6$$\n"]);
    load.gives("1|a\nb\n2|NULL\n3|c\n4|d").exits(3).says("a row does not have 2 fields");
}

#[test]
fn binary_is_the_whole_value() {
    let load = Load::new("raw bytea");
    load.job("VALUE: {FORMAT: binary, COLUMNS: [{NAME: raw, TYPE: bytea}]}", INSERT, "");
    load.send([&b"\0\xff\n"[..], b""]).topic.send([Message::tombstone("k")]);
    load.gives("\\x\n\\x00ff0a\nNULL").loaded(3);
}

#[test]
fn avro_keys_and_values_are_json() {
    let (load, registry) = (Load::new("id int, name text, k text"), Registry::start());
    let key = registry.register(r#""string""#);
    let value = registry.register(
        r#"{"type":"record","name":"r","fields":[
            {"name":"id","type":"long"},{"name":"name","type":["null","bytes"]}]}"#,
    );
    let block = |column: &str| {
        let options = format!(
            "AVRO_OPTION: {{SCHEMA_REGISTRY_ADDR: '{}', BYTES_TO_BASE64: true}}",
            registry.url()
        );
        format!("{{FORMAT: avro, COLUMNS: [{{NAME: {column}, TYPE: json}}], {options}}}")
    };
    let mapping = "MAPPING:\n  id: (v->>'id')::int\n  name: v->>'name'\n  k: k#>>'{}'";
    load.job(&format!("KEY: {}\nVALUE: {}", block("k"), block("v")), mapping, "");
    load.topic.send([
        Message::new([&value[..], b"\x02\x02\x04\xff\0"].concat())
            .key([&key[..], b"\x02z"].concat()),
        Message::new([&value[..], b"\x04\x00"].concat()),
    ]);
    load.gives("1|/wA=|z\n2|NULL|NULL").loaded(2);
}

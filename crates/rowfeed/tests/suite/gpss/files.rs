//! The FILE source, and files in a topic's place.

use super::{CONNECTION, JSON, Load, connection, indented};
use crate::support::{Outcome, Scene};

fn run(scene: &Scene, input: &str, mapping: &str) -> Outcome {
    let input = indented(&format!("SOURCE:\n  URL: file://in/*\n{input}"), 4);
    let output = format!("  OUTPUT:\n    TABLE: t\n    MAPPING: {mapping}\n");
    scene.write("job.yml", format!("{CONNECTION}VERSION: 2\nFILE:\n  INPUT:\n{input}{output}"));
    scene.run(&format!("run job.yml {}", connection(scene)))
}

#[test]
fn each_file_is_loaded_once_and_knows_its_name() {
    let scene = Scene::postgres();
    scene.sql("CREATE TABLE t (id int, name text, file text)");
    scene.write("in/a.csv", b"1\tcaf\xe9\r\n2\t\\N\r\n");
    scene.write("in/b.csv", "3\t\"x\ny\"\n");
    let input = "\
VALUE: {FORMAT: csv, COLUMNS: [{NAME: id, TYPE: int}, {NAME: name, TYPE: text}], CSV_OPTION: {DELIMITER: '\\t', NEWLINE: CRLF}}
META: {FORMAT: json, COLUMNS: [{NAME: m, TYPE: json}]}
ENCODING: WIN1252";
    let mapping = "{id: id, name: name, file: \"right(m->>'filename', 8)\"}";
    run(&scene, input, mapping).loaded(3);
    run(&scene, input, mapping).loaded(0);
    assert_eq!(scene.sql("TABLE t ORDER BY 1"), "1|café|in/a.csv\n2|\\N|in/a.csv\n3|x\ny|in/b.csv");
}

#[test]
fn binary_gives_a_row_for_each_file() {
    let scene = Scene::postgres();
    scene.sql("CREATE TABLE t (size int)");
    scene.write("in/a", b"\0\n\xff");
    scene.write("in/b", "two\nlines\n");
    let input = "VALUE: {FORMAT: binary, COLUMNS: [{NAME: b, TYPE: bytea}]}";
    run(&scene, input, "{size: length(b)}").loaded(2);
    assert_eq!(scene.sql("TABLE t ORDER BY 1"), "3\n10");
}

#[test]
fn a_kafka_job_can_be_tried_on_a_file() {
    let load = Load::new("id int, k text");
    let input = format!("{JSON}\nKEY: {{FORMAT: binary, COLUMNS: [{{NAME: k, TYPE: text}}]}}");
    load.job(&input, "MAPPING: {id: (j->>'id')::int, k: k}", "PROPERTIES: {group.id: g}");
    load.scene.write("sample.jsonl", "{\"id\":1}\n{\"id\":2}\n");
    load.rowfeed("run job.yml --from sample.jsonl").loaded(2);
    assert_eq!(load.rows(), "1|NULL\n2|NULL");
}

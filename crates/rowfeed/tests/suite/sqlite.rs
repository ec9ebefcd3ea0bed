//! What is particular to SQLite.

use crate::support::Scene;

fn scene(schema: &str, records: &str) -> Scene {
    let scene = Scene::sqlite();
    scene.sql(schema);
    scene.write("t.json", records);
    scene
}

#[test]
fn a_file_goes_to_the_table_of_its_stem_in_rowfeed_db() {
    let scene = Scene::sqlite();
    scene.write("events.jsonl", "{\"id\":1}\n");
    scene.rowfeed("load events.jsonl").env_remove("ROWFEED_TO").run().loaded(1);
    assert_eq!(scene.sql("SELECT * FROM events"), "1");
}

#[test]
fn a_users_file_keeps_its_journal_mode() {
    let scene = scene("CREATE TABLE t (id int)", r#"{"id":1}"#);
    scene.run("load t.json").loaded(1);
    assert_eq!(scene.sql("PRAGMA journal_mode"), "delete");
}

#[test]
fn a_file_that_is_no_database_is_left_alone() {
    let (scene, text) = (Scene::sqlite(), "id\n1\n".repeat(100));
    scene.write("t.csv", &text);
    scene.run("load t.csv --to sqlite://t.csv").exits(1).says("not a database");
    assert_eq!(std::fs::read_to_string(scene.path("t.csv")).unwrap(), text);
}

#[test]
fn affinity_never_changes_a_value() {
    let scene = scene(
        "CREATE TABLE t (s STRING, untyped, j JSON)",
        r#"{"s":"007"} {"s":"x7","untyped":"007","j":[1.50]}"#,
    );
    scene.run("load t.json").loaded_and_rejected(1, 1);
    assert_eq!(scene.sql("SELECT * FROM t"), "x7|007|[1.50]");
}

#[test]
fn strict_tables_and_tables_without_rowids_load() {
    let scene = scene(
        "CREATE TABLE t (id INT PRIMARY KEY, v ANY, twice INT AS (id * 2)) STRICT, WITHOUT ROWID",
        r#"{"id":1,"v":"01"} {"id":"x"} {"id":2,"v":1}"#,
    );
    for _ in ["inserts", "updates"] {
        scene.run("load t.json --mode upsert --again").loaded_and_rejected(2, 1);
    }
    assert_eq!(scene.sql("SELECT * FROM t"), "1|01|2\n2|1|4");
}

#[test]
fn a_default_may_be_spelled_as_a_name() {
    let scene = scene(
        r#"CREATE TABLE t (id int, a text DEFAULT pending, b text DEFAULT "n")"#,
        r#"{"id":1,"a":"x"} {"id":2,"b":"y"}"#,
    );
    scene.run("load t.json").loaded(2);
    assert_eq!(scene.sql("SELECT * FROM t"), "1|x|n\n2|pending|y");
}

#[test]
fn a_constraint_that_would_end_the_transaction_costs_one_record() {
    let scene = scene(
        "CREATE TABLE t (id int UNIQUE ON CONFLICT ROLLBACK)",
        r#"{"id":1} {"id":1} {"id":2}"#,
    );
    scene.run("load t.json").loaded_and_rejected(2, 1);
}

#[test]
fn a_constraint_that_would_drop_a_row_does_not_do_so_silently() {
    let scene =
        scene("CREATE TABLE t (id int UNIQUE ON CONFLICT IGNORE)", r#"{"id":1} {"id":1} {"id":2}"#);
    assert_eq!(scene.run("load t.json").summaries()[0].loaded, scene.count("t"));
}

#[test]
fn a_value_that_an_index_cannot_compute_costs_one_record() {
    let scene = scene(
        "CREATE TABLE t (body text); CREATE INDEX by_id ON t (json_extract(body, '$.id'))",
        r#"{"body":{"id":1}} {"body":"{broken"} {"body":{"id":2}}"#,
    );
    scene.run("load t.json").loaded_and_rejected(2, 1);
}

#[test]
fn a_view_takes_rows_through_its_trigger() {
    let scene = scene(
        "CREATE TABLE base (id int); CREATE VIEW t AS SELECT * FROM base;
         CREATE TRIGGER adds INSTEAD OF INSERT ON t BEGIN INSERT INTO base VALUES (NEW.id + 1); END",
        r#"{"id":1}"#,
    );
    scene.run("load t.json").loaded(1);
    assert_eq!(scene.sql("SELECT * FROM base"), "2");
}

#[test]
fn widening_fires_no_trigger() {
    let scene = scene("CREATE TABLE log (id int)", "{\"id\":1,\"n\":1}\n");
    scene.run("load t.json").loaded(1);
    scene.sql("CREATE TRIGGER audit AFTER UPDATE ON t BEGIN INSERT INTO log VALUES (NEW.id); END");
    scene.append("t.json", "{\"id\":2,\"n\":1.5}\n{\"id\":3,\"n\":\"x\"}\n");
    scene.run("load t.json").loaded(2);
    assert_eq!(scene.count("log"), 0);
    scene.sql("UPDATE t SET n = 'y' WHERE id = 1");
    assert_eq!(scene.count("log"), 1);
}

#[test]
fn a_time_stored_in_iso_form_is_compared_as_a_time() {
    let scene = scene(
        "CREATE TABLE t (id int PRIMARY KEY, at DATETIME, v text);
         INSERT INTO t VALUES (1, '2024-01-01T09:00:00', 'old')",
        r#"{"id":1,"at":"2024-01-01T10:00:00","v":"new"}"#,
    );
    scene.run("load t.json --mode upsert --newer-by at").loaded(1);
    assert_eq!(scene.sql("SELECT v FROM t"), "new");
}

//! What pgdist's blocks and SQL make of tailed records.

use std::ops::Range;

use super::read;
use crate::support::{Outcome, Scene, lines, on_every_database};

on_every_database!(
    a_key_is_the_value_that_its_sql_gives,
    a_name_that_no_fitting_table_has_is_a_reject,
);

const TWO_FIELDS: &str = r#"insert_filter {|r|[r["id"],r["v"]]}
columns id,v"#;

/// Adds the records to a tailed file, and runs a config with this tag and these keys to its end.
fn run_as(scene: &Scene, tag: &str, keys: &str, records: &str) -> Outcome {
    scene.append("in.log", records);
    scene.write(
        "fluent.conf",
        format!(
            "<source>\ntype tail\npath in.log\ntag {tag}\nformat json\nread_from_head true\n</source>\n\
             <match **>\ntype pgdist\nhost 127.0.0.1\nusername u\ndatabase d\n{TWO_FIELDS}\n{keys}\n</match>\n"
        ),
    );
    scene.run(&format!("run fluent.conf --once --to {}", scene.url()))
}

fn run(scene: &Scene, keys: &str, records: &[&str]) -> Outcome {
    run_as(scene, "app.log", keys, &lines(records, |it| it.to_string()))
}

fn numbered(ids: Range<u32>) -> String {
    lines(ids, |id| format!(r#"{{"id":{id},"v":{id}}}"#))
}

#[test]
fn positions_follow_the_tag_and_outlast_an_edit_of_the_block() {
    let scene = Scene::postgres();
    scene.sql("CREATE TABLE t (id int, v int); CREATE TABLE u (id int, v int)");
    let keys = |table| format!("values $1,$2\ntable_moniker {{|r|{table}}}");
    run_as(&scene, "a.log", &keys("'t'"), &numbered(0..2))
        .loaded(2)
        .says("the tables that a block names (a.log) in");
    run_as(&scene, "a.log", &keys("r['id'] > 9 ? 'logs.t' : 't'"), &numbered(2..3)).loaded(1);
    run_as(&scene, "b.log", &keys("'u'"), "").loaded(3);
    assert_eq!((scene.count("t"), scene.count("u")), (3, 3));
}

fn a_key_is_the_value_that_its_sql_gives(scene: &Scene) {
    scene.sql("CREATE TABLE t (id varchar(2), v text)");
    let keys = "table_moniker {|r|'t'}\nunique_column id\nvalues lower($1),$2";
    let (first, second) = (r#"{"id":"AB","v":"1"}"#, r#"{"id":"aB","v":"2"}"#);
    run(scene, keys, &[first, second, r#"{"v":"3"}"#]).says("duplicates 1").says("cannot be NULL");
    run(scene, keys, &[second, r#"{"id":"C","v":"4"}"#]).says("duplicates 1");
    assert_eq!(scene.sql("SELECT * FROM t ORDER BY v"), "ab|1\nc|4");
}

#[test]
fn a_computed_key_takes_its_columns_type_and_is_computed_once() {
    let scene = Scene::postgres();
    scene.sql("CREATE SEQUENCE spare START 50; CREATE TABLE t (seq serial, id int, v text)");
    let keys = "table_moniker {|r|'t'}\nunique_column id\n\
                values coalesce($2::numeric, nextval('spare')),$1";
    let records = ["1", "2", "1.6", "null", "\"x\""].map(|v| format!(r#"{{"id":"same","v":{v}}}"#));
    run(&scene, keys, &records.each_ref().map(String::as_str)[..4]).says("duplicates 1");
    run(&scene, keys, &[&records[4]]).says("rejected 1");
    assert_eq!(scene.sql("TABLE t"), "1|1|same\n2|2|same\n3|50|same");
}

#[test]
fn a_value_that_does_not_parse_leaves_no_gap_in_any_table() {
    for values in ["$1,$2", "$1::int,$2::int + 0"] {
        let scene = Scene::postgres();
        for table in ["t0", "t1"] {
            scene.sql(&format!("CREATE TABLE {table} (seq serial, id int, v int)"));
        }
        let keys =
            format!("table_moniker {{|r|'t'+(r['id']%2).to_s}}\nunique_column id\nvalues {values}");
        let records = numbered(0..100).replace(r#""v":91"#, r#""v":"many""#);
        run_as(&scene, "a", &keys, &records).loaded_and_rejected(99, 1);
        assert_eq!(
            scene.sql("SELECT max(seq) FROM t0 UNION ALL SELECT max(seq) FROM t1"),
            "50\n49"
        );
    }
}

fn a_name_that_no_fitting_table_has_is_a_reject(scene: &Scene) {
    scene.sql(
        "CREATE TABLE t (id text, v text); CREATE INDEX i ON t (id); CREATE TABLE n (id text)",
    );
    let records = ["t", "i", "n", "", "t"].map(|table| format!(r#"{{"id":"{table}"}}"#));
    let keys = "table_moniker {|r|r['id']}\nvalues upper($1),$2";
    run(scene, keys, &records.each_ref().map(String::as_str)).loaded_and_rejected(2, 3);
    scene.run("rejects list --table n").exits(2).says("{block}");
    scene.run("rejects list --table {block}").says("3 rejects").says("has no column \"v\"");
}

#[test]
fn a_block_chooses_among_the_schemas_that_it_spells() {
    let scene = Scene::postgres();
    scene.sql("CREATE SCHEMA a; CREATE SCHEMA b; CREATE SCHEMA app");
    for schema in ["a", "b", "app", "public"] {
        scene.sql(&format!("CREATE TABLE {schema}.t (seq serial, id text, v text)"));
    }
    let keys = r#"values $1,$2
table_moniker {|r|t=r["id"];if t.start_with? "app." then t else {"1"=>"a.t","2"=>"b.t","3"=>"gone.t"}.fetch(t,t) end}
file_moniker {|t|t+".tsv"}
sequence_moniker {|t|t+".seq"}"#;
    let records = ["1", "2", "3", "t", "app.t"].map(|id| format!(r#"{{"id":"{id}","v":0}}"#));
    run(&scene, keys, &records.each_ref().map(String::as_str)).loaded_and_rejected(3, 2);
    assert_eq!(scene.count("app.t"), 0);
    scene.sql("INSERT INTO b.t (id, v) VALUES ('late', 0)");
    run(&scene, keys, &[]).loaded(0);
    let files = ["a.t.tsv", "b.t.tsv", "t.tsv"].map(|file| read(&scene, file));
    assert_eq!(files, ["1\t1\t0\n", "1\t2\t0\n2\tlate\t0\n", "1\tt\t0\n"]);
}

#[test]
fn quotes_in_values_hide_and_invent_no_parameter() {
    let scene = Scene::postgres();
    scene.sql("CREATE TABLE t (id text, v text)");
    for value in [r"E'it\'s'||$2", "$$cost $5$$||$2 -- or $6"] {
        let keys = format!("table_moniker {{|r|'t'}}\nvalues $1,{value}");
        run(&scene, &keys, &[r#"{"id":1,"v":"!"}"#]).loaded(1);
    }
    assert_eq!(scene.sql("SELECT v FROM t"), "it's!\ncost $5!");
}

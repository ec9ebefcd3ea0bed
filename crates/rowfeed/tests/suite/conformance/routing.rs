//! Queries that shape records, and templates that pick their tables.

use crate::support::{Counts, Scene, in_every_dialect, lines};

in_every_dialect!(direct:
    a_query_shapes_and_filters,
    a_records_rows_stand_or_fall_together,
    a_records_rows_fall_together_across_tables,
    each_record_goes_to_the_table_that_it_names,
    names_from_records_stay_names,
    a_template_creates_only_so_many_tables,
    new_tables_are_made_like_a_model,
    one_table_under_two_spellings_is_one_table,
    a_templates_spelling_makes_no_difference,
);

fn a_query_shapes_and_filters(scene: &Scene) {
    scene
        .write("t.jsonl", lines(1..=4, |id| format!(r#"{{"id":{id},"user":{{"name":"A{id}"}}}}"#)));
    let query = "SELECT id * 10 AS n, lower(input.user.name) AS name FROM input WHERE id % 2 = 0";
    let counts = Counts { loaded: 2, filtered: 2, ..Counts::default() };
    scene.run(&format!("load t.jsonl --sql '{query}'")).counted(counts);
    assert_eq!(scene.sql("SELECT * FROM t ORDER BY n"), "20|a2\n40|a4");
}

fn a_records_rows_stand_or_fall_together(scene: &Scene) {
    scene.sql("CREATE TABLE t (id int, n int CHECK (n > 0))");
    let items = ["[1,2]", "[3,-4,5]", "[]", "[6,\"x\"]", "[7]"];
    scene
        .write("t.jsonl", lines(1..=5, |id| format!(r#"{{"id":{id},"items":{}}}"#, items[id - 1])));
    for mode in ["append", "upsert --key id,n"] {
        let query = "SELECT id, n FROM input, unnest(items) AS n";
        let counts = Counts { loaded: 2, filtered: 1, rejected: 2, duplicates: 0 };
        scene.run(&format!("load t.jsonl --again --mode {mode} --sql '{query}'")).counted(counts);
        assert_eq!(scene.sql("SELECT * FROM t ORDER BY n; DELETE FROM t"), "1|1\n1|2\n5|7");
    }
}

fn a_records_rows_fall_together_across_tables(scene: &Scene) {
    scene.sql("CREATE TABLE t_2 (id int CHECK (id <> 1), n int)");
    scene.write("in.jsonl", "{\"id\":1,\"items\":[1,2]}\n{\"id\":2,\"items\":[1,2]}\n");
    let query = "SELECT id, n FROM input, unnest(items) AS n";
    let load = format!("load in.jsonl --table 't_{{{{ n }}}}' --sql '{query}'");
    scene.run(&load).loaded_and_rejected(1, 1);
    assert_eq!(scene.sql("SELECT * FROM t_1 UNION ALL SELECT * FROM t_2"), "2|1\n2|2");
}

fn each_record_goes_to_the_table_that_it_names(scene: &Scene) {
    let days = lines(1..=30, |id| format!("{id},2024-01-0{}T23:00:00Z", id % 3 + 1));
    scene.write("in.csv", format!("id,at\n{days}31,\n"));
    let load = "load in.csv --table 'log_{{ at | strftime(\"%Y%m%d\") }}'";
    scene.run(load).loaded_and_rejected(30, 1);
    scene.run(load).loaded(0);
    assert_eq!(scene.tables(), ["log_20240101", "log_20240102", "log_20240103"]);
    assert_eq!(scene.count("log_20240101 WHERE id % 3 = 0"), 10);
}

fn names_from_records_stay_names(scene: &Scene) {
    scene.sql("CREATE TABLE kept (id int)");
    let mut names = ["x\"; DROP TABLE kept; --", "other.t", "../up", "it's", "{{ to }}"];
    let refused =
        ["rowfeed_positions", "ROWFEED_REJECTS", "sqlite_master", "", "a\0b", &"n".repeat(2000)];
    let record = |name: &&str| serde_json::json!({"to": name}).to_string();
    scene.write("in.jsonl", lines(names.iter().chain(&refused), record));
    scene.run("load in.jsonl --table '{{ to }}'").loaded_and_rejected(5, 6);
    names.sort_unstable();
    let mut tables = scene.tables();
    tables.retain(|table| table != "kept");
    assert_eq!(tables, names);
    assert_eq!(scene.sql("SELECT count(*) FROM kept"), "0");
}

fn a_template_creates_only_so_many_tables(scene: &Scene) {
    scene.write("in.jsonl", lines([1, 2, 3, 1, 4, 2], |n| format!(r#"{{"n":{n}}}"#)));
    let load = scene.run("load in.jsonl --table 't_{{ n }}' --max-tables 2");
    load.loaded_and_rejected(4, 2).says("--max-tables");
    assert_eq!(scene.tables(), ["t_1", "t_2"]);
    scene.run("rejects replay --max-tables 5").loaded(2);
    assert_eq!(scene.tables().len(), 4);
}

fn new_tables_are_made_like_a_model(scene: &Scene) {
    scene.sql("CREATE TABLE model (id int PRIMARY KEY, k text, v int DEFAULT 5 CHECK (v > 0))");
    let records =
        r#"{"id":1,"k":"a"} {"id":1,"k":"b","v":1} {"id":1,"k":"b","v":2} {"id":2,"k":"a","v":0}"#;
    scene.write("in.json", records);
    scene.run("load in.json --table 't_{{ k }}' --like missing").exits(1).says("missing");
    let load = scene.run("load in.json --table 't_{{ k }}' --like model --mode upsert");
    load.loaded_and_rejected(3, 1);
    assert_eq!(scene.sql("SELECT * FROM t_a UNION ALL SELECT * FROM t_b"), "1|a|5\n1|b|2");
}

fn one_table_under_two_spellings_is_one_table(scene: &Scene) {
    scene.write("in.csv", "id,level,v\n1,info,1\n1,INFO,2\n1,info,3\n2,INFO,x\n");
    scene.run("load in.csv --table 'log_{{ level }}' --mode upsert --key id").loaded(4);
    let [table] = &scene.tables()[..] else { panic!("{:?}", scene.tables()) };
    assert_eq!(scene.sql(&format!("SELECT v FROM \"{table}\" ORDER BY id")), "3\nx");
}

fn a_templates_spelling_makes_no_difference(scene: &Scene) {
    scene.write("in.csv", "k,v\na,1\n");
    scene.run("load in.csv --table 't_{{k}}'").loaded(1);
    scene.run("load in.csv --table 't_{{ k }}'").loaded(0);
}

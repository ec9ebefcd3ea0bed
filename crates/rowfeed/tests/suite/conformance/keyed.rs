//! Dedupe and upsert.

use super::ids;
use crate::support::{Counts, Scene, in_every_dialect, lines};

in_every_dialect!(
    dedupe_keeps_the_first_of_each_key,
    upsert_keeps_the_last_of_each_key,
    a_composite_key_needs_no_index,
    a_key_must_be_known_and_present,
    an_absent_field_keeps_its_stored_value,
    an_older_version_never_replaces_a_newer_one,
    keys_that_the_database_holds_equal_are_one_key,
    a_good_version_survives_a_bad_one,
    a_second_unique_key_rejects_the_record,
    known_keys_burn_no_serial_values,
    two_processes_insert_each_key_once_without_an_index,
);

#[track_caller]
fn load(scene: &Scene, csv: &str, flags: &str, [loaded, duplicates, rejected]: [u64; 3]) {
    let outcome = scene.rowfeed(&format!("load - --format csv --header --table t {flags}"));
    outcome.run_with_input(csv).counted(Counts { loaded, duplicates, rejected, filtered: 0 });
}

fn dedupe_keeps_the_first_of_each_key(scene: &Scene) {
    scene.sql("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'old')");
    load(scene, "id,v\n1,a\n2,b\n2,c\n3,d\n", "--mode dedupe", [2, 2, 0]);
    assert_eq!(scene.sql("SELECT * FROM t ORDER BY id"), "1|old\n2|b\n3|d");
}

fn upsert_keeps_the_last_of_each_key(scene: &Scene) {
    scene.sql("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'old')");
    load(scene, "id,v\n1,a\n2,x\n1,b\n2,y\n", "--mode upsert", [4, 0, 0]);
    assert_eq!(scene.sql("SELECT * FROM t ORDER BY id"), "1|b\n2|y");
}

fn a_composite_key_needs_no_index(scene: &Scene) {
    scene.sql("CREATE TABLE t (a text, b text, v int); INSERT INTO t VALUES ('x', 'yz', 0)");
    load(scene, "v,b,a\n1,z,xy\n2,yz,x\n3,z,xy\n", "--mode upsert --key a,b", [3, 0, 0]);
    load(scene, "a,b,v\nx,yz,4\nx,z,5\n", "--mode dedupe --key B,A", [1, 1, 0]);
    assert_eq!(scene.sql("SELECT * FROM t ORDER BY v"), "x|yz|2\nxy|z|3\nx|z|5");
}

fn a_key_must_be_known_and_present(scene: &Scene) {
    scene.sql("CREATE TABLE t (id int, v int)");
    scene.write("t.jsonl", "{\"id\":1}\n{\"id\":null}\n{\"v\":1}\n");
    scene.run("load t.jsonl --mode upsert").exits(2).says("--key");
    scene.run("load t.jsonl --mode upsert --key idd").exits(2).says("idd");
    scene.run("load t.jsonl --mode upsert --key id").loaded_and_rejected(1, 2);
}

fn an_absent_field_keeps_its_stored_value(scene: &Scene) {
    scene.sql(
        "CREATE TABLE t (id int PRIMARY KEY, a text NOT NULL, b text DEFAULT 'new');
         INSERT INTO t VALUES (1, 'a', 'b'), (2, 'a', 'b'), (3, 'a', 'b')",
    );
    let records =
        r#"{"id":1,"a":"A"} {"id":2,"b":null} {"id":3} {"id":4,"a":"A"} {"id":1,"b":"B"}"#;
    scene.write("t.json", records);
    scene.run("load t.json --mode upsert").loaded(5);
    assert_eq!(scene.sql("SELECT * FROM t ORDER BY id"), "1|A|B\n2|a|NULL\n3|a|b\n4|A|new");
}

fn an_older_version_never_replaces_a_newer_one(scene: &Scene) {
    let times = ["2024-01-01T12:00:00+09:00", "2024-01-01T04:00:00Z", "2024-01-01T04:00:00.5Z"];
    for (ty, [old, middle, new]) in [
        ("bigint", ["-1", "9", "10"]),
        ("numeric", ["2", "9.5", "10"]),
        ("timestamptz", times),
        ("text", ["10", "9", "a"]),
    ] {
        scene.sql(&format!(
            "DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, at {ty}, v text);
             INSERT INTO t VALUES (4, NULL, 'unknown')"
        ));
        let flags = "--mode upsert --newer-by at";
        let first = format!("id,at,v\n1,{middle},a\n1,{old},b\n2,{middle},c\n3,{middle},d\n");
        load(scene, &first, flags, [3, 1, 0]);
        let second = format!("id,at,v\n1,{old},e\n2,{new},f\n3,{middle},g\n4,{old},h\n1,,i\n");
        load(scene, &second, flags, [3, 1, 1]);
        assert_eq!(scene.sql("SELECT v FROM t ORDER BY id"), "a\nf\ng\nh", "{ty}");
    }
}

fn keys_that_the_database_holds_equal_are_one_key(scene: &Scene) {
    if let Some(text) = scene.caseless_text() {
        scene.sql(&format!("CREATE TABLE t (k {text}, v int)"));
        load(scene, "k,v\nAnn,1\nann,2\nBob,3\nANN,4\n", "--mode upsert --key k", [4, 0, 0]);
        load(scene, "k,v\nbob,5\nCy,6\ncy,7\n", "--mode dedupe --key k", [1, 2, 0]);
        assert_eq!(scene.sql("SELECT * FROM t ORDER BY v"), "Bob|3\nAnn|4\nCy|6");
    }

    scene.sql("DROP TABLE IF EXISTS t; CREATE TABLE t (k numeric, v int)");
    load(scene, "k,v\n1.5,1\n1.50,2\n2,3\n2.0,4\n", "--mode upsert --key k", [4, 0, 0]);
    assert_eq!(scene.sql("SELECT v FROM t ORDER BY v"), "2\n4");
}

fn a_good_version_survives_a_bad_one(scene: &Scene) {
    scene.sql("CREATE TABLE t (id int PRIMARY KEY, v int CHECK (v > 0))");
    load(scene, "id,v\n1,1\n2,2\n1,-1\n", "--mode upsert", [2, 0, 1]);
    load(scene, "id,v\n3,-3\n3,3\n3,4\n", "--mode dedupe", [1, 1, 1]);
    assert_eq!(scene.sql("SELECT * FROM t ORDER BY id"), "1|1\n2|2\n3|3");
}

fn a_second_unique_key_rejects_the_record(scene: &Scene) {
    scene.sql(
        "CREATE TABLE t (id int PRIMARY KEY, code text UNIQUE); INSERT INTO t VALUES (1, 'x')",
    );
    load(scene, "id,code\n2,x\n3,y\n", "--mode upsert", [1, 0, 1]);
    // Each step frees the code that the next one takes.
    load(scene, "id,code\n1,spare\n3,x\n1,y\n", "--mode upsert", [3, 0, 0]);
    assert_eq!(scene.sql("SELECT * FROM t ORDER BY id"), "1|y\n3|x");
}

fn known_keys_burn_no_serial_values(scene: &Scene) {
    scene.sql(&format!("CREATE TABLE t (n {}, id int UNIQUE, v int)", scene.serial()));
    for (mode, last) in [("dedupe", 100), ("dedupe", 200), ("upsert", 300), ("upsert", 400)] {
        scene.write("t.csv", "id,v\n".to_owned() + &lines(1..=last, |id| format!("{id},{last}")));
        scene.run(&format!("load t.csv --again --mode {mode} --key id")).exits(0);
    }
    assert_eq!(scene.count("t WHERE n = id"), 400);
}

fn two_processes_insert_each_key_once_without_an_index(scene: &Scene) {
    scene.sql("CREATE TABLE t (id int)");
    let running = ["a", "b"].map(|name| {
        scene.write(name, ids(1..=5000));
        scene.rowfeed(&format!("load {name} --table t --mode dedupe --key id")).spawn()
    });
    let loaded = running.map(|it| it.wait().exits(0).summaries()[0].loaded);
    assert_eq!((scene.count("t"), loaded[0] + loaded[1]), (5000, 5000));
}

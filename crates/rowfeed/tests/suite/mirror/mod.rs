//! How a mirror applies changes, from a scripted source. `replication` has the real one.

mod model;
mod script;

use std::sync::Arc;

use rowfeed_model::Result;
use rowfeed_model::job::Job;

use crate::support::{Dialect, Scene, in_every_dialect};
use script::{Step, job, play, steps, table};

in_every_dialect!(
    the_last_change_to_a_key_decides,
    only_a_database_of_the_same_kind_takes_bulk_rows,
    drift_stops_the_mirror_and_names_the_row,
    constraints_of_the_user_see_the_order_of_the_source,
    a_key_that_changes_does_not_cascade_as_a_delete,
    only_again_replaces_rows_or_a_shape,
    an_added_column_is_filled_and_gets_no_default,
    tables_that_would_share_a_name_are_refused,
);

const COLUMNS: &str = "id integer, v text";

fn play_t(scene: &Scene, script: &str) -> Result<u64> {
    play(job(scene), steps(&table("t", COLUMNS, 1), script))
}

fn rows(scene: &Scene, table: &str) -> String {
    scene.sql(&format!("SELECT * FROM {table} ORDER BY 1")).replace('\n', " ")
}

#[track_caller]
fn assert_stops(result: Result<u64>, words: &[&str]) {
    let error = result.unwrap_err().to_string();
    assert!(words.iter().all(|word| error.contains(word)), "{words:?} are not all in: {error}");
}

fn the_last_change_to_a_key_decides(scene: &Scene) {
    assert_eq!(play_t(scene, "copy; +1|a; -1|~; +1|b; +2|x; =2|y; +3|z; -3|~"), Ok(7));
    assert_eq!(rows(scene, "t"), "1|b 2|y");
    // The keys trade places, and neither value is sent.
    play_t(scene, "=1|~>9|~; =2|~>1|~; =9|~>2|~").unwrap();
    assert_eq!(rows(scene, "t"), "1|y 2|b");
}

fn only_a_database_of_the_same_kind_takes_bulk_rows(scene: &Scene) {
    let t = table("t", COLUMNS, 1);
    let two_rows =
        b"\0\x02\0\0\0\x04\0\0\0\x01\0\0\0\x01a\0\x02\0\0\0\x04\0\0\0\x02\xff\xff\xff\xff";
    let bulk = vec![(Arc::clone(&t), Step::Bulk(two_rows.into()))];
    let result = play(job(scene), [steps(&t, "copy"), bulk, steps(&t, "=1|b")].concat());
    match scene.dialect() {
        Dialect::Sqlite => assert_stops(result, &["SQLite cannot read"]),
        Dialect::Postgres => assert_eq!((result, rows(scene, "t")), (Ok(3), "1|b 2|NULL".into())),
    }
}

fn drift_stops_the_mirror_and_names_the_row(scene: &Scene) {
    play_t(scene, "copy; +1|a; +2|b").unwrap();
    for (script, attempt, cause) in [
        ("+3|c; =7|x; =1|z", "update the row (id)=(7)", "no such row"),
        ("-1|~; -7|~", "delete the row (id)=(7)", "no such row"),
        ("-1|~; =1|x", "update the row (id)=(1)", "no such row"),
        ("+3|c; +2|x", "insert the row (id)=(2)", "already"),
    ] {
        assert_stops(play_t(scene, script), &[attempt, cause, "--again"]);
        assert_eq!(rows(scene, "t"), "1|a 2|b");
    }
    scene.sql("DROP TABLE t");
    assert_stops(play_t(scene, "+3|c"), &["is gone", "--again"]);
}

fn constraints_of_the_user_see_the_order_of_the_source(scene: &Scene) {
    scene.sql(
        "CREATE TABLE t (id integer PRIMARY KEY, v text UNIQUE);
         CREATE TABLE child (id integer PRIMARY KEY, parent integer REFERENCES t)",
    );
    let (t, child) = (table("t", COLUMNS, 1), table("child", "id integer, parent integer", 1));
    let play = |scripts: &[(&Arc<_>, &str)]| {
        play(job(scene), scripts.iter().flat_map(|(table, it)| steps(table, it)).collect())
    };
    play(&[(&t, "copy; +1|a; +2|b"), (&child, "copy; +1|1")]).unwrap();
    play(&[(&t, "=1|c; =2|a; =1|b; +3|c"), (&child, "=1|3"), (&t, "-1|~")]).unwrap();
    assert_eq!((rows(scene, "t"), rows(scene, "child")), ("2|a 3|c".into(), "1|3".into()));

    assert_stops(play(&[(&t, "+4|d; +5|a")]), &["insert the row (id)=(5)", "drop or relax"]);
    assert_stops(play(&[(&child, "+2|8")]), &["drop or relax"]);
    play(&[(&child, "truncate"), (&t, "truncate; +6|f")]).unwrap();
    assert_eq!((rows(scene, "t"), scene.count("child")), ("6|f".into(), 0));
}

fn a_key_that_changes_does_not_cascade_as_a_delete(scene: &Scene) {
    play_t(scene, "copy; +1|a; +2|b").unwrap();
    scene.sql(
        "CREATE TABLE notes (id integer REFERENCES t ON DELETE CASCADE ON UPDATE CASCADE);
         INSERT INTO notes VALUES (1)",
    );
    play_t(scene, "=1|~>5|e; =2|c").unwrap();
    assert_stops(play_t(scene, "truncate"), &["would also change notes"]);
    assert_eq!(rows(scene, "notes"), "5");
}

fn only_again_replaces_rows_or_a_shape(scene: &Scene) {
    let again = || Job { again: true, ..job(scene) };
    scene.sql("CREATE TABLE t (id integer PRIMARY KEY, v text); INSERT INTO t VALUES (9, 'mine')");
    assert_stops(play_t(scene, "copy; +1|a"), &["already has rows", "--again"]);
    assert_eq!(rows(scene, "t"), "9|mine");
    play(again(), steps(&table("t", COLUMNS, 1), "copy; +1|a")).unwrap();

    for (columns, key_columns, cause) in [
        ("id integer, label text", 1, "no column \"v\""),
        ("id integer, v bytea", 1, "\"v\" is"),
        (COLUMNS, 2, "lacks the key (id, v)"),
    ] {
        let changed = table("t", columns, key_columns);
        assert_stops(play(job(scene), steps(&changed, "+2|b")), &[cause, "--again"]);
        assert_eq!(rows(scene, "t"), "1|a");
    }
    play(again(), steps(&table("t", "id integer, n integer", 1), "copy; +1|2")).unwrap();
    assert_eq!(scene.sql("SELECT id, n FROM t"), "1|2");
}

fn an_added_column_is_filled_and_gets_no_default(scene: &Scene) {
    let mut wider = table("t", "id integer, v text, note text", 1);
    Arc::make_mut(&mut wider).columns[2].backfill = Some(r"it's\n".into());
    let before = steps(&table("t", COLUMNS, 1), "copy; +1|a");
    play(job(scene), [before, steps(&wider, "+2|b|NULL; =1|c|~")].concat()).unwrap();
    scene.sql("INSERT INTO t (id) VALUES (3)");
    assert_eq!(rows(scene, "t"), r"1|c|it's\n 2|b|NULL 3|NULL|NULL");
}

fn tables_that_would_share_a_name_are_refused(scene: &Scene) {
    let copies = ["a.t", "b.t"].map(|name| steps(&table(name, COLUMNS, 1), "copy; +1|a")).concat();
    let mut in_one_schema = job(scene);
    in_one_schema.outputs[0].schema = Some("both".into());
    assert_stops(play(in_one_schema, copies.clone()), &["a.t and b.t", "both.t"]);
    assert_eq!(play(job(scene), copies), Ok(2));
}

#[test]
fn missing_types_are_created_but_extensions_are_not() {
    [Scene::postgres(), Scene::greenplum()].iter().for_each(needs_types);
}

fn needs_types(scene: &Scene) {
    let needing = |columns, types: &[(&str, &str)]| {
        let mut table = table("t", columns, 1);
        let types = types.iter().map(|&(name, statement)| (name.into(), statement.into()));
        Arc::make_mut(&mut table).prerequisites = types.collect();
        table
    };
    let extension = "CREATE EXTENSION IF NOT EXISTS citext";
    let t = needing("id public.citext", &[("public.citext", extension)]);
    assert_stops(play(job(scene), steps(&t, "copy")), &["lacks the type public.citext", extension]);

    let t = needing(
        "id public.state, v s.mood[]",
        &[
            ("s.mood", "CREATE SCHEMA IF NOT EXISTS s"),
            ("s.mood", "CREATE TYPE s.mood AS ENUM ('up', 'down')"),
            ("public.state", "CREATE DOMAIN public.state AS s.mood"),
        ],
    );
    play(job(scene), steps(&t, "copy; +up|{up}; +down|{}")).unwrap();
    play(job(scene), steps(&t, "-down|~; =up|~>down|~")).unwrap();
    assert_eq!(rows(scene, "t"), "down|{up}");
}

#[test]
fn a_ledger_in_another_schema_is_not_passed_over() {
    let scene = &Scene::postgres();
    let mut elsewhere = job(scene);
    elsewhere.outputs[0].rowfeed_schema = Some("books".into());
    play(elsewhere, steps(&table("t", COLUMNS, 1), "copy")).unwrap();
    assert_stops(play_t(scene, "copy"), &["--rowfeed-schema books"]);
}

//! What goes on around a load: other sessions, poolers and the server's settings.

use crate::support::{Scene, lines};

#[test]
fn columns_may_be_altered_while_a_file_is_followed() {
    let scene = Scene::postgres();
    scene.sql("CREATE TABLE t (gone int, id int, v int, s text DEFAULT 'old')");
    let mut running = scene.rowfeed("load t.jsonl --follow").spawn();
    for ((change, records), step) in [
        ("ADD other int", r#"{"id":1,"v":1} {"id":2,"s":"x"}"#),
        // Of the same size, so that stale cells would pass unnoticed.
        ("ALTER v TYPE real", r#"{"id":3,"v":3} {"id":4,"v":4.5}"#),
        ("DROP gone, ALTER s SET DEFAULT 'new'", r#"{"id":5} {"id":6,"s":"y"}"#),
        ("ADD late inet", r#"{"id":7,"late":"::1"} {"id":8}"#),
    ]
    .into_iter()
    .zip(1..)
    {
        scene.sql(&format!("ALTER TABLE t {change}"));
        scene.append("t.jsonl", format!("{records}\n"));
        running.wait_until(change, |_| scene.count("t") == step * 2);
    }
    running.stop().loaded(8);
    assert_eq!(
        scene.sql("SELECT string_agg(concat(v, s, late), ' ' ORDER BY id) FROM t"),
        "1old x 3old 4.5old new y new::1 new"
    );
}

#[test]
fn nothing_is_lost_when_the_table_is_dropped_while_a_file_is_followed() {
    let scene = Scene::postgres();
    scene.write("t.jsonl", "{\"id\":1}\n");
    let mut running = scene.rowfeed("load t.jsonl --follow").spawn();
    running.wait_until("the first row", |_| scene.count("t") == 1);
    scene.sql("DROP TABLE t");
    scene.append("t.jsonl", "{\"id\":2}\n");
    running.wait().exits(1).says("public.t");
    scene.run("load t.jsonl").loaded(2);
}

#[test]
fn more_jobs_than_a_pooler_has_connections_share_it() {
    let scene = Scene::pgbouncer();
    scene.write("in.csv", "id,v\n".to_owned() + &lines(0..20_000, |n| format!("{},{n}", n % 5000)));
    let modes = [("a", "append"), ("b", "upsert --key id"), ("c", "dedupe --key id")];
    let running = modes.map(|(table, mode)| {
        scene.rowfeed(&format!("load in.csv --table {table} --mode {mode}")).spawn()
    });
    running.into_iter().for_each(|it| _ = it.wait().exits(0));
    let counts = ["a", "b WHERE v = id + 15000", "c WHERE v = id"].map(|rows| scene.count(rows));
    assert_eq!(counts, [20_000, 5000, 5000]);
    let locks = "pg_locks JOIN pg_database d ON d.oid = database
                 WHERE locktype = 'advisory' AND datname = current_database()";
    assert_eq!(scene.sql(&format!("SELECT count(*) FROM {locks}")), "0");
}

#[test]
fn the_databases_own_settings_change_nothing() {
    let scene = Scene::postgres();
    let settings = [
        "DateStyle = 'SQL, DMY'",
        "bytea_output = escape",
        "standard_conforming_strings = off",
        "extra_float_digits = -5",
        "client_encoding = LATIN1",
        "default_transaction_isolation = serializable",
        "array_nulls = off",
    ];
    scene.sql("CREATE TABLE t (id int, s text DEFAULT E'é\\\\n', day date DEFAULT '2025-04-03', a text[])");
    let name = scene.database().name();
    scene.sql(&lines(settings, |setting| format!("ALTER DATABASE {name} SET {setting};")));
    scene.write(
        "t.json",
        r#"{"id":1,"a":[null]} {"id":2,"s":"日","day":"2025-01-02"} {"id":3,"x":"é\\"}"#,
    );
    scene.run("load t.json").loaded_and_rejected(2, 1);
    scene.run("rejects replay --extra add").loaded(1);
    scene.sql(&format!("ALTER DATABASE {name} RESET ALL"));
    assert_eq!(
        scene.sql("SELECT s, day, a[1] IS NULL, x FROM t ORDER BY id"),
        "é\\n|2025-04-03|t|NULL\n日|2025-01-02|t|NULL\né\\n|2025-04-03|t|é\\"
    );
}

#[test]
fn text_that_the_databases_encoding_lacks_costs_one_record() {
    let scene = Scene::postgres();
    let name = scene.database().name();
    scene.sql(&format!(
        "CREATE DATABASE {name}_latin ENCODING LATIN1 LOCALE 'C' TEMPLATE template0"
    ));
    scene.sql(&format!("\\connect {name}_latin\nCREATE TABLE t (s text, n int)"));
    scene.write("t.json", r#"{"s":"é"} {"s":"日本"} {"n":"日本"} {"s":"z"}"#);
    scene.run(&format!("load t.json --to {}_latin", scene.url())).loaded_and_rejected(2, 2);
}

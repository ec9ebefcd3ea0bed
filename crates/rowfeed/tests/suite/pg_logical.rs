//! Fluentd configs with a `pg_logical` source.

use rowfeed_testkit::{Database, Postgres};
use serde_json::{Value, json};

use crate::support::{Running, Scene};

const CREATING: &str = "plugin wal2json\ncreate_slot true\nif_not_exists true";
const TABLE: &str = "CREATE TABLE hoge (c int PRIMARY KEY)";

/// Writes a config whose slot is named after a new database.
fn configure(scene: &Scene, keys: &str, rest: &str) -> Database {
    let source = Postgres::shared_source().database();
    reconfigure(scene, &source, keys, rest);
    source
}

fn reconfigure(scene: &Scene, source: &Database, keys: &str, rest: &str) {
    let (port, name) = (source.port(), source.name());
    let place = format!("host 127.0.0.1\nport {port}\ndbname {name}\nslotname {name}");
    scene.write(
        "fluent.conf",
        format!("<source>\n@type pg_logical\n{place}\n{keys}\n</source>\n{rest}"),
    );
}

fn start(scene: &Scene, source: &Database) -> Running {
    let mut running = scene.rowfeed("fluentd -c fluent.conf").env("TZ", "Asia/Tokyo").spawn();
    let sql = "SELECT application_name FROM pg_stat_replication \
               JOIN pg_replication_slots ON pid = active_pid \
               WHERE database = current_database() AND state = 'streaming'";
    running.wait_until("stream", |_| source.sql(sql) == "pg-logical");
    running
}

/// Each change that was printed after `lead`, as its kind, table and values.
fn changes(printed: &str, lead: &str) -> Vec<Vec<Value>> {
    let message = |line: &str| {
        let text: String = serde_json::from_str(line.split_once(lead).expect(line).1).unwrap();
        let message: Value = serde_json::from_str(&text).unwrap();
        let changes = message["change"].as_array().unwrap().iter();
        changes.map(|it| json!([it["kind"], it["table"], it["columnvalues"]])).collect()
    };
    printed.lines().map(message).collect()
}

#[test]
fn each_transaction_is_printed_as_the_plugins_string_without_a_tag() {
    let scene = Scene::sqlite();
    // On a server of its own, no other database's work shows as an empty transaction.
    let server = Postgres::start_source(&["autovacuum=off"]);
    let source = server.database();
    reconfigure(&scene, &source, CREATING, "");
    let mut running = start(&scene, &source);
    source.sql(&format!(
        "{TABLE}; INSERT INTO hoge VALUES (1), (2);
         BEGIN; UPDATE hoge SET c = 11 WHERE c = 1; UPDATE hoge SET c = 22 WHERE c = 2; COMMIT"
    ));
    running.wait_until("print", |it| it.stdout().lines().count() == 3);
    let outcome = running.stop();
    outcome.loaded(3).says(r#" +0900 : "{\"change\":[]}""#);
    let change = |kind, value| json!([kind, "hoge", [value]]);
    assert_eq!(
        changes(&outcome.stdout, " +0900 : "),
        [
            vec![],
            vec![change("insert", 1), change("insert", 2)],
            vec![change("update", 11), change("update", 22)]
        ]
    );
}

#[test]
fn pgdist_gets_the_string_and_all_that_was_committed_meanwhile() {
    let scene = Scene::postgres();
    scene.sql("CREATE TABLE log_hoge (kind text, c int)");
    let (port, name) = (scene.database().port(), scene.database().name());
    let pgdist = format!(
        r#"<match db.*>
             @type pgdist
             host 127.0.0.1
             port {port}
             username postgres
             database {name}
             table_moniker {{|record| c = JSON.parse(record)["change"][0]; c && "log_" + c["table"]}}
             insert_filter {{|record| c = JSON.parse(record)["change"][0]; [c["kind"], c["columnvalues"][0]]}}
             columns kind,c
             values $1,$2
           </match>"#
    );
    let source = configure(&scene, &format!("{CREATING}\ntag db.changes"), &pgdist);
    scene.write("converted.yml", &scene.run("convert fluent.conf").exits(0).stdout);
    let mut running = start(&scene, &source);
    source.sql(&format!("{TABLE}; INSERT INTO hoge VALUES (1)"));
    running.wait_until("load", |_| scene.count("log_hoge") == 1);
    running.kill();

    source.sql("UPDATE hoge SET c = 2");
    scene.run("run fluent.conf --once").exits(0);
    source.sql("INSERT INTO hoge VALUES (3)");
    scene.run("run converted.yml --once").exits(0);
    assert_eq!(scene.sql("SELECT * FROM log_hoge ORDER BY c"), "insert|1\nupdate|2\ninsert|3");
}

#[test]
fn tables_limits_the_changes_and_only_two_stars_match_no_tag() {
    let scene = Scene::sqlite();
    let matches = "<match *>\n@type null\n</match>\n<match **>\n@type stdout\n</match>";
    let source = configure(&scene, &format!("{CREATING}\ntables hoge, sales.*"), matches);
    source.sql(&format!(
        "{TABLE}; CREATE TABLE other (c int); CREATE SCHEMA sales; CREATE TABLE sales.t (c int)"
    ));
    scene.run("run fluent.conf --once").exits(0);
    source.sql(
        "INSERT INTO other VALUES (1); INSERT INTO hoge VALUES (2); INSERT INTO sales.t VALUES (3)",
    );
    let printed = scene.run("run fluent.conf --once");
    assert_eq!(
        changes(&printed.exits(0).stdout, " : ").concat(),
        [json!(["insert", "hoge", [2]]), json!(["insert", "t", [3]])]
    );
}

#[test]
fn a_slot_is_created_or_tolerated_only_on_request() {
    let scene = Scene::sqlite();
    let source = configure(&scene, "plugin wal2json", "");
    let slots = "SELECT count(*) FROM pg_replication_slots WHERE database = current_database()";
    scene.run("run fluent.conf --once").exits(1).says(source.name());
    assert_eq!(source.sql(slots), "0");

    reconfigure(&scene, &source, "plugin test_decoding\ncreate_slot true", "");
    scene.run("run fluent.conf --once").exits(0);
    scene.run("run fluent.conf --once").exits(1).says("if_not_exists");

    source.sql(&format!("{TABLE}; INSERT INTO hoge VALUES (7)"));
    reconfigure(&scene, &source, "", "");
    scene
        .run("run fluent.conf --once")
        .exits(0)
        .says(r#": "table public.hoge: INSERT: c[integer]:7""#);
}

#[test]
fn every_parameter_is_converted_or_refused_by_name() {
    let scene = Scene::sqlite();
    let convert = |keys: &str| {
        scene.write("fluent.conf", format!("<source>\n@type pg_logical\n{keys}\n</source>\n"));
        scene.run("convert fluent.conf")
    };
    convert("slotanme s\npassword hunter2\nstatus_interval 3")
        .exits(0)
        .says("postgres://postgres@localhost:5432/postgres?application_name=pg-logical")
        .says("slot: s\n")
        .says("status_interval: 3\n")
        .never_says("hunter2");
    for (keys, key) in [
        ("plugin wal2json", "slotname"),
        ("slotname s\ncreate_slot true", "plugin"),
        ("slotname s\nstatus_interval soon", "status_interval"),
        ("slotname s\nsslmode require", "sslmode"),
    ] {
        convert(keys).exits(2).says(key);
    }
}

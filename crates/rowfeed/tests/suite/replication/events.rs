//! Changes as records, from each output plugin, into tables, files and standard output.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use super::feed::{Feed, LARGE_TEXT, TABLE_T};
use super::pgbench::Pgbench;
use crate::support::{Scene, on_every_database};

on_every_database!(
    direct: an_audit_table_holds_each_change,
    a_dropped_audit_table_starts_anew_with_no_gap,
    a_query_shapes_changes,
);

const WAL2JSON_1: &str = "--plugin wal2json --plugin-option format-version=1";
const WAL2JSON_2: &str = "--plugin wal2json --plugin-option format-version=2";

/// Loads what has come since the last time. The first time makes the slot.
#[track_caller]
fn take(feed: &Feed<'_>, flags: &str) -> Vec<Value> {
    feed.rowfeed("load", &format!("--once {flags}")).run().exits(0).json_lines()
}

fn assert_changes_are_described(plugin: &str) {
    let scene = Scene::sqlite();
    let setup = format!(
        "CREATE TABLE t (id bigint PRIMARY KEY, body text, n numeric, ok bool, j jsonb, day date);
         CREATE TABLE bag (a int, b text); ALTER TABLE bag REPLICA IDENTITY FULL;
         CREATE TABLE other (id int); INSERT INTO t (id, body) VALUES (1, {LARGE_TEXT})"
    );
    let (feed, flags) = (Feed::new(&scene, "t,bag", &setup), format!("--to - {plugin}"));
    assert_eq!(take(&feed, &flags), [Value::Null; 0]);
    let start = jiff::Timestamp::now();
    let xid = feed.source.sql(
        r#"BEGIN; INSERT INTO t VALUES (9007199254740993, E'é"\n', 1.5, true, '{"a": [1]}', '2024-03-04');
           INSERT INTO other VALUES (1); UPDATE t SET id = 2, ok = false WHERE id = 1;
           SELECT txid_current(); COMMIT;
           DELETE FROM t WHERE id = 2; INSERT INTO bag VALUES (1, 'x'); UPDATE bag SET a = 2"#,
    );
    let events = take(&feed, &flags);
    let core = |it: &Value| json!([it["op"], it["schema"], it["table"], it["old"], it["new"]]);
    let inserted = json!({
        "id": 9_007_199_254_740_993_i64, "body": "é\"\n", "n": 1.5, "ok": true, "j": {"a": [1]},
        "day": "2024-03-04",
    });
    let moved = json!({"id": 2, "n": null, "ok": false, "j": null, "day": null});
    assert_eq!(
        Vec::from_iter(events.iter().map(core)),
        [
            json!(["insert", "public", "t", null, inserted]),
            json!(["update", "public", "t", {"id": 1}, moved]),
            json!(["delete", "public", "t", {"id": 2}, null]),
            json!(["insert", "public", "bag", null, {"a": 1, "b": "x"}]),
            json!(["update", "public", "bag", {"a": 1, "b": "x"}, {"a": 2, "b": "x"}]),
        ]
    );
    assert_eq!([events[0]["xid"].to_string(), events[1]["xid"].to_string()], [&*xid, &*xid]);
    for event in &events {
        let time: jiff::Timestamp = event["commit_time"].as_str().unwrap().parse().unwrap();
        assert!(start <= time && time <= jiff::Timestamp::now(), "{event}");
        let lsn = event["lsn"].as_str().unwrap();
        assert_eq!(feed.slots(&format!("'{lsn}' BETWEEN '0/1' AND confirmed_flush_lsn")), "t");
    }
    assert_eq!(take(&feed, &flags), [Value::Null; 0]);

    // wal2json's first format has no word for it.
    if plugin != WAL2JSON_1 {
        feed.source.sql("TRUNCATE t");
        let events = Vec::from_iter(take(&feed, &flags).iter().map(core));
        assert_eq!(events, [json!(["truncate", "public", "t", null, null])]);
    }
}

#[test]
fn pgoutput_describes_each_change() {
    assert_changes_are_described("");
}

#[test]
fn wal2json_format_1_describes_each_change() {
    assert_changes_are_described(WAL2JSON_1);
}

#[test]
fn wal2json_format_2_describes_each_change() {
    assert_changes_are_described(WAL2JSON_2);
}

/// A message of format 1 stands where its transaction began, which is no place to resume from.
#[test]
fn format_1_gives_the_end_of_a_transaction_that_began_long_before() {
    let scene = Scene::sqlite();
    let feed = Feed::new(&scene, "", COUNTER);
    let source = format!("load {} --tables t --plugin wal2json --once", feed.source.url());
    let jobs = [
        ("events", "--plugin-option format-version=1"),
        ("plain", "--raw"),
        ("pretty", "--raw --plugin-option pretty-print=1 --plugin-option include-xids=1"),
    ];
    let load =
        |(table, flags)| _ = scene.run(&format!("{source} --table {table} {flags}")).exits(0);
    jobs.into_iter().for_each(load);
    let midway = feed.source.sql(
        "WITH first AS (INSERT INTO t VALUES (1) RETURNING id)
         SELECT pg_current_wal_insert_lsn() - '0/0' FROM first",
    );
    jobs.into_iter().for_each(load);
    let resumed = format!("position ->> '$.detail.last' > {midway}");
    assert_eq!(scene.sql(&format!("SELECT count(*) FROM rowfeed_positions WHERE {resumed}")), "3");
    assert_eq!(scene.sql("SELECT substr(message, 1, 12) FROM plain"), r#"{"change":[{"#);
    let members = "SELECT group_concat(key) FROM pretty, json_each(message)";
    assert_eq!(scene.sql(members), "xid,change");
}

#[test]
fn another_plugins_messages_pass_as_text() {
    let scene = Scene::sqlite();
    let feed = Feed::new(&scene, "", TABLE_T);
    let load = format!(
        "load {} --once --to - --raw --plugin test_decoding --plugin-option include-xids=0 \
         --plugin-option skip-empty-xacts=1",
        feed.source.url()
    );
    scene.run(&load).loaded(0);
    feed.source.sql("INSERT INTO t VALUES (3, 'it''s')");
    let messages = ["BEGIN", "table public.t: INSERT: id[integer]:3 v[text]:'it''s'", "COMMIT"];
    assert_eq!(scene.run(&load).json_lines(), messages.map(|text| json!({ "message": text })));
    scene.run(&load).loaded(0);
}

fn an_audit_table_holds_each_change(scene: &Scene) {
    let feed = Feed::new(scene, "t", TABLE_T);
    take(&feed, "--table audit");
    feed.source.sql("INSERT INTO t VALUES (3, 'a'); UPDATE t SET v = 'b' WHERE id = 3");
    feed.rowfeed("load", "--once --table audit").run().loaded(2);
    feed.source.sql("DELETE FROM t WHERE id = 3");
    feed.rowfeed("load", "--once --table audit").run().loaded(1);
    assert_eq!(
        scene.sql(
            r#"SELECT op, "table", old ->> 'id', new ->> 'v' FROM audit ORDER BY commit_time"#
        ),
        "insert|t|NULL|a\nupdate|t|NULL|b\ndelete|t|3|NULL"
    );
    assert_eq!(scene.tables(), ["audit"]);
}

fn a_dropped_audit_table_starts_anew_with_no_gap(scene: &Scene) {
    let feed = Feed::new(scene, "t", TABLE_T);
    take(&feed, "--table audit");
    for id in 3..5 {
        scene.sql("DROP TABLE IF EXISTS audit");
        feed.source.sql(&format!("INSERT INTO t VALUES ({id})"));
        feed.rowfeed("load", "--once --table audit").run().loaded(1);
        assert_eq!(scene.sql("SELECT new ->> 'id' FROM audit"), id.to_string());
    }
    assert_eq!(feed.slots("count(*)"), "1");
}

fn a_query_shapes_changes(scene: &Scene) {
    let feed = Feed::new(scene, "t", TABLE_T);
    let query = "SELECT CAST(new ->> 'id' AS int) AS id, CAST(new ->> 'v' AS int) AS n,
        meta('tag') AS tag FROM input WHERE op = 'insert'";
    let load = || feed.rowfeed("load", "--once --table shaped --sql").args([query]).run();
    load().loaded(0);
    feed.source.sql("INSERT INTO t VALUES (3, '30'), (4, 'many'); DELETE FROM t WHERE id = 1");
    load().exits(3).says("loaded 1").says("filtered 1").says("rejected 1");
    load().loaded(0);
    assert_eq!(scene.sql("SELECT id, n, tag FROM shaped"), "3|30|public.t");
    assert_eq!(scene.count("rowfeed_rejects"), 1);
}

/// The id of the row that an event inserts, if it does.
fn inserted_id(event: &Value) -> Option<u64> {
    let Some(text) = event["message"].as_str() else { return event["new"]["id"].as_u64() };
    text.split_once("id[integer]:")?.1.parse().ok()
}

fn ids_in(lines: &str) -> Vec<u64> {
    let ids = lines.lines().filter_map(|line| inserted_id(&serde_json::from_str(line).unwrap()));
    let mut ids = Vec::from_iter(ids);
    ids.sort_unstable();
    ids
}

const COUNTER: &str = "CREATE TABLE t (id serial PRIMARY KEY)";

/// Kills `command` again and again while rows are inserted, and lets it catch up. Gives the ids of
/// those rows, and the whole lines that it printed.
fn run_under_kills(feed: &Feed<'_>, command: &str) -> (Vec<u64>, String) {
    let (scene, mut random) = (feed.scene, crate::crash::random());
    let mut printed = scene.run(&format!("{command} --once")).exits(0).stdout.clone();
    let script = "\\set n random(1, 40)\nINSERT INTO t SELECT FROM generate_series(1, :n);";
    let writes = Pgbench::with_script(&feed.source, script, 50);
    for _ in 0..4 {
        let mut running = scene.rowfeed(command).spawn();
        running.wait_until("stream", |_| feed.slots("active") == "t");
        sleep(Duration::from_millis(random.u64(..400)));
        let outcome = running.kill();
        assert_eq!(outcome.code, None, "{outcome}");
        printed += &outcome.stdout[..outcome.stdout.rfind('\n').map_or(0, |end| end + 1)];
        feed.wait_for_idle_slots();
    }
    writes.stop();
    printed += &scene.run(&format!("{command} --once")).exits(0).stdout;
    let ids = feed.source.sql("SELECT id FROM t ORDER BY id");
    (ids.lines().map(|id| id.parse().unwrap()).collect(), printed)
}

/// One job feeds two databases and a file, which kills leave at different positions.
fn assert_each_change_lands_once(replication: &Value) {
    let (postgres, sqlite) = (Scene::postgres(), Scene::sqlite());
    let feed = Feed::new(&postgres, "", COUNTER);
    let job = json!({
        "from": feed.source.url(),
        "replication": replication,
        "outputs": [
            {"to": postgres.url(), "table": "audit"},
            {"to": sqlite.url(), "table": "audit"},
            {"to": "file://audit.jsonl"},
        ],
    });
    postgres.write("job.yml", job.to_string());
    let (expected, _) = run_under_kills(&feed, "run job.yml");
    let field = if replication["raw"] == true { "message" } else { "new" };
    let value = if field == "new" { "json(new)" } else { field };
    for (place, lines) in [
        ("PostgreSQL", postgres.sql("SELECT to_json(audit) FROM audit")),
        ("SQLite", sqlite.sql(&format!("SELECT json_object('{field}', {value}) FROM audit"))),
        ("the file", fs::read_to_string(postgres.path("audit.jsonl")).unwrap()),
    ] {
        let ids = ids_in(&lines);
        assert!(ids == expected, "{place} has {} changes of {}", ids.len(), expected.len());
    }
}

#[test]
fn changes_from_pgoutput_land_once_under_kills() {
    assert_each_change_lands_once(&json!({"tables": ["t"]}));
}

#[test]
fn changes_from_wal2json_land_once_under_kills() {
    for version in ["1", "2"] {
        assert_each_change_lands_once(&json!({
            "tables": ["t"], "plugin": "wal2json", "plugin_options": {"format-version": version},
        }));
    }
}

#[test]
fn another_plugins_messages_land_once_under_kills() {
    assert_each_change_lands_once(&json!({"plugin": "test_decoding", "raw": true}));
}

/// Standard output has no transactions, so a kill may repeat lines.
#[test]
fn standard_output_misses_no_change_under_kills() {
    let scene = Scene::sqlite();
    let feed = Feed::new(&scene, "", COUNTER);
    let command = format!("load {} --tables t --to -", feed.source.url());
    let (expected, printed) = run_under_kills(&feed, &command);
    let mut ids = ids_in(&printed);
    ids.dedup();
    assert!(ids == expected, "{} changes of {}", ids.len(), expected.len());
}

#[test]
fn an_output_that_fell_behind_catches_up_and_the_other_repeats_nothing() {
    let (ahead, behind) = (Scene::sqlite(), Scene::postgres());
    let feed = Feed::new(&ahead, "", COUNTER);
    let output = |scene: &Scene| json!({"to": scene.url(), "table": "audit"});
    let job = json!({
        "from": feed.source.url(),
        "replication": {"tables": ["t"]},
        "outputs": [output(&ahead), output(&behind)],
    });
    ahead.write("job.yml", job.to_string());
    let insert = || feed.source.sql("INSERT INTO t SELECT FROM generate_series(1, 3)");
    for _ in 0..2 {
        ahead.run("run job.yml --once").exits(0);
        insert();
    }
    let mut lock = rowfeed_testkit::Session::start(&mut behind.database().psql());
    lock.run(
        "SELECT pg_advisory_lock(1); CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS
             'BEGIN PERFORM pg_advisory_xact_lock_shared(1); 
                 RAISE query_canceled; END';
         CREATE CONSTRAINT TRIGGER gate AFTER UPDATE OF position ON rowfeed_positions
             INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.loaded > 3) EXECUTE FUNCTION gate()",
    );
    let mut running = ahead.rowfeed("run job.yml").spawn();
    running.wait_until("commit to one output", |_| ahead.count("audit") == 6);
    running.kill();
    drop(lock);
    behind.sql("DROP FUNCTION gate CASCADE");
    assert_eq!(behind.count("audit"), 3);
    insert();
    ahead.run("run job.yml --once").exits(0);
    for scene in [&ahead, &behind] {
        assert_eq!(scene.sql("SELECT count(*), count(DISTINCT new ->> 'id') FROM audit"), "9|9");
    }
}

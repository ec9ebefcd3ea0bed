//! What a source must allow, and that nothing is made there until it does.

use rowfeed_testkit::{Authority, Options, Postgres};

use super::feed::{Feed, TABLE_T};
use crate::support::Scene;

/// `check` and `load` both refuse, in these words, and leave both sides as they were.
#[track_caller]
fn assert_refused(feed: &Feed<'_>, url: &str, words: &[&str]) {
    for command in ["check", "load --once"] {
        let outcome = feed.scene.run(&format!("{command} {url} --tables {}", feed.tables));
        assert!(matches!(outcome.code, Some(1 | 2)), "{outcome}");
        words.iter().for_each(|word| _ = outcome.says(word));
        feed.assert_source_is_untouched();
        assert_eq!(feed.scene.tables(), [""; 0]);
    }
}

#[test]
fn check_and_preview_create_nothing() {
    let scene = Scene::postgres();
    let feed = Feed::new(&scene, "t", TABLE_T);
    feed.rowfeed("check", "").run().exits(0);
    feed.rowfeed("preview", "").run();
    feed.assert_source_is_untouched();
    assert_eq!(scene.count("pg_tables WHERE schemaname = 'public'"), 0);
}

#[test]
fn a_table_with_no_replica_identity_is_refused_and_can_still_be_updated() {
    let scene = Scene::sqlite();
    let setup = format!(
        "{TABLE_T}; CREATE TABLE keyless (n int);
         CREATE TABLE nothing (n int PRIMARY KEY); ALTER TABLE nothing REPLICA IDENTITY NOTHING;
         CREATE TABLE deferred (n int PRIMARY KEY DEFERRABLE);
         CREATE TABLE whole (n int) PARTITION BY LIST (n); ALTER TABLE whole REPLICA IDENTITY FULL;
         CREATE TABLE part PARTITION OF whole DEFAULT"
    );
    let feed = Feed::new(&scene, "public.*", &setup);
    let words = ["REPLICA IDENTITY FULL", "keyless", "nothing", "deferred", "part"];
    assert_refused(&feed, &feed.source.url(), &words);
    for table in &words[1..] {
        feed.source.sql(&format!("INSERT INTO {table} VALUES (1); UPDATE {table} SET n = 2"));
    }
}

#[test]
fn a_keyless_table_that_comes_later_can_still_be_updated() {
    let scene = Scene::sqlite();
    let feed = Feed::new(&scene, "public.*", TABLE_T);
    feed.sync(&["t"]);
    feed.source.sql("CREATE TABLE keyless AS SELECT 1 AS n; UPDATE keyless SET n = 2");
    feed.once().says("keyless");
    assert_eq!(feed.source.sql("UPDATE keyless SET n = 3 RETURNING n"), "3");
}

#[test]
fn what_cannot_be_followed_is_named() {
    let scene = Scene::sqlite();
    let setup = format!(
        "{TABLE_T}; CREATE VIEW seen AS TABLE t; CREATE UNLOGGED TABLE fleeting (n int PRIMARY KEY)"
    );
    let mut feed = Feed::new(&scene, "", &setup);
    for (tables, named) in
        [("t,absent", "absent"), ("no.*", "no.*"), ("seen", "seen"), ("fleeting", "fleeting")]
    {
        feed.tables = tables;
        assert_refused(&feed, &feed.source.url(), &[named]);
    }
}

#[test]
fn a_server_that_logs_too_little_is_refused() {
    let scene = Scene::sqlite();
    let feed = Feed::on(Postgres::shared(), &scene, "t", TABLE_T);
    assert_refused(&feed, &feed.source.url(), &["wal_level", "logical"]);
}

#[test]
fn a_server_with_no_free_slot_is_refused() {
    let (server, scene) = (Postgres::start_source(&["max_replication_slots = 1"]), Scene::sqlite());
    let feed = Feed::on(&server, &scene, "t", TABLE_T);
    feed.source.sql("SELECT pg_create_physical_replication_slot('standby')");
    assert_refused(&feed, &feed.source.url(), &["max_replication_slots"]);
}

#[test]
fn a_role_is_told_what_it_lacks_and_then_mirrors_over_scram_and_tls() {
    let (authority, scene) = (Authority::new("root"), Scene::sqlite());
    let server = Postgres::start_with(&Options {
        logical: true,
        hba: &["hostssl all app 127.0.0.1/32 scram-sha-256"],
        identity: Some(&authority.issue("server", &["127.0.0.1"])),
        ..Options::default()
    });
    let setup = format!("{TABLE_T}; CREATE ROLE app LOGIN PASSWORD 'hunter2'");
    let feed = Feed::on(&server, &scene, "t", &setup);
    scene.write("root.pem", authority.root());
    scene.write("other.pem", Authority::new("other").root());
    let url = |login, root| {
        format!("{}?sslmode=verify-full&sslrootcert={root}", feed.source.url_as(login))
    };
    let good = url("app:hunter2", "root.pem");
    assert_refused(&feed, &url("app:wrong", "root.pem"), &["password"]);
    assert_refused(&feed, &url("app:hunter2", "other.pem"), &["certificate"]);
    assert_refused(&feed, &good, &["REPLICATION", "CREATE", "public.t"]);

    feed.source.sql(&format!(
        "ALTER ROLE app REPLICATION; ALTER TABLE t OWNER TO app;
         GRANT CREATE ON DATABASE {} TO app",
        feed.source.name()
    ));
    let mut running = scene.rowfeed(&format!("load {good} --tables t")).spawn();
    feed.wait_until_equal(&mut running, "t");
    feed.source.sql("DELETE FROM t WHERE id = 1");
    feed.wait_until_equal(&mut running, "t");
    let senders = "SELECT usename, ssl FROM pg_stat_replication JOIN pg_stat_ssl USING (pid)";
    assert_eq!(feed.source.sql(senders), "app|t");
    let outcome = running.stop();
    assert!(!outcome.exits(0).stderr.contains("hunter2"), "{outcome}");
    assert!(!scene.sql(".dump").contains("hunter2"));

    // A copy of the visible rows alone would pass for the whole table.
    feed.source.sql("ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY");
    let again = scene.run(&format!("load {good} --tables t --once --again"));
    assert!(matches!(again.code, Some(1 | 2)), "{again}");
    feed.assert_equal(&["t"]);
}

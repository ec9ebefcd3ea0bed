//! The slot that a job leaves on its source: it holds no more than it must, and its loss is told.

use rowfeed_testkit::{Postgres, Session, wait_until};

use super::feed::{Feed, TABLE_T};
use crate::support::{Scene, on_every_database};

on_every_database!(
    direct: a_dropped_slot_stops_the_job,
    a_slot_that_was_dropped_and_made_anew_stops_the_job,
    a_slot_that_another_reader_advanced_stops_the_job,
);

/// After `lose`, runs refuse to go on, until `--again` takes a fresh copy.
#[track_caller]
fn assert_loss_is_told(feed: &Feed<'_>, lose: impl FnOnce(&str)) {
    feed.sync(&["t"]);
    feed.wait_for_idle_slots();
    feed.source.sql("DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (3, 'missed')");
    let slot = feed.slots("slot_name");
    lose(&slot);
    let slots = feed.slots("slot_name");
    feed.source.sql("INSERT INTO t VALUES (4, 'after the gap')");
    for outcome in [feed.once(), feed.follow().wait()] {
        outcome.exits(1).says(&slot).says("missing").says("--again");
    }
    assert_eq!(feed.slots("slot_name"), slots);
    assert_eq!(feed.scene.sql("SELECT id FROM t ORDER BY id"), "1\n2");

    feed.rowfeed("load", "--once --again").run().exits(0);
    feed.assert_equal(&["t"]);
    feed.source.sql("DELETE FROM t WHERE id = 2");
    feed.sync(&["t"]);
    assert_eq!(feed.slots("count(*)"), "1");
}

fn a_dropped_slot_stops_the_job(scene: &Scene) {
    let feed = Feed::new(scene, "t", TABLE_T);
    assert_loss_is_told(&feed, |_| _ = feed.slots("pg_drop_replication_slot(slot_name)"));
}

fn a_slot_that_was_dropped_and_made_anew_stops_the_job(scene: &Scene) {
    let feed = Feed::new(scene, "t", TABLE_T);
    assert_loss_is_told(&feed, |slot| {
        feed.source.sql(&format!(
            "SELECT pg_drop_replication_slot('{slot}');
             SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')"
        ));
    });
}

fn a_slot_that_another_reader_advanced_stops_the_job(scene: &Scene) {
    let feed = Feed::new(scene, "t", TABLE_T);
    let advance = "pg_replication_slot_advance(slot_name, pg_current_wal_lsn())";
    assert_loss_is_told(&feed, |_| _ = feed.slots(advance));
}

#[test]
fn an_invalidated_slot_stops_the_job() {
    let (server, scene) =
        (Postgres::start_source(&["max_slot_wal_keep_size = 0"]), Scene::sqlite());
    let feed = Feed::on(&server, &scene, "t", TABLE_T);
    assert_loss_is_told(&feed, |_| {
        wait_until("the slot to be lost", || {
            feed.source.sql("SELECT pg_switch_wal(); CHECKPOINT");
            feed.slots("wal_status") == "lost"
        });
    });
}

#[test]
fn a_slot_that_is_lost_under_a_running_job_stops_it() {
    let scene = Scene::sqlite();
    let feed = Feed::new(&scene, "t", TABLE_T);
    feed.sync(&["t"]);
    let mut running = feed.follow();
    feed.source.sql("DELETE FROM t WHERE id = 1");
    feed.wait_until_equal(&mut running, "t");
    wait_until("the slot to be dropped", || {
        let drop = "SELECT pg_terminate_backend(active_pid), pg_sleep(0.02),
            pg_drop_replication_slot(slot_name)
            FROM pg_replication_slots WHERE database = current_database()";
        feed.source.try_sql(drop).is_ok()
    });
    running.wait().exits(1).says("missing");
    assert_eq!(feed.slots("slot_name"), "");
}

#[test]
fn a_target_that_was_restored_from_a_backup_stops_the_job() {
    let scene = Scene::sqlite();
    let feed = Feed::new(&scene, "t", TABLE_T);
    feed.sync(&["t"]);
    scene.sql(&format!(".backup '{}'", scene.path("backup.db").display()));
    feed.source.sql("DELETE FROM t WHERE id = 1");
    feed.sync(&["t"]);
    scene.sql(&format!(".restore '{}'", scene.path("backup.db").display()));
    feed.once().exits(1).says("missing").says("--again");
}

#[test]
fn an_idle_slot_lets_go_of_the_log_and_leaves_no_gap() {
    let (server, scene) = (Postgres::start_source(&[]), Scene::sqlite());
    let (feed, busy) = (Feed::on(&server, &scene, "t", TABLE_T), server.database());
    let mut running = feed.follow();
    feed.wait_until_equal(&mut running, "t");
    let end = busy.sql(
        "CREATE TABLE noise AS SELECT generate_series(1, 100000); SELECT pg_current_wal_lsn()",
    );
    let is_past = |column| feed.slots(&format!("{column} >= '{end}'")) == "t";
    running.wait_until("confirm what is not for it", |_| is_past("confirmed_flush_lsn"));
    // The server frees a slot's log only at the marks that a checkpoint writes.
    running.wait_until("let go of the log", |_| {
        busy.sql("CHECKPOINT");
        is_past("restart_lsn")
    });
    running.kill();
    feed.source.sql("DELETE FROM t WHERE id = 1");
    feed.sync(&["t"]);
}

#[test]
fn a_copy_that_is_killed_starts_again_from_a_new_snapshot() {
    let scene = Scene::postgres();
    let setup = "CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a SELECT generate_series(1, 100);
        CREATE TABLE b (LIKE a INCLUDING ALL); INSERT INTO b SELECT * FROM a";
    let feed = Feed::new(&scene, "a,b", setup);
    let mut gate = Session::start(&mut scene.database().psql());
    gate.run(
        "CREATE TABLE b (id int PRIMARY KEY); SELECT pg_advisory_lock(1);
         CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS
             'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NEW; END';
         CREATE TRIGGER gate BEFORE INSERT ON b FOR EACH ROW WHEN (NEW.id = 50)
             EXECUTE FUNCTION gate();
         ALTER TABLE b ENABLE ALWAYS TRIGGER gate",
    );
    let mut running = feed.follow();
    running.wait_until("the middle of the copy", |_| {
        scene.count(
            "pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'",
        ) > 0
    });
    running.kill();
    drop(gate);
    assert_eq!([scene.count("a"), scene.count("b")], [0, 0]);
    feed.source.sql("DELETE FROM a WHERE id = 1; DELETE FROM b WHERE id IN (1, 99)");
    feed.sync(&["a", "b"]);
    assert_eq!(feed.slots("count(*)"), "1");
}

#[test]
fn two_mirrors_of_one_source_each_have_their_own_slot() {
    let scenes = [Scene::sqlite(), Scene::sqlite()];
    let first = Feed::new(&scenes[0], "t", TABLE_T);
    // The default target is another file in each folder.
    for change in ["", "DELETE FROM t WHERE id = 1"] {
        first.source.sql(change);
        for feed in scenes.iter().map(|scene| first.also_into(scene)) {
            feed.rowfeed("load", "--once").env_remove("ROWFEED_TO").run().exits(0);
            feed.assert_equal(&["t"]);
        }
    }
    assert_eq!(first.slots("count(*)"), "2");
}

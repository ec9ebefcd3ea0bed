//! The database is down, busy or full. That is never a record's fault: the job waits, and goes on.

use std::fs;
use std::process::Command;

use rowfeed_testkit::{Postgres, Session, program, wait_until};

use super::gate::{Gate, blocked, wait_until_blocked};
use super::ledger::Ledger;
use super::{FOLLOW, LOAD, assert_complete, files, wait_for_all, wait_for_retry};
use crate::support::{Running, Scene};

#[test]
fn a_database_that_is_down_at_start_up_is_waited_for() {
    let server = Postgres::start();
    let scene = Scene::on(server.database());
    let ledger = files::prepare(&scene, Ledger::new(), 2000);
    server.stop();
    let mut running = scene.rowfeed(LOAD).spawn();
    wait_for_retry(&mut running);
    server.restart();
    assert_complete(&running.wait(), &ledger, &scene);
}

#[test]
fn a_full_disk_is_retried_and_rejects_nothing() {
    let scene = Scene::postgres();
    let ledger = files::prepare(&scene, Ledger::new(), 2000);
    // The row lies just past one that the table refuses, so the error strikes while that is sought.
    scene.sql(
        "CREATE TABLE disk AS SELECT true AS is_full;
         CREATE FUNCTION write() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             IF (SELECT is_full FROM disk) THEN RAISE 'no space' USING ERRCODE = '53100'; END IF;
             RETURN NEW;
         END $$;
         CREATE TRIGGER write BEFORE INSERT ON events
             FOR EACH ROW WHEN (NEW.id = 612) EXECUTE FUNCTION write()",
    );
    let mut running = scene.rowfeed(LOAD).spawn();
    running.wait_until("try three times", |it| it.stderr().matches("53100").count() >= 3);
    ledger.first(0).audit(&scene);
    scene.sql("UPDATE disk SET is_full = false");
    assert_complete(&running.wait(), &ledger, &scene);
}

#[test]
fn a_deadlock_is_retried_and_rejects_nothing() {
    let scene = Scene::postgres();
    let ledger = files::prepare(&scene, Ledger::new(), 1400);
    let [first, mut second] = [10, 20].map(|id| Gate::before("INSERT", id, &scene));
    let mut running = scene.rowfeed(LOAD).spawn();
    wait_until_blocked(&mut running, &scene);
    // The second gate's keeper waits for the load, which then comes to wait for it, and yields.
    second.keeper.send("SET deadlock_timeout = '1h'; BEGIN; LOCK TABLE events; COMMIT");
    wait_until("the keeper to wait too", || blocked(&scene) == 2);
    drop(first);
    running.wait_until("meet the deadlock", |it| it.stderr().contains("40P01"));
    drop(second);
    assert_complete(&running.wait(), &ledger, &scene);
}

#[test]
fn a_locked_sqlite_file_is_retried_and_rejects_nothing() {
    let scene = Scene::sqlite();
    let mut ledger = files::prepare(&scene, Ledger::new(), 1000);
    let mut running = scene.rowfeed(FOLLOW).spawn();
    wait_for_all(&mut running, &ledger, &scene);

    let mut sqlite = Command::new(program("sqlite3", "sqlite3"));
    sqlite.args(["-init", "/dev/null", "-batch", "-bail", "-cmd", ".timeout 30000"]);
    let mut other = Session::start(sqlite.arg(scene.path("rowfeed.db")));
    other.run("BEGIN IMMEDIATE");
    files::append(&scene, &mut ledger, 1000);
    wait_for_retry(&mut running);
    drop(other);
    wait_for_all(&mut running, &ledger, &scene);
    assert_complete(running.stop().says("locked"), &ledger, &scene);
}

#[test]
#[cfg(target_os = "linux")]
fn a_backlog_behind_a_locked_table_stays_out_of_memory() {
    const LIMIT_MIB: u64 = 150;
    let scene = Scene::postgres();
    let mut ledger = files::prepare(&scene, Ledger::new().padded(20_000), 0);
    (0..12).for_each(|_| files::append(&scene, &mut ledger, 1000));
    let mut other = Session::start(&mut scene.database().psql());
    other.run("BEGIN; LOCK TABLE events IN SHARE MODE");

    let mut running = scene.rowfeed(FOLLOW).spawn();
    wait_until_blocked(&mut running, &scene);
    let mut read = 0;
    running.wait_until("stop reading", |it| {
        std::thread::sleep(std::time::Duration::from_millis(300));
        std::mem::replace(&mut read, figure(it, "io", "rchar:")) == read
    });
    drop(other);
    wait_for_all(&mut running, &ledger, &scene);

    let (read, peak) = (read >> 20, figure(&running, "status", "VmHWM:") >> 10);
    let backlog = fs::metadata(scene.path(files::LOG)).unwrap().len() >> 20;
    println!("of a backlog of {backlog} MiB, {read} were read ahead; memory peaked at {peak} MiB");
    assert!(read < backlog / 2 && peak < LIMIT_MIB && LIMIT_MIB < backlog);
    assert_complete(&running.stop(), &ledger, &scene);
}

#[cfg(target_os = "linux")]
fn figure(running: &Running, file: &str, label: &str) -> u64 {
    let text = fs::read_to_string(format!("/proc/{}/{file}", running.id())).unwrap();
    text.split_once(label).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

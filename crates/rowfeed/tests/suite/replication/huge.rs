//! A transaction of any size is mirrored in the same memory.

use std::fs;
use std::time::Instant;

use rowfeed_testkit::Postgres;

use super::feed::Feed;
use crate::crash::setting;
use crate::support::{Dialect, Running, Scene};

const MAX_MIB: u64 = 150;
const SUMS: &str = "SELECT count(*), sum(id), sum(id % 1000 * n), sum(length(v)) FROM t";

/// The room that the target has taken, for rows that are committed or not.
fn stored_bytes(scene: &Scene) -> u64 {
    match scene.dialect() {
        Dialect::Postgres => scene.sql("SELECT pg_relation_size('t')").parse().unwrap(),
        Dialect::Sqlite => fs::metadata(scene.path("rowfeed.db-wal")).map_or(0, |it| it.len()),
    }
}

/// Waits for `condition` for as long as the process lives and the target grows.
#[track_caller]
fn wait_while_growing(running: &mut Running, scene: &Scene, condition: impl Fn() -> bool) {
    while !condition() {
        let before = stored_bytes(scene);
        running.wait_until("write more", |_| {
            std::thread::sleep(std::time::Duration::from_millis(50));
            stored_bytes(scene) != before || condition()
        });
    }
}

#[test]
fn a_huge_transaction_lands_once_in_little_memory_although_it_is_killed_halfway() {
    let rows = setting("ROWFEED_HUGE_ROWS", 200_000);
    let server = Postgres::start_source(&["wal_sender_timeout = 10s"]);
    for scene in [Scene::postgres(), Scene::sqlite()] {
        let setup = "CREATE TABLE t (id bigint PRIMARY KEY, n int, v text)";
        let feed = Feed::on(&server, &scene, "t", setup);
        feed.sync(&["t"]);
        feed.source.sql(&format!(
            "INSERT INTO t SELECT id, id % 7, repeat(md5(id::text), 4)
             FROM generate_series(1, {rows}) id"
        ));
        let mut running = feed.follow();
        wait_while_growing(&mut running, &scene, || stored_bytes(&scene) > rows * 60);
        running.kill();
        assert_eq!(scene.count("t"), 0, "the kill came too late, or half a transaction shows");

        let (start, mut running) = (Instant::now(), feed.follow());
        let loaded = || scene.sql("SELECT sum(loaded) FROM rowfeed_positions") != "0";
        wait_while_growing(&mut running, &scene, loaded);
        let (peak, time) = (running.peak_mib(), start.elapsed());
        running.stop().exits(0);
        assert_eq!(scene.sql(SUMS), feed.source.sql(SUMS));
        println!("{:?}: {rows} rows in one transaction, {time:.1?}, {peak} MiB", scene.dialect());
        assert!(peak <= MAX_MIB);
        feed.wait_for_idle_slots();
        feed.slots("pg_drop_replication_slot(slot_name)");
    }
    assert!(!server.log().contains("replication timeout"), "{}", server.log());
}

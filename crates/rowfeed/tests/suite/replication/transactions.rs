//! A source's transactions arrive whole, once, and in the order of their commits.

use std::thread::sleep;
use std::time::Duration;

use rowfeed_testkit::{Postgres, Session};

use super::feed::{Feed, TABLE_T};
use super::pgbench::Pgbench;
use crate::support::{Scene, on_every_database};

on_every_database!(
    direct: readers_never_see_half_a_transaction,
    of_two_processes_one_mirrors_and_nothing_is_doubled,
);

/// With no key, a change that is applied twice shows.
const BAG: &str = "CREATE TABLE t (n int); ALTER TABLE t REPLICA IDENTITY FULL";

fn readers_never_see_half_a_transaction(scene: &Scene) {
    let setup = "CREATE TABLE debit (id int PRIMARY KEY, n bigint); CREATE TABLE credit (
            id serial PRIMARY KEY, n bigint, filler text DEFAULT repeat('x', 500));
        INSERT INTO debit SELECT generate_series(1, 100), 0";
    let feed = Feed::new(scene, "debit,credit", setup);
    let script = "\\set id random(1, 100)
        BEGIN; UPDATE debit SET n = n - 5 WHERE id = :id;
        INSERT INTO credit (n) SELECT 1 FROM generate_series(1, 5); COMMIT;";
    let (writes, mut running) = (Pgbench::with_script(&feed.source, script, 200), feed.follow());
    running.wait_until("the copy", |_| scene.count("debit") > 0);

    // This one is larger than a batch.
    let mut large = feed.session();
    large.send(
        "BEGIN; INSERT INTO debit VALUES (0, -30000);
         INSERT INTO credit (n) SELECT 1 FROM generate_series(1, 30000); COMMIT",
    );
    let mut states = std::collections::HashSet::new();
    running.wait_until("the large transaction and many others", |_| {
        let sums = scene
            .sql("SELECT -sum(n), (SELECT coalesce(sum(n), 0) FROM credit), min(id) FROM debit");
        let [debit, credit, first] = sums.split('|').collect::<Vec<_>>()[..] else { panic!() };
        assert_eq!(debit, credit);
        states.insert(debit.to_owned());
        first == "0" && states.len() > 5
    });
    writes.stop();
    running.stop().exits(0);
    feed.sync(&["debit", "credit"]);
}

#[test]
fn interleaved_transactions_and_rows_that_share_a_position_land_once() {
    let (server, scenes) = (Postgres::start_source(&[]), [Scene::postgres(), Scene::sqlite()]);
    let first = Feed::on(&server, &scenes[0], "t", BAG);
    let second = first.also_into(&scenes[1]);
    let sync = |rows| {
        for feed in [&first, &second, &first, &second] {
            feed.sync(&["t"]);
            assert_eq!(feed.scene.count("t"), rows);
        }
    };
    sync(0);
    let mut early = first.session();
    early.run("BEGIN; INSERT INTO t VALUES (1)");
    sync(0);
    first.source.sql("INSERT INTO t VALUES (2)");
    sync(1);
    early.run("COMMIT");
    sync(2);
    first.source.sql(&format!("COPY t FROM STDIN;\n{}\\.\n", "3\n".repeat(100)));
    sync(102);
}

#[test]
fn the_source_hears_from_a_mirror_whose_target_is_locked() {
    let (server, scene) = (Postgres::start_source(&["wal_sender_timeout = 2s"]), Scene::postgres());
    let feed = Feed::on(&server, &scene, "t", TABLE_T);
    let mut running = feed.follow();
    feed.wait_until_equal(&mut running, "t");
    feed.source.sql("DELETE FROM t WHERE id = 1");
    feed.wait_until_equal(&mut running, "t");
    let sender = feed.slots("active_pid");

    let mut lock = Session::start(&mut scene.database().psql());
    lock.run("BEGIN; LOCK t");
    // More than the queues on the way can hold.
    feed.source.sql("INSERT INTO t SELECT n, repeat('x', 100000) FROM generate_series(3, 1000) n");
    sleep(Duration::from_secs(5));
    assert_eq!(feed.slots("active_pid"), sender, "{}", server.log());
    drop(lock);
    running.wait_until("every row", |_| scene.count("t") == 999);
    running.stop().exits(0);
    assert!(!server.log().contains("replication timeout"), "{}", server.log());
}

#[test]
fn nothing_is_confirmed_before_the_target_has_it() {
    let scene = Scene::postgres();
    let feed = Feed::new(&scene, "t", TABLE_T);
    feed.sync(&["t"]);
    let mut lock = Session::start(&mut scene.database().psql());
    lock.run("BEGIN; LOCK t IN EXCLUSIVE MODE");
    let running = feed.follow();
    let written = feed.source.sql("INSERT INTO t VALUES (3) RETURNING pg_current_wal_insert_lsn()");
    feed.source.sql("CREATE TABLE noise AS SELECT generate_series(1, 10000)");
    sleep(Duration::from_secs(2));
    running.kill();
    assert_eq!(feed.slots(&format!("confirmed_flush_lsn <= '{written}'")), "t");
    drop(lock);
    feed.sync(&["t"]);
}

#[test]
fn a_change_that_the_target_refuses_stops_the_mirror_until_it_fits() {
    let scene = Scene::postgres();
    let feed = Feed::new(&scene, "t", TABLE_T);
    feed.sync(&["t"]);
    scene.sql("ALTER TABLE t ADD CONSTRAINT no_four CHECK (id <> 4)");
    feed.source.sql("INSERT INTO t VALUES (3), (4), (5)");
    feed.once().exits(1).says("no_four");
    assert_eq!([scene.count("t"), scene.count("rowfeed_rejects")], [2, 0]);
    scene.sql("ALTER TABLE t DROP CONSTRAINT no_four");
    feed.sync(&["t"]);
}

fn of_two_processes_one_mirrors_and_nothing_is_doubled(scene: &Scene) {
    let feed = Feed::new(scene, "t", &format!("{BAG}; INSERT INTO t VALUES (0)"));
    let writes = Pgbench::with_script(&feed.source, "INSERT INTO t VALUES (1);", 200);
    // Two race for the first copy, and a third comes while the winner follows.
    let mut rivals = vec![feed.follow(), feed.follow()];
    for round in 0..2 {
        let rows = scene.count("t");
        rowfeed_testkit::wait_until("rows", || {
            let is_alive = rivals.iter_mut().any(|it| !it.has_ended());
            assert!(is_alive, "{:?}", Vec::from_iter(rivals.iter().map(|it| it.stderr())));
            scene.count("t") > rows + 200
        });
        rivals.extend((round == 0).then(|| feed.follow()));
    }
    writes.stop();
    for outcome in rivals.into_iter().map(|rival| rival.stop()) {
        assert!(matches!(outcome.code, Some(0 | 1)), "{outcome}");
    }
    feed.sync(&["t"]);
    assert_eq!(feed.slots("count(*)"), "1");
}

//! Under pgbench, mirrors are killed at random moments and both servers restart.

use std::thread::sleep;
use std::time::{Duration, Instant};

use rowfeed_testkit::Postgres;

use super::feed::Feed;
use super::pgbench::Pgbench;
use crate::crash::{random, setting};
use crate::support::{Running, Scene, lines};

const TABLES: [&str; 4] =
    ["pgbench_accounts", "pgbench_branches", "pgbench_tellers", "pgbench_history"];
/// pgbench's own transaction, with a change of key and a delete now and then.
const SCRIPT: &str = "\\set aid random(1, 100000)
    \\set tid random(1, 10)
    \\set delta random(-5000, 5000)
    BEGIN;
    UPDATE pgbench_branches SET bbalance = bbalance + :delta;
    UPDATE pgbench_tellers SET tbalance = tbalance + :delta WHERE tid = :tid;
    UPDATE pgbench_accounts SET abalance = abalance + :delta WHERE aid = :aid;
    INSERT INTO pgbench_history VALUES (:tid, 1, :aid, :delta, now());
    UPDATE pgbench_accounts SET aid = -aid WHERE aid = :aid AND :tid = 1;
    DELETE FROM pgbench_accounts WHERE aid = :aid AND :tid = 2;
    END;";
/// The same in every table after each whole transaction.
const BALANCES: &str = "SELECT (SELECT sum(bbalance) FROM pgbench_branches),
    (SELECT sum(tbalance) FROM pgbench_tellers),
    (SELECT coalesce(sum(delta), 0) FROM pgbench_history)";
const TRANSACTIONS_PER_SECOND: u32 = 300;
const KILLS_PER_RESTART: u64 = 10;

#[derive(Debug, Default)]
struct Tally {
    during_copy: u64,
    before_commit: u64,
    after_commit: u64,
    source_restarts: u64,
    target_restarts: u64,
}

/// Kills the first copy after the slot is made, and within `horizon` of that.
fn kill_copy(feed: &Feed<'_>, horizon: Duration) {
    let slots = || feed.slots("slot_name, confirmed_flush_lsn");
    let (before, mut running) = (slots(), feed.follow());
    running.wait_until("make a slot", |_| {
        slots().lines().any(|slot| !slot.ends_with("NULL") && !before.contains(slot))
    });
    sleep(horizon);
    kill(running, feed);
}

#[track_caller]
fn kill(running: Running, feed: &Feed<'_>) {
    let outcome = running.kill();
    assert_eq!(outcome.code, None, "{outcome}");
    if feed.scene.count("pgbench_branches") > 0 {
        let balances = feed.scene.sql(BALANCES);
        let first = balances.split('|').next().unwrap();
        assert_eq!(balances, [first; 3].join("|"), "half a transaction");
    }
}

fn forget_copy(feed: &Feed<'_>) {
    let position = feed.scene.sql("SELECT position FROM rowfeed_positions");
    feed.wait_for_idle_slots();
    for slot in feed.slots("slot_name").lines().filter(|slot| position.contains(slot)) {
        feed.source.sql(&format!("SELECT pg_drop_replication_slot('{slot}')"));
    }
    let tables = TABLES.iter().chain(&["rowfeed_positions"]);
    feed.scene.sql(&lines(tables, |table| format!("DROP TABLE {table};")));
}

fn history(feed: &Feed<'_>) -> u64 {
    feed.scene.count("pgbench_history")
}

#[track_caller]
fn wait_for_progress(running: &mut Running, feed: &Feed<'_>) {
    let before = history(feed);
    running.wait_until("apply more changes", |_| history(feed) > before);
}

#[test]
fn mirrors_end_equal_after_kills_and_restarts() {
    let (source, target) = (Postgres::start_source(&[]), Postgres::start());
    let scenes = [Scene::on(target.database()), Scene::sqlite()];
    let first = Feed::on(&source, &scenes[0], "public.*", "");
    let feeds = [first.also_into(&scenes[1]), first];
    let database = &feeds[0].source;
    let filled = database.pgbench().args(["--initialize", "--init-steps=dtGp"]).output().unwrap();
    assert!(filled.status.success(), "{}", String::from_utf8_lossy(&filled.stderr));
    // It has no key, so a row that comes twice shows.
    database.sql("ALTER TABLE pgbench_history REPLICA IDENTITY FULL");

    let (wanted, mut random, mut tally) =
        (setting("ROWFEED_KILLS", 12), random(), Tally::default());
    let write = || Pgbench::with_script(database, SCRIPT, TRANSACTIONS_PER_SECOND);
    let (start, mut writes) = (Instant::now(), write());
    for feed in &feeds {
        let (goal, mut horizon) = (tally.during_copy + wanted.div_ceil(8), Duration::from_secs(1));
        while tally.during_copy < goal {
            let time = horizon.mul_f64(random.f64());
            kill_copy(feed, time);
            if feed.scene.count("pgbench_branches") == 0 {
                tally.during_copy += 1;
            } else {
                // Too late: forget that copy, and strike sooner.
                horizon = time;
                forget_copy(feed);
            }
        }
    }

    let mut mirrors = Vec::from_iter(feeds.iter().map(Feed::follow));
    mirrors.iter_mut().zip(&feeds).for_each(|(running, feed)| wait_for_progress(running, feed));
    for round in 0..wanted.saturating_sub(tally.during_copy) {
        let at = round as usize % 2;
        let (feed, before) = (&feeds[at], history(&feeds[at]));
        sleep(Duration::from_millis(random.u64(..300)));
        kill(mirrors.remove(at), feed);
        mirrors.insert(at, feed.follow());
        *if history(feed) > before { &mut tally.after_commit } else { &mut tally.before_commit } +=
            1;

        let server = match round % KILLS_PER_RESTART {
            2 => (&source, &mut tally.source_restarts),
            5 => (&target, &mut tally.target_restarts),
            _ => continue,
        };
        // A crash takes the slot back to its last checkpoint.
        if *server.1 % 2 == 0 {
            server.0.crash();
        }
        server.0.restart();
        *server.1 += 1;
        drop(writes);
        writes = write();
        mirrors.iter_mut().zip(&feeds).for_each(|(running, feed)| wait_for_progress(running, feed));
    }
    writes.stop();
    for (running, feed) in mirrors.into_iter().zip(&feeds) {
        kill(running, feed);
        feed.sync(&TABLES);
    }
    assert_eq!(feeds[0].slots("count(*)"), "2");
    let (transactions, time) = (history(&feeds[0]), start.elapsed());
    println!("both mirrors equal after {transactions} transactions in {time:.0?}: {tally:?}");
}

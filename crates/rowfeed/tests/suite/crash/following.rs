//! `--follow` through kills, rotations and outages.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use rowfeed_testkit::Postgres;

use super::files::{self, LOG};
use super::ledger::Ledger;
use super::record::json_lines;
use super::{
    FOLLOW, FOLLOW_STDIN, assert_complete, committed, random, setting, wait_for_all, wait_for_retry,
};
use crate::support::Scene;

/// A program that logs, and has its log rotated.
struct Logger<'a> {
    scene: &'a Scene,
    ledger: Ledger,
    random: fastrand::Rng,
    rotations: u32,
}

impl Logger<'_> {
    /// Writes some lines, pausing in the middle of one.
    fn write(&mut self) {
        let lines = json_lines(&self.ledger.issue(self.random.u64(1..600)));
        let (first, rest) = lines.split_at(self.random.usize(..lines.len()));
        for part in [first, rest] {
            self.scene.append(LOG, part);
            sleep(Duration::from_millis(self.random.u64(..30)));
        }
    }

    /// As logrotate does, with `create` or with `copytruncate`.
    fn rotate(&mut self) {
        self.rotations += 1;
        let name = |age: u32| self.scene.path(&format!("{LOG}.{age}"));
        (1..self.rotations).rev().for_each(|age| fs::rename(name(age), name(age + 1)).unwrap());
        if self.random.bool() {
            fs::rename(self.scene.path(LOG), name(1)).unwrap();
        } else {
            fs::copy(self.scene.path(LOG), name(1)).unwrap();
        }
        self.scene.write(LOG, "");
    }

    fn work(&mut self) {
        for _ in 0..self.random.u8(1..5) {
            self.write();
            if self.random.u8(..4) == 0 {
                self.rotate();
            }
        }
    }
}

fn survives_kills_and_rotations(scene: &Scene) {
    let ledger = files::prepare(scene, Ledger::new(), 0);
    let mut logger = Logger { scene, ledger, random: random(), rotations: 0 };
    let kills = setting("ROWFEED_KILLS", 15).div_ceil(3);
    for _ in 0..kills {
        logger.work();
        let before = committed(scene);
        let mut running = scene.rowfeed(FOLLOW).spawn();
        running.wait_until("commit something", |_| committed(scene) > before);
        logger.work();
        running.kill().never_says("error");
    }
    logger.write();
    let Logger { ledger, rotations, .. } = logger;
    let mut running = scene.rowfeed(FOLLOW).spawn();
    wait_for_all(&mut running, &ledger, scene);
    running.stop().never_says("error");
    ledger.audit(scene);
    let records = ledger.issued();
    println!(
        "{records} followed records, each once, through {kills} kills and {rotations} rotations"
    );
}

#[test]
fn a_rotating_log_reaches_postgres_once_through_kills() {
    survives_kills_and_rotations(&Scene::postgres());
}

#[test]
fn a_rotating_log_reaches_sqlite_once_through_kills() {
    survives_kills_and_rotations(&Scene::sqlite());
}

#[test]
fn followed_stdin_is_kept_through_an_outage() {
    let server = Postgres::start();
    let (scene, mut ledger) = (Scene::on(server.database()), Ledger::new());
    ledger.create_table(&scene);
    let mut running = scene.rowfeed(FOLLOW_STDIN).spawn();
    running.send(json_lines(&ledger.issue(1000)));
    wait_for_all(&mut running, &ledger, &scene);

    // Each of these fits the pipe, which nobody reads while the database is down.
    running.send(json_lines(&ledger.issue(400)));
    server.crash();
    running.send(json_lines(&ledger.issue(400)));
    wait_for_retry(&mut running);
    server.restart();
    running.send(json_lines(&ledger.issue(1000)));
    assert_complete(&running.wait(), &ledger, &scene);
}

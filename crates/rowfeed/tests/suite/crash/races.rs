//! Several processes at work on one input or one table.

use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::Signal;

use super::gate::{Gate, blocked, wait_until_blocked};
use super::ledger::Ledger;
use super::record::json_lines;
use super::{FOLLOW, LOAD, assert_complete, committed, files, random, total, wait_for_all};
use crate::support::{Outcome, Scene, on_every_database};

const TAKEN_OVER: &str = "a newer rowfeed process took over";

on_every_database!(
    racers_load_a_file_once,
    racers_create_and_extend_one_table,
    a_follower_that_wakes_after_its_successor_adds_nothing,
);

/// Starts the commands up to `spread` apart. Between them, they must load everything.
fn race(scene: &Scene, ledger: &Ledger, commands: &[&str], spread: Duration) -> Vec<Outcome> {
    let mut random = random();
    let start = |command: &&str| {
        sleep(spread.mul_f64(random.f64()));
        scene.rowfeed(command).spawn()
    };
    let racers: Vec<_> = commands.iter().map(start).collect();
    let outcomes: Vec<_> = racers.into_iter().map(|racer| racer.wait()).collect();
    for loser in outcomes.iter().filter(|outcome| !matches!(outcome.code, Some(0 | 3))) {
        loser.exits(1).says(TAKEN_OVER);
    }
    ledger.audit(scene);
    let summaries: Vec<_> = outcomes.iter().flat_map(Outcome::summaries).collect();
    assert_eq!(total(&summaries), ledger.counts());
    outcomes
}

fn forget_everything(scene: &Scene) {
    for table in ["events", "rowfeed_positions", "rowfeed_rejects"] {
        scene.sql(&format!("DROP TABLE IF EXISTS {table}"));
    }
}

fn racers_load_a_file_once(scene: &Scene) {
    let ledger = files::prepare(scene, Ledger::new(), 4000);
    race(scene, &ledger, &[LOAD; 2], Duration::ZERO);
    forget_everything(scene);
    ledger.create_table(scene);
    race(scene, &ledger, &[LOAD; 3], Duration::from_millis(60));
}

fn racers_create_and_extend_one_table(scene: &Scene) {
    let mut ledger = Ledger::new().without_bad_records();
    for name in ["in/a", "in/b", "in/c"] {
        scene.write(name, json_lines(&ledger.issue(1000)));
    }
    let each = ["in/a", "in/b", "in/c"].map(|file| format!("load {file} --table events"));
    for outcome in race(scene, &ledger, &each.each_ref().map(String::as_str), Duration::ZERO) {
        outcome.loaded(1000);
    }
    forget_everything(scene);
    race(scene, &ledger, &["load in --table events"; 3], Duration::ZERO);
}

fn a_follower_that_wakes_after_its_successor_adds_nothing(scene: &Scene) {
    let mut ledger = files::prepare(scene, Ledger::new(), 1000);
    let mut older = scene.rowfeed(FOLLOW).spawn();
    wait_for_all(&mut older, &ledger, scene);
    older.signal(Signal::SIGSTOP);
    files::append(scene, &mut ledger, 1000);
    scene.run(LOAD).exits(3);

    older.signal(Signal::SIGCONT);
    // Whether it then ends or goes on to other files, it must say that it has given this one up.
    older.wait_until("be fenced out", |it| {
        ["waiting: ", TAKEN_OVER].iter().any(|sign| it.stderr().contains(sign))
    });
    scene.write("in/other.log", json_lines(&ledger.issue(1)));
    older.wait_until("start over", |it| {
        it.stderr().contains(TAKEN_OVER) || committed(scene) == ledger.issued()
    });
    let older = older.stop();
    scene.run(LOAD).exits(0);
    ledger.audit(scene);
    older.says(TAKEN_OVER);
}

#[test]
fn a_process_frozen_with_rows_written_cannot_commit_them() {
    let scene = Scene::postgres();
    let ledger = files::prepare(&scene, Ledger::new(), 1400);
    let gate = Gate::before("INSERT", 1000, &scene);
    let mut older = scene.rowfeed(LOAD).spawn();
    wait_until_blocked(&mut older, &scene);
    older.signal(Signal::SIGSTOP);
    drop(gate);

    let newer = scene.run(LOAD);
    older.signal(Signal::SIGCONT);
    older.wait().exits(1).says(TAKEN_OVER);
    assert_complete(&newer, &ledger, &scene);
}

#[test]
fn a_replace_leaves_nothing_of_an_append_that_runs_beside_it() {
    let scene = Scene::postgres();
    let mut ledger = files::prepare(&scene, Ledger::new(), 2000);
    let mut appender = scene.rowfeed(FOLLOW).spawn();
    wait_for_all(&mut appender, &ledger, &scene);

    let gate = Gate::before("DELETE", 0, &scene);
    let mut replacer = scene.rowfeed(&format!("{LOAD} --mode replace --max-rejects 9")).spawn();
    wait_until_blocked(&mut replacer, &scene);
    files::append(&scene, &mut ledger, 1000);
    appender.wait_until("commit, or wait for the replace", |_| {
        committed(&scene) == ledger.issued() || blocked(&scene) > 1
    });
    drop(gate);
    let replaced = replacer.wait();
    appender.stop();
    assert_complete(&replaced, &ledger, &scene);
}

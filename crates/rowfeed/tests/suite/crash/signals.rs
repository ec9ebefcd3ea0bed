//! SIGTERM and SIGINT: the summary says what is committed, and the next run loads the rest.

use nix::sys::signal::Signal;
use rowfeed_testkit::free_port;

use super::gate::{Gate, wait_until_blocked};
use super::ledger::Ledger;
use super::record::json_lines;
use super::{
    FOLLOW, LOAD, LOAD_STDIN, assert_complete, committed, files, total, wait_for_all,
    wait_for_retry,
};
use crate::support::Scene;

const SIGNALS: [Signal; 2] = [Signal::SIGTERM, Signal::SIGINT];

#[test]
fn a_stop_mid_load_commits_a_first_part_and_counts_it() {
    let scene = Scene::postgres();
    // Too much to be read ahead, twice over.
    let ledger = files::prepare(&scene, Ledger::new().padded(20_000), 5000);
    let mut summaries = Vec::new();
    for signal in SIGNALS {
        let before = committed(&scene);
        let gate = Gate::before("INSERT", before + 1, &scene);
        let mut running = scene.rowfeed(LOAD).spawn();
        wait_until_blocked(&mut running, &scene);
        running.signal(signal);
        drop(gate);
        summaries.extend(running.wait().exits(1).says("stopped before the end").summaries());

        let part = ledger.first(committed(&scene));
        assert!(before < part.issued() && part.issued() < ledger.issued());
        assert_eq!(total(&summaries), part.counts());
    }
    summaries.extend(scene.run(LOAD).summaries());
    assert_eq!(total(&summaries), ledger.counts());
    ledger.audit(&scene);
}

#[test]
fn a_stopped_reload_does_not_advise_a_command_that_would_double_rows() {
    let scene = Scene::postgres();
    files::prepare(&scene, Ledger::new().padded(20_000), 2500);
    let gate = Gate::before("INSERT", 0, &scene);
    let mut running = scene.rowfeed(&format!("{LOAD} --again")).spawn();
    wait_until_blocked(&mut running, &scene);
    running.signal(Signal::SIGTERM);
    drop(gate);
    running.wait().exits(1).says("--again").never_says("run the same command again");
}

#[test]
fn a_stop_gives_up_a_statement_that_is_stuck() {
    let scene = Scene::postgres();
    let ledger = files::prepare(&scene, Ledger::new(), 1400);
    let gate = Gate::before("INSERT", 1000, &scene);
    let mut running = scene.rowfeed(LOAD).spawn();
    wait_until_blocked(&mut running, &scene);
    running.stop().exits(1).says("stopped");
    drop(gate);
    assert_complete(&scene.run(LOAD), &ledger, &scene);
}

#[test]
fn a_stop_ends_the_wait_for_a_database() {
    let scene = Scene::sqlite();
    files::append(&scene, &mut Ledger::new(), 10);
    let command = format!("{LOAD} --to postgres://postgres@127.0.0.1:{}/absent", free_port());
    for signal in SIGNALS {
        let mut running = scene.rowfeed(&command).spawn();
        wait_for_retry(&mut running);
        running.signal(signal);
        running.wait().exits(1).says("stopped while waiting");
    }
}

#[test]
fn a_stop_is_how_following_ends_well() {
    for signal in SIGNALS {
        let scene = Scene::sqlite();
        let ledger = files::prepare(&scene, Ledger::new(), 2000);
        scene.append(files::LOG, r#"{"id":"#);
        let mut running = scene.rowfeed(FOLLOW).spawn();
        wait_for_all(&mut running, &ledger, &scene);
        running.signal(signal);
        assert_complete(running.wait().never_says("error"), &ledger, &scene);
    }
}

#[test]
fn a_stop_commits_nothing_of_a_pipe() {
    let (scene, mut ledger) = (Scene::postgres(), Ledger::new().padded(2000));
    ledger.create_table(&scene);
    let gate = Gate::before("INSERT", 0, &scene);
    let mut running = scene.rowfeed(LOAD_STDIN).spawn();
    running.send(json_lines(&ledger.issue(1000)));
    wait_until_blocked(&mut running, &scene);
    running.signal(Signal::SIGINT);
    drop(gate);
    running.wait_until("stop, with its input still open", |it| it.stderr().contains("stopped"));
    running.wait().exits(1);
    ledger.first(0).audit(&scene);
}

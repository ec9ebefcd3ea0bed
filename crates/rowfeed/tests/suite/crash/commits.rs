//! The connection is cut at each COMMIT of a run in turn: just before it, and with its reply lost.

use rowfeed_testkit::{Cut, Proxy};

use super::ledger::Ledger;
use super::record::json_lines;
use super::{LOAD, LOAD_STDIN, assert_complete, files, job_with_outputs};
use crate::support::{Outcome, Scene};

/// `case` gets a database without tables, and a URL for it that leads through the proxy.
fn at_every_commit(case: impl Fn(&Scene, &str, Cut)) {
    let scene = Scene::postgres();
    for nth in 1.. {
        for cut in [Cut::BeforeCommit(nth), Cut::AfterCommit(nth)] {
            println!("{cut:?}");
            scene.sql("DROP TABLE IF EXISTS events, rowfeed_positions, rowfeed_rejects");
            scene.write(files::LOG, "");
            let proxy = Proxy::start(scene.database(), cut);
            case(&scene, &proxy.url(), cut);
            if !proxy.has_cut() {
                assert!(nth > 2, "the proxy saw too few COMMITs");
                return;
            }
        }
    }
}

#[test]
fn files_load_once_whichever_commit_is_cut() {
    at_every_commit(|scene, url, _| {
        let ledger = files::prepare(scene, Ledger::new(), 2000);
        assert_complete(&scene.run(&format!("{LOAD} --to {url}")), &ledger, scene);
    });
}

#[test]
fn a_replace_happens_once_whichever_commit_is_cut() {
    at_every_commit(|scene, url, _| {
        let mut ledger = files::prepare(scene, Ledger::new(), 700);
        scene.run(LOAD).exits(3);
        scene.sql("INSERT INTO events (id) VALUES (-1)");
        files::append(scene, &mut ledger, 1300);
        let outcome = scene.run(&format!("{LOAD} --mode replace --max-rejects 9 --to {url}"));
        assert_complete(&outcome, &ledger, scene);
    });
}

#[test]
fn loading_again_adds_one_copy_whichever_commit_is_cut() {
    at_every_commit(|scene, url, _| {
        let ledger = files::prepare(scene, Ledger::new(), 2000);
        scene.run(LOAD).exits(3);
        scene.sql("DELETE FROM events");
        assert_complete(&scene.run(&format!("{LOAD} --again --to {url}")), &ledger, scene);
    });
}

#[test]
fn stdin_loads_wholly_or_not_at_all_and_says_which() {
    at_every_commit(|scene, url, cut| {
        let mut ledger = Ledger::new();
        ledger.create_table(scene);
        let input = json_lines(&ledger.issue(2000));
        let outcome = scene.rowfeed(&format!("{LOAD_STDIN} --to {url}")).run_with_input(input);
        if outcome.code == Some(1) && matches!(cut, Cut::BeforeCommit(_)) {
            outcome.says("nothing was committed");
            ledger.first(0).audit(scene);
        } else {
            assert_complete(&outcome, &ledger, scene);
        }
    });
}

/// Runs a job whose second database is behind the proxy.
fn with_two_databases(from: &str, check: impl Fn(Outcome, &Ledger, [&Scene; 2])) {
    at_every_commit(|second, url, _| {
        let first = Scene::sqlite();
        let ledger = files::prepare(&first, Ledger::new(), 2000);
        ledger.create_table(second);
        first.write("job.yml", job_with_outputs(from, &[first.url(), url.to_owned()]));
        let input = std::fs::read(first.path(files::LOG)).unwrap();
        check(first.rowfeed("run job.yml").run_with_input(input), &ledger, [&first, second]);
    });
}

#[test]
fn a_database_that_is_cut_off_catches_up_with_the_other() {
    with_two_databases("in", |outcome, ledger, scenes| {
        scenes.iter().for_each(|scene| ledger.audit(scene));
        assert_eq!(outcome.exits(3).summaries(), [ledger.counts(); 2]);
    });
}

#[test]
fn stdin_into_two_databases_admits_what_was_committed() {
    with_two_databases("-", |outcome, ledger, scenes| {
        let is_loaded = scenes.map(|scene| scene.count("events") > 0);
        for (scene, is_loaded) in scenes.iter().zip(is_loaded) {
            ledger.first(if is_loaded { ledger.issued() } else { 0 }).audit(scene);
        }
        outcome.exits(if is_loaded == [true; 2] { 3 } else { 1 });
        if is_loaded.contains(&true) {
            outcome.never_says("nothing was committed");
        }
    });
}

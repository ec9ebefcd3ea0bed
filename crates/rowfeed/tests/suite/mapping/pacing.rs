//! Hooks, the share of rejects, and when transactions end.

use std::time::{Duration, Instant};

use super::{job, load, table};
use crate::support::{Scene, lines};

fn padded(count: usize) -> String {
    lines(0..count, |id| format!("{{\"id\":{id},\"pad\":\"{}\"}}", "x".repeat(1000)))
}

#[test]
fn hooks_run_at_the_start_with_every_other_commit_and_at_the_end() {
    let scene = Scene::postgres();
    let keys = "format: json\nsource_columns: [{name: id}]\ncommit: {records: 1}\nhooks:
  start: CREATE TABLE t (id int, tx bigint DEFAULT txid_current()); CREATE TABLE log (tx bigint)
  batch: DO $$ BEGIN INSERT INTO log VALUES (txid_current()); END $$ -- it's; a comment
  every: 2
  end: VACUUM ANALYZE t";
    job(&scene, keys, &[]);
    load(&scene, padded(5000)).loaded(5000);
    let batches = scene.sql("SELECT DISTINCT tx FROM t ORDER BY 1");
    let every_other = Vec::from_iter(batches.lines().skip(1).step_by(2));
    assert!(every_other.len() > 1, "{batches}");
    assert_eq!(scene.sql("SELECT tx FROM log"), every_other.join("\n"));
    assert_eq!(scene.sql("SELECT reltuples FROM pg_class WHERE relname = 't'"), "5000");
}

#[test]
fn a_failing_batch_hook_takes_its_rows_back_and_the_end_hook_still_runs() {
    for scene in [Scene::postgres(), Scene::sqlite()] {
        scene.sql("CREATE TABLE t (id int); CREATE TABLE log (n int CHECK (n > 0))");
        let hooks = "hooks:\n  batch: INSERT INTO log SELECT count(*) FROM log\n  end: INSERT INTO log VALUES (9)";
        job(&scene, &format!("format: json\n{hooks}"), &[]);
        load(&scene, "{\"id\":1}\n").exits(1).says("the `batch` hook failed");
        assert_eq!((scene.count("t"), scene.count("log")), (0, 1));
        scene.run("run job.yml").loaded(1);
        assert_eq!(scene.sql("SELECT n FROM log"), "9\n1\n9");
    }
}

#[test]
fn too_large_a_share_of_rejects_stops_the_job() {
    let scene = table("id int");
    job(&scene, "format: json\nsource_columns: [{name: id}]\nmax_reject_percent: 10", &[]);
    let input = |count, bad| {
        lines(0..count, |id| if id < bad { "{\"id\":\"x\"}" } else { "{}" }.to_owned())
    };
    load(&scene, input(400, 41)).exits(1).says("41 of 400 records failed");
    assert_eq!(scene.count("t"), 0);
    load(&scene, input(400, 40)).loaded_and_rejected(360, 40);
    load(&scene, input(4, 3)).loaded_and_rejected(1, 3);
}

#[test]
fn a_transaction_stays_open_for_its_interval() {
    let scene = table("id int");
    job(&scene, "format: json\nfollow: true\ncommit: {interval_ms: 1500}", &[]);
    scene.write("in", "{\"id\":0}\n");
    let mut running = scene.rowfeed("run job.yml").spawn();
    running.wait_until("the first row", |_| scene.count("t") == 1);
    let began = Instant::now();
    scene.append("in", "{\"id\":1}\n");
    running.wait_until("the second row", |_| scene.count("t") == 2);
    assert!(began.elapsed() >= Duration::from_secs(1));
}

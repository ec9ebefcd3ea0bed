//! A file holds each record once, through reruns, kills, rotation and rival writers.

use std::fs;
use std::path::Path;
use std::time::Duration;

use super::{assert_same_lines, ids, length, read};
use crate::support::{Scene, binary, lines};

#[test]
fn running_again_appends_only_what_is_new_and_keeps_what_others_wrote() {
    let (scene, load) = (Scene::sqlite(), "load in.jsonl --to file://out.jsonl");
    scene.write("out.jsonl", "before");
    scene.write("in.jsonl", ids(0..2));
    scene.run(load).loaded(2);
    scene.append("out.jsonl", "between\n");
    scene.run("load in.jsonl --to file://./out.jsonl").loaded(0).says("--again");
    scene.append("in.jsonl", ids(2..3));
    scene.run(load).loaded(1);
    scene.run(&format!("{load} --name other")).loaded(3);
    let expected = format!("before\n{}between\n{}{}", ids(0..2), ids(2..3), ids(0..3));
    assert_eq!(read(&scene, "out.jsonl"), expected);
}

#[test]
fn a_pipe_lands_whole_or_not_at_all() {
    let (scene, load) = (Scene::sqlite(), "load - --format json --to file://out.jsonl");
    let input = ids(0..100_000) + "broken\n";
    scene.rowfeed(&format!("{load} --max-rejects 0")).run_with_input(&input).exits(1);
    assert_eq!(length(&scene, "out.jsonl"), 0);
    scene.rowfeed(load).run_with_input(&input).loaded_and_rejected(100_000, 1);
    assert_same_lines(&read(&scene, "out.jsonl"), &ids(0..100_000));
    assert!(!read(&scene, ".out.jsonl.rowfeed").contains("passing:"));
}

#[test]
fn a_followed_load_goes_on_through_rotation_truncation_and_deletion() {
    let scene = Scene::sqlite();
    scene.write("in.jsonl", ids(0..1));
    let mut running = scene.rowfeed("load in.jsonl --follow --to file://out.csv").spawn();
    let mut expect = |id: u32| {
        let holds =
            || fs::read_to_string(scene.path("out.csv")).ok() == Some(format!("id\n{id}\n"));
        let is_committed = || !read(&scene, ".out.csv.rowfeed").contains("appending");
        running.wait_until("the row under its header", |_| holds() && is_committed());
    };
    expect(0);
    fs::rename(scene.path("out.csv"), scene.path("out.csv.1")).unwrap();
    scene.append("in.jsonl", ids(1..2));
    expect(1);
    scene.write("out.csv", "");
    scene.append("in.jsonl", ids(2..3));
    expect(2);
    fs::remove_file(scene.path("out.csv")).unwrap();
    scene.append("in.jsonl", ids(3..4));
    expect(3);
    running.stop().loaded(4);
    assert_eq!(read(&scene, "out.csv.1"), "id\n0\n");
}

#[test]
fn kills_lose_and_double_no_row_header_or_reject() {
    let (scene, mut rng) = (Scene::sqlite(), fastrand::Rng::with_seed(4));
    let load = "load in.jsonl --to 'file://out/part{{ id % 3 }}.csv'";
    let is_bad = |id: &u32| id % 500 == 499;
    let record = |id| if is_bad(&id) { format!("bad{id}!") } else { format!(r#"{{"id":{id}}}"#) };
    let written = || (0..3).map(|it| length(&scene, &format!("out/part{it}.csv"))).sum::<u64>();
    let (mut total, mut undone) = (0, 0);
    let sidecar = || {
        let mut files = fs::read_dir(scene.path("out")).into_iter().flatten().flatten();
        let found = files.find(|it| it.path().extension().is_some_and(|it| it == "rowfeed"));
        found.and_then(|it| fs::read_to_string(it.path()).ok()).unwrap_or_default()
    };
    for round in 0..60 {
        scene.append("in.jsonl", lines(total..total + 2000, record));
        total += 2000;
        let (before, mut running) = (written(), scene.rowfeed(load).spawn());
        if round % 2 == 0 {
            while written() <= before && !running.has_ended() {}
        } else {
            std::thread::sleep(Duration::from_micros(rng.u64(..60_000)));
        }
        running.kill();
        undone += u32::from(sidecar().contains("appending"));
    }
    assert!(undone > 0, "no kill fell inside a commit");
    let last = scene.run(load);
    assert!(matches!(last.code, Some(0 | 3)), "{last}");

    for part in 0..3 {
        let rows =
            lines((0..total).filter(|id| id % 3 == part && !is_bad(id)), |it| it.to_string());
        assert_same_lines(&read(&scene, &format!("out/part{part}.csv")), &format!("id\n{rows}"));
    }
    let mut files = fs::read_dir(scene.path("out")).unwrap().map(|it| it.unwrap().path());
    let rejects = files.find(|it| it.extension().is_some_and(|it| it == "jsonl")).unwrap();
    let rejects = fs::read_to_string(rejects).unwrap();
    assert_eq!(rejects.lines().count(), (0..total).filter(is_bad).count());
    for (line, id) in rejects.lines().zip((0..total).filter(is_bad)) {
        assert!(line.contains(&record(id)), "{line}");
    }
}

#[test]
fn a_write_that_is_cut_short_is_undone_by_whichever_job_comes_next() {
    let scene = Scene::sqlite();
    scene.write("a.jsonl", ids(0..5000));
    scene.write("b.jsonl", ids(9000..9001));
    let script = r#"ulimit -c 0; ulimit -f 20; exec "$0" load a.jsonl --to file://out.jsonl"#;
    let cut = scene.command(Path::new("sh"), "-c").args([script]).args([binary()]).run();
    assert!(cut.code != Some(0) && length(&scene, "out.jsonl") > 0, "{cut}");
    scene.run("load b.jsonl --to file://out.jsonl --name b").loaded(1);
    scene.run("load a.jsonl --to file://out.jsonl").loaded(5000);
    assert_same_lines(&read(&scene, "out.jsonl"), &(ids(9000..9001) + &ids(0..5000)));
}

#[test]
fn rival_processes_write_each_record_once() {
    let scene = Scene::sqlite();
    scene.write("a.jsonl", ids(0..150_000));
    scene.write("b.jsonl", ids(150_000..200_000));
    let load = |name| scene.rowfeed(&format!("load {name}.jsonl --to file://out.csv"));
    for outcome in ["a", "b", "a"].map(|name| load(name).spawn()).map(|running| running.wait()) {
        assert!(outcome.code == Some(0) || outcome.stderr.contains("took over"), "{outcome}");
    }
    load("a").run().exits(0);
    let text = read(&scene, "out.csv");
    let rows = text.strip_prefix("id\n").unwrap().lines();
    let mut found: Vec<u32> = rows.map(|id| id.parse().unwrap()).collect();
    found.sort_unstable();
    assert!(found.iter().copied().eq(0..200_000), "{} rows", found.len());
}

#[test]
fn two_outputs_of_one_job_share_a_file_if_they_are_told_apart() {
    let scene = Scene::sqlite();
    scene.write("in.jsonl", ids(0..2));
    scene.write("job.yml", "from: in.jsonl\noutputs: [{to: 'file://out'}, {to: 'file://out'}]\n");
    scene.run("run job.yml").exits(2).says("twin");
    scene.write("job.yml", "from: in.jsonl\nto: file://out\noutputs: [{}, {twin: again}]\n");
    for _ in 0..2 {
        scene.run("run job.yml").exits(0);
        assert_eq!(read(&scene, "out"), ids(0..2).repeat(2));
    }
}

#[test]
fn a_huge_transaction_waits_on_disk_rather_than_in_memory() {
    const RECORDS: u64 = 12_000;
    let scene = Scene::sqlite();
    let record = format!("{{\"body\":\"{}\"}}\n", "x".repeat(20_000));
    let mut running = scene.rowfeed("load - --to file://out.jsonl").spawn();
    (0..RECORDS).for_each(|_| running.send(&record));
    let peak = running.peak_mib();
    assert_eq!(length(&scene, "out.jsonl"), 0);
    running.wait().loaded(RECORDS);
    assert_eq!(length(&scene, "out.jsonl"), RECORDS * record.len() as u64);
    assert!(peak < 100, "{peak} MiB");
}

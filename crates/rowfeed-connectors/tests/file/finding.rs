//! Which files a job's arguments lead to.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use rowfeed_connectors::file::{default_table, open};
use rowfeed_model::ErrorKind;
use rowfeed_model::job::Job;

use crate::harness::{World, assert_mentions, lines, range};

fn job(from: &[&str]) -> Job {
    Job { from: from.iter().map(|&from| from.to_owned()).collect(), ..Job::default() }
}

#[test]
fn arguments_keep_their_order_and_each_is_sorted() {
    let world = World::new();
    for (n, name) in
        (0..).zip(["z.jsonl", "d/a.jsonl", "d/b/c.jsonl", "d/e.jsonl", "a1.jsonl", "a2.jsonl"])
    {
        world.write(name, lines(n..n + 1));
    }
    for ignored in ["d/.hidden", "d/.git/x.jsonl", "d/rowfeed.db", "d/rowfeed.db-wal", ".a3.jsonl"]
    {
        world.write(ignored, lines(90..91));
    }
    symlink(world.path("d"), world.path("d/loop")).unwrap();
    world.load(&["z.jsonl", "d", "*a?.jsonl"]).unwrap();
    assert_eq!(world.numbers(), range(0..6));
}

#[test]
fn globs_reach_into_folders() {
    let world = World::new();
    for (n, name) in (0..).zip(["a.jsonl", "x/b.jsonl", "x/y/c.jsonl", "x/y/d.txt"]) {
        world.write(name, lines(n..n + 1));
    }
    world.load(&["*/*.jsonl"]).unwrap();
    assert_eq!(world.numbers(), [1]);
    world.load(&["**/*.jsonl"]).unwrap();
    assert_eq!(world.numbers(), [1, 0, 2]);
    world.load(&["x/**"]).unwrap();
    assert_eq!(world.numbers(), [1, 0, 2, 3]);
}

#[test]
fn a_path_that_exists_is_no_glob() {
    let world = World::new();
    world.write("a[1].jsonl", lines(0..1));
    world.write("a1.jsonl", lines(1..2));
    world.load(&["a[1].jsonl"]).unwrap();
    assert_eq!(world.numbers(), [0]);
}

#[test]
fn a_file_loads_once_however_it_is_named() {
    let world = World::new();
    world.write("d/a.jsonl", lines(0..2));
    symlink(world.path("d/a.jsonl"), world.path("link.jsonl")).unwrap();
    fs::hard_link(world.path("d/a.jsonl"), world.path("hard.jsonl")).unwrap();
    world.load(&["link.jsonl", "d/../d/a.jsonl", "d", "hard.jsonl"]).unwrap();
    world.load(&["d/a.jsonl"]).unwrap();
    assert_eq!((world.numbers(), world.skipped()), (range(0..2), 1));
    let lane = world.store().positions.keys().next().unwrap().clone();
    assert!(lane.starts_with(&format!("{}#", world.path("d/a.jsonl").display())), "{lane}");
}

#[test]
fn names_need_not_be_utf8() {
    let world = World::new();
    fs::write(world.path("").join(OsStr::from_bytes(b"\xfe.jsonl")), lines(0..1)).unwrap();
    fs::write(world.path("").join(OsStr::from_bytes(b"\xff.jsonl")), lines(0..1)).unwrap();
    world.load(&["*.jsonl"]).unwrap();
    world.load(&[""]).unwrap();
    assert_eq!((world.numbers(), world.skipped()), (vec![0, 0], 2));
}

#[test]
fn finding_nothing_is_an_error_unless_allowed() {
    let world = World::new();
    for (argument, message) in
        [("a.csv", "does not exist"), ("*.csv", "no file matches"), ("", "holds no file")]
    {
        let mut job = world.job(&[argument]);
        assert_mentions(open(&job).err().unwrap(), &[message, &job.from[0], "--follow"]);
        job.files.allow_none = true;
        world.run(&job).unwrap();
    }
}

#[test]
fn after_skips_paths_up_to_it() {
    let world = World::new();
    (0..4).for_each(|n| world.write(&format!("{n}.jsonl"), lines(n..n + 1)));
    let mut job = world.job(&["*.jsonl"]);
    job.files.after = Some(world.path("1.jsonl").display().to_string());
    world.run(&job).unwrap();
    assert_eq!(world.numbers(), [2, 3]);
}

#[test]
fn a_url_is_refused_without_its_password() {
    let error = open(&job(&["kafka://app:hunter2@broker/orders"])).err().unwrap();
    assert_eq!(error.kind, ErrorKind::Usage);
    assert_mentions(&error, &["kafka://", "not a supported source"]);
    assert!(!format!("{error:?}").contains("hunter2"));
}

#[test]
fn the_default_table_is_a_single_files_stem() {
    assert_eq!(default_table(&job(&["logs/events.jsonl.gz"])).as_deref(), Some("events"));
    assert_eq!(default_table(&job(&["sales.2024.csv"])).as_deref(), Some("sales.2024"));
    for from in [&["-"][..], &["*.csv"], &["."], &["a.csv", "b.csv"], &["kafka://b/t"]] {
        assert_eq!(default_table(&job(from)), None, "{from:?}");
    }
}

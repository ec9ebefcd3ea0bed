//! Pipes, by way of a FIFO.

use std::fs::File;
use std::io::Write;
use std::process::Command;

use rowfeed_connectors::file::open;
use rowfeed_model::ErrorKind;
use rowfeed_model::job::Job;
use rowfeed_model::source::{Extent, PASSING_LANE};

use crate::harness::{Running, World, assert_mentions, gzip, lines, range};

fn start(world: &World, follow: bool) -> (Running, File) {
    assert!(Command::new("mkfifo").arg(world.path("fifo")).status().unwrap().success());
    let running = world.spawn(&Job { follow, ..world.job(&["fifo"]) });
    (running, world.appender("fifo"))
}

#[test]
fn a_pipe_sets_the_extent() {
    let extent = |from: &str, follow| {
        open(&Job { from: vec![from.into()], follow, ..Job::default() }).unwrap().extent()
    };
    assert_eq!(extent("Cargo.toml", false), Extent::Finite);
    assert_eq!(extent("-", false), Extent::Once);
    assert_eq!(extent("/dev/stdin", false), Extent::Once);
    assert_eq!(extent("-", true), Extent::Endless);
}

#[test]
fn a_pipe_loads_in_large_chunks_under_a_passing_lane() {
    for content in [lines(0..10_000).into_bytes(), gzip(lines(0..10_000))] {
        let world = World::new();
        let (running, mut pipe) = start(&world, false);
        pipe.write_all(&content).unwrap();
        drop(pipe);
        running.end().unwrap();
        assert_eq!(world.numbers(), range(0..10_000));
        let store = world.store();
        let first = &store.chunks[0];
        assert!(first.bytes.len() > 250_000, "{}", first.bytes.len());
        assert!(
            first.origin.lane.starts_with(PASSING_LANE) && first.origin.name.ends_with("/fifo")
        );
    }
}

#[test]
fn the_end_of_a_pipe_ends_its_last_record() {
    for (content, rows, rejects) in
        [("id,name\n1,a\n2,b", 2, 0), ("{\"n\":1}\n{\"n\":", 1, 1), ("", 0, 0)]
    {
        let world = World::new();
        let (running, mut pipe) = start(&world, true);
        pipe.write_all(content.as_bytes()).unwrap();
        drop(pipe);
        running.end().unwrap();
        assert_eq!((world.rows().len(), world.rejects().len()), (rows, rejects));
    }
}

#[test]
fn a_quiet_pipe_sends_what_it_has_and_can_be_stopped() {
    for follow in [false, true] {
        let world = World::new();
        let (running, mut pipe) = start(&world, follow);
        for n in 0..3 {
            pipe.write_all(lines(n..n + 1).as_bytes()).unwrap();
            world.await_rows(n as usize + 1);
        }
        running.stop();
        assert_eq!(world.numbers(), range(0..3));
    }
}

#[test]
fn a_stop_keeps_the_records_that_were_taken() {
    let world = World::new();
    let (running, mut pipe) = start(&world, true);
    // When the write returns, all but what the kernel buffers has been taken.
    pipe.write_all(lines(0..20_000).as_bytes()).unwrap();
    running.stop();
    let loaded = world.rows().len() as u32;
    assert!(lines(loaded..20_000).len() <= (64 << 10) + 200, "{loaded}");
    assert_eq!(world.numbers(), range(0..loaded));
}

#[test]
fn a_followed_pipe_resends_what_was_not_committed() {
    let world = World::new();
    let (running, mut pipe) = start(&world, true);
    pipe.write_all(lines(0..2).as_bytes()).unwrap();
    world.await_rows(2);
    {
        let mut store = world.store();
        (store.stalled, store.outage_after) = (true, Some(2));
    }
    pipe.write_all(lines(2..10_000).as_bytes()).unwrap();
    drop(pipe);
    running.end().unwrap();
    assert_eq!(world.numbers(), range(0..10_000));
    assert_eq!(world.store().claims, 2);
}

#[test]
fn a_pipe_that_is_not_followed_cannot_start_over() {
    let world = World::new();
    world.store().outage_after = Some(0);
    let (running, mut pipe) = start(&world, false);
    pipe.write_all(lines(0..2).as_bytes()).unwrap();
    drop(pipe);
    let error = running.end().unwrap_err();
    assert_eq!(error.kind, ErrorKind::Fatal);
    assert_mentions(error, &["fifo", "nothing was committed", "run the pipe again"]);
}

#[test]
fn a_truncated_stream_fails_after_its_whole_records() {
    let world = World::new();
    let (running, mut pipe) = start(&world, true);
    let packed = gzip(lines(0..2000));
    pipe.write_all(&packed[..packed.len() / 2]).unwrap();
    drop(pipe);
    assert_mentions(running.end().unwrap_err(), &["fifo, byte", "cut short"]);
    assert!(world.rows().len() > 500 && world.rejects().is_empty());
}

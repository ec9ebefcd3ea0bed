//! Where reading takes up, and how a spool and a target that do not belong together are noticed.

use std::fs;

use rowfeed_model::source::Position;

use crate::harness::{World, events, eventually, put, range, singly};
use crate::memory::assert_mentions;

#[test]
fn a_large_frame_comes_in_chunks_and_is_taken_up_after_an_outage() {
    let world = World::new();
    world.fill([0..3, 3..30_000, 30_000..30_001]);
    world.store().outage_after = Some(2);
    world.load().unwrap();
    assert_eq!(world.numbers(0), range(0..30_001));
    let store = world.store();
    assert!(store.chunks.len() >= 4);
    assert!(store.chunks.iter().all(|chunk| chunk.bytes.len() < 257 << 10));
    assert_eq!(store.chunks[0].origin.name, "webhook://127.0.0.1:0");
}

#[test]
fn each_output_is_taken_up_at_any_event() {
    let world = World::new();
    world.fill([0..3, 3..4, 4..8]);
    let lane = format!("spool:{}", world.folder().id().unwrap().unwrap());
    let at = |n| Some(Position { offset: events(0..n).len() as u64, detail: Default::default() });
    for n in 0..=8 {
        world.store().rows = vec![Vec::new(); 2];
        world.store().positions.insert(lane.clone(), vec![at(n), at(8 - n)]);
        world.load().unwrap();
        assert_eq!((world.numbers(0), world.numbers(1)), (range(n..8), range(8 - n..8)));
    }
}

#[test]
fn an_output_without_a_position_starts_at_what_was_released() {
    let world = World::new();
    world.fill(singly(0..3));
    world.load().unwrap();
    world.store().positions.clear();
    world.fill(singly(3..5));
    world.load().unwrap();
    assert_eq!(world.numbers(0), range(0..5));
    assert!(!world.notes().contains("is new to the target"));
}

#[test]
fn a_target_that_fell_back_gets_what_is_left_or_hears_of_the_gap() {
    let mut world = World::new();
    world.job.listen.spool_bytes = Some(8 * 1000);
    world.fill(singly(0..2));
    world.load().unwrap();
    let backup = world.store().positions.clone();
    world.fill(singly(2..4));
    world.load().unwrap();
    world.store().positions = backup.clone();
    world.load().unwrap();
    assert_eq!(world.numbers(0), [0, 1, 2, 3, 2, 3]);

    world.fill([4..50, 50..51]);
    world.load().unwrap();
    world.store().positions = backup;
    let (stands, starts) = (events(0..2).len(), events(0..50).len());
    let gap = [&*format!("at offset {stands}"), &format!("starts at {starts}"), "positions reset"];
    assert_mentions(world.load().unwrap_err(), &gap);
}

#[test]
fn a_restored_spool_is_noticed_even_after_it_has_grown_again() {
    let world = World::new();
    world.fill(singly(0..2));
    let backup = fs::read(&world.segments()[0]).unwrap();
    world.fill(singly(2..4));
    world.load().unwrap();
    fs::write(&world.segments()[0], backup).unwrap();
    assert_mentions(world.load().unwrap_err(), &["which ends at", "restored or copied"]);
    world.fill(singly(4..8));
    assert_mentions(world.load().unwrap_err(), &["not those that the target loaded"]);
    world.store().positions.clear();
    world.load().unwrap();
    assert_eq!(world.numbers(0), range(0..8));
}

#[test]
fn a_lost_spool_is_noted_once() {
    let world = World::new();
    world.fill(singly(0..2));
    world.load().unwrap();
    fs::remove_dir_all(world.folder().path()).unwrap();
    for numbers in [2..3, 3..4] {
        world.fill([numbers]);
        world.load().unwrap();
    }
    assert_eq!(world.numbers(0), range(0..4));
    assert_eq!(world.notes().matches("is new to the target").count(), 1);
}

#[test]
fn a_job_that_loses_its_lane_stops_listening() {
    let world = World::new();
    let running = world.listen();
    eventually(|| world.store().claims == 1);
    {
        let mut store = world.store();
        (store.lost_after, store.outage_after) = (Some(0), Some(0));
    }
    running.post("/", &[], "{}");
    let port = running.port;
    assert_mentions(running.end().unwrap_err(), &["another process took over spool:"]);
    assert!(std::net::TcpStream::connect(("127.0.0.1", port)).is_err());
}

#[test]
fn a_preview_creates_nothing_and_reads_beside_a_running_job() {
    let world = World::new();
    world.preview().unwrap();
    assert_eq!(fs::read_dir(world.state.path()).unwrap().count(), 0);
    world.fill(singly(0..2));
    world.load().unwrap();
    let spool = world.open().unwrap();
    put(&spool.appender(), 2..5, None);
    for _ in 0..2 {
        world.store().positions.clear();
        world.store().rows[0].clear();
        world.preview().unwrap();
        assert_eq!(world.numbers(0), [2, 3, 4]);
    }
}

//! What a spool keeps, through crashes, damage, limits and resends.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::thread;
use std::time::Duration;

use rowfeed_connectors::spool::{Refused, WhenFull};

use crate::harness::{World, events, put, range, singly};
use crate::memory::assert_mentions;

/// A spool of three frames with ids, its segment, and where each frame ends.
fn three_frames() -> (World, Vec<u8>, Vec<usize>) {
    let world = World::new();
    let spool = world.open().unwrap();
    let ends = [0, 1, 2].map(|n| {
        put(&spool.appender(), n..n + 1, Some(&n.to_string()));
        fs::read(&world.segments()[0]).unwrap().len()
    });
    drop(spool);
    let bytes = fs::read(&world.segments()[0]).unwrap();
    (world, bytes, ends.into())
}

/// Puts `bytes` in the segment's place, as if nothing had been loaded yet.
fn plant(world: &World, bytes: &[u8]) {
    fs::write(&world.segments()[0], bytes).unwrap();
    fs::write(world.folder().path().join("released"), "").unwrap();
    let mut store = world.store();
    store.positions.clear();
    store.rows[0].clear();
}

#[test]
fn a_tail_torn_at_any_byte_is_cut_and_its_resend_lands_once() {
    let (world, bytes, ends) = three_frames();
    let mut random = fastrand::Rng::with_seed(1);
    for length in ends[0]..bytes.len() {
        let frame_end = *ends.iter().find(|&&end| end > length).unwrap();
        let mut torn = bytes[..length].to_vec();
        // The file may have grown before its contents arrived.
        match length % 3 {
            0 => {}
            1 => torn.resize(frame_end, 0),
            _ => torn.resize_with(random.usize(length..frame_end), || random.u8(..)),
        }
        plant(&world, &torn);
        let spool = world.open().unwrap();
        (0..3).for_each(|n| put(&spool.appender(), n..n + 1, Some(&n.to_string())));
        drop(spool);
        world.load().unwrap();
        assert_eq!(world.numbers(0), [0, 1, 2], "torn at {length}");
    }
    assert_mentions(world.notes(), &["cut an unfinished write"]);
}

#[test]
fn a_last_frame_whose_start_never_arrived_is_torn_too() {
    let (world, mut bytes, ends) = three_frames();
    bytes[ends[1]..ends[1] + 30].fill(0);
    plant(&world, &bytes);
    world.load().unwrap();
    assert_eq!(world.numbers(0), [0, 1]);
}

#[test]
fn damage_to_any_byte_before_the_last_frame_stops_the_job_and_cuts_nothing() {
    let (world, bytes, ends) = three_frames();
    let mut random = fastrand::Rng::with_seed(2);
    for at in 0..ends[1] {
        let mut damaged = bytes.clone();
        damaged[at] ^= 1 << random.u8(..8);
        plant(&world, &damaged);
        let place = if at < ends[0] { 0 } else { ends[0] };
        assert_mentions(world.load().unwrap_err(), &[&format!("damaged at byte {place} of")]);
        assert_eq!(fs::read(&world.segments()[0]).unwrap(), damaged);
    }
}

#[test]
fn what_precedes_a_damaged_or_missing_segment_loads_and_the_way_out_works() {
    let mut world = World::new();
    world.job.listen.spool_bytes = Some(8 * 1000);
    world.fill((0..8).map(|n| n * 20..n * 20 + 20));
    let second = world.segments()[1].clone();
    let mut bytes = fs::read(&second).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&second, bytes).unwrap();
    assert_mentions(world.load().unwrap_err(), &["damaged", &second.display().to_string()]);
    assert_eq!(world.numbers(0), range(0..60));

    fs::remove_file(second).unwrap();
    assert_mentions(world.load().unwrap_err(), &["positions reset"]);
    world.store().positions.clear();
    world.load().unwrap();
    assert_eq!(world.numbers(0), [range(0..60), range(80..160)].concat());
}

#[test]
fn a_hole_between_segments_is_named() {
    let mut world = World::new();
    world.job.listen.spool_bytes = Some(8 * 1000);
    world.fill((0..3).map(|n| n * 40..n * 40 + 40));
    fs::remove_file(&world.segments()[1]).unwrap();
    let (from, to) = (events(0..40).len(), events(0..80).len());
    assert_mentions(world.load().unwrap_err(), &[&format!("from offset {from} to {to}")]);
    assert_eq!(world.numbers(0), range(0..40));
}

#[test]
fn a_full_spool_refuses_or_waits_and_takes_more_once_it_is_loaded() {
    let mut world = World::new();
    world.job.listen.spool_bytes = Some(1000);
    let spool = world.open().unwrap();
    let appender = spool.appender();
    // One message may pass the limit, or a large one could never be taken.
    put(&appender, 0..100, Some("large"));
    let refused = appender.append(events(100..101), Some(b"next"), WhenFull::Refuse);
    assert_eq!(refused.err(), Some(Refused::Full));
    put(&appender, 0..100, Some("large"));
    let waiting = thread::spawn(move || appender.append(events(100..101), None, WhenFull::Wait));
    thread::sleep(Duration::from_millis(50));
    assert!(!waiting.is_finished());
    drop(spool);
    assert_eq!(waiting.join().unwrap().err(), Some(Refused::Closed));
    assert_mentions(world.notes(), &["full", "limit of 1000 bytes", "bytes of events stay"]);

    world.load().unwrap();
    put(&world.open().unwrap().appender(), 100..101, Some("next"));
    world.load().unwrap();
    assert_eq!(world.numbers(0), range(0..101));
}

#[test]
fn a_loaded_segment_gives_its_room_back_even_while_it_is_open() {
    let mut world = World::new();
    world.job.listen.spool_bytes = Some(1000);
    world.fill([0..10, 10..11]);
    let first = fs::File::open(&world.segments()[0]).unwrap();
    world.load().unwrap();
    assert_eq!((world.segments().len(), first.metadata().unwrap().len()), (1, 0));
}

#[test]
fn ids_outlive_their_segments_and_restarts_within_the_window() {
    let mut world = World::new();
    (world.job.listen.spool_bytes, world.job.listen.remembered_ids) = (Some(2000), Some(10));
    let send = |numbers: std::ops::Range<u32>| {
        let spool = world.open().unwrap();
        numbers.for_each(|n| put(&spool.appender(), n..n + 1, Some(&n.to_string())));
        drop(spool);
        world.load().unwrap();
    };
    for start in (0..70).step_by(7) {
        send(start..start + 7);
        send(start.saturating_sub(3)..start + 7);
    }
    assert_eq!(world.numbers(0), range(0..70));
    assert_eq!(world.segments().len(), 1);
    assert!(fs::metadata(world.folder().path().join("ids")).unwrap().len() <= 30 * 20);
    assert_mentions(world.notes(), &["dropped as repeats: 10"]);
    send(59..60);
    assert_eq!(world.numbers(0).last(), Some(&59));
}

#[test]
fn racing_senders_keep_their_order_and_a_repeat_is_acked_only_once_on_disk() {
    let world = World::new();
    let spool = world.open().unwrap();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for n in 0..100 {
                    put(&spool.appender(), n..n + 1, Some(&n.to_string()));
                    let stored = fs::read(&world.segments()[0]).unwrap();
                    assert!(memchr::memmem::find(&stored, &events(n..n + 1)).is_some());
                }
            });
        }
    });
    drop(spool);
    world.load().unwrap();
    assert_eq!(world.numbers(0), range(0..100));
    assert_mentions(world.notes(), &["dropped as repeats: 300"]);
}

#[test]
fn what_nobody_waits_for_is_written_by_the_end() {
    let world = World::new();
    let spool = world.open().unwrap();
    for numbers in singly(0..20_000) {
        spool.appender().append(events(numbers), None, WhenFull::Wait).unwrap();
    }
    drop(spool);
    world.load().unwrap();
    assert_eq!(world.numbers(0), range(0..20_000));
}

#[test]
fn a_spool_is_private_locked_and_versioned() {
    let world = World::new();
    let spool = world.open().unwrap();
    let path = world.folder().path().to_owned();
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o700);
    assert_mentions(world.load().unwrap_err(), &["another job is using the spool"]);
    drop(spool);
    fs::write(path.join("spool.json"), r#"{"version":2,"id":"a"}"#).unwrap();
    assert_mentions(world.load().unwrap_err(), &["has format 2"]);
    fs::remove_file(path.join("spool.json")).unwrap();
    assert_mentions(world.load().unwrap_err(), &["spool.json is missing"]);
}

#[test]
fn a_spool_goes_by_its_jobs_name_or_else_by_scheme_and_port() {
    let mut world = World::new();
    for (from, name) in [
        ("webhook://", None),
        ("webhook://localhost:9880/", None),
        ("forward://127.0.0.1", None),
        ("webhook://", Some("../up")),
    ] {
        (world.job.from, world.job.name) = (vec![from.into()], name.map(String::from));
        world.load().unwrap();
    }
    let spools = fs::read_dir(world.state.path().join("spools")).unwrap();
    let mut names: Vec<_> = spools.map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["%2E%2E%2Fup", "forward-24224", "webhook-9880"]);
}

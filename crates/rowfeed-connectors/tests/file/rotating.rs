//! Files that are renamed, copied and rotated between loads.

use crate::harness::{World, assert_mentions, lines, range};

#[test]
fn a_renamed_file_keeps_its_lane() {
    let world = World::new();
    world.write("in/a.jsonl", lines(0..2));
    world.write("done/.keep", "");
    world.load(&["in"]).unwrap();
    world.rename("in/a.jsonl", "done/b.jsonl");
    world.append("done/b.jsonl", lines(2..3));
    world.load(&["done"]).unwrap();
    world.load(&["done"]).unwrap();
    assert_eq!((world.numbers(), world.skipped()), (range(0..3), 1));
    assert_eq!(world.store().claims, 0);
}

#[test]
fn a_copy_is_another_source() {
    let world = World::new();
    world.write("a.log", lines(0..2));
    world.load(&["a.log"]).unwrap();
    world.copy("a.log", "a.log.1");
    world.copy("a.log", "elsewhere/a.log");
    world.load(&["a.log.1"]).unwrap();
    world.remove("a.log");
    world.load(&["elsewhere"]).unwrap();
    assert_eq!(world.numbers(), [0, 1, 0, 1, 0, 1]);
}

#[test]
fn a_file_may_be_compressed_and_unpacked_in_place() {
    let world = World::new();
    world.write("a.jsonl", lines(0..2));
    world.load(&["*"]).unwrap();
    world.compress("a.jsonl", "a.jsonl.gz");
    world.load(&["*"]).unwrap();
    world.write("a.jsonl", lines(0..3));
    world.remove("a.jsonl.gz");
    world.load(&["*"]).unwrap();
    assert_eq!(world.numbers(), range(0..3));
}

#[test]
fn a_new_log_with_the_old_ones_first_record_loads_whole() {
    for loaded in [1, 3] {
        let world = World::new();
        world.write("app.log", lines(0..loaded));
        world.load(&["app.log"]).unwrap();
        world.rename("app.log", "app.log.1");
        world.write("app.log", lines(0..1) + &lines(10..15));
        world.load(&["app.log"]).unwrap();
        world.load(&["app.log*"]).unwrap();
        assert_eq!(world.numbers(), [range(0..loaded), vec![0], range(10..15)].concat());
    }
}

#[test]
fn a_rotated_copy_that_ends_before_the_position_is_not_doubled() {
    let world = World::new();
    world.write("app.log", lines(0..3));
    world.copy("app.log", "app.log.1");
    world.append("app.log", lines(3..4));
    world.load(&["app.log"]).unwrap();
    world.write("app.log", lines(4..5));
    world.load(&["app.log*"]).unwrap();
    assert_eq!(world.numbers(), range(0..5));
    assert_mentions(&world.notes()[0], &["app.log.1 is not loaded", "another name"]);
}

/// Rotates as logrotate does, in each of its ways, with loads at random moments in between.
#[test]
fn rotation_neither_loses_nor_doubles() {
    for seed in 0..120 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (banner, copies, plain_copies) = (random.bool(), random.bool(), random.u32(0..4));
        let name =
            |age: u32| format!("app.log.{age}{}", if age > plain_copies { ".gz" } else { "" });
        let shift = |world: &World, from: &str, age: u32| {
            let packs = name(age).ends_with(".gz") && !from.ends_with(".gz");
            if packs { world.compress(from, &name(age)) } else { world.rename(from, &name(age)) }
        };
        let world = World::new();
        let (mut written, mut next) = (Vec::new(), 1);
        for generation in 0..5 {
            world.append("app.log", if banner { lines(0..1) } else { String::new() });
            written.extend(banner.then_some(0));
            for _ in 0..2 {
                world.append("app.log", lines(next..next + 2));
                written.extend(next..next + 2);
                next += 2;
                if random.bool() {
                    world
                        .load(&["app.log*"])
                        .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
                }
            }
            (1..=generation).rev().for_each(|age| shift(&world, &name(age), age + 1));
            if copies {
                world.copy("app.log", "copy");
                world.write("app.log", "");
            }
            shift(&world, if copies { "copy" } else { "app.log" }, 1);
        }
        world.load(&["app.log*"]).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        written.sort_unstable();
        assert_eq!(world.sorted(), written, "seed {seed}: {:?}", world.notes());
    }
}

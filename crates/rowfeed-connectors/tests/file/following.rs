//! `--follow`.

use std::fs::File;
use std::io::Write;
use std::thread::sleep;
use std::time::Duration;

use crate::harness::{World, assert_mentions, gzip, lines, range};

const A_WHILE: Duration = Duration::from_millis(150);

#[test]
fn lines_are_sent_once_they_are_whole() {
    let world = World::new();
    let running = world.follow(&["a.csv"]);
    for part in ["", "id,na", "me\n1,", "a"] {
        world.append("a.csv", part);
        sleep(A_WHILE);
        assert!(world.rows().is_empty());
    }
    world.append("a.csv", "\n2,b");
    world.await_rows(1);
    sleep(A_WHILE);
    world.append("a.csv", "ob\n3,c");
    world.await_rows(2);
    running.stop();
    assert_eq!(world.rows(), ["1,a", "2,bob"]);

    world.load(&["a.csv"]).unwrap();
    assert_eq!(world.rows(), ["1,a", "2,bob", "3,c"]);
}

#[test]
fn loaded_files_rest_until_they_grow_and_new_ones_are_found() {
    let world = World::new();
    world.write("d/a.jsonl", lines(0..2));
    world.load(&["d"]).unwrap();
    let running = world.follow(&["d"]);
    world.await_that(|store| !store.reports.is_empty());
    assert_eq!(world.skipped(), 1);
    assert_eq!(world.store().claims, 0);
    world.append("d/a.jsonl", lines(2..3));
    world.await_rows(3);
    world.write("d/new/b.jsonl", lines(3..5));
    world.await_rows(5);
    running.stop();
    assert_eq!(world.numbers(), range(0..5));
}

#[test]
fn a_busy_file_does_not_starve_another() {
    let world = World::new();
    world.write("a.jsonl", lines(1..12_000));
    world.write("b.jsonl", lines(0..1));
    let running = world.follow(&["*.jsonl"]);
    world.await_rows(12_000);
    running.stop();
    assert!(world.store().chunks[1].origin.name.ends_with("b.jsonl"));
}

#[test]
fn more_files_than_can_be_open_are_followed() {
    let world = World::new();
    (0..450).for_each(|n| world.write(&format!("{n}.jsonl"), lines(n..n + 1)));
    let running = world.follow(&["*.jsonl"]);
    world.await_rows(450);
    (0..450).for_each(|n| world.append(&format!("{n}.jsonl"), lines(450 + n..451 + n)));
    world.await_rows(900);
    running.settle_and_stop();
    assert_eq!(world.sorted(), range(0..900));
}

#[test]
fn a_renamed_log_is_drained_first_and_for_a_while() {
    for (pattern, first) in [("app.log", 0), ("app.log", 9), ("app.log*", 0)] {
        let world = World::new();
        let mut old = world.appender("app.log");
        old.write_all(lines(0..2).as_bytes()).unwrap();
        let running = world.follow(&[pattern]);
        world.await_rows(2);
        old.write_all(lines(2..3).as_bytes()).unwrap();
        world.rename("app.log", "app.log.1");
        world.write("app.log", lines(first..first + 1) + &lines(10..13));
        world.await_rows(7);
        old.write_all(lines(3..4).as_bytes()).unwrap();
        world.await_rows(8);
        running.stop();
        world.follow(&[pattern]).settle_and_stop();
        assert_eq!(world.numbers(), [0, 1, 2, first, 10, 11, 12, 3], "{pattern}");
    }
}

#[test]
fn a_deleted_log_gives_up_its_last_line_and_its_path() {
    let world = World::new();
    world.write("a.csv", "id,name\n1,a\n2,b");
    let running = world.follow(&["a.csv"]);
    world.await_rows(1);
    world.remove("a.csv");
    world.await_rows(2);
    world.write("a.csv", "id,name\n1,a\n3,c\n4,d\n");
    world.await_rows(5);
    running.stop();
    assert_eq!(world.rows(), ["1,a", "2,b", "1,a", "3,c", "4,d"]);
}

#[test]
fn copytruncate_is_noticed_even_if_the_file_has_regrown() {
    for (first, more) in [(9, 1), (9, 50), (0, 1), (0, 50)] {
        let world = World::new();
        world.write("app.log", lines(0..3));
        let running = world.follow(&["app.log"]);
        world.await_rows(3);
        // The copy has a line that was never to be seen in the log itself.
        world.write("app.log.1", lines(0..4));
        world.write("app.log", lines(first..first + 1) + &lines(10..10 + more));
        world.await_rows(5 + more as usize);
        running.stop();
        world.load(&["app.log*"]).unwrap();
        assert_eq!(world.numbers(), [range(0..4), vec![first], range(10..10 + more)].concat());
    }
}

#[test]
fn a_copy_in_the_making_is_not_taken_for_a_new_file() {
    let world = World::new();
    world.write("app.log", lines(0..3));
    let running = world.follow(&["app.log*"]);
    world.await_rows(3);
    world.write("app.log.1", lines(0..4));
    sleep(A_WHILE * 4);
    world.write("app.log", lines(4..5));
    world.await_rows(5);
    running.stop();
    assert_eq!(world.sorted(), range(0..5));
}

#[test]
fn a_log_that_was_rotated_meanwhile_is_finished_first() {
    let rotations: [fn(&World); 4] = [
        |world| world.rename("app.log", "old-app"),
        |world| world.rename("app.log", "app.log.1"),
        |world| world.compress("app.log", "app.log.1.gz"),
        |world| world.copy("app.log", "app.log.1"),
    ];
    for (rotate, first) in rotations.into_iter().flat_map(|rotate| [(rotate, 0), (rotate, 9)]) {
        let world = World::new();
        world.write("app.log", lines(0..2));
        world.write("app.log.notes", lines(50..52));
        world.load(&["app.log"]).unwrap();
        world.append("app.log", lines(2..4));
        rotate(&world);
        world.write("app.log", lines(first..first + 1) + &lines(10..12));
        let running = world.follow(&["app.log"]);
        world.await_rows(7);
        running.stop();
        assert_eq!(world.numbers(), [0, 1, 2, 3, first, 10, 11]);
    }
}

#[test]
fn a_rotated_log_that_is_then_compressed_is_not_doubled() {
    let world = World::new();
    world.write("app.log", lines(0..2));
    let running = world.follow(&["app.log*"]);
    world.await_rows(2);
    world.write("app.log.1.gz", gzip(lines(0..3)));
    world.remove("app.log");
    world.await_rows(3);
    running.settle_and_stop();
    assert_eq!(world.numbers(), range(0..3));
}

#[test]
fn a_longer_version_in_the_same_place_has_grown() {
    let world = World::new();
    world.write("a.jsonl", lines(0..2));
    let running = world.follow(&["a.jsonl"]);
    world.await_rows(2);
    world.write(".incoming", lines(0..4));
    world.rename(".incoming", "a.jsonl");
    world.await_rows(4);
    running.settle_and_stop();
    assert_eq!(world.numbers(), range(0..4));
}

#[test]
fn an_edit_stops_the_job() {
    let edits: [fn(&World, String); 2] = [
        |world, edited| {
            world.write(".edited", edited);
            world.rename(".edited", "a.jsonl");
        },
        |world, edited| {
            let mut file = File::options().write(true).open(world.path("a.jsonl")).unwrap();
            file.write_all(edited.as_bytes()).unwrap();
        },
    ];
    for edit in edits {
        let world = World::new();
        world.write("a.jsonl", lines(0..100));
        let running = world.follow(&["a.jsonl"]);
        world.await_rows(100);
        edit(&world, lines(0..99) + &lines(200..202));
        assert_mentions(running.end().unwrap_err(), &["a.jsonl", "--again"]);
        assert_eq!(world.numbers(), range(0..100));
    }
}

#[test]
fn an_edit_that_looks_like_a_rotation_stops_the_job_too() {
    let rewrites: [fn(&World, String); 4] = [
        |world, edited| world.write("a.jsonl", edited),
        |world, edited| {
            world.write(".edited", edited);
            world.rename(".edited", "a.jsonl");
        },
        |world, edited| {
            world.write("a.jsonl", lines(0..1));
            sleep(A_WHILE * 3);
            world.append("a.jsonl", &edited[lines(0..1).len()..]);
        },
        |world, edited| {
            world.remove("a.jsonl");
            sleep(A_WHILE * 3);
            world.write("a.jsonl", edited);
        },
    ];
    let edits = [lines(0..1) + &lines(2..100), lines(0..1) + &lines(95..100), lines(0..3)];
    std::thread::scope(|scope| {
        for (rewrite, edited) in rewrites.iter().flat_map(|it| edits.iter().map(move |to| (it, to)))
        {
            scope.spawn(move || {
                let world = World::new();
                world.write("a.jsonl", lines(0..100));
                let running = world.follow(&["a.jsonl"]);
                world.await_rows(100);
                rewrite(&world, edited.clone());
                assert_mentions(running.end().unwrap_err(), &["a.jsonl", "--again"]);
                assert_eq!(world.numbers(), range(0..100));
            });
        }
    });
}

#[test]
fn a_truncated_log_that_repeats_only_its_banner_is_new_even_without_a_copy() {
    let world = World::new();
    world.write("app.log", lines(0..100));
    let running = world.follow(&["app.log"]);
    world.await_rows(100);
    world.write("app.log", lines(0..1) + &lines(200..202));
    world.await_rows(103);
    running.stop();
    assert_eq!(world.numbers(), [range(0..100), vec![0, 200, 201]].concat());
}

#[test]
fn an_archive_is_read_once_it_is_complete() {
    let world = World::new();
    let packed = gzip(lines(0..2000));
    let (first, rest) = packed.split_at(packed.len() / 2);
    world.write("a.gz", first);
    let running = world.follow(&["*.gz"]);
    world.await_that(|store| !store.reports.is_empty());
    assert_mentions(&world.notes()[0], &["a.gz", "until it is complete"]);
    assert!(world.rows().is_empty());
    world.append("a.gz", rest);
    world.await_rows(2000);
    running.stop();
    assert_eq!(world.numbers(), range(0..2000));
}

#[test]
fn outages_and_rotation_under_a_steady_writer_cost_nothing() {
    let world = World::new();
    let mut random = fastrand::Rng::with_seed(3);
    let running = world.follow(&["app.log*"]);
    for n in 0..150 {
        world.append("app.log", lines(n..n + 1));
        match random.u8(..12) {
            0 => world.rename("app.log", &format!("app.log-{n:03}")),
            1 => world.store().outage_after = Some(0),
            _ => sleep(Duration::from_millis(random.u64(..12))),
        }
    }
    world.await_rows(150);
    running.settle_and_stop();
    assert_eq!(world.sorted(), range(0..150));
}

//! Running a load again is safe.

use std::time::SystemTime;

use rowfeed_model::job::Mode;
use rowfeed_model::source::Report;

use crate::harness::{World, assert_mentions, lines, number, range};

#[test]
fn an_untouched_file_is_skipped_without_a_claim() {
    let world = World::new();
    world.write("a.jsonl", lines(0..3));
    world.write("b.csv", "id,name\n1,a");
    world.write("c.json", "[{\"n\":1}]\n");
    world.load(&["*"]).unwrap();
    world.load(&["*"]).unwrap();
    assert_eq!((world.rows().len(), world.skipped()), (5, 3));
    assert_eq!(world.store().claims, 0);
}

#[test]
fn a_touched_file_is_skipped_and_its_stamp_refreshed() {
    let world = World::new();
    world.write("a.jsonl", lines(0..3));
    world.load(&["a.jsonl"]).unwrap();
    world.appender("a.jsonl").set_modified(SystemTime::UNIX_EPOCH).unwrap();
    world.load(&["a.jsonl"]).unwrap();
    assert_eq!(world.skipped(), 1);
    assert_eq!(world.store().chunks.iter().map(|chunk| chunk.bytes.len()).collect::<Vec<_>>(), [0]);
    world.load(&["a.jsonl"]).unwrap();
    assert_eq!((world.numbers(), world.skipped()), (range(0..3), 1));
    assert_eq!(world.store().claims, 0);
}

#[test]
fn a_grown_file_loads_its_new_part() {
    let world = World::new();
    world.write("a.jsonl", lines(0..4000));
    world.load(&["a.jsonl"]).unwrap();
    world.append("a.jsonl", lines(4000..4002));
    world.load(&["a.jsonl"]).unwrap();
    let size = lines(4000..4002).len() as u64;
    assert_eq!(world.progress(), Some(Report::Progress { done: size, total: Some(size) }));
    assert_eq!(world.store().chunks[0].line, 4001);

    // A longer export that takes the old one's place has grown too, whatever becomes of the old.
    world.rename("a.jsonl", "yesterday.jsonl");
    world.write("a.jsonl", lines(0..4003));
    world.load(&["a.jsonl"]).unwrap();
    assert_eq!(world.numbers(), range(0..4003));
}

#[test]
fn another_first_record_is_new_content() {
    let world = World::new();
    for content in ["id,name\n1,a\n", "id,name\n2,bb\n", "id,name\n1,a\n"] {
        world.write("a.csv", content);
        world.load(&["a.csv"]).unwrap();
    }
    assert_eq!(world.rows(), ["1,a", "2,bb"]);
}

#[test]
fn other_options_do_not_make_a_file_new() {
    let world = World::new();
    world.write("a.csv", "id,name\n1,a\n2,b\n");
    world.load(&["a.csv"]).unwrap();
    world.append("a.csv", "3,c\n");
    let mut job = world.job(&["a.csv"]);
    job.format.header = Some(false);
    world.run(&job).unwrap();
    world.append("a.csv", "4,d\n");
    world.run(&job).unwrap();
    assert_eq!(world.rows(), ["1,a", "2,b", "3,c", "4,d"]);
}

const CHANGES: [(&str, &str); 3] = [
    ("id,name\n1,a\n2,XX\n3,c\n", "has changed within the 15 bytes"),
    ("id,name\n1,a\n", "shorter than the 15 bytes"),
    ("id,name\n1,a\n2,bob\n", "line that has grown"),
];

#[test]
fn an_edited_file_stops_the_job() {
    for (edited, how) in CHANGES {
        let world = World::new();
        world.write("a.csv", "id,name\n1,a\n2,b");
        world.load(&["a.csv"]).unwrap();
        world.write("a.csv", edited);
        assert_mentions(
            world.load(&["a.csv"]).unwrap_err(),
            &["a.csv", how, "--again", "--mode replace"],
        );
        assert_eq!(world.rows().len(), 2);
    }
}

#[test]
fn an_edited_file_reloads_under_a_key() {
    for (edited, _) in CHANGES {
        let mut world = World::new();
        world.mode = Mode::Upsert;
        world.write("a.csv", "id,name\n1,a\n2,b");
        world.load(&["a.csv"]).unwrap();
        world.write("a.csv", edited);
        world.load(&["a.csv"]).unwrap();
        assert_eq!(world.rows()[2..], edited.lines().skip(1).collect::<Vec<_>>());
        assert_mentions(&world.notes()[0], &["a.csv", "loaded again"]);
    }
}

#[test]
fn an_editors_backup_does_not_pass_for_rotation() {
    let world = World::new();
    world.write("a.csv", "id,name\n1,a\n2,b\n");
    world.load(&["a.csv"]).unwrap();
    world.rename("a.csv", "a.csv.bak");
    world.write("a.csv", "id,name\n1,a\n2,X\n");
    assert_mentions(world.load(&["a.csv"]).unwrap_err(), &["--again"]);
}

#[test]
fn a_last_line_may_get_its_line_end_later() {
    let world = World::new();
    for more in ["id,name\n1,a\n2,b", "\r", "\n3,c", "\n4,d\n"] {
        world.append("a.csv", more);
        world.load(&["a.csv"]).unwrap();
    }
    assert_eq!(world.rows(), ["1,a", "2,b", "3,c", "4,d"]);
}

#[test]
fn a_record_caught_half_written_loads_whole_next_time() {
    let world = World::new();
    let content = lines(0..3);
    let (first, rest) = content.split_at(content.len() - 30);
    world.write("a.jsonl", first);
    world.load(&["a.jsonl"]).unwrap();
    assert_eq!((world.numbers(), world.rejects().len()), (vec![0, 1], 1));
    world.append("a.jsonl", rest);
    world.load(&["a.jsonl"]).unwrap();
    assert_eq!((world.numbers(), world.rejects().len()), (vec![0, 1, 2], 0));
}

#[test]
fn each_output_gets_what_it_lacks() {
    let world = World::new();
    world.write("a.jsonl", lines(0..3000));
    world.load(&["a.jsonl"]).unwrap();
    let early = world.store().chunks[0].clone();
    world.add_output();
    world.add_output();
    let loaded = early.position.detail["line"].as_u64().unwrap() as u32 - 1;
    world
        .store()
        .positions
        .values_mut()
        .for_each(|positions| positions[1] = Some(early.position.clone()));
    world.append("a.jsonl", lines(3000..6000));
    world.store().outage_after = Some(1);
    world.load(&["a.jsonl"]).unwrap();
    let numbers = |output: usize| {
        world.store().rows[output].iter().map(|row| number(row)).collect::<Vec<_>>()
    };
    assert_eq!(
        [numbers(0), numbers(1), numbers(2)],
        [range(0..6000), range(loaded..6000), range(0..6000)]
    );
}

#[test]
fn the_output_that_is_ahead_is_verified_too() {
    let world = World::new();
    world.write("a.jsonl", lines(0..3));
    world.load(&["a.jsonl"]).unwrap();
    world.add_output();
    world.write("a.jsonl", lines(0..2) + &lines(7..9));
    assert_mentions(world.load(&["a.jsonl"]).unwrap_err(), &["--again"]);
}

#[test]
fn a_file_loaded_at_any_moments_of_its_writing_loads_once() {
    let mut random = fastrand::Rng::with_seed(7);
    let array = format!("[\n{}\n]\n", lines(0..12).trim_end().replace('\n', ",\n"));
    for round in 0..60 {
        let world = World::new();
        let content = if round % 2 == 0 { lines(0..12) } else { array.clone() };
        let mut rest = content.as_bytes();
        while !rest.is_empty() {
            world
                .append("a.json", rest.split_off(..random.usize(1..=rest.len().min(300))).unwrap());
            world.store().outage_after = random.bool().then_some(0);
            world.load(&["a.json"]).unwrap();
        }
        assert_eq!(world.numbers(), range(0..12), "round {round}");
    }
}

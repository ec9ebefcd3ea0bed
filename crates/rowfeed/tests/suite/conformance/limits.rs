//! Memory is bounded, and input past a limit is refused.

use super::ids;
use crate::support::{Scene, in_every_dialect, lines};

in_every_dialect!(direct:
    memory_does_not_grow_with_a_transaction,
    a_record_past_the_size_limit_stops_the_job_at_its_place,
    deep_nesting_costs_one_record,
    columns_are_not_added_without_bound,
);

fn memory_does_not_grow_with_a_transaction(scene: &Scene) {
    const RECORDS: u64 = 12_000;
    let record = format!("{{\"n\":1,\"body\":\"{}\"}}\n", "x".repeat(20_000));
    let mut running = scene.rowfeed("load - --table t").spawn();
    (0..RECORDS).for_each(|_| running.send(&record));
    let peak = running.peak_mib();
    running.wait().loaded(RECORDS);
    assert!(peak < 150, "{peak} MiB");
}

fn a_record_past_the_size_limit_stops_the_job_at_its_place(scene: &Scene) {
    let huge = [b"\x81\xa2id\x01\x81\xa2id\xdb\x7f\xff\xff\xff".to_vec(), vec![b'x'; 65 << 20]];
    scene.write("t.msgpack", huge.concat());
    scene.run("load t.msgpack").exits(1).says("64 MiB").says("byte 5");
    assert_eq!(scene.count("t"), 1);
}

fn deep_nesting_costs_one_record(scene: &Scene) {
    let deep = format!("{{\"id\":2,\"j\":{}{}}}\n", "[".repeat(100_000), "]".repeat(100_000));
    scene.write("t.jsonl", ids([1]) + &deep + &ids([3]));
    scene.run("load t.jsonl").loaded_and_rejected(2, 1);
}

fn columns_are_not_added_without_bound(scene: &Scene) {
    scene.write("t.jsonl", lines(1..=1010, |n| format!(r#"{{"field{n}":true}}"#)));
    scene.run("load t.jsonl").loaded_and_rejected(1000, 10).says("1000 columns");
    assert_eq!(scene.columns("t").split(',').count(), 1000);
}

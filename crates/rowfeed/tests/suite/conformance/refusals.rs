//! A bad record costs one record, whoever finds it, until there are so many that the job is wrong.

use super::ids;
use crate::support::{Scene, in_every_dialect, lines};

in_every_dialect!(
    a_poison_record_is_kept_once_with_its_place,
    each_kind_of_constraint_costs_one_record,
    refusals_are_found_wherever_they_are,
    a_reference_to_a_later_record_survives_an_unrelated_refusal,
    a_job_whose_first_records_all_fail_stops,
    a_job_that_has_loaded_before_goes_on,
    max_rejects_stops_at_the_next_one,
);

fn a_poison_record_is_kept_once_with_its_place(scene: &Scene) {
    scene.sql("CREATE TABLE t (qty int)");
    let (good, bad) = ("{\"qty\":1}\n", r#"{"qty":"many"}"#);
    scene.write("t.jsonl", format!("{}{bad}\n{}", good.repeat(499), good.repeat(500)));
    scene.run("load t.jsonl").loaded_and_rejected(999, 1);
    scene.run("load t.jsonl").loaded(0);
    assert_eq!(scene.count("t"), 999);
    let [reject] = &scene.run("rejects list --json").json_lines()[..] else { panic!("not one") };
    assert_eq!(reject["record"].as_str().unwrap().trim_end(), bad);
    assert_eq!([&reject["line"], &reject["offset"]], [500, 4990]);
    assert_eq!(reject["column"], "qty");
    assert!(reject["reason"].as_str().unwrap().contains("many"), "{reject}");
}

fn each_kind_of_constraint_costs_one_record(scene: &Scene) {
    scene.sql(
        "CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1);
         CREATE TABLE t (
           id int PRIMARY KEY, code int UNIQUE, n int NOT NULL CHECK (n > 0),
           now int REFERENCES parent, later int REFERENCES parent DEFERRABLE INITIALLY DEFERRED)",
    );
    scene.refuse_by_trigger("NEW.n = 13", "unlucky");
    let rows = ["1,1,1,1,1", "2,1,1,1,1", "3,3,,1,1", "4,4,0,1,1", "5,5,1,9,1", "6,6,1,1,9"];
    scene
        .write("t.csv", format!("id,code,n,now,later\n{}\n7,7,13,1,1\n8,8,1,,\n", rows.join("\n")));
    for mode in ["append", "dedupe", "upsert"] {
        scene.run(&format!("load t.csv --again --mode {mode}")).loaded_and_rejected(2, 6);
        assert_eq!(scene.sql("SELECT id FROM t ORDER BY id; DELETE FROM t"), "1\n8");
        assert_eq!(scene.rejected_lines(), "3,4,5,6,7,8");
    }
    scene.run("rejects list").says("unlucky");
}

fn refusals_are_found_wherever_they_are(scene: &Scene) {
    scene.sql("CREATE TABLE t (id int, n int CHECK (n = 0))");
    let mut random = fastrand::Rng::with_seed(6);
    let scattered = (1..=2000).filter(|_| random.u8(..40) == 0).collect();
    for bad in [vec![1], vec![2000], vec![50, 51, 100, 101], (700..760).collect(), scattered] {
        let record = |id| format!(r#"{{"id":{id},"n":{}}}"#, u8::from(bad.contains(&id)));
        scene.write("t.jsonl", lines(1..=2000, record));
        let rejected = bad.len() as u64;
        scene
            .run("load t.jsonl --mode replace --max-rejects 100")
            .loaded_and_rejected(2000 - rejected, rejected);
        assert_eq!(
            scene.rejected_lines(),
            bad.iter().map(u64::to_string).collect::<Vec<_>>().join(",")
        );
        let sum = 2000 * 2001 / 2 - bad.iter().sum::<u64>();
        assert_eq!(scene.sql("SELECT sum(id) FROM t"), sum.to_string());
    }
}

fn a_reference_to_a_later_record_survives_an_unrelated_refusal(scene: &Scene) {
    scene.sql(
        "CREATE TABLE t (
           id int PRIMARY KEY CHECK (id > 0), boss int REFERENCES t DEFERRABLE INITIALLY DEFERRED)",
    );
    scene.write("t.csv", "id,boss\n1,3\n-2,3\n3,3\n");
    scene.run("load t.csv").exits(3);
    // The record that was cut off from the one it refers to may take a replay.
    scene.run("rejects replay").exits(3);
    assert_eq!(scene.sql("SELECT id FROM t ORDER BY id"), "1\n3");
    assert_eq!(scene.rejected_lines(), "3");
}

fn a_job_whose_first_records_all_fail_stops(scene: &Scene) {
    scene.sql("CREATE TABLE ours (id date); CREATE TABLE theirs (id int CHECK (id > 100))");
    scene.write("in.jsonl", ids(1..=150));
    for table in ["ours", "theirs"] {
        scene.run(&format!("load in.jsonl --table {table}")).exits(1).says("first 100 records");
        assert_eq!((scene.count(table), scene.count("rowfeed_rejects")), (0, 0));
    }
    scene.run("load in.jsonl --table theirs --max-rejects 100").loaded_and_rejected(50, 100);

    scene.sql("CREATE TABLE nearly (id int CHECK (id > 99))");
    scene.run("load in.jsonl --table nearly").loaded_and_rejected(51, 99);
}

fn a_job_that_has_loaded_before_goes_on(scene: &Scene) {
    scene.sql("CREATE TABLE t (id int CHECK (id = 0))");
    scene.write("a", ids([0]));
    scene.run("load a --table t").loaded(1);
    scene.write("b", ids(1..=120));
    scene.run("load b --table t").loaded_and_rejected(0, 120);
}

fn max_rejects_stops_at_the_next_one(scene: &Scene) {
    scene.sql("CREATE TABLE t (id int PRIMARY KEY)");
    scene.write("t.jsonl", ids([1, 1, 2, 2, 3]));
    scene.run("load t.jsonl --max-rejects 1").exits(1).says("--max-rejects");
    scene.run("load t.jsonl --max-rejects 2").exits(3);
    assert_eq!((scene.count("t"), &*scene.rejected_lines()), (3, "2,4"));
}

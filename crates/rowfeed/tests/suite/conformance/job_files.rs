//! What only a job file can say: several outputs and declared columns.

use super::ids;
use crate::support::{Counts, Scene, in_every_dialect};

in_every_dialect!(direct:
    each_output_has_its_own_query_mode_and_rejects,
    outputs_in_one_database_commit_together,
    each_database_keeps_its_own_position,
    an_output_added_later_catches_up_alone,
    a_second_output_into_one_table_catches_up_alone,
    declared_columns_set_types_formats_and_zones,
    a_declared_type_never_widens,
    an_output_put_before_its_twin_is_not_taken_for_it,
);

fn loaded(counts: Vec<Counts>) -> Vec<u64> {
    counts.iter().map(|counts| counts.loaded).collect()
}

fn each_output_has_its_own_query_mode_and_rejects(scene: &Scene) {
    scene.sql("CREATE TABLE users (id int PRIMARY KEY CHECK (id > 0), last int)");
    scene.write("in.csv", "n,who\n1,7\n2,\n3,7\n4,-1\n");
    let job = "
from: in.csv
outputs:
  - table: events
  - table: users
    mode: upsert
    sql: SELECT who AS id, n AS last FROM input WHERE who IS NOT NULL";
    scene.write("job.yml", job);
    let users = Counts { loaded: 2, filtered: 1, rejected: 1, duplicates: 0 };
    let events = Counts { loaded: 4, ..Counts::default() };
    assert_eq!(scene.run("run job.yml").exits(3).summaries(), [events, users]);
    scene.run("rejects replay").loaded_and_rejected(0, 1);
    assert_eq!((scene.count("events"), &*scene.sql("SELECT * FROM users")), (4, "7|3"));
}

fn outputs_in_one_database_commit_together(scene: &Scene) {
    scene.sql("CREATE TABLE a (id int); CREATE TABLE b (id int CHECK (id < 3))");
    scene.write("in.jsonl", ids(1..=3));
    scene.write("job.yml", "from: in.jsonl\noutputs: [{table: a}, {table: b}]");
    scene.run("run job.yml --max-rejects 0").exits(1);
    assert_eq!(scene.count("a"), scene.count("b"));
}

fn each_database_keeps_its_own_position(scene: &Scene) {
    let other = Scene::sqlite();
    scene.write("t.jsonl", ids(1..=2));
    scene.run("load t.jsonl").loaded(2);
    scene.append("t.jsonl", ids(3..=5));
    let outputs = format!("[{{table: t}}, {{table: t, to: '{}'}}]", other.url());
    scene.write("job.yml", format!("from: t.jsonl\noutputs: {outputs}"));
    assert_eq!(loaded(scene.run("run job.yml").exits(0).summaries()), [3, 5]);
    other.sql("DROP TABLE t");
    assert_eq!(loaded(scene.run("run job.yml").exits(0).summaries()), [0, 5]);
    assert_eq!((scene.count("t"), other.count("t")), (5, 5));
}

fn an_output_added_later_catches_up_alone(scene: &Scene) {
    scene.write("in.jsonl", ids(1..=3));
    scene.write("job.yml", "from: in.jsonl\noutputs: [{table: a}]");
    scene.run("run job.yml").loaded(3);
    scene.append("in.jsonl", ids([4]));
    scene.write("job.yml", "from: in.jsonl\noutputs: [{table: b}, {table: a}]");
    assert_eq!(loaded(scene.run("run job.yml").exits(0).summaries()), [4, 1]);
    assert_eq!((scene.count("a"), scene.count("b")), (4, 4));
}

fn a_second_output_into_one_table_catches_up_alone(scene: &Scene) {
    scene.write("t.jsonl", ids(1..=2));
    scene.run("load t.jsonl").loaded(2);
    let second = "{table: t, twin: halves, sql: 'SELECT id + 0.5 AS id FROM input'}";
    scene.write("job.yml", format!("from: t.jsonl\noutputs: [{{table: t}}, {second}]"));
    assert_eq!(loaded(scene.run("run job.yml").exits(0).summaries()), [0, 2]);
    assert_eq!(scene.sql("SELECT id FROM t ORDER BY id"), "1\n1.5\n2\n2.5");
}

fn declared_columns_set_types_formats_and_zones(scene: &Scene) {
    scene.write("in.csv", "junk,paid,seen,amount\nx,03/04/25 10:00,1700000000123,1.255\n");
    let job = r#"
from: in.csv
table: t
columns:
  - {name: amount, type: "decimal(12,2)"}
  - {name: seen, epoch: ms}
  - {name: paid, format: "%d/%m/%y %H:%M", zone: Europe/Paris}
  - {name: note, type: text}"#;
    scene.write("job.yml", job);
    scene.run("run job.yml").loaded(1);
    assert_eq!(scene.columns("t"), "amount,seen,paid,note");
    assert_eq!(
        scene.sql(&format!("SELECT amount, {}, {} FROM t", scene.utc("seen"), scene.utc("paid"))),
        "1.26|2023-11-14 22:13:20.123|2025-04-03 08:00:00"
    );
}

fn a_declared_type_never_widens(scene: &Scene) {
    scene.write("in.jsonl", "{\"n\":9}\n{\"n\":\"many\"}\n{\"n\":\"10\"}\n");
    scene.write("job.yml", "from: in.jsonl\ntable: t\ncolumns: [{name: n, type: bigint}]");
    scene.run("run job.yml").loaded_and_rejected(2, 1);
    assert_eq!(scene.sql("SELECT n FROM t ORDER BY n"), "9\n10");
}

fn an_output_put_before_its_twin_is_not_taken_for_it(scene: &Scene) {
    scene.write("t.jsonl", ids(1..=2));
    scene.run("load t.jsonl").loaded(2);
    let new = "{table: t, sql: 'SELECT -id AS id FROM input'}";
    scene.write("job.yml", format!("from: t.jsonl\noutputs: [{new}, {{table: t}}]"));
    scene.run("run job.yml").exits(2).says("twin");
    assert_eq!(scene.sql("SELECT id FROM t ORDER BY id"), "1\n2");
}

//! `preview` and `check`, which write nothing.

use super::ids;
use crate::support::{Scene, in_every_dialect};

in_every_dialect!(direct:
    preview_shows_rows_and_ddl_and_writes_nothing,
    preview_shows_changes_without_making_them,
    check_passes_a_sound_job_and_writes_nothing,
    check_reports_all_problems_at_once,
    check_finds_a_required_column_that_no_record_fills,
);

#[track_caller]
fn assert_untouched(scene: &Scene) {
    assert!(!scene.path("rowfeed.db").exists());
    assert!(scene.tables().is_empty());
    assert!(scene.try_sql("SELECT * FROM rowfeed_positions").is_err());
}

fn preview_shows_rows_and_ddl_and_writes_nothing(scene: &Scene) {
    scene.write("t.csv", "id,name\n1,Ann\n2,Bob\n");
    scene.run("preview t.csv -n 1").exits(0).says("CREATE TABLE").says("Ann").never_says("Bob");
    assert_untouched(scene);
}

fn preview_shows_changes_without_making_them(scene: &Scene) {
    scene.write("t.jsonl", ids([1]));
    scene.run("load t.jsonl").loaded(1);
    scene.append("t.jsonl", "{\"id\":\"two\",\"more\":true}\n");
    scene.run("preview t.jsonl").exits(0).says("ADD COLUMN").says("two");
    scene.run("check t.jsonl --mode replace").exits(0);
    assert_eq!(scene.sql("SELECT id + 1, * FROM t"), "2|1");
    scene.run("load t.jsonl").loaded(1);
}

fn check_passes_a_sound_job_and_writes_nothing(scene: &Scene) {
    scene.write("t.jsonl", ids(1..=3));
    scene.run("check t.jsonl --mode upsert --key id").exits(0).says("0 problems");
    assert_untouched(scene);
}

fn check_reports_all_problems_at_once(scene: &Scene) {
    scene.sql("CREATE TABLE a (id date); CREATE TABLE b (id int); CREATE TABLE c (id int)");
    scene.write("in.jsonl", ids(1..=3));
    let job = "
from: in.jsonl
outputs:
  - {table: a}
  - {table: b, mode: upsert, key: serial_no}
  - {table: c, sql: SELECT idd AS id FROM input}
  - {table: absent_one, create: false}";
    scene.write("job.yml", job);
    let outcome = scene.run("check job.yml");
    outcome.exits(2).says("would be rejected").says("serial_no").says("idd").says("absent_one");
}

fn check_finds_a_required_column_that_no_record_fills(scene: &Scene) {
    scene.sql("CREATE TABLE t (id int, tenant text NOT NULL)");
    scene.write("t.jsonl", ids(1..=3));
    scene.run("check t.jsonl").exits(1).says("tenant");
}

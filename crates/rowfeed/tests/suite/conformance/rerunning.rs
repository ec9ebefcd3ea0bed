//! Running a load again is safe.

use std::os::unix::fs::symlink;

use super::ids;
use crate::support::{Counts, Dialect, Scene, in_every_dialect};

in_every_dialect!(
    a_loaded_file_is_skipped_unless_asked_for_again,
    a_grown_file_loads_its_new_part,
    a_half_written_line_loads_once_it_is_whole,
    another_first_record_is_new_content,
    an_edited_file_stops_the_job_unless_it_has_a_key,
    files_load_afresh_when_the_table_is_gone,
    spelling_makes_no_difference,
    a_name_starts_a_history_of_its_own,
    positions_are_shown_and_reset,
    a_followed_file_loads_as_it_grows,
);

fn loaded_once(scene: &Scene) {
    scene.write("t.jsonl", ids(1..=3));
    scene.run("load t.jsonl").loaded(3);
}

fn a_loaded_file_is_skipped_unless_asked_for_again(scene: &Scene) {
    loaded_once(scene);
    scene.run("load t.jsonl").loaded(0).says("skipped 1 file").says("--again");
    scene.run("load t.jsonl --again").loaded(3);
    scene.run("load t.jsonl").loaded(0);
    assert_eq!(scene.count("t"), 6);
}

fn a_grown_file_loads_its_new_part(scene: &Scene) {
    scene.write("t.csv", "id,s\n1,a\n");
    let load = "load t.csv --sql \"SELECT *, meta('line') AS line FROM input\"";
    scene.run(load).loaded(1);
    scene.append("t.csv", "2,b\n3,c\n");
    scene.run(load).loaded(2);
    assert_eq!(scene.sql("SELECT * FROM t ORDER BY id"), "1|a|2\n2|b|3\n3|c|4");
}

fn a_half_written_line_loads_once_it_is_whole(scene: &Scene) {
    scene.write("t.jsonl", ids([1]) + "{\"id\":2");
    scene.run("load t.jsonl").loaded_and_rejected(1, 1);
    scene.append("t.jsonl", "2}\n{\"id\":3}\n");
    scene.run("load t.jsonl").loaded(2);
    assert_eq!(scene.sql("SELECT id FROM t ORDER BY id"), "1\n3\n22");
    assert_eq!(scene.count("rowfeed_rejects"), 0);
}

fn another_first_record_is_new_content(scene: &Scene) {
    for id in [1, 2] {
        scene.write("t.csv", format!("id,s\n{id},a\n"));
        scene.run("load t.csv").loaded(1);
    }
    assert_eq!(scene.sql("SELECT id FROM t ORDER BY id"), "1\n2");
}

fn an_edited_file_stops_the_job_unless_it_has_a_key(scene: &Scene) {
    loaded_once(scene);
    scene.write("t.jsonl", ids([1, 7, 3, 4]));
    scene.run("load t.jsonl").exits(1).says("--again").says("--mode replace");
    assert_eq!(scene.count("t"), 3);
    let counts = Counts { loaded: 2, duplicates: 2, ..Counts::default() };
    scene.run("load t.jsonl --mode dedupe --key id").counted(counts);
    assert_eq!(scene.sql("SELECT id FROM t ORDER BY id"), "1\n2\n3\n4\n7");
}

fn files_load_afresh_when_the_table_is_gone(scene: &Scene) {
    scene.write("a", ids(1..=3) + "broken\n");
    scene.write("b", ids(4..=5));
    scene.run("load a b --table t").loaded_and_rejected(5, 1);
    scene.sql("DROP TABLE t");
    scene.run("load b --table t").loaded(2);
    scene.run("load a b --table t").loaded_and_rejected(3, 1);
    assert_eq!((scene.count("t"), scene.count("rowfeed_rejects")), (5, 1));
}

fn spelling_makes_no_difference(scene: &Scene) {
    loaded_once(scene);
    symlink(scene.path(""), scene.path("link")).unwrap();
    let (table, url) = match scene.dialect() {
        Dialect::Sqlite => ("'\"t\"'", "sqlite://link/rowfeed.db".to_owned()),
        Dialect::Postgres => ("PUBLIC.t", scene.url().replacen("postgres:", "postgresql:", 1)),
    };
    for arguments in [
        "./t.jsonl --table T",
        "link/t.jsonl",
        "'*.jsonl' --table t --sql 'SELECT id FROM input'",
        &format!("'{}' --table {table}", scene.path("t.jsonl").display()),
        &format!("t.jsonl --to '{url}'"),
    ] {
        scene.run(&format!("load {arguments}")).loaded(0).says("skipped");
    }
    scene.write("job.yml", "from: t.jsonl\ntable: t");
    scene.run("run job.yml").loaded(0);
}

fn a_name_starts_a_history_of_its_own(scene: &Scene) {
    loaded_once(scene);
    scene.run("load t.jsonl --name second").loaded(3);
    scene.run("load t.jsonl --name second").loaded(0);
    scene.run("load t.jsonl --table other").loaded(3);
    assert_eq!(scene.count("t"), 6);
}

fn positions_are_shown_and_reset(scene: &Scene) {
    scene.write("a", ids(1..=2));
    scene.write("b", ids(3..=5));
    scene.run("load a b --table t").loaded(5);
    scene.run("load a --table other").loaded(2);
    let shown = scene.run("positions show --table T --json").json_lines();
    let shown: Vec<_> = shown.iter().map(|it| [&it["loaded"], &it["offset"]]).collect();
    assert_eq!(shown, [[2, 18], [3, 27]]);

    scene.run("positions reset b --table t").exits(0);
    scene.run("load a b --table t").loaded(3);
    scene.run("positions reset --table t").exits(0);
    scene.run("load a b --table t").loaded(5);
    scene.run("load a --table other").loaded(0);
}

fn a_followed_file_loads_as_it_grows(scene: &Scene) {
    scene.write("t.jsonl", ids([1]) + "{\"id\"");
    let mut running = scene.rowfeed("load t.jsonl --follow").spawn();
    running.wait_until("the first row", |_| scene.count("t") == 1);
    scene.append("t.jsonl", ":2,\"s\":\"x\"}\n");
    running.wait_until("the second row", |_| scene.count("t") == 2);
    running.stop().loaded(2);
    scene.run("load t.jsonl").loaded(0);
}

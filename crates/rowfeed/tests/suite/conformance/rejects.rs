//! `rejects list`, `replay` and `clear`.

use std::fs;

use crate::support::{Scene, in_every_dialect};

in_every_dialect!(
    a_mended_reject_loads_once,
    a_replay_sees_the_original_place,
    a_replay_overwrites_only_when_told_to,
    a_replay_goes_by_version_if_there_is_one,
    a_replay_takes_a_date_order,
    a_replay_takes_an_encoding,
    every_format_replays_without_its_file,
    a_mended_query_rescues_a_reject,
    rejects_are_chosen_by_table_and_id,
);

const WITH_PARENT: &str = "CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1);
    CREATE TABLE t (id int PRIMARY KEY, p int REFERENCES parent, v int)";

fn a_mended_reject_loads_once(scene: &Scene) {
    scene.sql("CREATE TABLE t (id int)");
    scene.write("t.jsonl", "{\"id\":1}\n{\"id\":2,\"s\":\"x\"}\n{\"id\":\"many\"}\n");
    scene.run("load t.jsonl").loaded_and_rejected(1, 2);
    scene.run("rejects replay").loaded_and_rejected(0, 2);
    scene.sql("ALTER TABLE t ADD COLUMN s text");
    scene.run("rejects replay").loaded_and_rejected(1, 1);
    scene.run("rejects replay").loaded_and_rejected(0, 1);
    scene.run("load t.jsonl").loaded(0);
    assert_eq!(scene.sql("SELECT * FROM t ORDER BY id"), "1|NULL\n2|x");
    assert_eq!(scene.rejected_lines(), "3");
}

fn a_replay_sees_the_original_place(scene: &Scene) {
    scene.sql(WITH_PARENT);
    scene.write("t.csv", "id,p\n1,1\n\n2,2\n");
    let load = scene.run("load t.csv --sql \"SELECT *, meta('line') AS v FROM input\"");
    load.loaded_and_rejected(1, 1);
    scene.sql("INSERT INTO parent VALUES (2)");
    scene.run("rejects replay").loaded(1);
    assert_eq!(scene.sql("SELECT id, v FROM t ORDER BY id"), "1|2\n2|4");
}

fn a_replay_overwrites_only_when_told_to(scene: &Scene) {
    scene.sql(WITH_PARENT);
    scene.write("t.csv", "id,p,v\n1,1,1\n1,2,2\n2,2,3\n");
    scene.run("load t.csv --mode upsert").loaded_and_rejected(1, 2);
    scene.sql("INSERT INTO parent VALUES (2)");
    scene.run("rejects replay").loaded_and_rejected(1, 1).says("--overwrite");
    assert_eq!(scene.sql("SELECT v FROM t ORDER BY id"), "1\n3");
    scene.run("rejects replay --overwrite").loaded(1);
    assert_eq!(scene.sql("SELECT v FROM t ORDER BY id"), "2\n3");
}

fn a_replay_goes_by_version_if_there_is_one(scene: &Scene) {
    scene.sql(WITH_PARENT);
    scene.write("t.csv", "id,p,v\n1,1,5\n1,2,6\n2,1,1\n2,2,2\n");
    scene.run("load t.csv --mode upsert --newer-by v").loaded_and_rejected(2, 2);
    scene.sql("INSERT INTO parent VALUES (2); UPDATE t SET v = 9 WHERE id = 2");
    scene.run("rejects replay").exits(0);
    assert_eq!(scene.sql("SELECT * FROM t ORDER BY id"), "1|2|6\n2|1|9");
    assert_eq!(scene.count("rowfeed_rejects"), 0);
}

fn a_replay_takes_a_date_order(scene: &Scene) {
    scene.sql("CREATE TABLE t (id int, day date)");
    scene.write("t.csv", "id,day\n1,03/04/2025\n");
    scene.run("load t.csv").loaded_and_rejected(0, 1);
    scene.run("rejects replay --date-order dmy").loaded(1);
    assert_eq!(scene.sql("SELECT day FROM t"), "2025-04-03");
}

fn a_replay_takes_an_encoding(scene: &Scene) {
    scene.write("t.csv", b"n;p\nM\xfcller;1\nA;2\n");
    let advice = "rejects replay --encoding windows-1252";
    scene.run("load t.csv").loaded_and_rejected(1, 1).says(advice);
    scene.run("rejects replay --encoding klingon").exits(2);
    scene.run(advice).loaded(1);

    scene.append("t.csv", b"\x80;3\n");
    scene.run("load t.csv --encoding windows-1252").exits(1).says("could double rows");
    scene.run("load t.csv").loaded_and_rejected(0, 1);
    // This reject is UTF-8 already, and must not be decoded twice.
    scene.write("u.csv", b"n;p;q\n\xe9;4;x\n");
    scene.run("load u.csv --table t --encoding latin1 --extra reject").loaded_and_rejected(0, 1);
    scene.write("job.yaml", "from: t.csv\ntable: t\nencoding: windows-1252\nextra: ignore\n");
    scene.run("rejects replay --table t --job job.yaml").loaded(2);
    assert_eq!(scene.sql("SELECT n FROM t ORDER BY p"), "Müller\nA\n€\né");
}

fn every_format_replays_without_its_file(scene: &Scene) {
    scene.sql("CREATE TABLE t (id int)");
    scene.write("in/a.csv", "s;id\n\"é\";1\n");
    scene.write("in/b.json", r#"[{"id":2,"s":"é"},{"id":3,"s":"é"}]"#);
    scene.write("in/c.ltsv", "id:4\ts:é\n");
    scene.write("in/d.msgpack", b"\x91\x82\xa2id\x05\xa1s\xa2\xc3\xa9");
    scene.write("in/e.csv", b"\xff\xfei\0d\0,\0s\0\n\x006\0,\0\xe9\0\n\0");
    scene.run("load in --table t").loaded_and_rejected(0, 6);
    scene.rowfeed("load - --table t").run_with_input(r#"{"id":7,"s":"é"}"#).exits(3);
    fs::remove_dir_all(scene.path("in")).unwrap();
    scene.run("rejects replay --extra add").loaded(7);
    assert_eq!(scene.sql("SELECT s, sum(id) FROM t GROUP BY s"), "é|28");
}

fn a_mended_query_rescues_a_reject(scene: &Scene) {
    scene.write("t.csv", "n\n2\n0\n");
    scene.run("load t.csv --sql 'SELECT 10 / n AS q FROM input'").loaded_and_rejected(1, 1);
    scene.run("rejects replay --sql 'SELECT 10 / nullif(n, 0) AS q FROM input'").loaded(1);
    assert_eq!(scene.sql("SELECT count(*), sum(q) FROM t"), "2|5");
}

fn rejects_are_chosen_by_table_and_id(scene: &Scene) {
    scene.sql("CREATE TABLE a (n int); CREATE TABLE b (n int)");
    scene.write("in.jsonl", "{\"x\":1}\n{\"x\":2}\n{\"x\":3}\n");
    scene.run("load in.jsonl --table a").exits(3);
    scene.run("load in.jsonl --table b").exits(3);
    let listed = scene.run("rejects list --table b --json").json_lines();
    assert_eq!(listed.len(), 3);
    scene.run(&format!("rejects clear --id {}", listed[0]["id"])).exits(0).says("1 reject");
    scene.run(&format!("rejects replay --extra add --id {}", listed[1]["id"])).loaded(1);
    assert_eq!(scene.sql("SELECT x FROM b"), "2");
    scene.run("rejects clear").exits(2);
    scene.run("rejects clear --table a").exits(0).says("3 rejects");
    assert_eq!(scene.sql("SELECT target, line FROM rowfeed_rejects"), "b|3");
}

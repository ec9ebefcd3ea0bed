//! The file that mirrors a table.

use std::fs;
use std::ops::Range;
use std::time::Duration;

use rowfeed_testkit::Session;
use serde_json::{Value, json};

use super::{assert_same_lines, ids, length, read};
use crate::support::{Dialect, Outcome, Scene, in_every_dialect, lines};

in_every_dialect!(
    each_form_has_the_databases_own_text,
    blocks_reshape_rows,
    an_existing_cursor_file_is_taken_up_only_if_it_is_a_number,
    a_row_that_fails_its_block_is_kept_once_and_costs_only_itself,
    a_strict_job_exports_up_to_a_failing_row_and_the_next_start_catches_up,
    a_replayed_reject_reaches_the_file,
    a_table_that_starts_over_stops_the_job_until_its_cursor_file_is_deleted,
    rows_with_equal_cursors_are_not_split_by_a_page,
    a_tables_name_cannot_steer_the_path,
    kills_leave_the_file_equal_to_the_table,
);

fn create(scene: &Scene, table: &str, columns: &str) {
    let serial = match scene.dialect() {
        Dialect::Sqlite => "integer PRIMARY KEY",
        Dialect::Postgres => "serial",
    };
    scene.sql(&format!("CREATE TABLE {table} (seq {serial}, {columns})"));
}

/// Writes a job that loads `in.jsonl` and mirrors each table as `out/<table>`, by default in TSV.
fn job(scene: &Scene, table: &str, settings: Value) {
    let mut export = json!({
        "path_block": r#"{|table| "out/" + table}"#,
        "cursor_path_block": r#"{|table| "out/" + table + ".seq"}"#,
        "cursor": "seq",
        "write_as": "tsv",
    });
    export.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    let job = json!({"from": "in.jsonl", "to": scene.url(), "table": table, "export": export});
    scene.write("job.yml", job.to_string());
}

fn each_form_has_the_databases_own_text(scene: &Scene) {
    scene.write("in.jsonl", json!({"id": 7, "note": "a\\\t\n\r\u{8}\u{7}é"}).to_string());
    let as_json = r#"{"seq":"1","id":"7","note":"a\\\t\n\r\u0008\u0007é","none":null}"#.to_owned();
    for (form, expected) in [
        ("tsv", "1\t7\ta\\\\\\t\\n\\r\\b\u{7}é\t\\N"),
        ("ltsv", "seq:1\tid:7\tnote:a\\\\\\t\\n\\r\\b\u{7}é\tnone:\\N"),
        ("json", &as_json),
        ("msgpack", &as_json),
    ] {
        create(scene, form, "id integer, note text, \"none\" text");
        job(scene, form, json!({"write_as": form}));
        scene.run("run job.yml").loaded(1);
        let found = match form {
            "msgpack" => scene.run("load out/msgpack --format msgpack --to -").stdout,
            _ => read(scene, &format!("out/{form}")),
        };
        assert_eq!(found, format!("{expected}\n"));
        assert_eq!(read(scene, &format!("out/{form}.seq")), "1");
    }
}

fn blocks_reshape_rows(scene: &Scene) {
    scene.write("in.jsonl", lines(["a", "b"], |it| json!({"value": {"text": it}}).to_string()));
    let by_name_and_place =
        r#"{|f,r|h=JSON.parse(r["value"]);[[f[0],"text","n"],[r[0],h["text"],5]]}"#;
    for (form, block, expected) in [
        ("ltsv", by_name_and_place, "seq:1\ttext:a\tn:5\nseq:2\ttext:b\tn:5\n"),
        ("json", r#"{|r|JSON.parse(r["value"])}"#, "{\"text\":\"a\"}\n{\"text\":\"b\"}\n"),
        ("msgpack", r#"{|r|r["seq"].to_i}"#, "\x01\x02"),
    ] {
        create(scene, form, "value text");
        job(scene, form, json!({"write_as": form, "row_block": block}));
        scene.run("run job.yml").loaded(2);
        assert_eq!(read(scene, &format!("out/{form}")), expected);
    }
}

fn an_existing_cursor_file_is_taken_up_only_if_it_is_a_number(scene: &Scene) {
    create(scene, "t", "id integer");
    scene.sql("INSERT INTO t (id) VALUES (10), (20)");
    scene.write("in.jsonl", ids(30..31));
    scene.write("out/t", "1\t10\n");
    job(scene, "t", json!({}));
    scene.write("out/t.seq", "1 OR 1 = 1");
    scene.run("run job.yml").exits(1).says("not a value of the cursor");
    scene.write("out/t.seq", "1\n");
    scene.run("run job.yml").exits(0);
    assert_eq!(read(scene, "out/t"), "1\t10\n2\t20\n3\t30\n");

    // From then on it only shows the cursor.
    scene.write("out/t.seq", "1");
    scene.run("run job.yml").loaded(0);
    assert_eq!((read(scene, "out/t").lines().count(), &*read(scene, "out/t.seq")), (3, "3"));
}

/// A job whose block fails at the second of three rows.
fn job_with_a_bad_row(scene: &Scene) {
    create(scene, "t_a", "kind text, value text");
    scene.sql("INSERT INTO t_a (value) VALUES ('[1]')");
    scene.write(
        "in.jsonl",
        lines(["oops", "[3]"], |it| json!({"kind": "a", "value": it}).to_string()),
    );
    let block = r#"{|r|JSON.parse(r["value"])}"#;
    job(scene, "t_{{ kind }}", json!({"write_as": "json", "row_block": block}));
}

fn a_row_that_fails_its_block_is_kept_once_and_costs_only_itself(scene: &Scene) {
    job_with_a_bad_row(scene);
    scene.run("run job.yml").loaded(2).says("out/t_a.rejects.jsonl").says("whose seq is 2");
    scene.run("run job.yml").loaded(0).never_says("rejects.jsonl");
    assert_eq!(read(scene, "out/t_a"), "[1]\n[3]\n");
    let kept: Value = serde_json::from_str(&read(scene, "out/t_a.rejects.jsonl")).unwrap();
    assert_eq!(kept["row"], json!({"seq": "2", "kind": "a", "value": "oops"}));
    assert_eq!(kept["cursor"], "2");
    assert!(kept["table"].as_str().unwrap().ends_with("t_a"));
    assert!(kept["reason"].as_str().unwrap().contains("ParserError"));
}

fn a_strict_job_exports_up_to_a_failing_row_and_the_next_start_catches_up(scene: &Scene) {
    job_with_a_bad_row(scene);
    scene.write("job.yml", read(scene, "job.yml").replacen('{', r#"{"strict":true,"#, 1));
    scene.run("run job.yml").exits(1).says("the row whose seq is 2");
    assert_eq!((scene.count("t_a"), &*read(scene, "out/t_a")), (3, "[1]\n"));
    scene.sql("UPDATE t_a SET value = '[2]' WHERE seq = 2");
    scene.run("run job.yml").loaded(0);
    assert_eq!(read(scene, "out/t_a"), "[1]\n[2]\n[3]\n");
}

fn a_replayed_reject_reaches_the_file(scene: &Scene) {
    create(scene, "t", "id integer");
    scene.write("in.jsonl", ids(1..2) + r#"{"id":2,"note":"x"}"#);
    job(scene, "t", json!({}));
    scene.run("run job.yml").loaded_and_rejected(1, 1);
    scene.sql("ALTER TABLE t ADD COLUMN note text");
    scene.run("rejects replay").loaded(1);
    assert_eq!(read(scene, "out/t"), "1\t1\n2\t2\tx\n");
}

/// Loads these ids after those that are in `in.jsonl`.
fn load(scene: &Scene, more: Range<u32>) -> Outcome {
    scene.append("in.jsonl", ids(more));
    scene.run("run job.yml")
}

fn a_table_that_starts_over_stops_the_job_until_its_cursor_file_is_deleted(scene: &Scene) {
    create(scene, "t", "id integer");
    job(scene, "t", json!({}));
    let empty = || match scene.dialect() {
        Dialect::Sqlite => scene.sql("DELETE FROM t"),
        Dialect::Postgres => scene.sql("TRUNCATE t RESTART IDENTITY"),
    };
    load(scene, 10..12).loaded(2);
    // As a reboot would, which must not double the file.
    fs::remove_file(scene.path("out/t.seq")).unwrap();
    load(scene, 12..13).loaded(1);
    empty();
    load(scene, 20..22).exits(1).says("has started over").says("delete out/t.seq");
    fs::remove_file(scene.path("out/t.seq")).unwrap();
    scene.run("run job.yml").exits(0).says("starts over");
    assert_eq!(read(scene, "out/t"), "1\t10\n2\t11\n3\t12\n1\t20\n2\t21\n");

    empty();
    ["out/t", "out/t.seq"].iter().for_each(|it| fs::remove_file(scene.path(it)).unwrap());
    load(scene, 30..31).loaded(1);
    assert_eq!(read(scene, "out/t"), "1\t30\n");
}

#[test]
fn a_restarted_serial_is_noticed_after_it_has_passed_the_cursor() {
    let scene = Scene::postgres();
    create(&scene, "t", "id integer");
    job(&scene, "t", json!({}));
    load(&scene, 10..12).loaded(2);
    scene.sql("ALTER SEQUENCE t_seq_seq RESTART 5");
    load(&scene, 12..13).loaded(1);
    scene.sql("DELETE FROM t WHERE seq = 5");
    load(&scene, 13..14).loaded(1);
    scene.sql("TRUNCATE t RESTART IDENTITY");
    load(&scene, 20..40).exits(1).says("has started over");
    assert_eq!(read(&scene, "out/t"), "1\t10\n2\t11\n5\t12\n6\t13\n");
}

fn rows_with_equal_cursors_are_not_split_by_a_page(scene: &Scene) {
    scene.write("in.jsonl", lines(0..2100, |at| format!(r#"{{"id":{}}}"#, at / 300)));
    job(scene, "t", json!({"cursor": "id"}));
    scene.run("run job.yml").loaded(2100);
    assert_same_lines(&read(scene, "out/t"), &lines(0..2100, |at| (at / 300).to_string()));
}

fn a_tables_name_cannot_steer_the_path(scene: &Scene) {
    scene.write("in.jsonl", r#"{"id":1,"name":"../up"}"#);
    job(scene, "{{ name }}", json!({"cursor": "id"}));
    scene.run("run job.yml").loaded(1);
    assert_eq!(read(scene, "out/%2E.%2Fup"), "1\t../up\n");
    assert!(!scene.path("up").exists());
}

fn kills_leave_the_file_equal_to_the_table(scene: &Scene) {
    create(scene, "t", "id integer");
    job(scene, "t", json!({}));
    let mut rng = fastrand::Rng::with_seed(5);
    for round in 0..20 {
        scene.append("in.jsonl", ids(round * 500..(round + 1) * 500));
        let (before, mut running) = (length(scene, "out/t"), scene.rowfeed("run job.yml").spawn());
        if round % 2 == 0 {
            while length(scene, "out/t") <= before && !running.has_ended() {}
        } else {
            std::thread::sleep(Duration::from_millis(rng.u64(..120)));
        }
        running.kill();
    }
    scene.run("run job.yml").exits(0);
    assert_eq!(scene.count("t"), 10_000);
    let rows = scene.sql("SELECT seq, id FROM t ORDER BY seq").replace('|', "\t") + "\n";
    assert_same_lines(&read(scene, "out/t"), &rows);
    assert_eq!(read(scene, "out/t.seq"), scene.sql("SELECT max(seq) FROM t"));
}

#[test]
fn a_row_that_commits_late_with_a_lower_serial_is_waited_for() {
    let scene = Scene::postgres();
    create(&scene, "t", "id integer");
    let mut other = Session::start(&mut scene.database().psql());
    other.run("BEGIN; INSERT INTO t (id) VALUES (10)");
    scene.write("in.jsonl", ids(20..21));
    job(&scene, "t", json!({}));
    let mut running = scene.rowfeed("run job.yml").spawn();
    running.wait_until("say why it waits", |it| it.stderr().contains("may still add earlier rows"));
    assert!(!scene.path("out/t").exists());
    other.run("COMMIT");
    running.wait().loaded(1);
    assert_eq!(read(&scene, "out/t"), "1\t10\n2\t20\n");
}

#[test]
fn a_role_that_may_only_insert_and_select_exports_a_table_in_another_schema() {
    let scene = Scene::postgres();
    let role = format!("{}_loader", scene.database().name());
    scene.sql(&format!(
        "CREATE ROLE {role} LOGIN; CREATE SCHEMA s; GRANT ALL ON SCHEMA s TO {role}"
    ));
    create(&scene, "s.t", "at timestamp, ok boolean, tags text[], data bytea DEFAULT '\\x00ff'");
    scene.sql(&format!(
        "GRANT INSERT, SELECT ON s.t TO {role}; GRANT USAGE ON s.t_seq_seq TO {role}"
    ));
    scene.write("in.jsonl", r#"{"at":"2013-04-30T01:23:45Z","ok":true,"tags":["a","b"]}"#);
    job(&scene, "s.t", json!({}));
    scene.run(&format!("run job.yml --to {}", scene.database().url_as(&role))).loaded(1);
    assert_eq!(read(&scene, "out/s.t"), "1\t2013-04-30 01:23:45\tt\t{a,b}\t\\\\x00ff\n");
}

#[test]
fn a_rotated_mirror_gets_only_new_rows() {
    let scene = Scene::sqlite();
    job(&scene, "t", json!({"cursor": "id"}));
    scene.write("in.jsonl", ids(1..3));
    scene.run("run job.yml").loaded(2);
    fs::rename(scene.path("out/t"), scene.path("out/t.1")).unwrap();
    scene.append("in.jsonl", ids(3..4));
    scene.run("run job.yml").loaded(1);
    assert_eq!([read(&scene, "out/t.1"), read(&scene, "out/t")], ["1\n2\n", "3\n"]);
}

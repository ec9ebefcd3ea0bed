//! `td connector`.

use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::json;

use super::{ENCODINGS, link, pack, write_lamps};
use crate::support::{Scene, on_every_database};

on_every_database!(append_adds_new_files, replace_drops_old_columns_and_truncate_keeps_them);

const MAPS: (&str, &str) = ENCODINGS[0];
const ISSUE: &str = "td connector:issue job.yml --database public --table lamps";

const TABLE: &str = r#"+---------+------------------------+--------------+---------------------------+
| id:long | name:string            | price:double | sold:timestamp            |
+---------+------------------------+--------------+---------------------------+
| 1       | "Desk lamp"            | 24.5         | "2024-05-01 00:00:00 UTC" |
| 2       | "Floor lamp, 6\" base" | 80.0         | "2024-05-02 00:00:00 UTC" |
| 3       | nil                    | 7.25         | "2024-05-03 00:00:00 UTC" |
| 12345   | "Lantern"              | 19.99        | "2024-05-04 00:00:00 UTC" |
+---------+------------------------+--------------+---------------------------+
"#;

#[test]
fn all_four_encodings_preview_and_load_alike() {
    for encodings in ENCODINGS {
        let scene = Scene::sqlite();
        write_lamps(&scene, encodings, "{mode: append}");
        let td = link(&scene, "td");
        assert_eq!(scene.command(&td, "connector:preview job.yml").run().exits(0).stdout, TABLE);

        let issue = "connector:issue job.yml --database rowfeed --table lamps --time-column sold \
                     --auto-create-table --wait";
        let outcome = scene.command(&td, issue).env_remove("ROWFEED_TO").run();
        assert_eq!(outcome.loaded(4).stdout, "Status     : success\n");
        assert_eq!(
            scene.sql("SELECT * FROM lamps"),
            "1|Desk lamp|24.5|2024-05-01 00:00:00|1714521600\n\
             2|Floor lamp, 6\" base|80.0|2024-05-02 00:00:00|1714608000\n\
             3|NULL|7.25|2024-05-03 00:00:00|1714694400\n\
             12345|Lantern|19.99|2024-05-04 00:00:00|1714780800"
        );
    }
}

#[test]
fn previews_in_other_layouts() {
    let scene = Scene::sqlite();
    write_lamps(&scene, MAPS, "{}");
    let preview = |format| scene.run(&format!("td connector:preview job.yml -f {format}")).stdout;
    assert!(preview("csv").contains("\n3,nil,7.25,\"\"\"2024-05-03 00:00:00 UTC\"\"\"\n"));
    assert!(preview("tsv").starts_with("id:long\tname:string\tprice:double\tsold:timestamp\n1\t"));
    let rows: serde_json::Value = serde_json::from_str(&preview("json")).unwrap();
    assert_eq!(rows[3]["name:string"], "\"Lantern\"");
}

#[test]
fn with_a_target_the_database_is_a_schema() {
    let scene = Scene::postgres();
    write_lamps(&scene, MAPS, "{}");
    let issue = "td connector:issue job.yml --database shop --table lamps --auto-create-table";
    scene.run(issue).loaded(4);
    assert_eq!(scene.count("shop.lamps"), 4);
    assert!(!scene.path("shop.db").exists());
}

#[test]
fn a_database_is_never_a_path() {
    let scene = Scene::sqlite();
    write_lamps(&scene, MAPS, "{}");
    fs::create_dir(scene.path("sub")).unwrap();
    for name in ["sub/shop", "./shop", ".", ""] {
        let issue = scene.rowfeed("td connector:issue job.yml --table t --auto-create-table");
        let issue = issue.args(["--database", name]).env_remove("ROWFEED_TO");
        issue.run().exits(2).says("--database takes a name");
    }
    assert!(!scene.path("sub/shop.db").exists() && !scene.path("shop.db").exists());
}

#[test]
fn the_commands_that_a_load_suggests_work() {
    let scene = Scene::sqlite();
    write_lamps(&scene, MAPS, "{}");
    scene.append("lamps.bin", pack(&[json!({"id": "many"})]));
    let run = |command: &str| scene.rowfeed(command).env_remove("ROWFEED_TO").run();
    let issue = format!("{ISSUE} --auto-create-table");
    let stderr = run(&issue).stderr;
    let (list, _) = stderr.split_once("`rowfeed ").unwrap().1.split_once('`').unwrap();
    run(list).says(r#"{"id":"many"}"#);
    run(&issue).loaded(0).says("--again");
    run(&format!("{issue} --again")).loaded_and_rejected(4, 1);
}

#[test]
fn a_table_is_created_only_on_request() {
    let scene = Scene::sqlite();
    write_lamps(&scene, MAPS, "{}");
    scene.run(&format!("{ISSUE} -w")).says("there is no table lamps").says("Status     : error");
    assert!(scene.tables().is_empty());
}

#[test]
fn without_a_source_time_is_the_start_of_the_job() {
    let scene = Scene::sqlite();
    write_lamps(&scene, MAPS, "{}");
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let before = now();
    scene.run(&format!("{ISSUE} --auto-create-table")).loaded(4);
    let time = scene.sql("SELECT DISTINCT time FROM lamps").parse().unwrap();
    assert!((before..=now()).contains(&time));
}

#[test]
fn a_remote_input_needs_from() {
    let scene = Scene::sqlite();
    write_lamps(&scene, MAPS, "{}");
    let job = fs::read_to_string(scene.path("job.yml")).unwrap();
    scene.write("job.yml", job.replace("type: file", "type: s3\n  bucket: exports"));
    scene.run("td connector:preview job.yml").exits(2).says("s3").says("--from");
    assert_eq!(scene.run("td connector:preview job.yml --from lamps.bin").stdout, TABLE);
    scene.run(&format!("{ISSUE} --auto-create-table --from lamps.bin")).loaded(4);
}

fn append_adds_new_files(scene: &Scene) {
    write_lamps(scene, MAPS, "{mode: append, time_column: id}");
    scene.sql("CREATE TABLE lamps (id bigint, time bigint)");
    scene.run(ISSUE).loaded(4);
    scene.write("lamps.bin.2", pack(&[json!({"id": 5, "name": "Torch"})]));
    scene.run(ISSUE).loaded(1);
    assert_eq!(scene.columns("lamps"), "id,time,name,price,sold");
    assert_eq!(scene.sql("SELECT time FROM lamps ORDER BY id"), "1\n2\n3\n5\n12345");
}

fn replace_drops_old_columns_and_truncate_keeps_them(scene: &Scene) {
    scene.sql("CREATE TABLE lamps (id bigint, colour text); INSERT INTO lamps VALUES (99, 'red')");
    for (mode, columns) in
        [("truncate", "id,colour,name,price,sold,time"), ("replace", "id,name,price,sold,time")]
    {
        write_lamps(scene, MAPS, &format!("{{mode: {mode}}}"));
        scene.run(ISSUE).loaded(4);
        assert_eq!(scene.columns("lamps"), columns);
        assert_eq!(scene.sql("SELECT id FROM lamps ORDER BY id"), "1\n2\n3\n12345");
    }
}

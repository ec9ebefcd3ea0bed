//! `embulk`, and the SQL outputs.

use serde_json::json;

use super::{ENCODINGS, lamp_job, link, pack, write_lamps};
use crate::support::{Dialect, Scene, on_every_database};

on_every_database!(each_mode_meets_old_rows_in_its_own_way, a_missing_key_is_absent);

const MAPS: (&str, &str) = ENCODINGS[0];

/// An `out:` that names the scene's database in Embulk's own keys.
fn out(scene: &Scene, mode: &str) -> String {
    let connection = match scene.dialect() {
        Dialect::Sqlite => "type: jdbc, url: 'jdbc:sqlite:rowfeed.db'".to_owned(),
        Dialect::Postgres => {
            let (port, name) = (scene.database().port(), scene.database().name());
            format!(
                "type: postgresql, host: 127.0.0.1, port: {port}, user: postgres, database: {name}"
            )
        }
    };
    format!("{{{connection}, table: lamps, mode: {mode}}}")
}

fn each_mode_meets_old_rows_in_its_own_way(scene: &Scene) {
    for (mode, expected, keeps_columns) in [
        ("insert", "1|Desk lamp\n1|Old\n99|Other", true),
        ("insert_direct", "1|Desk lamp\n1|Old\n99|Other", true),
        ("truncate_insert", "1|Desk lamp", true),
        ("merge, merge_keys: [id]", "1|Desk lamp\n99|Other", true),
        ("merge_direct, merge_keys: [id]", "1|Desk lamp\n99|Other", true),
        ("replace", "1|Desk lamp", false),
    ] {
        scene.sql(
            "DROP TABLE IF EXISTS lamps; DROP TABLE IF EXISTS rowfeed_positions;
             CREATE TABLE lamps (id bigint, name text, price float, sold timestamptz, colour text);
             INSERT INTO lamps (id, name) VALUES (1, 'Old'), (99, 'Other')",
        );
        write_lamps(scene, MAPS, &out(scene, mode));
        scene.rowfeed("embulk run job.yml").env_remove("ROWFEED_TO").run().loaded(4);
        let rows = scene.sql("SELECT id, name FROM lamps WHERE id IN (1, 99) ORDER BY 1, 2");
        assert_eq!(rows, expected, "{mode}");
        assert_eq!(scene.count("lamps WHERE id NOT IN (1, 99)"), 3, "{mode}");
        assert_eq!(scene.columns("lamps").ends_with("colour"), keeps_columns, "{mode}");
    }
}

fn a_missing_key_is_absent(scene: &Scene) {
    scene
        .sql("CREATE TABLE lamps (id bigint, name text DEFAULT 'unnamed', price float, sold date)");
    let maps =
        [json!({"id": 1, "name": "Torch"}), json!({"id": 2}), json!({"id": 3, "name": null})];
    let arrays = [json!([1, "Torch"]), json!([2]), json!([3, null])];
    for (row, rows) in [("map", maps), ("array", arrays)] {
        scene.write("lamps.bin", pack(&rows));
        scene.write("job.yml", lamp_job(("sequence", row), &out(scene, "truncate_insert")));
        scene.run("embulk run job.yml").loaded(3);
        assert_eq!(scene.sql("SELECT name FROM lamps ORDER BY id"), "Torch\nunnamed\nNULL");
    }
}

#[test]
fn previews_as_embulk_does() {
    let scene = Scene::sqlite();
    write_lamps(&scene, MAPS, "{type: bigquery}");
    let table = r#"+---------+---------------------+--------------+-------------------------+
| id:long |         name:string | price:double |          sold:timestamp |
+---------+---------------------+--------------+-------------------------+
|       1 |           Desk lamp |         24.5 | 2024-05-01 00:00:00 UTC |
|       2 | Floor lamp, 6" base |         80.0 | 2024-05-02 00:00:00 UTC |
|       3 |                     |         7.25 | 2024-05-03 00:00:00 UTC |
|  12,345 |             Lantern |        19.99 | 2024-05-04 00:00:00 UTC |
+---------+---------------------+--------------+-------------------------+
"#;
    assert_eq!(scene.command(&link(&scene, "embulk"), "preview job.yml").run().stdout, table);
    assert!(!scene.path("rowfeed.db").exists());

    scene.write("lamps.bin", "");
    scene.run("embulk preview job.yml").exits(1).says("has no row");
}

#[test]
fn previews_every_type_after_the_filters() {
    let scene = Scene::sqlite();
    scene
        .write("a.csv", "-1234567,NaN,true,2024-05-01 10:00:00.1234 +0900,\"{\"\"a\"\":[1]}\",x\n");
    let job = "
in:
  type: file
  path_prefix: a.csv
  parser:
    type: csv
    columns:
      - {name: n, type: long}
      - {name: x, type: double}
      - {name: ok, type: boolean}
      - {name: at, type: timestamp}
      - {name: doc, type: json}
      - {name: junk, type: string}
filters:
  - {type: remove_columns, remove: [junk]}
  - {type: rename, columns: {n: count}}
  - {type: add_time, to_column: {name: time, type: long}, from_column: {name: at}}";
    scene.write("job.yml", job);
    let rows = r#"*************************** 1 ***************************
count (     long) : -1,234,567
    x (   double) : NaN
   ok (  boolean) : true
   at (timestamp) : 2024-05-01 01:00:00.123400 UTC
  doc (     json) : {"a":[1]}
 time (     long) : 1,714,525,200
"#;
    assert_eq!(scene.run("embulk preview -G job.yml").exits(0).stdout, rows);
}

#[test]
fn takes_up_after_the_last_file_that_embulk_loaded() {
    let scene = Scene::sqlite();
    write_lamps(&scene, MAPS, &out(&scene, "insert"));
    scene.write("lamps.bin.2", pack(&[json!({"id": 5})]));
    scene.write("diff.yml", "in: {last_path: lamps.bin}\nout: {}\n");
    scene.run("embulk run job.yml -c diff.yml").loaded(1);
    scene.run("embulk run job.yml -c diff.yml").loaded(0);
    scene.run("embulk run job.yml -c none-yet.yml").loaded(4);

    write_lamps(&scene, MAPS, &out(&scene, "replace"));
    scene.run("embulk run job.yml -c diff.yml").exits(2).says("--config-diff");
    assert_eq!(scene.count("lamps"), 5);
}

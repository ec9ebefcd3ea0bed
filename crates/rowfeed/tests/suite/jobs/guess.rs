//! What `guess` writes must run, and load what `load` does.

use std::fs;

use serde_json::json;

use super::{ENCODINGS, contents, lamps, pack, write_lamps};
use crate::support::{Scene, lines};

const SEED: &str = "in: {type: file, path_prefix: lamps.}\nout: {type: sqlite3, database: rowfeed.db, table: lamps}\n";

fn files() -> Vec<(&'static str, Vec<u8>)> {
    let spreadsheet = "Sales in May\r\n\r\nid;price;sold;zip\r\n1;1.024,50;13/05/2024;01234\r\n2;7,25;03/05/2024;\r\n";
    vec![
        ("lamps.csv", "id,name,sold\n1,\"Desk, oak\",2024-05-01T10:00:00Z\n2,,\n".into()),
        ("lamps.txt", spreadsheet.into()),
        ("lamps.dat", "id|price|sold\n1|24.5|2024-05-01\n2|7.25|2024-05-02\n".into()),
        ("lamps.tsv", "id\tname\tlit\n1\tDesk lamp\ttrue\n2\tTorch\tfalse\n".into()),
        ("lamps.ltsv", "id:1\tname:Desk lamp\nid:2\tprice:7.25\n".into()),
        ("lamps.jsonl", lines(lamps(), |lamp| lamp.to_string()).into()),
        ("lamps.json", json!([{"id": 1, "tags": ["a"], "no": null}, {"id": 2}]).to_string().into()),
        ("lamps.msgpack", pack(&lamps())),
        ("lamps.mpk", pack(&[lamps().into()])),
    ]
}

#[test]
fn a_guessed_job_loads_the_same_rows_as_load() {
    for (name, bytes) in files() {
        let [loaded, guessed] = [Scene::sqlite(), Scene::sqlite()];
        [&loaded, &guessed].iter().for_each(|scene| scene.write(name, &bytes));
        loaded.run(&format!("load {name}")).exits(0);
        guessed.write("job.yml", &guessed.run(&format!("guess {name}")).exits(0).stdout);
        guessed.run("run job.yml").exits(0);
        assert!(loaded.count("lamps") >= 2, "{name}");
        assert_eq!(contents(&guessed), contents(&loaded), "{name}");
    }
}

#[test]
fn embulk_finds_all_four_msgpack_encodings() {
    for (file, row) in ENCODINGS {
        let scene = Scene::sqlite();
        write_lamps(&scene, (file, row), "{}");
        scene.write("seed.yml", SEED);
        let outcome = scene.run("embulk guess -g msgpack seed.yml -o guessed.yml");
        outcome.exits(0).says(&format!("file_encoding: {file}\n    row_encoding: {row}\n"));
        scene.run("embulk run guessed.yml").loaded(4);
        assert_eq!(
            scene.columns("lamps"),
            if row == "map" { "id,name,price,sold" } else { "c0,c1,c2,c3" }
        );
        assert_eq!(
            scene.sql("SELECT * FROM lamps LIMIT 1"),
            "1|Desk lamp|24.5|2024-05-01 00:00:00"
        );
    }
}

#[test]
fn nested_values_and_stray_rows_do_not_mislead_it() {
    let (map, pair) = (json!({"id": 1}), json!([1, 2]));
    for (top, file, row) in [
        (vec![json!([map, 1]), json!([map, 2])], "sequence", "array"),
        (vec![json!([pair, "a"]), json!([pair, "b"])], "sequence", "array"),
        (vec![json!([1, "only"])], "sequence", "array"),
        (vec![json!([map, null, map])], "array", "map"),
        (vec![json!([map])], "array", "map"),
        (vec![json!([pair, null, pair])], "array", "array"),
    ] {
        let scene = Scene::sqlite();
        scene.write("lamps.bin", pack(&top));
        scene.write("seed.yml", SEED);
        let expected = format!("file_encoding: {file}\n    row_encoding: {row}\n");
        scene.run("embulk guess seed.yml").says(&expected);
    }
}

#[test]
fn embulks_guess_reads_every_row() {
    for (name, bytes) in files().into_iter().filter(|(name, _)| !name.ends_with("ltsv")) {
        let scene = Scene::sqlite();
        scene.write(name, bytes);
        scene.write("seed.yml", SEED);
        scene.run("embulk guess seed.yml -o guessed.yml").exits(0);
        let records = scene.run(&format!("load {name} --to -")).json_lines().len();
        scene.run("embulk run guessed.yml").loaded(records as u64);
        if name == "lamps.txt" {
            let first = scene.sql("SELECT * FROM lamps LIMIT 1");
            assert_eq!(first, "1|1.024,50|2024-05-13 00:00:00|01234");
        }
    }
}

#[test]
fn embulks_guess_tells_a_missing_header_or_is_told_of_it() {
    for (data, parser) in [("1,24.5\n2,7.25\n", "{}"), ("a,b\nc,d\n", "{skip_header_lines: 0}")] {
        let scene = Scene::sqlite();
        scene.write("lamps.csv", data);
        scene.write("seed.yml", SEED.replace("lamps.}", &format!("lamps., parser: {parser}}}")));
        scene.run("embulk guess seed.yml -o guessed.yml").exits(0);
        scene.run("embulk run guessed.yml").loaded(2);
        assert_eq!(scene.columns("lamps"), "c0,c1");
    }
}

#[test]
fn td_keeps_the_file_that_it_replaces() {
    let scene = Scene::sqlite();
    write_lamps(&scene, ENCODINGS[0], "{}");
    scene.write("seed.yml", "type: file\npath_prefix: lamps.bin\n");
    scene.write("config.yml", "old");
    scene
        .run("td connector:guess seed.yml")
        .says("Guessed configuration:")
        .says("Created config.yml");
    assert_eq!(fs::read_to_string(scene.path("config.yml.0")).unwrap(), "old");

    scene.run("td connector:guess seed.yml -o config.json").exits(0);
    assert!(fs::read_to_string(scene.path("config.json")).unwrap().starts_with('{'));
    let preview = |file| scene.run(&format!("td connector:preview {file}")).exits(0).stdout.clone();
    assert_eq!(
        [preview("config.yml"), preview("config.json")],
        [preview("job.yml"), preview("job.yml")]
    );
}

//! Each form's exact bytes, on standard output and in a file.

use std::path::Path;

use super::{ids, read};
use crate::support::{Scene, binary};

const INPUT: &str = r#"{"id":1,"text":"a,\"b\"","none":null,"nested":{"k":[1.5,true]}}
{"id":2,"text":"","none":null,"nested":[]}
"#;

fn scene() -> Scene {
    let scene = Scene::sqlite();
    scene.write("in.jsonl", INPUT);
    scene
}

#[test]
fn the_extension_or_the_flag_chooses_the_form() {
    let csv = r#"id,text,none,nested
1,"a,""b""",,"{""k"":[1.5,true]}"
2,"",,[]
"#;
    let tsv = "id\ttext\tnone\tnested\n\
               1\t\"a,\"\"b\"\"\"\t\t\"{\"\"k\"\":[1.5,true]}\"\n\
               2\t\"\"\t\t[]\n";
    let ltsv = "id:1\ttext:a,\"b\"\tnone:\tnested:{\"k\":[1.5,true]}\n\
                id:2\ttext:\tnone:\tnested:[]\n";
    let scene = scene();
    for (form, expected) in [("json", INPUT), ("csv", csv), ("tsv", tsv), ("ltsv", ltsv)] {
        scene.run(&format!("load in.jsonl --to file://new/out.{form}")).loaded(2);
        assert_eq!(read(&scene, &format!("new/out.{form}")), expected);
        let printed = scene.run(&format!("load in.jsonl --to - --write-as {form}"));
        assert_eq!(printed.loaded(2).stdout, expected);
    }
}

#[test]
fn msgpack_gives_the_records_back() {
    let scene = scene();
    scene.run("load in.jsonl --to file://out.msgpack").loaded(2);
    assert!(std::fs::read(scene.path("out.msgpack")).unwrap().starts_with(b"\x84\xa2id\x01"));
    assert_eq!(scene.run("load out.msgpack --to -").loaded(2).stdout, INPUT);
}

#[test]
fn log_and_tagged_lines_are_in_local_time() {
    let scene = Scene::sqlite();
    scene.write("in.jsonl", ids(1..2));
    let step =
        r#"SELECT *, 'app.web' AS "@tag", to_timestamp(1704132245.25) AS "@time" FROM input"#;
    for (form, line) in [
        ("log", "2024-01-02 03:04:05.250000000 +0900 app.web: {\"id\":1}\n"),
        ("tagged", "2024-01-02T03:04:05+09:00\tapp.web\t{\"id\":1}\n"),
    ] {
        let job =
            serde_json::json!({"from": "in.jsonl", "to": "-", "write_as": form, "steps": [step]});
        scene.write("job.yml", job.to_string());
        let printed = scene.rowfeed("run job.yml").env("TZ", "Asia/Tokyo").run();
        assert_eq!(printed.loaded(1).stdout, line);
    }
}

#[test]
fn a_field_outside_the_header_is_a_reject() {
    let scene = Scene::sqlite();
    scene.write("in.jsonl", "{\"a\":1,\"b\":2}\n{\"c\":3,\"a\":4}\n{\"b\":5}\nbroken\n");
    scene.run("load in.jsonl --to file://out.csv").loaded_and_rejected(2, 2);
    assert_eq!(read(&scene, "out.csv"), "a,b\n1,2\n,5\n");
    let rejects = read(&scene, "out.csv.rejects.jsonl");
    let [first, second] = rejects.lines().collect::<Vec<_>>()[..] else { panic!("{rejects}") };
    assert!(first.contains("has no such column") && second.contains("broken"), "{rejects}");

    scene.run("load in.jsonl --to file://all.csv --extra ignore").loaded_and_rejected(3, 1);
    assert_eq!(read(&scene, "all.csv"), "a,b\n1,2\n4,\n,5\n");
    let printed = scene.run("load in.jsonl --to - --write-as csv");
    assert_eq!(printed.loaded_and_rejected(2, 2).stdout, "a,b\n1,2\n,5\n");
}

#[test]
fn the_first_row_gives_the_columns_however_many_cores_encode() {
    let scene = Scene::sqlite();
    scene.write("in.jsonl", "{\"note\":\"x\",\"id\":0}\n".to_owned() + &ids(1..300_000));
    scene.run("load in.jsonl --to file://out.csv").loaded(300_000);
    assert!(read(&scene, "out.csv").starts_with("note,id\nx,0\n,1\n"));
}

#[test]
fn columns_come_from_an_existing_header_or_from_the_job() {
    let scene = Scene::sqlite();
    scene.write("in.jsonl", "{\"a\":1}\n{\"a\":2,\"b\":3}\n");
    scene.write("old.csv", "\u{feff}b,a\r\n8,9");
    scene.run("load in.jsonl --to file://old.csv").loaded(2);
    assert_eq!(read(&scene, "old.csv"), "\u{feff}b,a\r\n8,9\n,1\n3,2\n");

    scene.write("job.yml", "from: in.jsonl\ncolumns: [a, b, c]\n");
    scene.run("run job.yml --to file://new.csv").loaded(2);
    assert_eq!(read(&scene, "new.csv"), "a,b,c\n1,,\n2,3,\n");
    scene.write("other.csv", "a,b\n");
    scene.run("run job.yml --to file://other.csv").exits(1).says("no column \"c\"");
    assert_eq!(read(&scene, "other.csv"), "a,b\n");
}

#[test]
fn null_counts_rows_and_keeps_nothing() {
    let scene = scene();
    assert_eq!(scene.run("load in.jsonl --to null:").loaded(2).stdout, "");
    scene.run("load in.jsonl --to null:").loaded(2);
}

#[test]
fn a_closed_pipe_ends_the_job_quietly() {
    let scene = Scene::sqlite();
    scene.write("in.jsonl", ids(0..200_000));
    let pipeline = scene.command(Path::new("sh"), r#"-c '"$0" load in.jsonl --to - | head -1'"#);
    let outcome = pipeline.args([binary()]).run();
    assert_eq!(outcome.never_says("Broken pipe").never_says("panicked").stdout, ids(0..1));
}

#[test]
fn a_path_that_cannot_be_kept_as_promised_is_refused() {
    let scene = scene();
    scene.write("folder/file", "");
    scene.run("load in.jsonl --to file://out.csv.gz").exits(2).says("does not write .gz");
    scene.run("load in.jsonl --to file://folder").exits(2).says("not a regular file");
    scene.run("load in.jsonl --to file://").exits(2);
    scene.run("load in.jsonl --to file://out.csv --extra add").exits(2);
}

#[test]
fn preview_and_check_touch_no_file() {
    let scene = scene();
    scene.run("preview in.jsonl --to file://new/out.csv").exits(0).says("nested");
    scene.run("check in.jsonl --to file://new/out.csv").exits(0);
    assert!(!scene.path("new").exists());
}

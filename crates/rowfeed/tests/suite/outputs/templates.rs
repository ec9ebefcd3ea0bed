//! Files that are named after their records.

use std::fs;
use std::path::Path;

use serde_json::json;

use super::{ids, read};
use crate::support::{Scene, binary, lines};

#[test]
fn each_day_gets_a_file_with_one_header() {
    let scene = Scene::sqlite();
    let row = |(id, day)| format!(r#"{{"id":{id},"at":"2024-03-0{day}T10:00:00Z"}}"#);
    let load = r#"load in.jsonl --to 'file://logs/{{ at | strftime("%Y/%m%d") }}.csv'"#;
    scene.write("in.jsonl", lines([(1, 1), (2, 2), (3, 1)], row));
    scene.run(load).loaded(3);
    scene.append("in.jsonl", lines([(4, 2)], row));
    scene.run(load).loaded(1);
    for (day, ids) in [(1, [1, 3]), (2, [2, 4])] {
        let rows = lines(ids, |id| format!("{id},2024-03-0{day}T10:00:00Z"));
        assert_eq!(read(&scene, &format!("logs/2024/030{day}.csv")), format!("id,at\n{rows}"));
    }
}

#[test]
fn a_record_cannot_steer_a_path_out_of_its_folder_or_stop_the_job() {
    let scene = Scene::sqlite();
    let (absolute, long) = (scene.path("escaped").display().to_string(), "x".repeat(256));
    let good = ["good", "deep/er"];
    let bad = ["../escaped", "deep/../../escaped", &absolute, ".hidden", "a\0b", &long, ""];
    let clashing = ["good/below", "deep", "x.rejects.jsonl"];
    let names = [&good[..], &bad, &clashing].concat();
    scene.write("in.jsonl", lines(names, |name| json!({"name": name}).to_string()));
    let load = "load in.jsonl --to 'file://out/{{ name }}'";
    scene.run(load).loaded_and_rejected(2, 10);
    scene.run(&format!("{load} --again")).loaded_and_rejected(2, 10);
    assert!(!scene.path("escaped").exists());
    assert_eq!(read(&scene, "out/deep/er"), "{\"name\":\"deep/er\"}\n".repeat(2));
}

#[test]
fn a_run_creates_only_so_many_files() {
    let scene = Scene::sqlite();
    scene.write("in.jsonl", ids(0..5) + &ids(0..1));
    scene.write("out/4.jsonl", "");
    let outcome = scene.run("load in.jsonl --to 'file://out/{{ id }}.jsonl' --max-tables 2");
    outcome.loaded_and_rejected(4, 2).says("--max-tables");
    assert_eq!(read(&scene, "out/0.jsonl"), ids(0..1).repeat(2));
    assert!(!scene.path("out/2.jsonl").exists());
}

#[test]
fn many_files_need_few_descriptors() {
    let scene = Scene::sqlite();
    scene.write("in.jsonl", ids(0..150));
    let script = r#"ulimit -n 40; exec "$0" load in.jsonl --to 'file://out/{{ id }}.jsonl'"#;
    scene.command(Path::new("sh"), "-c").args([script]).args([binary()]).run().loaded(150);
    for id in 0..150 {
        let path = scene.path(&format!("out/{id}.jsonl"));
        assert_eq!(fs::read_to_string(path).unwrap(), ids(id..id + 1));
    }
}

//! Damaged msgpack files.

use serde_json::json;

use super::{ENCODINGS, lamp_job, lamps, pack, write_lamps};
use crate::support::Scene;

const OUT: &str = "{table: lamps}";

/// Loads the lamps with `damage` after them, which must be kept and reported at its offset.
#[track_caller]
fn load_with(damage: impl Fn(&str) -> Vec<u8>, reason: &str, rows_after: u64) {
    for (file, row) in ENCODINGS {
        let scene = Scene::sqlite();
        write_lamps(&scene, (file, row), OUT);
        let offset = scene.path("lamps.bin").metadata().unwrap().len();
        scene.append("lamps.bin", damage(row));
        let outcome = scene.run("run job.yml");
        outcome.says(&format!("lamps.bin:5 (byte {offset})")).says(reason);
        outcome.loaded_and_rejected(4 + rows_after, 1);
        assert_eq!(scene.sql("SELECT id FROM lamps LIMIT 4"), "1\n2\n3\n12345");
    }
}

fn torch(row: &str) -> Vec<u8> {
    pack(&[if row == "map" { json!({"id": 6, "name": "Torch"}) } else { json!([6, "Torch"]) }])
}

#[test]
fn a_truncated_file_loses_nothing_before_the_cut() {
    load_with(|row| torch(row).split_last().unwrap().1.to_vec(), "ends", 0);
}

#[test]
fn a_row_of_the_wrong_kind_costs_one_row() {
    let other_kind = |row: &str| torch(if row == "map" { "array" } else { "map" });
    load_with(|row| [other_kind(row), torch(row)].concat(), "the record is", 1);
    load_with(|row| [pack(&[json!(null)]), torch(row)].concat(), "the record is", 1);
}

#[test]
fn a_length_past_the_end_of_the_file_is_reported() {
    // A row whose first string claims 1 MiB.
    load_with(|_| b"\x91\xdb\x00\x10\x00\x00abc".to_vec(), "ends", 0);
}

#[test]
fn a_length_past_any_record_stops_the_job_with_all_before_it_loaded() {
    let scene = Scene::sqlite();
    let good = pack(&lamps());
    scene.write("job.yml", lamp_job(ENCODINGS[0], OUT));
    scene.write("lamps.bin", [&good[..], b"\x91\xdb\xff\xff\xff\xffabc"].concat());
    let place = format!("lamps.bin, byte {} (record 5)", good.len());
    scene.run("run job.yml").exits(1).says(&place).says("declares a length of 4294967295");
    assert_eq!(scene.count("lamps"), 4);
}

#[test]
fn a_value_that_does_not_convert_is_a_readable_reject() {
    let scene = Scene::sqlite();
    scene.write("job.yml", lamp_job(ENCODINGS[0], OUT));
    scene.write("lamps.bin", [pack(&lamps()), pack(&[json!({"id": "many"})])].concat());
    scene.run("run job.yml").loaded_and_rejected(4, 1).says("column \"id\"");
    scene.run("rejects list").says("\n    {\"id\":\"many\"}\n");
    let listed = &scene.run("rejects list --json").json_lines()[0];
    assert_eq!(listed["record_json"], json!({"id": "many"}));
    assert_eq!(listed["record_hex"], "81a26964a46d616e79");
}

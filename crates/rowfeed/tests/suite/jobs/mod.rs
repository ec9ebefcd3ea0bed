//! Job files of every kind, and the other tools' commands, through the real binary.

mod commands;
mod embulk;
mod examples;
mod guess;
mod listeners;
mod msgpack;
mod treasure_data;

use std::os::unix::fs::symlink;
use std::path::PathBuf;

use rmp::encode;
use serde_json::{Value, json};

use crate::support::{Scene, binary};

/// `file_encoding` and `row_encoding`.
const ENCODINGS: [(&str, &str); 4] =
    [("sequence", "map"), ("sequence", "array"), ("array", "map"), ("array", "array")];

const LAMP_COLUMNS: &str = "
      - {index: 0, name: id, type: long}
      - {index: 1, name: name, type: string}
      - {index: 2, name: price, type: double}
      - {index: 3, name: sold, type: timestamp, format: '%Y-%m-%d'}";

fn lamps() -> Vec<Value> {
    vec![
        json!({"id": 1, "name": "Desk lamp", "price": 24.5, "sold": "2024-05-01"}),
        json!({"id": 2, "name": "Floor lamp, 6\" base", "price": 80.0, "sold": "2024-05-02"}),
        json!({"id": 3, "name": null, "price": 7.25, "sold": "2024-05-03"}),
        json!({"id": 12345, "name": "Lantern", "price": 19.99, "sold": "2024-05-04"}),
    ]
}

/// Writes [`lamps`] to `lamps.bin`, and a job for them to `job.yml`.
fn write_lamps(scene: &Scene, (file, row): (&str, &str), out: &str) {
    let values = |lamp: Value| lamp.as_object().unwrap().values().cloned().collect();
    let rows = lamps().into_iter().map(|lamp| if row == "map" { lamp } else { values(lamp) });
    let top = if file == "array" { vec![rows.collect()] } else { rows.collect() };
    scene.write("lamps.bin", pack(&top));
    scene.write("job.yml", lamp_job((file, row), out));
}

fn lamp_job((file, row): (&str, &str), out: &str) -> String {
    format!(
        "in:
  type: file
  path_prefix: lamps.bin
  parser:
    type: msgpack
    file_encoding: {file}
    row_encoding: {row}
    columns:{LAMP_COLUMNS}
out: {out}
"
    )
}

/// The values as msgpack, back to back.
fn pack(values: &[Value]) -> Vec<u8> {
    let mut out = Vec::new();
    values.iter().for_each(|value| pack_into(&mut out, value));
    out
}

fn pack_into(out: &mut Vec<u8>, value: &Value) {
    match value {
        Value::Null => encode::write_nil(out).unwrap(),
        Value::Bool(bool) => encode::write_bool(out, *bool).unwrap(),
        Value::Number(number) => match number.as_i64() {
            Some(int) => _ = encode::write_sint(out, int).unwrap(),
            None => encode::write_f64(out, number.as_f64().unwrap()).unwrap(),
        },
        Value::String(text) => encode::write_str(out, text).unwrap(),
        Value::Array(items) => {
            encode::write_array_len(out, items.len() as u32).unwrap();
            items.iter().for_each(|item| pack_into(out, item));
        }
        Value::Object(members) => {
            encode::write_map_len(out, members.len() as u32).unwrap();
            for (name, value) in members {
                encode::write_str(out, name).unwrap();
                pack_into(out, value);
            }
        }
    }
}

/// Every table's name, columns and rows.
fn contents(scene: &Scene) -> Vec<(String, String, String)> {
    let of_table = |table: String| {
        let (columns, rows) = (scene.columns(&table), scene.sql(&format!("SELECT * FROM {table}")));
        (table, columns, rows)
    };
    scene.tables().into_iter().map(of_table).collect()
}

/// A link to the binary, under another tool's name.
fn link(scene: &Scene, name: &str) -> PathBuf {
    symlink(binary(), scene.path(name)).unwrap();
    scene.path(name)
}

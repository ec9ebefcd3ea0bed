//! Mappings over source columns, which the database runs.

mod inserts;
mod lowering;
mod merges;
mod pacing;

use crate::support::{Outcome, Scene};

/// The job's keys for JSON lines that each are the source column `j`.
const DOCUMENTS: &str = "format: json\nrows: whole\nsql: SELECT record AS j\n\
                         source_columns: [{name: j, type: json}]\n";

/// Writes `job.yml`, which loads the file `in` into `t` with these keys and this mapping.
fn job(scene: &Scene, keys: &str, mapping: &[(&str, &str)]) {
    let entry = |(column, value)| serde_json::json!({"column": column, "value": value});
    let mapping = serde_json::Value::from_iter(mapping.iter().copied().map(entry));
    scene.write("job.yml", format!("from: in\ntable: t\nmapping: {mapping}\n{keys}\n"));
}

/// Loads all of `input`, whatever was loaded before.
fn load(scene: &Scene, input: impl AsRef<[u8]>) -> Outcome {
    scene.write("in", input);
    scene.run("run job.yml --again")
}

fn table(definition: &str) -> Scene {
    with_table(Scene::postgres(), definition)
}

/// The table in PostgreSQL, and in Greenplum 6's dialect.
fn tables(definition: &str) -> [Scene; 2] {
    [table(definition), with_table(Scene::greenplum(), definition)]
}

fn with_table(scene: Scene, definition: &str) -> Scene {
    scene.sql(&format!("CREATE TABLE t ({definition})"));
    scene
}

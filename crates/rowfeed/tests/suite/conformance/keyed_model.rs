//! However records are batched, a keyed load ends as if they had been applied one by one.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::support::{Scene, in_every_dialect, lines};

in_every_dialect!(direct:
    dedupe_equals_the_model,
    upsert_equals_the_model,
    upsert_by_version_equals_the_model,
    refused_versions_leave_no_trace,
);

const DEFAULTS: [Option<i32>; 2] = [Some(0), None];

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Dedupe,
    Upsert,
    NewerBy,
}

struct Record {
    id: u8,
    version: u8,
    /// Absent, null or a number. The table refuses a negative one.
    cells: [Option<Option<i32>>; 2],
}

impl Record {
    fn random(random: &mut Rng, least: i32) -> Self {
        let cells = [(); 2].map(|()| match random.u8(..4) {
            0 => None,
            1 => Some(None),
            _ => Some(Some(random.i32(least..100))),
        });
        Self { id: random.u8(..40), version: random.u8(..6), cells }
    }

    fn json(&self) -> String {
        let mut object = serde_json::json!({"id": self.id, "version": self.version});
        for (name, cell) in ["a", "b"].into_iter().zip(self.cells) {
            cell.into_iter().for_each(|value| object[name] = value.into());
        }
        object.to_string()
    }
}

fn one_by_one(mode: Mode, records: &[Record]) -> String {
    let mut table: BTreeMap<u8, (u8, [Option<i32>; 2])> = BTreeMap::new();
    for record in records {
        let before = match table.get(&record.id) {
            Some(_) if mode == Mode::Dedupe => continue,
            Some((version, _)) if mode == Mode::NewerBy && *version > record.version => continue,
            Some((_, cells)) => *cells,
            None => DEFAULTS,
        };
        let after = [0, 1].map(|at| record.cells[at].unwrap_or(before[at]));
        if after.iter().flatten().all(|&number| number >= 0) {
            table.insert(record.id, (record.version, after));
        }
    }
    lines(table, |(id, (version, cells))| {
        let [a, b] = cells.map(|cell| cell.map_or("NULL".into(), |number| number.to_string()));
        format!("{id}|{version}|{a}|{b}")
    })
}

#[track_caller]
fn compare(scene: &Scene, mode: Mode, seed: u64, count: usize, least: i32) {
    let mut random = Rng::with_seed(seed);
    let records: Vec<_> = (0..count).map(|_| Record::random(&mut random, least)).collect();
    let flags = match mode {
        Mode::Dedupe => "dedupe",
        Mode::Upsert => "upsert",
        Mode::NewerBy => "upsert --newer-by version",
    };
    for runs in [1, 5] {
        let table = format!("t_{seed}_{runs}");
        scene.sql(&format!(
            "CREATE TABLE {table} (
               id int PRIMARY KEY, version int, a int DEFAULT 0 CHECK (a >= 0), b int CHECK (b >= 0))"
        ));
        for part in records.chunks(count / runs) {
            scene.append(&table, lines(part, Record::json));
            let outcome = scene.run(&format!("load {table} --mode {flags}"));
            assert!(matches!(outcome.code, Some(0 | 3)), "{outcome}");
        }
        let rows = scene.sql(&format!("SELECT * FROM {table} ORDER BY id"));
        assert_eq!(rows, one_by_one(mode, &records).trim_end(), "seed {seed} in {runs} runs");
    }
}

fn dedupe_equals_the_model(scene: &Scene) {
    compare(scene, Mode::Dedupe, 1, 150, -10);
}

fn upsert_equals_the_model(scene: &Scene) {
    compare(scene, Mode::Upsert, 2, 200, 0);
}

fn upsert_by_version_equals_the_model(scene: &Scene) {
    compare(scene, Mode::NewerBy, 3, 200, 0);
}

fn refused_versions_leave_no_trace(scene: &Scene) {
    compare(scene, Mode::Upsert, 4, 200, -10);
    compare(scene, Mode::NewerBy, 5, 200, -10);
}

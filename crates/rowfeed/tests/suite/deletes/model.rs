//! However writes and deletes are batched, a table ends as if they had come one by one.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::topic::{Pair, load, upsert};
use crate::support::{Scene, in_every_dialect, lines};

in_every_dialect!(direct:
    upserts_and_deletes_equal_the_model,
    so_they_do_by_version,
    so_they_do_when_deletes_have_versions,
    so_they_do_when_rows_contend_for_a_unique_value,
);

#[derive(Clone, Copy, PartialEq)]
enum Rules {
    Plain,
    /// Values have versions, and a tombstone has none.
    NewerBy,
    /// The version is made from the offset, so a tombstone has one too.
    NewerByMetadata,
    UniqueA,
}

type Cells = [Option<i32>; 2];

struct Record {
    id: u8,
    version: usize,
    /// A delete has none. Each is absent, null or a number, and the table refuses a negative one.
    cells: Option<[Option<Option<i32>>; 2]>,
}

impl Record {
    fn random(random: &mut Rng, rules: Rules, offset: usize) -> Self {
        let cells = [(); 2].map(|()| match random.u8(..4) {
            0 => None,
            1 => Some(None),
            _ => Some(Some(random.i32(-1..12))),
        });
        let version = if rules == Rules::NewerBy { random.usize(..6) } else { offset * 7 % 11 };
        Self { id: random.u8(..15), version, cells: (random.u8(..3) > 0).then_some(cells) }
    }

    fn message(&self) -> Pair {
        let value = self.cells.map(|cells| {
            let mut object = serde_json::json!({"id": self.id, "version": self.version});
            for (name, cell) in ["a", "b"].into_iter().zip(cells) {
                cell.into_iter().for_each(|value| object[name] = value.into());
            }
            object.to_string()
        });
        (self.id.to_string(), value.unwrap_or_default())
    }
}

fn one_by_one(rules: Rules, records: &[Record]) -> String {
    let mut table: BTreeMap<u8, (usize, Cells)> = BTreeMap::new();
    for Record { id, version, cells } in records {
        let is_weighed =
            rules == Rules::NewerByMetadata || (rules == Rules::NewerBy && cells.is_some());
        let before = match table.get(id) {
            Some((stored, _)) if is_weighed && stored > version => continue,
            Some((_, cells)) => *cells,
            None => [None, Some(0)],
        };
        let Some(cells) = cells else {
            table.remove(id);
            continue;
        };
        let after = [0, 1].map(|at| cells[at].unwrap_or(before[at]));
        let is_taken = table.iter().any(|(other, (_, [a, _]))| other != id && *a == after[0]);
        let clashes = rules == Rules::UniqueA && after[0].is_some() && is_taken;
        if !clashes && after.iter().flatten().all(|&number| number >= 0) {
            table.insert(*id, (*version, after));
        }
    }
    lines(table, |(id, (version, cells))| {
        let [a, b] = cells.map(|cell| cell.map_or("NULL".into(), |number| number.to_string()));
        format!("{id}|{version}|{a}|{b}")
    })
}

#[track_caller]
fn compare(scene: &Scene, rules: Rules, seed: u64) {
    let mut random = Rng::with_seed(seed);
    let records: Vec<_> = (0..150).map(|at| Record::random(&mut random, rules, at)).collect();
    let messages: Vec<_> = records.iter().map(Record::message).collect();
    for batch in [1, 4, 25, 150] {
        let table = format!("t_{seed}_{batch}");
        let unique = if rules == Rules::UniqueA { "UNIQUE" } else { "" };
        scene.sql(&format!(
            "CREATE TABLE {table} (id int PRIMARY KEY, version int,
               a int {unique} CHECK (a >= 0), b int DEFAULT 0 CHECK (b >= 0))"
        ));
        let mut job = upsert(scene, &table);
        if matches!(rules, Rules::NewerBy | Rules::NewerByMetadata) {
            job.outputs[0].newer_by = Some("version".into());
        }
        if rules == Rules::NewerByMetadata {
            job.outputs[0].sql =
                Some("SELECT *, meta('offset') * 7 % 11 AS version FROM input".into());
        }
        assert_eq!(load(&job, &messages, batch).0.read(), 150);
        let rows = scene.sql(&format!("SELECT * FROM {table} ORDER BY id"));
        assert_eq!(rows, one_by_one(rules, &records).trim_end(), "seed {seed}, {batch} at a time");
    }
}

fn upserts_and_deletes_equal_the_model(scene: &Scene) {
    compare(scene, Rules::Plain, 1);
}

fn so_they_do_by_version(scene: &Scene) {
    compare(scene, Rules::NewerBy, 2);
}

fn so_they_do_when_deletes_have_versions(scene: &Scene) {
    compare(scene, Rules::NewerByMetadata, 3);
}

fn so_they_do_when_rows_contend_for_a_unique_value(scene: &Scene) {
    compare(scene, Rules::UniqueA, 4);
}

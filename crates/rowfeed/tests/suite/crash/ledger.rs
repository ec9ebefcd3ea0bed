//! The judge: it issues records, and knows what the table `events` and the rejects must then hold.
//!
//! It knows nothing of how records reach rowfeed. Each is a function of the seed and its id, so
//! none is kept.

use std::collections::BTreeMap;

use super::record::{Quality, Record};
use crate::support::{Counts, Dialect, Scene};

#[derive(Clone)]
pub struct Ledger {
    seed: u64,
    issued: u64,
    has_bad_records: bool,
    is_keyed: bool,
    padding: usize,
    late_from: u64,
}

impl Ledger {
    /// Ids start at 0. About one record in 600 is bad, and the field `late` starts at id 1,500.
    pub fn new() -> Self {
        let seed = super::seed();
        Self {
            seed,
            issued: 0,
            has_bad_records: true,
            is_keyed: false,
            padding: 0,
            late_from: 1500,
        }
    }

    /// For a table that rowfeed creates, which would take anything.
    pub fn without_bad_records(self) -> Self {
        Self { has_bad_records: false, ..self }
    }

    /// For an upsert by `k`: a third of the records repeat a key, and the last good one wins.
    pub fn keyed(self) -> Self {
        Self { is_keyed: true, ..self }
    }

    /// Makes each payload this many bytes longer.
    pub fn padded(self, padding: usize) -> Self {
        Self { padding, ..self }
    }

    pub fn late_from(self, late_from: u64) -> Self {
        Self { late_from, ..self }
    }

    /// Creates the table, without the column `late`: load it with `--extra add`.
    pub fn create_table(&self, scene: &Scene) {
        let key = if self.is_keyed { "PRIMARY KEY" } else { "" };
        scene.sql(&format!(
            "CREATE TABLE events (id bigint, k bigint {key}, qty int CHECK (qty >= 0), payload text)"
        ));
    }

    /// The next records, which must all be delivered before an audit.
    pub fn issue(&mut self, count: u64) -> Vec<Record> {
        self.issued += count;
        (self.issued - count..self.issued).map(|id| self.record(id)).collect()
    }

    pub fn issued(&self) -> u64 {
        self.issued
    }

    /// The ledger as it stood when it had issued this many.
    pub fn first(&self, issued: u64) -> Self {
        Self { issued, ..self.clone() }
    }

    /// What the summaries of all runs must add up to.
    pub fn counts(&self) -> Counts {
        let rejected = self.ids(false).count() as u64;
        Counts { loaded: self.issued - rejected, rejected, ..Counts::default() }
    }

    #[track_caller]
    pub fn audit(&self, scene: &Scene) {
        let faults = self.faults(scene);
        let (count, first) = (faults.len(), &faults[..faults.len().min(10)]);
        assert!(first.is_empty(), "{count} faults with seed {}, such as {first:#?}", self.seed);
    }

    /// Every way in which the target differs from what was issued.
    pub fn faults(&self, scene: &Scene) -> Vec<String> {
        let has_late = scene.columns("events").split(',').any(|column| column == "late");
        let late = if has_late { "late" } else { "NULL" };
        let rows = scene.sql(&format!("SELECT id, k, qty, payload, {late} FROM events"));
        let rows = rows.lines().map(|row| (number_before('|', row), row));
        let mut faults = self.compare("row", self.surviving(), rows, |it, row| it.row() == row);

        let rejects = rejects(scene);
        let id = |text: &str| text.split('<').find_map(|part| number_before(':', part));
        let rejects = rejects.iter().map(|text| (id(text), &**text));
        let is_intact = |record: &Record, text: &str| text.contains(&record.payload);
        faults.extend(self.compare("reject", self.ids(false).collect(), rejects, is_intact));
        faults
    }

    fn compare<'a>(
        &self,
        what: &str,
        expected: Vec<u64>,
        found: impl Iterator<Item = (Option<u64>, &'a str)>,
        is_intact: impl Fn(&Record, &str) -> bool,
    ) -> Vec<String> {
        let mut is_seen = vec![None; self.issued as usize];
        expected.iter().for_each(|&id| is_seen[id as usize] = Some(false));
        let mut faults = Vec::new();
        for (id, text) in found {
            let was_seen = id.and_then(|id| is_seen.get_mut(id as usize)?.as_mut());
            match id.zip(was_seen.map(|it| std::mem::replace(it, true))) {
                None => faults.push(format!("stray {what}: {text:.80}")),
                Some((id, true)) => faults.push(format!("doubled {what} {id}")),
                Some((id, false)) if is_intact(&self.record(id), text) => {}
                Some((id, false)) => faults.push(format!("changed {what} {id}")),
            }
        }
        let lost = expected.iter().filter(|&&id| is_seen[id as usize] == Some(false));
        faults.extend(lost.map(|id| format!("lost {what} {id}")));
        faults
    }

    /// The ids of the records that must be rows.
    fn surviving(&self) -> Vec<u64> {
        if !self.is_keyed {
            return self.ids(true).collect();
        }
        let mut by_key = BTreeMap::new();
        self.ids(true).for_each(|id| _ = by_key.insert(self.key(id), id));
        by_key.into_values().collect()
    }

    fn ids(&self, are_good: bool) -> impl Iterator<Item = u64> {
        (0..self.issued).filter(move |&id| (self.quality(id) == Quality::Good) == are_good)
    }

    fn record(&self, id: u64) -> Record {
        Record {
            id,
            key: self.key(id),
            quality: self.quality(id),
            payload: format!("<{id}:{:016x}{}>", self.noise(id), "x".repeat(self.padding)),
            late: (id >= self.late_from).then_some(id % 7 + 2),
        }
    }

    fn quality(&self, id: u64) -> Quality {
        match (id % 997, id % 1499) {
            (137, _) if self.has_bad_records => Quality::Unconvertible,
            (_, 611) if self.has_bad_records => Quality::Refused,
            _ => Quality::Good,
        }
    }

    /// A repeated key lies up to 2¹⁸ records back: in the same batch, or commits ago.
    ///
    /// A refused record follows a good version of its key, and is that key's last. One that a later
    /// version overwrote within a batch would never reach the database, and so be no reject.
    fn key(&self, id: u64) -> u64 {
        let is_refused = |id| self.quality(id) == Quality::Refused;
        if !self.is_keyed {
            return id;
        } else if is_refused(id) {
            return id - 1;
        }
        let noise = self.noise(id);
        let earlier = id.saturating_sub((noise >> 46) >> (noise % 18));
        if id.is_multiple_of(3) && !is_refused(earlier + 1) { earlier } else { id }
    }

    fn noise(&self, id: u64) -> u64 {
        fastrand::Rng::with_seed((self.seed << 40) ^ id).u64(..)
    }
}

/// Each reject's original bytes, as lossy text.
fn rejects(scene: &Scene) -> Vec<String> {
    let as_hex = match scene.dialect() {
        Dialect::Sqlite => "hex(record)",
        Dialect::Postgres => "encode(record, 'hex')",
    };
    let records = scene.sql(&format!("SELECT {as_hex} FROM rowfeed_rejects"));
    records.lines().map(|it| String::from_utf8_lossy(&hex::decode(it).unwrap()).into()).collect()
}

fn number_before(end: char, text: &str) -> Option<u64> {
    text.split_once(end)?.0.parse().ok()
}

#[test]
fn the_ledger_notices_each_lost_doubled_or_changed_record() {
    let (scene, mut ledger) = (Scene::sqlite(), Ledger::new());
    ledger.create_table(&scene);
    let input = super::record::json_lines(&ledger.issue(3000));
    super::assert_complete(
        &scene.rowfeed(super::LOAD_STDIN).run_with_input(input),
        &ledger,
        &scene,
    );

    scene.sql(
        "DELETE FROM events WHERE id = 5;
         INSERT INTO events SELECT * FROM events WHERE id = 6;
         UPDATE events SET payload = payload || '!' WHERE id = 7;
         UPDATE events SET late = NULL WHERE id = 2000;
         INSERT INTO events (id) VALUES (137), (3000);
         UPDATE rowfeed_rejects SET record = (SELECT record FROM rowfeed_rejects WHERE line = 138)
             WHERE line = 612;
         UPDATE rowfeed_rejects SET record = '<1134:>' WHERE line = 1135",
    );
    let mut faults = ledger.faults(&scene);
    faults.sort();
    let expected = [
        "changed reject 1134",
        "changed row 2000",
        "changed row 7",
        "doubled reject 137",
        "doubled row 6",
        "lost reject 611",
        "lost row 5",
        "stray row: 137|NULL|NULL|NULL|NULL",
        "stray row: 3000|NULL|NULL|NULL|NULL",
    ];
    assert_eq!(faults, expected);
}

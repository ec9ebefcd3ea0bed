//! Batches of random changes must end as they do when they are applied one by one.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::script::{job, play, steps, table};
use crate::support::{Scene, in_every_dialect};

in_every_dialect!(direct: batches_end_as_their_changes_do_one_by_one);

const SEEDS: u64 = 24;

/// By key, a value that a unique index covers, and one that updates may leave out.
#[derive(Default)]
struct Keyed(BTreeMap<u8, (u8, String)>);

impl Keyed {
    fn change(&mut self, rng: &mut Rng) -> String {
        let (id, other) = (rng.u8(..10), rng.u8(..10));
        let old = self.0.remove(&id);
        let rank = std::iter::repeat_with(|| rng.u8(..14));
        let rank = { rank }.find(|rank| self.0.values().all(|(used, _)| used != rank)).unwrap();
        let body = if rng.u8(..4) == 0 { "NULL".into() } else { rng.u16(..).to_string() };
        let Some((_, kept)) = old else {
            self.0.insert(id, (rank, body.clone()));
            return format!("+{id}|{rank}|{body}");
        };
        let (body, sent) = if rng.bool() { (kept, "~".into()) } else { (body.clone(), body) };
        match rng.u8(..40) {
            0 => {
                self.0.clear();
                "truncate".into()
            }
            1..10 => format!("-{id}|~|~"),
            10..25 if !self.0.contains_key(&other) => {
                self.0.insert(other, (rank, body));
                format!("={id}|~|~>{other}|{rank}|{sent}")
            }
            _ => {
                self.0.insert(id, (rank, body));
                format!("={id}|{rank}|{sent}")
            }
        }
    }

    fn rows(&self) -> Vec<String> {
        self.0.iter().map(|(id, (rank, body))| format!("{id}|{rank}|{body}")).collect()
    }
}

/// Few values, so that many rows are equal, or equal only as numbers.
fn change_keyless(rows: &mut Vec<String>, rng: &mut Rng) -> String {
    let choices = [["1", "2", "NULL"], ["1.0", "1.00", "NULL"], ["{}", "{ }", "NULL"]];
    let new = choices.map(|it| it[rng.usize(..3)]).join("|");
    let old = (!rows.is_empty() && rng.bool()).then(|| rows.swap_remove(rng.usize(..rows.len())));
    match old {
        Some(old) if rng.bool() => format!("-{old}"),
        old => {
            rows.push(new.clone());
            old.map_or(format!("+{new}"), |old| format!("={old}>{new}"))
        }
    }
}

fn batches_end_as_their_changes_do_one_by_one(scene: &Scene) {
    let keyed = table("keyed", "id integer, rank integer, body text", 1);
    let keyless = table("keyless", "n integer, amount numeric, doc json", 0);
    play(job(scene), [steps(&keyed, "copy"), steps(&keyless, "copy")].concat()).unwrap();
    let (mut by_key, mut equals) = (Keyed::default(), Vec::new());
    for seed in 0..SEEDS {
        // From here on, sets can fail where the order of their changes does not.
        if seed == SEEDS / 2 {
            scene.sql("CREATE UNIQUE INDEX ranks ON keyed (rank)");
        }
        let rng = &mut Rng::with_seed(seed);
        let changes = (0..rng.usize(1..120)).flat_map(|_| match rng.bool() {
            true => steps(&keyed, &by_key.change(rng)),
            false => steps(&keyless, &change_keyless(&mut equals, rng)),
        });
        let changes: Vec<_> = changes.collect();
        let count = changes.len() as u64;
        assert_eq!(play(job(scene), changes), Ok(count), "seed {seed}");
        for (name, mut expected) in [("keyed", by_key.rows()), ("keyless", equals.clone())] {
            let stored = scene.sql(&format!("SELECT * FROM {name}"));
            let mut stored: Vec<&str> = stored.lines().collect();
            stored.sort_unstable();
            expected.sort_unstable();
            assert_eq!(stored, expected, "{name}, seed {seed}");
        }
    }
}

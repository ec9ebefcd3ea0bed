//! Update and merge.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::{DOCUMENTS, job, load, table, tables};
use crate::support::{Counts, lines};

const MAPPING: &[(&str, &str)] = &[("id", "(j->>0)::numeric"), ("v", "j->>1"), ("first", "j->>1")];

fn arrays(keys: &str) -> String {
    format!("{DOCUMENTS}in_array: false\n{keys}")
}

#[test]
fn an_update_sets_every_match_and_inserts_nothing() {
    for scene in tables("id numeric(3,1), v int, first int") {
        scene.sql("INSERT INTO t VALUES (1, 0, 0), (1, 9, 0), (2, 9, 0), (NULL, 0, 0)");
        let keys =
            "mode: update\nkey: id\nupdate_columns: [id, v]\nupdate_if: into_table.v < ext.v";
        job(&scene, &arrays(keys), MAPPING);
        load(&scene, "[1.04,5]\n[2,5]\n[3,5]\n[null,5]\n").counted(Counts {
            loaded: 1,
            filtered: 2,
            duplicates: 1,
            rejected: 0,
        });
        assert_eq!(
            scene.sql("SELECT * FROM t ORDER BY 1, 2"),
            "1.0|5|0\n1.0|9|0\n2.0|9|0\nNULL|0|0"
        );
    }
}

#[test]
fn a_merge_matches_keys_as_the_database_does_and_never_null() {
    for scene in tables("id numeric, v int CHECK (v > 0), first int") {
        job(&scene, &arrays("mode: merge\nkey: id\nupdate_columns: [v]"), MAPPING);
        load(&scene, "[1.0,1]\n[null,2]\n[1.00,3]\n[null,4]\n[1,-5]\n").loaded_and_rejected(4, 1);
        assert_eq!(scene.sql("SELECT * FROM t ORDER BY 1, 2"), "1.0|3|1\nNULL|2|2\nNULL|4|4");
    }
}

#[test]
fn a_bad_value_is_rejected_although_a_later_row_replaces_it() {
    for scene in tables("id int PRIMARY KEY, v numeric(2)") {
        let keys = "format: json\nmode: merge\nsource_columns: [{name: id}, {name: v}]";
        job(&scene, keys, &[]);
        let input = lines(["1", "\"x\"", "100", "2"], |v| format!("{{\"id\":1,\"v\":{v}}}"));
        load(&scene, input).loaded_and_rejected(2, 2).says("\"v\"");
        assert_eq!(scene.sql("SELECT * FROM t"), "1|2");
    }
}

#[test]
fn an_order_that_the_table_does_not_keep_picks_the_batchs_largest() {
    for scene in tables("id int, v int, first int") {
        scene.sql("INSERT INTO t VALUES (1, 0, 99)");
        job(
            &scene,
            &arrays("mode: merge\nkey: id\nupdate_columns: [v]\norder_by: [first]"),
            MAPPING,
        );
        load(&scene, "[1,5]\n[2,1]\n[2,7]\n[1,3]\n[2,null]\n").counted(Counts {
            loaded: 2,
            duplicates: 3,
            ..Counts::default()
        });
        assert_eq!(scene.sql("SELECT * FROM t ORDER BY 1"), "1|5|99\n2|7|7");
    }
}

#[test]
fn a_replay_holds_back_from_a_row_that_may_be_newer() {
    let scene = table("id int, v int CONSTRAINT small CHECK (v < 5), first int");
    job(&scene, &arrays("mode: merge\nkey: id"), MAPPING);
    load(&scene, "[1,7]\n[2,7]\n").loaded_and_rejected(0, 2);
    scene.sql("ALTER TABLE t DROP CONSTRAINT small; INSERT INTO t VALUES (1, 1, 1)");
    scene.run("rejects replay --table t").loaded_and_rejected(1, 1).says("--overwrite");
    scene.run("rejects replay --table t --overwrite").loaded(1);
    assert_eq!(scene.sql("SELECT id, v FROM t ORDER BY 1"), "1|7\n2|7");
}

/// What a change does to a stored value: `None` if it deletes, or else whether it updates.
type Rule = fn(stored: Option<u32>, given: u32, op: char) -> Option<bool>;

#[test]
fn rows_act_as_if_one_by_one_wherever_batches_end() {
    let rules: [(&str, Rule); 6] = [
        ("", |_, _, _| Some(true)),
        ("order_by: [v]", |stored, given, _| Some(stored <= Some(given))),
        ("delete_if: op = 'D'", |_, _, op| (op != 'D').then_some(true)),
        ("delete_if: ext.v < 9\nupdate_if: op <> 'D'", |_, given, op| {
            (given >= 9).then_some(op != 'D')
        }),
        ("update_if: into_table.v < ext.v", |stored, given, _| Some(stored < Some(given))),
        ("delete_if: op = 'D' AND into_table.v < ext.v", |stored, given, op| {
            (op != 'D' || stored.is_none_or(|stored| stored >= given)).then_some(true)
        }),
    ];
    let ([postgres, greenplum], mut rng) = (tables("id int, v int, first int"), Rng::with_seed(6));
    let settings = [(&postgres, false), (&postgres, true), (&greenplum, false)];
    for ((conditions, rule), (scene, index)) in
        rules.into_iter().flat_map(|rule| settings.map(|it| (rule, it)))
    {
        scene.sql("TRUNCATE t; DROP INDEX IF EXISTS by_id");
        if index {
            scene.sql("CREATE UNIQUE INDEX by_id ON t (id)");
        }
        let keys = "format: json\nmode: merge\nkey: id\nupdate_columns: [v]\n\
                    source_columns: [{name: id}, {name: v}, {name: op}]";
        job(scene, &format!("{keys}\n{conditions}"), &[("id", "id"), ("v", "v"), ("first", "v")]);
        let mut model: BTreeMap<u32, (u32, u32)> = BTreeMap::new();
        for size in [60, 1, 7, 90] {
            let mut duplicates = 0;
            let input = lines(0..size, |_| {
                let (id, v, op) =
                    (rng.u32(..15), rng.u32(..50), ['D', 'U', 'U', 'U'][rng.usize(..4)]);
                match (rule(model.get(&id).map(|row| row.0), v, op), model.get_mut(&id)) {
                    (None, _) => _ = model.remove(&id),
                    (Some(_), None) => _ = model.insert(id, (v, v)),
                    (Some(true), Some(row)) => row.0 = v,
                    (Some(false), Some(_)) => duplicates += 1,
                }
                format!("{{\"id\":{id},\"v\":{v},\"op\":\"{op}\"}}")
            });
            let outcome = load(scene, input);
            let expected = lines(&model, |(id, (v, first))| format!("{id}|{v}|{first}"));
            assert_eq!(
                scene.sql("SELECT * FROM t ORDER BY id") + "\n",
                expected,
                "{conditions}: {outcome}"
            );
            // A row that a later one replaces in the same batch is counted unseen.
            let [counts] = outcome.exits(0).summaries()[..] else { panic!("{outcome}") };
            assert!(
                counts.duplicates <= duplicates && counts.loaded + counts.duplicates == size,
                "{outcome}"
            );
        }
    }
}

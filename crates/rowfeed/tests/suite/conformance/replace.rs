//! `--mode replace`.

use super::ids;
use crate::support::{Scene, in_every_dialect};

in_every_dialect!(
    every_input_is_read_again_and_positions_start_over,
    a_reject_rolls_it_back_unless_allowed,
    a_killed_replace_leaves_the_old_rows,
    a_cascading_foreign_key_refuses_it,
    rows_that_others_refer_to_stay,
    an_endless_source_refuses_it,
    every_history_of_the_table_starts_over,
    replacing_through_a_template_never_leads_to_doubles,
);

const OLD_TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (0)";

fn every_input_is_read_again_and_positions_start_over(scene: &Scene) {
    scene.write("a", ids(1..=2));
    scene.write("b", ids(3..=5));
    scene.run("load a b --table t").loaded(5);
    for _ in 0..2 {
        scene.run("load a --table t --mode replace").loaded(2);
        assert_eq!(scene.count("t"), 2);
    }
    scene.run("load a b --table t").loaded(3);
    assert_eq!(scene.sql("SELECT count(*), sum(id) FROM t"), "5|15");
}

fn a_reject_rolls_it_back_unless_allowed(scene: &Scene) {
    scene.sql(OLD_TABLE);
    scene.write("t.jsonl", ids([1, 2, 2]));
    scene.run("load t.jsonl --mode replace").exits(1).says("--max-rejects");
    assert_eq!(scene.sql("SELECT * FROM t"), "0");
    scene.run("load t.jsonl --mode replace --max-rejects 1").loaded_and_rejected(2, 1);
    assert_eq!(scene.sql("SELECT * FROM t ORDER BY id"), "1\n2");
}

fn a_killed_replace_leaves_the_old_rows(scene: &Scene) {
    scene.sql(OLD_TABLE);
    let mut running = scene.rowfeed("load - --table t --mode replace").spawn();
    running.send(ids(1..=200_000));
    assert_eq!(running.kill().code, None);
    assert_eq!(scene.sql("SELECT * FROM t"), "0");
}

fn a_cascading_foreign_key_refuses_it(scene: &Scene) {
    scene.sql(OLD_TABLE);
    scene.sql(
        "CREATE TABLE child (id int REFERENCES t ON DELETE CASCADE); INSERT INTO child VALUES (0)",
    );
    scene.write("t.jsonl", ids(0..=1));
    scene.run("load t.jsonl --mode replace").exits(1).says("child");
    assert_eq!((scene.count("t"), scene.count("child")), (1, 1));
}

fn rows_that_others_refer_to_stay(scene: &Scene) {
    scene.sql(OLD_TABLE);
    scene.sql(
        "CREATE TABLE child (id int REFERENCES t DEFERRABLE INITIALLY DEFERRED);
         INSERT INTO child VALUES (0)",
    );
    scene.write("t.jsonl", ids(1..=2));
    scene.run("load t.jsonl --mode replace --max-rejects 5").exits(1).says("could not empty");
    assert_eq!(scene.sql("SELECT * FROM t"), "0");
}

fn an_endless_source_refuses_it(scene: &Scene) {
    scene.write("t.jsonl", ids([1]));
    scene.run("load t.jsonl --mode replace --follow").exits(2);
}

fn every_history_of_the_table_starts_over(scene: &Scene) {
    scene.write("a", ids([1]));
    scene.write("b", ids([2]));
    scene.run("load a --table t --name nightly").loaded(1);
    scene.run("load b --table t --mode replace").loaded(1);
    scene.run("load a --table t --name nightly").loaded(1);
}

fn replacing_through_a_template_never_leads_to_doubles(scene: &Scene) {
    scene.write("a", ids([1]));
    scene.write("b", ids([2]));
    scene.run("load a b --table 't_{{ id }}'").loaded(2);
    scene.run("load b --table 't_{{ id }}' --mode replace");
    scene.run("load a b --table 't_{{ id }}'").exits(0);
    assert_eq!((scene.count("t_1"), scene.count("t_2")), (1, 1));
}

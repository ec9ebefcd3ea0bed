//! What the database does with the source columns: mappings, filters, modes, limits and tasks.

use super::{BY_ID, JSON, Load, numbered};

const STOCK: &str = "\
MATCH_COLUMNS: [id]
UPDATE_COLUMNS: [id, qty]
MAPPING:
  id: (j->>'id')::int
  qty: (j->>'qty')::int
  seq: (j->>'seq')::int";

fn change(id: i32, qty: i32, seq: i32) -> String {
    format!(r#"{{"id":{id},"qty":{qty},"seq":{seq}}}"#)
}

#[test]
fn a_merge_inserts_updates_and_deletes() {
    let load = Load::new("id int, qty int, seq int");
    let conditions = "UPDATE_CONDITION: ext.qty <> 13\nDELETE_CONDITION: j->>'qty' = '0'";
    load.job(JSON, &format!("MODE: MERGE\n{conditions}\n{STOCK}"), "");
    load.send([change(1, 5, 1), change(2, 5, 1), change(3, 5, 1)]);
    load.send([
        change(1, 6, 2),
        change(2, 0, 2),
        change(3, 13, 2),
        change(4, 0, 2),
        change(5, 1, 2),
    ]);
    load.gives("1|6|1\n3|5|1\n5|1|2").exits(0);
}

#[test]
fn an_update_takes_the_largest_in_order_and_never_inserts() {
    let load = Load::new("id int, qty int, seq int");
    load.scene.sql("INSERT INTO t VALUES (1, 0, 0)");
    load.job(
        JSON,
        &format!("MODE: update\nORDER_COLUMNS: [seq]\n{STOCK}"),
        "COMMIT: {MINIMAL_INTERVAL: 5000}",
    );
    load.send([change(1, 10, 1), change(1, 30, 3), change(1, 20, 2), change(2, 1, 1)])
        .run()
        .exits(0);
    assert_eq!(load.rows(), "1|30|0");
}

#[test]
fn one_message_gives_many_rows() {
    let load = Load::new("item int, basket text, seen bool DEFAULT true");
    let mapping =
        "MAPPING:\n  item: json_array_elements(j->'items')::text::int\n  basket: j->>'id'";
    load.job(JSON, mapping, "");
    load.send([
        r#"{"id":"a","items":[1,2]}"#,
        r#"{"id":"b","items":[]}"#,
        r#"{"id":"c","items":[3]}"#,
    ]);
    load.gives("1|a|t\n2|a|t\n3|c|t").exits(0);
}

#[test]
fn a_failing_expression_is_a_reject_under_the_limit() {
    let load = Load::new("id int");
    let mapping = "MAPPING: {id: 12 / (j->>'id')::int}";
    load.job(&format!("{JSON}\nERROR_LIMIT: 2"), mapping, "").send(numbered([1, 0, 2, 0]));
    load.run().loaded_and_rejected(2, 2).says("division by zero");
    assert_eq!(load.scene.count("rowfeed_rejects"), 2);

    load.send(numbered([0, 0, 0, 3])).run().exits(1).says("division by zero");
    assert_eq!(load.rows(), "6\n12");
    load.rowfeed("gpkafka load --quit-at-eof --max-rejects 3 job.yml").loaded_and_rejected(1, 3);
    assert_eq!(load.rows(), "4\n6\n12");
}

#[test]
fn without_a_limit_the_first_bad_row_stops_the_job() {
    let load = Load::new("id int");
    load.job(JSON, BY_ID, "").send(["{", r#"{"id":1}"#]).run().exits(1);
    assert_eq!(load.rows(), "");
}

#[test]
fn outputs_share_a_filter_and_have_their_own() {
    let load = Load::new("id int");
    load.scene.sql(r#"CREATE SCHEMA work; CREATE TABLE work."Odd.ones" ("Id" int)"#);
    let outputs = format!(
        "\
OUTPUTS:
  - {{TABLE: t, FILTER: (j->>'id')::int % 2 = 0 -- even, {BY_ID}}}
  - {{TABLE: t, FILTER: j->>'id' = '1', MAPPING: {{id: 100}}}}
  - SCHEMA: work
    TABLE: Odd.ones
    FILTER: (j->>'id')::int % 2 = 1
    MAPPING: {{'\"Id\"': (j->>'id')::int}}
METADATA: {{SCHEMA: work}}"
    );
    load.job(&format!("{JSON}\nFILTER: (j->>'id')::int < 5"), "", &outputs).send(numbered(1..=7));
    load.run().exits(0);
    assert_eq!(load.rows(), "2\n4\n100");
    assert_eq!(load.scene.sql(r#"SELECT "Id" FROM work."Odd.ones" ORDER BY 1"#), "1\n3");
    assert_eq!(load.scene.count("work.rowfeed_positions"), 3);
}

#[test]
fn tasks_run_before_with_and_after_the_rows() {
    let load = Load::new("id int");
    load.scene.sql("CREATE TABLE log (n serial, what text, rows bigint)");
    let log = |what| format!("INSERT INTO log (what, rows) SELECT '{what}', count(*) FROM t;");
    let [start, batch, end] = ["start", "batch", "end"].map(log);
    let task = format!(
        "TASK:\n  PREPARE_SQL: {start}\n  POST_BATCH_SQL: {batch}\n  BATCH_INTERVAL: 1\n  TEARDOWN_SQL: {end}"
    );
    load.job(JSON, BY_ID, &task).send(numbered([1])).run().loaded(1);
    assert_eq!(load.scene.sql("SELECT what, rows FROM log ORDER BY n"), "start|0\nbatch|1\nend|1");
}

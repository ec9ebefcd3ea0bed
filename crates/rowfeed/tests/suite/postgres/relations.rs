//! Tables that are more than plain, and things that are not quite tables.

use crate::support::Scene;

fn scene(schema: &str, records: &str) -> Scene {
    let scene = Scene::postgres();
    scene.sql(schema);
    scene.write("t.json", records);
    scene
}

#[test]
fn rows_go_to_their_partitions_and_move_between_them() {
    let scene = scene(
        "CREATE TABLE t (id int, k int) PARTITION BY LIST (k);
         CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
         CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2)",
        r#"{"id":1,"k":1} {"id":2,"k":3} {"id":3,"k":2}"#,
    );
    scene.run("load t.json").loaded_and_rejected(2, 1).says("no partition");
    scene.sql("CREATE TABLE t3 PARTITION OF t FOR VALUES IN (3)");
    scene.run("rejects replay").loaded(1);
    scene.write("t.json", r#"{"id":1,"k":2}"#);
    scene.run("load t.json --mode upsert --key id").loaded(1);
    assert_eq!(scene.sql("SELECT id, tableoid::regclass FROM t ORDER BY id"), "1|t2\n2|t3\n3|t2");
    scene.run("load t.json --mode replace").loaded(1);
    assert_eq!(scene.count("t"), 1);
}

#[test]
fn replacing_a_partition_respects_foreign_keys_to_its_parent() {
    let scene = scene(
        "CREATE TABLE whole (id int PRIMARY KEY) PARTITION BY RANGE (id);
         CREATE TABLE t PARTITION OF whole DEFAULT; INSERT INTO t VALUES (1);
         CREATE TABLE child (id int REFERENCES whole ON DELETE CASCADE); INSERT INTO child VALUES (1)",
        r#"{"id":1}"#,
    );
    scene.run("load t.json --mode replace").exits(1);
    assert_eq!(scene.count("child"), 1);
}

#[test]
fn replacing_a_partitioned_table_respects_foreign_keys_to_its_partitions() {
    let scene = scene(
        "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id);
         CREATE TABLE part PARTITION OF t DEFAULT; INSERT INTO t VALUES (1);
         CREATE TABLE child (id int REFERENCES part ON DELETE CASCADE); INSERT INTO child VALUES (1)",
        r#"{"id":1}"#,
    );
    scene.run("load t.json --mode replace").exits(1);
    assert_eq!(scene.count("child"), 1);
}

#[test]
fn replacing_a_view_respects_foreign_keys_to_its_table() {
    let scene = scene(
        "CREATE TABLE base (id int PRIMARY KEY); INSERT INTO base VALUES (1);
         CREATE VIEW t AS SELECT * FROM base;
         CREATE TABLE child (id int REFERENCES base ON DELETE CASCADE); INSERT INTO child VALUES (1)",
        r#"{"id":1}"#,
    );
    scene.run("load t.json --mode replace").exits(1);
    assert_eq!(scene.count("child"), 1);
}

#[test]
fn identity_and_generated_columns_are_left_to_the_server() {
    let scene = scene(
        "CREATE TABLE t (
           id int GENERATED ALWAYS AS IDENTITY, n int, twice int GENERATED ALWAYS AS (n * 2) STORED)",
        r#"{"n":1} {"n":2,"id":50} {"n":3,"twice":6} {"n":4}"#,
    );
    scene.run("load t.json").loaded_and_rejected(3, 1).says("--extra ignore");
    scene.run("rejects replay --extra ignore").loaded(1);
    assert_eq!(scene.sql("SELECT * FROM t ORDER BY n"), "1|1|2\n50|2|4\n3|3|6\n2|4|8");
}

#[test]
fn an_export_with_its_identity_column_can_be_upserted_again() {
    let scene = scene(
        "CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, code text UNIQUE, n int)",
        r#"{"id":7,"code":"a","n":1}"#,
    );
    for _ in ["inserts", "updates"] {
        scene.run("load t.json --mode upsert --key code --again").loaded(1);
    }
    assert_eq!(scene.sql("SELECT * FROM t"), "7|a|1");
}

#[test]
fn a_domain_that_forbids_null_is_no_obstacle_to_partial_records() {
    let scene = scene(
        "CREATE DOMAIN state AS text NOT NULL DEFAULT 'new';
         CREATE TABLE t (id int PRIMARY KEY, s state, n int)",
        r#"{"id":1,"n":1} {"id":2,"s":"old"} {"id":3,"s":null}"#,
    );
    for _ in ["inserts", "updates"] {
        scene.run("load t.json --mode upsert --again").loaded_and_rejected(2, 1);
        assert_eq!(scene.sql("SELECT id, s FROM t ORDER BY id"), "1|new\n2|old");
    }
    scene.sql("DROP TABLE t; CREATE TABLE t (id int, n int, s state)");
    scene.write("t.json", r#"{"id":1}"#);
    scene.run("check t.json --mode upsert --key id").exits(0);
}

#[test]
fn a_view_takes_rows_with_its_tables_defaults() {
    let scene = scene(
        "CREATE TABLE base (id int PRIMARY KEY, s text DEFAULT 'new');
         CREATE VIEW t AS SELECT * FROM base WHERE id < 10 WITH CHECK OPTION",
        r#"{"id":1} {"id":2,"s":null} {"id":10} {"id":3,"s":"x"}"#,
    );
    for flags in ["", "--again --mode upsert --key id"] {
        scene.run(&format!("load t.json {flags}")).loaded_and_rejected(3, 1);
        assert_eq!(scene.sql("SELECT * FROM base ORDER BY id"), "1|new\n2|NULL\n3|x");
    }
}

#[test]
fn rules_apply() {
    let scene = scene(
        "CREATE TABLE t (id int); CREATE TABLE log (id int);
         CREATE RULE logged AS ON INSERT TO t DO ALSO INSERT INTO log VALUES (NEW.id)",
        r#"{"id":1} {"id":2}"#,
    );
    scene.run("load t.json").loaded(2);
    assert_eq!((scene.count("t"), scene.count("log")), (2, 2));
}

#[test]
fn unlogged_tables_and_materialized_views_are_refused() {
    let schema = "CREATE UNLOGGED TABLE t (id int); CREATE MATERIALIZED VIEW m AS SELECT 1 AS id";
    let scene = scene(schema, r#"{"id":1}"#);
    scene.run("load t.json").exits(1).says("unlogged");
    scene.run("load t.json --table m").exits(2).says("neither a table nor a view");
}

#[test]
fn a_value_too_large_for_its_index_costs_one_record() {
    let mut random = fastrand::Rng::with_seed(1);
    let long: String = (0..20_000).map(|_| random.alphanumeric()).collect();
    let scene =
        scene("CREATE TABLE t (k text PRIMARY KEY)", &format!(r#"{{"k":"{long}"}} {{"k":"a"}}"#));
    scene.run("load t.json --mode upsert").loaded_and_rejected(1, 1);
}

#[test]
fn a_trigger_that_refuses_with_its_own_code_costs_one_record() {
    let scene = scene(
        "CREATE TABLE t (id int);
         CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
         AS $$ BEGIN RAISE 'unlucky' USING ERRCODE = 'AP013'; END $$;
         CREATE TRIGGER refuse BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.id = 13)
         EXECUTE FUNCTION refuse()",
        r#"{"id":1} {"id":13} {"id":2}"#,
    );
    scene.run("load t.json").loaded_and_rejected(2, 1).says("unlucky");
}

#[test]
fn fields_named_like_system_columns_get_columns_of_their_own() {
    let scene = scene("", r#"{"id":1,"xmin":2,"xmax":3}"#);
    for _ in ["inserts", "updates"] {
        scene.run("load t.json --mode upsert --key xmin --again").loaded(1);
    }
    assert_eq!(scene.sql("SELECT xmin_, xmax_ FROM t"), "2|3");
}

#[test]
fn long_names_never_share_a_column_or_a_table() {
    let stem = "é".repeat(32);
    let scene = scene("", &format!(r#"{{"id":1,"{stem}a":1}} {{"id":2,"{stem}b":2}}"#));
    scene.run(&format!("load t.json --table {stem}")).exits(2).says("63 bytes");
    scene.run("load t.json");
    let shared = scene.sql(
        "SELECT key FROM t, jsonb_each(jsonb_strip_nulls(to_jsonb(t) - 'id'))
         GROUP BY key HAVING count(*) > 1",
    );
    assert_eq!(shared, "");
    assert_eq!(scene.count("t") + scene.count("rowfeed_rejects"), 2);
}

#[test]
fn a_table_in_another_schema_keeps_its_ledger_there() {
    let scene = scene("CREATE TABLE t (id int)", r#"{"id":1}"#);
    scene.run("load t.json --table Sales.t").loaded(1);
    scene.run("load t.json --table sales.T").loaded(0);
    scene.run("load t.json").loaded(1);
    assert_eq!(scene.count("\"Sales\".rowfeed_positions"), 1);
    assert_eq!(scene.run("positions show --json").json_lines().len(), 2);
}

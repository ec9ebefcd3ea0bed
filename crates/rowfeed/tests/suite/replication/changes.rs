//! Each kind of change reaches a mirror, for each kind of table.

use super::feed::{Feed, LARGE_TEXT, TABLE_T};
use crate::support::{Scene, on_every_database};

mod pooled {
    use super::*;

    on_every_database!(the_copy_is_followed_by_inserts_updates_deletes_and_truncates);
}

on_every_database!(
    direct: only_the_chosen_tables_are_published_and_mirrored,
    odd_names_are_kept,
    an_unchanged_large_value_survives_updates,
    a_row_keeps_its_large_value_when_its_key_changes,
    the_last_change_to_a_key_decides,
    one_of_two_identical_rows_changes_under_identity_full,
    a_unique_index_may_be_the_identity,
    a_partitioned_table_is_one_table,
    an_heir_is_not_copied_into_its_parent,
    rows_that_the_target_had_are_neither_lost_nor_mixed_in,
    seeded_changes_end_equal,
);

fn the_copy_is_followed_by_inserts_updates_deletes_and_truncates(scene: &Scene) {
    let feed = Feed::new(scene, "t", TABLE_T);
    feed.sync(&["t"]).says(&feed.slots("slot_name"));
    let mut running = feed.follow();
    for change in [
        "INSERT INTO t VALUES (3, NULL), (4, '')",
        "UPDATE t SET v = NULL WHERE id = 1; UPDATE t SET v = 'three' WHERE id = 3",
        "DELETE FROM t WHERE id = 2",
        "TRUNCATE t",
        "BEGIN; INSERT INTO t VALUES (5, 'a'); TRUNCATE t; INSERT INTO t VALUES (6, 'b'); COMMIT",
    ] {
        feed.source.sql(change);
        feed.wait_until_equal(&mut running, "t");
    }
    running.stop().exits(0);
    feed.sync(&["t"]);
    assert!(scene.try_sql("INSERT INTO t VALUES (6, 'twice')").is_err(), "t has no key");
}

fn only_the_chosen_tables_are_published_and_mirrored(scene: &Scene) {
    let feed = Feed::new(
        scene,
        "t,sales.*",
        &format!(
            "{TABLE_T}; CREATE TABLE other (id int); CREATE SCHEMA sales;
             CREATE TABLE sales.t (a int, b text, c int, PRIMARY KEY (b, a));
             CREATE TABLE sales.empty (id int PRIMARY KEY);
             CREATE VIEW sales.view AS SELECT 1;
             INSERT INTO sales.t VALUES (1, 'x', 0), (1, 'y', 0), (2, 'x', 0)"
        ),
    );
    let tables = ["t", "sales.t", "sales.empty"];
    feed.sync(&tables);
    feed.source.sql(
        "INSERT INTO other VALUES (1); UPDATE other SET id = 2;
         UPDATE sales.t SET c = 1 WHERE (a, b) = (1, 'x'); DELETE FROM sales.t WHERE a = 2",
    );
    feed.sync(&tables);
    assert!(scene.try_sql("SELECT * FROM other").is_err());
    let published = "SELECT schemaname, tablename FROM pg_publication_tables ORDER BY 1, 2";
    assert_eq!(feed.source.sql(published), "public|t\nsales|empty\nsales|t");
}

fn odd_names_are_kept(scene: &Scene) {
    let table = r#""Or'd ""er""; é""#;
    let setup = format!(
        r#"CREATE TABLE {table} ("select" int PRIMARY KEY, "a""b" text, "userId" int, "x.y" text);
           INSERT INTO {table} VALUES (1, 'a', 1, 'b')"#
    );
    let feed = Feed::new(scene, "public.*", &setup);
    feed.sync(&[table]);
    feed.source.sql(&format!(
        r#"INSERT INTO {table} VALUES (2); UPDATE {table} SET "a""b" = 'z', "userId" = 7"#
    ));
    feed.sync(&[table]);
    assert_eq!(scene.sql(&format!(r#"SELECT sum("userId"), min("a""b") FROM {table}"#)), "14|z");
}

fn documents(scene: &Scene) -> Feed<'_> {
    let setup = format!(
        "CREATE TABLE t (id int PRIMARY KEY, n int, body text, other text);
         INSERT INTO t SELECT id, 0, id || {LARGE_TEXT}, {LARGE_TEXT} FROM generate_series(1, 3) id"
    );
    let feed = Feed::new(scene, "t", &setup);
    feed.sync(&["t"]);
    feed
}

fn an_unchanged_large_value_survives_updates(scene: &Scene) {
    let feed = documents(scene);
    for changes in [
        format!("INSERT INTO t VALUES (4, 1, {LARGE_TEXT}); UPDATE t SET n = 2 WHERE id = 4"),
        "UPDATE t SET n = 3".to_owned(),
        // Rows of one batch that each leave out other columns.
        "UPDATE t SET body = NULL WHERE id = 1; UPDATE t SET other = 'small' WHERE id = 2;
         UPDATE t SET body = body || '!' WHERE id = 3; UPDATE t SET n = 4"
            .to_owned(),
        "ALTER TABLE t REPLICA IDENTITY FULL; UPDATE t SET n = 5".to_owned(),
    ] {
        feed.source.sql(&changes);
        feed.sync(&["t"]);
    }
}

fn a_row_keeps_its_large_value_when_its_key_changes(scene: &Scene) {
    let feed = documents(scene);
    for changes in [
        "UPDATE t SET id = 20 WHERE id = 2".to_owned(),
        // A swap.
        "BEGIN; UPDATE t SET id = 0 WHERE id = 1; UPDATE t SET id = 1 WHERE id = 3;
         UPDATE t SET id = 3 WHERE id = 0; COMMIT"
            .to_owned(),
        "DELETE FROM t WHERE id = 1; UPDATE t SET id = 1 WHERE id = 20; INSERT INTO t VALUES (20)"
            .to_owned(),
        format!("INSERT INTO t VALUES (5, 0, {LARGE_TEXT}); UPDATE t SET id = id + 100"),
    ] {
        feed.source.sql(&changes);
        feed.sync(&["t"]);
    }
}

fn the_last_change_to_a_key_decides(scene: &Scene) {
    let feed = Feed::new(scene, "t", TABLE_T);
    feed.sync(&["t"]);
    feed.source.sql(
        "UPDATE t SET v = 'a' WHERE id = 1; DELETE FROM t WHERE id = 1;
         INSERT INTO t VALUES (1, 'b'); UPDATE t SET v = 'x' WHERE id = 2;
         UPDATE t SET v = 'y' WHERE id = 2; INSERT INTO t VALUES (3, 'z');
         DELETE FROM t WHERE id = 3;
         BEGIN; INSERT INTO t VALUES (4, 'undone'); ROLLBACK;
         BEGIN; SAVEPOINT s; DELETE FROM t; ROLLBACK TO s; INSERT INTO t VALUES (5, 'c'); COMMIT",
    );
    feed.sync(&["t"]);
    assert_eq!(scene.sql("SELECT * FROM t ORDER BY id"), "1|b\n2|y\n5|c");
}

fn one_of_two_identical_rows_changes_under_identity_full(scene: &Scene) {
    // json has no `=`.
    let setup = r#"CREATE TABLE t (a int, b text, j json); ALTER TABLE t REPLICA IDENTITY FULL;
        INSERT INTO t SELECT 1, NULL, '{"a": 1}' FROM generate_series(1, 4);
        INSERT INTO t VALUES (1, '', NULL), (NULL, NULL, NULL)"#;
    let feed = Feed::new(scene, "t", setup);
    feed.sync(&["t"]);
    let one = "ctid = (SELECT min(ctid) FROM t WHERE a = 1 AND b IS NULL)";
    for changes in [
        format!("DELETE FROM t WHERE {one}"),
        format!("UPDATE t SET b = 'x' WHERE {one}"),
        format!("INSERT INTO t SELECT * FROM t; DELETE FROM t WHERE {one}; UPDATE t SET a = a + 1"),
        format!("UPDATE t SET b = {LARGE_TEXT} WHERE b = 'x'; UPDATE t SET a = 9 WHERE b > ''"),
        "DELETE FROM t WHERE a IS NULL OR a = 9".to_owned(),
    ] {
        feed.source.sql(&changes);
        feed.sync(&["t"]);
    }
}

fn a_unique_index_may_be_the_identity(scene: &Scene) {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, code text NOT NULL UNIQUE, v int);
        ALTER TABLE t REPLICA IDENTITY USING INDEX t_code_key;
        INSERT INTO t VALUES (1, 'a', 0), (2, 'b', 0), (3, 'c', 0)";
    let feed = Feed::new(scene, "t", setup);
    feed.sync(&["t"]);
    feed.source.sql(
        "UPDATE t SET id = 10 WHERE id = 1; UPDATE t SET code = 'z', id = 1 WHERE id = 2;
         DELETE FROM t WHERE id = 3",
    );
    feed.sync(&["t"]);
}

fn a_partitioned_table_is_one_table(scene: &Scene) {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
        CREATE TABLE high (v text, id int NOT NULL);
        ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (20);
        INSERT INTO t VALUES (1, 'a'), (2, 'b'), (11, 'c')";
    let feed = Feed::new(scene, "public.*", setup);
    feed.sync(&["t"]);
    feed.source.sql(
        "UPDATE t SET id = 12 WHERE id = 2; INSERT INTO high VALUES ('d', 13);
         CREATE TABLE later PARTITION OF t DEFAULT; INSERT INTO t VALUES (25, 'e');
         DELETE FROM low",
    );
    feed.sync(&["t"]);
    assert_eq!(scene.tables(), ["t"]);
    feed.source.sql("TRUNCATE t; INSERT INTO t VALUES (3, 'f')");
    feed.sync(&["t"]);
}

fn an_heir_is_not_copied_into_its_parent(scene: &Scene) {
    let setup = format!(
        "{TABLE_T}; CREATE TABLE heir () INHERITS (t); INSERT INTO heir VALUES (1, 'heir')"
    );
    let feed = Feed::new(scene, "t", &setup);
    feed.once().exits(0);
    // The heir has no key, so this fails if it is published.
    feed.source.sql("UPDATE t SET v = upper(v)");
    feed.once().exits(0);
    assert_eq!(scene.sql("SELECT * FROM t ORDER BY id"), "1|ONE\n2|TWO");
}

fn rows_that_the_target_had_are_neither_lost_nor_mixed_in(scene: &Scene) {
    let feed = Feed::new(scene, "t", TABLE_T);
    scene.sql("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (7, 'mine')");
    let refusal = feed.once();
    assert!(matches!(refusal.code, Some(1 | 2)), "{refusal}");
    assert_eq!(scene.sql("SELECT * FROM t"), "7|mine");
    feed.assert_source_is_untouched();
    scene.sql("DELETE FROM t");
    feed.sync(&["t"]);
}

fn seeded_changes_end_equal(scene: &Scene) {
    let setup = "CREATE TABLE keyed (id int PRIMARY KEY, n int, body text);
        CREATE TABLE bag (LIKE keyed); ALTER TABLE bag REPLICA IDENTITY FULL;
        ALTER TABLE keyed ALTER body SET STORAGE EXTERNAL;
        ALTER TABLE bag ALTER body SET STORAGE EXTERNAL";
    let (feed, mut random) = (Feed::new(scene, "keyed,bag", setup), crate::crash::random());
    feed.sync(&["keyed", "bag"]);
    for _ in 0..3 {
        let changes = crate::support::lines(0..600, |step| {
            let (table, id, other) = (["keyed", "bag"][step % 2], random.u8(..12), random.u8(..12));
            let body = format!("repeat('{step}.', {})", [1, 1500][random.usize(..2)]);
            match random.u8(..100) {
                0 => format!("TRUNCATE {table};"),
                1..35 => format!(
                    "INSERT INTO {table} VALUES ({id}, NULL, {body}) ON CONFLICT DO NOTHING;"
                ),
                35..55 => format!("UPDATE {table} SET n = {other} WHERE id = {id};"),
                55..65 => format!("UPDATE {table} SET body = {body} WHERE id = {id};"),
                65..85 => format!(
                    "UPDATE {table} SET id = {other} WHERE id = {id}
                     AND NOT EXISTS (SELECT FROM keyed WHERE id = {other});"
                ),
                _ => format!("DELETE FROM {table} WHERE id = {id};"),
            }
        });
        feed.source.sql(&changes);
        feed.sync(&["keyed", "bag"]);
    }
}

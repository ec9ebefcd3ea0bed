//! The source's tables change. The mirror keeps up, or stops and says what to do.

use super::feed::{Feed, TABLE_T};
use super::pgbench::Pgbench;
use crate::support::{Scene, on_every_database};

on_every_database!(
    direct: an_added_column_brings_its_default_to_old_rows,
    an_added_column_arrives_although_no_row_changes,
    a_column_with_a_volatile_default_never_drifts,
    other_changes_stop_with_a_remedy_that_works,
    a_table_joins_the_list_while_writes_go_on,
    a_new_table_joins_its_schema,
    a_table_that_left_the_list_comes_back_whole,
    a_table_that_the_target_lost_is_not_mirrored_in_part,
);

fn mirrored_t<'a>(scene: &'a Scene, tables: &'a str) -> Feed<'a> {
    let feed = Feed::new(scene, tables, TABLE_T);
    feed.sync(&["t"]);
    feed
}

/// A run may stop rather than catch up, if it names `--again`, which then works.
#[track_caller]
fn assert_never_drifts(feed: &Feed<'_>) {
    let outcome = feed.once();
    if outcome.code != Some(0) {
        outcome.exits(1).says("--again");
        feed.rowfeed("load", "--once --again").run().exits(0);
    }
    feed.assert_equal(&["t"]);
}

fn an_added_column_brings_its_default_to_old_rows(scene: &Scene) {
    let feed = mirrored_t(scene, "t");
    let mut running = feed.follow();
    for changes in [
        "ALTER TABLE t ADD note text; INSERT INTO t VALUES (3, 'three', 'first')",
        "BEGIN; INSERT INTO t VALUES (4); ALTER TABLE t ADD tier int DEFAULT 3;
         INSERT INTO t VALUES (5, NULL, NULL, NULL); COMMIT",
    ] {
        feed.source.sql(changes);
        feed.wait_until_equal(&mut running, "t");
    }
    running.stop().exits(0);
    // Old rows hold the default that the column came with, not the one it has now.
    feed.source.sql(
        "ALTER TABLE t ADD state text NOT NULL DEFAULT 'it''s {old}';
         ALTER TABLE t ALTER state SET DEFAULT 'new'; INSERT INTO t VALUES (6)",
    );
    feed.sync(&["t"]);
}

fn an_added_column_arrives_although_no_row_changes(scene: &Scene) {
    let feed = mirrored_t(scene, "t");
    feed.source.sql("ALTER TABLE t ADD tier int DEFAULT 3");
    feed.sync(&["t"]);
}

fn a_column_with_a_volatile_default_never_drifts(scene: &Scene) {
    let feed = mirrored_t(scene, "t");
    for changes in [
        "ALTER TABLE t ADD token text DEFAULT md5(random()::text)",
        "ALTER TABLE t ADD n serial",
        "ALTER TABLE t ADD bare text DEFAULT md5(random()::text);
         ALTER TABLE t ALTER bare DROP DEFAULT",
        // A rewrite erases the catalog's memory of a constant default.
        "ALTER TABLE t ADD tier int DEFAULT 3; ALTER TABLE t ALTER tier SET DEFAULT 4;
         VACUUM FULL t",
    ] {
        feed.source.sql(&format!("{changes}; INSERT INTO t (id) SELECT max(id) + 1 FROM t"));
        assert_never_drifts(&feed);
    }
}

fn other_changes_stop_with_a_remedy_that_works(scene: &Scene) {
    let feed = mirrored_t(scene, "t");
    for (changes, named) in [
        ("ALTER TABLE t RENAME v TO label", "label"),
        ("ALTER TABLE t ALTER label TYPE int USING length(label)", "label"),
        ("ALTER TABLE t DROP label, ADD label int", "label"),
        ("ALTER TABLE t DROP label", "label"),
        (
            "DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (50)",
            "public.t",
        ),
    ] {
        let before = scene.sql("SELECT * FROM t");
        feed.source.sql(&format!("{changes}; INSERT INTO t (id) SELECT max(id) + 1 FROM t"));
        for _ in 0..2 {
            feed.once().exits(1).says("public.t").says(named).says("--again");
        }
        assert_eq!(scene.sql("SELECT * FROM t"), before, "after {changes}");
        feed.rowfeed("load", "--once --again").run().exits(0);
        feed.source.sql("INSERT INTO t (id) SELECT max(id) + 1 FROM t");
        feed.sync(&["t"]);
    }
    assert_eq!(feed.slots("count(*)"), "1");
}

fn a_table_joins_the_list_while_writes_go_on(scene: &Scene) {
    let setup = "CREATE TABLE a (id serial PRIMARY KEY, n int);
        CREATE TABLE b (n int); ALTER TABLE b REPLICA IDENTITY FULL;
        INSERT INTO a (n) SELECT generate_series(1, 5000); INSERT INTO b SELECT n FROM a";
    let mut feed = Feed::new(scene, "a", setup);
    // With no key in b, a row that is both copied and streamed shows.
    let script = "BEGIN; INSERT INTO a (n) VALUES (0); INSERT INTO b VALUES (0); COMMIT;";
    let writes = Pgbench::with_script(&feed.source, script, 300);
    feed.once().exits(0);
    feed.tables = "a,b";
    feed.once().exits(0);
    assert_eq!(scene.count("a"), scene.count("b"));
    writes.stop();
    feed.sync(&["a", "b"]);
    assert_eq!(feed.slots("count(*)"), "1");
}

fn a_new_table_joins_its_schema(scene: &Scene) {
    let feed = mirrored_t(scene, "public.*");
    feed.source.sql(
        "CREATE TABLE late (id int PRIMARY KEY); INSERT INTO late VALUES (1), (2);
         DELETE FROM t WHERE id = 1",
    );
    feed.sync(&["t", "late"]);
    feed.source.sql("DELETE FROM late WHERE id = 1");
    feed.sync(&["t", "late"]);
}

fn a_table_that_left_the_list_comes_back_whole(scene: &Scene) {
    let setup = format!("{TABLE_T}; CREATE TABLE u (id int PRIMARY KEY)");
    let mut feed = Feed::new(scene, "t,u", &setup);
    feed.sync(&["t", "u"]);
    feed.tables = "u";
    feed.source.sql("DELETE FROM t WHERE id = 1; INSERT INTO u VALUES (1)");
    feed.sync(&["u"]);
    feed.source.sql("INSERT INTO t VALUES (3); INSERT INTO u VALUES (2)");
    feed.sync(&["u"]);
    feed.tables = "u,public.t";
    assert_never_drifts(&feed);
}

fn a_table_that_the_target_lost_is_not_mirrored_in_part(scene: &Scene) {
    let feed = mirrored_t(scene, "t");
    scene.sql("DROP TABLE t");
    feed.source.sql("INSERT INTO t VALUES (3, 'three')");
    assert_never_drifts(&feed);
}

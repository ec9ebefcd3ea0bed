//! `verify`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use rowfeed_testkit::{Database, Postgres};

use crate::support::{Dialect, Outcome, Scene, on_every_database};

on_every_database!(
    direct: each_kind_of_difference_is_named,
    every_type_is_compared_exactly,
    a_table_without_a_key_is_a_multiset,
    a_mirror_that_is_behind_is_said_to_be,
    rows_in_flight_are_no_differences,
);

struct Mirror<'a> {
    scene: &'a Scene,
    source: Database,
}

impl<'a> Mirror<'a> {
    fn of(scene: &'a Scene, sql: &str) -> Self {
        let mirror = Self { scene, source: Postgres::shared_source().database() };
        mirror.source.sql(sql);
        mirror.run("load --once").exits(0);
        mirror
    }

    fn arguments(&self, command: &str) -> String {
        format!("{command} {} --tables public.*", self.source.url())
    }

    fn run(&self, command: &str) -> Outcome {
        self.scene.run(&self.arguments(command))
    }
}

fn each_kind_of_difference_is_named(scene: &Scene) {
    let mirror = Mirror::of(
        scene,
        "CREATE TABLE t (region text, id int, a text, b int, c text, PRIMARY KEY (region, id));
         INSERT INTO t SELECT 'é', n, 'a', n, '' FROM generate_series(1, 3000) n;
         CREATE TABLE u (id int PRIMARY KEY, gone int); CREATE TABLE v (id int PRIMARY KEY)",
    );
    mirror.run("verify").exits(0).says("public.t: 3,000 rows");
    scene.sql(
        "DELETE FROM t WHERE id > 2980; INSERT INTO t VALUES ('x', 1, 'a', 1, '');
         UPDATE t SET a = 'A', c = NULL WHERE id = 17; ALTER TABLE u DROP COLUMN gone; DROP TABLE v",
    );
    mirror
        .run("verify")
        .exits(1)
        .says("20 missing, 1 extra, 1 different")
        .says("missing    region=é, id=2981")
        .says("extra      region=x, id=1")
        .says("different  region=é, id=17: a, c\n")
        .says("no column \"gone\"")
        .says("public.v: the target has no table");
}

fn every_type_is_compared_exactly(scene: &Scene) {
    let mirror = Mirror::of(
        scene,
        r#"CREATE TYPE mood AS ENUM ('sad', 'ok');
           CREATE TABLE t (id uuid PRIMARY KEY, f float8, r real, n numeric, d numeric(12,2),
             b bytea, ok bool, day date, at timestamptz, wall timestamp, span interval, j json,
             jb jsonb, list text[], m mood, cash money, pad char(4), net inet);
           INSERT INTO t VALUES
             (gen_random_uuid(), 0.1, 0.1, 1.50, 12.50, '\xff00', true, '2024-02-29',
              '2024-01-02 03:04:05.678901+09', '2024-01-02 03:04:05', '1 mon -2 days', '{"a": 1.0}',
              '"7"', '{a,NULL,"b c"}', 'ok', 1.5, 'a', '10.0.0.1/8'),
             (gen_random_uuid(), 'NaN', '-Infinity', 12345678901234567890.123456789, 3, '', false,
              'infinity', '-infinity', '0044-03-15 BC', '0', 'null', '1e2', '{}', 'sad', -1, '', '::1'),
             (gen_random_uuid(), '-0', 1e30, 'NaN', -0.01, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
              NULL, NULL, NULL, NULL, NULL, NULL)"#,
    );
    mirror.run("verify").exits(0);
    mirror.source.sql("UPDATE t SET id = gen_random_uuid()");
    mirror.run("load --once").exits(0);
    mirror.run("verify").exits(0);

    let bytes = if scene.dialect() == Dialect::Sqlite { "x'fe00'" } else { r"'\xfe00'" };
    scene.sql(&format!("UPDATE t SET f = 0.10000000000000002, b = {bytes} WHERE ok"));
    mirror.run("verify").exits(1).says("1 different").says(": f, b\n");
}

fn a_table_without_a_key_is_a_multiset(scene: &Scene) {
    let mirror = Mirror::of(
        scene,
        "CREATE TABLE t (a int, b text); ALTER TABLE t REPLICA IDENTITY FULL;
         INSERT INTO t VALUES (1, NULL), (1, NULL), (2, 'x'), (2, 'x')",
    );
    mirror.run("verify").exits(0);
    scene.sql("UPDATE t SET a = 1, b = NULL");
    let outcome = mirror.run("verify");
    outcome.exits(1).says("2 missing, 2 extra").says("missing    a=2, b=x").says("a=1, b=NULL");
}

fn a_mirror_that_is_behind_is_said_to_be(scene: &Scene) {
    let mirror = Mirror::of(scene, "CREATE TABLE t (id int PRIMARY KEY)");
    mirror.source.sql("INSERT INTO t VALUES (1)");
    mirror.run("verify").exits(1).says("1 missing").says("the mirror is not running");
}

fn rows_in_flight_are_no_differences(scene: &Scene) {
    let mirror = Mirror::of(
        scene,
        "CREATE TABLE t (id serial PRIMARY KEY, n int);
         INSERT INTO t (n) SELECT 0 FROM generate_series(1, 2000)",
    );
    let mut running = scene.rowfeed(&mirror.arguments("load")).spawn();
    mirror.source.sql("INSERT INTO t (n) VALUES (0)");
    running.wait_until("follow", |_| scene.count("t") == 2001);
    scene.sql("UPDATE t SET n = -1 WHERE id = 1000");
    let is_done = AtomicBool::new(false);
    let source = &mirror.source;
    let writes = "UPDATE t SET n = n + 1 WHERE id <= 20; INSERT INTO t (n) VALUES (0);";
    let outcome = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                source.sql(&format!("{writes} SELECT pg_sleep(0.002);").repeat(50));
            }
        });
        running.wait_until("follow", |_| scene.count("t") > 2001);
        let outcome = mirror.run("verify");
        is_done.store(true, Ordering::Relaxed);
        outcome
    });
    outcome.exits(1).says(": 1 different (").says("id=1000: n").never_says("behind");
}

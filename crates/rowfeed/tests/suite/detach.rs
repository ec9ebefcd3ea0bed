//! Seeing and dropping what a job leaves in its source: `positions` and `detach`.

use std::fs;

use rowfeed_testkit::{Database, Postgres};

use crate::support::Scene;

const LEFT: &str = "SELECT slot_name FROM pg_replication_slots WHERE database = current_database() \
                    UNION ALL SELECT pubname FROM pg_publication";

/// A source, and the command that mirrors it.
fn mirrored(scene: &Scene, server: &Postgres) -> (Database, String) {
    let source = server.database();
    source.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    let load = format!("load {} --tables t", source.url());
    scene.run(&format!("{load} --once")).exits(0).says("rowfeed detach");
    (source, load)
}

fn slot(scene: &Scene) -> String {
    scene.run("positions show --json").json_lines()[0]["slot"].as_str().unwrap().to_owned()
}

#[test]
fn positions_show_the_wal_that_a_slot_holds_or_say_why_not() {
    let (scene, server) = (Scene::sqlite(), Postgres::start_source(&[]));
    let (source, _) = mirrored(&scene, &server);
    source.sql("INSERT INTO t SELECT generate_series(2, 20000)");
    let shown = &scene.run("positions show --json").exits(0).json_lines()[0];
    assert!(shown["wal_bytes"].as_u64().unwrap() > 1 << 20, "{shown}");
    let name = slot(&scene);
    scene.run("positions show").says(&name).says("MiB");

    server.stop();
    scene.run("positions show").exits(0).says(&name).says("unknown").says("--from");
}

#[test]
fn detaching_drops_the_slot_once_it_is_idle_and_leaves_the_rows() {
    let scene = Scene::postgres();
    let (source, load) = mirrored(&scene, Postgres::shared_source());
    let detach = format!("detach {}", source.url());
    let mut running = scene.rowfeed(&load).spawn();
    source.sql("INSERT INTO t VALUES (2)");
    running.wait_until("follow", |_| scene.count("t") == 2);
    scene.run(&detach).exits(1).says("in use");
    running.stop().exits(0);

    let name = slot(&scene);
    scene.run(&detach).exits(0).says(&name);
    assert_eq!((source.sql(LEFT).as_str(), scene.count("t")), ("", 2));
    assert_eq!(scene.run("positions show --json").stdout, "");
}

#[test]
fn without_its_target_a_slot_must_be_named() {
    let scene = Scene::sqlite();
    let (source, _) = mirrored(&scene, Postgres::shared_source());
    let (name, detach) = (slot(&scene), format!("detach {}", source.url()));
    fs::remove_file(scene.path("rowfeed.db")).unwrap();
    scene.run(&detach).exits(1).says(&name).says("--slot");
    assert!(source.sql(LEFT).contains(&name));
    scene.run(&format!("{detach} --slot {name}")).exits(0);
    assert_eq!(source.sql(LEFT), "");
}

#[test]
fn a_users_slot_is_never_dropped() {
    let (scene, source) = (Scene::sqlite(), Postgres::shared_source().database());
    let (url, name) = (source.url(), source.name());
    source.sql(&format!("SELECT pg_create_logical_replication_slot('{name}', 'test_decoding')"));
    scene.run(&format!("detach {url} --slot {name}")).exits(1).says("did not create");
    source.sql("CREATE TABLE t (id int)");
    scene.run(&format!("load {url} --slot {name} --raw --table log --once")).exits(0);
    scene.run(&format!("detach {url}")).exits(0).says("did not create");
    assert_eq!(source.sql(LEFT), name);
}

#[test]
fn a_slots_position_cannot_be_reset() {
    let (scene, source) = (Scene::sqlite(), Postgres::shared_source().database());
    source.sql("CREATE TABLE t (id int PRIMARY KEY)");
    scene.run(&format!("load {} --tables t --table audit --once", source.url())).exits(0);
    let name = slot(&scene);
    scene.run("positions reset --table audit").exits(2).says("rowfeed detach");
    assert_eq!(slot(&scene), name);
}

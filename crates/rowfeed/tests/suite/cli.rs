//! Exit codes, streams and secrets.

use rowfeed_testkit::{Options, Postgres};

use crate::support::Scene;

fn scene() -> Scene {
    let scene = Scene::sqlite();
    scene.write("t.jsonl", "{\"id\":1}\n");
    scene
}

#[test]
fn wrong_usage_exits_with_2_and_writes_nothing() {
    let scene = scene();
    scene.write("job.yml", "from: t.jsonl\ntabel: t\n");
    for (arguments, message) in [
        ("load", "SOURCE"),
        ("load t.jsonl --mode merge", "upsert"),
        ("load t.jsonl --to nosuch://x", "nosuch"),
        ("load t.jsonl --sql 'SELECT nope(id) FROM input'", "nope"),
        ("load t.jsonl --table 't_{{ id'", "{{"),
        ("load t.jsonl --zone Mars/Olympus", "Mars/Olympus"),
        ("load t.jsonl --key id", "--mode"),
        ("load t.jsonl --newer-by id", "upsert"),
        ("load -", "--table"),
        ("run job.yml", "tabel"),
    ] {
        scene.run(arguments).exits(2).says(message);
        assert!(!scene.path("rowfeed.db").exists(), "{arguments}");
    }
}

#[test]
fn a_missing_file_loads_none_of_the_others() {
    let scene = scene();
    assert_ne!(scene.run("load t.jsonl gone.jsonl --table t").says("gone.jsonl").code, Some(0));
    assert!(!scene.path("rowfeed.db").exists());
}

#[test]
fn looking_at_a_database_that_is_not_there_does_not_create_it() {
    let scene = scene();
    for arguments in ["rejects list", "rejects replay", "rejects clear --all", "positions show"] {
        scene.run(arguments);
        assert!(!scene.path("rowfeed.db").exists(), "{arguments}");
    }
}

#[test]
fn only_data_goes_to_standard_output() {
    let scene = scene();
    scene.append("t.jsonl", "broken\n");
    assert_eq!(scene.run("load t.jsonl").loaded_and_rejected(1, 1).stdout, "");
    let printed = scene.run("load t.jsonl --to -");
    assert_eq!(printed.loaded_and_rejected(1, 1).says("broken").stdout, "{\"id\":1}\n");
}

#[test]
fn control_characters_in_records_never_reach_the_terminal() {
    let scene = scene();
    scene.sql("CREATE TABLE t (id int)");
    scene.write("t.csv", "id\n\x1b[2J\n");
    for arguments in ["preview t.csv", "check t.csv", "load t.csv", "rejects list"] {
        scene.run(arguments).says("[2J").never_says("\x1b");
    }
}

#[test]
fn passwords_are_never_shown_or_stored() {
    let hba = &["host all app 127.0.0.1/32 scram-sha-256"];
    let server = Postgres::start_with(&Options { hba, ..Options::default() });
    let scene = Scene::on(server.database());
    scene.sql("CREATE ROLE app LOGIN SUPERUSER PASSWORD 'hunter2'; CREATE TABLE t (id int)");
    scene.write("t.jsonl", "{\"id\":1}\n{\"id\":\"x\"}\n");
    let url = |login| scene.database().url_as(login);
    for url in [
        url("app:hunter2"),
        url("app") + "?password=hunter2",
        url("app:hunter2-wrong"),
        url("app:hunter2") + "?sslmode=bogus",
        url("app:hunter2") + "_missing",
        url("app:hunter2%zz"),
        url("app:hunter2").replacen("postgres", "postgers", 1),
    ] {
        scene.write("job.yml", format!("from: t.jsonl\ntable: t\nto: '{url}'\n"));
        scene.write("wrong.yml", format!("{{from: t.jsonl, to: '{url}', tabel: t}}"));
        for command in ["load t.jsonl", "check t.jsonl", "guess t.jsonl", "rejects list"] {
            scene.run(&format!("{command} --to {url}")).never_says("hunter2");
        }
        for command in ["run job.yml", "preview job.yml", "run wrong.yml", "load --help"] {
            scene.rowfeed(command).env("ROWFEED_TO", &url).run().never_says("hunter2");
        }
    }
    let stored = scene.sql("SELECT * FROM rowfeed_rejects; SELECT * FROM rowfeed_positions");
    assert!(stored.contains("t.jsonl") && !stored.contains("hunter2"), "{stored}");
}

//! Exit codes, streams and secrets.

use nix::sys::signal::Signal;
use rowfeed_testkit::{Options, Postgres, free_port};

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

#[test]
fn a_setting_that_does_not_fit_the_source_or_mode_is_refused_by_name() {
    let scene = scene();
    let source = format!("postgres://127.0.0.1:{}/shop", free_port());
    scene.write("job.yml", format!("from: {source}\nmode: append\nreplication: {{tables: t}}"));
    scene.write("listed.yml", format!("from: {source}\ncolumns: [a]\nreplication: {{tables: t}}"));
    for (arguments, message) in [
        ("load t.jsonl --tables a --plugin-option a=b", "--tables, --plugin-option cannot"),
        ("load t.jsonl --to - --schema s", "--schema cannot"),
        ("load t.jsonl --mode mirror", "--mode mirror cannot"),
        ("load SOURCE t.jsonl --tables t", "no other source"),
        ("load SOURCE --tables t --format csv --token x", "--format, --token cannot"),
        ("load SOURCE --tables t --table t --mode replace", "--mode replace cannot"),
        ("load SOURCE --tables t --key id --zone UTC", "--key, --zone cannot be used in a mirror"),
        ("load SOURCE --tables t --mode mirror --table t", "--table cannot"),
        ("load SOURCE --tables t --mode mirror --to -", "only a database"),
        ("load SOURCE --tables t --mode append", "--table"),
        ("load SOURCE --plugin-option a", "KEY=VALUE"),
        ("verify SOURCE --tables t --table audit", "mirror"),
        ("run job.yml", "`table`"),
        ("run listed.yml", "`columns` cannot"),
    ] {
        scene.run(&arguments.replace("SOURCE", &source)).exits(2).says(message);
    }
}

#[test]
fn a_sources_password_is_never_shown_or_stored() {
    let hba = &["host all app 127.0.0.1/32 scram-sha-256"];
    let server = Postgres::start_with(&Options { hba, logical: true, ..Options::default() });
    let (scene, source) = (Scene::sqlite(), server.database());
    source.sql(
        "CREATE ROLE app LOGIN SUPERUSER PASSWORD 'hunter2'; CREATE TABLE t (id int PRIMARY KEY)",
    );
    scene.sql("CREATE TABLE audit (op int)");
    let right = source.url_as("app:hunter2");
    let audit = format!("load {right} --tables t --once --table audit --extra ignore");
    scene.run(&audit).exits(0);
    source.sql("INSERT INTO t VALUES (1)");
    scene.run(&audit).never_says("hunter2");
    for url in [
        right.clone(),
        source.url_as("app") + "?password=hunter2",
        source.url_as("app:hunter2-wrong"),
        right.clone() + "?sslmode=bogus",
        right.replacen("postgres", "postgers", 1),
    ] {
        scene.write("job.yml", format!("from: '{url}'\nonce: true\nreplication: {{tables: t}}"));
        for command in ["load", "check", "preview", "guess", "verify"] {
            scene.run(&format!("{command} {url} --tables t --once")).never_says("hunter2");
            scene.run(&format!("{command} {url} --table t --to - --once")).never_says("hunter2");
        }
        for command in ["run job.yml", "convert job.yml", &format!("positions show --from {url}")] {
            scene.run(command).never_says("hunter2");
        }
    }
    let stored = scene.sql("SELECT * FROM rowfeed_rejects; SELECT * FROM rowfeed_positions");
    assert!(stored.contains("app@") && !stored.contains("hunter2"), "{stored}");
}

#[test]
fn signals_to_reload_or_flush_leave_a_job_running() {
    let scene = scene();
    let mut running = scene.rowfeed("load t.jsonl --follow").spawn();
    running.wait_until("load", |_| scene.count("t") == 1);
    for signal in [Signal::SIGHUP, Signal::SIGUSR1, Signal::SIGUSR2] {
        running.signal(signal);
        running
            .wait_until("a note", |it| it.stderr().contains(&format!("{signal} changes nothing")));
    }
    scene.append("t.jsonl", "{\"id\":2}\n");
    running.wait_until("load", |_| scene.count("t") == 2);
    running.stop().loaded(2);
}

#[test]
fn once_wins_over_follow_and_listings_have_both_names() {
    let scene = scene();
    scene.append("t.jsonl", "broken\n");
    scene.run("load t.jsonl --follow --once").loaded_and_rejected(1, 1);
    scene.run("positions list").exits(0).says("t.jsonl");
    scene.run("rejects show").exits(0).says("broken");
}

#[test]
fn a_query_that_the_user_never_wrote_raises_no_alarm() {
    let scene = scene();
    let tail = "@type tail\npath t.jsonl\ntag t\nread_from_head true\nformat json";
    scene.write("fluent.conf", format!("<source>\n{tail}\n</source>\n"));
    scene.run("run fluent.conf --once").loaded(1).never_says("NULL");
    scene.run("load t.jsonl --to - --sql 'SELECT nope FROM input'").says("a field is NULL");
}

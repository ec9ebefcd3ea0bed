//! What is particular to Greenplum, as far as its stand-in can show. `in_every_dialect` has the rest.

use rowfeed_testkit::{Greenplum, Postgres};

use crate::support::{Scene, lines};

fn both_releases() -> [Scene; 2] {
    [Scene::greenplum(), Scene::disguised(Postgres::shared().database(), Greenplum::V7)]
}

#[test]
fn new_tables_are_spread_by_their_key_or_at_random() {
    for scene in both_releases() {
        scene.write("in.csv", "gp_segment_id,id\n1,1\n2,1\n");
        scene.run("load in.csv --table plain").loaded(2);
        scene.run("load in.csv --table keyed --mode upsert --key id").loaded(2);
        assert_eq!(scene.columns("keyed"), "gp_segment_id_,id");

        let statements = scene.stand_in().unwrap().statements();
        let created = statements.iter().filter(|sql| sql.starts_with("CREATE TABLE"));
        let spread = created.filter_map(|sql| Some(sql.split_once(" DISTRIBUTED ")?.1));
        assert_eq!(
            Vec::from_iter(spread),
            ["BY (job, target, lane)", "BY (id)", "RANDOMLY", r#"BY ("id")"#]
        );
    }
}

#[test]
fn jobs_take_turns_where_an_update_locks_the_table() {
    for scene in both_releases() {
        scene.sql(
            "CREATE TABLE t (id int PRIMARY KEY, v text);
             INSERT INTO t SELECT generate_series(1, 100);
             CREATE FUNCTION lock() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                 PERFORM pg_sleep(0.3); LOCK TABLE t IN EXCLUSIVE MODE; RETURN NULL;
             END $$;
             CREATE TRIGGER lock BEFORE UPDATE ON t EXECUTE PROCEDURE lock()",
        );
        let running = ["a", "b"].map(|name| {
            scene.write(name, lines(1..=200, |id| format!(r#"{{"id":{id},"v":"{name}"}}"#)));
            scene.rowfeed(&format!("load {name} --table t --mode upsert")).spawn()
        });
        for job in running {
            job.wait().loaded(200).never_says("deadlock");
        }
        assert_eq!(scene.sql("SELECT count(*), count(DISTINCT v) FROM t"), "200|1");
    }
}

#[test]
fn the_administrators_script_gives_all_the_rights_that_it_takes() {
    let scene = Scene::greenplum();
    let role = format!("loader_{}", scene.database().name());
    scene.sql(&format!(
        "CREATE ROLE {role} LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC;
         CREATE TABLE t (id int); GRANT INSERT ON t TO {role}"
    ));
    scene.write("t.csv", "id\n1\nx\n");
    let load = format!("load t.csv --to {}", scene.database().url_as(&role));
    let refused = scene.run(&load);
    let (_, script) = refused.exits(1).stderr.split_once("administrator run:").unwrap();
    scene.sql(&script.replace("<this role>", &role));
    scene.run(&load).loaded_and_rejected(1, 1);
}

#[test]
fn an_older_server_is_refused() {
    let scene = Scene::disguised(Postgres::shared().database(), Greenplum::V5);
    scene.write("t.csv", "id\n1\n");
    scene.run("load t.csv").exits(1).says("8.3.23 is too old").says("Greenplum 6");
    assert!(scene.stand_in().unwrap().statements().is_empty());
}

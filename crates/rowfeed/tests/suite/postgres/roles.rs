//! Roles that may not do everything.

use crate::support::{Invocation, Scene};

/// A table `t` that a new role may read and write, in a schema where it may create nothing.
struct Restricted {
    scene: Scene,
    role: String,
}

impl Restricted {
    fn new() -> Self {
        let scene = Scene::postgres();
        let role = format!("loader_{}", scene.database().name());
        scene.write("t.csv", "id,v\n1,1\n2,2\n");
        let restricted = Self { scene, role };
        restricted.sql(
            "CREATE ROLE loader LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC;
             CREATE TABLE t (id int PRIMARY KEY, v int); GRANT SELECT, INSERT, UPDATE ON t TO loader;
             CREATE SCHEMA own AUTHORIZATION loader",
        );
        restricted
    }

    /// Roles belong to the whole server, so `loader` stands for a name that is this test's alone.
    fn sql(&self, sql: &str) -> String {
        self.scene.sql(&sql.replace("loader", &self.role))
    }

    fn rowfeed(&self, arguments: &str) -> Invocation {
        self.scene.rowfeed(arguments).env("ROWFEED_TO", self.scene.database().url_as(&self.role))
    }

    fn load(&self, flags: &str) -> Invocation {
        self.rowfeed(&format!("load t.csv --rowfeed-schema own {flags}"))
    }
}

#[test]
fn the_ddl_for_the_administrator_works() {
    let it = Restricted::new();
    it.scene.append("t.csv", "2,3\n");
    it.rowfeed("check t.csv").run().exits(1).says("CREATE TABLE");
    let refused = it.rowfeed("load t.csv").run();
    let (_, ddl) = refused.exits(1).says("--rowfeed-schema").stderr.split_once("run:\n").unwrap();
    it.scene.sql(&ddl.replace("<this role>", &it.role));
    it.rowfeed("load t.csv").run().loaded_and_rejected(2, 1);
    it.rowfeed("rejects replay --mode upsert --overwrite").run().loaded(1);
}

#[test]
fn the_ledger_can_live_in_another_schema() {
    let it = Restricted::new();
    it.scene.append("t.csv", "2,3\n");
    it.load("").run().loaded_and_rejected(2, 1);
    it.load("").run().loaded(0);
    assert_eq!(it.rowfeed("rejects list --table t --json").run().json_lines().len(), 1);
    it.rowfeed("rejects replay --mode upsert --overwrite").run().loaded(1);
    it.rowfeed("positions reset --table t").run().exits(0).says("1 position");
}

#[test]
fn naming_a_ledger_schema_later_does_not_load_twice() {
    let it = Restricted::new();
    it.sql("ALTER TABLE t DROP CONSTRAINT t_pkey");
    it.scene.run("load t.csv --rowfeed-schema own").loaded(2);
    it.scene.run("load t.csv");
    assert_eq!(it.scene.count("t"), 2);
}

#[test]
fn appending_needs_only_the_right_to_insert() {
    let it = Restricted::new();
    it.sql("REVOKE SELECT, UPDATE ON t FROM loader");
    it.rowfeed("check t.csv --rowfeed-schema own").run().exits(0);
    it.rowfeed("check t.csv --rowfeed-schema own --mode upsert").run().exits(1).says("permission");
    it.load("").run().loaded(2);
}

#[test]
fn rights_on_single_columns_suffice() {
    let it = Restricted::new();
    it.sql("REVOKE ALL ON t FROM loader; GRANT INSERT (id, v) ON t TO loader; ALTER TABLE t ADD secret int");
    it.load("").run().loaded(2);
}

#[test]
fn a_revoked_grant_is_no_reject() {
    let it = Restricted::new();
    let mut running = it.load("--follow").spawn();
    running.wait_until("the first rows", |_| it.scene.count("t") == 2);
    it.sql("REVOKE INSERT ON t FROM loader");
    it.scene.append("t.csv", "3,3\n");
    running.wait().exits(1).says("permission denied");
    assert_eq!(it.sql("SELECT count(*) FROM own.rowfeed_rejects"), "0");
    it.sql("GRANT INSERT ON t TO loader");
    it.load("").run().loaded(1);
}

#[test]
fn row_level_security_applies() {
    let it = Restricted::new();
    it.sql("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY small ON t USING (v < 10)");
    it.load("").run().loaded(2);
    it.scene.append("t.csv", "3,10\n");
    // A policy is a grant, so its refusal stops the job.
    it.load("").run().exits(1).says("row-level security");
    assert_eq!(it.scene.count("t"), 2);
}

#[test]
fn an_update_that_a_policy_hides_does_not_count_as_loaded() {
    let it = Restricted::new();
    it.sql(
        "INSERT INTO t VALUES (1, 0); ALTER TABLE t ENABLE ROW LEVEL SECURITY;
         CREATE POLICY reads ON t FOR SELECT USING (true);
         CREATE POLICY adds ON t FOR INSERT WITH CHECK (true)",
    );
    let outcome = it.load("--mode upsert").run();
    assert_eq!(it.sql("SELECT v FROM t WHERE id = 1"), "0");
    assert_ne!(outcome.code, Some(0), "{outcome}");
}

#[test]
fn a_missing_schema_for_the_ledger_is_created_or_asked_for() {
    let it = Restricted::new();
    let load = "load t.csv --rowfeed-schema Books";
    let refused = it.rowfeed(load).run();
    let (_, ddl) = refused.exits(1).says("CREATE SCHEMA").stderr.split_once("run:\n").unwrap();
    it.scene.sql(&ddl.replace("<this role>", &it.role));
    it.rowfeed(load).run().loaded(2);

    it.scene.run("check t.csv --table u --rowfeed-schema fresh").exits(0);
    assert_eq!(it.sql("SELECT count(*) FROM pg_namespace WHERE nspname = 'fresh'"), "0");
    it.scene.run("load t.csv --table u --rowfeed-schema fresh").loaded(2);
    assert_eq!(it.scene.count("fresh.rowfeed_positions"), 1);
}

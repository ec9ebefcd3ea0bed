//! Holds a load still at a chosen row of a PostgreSQL table, inside its transaction.

use rowfeed_testkit::Session;

use crate::support::{Running, Scene};

/// Dropping it lets the load through.
pub struct Gate {
    pub keeper: Session,
}

impl Gate {
    /// Stops whoever is about to `INSERT` or `DELETE` the row with this id.
    pub fn before(statement: &str, id: u64, scene: &Scene) -> Self {
        let row = if statement == "DELETE" { "OLD" } else { "NEW" };
        let mut keeper = Session::start(&mut scene.database().psql());
        keeper.run(&format!(
            "CREATE FUNCTION gate_{id}() RETURNS trigger LANGUAGE plpgsql AS
                 'BEGIN PERFORM pg_advisory_xact_lock_shared({id}); RETURN {row}; END';
             CREATE TRIGGER gate_{id} BEFORE {statement} ON events
                 FOR EACH ROW WHEN ({row}.id = {id}) EXECUTE FUNCTION gate_{id}();
             SELECT pg_advisory_lock({id})"
        ));
        Self { keeper }
    }
}

/// How many of the database's sessions wait for a lock.
pub fn blocked(scene: &Scene) -> u64 {
    scene.count("pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'")
}

#[track_caller]
pub fn wait_until_blocked(running: &mut Running, scene: &Scene) {
    running.wait_until("wait for the lock", |_| blocked(scene) > 0);
}

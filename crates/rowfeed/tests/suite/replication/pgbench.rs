//! Writes that go on in the background.

use std::io::Write;
use std::process::{Child, Stdio};

use rowfeed_testkit::{Database, wait_until};

const CLIENTS: &str = "SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = 'pgbench'";

/// Dropping it kills it.
pub struct Pgbench {
    process: Child,
    database: Database,
}

impl Pgbench {
    /// Runs `script` about `rate` times a second, on two connections.
    pub fn with_script(database: &Database, script: &str, rate: u32) -> Self {
        let mut process = database
            .pgbench()
            .args(["--no-vacuum", "--client=2", "--time=3600", "--file=-"])
            .arg(format!("--rate={rate}"))
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("pgbench should start");
        process.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
        wait_until("pgbench to connect", || {
            assert!(process.try_wait().unwrap().is_none(), "pgbench failed in: {script}");
            database.sql(CLIENTS) == "2"
        });
        Self { process, database: database.clone() }
    }

    /// Checks that it has kept writing, and returns once its last write is over.
    #[track_caller]
    pub fn stop(mut self) {
        assert!(self.process.try_wait().unwrap().is_none(), "pgbench has failed");
        self.process.kill().unwrap();
        wait_until("pgbench's sessions to end", || self.database.sql(CLIENTS) == "0");
    }
}

impl Drop for Pgbench {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

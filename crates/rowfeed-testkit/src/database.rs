//! One database, seen through psql so that tests do not judge rowfeed by its own client.

use std::io::Write;
use std::process::{Command, Stdio};
use std::thread;

use crate::program::postgres_program;

/// Values are spelled alike, whatever the server's own settings.
const SESSION: &str = "-c client_min_messages=warning -c datestyle=ISO,MDY \
    -c intervalstyle=postgres -c bytea_output=hex -c extra_float_digits=1";

#[derive(Clone)]
pub struct Database {
    port: u16,
    name: String,
}

impl Database {
    pub(crate) fn new(port: u16, name: &str) -> Self {
        Self { port, name: name.to_owned() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The superuser's URL. It has no query part.
    pub fn url(&self) -> String {
        self.url_as("postgres")
    }

    /// The URL for `login`, which is a user or `user:password`.
    pub fn url_as(&self, login: &str) -> String {
        format!("postgres://{login}@127.0.0.1:{}/{}", self.port, self.name)
    }

    /// The same database, behind whatever listens on `port`.
    pub(crate) fn through(&self, port: u16) -> Self {
        Self::new(port, &self.name)
    }

    /// Runs statements and gives their rows: one a line, `|` between columns, times in UTC, and
    /// `NULL` for null.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        match self.try_sql(sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{error}\nin: {sql}"),
        }
    }

    /// As [`sql`](Self::sql), but gives the first error instead of panicking.
    pub fn try_sql(&self, sql: &str) -> Result<String, String> {
        let mut psql = self.psql();
        psql.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = psql.spawn().expect("psql should start");
        let mut input = child.stdin.take().unwrap();
        let output = thread::scope(|scope| {
            scope.spawn(move || input.write_all(sql.as_bytes()));
            child.wait_with_output().unwrap()
        });
        let text = |bytes| {
            let text = String::from_utf8_lossy(bytes);
            text.strip_suffix('\n').unwrap_or(&text).to_owned()
        };
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }

    /// Copies the tables, as of one moment, into an empty database.
    pub fn copy_to(&self, other: &Self) {
        let mut pg_dump = Command::new(postgres_program("pg_dump"));
        let dump = pg_dump.env_clear().arg(self.url()).output().expect("pg_dump should start");
        assert!(dump.status.success(), "{}", String::from_utf8_lossy(&dump.stderr));
        other.sql(&String::from_utf8(dump.stdout).unwrap());
    }

    /// pgbench, set to connect here as the superuser.
    pub fn pgbench(&self) -> Command {
        let mut pgbench = Command::new(postgres_program("pgbench"));
        pgbench.env_clear().envs([
            ("PGHOST", "127.0.0.1"),
            ("PGPORT", &self.port.to_string()),
            ("PGUSER", "postgres"),
            ("PGDATABASE", &self.name),
            ("PGSSLMODE", "disable"),
        ]);
        pgbench
    }

    /// psql, set to connect here as the superuser and print as [`sql`](Self::sql) does.
    pub fn psql(&self) -> Command {
        let mut psql = Command::new(postgres_program("psql"));
        psql.env_clear()
            .envs([("PGTZ", "UTC"), ("PGCLIENTENCODING", "UTF8"), ("PGSSLMODE", "disable")])
            .env("PGOPTIONS", SESSION)
            .args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--no-password"])
            .args(["--pset=null=NULL", "--set=ON_ERROR_STOP=1", "--dbname", &self.url()]);
        psql
    }
}

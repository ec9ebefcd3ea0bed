//! A PostgreSQL server.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use nix::sys::signal::Signal;

use crate::program::{copy_old_postgres, postgres_program};
use crate::sandbox::{Sandbox, on_free_port};
use crate::{Database, Identity};

const LOCALE: &str = if cfg!(target_os = "linux") { "C.UTF-8" } else { "C" };
/// Tests that share a server leave their slots behind.
const LOGICAL: [&str; 3] =
    ["wal_level = logical", "max_replication_slots = 200", "max_wal_senders = 50"];

#[derive(Default)]
pub struct Options<'a> {
    /// Whether commits reach the disk. A server crash loses nothing either way.
    pub fsync: bool,
    /// Whether its changes can be followed, through any output plugin that the tests use.
    pub logical: bool,
    /// Lines for postgresql.conf.
    pub settings: &'a [&'a str],
    /// Lines for pg_hba.conf. They replace the rule that trusts everyone but `postgres`.
    pub hba: &'a [&'a str],
    /// Turns TLS on.
    pub identity: Option<&'a Identity>,
    /// The PEM certificate that client certificates must be signed by.
    pub client_root: Option<&'a str>,
}

/// A server whose superuser, `postgres`, needs no password.
pub struct Postgres {
    sandbox: Sandbox,
    program: PathBuf,
    port: u16,
    databases: AtomicU32,
}

impl Postgres {
    /// This process's common server. Its time zone is an odd one, to catch code that assumes UTC.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Postgres> = LazyLock::new(|| {
            let settings = &["timezone = 'Asia/Kathmandu'"];
            Postgres::start_with(&Options { settings, ..Options::default() })
        });
        &SHARED
    }

    /// This process's common server whose changes can be followed. It spells values in odd ways,
    /// to catch code that assumes the usual ones. Creating a slot waits for every transaction
    /// that is open here, so a test that keeps one open needs a server of its own.
    pub fn shared_source() -> &'static Self {
        static SHARED: LazyLock<Postgres> = LazyLock::new(|| {
            let settings = &[
                "timezone = 'America/St_Johns'",
                "datestyle = 'SQL, DMY'",
                "intervalstyle = sql_standard",
                "bytea_output = escape",
                "extra_float_digits = 0",
            ];
            Postgres::start_source(settings)
        });
        &SHARED
    }

    /// This process's common PostgreSQL 9.5, the nearest to Greenplum 6 that can be installed.
    pub fn shared_old() -> &'static Self {
        static SHARED: LazyLock<Postgres> = LazyLock::new(|| {
            let (sandbox, settings) = (Sandbox::new(), &["timezone = 'Asia/Kathmandu'"]);
            let program = copy_old_postgres(sandbox.folder()).join("postgres");
            Postgres::start_in(sandbox, program, &Options { settings, ..Options::default() })
        });
        &SHARED
    }

    /// A server whose changes can be followed, with these lines for postgresql.conf.
    pub fn start_source(settings: &[&str]) -> Self {
        Self::start_with(&Options { logical: true, settings, ..Options::default() })
    }

    pub fn start() -> Self {
        Self::start_with(&Options::default())
    }

    pub fn start_with(options: &Options<'_>) -> Self {
        Self::start_in(Sandbox::new(), postgres_program("postgres"), options)
    }

    fn start_in(sandbox: Sandbox, program: PathBuf, options: &Options<'_>) -> Self {
        let initdb = sandbox
            .command(&program.with_file_name("initdb"))
            .args(["--pgdata=data", "--username=postgres", "--auth=trust", "--encoding=UTF8"])
            .args(["-N", "--locale", LOCALE])
            .env("TZ", "UTC")
            .output()
            .expect("initdb should start");
        assert!(initdb.status.success(), "{}", String::from_utf8_lossy(&initdb.stderr));
        configure(&sandbox, options);
        let port = on_free_port(|port| launch(&sandbox, &program, port));
        Self { sandbox, program, port, databases: AtomicU32::new(0) }
    }

    /// A new, empty database.
    pub fn database(&self) -> Database {
        self.database_with("")
    }

    /// A new database with these options of `CREATE DATABASE`.
    pub fn database_with(&self, options: &str) -> Database {
        let name = format!("test_{}", self.databases.fetch_add(1, Ordering::Relaxed));
        Database::new(self.port, "postgres").sql(&format!("CREATE DATABASE {name} {options}"));
        Database::new(self.port, &name)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn socket_folder(&self) -> &Path {
        self.sandbox.folder()
    }

    pub fn log(&self) -> String {
        self.sandbox.log()
    }

    /// Ends all sessions and shuts down cleanly.
    pub fn stop(&self) {
        self.sandbox.stop(Signal::SIGINT);
    }

    /// Stops at once, without a checkpoint: the next start has to recover.
    pub fn crash(&self) {
        self.sandbox.stop(Signal::SIGQUIT);
    }

    /// Starts again on the same port, after stopping if it is running.
    pub fn restart(&self) {
        self.stop();
        launch(&self.sandbox, &self.program, self.port)
            .unwrap_or_else(|log| panic!("no restart:\n{log}"));
    }
}

fn configure(sandbox: &Sandbox, options: &Options<'_>) {
    let sockets = format!("unix_socket_directories = '{}'", sandbox.folder().display());
    let fsync = format!("fsync = {}", options.fsync);
    let mut settings = vec!["listen_addresses = '127.0.0.1'", &sockets, &fsync];
    if let Some(identity) = options.identity {
        sandbox.write("data/server.crt", &identity.certificate);
        sandbox.write("data/server.key", &identity.key);
        settings.push("ssl = on");
    }
    if let Some(root) = options.client_root {
        sandbox.write("data/root.crt", root);
        settings.push("ssl_ca_file = 'root.crt'");
    }
    if options.logical {
        settings.extend(LOGICAL);
        if has_setting(sandbox, "output_plugin_libraries") {
            settings.push("output_plugin_libraries = 'pgoutput, test_decoding, wal2json'");
        }
    }
    settings.extend(options.settings);
    sandbox.write("data/postgresql.auto.conf", &(settings.join("\n") + "\n"));

    if !options.hba.is_empty() {
        let rules = [&["host all postgres 127.0.0.1/32 trust"], options.hba].concat();
        sandbox.write("data/pg_hba.conf", &(rules.join("\n") + "\n"));
    }
}

fn has_setting(sandbox: &Sandbox, name: &str) -> bool {
    let mut postgres = sandbox.command(&postgres_program("postgres"));
    let shown = postgres.args(["-C", name, "-D", "data"]).output();
    shown.expect("postgres should start").status.success()
}

fn launch(sandbox: &Sandbox, program: &Path, port: u16) -> Result<(), String> {
    let mut postgres = sandbox.command(program);
    postgres.args(["-D", "data", "-p", &port.to_string()]);
    // The first line of this file is the process id, and the eighth its state. Before
    // PostgreSQL 10 there is no eighth, and only the log tells.
    let pid_file = sandbox.folder().join("data/postmaster.pid");
    let is_old = program.starts_with(sandbox.folder());
    sandbox.start(&mut postgres, |pid| {
        let text = fs::read_to_string(&pid_file).unwrap_or_default();
        text.starts_with(&format!("{pid}\n"))
            && match text.lines().nth(7) {
                Some(state) => state.starts_with("ready"),
                None => is_old && sandbox.log().contains("ready to accept connections"),
            }
    })
}

//! A scratch folder and a target.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use rowfeed_testkit::{Database, Greenplum, PgBouncer, Postgres};
use tempfile::TempDir;

use super::target::{Dialect, Target};
use super::{Invocation, Outcome, binary};

pub struct Scene {
    target: Target,
    folder: TempDir,
}

impl Scene {
    /// The target is `rowfeed.db` in the folder.
    pub fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { target: Target::Sqlite(folder.path().join("rowfeed.db")), folder }
    }

    /// The target is a new database on the shared server.
    pub fn postgres() -> Self {
        Self::on(Postgres::shared().database())
    }

    /// As [`postgres`](Self::postgres), but rowfeed goes through a pooler in transaction mode.
    pub fn pgbouncer() -> Self {
        let database = Postgres::shared().database();
        let pooler = PgBouncer::start(&database);
        Self::with(Target::Postgres(database, Some(pooler.into())))
    }

    /// The target is PostgreSQL 9.5, which rowfeed takes for Greenplum 6.
    pub fn greenplum() -> Self {
        Self::disguised(Postgres::shared_old().database(), Greenplum::V6)
    }

    /// rowfeed takes the database for the Greenplum that is built on this release of PostgreSQL.
    pub fn disguised(database: Database, release: &'static str) -> Self {
        let stand_in = Greenplum::start(&database, release);
        Self::with(Target::Greenplum(database, stand_in))
    }

    /// For a test that has a server of its own.
    pub fn on(database: Database) -> Self {
        Self::with(Target::Postgres(database, None))
    }

    fn with(target: Target) -> Self {
        Self { target, folder: tempfile::tempdir().unwrap() }
    }

    pub fn dialect(&self) -> Dialect {
        self.target.dialect()
    }

    pub fn stand_in(&self) -> Option<&Greenplum> {
        let Target::Greenplum(_, stand_in) = &self.target else { return None };
        Some(stand_in)
    }

    pub fn url(&self) -> String {
        self.target.url()
    }

    #[track_caller]
    pub fn database(&self) -> &Database {
        let (Target::Postgres(database, _) | Target::Greenplum(database, _)) = &self.target else {
            panic!("not PostgreSQL")
        };
        database
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn append(&self, name: &str, contents: impl AsRef<[u8]>) {
        let mut file = File::options().create(true).append(true).open(self.path(name)).unwrap();
        file.write_all(contents.as_ref()).unwrap();
    }

    /// rowfeed, in the folder, with `ROWFEED_TO` naming the target and nothing of our environment
    /// but `PATH`. The arguments are split at blanks, except inside `'…'` or `"…"`.
    pub fn rowfeed(&self, arguments: &str) -> Invocation {
        self.command(&binary(), arguments)
    }

    /// As [`rowfeed`](Self::rowfeed), for another program or another name of ours.
    pub fn command(&self, program: &Path, arguments: &str) -> Invocation {
        Invocation::new(program, arguments, self.folder.path())
            .env("HOME", self.folder.path())
            .env("XDG_STATE_HOME", self.path("state"))
            .env("ROWFEED_TO", self.url())
    }

    /// Runs [`rowfeed`](Self::rowfeed) to its end.
    pub fn run(&self, arguments: &str) -> Outcome {
        self.rowfeed(arguments).run()
    }

    /// Runs statements and gives their rows: one a line, `|` between columns, `NULL` for null.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        match self.try_sql(sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{error}\nin: {sql}"),
        }
    }

    pub fn try_sql(&self, sql: &str) -> Result<String, String> {
        self.target.try_sql(sql)
    }

    /// The rows of a table, or 0 while there is no such table.
    pub fn count(&self, table: &str) -> u64 {
        self.try_sql(&format!("SELECT count(*) FROM {table}")).map_or(0, |n| n.parse().unwrap())
    }

    /// The names of the tables, sorted, without rowfeed's own.
    pub fn tables(&self) -> Vec<String> {
        let names = self.sql(self.target.tables_query());
        let names = names.lines().filter(|name| !name.starts_with("rowfeed_"));
        let mut names: Vec<_> = names.map(str::to_owned).collect();
        names.sort();
        names
    }

    /// The names of a table's columns, with commas between them.
    pub fn columns(&self, table: &str) -> String {
        self.sql(&self.target.columns_query(table)).replace('\n', ",")
    }
}

//! A source database, the scene that it feeds, and the comparison between them.

use rowfeed_testkit::{Database, Postgres, Session};

use crate::support::{Dialect, Invocation, Outcome, Running, Scene};

/// 96 KB that do not compress, so that PostgreSQL stores them outside their row.
pub const LARGE_TEXT: &str =
    "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 3000) n)";

/// A table for tests that need no particular one.
pub const TABLE_T: &str = "CREATE TABLE t (id int PRIMARY KEY, v text);
    INSERT INTO t VALUES (1, 'one'), (2, 'two')";

pub struct Feed<'a> {
    pub source: Database,
    pub scene: &'a Scene,
    /// What follows `--tables`.
    pub tables: &'a str,
}

impl<'a> Feed<'a> {
    /// The source is a new database on the shared server, in which `setup` has run.
    pub fn new(scene: &'a Scene, tables: &'a str, setup: &str) -> Self {
        Self::on(Postgres::shared_source(), scene, tables, setup)
    }

    pub fn on(server: &Postgres, scene: &'a Scene, tables: &'a str, setup: &str) -> Self {
        let source = server.database();
        source.sql(setup);
        Self { source, scene, tables }
    }

    /// The same source and tables, for another target.
    pub fn also_into(&self, scene: &'a Scene) -> Self {
        Self { source: self.source.clone(), scene, tables: self.tables }
    }

    pub fn rowfeed(&self, command: &str, flags: &str) -> Invocation {
        let (url, tables) = (self.source.url(), self.tables);
        self.scene.rowfeed(&format!("{command} {url} --tables {tables} {flags}"))
    }

    pub fn once(&self) -> Outcome {
        self.rowfeed("load", "--once --to").args([self.scene.url()]).run()
    }

    pub fn follow(&self) -> Running {
        self.rowfeed("load", "--to").args([self.scene.url()]).spawn()
    }

    /// Catches up, after which the mirror's `tables` must equal the source's.
    #[track_caller]
    pub fn sync(&self, tables: &[&str]) -> Outcome {
        let outcome = self.once();
        outcome.exits(0);
        self.assert_equal(tables);
        outcome
    }

    #[track_caller]
    pub fn assert_equal(&self, tables: &[&str]) {
        for table in tables {
            if let Some(difference) = self.difference("*", table) {
                panic!("{table} differs: {difference}");
            }
        }
    }

    #[track_caller]
    pub fn wait_until_equal(&self, running: &mut Running, table: &str) {
        running.wait_until(&format!("an equal {table}"), |_| self.difference("*", table).is_none());
    }

    /// How the two sides differ in these columns, whatever the order of their rows.
    pub fn difference(&self, columns: &str, table: &str) -> Option<String> {
        let ours = match self.scene.try_sql(&format!("SELECT {columns} FROM {}", self.name(table)))
        {
            Ok(rows) => rows,
            Err(error) => return Some(error),
        };
        let theirs = self.source.sql(&format!("SELECT {columns} FROM {table}"));
        let [ours, theirs] = [&ours, &theirs].map(|rows| {
            let mut rows: Vec<_> = rows.lines().collect();
            rows.sort_unstable();
            rows
        });
        let at = (0..ours.len().max(theirs.len())).find(|&at| ours.get(at) != theirs.get(at))?;
        let row = |rows: &[&str]| format!("{:.300}", rows.get(at).unwrap_or(&"nothing"));
        Some(format!(
            "the source has {} rows and the target {}, with\n{}\nand\n{}",
            theirs.len(),
            ours.len(),
            row(&theirs),
            row(&ours)
        ))
    }

    /// What the mirror calls a table of the source.
    fn name(&self, table: &str) -> String {
        match self.scene.dialect() {
            Dialect::Sqlite if table.contains('.') => format!("\"{table}\""),
            _ => table.to_owned(),
        }
    }

    pub fn session(&self) -> Session {
        Session::start(&mut self.source.psql())
    }

    /// An expression over each of the source database's rows in `pg_replication_slots`.
    pub fn slots(&self, expression: &str) -> String {
        self.source.sql(&format!(
            "SELECT {expression} FROM pg_replication_slots WHERE database = current_database()"
        ))
    }

    /// Waits for the server to notice that the last process has gone.
    pub fn wait_for_idle_slots(&self) {
        rowfeed_testkit::wait_until("an idle slot", || !self.slots("active").contains('t'));
    }

    #[track_caller]
    pub fn assert_source_is_untouched(&self) {
        assert_eq!(self.slots("slot_name"), "");
        assert_eq!(self.source.sql("SELECT pubname FROM pg_publication"), "");
    }
}

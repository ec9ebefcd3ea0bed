//! The databases that a scene can load. A new one needs a variant here, a constructor of `Scene`
//! and a line in `on_every_database`.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use rowfeed_testkit::{Database, Greenplum, PgBouncer, program};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

pub enum Target {
    Sqlite(PathBuf),
    Postgres(Database, Option<Box<PgBouncer>>),
    Greenplum(Database, Greenplum),
}

impl Target {
    pub fn dialect(&self) -> Dialect {
        match self {
            Self::Sqlite(_) => Dialect::Sqlite,
            Self::Postgres(..) | Self::Greenplum(..) => Dialect::Postgres,
        }
    }

    pub fn url(&self) -> String {
        match self {
            Self::Sqlite(path) => format!("sqlite://{}", path.display()),
            Self::Postgres(_, Some(pooler)) => pooler.url(),
            Self::Postgres(database, None) => database.url(),
            Self::Greenplum(_, stand_in) => stand_in.url(),
        }
    }

    pub fn try_sql(&self, sql: &str) -> Result<String, String> {
        match self {
            Self::Sqlite(path) => sqlite(path, sql),
            Self::Postgres(database, _) | Self::Greenplum(database, _) => database.try_sql(sql),
        }
    }

    /// A query for the name of every table.
    pub fn tables_query(&self) -> &'static str {
        match self {
            Self::Sqlite(_) => {
                "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
            }
            Self::Postgres(..) | Self::Greenplum(..) => {
                "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
            }
        }
    }

    /// A query for a table's column names, in order.
    pub fn columns_query(&self, table: &str) -> String {
        match self {
            Self::Sqlite(_) => format!("SELECT name FROM pragma_table_info('{table}')"),
            Self::Postgres(..) | Self::Greenplum(..) => format!(
                "SELECT column_name FROM information_schema.columns WHERE table_name = '{table}' \
                 ORDER BY ordinal_position"
            ),
        }
    }
}

fn sqlite(path: &Path, sql: &str) -> Result<String, String> {
    let mut script = tempfile::tempfile().unwrap();
    script.write_all(sql.as_bytes()).unwrap();
    script.rewind().unwrap();
    let output = Command::new(program("sqlite3", "sqlite3"))
        .args(["-init", "/dev/null", "-batch", "-bail", "-nullvalue", "NULL"])
        .args(["-cmd", ".timeout 30000"])
        .arg(path)
        .stdin(script)
        .output()
        .unwrap();
    let text = |bytes| {
        let text = String::from_utf8_lossy(bytes);
        text.strip_suffix('\n').unwrap_or(&text).to_owned()
    };
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

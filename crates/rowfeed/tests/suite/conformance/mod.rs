//! What holds on every database. Each case is written once, in SQL that all of them take.

mod defaults;
mod formats;
mod half_written;
mod inspecting;
mod job_files;
mod keyed;
mod keyed_model;
mod limits;
mod refusals;
mod rejects;
mod replace;
mod rerunning;
mod routing;
mod strict;
mod tables;
mod values;

use crate::support::{Dialect, Scene, lines};

/// JSON lines with nothing but an `id`.
fn ids(ids: impl IntoIterator<Item = u64>) -> String {
    lines(ids, |id| format!(r#"{{"id":{id}}}"#))
}

/// What the dialects spell differently.
impl Scene {
    /// The type of a primary key that numbers its rows.
    fn serial(&self) -> &'static str {
        match self.dialect() {
            Dialect::Sqlite => "INTEGER PRIMARY KEY AUTOINCREMENT",
            Dialect::Postgres => "serial PRIMARY KEY",
        }
    }

    /// A type of text in which `Ann` equals `ann`. Our PostgreSQL 9.5 comes without one.
    fn caseless_text(&self) -> Option<&'static str> {
        match self.dialect() {
            Dialect::Sqlite => Some("text COLLATE NOCASE"),
            Dialect::Postgres if self.stand_in().is_some() => None,
            Dialect::Postgres => {
                self.sql("CREATE EXTENSION IF NOT EXISTS citext");
                Some("citext")
            }
        }
    }

    /// An expression for a zoned time in UTC, as `2024-03-09 21:00:00.5`.
    fn utc(&self, column: &str) -> String {
        match self.dialect() {
            Dialect::Sqlite => column.to_owned(),
            Dialect::Postgres => format!("{column} AT TIME ZONE 'UTC'"),
        }
    }

    /// Has a trigger refuse new rows of `t` for which `condition` holds.
    fn refuse_by_trigger(&self, condition: &str, message: &str) {
        self.sql(&match self.dialect() {
            Dialect::Sqlite => format!(
                "CREATE TRIGGER refuse BEFORE INSERT ON t WHEN {condition}
                 BEGIN SELECT RAISE(ABORT, '{message}'); END"
            ),
            Dialect::Postgres => format!(
                "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
                 AS $$ BEGIN RAISE '{message}'; END $$;
                 CREATE TRIGGER refuse BEFORE INSERT ON t FOR EACH ROW WHEN ({condition})
                 EXECUTE PROCEDURE refuse()"
            ),
        });
    }

    /// Fails if the database's files disagree with its schema.
    #[track_caller]
    fn assert_sound(&self) {
        if self.dialect() == Dialect::Sqlite {
            assert_eq!(self.sql("PRAGMA integrity_check"), "ok");
        }
    }

    /// The lines of the kept rejects, with commas between them.
    fn rejected_lines(&self) -> String {
        self.sql("SELECT line FROM rowfeed_rejects ORDER BY line").replace('\n', ",")
    }
}

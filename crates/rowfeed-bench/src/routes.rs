//! What is measured, and beside what. To add a route, add it to [`all`].

use rowfeed_testkit::events::Encoding::{self, BinaryCopy, Csv, JsonLines, Msgpack};
use rowfeed_testkit::events::{COLUMNS, DAYS};

use crate::input::{Input, Records};
use crate::listener::Listener;
use crate::sender::Sender;

const EVERY_ROW: &str = "SELECT * FROM events";

/// Five expressions and a filter that drops one record in a hundred. PostgreSQL runs it too.
const SHAPING: &str = "SELECT id, created_at, user_id % 1000 AS user_id, upper(host) AS host, \
    path || '?v=1' AS path, status, bytes * 8 AS bytes, latency, cached, \
    CASE WHEN status >= 400 THEN 'error' ELSE agent END AS agent FROM input WHERE id % 100 <> 0";

const DAILY_TABLE: &str = r#"events_{{ created_at | strftime("%Y%m%d") }}"#;

const EMBULK_JOB: &str = "
in:
  type: file
  path_prefix: INPUT
  parser:
    type: msgpack
    columns:
      - {name: id, type: long}
      - {name: created_at, type: timestamp, format: '%Y-%m-%dT%H:%M:%S.%N%z'}
      - {name: user_id, type: long}
      - {name: host, type: string}
      - {name: path, type: string}
      - {name: status, type: long}
      - {name: bytes, type: long}
      - {name: latency, type: double}
      - {name: cached, type: boolean}
      - {name: agent, type: string}
out:
  type: postgresql
  mode: insert
";

const MERGE_STAGING: &str = "INSERT INTO events SELECT * FROM staging ON CONFLICT (id) DO UPDATE \
    SET created_at = excluded.created_at, user_id = excluded.user_id, host = excluded.host, \
    path = excluded.path, status = excluded.status, bytes = excluded.bytes, \
    latency = excluded.latency, cached = excluded.cached, agent = excluded.agent";

pub struct Route {
    pub name: &'static str,
    pub target: Target,
    pub subject: Load,
    pub baseline_name: &'static str,
    pub baseline: Load,
    /// Gives the rows to expect, where the baseline leaves none.
    pub witness: Option<Load>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Postgres,
    Sqlite,
}

/// One timed load into an otherwise empty database.
pub struct Load {
    /// Statements to run beforehand.
    pub tables: String,
    /// Rows to put in `events` beforehand.
    pub present: Option<Records>,
    pub input: Input,
    pub work: Work,
    /// Whether one record in a thousand ends up rejected.
    pub rejects: bool,
    /// A query whose rows must be the same after both of a route's loads.
    pub result: String,
}

pub enum Work {
    /// `rowfeed load INPUT --to URL`, and these flags.
    Rowfeed(Vec<&'static str>),
    /// `rowfeed run` of this job, with the input's name in place of `INPUT`.
    Job(&'static str),
    /// rowfeed listens. Its time runs from the first byte sent to the last row's commit.
    Listen(Listener, Sender),
    /// HTTP batches to a server of this program's, which reads each body and answers.
    BareHttp,
    /// Binary COPY from memory into `events`, on one connection.
    Copy,
    /// The same into a temporary table `staging`, and then this statement.
    CopyToStaging(&'static str),
    /// A binary COPY of each record as it falls due.
    PacedCopy,
    PsqlCopy,
    SqliteImport,
}

pub fn all() -> Vec<Route> {
    let limit = || Load::new(BinaryCopy, Work::Copy);
    let native = |encoding| Load::rowfeed(encoding, &[]);
    let import = || Load::new(Csv, Work::SqliteImport);
    let beside_limit = |name, subject| Route::new(name, subject, "binary COPY", limit());
    let beside_plain = |name, subject, result: &str| {
        Route::new(name, subject, "the plain load", native(JsonLines).result(result))
    };
    let to_sqlite = |name, subject, baseline| Route {
        target: Target::Sqlite,
        ..Route::new(name, subject, "`sqlite3 .import`", baseline)
    };
    let forward = |listener, sender| Load::new(Msgpack, Work::Listen(listener, sender));
    let posted = |listener| Load::new(JsonLines, Work::Listen(listener, Sender::Http));
    let http = |name, baseline_name, baseline| Route {
        baseline_name,
        witness: Some(import()),
        ..to_sqlite(name, posted(Listener::Webhook), baseline)
    };
    let good_rows = "SELECT * FROM events WHERE id % 1000 <> 500";
    let days = || (1..=DAYS).map(|day| format!("202701{day:02}"));
    let daily_rows = days()
        .map(|day| format!("SELECT * FROM events_{day} WHERE created_at::date = '{day}'"))
        .collect::<Vec<_>>();

    vec![
        beside_limit("JSON lines → PostgreSQL", native(JsonLines)),
        beside_limit("CSV → PostgreSQL", native(Csv)),
        beside_limit("msgpack → PostgreSQL", native(Msgpack)),
        beside_limit("`psql \\copy` of the CSV, for reference", Load::new(Csv, Work::PsqlCopy)),
        beside_limit(
            "JSON lines → a new table",
            Load { tables: String::new(), ..native(JsonLines) },
        ),
        to_sqlite("CSV → SQLite", native(Csv), import()),
        to_sqlite("JSON lines → SQLite", native(JsonLines), import()),
        Route::new(
            "Dedupe, 10% present",
            Load::rowfeed(JsonLines, &["--mode", "dedupe", "--key", "id"])
                .keyed(Some(Records::OldTenth)),
            "binary COPY, keyed table",
            limit().keyed(None).result(
                "SELECT id, created_at, user_id, host, path, status, bytes, latency, cached, \
                 CASE WHEN id % 10 = 0 THEN 'old' ELSE agent END AS agent FROM events",
            ),
        ),
        Route::new(
            "Upsert, 50% present",
            Load::rowfeed(JsonLines, &["--mode", "upsert", "--key", "id"])
                .keyed(Some(Records::StaleHalf)),
            "binary COPY, ON CONFLICT",
            Load::new(BinaryCopy, Work::CopyToStaging(MERGE_STAGING))
                .keyed(Some(Records::StaleHalf)),
        ),
        beside_plain(
            "One bad record in 1,000, found by rowfeed",
            Load { rejects: true, ..native(JsonLines).records(Records::Spoilt) },
            good_rows,
        ),
        beside_plain(
            "One bad record in 1,000, found by the database",
            Load {
                tables: format!("CREATE TABLE events ({COLUMNS}, CHECK (id % 1000 <> 500))"),
                rejects: true,
                ..native(JsonLines)
            },
            good_rows,
        ),
        beside_plain(
            "`--sql`, five expressions and a filter",
            Load::rowfeed(JsonLines, &["--sql", SHAPING]),
            &SHAPING.replace("FROM input", "FROM events"),
        ),
        beside_plain(
            "Routed to 30 tables",
            Load {
                tables: days()
                    .map(|day| format!("CREATE TABLE events_{day} ({COLUMNS});"))
                    .collect(),
                result: daily_rows.join(" UNION ALL "),
                ..Load::new(JsonLines, Work::Rowfeed(vec!["--table", DAILY_TABLE]))
            },
            EVERY_ROW,
        ),
        Route::new(
            "Embulk job, msgpack",
            Load::new(Msgpack, Work::Job(EMBULK_JOB)),
            "the native load",
            native(Msgpack),
        ),
        beside_limit("Forward, packed chunks", forward(Listener::Forward, Sender::Chunks)),
        beside_limit("Forward, one-record messages", forward(Listener::Forward, Sender::Singles)),
        beside_limit("Forward, pgdist config", forward(Listener::Pgdist, Sender::Chunks)),
        Route::new(
            "Forward, p99 from send to visible row",
            forward(Listener::Forward, Sender::Paced).records(Records::Paced),
            "a COPY for each record",
            Load::new(BinaryCopy, Work::PacedCopy).records(Records::Paced),
        ),
        http("HTTP → SQLite", "the same server into `null:`", posted(Listener::Discarding)),
        http(
            "HTTP → SQLite, for reference",
            "a bare server: no disk, no parsing",
            Load::new(JsonLines, Work::BareHttp),
        ),
        to_sqlite(
            "Ten records → SQLite",
            native(JsonLines).records(Records::Ten),
            import().records(Records::Ten),
        ),
        Route::new(
            "4 GB file, peak memory",
            native(JsonLines).records(Records::Huge),
            "`psql \\copy`",
            Load::new(Csv, Work::PsqlCopy).records(Records::Huge),
        ),
    ]
}

impl Route {
    fn new(name: &'static str, subject: Load, baseline_name: &'static str, baseline: Load) -> Self {
        Self { name, target: Target::Postgres, subject, baseline_name, baseline, witness: None }
    }

    /// A huge route runs once, and only when asked for.
    pub fn is_huge(&self) -> bool {
        self.subject.input.0 == Records::Huge
    }

    pub fn is_chosen_by(&self, filter: Option<&str>) -> bool {
        let matches = |filter: &str| self.name.to_lowercase().contains(&filter.to_lowercase());
        filter.map_or(!self.is_huge(), matches)
    }
}

impl Load {
    /// All the records, into an empty `events` table.
    fn new(encoding: Encoding, work: Work) -> Self {
        Self {
            tables: format!("CREATE TABLE events ({COLUMNS})"),
            present: None,
            input: Input(Records::All, encoding),
            work,
            rejects: false,
            result: EVERY_ROW.to_owned(),
        }
    }

    fn rowfeed(encoding: Encoding, flags: &[&'static str]) -> Self {
        Self::new(encoding, Work::Rowfeed([&["--table", "events"], flags].concat()))
    }

    fn keyed(self, present: Option<Records>) -> Self {
        Self {
            tables: format!("CREATE TABLE events ({COLUMNS}, PRIMARY KEY (id))"),
            present,
            ..self
        }
    }

    fn records(self, records: Records) -> Self {
        Self { input: Input(records, self.input.1), ..self }
    }

    fn result(self, query: &str) -> Self {
        Self { result: query.to_owned(), ..self }
    }
}

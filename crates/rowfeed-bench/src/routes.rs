//! What is measured, and beside what. To add a route, add it to [`all`].

use rowfeed_testkit::events::Encoding::{self, BinaryCopy, Csv, JsonLines, Msgpack};
use rowfeed_testkit::events::{COLUMNS, DAYS};

use crate::input::{Input, Records};
use crate::kafka::Consumer;
use crate::listener::Listener;
use crate::replication::Scenario;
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
    pub baseline_name: &'static str,
    pub contest: Contest,
}

pub enum Contest {
    Loads(Box<Loads>),
    Replication(Scenario),
}

pub struct Loads {
    pub target: Target,
    pub subject: Load,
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
    Consume(Consumer),
    /// HTTP batches to a server of this program's, which reads each body and answers.
    BareHttp,
    /// Binary COPY from memory into `events`, on one connection.
    Copy,
    /// The same into a temporary table `staging`, and then this statement.
    CopyToStaging(&'static str),
    /// COPY of JSON lines from memory into a temporary table, and the GPSS job's mapping.
    MapFromStaging,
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
    let to_sqlite = |name, subject, baseline| {
        let loads = Loads { target: Target::Sqlite, subject, baseline, witness: None };
        Route::of(name, "`sqlite3 .import`", loads)
    };
    let forward = |listener, sender| Load::new(Msgpack, Work::Listen(listener, sender));
    let posted = |listener| Load::new(JsonLines, Work::Listen(listener, Sender::Http));
    let http = |name, baseline_name, baseline| {
        let (subject, witness) = (posted(Listener::Webhook), Some(import()));
        Route::of(name, baseline_name, Loads { target: Target::Sqlite, subject, baseline, witness })
    };
    let dedupe = |name, records| {
        let subject = Load::rowfeed(JsonLines, &["--mode", "dedupe", "--key", "id"]);
        Route::new(
            name,
            subject.keyed(Some(Records::OldTenth)).records(records),
            "binary COPY, keyed table",
            limit().keyed(None).records(records).result(
                "SELECT id, created_at, user_id, host, path, status, bytes, latency, cached, \
                 CASE WHEN id % 10 = 0 THEN 'old' ELSE agent END AS agent FROM events",
            ),
        )
    };
    let mirror = |name, scenario, baseline_name| Route {
        name,
        baseline_name,
        contest: Contest::Replication(scenario),
    };
    let consumed = |consumer| Load::new(JsonLines, Work::Consume(consumer));
    let paced = |name, subject: Load| {
        let baseline = Load::new(BinaryCopy, Work::PacedCopy).records(Records::Paced);
        Route::new(name, subject.records(Records::Paced), "a COPY for each record", baseline)
    };
    let good_rows = "SELECT * FROM events WHERE id % 1000 <> 500";
    let days = || (1..=DAYS).map(|day| format!("202701{day:02}"));
    let daily_rows = days()
        .map(|day| format!("SELECT * FROM events_{day} WHERE created_at::date = '{day}'"))
        .collect::<Vec<_>>();
    let routed = |name, records| {
        let subject = Load {
            tables: days().map(|day| format!("CREATE TABLE events_{day} ({COLUMNS});")).collect(),
            result: daily_rows.join(" UNION ALL "),
            ..Load::new(JsonLines, Work::Rowfeed(vec!["--table", DAILY_TABLE])).records(records)
        };
        Route::new(name, subject, "the plain load", native(JsonLines).records(records))
    };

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
        dedupe("Dedupe, 10% present", Records::All),
        dedupe("Dedupe, 10% present, scattered keys", Records::Shuffled),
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
        routed("Routed to 30 tables", Records::All),
        routed("Routed to 30 tables, in time order", Records::InTimeOrder),
        Route::new(
            "Embulk job, msgpack",
            Load::new(Msgpack, Work::Job(EMBULK_JOB)),
            "the native load",
            native(Msgpack),
        ),
        beside_limit("Forward, packed chunks", forward(Listener::Forward, Sender::Chunks)),
        beside_limit("Forward, one-record messages", forward(Listener::Forward, Sender::Singles)),
        beside_limit("Forward, pgdist config", forward(Listener::Pgdist, Sender::Chunks)),
        paced("Forward, p99 from send to visible row", forward(Listener::Forward, Sender::Paced)),
        http("HTTP → SQLite", "the same server into `null:`", posted(Listener::Discarding)),
        http(
            "HTTP → SQLite, for reference",
            "a bare server: no disk, no parsing",
            Load::new(JsonLines, Work::BareHttp),
        ),
        mirror("Mirror, 1,000-row transactions", Scenario::LargeTransactions, "a subscription"),
        mirror("Mirror, four-change transactions", Scenario::SmallTransactions, "a subscription"),
        mirror("Mirror, first copy", Scenario::FirstCopy, "binary COPY TO, piped to COPY FROM"),
        to_sqlite(
            "Ten records → SQLite",
            native(JsonLines).records(Records::Ten),
            import().records(Records::Ten),
        ),
        Route::new(
            "Kafka, beside Kafka Connect",
            consumed(Consumer::Native),
            "Debezium's JDBC sink, tuned",
            consumed(Consumer::JdbcSink),
        ),
        beside_limit("Kafka, beside the limit", consumed(Consumer::Native)),
        Route::new(
            "Kafka, GPSS job with `->>` mappings",
            consumed(Consumer::Gpss),
            "the same mapping from staging",
            Load::new(JsonLines, Work::MapFromStaging),
        ),
        paced("Kafka, p99 from send to visible row", consumed(Consumer::Paced)),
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
        let loads = Loads { target: Target::Postgres, subject, baseline, witness: None };
        Self::of(name, baseline_name, loads)
    }

    fn of(name: &'static str, baseline_name: &'static str, loads: Loads) -> Self {
        Self { name, baseline_name, contest: Contest::Loads(loads.into()) }
    }

    pub fn records(&self) -> Records {
        match &self.contest {
            Contest::Loads(loads) => loads.subject.input.0,
            Contest::Replication(_) => Records::All,
        }
    }

    /// Whether the subject is rowfeed, rather than another program given for reference.
    pub fn is_rowfeed(&self) -> bool {
        let Contest::Loads(loads) = &self.contest else { return true };
        matches!(
            loads.subject.work,
            Work::Rowfeed(_) | Work::Job(_) | Work::Listen(..) | Work::Consume(_)
        )
    }

    /// A huge route runs once, and only when asked for.
    pub fn is_huge(&self) -> bool {
        self.records() == Records::Huge
    }

    pub fn matches(&self, filter: &str) -> bool {
        self.name.to_lowercase().contains(&filter.to_lowercase())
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

//! Prepares a database, times a load into it, and checks what arrived.

use std::cell::LazyCell;
use std::io::Write;
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;
use std::{fs, iter};

use rowfeed_connectors::postgres::client::{Client, Settings};
use rowfeed_model::Stop;
use rowfeed_testkit::events::{COPY_HEADER, COPY_TRAILER, Encoding};
use rowfeed_testkit::{Database, Options, Postgres, free_port, program, wait_until};
use tempfile::TempDir;

use crate::Result;
use crate::input::{Input, Records};
use crate::kafka::{self, Cluster};
use crate::listener::{self, Listener};
use crate::measure::{Meter, Sample};
use crate::replication::Trial;
use crate::routes::{Contest, Load, Loads, Route, Target, Work};
use crate::sender::Sender;
use crate::watch::Watch;

const SQLITE_FILE: &str = "bench.db";
const STATE_FOLDER: &str = "state";
const FINISHED_WITH_REJECTS: i32 = 3;

/// One run of each side of a route.
pub struct Pair {
    pub subject: Sample,
    pub baseline: Sample,
}

pub struct Runner {
    rowfeed: PathBuf,
    rows: i64,
    folder: TempDir,
    database: Database,
    server: Postgres,
    /// What mirrors follow.
    source: LazyCell<Postgres>,
    kafka: LazyCell<Cluster>,
}

impl Runner {
    pub fn new(rowfeed: PathBuf, rows: i64) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("rowfeed-bench-").tempdir()?;
        // A vacuum that one load sets off would be paid for by the next. A subscription would wait
        // up to five seconds to start.
        let settings = &["autovacuum = off", "wal_retrieve_retry_interval = 5ms"];
        let server = Postgres::start_with(&Options { fsync: true, settings, ..Options::default() });
        let source: LazyCell<_> = LazyCell::new(|| Postgres::start_source(&["autovacuum = off"]));
        let kafka: LazyCell<_> = LazyCell::new(Cluster::start);
        Ok(Self { rowfeed, rows, folder, database: server.database(), server, source, kafka })
    }

    pub fn server_version(&self) -> String {
        self.database.sql("SELECT split_part(current_setting('server_version'), ' ', 1)")
    }

    pub fn compare(&self, route: &Route) -> Result<Pair> {
        match &route.contest {
            Contest::Loads(loads) => self.compare_loads(loads),
            Contest::Replication(scenario) => {
                let folder = self.folder.path();
                let events = folder.join(self.file(Input(Records::All, Encoding::BinaryCopy))?);
                let trial = Trial::new(&self.rowfeed, folder, &self.source, &self.server);
                trial.run(*scenario, self.rows, &events)
            }
        }
    }

    fn compare_loads(&self, loads: &Loads) -> Result<Pair> {
        let (baseline, mut expected) = self.run(loads.target, &loads.baseline)?;
        if let Some(witness) = &loads.witness {
            (_, expected) = self.run(loads.target, witness)?;
        }
        let (subject, loaded) = self.run(loads.target, &loads.subject)?;
        if loaded != expected || loaded.starts_with("0|") {
            return Err(format!("count and checksum are {loaded}, beside {expected}").into());
        }
        Ok(Pair { subject, baseline })
    }

    /// Gives the load's cost, and the count and checksum of its result.
    fn run(&self, target: Target, load: &Load) -> Result<(Sample, String)> {
        let file = self.file(load.input)?;
        self.prepare(target, load)?;
        let sample = self.work(target, load, &file)?;
        if load.rejects {
            let kept = self.sql(target, "SELECT count(*) FROM rowfeed_rejects")?;
            let bad = (self.rows + 500) / 1000;
            if kept != bad.to_string() {
                return Err(format!("{kept} rejects were kept, of {bad} bad records").into());
            }
        }
        Ok((sample, self.sql(target, &checksum(target, &load.result))?))
    }

    /// Starts from nothing, so that rowfeed finds no position from the run before.
    fn prepare(&self, target: Target, load: &Load) -> Result<()> {
        fs::remove_dir_all(self.folder.path().join(STATE_FOLDER)).ok();
        if target == Target::Sqlite {
            for suffix in ["", "-wal", "-shm"] {
                fs::remove_file(self.folder.path().join(format!("{SQLITE_FILE}{suffix}"))).ok();
            }
            return self.sql(target, &load.tables).map(drop);
        }
        self.sql(
            target,
            &format!("DROP SCHEMA public CASCADE; CREATE SCHEMA public; {}", load.tables),
        )?;
        if let Some(records) = load.present {
            self.copy(&self.file(Input(records, Encoding::BinaryCopy))?, None)?;
            self.sql(target, "VACUUM ANALYZE events")?;
        }
        self.sql(target, "CHECKPOINT").map(drop)
    }

    fn work(&self, target: Target, load: &Load, file: &str) -> Result<Sample> {
        let url = match target {
            Target::Postgres => self.database.url(),
            Target::Sqlite => format!("sqlite://{SQLITE_FILE}"),
        };
        let mut command = Command::new(&self.rowfeed);
        command.env("HOME", self.folder.path());
        command.env("XDG_STATE_HOME", self.folder.path().join(STATE_FOLDER));
        let timed = |seconds| Sample { seconds, ..Sample::default() };
        match &load.work {
            Work::Listen(listener, sender) => {
                return self.listen(target, command, &url, *listener, *sender, load.input);
            }
            Work::Consume(consumer) => {
                let (folder, database, rows) = (self.folder.path(), &self.database, self.rows);
                let run =
                    kafka::Run { rowfeed: command, folder, database, input: load.input, rows };
                return self.kafka.consume(*consumer, run);
            }
            Work::BareHttp => {
                let requests = Sender::Http.encode(load.input.records(self.rows)?);
                return listener::bare_http(&requests).map(timed);
            }
            Work::PacedCopy => return self.paced_copy(load.input).map(timed),
            Work::Copy => return self.copy(file, None),
            Work::CopyToStaging(merge) => return self.copy(file, Some(merge)),
            Work::MapFromStaging => return self.map_from_staging(file),
            Work::Rowfeed(flags) => command.args(["load", file, "--to", &url]).args(flags),
            Work::Job(job) => {
                fs::write(self.folder.path().join("job.yml"), job.replace("INPUT", file))?;
                command.args(["run", "job.yml", "--to", &url, "--table", "events"])
            }
            Work::PsqlCopy => {
                command = self.database.psql();
                command.args(["--command", &format!(r"\copy events FROM '{file}' CSV HEADER")])
            }
            Work::SqliteImport => {
                command = self.sqlite3();
                command.arg(format!(".import --csv --skip 1 {file} events"))
            }
        };
        let code = if load.rejects { FINISHED_WITH_REJECTS } else { 0 };
        Meter::start(&command, self.folder.path())?.wait(code)
    }

    fn listen(
        &self,
        target: Target,
        mut rowfeed: Command,
        url: &str,
        listener: Listener,
        sender: Sender,
        input: Input,
    ) -> Result<Sample> {
        let (requests, port) = (sender.encode(input.records(self.rows)?), free_port());
        listener.configure(&mut rowfeed, port, url, &self.database, self.folder.path())?;
        let mut meter = Meter::start(&rowfeed, self.folder.path())?;
        let connect = || TcpStream::connect(("127.0.0.1", port));
        wait_until("rowfeed to listen", || meter.has_ended() || connect().is_ok());

        let seconds = self.watch(target).and_then(|mut watch| {
            if sender == Sender::Paced {
                let mut stream = connect()?;
                stream.set_nodelay(true)?;
                // The acks of so few records fit in the socket's buffers.
                return watch.p99(requests.len(), |due| {
                    requests[due].iter().try_for_each(|it| Ok(stream.write_all(&it.bytes)?))
                });
            }
            let start = Instant::now();
            sender.send(port, &requests)?;
            let end = match listener {
                Listener::Discarding => Instant::now(),
                _ => watch.last_commit(self.rows)?,
            };
            Ok((end - start).as_secs_f64())
        });
        let sample = meter.stop(0)?;
        Ok(Sample { seconds: seconds?, ..sample })
    }

    fn paced_copy(&self, input: Input) -> Result<f64> {
        let (rows, mut client) = (input.records(self.rows)?, connect(&self.database)?);
        self.watch(Target::Postgres)?.p99(rows.len(), |due| {
            let data = [COPY_HEADER, &rows[due].concat(), COPY_TRAILER].concat();
            client.copy_in("COPY events FROM STDIN BINARY", iter::once(data.as_slice()))?;
            Ok(())
        })
    }

    fn watch(&self, target: Target) -> Result<Watch> {
        match target {
            Target::Postgres => Ok(Watch::Postgres(Box::new(connect(&self.database)?))),
            Target::Sqlite => Watch::sqlite(&self.folder.path().join(SQLITE_FILE)),
        }
    }

    /// Times a binary COPY from memory, from connecting to the commit.
    fn copy(&self, file: &str, merge: Option<&str>) -> Result<Sample> {
        let data = fs::read(self.folder.path().join(file))?;
        let start = Instant::now();
        let mut client = connect(&self.database)?;
        let data = iter::once(data.as_slice());
        if let Some(merge) = merge {
            client.defer("BEGIN; CREATE TEMPORARY TABLE staging (LIKE events) ON COMMIT DROP");
            client.copy_in("COPY staging FROM STDIN BINARY", data)?;
            client.batch(&format!("{merge}; COMMIT"))?;
        } else {
            client.copy_in("COPY events FROM STDIN BINARY", data)?;
        }
        Ok(Sample { seconds: start.elapsed().as_secs_f64(), ..Sample::default() })
    }

    /// Times the way of GPSS, less its reading of Kafka: JSON is staged, and SQL maps it.
    fn map_from_staging(&self, file: &str) -> Result<Sample> {
        let data = fs::read(self.folder.path().join(file))?;
        let values = Vec::from_iter(kafka::mapping().map(|(_, value)| value)).join(", ");
        let start = Instant::now();
        let mut client = connect(&self.database)?;
        client.defer("BEGIN; CREATE TEMPORARY TABLE staging (json_value json) ON COMMIT DROP");
        client.copy_in("COPY staging FROM STDIN", iter::once(data.as_slice()))?;
        client.batch(&format!("INSERT INTO events SELECT {values} FROM staging; COMMIT"))?;
        Ok(Sample { seconds: start.elapsed().as_secs_f64(), ..Sample::default() })
    }

    fn file(&self, input: Input) -> Result<String> {
        input.file(self.folder.path(), self.rows)
    }

    fn sql(&self, target: Target, sql: &str) -> Result<String> {
        if target == Target::Postgres {
            return Ok(self.database.try_sql(sql)?);
        }
        let output = self.sqlite3().arg(sql).output()?;
        if !output.status.success() {
            return Err(String::from_utf8(output.stderr)?.into());
        }
        Ok(String::from_utf8(output.stdout)?.trim_end().to_owned())
    }

    fn sqlite3(&self) -> Command {
        let mut sqlite3 = Command::new(program("sqlite3", "sqlite3"));
        sqlite3.args(["-batch", "-bail", "-init", "/dev/null"]);
        sqlite3.arg(self.folder.path().join(SQLITE_FILE));
        sqlite3
    }
}

pub fn connect(database: &Database) -> Result<Client> {
    let url = format!("{}?sslmode=disable", database.url());
    Ok(Client::connect(&Settings::parse_with(&url, |_| None)?, &Stop::default())?)
}

/// A query for the count of `rows` and a digest of their values, whatever their order. It looks
/// past the differences of type and spelling between two right ways to load the same record.
fn checksum(target: Target, rows: &str) -> String {
    match target {
        Target::Postgres => format!(
            "SELECT count(*), sum(hashtextextended((id, created_at::timestamptz, user_id, host, \
             path, status, bytes, latency::float8, cached, agent)::text, 0)) FROM ({rows}) AS r"
        ),
        Target::Sqlite => {
            let values = format!(
                "SELECT id, strftime('%Y-%m-%d %H:%M:%f', created_at), user_id, host, path, status, \
                 bytes, printf('%.9f', latency), cached IN (1, 'true'), agent \
                 FROM ({rows}) ORDER BY id"
            );
            let digest = format!("hex(sha3_query('{}'))", values.replace('\'', "''"));
            format!("SELECT count(*), {digest} FROM ({rows})")
        }
    }
}

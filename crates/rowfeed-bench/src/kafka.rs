//! Topics of events, and the programs that load them.
//!
//! Every consumer reads the same messages: one JSON record each, without key, schema or
//! compression, which are all in the topic before the clock starts.

use std::cell::OnceCell;
use std::path::Path;
use std::process::Command;
use std::thread::{available_parallelism, sleep};
use std::time::{Duration, Instant};
use std::{fs, iter};

use rowfeed_testkit::events::COLUMNS;
use rowfeed_testkit::kafka::{Connect, Kafka, Message, Topic};
use rowfeed_testkit::{Database, wait_until};
use serde_json::json;

use crate::Result;
use crate::input::Input;
use crate::measure::{Meter, Sample};
use crate::runner::connect;
use crate::watch::Watch;

const PARTITIONS: i32 = 4;
/// The JDBC sink's batch.
const BATCH_RECORDS: usize = 10_000;
/// The least rate, in records a second, at which the JDBC sink is waited for.
const SLOWEST: u64 = 1000;

#[derive(Clone, Copy)]
pub enum Consumer {
    /// rowfeed with its default settings. Its time is that of the whole process.
    Native,
    /// The same for a GPSS job, which maps each column with `->>`.
    Gpss,
    /// rowfeed, while records are sent at a steady rate to a topic of one partition.
    Paced,
    /// Kafka Connect with Debezium's JDBC sink.
    JdbcSink,
}

pub struct Cluster {
    broker: Kafka,
    backlog: OnceCell<Topic>,
}

/// What a consumer loads, and where.
pub struct Run<'a> {
    pub rowfeed: Command,
    pub folder: &'a Path,
    pub database: &'a Database,
    pub input: Input,
    pub rows: i64,
}

impl Cluster {
    pub fn start() -> Self {
        Self { broker: Kafka::start_at_full_speed(), backlog: OnceCell::new() }
    }

    pub fn consume(&self, consumer: Consumer, mut run: Run<'_>) -> Result<Sample> {
        match consumer {
            Consumer::Paced => return self.paced(run),
            Consumer::JdbcSink => return self.jdbc_sink(&run),
            Consumer::Native => {
                let topic = self.backlog(&run)?;
                run.load(topic).arg("--once");
            }
            Consumer::Gpss => {
                let job = gpss_job(&self.broker, self.backlog(&run)?, run.database);
                fs::write(run.folder.join("gpss.yaml"), job)?;
                run.rowfeed.args(["gpkafka", "load", "--quit-at-eof", "gpss.yaml"]);
            }
        }
        Meter::start(&run.rowfeed, run.folder)?.wait(0)
    }

    /// The topic of all the records, in as full batches as a busy producer makes.
    fn backlog(&self, run: &Run<'_>) -> Result<&Topic> {
        if let Some(topic) = self.backlog.get() {
            return Ok(topic);
        }
        let topic = self.broker.topic(PARTITIONS);
        let dealt = iter::zip(messages(run)?, (0..PARTITIONS).cycle());
        topic.send(dealt.map(|(message, partition)| message.partition(partition)));
        Ok(self.backlog.get_or_init(|| topic))
    }

    fn paced(&self, mut run: Run<'_>) -> Result<Sample> {
        let (topic, messages) = (self.broker.topic(1), messages(&run)?);
        let producer = topic.producer(&[("linger.ms", "0"), ("socket.nagle.disable", "true")]);
        run.load(&topic);
        let mut meter = Meter::start(&run.rowfeed, run.folder)?;
        let has_partition = "SELECT true FROM rowfeed_positions";
        wait_until("rowfeed to take the partition", || {
            meter.has_ended() || run.database.try_sql(has_partition).is_ok_and(|it| it == "t")
        });
        // A producer takes this long to be given its id.
        sleep(Duration::from_secs(1));
        let seconds = watch(run.database)?.p99(messages.len(), |due| {
            messages[due].iter().for_each(|message| producer.queue(message));
            Ok(())
        });
        let sample = meter.stop(0)?;
        Ok(Sample { seconds: seconds?, ..sample })
    }

    /// Neither Java's start nor its compiler is counted: the worker first loads the topic into
    /// another table, while a lock holds the timed connector at its first insert.
    fn jdbc_sink(&self, run: &Run<'_>) -> Result<Sample> {
        let (topic, database) = (self.backlog(run)?, run.database);
        database.try_sql("CREATE TABLE warm_up (LIKE events)")?;
        let mut keeper = connect(database)?;
        keeper.batch("BEGIN; LOCK events IN SHARE MODE")?;
        let sink = |table| jdbc_sink(&self.broker.unused_name(), topic, database, table);
        let worker = Connect::start(&self.broker, &["warm_up", "events"].map(sink));

        let is_ready = format!(
            "SELECT count(*) >= {} AND EXISTS (SELECT FROM pg_locks WHERE NOT granted) FROM warm_up",
            run.rows
        );
        let deadline = Instant::now() + Duration::from_secs(180 + run.rows as u64 / SLOWEST);
        while database.try_sql(&is_ready)? != "t" {
            if let Some(log) = worker.failure() {
                return Err(format!("Kafka Connect failed:\n{log:.6000}").into());
            } else if Instant::now() > deadline {
                return Err("Kafka Connect never finished its first load".into());
            }
            sleep(Duration::from_secs(1));
        }
        database.try_sql("TRUNCATE warm_up; CHECKPOINT")?;

        let (mut watch, start) = (watch(database)?, Instant::now());
        keeper.batch("COMMIT")?;
        let seconds = (watch.last_growth(run.rows)? - start).as_secs_f64();
        Ok(Sample { seconds, ..Sample::default() })
    }
}

impl Run<'_> {
    fn load(&mut self, topic: &Topic) -> &mut Command {
        self.rowfeed.args(["load", &topic.url(), "--to", &self.database.url(), "--table", "events"])
    }
}

fn messages(run: &Run<'_>) -> Result<Vec<Message>> {
    let records = run.input.records(run.rows)?;
    Ok(records.iter().map(|line| Message::new(line.trim_ascii_end())).collect())
}

fn watch(database: &Database) -> Result<Watch> {
    Ok(Watch::Postgres(Box::new(connect(database)?)))
}

/// The name and type of each column.
fn columns() -> impl Iterator<Item = (&'static str, &'static str)> {
    COLUMNS.split(", ").filter_map(|column| column.split_once(' '))
}

/// Each column's name, and the expression that takes it from `json_value`.
pub fn mapping() -> impl Iterator<Item = (&'static str, String)> {
    columns().map(|(name, kind)| (name, format!("(json_value->>'{name}')::{kind}")))
}

fn gpss_job(broker: &Kafka, topic: &Topic, database: &Database) -> String {
    let mapping = mapping().map(|(name, value)| json!({ "NAME": name, "EXPRESSION": value }));
    let input = json!({
        "SOURCE": { "BROKERS": broker.address(), "TOPIC": topic.name() },
        "VALUE": { "COLUMNS": [{ "NAME": "json_value", "TYPE": "json" }], "FORMAT": "json" },
    });
    let output = json!({ "TABLE": "events", "MAPPING": Vec::from_iter(mapping) });
    let job = json!({
        "DATABASE": database.name(),
        "USER": "postgres",
        "HOST": "127.0.0.1",
        "PORT": database.port(),
        "VERSION": 2,
        "KAFKA": { "INPUT": input, "OUTPUT": output },
    });
    format!("{job:#}")
}

/// The sink needs a schema. It gets it once, here, and not in each message, which would make them
/// three times as long.
fn jdbc_sink(name: &str, topic: &Topic, database: &Database, table: &str) -> String {
    let field = |(name, kind)| match kind {
        "timestamptz" => {
            json!({ "field": name, "type": "string", "name": "io.debezium.time.ZonedTimestamp" })
        }
        "bigint" => json!({ "field": name, "type": "int64" }),
        "int" => json!({ "field": name, "type": "int32" }),
        "smallint" => json!({ "field": name, "type": "int16" }),
        "float8" => json!({ "field": name, "type": "double" }),
        "bool" => json!({ "field": name, "type": "boolean" }),
        _ => json!({ "field": name, "type": "string" }),
    };
    let schema = json!({ "type": "struct", "fields": Vec::from_iter(columns().map(field)) });
    let tasks = available_parallelism().map_or(1, usize::from).min(PARTITIONS as usize);
    let (topic, port, database) = (topic.name(), database.port(), database.name());
    format!(
        "name={name}
        connector.class=io.debezium.connector.jdbc.JdbcSinkConnector
        tasks.max={tasks}
        topics={topic}
        value.converter=org.apache.kafka.connect.json.JsonConverter
        value.converter.schemas.enable=true
        value.converter.schema.content={schema}
        connection.url=jdbc:postgresql://127.0.0.1:{port}/{database}?reWriteBatchedInserts=true
        connection.username=postgres
        connection.password=unused
        collection.name.format={table}
        insert.mode=insert
        dialect.postgres.unnest.insert.enabled=true
        batch.size={BATCH_RECORDS}
        consumer.override.max.poll.records={BATCH_RECORDS}
        consumer.override.max.partition.fetch.bytes=8388608
        consumer.override.max.poll.interval.ms=3600000
        consumer.override.heartbeat.interval.ms=200"
    )
}

//! GPSS's load files and `gpkafka`, against real Kafka and PostgreSQL.

mod command;
mod examples;
mod files;
mod formats;
mod outputs;

use rowfeed_testkit::kafka::{Kafka, Message, Topic};

use crate::support::{Outcome, Scene};

const JSON: &str = "VALUE: {FORMAT: json, COLUMNS: [{NAME: j, TYPE: json}]}";
const BY_ID: &str = "MAPPING: {id: (j->>'id')::int}";

/// A table, a topic of one partition, and the file `job.yml` that loads one from the other.
struct Load {
    scene: Scene,
    topic: Topic,
}

impl Load {
    /// The table is `t`.
    fn new(columns: &str) -> Self {
        Self::of_topic(columns, Kafka::shared().topic(1))
    }

    fn of_topic(columns: &str, topic: Topic) -> Self {
        let scene = Scene::postgres();
        scene.sql(&format!("CREATE TABLE t ({columns})"));
        Self { scene, topic }
    }

    /// A job of version 2. `input` and `output` are lines of those blocks, and `rest` of `KAFKA`.
    fn job(&self, input: &str, output: &str, rest: &str) -> &Self {
        let (input, output, rest) = (indented(input, 4), indented(output, 4), indented(rest, 2));
        let output =
            if output.is_empty() { output } else { format!("  OUTPUT:\n    TABLE: t\n{output}") };
        let source = "    SOURCE:\n      BROKERS: {{brokers}}\n      TOPIC: {{topic}}\n";
        let job = format!("{CONNECTION}KAFKA:\n  INPUT:\n{source}{input}{output}{rest}");
        self.scene.write("job.yml", job);
        self
    }

    fn send<T: Into<Vec<u8>>>(&self, values: impl IntoIterator<Item = T>) -> &Self {
        self.topic.send(values.into_iter().map(Message::new));
        self
    }

    fn variables(&self) -> String {
        let (brokers, topic) = (Kafka::shared().address(), self.topic.name());
        format!("{} -p brokers={brokers} -p topic={topic}", connection(&self.scene))
    }

    fn rowfeed(&self, arguments: &str) -> Outcome {
        self.scene.run(&format!("{arguments} {}", self.variables()))
    }

    fn run(&self) -> Outcome {
        self.rowfeed("run job.yml --once")
    }

    #[track_caller]
    fn rows(&self) -> String {
        self.scene.sql("SELECT * FROM t ORDER BY 1")
    }

    /// Runs the job and then, on an empty table, its conversion. Both must give these rows.
    #[track_caller]
    fn gives(&self, rows: &str) -> Outcome {
        let outcome = self.run();
        assert_eq!(self.rows(), rows, "{outcome}");
        self.scene.write("native.yml", &self.rowfeed("convert job.yml").exits(0).stdout);
        self.scene.sql("TRUNCATE t");
        let converted = self.scene.run("run native.yml --once --name converted");
        assert_eq!(self.rows(), rows, "{converted}");
        assert_eq!((converted.code, converted.summaries()), (outcome.code, outcome.summaries()));
        outcome
    }
}

const CONNECTION: &str = "DATABASE: {{database}}\nUSER: {{user}}\nHOST: {{host}}\nPORT: {{port}}\n";

/// The flags that fill in [`CONNECTION`].
fn connection(scene: &Scene) -> String {
    let url = scene.url();
    let parts: Vec<_> = url.split(['/', '@', ':', '?']).filter(|part| !part.is_empty()).collect();
    let [_, user, host, port, database, ..] = parts[..] else { panic!("{url}") };
    format!("-p user={user} -p host={host} -p port={port} -p database={database}")
}

fn indented(lines: &str, width: usize) -> String {
    lines.lines().map(|line| format!("{:width$}{line}\n", "")).collect()
}

fn numbered(ids: impl IntoIterator<Item = i32>) -> impl Iterator<Item = String> {
    ids.into_iter().map(|id| format!(r#"{{"id": {id}}}"#))
}

/// A time, in milliseconds, that a broker neither refuses nor drops as too old.
fn recently() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

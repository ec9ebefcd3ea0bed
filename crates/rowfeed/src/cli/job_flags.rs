//! The flags that describe a job. Each that is given goes over what the job says already.

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use rowfeed_model::job::{Extra, Format, Job, Mode, WriteAs};
use rowfeed_model::{DateOrder, DecimalMark};
use serde::de::DeserializeOwned;
use serde::de::value::StrDeserializer;

use super::kafka_flags::KafkaFlags;
use super::listen_flags::ListenFlags;
use super::message_flags::MessageFlags;
use super::replication_flags::ReplicationFlags;
use super::set;

pub const FORMATS: &[&str] =
    &["json", "msgpack", "csv", "tsv", "ltsv", "regexp", "lines", "bytes", "avro"];

#[derive(Args)]
pub struct JobFlags {
    /// postgres://…, sqlite://FILE, file://PATH, forward://HOST, kafka://BROKERS/TOPIC, or - for
    /// standard output [default: $ROWFEED_TO, else sqlite://rowfeed.db]
    #[arg(long, value_name = "URL")]
    pub to: Option<String>,
    /// NAME, SCHEMA.NAME, or a template such as 'log_{{ level }}' [default: the file's stem, or the topic]
    #[arg(long)]
    pub table: Option<String>,
    /// The target's schema, for a mirror's tables or a table that names none. Created if missing
    #[arg(long)]
    schema: Option<String>,
    /// How rows are written to a file or standard output [default: by the extension, else json]
    #[arg(long, value_name = "FORMAT", ignore_case = true, value_parser = word::<WriteAs>(&["json", "msgpack", "csv", "tsv", "ltsv", "log", "tagged"]))]
    write_as: Option<WriteAs>,
    #[command(flatten)]
    run: RunFlags,
    /// Keep reading as files grow and appear
    #[arg(long)]
    follow: bool,
    /// Load what a database, a topic, a listener's spool or a followed file holds now, and end
    #[arg(long)]
    once: bool,
    /// Keep a separate history of positions under this name
    #[arg(long)]
    name: Option<String>,
    /// The schema of rowfeed_positions and rowfeed_rejects [default: the table's]
    #[arg(long, value_name = "SCHEMA", env = "ROWFEED_SCHEMA", hide_env_values = true)]
    rowfeed_schema: Option<String>,
    #[command(flatten)]
    shape: ShapeFlags,
    #[command(flatten)]
    format: FormatFlags,
    #[command(flatten)]
    listen: ListenFlags,
    #[command(flatten)]
    replication: ReplicationFlags,
    #[command(flatten)]
    kafka: KafkaFlags,
    #[command(flatten)]
    messages: MessageFlags,
}

/// The flags that a run's messages point to, which other tools' commands therefore take too.
#[derive(Args)]
pub struct RunFlags {
    /// Fail once there are more bad records than this [default: no limit, and 0 with --mode replace]
    #[arg(long, value_name = "N")]
    max_rejects: Option<u64>,
    /// Load files from their start, although they were loaded before
    #[arg(long)]
    again: bool,
}

/// How records become rows.
#[derive(Args)]
#[command(next_help_heading = "Rows")]
pub struct ShapeFlags {
    /// Shape and filter records: SELECT … FROM input WHERE …
    #[arg(long, value_name = "QUERY")]
    sql: Option<String>,
    /// Add rows, skip known keys, update known keys, swap the table's content, or keep a database's
    /// tables equal [default: append; mirror from a database, without --table or --sql]
    #[arg(long, ignore_case = true, value_parser = word::<Mode>(&["append", "dedupe", "upsert", "replace", "mirror"]))]
    mode: Option<Mode>,
    /// The columns that identify a row, with commas between them [default: the primary key]
    #[arg(long, value_delimiter = ',', value_name = "COLUMNS")]
    key: Vec<String>,
    /// Never replace a row with one in which this column is less
    #[arg(long, value_name = "COLUMN")]
    newer_by: Option<String>,
    /// What becomes of a field with no column [default: add if rowfeed made the table, else reject]
    #[arg(long, value_name = "ACTION", ignore_case = true, value_parser = word::<Extra>(&["add", "ignore", "reject"]))]
    extra: Option<Extra>,
    /// Make new tables like this one, rather than from inferred types
    #[arg(long, value_name = "TABLE")]
    like: Option<String>,
    /// How many tables a template may create in one run [default: 1000]
    #[arg(long, value_name = "N")]
    max_tables: Option<usize>,
    /// The zone of times that name none, such as Europe/Paris [default: UTC]
    #[arg(long)]
    zone: Option<String>,
    /// Whether 1,234 has a decimal comma or 1.234 a decimal point [default: what the file shows]
    #[arg(long, value_name = "MARK", ignore_case = true, value_parser = word::<DecimalMark>(&["point", "comma"]))]
    decimal: Option<DecimalMark>,
    /// Whether 03/04/2025 has its day or its month first [default: what the file shows]
    #[arg(long, value_name = "ORDER", ignore_case = true, value_parser = word::<DateOrder>(&["dmy", "mdy"]))]
    date_order: Option<DateOrder>,
}

#[derive(Args)]
#[command(next_help_heading = "Input (by default told from the file)")]
struct FormatFlags {
    /// The records' format. gzip, zstd and bzip2 need no flag
    #[arg(long, ignore_case = true, value_parser = word::<Format>(FORMATS))]
    format: Option<Format>,
    /// With --format regexp: what each line must match. Its named groups are the fields
    #[arg(long, value_name = "REGEX")]
    pattern: Option<String>,
    /// The text's encoding, such as windows-1252 or shift_jis [default: UTF-8, or what a byte order mark says]
    #[arg(long)]
    encoding: Option<String>,
    /// CSV: what stands between fields
    #[arg(long)]
    delimiter: Option<String>,
    /// CSV: the first row names the columns
    #[arg(long, conflicts_with = "no_header")]
    header: bool,
    /// CSV: there is no header, and the columns are column1, column2 and so on
    #[arg(long)]
    no_header: bool,
    /// CSV: there is no header, and these are the columns, with commas between them
    #[arg(long, value_delimiter = ',', value_name = "COLUMNS")]
    names: Vec<String>,
    /// CSV: lines to pass over before the header
    #[arg(long, value_name = "N")]
    skip_lines: Option<u32>,
    /// CSV: the text that stands for NULL [default: an empty field]
    #[arg(long, value_name = "TEXT")]
    null: Option<String>,
}

/// Reads one of the words that a job file takes for a `T`.
pub fn word<T>(words: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: DeserializeOwned + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(words).try_map(|word| {
        T::deserialize(StrDeserializer::<serde::de::value::Error>::new(&word.to_lowercase()))
    })
}

impl JobFlags {
    /// `--to` and `--table` are not among these: a job file cannot be read without them.
    ///
    /// Where some jobs follow a database and some do not, each takes the flags for its source.
    pub fn amend(&self, jobs: &mut [&mut Job]) {
        let databases = jobs.iter().filter(|job| job.source_database().is_some()).count();
        let is_mixed = 0 < databases && databases < jobs.len();
        for job in jobs {
            let is_database = job.source_database().is_some();
            self.amend_any(job);
            if is_database || !is_mixed {
                self.replication.amend(job);
            }
            if !is_database || !is_mixed {
                self.listen.amend(job);
                self.format.amend(job);
                self.messages.amend(job);
            }
        }
    }

    pub fn has_mode(&self) -> bool {
        self.shape.mode.is_some()
    }

    fn amend_any(&self, job: &mut Job) {
        set(&mut job.name, &self.name);
        self.run.amend(job);
        self.kafka.amend(job);
        job.once |= self.once;
        job.follow = (self.follow || job.follow) && !self.once;
        for output in &mut job.outputs {
            set(&mut output.schema, &self.schema);
            set(&mut output.rowfeed_schema, &self.rowfeed_schema);
            set(&mut output.write_as, &self.write_as);
        }
        self.shape.amend(job);
    }
}

impl FormatFlags {
    fn amend(&self, job: &mut Job) {
        let format = &mut job.format;
        set(&mut format.format, &self.format);
        set(&mut format.pattern, &self.pattern);
        set(&mut format.encoding, &self.encoding);
        set(&mut format.delimiter, &self.delimiter);
        set(&mut format.header, &(self.header || self.no_header).then_some(self.header));
        set(&mut format.skip_lines, &self.skip_lines);
        set(&mut format.null, &self.null);
        if !self.names.is_empty() {
            format.names = self.names.iter().map(|name| name.trim().to_owned()).collect();
        }
    }
}

impl RunFlags {
    pub fn amend(&self, job: &mut Job) {
        set(&mut job.max_rejects, &self.max_rejects);
        job.again |= self.again;
    }
}

impl ShapeFlags {
    pub fn amend(&self, job: &mut Job) {
        set(&mut job.zone, &self.zone);
        set(&mut job.format.decimal, &self.decimal);
        set(&mut job.format.date_order, &self.date_order);
        for output in &mut job.outputs {
            set(&mut output.sql, &self.sql);
            set(&mut output.newer_by, &self.newer_by);
            set(&mut output.extra, &self.extra);
            set(&mut output.like, &self.like);
            set(&mut output.max_tables, &self.max_tables);
            output.mode = self.mode.unwrap_or(output.mode);
            if !self.key.is_empty() {
                output.key = self.key.iter().map(|column| column.trim().to_owned()).collect();
            }
        }
    }
}

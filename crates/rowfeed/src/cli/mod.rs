//! The command line. Its comments are the help that users read.

mod job_flags;
mod kafka_flags;
mod listen_flags;
mod message_flags;
mod replication_flags;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

pub use job_flags::{JobFlags, RunFlags, ShapeFlags};
pub use kafka_flags::{ClientFlags, ResetFlags};
pub use listen_flags::SpoolFlags;
pub use message_flags::RereadFlags;

use crate::aliases::Alias;

const EXAMPLES: &str = "\
Examples:
  rowfeed load events.jsonl
  rowfeed load 'logs/*.csv.gz' --to postgres://app@db/shop --table events
  rowfeed load users.json --mode upsert --key id --sql 'SELECT id, lower(email) AS email FROM input'
  rowfeed load forward://127.0.0.1:24224 --table logs
  rowfeed load postgres://primary/shop --tables public.orders,sales.* --to sqlite://shop.db
  rowfeed load kafka://broker:9092/orders --to postgres://app@db/shop
  rowfeed run job.yml

Exit codes: 0 everything loaded, 1 failed, 2 wrong usage or job file, 3 finished with rejects.";

/// Loads streams and files into SQL tables: exactly once, at bulk speed, with every bad record kept.
#[derive(Parser)]
#[command(name = "rowfeed", version, after_help = EXAMPLES, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Load files, standard input, topics or senders' events into a table, or mirror a database's tables
    Load {
        /// Paths, globs, folders, - for standard input, a place to listen (forward://HOST:PORT,
        /// webhook://HOST:PORT), a database to follow (postgres://…), or kafka://BROKERS/TOPICS
        #[arg(required = true, value_name = "SOURCE")]
        sources: Vec<String>,
        #[command(flatten)]
        flags: JobFlags,
    },
    /// Run job files: rowfeed's own, Fluentd's, Embulk's or Treasure Data's
    Run {
        /// Job files. A flag overrides what they say
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        overrides: Overrides,
    },
    /// Show the first rows as they would land, and the DDL. Writes nothing
    Preview {
        #[command(flatten)]
        job: AnyJob,
        /// How many rows to show
        #[arg(long, short = 'n', default_value_t = 10, value_name = "N")]
        rows: usize,
    },
    /// Try every connection, privilege, column and expression. Writes nothing
    Check(AnyJob),
    /// Compare a mirror with its source, and name the keys that differ. Exits with 1 if any do
    Verify(AnyJob),
    /// Drop the slot and publication that a job keeps in its source database. The target's rows stay
    Detach {
        /// The database that was followed: postgres://…
        source: String,
        /// The slot to drop [default: the one that the target's position names]
        #[arg(long, value_name = "NAME")]
        slot: Option<String>,
        #[command(flatten)]
        scope: Scope,
    },
    /// Print a job file for some data, with the format and types that it seems to have
    Guess {
        /// Paths, globs, folders, or - for standard input
        #[arg(required = true, value_name = "SOURCE")]
        sources: Vec<String>,
        #[command(flatten)]
        flags: JobFlags,
    },
    /// Print another tool's job file as one of rowfeed's own
    Convert {
        /// A Fluentd, GPSS, Embulk or Treasure Data file
        file: PathBuf,
        /// Read these instead of the file's own input
        #[arg(long, value_name = "SOURCE")]
        from: Vec<String>,
        /// Write to this database instead
        #[arg(long, value_name = "URL")]
        to: Option<String>,
        /// Write to this table instead
        #[arg(long)]
        table: Option<String>,
        #[command(flatten)]
        variables: Variables,
    },
    /// See, retry or drop the bad records that loads have kept
    #[command(subcommand)]
    Rejects(Rejects),
    /// See or reset how far each file, spool, slot or partition has been loaded
    #[command(subcommand)]
    Positions(Positions),
    #[command(flatten)]
    Alias(Alias),
}

/// Flags that go over a job file.
#[derive(Args)]
pub struct Overrides {
    /// Read these instead of the job file's own input
    #[arg(long, value_name = "SOURCE")]
    pub from: Vec<String>,
    #[command(flatten)]
    pub variables: Variables,
    #[command(flatten)]
    pub flags: JobFlags,
}

#[derive(Args)]
pub struct Variables {
    /// The value of a GPSS file's {{NAME}}. May be repeated
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = replication_flags::pair)]
    pub property: Vec<(String, String)>,
}

/// What `load` takes, or what `run` takes.
#[derive(Args)]
pub struct AnyJob {
    /// Data, as for `load`, or job files, as for `run`
    #[arg(required = true, value_name = "SOURCE|FILE")]
    pub inputs: Vec<String>,
    #[command(flatten)]
    pub overrides: Overrides,
}

#[derive(Subcommand)]
pub enum Rejects {
    /// Show rejects, oldest first
    #[command(visible_alias = "show")]
    List {
        #[command(flatten)]
        scope: Scope,
        /// Show at most this many [default: 50, and all with --json]
        #[arg(long, short = 'n', value_name = "N")]
        limit: Option<u64>,
        /// Print JSON lines, with each record in full
        #[arg(long)]
        json: bool,
    },
    /// Try rejects again as their job would, or as these flags say, and drop those that load
    Replay {
        #[command(flatten)]
        scope: Scope,
        /// Only these rejects, by their numbers in `rejects list`: 3,17
        #[arg(long, value_delimiter = ',')]
        id: Option<Vec<u64>>,
        /// Let an upsert replace a row that may be newer than the reject
        #[arg(long)]
        overwrite: bool,
        /// Take the fields, columns and query from this job file, rather than the stored ones
        #[arg(long, value_name = "FILE")]
        job: Option<PathBuf>,
        /// Read the rejects that are not valid UTF-8 in this encoding, such as windows-1252
        #[arg(long)]
        encoding: Option<String>,
        #[command(flatten)]
        shape: ShapeFlags,
        #[command(flatten)]
        messages: Box<RereadFlags>,
    },
    /// Drop rejects for good
    #[command(group = clap::ArgGroup::new("which").args(["table", "id", "all"]).required(true).multiple(true))]
    Clear {
        #[command(flatten)]
        scope: Scope,
        /// Only these rejects, by their numbers in `rejects list`: 3,17
        #[arg(long, value_delimiter = ',')]
        id: Option<Vec<u64>>,
        /// Those of every table
        #[arg(long)]
        all: bool,
    },
}

#[derive(Subcommand)]
pub enum Positions {
    /// Show how far each source has been loaded, each partition's lag, and each slot's WAL
    #[command(visible_alias = "list")]
    Show {
        #[command(flatten)]
        scope: Scope,
        /// Reach a slot's database, or Kafka, by this URL [default: the stored one, without password]
        #[arg(long, value_name = "URL")]
        from: Vec<String>,
        /// Print JSON lines
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        client: ClientFlags,
    },
    /// Have the next load read files from their start, or partitions from where you choose
    #[command(mut_arg("table", |table| table.required(true)))]
    Reset {
        /// Only these files [default: all]
        #[arg(value_name = "FILE")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        scope: Scope,
        #[command(flatten)]
        kafka: ResetFlags,
    },
}

/// Which database's rejects or positions are meant, and whose.
#[derive(Args)]
pub struct Scope {
    /// The database that was loaded [default: $ROWFEED_TO, else sqlite://rowfeed.db]
    #[arg(long, value_name = "URL")]
    pub to: Option<String>,
    /// Only those of this table, or of this template
    #[arg(long)]
    pub table: Option<String>,
    /// Only those of the job with this name
    #[arg(long)]
    pub name: Option<String>,
}

/// Whether `load` takes a flag of this name.
pub fn is_job_flag(name: &str) -> bool {
    let flags = JobFlags::augment_args(clap::Command::default());
    flags.get_arguments().any(|flag| flag.get_long() == Some(name))
}

/// A flag that is given goes over the job's setting.
fn set<T: Clone>(setting: &mut Option<T>, flag: &Option<T>) {
    if flag.is_some() {
        setting.clone_from(flag);
    }
}

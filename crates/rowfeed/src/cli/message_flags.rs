//! The flags that say how Kafka's messages are written.

use clap::Args;
use rowfeed_model::job::{Envelope, Format, Job, KeyFormat};

use super::job_flags::{FORMATS, word};
use super::set;

const REGISTRY_VARIABLE: &str = "ROWFEED_REGISTRY";

#[derive(Args)]
#[command(next_help_heading = "Kafka messages")]
pub struct MessageFlags {
    /// Each value is a change event: upsert or delete the row that it describes
    #[arg(long, value_name = "KIND", ignore_case = true, value_parser = word::<Envelope>(&["debezium"]))]
    envelope: Option<Envelope>,
    /// How keys are written [default: text]
    #[arg(long, value_name = "FORMAT", ignore_case = true, value_parser = word::<KeyFormat>(&["text", "json", "avro", "bytes", "integer"]))]
    key_format: Option<KeyFormat>,
    /// The schema registry of Avro messages: https://USER:PASSWORD@HOST:8081, with commas between
    /// several [default, with --format avro: $ROWFEED_REGISTRY]
    #[arg(long, value_name = "URL")]
    registry: Option<String>,
    /// Trust these authorities for the registry, in place of the system's
    #[arg(long, value_name = "FILE")]
    registry_ca: Option<String>,
    /// Show the registry this certificate
    #[arg(long, value_name = "FILE")]
    registry_cert: Option<String>,
    /// That certificate's private key
    #[arg(long, value_name = "FILE")]
    registry_key: Option<String>,
    /// The schema of Avro values that have no header
    #[arg(long, value_name = "FILE")]
    avro_schema: Option<String>,
}

impl MessageFlags {
    pub fn amend(&self, job: &mut Job) {
        let format = &mut job.format;
        set(&mut format.envelope, &self.envelope);
        set(&mut format.message_key.format, &self.key_format);
        set(&mut format.registry.url, &self.registry);
        set(&mut format.registry.ca, &self.registry_ca);
        set(&mut format.registry.cert, &self.registry_cert);
        set(&mut format.registry.key, &self.registry_key);
        set(&mut format.avro_schema, &self.avro_schema);
        // A registry implies Avro, which one that is merely in the environment must not.
        if format.registry.url.is_none() && format.format == Some(Format::Avro) {
            format.registry.url = std::env::var(REGISTRY_VARIABLE).ok().filter(|it| !it.is_empty());
        }
    }
}

/// How a replay reads messages, where that is not as the load did.
#[derive(Args)]
pub struct RereadFlags {
    /// Read rejected Kafka messages in this format
    #[arg(long, ignore_case = true, value_parser = word::<Format>(FORMATS))]
    format: Option<Format>,
    #[command(flatten)]
    messages: MessageFlags,
}

impl RereadFlags {
    pub fn amend(&self, job: &mut Job) {
        set(&mut job.format.format, &self.format);
        self.messages.amend(job);
    }
}

//! The flags of a source that follows another database.

use clap::Args;
use rowfeed_model::job::Job;

use super::set;

#[derive(Args)]
#[command(next_help_heading = "A database as the source (postgres://)")]
pub struct ReplicationFlags {
    /// The tables to follow, with commas between them: NAME, SCHEMA.NAME or SCHEMA.*
    #[arg(long, value_name = "TABLES")]
    tables: Vec<String>,
    /// The replication slot, which is created if it is missing [default: one that rowfeed names]
    #[arg(long, value_name = "NAME")]
    slot: Option<String>,
    /// The slot's output plugin, such as wal2json [default: pgoutput]
    #[arg(long, value_name = "NAME")]
    plugin: Option<String>,
    /// An option for the plugin. May be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    plugin_option: Vec<(String, String)>,
    /// Take each of the plugin's messages as it is, in the field `message`
    #[arg(long)]
    raw: bool,
}

impl ReplicationFlags {
    pub fn amend(&self, job: &mut Job) {
        let options = &mut job.replication;
        if !self.tables.is_empty() {
            options.tables = self.tables.iter().flat_map(|list| names(list)).collect();
        }
        set(&mut options.slot, &self.slot);
        set(&mut options.plugin, &self.plugin);
        options.plugin_options.extend(self.plugin_option.iter().cloned());
        options.raw |= self.raw;
    }
}

/// Splits at the commas that stand outside double quotes.
fn names(list: &str) -> impl Iterator<Item = String> {
    let mut is_quoted = false;
    let parts = list.split(move |c| {
        is_quoted ^= c == '"';
        c == ',' && !is_quoted
    });
    parts.map(|name| name.trim().to_owned())
}

pub fn pair(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("write KEY=VALUE")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_quoted_name_keeps_its_comma() {
        let names: Vec<_> = super::names(r#"a, s."b,""c",t.*"#).collect();
        assert_eq!(names, ["a", r#"s."b,""c""#, "t.*"]);
    }
}

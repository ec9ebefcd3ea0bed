//! Where the data is: a topic and its client's settings, or files.

use rowfeed_model::Result;
use rowfeed_model::job::{Job, KafkaOptions, OnGap};

use super::plain_secret;
use crate::Overrides;
use crate::document::Node;

/// More than any cluster has in one topic.
const MAX_PARTITIONS: usize = 1_000_000;

pub enum Source<'a> {
    Topic(Topic<'a>),
    /// One URL, or a list of them.
    Files(&'a Node),
}

pub struct Topic<'a> {
    pub brokers: &'a Node,
    pub name: &'a Node,
    pub partitions: Option<&'a Node>,
    pub fallback: Option<&'a Node>,
    pub properties: Option<&'a Node>,
}

pub fn lower(source: Source, overrides: &Overrides, notes: &mut Vec<String>) -> Result<Job> {
    let from = match &source {
        Source::Topic(topic) if overrides.from.is_empty() => vec![topic.url()?],
        Source::Files(urls) if overrides.from.is_empty() => paths(urls)?,
        Source::Topic(Topic { name: node, .. }) | Source::Files(node) => {
            notes.push(node.note("is replaced by --from"));
            overrides.from.clone()
        }
    };
    let mut job = Job { from, ..Job::default() };
    if let Source::Topic(topic) = source
        && job.source_topics().is_some()
    {
        job.kafka = topic.options()?;
    }
    Ok(job)
}

fn paths(urls: &Node) -> Result<Vec<String>> {
    let path = |url: &Node| match url.text()?.trim().strip_prefix("file://") {
        Some(path) if !path.is_empty() => Ok(path.to_owned()),
        _ => Err(url
            .key_error(format!("{} needs a file:// URL", url.name()))
            .remedy("write file:///absolute/path or file://relative/path, with any wildcards")),
    };
    match urls.items() {
        [] => Err(urls.needs("a file:// URL")),
        items => items.iter().map(path).collect(),
    }
}

impl Topic<'_> {
    fn url(&self) -> Result<String> {
        // Any other sign would make a pattern or a list of it, or end its part of the URL.
        let is_made_of = |text: &str, signs: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
        };
        let brokers = listed(self.brokers)?;
        if brokers.is_empty() || !brokers.iter().all(|broker| is_made_of(broker, "._-:[]")) {
            return Err(self.brokers.needs("`host:port`, with commas between several"));
        }
        let name = self.name.text()?.trim();
        if !is_made_of(name, "._-") {
            return Err(self.name.needs("one topic's name: letters, digits, `.`, `_` and `-`"));
        }
        Ok(format!("kafka://{}/{name}", brokers.join(",")))
    }

    fn options(&self) -> Result<KafkaOptions> {
        let mut options = KafkaOptions::default();
        if let Some(node) = self.partitions {
            options.partitions = partitions(node)?;
        }
        if let Some(node) = self.fallback {
            options.on_gap =
                node.choose(&[("earliest", OnGap::Earliest), ("latest", OnGap::Latest)])?;
        }
        let properties = self.properties.map_or(Ok(&[][..]), Node::entries)?;
        for property in properties.iter().filter(|property| !property.is_null()) {
            options.properties.insert(property.key.clone(), plain_secret(property)?.to_owned());
        }
        options.properties.retain(|_, value| !value.is_empty());
        Ok(options)
    }
}

/// The entries of a list, or of text with commas between them.
fn listed(node: &Node) -> Result<Vec<&str>> {
    let texts: Vec<&str> = node.items().iter().map(Node::text).collect::<Result<_>>()?;
    let entries = texts.into_iter().flat_map(|text| text.split(','));
    Ok(entries.map(str::trim).filter(|entry| !entry.is_empty()).collect())
}

/// Reads `(0, 4...6)`.
fn partitions(node: &Node) -> Result<Vec<u32>> {
    let range = |entry: &str| {
        let entry = entry.trim_matches(['(', ')']);
        let (first, last) = entry.split_once("...").unwrap_or((entry, entry));
        let (first, last): (u32, u32) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        (first <= last).then_some(first..=last)
    };
    let ranges: Option<Vec<_>> = listed(node)?.into_iter().map(range).collect();
    let numbers = ranges.map(|it| Vec::from_iter(it.into_iter().flatten().take(MAX_PARTITIONS)));
    let mut numbers = (numbers.filter(|numbers| numbers.len() < MAX_PARTITIONS))
        .ok_or_else(|| node.needs("numbers and ranges, such as (0, 4...6)"))?;
    numbers.sort_unstable();
    numbers.dedup();
    Ok(numbers)
}

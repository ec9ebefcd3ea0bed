//! `kafka://BROKERS/TOPICS`.

use std::fmt;

use percent_encoding::percent_decode_str;
use regex::Regex;
use rowfeed_model::{Error, Result, excerpt};

const FORM: &str = "write kafka://HOST:PORT/TOPIC, with commas between several of either";

#[derive(Clone)]
pub struct Address {
    /// With commas between them.
    pub brokers: String,
    pub topics: Topics,
}

#[derive(Clone, Default)]
pub struct Topics {
    pub names: Vec<String>,
    /// Also takes every topic that this matches, now or later.
    pattern: Option<Regex>,
    written: String,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        let brokers = brokers(url)?;
        let path = url.split_once("://").and_then(|(_, rest)| rest.split_once('/'));
        let path = percent_decode_str(path.map_or("", |(_, path)| path)).decode_utf8_lossy();
        Ok(Self { brokers, topics: Topics::parse(&path)? })
    }
}

/// The brokers of a URL, which need not name a topic.
pub fn brokers(url: &str) -> Result<String> {
    if url.contains('@') {
        return Err(Error::usage("a kafka:// URL cannot hold a user or a password")
            .remedy("put sasl.username and sasl.password in a file, for --kafka-config"));
    }
    let rest = url.strip_prefix("kafka://").and_then(|rest| rest.split('/').next());
    let is_host = |host: &str| {
        !host.is_empty() && host.chars().all(|c| c.is_alphanumeric() || ".-_:[]".contains(c))
    };
    let brokers = rest.filter(|brokers| brokers.split(',').all(is_host));
    brokers.map(str::to_owned).ok_or_else(|| Error::usage("the URL names no broker").remedy(FORM))
}

impl Topics {
    fn parse(written: &str) -> Result<Self> {
        let compile = |pattern: &str| {
            Regex::new(pattern).map_err(|error| Error::usage(format!("the topics: {error}")))
        };
        let mut topics = Self { written: written.to_owned(), ..Self::default() };
        if written.starts_with('^') {
            return Ok(Self { pattern: Some(compile(written)?), ..topics });
        }
        if written.contains('?') {
            return Err(Error::usage("a kafka:// URL takes no parameters")
                .remedy("pass the client's properties with -X or --kafka-config"));
        }
        let mut globs = Vec::new();
        for name in written.split(',') {
            if name.is_empty() {
                return Err(Error::usage("the URL names no topic").remedy(FORM));
            } else if !name.chars().all(|c| c.is_ascii_alphanumeric() || ".-_*".contains(c)) {
                return Err(Error::usage(format!("{:?} cannot be a topic's name", excerpt(name)))
                    .remedy("start a regular expression with ^"));
            } else if name.contains('*') {
                globs.push(name.replace('.', r"\.").replace('*', ".*"));
            } else {
                topics.names.push(name.to_owned());
            }
        }
        if !globs.is_empty() {
            topics.pattern = Some(compile(&format!("^({})$", globs.join("|")))?);
        }
        Ok(topics)
    }

    pub fn has_pattern(&self) -> bool {
        self.pattern.is_some()
    }

    /// Kafka's own topics, which start with two underscores, must be named.
    pub fn includes(&self, topic: &str) -> bool {
        let matches = self.pattern.as_ref().is_some_and(|pattern| pattern.is_match(topic));
        (matches && !topic.starts_with("__")) || self.names.iter().any(|name| name == topic)
    }
}

impl fmt::Display for Topics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(topics: &str) -> Vec<&'static str> {
        let address = Address::parse(&format!("kafka://a:9092,[::1]:9093/{topics}")).unwrap();
        assert_eq!(address.brokers, "a:9092,[::1]:9093");
        let all = ["a.b", "a-b", "a.b-12", "c", "__consumer_offsets"];
        all.into_iter().filter(|topic| address.topics.includes(topic)).collect()
    }

    #[test]
    fn topics_are_names_globs_or_a_regular_expression() {
        assert_eq!(chosen("a.b,c"), ["a.b", "c"]);
        assert_eq!(chosen("a.*,c"), ["a.b", "a.b-12", "c"]);
        assert_eq!(chosen("^.*-[0-9]{1,2}$"), ["a.b-12"]);
        assert_eq!(chosen("*"), ["a.b", "a-b", "a.b-12", "c"]);
    }

    #[test]
    fn a_wrong_url_is_refused_without_its_secret() {
        for rest in ["", "b", "b/", "/t", "b/t,", "b/^(", "u:hush@b/t", "b/t?sasl.password=hush"] {
            let error = Address::parse(&format!("kafka://{rest}")).err().unwrap();
            assert!(!error.to_string().contains("hush"), "{error}");
        }
    }
}

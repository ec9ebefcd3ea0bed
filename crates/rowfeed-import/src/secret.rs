//! Keeps passwords out of messages and converted files.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use rowfeed_model::job::{Job, KafkaOptions, ListenOptions};

use crate::environment::{is_reference, reference, without_defaults};

/// Where a secret may start: after a key that sounds like one, even misspelt, or a URL's user.
static LEAD_IN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let key = r"(pa?s+w|pass(\b|ph)|pwd|secret|token|api_?key|_key\b|keyfile|credential|jaas|key\.pem|user\.info)\w*\b";
    Regex::new(&format!(r#"(?i)(?<lead>{key}["']?|://[^/:@\s]*:).|(?<oracle>jdbc:oracle:\w+:)"#))
        .ok()
});

/// The password in a URL's user part or among its parameters.
static PASSWORD: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let lead = r"[\w+]+://(?:\x{fdd0}.*?\x{fdd1}|[^/:\[\x{fdd0}])*";
    // Even one that was not percent-encoded; but a port, a path and `?user=a@b` are no password.
    let password = r"[^?]*|[^/]*|\d*[^\d/?\x{fdd0}].*";
    let user = format!("^(?<lead>{lead}):(?<user>{password})@");
    let parameter =
        r"(?<key>[?&;\s]\w*(?:password|pwd|shared_key|token)=|^password=)(?<value>[^&]*)";
    Regex::new(&format!("(?is){user}|{parameter}")).ok()
});

/// The start of a line, up to anything that could be a secret.
pub fn safe_part(line: &str) -> &str {
    let Some(pattern) = LEAD_IN.as_ref() else { return "" };
    let lead = pattern.captures(line).and_then(|found| found.name("lead").or(found.name("oracle")));
    lead.map_or(line, |lead| &line[..lead.end()])
}

/// Replaces passwords and keys with references to the environment, and says which to set.
pub fn withhold(jobs: &mut [Job]) -> Vec<String> {
    let mut withheld = Withheld::default();
    // PGPASSWORD would also be sent to a server whose URL has no password.
    let has_password = |url: &String| PASSWORD.as_ref().is_some_and(|it| it.is_match(url));
    let all_have_one =
        jobs.iter_mut().flat_map(urls).all(|url| !url.starts_with("postgres") || has_password(url));
    let postgres = if all_have_one { Spot::PostgresUser } else { Spot::Url };
    for job in jobs {
        withhold_in_urls(job, postgres, &mut withheld);
        let ListenOptions { shared_key, token, users, .. } = &mut job.listen;
        let passwords = users.iter_mut().map(|user| &mut user.password);
        let properties = job.kafka.properties.iter_mut().chain(&mut job.kafka.target_properties);
        let properties = properties.filter(|(key, _)| KafkaOptions::is_secret(key));
        let passwords = passwords.chain(properties.map(|(_, value)| value));
        for secret in shared_key.iter_mut().chain(token).chain(passwords) {
            *secret = withheld.stand_in(secret, Spot::Value).unwrap_or_default();
        }
    }
    withheld.notes.dedup();
    withheld.notes
}

fn urls(job: &mut Job) -> impl Iterator<Item = &mut String> {
    let sources = job.from.iter_mut().filter(|source| source.contains("://"));
    let sources = sources.chain(&mut job.format.registry.url);
    sources.chain(job.outputs.iter_mut().filter_map(|output| output.to.as_mut()))
}

fn withhold_in_urls(job: &mut Job, postgres: Spot, withheld: &mut Withheld) {
    let Some(pattern) = PASSWORD.as_ref() else { return };
    for url in urls(job) {
        *url = withheld.drop_defaults(url, |default| pattern.is_match(default));
        let spot = if url.starts_with("postgres") { postgres } else { Spot::Url };
        let mut replace = |found: &Captures| match (found.name("lead"), found.name("key")) {
            (Some(lead), _) => match withheld.stand_in(&found["user"], spot) {
                Some(stand_in) => format!("{}:{stand_in}@", lead.as_str()),
                None => format!("{}@", lead.as_str()),
            },
            (None, key) => {
                let stand_in = withheld.stand_in(&found["value"], Spot::Url).unwrap_or_default();
                format!("{}{stand_in}", key.map_or("", |key| key.as_str()))
            }
        };
        let safe = addresses(url).map(|it| pattern.replace_all(it, &mut replace));
        *url = Vec::from_iter(safe).join(",");
    }
}

/// A schema registry may have several addresses, each with a password of its own.
fn addresses(list: &str) -> impl Iterator<Item = &str> {
    let is_address = |text: &str| text.starts_with("http://") || text.starts_with("https://");
    let mut rest = Some(list);
    std::iter::from_fn(move || {
        let text = rest?;
        let mut commas = text.match_indices(',').map(|(at, _)| at);
        let end = commas.find(|at| is_address(list) && is_address(text[at + 1..].trim_start()));
        rest = end.map(|at| text[at + 1..].trim_start());
        Some(&text[..end.unwrap_or(text.len())])
    })
}

/// Where a password stands, which decides how its variable must spell it.
#[derive(Clone, Copy, PartialEq)]
enum Spot {
    PostgresUser,
    Url,
    Value,
}

#[derive(Default)]
struct Withheld {
    /// Each password, and the variable that now holds it.
    variables: Vec<((String, Spot), String)>,
    notes: Vec<String>,
}

impl Withheld {
    fn drop_defaults(&mut self, text: &str, is_secret: impl Fn(&str) -> bool) -> String {
        let safe = without_defaults(text, is_secret);
        if safe != text {
            self.notes.push("a default that holds a password is left out: set its variable".into());
        }
        safe
    }

    /// What to write in a password's place. The first for PostgreSQL needs nothing.
    fn stand_in(&mut self, password: &str, spot: Spot) -> Option<String> {
        const POSTGRES: &str = "PGPASSWORD";
        if password.is_empty() {
            return Some(String::new());
        }
        if is_reference(password) {
            let note = "a password that a variable puts into a URL must be percent-encoded";
            self.notes.extend((spot != Spot::Value).then(|| note.to_owned()));
            return Some(self.drop_defaults(password, |default| !default.is_empty()));
        }
        let secret = (password.to_owned(), spot);
        let known = self.variables.iter().find(|(known, _)| *known == secret);
        let variable = known.map(|(_, name)| name.clone()).unwrap_or_else(|| {
            let name = match self.variables.len() {
                0 if spot == Spot::PostgresUser => POSTGRES.to_owned(),
                0 => "ROWFEED_PASSWORD".to_owned(),
                count => format!("ROWFEED_PASSWORD_{}", count + 1),
            };
            let is_verbatim = name == POSTGRES || spot == Spot::Value;
            let form = if is_verbatim { "" } else { ", percent-encoded" };
            self.notes.push(format!("a password is left out: set {name} to it{form}"));
            self.variables.push((secret, name.clone()));
            name
        });
        (variable != POSTGRES).then(|| reference(&variable))
    }
}

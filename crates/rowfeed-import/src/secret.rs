//! Keeps passwords out of messages and converted files.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use rowfeed_model::job::Job;

use crate::environment::{is_reference, reference, without_defaults};

/// Where a secret may start: after a key that sounds like one, even misspelt, or a URL's user.
static LEAD_IN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let key = r"(pa?s+w|pass(\b|ph)|pwd|secret|token|api_?key|_key\b|keyfile|credential)\w*\b";
    Regex::new(&format!(r#"(?i)(?<lead>{key}["']?|://[^/:@\s]*:).|(?<oracle>jdbc:oracle:\w+:)"#))
        .ok()
});

/// The password in a URL's user part or among its parameters.
static PASSWORD: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let lead = r"[\w+]+://(?:\x{fdd0}.*?\x{fdd1}|[^/:\[\x{fdd0}])*";
    // Even one that was not percent-encoded; but a port, a path and `?user=a@b` are no password.
    let password = r"[^?]*|[^/]*|\d*[^\d/?\x{fdd0}].*";
    let user = format!("^(?<lead>{lead}):(?<user>{password})@");
    let parameter = r"(?<key>[?&;\s]\w*(?:password|pwd)=|^password=)(?<value>[^&]*)";
    Regex::new(&format!("(?is){user}|{parameter}")).ok()
});

/// The start of a line, up to anything that could be a secret.
pub fn safe_part(line: &str) -> &str {
    let Some(pattern) = LEAD_IN.as_ref() else { return "" };
    let lead = pattern.captures(line).and_then(|found| found.name("lead").or(found.name("oracle")));
    lead.map_or(line, |lead| &line[..lead.end()])
}

/// Replaces the passwords in a job's URLs with references to the environment.
pub fn withhold(job: &mut Job, notes: &mut Vec<String>) {
    let Some(pattern) = PASSWORD.as_ref() else { return };
    let sources = job.from.iter_mut().filter(|source| source.contains("://"));
    let targets = job.outputs.iter_mut().filter_map(|output| output.to.as_mut());
    let mut withheld = Withheld::default();
    for url in sources.chain(targets) {
        *url = withheld.drop_defaults(url, |default| pattern.is_match(default));
        let is_postgres = url.starts_with("postgres");
        let replace = |found: &Captures| match (found.name("lead"), found.name("key")) {
            (Some(lead), _) => match withheld.stand_in(&found["user"], is_postgres) {
                Some(stand_in) => format!("{}:{stand_in}@", lead.as_str()),
                None => format!("{}@", lead.as_str()),
            },
            (None, key) => {
                let stand_in = withheld.stand_in(&found["value"], false).unwrap_or_default();
                format!("{}{stand_in}", key.map_or("", |key| key.as_str()))
            }
        };
        *url = pattern.replace_all(url, replace).into_owned();
    }
    withheld.notes.dedup();
    notes.append(&mut withheld.notes);
}

#[derive(Default)]
struct Withheld {
    /// Each password, and the variable that now holds it.
    variables: Vec<(String, String)>,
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
    fn stand_in(&mut self, password: &str, is_postgres: bool) -> Option<String> {
        const POSTGRES: &str = "PGPASSWORD";
        if password.is_empty() {
            return Some(String::new());
        }
        if is_reference(password) {
            self.notes
                .push("a password that a variable puts into a URL must be percent-encoded".into());
            return Some(self.drop_defaults(password, |default| !default.is_empty()));
        }
        let usable = |variable: &str| is_postgres || variable != POSTGRES;
        let known = self.variables.iter().find(|(known, name)| known == password && usable(name));
        let variable = known.map(|(_, name)| name.clone()).unwrap_or_else(|| {
            let (name, form) = match self.variables.len() {
                0 if is_postgres => (POSTGRES.to_owned(), ""),
                0 => ("ROWFEED_PASSWORD".to_owned(), ", percent-encoded"),
                count => (format!("ROWFEED_PASSWORD_{}", count + 1), ", percent-encoded"),
            };
            self.notes.push(format!("a password is left out: set {name} to it{form}"));
            self.variables.push((password.to_owned(), name.clone()));
            name
        });
        (variable != POSTGRES).then(|| reference(&variable))
    }
}

//! Connection parameters by name, gathered from the URL, a service file and the environment.

use std::collections::BTreeMap;
use std::str::FromStr;

use rowfeed_model::{Error, Result, nearest};

/// The parameters that we follow, each with its environment variable.
const SUPPORTED: &[(&str, Option<&str>)] = &[
    ("application_name", Some("PGAPPNAME")),
    ("channel_binding", Some("PGCHANNELBINDING")),
    ("client_encoding", None),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT")),
    ("dbname", Some("PGDATABASE")),
    ("fallback_application_name", None),
    ("gssencmode", Some("PGGSSENCMODE")),
    ("host", Some("PGHOST")),
    ("hostaddr", Some("PGHOSTADDR")),
    ("keepalives", None),
    ("keepalives_count", None),
    ("keepalives_idle", None),
    ("keepalives_interval", None),
    ("load_balance_hosts", Some("PGLOADBALANCEHOSTS")),
    ("options", Some("PGOPTIONS")),
    ("passfile", Some("PGPASSFILE")),
    ("password", Some("PGPASSWORD")),
    ("port", Some("PGPORT")),
    ("require_auth", Some("PGREQUIREAUTH")),
    ("service", Some("PGSERVICE")),
    ("ssl_min_protocol_version", Some("PGSSLMINPROTOCOLVERSION")),
    ("sslcert", Some("PGSSLCERT")),
    ("sslkey", Some("PGSSLKEY")),
    ("sslmode", Some("PGSSLMODE")),
    ("sslnegotiation", Some("PGSSLNEGOTIATION")),
    ("sslrootcert", Some("PGSSLROOTCERT")),
    ("sslsni", Some("PGSSLSNI")),
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS")),
    ("tcp_user_timeout", None),
    ("user", Some("PGUSER")),
];

/// Variables that ask for a safeguard that we lack, and so must not be passed over.
const UNSUPPORTED_VARIABLES: &[&str] =
    &["PGREQUIREPEER", "PGREQUIRESSL", "PGSSLCERTMODE", "PGSSLCRL", "PGSSLCRLDIR"];

/// Looks a variable up.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Default)]
pub struct Parameters(BTreeMap<&'static str, String>);

impl Parameters {
    pub fn set(&mut self, name: &str, value: String) -> Result<()> {
        let names = || SUPPORTED.iter().map(|(name, _)| *name);
        let Some(name) = names().find(|known| *known == name) else {
            let error = Error::usage(format!("the connection parameter {name:?} is not supported"));
            return Err(error.remedy(match nearest(name, names()) {
                Some(near) => format!("remove it, or did you mean {near}?"),
                None => "remove it".to_owned(),
            }));
        };
        self.0.insert(name, value);
        Ok(())
    }

    /// Takes from `weaker` what is not set here.
    pub fn inherit(&mut self, weaker: Self) {
        for (name, value) in weaker.0 {
            self.0.entry(name).or_insert(value);
        }
    }

    pub fn from_environment(environment: Environment<'_>) -> Result<Self> {
        if let Some(name) = UNSUPPORTED_VARIABLES.iter().find(|name| environment(name).is_some()) {
            return Err(Error::usage(format!("{name} is not supported")).remedy("unset it"));
        }
        let value = |(name, variable): &(_, Option<_>)| Some((*name, environment((*variable)?)?));
        Ok(Self(SUPPORTED.iter().filter_map(value).collect()))
    }

    /// As in libpq, an empty value asks for the default.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn list(&self, name: &str) -> Vec<&str> {
        self.get(name).map_or_else(Vec::new, |list| list.split(',').map(str::trim).collect())
    }

    /// Messages leave values out: in a mistyped URL, any of them may be part of the password.
    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let invalid = |_| Error::usage(format!("{name} must be a whole number, 0 or more"));
        self.get(name).map(|value| value.trim().parse().map_err(invalid)).transpose()
    }

    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        self.get(name).map(|value| choose(name, value, choices)).transpose()
    }
}

pub fn choose<T: Copy>(name: &str, value: &str, choices: &[(&str, T)]) -> Result<T> {
    let found = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(value));
    found.map(|(_, choice)| *choice).ok_or_else(|| {
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        Error::usage(format!("{name} has a value that is not supported"))
            .remedy(format!("use one of: {}", words.join(", ")))
    })
}

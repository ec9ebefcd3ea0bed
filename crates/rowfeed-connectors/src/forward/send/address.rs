//! Reads `forward://user:password@host:port?name=value`. No message quotes a part that may be secret.

use std::fmt;

use percent_encoding::percent_decode_str;
use rowfeed_model::job::ListenUser;
use rowfeed_model::{Error, Result};

use crate::forward::DEFAULT_PORT;
use crate::forward::handshake::{HOSTNAME, Secrets};

const PARAMETERS: &str =
    "shared_key, hostname, username, password, compress, tls, tls_ca, tls_certificate and tls_key";

/// A receiver, and how to speak to it. It prints without its secrets.
#[derive(Clone)]
pub struct Address {
    pub host: String,
    pub port: u16,
    pub secrets: Option<Secrets>,
    pub gzip: bool,
    pub tls: Option<Tls>,
}

/// Paths of PEM files.
#[derive(Clone)]
pub struct Tls {
    /// Without it, the system's authorities are trusted.
    pub ca: Option<String>,
    /// Our own certificate and its key.
    pub identity: Option<(String, String)>,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        let rest =
            url.strip_prefix("forward://").ok_or_else(|| malformed("its scheme is wrong"))?;
        let (authority, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (login, place) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (host, port) = split_place(place.strip_suffix('/').unwrap_or(place))
            .filter(|_| !query.contains('@'))
            .ok_or_else(|| malformed("its host or port cannot be read"))?;

        let (name, password) = login.split_once(':').unwrap_or((login, ""));
        let login = [("username", name), ("password", password)];
        let login = login.into_iter().filter(|(_, value)| !value.is_empty());
        let pairs = query.split('&').filter(|pair| !pair.is_empty());
        let pairs = login.chain(pairs.map(|pair| pair.split_once('=').unwrap_or((pair, ""))));
        let mut given = pairs
            .map(|(name, value)| Some((name, percent_decode_str(value).decode_utf8().ok()?.into())))
            .collect::<Option<std::collections::BTreeMap<&str, String>>>()
            .ok_or_else(|| malformed("its `%` escapes do not spell text"))?;
        let mut take = |name| given.remove(name);

        let hostname = take("hostname").unwrap_or_else(|| HOSTNAME.to_owned());
        let users = match (take("username"), take("password")) {
            (None, Some(_)) => return Err(malformed("it has a password, but no user")),
            (name, password) => Vec::from_iter(
                name.map(|name| ListenUser { name, password: password.unwrap_or_default() }),
            ),
        };
        let secrets = match take("shared_key") {
            None if !users.is_empty() => return Err(malformed("a user needs a shared_key too")),
            key => key.map(|shared_key| Secrets { hostname, shared_key, users }),
        };
        let gzip = match take("compress").as_deref() {
            None | Some("text") => false,
            Some("gzip") => true,
            Some(_) => return Err(malformed("compress is gzip or text")),
        };
        let identity = match (take("tls_certificate"), take("tls_key")) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (None, None) => None,
            _ => return Err(malformed("tls_certificate and tls_key go together")),
        };
        let tls = Tls { ca: take("tls_ca"), identity };
        let has_files = tls.ca.is_some() || tls.identity.is_some();
        let tls = match take("tls").as_deref() {
            None => has_files.then_some(tls),
            Some("true") => Some(tls),
            Some("false") if !has_files => None,
            Some(_) => return Err(malformed("tls is true, or false and without its files")),
        };
        if !given.is_empty() {
            return Err(malformed(&format!("it has a parameter other than {PARAMETERS}")));
        }
        Ok(Self { host: host.to_owned(), port, secrets, gzip, tls })
    }
}

fn split_place(place: &str) -> Option<(&str, u16)> {
    let (host, port) = match place.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']')?,
        None => place.split_at(place.find(':').unwrap_or(place.len())),
    };
    let port = if port.is_empty() { DEFAULT_PORT } else { port.strip_prefix(':')?.parse().ok()? };
    (!host.is_empty() && !host.contains('/')).then_some((host, port))
}

fn malformed(reason: &str) -> Error {
    Error::usage(format!("the forward URL is malformed: {reason}")).remedy(
        "write forward://user:password@host:port?shared_key=KEY, \
         with any of % / ? @ & in a name or secret as %25 %2F %3F %40 %26",
    )
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "forward://[{}]:{}", self.host, self.port),
            false => write!(f, "forward://{}:{}", self.host, self.port),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_read_and_never_shown() {
        let address =
            Address::parse("forward://ann:p%40ss@[::1]?shared_key=k%26y&tls=true").unwrap();
        assert_eq!(address.to_string(), "forward://[::1]:24224");
        let secrets = address.secrets.unwrap();
        assert_eq!((&*secrets.shared_key, &*secrets.users[0].password), ("k&y", "p@ss"));
        assert!(address.tls.is_some() && !address.gzip);

        for url in ["h?shared_key=a&hunter2", "ann:hunter2@h", "ann:hunter2/x", "a:1?hunter2@h"] {
            let error = Address::parse(&format!("forward://{url}")).err().unwrap();
            assert!(!error.to_string().contains("hunter2"), "{error}");
        }
    }
}

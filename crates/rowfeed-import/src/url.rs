//! The parts of a URL, from values that may hold kept references to the environment.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::environment::map_literals;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub fn encode(text: &str) -> String {
    map_literals(text, |text| utf8_percent_encode(text, RESERVED).to_string())
}

/// What stands before the host: `user:password@`, or as much of it as there is.
pub fn login(user: &str, password: &str) -> String {
    match (encode(user), encode(password)) {
        (user, password) if !password.is_empty() => format!("{user}:{password}@"),
        (user, _) if !user.is_empty() => format!("{user}@"),
        _ => String::new(),
    }
}

pub fn host(host: &str) -> String {
    if host.parse::<std::net::Ipv6Addr>().is_ok() { format!("[{host}]") } else { encode(host) }
}

//! Reads `postgres://user:password@host:port,host:port/database?name=value`.
//!
//! A password with a raw `/`, `?` or `&` in it spills into the parts that follow. So no message
//! quotes the URL, and a URL that could be read in two ways is refused.

use percent_encoding::percent_decode_str;
use rowfeed_model::{Error, Result};

use super::parameters::Parameters;

pub fn parse(url: &str) -> Result<Parameters> {
    let rest = ["postgres://", "postgresql://"].iter().find_map(|scheme| url.strip_prefix(scheme));
    let rest = rest.ok_or_else(|| malformed("it does not start with postgres://"))?;
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    if database.contains('@') {
        return Err(stray_at_sign());
    }

    let (hosts, ports): (Vec<_>, Vec<_>) =
        hosts.split(',').map(split_port).collect::<Result<_>>()?;
    let mut parameters = Parameters::default();
    for (name, value) in [
        ("user", user),
        ("password", password),
        ("host", &hosts.join(",")),
        ("port", &ports.join(",")),
        ("dbname", database),
    ] {
        if !value.is_empty() {
            parameters.set(name, decode(value)?)?;
        }
    }
    read_query(query, &mut parameters)?;
    Ok(parameters)
}

fn read_query(query: &str, parameters: &mut Parameters) -> Result<()> {
    let mut after_password = false;
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) =
            pair.split_once('=').ok_or_else(|| malformed("a parameter has no `=`"))?;
        let (name, value) = match (decode(name)?, decode(value)?) {
            (name, value) if name == "ssl" && value == "true" => {
                ("sslmode".to_owned(), "require".to_owned())
            }
            pair => pair,
        };
        match parameters.set(&name, value) {
            Err(_) if after_password => {
                return Err(malformed("a parameter after the password is not supported"));
            }
            Err(_) if query.contains('@') => return Err(stray_at_sign()),
            outcome => outcome?,
        }
        after_password |= name == "password";
    }
    Ok(())
}

fn split_port(host: &str) -> Result<(&str, &str)> {
    let Some(bracketed) = host.strip_prefix('[') else {
        return Ok(host.split_once(':').unwrap_or((host, "")));
    };
    match bracketed.split_once(']') {
        Some((address, "")) => Some((address, "")),
        Some((address, rest)) => rest.strip_prefix(':').map(|port| (address, port)),
        None => None,
    }
    .ok_or_else(|| malformed("an IPv6 address is written like [::1]:5432"))
}

fn decode(text: &str) -> Result<String> {
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    if !text.split('%').skip(1).all(is_escape) {
        return Err(malformed("a `%` is not followed by two hex digits"));
    }
    match percent_decode_str(text).decode_utf8() {
        Ok(text) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err(malformed("its `%` escapes do not spell text")),
    }
}

fn stray_at_sign() -> Error {
    malformed("there is an `@` after the host")
}

pub fn malformed(reason: &str) -> Error {
    Error::usage(format!("the PostgreSQL URL is malformed: {reason}")).remedy(
        "write postgres://user:password@host:port/database, \
         with any of % / ? @ & in a name or password as %25 %2F %3F %40 %26",
    )
}

//! The Ruby that configs put in `"#{…}"`. Its usual forms are recognised, and none is run.

use regex::Regex;
use rowfeed_model::{Error, Result, host};

use crate::environment::Environment;

/// `None` leaves the key at its default.
pub fn evaluate(code: &str, environment: Environment) -> Result<Option<String>> {
    match code.trim() {
        "hostname" | "Socket.gethostname" => hostname().map(Some),
        "worker_id" => Ok(Some("0".to_owned())),
        code => {
            let (name, default) = variable(code).ok_or_else(unsupported)?;
            let value = match default {
                Some("use_default" | "use_nil") if environment == Environment::Expand => {
                    return Ok(Some(environment.get(name, Some(""))?).filter(|it| !it.is_empty()));
                }
                Some(default) => environment.get(name, Some(&literal(default)?)),
                None => environment.get(name, code.starts_with("ENV[").then_some("")),
            };
            value.map(Some)
        }
    }
}

pub fn hostname() -> Result<String> {
    host::name().ok_or_else(|| {
        Error::usage("cannot tell this host's name").remedy("write the name itself here")
    })
}

/// The variable's name, and the code of its default.
fn variable(code: &str) -> Option<(&str, Option<&str>)> {
    let name = r#"\s*["']([A-Za-z_]\w*)["']\s*"#;
    let forms = [
        format!(r"^ENV\[{name}\](?:\s*\|\|(.+))?$"),
        format!(r"^ENV\.fetch\({name}(?:,(.+))?\)$"),
        format!(r"^ENV\.fetch\({name}\)\s*\{{(.+)\}}$"),
    ];
    let found = forms.iter().find_map(|form| Regex::new(form).ok()?.captures(code))?;
    Some((found.get(1)?.as_str(), found.get(2).map(|default| default.as_str().trim())))
}

fn literal(code: &str) -> Result<String> {
    let unquoted = |quote| code.strip_prefix(quote)?.strip_suffix(quote);
    match (code, unquoted('\'').or_else(|| unquoted('"'))) {
        (_, Some(text)) if !text.contains(['\'', '"', '\\', '}']) => Ok(text.to_owned()),
        ("hostname" | "Socket.gethostname", _) => hostname(),
        ("nil", _) => Ok(String::new()),
        _ if matches!(code, "true" | "false") || code.parse::<f64>().is_ok() => Ok(code.to_owned()),
        _ => Err(unsupported()),
    }
}

fn unsupported() -> Error {
    Error::usage("the Ruby in this `#{…}` is not supported").remedy(
        "use ENV['NAME'], ENV['NAME'] || 'default', ENV.fetch or hostname; \
         put a Ruby block in single quotes",
    )
}

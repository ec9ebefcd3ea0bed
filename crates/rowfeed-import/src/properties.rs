//! A file of a client's settings, with a `key=value` on each line.

use std::collections::BTreeMap;

use rowfeed_model::{Error, Result};

use crate::environment::Environment;

/// Values may use `${VARIABLES}`. No error quotes a line, which may hold a password.
pub fn properties(text: &str) -> Result<BTreeMap<String, String>> {
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
    let lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with(['#', '!']));
    let property = |line: &str| {
        let pair = line.split_once('=').filter(|(key, _)| !key.trim().contains([' ', ':']));
        let (key, value) = pair.ok_or_else(|| Error::usage("it is not key=value"))?;
        Ok((key.trim().to_owned(), Environment::Expand.expand(value.trim())?))
    };
    let at = |number: u32| move |error: Error| error.context(format_args!("line {number}"));
    lines.map(|(number, line)| property(line).map_err(at(number))).collect()
}

#[cfg(test)]
mod tests {
    use super::properties;

    #[test]
    fn values_are_trimmed_and_expanded() {
        let read = properties("# a\n\n a.b = c=d \r\ne=${ROWFEED_UNSET:-f}\n").unwrap();
        assert_eq!(Vec::from_iter(read), [("a.b".into(), "c=d".into()), ("e".into(), "f".into())]);
    }

    #[test]
    fn a_wrong_line_is_not_quoted() {
        for text in ["a=b\nsasl.password hush", "a=b\nsasl.password: hush=="] {
            assert_eq!(properties(text).unwrap_err().message, "line 2: it is not key=value");
        }
    }
}

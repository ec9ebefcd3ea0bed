//! The password file and the service file.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rowfeed_model::{Error, Result};

use super::parameters::Parameters;

/// The password on the first line that matches host, port, database and user.
pub fn password(path: &Path, wanted: [&str; 4]) -> Result<Option<String>> {
    let Ok(metadata) = path.metadata() else { return Ok(None) };
    let name = path.display();
    if metadata.is_file() && metadata.mode() & 0o077 != 0 {
        return Err(Error::fatal(format!("{name} is not used, because others have access to it"))
            .remedy(format!("run: chmod 600 {name}")));
    }
    let text = fs::read(path).map_err(|error| {
        Error::fatal(format!("cannot read {name}: {error}")).remedy("check PGPASSFILE")
    })?;
    Ok(String::from_utf8_lossy(&text).lines().find_map(|line| password_on(line, wanted)))
}

fn password_on(mut line: &str, wanted: [&str; 4]) -> Option<String> {
    if line.starts_with('#') {
        return None;
    }
    for wanted in wanted {
        line = match (line.strip_prefix("*:"), field(line)) {
            (Some(rest), _) => rest,
            (None, (field, rest)) if field == wanted => rest?,
            _ => return None,
        };
    }
    Some(field(line).0)
}

/// The unescaped text before the first bare colon, and what follows that colon.
fn field(line: &str) -> (String, Option<&str>) {
    let (mut field, mut rest) = (String::new(), line.chars());
    while let Some(c) = rest.next() {
        match c {
            ':' => return (field, Some(rest.as_str())),
            '\\' => field.push(rest.next().unwrap_or('\\')),
            c => field.push(c),
        }
    }
    (field, None)
}

/// The parameters of the service `name`, from the first of `paths` that defines it.
pub fn service(name: &str, paths: impl Iterator<Item = PathBuf>) -> Result<Parameters> {
    let heading = format!("[{name}]");
    for path in paths.filter(|path| path.exists()) {
        let text = fs::read_to_string(&path)
            .map_err(|error| Error::fatal(format!("cannot read {}: {error}", path.display())))?;
        let mut lines = text.lines().map(str::trim).zip(1..);
        if !lines.any(|(line, _)| line == heading) {
            continue;
        }
        let mut parameters = Parameters::default();
        for (line, number) in lines.take_while(|(line, _)| !line.starts_with('[')) {
            match line.split_once('=') {
                _ if line.is_empty() || line.starts_with('#') => Ok(()),
                Some((name, value)) => parameters.set(name.trim(), value.to_owned()),
                None => Err(Error::usage("expected name=value")),
            }
            .map_err(|error| error.context(format_args!("{}:{number}", path.display())))?;
        }
        return Ok(parameters);
    }
    Err(Error::usage(format!("the service {name:?} is not defined"))
        .remedy(format!("add {heading} to ~/.pg_service.conf, or set PGSERVICEFILE")))
}

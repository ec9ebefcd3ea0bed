//! Greenplum Streaming Server's load files, in versions 1, 2 and 3.
//!
//! The versions nest and spell the same settings differently. `layout` finds them, and the other
//! modules lower what it found: a query makes the source columns of each message, and the database
//! runs the file's own SQL over those.

mod columns;
mod connection;
mod content;
mod encoding;
mod layout;
mod output;
mod pace;
mod source;
mod variables;

use rowfeed_model::Result;
use rowfeed_model::job::{Job, Output};

use crate::Overrides;
use crate::document::{self, Node, Text};
use layout::Settings;

/// The file's tree with its `{{variables}}` filled in, if it has the shape of a load file.
pub fn parse(text: &Text, overrides: &Overrides) -> Result<Option<Node>> {
    let mut prepared = Text::default();
    for (place, line) in &text.lines {
        prepared.lines.push((place.clone(), variables::mask(&with_plain_spaces(line))));
    }
    match document::parse(&prepared) {
        Ok(mut root) if layout::is_load_file(&root) => {
            variables::fill(&mut root, &overrides.variables).map(|()| Some(root))
        }
        // As it stands, it would be blamed for its first variable.
        Err(error) if document::parse(text).is_err() => Err(error),
        _ => Ok(None),
    }
}

/// A job that was copied from a web page has no-break spaces. Those in quotes are meant.
fn with_plain_spaces(line: &str) -> String {
    let mut quote = None;
    let plain = line.chars().map(|letter| {
        match (letter, quote) {
            ('\u{a0}', None) => return ' ',
            ('\'' | '"', None) => quote = Some(letter),
            _ if quote == Some(letter) => quote = None,
            _ => {}
        }
        letter
    });
    plain.collect()
}

pub fn lower(root: &Node, overrides: &Overrides) -> Result<(Job, Vec<String>)> {
    let mut notes = Vec::new();
    let Settings { version, connection, source, input, target, pace } =
        Settings::find(root, &mut notes)?;
    let mut job = source::lower(source, overrides, &mut notes)?;
    let columns = content::lower(input, version, &mut job)?;
    let common = Output {
        to: Some(connection::url(connection, version, overrides, &mut notes)?),
        sql: Some(columns.query()),
        source_columns: columns.declared(),
        create: Some(false),
        ..Output::default()
    };
    job.outputs = output::lower(target, &common, version, overrides, &mut notes)?;
    if job.source_topics().is_some() {
        job.outputs.iter_mut().for_each(output::note_history);
    }
    pace.lower(&mut job)?;
    Ok((job, notes))
}

/// A column's name, as SQL reads it: in lower case, unless it is in double quotes.
fn identifier(written: &str) -> String {
    let written = written.trim();
    match written.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(quoted) => quoted.replace("\"\"", "\""),
        None => written.to_ascii_lowercase(),
    }
}

/// Names in a list, or in one text with commas between them.
fn identifiers(node: &Node) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for item in node.items() {
        let mut is_quoted = false;
        let parts = item.text()?.split(|letter| {
            is_quoted ^= letter == '"';
            letter == ',' && !is_quoted
        });
        names.extend(parts.map(identifier).filter(|name| !name.is_empty()));
    }
    Ok(names)
}

/// A value's text. As for GPSS, a blank one is not set.
fn setting(node: Option<&Node>) -> Result<Option<String>> {
    let text = node.map(Node::text).transpose()?.map(str::trim);
    Ok(text.filter(|text| !text.is_empty()).map(str::to_owned))
}

/// Refuses a password that only a GPSS server can decode.
fn plain_secret(node: &Node) -> Result<&str> {
    let text = node.opaque_text()?;
    if text.starts_with("SHADOW:") {
        return Err(node
            .key_error(format!("{} is shadowed, and only GPSS can decode it", node.name()))
            .remedy("write the password itself or a {{variable}}; the database's may also be left to PGPASSWORD or ~/.pgpass"));
    }
    Ok(text)
}

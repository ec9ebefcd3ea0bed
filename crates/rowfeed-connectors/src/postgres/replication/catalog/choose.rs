//! Which tables a job's list means.

use std::collections::BTreeSet;

use rowfeed_model::target::TableName;
use rowfeed_model::{Error, Result, nearest};
use serde::Deserialize;

use super::super::session::Session;

/// Following these would have each commit cause the next.
pub const OWN_TABLES: [&str; 2] = ["rowfeed_positions", "rowfeed_rejects"];
const EXAMPLES: usize = 5;

const CANDIDATES: &str = "
    SELECT c.oid::bigint, nspname AS schema, relname AS name,
           relkind IN ('r', 'p') AND relpersistence = 'p' AS is_logged_table,
           ARRAY(WITH RECURSIVE up (oid) AS (
                     SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid AND relispartition
                     UNION ALL SELECT inhparent FROM up JOIN pg_inherits ON inhrelid = up.oid)
                 SELECT oid::bigint FROM up) AS ancestors
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^(pg_|information_schema$)'
    ORDER BY nspname, relname";

#[derive(Deserialize)]
struct Candidate {
    oid: u32,
    schema: String,
    name: String,
    is_logged_table: bool,
    ancestors: Vec<u32>,
}

impl Candidate {
    fn qualified(&self) -> String {
        format!("{}.{}", self.schema, self.name)
    }
}

/// `name`, `schema.name` or `schema.*`. A part in double quotes may hold a dot.
#[derive(Debug, PartialEq)]
pub struct Pattern {
    pub schema: Option<String>,
    /// `None` for any.
    pub name: Option<String>,
}

impl Pattern {
    pub fn parse(text: &str) -> Self {
        let (text, mut is_quoted) = (text.trim(), false);
        let dot = text.find(|c| {
            is_quoted ^= c == '"';
            c == '.' && !is_quoted
        });
        let unquote = |part: &str| match part.strip_prefix('"').and_then(|it| it.strip_suffix('"'))
        {
            Some(inner) => inner.replace("\"\"", "\""),
            None => part.to_owned(),
        };
        let name = dot.map_or(text, |dot| &text[dot + 1..]);
        let schema = dot.map(|dot| unquote(&text[..dot]));
        Self { schema, name: (name != "*").then(|| unquote(name)) }
    }

    fn matches(&self, table: &Candidate) -> bool {
        self.schema.as_ref().is_none_or(|schema| *schema == table.schema)
            && self.name.as_ref().map_or(table.is_logged_table, |name| *name == table.name)
    }
}

#[derive(Default)]
pub struct Choice {
    pub oids: BTreeSet<u32>,
    pub problems: Vec<Error>,
}

/// Without a `list` that `is_needed`, all tables are meant. A pattern passes over the tables that
/// the job has `written`.
pub fn choose(
    session: &mut Session,
    list: &[String],
    is_needed: bool,
    written: &[TableName],
) -> Result<Choice> {
    let mut all: Vec<Candidate> = session.select(CANDIDATES)?;
    all.retain(|table| !OWN_TABLES.contains(&table.name.as_str()));
    let mut choice = Choice::default();
    if list.is_empty() && is_needed {
        choice.problems.push(Error::usage("no tables are chosen").remedy(examples(&all)));
    } else if list.is_empty() {
        choice.oids.extend(all.iter().filter(|it| it.is_logged_table).map(|it| it.oid));
    }
    for text in list {
        match find(text, &all, written) {
            Ok(found) => choice.oids.extend(found),
            Err(problem) => choice.problems.push(problem),
        }
    }
    // A partition's changes come as those of its topmost chosen ancestor.
    for table in &all {
        if table.ancestors.iter().any(|ancestor| choice.oids.contains(ancestor)) {
            choice.oids.remove(&table.oid);
        }
    }
    Ok(choice)
}

fn find(text: &str, all: &[Candidate], written: &[TableName]) -> Result<Vec<u32>> {
    let pattern = Pattern::parse(text);
    // A name without a schema most likely means `public`, and for a pattern it may mean any.
    let is_written = |table: &Candidate| {
        let is_default = pattern.name.is_none() || table.schema == "public";
        written.iter().any(|it| {
            it.name.eq_ignore_ascii_case(&table.name)
                && it.schema.as_ref().map_or(is_default, |schema| *schema == table.schema)
        })
    };
    let mut found: Vec<&Candidate> = all.iter().filter(|table| pattern.matches(table)).collect();
    if pattern.name.is_none() {
        found.retain(|table| !is_written(table));
    } else if found.iter().any(|table| table.schema == "public") {
        found.retain(|table| table.schema == "public");
    }
    match (&pattern.name, &found[..]) {
        (_, []) => Err(no_match(text, &pattern, all)),
        (Some(_), [first, second, ..]) => Err(Error::usage(format!(
            "several schemas have a table {text}"
        ))
        .remedy(format!("write {} or {}", first.qualified(), second.qualified()))),
        (Some(_), [table]) if !table.is_logged_table => Err(Error::usage(format!(
            "{} is a view, or a foreign or unlogged table, so the WAL has none of its changes",
            table.qualified()
        ))
        .remedy("follow the tables under it, or make an unlogged one LOGGED")),
        (Some(_), [table]) if is_written(table) => {
            Err(Error::usage(format!("the job would follow its own writes to {text}"))
                .remedy("write to another table, or name the schema in --table"))
        }
        _ => Ok(found.iter().map(|table| table.oid).collect()),
    }
}

fn no_match(text: &str, pattern: &Pattern, all: &[Candidate]) -> Error {
    let typed = pattern.name.as_ref().or(pattern.schema.as_ref()).map_or("", String::as_str);
    fn part<'a>(pattern: &Pattern, table: &'a Candidate) -> &'a str {
        if pattern.name.is_some() { &table.name } else { &table.schema }
    }
    let tables = || all.iter().filter(|table| table.is_logged_table);
    let near = nearest(typed, tables().map(|table| part(pattern, table)));
    let remedy = match tables().find(|table| Some(part(pattern, table)) == near) {
        Some(table) if pattern.name.is_some() => format!("did you mean {}?", table.qualified()),
        Some(table) => format!("did you mean {}.*?", table.schema),
        None => examples(all),
    };
    Error::usage(format!("no table of the source matches {text}"))
        .remedy(format!("{remedy} If it was dropped or renamed, take it off the list"))
}

fn examples(all: &[Candidate]) -> String {
    let tables = all.iter().filter(|table| table.is_logged_table && table.ancestors.is_empty());
    let names: Vec<String> = tables.take(EXAMPLES).map(Candidate::qualified).collect();
    if names.is_empty() {
        return "the database has no tables: check its name in the URL.".to_owned();
    }
    format!("name some, as in --tables {}, or a whole schema, as in 'public.*'.", names.join(","))
}

#[cfg(test)]
mod tests {
    use super::Pattern;

    #[test]
    fn a_pattern_splits_at_the_dot_outside_quotes() {
        for (text, schema, name) in [
            ("orders", None, Some("orders")),
            ("sales.*", Some("sales"), None),
            (r#""a.b"."say ""*""""#, Some("a.b"), Some(r#"say "*""#)),
            (r#"sales."*""#, Some("sales"), Some("*")),
        ] {
            let pattern = Pattern::parse(text);
            assert_eq!((pattern.schema.as_deref(), pattern.name.as_deref()), (schema, name));
        }
    }
}

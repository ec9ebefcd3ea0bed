//! The tables: each one's mapping, filter and mode. Their SQL is passed on unread.

use rowfeed_model::Result;
use rowfeed_model::job::{Mapping, Mode, Output};

use super::layout::Version;
use super::{identifier, identifiers, setting};
use crate::document::{Content, Node, Section};
use crate::{Overrides, sql};

pub const MODES: &[(&str, Mode)] =
    &[("insert", Mode::Append), ("update", Mode::Update), ("merge", Mode::Merge)];

pub struct Target<'a> {
    /// Holds for every table.
    pub filter: Option<&'a Node>,
    pub work_schema: Option<&'a Node>,
    pub tables: Vec<Table<'a>>,
}

pub struct Table<'a> {
    pub keys: Section<'a>,
    pub mode: Mode,
    /// The mode's columns and conditions, if they do not stand among `keys`.
    pub matching: Option<Section<'a>>,
}

impl<'a> Table<'a> {
    /// Reads a list that must not be empty.
    pub fn some(list: &'a Node, read: impl Fn(&'a Node) -> Result<Self>) -> Result<Vec<Self>> {
        match list.items() {
            [] => Err(list.needs("a table")),
            items => items.iter().map(read).collect(),
        }
    }
}

pub fn lower(
    target: Target,
    common: &Output,
    version: Version,
    overrides: &Overrides,
    notes: &mut Vec<String>,
) -> Result<Vec<Output>> {
    if let (Some(_), [_, second, ..]) = (&overrides.table, &target.tables[..]) {
        let mistake = second.keys.node.error("--table cannot stand for several tables");
        return Err(mistake.remedy("change their names in the file"));
    }
    let mut outputs: Vec<Output> = Vec::new();
    for Table { mut keys, mode, mut matching } in target.tables {
        let mut output =
            Output { mode, rowfeed_schema: setting(target.work_schema)?, ..common.clone() };
        name(&mut keys, version, overrides, &mut output, notes)?;
        let alike =
            outputs.iter().filter(|it| (&it.schema, &it.table) == (&output.schema, &output.table));
        output.twin = Some(alike.count() + 1).filter(|nth| *nth > 1).map(|nth| nth.to_string());
        output.filter =
            match (setting(target.filter)?, setting(keys.take(version.key("FILTER", "filter")))?) {
                // The line breaks end any `--` comment.
                (Some(all), Some(own)) => Some(format!("({all}\n) AND ({own}\n)")),
                (all, own) => all.or(own),
            };
        if let Some(node) = keys.take(version.key("MAPPING", "mapping")) {
            output.mapping = mapping(node, version)?;
        }
        match_rows(matching.as_mut().unwrap_or(&mut keys), version, &mut output, notes)?;
        matching.iter().chain([&keys]).try_for_each(Section::finish)?;
        outputs.push(output);
    }
    Ok(outputs)
}

/// GPSS keeps its offsets in `gpkafka_<table>_<MD5>`, cut to the longest name there is.
pub fn note_history(output: &mut Output) {
    output.predecessor = output.table.as_ref().map(|table| {
        let table = table.trim_matches('"').replace(['%', '\\'], "_");
        let mut pattern = format!("gpkafka_{table}_{:_<32}", "");
        pattern.truncate(pattern.floor_char_boundary(63));
        pattern
    });
}

/// GPSS quotes both names, so they keep their case.
fn name(
    keys: &mut Section,
    version: Version,
    overrides: &Overrides,
    output: &mut Output,
    notes: &mut Vec<String>,
) -> Result<()> {
    let schema = setting(keys.take(version.key("SCHEMA", "schema")))?;
    output.schema = schema.or_else(|| Some("public".to_owned()));
    let key = version.key("TABLE", "table");
    output.table = Some(match &overrides.table {
        Some(table) => {
            keys.replaced_by("--table", |it| it == key, notes);
            table.clone()
        }
        None => match keys.require(key)?.text()? {
            table if table.contains(['.', '{', '"']) => sql::name(table),
            table => table.to_owned(),
        },
    });
    Ok(())
}

fn mapping(node: &Node, version: Version) -> Result<Vec<Mapping>> {
    let pair = |column: &str, value: &Node| {
        // A bare NULL is nothing to YAML, and a value to SQL.
        Ok(Mapping { column: identifier(column), value: value.text()?.trim().to_owned() })
    };
    let listed = |item| {
        let mut keys = Section::of(item)?;
        let column = keys.require(version.key("NAME", "name"))?.text()?;
        let key = version.key("EXPRESSION", "expression");
        let value = keys.take_nullable(key).map_or_else(|| keys.require(key), Ok)?;
        keys.finish()?;
        pair(column, value)
    };
    match &node.content {
        Content::List(items) => items.iter().map(listed).collect(),
        _ => node.entries()?.iter().map(|entry| pair(&entry.key, entry)).collect(),
    }
}

fn match_rows(
    keys: &mut Section,
    version: Version,
    output: &mut Output,
    notes: &mut Vec<String>,
) -> Result<()> {
    let names @ [matched, updated, ordered, update_if, delete_if] = [
        ("MATCH_COLUMNS", "match_columns"),
        ("UPDATE_COLUMNS", "update_columns"),
        ("ORDER_COLUMNS", "order_columns"),
        ("UPDATE_CONDITION", "update_condition"),
        ("DELETE_CONDITION", "delete_condition"),
    ]
    .map(|(two, three)| version.key(two, three));
    if output.mode == Mode::Append {
        notes.extend(keys.take_all(&names).iter().map(|it| it.note("has no effect on an insert")));
        return Ok(());
    }
    let mut columns = |key| {
        let node = keys.require(key)?;
        Some(identifiers(node)?).filter(|it| !it.is_empty()).ok_or_else(|| node.needs("a column"))
    };
    (output.key, output.update_columns) = (columns(matched)?, columns(updated)?);
    output.order_by = keys.take(ordered).map(identifiers).transpose()?.unwrap_or_default();
    output.update_if = setting(keys.take(update_if))?;
    let deletes = keys.take(delete_if);
    output.delete_if = setting(deletes)?;
    match deletes.filter(|_| output.delete_if.is_some() && output.mode != Mode::Merge) {
        Some(node) => Err(node
            .key_error(format!("only a merge has a {}", node.name()))
            .remedy("make the mode merge, or take the condition out")),
        None => Ok(()),
    }
}

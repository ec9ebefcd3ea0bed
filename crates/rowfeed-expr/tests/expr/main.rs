//! Queries and templates, tested through the public API.
#![cfg(test)]

mod block;
mod generator;
mod mistakes;
mod postgres;
mod query;
mod template;
mod values;

use bumpalo::Bump;
use rowfeed_expr::{Query, Record};
use rowfeed_model::source::{MetaKey, Metadata};
use rowfeed_model::time::Zone;
use rowfeed_model::{Field, Flaw, Spelling, Value, json};

struct Meta;

impl<'a> Metadata<'a> for Meta {
    fn get(&self, key: MetaKey) -> Value<'a> {
        match key {
            MetaKey::File => Value::Text("events.jsonl"),
            MetaKey::Line => Value::Int(7),
            MetaKey::Tag => Value::Text("app.web"),
            _ => Value::Null,
        }
    }
}

fn json_fields<'a>(object: &'a str, arena: &'a Bump) -> Vec<Field<'a>> {
    let mut fields = Vec::new();
    json::members(object, arena, |name, value| fields.push(Field { name, value })).unwrap();
    fields
}

fn csv_fields<'a>(cells: &[(&'a str, &'a str)]) -> Vec<Field<'a>> {
    let field = |&(name, cell)| Field { name, value: Value::Untyped(cell, Spelling::default()) };
    cells.iter().map(field).collect()
}

fn compile(sql: &str) -> Query {
    Query::compile(sql, &Zone::UTC).unwrap_or_else(|error| panic!("{error}"))
}

fn rows<'a>(
    query: &'a Query,
    fields: &[Field<'a>],
    arena: &'a Bump,
) -> Result<Vec<Vec<Field<'a>>>, Flaw> {
    let (mut output, mut ends) = (Vec::new(), Vec::new());
    let outcome = query.run(Record { fields, meta: &Meta }, arena, &mut output, &mut ends);
    assert_eq!(ends.last().copied().unwrap_or(0), output.len(), "fields were left outside any row");
    assert!(outcome.is_ok() || ends.is_empty(), "a flawed record left rows behind");
    let starts = [0].into_iter().chain(ends.clone());
    outcome.map(|()| starts.zip(ends).map(|(start, end)| output[start..end].to_vec()).collect())
}

/// The rows as JSON objects with a space between them, or the flaw.
fn shown(sql: &str, fields: &[Field]) -> String {
    let object = |row: &Vec<Field>| {
        let mut out = Vec::new();
        json::write_object(row, &mut out).unwrap();
        String::from_utf8(out).unwrap()
    };
    match rows(&compile(sql), fields, &Bump::new()) {
        Ok(rows) => rows.iter().map(object).collect::<Vec<_>>().join(" "),
        Err(flaw) => flaw.to_string(),
    }
}

fn run(sql: &str, record: &str) -> String {
    shown(sql, &json_fields(record, &Bump::new()))
}

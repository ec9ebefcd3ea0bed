//! `type: json`. Top-level keys are fields; anything deeper is picked out by the query.

use rowfeed_model::Result;
use rowfeed_model::job::{Format, FormatOptions, RowShape};

use super::{ColumnType, Declared, RECORD, Rows, Slot, fields, sql, whole_records};
use crate::document::{Node, Section};

pub fn lower(
    parser: &mut Section,
    columns: &mut [Declared],
    options: &mut FormatOptions,
    notes: &mut Vec<String>,
) -> Result<Rows> {
    parser.choose("invalid_string_escapes", &[("PASSTHROUGH", ())])?;
    parser.tuning(&["charset"], notes);
    let root = parser.take("root").map(pointer).transpose()?.unwrap_or_default();
    let flatten = parser.flag("flatten_json_array")?;
    options.in_array = Some(flatten && root.is_empty());
    let paths =
        columns.iter_mut().map(|column| column.rest.take("element_at").map(pointer).transpose());
    let paths = paths.collect::<Result<Vec<_>>>()?;
    if root.is_empty() && !columns.is_empty() && paths.iter().all(Option::is_none) {
        return fields(columns, Format::Json, false);
    }

    options.rows = RowShape::Whole;
    let mut rows = whole_records();
    let mut record = sql::name(RECORD);
    if !root.is_empty() {
        record = format!("({record} #> {})", sql::path(&root));
    }
    if flatten && !root.is_empty() {
        rows.clauses.push(format!(", unnest({}) AS element", require(&record, "array")));
        record = "element".to_owned();
    }
    if !root.is_empty() || !columns.is_empty() {
        rows.clauses.push(format!("\nWHERE {} IS NOT NULL", require(&record, "object")));
    }
    if columns.is_empty() {
        rows.slots = vec![Slot::new(RECORD, ColumnType::Json, record)];
    } else {
        let slot = |(column, path): (&Declared, Option<Vec<String>>)| {
            let path = sql::path(&path.unwrap_or_else(|| vec![column.name.to_owned()]));
            Slot::new(column.name, column.ty, pick(column, &record, &path))
        };
        rows.slots = columns.iter().zip(paths).map(slot).collect();
    }
    Ok(rows)
}

fn pick(column: &Declared, record: &str, path: &str) -> String {
    let text = format!("{record} #>> {path}");
    match column.ty {
        ColumnType::Boolean => sql::cast(&text, "boolean"),
        ColumnType::Long => sql::cast(&text, "bigint"),
        ColumnType::Double => sql::cast(&text, "double precision"),
        ColumnType::String => format!("({text})"),
        ColumnType::Timestamp => column.reading.sql(&text),
        ColumnType::Json => format!("CASE WHEN {text} IS NOT NULL THEN {record} #> {path} END"),
    }
}

/// The value, if it is of this JSON type. Otherwise the record is rejected, by a cast that fails.
fn require(value: &str, ty: &str) -> String {
    let failure =
        format!("'expected an {ty}, found ' || coalesce(json_typeof({value}), 'nothing')");
    format!(
        "CASE json_typeof({value}) WHEN '{ty}' THEN {value} ELSE {} END",
        sql::cast(&failure, "json")
    )
}

fn pointer(node: &Node) -> Result<Vec<String>> {
    let mut steps = node.text()?.split('/');
    if steps.next() != Some("") {
        return Err(node.needs("a JSON pointer, such as /user/id"));
    }
    Ok(steps.map(|step| step.replace("~1", "/").replace("~0", "~")).collect())
}

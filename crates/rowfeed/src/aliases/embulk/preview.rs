//! A job's first rows, laid out as each of the two tools does it.

use std::collections::HashMap;

use comfy_table::{CellAlignment, LineStyle, Table, presets};
use indicatif::HumanCount;
use rowfeed_import::embulk::{self, ColumnType};
use rowfeed_model::job::Column;
use rowfeed_model::{Error, Result, Stop, Type};
use serde_json::{Map, Value};

use super::Config;
use crate::commands::{self, Task};
use crate::console;

const ROWS: usize = 15;

pub struct Preview {
    columns: Vec<(String, ColumnType)>,
    /// Each value as a text column would hold it.
    rows: Vec<HashMap<String, Option<String>>>,
}

/// Spells a value, or NULL.
type Spell = fn(Option<&str>, ColumnType) -> String;

impl Preview {
    /// Rehearses the job as one that prints its rows, and reads them back.
    pub fn of(config: &Config, stop: &Stop) -> Result<Self> {
        let embulk::Preview { mut job, columns } =
            embulk::preview(&config.file, &config.overrides())?;
        let as_text = |name: &String| Column {
            name: name.clone(),
            ty: Some(Type::TEXT),
            ..Column::default()
        };
        for output in &mut job.outputs {
            output.to = Some("-".to_owned());
            output.columns = columns.iter().map(|(name, _)| as_text(name)).collect();
        }
        let task = Task::new(job);
        let sample = task.sample(stop)?;
        sample.notes.iter().for_each(|note| console::note(note));
        let rehearsal = task.compile()?.rehearse(&sample, ROWS, stop)?.pop().unwrap_or_default();
        commands::preview::show_rejects(&rehearsal.rejects);
        let rows = serde_json::Deserializer::from_slice(&rehearsal.printed).into_iter();
        let rows: Vec<_> = rows
            .collect::<Result<_, _>>()
            .map_err(|cause| Error::fatal(format!("cannot show the rows: {cause}")))?;
        if rows.is_empty() {
            return Err(Error::fatal(format!("{} has no row to show", task.job.from.join(", "))));
        }
        Ok(Self { columns, rows })
    }

    pub fn embulk_table(&self) -> String {
        self.table(as_embulk, CellAlignment::Right)
    }

    pub fn vertical(&self) -> String {
        let widest = |text: fn(&(String, ColumnType)) -> String| {
            self.columns.iter().map(|column| text(column).chars().count()).max().unwrap_or(0)
        };
        let (names, types) = (widest(|it| it.0.clone()), widest(|it| it.1.to_string()));
        let stars = "*".repeat(27);
        let mut lines = Vec::new();
        for (number, row) in (1..).zip(self.cells(as_embulk)) {
            lines.push(format!("{stars} {number} {stars}"));
            lines.extend(self.columns.iter().zip(row).map(|((name, ty), cell)| {
                format!("{name:>names$} ({:>types$}) : {cell}", ty.to_string())
            }));
        }
        lines.join("\n")
    }

    pub fn td_table(&self) -> String {
        self.table(as_td, CellAlignment::Left)
    }

    pub fn td_delimited(&self, delimiter: &str) -> String {
        let quote = |cell: String| match cell.contains(delimiter) || cell.contains(['"', '\n']) {
            true => format!("\"{}\"", cell.replace('"', "\"\"")),
            false => cell,
        };
        let line =
            |row: Vec<String>| row.into_iter().map(quote).collect::<Vec<_>>().join(delimiter);
        let rows = std::iter::once(self.header()).chain(self.cells(as_td));
        rows.map(line).collect::<Vec<_>>().join("\n")
    }

    pub fn td_json(&self) -> String {
        let object = |row: Vec<String>| -> Map<_, _> {
            self.header().into_iter().zip(row.into_iter().map(Value::from)).collect()
        };
        format!("{:#}", self.cells(as_td).map(object).collect::<Value>())
    }

    fn table(&self, spell: Spell, alignment: CellAlignment) -> String {
        let rule = LineStyle::new('+', '-', '+', '+');
        let mut table = Table::new();
        table.load_style(presets::ASCII_FULL_CONDENSED.header_separator(rule));
        table.set_header(self.header()).add_rows(self.cells(spell));
        table.column_iter_mut().for_each(|column| column.set_cell_alignment(alignment));
        table.to_string()
    }

    fn header(&self) -> Vec<String> {
        self.columns.iter().map(|(name, ty)| format!("{name}:{ty}")).collect()
    }

    fn cells(&self, spell: Spell) -> impl Iterator<Item = Vec<String>> {
        self.rows.iter().map(move |row| {
            let text = |name| row.get(name).and_then(Option::as_deref);
            self.columns.iter().map(|(name, ty)| spell(text(name), *ty)).collect()
        })
    }
}

fn as_embulk(text: Option<&str>, ty: ColumnType) -> String {
    let Some(text) = text else { return String::new() };
    match (ty, text.parse::<i64>()) {
        (ColumnType::Long, Ok(long)) => {
            format!("{}{}", if long < 0 { "-" } else { "" }, HumanCount(long.unsigned_abs()))
        }
        (ColumnType::Double, Ok(_)) => format!("{text}.0"),
        (ColumnType::Timestamp, _) => timestamp(text),
        _ => console::bytes(text.as_bytes()),
    }
}

/// td shows values as Ruby's `inspect` does.
fn as_td(text: Option<&str>, ty: ColumnType) -> String {
    match (text, ty) {
        (None, _) => "nil".to_owned(),
        (Some(text), ColumnType::String) => Value::from(text).to_string(),
        (Some(text), ColumnType::Timestamp) => format!("\"{}\"", timestamp(text)),
        (Some(text), ColumnType::Long) => text.to_owned(),
        _ => as_embulk(text, ty),
    }
}

/// `2024-01-02T03:04:05.6Z` as `2024-01-02 03:04:05.600 UTC`: a fraction has 3, 6 or 9 digits.
fn timestamp(iso: &str) -> String {
    let time = iso.trim_end_matches('Z').replace('T', " ");
    let digits = time.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    format!("{time}{} UTC", "0".repeat(digits.next_multiple_of(3) - digits))
}

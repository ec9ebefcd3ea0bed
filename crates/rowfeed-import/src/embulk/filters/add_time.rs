//! `type: add_time`: a new last column, from another column or from the job file.

use rowfeed_model::Result;
use rowfeed_model::time::EpochUnit;

use super::one_of;
use crate::document::Section;
use crate::embulk::rows::{ColumnType, Rows, Slot};
use crate::embulk::sql;
use crate::embulk::times::{MadeUp, Reading, unit};

pub fn apply(filter: &mut Section, rows: &mut Rows) -> Result<()> {
    let mut to = Section::of(filter.require("to_column")?)?;
    let (from, is_column) = one_of(filter, ["from_column", "from_value"])?;
    let mut from = Section::of(from)?;
    let reading = Reading::new("%Y-%m-%d %H:%M:%S %z")
        .with(&mut from, ["default_timestamp_format", "default_timezone", "default_date"])?
        .with(&mut from, ["timestamp_format", "timezone", "date"])?;
    let from_unit = unit(&mut from)?;
    let time = match is_column {
        true => from_column(&mut from, &reading, from_unit, rows)?,
        false => MadeUp::Fixed.sql(&mut from, &reading, from_unit, rows)?,
    };
    from.finish()?;

    let name = to.require("name")?.text()?;
    let to_unit = unit(&mut to)?;
    rows.append(match to.choose("type", &[("timestamp", false), ("long", true)])? {
        Some(true) => Slot::new(name, ColumnType::Long, sql::to_epoch(&time, to_unit)),
        _ => Slot::new(name, ColumnType::Timestamp, time),
    });
    to.finish()
}

fn from_column(
    from: &mut Section,
    reading: &Reading,
    unit: EpochUnit,
    rows: &Rows,
) -> Result<String> {
    const MAX_SQL_BYTES: usize = 1 << 16;
    let name = from.require("name")?;
    let Slot { ty, value, .. } = &rows.slots[rows.position(name.text()?, name)?];
    if value.len() > MAX_SQL_BYTES {
        return Err(name.error("this column's expression is too long to compute another from"));
    }
    match ty {
        ColumnType::Timestamp => Ok(value.clone()),
        ColumnType::Long => Ok(sql::from_epoch(value, unit)),
        ColumnType::String => Ok(reading.sql(value)),
        ColumnType::Json => {
            let key = sql::text(from.require("json_key")?.text()?);
            let text = format!("{value} ->> {key}");
            let number = sql::from_epoch(&sql::cast(&text, "bigint"), unit);
            let parsed = reading.sql(&text);
            Ok(format!(
                "CASE json_typeof({value} -> {key}) WHEN 'number' THEN {number} ELSE {parsed} END"
            ))
        }
        other => Err(name
            .error(format!("a {other} column holds no time"))
            .remedy("name a long, string, timestamp or json column")),
    }
}

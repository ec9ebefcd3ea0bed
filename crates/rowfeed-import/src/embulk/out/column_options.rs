//! `column_options`: the form in which a value is handed to its column.

use std::collections::HashMap;

use rowfeed_model::time::EpochUnit;
use rowfeed_model::{Result, Type};

use crate::document::{Node, Section};
use crate::embulk::rows::{ColumnType, Rows, Slot};
use crate::embulk::sql;
use crate::embulk::times::{time_format, time_zone};

/// Visits every column with its options, which are empty for most.
pub fn for_each<'a>(
    out: &mut Section<'a>,
    rows: &mut Rows,
    mut visit: impl FnMut(&mut Slot, &mut Section<'a>) -> Result<()>,
) -> Result<()> {
    let mut listed = HashMap::new();
    for entry in out.take("column_options").map_or(Ok(&[][..]), Node::entries)? {
        listed.insert(rows.position(&entry.key, entry)?, entry);
    }
    for (position, slot) in rows.slots.iter_mut().enumerate() {
        let mut options =
            listed.get(&position).map_or(Ok(out.emptied()), |node| Section::of(node))?;
        visit(slot, &mut options)?;
        options.finish()?;
    }
    Ok(())
}

/// How an instant is written.
#[derive(Clone, Copy, PartialEq)]
pub struct Rendering<'a> {
    pub format: &'a str,
    pub zone: Option<&'a str>,
}

impl<'a> Rendering<'a> {
    pub fn with(self, options: &mut Section<'a>, format_key: &'static str) -> Result<Self> {
        Ok(Self {
            format: options.take(format_key).map_or(Ok(self.format), time_format)?,
            zone: options.take("timezone").map_or(Ok(self.zone), time_zone)?,
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Unchanged,
    Null,
    Boolean,
    Long,
    Double,
    Decimal,
    Text,
    Json,
    Date,
    TimeOfDay,
    /// A date and time on the zone's clocks.
    WallTime,
}

impl Form {
    pub fn apply(self, slot: &mut Slot, rendering: &Rendering) {
        let value = slot.value.as_str();
        let written = |format| sql::strftime(value, format, rendering.zone);
        let (value, ty) = match (self, slot.ty) {
            (Self::Null, _) => ("NULL".to_owned(), slot.ty.native()),
            (Self::Long | Self::Double | Self::Decimal, ColumnType::Timestamp) => {
                (sql::to_epoch(value, EpochUnit::Seconds), self.ty(slot))
            }
            (Self::Long | Self::Double | Self::Decimal, ColumnType::Boolean) => {
                (format!("CASE {value} WHEN true THEN 1 WHEN false THEN 0 END"), self.ty(slot))
            }
            (Self::Text, ColumnType::Timestamp) => (written(rendering.format), Type::TEXT),
            (Self::Date, ColumnType::Timestamp) => (written("%Y-%m-%d"), Type::Date),
            (Self::TimeOfDay, ColumnType::Timestamp) => (written("%H:%M:%S.%6N"), Type::TEXT),
            (Self::WallTime, ColumnType::Timestamp) if rendering.zone.is_some() => {
                (written("%Y-%m-%d %H:%M:%S.%N"), Type::TIMESTAMP)
            }
            // The column's own conversion does the rest, and rejects what it would change.
            _ => (value.to_owned(), self.ty(slot)),
        };
        (slot.value, slot.stored_as) = (value, Some(ty));
    }

    fn ty(self, slot: &Slot) -> Type {
        match self {
            Self::Unchanged | Self::Null => slot.ty.native(),
            Self::Boolean => Type::Bool,
            Self::Long => Type::Int64,
            Self::Double => Type::Float64,
            Self::Decimal => Type::DECIMAL,
            Self::Text | Self::TimeOfDay => Type::TEXT,
            Self::Json => Type::Json,
            Self::Date => Type::Date,
            Self::WallTime => Type::TIMESTAMP,
        }
    }
}

//! Converts to date and timestamp columns.

use bumpalo::Bump;

use super::number::{NotRead, Special};
use super::numeric::{self, Numeric};
use super::{AMBIGUOUS_DATE, Conversion, OUTSIDE_YEARS, refuse, text};
use crate::time::spelled::{self, Unread};
use crate::time::{EpochUnit, TimeFormat, Timestamp};
use crate::{Flaw, Type, Value};

const NEEDS_UNIT: &str = "is a number, and its unit is never guessed; declare the column's `epoch` \
    (s, ms, us or ns) or its `format` in a job file, or use to_timestamp() in --sql";

impl Conversion {
    #[inline]
    pub(super) fn convert_time<'a>(
        &self,
        value: Value<'a>,
        arena: &'a Bump,
    ) -> Result<Value<'a>, Flaw> {
        let time = match value {
            Value::Date(_) | Value::Timestamp(_) | Value::Instant(_) => value,
            _ => self.read_time(value, arena)?,
        };
        self.fit_time(value, time)
    }

    /// `time`, which `value` spells, as the column holds it.
    #[inline]
    pub(super) fn fit_time(&self, value: Value, time: Value) -> Result<Value<'static>, Flaw> {
        let (time, is_instant) = match time {
            Value::Date(date) => (date.midnight(), false),
            Value::Timestamp(wall) => (wall, false),
            Value::Instant(instant) => (instant, true),
            _ => return Err(refuse(value, "is not a date or time")),
        };
        if !time.is_supported() {
            return Err(refuse(value, OUTSIDE_YEARS));
        }
        match self.ty {
            Type::Timestamp { zoned: false, precision } => {
                Ok(Value::Timestamp(time.round(precision)))
            }
            Type::Timestamp { zoned: true, precision } => {
                let instant = if is_instant { Some(time) } else { self.zone.to_instant(time) };
                Ok(Value::Instant(
                    instant.ok_or_else(|| refuse(value, OUTSIDE_YEARS))?.round(precision),
                ))
            }
            _ if time.date().midnight() == time => Ok(Value::Date(time.date())),
            _ => Err(refuse(
                value,
                "has a time of day, which a date column would lose; use a timestamp column, or cast it to date in --sql",
            )),
        }
    }

    #[inline]
    fn read_time<'a>(&self, value: Value<'a>, arena: &'a Bump) -> Result<Value<'a>, Flaw> {
        let format = self.format.as_ref();
        let (cell, order) = match value {
            Value::Text(cell) => (Some(cell), None),
            Value::Untyped(cell, spelling) => (Some(cell), spelling.date_order),
            Value::Int(_) | Value::Float(_) | Value::Decimal(_) => (None, None),
            _ => return Ok(value),
        };
        let for_format = format.is_some() && matches!(value, Value::Text(_));
        if let Some(unit) = self.epoch.or_else(|| format.and_then(TimeFormat::epoch))
            && !for_format
            && let Some(time) = from_epoch(value, unit, arena)?
        {
            return Ok(Value::Instant(time));
        }
        let cell = match (format, cell) {
            (Some(format), _) => return format.parse(text(value, arena)?),
            (None, Some(cell)) => cell,
            (None, None) => return Err(refuse(value, NEEDS_UNIT)),
        };
        spelled::read_either_order(cell, order).or_else(|why| {
            let why = match (why, numeric::read(value, arena)) {
                (Unread::NeedsOrder, _) => AMBIGUOUS_DATE,
                (Unread::Invalid, _) => "is not a date or time that exists in the years 1 to 9999",
                (_, Ok(Numeric::Special(Special::Infinity))) => return Ok(Value::Instant(Timestamp::INFINITY)),
                (_, Ok(Numeric::Special(Special::NegInfinity))) => return Ok(Value::Instant(Timestamp::NEG_INFINITY)),
                (_, Ok(Numeric::Finite(_))) => NEEDS_UNIT,
                _ => "is not a date or time in a known spelling; declare the column's `format` in a job file",
            };
            Err(refuse(value, why))
        })
    }
}

/// `None` if the value is not a finite number.
fn from_epoch(value: Value, unit: EpochUnit, arena: &Bump) -> Result<Option<Timestamp>, Flaw> {
    let nanos = match value {
        Value::Int(count) => Some(i128::from(count) * 10i128.pow(unit.nano_digits())),
        _ => match numeric::read(value, arena) {
            Ok(Numeric::Finite(count)) => count.scaled(unit.nano_digits()).map(|(nanos, _)| nanos),
            Err(why @ NotRead::Ambiguous) => return Err(numeric::not_read(value, why)),
            _ => return Ok(None),
        },
    };
    let time = nanos.and_then(Timestamp::from_nanos);
    time.map(Some).ok_or_else(|| {
        refuse(value, format_args!("{OUTSIDE_YEARS}; check the column's `epoch` unit"))
    })
}

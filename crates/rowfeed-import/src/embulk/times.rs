//! How Embulk's plug-ins say how times are read, and the made-up times of `add_time` and `out:`.

use rowfeed_model::time::{EpochUnit, TimeFormat, Timestamp, Zone};
use rowfeed_model::{Result, Value};

use super::rows::Rows;
use super::sql;
use crate::document::{Node, Section};

const EPOCH_DATE: [&str; 3] = ["1970", "01", "01"];

/// How to read text as an instant.
#[derive(Clone)]
pub struct Reading<'a> {
    pub format: &'a str,
    pub zone: Option<&'a str>,
    /// The year, month and day of a format that lacks them.
    date: [&'a str; 3],
}

impl<'a> Reading<'a> {
    pub fn new(format: &'a str) -> Self {
        Self { format, zone: None, date: EPOCH_DATE }
    }

    /// This reading, changed by the section's keys for format, zone and date.
    pub fn with(
        &self,
        section: &mut Section<'a>,
        [format, zone, date]: [&'static str; 3],
    ) -> Result<Self> {
        Ok(Self {
            format: section.take(format).map_or(Ok(self.format), time_format)?,
            zone: section.take(zone).map_or(Ok(self.zone), time_zone)?,
            date: section.take(date).map_or(Ok(self.date), calendar_date)?,
        })
    }

    /// The unit, if the format is nothing but a count since 1970.
    pub fn epoch(&self) -> Option<EpochUnit> {
        match self.format {
            "%s" | "%s.%N" | "%s.%L" => Some(EpochUnit::Seconds),
            "%Q" => Some(EpochUnit::Milliseconds),
            _ => None,
        }
    }

    /// Whether only [`Self::sql`] can read it, since the date has to be supplied.
    pub fn supplies_date(&self) -> bool {
        !self.prefixes().0.is_empty()
    }

    pub fn sql(&self, value: &str) -> String {
        let (text, directives) = self.prefixes();
        let value = if text.is_empty() {
            value.to_owned()
        } else {
            format!("{} || ({value})", sql::text(&text))
        };
        sql::strptime(&value, &(directives + self.format), self.zone)
    }

    /// Reads a time that the job file itself holds.
    pub fn instant(&self, node: &Node) -> Result<Timestamp> {
        let (text, directives) = self.prefixes();
        let format =
            TimeFormat::compile(&(directives + self.format)).map_err(|e| node.locate(e))?;
        let zone = Zone::parse(self.zone.unwrap_or("UTC")).map_err(|e| node.locate(e))?;
        let instant =
            match format.parse(&(text + node.text()?)).map_err(|flaw| node.error(flaw.reason()))? {
                Value::Instant(instant) => Some(instant),
                Value::Timestamp(wall) => zone.to_instant(wall),
                Value::Date(date) => {
                    zone.to_instant(Timestamp { seconds: i64::from(date.days) * 86_400, nanos: 0 })
                }
                _ => None,
            };
        instant.ok_or_else(|| node.needs("a time that exists in its zone"))
    }

    /// The parts of the date that the format lacks, as text and as directives, to put before both.
    fn prefixes(&self) -> (String, String) {
        if self.date == EPOCH_DATE {
            return Default::default();
        }
        let format = self.format.replace("%%", "");
        let is_letter = |c: &char| c.is_ascii_alphabetic() || *c == '+';
        let letters: String =
            format.split('%').skip(1).filter_map(|rest| rest.chars().find(is_letter)).collect();
        let has = |any: &str| letters.contains(|c| any.contains(c) || "sQFDcxv+".contains(c));
        let parts = [("YyC", "%Y "), ("mBbhj", "%m "), ("dej", "%d ")].into_iter().zip(self.date);
        let missing = parts.filter(|((letters, _), _)| !has(letters));
        missing.map(|((_, directive), part)| (format!("{part} "), directive)).unzip()
    }
}

pub fn time_format(node: &Node) -> Result<&str> {
    let text = node.text()?;
    if text.starts_with("java:") {
        let remedy = "write it in strptime's directives, such as %Y-%m-%d %H:%M:%S";
        return Err(node.error("`java:` time formats are not supported").remedy(remedy));
    }
    let format = text.strip_prefix("ruby:").unwrap_or(text);
    TimeFormat::compile(format).map_err(|error| node.locate(error))?;
    Ok(format)
}

/// `None` is UTC.
pub fn time_zone(node: &Node) -> Result<Option<&str>> {
    let zone = node.text()?;
    Zone::parse(zone).map_err(|error| node.locate(error))?;
    Ok(Some(zone)
        .filter(|zone| !matches!(*zone, "UTC" | "Etc/UTC" | "GMT" | "Z" | "+00:00" | "+0000")))
}

fn calendar_date(node: &Node) -> Result<[&str; 3]> {
    Reading::new("%Y-%m-%d").instant(node)?;
    let parts: Vec<_> = node.text()?.split('-').collect();
    parts.try_into().map_err(|_| node.needs("a date such as 2016-01-02"))
}

pub fn unit(section: &mut Section) -> Result<EpochUnit> {
    use EpochUnit::{Microseconds, Milliseconds, Nanoseconds, Seconds};
    let units =
        [("sec", Seconds), ("milli", Milliseconds), ("micro", Microseconds), ("nano", Nanoseconds)];
    Ok(section.choose("unix_timestamp_unit", &units)?.unwrap_or(Seconds))
}

/// A time that is not in the data.
#[derive(Clone, Copy)]
pub enum MadeUp {
    Fixed,
    /// A second more for each row, wrapping at the end of a range.
    Incremental,
    Upload,
}

impl MadeUp {
    pub const UPLOAD_TIME: &str = "meta('time')";

    /// SQL for the time that a section describes, with `self` as its default mode.
    pub fn sql(
        self,
        section: &mut Section,
        reading: &Reading,
        unit: EpochUnit,
        rows: &Rows,
    ) -> Result<String> {
        let modes = [
            ("fixed_time", Self::Fixed),
            ("incremental_time", Self::Incremental),
            ("upload_time", Self::Upload),
        ];
        let mode = section.choose("mode", &modes)?.unwrap_or(self);
        let mut time = |key| {
            let node = section.require(key)?;
            let count = node.read::<serde_json::Value>()?.as_i64();
            count
                .map_or_else(|| reading.instant(node), |count| Ok(from_count(count, unit)))
                .map(|time| (time, node))
        };
        let sql = match mode {
            Self::Upload => Self::UPLOAD_TIME.to_owned(),
            Self::Fixed => {
                sql::cast(&sql::text(&format!("{}+00", in_range(time("value")?)?)), "timestamptz")
            }
            Self::Incremental => {
                let (from, to) = (time("from")?, time("to")?);
                let (first, last) = (in_range(from)?.seconds, in_range(to)?.seconds);
                if last < first {
                    return Err(to.1.error("`to` is before `from`"));
                }
                let seconds = format!("{first} + {} % {}", rows.row_number, last - first + 1);
                sql::from_epoch(&seconds, EpochUnit::Seconds)
            }
        };
        section.refuse(
            &["value", "from", "to"],
            "fixed_time takes `value`; incremental_time takes `from` and `to`",
        )?;
        Ok(sql)
    }
}

fn in_range((time, node): (Timestamp, &Node)) -> Result<Timestamp> {
    const YEARS_1_TO_9999: std::ops::Range<i64> = -62_135_596_800..253_402_300_800;
    if YEARS_1_TO_9999.contains(&time.seconds) {
        return Ok(time);
    }
    Err(node.needs("a time in the years 1 to 9999").remedy("is `unix_timestamp_unit` right?"))
}

fn from_count(count: i64, unit: EpochUnit) -> Timestamp {
    let per_second = match unit {
        EpochUnit::Seconds => 1,
        EpochUnit::Milliseconds => 1_000,
        EpochUnit::Microseconds => 1_000_000,
        EpochUnit::Nanoseconds => 1_000_000_000,
    };
    let nanos = count.rem_euclid(per_second) * (1_000_000_000 / per_second);
    Timestamp { seconds: count.div_euclid(per_second), nanos: nanos as u32 }
}

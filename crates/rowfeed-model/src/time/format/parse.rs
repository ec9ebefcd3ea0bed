//! Reads text by a format. Unlike Ruby, it refuses left-over text and days that do not exist.

use super::{Directive, Item, TimeFormat};
use crate::time::scan::{MONTHS, Scanner, WEEKDAYS, hour_of_day, written};
use crate::time::zone::scan_offset;
use crate::time::{Civil, Date, Timestamp, Zone};
use crate::{Flaw, Value, excerpt};

/// What the directives have read so far.
#[derive(Default)]
struct Fields {
    civil: Civil,
    has_clock: bool,
    century: Option<i32>,
    short_year: Option<i32>,
    day_of_year: Option<u32>,
    afternoon: Option<bool>,
    zone: Option<Zone>,
    /// Whether it is before 1970, and by how many nanoseconds it differs.
    epoch: Option<(bool, i128)>,
}

impl TimeFormat {
    /// Gives an `Instant` if the format has a zone or an epoch, a `Timestamp` if it has a clock,
    /// and otherwise a `Date`. Fields that it lacks are those of 1970-01-01 00:00:00.
    pub fn parse(&self, text: &str) -> Result<Value<'static>, Flaw> {
        let refuse = |why: &str| {
            Flaw::new(format!("{:?} {why} the time format {:?}", excerpt(text), self.source))
        };
        let mut rest = Scanner(text.as_bytes());
        let fields = self.scan(&mut rest).filter(|_| !text.is_empty());
        let fields = fields.ok_or_else(|| refuse("does not match"))?;
        rest.blanks();
        if !rest.is_done() {
            return Err(refuse("has text left over after"));
        }
        fields.value().ok_or_else(|| refuse("is no time in the years 1 to 9999, read by"))
    }

    fn scan(&self, text: &mut Scanner) -> Option<Fields> {
        let mut fields = Fields::default();
        for (index, item) in self.items.iter().enumerate() {
            match *item {
                Item::Literal(byte) if byte.is_ascii_whitespace() => _ = text.blanks(),
                Item::Literal(byte) => _ = text.one_of(&[byte])?,
                Item::Directive(directive) => {
                    let before_digits = self.items.get(index + 1).is_some_and(Item::is_numeric);
                    fields.read(directive, before_digits, text)?;
                }
            }
        }
        Some(fields)
    }
}

impl Item {
    fn is_numeric(&self) -> bool {
        match self {
            Self::Literal(byte) => byte.is_ascii_digit(),
            Self::Directive(directive) => !b"BbhpPzZaA".contains(&directive.letter),
        }
    }
}

impl Fields {
    fn read(
        &mut self,
        directive: Directive,
        before_digits: bool,
        text: &mut Scanner,
    ) -> Option<()> {
        let letter = directive.letter;
        if b"deHkIl".contains(&letter) || directive.padding == Some(b'_') {
            text.take(usize::MAX, |&byte| byte == b' ');
        }
        self.has_clock |= b"HkIlMSLN".contains(&letter);
        let civil = &mut self.civil;
        match letter {
            // With fewer digits, 03/04/25 would land in the year 25.
            b'Y' => {
                civil.year = text.number(if directive.padding.is_some() { 1 } else { 4 }, 4)? as i32
            }
            b'C' => self.century = Some(text.small(1)?.into()),
            b'y' => self.short_year = Some(text.small(1)?.into()),
            b'm' => civil.month = text.small(1)?,
            b'B' | b'b' | b'h' => civil.month = text.name(&MONTHS)? + 1,
            b'd' | b'e' => civil.day = text.small(1)?,
            b'j' => self.day_of_year = Some(text.number(1, 3)?),
            b'H' | b'k' => civil.hour = text.small(1)?,
            b'I' | b'l' => civil.hour = text.small(1).filter(|hour| (1..=12).contains(hour))?,
            b'p' | b'P' => self.afternoon = Some(text.meridiem()?),
            b'M' => civil.minute = text.small(1)?,
            b'S' => civil.second = text.small(1)?,
            b'L' | b'N' => {
                let width = directive.width.unwrap_or(if letter == b'L' { 3 } else { 9 });
                civil.nanos = text.fraction(if before_digits { width } else { usize::MAX })?;
            }
            b'z' | b'Z' => self.zone = Some(zone(text)?),
            b's' | b'Q' => {
                let negative = text.eat(b'-');
                let digits = str::from_utf8(text.take(18, u8::is_ascii_digit)).ok()?;
                let unit = if letter == b's' { 1_000_000_000 } else { 1_000_000 };
                self.epoch = Some((negative, digits.parse::<i128>().ok()? * unit));
            }
            // The rest name a day of the week or a week, which set nothing.
            b'a' | b'A' => _ = text.name(&WEEKDAYS)?,
            b'G' => _ = text.number(4, 4)?,
            b'u' | b'w' => _ = text.number(1, 1)?,
            _ => _ = text.small(1)?,
        }
        Some(())
    }

    fn value(self) -> Option<Value<'static>> {
        let mut civil = self.civil;
        if let Some((negative, nanos)) = self.epoch {
            let nanos = nanos + i128::from(civil.nanos);
            return Timestamp::from_nanos(if negative { -nanos } else { nanos })
                .map(Value::Instant);
        }
        civil.year = match (self.century, self.short_year) {
            (Some(century), Some(year)) => century * 100 + year,
            (Some(century), None) => century * 100,
            (None, Some(year)) => year + if year < 69 { 2000 } else { 1900 },
            (None, None) => civil.year,
        };
        if let Some(day) = self.day_of_year {
            let new_year = Date::from_civil(Civil::midnight(civil.year, 1, 1))?;
            let Civil { year, month, day, .. } =
                Date { days: new_year.days + day as i32 - 1 }.civil();
            (year == civil.year).then_some(())?;
            (civil.month, civil.day) = (month, day);
        }
        match self.afternoon {
            Some(afternoon) if afternoon == (civil.hour >= 12) => {}
            Some(afternoon) => civil.hour = hour_of_day(civil.hour, afternoon)?,
            None => {}
        }
        match self.zone {
            Some(zone) => zone.to_instant(written(civil)?).map(Value::Instant),
            None if self.has_clock => written(civil).map(Value::Timestamp),
            None => Date::from_civil(civil).map(Value::Date),
        }
    }
}

fn zone(text: &mut Scanner) -> Option<Zone> {
    let in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"/_+-".contains(byte);
    let start = *text;
    if let Some(offset) = scan_offset(text)
        && !text.0.first().is_some_and(in_name)
    {
        return Some(Zone::fixed(offset));
    }
    *text = start;
    Zone::find(str::from_utf8(text.take(64, in_name)).ok()?)
}

//! Writes a time by a format, as Ruby's `strftime` does.

use std::iter::repeat_n;

use super::{Directive, Item, TimeFormat};
use crate::time::scan::{MONTHS, WEEKDAYS};
use crate::time::{Civil, Date, Timestamp, Zone};

impl TimeFormat {
    /// Appends `instant` as the clocks of `zone` show it. Pass UTC for a time that has no zone.
    pub fn write(&self, instant: Timestamp, zone: &Zone, out: &mut Vec<u8>) {
        if !instant.date().is_finite() {
            return instant.write(b' ', out);
        }
        let offset = zone.offset(instant);
        let wall = Timestamp { seconds: instant.seconds + i64::from(offset), ..instant };
        let time = Local { instant, zone, offset, date: wall.date(), civil: wall.civil() };
        for item in &self.items {
            match *item {
                Item::Literal(byte) => out.push(byte),
                Item::Directive(directive) => {
                    let start = out.len();
                    time.write(directive, out);
                    if directive.upper_case {
                        out[start..].make_ascii_uppercase();
                    }
                }
            }
        }
    }
}

struct Local<'a> {
    instant: Timestamp,
    zone: &'a Zone,
    offset: i32,
    date: Date,
    civil: Civil,
}

impl Local<'_> {
    fn write(&self, directive: Directive, out: &mut Vec<u8>) {
        let Civil { month, hour, nanos, .. } = self.civil;
        let month = MONTHS[usize::from(month - 1)];
        let weekday = WEEKDAYS[usize::from(self.date.weekday())];
        let word = match directive.letter {
            b'B' => month,
            b'b' | b'h' => &month[..3],
            b'A' => weekday,
            b'a' => &weekday[..3],
            b'p' => ["AM", "PM"][usize::from(hour >= 12)],
            b'P' => ["am", "pm"][usize::from(hour >= 12)],
            b'L' | b'N' => {
                let width = directive.width.unwrap_or(if directive.letter == b'L' { 3 } else { 9 });
                let start = out.len();
                pad(nanos.into(), 9, b'0', out);
                return out.resize(start + width, b'0');
            }
            b'Z' if self.zone.write_abbreviation(self.instant, out) => return,
            b'Z' => return self.write_offset(1, out),
            b'z' => return self.write_offset(directive.colons, out),
            letter => {
                let (number, width) = self.number(letter);
                let (width, fill) = match directive.padding {
                    Some(b'-') => (0, b'0'),
                    Some(b'_') => (directive.width.unwrap_or(width), b' '),
                    None if b"ekl".contains(&letter) => (directive.width.unwrap_or(width), b' '),
                    _ => (directive.width.unwrap_or(width), b'0'),
                };
                return pad(number, width, fill, out);
            }
        };
        out.extend(repeat_n(b' ', directive.width.unwrap_or(0).saturating_sub(word.len())));
        out.extend_from_slice(word.as_bytes());
    }

    /// A numeric field, and its usual width.
    fn number(&self, letter: u8) -> (i64, usize) {
        let Civil { year, month, day, hour, minute, second, nanos } = self.civil;
        let weekday = i64::from(self.date.weekday());
        let since_monday = (weekday + 6) % 7;
        // An ISO week belongs to the year of its Thursday.
        let thursday =
            || Date { days: self.date.days.saturating_add(3 - since_monday as i32) }.civil();
        match letter {
            b'Y' => (year.into(), 4),
            b'C' => (year.div_euclid(100).into(), 2),
            b'y' => (year.rem_euclid(100).into(), 2),
            b'm' => (month.into(), 2),
            b'd' | b'e' => (day.into(), 2),
            b'j' => (days_since_new_year(self.civil) + 1, 3),
            b'H' | b'k' => (hour.into(), 2),
            b'I' | b'l' => (((hour + 11) % 12 + 1).into(), 2),
            b'M' => (minute.into(), 2),
            b'S' => (second.into(), 2),
            b's' => (self.instant.seconds, 1),
            b'Q' => (self.instant.seconds * 1000 + i64::from(nanos / 1_000_000), 1),
            b'G' => (thursday().year.into(), 4),
            b'g' => (thursday().year.rem_euclid(100).into(), 2),
            b'V' => (days_since_new_year(thursday()) / 7 + 1, 2),
            b'U' => ((days_since_new_year(self.civil) + 7 - weekday) / 7, 2),
            b'W' => ((days_since_new_year(self.civil) + 7 - since_monday) / 7, 2),
            b'u' => (since_monday + 1, 1),
            _ => (weekday, 1),
        }
    }

    fn write_offset(&self, colons: usize, out: &mut Vec<u8>) {
        let seconds = i64::from(self.offset.abs());
        out.push(if self.offset < 0 { b'-' } else { b'+' });
        pad(seconds / 3600, 2, b'0', out);
        for part in [seconds / 60 % 60, seconds % 60].into_iter().take(colons.max(1)) {
            out.extend((colons > 0).then_some(b':'));
            pad(part, 2, b'0', out);
        }
    }
}

fn days_since_new_year(Civil { year, month, day, .. }: Civil) -> i64 {
    let months = (1..month).map(|month| i64::from(Civil::days_in_month(year, month)));
    months.sum::<i64>() + i64::from(day) - 1
}

fn pad(number: i64, width: usize, fill: u8, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number.unsigned_abs());
    out.extend((number < 0).then_some(b'-'));
    out.extend(repeat_n(fill, width.saturating_sub(digits.len())));
    out.extend_from_slice(digits.as_bytes());
}

//! The pieces of a written time, shared by the free spellings and by explicit formats.

use super::{Civil, Timestamp};

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

/// The text that is still unread. A method that fails may have read part of it: copy to go back.
#[derive(Clone, Copy)]
pub struct Scanner<'a>(pub &'a [u8]);

impl<'a> Scanner<'a> {
    #[inline]
    pub fn is_done(self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        self.one_of(&[byte]).is_some()
    }

    #[inline]
    pub fn one_of(&mut self, bytes: &[u8]) -> Option<u8> {
        let (&first, rest) = self.0.split_first()?;
        bytes.contains(&first).then(|| {
            self.0 = rest;
            first
        })
    }

    /// Reads `word` in any case, if it comes next.
    pub fn word(&mut self, word: &str) -> bool {
        let split = self.0.split_at_checked(word.len());
        let found = split.filter(|(head, _)| head.eq_ignore_ascii_case(word.as_bytes()));
        found.map(|(_, rest)| self.0 = rest).is_some()
    }

    #[inline]
    pub fn take(&mut self, max: usize, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let count = self.0.iter().take(max).take_while(|byte| wanted(byte)).count();
        let (taken, rest) = self.0.split_at(count);
        self.0 = rest;
        taken
    }

    /// Skips blanks, and says whether there were any.
    pub fn blanks(&mut self) -> bool {
        // Locales put a no-break space before AM and PM.
        self.word("\u{202f}")
            || self.word("\u{a0}")
            || !self.take(usize::MAX, u8::is_ascii_whitespace).is_empty()
    }

    /// A number of `min` to `max` digits, where `max` is at most 9.
    #[inline]
    pub fn number(&mut self, min: usize, max: usize) -> Option<u32> {
        let digits = self.take(max, u8::is_ascii_digit);
        (digits.len() >= min).then(|| digits.iter().fold(0, |n, d| n * 10 + u32::from(d - b'0')))
    }

    /// A number of `min` to two digits.
    #[inline]
    pub fn small(&mut self, min: usize) -> Option<u8> {
        self.number(min, 2).map(|number| number as u8)
    }

    /// Up to `max` digits of a second's fraction, as nanoseconds. Finer digits are dropped.
    #[inline]
    pub fn fraction(&mut self, max: usize) -> Option<u32> {
        const SCALES: [u32; 9] =
            [100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1000, 100, 10, 1];
        let digits = self.take(max, u8::is_ascii_digit);
        let parts = digits.iter().zip(SCALES).map(|(digit, scale)| u32::from(digit - b'0') * scale);
        (!digits.is_empty()).then(|| parts.sum())
    }

    /// The index of one of `names`, written in full or by its first three letters.
    pub fn name(&mut self, names: &[&str]) -> Option<u8> {
        let index = names.iter().position(|name| self.word(name) || self.word(&name[..3]))?;
        Some(index as u8)
    }

    /// Whether the half of the day named next is the afternoon.
    pub fn meridiem(&mut self) -> Option<bool> {
        let halves = [("am", false), ("pm", true), ("a.m.", false), ("p.m.", true)];
        halves.into_iter().find(|(word, _)| self.word(word)).map(|(_, afternoon)| afternoon)
    }

    /// `+09`, `+0900`, `+09:00` or `+09:00:00`, as seconds east of UTC.
    #[inline]
    pub fn offset(&mut self) -> Option<i32> {
        let sign = if self.one_of(b"+-")? == b'-' { -1 } else { 1 };
        let (hours, minutes, seconds) = match self.take(5, u8::is_ascii_digit) {
            hours @ ([_] | [_, _]) => {
                let mut part = || if self.eat(b':') { self.small(2) } else { Some(0) };
                (Scanner(hours).small(1)?, part()?, part()?)
            }
            [hours @ .., a, b] if hours.len() == 2 => {
                (Scanner(hours).small(2)?, Scanner(&[*a, *b]).small(2)?, 0)
            }
            _ => return None,
        };
        (hours < 24 && minutes < 60 && seconds < 60).then(|| {
            sign * (i32::from(hours) * 3600 + i32::from(minutes) * 60 + i32::from(seconds))
        })
    }
}

/// The hour of the day, from that of a 12-hour clock.
pub fn hour_of_day(hour: u8, afternoon: bool) -> Option<u8> {
    (1..=12).contains(&hour).then(|| hour % 12 + if afternoon { 12 } else { 0 })
}

/// The time that was written. As in PostgreSQL, `24:00:00` and a leap second run on into the
/// next minute.
#[inline]
pub fn written(civil: Civil) -> Option<Timestamp> {
    let before = match civil {
        Civil { hour: 24, minute: 0, second: 0, nanos: 0, .. } => {
            Civil { hour: 23, minute: 59, second: 59, ..civil }
        }
        Civil { second: 60, .. } => Civil { second: 59, ..civil },
        _ => return Timestamp::from_civil(civil),
    };
    Timestamp::from_civil(before)?.plus_seconds(1)
}

//! Reads times that come with no format: ISO 8601 first, then the spellings that people save.

use super::scan::{MONTHS, Scanner, WEEKDAYS, hour_of_day, written};
use super::zone::scan_offset;
use super::{Civil, Date};
use crate::{DateOrder, Value};

/// Why text gave no time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unread {
    /// It has none of the known shapes.
    Unknown,
    /// It has the shape of a time that does not exist, such as 30 February.
    Invalid,
    /// It has the shape of `03/04/2025`, and the order is not known.
    NeedsOrder,
}

/// A `Date`, a `Timestamp` or an `Instant`.
type Read = Result<Value<'static>, Unread>;

/// Reads `2024-03-09`, and the same with a 24-hour clock and perhaps an offset.
#[inline]
pub fn iso(text: &str) -> Option<Value<'static>> {
    let (&[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1], rest) =
        text.as_bytes().split_first_chunk()?
    else {
        return None;
    };
    let year = i32::from(pair(y0, y1)?) * 100 + i32::from(pair(y2, y3)?);
    let mut civil = Civil::midnight(year, pair(m0, m1)?, pair(d0, d1)?);
    let mut rest = match *rest {
        [] => return Date::from_civil(civil).map(Value::Date),
        [b'T' | b't' | b' ', h0, h1, b':', m0, m1, ref rest @ ..] => {
            (civil.hour, civil.minute) = (pair(h0, h1)?, pair(m0, m1)?);
            Scanner(rest)
        }
        _ => return None,
    };
    seconds(&mut rest, &mut civil)?;
    let offset = match rest.0 {
        b"" => None,
        b"Z" | b"z" | b" UTC" | b"UTC" | b" GMT" | b"GMT" => Some(0),
        _ => {
            rest.eat(b' ');
            // Two digits of hours keep `12:00 -5`, which may be anything, out of the strict form.
            let offset = (rest.0.len() > 2).then(|| rest.offset())?;
            Some(offset.filter(|_| rest.is_done())?)
        }
    };
    moment(civil, offset)
}

/// Reads any known spelling. Day and month in digits need `order`, unless dots part them.
#[inline]
pub fn read(text: &str, order: Option<DateOrder>) -> Read {
    iso(text).map_or_else(|| free(text, order), Ok)
}

/// As [`read`], and with no order known it takes a date that has one reading, as `13/04/2025` has.
#[inline]
pub fn read_either_order(text: &str, order: Option<DateOrder>) -> Read {
    match read(text, order) {
        Err(Unread::NeedsOrder) => match both_orders(text) {
            (Some(dmy), Some(mdy)) if dmy != mdy => Err(Unread::NeedsOrder),
            (dmy, mdy) => dmy.or(mdy).ok_or(Unread::Invalid),
        },
        read => read,
    }
}

/// The readings with the day first and with the month first.
pub fn both_orders(text: &str) -> (Option<Value<'static>>, Option<Value<'static>>) {
    (free(text, Some(DateOrder::Dmy)).ok(), free(text, Some(DateOrder::Mdy)).ok())
}

#[inline]
fn pair(tens: u8, ones: u8) -> Option<u8> {
    let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
    (tens < 10 && ones < 10).then(|| tens * 10 + ones)
}

/// Reads `:30` or `:30.25`, if one comes next.
#[inline]
fn seconds(text: &mut Scanner, civil: &mut Civil) -> Option<()> {
    if let [b':', tens, ones, ref rest @ ..] = *text.0 {
        civil.second = pair(tens, ones)?;
        text.0 = rest;
        if text.one_of(b".,").is_some() {
            civil.nanos = text.fraction(usize::MAX)?;
        }
    }
    Some(())
}

#[inline]
fn moment(civil: Civil, offset: Option<i32>) -> Option<Value<'static>> {
    let wall = written(civil)?;
    match offset {
        Some(offset) => wall.plus_seconds((-offset).into()).map(Value::Instant),
        None => Some(Value::Timestamp(wall)),
    }
}

fn free(text: &str, order: Option<DateOrder>) -> Read {
    let mut text = Scanner(text.as_bytes());
    let (mut civil, ordered) = date(&mut text, order).ok_or(Unread::Unknown)?;
    let value = if text.is_done() {
        Date::from_civil(civil).map(Value::Date)
    } else {
        clock(&mut text, &mut civil).ok_or(Unread::Unknown)?;
        let offset = if text.is_done() { None } else { Some(zone(text).ok_or(Unread::Unknown)?) };
        moment(civil, offset)
    };
    if ordered { value.ok_or(Unread::Invalid) } else { Err(Unread::NeedsOrder) }
}

/// The date, and whether its day and month can be told apart.
fn date(text: &mut Scanner, order: Option<DateOrder>) -> Option<(Civil, bool)> {
    if text.name(&WEEKDAYS).is_some() {
        text.eat(b',');
        text.blanks();
    }
    let mut ordered = true;
    let start = *text;
    let (year, month, day) = if let Some(month) = month_name(text) {
        (text.blanks() || text.eat(b'-')).then_some(())?;
        let day = day_of_month(text)?;
        (text.eat(b'-') || text.eat(b',') | text.blanks()).then_some(())?;
        (text.number(4, 4)?, month, day)
    } else if let Some(year) = text.number(4, 4) {
        let separator = text.one_of(b"-/.")?;
        let month = month_name(text).or_else(|| text.small(1))?;
        text.one_of(&[separator])?;
        (year, month, text.small(1)?)
    } else {
        *text = start;
        let first = day_of_month(text)?;
        let separator = text.one_of(b"-/. ")?;
        text.blanks();
        if let Some(month) = month_name(text) {
            (text.one_of(b"-/,").is_some() | text.blanks()).then_some(())?;
            (text.number(4, 4)?, month, first)
        } else {
            let second = text.small(1).filter(|_| separator != b' ')?;
            text.one_of(&[separator])?;
            text.blanks();
            let year = text.number(4, 4)?;
            ordered = order.is_some() || separator == b'.';
            if order == Some(DateOrder::Mdy) {
                (year, first, second)
            } else {
                (year, second, first)
            }
        }
    };
    Some((Civil::midnight(year as i32, month, day), ordered))
}

fn month_name(text: &mut Scanner) -> Option<u8> {
    let month = text.name(&MONTHS)? + 1;
    if month == 9 {
        text.word("t");
    }
    text.eat(b'.');
    Some(month)
}

fn day_of_month(text: &mut Scanner) -> Option<u8> {
    let day = text.small(1)?;
    let _ordinal = ["st", "nd", "rd", "th"].iter().any(|suffix| text.word(suffix));
    Some(day)
}

fn clock(text: &mut Scanner, civil: &mut Civil) -> Option<()> {
    (text.one_of(b"Tt:,").is_some() | text.blanks()).then_some(())?;
    if text.word("at") {
        text.blanks();
    }
    civil.hour = text.small(1)?;
    let has_minutes = text.eat(b':');
    if has_minutes {
        civil.minute = text.small(2)?;
        seconds(text, civil)?;
    }
    text.blanks();
    match text.meridiem() {
        Some(afternoon) => civil.hour = hour_of_day(civil.hour, afternoon)?,
        None if has_minutes => {}
        None => return None,
    }
    text.blanks();
    Some(())
}

/// All that follows the clock. Mail, JavaScript and Go repeat an offset as a name, which adds nothing.
fn zone(mut text: Scanner) -> Option<i32> {
    let numeric = matches!(text.0, [b'+' | b'-', ..]);
    let offset = scan_offset(&mut text)?;
    text.blanks();
    let is_name =
        |name: &[u8]| matches!(name.len(), 3..=5) && name.iter().all(u8::is_ascii_uppercase);
    match text.0 {
        [] => Some(offset),
        [b'(', name @ .., b')'] if name.iter().all(|&b| b.is_ascii_alphabetic() || b == b' ') => {
            Some(offset)
        }
        name => (numeric && is_name(name)).then_some(offset),
    }
}

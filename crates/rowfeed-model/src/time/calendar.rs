//! The Gregorian calendar: counts of days and seconds, their fields, and their ISO text.

use std::fmt;
use std::time::{SystemTime, UNIX_EPOCH};

const DAY: i64 = 86_400;
const NANOS: u32 = 1_000_000_000;
/// 0001-01-01 and 9999-12-31.
const FIRST_DAY: i64 = -719_162;
const LAST_DAY: i64 = 2_932_896;
/// The arithmetic counts from 0000-03-01, which puts each leap day at the end of its year.
const MARCH_OF_YEAR_ZERO: i64 = -719_468;
const DAYS_IN_400_YEARS: i64 = 146_097;

/// Days since 1970-01-01.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Date {
    pub days: i32,
}

/// Seconds since 1970-01-01 00:00:00, and the nanoseconds after that second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp {
    pub seconds: i64,
    pub nanos: u32,
}

/// A time as a calendar and a clock show it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Civil {
    pub year: i32,
    pub month: u8,
    pub day: u8,
    pub hour: u8,
    pub minute: u8,
    pub second: u8,
    pub nanos: u32,
}

impl Civil {
    pub const fn midnight(year: i32, month: u8, day: u8) -> Self {
        Self { year, month, day, hour: 0, minute: 0, second: 0, nanos: 0 }
    }

    pub const fn days_in_month(year: i32, month: u8) -> u8 {
        match month {
            2 if year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) => 29,
            2 => 28,
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        }
    }
}

impl Default for Civil {
    fn default() -> Self {
        Self::midnight(1970, 1, 1)
    }
}

impl Date {
    pub const INFINITY: Self = Self { days: i32::MAX };
    pub const NEG_INFINITY: Self = Self { days: i32::MIN };

    /// `None` unless the day exists in the years 1 to 9999. The clock's fields are ignored.
    #[inline]
    pub fn from_civil(Civil { year, month, day, .. }: Civil) -> Option<Self> {
        let exists = (1..=9999).contains(&year)
            && (1..=12).contains(&month)
            && (1..=Civil::days_in_month(year, month)).contains(&day);
        exists.then(|| {
            let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
            let of_year = (153 * i32::from(month) + 2) / 5 + i32::from(day) - 1;
            let leap_days = year / 4 - year / 100 + year / 400;
            Self { days: year * 365 + leap_days + of_year + MARCH_OF_YEAR_ZERO as i32 }
        })
    }

    pub fn civil(self) -> Civil {
        let days = i64::from(self.days) - MARCH_OF_YEAR_ZERO;
        let (era, of_era) =
            (days.div_euclid(DAYS_IN_400_YEARS), days.rem_euclid(DAYS_IN_400_YEARS));
        let year = (of_era - of_era / 1460 + of_era / 36_524 - of_era / 146_096) / 365;
        let of_year = of_era - (year * 365 + year / 4 - year / 100);
        let month = (5 * of_year + 2) / 153;
        let day = of_year - (153 * month + 2) / 5 + 1;
        let (year, month) = if month < 10 { (year, month + 3) } else { (year + 1, month - 9) };
        Civil::midnight((era * 400 + year) as i32, month as u8, day as u8)
    }

    pub fn is_finite(self) -> bool {
        self != Self::INFINITY && self != Self::NEG_INFINITY
    }

    /// The start of the day. The infinities stay infinite.
    pub fn midnight(self) -> Timestamp {
        match self {
            Self::INFINITY => Timestamp::INFINITY,
            Self::NEG_INFINITY => Timestamp::NEG_INFINITY,
            Self { days } => Timestamp { seconds: i64::from(days) * DAY, nanos: 0 },
        }
    }

    /// 0 for Sunday to 6 for Saturday.
    pub fn weekday(self) -> u8 {
        (i64::from(self.days) + 4).rem_euclid(7) as u8
    }

    /// Appends `2024-03-09`.
    pub fn write(self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.iso().as_bytes());
    }

    pub(crate) fn iso(self) -> Iso {
        let mut iso = Iso { bytes: [0; 40], len: 0 };
        if !self.is_finite() {
            iso.push(if self.days < 0 { b"-infinity" } else { b"infinity" });
            return iso;
        }
        let Civil { year, month, day, .. } = self.civil();
        match u32::try_from(year) {
            Ok(year @ ..=9999) => iso.digits::<4>(year),
            _ => iso.push(itoa::Buffer::new().format(year).as_bytes()),
        }
        iso.field(b'-', month);
        iso.field(b'-', day);
        iso
    }
}

impl Timestamp {
    pub const INFINITY: Self = Self { seconds: i64::MAX, nanos: 0 };
    pub const NEG_INFINITY: Self = Self { seconds: i64::MIN, nanos: 0 };

    pub fn now() -> Self {
        let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self { seconds: since.as_secs() as i64, nanos: since.subsec_nanos() }
    }

    /// `None` unless the time exists in the years 1 to 9999.
    #[inline]
    pub fn from_civil(civil: Civil) -> Option<Self> {
        let Civil { hour, minute, second, nanos, .. } = civil;
        let days = i64::from(Date::from_civil(civil)?.days);
        let clock = i64::from(hour) * 3600 + i64::from(minute) * 60 + i64::from(second);
        (hour < 24 && minute < 60 && second < 60 && nanos < NANOS)
            .then_some(Self { seconds: days * DAY + clock, nanos })
    }

    /// From nanoseconds since 1970. `None` outside the years 1 to 9999.
    pub fn from_nanos(nanos: i128) -> Option<Self> {
        let seconds = i64::try_from(nanos.div_euclid(NANOS.into())).ok()?;
        Self { seconds, nanos: nanos.rem_euclid(NANOS.into()) as u32 }.in_years()
    }

    pub fn as_nanos(self) -> i128 {
        i128::from(self.seconds) * i128::from(NANOS) + i128::from(self.nanos)
    }

    pub fn civil(self) -> Civil {
        let clock = self.seconds.rem_euclid(DAY);
        let (hour, minute, second) = (clock / 3600, clock / 60 % 60, clock % 60);
        Civil {
            hour: hour as u8,
            minute: minute as u8,
            second: second as u8,
            nanos: self.nanos,
            ..self.date().civil()
        }
    }

    /// The day on which this time falls. The infinities stay infinite.
    pub fn date(self) -> Date {
        Date { days: self.seconds.div_euclid(DAY).clamp(i32::MIN.into(), i32::MAX.into()) as i32 }
    }

    pub fn is_finite(self) -> bool {
        self != Self::INFINITY && self != Self::NEG_INFINITY
    }

    /// Whether this is in the years 1 to 9999, or infinite.
    #[inline]
    pub fn is_supported(self) -> bool {
        self.in_years().is_some() || !self.is_finite()
    }

    #[inline]
    fn in_years(self) -> Option<Self> {
        (FIRST_DAY * DAY..(LAST_DAY + 1) * DAY).contains(&self.seconds).then_some(self)
    }

    /// `None` outside the years 1 to 9999. The infinities stay infinite.
    #[inline]
    pub fn plus_seconds(self, seconds: i64) -> Option<Self> {
        if !self.is_finite() {
            return Some(self);
        }
        Self { seconds: self.seconds.checked_add(seconds)?, ..self }.in_years()
    }

    /// Rounds half up to `precision` digits of a second. The last moment of 9999, a common
    /// stand-in for "never", rounds down and so stays in its year.
    #[inline]
    #[must_use]
    pub fn round(self, precision: u8) -> Self {
        const STEPS: [u32; 9] =
            [NANOS, 100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1000, 100, 10];
        let Some(&step) = STEPS.get(usize::from(precision)) else { return self };
        let excess = self.nanos % step;
        let down = Self { nanos: self.nanos - excess, ..self };
        match down.nanos.saturating_add(step) {
            _ if excess < step / 2 => down,
            nanos @ ..NANOS => Self { nanos, ..self },
            _ => Self { nanos: 0, ..self }.plus_seconds(1).unwrap_or(down),
        }
    }

    /// Appends `2024-03-09 21:00:00.123456`, with no trailing zeros in the fraction and no zone.
    pub fn write(self, separator: u8, out: &mut Vec<u8>) {
        out.extend_from_slice(self.iso(separator).as_bytes());
    }

    pub(crate) fn iso(self, separator: u8) -> Iso {
        let mut iso = self.date().iso();
        if self.date().is_finite() {
            let clock = self.seconds.rem_euclid(DAY);
            iso.field(separator, (clock / 3600) as u8);
            iso.field(b':', (clock / 60 % 60) as u8);
            iso.field(b':', (clock % 60) as u8);
            if self.nanos != 0 {
                iso.push(b".");
                iso.digits::<9>(self.nanos);
                while iso.as_bytes().ends_with(b"0") {
                    iso.len -= 1;
                }
            }
        }
        iso
    }

    /// RFC 3339 text, for a time that counts in UTC.
    pub(crate) fn iso_utc(self) -> Iso {
        let mut iso = self.iso(b'T');
        if self.is_finite() {
            iso.push(b"Z");
        }
        iso
    }
}

/// ISO text on the stack. The longest, with a signed year of seven digits, takes 34 bytes.
pub(crate) struct Iso {
    bytes: [u8; 40],
    len: usize,
}

impl Iso {
    fn push(&mut self, bytes: &[u8]) {
        self.bytes[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }

    fn digits<const WIDTH: usize>(&mut self, mut number: u32) {
        let mut digits = [b'0'; WIDTH];
        for digit in digits.iter_mut().rev() {
            *digit += (number % 10) as u8;
            number /= 10;
        }
        self.push(&digits);
    }

    fn field(&mut self, separator: u8, number: u8) {
        self.push(&[separator]);
        self.digits::<2>(number.into());
    }

    fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(self.as_bytes()).unwrap_or_default()
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.iso().as_str())
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.iso(b' ').as_str())
    }
}

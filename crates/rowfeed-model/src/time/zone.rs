//! Time zones: IANA names, fixed offsets and abbreviations. The machine's own zone plays no part.

use jiff::tz::{AmbiguousOffset, TimeZone};

use super::Timestamp;
use super::scan::Scanner;
use crate::{Error, Result, excerpt, nearest};

/// Abbreviations with one meaning in practice, and their minutes east of UTC.
#[rustfmt::skip]
const CLEAR: &[(&str, i32)] = &[
    ("Z", 0), ("UTC", 0), ("GMT", 0), ("UT", 0),
    ("EST", -300), ("EDT", -240), ("MST", -420), ("MDT", -360), ("PST", -480), ("PDT", -420),
    ("AKST", -540), ("AKDT", -480), ("HST", -600), ("NST", -210), ("NDT", -150), ("BRT", -180),
    ("WET", 0), ("WEST", 60), ("CET", 60), ("CEST", 120), ("MEZ", 60), ("MESZ", 120),
    ("EET", 120), ("EEST", 180), ("MSK", 180), ("WAT", 60), ("SAST", 120), ("EAT", 180),
    ("HKT", 480), ("SGT", 480), ("JST", 540), ("KST", 540), ("AWST", 480), ("ACST", 570),
    ("ACDT", 630), ("AEST", 600), ("AEDT", 660), ("NZST", 720), ("NZDT", 780),
];

/// Abbreviations that several zones share, with the meaning that Ruby gives them.
#[rustfmt::skip]
const SHARED: &[(&str, i32)] = &[
    ("CST", -360), ("CDT", -300), ("AST", -240), ("ADT", -180), ("BST", 60), ("IST", 330),
];

fn abbreviation(table: &[(&str, i32)], name: &[u8]) -> Option<i32> {
    let found = table.iter().find(|(known, _)| known.as_bytes().eq_ignore_ascii_case(name));
    found.map(|(_, minutes)| minutes * 60)
}

/// Reads an offset, a clear abbreviation, or the like of `GMT+2`, as seconds east of UTC.
#[inline]
pub(super) fn scan_offset(text: &mut Scanner) -> Option<i32> {
    match text.take(5, u8::is_ascii_alphabetic) {
        b"Z" => Some(0),
        b"" => text.offset(),
        name => match abbreviation(CLEAR, name)? {
            0 if matches!(text.0, [b'+' | b'-', ..]) => text.offset(),
            offset => Some(offset),
        },
    }
}

/// The zone in which times without one are read. The default is UTC.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Zone(Rules);

#[derive(Clone, Debug, PartialEq)]
enum Rules {
    /// Seconds east of UTC.
    Fixed(i32),
    Named(TimeZone),
}

impl Default for Rules {
    fn default() -> Self {
        Self::Fixed(0)
    }
}

impl Zone {
    pub const UTC: Self = Self(Rules::Fixed(0));

    /// The zone of this machine, or of `$TZ`. UTC if neither can be read.
    pub fn local() -> Self {
        TimeZone::try_system().map_or(Self::UTC, |zone| Self(Rules::Named(zone)))
    }

    /// Its IANA name, unless it is a fixed offset.
    pub fn name(&self) -> Option<&str> {
        if let Rules::Named(zone) = &self.0 { zone.iana_name() } else { None }
    }

    pub fn parse(name: &str) -> Result<Self> {
        // `CET` and a few more are IANA names too. As a setting they mean the place, summers
        // included; inside a time they mean the offset.
        let place = || TimeZone::get(name).ok().filter(|_| ["CET", "EET", "WET"].contains(&name));
        let zone = place().map(|place| Self(Rules::Named(place))).or_else(|| Self::find(name));
        zone.ok_or_else(|| {
            let known: Vec<_> = jiff::tz::db().available().map(|name| name.to_string()).collect();
            let remedy = match nearest(name, known.iter().map(String::as_str)) {
                Some(near) => format!("did you mean {near:?}?"),
                None => "use a name such as Europe/Paris, or an offset such as +09:00".to_owned(),
            };
            Error::usage(format!("unknown time zone {:?}", excerpt(name))).remedy(remedy)
        })
    }

    pub(super) fn find(name: &str) -> Option<Self> {
        let mut text = Scanner(name.as_bytes());
        let offset = scan_offset(&mut text).filter(|_| text.is_done());
        match offset.or_else(|| abbreviation(SHARED, name.as_bytes())) {
            Some(offset) => Some(Self(Rules::Fixed(offset))),
            None => {
                let zone = TimeZone::get(name).ok().filter(|zone| !zone.is_unknown())?;
                Some(Self(Rules::Named(zone)))
            }
        }
    }

    pub(super) fn fixed(offset: i32) -> Self {
        Self(Rules::Fixed(offset))
    }

    /// The moment at which this zone's clocks show `wall`. A time that they skip moves forward,
    /// and one that they repeat is the earlier. `None` outside the years 1 to 9999.
    #[inline]
    pub fn to_instant(&self, wall: Timestamp) -> Option<Timestamp> {
        let offset = match &self.0 {
            Rules::Fixed(offset) => *offset,
            Rules::Named(zone) => {
                let wall = TimeZone::UTC.to_datetime(within_jiff(wall));
                match zone.to_ambiguous_timestamp(wall).offset() {
                    AmbiguousOffset::Unambiguous { offset }
                    | AmbiguousOffset::Gap { before: offset, .. }
                    | AmbiguousOffset::Fold { before: offset, .. } => offset.seconds(),
                }
            }
        };
        wall.plus_seconds((-offset).into())
    }

    /// What this zone's clocks show at `instant`. `None` outside the years 1 to 9999.
    pub fn to_wall(&self, instant: Timestamp) -> Option<Timestamp> {
        instant.plus_seconds(self.offset(instant).into())
    }

    /// Seconds east of UTC at `instant`.
    pub fn offset(&self, instant: Timestamp) -> i32 {
        match &self.0 {
            Rules::Fixed(offset) => *offset,
            Rules::Named(zone) => zone.to_offset(within_jiff(instant)).seconds(),
        }
    }

    /// Appends the zone's abbreviation at `instant`. False if it has none.
    pub(super) fn write_abbreviation(&self, instant: Timestamp, out: &mut Vec<u8>) -> bool {
        match &self.0 {
            Rules::Fixed(0) => out.extend_from_slice(b"UTC"),
            Rules::Fixed(_) => return false,
            Rules::Named(zone) => {
                out.extend(zone.to_offset_info(within_jiff(instant)).abbreviation().bytes());
            }
        }
        true
    }
}

/// jiff's range ends a day before ours. No zone changes its offset in that day.
fn within_jiff(time: Timestamp) -> jiff::Timestamp {
    let edge = if time.seconds < 0 { jiff::Timestamp::MIN } else { jiff::Timestamp::MAX };
    jiff::Timestamp::from_second(time.seconds).unwrap_or(edge)
}

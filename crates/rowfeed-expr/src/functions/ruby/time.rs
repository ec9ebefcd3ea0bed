//! Time. Local time is the process's, as in Ruby, and not the job's zone.

use std::io::Write;
use std::sync::LazyLock;

use rowfeed_model::time::{Civil, TimeFormat, Timestamp, Zone};
use rowfeed_model::{Flaw, Value, excerpt};

use super::{Object, beyond, raise};
use crate::Outcome;
use crate::functions::{Args, Function, VARIES, prepared};

pub static FUNCTIONS: &[Function] = &[
    Function::form(&["Time.now"], 0..=0, |_| Ok(Value::Instant(Timestamp::now()))),
    Function::method(&["Time.at"], 0..=0, |seconds, _| match seconds {
        Object::Time(time) => Ok(time.value()),
        _ => Time::local(Timestamp { seconds: 0, nanos: 0 })?.plus(seconds, 1),
    }),
    Function::form(&["Time.parse"], 1..=1, |args| parse(args.string(0)?, false)),
    Function::method(&["Time.iso8601", "Time.xmlschema"], 0..=0, |text, args| match text {
        Object::String(text) => parse(text, true),
        _ => Err(args.declined(text)),
    }),
    // `utc` and `localtime` change their receiver, so they are compiled only for a fresh one.
    Function::method(&["getutc", "getgm"], 0..=0, |own, args| {
        Ok(Time { shown: Shown::Utc, ..args.own_time(own)? }.value())
    }),
    Function::method(&["getlocal"], 0..=1, getlocal),
    Function::method(&["iso8601", "xmlschema"], 0..=1, iso8601),
    Function::method(&["year"], 0..=0, |own, args| part(own, args, |t| t.civil().year)),
    Function::method(&["month", "mon"], 0..=0, |own, args| part(own, args, |t| t.civil().month)),
    Function::method(&["day", "mday"], 0..=0, |own, args| part(own, args, |t| t.civil().day)),
    Function::method(&["hour"], 0..=0, |own, args| part(own, args, |t| t.civil().hour)),
    Function::method(&["sec"], 0..=0, |own, args| part(own, args, |t| t.civil().second)),
    Function::method(&["wday"], 0..=0, |own, args| part(own, args, |t| t.wall().date().weekday())),
    Function::method(&["usec"], 0..=0, |own, args| part(own, args, |t| t.instant.nanos / 1000)),
    Function::method(&["nsec"], 0..=0, |own, args| part(own, args, |t| t.instant.nanos)),
    Function::method(&["utc_offset"], 0..=0, |own, args| part(own, args, Time::offset)),
];

pub static STRFTIME: Function = Function::staged(&["strftime"], 2..=2, VARIES, &[1], |args| {
    let pieces = pieces(args.text(1)?).ok_or_else(|| beyond("this time format"))?;
    prepared(move |args| {
        let time = args.own_time(args.object(0)?)?;
        args.build(|out| {
            pieces.iter().for_each(|piece| piece.write(time, out));
            Ok(())
        })
    })
})
.taking_null();

static LOCAL: LazyLock<Zone> = LazyLock::new(Zone::local);

/// The years 1000 to 9998, in which no offset leads out of four digits.
const SECONDS: std::ops::Range<i64> = -30_610_000_000..253_370_000_000;

#[derive(Clone, Copy)]
pub struct Time {
    pub instant: Timestamp,
    shown: Shown,
    /// Whether it came from a float with more than nanoseconds, which Ruby keeps.
    is_cut: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Shown {
    Local,
    Utc,
    MinutesEast(i16),
}

fn out_of_range() -> Flaw {
    beyond("a Time outside the years 1000 to 9998")
}

impl Time {
    pub(super) fn local(instant: Timestamp) -> Outcome<Self> {
        let time = Self { instant, shown: Shown::Local, is_cut: false };
        SECONDS.contains(&instant.seconds).then_some(time).ok_or_else(out_of_range)
    }

    /// No `Value` holds a moment and its offset. Inside a block a UUID is a string, which leaves
    /// that variant's sixteen bytes free to carry one.
    pub(super) fn value(self) -> Value<'static> {
        let (kind, minutes) = match self.shown {
            Shown::Local => (0, 0),
            Shown::Utc => (1, 0),
            Shown::MinutesEast(minutes) => (2, minutes),
        };
        let packed = u128::from(self.instant.seconds as u64) << 64
            | u128::from(self.instant.nanos) << 32
            | u128::from(minutes as u16) << 16
            | kind << 8
            | u128::from(self.is_cut);
        Value::Uuid(packed.to_ne_bytes())
    }

    pub(super) fn unpack(packed: [u8; 16]) -> Self {
        let packed = u128::from_ne_bytes(packed);
        let shown = match (packed >> 8) as u8 {
            0 => Shown::Local,
            1 => Shown::Utc,
            _ => Shown::MinutesEast((packed >> 16) as i16),
        };
        let instant = Timestamp { seconds: (packed >> 64) as i64, nanos: (packed >> 32) as u32 };
        Self { instant, shown, is_cut: packed & 1 == 1 }
    }

    /// Nanoseconds since 1970, for a calculation in which every digit counts.
    pub(super) fn exact(self) -> Outcome<i128> {
        match self.is_cut {
            true => Err(beyond("arithmetic on a Time finer than nanoseconds")),
            false => Ok(self.instant.as_nanos()),
        }
    }

    pub(super) fn plus(self, seconds: Object, sign: i8) -> Outcome<Value<'static>> {
        let (nanos, is_cut) = match seconds {
            Object::Integer(seconds) => {
                let step = i128::from(seconds) * i128::from(sign) * 1_000_000_000;
                (self.instant.as_nanos() + step, self.is_cut)
            }
            Object::Float(seconds) => {
                // A float of at least 2^-11 is a whole number of these ticks.
                let ticks = seconds * f64::from(sign) * 2_f64.powi(64);
                if ticks.fract() != 0.0 || seconds.abs() > 8e9 {
                    return Err(beyond(format!("a Time of {seconds} seconds")));
                }
                let step = ticks as i128 * 1_000_000_000;
                (self.exact()? + (step >> 64), step as u64 != 0)
            }
            Object::Big(_) => return Err(out_of_range()),
            other => {
                let message = format!("can't convert {} into an exact number", other.described());
                return Err(raise("TypeError", message));
            }
        };
        let moved = Self::local(Timestamp::from_nanos(nanos).ok_or_else(out_of_range)?)?;
        Ok(Self { shown: self.shown, is_cut, ..moved }.value())
    }

    fn offset(self) -> i32 {
        match self.shown {
            Shown::Local => LOCAL.offset(self.instant),
            Shown::Utc => 0,
            Shown::MinutesEast(minutes) => i32::from(minutes) * 60,
        }
    }

    fn wall(self) -> Timestamp {
        Timestamp { seconds: self.instant.seconds + i64::from(self.offset()), ..self.instant }
    }

    pub(super) fn civil(self) -> Civil {
        self.wall().civil()
    }

    /// Appends its `to_s`.
    pub(super) fn write(self, out: &mut Vec<u8>) -> Outcome<()> {
        Timestamp { nanos: 0, ..self.wall() }.write(b' ', out);
        out.push(b' ');
        match self.shown {
            Shown::Utc => out.extend(b"UTC"),
            _ => self.write_offset("", out),
        }
        Ok(())
    }

    fn write_offset(self, separator: &str, out: &mut Vec<u8>) {
        let offset = self.offset();
        let (sign, minutes) = (if offset < 0 { '-' } else { '+' }, offset.abs() / 60);
        let _ = write!(out, "{sign}{:02}{separator}{:02}", minutes / 60, minutes % 60);
    }
}

impl Args<'_, '_> {
    fn own_time(&self, receiver: Object) -> Outcome<Time> {
        match receiver {
            Object::Time(time) => Ok(time),
            _ => Err(self.undefined(receiver)),
        }
    }
}

fn part<'a, N: Into<i64>>(own: Object, args: &Args, read: fn(Time) -> N) -> Outcome<Value<'a>> {
    Ok(Value::Int(read(args.own_time(own)?).into()))
}

fn getlocal<'a>(own: Object<'a>, args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let time = args.own_time(own)?;
    let shown = match args.object(1)? {
        Object::Nil => Some(Shown::Local),
        Object::String(offset) => read_offset(offset.as_bytes()),
        _ => None,
    };
    Ok(Time { shown: shown.ok_or_else(|| beyond("this offset"))?, ..time }.value())
}

fn iso8601<'a>(own: Object<'a>, args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let time = args.own_time(own)?;
    let Value::Int(places @ 0..=9) = args.values.get(1).copied().unwrap_or(Value::Int(0)) else {
        return Err(args.declined(own));
    };
    args.build(|out| {
        Timestamp { nanos: 0, ..time.wall() }.write(b'T', out);
        if places > 0 {
            let _ = write!(out, ".{:09}", time.instant.nanos);
            out.truncate(out.len() - (9 - places as usize));
        }
        match time.shown {
            Shown::Utc => out.push(b'Z'),
            _ => time.write_offset(":", out),
        }
        Ok(())
    })
}

fn number(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |sum, &digit| Some(sum * 10 + char::from(digit).to_digit(10)?))
}

/// `Z`, `UTC`, `+09:00` or `+0900`. To Ruby, `-00:00` is UTC and `+00:00` is not.
fn read_offset(text: &[u8]) -> Option<Shown> {
    let (sign, hours, minutes) = match *text {
        [b'Z'] | [b'U', b'T', b'C'] => return Some(Shown::Utc),
        [sign, a, b, b':', c, d] | [sign, a, b, c, d] => (sign, number(&[a, b])?, number(&[c, d])?),
        _ => return None,
    };
    match (sign, (hours < 24 && minutes < 60).then_some((hours * 60 + minutes) as i16)?) {
        (b'+', east) => Some(Shown::MinutesEast(east)),
        (b'-', west @ 1..) => Some(Shown::MinutesEast(-west)),
        _ => None,
    }
}

/// Reads ISO 8601 and its near relations. Ruby's guesses at other spellings are left to Ruby.
fn parse(text: &str, is_strict: bool) -> Outcome<Value<'static>> {
    let time = read(text.as_bytes(), is_strict);
    time.map(Time::value).ok_or_else(|| beyond(format!("the Time in {:?}", excerpt(text))))
}

fn read(text: &[u8], is_strict: bool) -> Option<Time> {
    let two = |digits: &[u8]| number(digits).map(|number| number as u8);
    let (date, rest) = text.split_first_chunk::<10>()?;
    let (year, month, day) = (number(&date[..4])? as i32, two(&date[5..7])?, two(&date[8..])?);
    let mut civil = Civil::midnight(year, month, day);
    let mut zone = rest;
    match (date[4], date[7], rest) {
        (b'-', b'-', [b'T', ..]) => {}
        (b'-', b'-', [] | [b' ', ..]) | (b'/', b'/', [] | [b' ', ..]) if !is_strict => {}
        _ => return None,
    }
    if !rest.is_empty() {
        let (clock @ [_, _, _, b':', _, _, b':', _, _], rest) = rest.split_first_chunk()? else {
            return None;
        };
        (civil.hour, civil.minute) = (two(&clock[1..3])?, two(&clock[4..6])?);
        (civil.second, zone) = (two(&clock[7..]).filter(|second| *second < 60)?, rest);
    }
    if let [b'.', rest @ ..] = zone {
        let places = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (fraction, rest) = rest.split_at((1..=9).contains(&places).then_some(places)?);
        (civil.nanos, zone) = (number(fraction)? * 10_u32.pow(9 - places as u32), rest);
    }
    let wall = Time::local(Timestamp::from_civil(civil).filter(|_| civil.hour < 24)?).ok()?;
    let (east, shown) = match zone.strip_prefix(b" ").filter(|_| !is_strict).unwrap_or(zone) {
        [] => (wall.instant.seconds - from_local(wall.instant)?.seconds, Shown::Local),
        b"UTC" if is_strict => return None,
        zone => {
            let shown = read_offset(zone)?;
            (Time { shown, ..wall }.offset().into(), shown)
        }
    };
    let local = Time::local(wall.instant.plus_seconds(-east)?).ok()?;
    // An offset that is the local one gives a local time.
    let is_local = shown != Shown::Utc && i64::from(local.offset()) == east;
    Some(if is_local { local } else { Time { shown, ..local } })
}

/// `None` in the hour that the clocks repeat, where Ruby's choice differs from zone to zone.
fn from_local(wall: Timestamp) -> Option<Timestamp> {
    let first = LOCAL.to_instant(wall)?;
    let next_days_offset = LOCAL.offset(first.plus_seconds(86_400)?);
    let second = wall.plus_seconds((-next_days_offset).into())?;
    (second == first || LOCAL.to_wall(second)? != wall).then_some(first)
}

/// A part of a `strftime` format. What needs no zone is written as SQL's `strftime` writes it.
enum Piece {
    Wall(TimeFormat),
    Offset(&'static str),
    ZoneName(TimeFormat),
    Seconds,
}

/// `None` if a directive is one that `TimeFormat` reads differently from `Time#strftime`.
fn pieces(format: &str) -> Option<Vec<Piece>> {
    let (mut pieces, mut start, mut at) = (Vec::new(), 0, 0);
    while let Some(found) = format[at..].find('%') {
        let percent = at + found;
        let rest = &format[percent + 1..];
        let flags = &rest[..rest.find(|c: char| !"-_^:0123456789".contains(c))?];
        let letter = rest[flags.len()..].chars().next()?;
        at = percent + 1 + flags.len() + letter.len_utf8();
        let piece = match (flags, letter) {
            ("", 'z') => Piece::Offset(""),
            (":", 'z') => Piece::Offset(":"),
            ("", 'Z') => Piece::ZoneName(TimeFormat::compile("%Z").ok()?),
            ("", 's') => Piece::Seconds,
            ("" | "-" | "_" | "0", _) if "YCymdejHkIlMSGgVUWuw".contains(letter) => continue,
            ("" | "^", _) if "BbhAap".contains(letter) => continue,
            ("", _) if "PLNFTXDxRrcnt%".contains(letter) => continue,
            ("3" | "6" | "9", 'N') => continue,
            _ => return None,
        };
        pieces.extend([Piece::Wall(TimeFormat::compile(&format[start..percent]).ok()?), piece]);
        start = at;
    }
    pieces.push(Piece::Wall(TimeFormat::compile(&format[start..]).ok()?));
    Some(pieces)
}

impl Piece {
    fn write(&self, time: Time, out: &mut Vec<u8>) {
        match (self, time.shown) {
            (Self::Wall(format), _) => format.write(time.wall(), &Zone::UTC, out),
            (Self::Offset(separator), _) => time.write_offset(separator, out),
            (Self::Seconds, _) => {
                out.extend(itoa::Buffer::new().format(time.instant.seconds).bytes())
            }
            (Self::ZoneName(_), Shown::Utc) => out.extend(b"UTC"),
            (Self::ZoneName(format), Shown::Local) => format.write(time.instant, &LOCAL, out),
            (Self::ZoneName(_), Shown::MinutesEast(_)) => {}
        }
    }
}

//! Times: making them, taking them apart, and moving them between zones.

use rowfeed_model::convert::Conversion;
use rowfeed_model::time::{Civil, Date, EpochUnit, Timestamp, Zone};
use rowfeed_model::{Flaw, Type, Value};

use super::{Args, DATE, FLOAT, Function, INSTANT, INT, Prepared, VARIES, choose, prepared};
use crate::Outcome;
use crate::ops::coerce::{Number, Time, time_out_of_range};
use crate::ops::{Arithmetic, Context, decimal};

pub static FUNCTIONS: &[Function] = &[
    Function::new(&["now", "current_timestamp"], 0..=0, INSTANT, |_| {
        Ok(Value::Instant(Timestamp::now()))
    })
    .volatile(),
    Function::new(&["current_date"], 0..=0, DATE, |args| {
        Ok(Value::Date(Time::Instant(Timestamp::now()).wall(args.context.zone)?.date()))
    })
    .volatile(),
    Function::new(&["make_date"], 3..=3, DATE, make_date),
    Function::new(&["to_timestamp"], 1..=1, INSTANT, to_timestamp),
    Function::staged(&["from_epoch"], 2..=2, INSTANT, &[1], from_epoch),
    Function::staged(&["to_epoch"], 2..=2, INT, &[1], to_epoch),
    Function::staged(&["timezone"], 2..=2, VARIES, &[0], timezone),
    Function::staged(&["date_trunc"], 2..=3, VARIES, &[0, 2], date_trunc),
    Function::staged(&["extract"], 2..=2, VARIES, &[0], |args| {
        let part = choose("part of a time", args.text(0)?, PARTS)?;
        prepared(move |args| {
            Ok(part.of(args.time(1)?, args.context)?.map_or(Value::Null, Value::Decimal))
        })
    }),
    Function::staged(&["date_part"], 2..=2, FLOAT, &[0], |args| {
        let part = choose("part of a time", args.text(0)?, PARTS)?;
        prepared(move |args| match part.of(args.time(1)?, args.context)? {
            Some(digits) => Number::Decimal(digits).float().map(Value::Float),
            None => Ok(Value::Null),
        })
    }),
];

/// `extract(epoch FROM a - b)`. It is one function, since an interval is not a value.
pub static EPOCH_OF_DIFFERENCE: Function = Function::new(&["extract"], 2..=2, VARIES, |args| {
    let (context, zone) = (args.context, args.context.zone);
    let (a, b) = match (args.time(0)?, context.spelled_time(args.value(1))) {
        (_, None) => {
            let earlier = Arithmetic::Subtract.apply(args.value(0), args.value(1), context)?;
            return Ok(Part::Epoch
                .of(context.time(earlier)?, context)?
                .map_or(Value::Null, Value::Decimal));
        }
        (a, Some(b)) => a.beside(b, zone)?,
    };
    if !a.is_finite() || !b.is_finite() {
        return Err(Flaw::new("infinite times have no difference"));
    }
    with_fraction(a.as_nanos() - b.as_nanos(), 6, context).map(Value::Decimal)
});

fn make_date<'a>(args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let (year, month, day) = (args.integer(0)?, args.integer(1)?, args.integer(2)?);
    let date = || {
        Date::from_civil(Civil::midnight(
            year.try_into().ok()?,
            month.try_into().ok()?,
            day.try_into().ok()?,
        ))
    };
    date()
        .map(Value::Date)
        .ok_or_else(|| Flaw::new(format!("{year}-{month:02}-{day:02} is not a date")))
}

fn to_timestamp<'a>(args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let seconds = args.number(0)?;
    let instant = match seconds.exact() {
        Some(exact) => decimal::to_units(exact, 9, args.context.arena)?.into(),
        None => match seconds.float()? {
            f64::INFINITY => return Ok(Value::Instant(Timestamp::INFINITY)),
            f64::NEG_INFINITY => return Ok(Value::Instant(Timestamp::NEG_INFINITY)),
            // A float of today's seconds resolves no more than microseconds.
            float => (!float.is_nan())
                .then(|| ((float * 1e6).round_ties_even() as i128).saturating_mul(1000)),
        },
    };
    instant.and_then(Timestamp::from_nanos).map(Value::Instant).ok_or_else(|| {
        let shown = args.context.shown(seconds.value());
        Flaw::new(format!(
            "{shown} is out of range as seconds since 1970; from_epoch takes other units"
        ))
    })
}

fn epoch_unit(args: &Args) -> Outcome<EpochUnit> {
    use EpochUnit::{Microseconds, Milliseconds, Nanoseconds, Seconds};
    let units = [("s", Seconds), ("ms", Milliseconds), ("us", Microseconds), ("ns", Nanoseconds)];
    choose("unit", args.text(1)?, &units)
}

fn from_epoch(args: &Args) -> Outcome<Prepared> {
    let conversion = Conversion { epoch: Some(epoch_unit(args)?), ..Conversion::to(Type::INSTANT) };
    prepared(move |args| conversion.apply(args.number(0)?.value(), args.context.arena))
}

fn to_epoch(args: &Args) -> Outcome<Prepared> {
    let unit_nanos = 10_u32.pow(epoch_unit(args)?.nano_digits());
    prepared(move |args| {
        let instant = args.time(0)?.instant(args.context.zone)?;
        let count = i128::from(instant.seconds) * i128::from(1_000_000_000 / unit_nanos);
        match i64::try_from(count + i128::from(instant.nanos / unit_nanos)) {
            Ok(count) if instant.is_finite() => Ok(Value::Int(count)),
            _ => Err(Flaw::new(format!("{instant} is out of range for a bigint in that unit"))),
        }
    })
}

/// `AT TIME ZONE`: a moment becomes that zone's wall-clock time, and the other way round.
fn timezone(args: &Args) -> Outcome<Prepared> {
    let zone = args.zone(0)?;
    prepared(move |args| match args.time(1)? {
        wall @ Time::Wall(_) => wall.instant(&zone).map(Value::Instant),
        other => Time::Instant(other.instant(args.context.zone)?).wall(&zone).map(Value::Timestamp),
    })
}

#[derive(Clone, Copy)]
enum Period {
    Nanos(i128),
    Day,
    Week,
    Months(u8),
    /// Their length, and the year in which one of them starts.
    Years(i32, i32),
}

const PERIODS: &[(&str, Period)] = &[
    ("microseconds", Period::Nanos(1_000)),
    ("milliseconds", Period::Nanos(1_000_000)),
    ("second", Period::Nanos(1_000_000_000)),
    ("minute", Period::Nanos(60_000_000_000)),
    ("hour", Period::Nanos(3_600_000_000_000)),
    ("day", Period::Day),
    ("week", Period::Week),
    ("month", Period::Months(1)),
    ("quarter", Period::Months(3)),
    ("year", Period::Years(1, 0)),
    ("decade", Period::Years(10, 0)),
    ("century", Period::Years(100, 1)),
    ("millennium", Period::Years(1000, 1)),
];

impl Period {
    fn start(self, wall: Timestamp) -> Option<Timestamp> {
        if !wall.is_finite() {
            return Some(wall);
        }
        let (date, Civil { year, month, .. }) = (wall.date(), wall.civil());
        let first_of = |year, month| Timestamp::from_civil(Civil::midnight(year, month, 1));
        match self {
            Self::Nanos(length) => {
                Timestamp::from_nanos(wall.as_nanos() - wall.as_nanos().rem_euclid(length))
            }
            Self::Day => Some(date.midnight()),
            Self::Week => Some(monday(date).midnight()),
            Self::Months(length) => first_of(year, month - (month - 1) % length),
            Self::Years(length, first) => first_of(year - (year - first) % length, 1),
        }
    }

    fn start_in(self, zone: &Zone, instant: Timestamp) -> Option<Timestamp> {
        let start = self.start(zone.to_wall(instant)?)?;
        match self {
            // The offset stays, so that an hour which the clocks repeat is not taken for its twin.
            Self::Nanos(_) => start.plus_seconds((-zone.offset(instant)).into()),
            _ => zone.to_instant(start),
        }
    }
}

fn date_trunc(args: &Args) -> Outcome<Prepared> {
    let (period, zone) = (choose("period", args.text(0)?, PERIODS)?, args.zone(2)?);
    prepared(move |args| {
        let start = match args.time(1)? {
            Time::Wall(wall) if args.values.len() == 2 => period.start(wall).map(Value::Timestamp),
            time => period.start_in(&zone, time.instant(args.context.zone)?).map(Value::Instant),
        };
        start.ok_or_else(time_out_of_range)
    })
}

#[derive(Clone, Copy)]
enum Part {
    Epoch,
    /// The seconds of the minute, with this many digits of microseconds after the point.
    Seconds(i64),
    Whole(fn(Timestamp) -> i32),
}

const PARTS: &[(&str, Part)] = &[
    ("epoch", Part::Epoch),
    ("microseconds", Part::Seconds(0)),
    ("milliseconds", Part::Seconds(3)),
    ("second", Part::Seconds(6)),
    ("minute", Part::Whole(|wall| wall.civil().minute.into())),
    ("hour", Part::Whole(|wall| wall.civil().hour.into())),
    ("day", Part::Whole(|wall| wall.civil().day.into())),
    ("dow", Part::Whole(|wall| wall.date().weekday().into())),
    ("isodow", Part::Whole(|wall| wall.date().days - monday(wall.date()).days + 1)),
    ("doy", Part::Whole(|wall| day_of_year(wall.date()))),
    ("week", Part::Whole(|wall| (day_of_year(thursday(wall.date())) + 6) / 7)),
    ("month", Part::Whole(|wall| wall.civil().month.into())),
    ("quarter", Part::Whole(|wall| (i32::from(wall.civil().month) + 2) / 3)),
    ("year", Part::Whole(|wall| wall.civil().year)),
    ("isoyear", Part::Whole(|wall| thursday(wall.date()).civil().year)),
    ("decade", Part::Whole(|wall| wall.civil().year / 10)),
    ("century", Part::Whole(|wall| (wall.civil().year + 99) / 100)),
    ("millennium", Part::Whole(|wall| (wall.civil().year + 999) / 1000)),
];

impl Part {
    /// This part of `time`, as a decimal.
    fn of(self, time: Time, context: Context<'_>) -> Outcome<Option<&str>> {
        let (wall, arena) = (time.wall(context.zone)?, context.arena);
        match (self, time) {
            (Self::Epoch, _) if !wall.is_finite() => {
                Ok(if wall.seconds < 0 { "-Infinity" } else { "Infinity" })
            }
            _ if !wall.is_finite() => return Ok(None),
            (Self::Epoch, Time::Date(_)) => decimal::from_units(wall.seconds.into(), 0, arena),
            (Self::Epoch, Time::Wall(time) | Time::Instant(time)) => {
                with_fraction(time.as_nanos(), 6, context)
            }
            (Self::Seconds(places), _) => {
                with_fraction(wall.as_nanos().rem_euclid(60_000_000_000), places, context)
            }
            (Self::Whole(part), _) => decimal::from_units(part(wall).into(), 0, arena),
        }
        .map(Some)
    }
}

/// Microseconds with `places` of their digits after the point, and nanoseconds only if there are any.
fn with_fraction(nanos: i128, places: i64, context: Context<'_>) -> Outcome<&str> {
    match nanos % 1000 {
        0 => decimal::from_units(nanos / 1000, places, context.arena),
        _ => decimal::from_units(nanos, places + 3, context.arena),
    }
}

fn monday(date: Date) -> Date {
    Date { days: date.days - (i32::from(date.weekday()) + 6) % 7 }
}

/// An ISO week belongs to the year of its Thursday.
fn thursday(date: Date) -> Date {
    Date { days: monday(date).days + 3 }
}

fn day_of_year(date: Date) -> i32 {
    let Civil { year, month, day, .. } = date.civil();
    (1..month).map(|month| i32::from(Civil::days_in_month(year, month))).sum::<i32>()
        + i32::from(day)
}

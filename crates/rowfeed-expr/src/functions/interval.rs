//! Adding an interval to a time. An interval is not a value: it exists only as this argument.

use bumpalo::Bump;
use rowfeed_model::time::{Civil, Timestamp, Zone};
use rowfeed_model::{Flaw, Value, excerpt};

use super::{Function, VARIES, prepared};
use crate::ops::coerce::{Time, time_out_of_range};
use crate::ops::decimal::{self, Exact};

/// The time, the interval's text, and how many times to add it.
pub static ADD_INTERVAL: Function = Function::staged(&["interval"], 3..=3, VARIES, &[1], |args| {
    let text = args.text(1)?;
    let interval = Interval::parse(text, args.context.arena).ok_or_else(|| {
        Flaw::new(format!(
            "{:?} is not an interval such as '1 day 2 hours' or '01:30:00'",
            excerpt(text)
        ))
    })?;
    prepared(move |args| {
        let (time, zone) = (args.time(0)?, args.context.zone);
        let interval = Interval::default()
            .plus(interval, args.integer(2)?.into())
            .ok_or_else(time_out_of_range)?;
        let sum = match time {
            Time::Instant(instant) => interval.after(instant, zone).map(Value::Instant),
            _ => interval.after(time.wall(zone)?, &Zone::UTC).map(Value::Timestamp),
        };
        sum.ok_or_else(time_out_of_range)
    })
});

const BILLION: i128 = 1_000_000_000;
const DAY_SECONDS: i128 = 86_400;

/// Months and days vary in length, so each is counted apart.
#[derive(Clone, Copy, Default)]
struct Interval {
    months: i128,
    days: i128,
    nanos: i128,
}

impl Interval {
    fn parse(text: &str, arena: &Bump) -> Option<Self> {
        let text = text.trim().to_ascii_lowercase();
        let (mut rest, sign) =
            text.strip_suffix("ago").map_or((&*text, 1), |rest| (rest.trim_end(), -1));
        let mut sum = None;
        while !rest.is_empty() {
            let amount = take(&mut rest, |c| c.is_ascii_digit() || "+-.:".contains(c));
            let unit = take(&mut rest, |c| c.is_ascii_alphabetic());
            let part = match (amount.contains(':'), unit) {
                (true, "") => Self::clock(amount, arena)?,
                (false, "") if !rest.is_empty() => return None,
                _ => Self::of(billionths(amount, arena)?, unit)?,
            };
            sum = Some(sum.unwrap_or_else(Self::default).plus(part, sign)?);
        }
        sum
    }

    /// `01:30` or `-01:30:15.5`.
    fn clock(text: &str, arena: &Bump) -> Option<Self> {
        let (text, sign) = text.strip_prefix('-').map_or((text, 1), |rest| (rest, -1));
        text.splitn(3, ':').zip(["h", "m", "s"]).try_fold(Self::default(), |sum, (amount, unit)| {
            sum.plus(
                Self::of(billionths(amount, arena).filter(|amount| *amount >= 0)?, unit)?,
                sign,
            )
        })
    }

    fn of(billionths: i128, unit: &str) -> Option<Self> {
        let months = |each| {
            let months = billionths.checked_mul(each).filter(|months| months % BILLION == 0)?;
            Some(Self { months: months / BILLION, ..Self::default() })
        };
        let days = |each| {
            let days = billionths.checked_mul(each)?;
            Some(Self { months: 0, days: days / BILLION, nanos: days % BILLION * DAY_SECONDS })
        };
        let nanos =
            |each| Some(Self { nanos: billionths.checked_mul(each)? / BILLION, ..Self::default() });
        match unit {
            "y" | "yr" | "yrs" | "year" | "years" => months(12),
            "mon" | "mons" | "month" | "months" => months(1),
            "w" | "week" | "weeks" => days(7),
            "d" | "day" | "days" => days(1),
            "h" | "hr" | "hrs" | "hour" | "hours" => nanos(3600 * BILLION),
            "m" | "min" | "mins" | "minute" | "minutes" => nanos(60 * BILLION),
            "" | "s" | "sec" | "secs" | "second" | "seconds" => nanos(BILLION),
            "ms" | "millisecond" | "milliseconds" => nanos(1_000_000),
            "us" | "microsecond" | "microseconds" => nanos(1_000),
            _ => None,
        }
    }

    fn plus(self, other: Self, times: i128) -> Option<Self> {
        let sum = |own: i128, other: i128| own.checked_add(other.checked_mul(times)?);
        Some(Self {
            months: sum(self.months, other.months)?,
            days: sum(self.days, other.days)?,
            nanos: sum(self.nanos, other.nanos)?,
        })
    }

    /// Months, then days, move the calendar of `zone` and keep the time on its clocks.
    fn after(self, mut instant: Timestamp, zone: &Zone) -> Option<Timestamp> {
        if !instant.is_finite() {
            return Some(instant);
        }
        if self.months != 0 {
            let civil = zone.to_wall(instant)?.civil();
            let months = self
                .months
                .checked_add(i128::from(civil.year) * 12 + i128::from(civil.month) - 1)?;
            let (year, month) =
                (i32::try_from(months.div_euclid(12)).ok()?, months.rem_euclid(12) as u8 + 1);
            let day = civil.day.min(Civil::days_in_month(year, month));
            instant =
                zone.to_instant(Timestamp::from_civil(Civil { year, month, day, ..civil })?)?;
        }
        if self.days != 0 {
            let seconds = self.days.checked_mul(DAY_SECONDS)?.try_into().ok()?;
            instant = zone.to_instant(zone.to_wall(instant)?.plus_seconds(seconds)?)?;
        }
        Timestamp::from_nanos(instant.as_nanos().checked_add(self.nanos)?)
    }
}

/// Takes the leading characters that `wanted` accepts, and the blanks after them.
fn take<'t>(rest: &mut &'t str, wanted: impl Fn(char) -> bool) -> &'t str {
    let (taken, after) = rest.split_at(rest.find(|c| !wanted(c)).unwrap_or(rest.len()));
    *rest = after.trim_start();
    taken
}

fn billionths(amount: &str, arena: &Bump) -> Option<i128> {
    amount.parse::<f64>().ok()?;
    decimal::to_units(Exact::Digits(amount.trim_start_matches('+')), 9, arena).ok()
}

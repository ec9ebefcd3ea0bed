//! The shapes that an event's time comes in.

use rowfeed_format::{Item, Items};
use rowfeed_model::time::Timestamp;

const NANOS: u32 = 1_000_000_000;

pub enum Time {
    At(Timestamp),
    /// The sender leaves it to us.
    Now,
    /// Fluent Bit opens and closes a group of records with entries at -1 and -2 seconds.
    GroupMarker,
    Invalid,
}

impl Time {
    #[inline]
    pub fn read(value: &[u8]) -> Self {
        let mut items = Items(value);
        match items.read().ok() {
            // Fluent Bit's `[time, metadata]`.
            Some(Item::Array(2)) => match items.read().ok() {
                Some(Item::Int(-1 | -2)) => Self::GroupMarker,
                time => Self::of(time),
            },
            time => Self::of(time),
        }
    }

    #[inline]
    fn of(item: Option<Item>) -> Self {
        let time = match item {
            Some(Item::Ext(0, &[a, b, c, d, e, f, g, h])) => {
                let (seconds, nanos) = ([a, b, c, d], u32::from_be_bytes([e, f, g, h]));
                if let -2 | -1 = i32::from_be_bytes(seconds) {
                    return Self::GroupMarker;
                }
                let seconds = u32::from_be_bytes(seconds).into();
                (nanos < NANOS).then_some(Timestamp { seconds, nanos })
            }
            Some(Item::Int(seconds)) => Some(Timestamp { seconds, nanos: 0 }),
            Some(Item::Single(seconds)) => from_float(seconds.into()),
            Some(Item::Double(seconds)) => from_float(seconds),
            _ => None,
        };
        match time {
            Some(Timestamp { seconds: 0, nanos: 0 }) => Self::Now,
            Some(time) if time.is_finite() && time.is_supported() => Self::At(time),
            _ => Self::Invalid,
        }
    }
}

/// To the microsecond. Past that, a float of today's seconds holds only noise.
fn from_float(seconds: f64) -> Option<Timestamp> {
    let micros = (seconds.fract() * 1e6).round() as i128;
    let whole = seconds.is_finite().then_some(seconds as i64)?;
    Timestamp::from_nanos(i128::from(whole) * i128::from(NANOS) + micros * 1000)
}

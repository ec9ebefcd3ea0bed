//! Places in a topic: what is stored of a partition, and the points that users name.

use rowfeed_model::source::Position;
use rowfeed_model::time::{self, Timestamp};
use rowfeed_model::{Error, Result, Value, excerpt};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// What is stored beside a partition's next offset.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Bookmark {
    /// Where `positions` looks for the topic.
    pub brokers: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last: Option<Witness>,
}

impl Bookmark {
    pub fn of(position: &Position) -> Self {
        Self::deserialize(&position.detail).unwrap_or_default()
    }

    pub fn position(brokers: &str, offset: u64, last: Option<Witness>) -> Position {
        let detail = serde_json::to_value(Self { brokers: brokers.to_owned(), last });
        Position { offset, detail: detail.unwrap_or_default() }
    }
}

/// The last message that was loaded. If another is found at its offset, the topic was created
/// anew or has lost its tail, however far it has grown since.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Witness {
    pub offset: u64,
    digest: u32,
}

impl Witness {
    pub fn of(offset: u64, time: Option<i64>, value: &[u8]) -> Self {
        const SAMPLED_BYTES: usize = 128;
        let seed = time.unwrap_or(0).cast_unsigned().wrapping_add((value.len() as u64) << 44);
        let digest = xxh3_64_with_seed(&value[..value.len().min(SAMPLED_BYTES)], seed) as u32;
        Self { offset, digest }
    }
}

/// Where to start reading.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Point {
    Earliest,
    Latest,
    Offset(u64),
    /// The first message from this millisecond on.
    Time(i64),
}

impl Point {
    pub fn parse(text: &str) -> Result<Self> {
        let at = |time: Timestamp| i64::try_from(time.as_nanos().div_euclid(1_000_000)).ok();
        let millisecond = match time::iso(text) {
            Some(Value::Instant(time) | Value::Timestamp(time)) => at(time),
            Some(Value::Date(date)) => at(date.midnight()),
            _ => text.strip_prefix('@').and_then(|count| count.parse().ok()),
        };
        match (text.to_lowercase().as_str(), millisecond) {
            ("earliest", _) => Ok(Self::Earliest),
            ("latest", _) => Ok(Self::Latest),
            // To a broker, a negative time means one of the two ends.
            (_, Some(millisecond)) => Ok(Self::Time(millisecond.max(0))),
            (number, None) => number.parse().map(Self::Offset).map_err(|_| {
                Error::usage(format!("{:?} is no place in a topic", excerpt(text))).remedy(
                    "write earliest, latest, an offset, a time such as 2025-03-09T14:00:00Z, \
                     or @ and milliseconds since 1970",
                )
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn points_are_ends_offsets_or_times() {
        for (text, point) in [
            ("Earliest", Point::Earliest),
            ("latest", Point::Latest),
            ("500", Point::Offset(500)),
            ("@500", Point::Time(500)),
            ("1970-01-02", Point::Time(86_400_000)),
            ("1970-01-01T01:00:01.5+01:00", Point::Time(1500)),
            ("1969-12-31T23:59:59.999Z", Point::Time(0)),
        ] {
            assert_eq!(Point::parse(text), Ok(point));
        }
        assert!(["", "-1", "now", "@"].iter().all(|text| Point::parse(text).is_err()));
    }
}

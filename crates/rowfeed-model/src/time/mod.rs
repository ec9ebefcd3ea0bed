//! Dates and times: the calendar, zones, the spellings that people save, and explicit formats.
//!
//! Times are plain integers of our own. They must hold `9999-12-31` and the infinities, and
//! encoders turn them into each database's epoch with one subtraction.

mod calendar;
mod format;
mod scan;
pub(crate) mod spelled;
#[cfg(test)]
mod tests;
mod zone;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use calendar::{Civil, Date, Timestamp};
pub use format::TimeFormat;
pub use spelled::iso;
pub use zone::Zone;

/// What a number counts since 1970-01-01 UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum EpochUnit {
    #[serde(rename = "s")]
    Seconds,
    #[serde(rename = "ms")]
    Milliseconds,
    #[serde(rename = "us")]
    Microseconds,
    #[serde(rename = "ns")]
    Nanoseconds,
}

impl EpochUnit {
    /// The power of ten that turns a count of this unit into nanoseconds.
    pub const fn nano_digits(self) -> u32 {
        match self {
            Self::Seconds => 9,
            Self::Milliseconds => 6,
            Self::Microseconds => 3,
            Self::Nanoseconds => 0,
        }
    }
}

//! What became of the records read. Each has exactly one of four fates.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub loaded: u64,
    /// The query gave no row for it.
    pub filtered: u64,
    /// Its key was there already or, in an upsert, with a newer version.
    pub duplicates: u64,
    pub rejected: u64,
}

impl Counts {
    pub fn read(self) -> u64 {
        self.loaded + self.filtered + self.duplicates + self.rejected
    }

    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }

    #[must_use]
    pub fn minus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_sub)
    }

    fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            loaded: with(self.loaded, other.loaded),
            filtered: with(self.filtered, other.filtered),
            duplicates: with(self.duplicates, other.duplicates),
            rejected: with(self.rejected, other.rejected),
        }
    }
}

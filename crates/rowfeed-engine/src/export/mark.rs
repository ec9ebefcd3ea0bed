//! How far a table has been exported, and whether its rows are still numbered as they were then.

use std::path::Path;

use rowfeed_format::write::journal;
use rowfeed_model::{Error, Result, excerpt};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::scan::{Page, Row, Scan};
use crate::store::Database;

#[derive(Clone, Serialize, Deserialize)]
pub struct Mark {
    /// The cursor of the last exported row.
    pub last: String,
    /// A hash of that row.
    row: Option<u64>,
    /// The edition of the counter that numbered it.
    counter: Option<String>,
}

impl Mark {
    pub fn after(page: &Page, scan: &Scan<'_>) -> Self {
        let (row, counter) = (page.rows.last().map(hash), scan.counter.edition.clone());
        Self { last: page.last.clone(), row, counter }
    }

    /// Takes up where another program's cursor file says that it stopped.
    pub fn adopt(shown: &str, scan: &Scan<'_>, path: &Path) -> Result<Self> {
        if scan.could_hold(shown) {
            return Ok(Self { last: shown.to_owned(), row: None, counter: None });
        }
        let (path, shown) = (path.display(), excerpt(shown));
        Err(Error::fatal(format!("{path} holds {shown:?}, which is not a value of the cursor"))
            .remedy("put the last exported value in it, or delete it to export the whole table"))
    }

    /// Whether the numbering has started over, so that going on from here would skip rows.
    pub fn is_outdated(&self, db: &mut Database, scan: &Scan<'_>) -> Result<bool> {
        let counter = &scan.counter;
        // A restored database has new counters too, but the same rows.
        if self.counter.is_some() && self.counter != counter.edition {
            let nearest = scan.last_up_to(db, &self.last)?;
            if nearest.is_some_and(|row| Some(hash(&row)) != self.row) {
                return Ok(true);
            }
        }
        // The newest rows may just have been deleted.
        let has_counted_past =
            counter.value.zip(self.last.parse().ok()).is_some_and(|(value, last)| value >= last);
        Ok(!has_counted_past && !scan.reaches(db, &self.last)?)
    }
}

fn hash(row: &Row) -> u64 {
    xxh3_64(serde_json::json!(row).to_string().as_bytes())
}

/// What a cursor file says, or `None` if there is no such file.
pub fn shown(path: &Path) -> Result<Option<String>> {
    match std::fs::read(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(journal::failure(path)(error)),
        Ok(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).trim().to_owned())),
    }
}

//! When rejects mean that the job, rather than the data, is wrong.

use rowfeed_model::{Error, Result};

use crate::{Counts, Reject};

/// A job that has never loaded a row stops once this many records have all failed.
const PROBATION_RECORDS: u64 = 100;

pub struct Tolerance {
    max_rejects: Option<u64>,
    is_replace: bool,
    pub on_probation: bool,
}

impl Tolerance {
    /// Setting a limit says that rejects are expected, which lifts the probation.
    pub fn new(max_rejects: Option<u64>, is_replace: bool) -> Self {
        let max_rejects = max_rejects.or(is_replace.then_some(0));
        Self { max_rejects, is_replace, on_probation: max_rejects.is_none() }
    }

    /// Whether the job must stop, with `counts` so far and this many rejects before any row.
    pub fn is_exceeded(&self, counts: Counts, leading_rejects: u64) -> bool {
        // Among many records that a query filters out, a few broken ones prove nothing.
        let patience = PROBATION_RECORDS.max(counts.filtered / 10);
        self.max_rejects.is_some_and(|max| counts.rejected > max)
            || (self.on_probation && leading_rejects >= patience)
    }

    pub fn check(&self, counts: Counts, leading_rejects: u64, example: &Reject) -> Result<()> {
        if !self.is_exceeded(counts, leading_rejects) {
            return Ok(());
        }
        let (cause, remedy) = match self.max_rejects {
            None => (
                format!("the first {PROBATION_RECORDS} records all failed, so the job looks wrong"),
                "mend the cause and run it again; if the data really starts so, set --max-rejects",
            ),
            Some(_) if self.is_replace => (
                "the table was left as it was, since bad records would be missing from it"
                    .to_owned(),
                "mend the input, or allow that many with --max-rejects",
            ),
            Some(max) => (
                format!("more records failed than the {max} that --max-rejects allows"),
                "mend the cause or raise the limit, and run it again to go on from the last commit",
            ),
        };
        Err(Error::fatal(format!("{cause}\n  {example}")).remedy(remedy))
    }
}

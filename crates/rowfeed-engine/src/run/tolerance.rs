//! When rejects mean that the job, rather than the data, is wrong.

use rowfeed_model::job::{Job, Mode, Output};
use rowfeed_model::{Error, Result};

use crate::{Counts, Reject};

/// A job that has never loaded a row stops once this many records have all failed.
const PROBATION_RECORDS: u64 = 100;
/// Among fewer records than this, the share of rejects says little.
const FEW_RECORDS: u64 = 300;

pub struct Tolerance {
    max_rejects: Option<u64>,
    max_percent: Option<u8>,
    is_replace: bool,
    pub is_strict: bool,
    pub on_probation: bool,
}

impl Tolerance {
    pub fn new(job: &Job, output: &Output) -> Self {
        let (max_rejects, max_percent) = (job.max_rejects, job.max_reject_percent);
        let (is_replace, is_strict) = (output.mode == Mode::Replace, output.strict);
        let max_rejects = if is_strict {
            Some(0)
        } else {
            max_rejects.or((is_replace && max_percent.is_none()).then_some(0))
        };
        // Rejects are expected where there is a limit on them, or tables may be yet to come.
        let awaits_tables = output.table_block.is_some() && output.create == Some(false);
        Self {
            max_rejects,
            max_percent,
            is_replace,
            is_strict,
            on_probation: max_rejects.is_none() && max_percent.is_none() && !awaits_tables,
        }
    }

    /// Whether the job must stop, now that the database has refused so many of the records tried.
    pub fn is_hopeless(&self, before: Counts, tried: usize, refused: usize) -> bool {
        let counts = before.plus(Counts { rejected: refused as u64, ..Counts::default() });
        self.is_exceeded(counts, if tried == refused { counts.rejected } else { 0 })
    }

    /// `leading_rejects` are those that came before any record was taken.
    fn is_exceeded(&self, counts: Counts, leading_rejects: u64) -> bool {
        // Among many records that a query filters out, a few broken ones prove nothing.
        let patience = PROBATION_RECORDS.max(counts.filtered / 10);
        self.max_rejects.is_some_and(|max| counts.rejected > max)
            || (self.on_probation && leading_rejects >= patience)
    }

    /// A replace is judged however short it is, since it would leave nothing else in the table.
    fn check_share(&self, counts: Counts, example: &Reject) -> Result<()> {
        let (rejected, read) = (counts.rejected, counts.read());
        match self.max_percent.filter(|_| read >= FEW_RECORDS || self.is_replace) {
            Some(max) if rejected * 100 > read * u64::from(max) => Err(Error::fatal(format!(
                "{rejected} of {read} records failed, and `max_reject_percent` allows {max}%\n  {example}"
            ))
            .remedy("mend the cause or raise the limit, and run it again")),
            _ => Ok(()),
        }
    }

    pub fn check(&self, counts: Counts, leading_rejects: u64, example: &Reject) -> Result<()> {
        if !self.is_exceeded(counts, leading_rejects) {
            return self.check_share(counts, example);
        }
        let (cause, remedy) = match self.max_rejects {
            None => (
                format!("the first {PROBATION_RECORDS} records all failed, so the job looks wrong"),
                "mend the cause and run it again; if the data really starts so, set --max-rejects",
            ),
            Some(_) if self.is_strict => (
                "stopped at a bad record, as the job asks".to_owned(),
                "mend the cause and run it again, or let the job keep bad records as rejects",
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

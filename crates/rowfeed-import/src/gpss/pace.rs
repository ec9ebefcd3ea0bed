//! How a run goes: when it commits, the SQL around its batches, and how many bad rows stop it.

use std::num::NonZeroU64;

use rowfeed_model::Result;
use rowfeed_model::job::{CommitOptions, Hooks, Job};

use super::setting;
use crate::document::Node;

pub struct Pace<'a> {
    pub error_limit: Option<&'a Node>,
    pub rows: Option<&'a Node>,
    pub interval: Option<&'a Node>,
    pub prepare: Option<&'a Node>,
    pub post_batch: Option<&'a Node>,
    /// How many batches there are to each `post_batch`.
    pub batches: Option<&'a Node>,
    pub teardown: Option<&'a Node>,
}

impl Pace<'_> {
    pub fn lower(&self, job: &mut Job) -> Result<()> {
        let commit =
            CommitOptions { records: count(self.rows)?, interval_ms: count(self.interval)? };
        job.commit = (commit != CommitOptions::default()).then_some(commit);
        if let Some(first) = job.outputs.first_mut() {
            first.hooks = self.hooks()?;
        }
        match self.error_limit {
            Some(limit) => error_limit(limit, job)?,
            None => job.max_rejects = Some(0),
        }
        Ok(())
    }

    fn hooks(&self) -> Result<Option<Hooks>> {
        let (sql, every) = (setting(self.post_batch)?, count(self.batches)?);
        // Whether GPSS then ran it always or never is not known, and either guess could do harm.
        if let (Some(node), Some(_), None) = (self.post_batch, &sql, self.batches) {
            return Err(node
                .key_error(format!("{} does not say how often it runs", node.name()))
                .remedy("set BATCH_INTERVAL (window_size): 1 for each batch, or 0 for never"));
        }
        let batch = sql.filter(|_| every.is_some());
        let hooks = Hooks {
            start: setting(self.prepare)?,
            every: every.and_then(NonZeroU64::new).filter(|it| it.get() > 1 && batch.is_some()),
            batch,
            end: setting(self.teardown)?,
        };
        Ok((hooks != Hooks::default()).then_some(hooks))
    }
}

/// Zero turns a setting off, and so does -1.
fn count(node: Option<&Node>) -> Result<Option<u64>> {
    match node {
        Some(node) if node.text()? != "-1" => Ok(Some(node.read()?).filter(|count| *count > 0)),
        _ => Ok(None),
    }
}

fn error_limit(node: &Node, job: &mut Job) -> Result<()> {
    let text = node.text()?.trim();
    let wrong = || node.needs("a number of rows, or a whole percentage such as 10%");
    match text.strip_suffix('%').map(|share| share.trim().parse::<u8>()) {
        None => job.max_rejects = Some(text.parse().map_err(|_| wrong())?),
        Some(Ok(0)) => job.max_rejects = Some(0),
        Some(Ok(share @ ..=100)) => job.max_reject_percent = Some(share),
        Some(_) => return Err(wrong()),
    }
    Ok(())
}

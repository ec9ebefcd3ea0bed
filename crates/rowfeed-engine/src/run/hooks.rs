//! The SQL that an output has its database run around the load.

use rowfeed_model::job::Hooks;
use rowfeed_model::target::Access;
use rowfeed_model::{Result, Stop};

use crate::Pipeline;
use crate::store::Database;

/// One output's hooks, and how far a run has come with them.
pub struct HookRunner {
    hooks: Hooks,
    /// Its database's place among the pipeline's targets.
    target: usize,
    has_started: bool,
    /// How many transactions with records have committed.
    batches: u64,
}

impl HookRunner {
    pub fn new(pipeline: &Pipeline, output: usize) -> Self {
        let outlet = &pipeline.outlets[output];
        Self {
            hooks: outlet.spec.hooks.clone().unwrap_or_default(),
            target: outlet.tables().map_or(0, |tables| tables.target),
            has_started: false,
            batches: 0,
        }
    }

    /// Does nothing once it has succeeded.
    pub fn start(&mut self, pipeline: &Pipeline, stop: &Stop) -> Result<()> {
        if !self.has_started {
            self.run_alone(pipeline, "start", self.hooks.start.as_deref(), stop)?;
            self.has_started = true;
        }
        Ok(())
    }

    /// In a transaction that holds records, and their positions already.
    pub fn before_commit(&self, db: &mut Database) -> Result<()> {
        let is_due = self.hooks.every.is_none_or(|every| (self.batches + 1) % every == 0);
        self.hooks.batch.iter().filter(|_| is_due).try_for_each(|sql| run(db, "batch", sql))
    }

    pub fn count_batch(&mut self) {
        self.batches += 1;
    }

    /// Runs also if the job was asked to stop.
    pub fn end(&self, pipeline: &Pipeline) -> Result<()> {
        let sql = self.hooks.end.as_deref().filter(|_| self.has_started);
        self.run_alone(pipeline, "end", sql, &Stop::default())
    }

    /// Outside any transaction, where VACUUM and the like can run.
    fn run_alone(
        &self,
        pipeline: &Pipeline,
        name: &str,
        sql: Option<&str>,
        stop: &Stop,
    ) -> Result<()> {
        let Some(sql) = sql else { return Ok(()) };
        run(
            &mut Database::connect(&*pipeline.targets[self.target], Access::Create, stop)?,
            name,
            sql,
        )
    }
}

fn run(db: &mut Database, name: &str, sql: &str) -> Result<()> {
    let result = db.connection.run_script(sql);
    result.map_err(|error| error.not_a_rows().context(format_args!("the `{name}` hook failed")))
}

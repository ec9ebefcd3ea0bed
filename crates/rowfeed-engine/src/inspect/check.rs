//! Finds all that would stop a job or reject its records.
//!
//! Rights are tried rather than looked up: with statements that touch no row, in a transaction that
//! is rolled back. That needs no knowledge of any database's grants.

use std::collections::BTreeMap;

use rowfeed_model::job::Mode;
use rowfeed_model::target::{Access, Table};
use rowfeed_model::{Error, Result, Stop, nearest};

use super::{Rehearsal, RehearsedTable, Sample};
use crate::pipeline::Outlet;
use crate::store::ledger::Ledger;
use crate::store::routing::Router;
use crate::store::{Database, Sinks};
use crate::{Pipeline, Reject};

pub enum Finding {
    Fine(String),
    Note(String),
    Problem(Error),
}

impl Pipeline {
    /// Without a sample, which the source may have failed to give, it checks the targets alone.
    pub fn check(&self, sample: &Sample, stop: &Stop) -> Vec<Finding> {
        let mut findings = Vec::new();
        for target in &self.targets {
            findings.push(match Database::connect(&**target, Access::Existing, stop) {
                Ok(_) => Finding::Fine(format!("connected to {}", target.label())),
                Err(error) => Finding::Problem(error),
            });
        }
        findings.extend(self.unseen_fields(sample).into_iter().map(Finding::Problem));
        if findings.iter().filter(|it| matches!(it, Finding::Fine(_))).count() == self.targets.len()
            && let Err(error) = self.check_outputs(sample, stop, &mut findings)
        {
            findings.push(Finding::Problem(error));
        }
        findings
    }

    fn check_outputs(
        &self,
        sample: &Sample,
        stop: &Stop,
        findings: &mut Vec<Finding>,
    ) -> Result<()> {
        let mut sinks = Sinks::connect(self, Access::Existing, stop)?;
        for output in 0..self.outlets.len() {
            if let Some((db, loader)) = sinks.of(output) {
                findings.push(trial(db, &loader.router, "keep positions and rejects", try_ledger)?);
            }
        }
        for (output, rehearsal) in self.rehearse_in(&mut sinks, sample, 0)?.iter().enumerate() {
            for table in &rehearsal.tables {
                let Some((db, loader)) = sinks.of(output) else { continue };
                let what = format!(
                    "{} {}",
                    if table.exists { "write" } else { "create" },
                    table.table.name
                );
                let outlet = loader.router.outlet;
                findings
                    .push(trial(db, &loader.router, &what, |db, _| try_table(db, outlet, table))?);
            }
            findings.extend(rehearsal.notes.iter().cloned().map(Finding::Note));
            findings.extend(judge_records(rehearsal));
        }
        Ok(())
    }

    /// The fields that a query reads and the sample never has. Each would silently be NULL.
    pub fn unseen_fields(&self, sample: &Sample) -> Vec<Error> {
        let queries = self.outlets.iter().filter_map(|outlet| outlet.query.as_ref());
        let read: Vec<&str> = queries.flat_map(|query| query.inputs()).collect();
        let seen = match &self.job.fields[..] {
            _ if read.is_empty() => Vec::new(),
            [] => sample.fields().into_iter().map(|(name, _)| name).collect(),
            declared => declared.iter().map(|field| field.name.clone()).collect(),
        };
        let is_unseen =
            |name: &&str| !seen.is_empty() && !seen.iter().any(|it| it.eq_ignore_ascii_case(name));
        let unseen = read.into_iter().filter(is_unseen).map(|name| {
            let error =
                Error::usage(format!("the query reads {name:?}, which no record so far has"));
            match nearest(name, seen.iter().map(String::as_str)) {
                Some(near) => error.remedy(format!("did you mean {near:?}?")),
                None => error.remedy("where it is absent, it is NULL"),
            }
        });
        unseen.collect()
    }
}

fn trial(
    db: &mut Database,
    router: &Router<'_>,
    what: &str,
    statements: impl FnOnce(&mut Database, &Router<'_>) -> Result<()>,
) -> Result<Finding> {
    db.begin()?;
    let schema = router.create_schema(db)?;
    let result = schema.map_or(Ok(0), |it| db.execute(&it)).and_then(|_| statements(db, router));
    db.roll_back()?;
    Ok(match result {
        Ok(()) => Finding::Fine(format!("may {what}")),
        Err(error) => Finding::Problem(error.context(format_args!("may not {what}"))),
    })
}

fn try_ledger(db: &mut Database, router: &Router<'_>) -> Result<()> {
    let ledger = Ledger::open(db, router.ledger_schema())?;
    let all = [Right::Insert, Right::Read, Right::Update, Right::Delete];
    ledger.tables().into_iter().try_for_each(|table| try_rights(db, table, &all))
}

fn try_table(db: &mut Database, outlet: &Outlet, rehearsed: &RehearsedTable) -> Result<()> {
    if !rehearsed.exists {
        return rehearsed
            .statements
            .iter()
            .try_for_each(|statement| db.execute(statement).map(drop));
    }
    let Some(table) = db.hold(&rehearsed.table.name)? else { return Ok(()) };
    let rights: &[Right] = match outlet.spec.mode {
        Mode::Append => &[Right::Insert],
        Mode::Dedupe => &[Right::Insert, Right::Read],
        Mode::Upsert => &[Right::Insert, Right::Read, Right::Update],
        Mode::Replace => &[Right::Insert, Right::Delete],
    };
    try_rights(db, &table, rights)
}

enum Right {
    Insert,
    Read,
    Update,
    Delete,
}

fn try_rights(db: &mut Database, table: &Table, rights: &[Right]) -> Result<()> {
    let Some(column) = table.columns.iter().rfind(|column| !column.generated) else {
        return Ok(());
    };
    let (name, column) = (db.dialect.table(&table.name), db.dialect.quote(&column.name));
    for right in rights {
        let statement = match right {
            Right::Insert => format!(
                "INSERT INTO {name} ({column}) {} SELECT NULL",
                db.dialect.keep_given_keys()
            ),
            Right::Read => format!("SELECT {column} FROM {name}"),
            Right::Update => format!("UPDATE {name} SET {column} = NULL"),
            Right::Delete => format!("DELETE FROM {name}"),
        };
        db.execute(&format!("{statement} WHERE 1 = 0"))?;
    }
    Ok(())
}

/// One problem for each column that records fail in.
fn judge_records(rehearsal: &Rehearsal) -> Vec<Finding> {
    let read = rehearsal.counts.read();
    let mut by_column: BTreeMap<Option<&str>, (&Reject, usize)> = BTreeMap::new();
    for reject in &rehearsal.rejects {
        by_column.entry(reject.flaw.column()).or_insert((reject, 0)).1 += 1;
    }
    if by_column.is_empty() && read > 0 {
        return vec![Finding::Fine(format!("the first {read} records fit"))];
    }
    let problem = |(first, count): (&Reject, usize)| {
        let message =
            format!("{count} of the first {read} records would be rejected, such as {first}");
        Finding::Problem(Error::fatal(message))
    };
    by_column.into_values().map(problem).collect()
}

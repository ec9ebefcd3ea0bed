//! Finds all that would stop a job or reject its records.
//!
//! Rights are tried rather than looked up: with statements that touch no row, in a transaction that
//! is rolled back. That needs no knowledge of any database's grants.

use std::collections::{BTreeMap, BTreeSet};

use rowfeed_expr::Block;
use rowfeed_model::job::{Format, Mode};
use rowfeed_model::source::{Chunk, Finding};
use rowfeed_model::target::{Absent, Access, Table, Takes};
use rowfeed_model::{Error, Flaw, Result, Stop};

use super::{Rehearsal, RehearsedTable, Sample};
use crate::pipeline::Outlet;
use crate::store::ledger::Ledger;
use crate::store::routing::Router;
use crate::store::{Database, Sinks};
use crate::{Pipeline, Reject};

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
        let is_connected = findings.iter().all(|it| matches!(it, Finding::Fine(_)));
        findings.extend(self.outlets.iter().flat_map(Outlet::blocks).map(judge_block));
        match self.check_inputs(&sample.chunks) {
            Ok(notes) => findings.extend(notes.into_iter().map(Finding::Note)),
            Err(error) => findings.push(Finding::Problem(error)),
        }
        if is_connected && let Err(error) = self.check_outputs(sample, stop, &mut findings) {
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
        if let Some(mirror) = self.mirror() {
            return super::mirror::check(&mut sinks.databases[0], mirror, sample, findings);
        }
        let (mut ledgers, mut failed) = (BTreeSet::new(), BTreeSet::new());
        for output in 0..self.outlets.len() {
            let Some((db, loader)) = sinks.of(output) else { continue };
            if ledgers.insert((loader.target, loader.router.ledger_schema().map(str::to_owned))) {
                findings.push(trial(db, "keep positions and rejects", |db| {
                    try_schema(db, &loader.router)?;
                    try_ledger(db, loader.router.ledger_schema())
                })?);
            }
            if let Some(name) = loader.router.only_table()
                && let Err(error) = loader.look_up(db, name)
            {
                // With its records refused, the other outputs can still be rehearsed.
                loader.routes.set(name, Err(Flaw::new(&error.message))).ok();
                findings.push(Finding::Problem(error));
                failed.insert(output);
            }
        }
        let rehearsals = self.rehearse_in(&mut sinks, sample, 0)?;
        for (output, rehearsal) in
            rehearsals.iter().enumerate().filter(|it| !failed.contains(&it.0))
        {
            for table in &rehearsal.tables {
                let Some((db, loader)) = sinks.of(output) else { continue };
                let what = format!(
                    "{} {}",
                    if table.exists { "write" } else { "create" },
                    table.table.name
                );
                let outlet = loader.router.outlet;
                findings.push(trial(db, &what, |db| {
                    try_schema(db, &loader.router)?;
                    try_table(db, outlet, table)
                })?);
                findings.extend(unfilled(outlet, table).map(Finding::Problem));
            }
            findings.extend(rehearsal.notes.iter().cloned().map(Finding::Note));
            findings.extend(judge_records(rehearsal));
        }
        Ok(())
    }

    /// A field that a query reads and no record has would silently be NULL. Where a header or the
    /// job lists the fields, that is a mistake. Elsewhere it may be rare, and gets a note.
    pub fn check_inputs(&self, chunks: &[Chunk]) -> Result<Vec<String>> {
        // Steps are written by importers, and may rightly read what no record has.
        let direct = self.outlets.iter().filter(|it| it.spec.steps.is_empty());
        let queries: Vec<_> = direct.filter_map(|it| it.transform.queries().next()).collect();
        let Some(first) =
            chunks.first().filter(|_| queries.iter().any(|it| !it.inputs().is_empty()))
        else {
            return Ok(Vec::new());
        };
        let seen: Vec<String> = match &self.job.fields[..] {
            [] => Sample { chunks: chunks.to_vec(), notes: Vec::new() }
                .fields()
                .into_iter()
                .map(|(name, _)| name)
                .collect(),
            declared => declared.iter().map(|field| field.name.clone()).collect(),
        };
        let seen: Vec<&str> = seen.iter().map(String::as_str).collect();
        let has_header =
            matches!(first.origin.decoder.options().format, Some(Format::Csv | Format::Tsv));
        let mut unknown =
            queries.iter().filter(|_| !seen.is_empty()).filter_map(|it| it.unknown_input(&seen));
        if has_header || !self.job.fields.is_empty() {
            return unknown.next().map_or(Ok(Vec::new()), Err);
        }
        Ok(unknown
            .map(|error| format!("a field is NULL while no record has it\n{error}"))
            .collect())
    }
}

fn judge_block((purpose, block): (&str, &Block)) -> Finding {
    Finding::Fine(match block.needs_ruby() {
        Some(construct) => {
            format!("{purpose} Ruby block runs in the installed ruby, because of {construct}")
        }
        None => format!("{purpose} Ruby block is compiled"),
    })
}

pub(super) fn trial(
    db: &mut Database,
    what: &str,
    statements: impl FnOnce(&mut Database) -> Result<()>,
) -> Result<Finding> {
    db.begin()?;
    let result = statements(db);
    db.roll_back()?;
    Ok(match result {
        Ok(()) => Finding::Fine(format!("may {what}")),
        Err(error) => Finding::Problem(error.context(format_args!("may not {what}"))),
    })
}

fn try_schema(db: &mut Database, router: &Router<'_>) -> Result<()> {
    router.create_schema(db)?.map_or(Ok(()), |statement| db.execute(&statement).map(drop))
}

pub(super) fn try_ledger(db: &mut Database, schema: Option<&str>) -> Result<()> {
    let ledger = Ledger::open(db, schema)?;
    ledger.tables().into_iter().try_for_each(|table| try_rights(db, table, None, &ALL_RIGHTS))
}

fn try_table(db: &mut Database, outlet: &Outlet, rehearsed: &RehearsedTable) -> Result<()> {
    if !rehearsed.exists {
        return rehearsed
            .statements
            .iter()
            .try_for_each(|statement| db.execute(statement).map(drop));
    }
    let Some(table) = db.hold(&rehearsed.table.name, &outlet.zone)? else { return Ok(()) };
    let rights: &[Right] = match outlet.spec.mode {
        Mode::Append => &[Right::Insert],
        Mode::Dedupe => &[Right::Insert, Right::Read],
        Mode::Mirror => &ALL_RIGHTS,
        Mode::Upsert if outlet.has_envelopes => &ALL_RIGHTS,
        Mode::Upsert => &[Right::Insert, Right::Read, Right::Update],
        // Their own statements were tried when the table was looked up.
        Mode::Update => &[],
        Mode::Merge => &[Right::Insert],
        Mode::Replace => &[Right::Insert, Right::Delete],
    };
    try_rights(db, &table, rehearsed.filled.last().copied(), rights)
}

/// The columns that a new row must have, and that no record fills.
fn unfilled<'a>(
    outlet: &Outlet,
    rehearsed: &'a RehearsedTable,
) -> impl Iterator<Item = Error> + 'a {
    let RehearsedTable { table, filled, .. } = rehearsed;
    let is_knowable = !table.intercepts
        && !filled.is_empty()
        && outlet.mapping.is_none()
        && outlet.spec.mode != Mode::Update;
    let columns =
        table.columns.iter().enumerate().filter(move |(at, _)| is_knowable && !filled.contains(at));
    columns.filter(|(_, column)| column.absent == Absent::Refused).map(|(_, column)| {
        Error::fatal(format!(
            "no record has a field for {:?} of {}, which cannot be NULL",
            column.name, table.name
        ))
        .remedy("give the column a default, or a value with --sql")
    })
}

pub(super) const ALL_RIGHTS: [Right; 4] =
    [Right::Insert, Right::Read, Right::Update, Right::Delete];

pub(super) enum Right {
    Insert,
    Read,
    Update,
    Delete,
}

/// `filled` is a column that the job writes, since a role may have rights on single columns.
pub(super) fn try_rights(
    db: &mut Database,
    table: &Table,
    filled: Option<usize>,
    rights: &[Right],
) -> Result<()> {
    let mut columns = filled.and_then(|at| table.columns.get(at)).into_iter().chain(&table.columns);
    let Some(column) = columns.find(|column| column.takes == Takes::Always) else { return Ok(()) };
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

//! A job, checked and compiled. Every mistake that shows without data or a database shows here.

use rowfeed_expr::Query;
use rowfeed_model::job::{self, Job, Mode};
use rowfeed_model::target::Target;
use rowfeed_model::time::{Timestamp, Zone};
use rowfeed_model::{Error, Result, Type};

use crate::shape::{Declared, Routes, TablePattern};

/// Gives the database at a URL. The engine knows none by name.
pub type OpenTarget<'a> = &'a dyn Fn(&str) -> Result<Box<dyn Target>>;

pub struct Pipeline {
    pub(crate) job: Job,
    pub(crate) fields: Option<Declared>,
    pub(crate) outlets: Vec<Outlet>,
    pub(crate) targets: Vec<Box<dyn Target>>,
    pub(crate) started: Timestamp,
}

/// One of the job's outputs.
pub(crate) struct Outlet {
    pub spec: job::Output,
    pub zone: Zone,
    pub query: Option<Query>,
    pub columns: Option<Declared>,
    /// The columns that a new table has whatever its first records hold.
    pub listed: Vec<job::Column>,
    /// `None` for standard output.
    pub destination: Option<Destination>,
    /// An upsert may change a row that is there. Only a replay of rejects holds back.
    pub overwrites: bool,
}

pub(crate) struct Destination {
    /// A place in [`Pipeline::targets`].
    pub target: usize,
    pub pattern: TablePattern,
    pub routes: Routes,
}

impl Pipeline {
    /// Every output must name its target and, unless that is `-`, its table.
    pub fn compile(job: Job, open: OpenTarget<'_>) -> Result<Self> {
        let zone = job.zone.as_deref().map(Zone::parse).transpose()?.unwrap_or_default();
        let fields = Declared::compile(&job.fields, &zone)?;
        let mut targets = Vec::new();
        let mut outlets = Vec::new();
        for spec in &job.outputs {
            let is_plain = spec.sql.is_none() && spec.columns.is_empty();
            let listed = if is_plain { job.fields.clone() } else { spec.columns.clone() };
            check(spec, &listed)?;
            outlets.push(Outlet {
                query: spec.sql.as_deref().map(|sql| Query::compile(sql, &zone)).transpose()?,
                columns: Declared::compile(&spec.columns, &zone)?,
                listed,
                destination: destination(spec, &zone, open, &mut targets)?,
                spec: spec.clone(),
                zone: zone.clone(),
                overwrites: true,
            });
        }
        Ok(Self { job, fields, outlets, targets, started: Timestamp::now() })
    }

    pub(crate) fn replaces(&self) -> bool {
        self.outlets.iter().any(|outlet| outlet.spec.mode == Mode::Replace)
    }
}

impl Outlet {
    pub fn listing(&self, column: &str) -> Option<&job::Column> {
        self.listed.iter().find(|listed| listed.name.eq_ignore_ascii_case(column))
    }

    /// The type that the job gives a column, if it does not leave that to the data.
    pub fn declared_type(&self, column: &str) -> Option<Type> {
        let listed = self.listing(column).and_then(Declared::type_of);
        listed.or_else(|| self.query.as_ref()?.output_type(column))
    }
}

fn destination(
    spec: &job::Output,
    zone: &Zone,
    open: OpenTarget<'_>,
    targets: &mut Vec<Box<dyn Target>>,
) -> Result<Option<Destination>> {
    let Some(url) = spec.to.as_deref().filter(|&url| url != "-") else { return Ok(None) };
    let opened = open(url)?;
    let table = spec.table.as_deref().ok_or_else(|| {
        Error::usage("the table has no name, and there is no single file to name it after")
            .remedy("name it with --table")
    })?;
    let target = targets.iter().position(|it| it.label() == opened.label()).unwrap_or_else(|| {
        targets.push(opened);
        targets.len() - 1
    });
    let pattern = TablePattern::compile(table, zone)?;
    Ok(Some(Destination { target, pattern, routes: Routes::default() }))
}

fn check(spec: &job::Output, listed: &[job::Column]) -> Result<()> {
    let (mistake, remedy) = match spec.mode {
        mode if !spec.key.is_empty() && !mode.is_keyed() => {
            ("a key has no effect in this mode", "add --mode upsert or --mode dedupe")
        }
        mode if spec.newer_by.is_some() && mode != Mode::Upsert => {
            ("only an upsert compares versions", "add --mode upsert, or drop --newer-by")
        }
        mode if spec.recreate && mode != Mode::Replace => {
            ("only a replace can recreate a table", "set the mode to replace, or drop `recreate`")
        }
        _ if spec.recreate && listed.is_empty() && spec.like.is_none() => {
            ("an empty input would leave no table to recreate", "list the table's `columns`")
        }
        mode if mode != Mode::Append && spec.to.as_deref() == Some("-") => {
            ("standard output can only be appended to", "drop --mode, or name a database with --to")
        }
        _ => return Ok(()),
    };
    Err(Error::usage(mistake).remedy(remedy))
}

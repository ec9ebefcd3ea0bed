//! A job, checked and compiled. Every mistake that shows without data or a database shows here.

use rowfeed_expr::{Block, Query};
use rowfeed_model::job::{self, Job, Mode};
use rowfeed_model::target::{Endpoint, Stream, Target};
use rowfeed_model::time::{Timestamp, Zone};
use rowfeed_model::{Error, Result, Type};

use crate::export::Exporter;
use crate::mirror::Mirror;
use crate::shape::{Declared, Mapping, Routes, TablePattern, Transform};

/// Gives what an output's URL names. The engine knows no target by name.
pub type OpenTarget<'a> = &'a dyn Fn(&job::Output, &Job) -> Result<Endpoint>;

pub struct Pipeline {
    pub(crate) job: Job,
    pub(crate) fields: Option<Declared>,
    pub(crate) outlets: Vec<Outlet>,
    /// The outputs' databases, each once.
    pub(crate) targets: Vec<Box<dyn Target>>,
    pub(crate) started: Timestamp,
}

/// One of the job's outputs.
pub(crate) struct Outlet {
    pub spec: job::Output,
    pub zone: Zone,
    pub transform: Transform,
    pub mapping: Option<Mapping>,
    /// The columns that a new table has whatever its first records hold.
    pub listed: Vec<job::Column>,
    pub destination: Destination,
    pub exporter: Option<Exporter>,
    /// An upsert may change a row that is there. Only a replay of rejects holds back.
    pub overwrites: bool,
    /// Its records are change events, whose messages' keys identify their rows.
    pub has_envelopes: bool,
    /// Its records may come from several topics.
    pub mixes_topics: bool,
}

pub(crate) enum Destination {
    Tables(Box<Tables>),
    /// The source's own tables, in the pipeline's only target.
    Mirror,
    Stream(Box<dyn Stream>),
}

pub(crate) struct Tables {
    /// A place in [`Pipeline::targets`].
    pub target: usize,
    pub pattern: TablePattern,
    pub routes: Routes,
}

impl Pipeline {
    /// Every output must name its target and, if that is a database, its table.
    pub fn compile(job: Job, open: OpenTarget<'_>) -> Result<Self> {
        let zone = job.zone.as_deref().map(Zone::parse).transpose()?.unwrap_or_default();
        let fields = Declared::compile(&job.fields, &zone)?;
        let mut targets = Vec::new();
        let mut outlets = Vec::new();
        for spec in &job.outputs {
            let is_plain = spec.sql.is_none() && spec.steps.is_empty() && spec.columns.is_empty();
            let listed = if is_plain { job.fields.clone() } else { spec.columns.clone() };
            let endpoint = open(spec, &job)?;
            check_mirror(spec, &job)?;
            check(spec, &listed, &endpoint)?;
            outlets.push(Outlet {
                transform: Transform::compile(spec, &zone)?,
                mapping: Mapping::compile(spec)?,
                listed,
                destination: destination(endpoint, spec, &zone, &mut targets)?,
                exporter: (spec.export.as_ref().map(|it| Exporter::compile(it, spec.strict)))
                    .transpose()?,
                spec: spec.clone(),
                zone: zone.clone(),
                overwrites: true,
                has_envelopes: job.format.envelope.is_some(),
                mixes_topics: job.source_topics().is_some_and(names_several_topics),
            });
        }
        Ok(Self { job, fields, outlets, targets, started: Timestamp::now() })
    }

    /// A mirror is its job's only output.
    pub(crate) fn mirror(&self) -> Option<Mirror<'_>> {
        self.is_mirror().then(|| Mirror::new(&self.job, &self.outlets[0]))
    }

    pub(crate) fn is_mirror(&self) -> bool {
        matches!(&self.outlets[..], [Outlet { destination: Destination::Mirror, .. }])
    }

    pub(crate) fn replaces(&self) -> bool {
        self.outlets.iter().any(|outlet| outlet.spec.mode == Mode::Replace)
    }
}

impl Outlet {
    pub fn tables(&self) -> Option<&Tables> {
        match &self.destination {
            Destination::Tables(tables) => Some(tables),
            Destination::Mirror | Destination::Stream(_) => None,
        }
    }

    /// Whether the database computes its columns' values.
    pub fn is_mapped(&self) -> bool {
        self.mapping.is_some() || !self.spec.source_columns.is_empty()
    }

    pub fn listing(&self, column: &str) -> Option<&job::Column> {
        self.listed.iter().find(|listed| listed.name.eq_ignore_ascii_case(column))
    }

    /// The type that the job gives a column, if it does not leave that to the data.
    pub fn declared_type(&self, column: &str) -> Option<Type> {
        let listed = self.listing(column).and_then(Declared::type_of);
        listed.or_else(|| self.transform.queries().next_back()?.output_type(column))
    }

    /// Its Ruby blocks, each with what it is for.
    pub fn blocks(&self) -> Vec<(&'static str, &Block)> {
        let queries = self.transform.queries().flat_map(Query::blocks);
        let table = self.tables().and_then(|tables| tables.pattern.block());
        let row = self.mapping.as_ref().and_then(|mapping| mapping.block.as_ref());
        let export = self.exporter.iter().flat_map(Exporter::blocks);
        (queries.map(|block| ("a query's", block)))
            .chain(table.map(|block| ("the table's", block)))
            .chain(row.map(|block| ("the row's", block)))
            .chain(export.map(|block| ("an export's", block)))
            .collect()
    }
}

/// Whether the path of a source's URL is a list or a pattern.
fn names_several_topics(url: &str) -> bool {
    url.splitn(4, '/').nth(3).is_some_and(|path| path.contains([',', '*', '^', '%']))
}

fn destination(
    endpoint: Endpoint,
    spec: &job::Output,
    zone: &Zone,
    targets: &mut Vec<Box<dyn Target>>,
) -> Result<Destination> {
    let database = match endpoint {
        Endpoint::Database(database) => database,
        Endpoint::Stream(stream) => return Ok(Destination::Stream(stream)),
    };
    let target =
        targets.iter().position(|it| it.label() == database.label()).unwrap_or_else(|| {
            targets.push(database);
            targets.len() - 1
        });
    if spec.mode == Mode::Mirror {
        return Ok(Destination::Mirror);
    }
    let pattern = match (&spec.table_block, &spec.table) {
        (Some(block), _) => TablePattern::of_block(block, spec)?,
        (None, Some(table)) => TablePattern::compile(table, zone)?,
        (None, None) => {
            return Err(Error::usage(
                "the table has no name, and there is no single file or topic to name it after",
            )
            .remedy("name it with --table"));
        }
    };
    Ok(Destination::Tables(Box::new(Tables { target, pattern, routes: Routes::default() })))
}

fn check_mirror(spec: &job::Output, job: &Job) -> Result<()> {
    let job::Output { to, schema, rowfeed_schema, .. } = spec.clone();
    let (mode, strict) = (Mode::Mirror, spec.strict);
    let plain = job::Output { to, schema, rowfeed_schema, mode, strict, ..Default::default() };
    let (mistake, remedy) = match spec.mode {
        Mode::Mirror if job.outputs.len() > 1 => {
            ("a mirror must be its job's only output", "give each other output a job of its own")
        }
        Mode::Mirror if *spec != plain || !job.fields.is_empty() => (
            "a mirror keeps its source's tables as they are, and takes no table, query, key or columns",
            "drop them, or load the changes as records with another mode",
        ),
        _ => return Ok(()),
    };
    Err(Error::usage(mistake).remedy(remedy))
}

fn check(spec: &job::Output, listed: &[job::Column], endpoint: &Endpoint) -> Result<()> {
    let is_database = matches!(endpoint, Endpoint::Database(_));
    let takes_key = matches!(endpoint, Endpoint::Stream(stream) if stream.takes_key());
    let needs_tables = !(spec.mapping.is_empty() && spec.source_columns.is_empty())
        || spec.export.is_some()
        || spec.hooks.is_some();
    let (mistake, remedy) = match spec.mode {
        mode if !spec.key.is_empty() && !takes_key && !mode.is_keyed() && !mode.merges() => {
            ("a key has no effect in this mode", "add --mode upsert or --mode dedupe")
        }
        mode if spec.newer_by.is_some() && mode != Mode::Upsert => {
            ("only an upsert compares versions", "add --mode upsert, or drop --newer-by")
        }
        mode if spec.recreate && mode != Mode::Replace => {
            ("only a replace can recreate a table", "set the mode to replace, or drop `recreate`")
        }
        Mode::Replace
            if spec.table_block.is_some()
                || spec.table.as_ref().is_some_and(|it| it.contains("{{")) =>
        {
            (
                "a replace could not tell which of a template's tables to empty",
                "use --mode upsert, or name one table",
            )
        }
        _ if spec.recreate && listed.is_empty() && spec.like.is_none() => {
            ("an empty input would leave no table to recreate", "list the table's `columns`")
        }
        _ if is_database && spec.write_as.is_some() => (
            "a database's rows have no format to write them in",
            "drop --write-as, or write to file://PATH",
        ),
        mode if !is_database && (mode != Mode::Append || needs_tables) => (
            "only a database has modes, mappings, hooks and exports",
            "drop them, or name one with --to",
        ),
        _ => return Ok(()),
    };
    Err(Error::usage(mistake).remedy(remedy))
}

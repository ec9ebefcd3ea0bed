//! A mapping over source columns: the SELECT that makes a table's rows of a batch of records.
//!
//! The rows that it selects come back to us and take the bulk path like any others. Each
//! expression is thus run once, and it is known which records gave no row.

mod document;
mod lower;
mod merge;
mod scalar;
mod sources;
mod words;

use bumpalo::Bump;
use rowfeed_model::job::{Extra, Mode, Output};
use rowfeed_model::target::{Column, Dialect, STAGE, Takes, row};
use rowfeed_model::{Error, Field, Flaw, Result};

use super::Plan;
use lower::Lowered;
pub use merge::{Merge, Verdict};
use sources::{Source, Sources};
use words::{Fragment, Word};

/// The column that numbers staged rows, beside those that a job's SQL names.
const NUMBER: &str = "rowfeed_row";

pub struct Select {
    sources: Sources,
    lowered: Option<Lowered>,
    /// The columns of a row that is yet to be mapped. The table has none of them.
    pub unmapped: Vec<usize>,
    /// Those of a mapped row: the table's, and then the source columns that conditions read.
    pub mapped: Vec<usize>,
    /// How many of these are the table's.
    pub targets: usize,
    /// Selects the number of an unmapped row, and the cells of a row that it gives.
    pub sql: String,
    /// Each piece of the job's SQL on its own, for finding the one that fails.
    pub parts: Vec<Part>,
    pub merge: Option<Merge>,
}

pub struct Part {
    /// What messages call it.
    pub label: String,
    pub column: Option<String>,
    /// The place of the one cell that it is to be given, if not all.
    pub cell: Option<usize>,
    pub sql: String,
}

/// A column of the table, and the SQL that gives its value.
struct Target {
    at: usize,
    value: Fragment,
}

/// Lists that are filled anew for each row.
#[derive(Default)]
pub struct Scratch<'a> {
    texts: Vec<Option<&'a str>>,
    found: Vec<Vec<Option<&'a str>>>,
}

impl Select {
    /// Finds the mistakes that show without a table.
    pub fn check(spec: &Output) -> Result<()> {
        let is_updating = !(spec.update_columns.is_empty() && spec.order_by.is_empty())
            || spec.update_if.is_some();
        let (mistake, remedy) = match spec.mode {
            mode if is_updating && !mode.merges() => (
                "`update_columns`, `order_by` and `update_if` have no effect in this mode",
                "set the mode to update or merge",
            ),
            mode if spec.delete_if.is_some() && mode != Mode::Merge => {
                ("only a merge has a `delete_if`", "set the mode to merge")
            }
            mode if spec.source_columns.is_empty() => {
                match mode.merges() || spec.filter.is_some() {
                    true => (
                        "a filter, an update and a merge read source columns",
                        "list `source_columns`",
                    ),
                    false => return Ok(()),
                }
            }
            mode if mode.is_keyed() => {
                ("source columns cannot be deduped or upserted", "set the mode to merge")
            }
            _ if spec.row_block.is_some() => {
                ("a `row_block` gives parameters, not source columns", "drop one of the two")
            }
            _ => return Ok(()),
        };
        Err(Error::usage(mistake).remedy(remedy))
    }

    /// `may_lower` says that the database takes every character, so that text which is left out
    /// could not have failed.
    pub fn new(spec: &Output, plan: &Plan, dialect: &dyn Dialect, may_lower: bool) -> Result<Self> {
        let columns = &plan.table.columns;
        let all = Source::list(&spec.source_columns, plan)?;
        let filter = condition(spec.filter.as_deref(), "filter")?;
        let update_if = condition(spec.update_if.as_deref(), "update_if")?;
        let delete_if = condition(spec.delete_if.as_deref(), "delete_if")?;
        let is_carried =
            |name: &str| update_if.iter().chain(&delete_if).any(|it| it.names_alone(name));
        let is_tested = |name: &str| is_carried(name) || filter.iter().any(|it| it.names(name));
        let targets = targets(spec, plan, dialect, &all, is_tested)?;

        let values = || targets.iter().map(|it| &it.value).chain(&filter);
        let reads_all = values().any(|it| it.names("input"));
        let is_used =
            |name: &str| reads_all || is_carried(name) || values().any(|it| it.names(name));
        let sources = Sources::new(all, is_used)?;
        let carried: Vec<&Source> = sources.used.iter().filter(|it| is_carried(&it.name)).collect();
        let conditions = [update_if.as_ref(), delete_if.as_ref()];
        let merge = (spec.mode.merges())
            .then(|| Merge::new(spec, plan, dialect, &targets, &carried, conditions))
            .transpose()?;

        let shapes = targets.iter().map(|it| (it.value.unaliased(), &*columns[it.at].sql_type));
        let lowered = Lowered::of(shapes, &sources.used)
            .filter(|_| may_lower && filter.is_none() && carried.is_empty());
        let query = Query { dialect, columns, sources: &sources.used, filter: filter.as_ref() };
        let beyond = |count: usize| columns.len()..columns.len() + count;
        Ok(Self {
            unmapped: beyond(sources.used.len()).collect(),
            targets: targets.len(),
            mapped: targets.iter().map(|it| it.at).chain(beyond(carried.len())).collect(),
            sql: query.rows(&targets, &carried),
            parts: query.parts(&targets),
            lowered,
            merge,
            sources,
        })
    }

    /// Writes a row's cells, and gives the columns that they belong to. Those `to_show` are always
    /// left to the database, which gives each value back as it would store it.
    pub fn encode<'a>(
        &self,
        row: &[Field<'a>],
        to_show: bool,
        arena: &'a Bump,
        Scratch { texts, found }: &mut Scratch<'a>,
        out: &mut Vec<u8>,
    ) -> Result<&[usize], Flaw> {
        self.sources.read(row, arena, texts)?;
        if let Some(lowered) = self.lowered.as_ref().filter(|_| !to_show) {
            let start = out.len();
            row::start(self.mapped.len(), out);
            let push = |text: Option<&str>| row::push_cell(text.map(str::as_bytes), out);
            match lowered.cells(texts, arena, found, push) {
                Some(()) => return Ok(&self.mapped),
                None => out.truncate(start),
            }
        }
        row::start(texts.len(), out);
        texts.iter().for_each(|text| row::push_cell(text.map(str::as_bytes), out));
        Ok(&self.unmapped)
    }
}

fn condition(sql: Option<&str>, key: &str) -> Result<Option<Fragment>> {
    sql.map(Fragment::read).transpose().map_err(|error| error.context(format_args!("`{key}`")))
}

fn mapping_label(column: &str) -> String {
    format!("the mapping of {column:?}")
}

/// With no mapping, source columns go to the columns of their names.
fn targets(
    spec: &Output,
    plan: &Plan,
    dialect: &dyn Dialect,
    sources: &[Source],
    is_tested: impl Fn(&str) -> bool,
) -> Result<Vec<Target>> {
    let may_stay_out = |name: &str| spec.extra == Some(Extra::Ignore) || is_tested(name);
    let paired = (sources.iter().map(|source| source.name.as_str()))
        .filter(|name| {
            spec.mapping.is_empty() && (plan.column(name).is_some() || !may_stay_out(name))
        })
        .map(|name| (name, dialect.quote(name)));
    let mapped = spec.mapping.iter().map(|it| (it.column.as_str(), it.value.clone()));
    let (table, mut targets) = (&plan.table, Vec::<Target>::new());
    for (column, value) in mapped.chain(paired) {
        let at = plan.require(column)?;
        let value = Fragment::read(&value).map_err(|error| error.context(mapping_label(column)))?;
        let mistake = match &value.words[..] {
            [only] if only.is("default") => continue,
            _ if table.columns[at].takes == Takes::Never => "is computed by the database",
            _ if targets.iter().any(|it| it.at == at) => "is mapped twice",
            _ => {
                targets.push(Target { at, value });
                continue;
            }
        };
        return Err(Error::usage(format!("{column:?} of {} {mistake}", table.name)));
    }
    if targets.is_empty() {
        return Err(Error::usage(format!("no column of {} is given a value", table.name))
            .remedy("add one to `mapping`"));
    }
    Ok(targets)
}

/// The value that a column would get from an expression.
fn assigned(dialect: &dyn Dialect, expression: &str, column: &Column) -> String {
    dialect.assigned(expression, column).unwrap_or_else(|| expression.to_owned())
}

/// Writes queries over staged source columns.
struct Query<'q> {
    dialect: &'q dyn Dialect,
    columns: &'q [Column],
    sources: &'q [Source],
    filter: Option<&'q Fragment>,
}

impl Query<'_> {
    fn parsed(&self, place: usize) -> String {
        let Source { name, sql_type, .. } = &self.sources[place];
        format!("CAST(c{place} AS {sql_type}) AS {}", self.dialect.quote(name))
    }

    fn rows(&self, targets: &[Target], carried: &[&Source]) -> String {
        let (mut inner, mut names, mut outer) = (String::new(), String::new(), String::new());
        let mut add = |value: &str, column: Option<&Column>| {
            let name = format!("v{}", names.matches(',').count());
            inner += &format!(", {value}");
            names += &format!(", {name}");
            outer += &format!(
                ", {}",
                column.map_or(name.clone(), |it| assigned(self.dialect, &name, it))
            );
        };
        for Target { at, value } in targets {
            // A literal has no type of its own, and an old server gives it none in a subquery.
            match value.unaliased() {
                [Word::Text(text)] => {
                    add(&format!("text '{}'", text.replace('\'', "''")), Some(&self.columns[*at]))
                }
                [only] if only.is("null") => add("CAST(NULL AS text)", Some(&self.columns[*at])),
                _ => add(&value.sql, Some(&self.columns[*at])),
            }
        }
        carried.iter().for_each(|source| add(&self.dialect.quote(&source.name), None));
        let parsed: String =
            (0..self.sources.len()).map(|at| format!(", {}", self.parsed(at))).collect();
        let filter = self.filter.map(|it| format!(" WHERE ({})", it.sql)).unwrap_or_default();
        // The offset keeps a source column from being parsed again wherever it is named.
        format!(
            "SELECT n{outer} FROM (SELECT {NUMBER}{inner} \
             FROM (SELECT n AS {NUMBER}{parsed} FROM {STAGE} AS s OFFSET 0) AS input{filter}\
             ) AS mapped (n{names})"
        )
    }

    fn parts(&self, targets: &[Target]) -> Vec<Part> {
        let sources = self.sources.iter().enumerate().map(|(place, source)| Part {
            label: format!("the source column {:?}", source.name),
            column: Some(source.name.clone()),
            cell: None,
            sql: format!("SELECT {} FROM {STAGE} AS s", self.parsed(place)),
        });
        let filter = self.filter.map(|_| Part {
            label: "`filter`".into(),
            column: None,
            cell: None,
            sql: self.rows(&[], &[]),
        });
        let values = targets.iter().map(|target| {
            let name = &self.columns[target.at].name;
            let sql = self.rows(std::slice::from_ref(target), &[]);
            Part { label: mapping_label(name), column: Some(name.clone()), cell: None, sql }
        });
        sources.chain(filter).chain(values).collect()
    }
}

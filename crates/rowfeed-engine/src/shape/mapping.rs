//! Columns whose values the database computes from parameters, which it parses from text.
//!
//! Where each value is a bare parameter, rows still take the bulk path. Any other SQL runs as one
//! INSERT for each row, whose parameters travel as columns that the table does not really have.

use std::collections::BTreeSet;

use bumpalo::Bump;
use rowfeed_expr::{Argument, Block};
use rowfeed_model::sql::{Token, tokens};
use rowfeed_model::target::{Column, Dialect, Table, Takes};
use rowfeed_model::{Error, Field, Flaw, Result, Type, Value, job};

use super::{Plan, Select};

pub struct Mapping {
    spec: Vec<job::Mapping>,
    pub block: Option<Block>,
    unwrap: Option<String>,
    /// The row's fields: each a name, and the parameter that it takes. One without is a key that
    /// the database is yet to compute.
    fields: Vec<(String, Option<usize>)>,
    /// How many parameters the SQL uses.
    count: usize,
    is_bare: bool,
}

/// A mapping's SQL for one table.
pub struct Statement {
    pub insert: RowSql,
    /// The key columns that no bare parameter fills, each with the query for its value.
    pub keys: Vec<(usize, RowSql)>,
}

/// SQL that runs once for each row.
pub struct RowSql {
    pub sql: String,
    /// The columns whose cells are its parameters.
    pub cells: Vec<usize>,
}

impl Mapping {
    pub fn compile(output: &job::Output) -> Result<Option<Self>> {
        Select::check(output)?;
        let mut spec = output.mapping.clone();
        if spec.is_empty() || !output.source_columns.is_empty() {
            let unused =
                Error::usage("a row_block gives the parameters of a mapping, and there is none");
            return output.row_block.as_ref().map_or(Ok(None), |_| Err(unused));
        }
        for it in &mut spec {
            let blanked = |(token, text)| if token == Token::Comment { " " } else { text };
            it.value = String::from_iter(tokens(&it.value).map(blanked)).trim().to_owned();
        }
        let count = spec.iter().flat_map(|it| parameters(&it.value)).max().map_or(0, |at| at + 1);
        let mut fields: Vec<_> =
            spec.iter().map(|it| (it.column.clone(), bare(&it.value))).collect();
        let is_bare = fields.iter().all(|(_, parameter)| parameter.is_some());
        let is_mapped = |key: &&String| {
            let mut given = spec.iter().filter(|it| !is_default(&it.value));
            given.any(|it| it.column.eq_ignore_ascii_case(key))
        };
        if let Some(key) = output.key.iter().find(|key| !is_mapped(key)) {
            return Err(Error::usage(format!("the key {key:?} is not among the mapped columns")));
        }
        if !is_bare {
            if output.mode == job::Mode::Upsert {
                return Err(Error::usage("an upsert can map only bare parameters, such as $1")
                    .remedy("compute the values in `sql` instead"));
            }
            let takes_primary_key = output.mode.is_keyed() && output.key.is_empty();
            fields.retain(|(column, _)| {
                (takes_primary_key && is_mapped(&column))
                    || output.key.iter().any(|key| column.eq_ignore_ascii_case(key))
            });
            fields.extend((0..count).map(|at| (parameter(at), Some(at))));
        }
        let block = output.row_block.as_deref().map(Block::compile).transpose()?;
        let unwrap = output.unwrap.clone();
        Ok(Some(Self { spec, block, unwrap, fields, count, is_bare }))
    }

    pub fn apply<'a>(
        &'a self,
        row: &[Field<'a>],
        arena: &'a Bump,
        parameters: &mut Vec<Value<'a>>,
        mapped: &mut Vec<Field<'a>>,
    ) -> Result<(), Flaw> {
        parameters.clear();
        match &self.block {
            Some(block) => {
                let record = Argument::unwrapping(row, self.unwrap.as_deref());
                block.call_spread(&[record], arena, parameters)?;
            }
            None => parameters.extend(row.iter().map(|field| field.value)),
        }
        if parameters.len() != self.count {
            let (given, wanted) = (parameters.len(), self.count);
            return Err(Flaw::new(format!(
                "the record gives {given} values for {wanted} parameters"
            )));
        }
        mapped.clear();
        let value = |at: Option<usize>| at.map_or(Value::Text(""), |at| parameters[at]);
        mapped.extend(self.fields.iter().map(|(name, at)| Field { name, value: value(*at) }));
        Ok(())
    }

    /// Gives the table the parameters as its last columns, unless the bulk path will do.
    pub fn extend(&self, table: &mut Table) {
        let column = |at| Column::shown(&parameter(at), Type::Other, String::new());
        table.columns.extend((0..self.count).filter(|_| !self.is_bare).map(column));
    }

    /// `None` if the bulk path will do. It fails for a table that cannot take the mapped columns.
    pub fn statement(&self, plan: &Plan, dialect: &dyn Dialect) -> Result<Option<Statement>> {
        let table = &*plan.table;
        let places = self.spec.iter().map(|it| plan.require(&it.column));
        let places = places.collect::<Result<Vec<_>>>()?;
        if self.is_bare {
            return Ok(None);
        }
        let first_parameter = table.columns.len() - self.count;
        let mut cells: Vec<usize> = (first_parameter..table.columns.len()).collect();
        let (mut names, mut values, mut keys) = (Vec::new(), Vec::new(), Vec::new());
        for (job::Mapping { value, .. }, at) in self.spec.iter().zip(places) {
            let column = &table.columns[at];
            names.push(dialect.quote(&column.name));
            if column.takes == Takes::Never && !is_default(value) {
                let (name, table) = (&column.name, &table.name);
                return Err(Error::usage(format!("the database computes {name:?} of {table}")));
            }
            if !plan.key.contains(&at) || bare(value).is_some() {
                values.push(value.clone());
                continue;
            }
            let assigned = dialect.assigned(value, column).ok_or_else(|| {
                Error::usage(format!(
                    "SQL cannot compute the key {:?}, as it is typed",
                    column.name
                ))
                .remedy("declare it as text or a number, or map a bare parameter to it")
            })?;
            keys.push((at, select(&assigned, first_parameter)));
            // The key is computed once. The dead branch keeps its parameters' numbers and types.
            values.push(format!(
                "CASE WHEN true THEN {} ELSE {assigned} END",
                parameter(cells.len())
            ));
            cells.push(at);
        }
        let (table, names, values) =
            (dialect.table(&table.name), names.join(", "), values.join(", "));
        let sql = format!("INSERT INTO {table} ({names}) VALUES ({values})");
        Ok(Some(Statement { insert: RowSql { sql, cells }, keys }))
    }
}

/// A query for one expression, with its parameters numbered anew so that none is left unused.
fn select(expression: &str, first_parameter: usize) -> RowSql {
    let used = Vec::from_iter(parameters(expression).collect::<BTreeSet<_>>());
    let mut sql = "SELECT ".to_owned();
    for token in tokens(expression) {
        match place(token).and_then(|at| used.binary_search(&at).ok()) {
            Some(at) => sql += &parameter(at),
            None => sql += token.1,
        }
    }
    RowSql { sql, cells: used.iter().map(|at| first_parameter + at).collect() }
}

fn parameter(at: usize) -> String {
    format!("${}", at + 1)
}

/// A parameter's place, from 0.
fn place((token, _): (Token, &str)) -> Option<usize> {
    if let Token::Parameter(number) = token { usize::from(number).checked_sub(1) } else { None }
}

fn parameters(sql: &str) -> impl Iterator<Item = usize> {
    tokens(sql).filter_map(place)
}

/// The parameter that is all of the SQL.
fn bare(sql: &str) -> Option<usize> {
    tokens(sql).next().filter(|(_, text)| *text == sql).and_then(place)
}

fn is_default(sql: &str) -> bool {
    sql.eq_ignore_ascii_case("default")
}

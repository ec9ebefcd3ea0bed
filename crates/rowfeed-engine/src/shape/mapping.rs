//! Columns whose values the database computes from parameters, which it parses from text.
//!
//! Where each value is a bare parameter, rows still take the bulk path. Any other SQL runs as one
//! INSERT for each row, whose parameters travel as columns that the table does not really have.

use bumpalo::Bump;
use rowfeed_expr::{Argument, Block};
use rowfeed_model::target::{Column, Dialect, Table, TableName};
use rowfeed_model::{Error, Field, Flaw, Result, Type, Value, job};

pub struct Mapping {
    spec: Vec<job::Mapping>,
    pub block: Option<Block>,
    unwrap: Option<String>,
    /// The row's fields: each a name, and the parameter that it takes.
    fields: Vec<(String, usize)>,
    /// Key columns that no bare parameter fills. The record's fields of these names stand in.
    computed_keys: Vec<String>,
    /// How many parameters the SQL uses.
    count: usize,
    is_bare: bool,
}

impl Mapping {
    pub fn compile(output: &job::Output) -> Result<Option<Self>> {
        let spec = output.mapping.clone();
        if spec.is_empty() {
            let unused =
                Error::usage("a row_block gives the parameters of a mapping, and there is none");
            return output.row_block.as_ref().map_or(Ok(None), |_| Err(unused));
        }
        let bare = |it: &job::Mapping| {
            let number: usize = it.value.trim().strip_prefix('$')?.parse().ok()?;
            Some((it.column.clone(), number.checked_sub(1)?))
        };
        let count = spec.iter().map(|it| highest_parameter(&it.value)).max().unwrap_or(0);
        let mut fields: Vec<(String, usize)> = spec.iter().filter_map(bare).collect();
        let is_bare = fields.len() == spec.len();
        let mut computed_keys = output.key.clone();
        computed_keys
            .retain(|key| !fields.iter().any(|(column, _)| column.eq_ignore_ascii_case(key)));
        if !is_bare {
            if output.mode == job::Mode::Upsert {
                return Err(Error::usage("an upsert can map only bare parameters, such as $1")
                    .remedy("compute the values in `sql` instead"));
            }
            fields.retain(|(column, _)| {
                output.key.iter().any(|key| column.eq_ignore_ascii_case(key))
            });
            fields.extend((0..count).map(|at| (parameter(at), at)));
        } else if let Some(key) = computed_keys.first() {
            return Err(Error::usage(format!("the key {key:?} is not among the mapped columns")));
        }
        let block = output.row_block.as_deref().map(Block::compile).transpose()?;
        let unwrap = output.unwrap.clone();
        Ok(Some(Self { spec, block, unwrap, fields, computed_keys, count, is_bare }))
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
        mapped.extend(self.fields.iter().map(|(name, at)| Field { name, value: parameters[*at] }));
        let stand_in = |key: &String| row.iter().rfind(|field| field.name == key).copied();
        mapped.extend(self.computed_keys.iter().filter_map(stand_in));
        Ok(())
    }

    /// Gives the table the parameters as its last columns, unless the bulk path will do.
    pub fn extend(&self, table: &mut Table) {
        let column = |at| Column::shown(&parameter(at), Type::Other, String::new());
        table.columns.extend((0..self.count).filter(|_| !self.is_bare).map(column));
    }

    /// The statement for each row and how many parameters it takes, unless the bulk path will do.
    pub fn statement(&self, table: &TableName, dialect: &dyn Dialect) -> Option<(String, usize)> {
        let (columns, values): (Vec<String>, Vec<&str>) =
            self.spec.iter().map(|it| (dialect.quote(&it.column), it.value.as_str())).unzip();
        let (table, columns, values) =
            (dialect.table(table), columns.join(", "), values.join(", "));
        (!self.is_bare)
            .then(|| (format!("INSERT INTO {table} ({columns}) VALUES ({values})"), self.count))
    }
}

fn parameter(at: usize) -> String {
    format!("${}", at + 1)
}

/// Text in quotes holds no parameters. PostgreSQL has at most 65,535.
fn highest_parameter(sql: &str) -> usize {
    let unquoted = sql.split('\'').step_by(2).flat_map(|part| part.split('$').skip(1));
    let number = |rest: &str| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u16>().ok();
    unquoted.filter_map(number).max().map_or(0, usize::from)
}

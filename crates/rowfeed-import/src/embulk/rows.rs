//! The columns as they pass from parser to filters to `out:`.

use std::collections::HashSet;
use std::fmt;

use rowfeed_model::job::{Column, Output};
use rowfeed_model::{Result, Type, nearest};
use serde::Deserialize;

use super::sql;
use crate::document::{Node, quoted};

/// Embulk's six types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ColumnType {
    Boolean,
    Long,
    Double,
    String,
    Timestamp,
    Json,
}

impl ColumnType {
    pub(super) fn native(self) -> Type {
        match self {
            Self::Boolean => Type::Bool,
            Self::Long => Type::Int64,
            Self::Double => Type::Float64,
            Self::String => Type::TEXT,
            Self::Timestamp => Type::INSTANT,
            Self::Json => Type::Json,
        }
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Default)]
pub struct Rows {
    pub fields: Vec<Column>,
    pub slots: Vec<Slot>,
    /// What follows `FROM input`.
    pub clauses: Vec<String>,
    /// SQL for the row's number in its file, from 0.
    pub row_number: String,
}

#[derive(Clone)]
pub struct Slot {
    pub name: String,
    pub ty: ColumnType,
    /// SQL over the fields.
    pub value: String,
    /// The column's type, where `out:` asks for one that Embulk has no name for.
    pub stored_as: Option<Type>,
    pub sql_type: Option<String>,
}

impl Slot {
    pub fn new(name: &str, ty: ColumnType, value: String) -> Self {
        Self { name: name.to_owned(), ty, value, stored_as: None, sql_type: None }
    }

    pub fn compute(&mut self, ty: ColumnType, value: String) {
        (self.ty, self.value) = (ty, value);
    }

    fn is_field(&self) -> bool {
        self.value == sql::name(&self.name)
    }

    fn column(&self) -> Column {
        let ty = self.stored_as.clone().unwrap_or_else(|| self.ty.native());
        Column {
            name: self.name.clone(),
            ty: Some(ty),
            sql_type: self.sql_type.clone(),
            ..Column::default()
        }
    }
}

impl Rows {
    pub fn get(&mut self, name: &str) -> Option<&mut Slot> {
        self.slots.iter_mut().find(|slot| slot.name == name)
    }

    /// The position of a column that the file names at `node`.
    pub fn position(&self, name: &str, node: &Node) -> Result<usize> {
        self.slots.iter().position(|slot| slot.name == name).ok_or_else(|| {
            node.error(format!("there is no column {}", quoted(name))).remedy(self.suggest(name))
        })
    }

    pub fn suggest(&self, name: &str) -> String {
        let names = self.slots.iter().map(|slot| slot.name.as_str());
        match nearest(name, names.clone()) {
            Some(name) => format!("did you mean `{name}`?"),
            None => format!("the columns are: {}", names.collect::<Vec<_>>().join(", ")),
        }
    }

    /// Adds a last column. One that has its name already gets underscores to tell it apart.
    pub fn append(&mut self, slot: Slot) {
        let mut spare = slot.name.clone();
        while self.get(&spare).is_some() {
            spare.push('_');
        }
        if let Some(namesake) = self.get(&slot.name) {
            namesake.name = spare;
        }
        self.slots.push(slot);
    }

    /// The query and columns that make these rows from the fields. Errors point at `node`.
    pub fn output(&self, node: &Node) -> Result<Output> {
        let mut names = HashSet::new();
        if let Some(twin) = self.slots.iter().find(|slot| !names.insert(&slot.name)) {
            let error = node.error(format!("two columns are named {}", quoted(&twin.name)));
            return Err(error.remedy("rename one, or add the rename rule `unique_number_suffix`"));
        }
        if self.slots.is_empty() {
            return Err(node.error("the filters leave no column"));
        }
        let computes = !self.clauses.is_empty() || !self.slots.iter().all(Slot::is_field);
        let columns: Vec<_> = self.slots.iter().map(Slot::column).collect();
        let shape =
            |column: &'_ Column| (column.name.clone(), column.ty.clone(), column.sql_type.clone());
        if !computes && columns.iter().map(shape).eq(self.fields.iter().map(shape)) {
            return Ok(Output::default());
        }
        Ok(Output { sql: computes.then(|| self.query()), columns, ..Output::default() })
    }

    fn query(&self) -> String {
        let item = |slot: &Slot| match slot.is_field() {
            true => slot.value.clone(),
            false => format!("{} AS {}", slot.value, sql::name(&slot.name)),
        };
        // The output's columns settle the order, so `*` may stand for fields that all pass through.
        let all_pass =
            self.slots.iter().filter(|slot| slot.is_field()).count() == self.fields.len();
        let listed = self.slots.iter().filter(|slot| !(all_pass && slot.is_field())).map(item);
        let items: Vec<_> = all_pass.then(|| "*".to_owned()).into_iter().chain(listed).collect();
        format!("SELECT\n  {}\nFROM input{}", items.join(",\n  "), self.clauses.concat())
    }
}

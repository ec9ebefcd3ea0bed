//! How an output writes one table, worked out once for each shape that the table takes.

use std::sync::{Arc, PoisonError, RwLock};

use foldhash::HashMap;
use rowfeed_model::convert::{Conversion, holds, infer, widen};
use rowfeed_model::job::Extra;
use rowfeed_model::target::{Dialect, Table, TableName, Takes};
use rowfeed_model::{Digits, Error, Flaw, Result, Type, Value, excerpt, nearest};

use super::Select;
use super::mapping::Statement;
use crate::pipeline::Outlet;

/// rowfeed adds no column past this many. A row of more may not fit a database's page.
pub const MAX_COLUMNS: usize = 1000;

/// What becomes of the rows that name a table: its plan, or why they are rejected.
pub type Route = Result<Arc<Plan>, Flaw>;

/// An output's routes by the name that rows give. The writer keeps them, and workers read them.
#[derive(Default)]
pub struct Routes(RwLock<HashMap<String, Route>>);

impl Routes {
    pub fn get(&self, name: &str) -> Option<Route> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).get(name).cloned()
    }

    pub fn set(&self, name: &str, route: Route) -> Route {
        let mut routes = self.0.write().unwrap_or_else(PoisonError::into_inner);
        routes.insert(name.to_owned(), route.clone());
        route
    }

    pub fn retain(&self, keep: impl Fn(&Route) -> bool) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).retain(|_, route| keep(route));
    }
}

pub struct Plan {
    /// A table that is yet to be created has no columns.
    pub table: Arc<Table>,
    pub exists: bool,
    /// One for each column.
    pub conversions: Vec<Conversion>,
    pub key: Vec<usize>,
    pub newer_by: Option<usize>,
    /// What each row takes in place of the bulk path.
    pub statement: Option<Statement>,
    /// What makes its rows, if the output has source columns.
    pub select: Option<Select>,
    /// Columns whose types were inferred, but cannot be changed.
    pub frozen: Vec<usize>,
    /// The key and the version: fields without which a record cannot be placed.
    required: Vec<String>,
    extra: Extra,
    dialect: &'static dyn Dialect,
    exact: HashMap<String, usize>,
    /// By the name in lower case. `None` where columns differ only in case.
    folded: HashMap<String, Option<usize>>,
}

/// Where a field goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Column(usize),
    NewColumn,
    Nowhere,
}

impl Plan {
    pub const NULL_KEY: &str = "rows are matched by this column, so it cannot be NULL";

    pub fn new(
        outlet: &Outlet,
        name: &TableName,
        table: Option<Arc<Table>>,
        dialect: &'static dyn Dialect,
    ) -> Result<Self> {
        let spec = &outlet.spec;
        let exists = table.is_some();
        let table = table.unwrap_or_else(|| Arc::new(Table::empty(name.clone())));
        let mut plan = Self {
            exists,
            conversions: Vec::new(),
            key: Vec::new(),
            newer_by: None,
            frozen: Vec::new(),
            statement: None,
            select: None,
            required: spec.key.iter().chain(&spec.newer_by).cloned().collect(),
            extra: match spec.extra {
                Some(extra) if exists => extra,
                _ if table.ours => Extra::Add,
                _ => Extra::Reject,
            },
            dialect,
            exact: HashMap::default(),
            folded: HashMap::default(),
            table: Arc::clone(&table),
        };
        for (at, column) in table.columns.iter().enumerate() {
            plan.exact.insert(column.name.clone(), at);
            let folded = plan.folded.entry(column.name.to_lowercase());
            folded.and_modify(|twin| *twin = None).or_insert(Some(at));
            let is_fixed = outlet.listing(&column.name).is_some_and(|it| it.sql_type.is_some());
            plan.conversions.push(Conversion {
                guessed: table.ours && !is_fixed && may_widen(&column.ty),
                zone: outlet.zone.clone(),
                ..Conversion::to(column.ty.clone())
            });
        }
        if spec.mode.is_keyed() || spec.mode.merges() {
            plan.find_key(outlet)?;
        }
        if outlet.is_mapped() && exists {
            // Nothing adds a column to a mapped table, so its export could never start.
            spec.export.iter().try_for_each(|export| plan.require(&export.cursor).map(drop))?;
        }
        if let Some(mapping) = outlet.mapping.as_ref().filter(|_| exists) {
            plan.statement = mapping.statement(&plan, dialect)?;
        }
        Ok(plan)
    }

    fn find_key(&mut self, outlet: &Outlet) -> Result<()> {
        let (spec, table) = (&outlet.spec, Arc::clone(&self.table));
        let will_be_given = !self.exists && (spec.like.is_some() || outlet.has_envelopes);
        if spec.key.is_empty() && table.primary_key.is_empty() && !will_be_given {
            return Err(Error::usage(format!(
                "{} has no primary key to match rows by",
                table.name
            ))
            .remedy("name the columns that identify a row with --key"));
        }
        if self.exists {
            let find = |name: &String| self.require(name);
            let key: Vec<usize> = spec.key.iter().map(find).collect::<Result<_>>()?;
            self.newer_by = spec.newer_by.as_ref().map(find).transpose()?;
            self.key = if key.is_empty() { table.primary_key.clone() } else { key };
            let required = self.key.iter().chain(&self.newer_by);
            self.required = required.map(|&at| table.columns[at].name.clone()).collect();
        }
        Ok(())
    }

    /// An exact match, or else the one column that differs only in case.
    pub fn column(&self, field: &str) -> Option<usize> {
        let find = |name: &str| {
            self.exact.get(name).copied().or_else(|| *self.folded.get(&name.to_lowercase())?)
        };
        // Where a user gave a column too long a name, the database has cut it.
        let cut = &field[..field.floor_char_boundary(self.dialect.max_name_bytes())];
        find(&self.dialect.column_name(field)).or_else(|| find(cut).filter(|_| !self.table.ours))
    }

    /// A column that the job names.
    pub fn require(&self, name: &str) -> Result<usize> {
        self.column(name).ok_or_else(|| {
            Error::usage(format!("{} has no column {name:?}{}", self.table.name, self.hint(name)))
        })
    }

    fn hint(&self, field: &str) -> String {
        let names = self.table.columns.iter().map(|column| column.name.as_str());
        nearest(field, names).map(|name| format!(" (did you mean {name:?}?)")).unwrap_or_default()
    }

    /// Where each of a record's fields goes.
    pub fn bind(&self, fields: &[&str]) -> Result<Vec<Place>, Flaw> {
        let mut places =
            fields.iter().map(|field| self.place(field)).collect::<Result<Vec<_>, _>>()?;
        let identity = |field: &str| match self.column(field) {
            Some(column) => Ok(column),
            None => Err(self.dialect.column_name(field).to_lowercase()),
        };
        let mut taken = HashMap::default();
        for (at, &field) in fields.iter().enumerate() {
            if places[at] == Place::Nowhere {
                continue;
            }
            match taken.insert(identity(field), at) {
                // Of a repeated key the last counts, as in every JSON reader.
                Some(earlier) if fields[earlier] == field => places[earlier] = Place::Nowhere,
                Some(earlier) => {
                    let reason = format!(
                        "the fields {:?} and {:?} would share a column; rename one with --sql",
                        excerpt(fields[earlier]),
                        excerpt(field)
                    );
                    return Err(Flaw::new(reason));
                }
                None => {}
            }
        }
        if let Some(lacking) = self.required.iter().find(|it| !taken.contains_key(&identity(it))) {
            return Err(Flaw::new("the record lacks this field, which rows are matched by")
                .in_column(lacking));
        }
        let new = places.iter().filter(|&&place| place == Place::NewColumn).count();
        if new > 0 && self.table.columns.len() + new > MAX_COLUMNS {
            return Err(Flaw::new(format!(
                "its new fields would take the table past {MAX_COLUMNS} columns; pick some with --sql"
            )));
        }
        if taken.is_empty() {
            return Err(Flaw::new("the record has no field for any column"));
        }
        Ok(places)
    }

    fn place(&self, field: &str) -> Result<Place, Flaw> {
        let column = self.column(field);
        let is_name = !field.is_empty()
            && !field.contains('\0')
            && self.dialect.column_name(field).len() <= self.dialect.max_name_bytes();
        let reason = match (column, self.extra) {
            (Some(at), _) if self.table.columns[at].takes != Takes::Never => {
                return Ok(Place::Column(at));
            }
            (_, Extra::Ignore) => return Ok(Place::Nowhere),
            (Some(_), _) => "the database computes this column; drop it with --extra ignore".into(),
            (None, Extra::Add) if is_name => return Ok(Place::NewColumn),
            (None, Extra::Add) => "a column cannot have this name; rename it with --sql".into(),
            (None, Extra::Reject) => format!(
                "{} has no such column{}; add it, or use --extra add or --extra ignore",
                self.table.name,
                self.hint(field)
            ),
        };
        Err(Flaw::new(reason).in_column(&excerpt(field)))
    }

    /// The type that a column must take to hold a value that it refused, if it may change.
    pub fn wider_type(&self, column: usize, value: Value<'_>) -> Option<Type> {
        let Conversion { ty, guessed: true, .. } = &self.conversions[column] else { return None };
        let seen = infer(value)?;
        let wider = match ty {
            _ if !holds(ty, &seen) => widen(ty, &seen),
            Type::Decimal(Digits::Binary { .. }) => Type::TEXT,
            _ => return None,
        };
        // As text, versions would no longer sort, and keys would be respelled and no longer match.
        let is_matched =
            self.newer_by == Some(column) || (self.key.contains(&column) && *ty != Type::Int64);
        let is_fixed = self.frozen.contains(&column) || (is_matched && wider == Type::TEXT);
        (!is_fixed).then_some(wider)
    }

    /// Whether the database itself keeps two writers from inserting one key.
    pub fn key_is_unique(&self) -> bool {
        self.table.unique_keys.iter().any(|unique| unique.iter().all(|at| self.key.contains(at)))
    }
}

/// Text and bytes take any value. A column of any other type was declared or altered by somebody.
fn may_widen(ty: &Type) -> bool {
    match ty {
        Type::Bool | Type::Int64 | Type::Float64 | Type::Date | Type::Json => true,
        Type::Decimal(digits) => matches!(digits, Digits::All | Digits::Binary { scale: None }),
        Type::Timestamp { precision, .. } => *precision >= 6,
        _ => false,
    }
}

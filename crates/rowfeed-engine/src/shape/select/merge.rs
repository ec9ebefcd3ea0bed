//! The SQL of an update or a merge, over a stage of mapped rows.
//!
//! It keeps to what Greenplum 6 takes: no ON CONFLICT, MERGE or writable WITH, and no key in SET.

use rowfeed_model::job::{Mode, Output};
use rowfeed_model::target::{Column, Dialect, STAGE, Takes};
use rowfeed_model::{Error, Result, Type};

use super::sources::Source;
use super::words::Fragment;
use super::{NUMBER, Part, Target, assigned, mapping_label};
use crate::shape::Plan;

pub struct Merge {
    /// Selects, for each row: its number; that of the first with its key; its rank among those by
    /// `order_by`; and whether it deletes and may update, if `is_foreseeable`.
    pub sort: String,
    /// Selects a row's number and a [`Verdict`], once for each stored row that it matches.
    pub probe: String,
    /// `None` if there is no column to set.
    pub update: Option<String>,
    pub delete: Option<String>,
    pub inserts: bool,
    /// A stored row that is larger by `order_by` stays.
    pub compares_stored: bool,
    /// No condition reads the stored row, so what a key's rows come to is known beforehand.
    pub is_foreseeable: bool,
    /// The table does not keep what rows are ordered by, so only a batch's largest can count.
    pub takes_only_largest: bool,
    /// The places of the key's cells in a mapped row.
    pub key: Vec<usize>,
    pub parts: Vec<Part>,
}

/// What a row does about a stored row, or about there being none.
#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Insert,
    Update,
    Delete,
    /// It would delete, and there is nothing to.
    Miss,
    Keep,
}

impl Verdict {
    pub fn numbered(number: usize) -> Option<Self> {
        [Self::Insert, Self::Update, Self::Delete, Self::Miss, Self::Keep].get(number).copied()
    }
}

impl Merge {
    pub(super) fn new(
        spec: &Output,
        plan: &Plan,
        dialect: &dyn Dialect,
        targets: &[Target],
        carried: &[&Source],
        [update_if, delete_if]: [Option<&Fragment>; 2],
    ) -> Result<Self> {
        let columns = &plan.table.columns;
        let place = |at: usize| {
            targets.iter().position(|it| it.at == at).ok_or_else(|| {
                Error::usage(format!("{:?} is not among the mapped columns", columns[at].name))
            })
        };
        let listed = |names: &[String], key: &str| -> Result<Vec<usize>> {
            let find = |name: &String| plan.require(name).and_then(|at| place(at).map(|_| at));
            let found = names.iter().map(find).collect::<Result<_>>();
            found.map_err(|error| error.context(format_args!("`{key}`")))
        };
        let key = plan.key.iter().map(|&at| place(at)).collect::<Result<Vec<_>>>();
        let key = key.map_err(|error| error.context("the key"))?;
        let order = listed(&spec.order_by, "order_by")?;
        let chosen = listed(&spec.update_columns, "update_columns")?;
        let is_updated = |at: &usize| match chosen[..] {
            _ if plan.key.contains(at) => false,
            [] => columns[*at].takes == Takes::Always,
            _ => chosen.contains(at),
        };
        // A window function's values mean nothing outside their batch.
        let keeps_order = (targets.iter().filter(|it| order.contains(&it.at)))
            .all(|it| (is_updated(&it.at) || plan.key.contains(&it.at)) && !it.value.names("over"));
        let reads_stored = |condition: &&Fragment| {
            let unmapped = (0..columns.len()).filter(|&at| place(at).is_err());
            let mut names = unmapped.map(|at| columns[at].name.as_str()).chain(["into_table"]);
            names.any(|name| condition.names_alone(name))
        };
        let is_foreseeable = !update_if.iter().chain(&delete_if).any(reads_stored);

        let sql = Sql::new(plan, dialect, targets, carried);
        let settings: Vec<String> = (targets.iter().map(|it| it.at).filter(is_updated))
            .map(|at| format!("{} = {}", sql.name(at), sql.given(at)))
            .collect();
        let deletes = delete_if.map_or("false".to_owned(), |it| sql.holds(it));
        let updates = update_if.map_or((!settings.is_empty()).to_string(), |it| sql.holds(it));
        let verdict = sql.verdict(if keeps_order { &order } else { &[] }, &deletes, &updates);
        let Sql { table, ext, same_key, .. } = &sql;
        let joined = format!("FROM {ext} LEFT JOIN {table} ON {same_key}");
        let acting =
            |wanted: Verdict| format!("{ext} WHERE {same_key} AND {verdict} = {}", wanted as u8);
        let part = |label: &str, test: &str| Part {
            label: label.to_owned(),
            column: None,
            cell: None,
            sql: format!("SELECT {test} {joined}"),
        };
        let cells =
            targets.iter().map(|it| &columns[it.at]).enumerate().map(|(place, column)| Part {
                label: mapping_label(&column.name),
                column: Some(column.name.clone()),
                cell: Some(place),
                sql: format!("SELECT {} FROM {STAGE} AS s", assigned(dialect, "c0", column)),
            });
        let tests =
            [part("the key", "1"), part("`update_if`", &updates), part("`delete_if`", &deletes)];
        let [foreseen_delete, foreseen_update] =
            if is_foreseeable { [&*deletes, &*updates] } else { ["false", "true"] };
        Ok(Self {
            sort: sql.sort(&order, foreseen_delete, foreseen_update),
            probe: format!("SELECT ext.{NUMBER}, {verdict} {joined}"),
            update: (!settings.is_empty()).then(|| {
                format!(
                    "UPDATE {table} SET {} FROM {}",
                    settings.join(", "),
                    acting(Verdict::Update)
                )
            }),
            delete: delete_if
                .map(|_| format!("DELETE FROM {table} USING {}", acting(Verdict::Delete))),
            parts: cells.chain(tests).collect(),
            inserts: spec.mode == Mode::Merge,
            compares_stored: keeps_order && !order.is_empty(),
            is_foreseeable,
            takes_only_largest: !keeps_order,
            key,
        })
    }
}

/// Fragments about the table, as `into_table`, and the stage, as `ext`.
struct Sql<'s> {
    dialect: &'s dyn Dialect,
    columns: &'s [Column],
    key: &'s [usize],
    table: String,
    ext: String,
    same_key: String,
    /// Selects the source columns that conditions read, under their own names.
    sources: Vec<String>,
}

impl<'s> Sql<'s> {
    fn new(
        plan: &'s Plan,
        dialect: &'s dyn Dialect,
        targets: &[Target],
        carried: &[&Source],
    ) -> Self {
        let (columns, mut sources) = (&plan.table.columns[..], Vec::new());
        let mut cells = vec![format!("n AS {NUMBER}")];
        for (place, column) in targets.iter().map(|it| &columns[it.at]).enumerate() {
            // A number must be rounded as its column would round it, or its key would not be found.
            let cell = match column.ty {
                Type::Text { .. } => format!("c{place}"),
                _ => assigned(dialect, &format!("c{place}"), column),
            };
            cells.push(format!("{cell} AS {}", dialect.quote(&column.name)));
        }
        for (Source { name, sql_type, .. }, place) in carried.iter().zip(targets.len()..) {
            cells.push(format!("CAST(c{place} AS {sql_type}) AS rowfeed_{place}"));
            sources.push(format!("ext.rowfeed_{place} AS {}", dialect.quote(name)));
        }
        let mut sql = Self {
            table: format!("{} AS into_table", dialect.table(&plan.table.name)),
            ext: format!("(SELECT {} FROM {STAGE} AS s) AS ext", cells.join(", ")),
            same_key: String::new(),
            key: &plan.key,
            dialect,
            columns,
            sources,
        };
        let same = plan.key.iter().map(|&at| format!("{} = {}", sql.stored(at), sql.given(at)));
        sql.same_key = same.collect::<Vec<_>>().join(" AND ");
        sql
    }

    fn name(&self, at: usize) -> String {
        self.dialect.quote(&self.columns[at].name)
    }

    fn given(&self, at: usize) -> String {
        format!("ext.{}", self.name(at))
    }

    fn stored(&self, at: usize) -> String {
        let value = format!("into_table.{}", self.name(at));
        self.columns[at]
            .compared_as
            .iter()
            .fold(value, |value, ty| format!("CAST({value} AS {ty})"))
    }

    /// In a scope of their own, source columns go before the table's columns of the same names.
    fn holds(&self, Fragment { sql, .. }: &Fragment) -> String {
        match &self.sources[..] {
            [] => format!("({sql}) IS TRUE"),
            sources => {
                format!("(SELECT ({sql}) IS TRUE FROM (SELECT {}) AS input)", sources.join(", "))
            }
        }
    }

    /// The number of a row's [`Verdict`].
    fn verdict(&self, order: &[usize], deletes: &str, updates: &str) -> String {
        let [insert, update, delete, miss, keep] =
            [Verdict::Insert, Verdict::Update, Verdict::Delete, Verdict::Miss, Verdict::Keep]
                .map(|it| it as u8);
        // NULL is less than any value.
        let is_stale = order.iter().rfold("false".to_owned(), |later, &at| {
            let (stored, given) = (self.stored(at), self.given(at));
            format!(
                "CASE WHEN {stored} IS NOT DISTINCT FROM {given} THEN {later} \
                 ELSE {given} IS NULL OR {stored} > {given} END"
            )
        });
        let is_new = format!("into_table.{} IS NOT DISTINCT FROM NULL", self.name(self.key[0]));
        format!(
            "CASE WHEN {is_new} THEN CASE WHEN {deletes} THEN {miss} ELSE {insert} END \
             WHEN {is_stale} THEN {keep} WHEN {deletes} THEN {delete} \
             WHEN {updates} THEN {update} ELSE {keep} END"
        )
    }

    /// The union's empty first half lends it the table's collations. Asking for a row's size has
    /// every cell parsed, also of a row that is never written.
    fn sort(&self, order: &[usize], deletes: &str, updates: &str) -> String {
        let compared = || self.key.iter().chain(order).copied();
        let list = |items: &mut dyn Iterator<Item = String>| items.collect::<Vec<_>>().join(", ");
        let stored =
            list(&mut compared().enumerate().map(|(n, at)| format!("{} AS k{n}", self.stored(at))));
        let given = list(&mut compared().map(|at| self.given(at)));
        let key = list(&mut (0..self.key.len()).map(|n| format!("k{n}")));
        let ranks =
            list(&mut (self.key.len()..compared().count()).map(|n| format!("k{n} NULLS FIRST")));
        let rank = match order {
            [] => "1".to_owned(),
            _ => format!("rank() OVER (PARTITION BY {key} ORDER BY {ranks})"),
        };
        let Self { table, ext, .. } = self;
        format!(
            "SELECT n, min(n) OVER (PARTITION BY {key}), {rank}, deletes, updates, size FROM (\
             SELECT 0 AS n, 0 AS deletes, 0 AS updates, 0 AS size, {stored} FROM {table} WHERE false \
             UNION ALL SELECT ext.{NUMBER}, CAST({deletes} AS integer), CAST({updates} AS integer), \
             pg_column_size(ext.*), {given} FROM {ext}) AS keyed"
        )
    }
}

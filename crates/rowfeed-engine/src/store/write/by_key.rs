//! Statements that find a table's rows by the keys in a stage, and update or delete them.

use bumpalo::Bump;
use rowfeed_model::target::{Column, STAGE, Stage, Table, Takes, row};
use rowfeed_model::{Result, Type};

use super::rows::{Arranger, Row, Union, cell_or};
use crate::shape::Plan;
use crate::store::Database;

/// A table, and how its rows are found.
#[derive(Clone, Copy)]
pub struct ByKey<'a> {
    pub table: &'a Table,
    pub key: &'a [usize],
    /// A unique index covers the key.
    pub is_unique: bool,
    /// No row is replaced by one in which this column is less.
    pub newer_by: Option<usize>,
}

impl<'a> ByKey<'a> {
    pub fn of(plan: &'a Plan) -> Self {
        let (table, key) = (&plan.table, &plan.key);
        Self { table, key, is_unique: plan.key_is_unique(), newer_by: plan.newer_by }
    }

    pub fn stage(self, columns: &'a [usize], rows: &'a [&'a [u8]]) -> Stage<'a> {
        Stage { table: self.table, columns, rows, masks: &[], by_index: self.is_unique }
    }

    /// Whether the table has a row with this one's key.
    pub fn has(self, db: &mut Database, row: Row<'_>) -> Result<bool> {
        let (sql, arena) = (Sql { db, by: self, columns: self.key }, Bump::new());
        let sql =
            format!("SELECT 1 FROM {STAGE} AS s JOIN {} AS t ON {}", sql.table(), sql.same_key());
        let key = &Arranger::new(self.table, &arena).arrange(&[row], self.key);
        Ok(!db.connection.query_staged(self.stage(self.key, key), &sql)?.rows.is_empty())
    }

    /// A column that a row lacks keeps its stored value. Returns whether every row was found.
    pub fn update(self, db: &mut Database, rows: &[Row<'_>]) -> Result<bool> {
        let table = self.table;
        let union = Union::of(table, rows);
        let columns = &union.columns[..];
        let sql = Sql { db, by: self, columns };
        let changing = || columns.iter().enumerate().filter(|(_, at)| !self.key.contains(at));
        let is_settable = |at: usize| table.columns[at].takes == Takes::Always;
        let settings: Vec<String> = (changing().filter(|(_, at)| is_settable(**at)))
            .map(|(place, &at)| match union.is_mixed(at) {
                true => sql.set(at, &cell_or(place, &sql.stored(at))),
                false => sql.set(at, &sql.staged(at)),
            })
            .collect();
        if settings.is_empty() {
            return Ok(true);
        }
        let unchanged = changing()
            .filter(|(_, at)| !is_settable(**at))
            .map(|(place, &at)| format!("(s.c{place} IS NULL OR s.c{place} = {})", sql.stored(at)));
        let conditions: Vec<String> =
            [sql.same_key()].into_iter().chain(sql.not_older()).chain(unchanged).collect();
        let sql = sql.update(&settings, &conditions.join(" AND "));
        let needs_masks = columns.iter().any(|&at| union.is_mixed(at));
        let mut found_all = true;
        for rows in rows.chunks(union.rows_at_once()) {
            let arena = Bump::new();
            let masks = &if needs_masks { union.masks(rows, &arena) } else { Vec::new() };
            let rows = &Arranger::new(table, &arena).arrange(rows, columns);
            let stage = Stage { masks, ..self.stage(columns, rows) };
            found_all &= touches(db, stage, &sql, rows.len())?;
        }
        Ok(found_all)
    }

    /// Gives the rows that have the first keys the second. Returns whether every row was found.
    pub fn rekey(self, db: &mut Database, moves: &[(&[u8], &[u8])]) -> Result<bool> {
        let columns = &self.key.repeat(2);
        let pairs = moves.iter().map(|(old, new)| {
            let mut pair = Vec::new();
            row::start(columns.len(), &mut pair);
            row::cells(old).chain(row::cells(new)).for_each(|it| row::push_cell(it, &mut pair));
            pair
        });
        let pairs: Vec<Vec<u8>> = pairs.collect();
        let pairs: Vec<&[u8]> = pairs.iter().map(Vec::as_slice).collect();
        let sql = Sql { db, by: self, columns };
        let places = self.key.iter().zip(self.key.len()..);
        let settings: Vec<_> =
            places.map(|(&at, place)| sql.set(at, &format!("s.c{place}"))).collect();
        let sql = sql.update(&settings, &sql.same_key());
        touches(db, self.stage(columns, &pairs), &sql, pairs.len())
    }

    /// The keys are distinct rows of the key's columns. Returns whether every row was found.
    pub fn delete(self, db: &mut Database, keys: &[&[u8]]) -> Result<bool> {
        let sql = Sql { db, by: self, columns: self.key };
        let (table, (stored, staged)) = (sql.table(), sql.key_lists());
        let sql = format!(
            "DELETE FROM {table} AS t WHERE ({stored}) IN (SELECT {staged} FROM {STAGE} AS s)"
        );
        touches(db, self.stage(self.key, keys), &sql, keys.len())
    }

    /// For a key that is the whole row: deletes as many rows as are given of each, matching NULLs.
    /// It reads the table once, however many there are. Returns whether every row was found.
    pub fn delete_copies(self, db: &mut Database, rows: &[&[u8]]) -> Result<bool> {
        let mut sorted = rows.to_vec();
        sorted.sort_unstable();
        let (distinct, counts): (Vec<&[u8]>, Vec<String>) =
            sorted.chunk_by(|a, b| a == b).map(|same| (same[0], same.len().to_string())).unzip();
        let sql = Sql { db, by: self, columns: self.key };
        let (stored, staged) = sql.key_lists();
        // Plain equality lets an index help, and is right for integers and times that are not NULL.
        let is_plain = |&(place, &at): &(usize, &usize)| {
            let column = &self.table.columns[at];
            column.exact
                && !matches!(column.ty, Type::Text { .. })
                && distinct.iter().all(|it| row::cells(it).nth(place).flatten().is_some())
        };
        let plain = self.key.iter().enumerate().filter(is_plain);
        let plain = plain.map(|(_, &at)| format!(" AND {} = {}", sql.stored(at), sql.staged(at)));
        let same = db.dialect.identical(&stored, &staged) + &plain.collect::<String>();
        // CROSS JOIN has SQLite index the table, on all columns, rather than the stage on some.
        let (table, id) = (sql.table(), db.dialect.row_id());
        let found = id.join(", ");
        let sql = format!(
            "DELETE FROM {table} WHERE ({found}) IN (SELECT {found} FROM (\
             SELECT {}, s.mask, row_number() OVER (PARTITION BY s.n) AS nth \
             FROM {STAGE} AS s CROSS JOIN {table} AS t WHERE {same}\
             ) AS copies WHERE nth <= CAST(mask AS integer))",
            id.iter().map(|it| format!("t.{it} AS {it}")).collect::<Vec<_>>().join(", "),
        );
        let masks: Vec<&str> = counts.iter().map(String::as_str).collect();
        touches(db, Stage { masks: &masks, ..self.stage(self.key, &distinct) }, &sql, rows.len())
    }
}

fn touches(db: &mut Database, stage: Stage<'_>, sql: &str, rows: usize) -> Result<bool> {
    Ok(rows == 0 || db.connection.query_staged(stage, sql)?.affected >= rows as u64)
}

/// Fragments about the table, as `t`, and a stage of these columns, as `s`.
pub struct Sql<'a> {
    pub db: &'a Database,
    pub by: ByKey<'a>,
    pub columns: &'a [usize],
}

impl Sql<'_> {
    pub fn table(&self) -> String {
        self.db.dialect.table(&self.by.table.name)
    }

    pub fn stored(&self, column: usize) -> String {
        let Column { name, compared_as, .. } = &self.by.table.columns[column];
        let value = format!("t.{}", self.db.dialect.quote(name));
        compared_as.iter().fold(value, |value, ty| format!("CAST({value} AS {ty})"))
    }

    pub fn staged(&self, column: usize) -> String {
        format!("s.c{}", self.columns.iter().take_while(|&&at| at != column).count())
    }

    /// The key's columns in the table, and in the stage.
    pub fn key_lists(&self) -> (String, String) {
        let list = |column: fn(&Self, usize) -> String| {
            self.by.key.iter().map(|&at| column(self, at)).collect::<Vec<_>>().join(", ")
        };
        (list(Self::stored), list(Self::staged))
    }

    pub fn same_key(&self) -> String {
        let same = |&at: &usize| format!("{} = {}", self.stored(at), self.staged(at));
        self.by.key.iter().map(same).collect::<Vec<_>>().join(" AND ")
    }

    pub fn not_older(&self) -> Option<String> {
        let at = self.by.newer_by?;
        let sortable =
            |value: String| self.db.dialect.sortable(&value, &self.by.table.columns[at].ty);
        let (stored, staged) = (sortable(self.stored(at)), sortable(self.staged(at)));
        Some(format!("({} IS NULL OR {stored} <= {staged})", self.stored(at)))
    }

    fn set(&self, column: usize, value: &str) -> String {
        format!("{} = {value}", self.db.dialect.quote(&self.by.table.columns[column].name))
    }

    fn update(&self, settings: &[String], condition: &str) -> String {
        let (table, settings) = (self.table(), settings.join(", "));
        format!("UPDATE {table} AS t SET {settings} FROM {STAGE} AS s WHERE {condition}")
    }
}

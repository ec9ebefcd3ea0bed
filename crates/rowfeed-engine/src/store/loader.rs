//! Writes one output's pieces into its database: keeps its routes true, makes the schema changes
//! that records need, and writes the rows. Positions and commits are its caller's business.

use std::collections::BTreeMap;
use std::sync::Arc;

use rowfeed_model::Result;

use super::Database;
use super::routing::Router;
use super::schema::Change;
use super::write::{Fate, Fates, Isolator, Row, show, write};
use crate::Counts;
use crate::pipeline::{Outlet, Tables};
use crate::shape::{Accepted, Encoded, Needs, Piece, Refusal, Route, Routes, Shape};

pub struct Loader<'p> {
    pub router: Router<'p>,
    /// Its database's place among the pipeline's targets.
    pub target: usize,
    /// The output's number.
    output: usize,
    pub routes: &'p Routes,
    isolator: Isolator,
}

/// What became of one piece's records in one output.
#[derive(Default)]
pub struct Written {
    pub counts: Counts,
    /// In order.
    pub refused: Vec<Refusal>,
    /// How many were refused before any record was taken, if one was.
    pub refused_first: Option<usize>,
}

impl<'p> Loader<'p> {
    pub fn new(router: Router<'p>, output: usize, tables: &'p Tables) -> Self {
        let (target, routes) = (tables.target, &tables.routes);
        routes.retain(|_| false);
        Self { router, target, output, routes, isolator: Isolator::default() }
    }

    pub fn look_up(&self, db: &mut Database, name: &str) -> Result<Route> {
        match self.routes.get(name) {
            Some(known) => Ok(known),
            None => Ok(self.routes.set(name, self.router.route(db, name)?)),
        }
    }

    /// Empties the output's table, or drops it if it is to be made anew.
    pub fn empty(&self, db: &mut Database) -> Result<()> {
        let name = &self.router.pattern.name;
        let Some(plan) = self.look_up(db, name)?.ok().filter(|plan| plan.exists) else {
            return Ok(());
        };
        let table = &plan.table.name;
        db.lock_out_writers(table)?;
        let how = if self.router.outlet.spec.recreate { "DROP TABLE" } else { "DELETE FROM" };
        db.execute(&format!("{how} {}", db.dialect.table(table)))
            .and_then(|_| db.connection.check_deferred())
            .map_err(|error| error.not_a_rows().context(format_args!("could not empty {table}")))?;
        db.forget(table);
        self.routes.retain(|_| false);
        Ok(())
    }

    /// The route as it will stand until the transaction ends.
    pub fn hold(&mut self, db: &mut Database, name: &str) -> Result<Route> {
        let route = self.look_up(db, name)?;
        let Some(plan) = route.as_ref().ok().filter(|plan| plan.exists) else { return Ok(route) };
        let table = &plan.table.name;
        let held = db.hold(table, &self.router.outlet.zone)?;
        if held.is_none_or(|held| held.revision != plan.table.revision) {
            return Ok(self.routes.set(name, self.router.route(db, name)?));
        }
        let mode = self.router.outlet.spec.mode;
        let may_race = plan.key_is_unique() && !db.dialect.updates_lock_tables();
        if mode.merges() || (mode.is_keyed() && !may_race) {
            db.lock(&table.to_string())?;
        }
        Ok(route)
    }

    /// Whether the piece was encoded by the routes that now stand.
    pub fn is_current(&mut self, db: &mut Database, piece: &Piece) -> Result<bool> {
        let mut is_current = true;
        for visit in &piece.encoded[self.output].visits {
            is_current &= match (self.hold(db, &visit.name)?, &visit.route) {
                (Ok(now), Ok(then)) => Arc::ptr_eq(&now, then),
                (now, then) => now.is_err() && then.is_err(),
            };
        }
        Ok(is_current)
    }

    /// Changes a table, unless somebody else just has. Returns what to tell the user.
    pub fn evolve(&mut self, db: &mut Database, name: &str, needs: &Needs) -> Result<Vec<String>> {
        let Ok(planned) = self.look_up(db, name)? else { return Ok(Vec::new()) };
        let table = &planned.table.name;
        db.lock(&table.to_string())?;
        db.forget(table);
        let mut notes = Vec::new();
        if let Ok(plan) = self.router.route(db, name)?
            && (plan.exists, plan.table.ours) == (planned.exists, planned.table.ours)
            && plan.table.revision == planned.table.revision
        {
            notes = Change::plan(db, &self.router, &plan, needs)?.apply(
                db,
                &plan.table,
                &mut self.router,
            )?;
            self.router.created += usize::from(!plan.exists);
        }
        self.routes.set(name, self.router.route(db, name)?).ok();
        Ok(notes)
    }

    /// Creates the output's one table if its columns are known, although no record has come for it.
    pub fn create_declared(&mut self, db: &mut Database) -> Result<Vec<String>> {
        let outlet = self.router.outlet;
        let awaits_key = outlet.has_envelopes && outlet.spec.key.is_empty();
        let is_declared = (!outlet.listed.is_empty() && !awaits_key) || outlet.spec.like.is_some();
        match self.router.only_table().filter(|_| is_declared) {
            Some(name) if self.look_up(db, name)?.is_ok_and(|plan| !plan.exists) => {
                self.evolve(db, name, &Needs::default())
            }
            _ => Ok(Vec::new()),
        }
    }

    /// A refused name is looked up again after each commit, since its table may have been made.
    pub fn forget_refusals(&self) {
        self.routes.retain(Result::is_ok);
    }

    /// The pieces must be current, and have no needs. See [`Isolator::run`] for `is_hopeless`.
    pub fn write(
        &mut self,
        db: &mut Database,
        pieces: &[Piece],
        is_hopeless: impl Fn(usize, usize) -> bool,
    ) -> Result<Vec<Written>> {
        self.isolate(db, pieces, is_hopeless, write)
    }

    /// Gives `each` the rows that the database makes of source columns, and writes none.
    pub fn show(
        &mut self,
        db: &mut Database,
        pieces: &[Piece],
        mut each: impl FnMut(&Row<'_>),
    ) -> Result<Vec<Written>> {
        let shown =
            self.isolate(db, pieces, |_, _| false, |db, _, rows| show(db, rows, &mut each))?;
        db.roll_back().map(|()| shown)
    }

    fn isolate(
        &mut self,
        db: &mut Database,
        pieces: &[Piece],
        is_hopeless: impl Fn(usize, usize) -> bool,
        act: impl FnMut(&mut Database, &Outlet, &[Row<'_>]) -> Result<Fates>,
    ) -> Result<Vec<Written>> {
        let encoded = || pieces.iter().map(|piece| &piece.encoded[self.output]);
        let mut rows = Vec::with_capacity(encoded().map(|it| it.rows.len()).sum());
        let mut record = 0;
        db.begin()?;
        for encoded in encoded() {
            let mut own = encoded.each_row().enumerate();
            let mut start = 0;
            for accepted in &encoded.accepted {
                let record_rows = own.by_ref().take(accepted.rows_end - start);
                rows.extend(record_rows.filter_map(|(at, (bytes, shape))| {
                    let Shape { plan, columns } = shape?;
                    Some(Row { plan, columns, bytes, rank: encoded.ranks.get(at), record })
                }));
                (start, record) = (accepted.rows_end, record + 1);
            }
        }

        let mut fates = self
            .isolator
            .run(db, self.router.outlet, &rows, is_hopeless, act)?
            .into_iter()
            .peekable();
        let mut first_record = 0;
        let written = encoded().map(|encoded| {
            let first = first_record;
            first_record += encoded.accepted.len();
            let own = std::iter::from_fn(|| fates.next_if(|(record, _)| *record < first_record));
            Written::of(encoded, own.map(|(record, fate)| (record - first, fate)))
        });
        Ok(written.collect())
    }
}

impl Written {
    /// `fates` are by the record's place among those that were accepted.
    pub fn of(encoded: &Encoded, fates: impl Iterator<Item = (usize, Fate)>) -> Self {
        let mut refused = encoded.refused.clone();
        let (mut duplicates, mut filtered, mut first_taken) = (0, 0, 0);
        for (at, fate) in fates {
            match fate {
                Fate::Duplicate => duplicates += 1,
                Fate::Filtered => filtered += 1,
                Fate::Refused(flaw) => {
                    refused.push(Refusal { span: encoded.accepted[at].span.clone(), flaw });
                    first_taken += usize::from(at == first_taken);
                }
            }
        }
        refused.sort_by_key(|refusal| refusal.span.start);
        let records = (encoded.accepted.len() + encoded.refused.len()) as u64;
        let rejected = refused.len() as u64;
        let loaded = records - rejected - duplicates - filtered;
        filtered += encoded.filtered;
        let before =
            |taken: &Accepted| refused.partition_point(|it| it.span.start < taken.span.start);
        Self {
            counts: Counts { loaded, filtered, duplicates, rejected },
            refused_first: encoded.accepted.get(first_taken).map(before),
            refused,
        }
    }
}

/// What the pieces need of each table that one output's rows name.
pub fn needs(pieces: &[Piece], output: usize) -> BTreeMap<String, Needs> {
    let mut needs: BTreeMap<String, Needs> = BTreeMap::new();
    let visits = pieces.iter().flat_map(|piece| &piece.encoded[output].visits);
    for visit in visits.filter(|visit| !visit.needs.is_empty()) {
        needs.entry(visit.name.clone()).or_default().merge(&visit.needs);
    }
    needs
}

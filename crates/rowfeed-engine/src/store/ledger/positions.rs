//! `rowfeed_positions`: where each lane stands, and the fence that keeps out all but its owner.
//!
//! A claim raises the lane's epoch, and a commit raises its revision. Each changes the row only if
//! both are still what the writer last saw.

use rowfeed_model::source::{Position, SPENT_LANES};
use rowfeed_model::target::STAGE;
use rowfeed_model::time::Timestamp;
use rowfeed_model::{Error, ErrorKind, Result, Value};
use serde::{Deserialize, Serialize};

use super::{Account, Cells, Entries, FORMAT_VERSION, Ledger, damaged, integer};
use crate::Counts;
use crate::store::Database;

/// As JSON, it is also what a file target stores.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LaneState {
    pub epoch: u64,
    pub revision: u64,
    pub position: Option<Position>,
    pub counts: Counts,
}

pub struct StoredLane {
    pub lane: String,
    pub state: LaneState,
    pub updated_at: String,
}

const KEY: [&str; 3] = ["job", "target", "lane"];
const SAME_KEY: &str = "p.job = s.c0 AND p.target = s.c1 AND p.lane = s.c2";
const STATE: [&str; 9] = [
    "epoch",
    "revision",
    "position",
    "loaded",
    "filtered",
    "duplicates",
    "rejected",
    "updated_at",
    "version",
];

impl Ledger {
    pub fn lanes(&self, db: &mut Database, account: &Account) -> Result<Vec<StoredLane>> {
        let select = self.select(db);
        account
            .query(db, &select, "ORDER BY lane", &[])?
            .rows
            .into_iter()
            .map(stored_lane)
            .collect()
    }

    /// Raises the epochs of the lanes, and returns how they then stand.
    pub fn claim(
        &self,
        db: &mut Database,
        account: &Account,
        lanes: &[&str],
    ) -> Result<Vec<StoredLane>> {
        let table = db.dialect.table(&self.positions.name);
        let keys = self.keys(account, lanes)?;
        let raise = format!(
            "UPDATE {table} AS p SET epoch = p.epoch + 1 FROM {STAGE} AS s WHERE {SAME_KEY}"
        );
        let raised = keys.query(db, &raise)?.affected;
        let select = format!("{} JOIN {STAGE} AS s ON {SAME_KEY}", self.select(db));
        let rows = keys.query(db, &select)?.rows;
        let mut claimed: Vec<StoredLane> =
            rows.into_iter().map(stored_lane).collect::<Result<_>>()?;
        if claimed.len() as u64 != raised {
            return Err(contested());
        }

        let known: foldhash::HashSet<String> = claimed.iter().map(|it| it.lane.clone()).collect();
        let first = LaneState { epoch: 1, ..LaneState::default() };
        let new =
            || lanes.iter().filter(|&&lane| !known.contains(lane)).map(|&lane| (lane, &first));
        self.states(account, new())?.insert(db).map_err(|error| match error.kind {
            ErrorKind::Row { .. } => contested(),
            _ => error,
        })?;
        claimed.extend(new().map(|(lane, state)| StoredLane {
            lane: lane.to_owned(),
            state: state.clone(),
            updated_at: String::new(),
        }));
        Ok(claimed)
    }

    /// Stores the lanes' next revisions, or fails if anybody else has touched one of them.
    pub fn advance<'a>(
        &self,
        db: &mut Database,
        account: &Account,
        lanes: impl Iterator<Item = (&'a str, &'a LaneState)>,
    ) -> Result<()> {
        let states = self.states(account, lanes)?;
        let settings: Vec<String> =
            (KEY.len()..).zip(STATE).map(|(at, column)| format!("{column} = s.c{at}")).collect();
        let sql = format!(
            "UPDATE {} AS p SET {} FROM {STAGE} AS s \
             WHERE {SAME_KEY} AND p.epoch = s.c3 AND p.revision = s.c4 - 1",
            db.dialect.table(&self.positions.name),
            settings.join(", "),
        );
        let advanced = states.query(db, &sql)?.affected;
        if advanced == states.rows.len() as u64 { Ok(()) } else { Err(contested()) }
    }

    /// Has the account's lanes, or one of them, start over, and fences out whoever is loading them.
    /// Returns how many had a position.
    pub fn reset(&self, db: &mut Database, account: &Account, lane: Option<&str>) -> Result<u64> {
        let only = lane.map(|_| format!(" AND lane = {}", db.dialect.param(3))).unwrap_or_default();
        let only = format!("AND position IS NOT NULL{only}");
        Ok(account.query(db, &self.start_over(db, "NULL"), &only, lane.as_slice())?.affected)
    }

    /// The same for an account whose rows are gone, except that spent lanes stay where they are.
    pub fn forget_rows(&self, db: &mut Database, account: &Account) -> Result<()> {
        let is_spent = SPENT_LANES.map(|prefix| format!("lane LIKE '{prefix}%'")).join(" OR ");
        let sql = self.start_over(db, &format!("CASE WHEN {is_spent} THEN position END"));
        account.query(db, &sql, "AND position IS NOT NULL", &[]).map(drop)
    }

    fn start_over(&self, db: &Database, position: &str) -> String {
        format!(
            "UPDATE {} SET epoch = epoch + 1, position = {position}, loaded = 0, filtered = 0, \
             duplicates = 0, rejected = 0",
            db.dialect.table(&self.positions.name)
        )
    }

    /// Puts a lane somewhere else, and fences out whoever is loading it.
    pub fn move_to(
        &self,
        db: &mut Database,
        account: &Account,
        lane: &str,
        position: Position,
    ) -> Result<()> {
        let claimed = self.claim(db, account, &[lane])?.pop().ok_or_else(contested)?.state;
        let moved =
            LaneState { revision: claimed.revision + 1, position: Some(position), ..claimed };
        self.advance(db, account, [(lane, &moved)].into_iter())
    }

    pub fn forget(&self, db: &mut Database, account: &Account, lane: &str) -> Result<()> {
        let (table, param) = (db.dialect.table(&self.positions.name), db.dialect.param(3));
        account.query(
            db,
            &format!("DELETE FROM {table}"),
            &format!("AND lane = {param}"),
            &[lane],
        )?;
        Ok(())
    }

    fn select(&self, db: &Database) -> String {
        let table = db.dialect.table(&self.positions.name);
        format!("SELECT lane, {} FROM {table} AS p", STATE.join(", "))
    }

    fn keys(&self, account: &Account, lanes: &[&str]) -> Result<Entries<'_>> {
        let mut keys = Entries::new(&self.positions, &KEY)?;
        for lane in lanes {
            keys.push(&[&*account.job, &account.target, lane].map(Value::Text))?;
        }
        Ok(keys)
    }

    fn states<'a>(
        &self,
        account: &Account,
        lanes: impl Iterator<Item = (&'a str, &'a LaneState)>,
    ) -> Result<Entries<'_>> {
        let mut states = Entries::new(&self.positions, &[&KEY[..], &STATE[..]].concat())?;
        for (lane, LaneState { epoch, revision, position, counts }) in lanes {
            let position =
                position.as_ref().map(serde_json::to_string).transpose().map_err(damaged)?;
            states.push(&[
                Value::Text(&account.job),
                Value::Text(&account.target),
                Value::Text(lane),
                integer(*epoch),
                integer(*revision),
                position.as_deref().map_or(Value::Null, Value::Text),
                integer(counts.loaded),
                integer(counts.filtered),
                integer(counts.duplicates),
                integer(counts.rejected),
                Value::Instant(Timestamp::now()),
                Value::Int(FORMAT_VERSION),
            ])?;
        }
        Ok(states)
    }
}

fn stored_lane(row: Vec<Option<String>>) -> Result<StoredLane> {
    let mut cells = Cells::from(row);
    let (lane, epoch, revision) = (cells.text(), cells.number()?, cells.number()?);
    let position = cells.optional();
    let counts = Counts {
        loaded: cells.number()?,
        filtered: cells.number()?,
        duplicates: cells.number()?,
        rejected: cells.number()?,
    };
    let updated_at = cells.text();
    cells.require_known_version()?;
    let position = position.as_deref().map(serde_json::from_str).transpose().map_err(damaged)?;
    Ok(StoredLane { lane, state: LaneState { epoch, revision, position, counts }, updated_at })
}

/// Starting over reads the epochs again, which tells who now owns what.
fn contested() -> Error {
    Error::transient("another process is at work on the same input")
}

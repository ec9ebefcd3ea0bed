//! What jobs have stored in a database: their rejects and positions, to see, retry or drop.

mod replay;

use std::collections::BTreeMap;

use rowfeed_model::source::{PASSING_LANE, Position};
use rowfeed_model::target::{Access, Target};
use rowfeed_model::time::Zone;
use rowfeed_model::{Error, Result, Stop, nearest};

pub use replay::Amendments;

use crate::shape::TablePattern;
use crate::store::Database;
use crate::store::ledger::{Account, Ledger, REJECTS};
use crate::store::routing::without_spacing;
use crate::{Counts, Reject};

/// Which of a database's accounts are meant. What is left out matches all.
#[derive(Default)]
pub struct Selection {
    pub table: Option<String>,
    pub job: Option<String>,
}

pub struct Kept {
    db: Database,
    accounts: Vec<Held>,
}

struct Held {
    ledger: Ledger,
    account: Account,
    /// The table or template, with its schema.
    table: String,
}

pub struct LanePosition {
    pub table: String,
    pub job: String,
    pub lane: String,
    pub position: Position,
    pub counts: Counts,
    pub updated_at: String,
}

impl Kept {
    pub fn open(target: &dyn Target, selection: &Selection, stop: &Stop) -> Result<Self> {
        let mut db = Database::connect(target, Access::Existing, stop)?;
        let mut accounts = Vec::new();
        for found in db.connection.tables_named(REJECTS)? {
            let Some(ledger) = Ledger::find(&mut db, found.schema.as_deref())? else { continue };
            for account in ledger.accounts(&mut db)? {
                let table = match ledger.schema() {
                    Some(schema) if !account.table().contains('.') => {
                        format!("{schema}.{}", account.target)
                    }
                    _ => account.target.clone(),
                };
                accounts.push(Held { ledger: ledger.clone(), account, table });
            }
        }
        accounts.retain(|held| selection.job.as_ref().is_none_or(|job| *job == held.account.job));
        if let Some(table) = &selection.table {
            accounts = only_table(accounts, table, &target.label())?;
        }
        Ok(Self { db, accounts })
    }

    /// Calls `each` with the table and the reject, oldest first, for as long as it returns true.
    pub fn rejects(&mut self, mut each: impl FnMut(&str, &Reject) -> bool) -> Result<()> {
        for Held { ledger, account, table } in &self.accounts {
            let mut after = 0;
            while let page @ [.., last] = &ledger.page(&mut self.db, account, after)?[..] {
                if !page.iter().all(|reject| each(table, reject)) {
                    return Ok(());
                }
                after = last.id;
            }
        }
        Ok(())
    }

    pub fn count_rejects(&mut self) -> Result<u64> {
        self.accounts.iter().map(|it| it.ledger.count_rejects(&mut self.db, &it.account)).sum()
    }

    /// Drops the rejects, or only those with these ids. Returns how many there were.
    pub fn clear_rejects(&mut self, ids: Option<&[u64]>) -> Result<u64> {
        self.accounts.iter().map(|it| it.ledger.drop_rejects(&mut self.db, &it.account, ids)).sum()
    }

    pub fn positions(&mut self) -> Result<Vec<LanePosition>> {
        let each = self.accounts.iter().map(|held| held.positions(&mut self.db));
        Ok(each.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    /// Has the chosen lanes load from their start next time. Returns how many there were.
    /// A lane in `moves` goes to the position given there instead.
    pub fn reset_positions(
        &mut self,
        chosen: impl Fn(&LanePosition) -> bool,
        moves: &BTreeMap<String, Position>,
    ) -> Result<u64> {
        let mut reset = 0;
        self.db.begin()?;
        for held in &self.accounts {
            for stored in held.positions(&mut self.db)?.iter().filter(|it| chosen(it)) {
                let (Held { ledger, account, .. }, lane) = (held, &stored.lane);
                reset += match moves.get(lane) {
                    Some(to) => ledger.move_to(&mut self.db, account, lane, to.clone()).map(|()| 1),
                    None => ledger.reset(&mut self.db, account, Some(lane)),
                }?;
            }
        }
        self.db.commit()?;
        Ok(reset)
    }
}

impl Held {
    fn positions(&self, db: &mut Database) -> Result<Vec<LanePosition>> {
        let lanes = self.ledger.lanes(db, &self.account)?.into_iter();
        let positions =
            lanes.filter(|it| !it.lane.starts_with(PASSING_LANE)).filter_map(|stored| {
                Some(LanePosition {
                    table: self.table.clone(),
                    job: self.account.job.clone(),
                    lane: stored.lane,
                    position: stored.state.position?,
                    counts: stored.state.counts,
                    updated_at: stored.updated_at,
                })
            });
        Ok(positions.collect())
    }
}

/// The accounts of one table. A name without a schema must not fit tables in several.
fn only_table(accounts: Vec<Held>, typed: &str, database: &str) -> Result<Vec<Held>> {
    let TablePattern { schema, name, .. } = TablePattern::compile(typed, &Zone::default())?;
    let name = if name.contains('{') { without_spacing(&name) } else { name };
    let wanted = schema.map_or(name.clone(), |schema| format!("{schema}.{name}"));
    let base =
        |held: &Held| Account { job: String::new(), target: held.table.clone() }.table().to_owned();
    let mut tables: Vec<String> = accounts.iter().map(base).collect();
    tables.sort();
    tables.dedup();
    let bare = |table: &'_ String| {
        table.split_once('.').map_or(table.clone(), |(_, name)| name.to_owned())
    };
    let fits =
        |it: &&String| it.eq_ignore_ascii_case(&wanted) || bare(it).eq_ignore_ascii_case(&wanted);
    let fitting: Vec<&String> = tables.iter().filter(fits).collect();
    let table = match fitting[..] {
        _ if tables.contains(&wanted) => &wanted,
        [only] => only,
        [] => {
            let known: Vec<String> = tables.iter().map(bare).collect();
            let remedy = match nearest(&name, known.iter().map(String::as_str)) {
                _ if let Some(namer) = tables.iter().find(|it| it.contains('{')) => format!(
                    "what a block or a template routes is kept under it: try --table '{namer}'"
                ),
                Some(near) => format!("did you mean {near}?"),
                None => {
                    "`rowfeed positions show` lists what it has loaded; is --to right?".to_owned()
                }
            };
            let message = format!("rowfeed has kept nothing for {wanted} in {database}");
            return Err(Error::usage(message).remedy(remedy));
        }
        [first, ..] => {
            return Err(Error::usage(format!("several tables are called {wanted}"))
                .remedy(format!("name one in full, such as {first}")));
        }
    };
    Ok(accounts.into_iter().filter(|held| base(held) == *table).collect())
}

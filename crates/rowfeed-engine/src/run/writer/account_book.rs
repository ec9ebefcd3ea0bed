//! An output's account in the ledger of its database, whatever it writes there.

use foldhash::HashMap;
use rowfeed_model::{Error, Result};

use crate::run::lanes::Lanes;
use crate::store::Database;
use crate::store::ledger::{Account, LaneState, Ledger, POSITIONS};

pub struct AccountBook {
    /// Its database's place among the pipeline's targets.
    pub target: usize,
    pub ledger: Ledger,
    pub account: Account,
}

impl AccountBook {
    /// Creates the ledger if it is missing.
    pub fn open(
        db: &mut Database,
        target: usize,
        schema: Option<&str>,
        account: Account,
    ) -> Result<Self> {
        let ledger = Ledger::open(db, schema)?;
        db.commit()?;
        Ok(Self { target, ledger, account })
    }

    /// Waits for any commit of this run that is still under way, and reads the lanes. It leaves the
    /// transaction open.
    pub fn read(&self, db: &mut Database, run_id: &str) -> Result<HashMap<String, LaneState>> {
        db.lock(run_id)?;
        let stored = self.ledger.lanes(db, &self.account)?;
        Ok(stored.into_iter().map(|it| (it.lane, it.state)).collect())
    }

    /// Stops a first load of `what` whose positions are in another schema, which would double it.
    /// `target_in` gives what the output is called in that schema's ledger.
    pub fn check_no_other_ledger(
        &self,
        db: &mut Database,
        what: &str,
        target_in: impl Fn(Option<&str>) -> String,
    ) -> Result<()> {
        for other in db.connection.tables_named(POSITIONS)? {
            let schema = other.schema.as_deref();
            let account = Account { target: target_in(schema), ..self.account.clone() };
            if schema != self.ledger.schema() && account.has_positions_in(db, &other)? {
                let schema = schema.unwrap_or_default();
                return Err(Error::usage(format!("the positions of {what} are kept in {other}"))
                    .remedy(format!("pass --rowfeed-schema {schema}, as the earlier loads did")));
            }
        }
        Ok(())
    }

    pub fn claim(&self, db: &mut Database, new: &[&str], lanes: &mut Lanes) -> Result<()> {
        db.begin()?;
        let claimed = self.ledger.claim(db, &self.account, new)?;
        claimed.into_iter().for_each(|stored| lanes.claimed(stored.lane, stored.state));
        Ok(())
    }

    pub fn advance(&self, db: &mut Database, lanes: &Lanes) -> Result<()> {
        self.ledger.advance(db, &self.account, lanes.moved())
    }

    pub fn forget_passing(&self, db: &mut Database, lanes: &Lanes) -> Result<()> {
        lanes.passing().try_for_each(|lane| self.ledger.forget(db, &self.account, lane))
    }
}

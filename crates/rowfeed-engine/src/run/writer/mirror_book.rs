//! A mirror's dealings with the ledger in its database. It has positions, and never rejects.

use foldhash::HashMap;
use rowfeed_model::Result;

use super::account_book::AccountBook;
use crate::Counts;
use crate::mirror::{MIRROR_ACCOUNT, Mirror};
use crate::run::lanes::Lanes;
use crate::shape::Piece;
use crate::store::Database;
use crate::store::ledger::LaneState;

pub struct MirrorBook<'p> {
    pub own: AccountBook,
    pub mirror: Mirror<'p>,
}

impl<'p> MirrorBook<'p> {
    /// Also gives how its lanes stand.
    pub fn open(
        db: &mut Database,
        mirror: Mirror<'p>,
        run_id: &str,
    ) -> Result<(Self, HashMap<String, LaneState>)> {
        let schema = mirror.ledger_schema(db)?;
        let own = AccountBook::open(db, 0, schema.as_deref(), mirror.account())?;
        let stored = own.read(db, run_id)?;
        db.commit()?;
        if stored.values().all(|state| state.position.is_none()) {
            own.check_no_other_ledger(db, "the mirror", |_| MIRROR_ACCOUNT.to_owned())?;
        }
        Ok((Self { own, mirror }, stored))
    }

    /// Returns what to tell the user once this is committed.
    pub fn write(
        &mut self,
        db: &mut Database,
        pieces: &[Piece],
        lanes: &mut Lanes,
    ) -> Result<Vec<String>> {
        let chunks = || pieces.iter().map(|piece| &piece.chunk);
        for (chunk, loaded) in chunks().zip(self.mirror.apply(db, chunks())?) {
            let counts = Counts { loaded, ..Counts::default() };
            lanes.advance(&chunk.origin.lane, Some(&chunk.position), counts);
        }
        Ok(std::mem::take(&mut self.mirror.notes))
    }
}

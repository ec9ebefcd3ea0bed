//! Passes pgoutput's changes on to a mirror, having checked that they fit its tables.

use foldhash::HashMap;
use rowfeed_model::Result;

use super::super::bookmark::{Held, changed};
use super::super::pgoutput::{self, Message, Relation};
use super::super::stream::{Cutter, Translator};
use super::frames;

pub struct Changes {
    tables: HashMap<u32, Followed>,
    /// Where the commit of the transaction under way starts.
    commit: u64,
}

pub struct Followed {
    pub number: usize,
    pub held: Held,
    /// Its copy has the transactions that committed before this.
    pub copied_at: u64,
    /// How the shape in which its changes now come differs from the mirror's.
    pub misfit: Option<String>,
}

impl Changes {
    pub fn new(tables: impl Iterator<Item = Followed>) -> Self {
        Self { tables: tables.map(|table| (table.held.oid, table)).collect(), commit: 0 }
    }

    /// The number of a table, unless its changes are to be passed over.
    #[inline]
    fn number(&self, oid: u32) -> Result<Option<usize>> {
        match self.tables.get(&oid).filter(|table| self.commit >= table.copied_at) {
            Some(Followed { held, misfit: Some(misfit), .. }) => Err(changed(&held.name, misfit)),
            table => Ok(table.map(|table| table.number)),
        }
    }
}

impl Translator for Changes {
    fn translate(&mut self, _: u64, message: &[u8], out: &mut Cutter) -> Result<()> {
        match pgoutput::parse(message)? {
            Message::Row { table, change } => {
                if let Some(number) = self.number(table)? {
                    frames::write_change(number, change, out.record());
                }
            }
            Message::Begin { commit, .. } => self.commit = commit,
            Message::Commit { end } => out.commit(end),
            Message::Truncate(tables) => {
                for table in tables {
                    if let Some(number) = self.number(table)? {
                        frames::write(frames::TRUNCATE, number, &[], out.record());
                    }
                }
            }
            Message::Relation(relation) => {
                if let Some(table) = self.tables.get_mut(&relation.oid) {
                    table.misfit = misfit(&relation, &table.held);
                }
            }
            Message::Type { .. } | Message::Other => {}
        }
        Ok(())
    }
}

/// A relation may lack the mirror's last columns, which were added after it.
fn misfit(relation: &Relation, held: &Held) -> Option<String> {
    let mut columns = relation.columns.iter().enumerate();
    let stray = columns.find(|(place, column)| {
        held.columns.get(*place).is_none_or(|it| it.name != column.name || it.ty != column.ty)
    });
    if let Some((_, column)) = stray {
        return Some(format!(
            "its column {} was added, renamed or given another type",
            column.name
        ));
    }
    let identity: Vec<&String> =
        relation.columns.iter().filter(|it| it.is_identity).map(|it| &it.name).collect();
    let names_rows = match &held.key[..] {
        [] => identity.len() == relation.columns.len(),
        key => key.iter().all(|column| identity.contains(&column)),
    };
    // A partitioned table may leave the identity to its partitions.
    (!names_rows && !identity.is_empty()).then(|| "its key changed".to_owned())
}

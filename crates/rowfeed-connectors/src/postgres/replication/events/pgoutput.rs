//! Events from pgoutput's messages.

use foldhash::HashMap;
use rowfeed_model::Result;
use rowfeed_model::change::Datum;
use rowfeed_model::time::Timestamp;

use super::super::catalog::OWN_TABLES;
use super::super::pgoutput::{self, Message, Operation, Relation, RowChange, malformed};
use super::super::stream::{Cutter, EPOCH_SECONDS, Translator};
use super::{Events, Kind};

pub struct Pgoutput {
    events: Events,
    /// The types that the server has named, which are those that are not built in.
    types: HashMap<u32, Kind>,
    tables: HashMap<u32, Shape>,
}

struct Shape {
    relation: Relation,
    kinds: Vec<Kind>,
    /// An old row has values only in the identity's columns, unless none is marked.
    has_identity: bool,
}

impl Pgoutput {
    pub fn new(events: Events) -> Self {
        Self { events, types: HashMap::default(), tables: HashMap::default() }
    }

    /// Without a change to a row, the table was truncated.
    fn write(&mut self, table: u32, change: Option<RowChange<'_>>, out: &mut Cutter) -> Result<()> {
        let Shape { relation, kinds, has_identity } =
            self.tables.get(&table).ok_or_else(malformed)?;
        if OWN_TABLES.contains(&relation.name.as_str()) {
            return Ok(());
        }
        let mut columns = [(); 2].map(|()| relation.columns.iter().zip(kinds));
        let each = |is_new, datum| {
            let column = columns[usize::from(is_new)].next();
            match (column.filter(|(it, _)| is_new || it.is_identity || !has_identity), datum) {
                (Some((column, kind)), Datum::Text(text)) => {
                    kind.write(text, self.events.field(is_new, &column.name));
                }
                (Some((column, _)), Datum::Null) => {
                    self.events.field(is_new, &column.name).extend_from_slice(b"null");
                }
                _ => {}
            }
        };
        change.map_or(Ok(()), |change| change.each_datum(each))?;
        let op = match change.map(|change| change.operation) {
            Some(Operation::Insert) => "insert",
            Some(Operation::Update) => "update",
            Some(Operation::Delete) => "delete",
            None => "truncate",
        };
        self.events.finish(op, &relation.schema, &relation.name, out)
    }
}

impl Translator for Pgoutput {
    fn translate(&mut self, _: u64, message: &[u8], out: &mut Cutter) -> Result<()> {
        match pgoutput::parse(message)? {
            Message::Row { table, change } => self.write(table, Some(change), out)?,
            Message::Begin { commit, micros, xid } => {
                let nanos = (i128::from(EPOCH_SECONDS) * 1_000_000 + i128::from(micros)) * 1000;
                self.events.begin(commit, xid, Timestamp::from_nanos(nanos).ok_or_else(malformed)?);
            }
            Message::Commit { end } => out.commit(end),
            Message::Truncate(tables) => {
                tables.into_iter().try_for_each(|table| self.write(table, None, out))?;
            }
            Message::Type { oid, is_built_in, name } => {
                self.types.insert(oid, if is_built_in { Kind::named(name) } else { Kind::Text });
            }
            Message::Relation(relation) => {
                let kind = |oid| self.types.get(&oid).copied().unwrap_or_else(|| Kind::of(oid));
                let kinds = relation.columns.iter().map(|column| kind(column.ty.0)).collect();
                let has_identity = relation.columns.iter().any(|column| column.is_identity);
                self.tables.insert(relation.oid, Shape { relation, kinds, has_identity });
            }
            Message::Other => {}
        }
        Ok(())
    }
}

//! Events from wal2json's messages: one for each transaction in format 1, and each row in format 2.

use bumpalo::Bump;
use bumpalo::collections::Vec as BumpVec;
use rowfeed_model::time::iso;
use rowfeed_model::{Error, Flaw, Result, Value, json};

use super::super::pgoutput::malformed;
use super::super::session::Lsn;
use super::super::stream::{Cutter, Translator};
use super::{Events, Kind};

pub struct Wal2json {
    events: Events,
    arena: Bump,
}

impl Wal2json {
    /// The plugin's options without which its messages lack what events have.
    pub const OPTIONS: [(&str, &str); 7] = [
        ("include-xids", "1"),
        ("include-timestamp", "1"),
        ("include-lsn", "1"),
        ("include-schemas", "1"),
        ("include-type-oids", "1"),
        ("include-transaction", "1"),
        ("write-in-chunks", "0"),
    ];

    pub fn new(events: Events) -> Self {
        Self { events, arena: Bump::new() }
    }
}

impl Translator for Wal2json {
    fn translate(&mut self, lsn: u64, message: &[u8], out: &mut Cutter) -> Result<()> {
        self.arena.reset();
        let text = str::from_utf8(message).map_err(|_| {
            Error::fatal("wal2json wrote text that is not UTF-8")
                .remedy("use pgoutput, which converts from the database's encoding")
        })?;
        let mut reader = Reader { events: &mut self.events, arena: &self.arena, out };
        reader.message(lsn, Value::Json(text))
    }

    fn admit(&self, length: usize) -> Result<()> {
        super::admit(length)
    }
}

struct Reader<'a> {
    events: &'a mut Events,
    arena: &'a Bump,
    out: &'a mut Cutter,
}

impl<'a> Reader<'a> {
    fn message(&mut self, lsn: u64, message: Value<'a>) -> Result<()> {
        let keys = [
            "action",
            "change",
            "xid",
            "timestamp",
            "lsn",
            "nextlsn",
            "schema",
            "table",
            "identity",
            "columns",
        ];
        let [action, changes, xid, time, commit, end, schema, table, old, new] =
            self.pick(message, keys)?;
        let op = match action {
            Value::Text("I") => "insert",
            Value::Text("U") => "update",
            Value::Text("D") => "delete",
            Value::Text("T") => "truncate",
            Value::Text("B") => return self.begin(text(commit)?.parse::<Lsn>()?.0, xid, time),
            Value::Text("C") => {
                self.out.commit(lsn);
                return Ok(());
            }
            // A message that a session has written into the WAL for others changes no table.
            Value::Text(_) => return Ok(()),
            _ if matches!(xid, Value::Null) && matches!(changes, Value::Json(_)) => return Ok(()),
            _ => {
                // The message itself stands where its transaction began.
                let Lsn(end) = text(end)?.parse()?;
                self.begin(end, xid, time)?;
                self.list(changes)?.into_iter().try_for_each(|change| self.change(change))?;
                self.out.commit(end);
                return Ok(());
            }
        };
        for (is_new, row) in [(false, old), (true, new)] {
            for column in self.list(row)? {
                let [name, ty, value] = self.pick(column, ["name", "typeoid", "value"])?;
                self.field(is_new, name, ty, value)?;
            }
        }
        self.events.finish(op, text(schema)?, text(table)?, self.out)
    }

    /// One change of format 1.
    fn change(&mut self, change: Value<'a>) -> Result<()> {
        const NEW: [&str; 3] = ["columnnames", "columntypeoids", "columnvalues"];
        const OLD: [&str; 3] = ["keynames", "keytypeoids", "keyvalues"];
        let [op, schema, table, old] = self.pick(change, ["kind", "schema", "table", "oldkeys"])?;
        let Value::Text(op @ ("insert" | "update" | "delete")) = op else { return Ok(()) };
        for (is_new, row, keys) in [(false, old, OLD), (true, change, NEW)] {
            let [names, types, values] = self.pick(row, keys)?.map(|list| self.list(list));
            for ((name, ty), value) in names?.into_iter().zip(types?).zip(values?) {
                self.field(is_new, name, ty, value)?;
            }
        }
        self.events.finish(op, text(schema)?, text(table)?, self.out)
    }

    fn begin(&mut self, commit: u64, xid: Value<'_>, time: Value<'_>) -> Result<()> {
        let (Value::Int(xid), Some(Value::Instant(time))) = (xid, iso(text(time)?)) else {
            return Err(malformed());
        };
        self.events.begin(commit, xid as u32, time);
        Ok(())
    }

    fn field(&mut self, is_new: bool, name: Value, ty: Value, value: Value) -> Result<()> {
        let out = self.events.field(is_new, text(name)?);
        match (ty, value) {
            (Value::Int(oid), Value::Text(text)) => Kind::of(oid as u32).write(text, out),
            _ => json::write(value, out).map_err(unreadable)?,
        }
        Ok(())
    }

    /// The values of an object's keys. What is missing, be it the object, is NULL.
    fn pick<const N: usize>(&self, object: Value<'a>, keys: [&str; N]) -> Result<[Value<'a>; N]> {
        let mut values = [Value::Null; N];
        if let Value::Json(object) = object {
            let each = |key, value| {
                keys.iter().position(|it| *it == key).into_iter().for_each(|at| values[at] = value);
            };
            json::members(object, self.arena, each).map_err(unreadable)?;
        }
        Ok(values)
    }

    fn list(&self, array: Value<'a>) -> Result<BumpVec<'a, Value<'a>>> {
        let mut values = BumpVec::new_in(self.arena);
        if let Value::Json(array) = array {
            json::elements(array, self.arena, |value| values.push(value)).map_err(unreadable)?;
        }
        Ok(values)
    }
}

fn text(value: Value<'_>) -> Result<&str> {
    if let Value::Text(text) = value { Ok(text) } else { Err(malformed()) }
}

fn unreadable(flaw: Flaw) -> Error {
    Error::fatal(format!("cannot read a message of wal2json: {flaw}"))
}

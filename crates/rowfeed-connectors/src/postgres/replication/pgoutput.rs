//! The messages of pgoutput, in version 1 of its protocol and with values as text.

use rowfeed_model::change::Datum;
use rowfeed_model::{Error, Result};

pub enum Message<'a> {
    /// `commit` is where the transaction's commit record starts.
    Begin {
        commit: u64,
        micros: i64,
        xid: u32,
    },
    Commit {
        end: u64,
    },
    Relation(Relation),
    /// A type that is not built in. A domain has the name of its base type.
    Type {
        oid: u32,
        is_built_in: bool,
        name: &'a str,
    },
    Row {
        table: u32,
        change: RowChange<'a>,
    },
    Truncate(Vec<u32>),
    Other,
}

/// The shape that a table has in the changes that follow.
pub struct Relation {
    pub oid: u32,
    pub schema: String,
    pub name: String,
    pub columns: Vec<RelationColumn>,
}

pub struct RelationColumn {
    pub name: String,
    pub ty: (u32, i32),
    pub is_identity: bool,
}

#[derive(Clone, Copy)]
pub struct RowChange<'a> {
    pub operation: Operation,
    /// One row or two, each after a letter that says which it is.
    pub rows: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Insert,
    Update,
    Delete,
}

pub const NEW_ROW: u8 = b'N';

pub fn malformed() -> Error {
    Error::fatal("the source sent a message that rowfeed cannot read")
}

pub fn parse(message: &[u8]) -> Result<Message<'_>> {
    Cursor(message).message().ok_or_else(malformed)
}

impl<'a> RowChange<'a> {
    /// Gives each datum of the old row and then of the new one, with whether it is the new one's.
    #[inline]
    pub fn each_datum(self, mut each: impl FnMut(bool, Datum<'a>)) -> Result<()> {
        let mut rest = Cursor(self.rows);
        let mut read = || {
            while let Some([row]) = rest.array() {
                for _ in 0..u16::from_be_bytes(rest.array()?) {
                    each(row == NEW_ROW, rest.datum()?);
                }
            }
            Some(())
        };
        read().ok_or_else(malformed)
    }
}

/// What is left to read of a message.
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (array, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*array)
    }

    #[inline]
    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_be_bytes)
    }

    /// Bytes after their length.
    #[inline]
    pub fn counted(&mut self) -> Option<&'a [u8]> {
        let length = self.u32()? as usize;
        self.0.split_off(..length)
    }

    fn name(&mut self) -> Option<&'a str> {
        let name = self.0.split_off(..memchr::memchr(0, self.0)?)?;
        self.array::<1>()?;
        str::from_utf8(name).ok()
    }

    #[inline]
    fn datum(&mut self) -> Option<Datum<'a>> {
        match self.array()? {
            [b't'] => str::from_utf8(self.counted()?).ok().map(Datum::Text),
            [b'n'] => Some(Datum::Null),
            [b'u'] => Some(Datum::Unchanged),
            _ => None,
        }
    }

    fn message(&mut self) -> Option<Message<'a>> {
        let [kind] = self.array()?;
        Some(match kind {
            b'I' => self.row(Operation::Insert)?,
            b'U' => self.row(Operation::Update)?,
            b'D' => self.row(Operation::Delete)?,
            b'B' => Message::Begin {
                commit: self.u64()?,
                micros: self.u64()?.cast_signed(),
                xid: self.u32()?,
            },
            b'C' => {
                let (_flags, _start) = (self.array::<1>()?, self.u64()?);
                Message::Commit { end: self.u64()? }
            }
            b'R' => Message::Relation(self.relation()?),
            b'Y' => Message::Type {
                oid: self.u32()?,
                is_built_in: self.name()?.is_empty(),
                name: self.name()?,
            },
            b'T' => {
                let (count, _options) = (self.u32()?, self.array::<1>()?);
                Message::Truncate((0..count).map(|_| self.u32()).collect::<Option<_>>()?)
            }
            // A transaction's origin, and what a session has written into the WAL for others.
            b'O' | b'M' => Message::Other,
            _ => return None,
        })
    }

    fn row(&mut self, operation: Operation) -> Option<Message<'a>> {
        Some(Message::Row { table: self.u32()?, change: RowChange { operation, rows: self.0 } })
    }

    fn relation(&mut self) -> Option<Relation> {
        let (oid, schema, name) = (self.u32()?, self.name()?.to_owned(), self.name()?.to_owned());
        let (_identity, count) = (self.array::<1>()?, u16::from_be_bytes(self.array()?));
        let column = |_| {
            Some(RelationColumn {
                is_identity: self.array::<1>()?[0] & 1 == 1,
                name: self.name()?.to_owned(),
                ty: (self.u32()?, self.u32()?.cast_signed()),
            })
        };
        Some(Relation {
            oid,
            schema,
            name,
            columns: (0..count).map(column).collect::<Option<_>>()?,
        })
    }
}

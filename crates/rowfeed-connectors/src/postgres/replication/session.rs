//! A session with the source, set up so that values come as exact text that any server can read.

use std::fmt;
use std::str::FromStr;

pub use postgres_protocol::escape::{escape_identifier as quote, escape_literal as literal};
use rowfeed_model::{Error, ErrorKind, Result, Stop};
use serde::de::DeserializeOwned;

use crate::postgres::client::{Client, ClientError, Outflow, Settings};
use crate::postgres::errors;

/// Of these, a server takes those that it knows. A copy may last hours, and must not be cut short
/// by a timeout or thinned by a row security policy.
const SET_UP: &str = "
    SELECT pg_catalog.set_config(name, value, false) FROM (VALUES
        ('search_path', 'pg_catalog'), ('DateStyle', 'ISO, YMD'), ('IntervalStyle', 'postgres'),
        ('TimeZone', 'UTC'), ('extra_float_digits', '3'), ('bytea_output', 'hex'),
        ('lc_monetary', 'C'), ('row_security', 'off'), ('jit', 'off'),
        ('statement_timeout', '0'), ('lock_timeout', '0'), ('transaction_timeout', '0'),
        ('idle_in_transaction_session_timeout', '0'), ('idle_session_timeout', '0')
    ) AS wanted (name, value) WHERE pg_catalog.current_setting(name, true) IS NOT NULL";

/// A place in the write-ahead log.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lsn(pub u64);

impl fmt::Display for Lsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:X}/{:X}", self.0 >> 32, self.0 as u32)
    }
}

impl FromStr for Lsn {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let half = |half| u32::from_str_radix(half, 16).ok().map(u64::from);
        let lsn = text.split_once('/').and_then(|(high, low)| Some(half(high)? << 32 | half(low)?));
        lsn.map(Self).ok_or_else(|| Error::fatal(format!("{text:?} is not a WAL position")))
    }
}

pub struct Session(Client);

impl Session {
    pub fn open(settings: &Settings, stop: &Stop) -> Result<Self> {
        let mut session = Self::plain(settings, stop)?;
        session.run(SET_UP)?;
        Ok(session)
    }

    /// One whose settings are left as they are.
    pub fn plain(settings: &Settings, stop: &Stop) -> Result<Self> {
        Client::connect(settings, stop).map(Self).map_err(in_source)
    }

    pub fn run(&mut self, sql: &str) -> Result<()> {
        self.0.batch(sql).map_err(classify)
    }

    /// The last statement's first row, with NULL as empty text.
    pub fn row(&mut self, sql: &str) -> Result<Vec<String>> {
        let row = self.0.simple_query(sql).map_err(classify)?.rows.into_iter().next();
        Ok(row.into_iter().flatten().map(Option::unwrap_or_default).collect())
    }

    /// The rows of a query, whose columns are named as `T`'s fields are.
    pub fn select<T: DeserializeOwned>(&mut self, sql: &str) -> Result<Vec<T>> {
        let sql = format!("SELECT row_to_json(answer) FROM ({sql}\n) AS answer");
        let rows = self.0.simple_query(&sql).map_err(classify)?.rows.into_iter();
        let rows = rows.flatten().flatten().map(|json| serde_json::from_str(&json));
        rows.collect::<serde_json::Result<_>>()
            .map_err(|error| Error::fatal(format!("cannot read the source's catalog: {error}")))
    }

    pub fn outflow(&mut self, sql: &str) -> Result<Outflow<'_>> {
        self.0.outflow(sql).map_err(classify)
    }
}

pub fn classify(error: ClientError) -> Error {
    // Until the server notices that a process has gone, it holds its slot, or may yet create it.
    let is_in_use =
        matches!(&error, ClientError::Server(it) if matches!(&*it.code, "55006" | "42710"));
    let hint = match &error {
        ClientError::Server(error) => error.hint.clone(),
        ClientError::Other(_) => None,
    };
    let error = errors::classify(error).not_a_rows();
    let kind = if is_in_use { ErrorKind::Transient } else { error.kind };
    in_source(Error { kind, message: error.message, remedy: hint.or(error.remedy) })
}

/// The target may be PostgreSQL too.
fn in_source(error: Error) -> Error {
    if error.kind == ErrorKind::Stopped { error } else { error.context("the source") }
}

/// An array of table or type ids, in SQL.
pub fn oids(oids: impl IntoIterator<Item = u32>) -> String {
    let oids: Vec<String> = oids.into_iter().map(|oid| oid.to_string()).collect();
    format!("'{{{}}}'::oid[]", oids.join(","))
}

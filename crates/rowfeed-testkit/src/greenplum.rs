//! A stand-in for Greenplum, which cannot be installed: PostgreSQL behind a relay.
//!
//! The relay announces Greenplum, takes out the words that only Greenplum knows, and records each
//! statement. Dropping it fails the test if Greenplum would have refused or misread one. It shows
//! nothing of segments, or of Greenplum's planners.

use std::io::{self, BufReader, BufWriter, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};
use std::thread;

use crate::Database;
use crate::relay::{Passage, Relay, read_message};

/// What PostgreSQL 9.5 takes, and Greenplum 6 does not.
const MISSING_IN_6: [&str; 24] = [
    "on conflict",
    "index if not exists",
    "skip locked",
    "set logged",
    "tablesample",
    "grouping sets",
    "to_jsonb",
    "jsonb_build_",
    "jsonb_agg",
    "jsonb_object",
    "jsonb_set",
    "jsonb_pretty",
    "_strip_nulls",
    "array_position",
    "regnamespace",
    "regrole",
    "row_security",
    "currval",
    "lastval",
    "prepare transaction",
    "create trigger",
    "as (insert",
    "as (update",
    "as (delete",
];
const TLS_REQUEST: &[u8] = b"\0\0\0\x08\x04\xd2\x16\x2f";
const HEAP: &str = " WITH (appendonly = false)";

pub struct Greenplum {
    relay: Relay,
    disguise: Disguise,
}

#[derive(Clone)]
struct Disguise {
    postgres_version: &'static str,
    statements: Arc<Mutex<Vec<String>>>,
}

impl Greenplum {
    /// The releases of PostgreSQL that Greenplum's are built on.
    pub const V5: &str = "8.3.23";
    pub const V6: &str = "9.4.26";
    pub const V7: &str = "12.12";

    pub fn start(database: &Database, postgres_version: &'static str) -> Self {
        let disguise = Disguise { postgres_version, statements: Arc::default() };
        let shared = disguise.clone();
        Self { relay: Relay::start(database, move || shared.clone()), disguise }
    }

    pub fn url(&self) -> String {
        self.relay.front.url()
    }

    /// All that has been sent, as it was sent.
    pub fn statements(&self) -> Vec<String> {
        self.disguise.statements.lock().unwrap().clone()
    }
}

impl Drop for Greenplum {
    fn drop(&mut self) {
        for sql in self.statements().iter().filter(|_| !thread::panicking()) {
            if let Some(fault) = fault(&sql.to_lowercase(), self.disguise.postgres_version) {
                panic!("not for Greenplum: {fault}\nin: {sql}");
            }
        }
    }
}

fn fault(sql: &str, postgres_version: &str) -> Option<&'static str> {
    let has = |words| sql.contains(words);
    if sql.starts_with("create table") && !has(" distributed ") && !has("(like ") {
        return Some("a table without a distribution");
    }
    if sql.starts_with("create table") && has("primary key") && !has("false) distributed by") {
        return Some("a key on a table that may be append-optimized or spread at random");
    }
    if has(".ctid") && !has(".gp_segment_id") {
        return Some("ctid without gp_segment_id");
    }
    MISSING_IN_6.into_iter().find(|words| postgres_version == Greenplum::V6 && has(words))
}

fn for_postgres(sql: &str) -> String {
    let end = sql.find(HEAP).or_else(|| sql.find(" DISTRIBUTED ")).unwrap_or(sql.len());
    // All rows are in one segment.
    sql[..end].replace("t.gp_segment_id AS gp_segment_id,", "").replace("gp_segment_id,", "0,")
}

impl Passage for Disguise {
    fn requests(&self, mut client: &TcpStream, mut server: &TcpStream) -> io::Result<()> {
        let mut startup = read_message(client, 0)?;
        if startup == TLS_REQUEST {
            client.write_all(b"N")?;
            startup = read_message(client, 0)?;
        }
        server.write_all(&startup)?;
        pass(client, server, |message| {
            // A Parse message starts with the statement's empty name.
            let start = match message[0] {
                b'Q' => 5,
                b'P' => 6,
                _ => return message,
            };
            let end = start + message[start..].iter().position(|&byte| byte == 0).unwrap();
            let sql = str::from_utf8(&message[start..end]).unwrap();
            self.statements.lock().unwrap().push(sql.to_owned());
            framed(message[0], &[&message[5..start], for_postgres(sql).as_bytes(), &message[end..]])
        })
    }

    fn replies(&self, server: &TcpStream, client: &TcpStream) -> io::Result<()> {
        pass(server, client, |message| {
            if message[0] != b'S' || !message[5..].starts_with(b"server_version\0") {
                return message;
            }
            let version = [b"server_version\0", self.postgres_version.as_bytes(), b"\0"];
            [framed(b'S', &version), framed(b'S', &[b"gp_server_version\0stand-in\0"])].concat()
        })
    }
}

fn pass(from: &TcpStream, to: &TcpStream, change: impl Fn(Vec<u8>) -> Vec<u8>) -> io::Result<()> {
    let (mut from, mut to) = (BufReader::new(from), BufWriter::new(to));
    loop {
        to.write_all(&change(read_message(&mut from, 1)?))?;
        // Nothing is held back while the next message is awaited.
        let length = from.buffer().get(1..5).map(|it| u32::from_be_bytes(it.try_into().unwrap()));
        if length.is_none_or(|length| from.buffer().len() <= length as usize) {
            to.flush()?;
        }
    }
}

fn framed(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), &body].concat()
}

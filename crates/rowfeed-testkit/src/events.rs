//! The "events" workload: web-log records of ten fields, about 205 bytes each as JSON.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use jiff::Timestamp;
use rmp::encode;

/// The columns of a table for events, in SQL that PostgreSQL and SQLite both take.
pub const COLUMNS: &str = "id bigint, created_at timestamptz, user_id int, host text, path text, \
     status smallint, bytes int, latency float8, cached bool, agent text";
/// Events fall at random on the first so many days of January 2027.
pub const DAYS: i64 = 30;
/// What stands before and after the rows of a binary COPY.
pub const COPY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
pub const COPY_TRAILER: &[u8] = b"\xff\xff";

const START_MILLIS: i64 = 1_798_761_600_000;
/// PostgreSQL counts time from 2000.
const POSTGRES_EPOCH_MILLIS: i64 = 946_684_800_000;
const SECTIONS: [&str; 6] = ["items", "users", "search", "orders", "static/img", "api/v2/cart"];
const STATUSES: [i16; 10] = [200, 200, 200, 200, 200, 200, 301, 304, 404, 500];
const AGENTS: [&str; 5] =
    ["Mozilla/5.0 (X11)", "Mozilla/5.0 (iPad)", "curl/8.5.0", "Googlebot/2.1", "okhttp/4.12"];

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub id: i64,
    pub created_at: Timestamp,
    pub user_id: i32,
    pub host: String,
    pub path: String,
    pub status: i16,
    pub bytes: i32,
    pub latency: f64,
    pub cached: bool,
    pub agent: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    JsonLines,
    /// With a header.
    Csv,
    /// A sequence of maps.
    Msgpack,
    /// The input of PostgreSQL's `COPY … (FORMAT binary)`.
    BinaryCopy,
}

impl Event {
    /// The same `seed` and `id` always give the same event.
    pub fn new(seed: u64, id: i64) -> Self {
        let mut random = fastrand::Rng::with_seed((seed << 40) ^ id.cast_unsigned());
        let millis = START_MILLIS + random.i64(0..DAYS * 86_400_000);
        Self {
            id,
            created_at: Timestamp::from_millisecond(millis).unwrap(),
            user_id: random.i32(1..100_000),
            host: format!("web{:02}.example.com", random.u8(1..=40)),
            path: format!("/{}/{}", random.choice(SECTIONS).unwrap(), random.u32(..1_000_000)),
            status: random.choice(STATUSES).unwrap(),
            bytes: random.i32(100..100_000),
            latency: f64::from(random.u32(1..500_000)) / 1000.0,
            cached: random.bool(),
            agent: random.choice(AGENTS).unwrap(),
        }
    }

    /// Writes one record. No text here needs quoting or escaping.
    pub fn write(&self, encoding: Encoding, out: &mut impl Write) -> io::Result<()> {
        let Self { id, created_at, user_id, host, path, status, bytes, latency, cached, agent } =
            self;
        match encoding {
            Encoding::JsonLines => {
                write!(out, r#"{{"id":{id},"created_at":"{created_at:.3}","user_id":{user_id},"#)?;
                write!(out, r#""host":"{host}","path":"{path}","status":{status},"#)?;
                write!(out, r#""bytes":{bytes},"latency":{latency:?},"cached":{cached},"#)?;
                writeln!(out, r#""agent":"{agent}"}}"#)
            }
            Encoding::Csv => {
                write!(out, "{id},{created_at:.3},{user_id},{host},{path},{status},{bytes},")?;
                writeln!(out, "{latency:?},{cached},{agent}")
            }
            Encoding::Msgpack => self.write_msgpack(out),
            Encoding::BinaryCopy => self.write_copy(out),
        }
    }

    fn write_msgpack<W: Write>(&self, out: &mut W) -> io::Result<()> {
        fn key<'a, W: Write>(out: &'a mut W, name: &str) -> io::Result<&'a mut W> {
            encode::write_str(out, name)?;
            Ok(out)
        }
        encode::write_map_len(out, 10)?;
        encode::write_sint(key(out, "id")?, self.id)?;
        encode::write_str(key(out, "created_at")?, &format!("{:.3}", self.created_at))?;
        encode::write_sint(key(out, "user_id")?, self.user_id.into())?;
        encode::write_str(key(out, "host")?, &self.host)?;
        encode::write_str(key(out, "path")?, &self.path)?;
        encode::write_sint(key(out, "status")?, self.status.into())?;
        encode::write_sint(key(out, "bytes")?, self.bytes.into())?;
        encode::write_f64(key(out, "latency")?, self.latency)?;
        encode::write_bool(key(out, "cached")?, self.cached)?;
        Ok(encode::write_str(key(out, "agent")?, self.agent)?)
    }

    fn write_copy(&self, out: &mut impl Write) -> io::Result<()> {
        let micros = (self.created_at.as_millisecond() - POSTGRES_EPOCH_MILLIS) * 1000;
        let fields: [&[u8]; 10] = [
            &self.id.to_be_bytes(),
            &micros.to_be_bytes(),
            &self.user_id.to_be_bytes(),
            self.host.as_bytes(),
            self.path.as_bytes(),
            &self.status.to_be_bytes(),
            &self.bytes.to_be_bytes(),
            &self.latency.to_be_bytes(),
            &[self.cached.into()],
            self.agent.as_bytes(),
        ];
        out.write_all(&10_i16.to_be_bytes())?;
        fields.iter().try_for_each(|field| {
            out.write_all(&(field.len() as i32).to_be_bytes())?;
            out.write_all(field)
        })
    }
}

/// Streams `events` into a new file.
pub fn write_file(path: &Path, encoding: Encoding, events: impl Iterator<Item = Event>) {
    let (header, trailer): (&[u8], &[u8]) = match encoding {
        Encoding::Csv => {
            (b"id,created_at,user_id,host,path,status,bytes,latency,cached,agent\n", b"")
        }
        Encoding::BinaryCopy => (COPY_HEADER, COPY_TRAILER),
        Encoding::JsonLines | Encoding::Msgpack => (b"", b""),
    };
    let mut out = BufWriter::with_capacity(1 << 20, File::create(path).unwrap());
    out.write_all(header).unwrap();
    events.for_each(|event| event.write(encoding, &mut out).unwrap());
    out.write_all(trailer).unwrap();
    out.flush().unwrap();
}

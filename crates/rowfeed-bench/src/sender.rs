//! Senders. Each encodes all its requests beforehand, and checks every answer.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::net::TcpStream;
use std::thread;

use rowfeed_testkit::forward::{ack, array, event_time, msgpack, packed};
use serde_json::json;

use crate::Result;

const TAG: &str = "events";
/// About a megabyte.
const CHUNK_RECORDS: usize = 5000;
const HTTP_RECORDS: usize = 1000;
pub const HTTP_CONNECTIONS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Sender {
    /// PackedForward chunks with acks, pipelined on one connection.
    Chunks,
    /// The same, but each record is a message with an ack of its own.
    Singles,
    /// Such messages, at a steady rate.
    Paced,
    /// Batches of JSON lines. Each keep-alive connection has one request under way.
    Http,
}

pub struct Request {
    pub bytes: Vec<u8>,
    /// The answer to a forward message.
    ack: Vec<u8>,
}

impl Sender {
    pub fn encode(self, records: Vec<Vec<u8>>) -> Vec<Request> {
        let time = || event_time(1_800_000_000, 123_456_789);
        let size = match self {
            Self::Chunks => CHUNK_RECORDS,
            Self::Singles | Self::Paced => 1,
            Self::Http => HTTP_RECORDS,
        };
        let request = |(number, records): (usize, &[Vec<u8>])| {
            let chunk = format!("{number:024}");
            let options = json!({ "chunk": chunk });
            let bytes = match self {
                Self::Chunks => {
                    let entries = records.iter().flat_map(|it| array(&[time(), it.clone()]));
                    packed(TAG, &entries.collect::<Vec<_>>(), &options)
                }
                Self::Singles | Self::Paced => {
                    array(&[msgpack(&json!(TAG)), time(), records.concat(), msgpack(&options)])
                }
                Self::Http => post(&records.concat()),
            };
            Request { bytes, ack: ack(&chunk) }
        };
        records.chunks(size).enumerate().map(request).collect()
    }

    /// Returns once every request is answered.
    pub fn send(self, port: u16, requests: &[Request]) -> Result<()> {
        let connect = || {
            let stream = TcpStream::connect(("127.0.0.1", port))?;
            stream.set_nodelay(true).map(|()| stream)
        };
        if self != Self::Http {
            return Ok(pipeline(&connect()?, requests)?);
        }
        thread::scope(|scope| {
            let share = |first| requests.iter().skip(first).step_by(HTTP_CONNECTIONS);
            let start = |first| scope.spawn(move || take_turns(&connect()?, share(first)));
            let senders: Vec<_> = (0..HTTP_CONNECTIONS).map(start).collect();
            senders
                .into_iter()
                .try_for_each(|it| Ok(it.join().map_err(|_| "a sender panicked")??))
        })
    }
}

fn pipeline(stream: &TcpStream, requests: &[Request]) -> io::Result<()> {
    thread::scope(|scope| {
        // If writing fails, so does reading.
        scope.spawn(|| {
            let mut out = BufWriter::with_capacity(64 << 10, stream);
            requests.iter().try_for_each(|it| out.write_all(&it.bytes)).and_then(|()| out.flush())
        });
        let (mut acks, mut ack) = (BufReader::with_capacity(64 << 10, stream), Vec::new());
        requests.iter().try_for_each(|request| {
            ack.resize(request.ack.len(), 0);
            acks.read_exact(&mut ack)?;
            (ack == request.ack).then_some(()).ok_or_else(|| io::Error::other("a wrong ack came"))
        })
    })
}

fn take_turns<'a>(
    mut stream: &TcpStream,
    mut requests: impl Iterator<Item = &'a Request>,
) -> io::Result<()> {
    let mut answers = BufReader::new(stream);
    requests.try_for_each(|request| {
        stream.write_all(&request.bytes)?;
        let status = read_http(&mut answers)?;
        if status.starts_with("HTTP/1.1 2") { Ok(()) } else { Err(io::Error::other(status)) }
    })
}

fn post(body: &[u8]) -> Vec<u8> {
    let head = format!(
        "POST /{TAG} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/x-ndjson\r\n\
         Content-Length: {}\r\n\r\n",
        body.len()
    );
    [head.as_bytes(), body].concat()
}

/// Reads a request or an answer, and gives its first line.
pub fn read_http(from: &mut impl BufRead) -> io::Result<String> {
    let mut lines = from.lines();
    let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
    let mut length = 0;
    for line in lines {
        match line?.to_lowercase().split_once(':') {
            Some(("content-length", it)) => length = it.trim().parse().map_err(io::Error::other)?,
            Some(_) => {}
            None => break,
        }
    }
    io::copy(&mut from.take(length), &mut io::sink()).map(|_| first)
}

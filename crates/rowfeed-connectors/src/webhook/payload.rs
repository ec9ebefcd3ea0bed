//! From a request's body to the bytes that hold its records: compression, forms and formats.

use std::io::Read;

use flate2::read::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use memchr::memmem;
use percent_encoding::percent_decode;
use rowfeed_model::excerpt;
use rowfeed_model::job::Format;

use super::http::{Failure, Request, STEP_BYTES, Status, make_room, too_large};
use crate::listen::Connection;

const RECORD_FIELDS: [(&str, Format); 3] =
    [("msgpack", Format::Msgpack), ("json", Format::Json), ("ndjson", Format::Json)];

pub struct Payload {
    pub bytes: Vec<u8>,
    pub format: Format,
    /// The `time` parameter.
    pub time: Option<Vec<u8>>,
}

impl Payload {
    /// The records are the body itself.
    pub fn plain(request: &Request, body: Vec<u8>) -> Self {
        let kind = content_type(request);
        // Text starts with ASCII or a byte order mark, and a msgpack container with neither.
        let looks_packed = matches!(body.first(), Some(0x80..=0x9f | 0xdc..=0xdf));
        let is_packed = kind.contains("msgpack") || (looks_packed && !kind.contains("json"));
        let format = if is_packed { Format::Msgpack } else { Format::Json };
        Self { bytes: body, format, time: None }
    }

    /// The records are in a field of the form or the query, or else are the body itself.
    pub fn of_form(request: &Request, body: Vec<u8>) -> Self {
        let kind = content_type(request);
        let has_fields = body.first().is_some_and(u8::is_ascii_alphabetic)
            && matches!(&*kind, "" | "application/x-www-form-urlencoded");
        let boundary = request.header("content-type").and_then(|it| it.split_once("boundary="));
        let field = |name: &str| {
            let in_body = match boundary {
                Some((_, boundary)) if kind == "multipart/form-data" => part(&body, boundary, name),
                _ => has_fields.then(|| encoded_field(&body, name)).flatten(),
            };
            in_body.or_else(|| encoded_field(request.query.as_bytes(), name))
        };
        let time = field("time");
        match RECORD_FIELDS.iter().find_map(|&(name, format)| Some((field(name)?, format))) {
            Some((bytes, format)) => Self { bytes, format, time },
            None => Self { time, ..Self::plain(request, body) },
        }
    }
}

/// Undoes the request's `Content-Encoding`.
pub fn expand(
    request: &Request,
    body: Vec<u8>,
    limit: usize,
    connection: &mut Connection,
) -> Result<Vec<u8>, Failure> {
    let coding = request.header("content-encoding").unwrap_or_default().to_ascii_lowercase();
    let mut decoder: Box<dyn Read> = match (&*coding, &body[..]) {
        ("gzip" | "x-gzip", body) | ("", body @ [0x1f, 0x8b, ..]) => {
            Box::new(MultiGzDecoder::new(body))
        }
        ("deflate", body) if has_zlib_header(body) => Box::new(ZlibDecoder::new(body)),
        // Some senders leave the wrapper out.
        ("deflate", body) => Box::new(DeflateDecoder::new(body)),
        ("" | "identity", _) => return Ok(body),
        (other, _) => {
            let cause = format!("Content-Encoding {:?} is not gzip or deflate", excerpt(other));
            return Err(Status::UNSUPPORTED.because(cause));
        }
    };
    let mut expanded = Vec::new();
    loop {
        make_room(&mut expanded, STEP_BYTES);
        let read = (&mut decoder).take(STEP_BYTES as u64).read_to_end(&mut expanded);
        let read = read.map_err(|error| {
            Status::BAD_REQUEST.because(format!("the body cannot be decompressed: {error}"))
        })?;
        if expanded.len() > limit {
            return Err(too_large("the body expands to", limit, "max_expanded_bytes"));
        } else if read < STEP_BYTES {
            return Ok(expanded);
        }
        connection.hold(body.len() + expanded.len() + STEP_BYTES);
    }
}

fn has_zlib_header(body: &[u8]) -> bool {
    body.first_chunk().is_some_and(|&it| it[0] & 0x0f == 8 && u16::from_be_bytes(it) % 31 == 0)
}

/// In lower case, without parameters.
fn content_type(request: &Request) -> String {
    let header = request.header("content-type").unwrap_or_default();
    header.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

fn encoded_field(form: &[u8], name: &str) -> Option<Vec<u8>> {
    let mut pairs = form.split(|&byte| byte == b'&');
    let value = pairs.find_map(|pair| pair.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
    let mut decoded = Vec::with_capacity(value.len());
    for word in value.split(|&byte| byte == b'+') {
        decoded.extend(percent_decode(word).chain(*b" "));
    }
    decoded.pop();
    Some(decoded)
}

fn part(form: &[u8], boundary: &str, name: &str) -> Option<Vec<u8>> {
    let delimiter = format!("\r\n--{}", boundary.split(';').next()?.trim_matches([' ', '"']));
    let (label, mut start) = (format!(" name=\"{name}\""), 0);
    memmem::find_iter(form, &delimiter).find_map(|end| {
        let part = form.get(std::mem::replace(&mut start, end + delimiter.len())..end)?;
        let (headers, content) = part.split_at(memmem::find(part, b"\r\n\r\n")? + 4);
        memmem::find(headers, label.as_bytes()).map(|_| content.to_vec())
    })
}

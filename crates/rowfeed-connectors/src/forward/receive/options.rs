//! A message's options: how its entries are compressed, and what its chunk id is worth.

use std::io::{self, Read};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::bufread::MultiGzDecoder;
use rowfeed_format::{Item, Items};
use sha2::{Digest, Sha512};

use super::message::Hold;
use crate::forward::quoted;
use crate::forward::wire::{self, NIL};

/// How much is expanded between two looks at the limits.
const STEP: u64 = 256 << 10;

/// Each is one msgpack value, as it was sent.
#[derive(Default)]
pub struct Options<'a> {
    pub chunk: Option<&'a [u8]>,
    compressed: Option<&'a [u8]>,
    /// Only Fluent Bit sends this.
    signal: Option<&'a [u8]>,
}

impl<'a> Options<'a> {
    /// `map` is empty if the message has no options.
    #[inline]
    pub fn read(map: &'a [u8]) -> Result<Self, String> {
        let mut options = Self::default();
        if map.is_empty() || map == NIL {
            return Ok(options);
        }
        for (key, value) in wire::members(map).ok_or("a message's options are not a map")? {
            let option = match wire::bytes(key) {
                Some(b"chunk") => &mut options.chunk,
                Some(b"compressed") => &mut options.compressed,
                Some(b"fluent_signal") => &mut options.signal,
                _ => continue,
            };
            *option = (value != NIL).then_some(value);
        }
        Ok(options)
    }

    /// False for Fluent Bit's metrics and traces, which are not made of entries.
    pub fn is_log(&self) -> bool {
        !matches!(self.signal.map(|signal| Items(signal).read()), Some(Ok(Item::Int(1..))))
    }

    pub fn is_compressed(&self) -> bool {
        self.compressed.is_some_and(|name| wire::bytes(name) != Some(b"text"))
    }

    /// Reads every member of a compressed payload.
    pub fn expand(&self, payload: &[u8], limit: usize, hold: Hold) -> Result<Vec<u8>, String> {
        let mut entries = Vec::new();
        let mut read = |from: &mut dyn Read| -> io::Result<usize> {
            while from.take(STEP).read_to_end(&mut entries)? as u64 == STEP
                && entries.len() <= limit
            {
                hold(entries.len());
            }
            Ok(entries.len())
        };
        let name = self.compressed.and_then(wire::bytes).unwrap_or_default();
        let length = match name {
            b"gzip" | b"zstd" if payload.is_empty() => Ok(0),
            b"gzip" => read(&mut MultiGzDecoder::new(payload)),
            b"zstd" => zstd::Decoder::with_buffer(payload).and_then(|mut zstd| read(&mut zstd)),
            _ => return Err(format!("compression {} is neither gzip nor zstd", quoted(name))),
        };
        match length {
            Ok(length) if length > limit => Err(too_expanded(limit)),
            Ok(_) => Ok(entries),
            Err(error) => Err(format!("a message's {} data is damaged: {error}", quoted(name))),
        }
    }

    /// Whether the chunk id comes from the content, so that two chunks can share it.
    ///
    /// Before version 2, Fluent Bit is known only by the id itself.
    pub fn has_content_id(&self, entries: &[u8]) -> bool {
        let hash = || Sha512::digest(entries);
        self.signal.is_some()
            || self.chunk.and_then(wire::bytes).is_some_and(|id| match id.len() {
                32 => hex::decode(id).is_ok_and(|id| hash().starts_with(&id)),
                24 => BASE64_STANDARD.decode(id).is_ok_and(|id| hash().starts_with(&id)),
                _ => false,
            })
    }
}

pub fn too_expanded(limit: usize) -> String {
    format!("a message expands past the limit of {limit} bytes; see listen.max_expanded_bytes")
}

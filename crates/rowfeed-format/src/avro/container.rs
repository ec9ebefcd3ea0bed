//! Avro's container files: a header with the schema, and then blocks of values.

use std::io::Read;

use bumpalo::Bump;
use rowfeed_model::{Flaw, excerpt};

use super::{Reader, Schema};
use crate::MAX_RECORD_BYTES;

const MAGIC: &[u8] = b"Obj\x01";
const SYNC_BYTES: usize = 16;
const CHECKSUM_BYTES: usize = 4;

/// A value can take no bytes at all, so their number needs a limit of its own.
const MAX_VALUES: usize = 1 << 20;

pub struct Container<'a> {
    pub schema: &'a str,
    codec: &'a [u8],
    sync: &'a [u8],
    blocks: &'a [u8],
}

impl<'a> Container<'a> {
    /// `None` if `bytes` are no container.
    pub fn open(bytes: &'a [u8], arena: &'a Bump) -> Option<Result<Self, Flaw>> {
        let mut reader = Reader::bare(bytes.strip_prefix(MAGIC)?, arena);
        let (mut schema, mut codec) = ("", &b"null"[..]);
        let header = reader.blocks(|reader| {
            match reader.text()? {
                "avro.schema" => schema = reader.text()?,
                "avro.codec" => codec = reader.bytes()?,
                _ => _ = reader.bytes()?,
            }
            Ok(())
        });
        let sync = header.and_then(|()| reader.take(SYNC_BYTES));
        Some(sync.map(|sync| Self { schema, codec, sync, blocks: reader.rest() }))
    }

    /// Calls `each` with the bytes of every value. What it gave before a flaw is to be dropped.
    pub fn split(
        &self,
        schema: &Schema,
        mut each: impl FnMut(&[u8]) -> Result<(), Flaw>,
    ) -> Result<(), Flaw> {
        let (unused, mut scratch) = (Bump::new(), Bump::new());
        let mut blocks = Reader::bare(self.blocks, &unused);
        let (mut room, mut values) = (MAX_RECORD_BYTES, 0..MAX_VALUES);
        while !blocks.rest().is_empty() {
            let (count, packed) = (blocks.integer()?, blocks.bytes()?);
            let block = self.unpack(packed, room)?;
            room -= block.len();
            let mut rest = &block[..];
            for _ in 0..count {
                values.next().ok_or_else(too_large)?;
                scratch.reset();
                let mut reader = Reader::new(schema, rest, &scratch);
                reader.value(schema.root)?;
                let (value, later) = rest.split_at(rest.len() - reader.rest().len());
                each(value)?;
                rest = later;
            }
            if !rest.is_empty() || blocks.take(SYNC_BYTES)? != self.sync {
                return Err(Flaw::new("a block of the Avro container is damaged"));
            }
        }
        Ok(())
    }

    fn unpack(&self, packed: &[u8], room: usize) -> Result<Vec<u8>, Flaw> {
        let read = |from: &mut dyn Read| {
            let mut block = Vec::new();
            from.take(room as u64 + 1).read_to_end(&mut block).map(|_| block)
        };
        let block = match self.codec {
            b"null" => Ok(packed.to_vec()),
            b"deflate" => read(&mut flate2::bufread::DeflateDecoder::new(packed)),
            b"bzip2" => read(&mut bzip2::bufread::BzDecoder::new(packed)),
            b"zstandard" => zstd::Decoder::with_buffer(packed).and_then(|mut it| read(&mut it)),
            b"snappy" if snap::raw::decompress_len(packed).is_ok_and(|it| it > room) => {
                return Err(too_large());
            }
            b"snappy" => snappy(packed),
            other => {
                let other = String::from_utf8_lossy(other);
                return Err(Flaw::new(format!("the Avro codec {:?} is unknown", excerpt(&other))));
            }
        };
        match block {
            Ok(block) if block.len() > room => Err(too_large()),
            block => block.map_err(|it| Flaw::new(format!("an Avro block is damaged: {it}"))),
        }
    }
}

fn snappy(packed: &[u8]) -> std::io::Result<Vec<u8>> {
    let (packed, checksum) = packed.split_at(packed.len().saturating_sub(CHECKSUM_BYTES));
    let block = snap::raw::Decoder::new().decompress_vec(packed)?;
    match crc32fast::hash(&block).to_be_bytes() == checksum {
        true => Ok(block),
        false => Err(std::io::Error::other("its checksum is wrong")),
    }
}

fn too_large() -> Flaw {
    let limit = MAX_RECORD_BYTES >> 20;
    Flaw::new(format!("the Avro container holds over {limit} MiB or {MAX_VALUES} values"))
}

//! From stored bytes to the stream in which offsets count: decompressed, and in UTF-8.

use std::io::{self, BufReader, Cursor, Read};

use rowfeed_model::job::FormatOptions;

pub type Raw = Box<dyn Read + Send>;
pub type Stream = rowfeed_format::Transcoder;

/// bzip2 starts with letters, so its first block's own magic number is checked too.
const MAGIC: [(&[u8], Compression); 5] = [
    (b"\x1f\x8b\x08", Compression::Gzip),
    (b"\x28\xb5\x2f\xfd", Compression::Zstd),
    (b"\x50\x2a\x4d\x18", Compression::Zstd),
    (b"BZh#1AY&SY", Compression::Bzip2),
    (b"BZh#\x17\x72\x45\x38\x50\x90", Compression::Bzip2),
];
/// Stands for any digit in [`MAGIC`].
const DIGIT: u8 = b'#';

/// Allows for `zstd --long=27`, and bounds the decompressor's memory at 128 MiB.
const ZSTD_WINDOW_LOG: u32 = 27;
const COMPRESSED_BUFFER: usize = 64 << 10;

#[derive(Clone, Copy)]
enum Compression {
    Gzip,
    Zstd,
    Bzip2,
}

/// The decoded stream, and whether `raw` is compressed.
pub fn decode(
    mut raw: impl Read + Send + 'static,
    name: &str,
    format: &FormatOptions,
) -> io::Result<(Stream, bool)> {
    let (start, compression) = sniff(&mut raw)?;
    let raw = Cursor::new(start).chain(raw);
    let buffered = |raw| BufReader::with_capacity(COMPRESSED_BUFFER, raw);
    let plain: Raw = match compression {
        None => Box::new(raw),
        Some(Compression::Gzip) => Box::new(flate2::bufread::MultiGzDecoder::new(buffered(raw))),
        Some(Compression::Bzip2) => Box::new(bzip2::bufread::MultiBzDecoder::new(buffered(raw))),
        Some(Compression::Zstd) => {
            let mut decoder = zstd::Decoder::with_buffer(buffered(raw))?;
            decoder.window_log_max(ZSTD_WINDOW_LOG)?;
            Box::new(decoder)
        }
    };
    Ok((rowfeed_format::transcode(plain, name, format)?, compression.is_some()))
}

/// Reads no further than it takes to tell, since a pipe may have no more to give for now.
fn sniff(raw: &mut impl Read) -> io::Result<(Vec<u8>, Option<Compression>)> {
    let mut start = Vec::new();
    while append(raw, &mut start, 1)? == Flow::More {
        let same =
            |(byte, magic): (&u8, &u8)| byte == magic || (*magic == DIGIT && byte.is_ascii_digit());
        match MAGIC.iter().find(|(magic, _)| start.iter().zip(*magic).all(same)) {
            Some((magic, compression)) if magic.len() == start.len() => {
                return Ok((start, Some(*compression)));
            }
            Some(_) => {}
            None => break,
        }
    }
    Ok((start, None))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    More,
    End,
}

/// Reads `count` bytes into the buffer's spare room. On an error, it keeps what came before.
pub fn append(stream: &mut impl Read, buffer: &mut Vec<u8>, count: usize) -> io::Result<Flow> {
    let read = stream.take(count as u64).read_to_end(buffer)?;
    Ok(if read < count { Flow::End } else { Flow::More })
}

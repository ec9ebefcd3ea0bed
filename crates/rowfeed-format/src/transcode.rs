//! Turns text of any encoding into UTF-8 without a byte order mark.
//!
//! Bytes that the encoding does not allow are never replaced. They are passed on in a form that
//! is not UTF-8 either, so that their record alone is rejected, and keeps them.

use std::io::{self, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use rowfeed_model::job::{Format, FormatOptions};
use rowfeed_model::{Error, Result};

use crate::detect::declared_format;

const READ_BYTES: usize = 64 << 10;

/// How far before the bytes that it was last given a decoder can place a malformed sequence.
const HISTORY_BYTES: usize = 8;

/// Wraps `reader`, and reads nothing from it yet. A byte order mark outranks the options.
///
/// A read of 0 bytes is not final, so a file may grow. Half a character waits for its other half.
pub fn transcode(
    reader: Box<dyn Read + Send>,
    name: &str,
    options: &FormatOptions,
) -> io::Result<Transcoder> {
    let stage = match declared_format(name, options) {
        Some(Format::Msgpack | Format::Bytes) => Stage::Passing,
        _ => Stage::Start(named_encoding(options).map_err(io::Error::other)?),
    };
    let (input, output) = (vec![0; READ_BYTES], io::Cursor::default());
    Ok(Transcoder { reader, stage, input, held: 0, output })
}

/// All of `bytes` as UTF-8.
pub(crate) fn transcode_all(bytes: &[u8], encoding: &'static Encoding) -> Vec<u8> {
    let mut output = Vec::new();
    decode(&mut encoding.new_decoder_without_bom_handling(), bytes, 0, true, &mut output);
    output
}

pub(crate) fn named_encoding(options: &FormatOptions) -> Result<&'static Encoding> {
    let Some(label) = &options.encoding else { return Ok(UTF_8) };
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        Error::usage(format!("unknown encoding {label:?}")).remedy(
            "give --encoding a WHATWG label, such as utf-8, utf-16le, windows-1252, latin1, \
             shift_jis, euc-kr or gbk",
        )
    })
}

enum Stage {
    /// It is not yet known whether a byte order mark overrides this encoding.
    Start(&'static Encoding),
    Passing,
    Decoding(Decoder),
}

pub struct Transcoder {
    reader: Box<dyn Read + Send>,
    stage: Stage,
    input: Vec<u8>,
    /// How much of `input` is kept: part of a byte order mark, or the last bytes that were decoded.
    held: usize,
    output: io::Cursor<Vec<u8>>,
}

impl Read for Transcoder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.output.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            if let Stage::Passing = self.stage {
                return self.reader.read(buffer);
            }
            if !self.refill()? {
                return Ok(0);
            }
        }
    }
}

impl Transcoder {
    /// At the true end of the input: the half character that waits, in a form that is not UTF-8.
    /// Nothing may be read after this.
    pub fn finish(&mut self) -> Vec<u8> {
        let (held, mut half) = (&self.input[..self.held], Vec::new());
        match std::mem::replace(&mut self.stage, Stage::Passing) {
            Stage::Start(_) => half.extend_from_slice(held),
            Stage::Decoding(mut decoder) => decode(&mut decoder, held, held.len(), true, &mut half),
            Stage::Passing => {}
        }
        half
    }

    /// Reads once, and says whether anything came.
    fn refill(&mut self) -> io::Result<bool> {
        let mut fresh = self.held;
        self.held += self.reader.read(&mut self.input[fresh..])?;
        if self.held == fresh {
            return Ok(false);
        }
        let input = &self.input[..self.held];
        if let Stage::Start(named) = self.stage {
            if matches!(input, [0xef | 0xfe | 0xff] | [0xef, 0xbb]) {
                return Ok(true);
            }
            let (encoding, mark) = Encoding::for_bom(input).unwrap_or((named, 0));
            fresh = mark;
            self.stage = if encoding == UTF_8 {
                Stage::Passing
            } else {
                Stage::Decoding(encoding.new_decoder_without_bom_handling())
            };
        }
        self.output.set_position(0);
        let output = self.output.get_mut();
        output.clear();
        match &mut self.stage {
            Stage::Decoding(decoder) => decode(decoder, input, fresh, false, output),
            _ => output.extend_from_slice(&input[fresh..]),
        }
        let history = self.held.saturating_sub(HISTORY_BYTES)..self.held;
        self.held = history.len();
        self.input.copy_within(history, 0);
        Ok(true)
    }
}

/// Decodes `input` from `at` on.
fn decode(decoder: &mut Decoder, input: &[u8], mut at: usize, is_last: bool, output: &mut Vec<u8>) {
    let mut piece = [0; 4096];
    loop {
        let (result, read, written) =
            decoder.decode_to_utf8_without_replacement(&input[at..], &mut piece, is_last);
        at += read;
        output.extend_from_slice(&piece[..written]);
        match result {
            DecoderResult::InputEmpty => return,
            DecoderResult::OutputFull => {}
            DecoderResult::Malformed(length, read_after) => {
                let end = at.saturating_sub(read_after.into());
                let bad = &input[end.saturating_sub(length.into())..end];
                keep_malformed(bad, decoder.encoding(), output);
            }
        }
    }
}

fn keep_malformed(bad: &[u8], encoding: &'static Encoding, output: &mut Vec<u8>) {
    // A lone surrogate's own bytes could be a delimiter or a line end. UTF-8's pattern for that
    // code point keeps it, and is not valid UTF-8.
    let mut surrogate = |[high, low]: [u8; 2]| {
        output.extend([0xed, 0x80 | (high & 0x0f) << 2 | low >> 6, 0x80 | (low & 0x3f)]);
    };
    match *bad {
        [high, low] if encoding == UTF_16BE => surrogate([high, low]),
        [low, high] if encoding == UTF_16LE => surrogate([high, low]),
        [0x80..=0xc1 | 0xf5..=0xff, ..] => output.extend_from_slice(bad),
        // These could happen to spell UTF-8, which a byte that is never part of it prevents.
        _ => output.extend([0xff].iter().chain(bad)),
    }
}

//! Hashes, encodings and UUIDs. Text is hashed and encoded as its UTF-8 bytes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use md5::Md5;
use rowfeed_model::{Flaw, Type, Value};
use sha2::{Digest, Sha256, Sha512};

use super::{Args, BYTES, Direct, Function, TEXT, choose, prepared};
use crate::Outcome;
use crate::ops::check_length;

pub static FUNCTIONS: &[Function] = &[
    Function::new(&["md5"], 1..=1, TEXT, |args| to_hex(args, &Md5::digest(args.bytes(0)?))),
    Function::new(&["sha256"], 1..=1, BYTES, digest::<Sha256>),
    Function::new(&["sha512"], 1..=1, BYTES, digest::<Sha512>),
    Function::staged(&["encode"], 2..=2, TEXT, &[1], |args| {
        let encoders: [(_, Direct); 2] =
            [("hex", |args| to_hex(args, args.bytes(0)?)), ("base64", to_base64)];
        prepared(choose("encoding", args.text(1)?, &encoders)?)
    }),
    Function::staged(&["decode"], 2..=2, BYTES, &[1], |args| {
        let decoders: [(_, Direct); 2] = [("hex", from_hex), ("base64", from_base64)];
        prepared(choose("encoding", args.text(1)?, &decoders)?)
    }),
    Function::new(&["gen_random_uuid"], 0..=0, Some(Type::Uuid), |_| {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes)
            .map_err(|error| Flaw::new(format!("no random bytes: {error}")))?;
        Ok(Value::Uuid(uuid::Builder::from_random_bytes(bytes).into_uuid().into_bytes()))
    })
    .volatile(),
];

/// PostgreSQL ends a line of base64 after this many bytes.
const BASE64_LINE_BYTES: usize = 57;

impl<'a> Args<'_, 'a> {
    pub(super) fn bytes(&self, position: usize) -> Outcome<&'a [u8]> {
        match self.value(position) {
            Value::Bytes(bytes) => Ok(bytes),
            _ => self.text(position).map(str::as_bytes),
        }
    }

    /// An encoded argument, without the blanks that may stand in it.
    fn encoded(&self) -> Outcome<&'a str> {
        self.context.build(|out| {
            out.extend(self.text(0)?.bytes().filter(|byte| !byte.is_ascii_whitespace()));
            Ok(())
        })
    }
}

fn digest<'a, D: Digest>(args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    Ok(Value::Bytes(args.context.arena.alloc_slice_copy(&D::digest(args.bytes(0)?))))
}

fn to_hex<'a>(args: &Args<'_, 'a>, bytes: &[u8]) -> Outcome<Value<'a>> {
    check_length(bytes.len() * 2)?;
    args.build(|out| {
        out.resize(bytes.len() * 2, 0);
        hex::encode_to_slice(bytes, out).map_err(|error| Flaw::new(error.to_string()))
    })
}

fn to_base64<'a>(args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    args.build(|out| {
        for line in args.bytes(0)?.chunks(BASE64_LINE_BYTES) {
            let mut encoded = [0; 76];
            let length = BASE64
                .encode_slice(line, &mut encoded)
                .map_err(|error| Flaw::new(error.to_string()))?;
            out.extend_from_slice(&encoded[..length]);
            out.extend((line.len() == BASE64_LINE_BYTES).then_some(b'\n'));
        }
        Ok(())
    })
}

fn from_hex<'a>(args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let digits = args.encoded()?;
    let bytes = args.context.arena.alloc_slice_fill_copy(digits.len() / 2, 0);
    hex::decode_to_slice(digits, bytes).map_err(|_| args.context.mismatch(args.value(0), "hex"))?;
    Ok(Value::Bytes(bytes))
}

fn from_base64<'a>(args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let text = args.encoded()?;
    let bytes =
        args.context.arena.alloc_slice_fill_copy(base64::decoded_len_estimate(text.len()), 0);
    let length = BASE64
        .decode_slice(text, bytes)
        .map_err(|_| args.context.mismatch(args.value(0), "base64"))?;
    Ok(Value::Bytes(&bytes[..length]))
}

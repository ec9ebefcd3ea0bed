//! How messages lie in a chunk: a head of fixed size, then key, headers and value.
//!
//! Frames are never stored, so their form may change.

use std::ops::Range;

/// In place of a length, for what is missing rather than empty.
const MISSING: u32 = u32::MAX;
const NO_TIME: i64 = i64::MIN;

/// A header's name and value.
pub type Header<'a> = (&'a [u8], Option<&'a [u8]>);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Message<'a> {
    pub offset: u64,
    /// Milliseconds since 1970.
    pub time: Option<i64>,
    pub key: Option<&'a [u8]>,
    /// A tombstone has none.
    pub value: Option<&'a [u8]>,
}

impl Message<'_> {
    /// No part may reach 4 GiB, which no broker's message does.
    #[inline]
    pub(super) fn write<'h>(
        &self,
        headers: impl IntoIterator<Item = Header<'h>>,
        out: &mut Vec<u8>,
    ) {
        out.extend_from_slice(&self.offset.to_le_bytes());
        out.extend_from_slice(&self.time.unwrap_or(NO_TIME).to_le_bytes());
        write_part(self.key, out);
        write_part(Some(&[]), out);
        let start = out.len();
        for (name, value) in headers {
            write_part(Some(name), out);
            write_part(value, out);
        }
        let length = (out.len() - start) as u32;
        out[start - size_of::<u32>()..start].copy_from_slice(&length.to_le_bytes());
        write_part(self.value, out);
    }
}

#[inline]
fn write_part(part: Option<&[u8]>, out: &mut Vec<u8>) {
    out.extend_from_slice(&part.map_or(MISSING, |part| part.len() as u32).to_le_bytes());
    out.extend_from_slice(part.unwrap_or_default());
}

#[inline]
fn read_part<'a>(rest: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match u32::from_le_bytes(read_fixed(rest)?) {
        MISSING => Some(None),
        length => rest.split_off(..length as usize).map(Some),
    }
}

#[inline]
fn read_fixed<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

/// A message in its chunk.
pub struct Frame<'a> {
    pub message: Message<'a>,
    headers: &'a [u8],
    /// Where the value lies in the chunk. The frame ends with it.
    pub span: Range<usize>,
}

impl<'a> Frame<'a> {
    pub fn headers(&self) -> impl Iterator<Item = Header<'a>> + Clone + use<'a> {
        let mut rest = self.headers;
        std::iter::from_fn(move || Some((read_part(&mut rest)??, read_part(&mut rest)?)))
    }
}

#[inline]
pub fn frames(chunk: &[u8]) -> impl Iterator<Item = Frame<'_>> {
    let mut rest = chunk;
    std::iter::from_fn(move || {
        let offset = u64::from_le_bytes(read_fixed(&mut rest)?);
        let time = Some(i64::from_le_bytes(read_fixed(&mut rest)?)).filter(|it| *it != NO_TIME);
        let (key, headers) = (read_part(&mut rest)?, read_part(&mut rest)??);
        let value = read_part(&mut rest)?;
        let end = chunk.len() - rest.len();
        let span = end - value.map_or(0, <[u8]>::len)..end;
        Some(Frame { message: Message { offset, time, key, value }, headers, span })
    })
}

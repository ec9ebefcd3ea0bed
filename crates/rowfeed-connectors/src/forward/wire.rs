//! The pieces of msgpack that the protocol is spelled in.

use rmp::encode;
use rowfeed_format::{Break, Item, Items};

pub const NIL: &[u8] = &[0xc0];

/// Reads one item, which may be a packed chunk longer than any record.
#[inline(always)]
pub fn read<'a>(items: &mut Items<'a>) -> Result<Item<'a>, Break> {
    let start = items.0;
    match (items.read(), start) {
        (Err(Break::Oversized(declared)), [marker @ (0xc6 | 0xdb), _, _, _, _, rest @ ..]) => {
            let overrun = Break::Overrun { declared, left: rest.len() };
            let (bytes, rest) = rest.split_at_checked(declared).ok_or(overrun)?;
            items.0 = rest;
            Ok(if *marker == 0xc6 { Item::Bin(bytes) } else { Item::Str(bytes) })
        }
        (item, _) => item,
    }
}

/// The scalar that `value` is, or the header of its container.
#[inline(always)]
pub fn peek(value: &[u8]) -> Option<Item<'_>> {
    read(&mut Items(value)).ok()
}

/// The bytes of the next value, with all that it holds.
#[inline(always)]
pub fn next<'a>(items: &mut Items<'a>) -> Option<&'a [u8]> {
    let start = items.0;
    items.skip().ok()?;
    start.get(..start.len() - items.0.len())
}

/// The content of a string or of binary data, which senders use for one another.
#[inline(always)]
pub fn bytes(value: &[u8]) -> Option<&[u8]> {
    match peek(value)? {
        Item::Str(bytes) | Item::Bin(bytes) => Some(bytes),
        _ => None,
    }
}

/// The elements of an array that has exactly `N`.
pub fn array<const N: usize>(value: &[u8]) -> Option<[&[u8]; N]> {
    let mut items = Items(value);
    matches!(items.read(), Ok(Item::Array(count)) if count == N).then_some(())?;
    let mut elements = [value; N];
    for element in &mut elements {
        *element = next(&mut items)?;
    }
    Some(elements)
}

/// The keys and values of a map.
pub fn members(value: &[u8]) -> Option<impl Iterator<Item = (&[u8], &[u8])>> {
    let mut items = Items(value);
    let Ok(Item::Map(count)) = items.read() else { return None };
    Some((0..count).map_while(move |_| Some((next(&mut items)?, next(&mut items)?))))
}

/// The value that a map has for `name`.
pub fn member<'a>(map: &'a [u8], name: &str) -> Option<&'a [u8]> {
    members(map)?.find(|(key, _)| bytes(key) == Some(name.as_bytes())).map(|(_, value)| value)
}

/// Appends msgpack. Writing to memory cannot fail, and no caller has 4 GiB of anything.
pub struct Pack<'a>(pub &'a mut Vec<u8>);

impl Pack<'_> {
    pub fn array(self, count: usize) -> Self {
        _ = encode::write_array_len(self.0, count as u32);
        self
    }

    pub fn map(self, count: usize) -> Self {
        _ = encode::write_map_len(self.0, count as u32);
        self
    }

    pub fn str(self, text: impl AsRef<[u8]>) -> Self {
        _ = encode::write_str_len(self.0, text.as_ref().len() as u32);
        self.raw(text.as_ref())
    }

    pub fn bin(self, bytes: &[u8]) -> Self {
        _ = encode::write_bin(self.0, bytes);
        self
    }

    pub fn int(self, number: i64) -> Self {
        _ = encode::write_sint(self.0, number);
        self
    }

    pub fn float(self, number: f64) -> Self {
        _ = encode::write_f64(self.0, number);
        self
    }

    pub fn bool(self, truth: bool) -> Self {
        _ = encode::write_bool(self.0, truth);
        self
    }

    pub fn event_time(self, seconds: u32, nanos: u32) -> Self {
        self.raw(&[0xd7, 0]).raw(&seconds.to_be_bytes()).raw(&nanos.to_be_bytes())
    }

    /// Appends what is msgpack already.
    pub fn raw(self, value: &[u8]) -> Self {
        self.0.extend_from_slice(value);
        self
    }
}
